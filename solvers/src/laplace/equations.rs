//! One rank's equations on the device, and what they say of a temperature field.

use super::assemble::{assemble, mark};
use super::kernels::{face_flows, hold, residual};
use super::links::{Line, Links};
use super::problem::Contact;
use super::scheme::Scheme;
use super::setup::{Heating, write_edges};
use super::{Fill, Problem};
use crate::{Data, Result};
use oxsolve_kernels::comm::{Domain, Halo, Halos};
use oxsolve_kernels::{Bytes, Field, Max, Queue, Real, Region, Sum, ViewMut};
use std::array::from_fn;

/// A right-hand side of so few roundings of its terms is nothing but those, and the terms stand in for it.
const CANCELLED: f64 = 8.0;

/// Two 2-norms over the cells that are solved for.
pub struct Balance {
    /// Of the heat that each gains.
    pub residual: f64,
    /// Of all that enters or leaves each, without signs.
    pub flows: f64,
}

impl Balance {
    pub fn imbalance(&self) -> f64 {
        if self.residual == 0.0 { 0.0 } else { self.residual / self.flows }
    }
}

pub struct Equations<T, const D: usize> {
    pub domain: Domain<D>,
    pub links: Links<T, f64, D>,
    pub heating: Heating<T, D>,
    /// Each region's fill, and the part of this rank's block in which it lies.
    regions: Vec<(Fill, Region<D>)>,
    /// The heat that a residual of one stands for.
    heat: f64,
}

/// What a solver starts from.
pub struct Start<T, const D: usize> {
    pub equations: Equations<T, D>,
    /// The edges' values are in its halo. What other ranks put there is not yet.
    pub temperature: Field<T, D>,
    /// Of the right-hand side.
    pub norm: f64,
    /// If the links are stored.
    pub resistivity: Option<Field<f64, D>>,
}

impl<T: Real, const D: usize> Start<T, D> {
    /// If one rank is refused, all are.
    pub fn new(
        queue: &Queue,
        problem: &Problem<D>,
        scheme: &Scheme<D>,
        domain: Domain<D>,
        is_stored: bool,
    ) -> Result<Self> {
        let (block, ranks) = (domain.block(), domain.communicator());
        let allocate = || -> Result<_> {
            let mut temperature = Field::zeros(queue, block.shape(), 1)?.named("temperature");
            write_edges(&mut temperature, problem, &domain)?;
            Ok((temperature, Heating::new(queue, problem, scheme, block)?))
        };
        let (mut temperature, heating) = ranks.agree(allocate())?;
        let (stored, resistivity) = is_stored.then(|| assemble(queue, problem, scheme, &domain)).transpose()?.unzip();
        let bounds = |region: &super::Region<D>| {
            let bounds = region.shape.bounds(block, problem.spacing);
            (region.fill, Region::new(from_fn(|axis| bounds.start()[axis] - block.start()[axis]), bounds.shape()))
        };
        let equations = Equations {
            links: Links { lines: from_fn(|axis| line(problem, scheme, axis)), stored },
            heating,
            regions: problem.regions.iter().map(bounds).collect(),
            heat: problem.cell_volume() / scheme.gain,
            domain,
        };
        if equations.regions.iter().any(|(fill, _)| fill.held_at().is_some()) {
            equations.hold(temperature.view_mut())?;
            let halo = Halo::of(&mut temperature, problem.wrapping());
            equations.domain.communicator().agree(Halos::new(&equations.domain, &[halo]))?.exchange()?;
        }
        // While the free cells are still zero, the residual is the right-hand side.
        let Balance { residual, flows } = equations.balance(&temperature)?;
        let norm = if residual > CANCELLED * T::EPSILON.as_f64() * flows { residual } else { flows };
        if !matches!(problem.initial, Data::Uniform(value) if value.to_bits() == 0) {
            equations.write(temperature.view_mut(), "initial", &problem.initial)?;
        }
        Ok(Self { equations, temperature, norm, resistivity })
    }
}

/// An axis of the whole grid, if it were all of the best conductor.
fn line<const D: usize>(problem: &Problem<D>, scheme: &Scheme<D>, axis: usize) -> Line<f64> {
    let (inner, spacing) = (scheme.weights[axis], problem.spacing[axis]);
    let [below_first, above_last] = [0, 1].map(|side| match problem.contact(axis, side) {
        Contact::Wrapped | Contact::Bare => inner,
        Contact::Film(resistance) => inner / (0.5 + scheme.conductivity * resistance / spacing),
    });
    let influx = problem.edges[axis].each_ref().map(|edge| scheme.gain * edge.flux() / spacing);
    Line {
        first: 0,
        last: problem.size[axis] - 1,
        below_first,
        inner,
        before_last: inner,
        above_last,
        last_width: 1.0,
        influx,
    }
}

