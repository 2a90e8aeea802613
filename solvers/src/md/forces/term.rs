//! What a force term is given, and what it gives.

use super::batch::Style;
use crate::Result;
use crate::md::atoms::{CellSlot, Directory, SpecialPairs, Store, Unwrapping};
use crate::md::ghosts::AtomExchange;
use crate::md::lists::Lists;
use crate::md::system::{Bounds, FixedPosition, PeriodicBox, Site, Space};
use bytemuck::{Pod, Zeroable};
use oxsolve_kernels::comm::Exchange;
use oxsolve_kernels::{Buffer, Call, Launch, Plain, Queue, Scalar, ViewMut, device};
use std::array::from_fn;

/// An energy, and its virial: the sum of r ⊗ f.
#[derive(Clone, Copy, Debug, Default, PartialEq, Plain, Pod, Zeroable)]
#[repr(C)]
pub struct Tally {
    /// The energy.
    pub energy: f64,
    /// xx, yy, zz, xy, xz and yz.
    pub virial: [f64; 6],
}

#[device]
impl Tally {
    /// An energy that adds nothing to the pressure, as that of an outer field.
    pub fn of_energy(energy: f64) -> Self {
        Self { energy, virial: [0.0; 6] }
    }

    /// An energy, with the `force` on an atom that is so far `apart` from the one that exerts it.
    pub fn new(energy: f64, apart: [f64; 3], force: [f64; 3]) -> Self {
        let [x, y, z] = apart;
        Self { energy, virial: [x * force[0], y * force[1], z * force[2], x * force[1], x * force[2], y * force[2]] }
    }

    /// One atom's part of a pair's tally.
    #[must_use]
    pub fn halved(self) -> Self {
        Self { energy: 0.5 * self.energy, virial: self.virial.map(|part| 0.5 * part) }
    }
}

#[device]
impl std::ops::Add for Tally {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self { energy: self.energy + other.energy, virial: from_fn(|part| self.virial[part] + other.virial[part]) }
    }
}

/// A part of the forces, made of your own kernels. Add one with [`ForceField::with`](super::ForceField::with).
///
/// It then runs on any backend and ranks, under any integrator. `examples/23_force_term.rs` is a whole one.
pub trait ForceTerm: Send + Sync + 'static {
    /// What it keeps on the device.
    type Data: Send;

    /// Makes that, once for each simulation.
    fn upload(&self, queue: &Queue) -> Result<Self::Data>;

    /// Gives the launches that add to the forces and set the tally. They are kept, and run at many steps.
    ///
    /// A kernel must leave alone each site that is [not its rank's own](Site::is_own).
    fn add(&self, data: &mut Self::Data, to: &mut Evaluation) -> Result<()>;

    /// The distance within which it needs the [neighbours](Evaluation::neighbours), or zero if it needs none.
    ///
    /// The lists lack special pairs. So with a cutoff, their weights must be 0 or 1.
    fn cutoff(&self) -> f64;

    /// Whether it adds the special pairs by itself, with their weights.
    #[doc(hidden)]
    fn weighs_special_pairs(&self) -> bool {
        false
    }

    /// If its energy jumps at the cutoff, a term with the same forces and no jump, by which the energy's drift is
    /// judged. That one cannot [share](Evaluation::share) values.
    fn without_jumps(&self) -> Option<Self>
    where
        Self: Sized,
    {
        None
    }

    /// Whether its forces add up to zero, and stay the same if all atoms move alike.
    fn is_internal(&self) -> bool {
        false
    }

    /// Refuses a box, or a number of types, that it cannot be used with.
    fn check(&self, _bounds: &Bounds, _types: usize) -> Result<()> {
        Ok(())
    }

    /// Why it has made a force NaN, if it has. That is how a term ends a run.
    fn fault(&self, _data: &Self::Data) -> Result<Option<String>> {
        Ok(None)
    }
}

