//! The figures that describe a temperature field.

use super::equations::{Equations, Temperature};
use super::kernels::{find, statistics};
use super::links::point;
use crate::support::{Result, slots};
use oxsolve_kernels::comm::Domain;
use oxsolve_kernels::{Buffer, Field, Launch, Max, Min, Real, Scalar, Sum};

/// The state of a whole grid, over all ranks.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Summary<const D: usize> {
    /// `‖b − A T‖₂ / ‖b‖₂`, with the source and the edge values in `b`. If `b` is zero, the starting
    /// field's residual stands in for it.
    pub relative_residual: f64,
    /// `‖b − A T‖₂`, relative to the heat that passes through the cells. It is at most one, and does not depend on
    /// where the temperature's zero is. A good conductor at a fixed edge can make `b` so large that only this tells.
    pub imbalance: f64,
    /// The sum of the interior temperatures.
    pub sum: f64,
    /// The lowest interior temperature.
    pub min: f64,
    /// The highest interior temperature.
    pub max: f64,
    /// The index, from zero, of the first point in C order that has the highest.
    pub max_at: [usize; D],
    /// The heat that flows in through each edge, in the order of the problem's edges.
    pub heat_flow: [[f64; 2]; D],
    /// The heat that each region gives to the solid: its power, or what crosses its faces if it is fixed or fluid.
    pub region_heat_flow: Vec<f64>,
}

impl<const D: usize> Summary<D> {
    /// Lets a GPU compile the kernels of a summary in good time.
    pub(super) fn compile_ahead<T: Real>(field: &Field<T, D>, equations: &Equations<T, D>) -> Result<()> {
        let (queue, domain) = (field.queue(), &equations.domain);
        queue.compile_ahead(&[surveying(field, domain, &mut queue.zeros(3)?)?])?;
        queue.compile_ahead(&[finding(field, domain, 0.0, &mut queue.scalar(0)?)?])?;
        equations.compile_edge_flows(field)
    }

    /// The residual is relative to `reference_norm`.
    pub(super) fn new<T: Real>(
        temperature: Temperature<T, D>,
        equations: &Equations<T, D>,
        reference_norm: f64,
    ) -> Result<Self> {
        let (domain, field) = (&equations.domain, temperature.rounded);
        let rounded = equations.balance(field.into())?;
        let residual = rounded.residual;
        let balance = if temperature.remainder.is_some() { equations.balance(temperature)? } else { rounded };
        let ([sum, min, max], mut first) = (sum_and_extremes(field, domain)?, field.queue().scalar(0)?);
        field.queue().run([finding(field, domain, max, &mut first)?])?;
        Ok(Self {
            relative_residual: if residual == 0.0 { 0.0 } else { residual / reference_norm },
            imbalance: balance.imbalance(),
            sum,
            min,
            max,
            max_at: point(domain.reduce::<Min<usize>>(first.read()?)?, domain.partition().shape()),
            heat_flow: equations.edge_flows(temperature)?,
            region_heat_flow: equations.region_flows(temperature)?,
        })
    }
}

/// The sum, the lowest and the highest of the interior, over all ranks.
pub fn sum_and_extremes<T: Real, const D: usize>(field: &Field<T, D>, domain: &Domain<D>) -> Result<[f64; 3]> {
    let (mut totals, mut own) = (field.queue().zeros(3)?, [0.0; 3]);
    field.queue().run([surveying(field, domain, &mut totals)?])?;
    totals.read(&mut own)?;
    Ok([domain.reduce::<Sum<f64>>(own[0])?, domain.reduce::<Min<f64>>(own[1])?, domain.reduce::<Max<f64>>(own[2])?])
}

fn surveying<T: Real, const D: usize>(
    field: &Field<T, D>,
    domain: &Domain<D>,
    totals: &mut Buffer<f64>,
) -> Result<Launch> {
    let [sum, min, max] = slots(totals, 0)?;
    Ok(Launch::new(domain.interior(), statistics(field, sum, min, max))?)
}

fn finding<T: Real, const D: usize>(
    field: &Field<T, D>,
    domain: &Domain<D>,
    wanted: f64,
    first: &mut Scalar<usize>,
) -> Result<Launch> {
    Ok(Launch::new(domain.interior(), find(field, domain.partition().shape(), T::of(wanted), first))?)
}
