//! A problem that has been checked, in the units that the solvers work in.

use super::edge::{Beyond, Condition};
use super::links::{Line, point};
use super::material::check_positive;
use super::mesh::Axis;
use super::region::{axis_of, blame};
use super::scene::{Census, Scene, Seen};
use super::{Conductivity, Fill, Problem, Region, Shape};
use crate::support::{Data, Error, Result, is_narrow, refuse, representable};
use oxsolve_kernels::comm::{Communicator, Domain, OneProcess};
use oxsolve_kernels::{Queue, Real, Region as Block};
use std::array::from_fn;

/// With nothing fixed, a checkerboard can flip sign every plain sweep and never decay.
const DAMPING: f64 = 0.8;
/// How far sources may be from adding up to zero, as a share of their magnitudes. It allows for files
/// saved with six digits. What is left is spread evenly and taken off.
const BALANCE: f64 = 1e-6;
/// Conductances are held in `f32`, as shares of the largest.
const MOST_CONTRAST: f64 = 1e30;
/// A perfect conductor is so many times as good as any other, in `f64` and in `f32`.
const PERFECT: [f64; 2] = [1e10, 1e6];
/// Voids can leave a part of the solid hanging by a thread, as a poor conductor would.
const CONTRAST_OF_VOID: f64 = 1e3;
/// So much of a heated region must be in good contact with the nodes of its cells.
const LEAST_RESOLVED: f64 = 0.05;
/// The cells that a check has in memory at once.
const CHECKED_CELLS: usize = 1 << 21;

/// What is asked of a problem.
#[derive(Clone, Copy, PartialEq)]
pub enum Regime {
    Steady,
    InTime,
}

/// Each cell's equation is multiplied by `gain` over the mean volume. Where the conductivity is the largest, one sweep is
/// then `T += Σ weight · (T₊ + T₋ − 2T) + gain · (f − offset)`.
pub struct Scheme<'a, const D: usize> {
    pub problem: &'a Problem<'a, D>,
    pub regime: Regime,
    /// How far a sweep goes towards satisfying each point's equation.
    pub damping: f64,
    pub weights: [f64; D],
    pub gain: f64,
    pub offset: f64,
    /// The largest conductivity along each axis.
    best: [f64; D],
    /// That of a perfect conductor.
    pub perfect: f64,
    /// The largest conductivity over the least, where a film or a contact counts as a layer one cell thick.
    pub contrast: f64,
    /// The power in a unit of each region's volume.
    pub densities: Vec<f64>,
    /// The heat that the source gives to the solid.
    pub source_heat: f64,
    /// Whether nothing ties the temperatures to a value, so that they are solved up to a constant.
    pub floats: bool,
}

impl<const D: usize> Problem<'_, D> {
    /// Finds what a solver of the steady state would refuse in precision `T`. It reads every array a block at a time.
    ///
    /// It does not see a lack of memory, or whether heat can get from one part of the solid to another.
    pub fn check<T: Real>(&self) -> Result<()> {
        Scheme::checked::<T>(self, Regime::Steady).map(drop)
    }

    /// What a mean gradient adds from one end of each axis to the other.
    pub(super) fn jumps(&self) -> [f64; D] {
        let extent = self.extent();
        from_fn(|axis| self.gradient[axis] * extent[axis])
    }

    /// Returns whether an edge ties the temperatures to a value.
    fn check_alone<T: Real>(&self, regime: Regime, ranks: &dyn Communicator) -> Result<bool> {
        self.check_size()?;
        self.check_absolute_zero::<T>()?;
        let anchors = self.check_edges::<T>(ranks)?;
        self.check_contents::<T>(ranks)?;
        if regime == Regime::Steady { self.check_steady().map(|()| anchors) } else { Ok(anchors) }
    }
}

impl<'a, const D: usize> Scheme<'a, D> {
    /// With the scene of this rank's block. An error is one on every rank.
    pub fn new<T: Real>(
        queue: &Queue,
        problem: &'a Problem<'a, D>,
        domain: &Domain<D>,
        regime: Regime,
    ) -> Result<(Self, Scene<D>)> {
        let ranks = domain.communicator();
        let anchors = problem.check_alone::<T>(regime, ranks)?;
        let scene = ranks.agree(Scene::new(queue, problem, domain.block()))?;
        let census = ranks.agree(scene.census(problem))?.over(ranks)?;
        Ok((Self::of::<T>(problem, regime, anchors, &census, ranks)?, scene))
    }

