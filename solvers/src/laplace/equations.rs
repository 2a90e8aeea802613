//! One rank's equations on the device, and what they say of a temperature field.

use super::kernels::{face_flows, hold, residual};
use super::links::{Line, Links, few_points, with_stored};
use super::problem::sides;
use super::scheme::Scheme;
use super::setup::{Heating, mark};
use super::{Fill, Problem};
use crate::support::{Data, Result, slots};
use oxsolve_kernels::comm::{Domain, Halo, Halos};
use oxsolve_kernels::{Buffer, Bytes, Field, Launch, Max, Queue, Real, Region, Sum, ViewMut};
use std::array::from_fn;

/// A right-hand side of so few roundings of its terms is nothing but those, and the terms stand in for it.
const CANCELLED: f64 = 8.0;

/// A temperature field whose halo is up to date.
#[derive(Clone, Copy)]
pub struct Temperature<'a, T, const D: usize> {
    pub rounded: &'a Field<T, D>,
    /// What rounding left out, if that is kept. All of the drop across a very good conductor can lie there.
    pub remainder: Option<&'a Field<T, D>>,
}

impl<'a, T, const D: usize> From<&'a Field<T, D>> for Temperature<'a, T, D> {
    fn from(rounded: &'a Field<T, D>) -> Self {
        Self { rounded, remainder: None }
    }
}

/// Evaluates `$call` with an optional remainder as an array of fields.
macro_rules! with_remainder {
    ($remainder:expr, $fields:ident => $call:expr) => {
        match $remainder {
            Some(remainder) => {
                let $fields = [remainder];
                $call
            }
            None => {
                let $fields: [&Field<T, D>; 0] = [];
                $call
            }
        }
    };
}
pub(super) use with_remainder;

/// Of the cells that are solved for.
pub struct Balance {
    /// The 2-norm of the heat that each gains.
    pub residual: f64,
    /// The 2-norm of all that enters or leaves each, without signs.
    pub flows: f64,
    /// The heat that they gain together.
    pub net: f64,
}

impl Balance {
    pub fn imbalance(&self) -> f64 {
        if self.residual == 0.0 { 0.0 } else { self.residual / self.flows }
    }
}

/// The faces of the cells of `part` that have the `wanted` mark, each `counted` so many times.
#[derive(Clone, Copy)]
struct Faces<const D: usize> {
    part: Region<D>,
    wanted: f64,
    counted: [[f64; 2]; D],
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
    /// It is all zeroes until [`Equations::begin`].
    pub temperature: Field<T, D>,
    /// If the links are stored.
    pub resistivity: Option<Field<f64, D>>,
}

/// The right-hand side `b`.
pub struct RightSide {
    pub norm: f64,
    /// Its sum. With nothing fixed, that is only rounding.
    pub net: f64,
}

impl<T: Real, const D: usize> Start<T, D> {
    /// If one rank is refused, all are.
    pub fn new(queue: &Queue, scheme: &Scheme<D>, domain: Domain<D>, is_stored: bool) -> Result<Self> {
        let (problem, block, ranks) = (scheme.problem, domain.block(), domain.communicator());
        let allocate = || -> Result<_> {
            let temperature = Field::zeros(queue, block.shape(), 1)?.named("temperature");
            Ok((temperature, Heating::new(queue, scheme, block)?))
        };
        let (temperature, heating) = ranks.agree(allocate())?;
        let (stored, resistivity) = is_stored.then(|| scheme.assemble(queue, &domain)).transpose()?.unzip();
        let bounds = |region: &super::Region<D>| {
            let bounds = region.shape.bounds(block, problem.spacing);
            (region.fill, Region::new(from_fn(|axis| bounds.start()[axis] - block.start()[axis]), bounds.shape()))
        };
        let equations = Equations {
            links: Links { lines: scheme.lines(), stored },
            heating,
            regions: problem.regions.iter().map(bounds).collect(),
            heat: problem.cell_volume() / scheme.gain,
            domain,
        };
        queue.compile_ahead(&[equations.balancing((&temperature).into(), 1.0, &mut queue.zeros(4)?)?])?;
        Ok(Self { equations, temperature, resistivity })
    }
}

impl<T: Real, const D: usize> Equations<T, D> {
    /// With the temperature, but without what only set-up needs.
    pub fn bytes_needed(problem: &Problem<D>, block: [usize; D], is_stored: bool) -> Bytes {
        let fields = 1 + if is_stored { D as u128 + 1 } else { 0 };
        let fields = Field::<T, D>::bytes_needed(block, 1).0.saturating_mul(fields);
        Bytes(fields.saturating_add(Heating::<T, D>::bytes_needed(problem, block).0))
    }

    /// Gives the temperature of a [`Start`] the problem's values, and measures the right-hand side on the way.
    ///
    /// The edges' values are then in its halo. What other ranks put there is not yet.
    pub fn begin(&self, temperature: &mut Field<T, D>, problem: &Problem<D>) -> Result<RightSide> {
        let ranks = self.domain.communicator();
        ranks.agree(problem.write_edges(temperature, &self.domain))?;
        if self.regions.iter().any(|(fill, _)| fill.held_at().is_some()) {
            self.hold(temperature.view_mut())?;
            let halo = Halo::of(temperature, problem.wrapping());
            ranks.agree(Halos::new(&self.domain, &[halo]))?.exchange()?;
        }
        // While the free cells are still zero, the residual is the right-hand side.
        let Balance { residual, flows, net } = self.balance((&*temperature).into())?;
        let norm = if residual > CANCELLED * T::EPSILON.as_f64() * flows { residual } else { flows };
        if !problem.initial.is_zeroes() {
            self.write(temperature.view_mut(), "initial", &problem.initial)?;
        }
        Ok(RightSide { norm, net })
    }

