//! What the equations say of a temperature field: how well its cells balance, and what flows in at its boundaries.

use super::edge::sides;
use super::equations::Equations;
use super::kernels::{edge_flow, residual};
use super::links::{Line, few_points, with_stored};
use super::scene::Boundary;
use super::{Fill, Problem};
use crate::support::{Result, Slot, refuse, slots};
use oxsolve_kernels::comm::{Halo, Halos};
use oxsolve_kernels::{Buffer, Field, Launch, Max, Real, Sum};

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

/// The right-hand side `b`.
pub struct RightSide {
    pub norm: f64,
    /// Its sum. With nothing fixed, that is only rounding.
    pub net: f64,
}

impl<T: Real, const D: usize> Equations<T, D> {
    /// Measures the right-hand side, and then gives the free cells of a new `temperature` their starting values.
    ///
    /// What other ranks put in its halo is then out of date.
    pub fn begin(&self, temperature: &mut Field<T, D>, problem: &Problem<D>) -> Result<RightSide> {
        let right_side = self.right_side(temperature)?;
        if !problem.initial.is_zeroes() {
            self.write(temperature.view_mut(), "initial", &problem.initial)?;
            if self.has_void {
                Halos::new(&self.domain, &[Halo::of(temperature, super::edge::wrapping(self.wraps))])?.exchange()?;
                if self.balance((&*temperature).into())?.residual.is_nan() {
                    refuse!("initial", "it is NaN in a cell that is not void; give finite numbers there");
                }
            }
        }
        Ok(right_side)
    }

    /// While the free cells are zero, the residual is the right-hand side.
    pub fn right_side(&self, zeros: &Field<T, D>) -> Result<RightSide> {
        let Balance { residual, flows, net } = self.balance(zeros.into())?;
        Ok(RightSide { norm: if residual > CANCELLED * T::EPSILON.as_f64() * flows { residual } else { flows }, net })
    }

    pub fn balance(&self, temperature: Temperature<T, D>) -> Result<Balance> {
        let (queue, domain) = (self.queue(), &self.domain);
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
        let (t, lines, shift) = (temperature.rounded, self.links.lines, self.shift());
        let (terms, [largest, net, squares, flows]) = (self.terms()?, slots(totals, 0)?);
        let call = with_stored!(self.links, stored => with_remainder!(temperature.remainder, rest => {
            residual(t, rest, terms, stored, lines, shift, scale, largest, net, squares, flows)
        }));
        Ok(Launch::new(self.domain.interior(), call.with(few_points(size_of::<T>())))?)
    }

    /// Lets a GPU compile what measuring `t` needs.
    pub fn compile_ahead(&self, t: &Field<T, D>) -> Result<()> {
        let mut totals = self.queue().zeros(4)?;
        self.queue().compile_ahead(&[self.balancing(t.into(), 1.0, &mut totals)?])?;
        for boundary in self.boundaries() {
            self.queue().compile_ahead(&self.flowing(t.into(), boundary, slots(&mut totals, 0)?)?)?;
        }
        Ok(())
    }

    /// The edges, and then the regions that are fixed or fluid.
    fn boundaries(&self) -> impl Iterator<Item = Boundary> {
        let held = (0..self.regions.len()).filter(|&number| self.regions[number].fill.held_at().is_some());
        sides::<D>().map(|(axis, side)| Boundary::Edge(axis, side)).chain(held.map(Boundary::Region))
    }

    /// The net flows of the regions and of the edges that do not wrap, added without signs, in the units of a [`Balance`].
    pub fn exchanged(&self, temperature: Temperature<T, D>) -> Result<f64> {
        let edges = self.edge_flows(temperature)?.into_iter().zip(self.wraps).filter(|&(_, wraps)| !wraps);
        let flows = edges.flat_map(|(flows, _)| flows).chain(self.region_flows(temperature)?);
        Ok(flows.map(f64::abs).sum::<f64>() * self.unit)
    }

    /// The heat that flows in through each edge.
    pub fn edge_flows(&self, temperature: Temperature<T, D>) -> Result<[[f64; 2]; D]> {
        let mut flows = [[0.0; 2]; D];
        for (axis, side) in sides::<D>() {
            flows[axis][side] = self.flow(temperature, Boundary::Edge(axis, side))?;
        }
        Ok(flows)
    }

    /// The heat that each region gives to the solid.
    pub fn region_flows(&self, temperature: Temperature<T, D>) -> Result<Vec<f64>> {
        let flow = |(number, region): (usize, &super::equations::Occupant)| match region.fill {
            Fill::Unchanged | Fill::Solid | Fill::Void => Ok(0.0),
            Fill::Heated(power) => Ok(power * region.factor(self.drive)),
            Fill::Fixed(_) | Fill::Fluid { .. } => self.flow(temperature, Boundary::Region(number)),
        };
        self.regions.iter().enumerate().map(flow).collect()
    }

    pub fn flow(&self, temperature: Temperature<T, D>, boundary: Boundary) -> Result<f64> {
        let mut totals = self.queue().zeros(2)?;
        self.queue().run(self.flowing(temperature, boundary, slots(&mut totals, 0)?)?)?;
        // Adding zero leaves no negative one.
        Ok(self.domain.reduce::<Sum<f64>>(totals.to_vec()?.into_iter().sum())? + 0.0)
    }

    /// The launches whose `totals` add up to this rank's part of a flow.
    fn flowing(&self, temperature: Temperature<T, D>, boundary: Boundary, totals: [Slot; 2]) -> Result<Vec<Launch>> {
        let Temperature { rounded, remainder } = temperature;
        let (axis, side) = match (boundary, &self.structure) {
            (Boundary::Edge(axis, side), structure) if self.wraps[axis] || structure.is_none() => (axis, side),
            (_, None) => return Ok(vec![]),
            (_, Some(structure)) => {
                let ([heating, ties, ..], [total, _]) = (self.terms()?, totals);
                let fields = [rounded.view(), remainder.map_or(self.zeros(), |field| Ok(field.view()))?, ties, heating];
                return Ok(vec![self.scene.flow(boundary, fields, structure.marks.view(), self.unit, total)?]);
            }
        };
        // The flow is linear in the temperature, but for the edges' fluxes and jumps.
        let linear = self.links.lines.map(|line| Line { influx: [0.0; 2], jump: 0.0, ..line });
        let fields = [(rounded, self.links.lines)].into_iter().chain(remainder.map(|field| (field, linear)));
        let launch = |((t, lines), total): ((&Field<T, D>, _), Slot)| {
            let call = with_stored!(self.links, stored => edge_flow(t, stored, lines, [axis, side], self.unit, total));
            Ok(Launch::new(self.scene.rim(axis, side), call.with(few_points(size_of::<T>())))?)
        };
        fields.zip(totals).map(launch).collect()
    }
}
