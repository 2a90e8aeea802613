//! One sweep of a stencil, and the launches for parts of it.

use crate::array::{View, ViewMut};
use crate::base::Result;
use crate::grid::{Domain, Halo};
use crate::kernel;
use crate::launch::{Launch, Role};
use crate::memory::RawView;
use std::array::from_fn;

/// One direction of the pair of buffers: a sweep, and the fields that it reads with their halos.
pub struct Sweep<const D: usize> {
    pub launch: Launch,
    /// There is at least one.
    pub halos: Vec<Halo<D>>,
    /// The step numbers of this sweep and of the one after it, if the kernel reads them.
    pub steps: Option<[RawView; 2]>,
    /// Where the sweep after this one finds this one's monitored value, if the kernel reads that.
    pub last_monitor: Option<RawView>,
}

#[kernel]
fn count_steps(next: &mut u64, step: &u64, sweeps: u64) {
    *next = *step + sweeps;
}

/// Whether an argument has the points of `field`, in their own places.
pub fn is_whole(role: &Role, raw: &RawView, field: &RawView) -> bool {
    role.follows_points() && (raw.address, raw.strides) == (field.address, field.strides)
}

impl<const D: usize> Sweep<D> {
    /// The first field's halo. In a sweep that goes into passes, all have the same sources.
    pub fn halo(&self) -> &Halo<D> {
        &self.halos[0]
    }

    /// The first field that it reads.
    pub fn now(&self) -> &RawView {
        &self.halo().field
    }

    /// Whether `array` is among the kernel's arguments.
    pub fn takes(&self, array: &RawView) -> bool {
        self.launch.memory().any(|(_, raw)| raw.shares_storage(array))
    }

    /// Whether the kernel may use the old values of a field that it writes. `back` is the sweep that reads those fields.
    pub fn reads_previous(&self, back: &Self) -> bool {
        back.halos.iter().any(|next| !self.launch.overwritten().any(|raw| raw.shares_storage(&next.field)))
    }

    /// Whether the next sweep may start before this one is tested. A sweep too many spoils only the spare fields, unless
    /// the kernel has other outputs, and that shows only if a sweep depends on what the spare fields hold.
    pub fn may_lag(&self, back: &Self, is_monitored: bool) -> bool {
        let outputs = self.launch.memory().filter(|(role, _)| role.writes()).count();
        outputs == self.halos.len() + usize::from(is_monitored)
            && !self.reads_previous(back)
            && self.last_monitor.is_none()
    }

    /// How far it reads around a point of the fields that it sweeps.
    pub fn radius(&self) -> usize {
        let is_swept = |raw: &RawView| self.halos.iter().any(|halo| raw.shares_storage(&halo.field));
        self.launch.memory().filter(|(_, raw)| is_swept(raw)).map(|(role, _)| role.radius()).max().unwrap_or(0)
    }

    /// What it needs between sweeps that a pass does not do, if anything.
    pub fn why_single(&self) -> Option<&'static str> {
        let radius = self.radius();
        if self.halos.iter().any(Halo::has_kernels) {
            Some("a pass cannot fill a user-defined wall")
        } else if self.halos.iter().any(|halo| halo.sources() != self.halo().sources()) {
            Some("in a pass, an edge is fixed, periodic or mirrored for all coupled fields alike")
        } else if self.halos.len() > 1 && self.halos.iter().any(|halo| halo.field.halo < radius) {
            Some("in a pass, each coupled field needs a halo of the largest radius")
        } else if self.last_monitor.is_some() {
            Some("a pass cannot give each sweep the last one's monitored value")
        } else {
            None
        }
    }

    /// The launch that sets the next step number after so many `sweeps`, if the kernel reads that.
    pub fn counting(&self, sweeps: usize) -> Result<Option<Launch>> {
        let count = |[own, next]: [RawView; 2]| {
            Launch::new(1, count_steps(ViewMut::<u64, 1>::over(next), View::<u64, 1>::over(own), sweeps as u64))
        };
        self.steps.clone().map(count).transpose()
    }

    /// The launches that refill the halos on a lone rank.
    pub fn refresh(&self, domain: &Domain<D>) -> Result<Vec<Launch>> {
        Ok(self.halos.iter().map(|halo| halo.refresh(domain)).collect::<Result<Vec<_>>>()?.concat())
    }

    /// The widest halo, and the sides of each axis on which another rank fills any.
    pub fn rim(&self, domain: &Domain<D>) -> (usize, [[bool; 2]; D]) {
        let is_shared = |axis: usize, side: usize| self.halos.iter().any(|halo| halo.shared_sides(domain)[axis][side]);
        let width = self.halos.iter().map(|halo| halo.field.halo).max().unwrap_or(0);
        (width, from_fn(|axis| from_fn(|side| is_shared(axis, side))))
    }

    /// Whether pieces of the launch do what the whole does, and read the halo only from the rim. Any other
    /// reduction than the monitor would keep the last piece's result alone.
    pub fn can_be_cut(&self, is_monitored: bool) -> bool {
        let launch = &self.launch;
        let is_read_whole = |Halo { field, .. }: &Halo<D>| {
            launch.memory().filter(|(_, raw)| raw.shares_storage(field)).all(|(role, raw)| is_whole(role, raw, field))
        };
        launch.is_stencil()
            && launch.reductions().count() == usize::from(is_monitored)
            && self.halos.iter().all(is_read_whole)
    }

    /// The launch, with what it would leave in `monitor` going to `log`.
    pub fn logging_to(&self, monitor: &RawView, log: &RawView) -> Launch {
        let mut launch = self.launch.clone();
        for binding in launch.bindings.iter_mut().filter(|binding| binding.role.reduces()) {
            if binding.memory().shares_storage(monitor) {
                binding.raw = Some(log.clone());
            }
        }
        launch
    }
}