    /// On the host alone, and in little memory.
    pub fn checked<T: Real>(problem: &'a Problem<'a, D>, regime: Regime) -> Result<Self> {
        let (anchors, queue) = (problem.check_alone::<T>(regime, &OneProcess)?, Queue::serial());
        let at_once = if problem.is_plain() && problem.regions.is_empty() { usize::MAX } else { CHECKED_CELLS };
        let mut all =
            Block::from(problem.size).chunks(at_once).map(|block| Scene::new(&queue, problem, block)?.census(problem));
        let first = all.next().expect("the grid has cells")?;
        let census = all.try_fold(first, |census, next| next.map(|next| census.and(next)))?;
        Self::of::<T>(problem, regime, anchors, &census, &OneProcess)
    }

    fn of<T: Real>(
        problem: &'a Problem<'a, D>,
        regime: Regime,
        anchors: bool,
        census: &Census,
        ranks: &dyn Communicator,
    ) -> Result<Self> {
        problem.check_census(census, regime)?;
        let spacing = problem.axes().map(|axis| axis.spacing);
        let ranges = from_fn::<_, D, _>(|axis| problem.conductivities(census, axis));
        let (least, largest) = ranges.iter().fold((f64::INFINITY, 0.0), |(a, b), [c, d]| (c.min(a), d.max(b)));
        if largest > MOST_CONTRAST * least {
            refuse!("conductivity", "it ranges from {least:e} to {largest:e}; keep the ratio below {MOST_CONTRAST:e}");
        }
        let has_perfect =
            problem.regions.iter().any(|region| matches!(region.conductivity, Some(Conductivity::Perfect)));
        if largest == 0.0 {
            refuse!(
                "region",
                "every cell is fixed, fluid, void or floating, so nothing is left to solve; list the solids last, or \
                 give a floating one a conductivity"
            );
        }
        let perfect = largest * PERFECT[usize::from(is_narrow::<T>())];
        let (best, largest) =
            if has_perfect { ([perfect; D], perfect) } else { (ranges.map(|range| range[1]), largest) };
        let thinnest = spacing.into_iter().fold(f64::INFINITY, f64::min);
        let films = problem
            .regions
            .iter()
            .filter_map(|region| if let Fill::Fluid { h, .. } = region.fill { Some(h.recip()) } else { None });
        let resistance = films.chain(problem.contacts.iter().map(|contact| contact.resistance)).fold(0.0, f64::max);
        let contrast = (0..D).map(|axis| best[axis] / ranges[axis][0]).fold(largest * resistance / thinnest, f64::max);

        let floats = regime == Regime::Steady && !anchors && !problem.has_ties();
        let couplings = from_fn::<_, D, _>(|axis| best[axis] / largest * (spacing[axis] * spacing[axis]).recip());
        let damping = if floats { DAMPING } else { 1.0 };
        let unit_gain = damping / (2.0 * couplings.iter().sum::<f64>());
        let mut scheme = Self {
            problem,
            regime,
            damping,
            weights: couplings.map(|coupling| unit_gain * coupling),
            gain: unit_gain / largest,
            offset: 0.0,
            best,
            perfect,
            contrast: contrast * problem.grading().powi(2) * if problem.has_void() { CONTRAST_OF_VOID } else { 1.0 },
            densities: vec![0.0; problem.regions.len()],
            source_heat: census.source,
            floats,
        };
        scheme.take_sources::<T>(census, ranks).map(|()| scheme)
    }

    /// Spreads the powers. If the temperatures float and the cells are all alike, takes off what is out of balance.
    fn take_sources<T: Real>(&mut self, census: &Census, ranks: &dyn Communicator) -> Result<()> {
        let (problem, extent) = (self.problem, self.problem.extent());
        let (source, volume) =
            (problem.source.statistics("source", problem.size, ranks)?, extent.iter().product::<f64>());
        representable::<T>("source", self.gain * source.largest())?;
        if problem.is_plain() {
            self.source_heat = source.mean * volume;
        }
        let (mut net, mut gross) = (source.mean, source.magnitude);
        let mut spread = |density: f64| (net, gross) = (net + density, gross + density.abs());
        for (number, region) in problem.regions.iter().enumerate() {
            if let Fill::Heated(power) = region.fill {
                self.densities[number] = power / census.volume(number);
                let factors = region.power_in_time.as_ref().map_or([1.0; 2], |curve| curve.extremes());
                let most = self.gain * (self.densities[number].abs().min(power.abs() / self.cell_volume()));
                factors
                    .into_iter()
                    .try_for_each(|factor| representable::<T>("region", most * factor))
                    .map_err(|error| blame(number, error))?;
                spread(power / volume);
            }
        }
        for ((number, condition), name) in
            problem.conditions().enumerate().zip(Problem::<D>::edge_names().into_iter().flatten())
        {
            let (flux, axis) = (condition.values.flux.constant().unwrap_or(0.0), number / 2);
            representable::<T>(name, self.gain * flux * problem.size[axis] as f64 / extent[axis])?;
            spread(flux / extent[axis]);
        }
        if self.floats && self.knows_balance() {
            check_balance([net, gross].map(|density| density * volume), volume)?;
            self.offset = net;
        }
        Ok(())
    }

