//! What to solve, and what is wrong with it that can be told without laying it on a grid.

use super::material::check_positive;
use super::region::blame;
use super::{Conductivity, Contact, Curve, Edge, Fill, MAX_REGIONS, Region};
use crate::support::{Data, Error, Result, refuse, representable};
use oxsolve_kernels::comm::{Communicator, Domain, Partition, Split};
use oxsolve_kernels::{Bytes, Queue, Real};
use std::array::from_fn;
use std::collections::{HashMap, HashSet};

/// The most probes of a [`Problem`].
pub const MAX_PROBES: usize = 10_000;
const MAX_CONTACTS: usize = 10_000;

/// `c ∂T/∂t − ∇·(k ∇T) = f` on `D` axes of cells, by finite volumes. The steady state has no `c`.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Problem<'a, const D: usize> {
    /// The cells: front to back in 3-D, then top to bottom, then left to right.
    pub size: [usize; D],
    /// The width of the cells along each axis.
    pub spacing: [f64; D],
    /// In place of an axis's spacing, the width of each of its cells. [`fit_grid`](Self::fit_grid) sets them.
    pub widths: [Vec<f64>; D],
    /// The low and the high end of each axis, as [`edge_names`](Self::edge_names) lists them.
    pub edges: [[Edge<'a>; 2]; D],
    /// A mean gradient along periodic axes. Across such an edge, the temperature jumps by it times the axis's length.
    pub gradient: [f64; D],
    /// `f`.
    pub source: Data<'a>,
    /// `k`, wherever no region has its own.
    pub conductivity: Conductivity<'a>,
    /// `c`, the density times the specific heat, wherever no region has its own.
    pub capacity: Option<Data<'a>>,
    /// Laid over the grid in this order.
    pub regions: Vec<Region<'a, D>>,
    /// The resistances between regions.
    pub contacts: Vec<Contact>,
    /// The points whose temperatures a summary has.
    pub probes: Vec<[f64; D]>,
    /// On the problem's scale of temperature, whose degrees must be kelvins. Radiation needs it.
    pub absolute_zero: Option<f64>,
    /// The temperatures that a solver starts from. They may be NaN in void cells.
    pub initial: Data<'a>,
}

impl<const D: usize> Problem<'_, D> {
    /// A grid with unit spacing and conductivity, no source, and zero on the edges and inside.
    pub fn new(size: [usize; D]) -> Self {
        Self {
            size,
            spacing: [1.0; D],
            widths: from_fn(|_| vec![]),
            edges: from_fn(|_| [Edge::fixed(0.0), Edge::fixed(0.0)]),
            gradient: [0.0; D],
            source: 0.0.into(),
            conductivity: 1.0.into(),
            capacity: None,
            regions: vec![],
            contacts: vec![],
            probes: vec![],
            absolute_zero: None,
            initial: 0.0.into(),
        }
    }

    /// The classic heated plate: zero at the low end of each axis, and a ramp to 100 at the high end.
    pub fn heated_plate(size: [usize; D]) -> Self {
        Self { edges: from_fn(|_| [Edge::fixed(0.0), Edge::Ramp { from: 0.0, to: 100.0 }]), ..Self::new(size) }
    }

    /// The name of each end of each axis.
    pub fn edge_names() -> [[&'static str; 2]; D] {
        from_fn(|axis| [["front", "back"], ["top", "bottom"], ["left", "right"]][3 - D + axis])
    }

    /// Whether it is one material on equal cells between even edges, so that its links need no memory.
    pub(super) fn is_plain(&self) -> bool {
        let is_uniform = |data: &Data| matches!(data, Data::Uniform(_));
        let keeps_material =
            |region: &Region<D>| region.conductivity.is_none() && region.capacity.is_none() && region.fill.is_solid();
        self.widths.iter().all(Vec::is_empty)
            && self.conductivity.data().iter().chain(&self.capacity).all(is_uniform)
            && self.conductivity.curve().is_none()
            && self.regions.iter().all(keeps_material)
            && self.contacts.is_empty()
            && self.gradient == [0.0; D]
            && self.conditions().all(|condition| condition.is_even())
    }

    pub(super) fn has_power(&self) -> bool {
        self.regions.iter().any(|region| matches!(region.fill, Fill::Heated(_)))
    }

    pub(super) fn has_void(&self) -> bool {
        self.regions.iter().any(|region| region.fill == Fill::Void)
    }

    /// Whether any region is fixed or fluid.
    pub(super) fn has_ties(&self) -> bool {
        self.regions.iter().any(|region| region.fill.held_at().is_some())
    }

    pub(super) fn uniform_source(&self) -> Option<f64> {
        if let Data::Uniform(source) = self.source { Some(source).filter(|_| !self.has_power()) } else { None }
    }

    /// The tables of conductivity against temperature.
    pub(super) fn conductivity_curves(&self) -> impl Iterator<Item = &Curve> {
        let of_regions = self.regions.iter().filter_map(|region| region.conductivity.as_ref());
        of_regions.chain([&self.conductivity]).filter_map(Conductivity::curve)
    }

    pub(super) fn is_nonlinear(&self) -> bool {
        self.radiates() || self.conductivity_curves().next().is_some()
    }

    /// The number of the region that has this `name`.
    pub fn region_named(&self, name: &str) -> Option<usize> {
        self.regions.iter().position(|region| region.name.as_deref() == Some(name))
    }

    /// Divides the grid among ranks, unless one would lack the memory.
    pub(super) fn divide(
        &self,
        queue: &Queue,
        split: Split<D>,
        bytes_needed: fn(&Self, &Partition<D>) -> Bytes,
    ) -> Result<Domain<D>> {
        self.check_size()?;
        let domain = Domain::split(self.size, split)?;
        domain.communicator().agree(queue.require_memory(bytes_needed(self, domain.partition())))?;
        Ok(domain)
    }

    /// Checks all but the grid and the edges.
    pub(super) fn check_contents<T: Real>(&self, ranks: &dyn Communicator) -> Result<()> {
        if self.regions.len() > MAX_REGIONS {
            refuse!("region", "there are more than {MAX_REGIONS}; join those of one kind in a mask");
        } else if matches!(self.conductivity, Conductivity::Perfect) {
            refuse!("conductivity", "only a region can be a perfect conductor; give a number");
        }
        self.conductivity.check("conductivity", D)?;
        if let Some(Data::Uniform(capacity)) = self.capacity {
            check_positive("capacity", "it", capacity)?;
        }
        let initial = self.initial.statistics_around_gaps("initial", self.size, ranks, self.has_void())?;
        representable::<T>("initial", initial.largest())?;
        self.check_above_absolute_zero("initial", initial.extremes[0])?;
        let mut names = HashSet::new();
        for (number, region) in self.regions.iter().enumerate() {
            let held = region.fill.held_at().map_or(Ok(()), |value| self.check_above_absolute_zero("region", value));
            region.check::<T>().and(held).map_err(|error| blame(number, error))?;
            if let Some(name) = region.name.as_ref().filter(|name| !names.insert(*name)) {
                let problem = format!("an earlier region is also named {name:?}; give each a name of its own");
                return Err(Error::Region { number, problem });
            }
        }
        self.joints().and_then(|_| self.check_probes()).and_then(|()| self.check_gradient())
    }

    pub(super) fn check_absolute_zero<T: Real>(&self) -> Result<()> {
        match self.absolute_zero {
            Some(zero) if zero > 0.0 => {
                refuse!("absolute_zero", "it is {zero}; give 0 for kelvin, or -273.15 for Celsius")
            }
            zero => representable::<T>("absolute_zero", zero.unwrap_or(0.0)),
        }
    }

    pub(super) fn check_above_absolute_zero(&self, setting: &'static str, temperature: f64) -> Result<()> {
        let Some(zero) = self.absolute_zero.filter(|&zero| temperature < zero) else { return Ok(()) };
        refuse!(setting, "its temperature of {temperature} is below absolute zero, {zero}; check the scale of both")
    }

    /// The numbers of the two regions of each contact.
    pub(super) fn joints(&self) -> Result<Vec<[usize; 2]>> {
        if self.contacts.len() > MAX_CONTACTS {
            refuse!("contact", "there are more than {MAX_CONTACTS}; join regions of one kind in a mask");
        }
        let named = self.regions.iter().enumerate().filter_map(|(at, region)| Some((region.name.as_ref()?, at)));
        let (numbers, mut seen): (HashMap<_, _>, _) = (named.collect(), HashSet::new());
        let join = |Contact { between, resistance }: &Contact| {
            let [one, other] = between.each_ref().map(|name| match numbers.get(name) {
                Some(&number) => Ok(number),
                None => refuse!("contact", "no region is named {name:?}; give one that name"),
            });
            let (one, other) = (one?, other?);
            if one == other || !seen.insert([one.min(other), one.max(other)]) {
                refuse!("contact", "{between:?} names a region or a pair twice; give two regions one contact");
            } else if !(0.0..=1e100).contains(resistance) {
                refuse!("contact", "that of {between:?} is {resistance}; give a resistance from 0 to 1e100");
            }
            Ok([one, other])
        };
        self.contacts.iter().map(join).collect()
    }

    fn check_probes(&self) -> Result<()> {
        let extent = self.extent();
        let is_inside = |at: &[f64; D]| (0..D).all(|axis| (-1e-9..=1.0 + 1e-9).contains(&(at[axis] / extent[axis])));
        if self.probes.len() > MAX_PROBES {
            refuse!("probe", "there are more than {MAX_PROBES}; read the rest from the field");
        } else if let Some(number) = self.probes.iter().position(|at| !is_inside(at)) {
            let problem = format!("it lies outside the grid, which runs from 0 to {extent:?}; move it");
            return Err(Error::Probe { number, problem });
        }
        Ok(())
    }

    fn check_gradient(&self) -> Result<()> {
        for axis in (0..D).filter(|&axis| self.gradient[axis] != 0.0) {
            representable::<f64>("gradient", self.gradient[axis] * self.extent()[axis])?;
            let [low, high] = Self::edge_names()[axis];
            if !self.wraps()[axis] {
                refuse!("gradient", "it runs from `{low}` to `{high}`; make both periodic, two or more cells apart");
            } else if self.is_nonlinear() {
                refuse!("gradient", "the temperature jumps at its edges, so remove radiation and any k that follows T");
            }
        }
        Ok(())
    }

    /// What each axis's flow is multiplied by for the conductivity along the gradient, if nothing else drives the heat.
    pub(super) fn gradient_weights(&self) -> Option<[f64; D]> {
        let (extent, length) = (self.extent(), self.gradient.into_iter().fold(0.0, f64::hypot));
        let is_alone =
            self.uniform_source() == Some(0.0) && !self.has_ties() && self.conditions().all(|edge| !edge.is_open());
        let area = |axis: usize| extent.iter().product::<f64>() / extent[axis];
        (length > 0.0 && is_alone).then(|| from_fn(|axis| self.gradient[axis] / length / length / area(axis)))
    }

    /// Refuses a table in time.
    pub(super) fn check_steady(&self) -> Result<()> {
        let problem = "it follows a table in time, and this is a steady state; give a number, or solve in time";
        let mut edges = self.conditions().zip(Self::edge_names().into_iter().flatten());
        if let Some((_, name)) = edges.find(|(edge, _)| edge.all().iter().any(|value| value.curve().is_some())) {
            refuse!(name, "{problem}");
        }
        let timed = self.regions.iter().position(|region| region.power_in_time.is_some());
        timed.map_or(Ok(()), |number| Err(Error::Region { number, problem: problem.into() }))
    }
}
