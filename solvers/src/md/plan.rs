//! The shape of a simulation on so many ranks, which is known before any atom is placed.

use super::lists::Layout;
use super::regions::Regions;
use super::sort::Sorter;
use super::space::{Cells, Torus};
use super::store::{MAX_SLOTS, Record, Store};
use super::{ForceField, Potential, Setup, Start};
use crate::Result;
use crate::error::refuse;
use oxsolve_kernels::{Bytes, Real};
use std::f64::consts::PI;

/// A GPU gives an atom more threads until it has about this many.
const THREADS_WANTED: f64 = 131_072.0;
const THREADS_WANTED_FOR_ALL_PAIRS: f64 = 1_048_576.0;

/// A checked simulation's partition and size. It allocates nothing.
#[derive(Clone, Copy)]
pub struct Plan {
    pub(super) regions: Regions,
    pub(super) cells: Cells,
    /// That of the lists, with its margin.
    pub(super) reach: f64,
    /// Those of a rank, if the atoms are spread evenly.
    pub(super) owned: f64,
    slots: f64,
    neighbours: Option<f64>,
}

impl Plan {
    /// Refuses what [`Simulation::new`](super::Simulation::new) would, but for faults of single atoms.
    pub fn new<'a, T: Real, P: Potential<T>>(
        start: impl Into<Start<'a>>,
        field: &ForceField<P>,
        setup: &Setup,
        ranks: usize,
    ) -> Result<Self> {
        let start = start.into();
        Self::check(start, field, setup)?;
        Self::of_checked(start, field.cutoff(), setup, ranks)
    }

    /// The refusals that do not depend on the ranks.
    pub fn check<'a, T: Real, P: Potential<T>>(
        start: impl Into<Start<'a>>,
        field: &ForceField<P>,
        setup: &Setup,
    ) -> Result<()> {
        let start = start.into();
        start.check_outline()?;
        field.check(start.species().len(), &start.bounds())?;
        setup.check(field.cutoff())
    }

    fn of_checked(start: Start, cutoff: f64, setup: &Setup, ranks: usize) -> Result<Self> {
        let (bounds, atoms) = (start.bounds(), start.count());
        let (reach, sight) = (setup.reach(cutoff), setup.reach(cutoff.max(setup.rdf_range)));
        let torus = Torus::new(&bounds, sight);
        let regions = Regions::new(torus, sight, start.last_id(), ranks, setup.partition)?;
        let slots = atoms as f64 * regions.share();
        if slots > MAX_SLOTS as f64 {
            return refuse("atoms", format!("a rank would hold {slots:.3e}, and the limit is 2^31; use more ranks"));
        }
        // A flat or tiny open box says little about the density.
        let volume: f64 = bounds.lengths().iter().map(|length| length.max(reach)).product();
        let neighbours = reach.is_finite().then(|| atoms as f64 * (4.0 / 3.0 * PI * reach.powi(3) / volume).min(1.0));
        let (cells, owned) = (Cells::new(&torus, reach, atoms), atoms as f64 / ranks as f64);
        Ok(Self { regions, cells, reach: torus.with_margin(reach), owned, slots, neighbours })
    }

    /// Refuses atoms that overlap, share an id or are not finite.
    pub fn check_atoms<'a>(start: impl Into<Start<'a>>, setup: &Setup) -> Result<()> {
        start.into().check_atoms(0.1 * setup.atom_size)
    }

    /// The ranks along x, y and z.
    pub fn partition(&self) -> [usize; 3] {
        self.regions.parts
    }

    /// About the memory that a rank takes of its backend's. Lists grow if the atoms gather.
    pub fn bytes(&self) -> Bytes {
        let entries = self.layout(false).capacity.max(1) as usize + 1;
        let a_slot = Store::BYTES_A_SLOT + Sorter::BYTES_A_SLOT + entries * size_of::<u32>();
        let cells = self.regions.window(self.cells, 0).count();
        Bytes((self.slots * a_slot as f64) as u128 + (cells * Sorter::BYTES_A_CELL) as u128)
    }

    /// About the most that it takes of the host's beside that, as it starts or gives out its atoms.
    pub fn host_bytes(&self) -> Bytes {
        Bytes((self.slots * size_of::<Record>() as f64) as u128)
    }

    /// The pairs that a rank looks at in a step.
    pub(super) fn work(&self) -> f64 {
        self.owned * (self.neighbours.unwrap_or(self.slots) + 30.0)
    }

    /// A GPU's threads for each atom.
    pub(super) fn team(&self) -> u32 {
        let (wanted, teams) = match self.neighbours {
            Some(neighbours) => {
                (THREADS_WANTED, [if neighbours > 24.0 { 2.0 } else { 1.0 }, (neighbours / 8.0).min(32.0)])
            }
            None => (THREADS_WANTED_FOR_ALL_PAIRS, [1.0, 32.0]),
        };
        1 << (wanted / self.owned).min(teams[1]).max(teams[0]).log2() as u32
    }

    pub(super) fn layout(&self, is_for_gpu: bool) -> Layout {
        Layout::new(self.neighbours, is_for_gpu.then(|| self.team()))
    }
}