    /// On all ranks.
    pub fn cells(&self) -> f64 {
        self.domain.partition().shape().iter().map(|&length| length as f64).product()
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

    pub fn balance(&self, temperature: Temperature<T, D>) -> Result<Balance> {
        let (queue, domain) = (temperature.rounded.queue(), &self.domain);
        let mut totals = queue.zeros(4)?;
        let mut measure = |scale: f64| -> Result<(f64, Balance)> {
            queue.run([self.balancing(temperature, scale, &mut totals)?])?;
            let (own, sum) = (totals.to_vec()?, |own: f64| domain.reduce::<Sum<f64>>(own));
            let [net, residual, flows] =
                [sum(own[1])?, sum(own[2])?.sqrt(), sum(own[3])?.sqrt()].map(|sum| sum / scale);
            Ok((domain.reduce::<Max<f64>>(own[0])?, Balance { residual, flows, net }))
        };
        // Far from one, squares overflow or vanish.
        Ok(match measure(1.0)? {
            (largest, _) if largest > 1e120 => measure(1e-200)?.1,
            (largest, _) if largest > 0.0 && largest < 1e-120 => measure(1e200)?.1,
            (_, balance) => balance,
        })
    }

    fn balancing(&self, temperature: Temperature<T, D>, scale: f64, totals: &mut Buffer<f64>) -> Result<Launch> {
        let (t, lines) = (temperature.rounded, self.links.lines);
        let (heating, [largest, net, squares, flows]) = (self.heating.view(t.shape())?, slots(totals, 0)?);
        let call = with_stored!(self.links, (stored, marks) => with_remainder!(temperature.remainder, rest => {
            residual(t, rest, heating, stored, marks, lines, scale, largest, net, squares, flows)
        }));
        Ok(Launch::new(self.domain.interior(), call.with(few_points(size_of::<T>())))?)
    }

    /// The net flows of the regions and the edges, added without signs, in the units of a [`Balance`]. Edges that `wrap`
    /// do not count.
    pub fn exchanged(&self, temperature: Temperature<T, D>, wrap: [bool; D]) -> Result<f64> {
        let edges = self.edge_flows(temperature)?.into_iter().zip(wrap).filter(|&(_, wraps)| !wraps);
        let flows = edges.flat_map(|(flows, _)| flows).chain(self.region_flows(temperature)?);
        Ok(flows.map(f64::abs).sum::<f64>() / self.heat)
    }

    /// The heat that flows in through each edge.
    pub fn edge_flows(&self, temperature: Temperature<T, D>) -> Result<[[f64; 2]; D]> {
        let mut flows = [[0.0; 2]; D];
        for (axis, side) in sides::<D>() {
            flows[axis][side] = self.flow(temperature, self.edge(axis, side))?;
        }
        Ok(flows)
    }

    /// Lets a GPU compile what [`edge_flows`](Self::edge_flows) needs.
    pub fn compile_edge_flows(&self, t: &Field<T, D>) -> Result<()> {
        let mut total = t.queue().zeros(1)?;
        for (axis, side) in sides::<D>() {
            let launch = self.flowing(t, self.links.lines, self.edge(axis, side), total.view_mut())?;
            t.queue().compile_ahead(&[launch])?;
        }
        Ok(())
    }

    /// This rank's part of an edge.
    fn edge(&self, axis: usize, side: usize) -> Faces<D> {
        let (shape, mut counted) = (self.domain.block().shape(), [[0.0; 2]; D]);
        counted[axis][side] = 1.0;
        let first = side * (shape[axis] - 1);
        let part = Region::from(shape).along(axis, first..first + usize::from(self.domain.touches(axis)[side]));
        Faces { part, wanted: 0.0, counted }
    }

    /// The heat that each region gives to the cells that are solved for.
    pub fn region_flows(&self, temperature: Temperature<T, D>) -> Result<Vec<f64>> {
        let flow = |(number, &(fill, bounds)): (usize, &(Fill, Region<D>))| match fill {
            Fill::Solid => Ok(0.0),
            Fill::Heated(power) => Ok(power),
            Fill::Fixed(_) | Fill::Fluid { .. } => {
                self.flow(temperature, Faces { part: bounds, wanted: mark(number), counted: [[-1.0; 2]; D] })
            }
        };
        self.regions.iter().enumerate().map(flow).collect()
    }

    fn flow(&self, temperature: Temperature<T, D>, faces: Faces<D>) -> Result<f64> {
        let (queue, lines) = (temperature.rounded.queue(), self.links.lines);
        let mut totals = queue.zeros(2)?;
        let [of_rounded, of_remainder] = slots(&mut totals, 0)?;
        queue.run([self.flowing(temperature.rounded, lines, faces, of_rounded)?])?;
        if let Some(remainder) = temperature.remainder {
            // The flow is linear in the temperature, but for the edges' fluxes.
            let lines = lines.map(|line| Line { influx: [0.0; 2], ..line });
            queue.run([self.flowing(remainder, lines, faces, of_remainder)?])?;
        }
        let total = totals.to_vec()?.into_iter().sum();
        // Adding zero leaves no negative one.
        Ok(self.domain.reduce::<Sum<f64>>(total)? * self.heat + 0.0)
    }

    fn flowing(
        &self,
        t: &Field<T, D>,
        lines: [Line<f64>; D],
        faces: Faces<D>,
        total: ViewMut<f64, 1>,
    ) -> Result<Launch> {
        let Faces { part, wanted, counted } = faces;
        let call = with_stored!(self.links, (stored, marks) => {
            face_flows(t, stored, marks, lines, T::of(wanted), counted, total)
        });
        Ok(Launch::new(part.with_origin(self.domain.block().start()), call.with(few_points(size_of::<T>())))?)
    }
}