    /// Whether the sum of all sources is known before they are laid on the grid.
    pub fn knows_balance(&self) -> bool {
        let problem = self.problem;
        let is_even = problem.widths.iter().all(Vec::is_empty) || matches!(problem.source, Data::Uniform(_));
        is_even && !problem.has_void() && problem.conditions().all(|edge| edge.values.flux.constant().is_some())
    }

    /// The mean.
    fn cell_volume(&self) -> f64 {
        self.problem.axes().iter().map(|axis| axis.spacing).product()
    }

    /// What each cell's equation is multiplied by.
    pub fn unit(&self) -> f64 {
        self.gain / self.cell_volume()
    }

    /// Each axis of the whole grid, if it were all of the best conductor in equal cells.
    pub fn lines(&self) -> [Line<f64>; D] {
        let (problem, axes, jumps) = (self.problem, self.problem.axes(), self.problem.jumps());
        from_fn(|axis| {
            let (inner, spacing, best) = (self.weights[axis], axes[axis].spacing, self.best[axis]);
            let [[below_first, low], [above_last, high]] = [0, 1].map(|side| {
                let Condition { beyond, values } = problem.condition(axis, side);
                let (h, flux) = (values.h.constant().unwrap_or(f64::INFINITY), values.flux.constant().unwrap_or(0.0));
                let link = match beyond {
                    Beyond::Wrapped | Beyond::HalfCell => inner,
                    Beyond::Nothing => inner / 0.5,
                    Beyond::Closed | Beyond::Film => inner / (0.5 + best * h.abs().recip() / spacing),
                };
                [link, self.gain * flux / spacing / (1.0 + 0.5 * h * spacing / best)]
            });
            let (influx, last) = ([low, high], problem.size[axis] - 1);
            Line {
                first: 0,
                last,
                below_first,
                inner,
                before_last: inner,
                above_last,
                last_width: 1.0,
                influx,
                jump: jumps[axis],
            }
        })
    }
}

/// Refuses sources that nothing can carry away, unless their `net` is small enough to be rounding.
pub fn check_balance([net, gross]: [f64; 2], volume: f64) -> Result<()> {
    if net.abs() > BALANCE * gross {
        refuse!(
            "source",
            "no edge is fixed, so the sources must balance, but with any powers and fluxes {net:e} flows in, and the \
             temperature would drift for ever; fix or cool an edge, or take their mean of {:e} off the source",
            net / volume
        );
    }
    Ok(())
}

