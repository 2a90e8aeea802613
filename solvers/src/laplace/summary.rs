//! The figures that describe a temperature field.

use super::balance::{Temperature, with_remainder};
use super::equations::Equations;
use super::kernels::{find, statistics};
use super::links::point;
use crate::support::{Result, slots};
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
    /// The sum of the interior temperatures. Here and below, void cells do not count.
    pub sum: f64,
    /// The lowest interior temperature.
    pub min: f64,
    /// The highest interior temperature.
    pub max: f64,
    /// The index, from zero, of the first point in C order that has the highest.
    pub max_at: [usize; D],
    /// The heat that flows in through each edge, in the order of the problem's edges.
    pub heat_flow: [[f64; 2]; D],
    /// The heat that each region gives to the solid: its power, or what crosses its surface if it is fixed or fluid.
    pub region_heat_flow: Vec<f64>,
    /// The heat that the source gives to the solid.
    pub source_heat: f64,
    /// The temperatures of each region, if it has a name or a conductivity that follows them, and is not void.
    pub regions: Vec<Option<Temperatures>>,
    /// The temperature at each probe.
    pub probes: Vec<f64>,
}

/// Those of the cells in a region, or of its share of a cell that it cuts. They leave out where a later region has replaced its conductivity.
#[derive(Debug, Clone, Copy, PartialEq)]
#[non_exhaustive]
pub struct Temperatures {
    /// The lowest.
    pub min: f64,
    /// By volume.
    pub mean: f64,
    /// The highest.
    pub max: f64,
}

impl<const D: usize> Summary<D> {
    /// Lets a GPU compile the kernels of a summary in good time.
    pub(super) fn compile_ahead<T: Real>(field: &Field<T, D>, equations: &Equations<T, D>) -> Result<()> {
        let queue = field.queue();
        queue.compile_ahead(&[surveying(field, equations, &mut queue.zeros(3)?)?])?;
        queue.compile_ahead(&[finding(field, equations, 0.0, &mut queue.scalar(0)?)?])?;
        let mut totals = queue.zeros(2)?;
        for (number, _) in equations.regions.iter().enumerate().filter(|(_, it)| it.is_measured && it.fill.is_solid()) {
            queue.compile_ahead(&[equations.scene.weigh(field.view(), number, &mut totals)?])?;
        }
        equations.compile_ahead(field)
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
        let ([sum, min, max], mut first) = (sum_and_extremes(field, equations)?, field.queue().scalar(0)?);
        field.queue().run([finding(field, equations, max, &mut first)?])?;
        Ok(Self {
            relative_residual: if residual == 0.0 { 0.0 } else { residual / reference_norm },
            imbalance: balance.imbalance(),
            sum,
            min,
            max,
            max_at: point(domain.reduce::<Min<usize>>(first.read()?)?, domain.partition().shape()),
            heat_flow: equations.edge_flows(temperature)?,
            region_heat_flow: equations.region_flows(temperature)?,
            source_heat: equations.source_heat,
            regions: (0..equations.regions.len())
                .map(|number| Temperatures::of(number, field, equations))
                .collect::<Result<_>>()?,
            probes: equations.probes.read(&equations.scene, field, domain.communicator())?,
        })
    }
}

impl Temperatures {
    fn of<T: Real, const D: usize>(
        number: usize,
        field: &Field<T, D>,
        equations: &Equations<T, D>,
    ) -> Result<Option<Self>> {
        let (region, domain) = (&equations.regions[number], &equations.domain);
        if !region.is_measured || !region.fill.is_solid() {
            return Ok(region.fill.held_at().filter(|_| region.is_measured).map(|value| Self {
                min: value,
                mean: value,
                max: value,
            }));
        }
        let (mut totals, mut own) = (field.queue().zeros(2)?, [[0.0; 2]; 2]);
        field.queue().run([equations.scene.weigh(field.view(), number, &mut totals)?])?;
        totals.read(&mut own)?;
        let [sums, extremes] = own;
        let ([volume, integral], [min, negated_max]) =
            (domain.reduce::<Sum<[f64; 2]>>(sums)?, domain.reduce::<Min<[f64; 2]>>(extremes)?);
        Ok((volume > 0.0).then(|| Self { min, mean: (integral / volume).clamp(min, -negated_max), max: -negated_max }))
    }
}

impl<T: Real, const D: usize> Equations<T, D> {
    /// The heat flux along `axis` in each cell: the mean of those through its two faces.
    pub fn flux(&self, Temperature { rounded, remainder }: Temperature<T, D>, axis: usize) -> Result<Field<T, D>> {
        if axis >= D {
            crate::support::refuse!("axis", "there is no axis {axis}; they count from 0");
        }
        let mut flux = self.domain.communicator().agree(Field::zeros(self.queue(), rounded.shape(), 0))?;
        self.queue().run([with_remainder!(remainder, rest => self.scene.flux(&mut flux, rounded, rest, axis))?])?;
        Ok(flux)
    }
}

/// The sum, the lowest and the highest of the interior, over all ranks.
pub fn sum_and_extremes<T: Real, const D: usize>(field: &Field<T, D>, equations: &Equations<T, D>) -> Result<[f64; 3]> {
    let (domain, mut totals, mut own) = (&equations.domain, field.queue().zeros(3)?, [0.0; 3]);
    field.queue().run([surveying(field, equations, &mut totals)?])?;
    totals.read(&mut own)?;
    Ok([domain.reduce::<Sum<f64>>(own[0])?, domain.reduce::<Min<f64>>(own[1])?, domain.reduce::<Max<f64>>(own[2])?])
}

fn surveying<T: Real, const D: usize>(
    field: &Field<T, D>,
    equations: &Equations<T, D>,
    totals: &mut Buffer<f64>,
) -> Result<Launch> {
    let [sum, min, max] = slots(totals, 0)?;
    Ok(Launch::new(field.shape(), statistics(field, equations.has_void, sum, min, max))?)
}

fn finding<T: Real, const D: usize>(
    field: &Field<T, D>,
    Equations { domain, .. }: &Equations<T, D>,
    wanted: f64,
    first: &mut Scalar<usize>,
) -> Result<Launch> {
    Ok(Launch::new(domain.interior(), find(field, domain.partition().shape(), T::of(wanted), first))?)
}