impl<T: Real, const D: usize> Equations<T, D> {
    /// With the temperature, but without what only set-up needs.
    pub fn bytes_needed(problem: &Problem<D>, block: [usize; D], is_stored: bool) -> Bytes {
        let fields = 1 + if is_stored { D as u128 + 1 } else { 0 };
        let fields = Field::<T, D>::bytes_needed(block, 1).0.saturating_mul(fields);
        Bytes(fields.saturating_add(Heating::<T, D>::bytes_needed(problem, block).0))
    }

    /// Gives the free cells their values in an array of the whole grid. An error is one on every rank.
    pub fn write(&self, mut temperature: ViewMut<T, D>, setting: &'static str, values: &Data) -> Result<()> {
        let written =
            values.write(temperature.view_mut(), setting, self.domain.partition().shape(), self.domain.block());
        self.domain.communicator().agree(written.and_then(|()| self.hold(temperature)))
    }

    fn hold(&self, mut temperature: ViewMut<T, D>) -> Result<()> {
        for (number, &(fill, bounds)) in self.regions.iter().enumerate() {
            if let (Some(value), Some(stored)) = (fill.held_at(), &self.links.stored) {
                let call = hold(temperature.view_mut(), &stored.cells, T::of(mark(number)), T::of(value));
                stored.cells.queue().launch(bounds, call)?;
            }
        }
        Ok(())
    }

    /// The field's halo is up to date.
    pub fn balance(&self, field: &Field<T, D>) -> Result<Balance> {
        let (queue, domain, heating) = (field.queue(), &self.domain, self.heating.view(field.shape())?);
        let ([a, b, c, marks], Links { lines, stored }) = (self.links.fields(field), &self.links);
        let (mut largest, mut net, mut gross) = (queue.scalar(0.0)?, queue.scalar(0.0)?, queue.scalar(0.0)?);
        let mut measure = |scale: f64| -> Result<(f64, Balance)> {
            let is_stored = stored.is_some();
            let call =
                residual(field, &heating, a, b, c, marks, *lines, is_stored, scale, &mut largest, &mut net, &mut gross);
            queue.launch(domain.interior(), call)?;
            let norm = |squares: f64| domain.reduce::<Sum<f64>>(squares).map(|squares| squares.sqrt() / scale);
            let balance = Balance { residual: norm(net.read()?)?, flows: norm(gross.read()?)? };
            Ok((domain.reduce::<Max<f64>>(largest.read()?)?, balance))
        };
        // Far from one, squares overflow or vanish.
        Ok(match measure(1.0)? {
            (largest, _) if largest > 1e120 => measure(1e-200)?.1,
            (largest, _) if largest > 0.0 && largest < 1e-120 => measure(1e200)?.1,
            (_, balance) => balance,
        })
    }

    /// The heat that flows in through each edge.
    pub fn edge_flows(&self, field: &Field<T, D>) -> Result<[[f64; 2]; D]> {
        let mut flows = [[0.0; 2]; D];
        for (axis, side) in (0..D).flat_map(|axis| [(axis, 0), (axis, 1)]) {
            let (first, mut counted) = (side * (field.shape()[axis] - 1), [[0.0; 2]; D]);
            counted[axis][side] = 1.0;
            let layer = field.interior().along(axis, first..first + usize::from(self.domain.touches(axis)[side]));
            flows[axis][side] = self.flow(field, layer, 0.0, counted)?;
        }
        Ok(flows)
    }

    /// The heat that each region gives to the cells that are solved for.
    pub fn region_flows(&self, field: &Field<T, D>) -> Result<Vec<f64>> {
        let flow = |(number, &(fill, bounds)): (usize, &(Fill, Region<D>))| match fill {
            Fill::Solid => Ok(0.0),
            Fill::Heated(power) => Ok(power),
            Fill::Fixed(_) | Fill::Fluid { .. } => self.flow(field, bounds, mark(number), [[-1.0; 2]; D]),
        };
        self.regions.iter().enumerate().map(flow).collect()
    }

    /// Into the cells of `part` that have the `wanted` mark, with each face `counted` so many times.
    fn flow(&self, field: &Field<T, D>, part: Region<D>, wanted: f64, counted: [[f64; 2]; D]) -> Result<f64> {
        let ([a, b, c, marks], Links { lines, stored }, mut total) = (self.links.fields(field), &self.links, 0.0);
        let call = face_flows(field, a, b, c, marks, *lines, stored.is_some(), T::of(wanted), counted, &mut total);
        field.queue().launch(part.with_origin(self.domain.block().start()), call)?;
        // Adding zero leaves no negative one.
        Ok(self.domain.reduce::<Sum<f64>>(total)? * self.heat + 0.0)
    }
}