impl<const D: usize> Problem<'_, D> {
    /// The least and the largest along `axis` that any solid has, but for the perfect ones.
    fn conductivities(&self, census: &Census, axis: usize) -> [f64; 2] {
        let in_arrays = [census.conductivity[3 - D + axis], -census.conductivity[6 - D + axis]];
        let own = census.has(None, Seen::Conductivity).then(|| self.conductivity.extremes(axis).unwrap_or(in_arrays));
        let seen = self.regions.iter().enumerate().filter(|(number, _)| census.has(Some(*number), Seen::Conductivity));
        let all = seen.filter_map(|(_, region)| region.conductivity.as_ref()?.extremes(axis)).chain(own);
        all.fold([f64::INFINITY, 0.0], |[least, largest], [low, high]| [least.min(low), largest.max(high)])
    }

    fn check_census(&self, census: &Census, regime: Regime) -> Result<()> {
        let [conductivity, capacity, crowded] =
            census.faults.map(|place| (place < usize::MAX).then(|| point(place, self.size)));
        let check = |setting, data: &Data, cell: [usize; D]| {
            let value = data.read(setting, self.size, Block::new(cell, [1; D]))?[0];
            check_positive(setting, &format!("the value at {cell:?}"), value)
        };
        if let Some(cell) = conductivity {
            self.conductivity.data().iter().try_for_each(|data| check("conductivity", data, cell))?;
        }
        match (&self.capacity, capacity) {
            (Some(data), Some(cell)) => check("capacity", data, cell)?,
            (None, _) if regime == Regime::InTime && census.has(None, Seen::Capacity) => refuse!(
                "capacity",
                "some of the solid has none, and time needs it; give the density times the specific heat, for the \
                 whole grid or for each region"
            ),
            _ => {}
        }
        if let Some(cell) = crowded {
            refuse!("region", "over 64 of them have a surface in cell {cell:?}; make the cells there smaller");
        } else if let Some(number) = census.probes.iter().position(|&samples| samples == 0) {
            return Err(Error::Probe {
                number,
                problem: "it lies in a void; move it into the solid, or onto it".into(),
            });
        }
        (0..self.regions.len()).try_for_each(|number| match self.loss_of(number, census) {
            Some(problem) => Err(Error::Region { number, problem }),
            None => Ok(()),
        })
    }

    /// Whether the rays would take a curved electrode for a thicker one, or lose track of a slanted wire.
    fn is_too_thin(&self, region: &Region<D>) -> bool {
        let (middle, radius, direction) = match &region.shape {
            Shape::Sphere { center, radius } if D > 1 => (*center, *radius, [0.0; D]),
            Shape::Cylinder { from, to, radius } => (
                from_fn(|axis| 0.5 * (from[axis] + to[axis])),
                radius * if D == 2 { 2.0 } else { 1.0 },
                axis_of(from, to).0,
            ),
            _ => return false,
        };
        let slanted_axes = direction.iter().filter(|share| **share != 0.0).count();
        let is_round_electrode = matches!(region.fill, Fill::Fixed(_)) && (D == 3 || slanted_axes == 0);
        if !(is_round_electrode || slanted_axes > 1 && region.conductivity.is_some()) {
            return false;
        }
        let across = |(number, axis): (usize, &Axis)| {
            axis.width(axis.cell_at(middle[number])) * (1.0 - direction[number].powi(2)).max(0.0).sqrt()
        };
        self.axes().iter().enumerate().filter(|(_, axis)| axis.cells > 1).map(across).any(|width| 4.0 * radius < width)
    }

    /// Why a region has no effect or a wrong one, if it has.
    fn loss_of(&self, number: usize, census: &Census) -> Option<String> {
        let (region, has) = (&self.regions[number], |what| census.has(Some(number), what));
        let (is_there, consequence) = match region.fill {
            Fill::Unchanged => (census.volume(number) > 0.0, "there is no solid in it"),
            Fill::Heated(_) => (census.volume(number) > 0.0, "its power would be lost"),
            Fill::Solid if region.conductivity.is_some() || region.capacity.is_some() => {
                (has(Seen::Conductivity) || has(Seen::Capacity), "its material would be lost")
            }
            Fill::Solid => (has(Seen::Solid), "it would have no effect"),
            Fill::Fixed(_) | Fill::Fluid { .. } | Fill::Void => (has(Seen::Fill), "it would have no effect"),
        };
        let erased = format!("later regions erase all of it, so {consequence}; list it after them");
        match region.shape {
            _ if is_there && census.resolved_share(number) < LEAST_RESOLVED => Some(
                "it is thinner than the cells, and a gap, a contact or a poor conductor lies between it and their \
                 centres, so its heat would enter on the wrong side; make the cells there smaller, as `grid` does"
                    .into(),
            ),
            _ if is_there && self.is_too_thin(region) => Some(
                "its radius is too small a share of the cells' width, so its heat flow would be wrong; make the cells there \
                 smaller, as `grid` does"
                    .into(),
            ),
            _ if is_there => None,
            Shape::Mask(_) => Some(format!("its mask is all zero, or {erased}")),
            Shape::Label { label, .. } => Some(format!("no cell has the label {label}, or {erased}")),
            _ if !census.reaches(number) => {
                Some(format!("it covers no cell, since the grid runs from 0 to {:?}; move it", self.extent()))
            }
            _ if region.fill == Fill::Unchanged => Some("there is no solid in it; move it".into()),
            _ => Some(erased),
        }
    }
}