/// A term on its device, with its type erased.
pub trait Placed: Send {
    fn add(&mut self, to: &mut Evaluation) -> Result<()>;

    /// Any launch that must follow each sort.
    fn after_sorting(&mut self, _: &Store, _: &Directory) -> Result<Option<Launch>> {
        Ok(None)
    }

    fn fault(&self) -> Result<Option<String>> {
        Ok(None)
    }
}

/// The column of a report that a term's energy goes to.
#[derive(Clone, Copy, PartialEq, Plain)]
#[repr(u32)]
pub enum Account {
    Other,
    Bonds,
    Angles,
    /// That of applied forces is conserved with the rest, but is not reported.
    Applied,
}

pub const ACCOUNTS: usize = 4;

/// Launches, and the exchange that must follow them.
#[derive(Default)]
pub struct Stage {
    pub launches: Vec<Launch>,
    pub exchange: Option<Exchange>,
}

/// What only the built-in terms use.
pub struct Scene<'a> {
    pub pbc: PeriodicBox,
    pub style: Style,
    pub fixed_refs: &'a Buffer<FixedPosition>,
    pub fixed_now: &'a Buffer<FixedPosition>,
    pub images: &'a Buffer<Unwrapping>,
    pub directory: &'a Directory,
    pub special: Option<&'a SpecialPairs>,
    /// Room for a tally at each slot.
    pub shares: &'a mut Buffer<Tally>,
    /// There is none on a lone rank.
    pub exchange: Option<&'a mut AtomExchange>,
    pub places: &'a Buffer<CellSlot>,
    /// Whether the first two stages are kept for the walks of the interior and the border.
    pub overlaps: bool,
    /// Never empty.
    pub stages: Vec<Stage>,
}

/// One rank's atoms and ghosts, as a [`ForceTerm`] sees them. Each has a *slot* in the arrays, which sorting changes.
pub struct Evaluation<'a> {
    /// The slots in use.
    pub slots: usize,
    /// The atom in each slot.
    pub sites: &'a Buffer<Site>,
    /// Its id.
    pub ids: &'a Buffer<u64>,
    /// The force on it, which terms add to.
    pub forces: &'a mut Buffer<[f64; 3]>,
    /// The box, which turns sites into positions and separations.
    pub space: &'a Scalar<Space>,
    /// The neighbour lists.
    pub neighbours: &'a Lists,
    /// Where the term's `Sum<Tally>` goes. A reduction replaces what is there, so only one launch may take it.
    pub tally: ViewMut<'a, Tally, 1>,
    /// Whether the tally will be read. If not, a term may leave it out, but must find the same forces.
    pub measures: bool,
    pub(crate) scene: Scene<'a>,
}

impl Evaluation<'_> {
    /// Runs a kernel at each slot.
    pub fn launch(&mut self, call: Call<'static>) -> Result<()> {
        self.launch_over(self.slots, call)
    }

    pub(super) fn launch_over(&mut self, points: usize, call: Call<'static>) -> Result<()> {
        let launch = Launch::new(points, call)?;
        self.stage().launches.push(launch);
        Ok(())
    }

    /// Gives each ghost the value that the launches so far have found for its atom, on another rank.
    pub fn share(&mut self, values: &mut Buffer<f64>) -> Result<()> {
        if let Scene { exchange: Some(exchange), places, .. } = &mut self.scene {
            let exchange = exchange.of_values(values, self.sites.view().slice(0..self.slots)?, places)?;
            self.stage().exchange = Some(exchange);
            self.scene.stages.push(Stage::default());
        }
        Ok(())
    }

    /// Makes sure that `buffer` has an element for each slot. If it must grow, its contents are lost.
    pub fn make_room<T: Plain>(&self, buffer: &mut Buffer<T>) -> Result<()> {
        crate::md::atoms::make_room(buffer, self.slots)
    }

    fn stage(&mut self) -> &mut Stage {
        self.scene.stages.last_mut().expect("there is always one")
    }
}
