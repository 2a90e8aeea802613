//! What moves the atoms between evaluations of their forces.

mod barostat;
mod chain;
mod clock;
mod fire;
mod verlet;

pub use barostat::{Coupling, Piston};
pub use clock::*;
pub use fire::{Fire, Search};
pub use verlet::{Verlet, at_whole_step, find_fastest, sum_forcing};

use super::atoms::{Directory, Store};
use super::forces::Terms;
use super::system::Space;
use crate::Result;
use oxsolve_kernels::{Blocks, Buffer, Launch, Queue, Scalar};

/// The rows that the device can hold between the host's visits.
pub const LOG_ROWS: usize = 1024;
/// The most sums that an integrator takes over the atoms.
const MOTION: usize = 9;

/// A step is its opening, the forces, its sums over all ranks' atoms, and its closing.
pub trait Integrator: Send {
    /// Moves the atoms, and finds how far they are from their reference positions.
    fn opening(&mut self, controls: &mut Controls, store: &mut Store, directory: &Directory) -> Result<Vec<Launch>>;

    fn summing(&self, controls: &mut Controls, store: &Store, measures: bool) -> Result<Vec<Launch>>;

    /// It has no launch if the step needs no sums.
    fn closing(&self, controls: &mut Controls, terms: &Terms, measures: bool) -> Result<Vec<Launch>>;
}

/// The small arrays that steer the steps.
pub struct Controls {
    pub rules: Rules,
    pub clock: Scalar<Clock>,
    pub space: Scalar<Space>,
    /// The flags that skip the parts of a round.
    pub is_paused: Scalar<bool>,
    pub keeps_lists: Scalar<bool>,
    pub skips_forces: Scalar<bool>,
    pub skips_tail: Scalar<bool>,
    /// The greatest squared distance from a reference position, or infinity after a wild step.
    pub moved2: Scalar<f64>,
    /// The integrator's sums, and the square of the largest force if it needs that.
    pub motion: Buffer<f64>,
    pub force2: Scalar<f64>,
    pub log: Buffer<Row>,
    /// The acceleration that a unit of force gives each type.
    pub mobilities: Buffer<f64>,
    /// By number. It is empty if no atom is.
    pub is_frozen: Buffer<bool>,
    /// Whether the fixed-point positions must follow the atoms.
    pub is_quantised: bool,
}

impl Controls {
    pub fn new(queue: &Queue, space: Space, mobilities: &[f64], is_frozen: &[bool]) -> Result<Self> {
        Ok(Self {
            rules: Rules::default(),
            clock: queue.scalar(Clock::default())?,
            space: queue.scalar(space)?,
            is_paused: queue.scalar(false)?,
            keeps_lists: queue.scalar(true)?,
            skips_forces: queue.scalar(true)?,
            skips_tail: queue.scalar(true)?,
            moved2: queue.scalar(0.0)?,
            motion: queue.zeros(MOTION)?.named("sums"),
            force2: queue.scalar(0.0)?,
            log: queue.zeros(LOG_ROWS)?.named("thermo log"),
            mobilities: queue.upload(mobilities)?,
            is_frozen: queue.upload(is_frozen)?,
            is_quantised: false,
        })
    }

    /// Follows the opening.
    pub fn counting(&mut self) -> Result<Launch> {
        let Self { clock, is_paused, keeps_lists, skips_forces, skips_tail, moved2, rules, .. } = self;
        Ok(Launch::new(1, count_step(clock, is_paused, keeps_lists, skips_forces, skips_tail, &*moved2, *rules))?)
    }

    /// Follows the counting, on several ranks.
    pub fn pausing(&mut self) -> Result<Launch> {
        Ok(Launch::new(1, pause_if_unlisted(&mut self.is_paused, &self.clock))?)
    }

    /// Follows a rebuild of lists with this `capacity`.
    pub fn counting_build(&mut self, longest: &Buffer<u32>, capacity: u32) -> Result<Launch> {
        let Self { clock, is_paused, keeps_lists, skips_forces, skips_tail, .. } = self;
        Ok(Launch::new(1, count_build(clock, is_paused, keeps_lists, skips_forces, skips_tail, longest, capacity))?)
    }

    /// Ends a step that is reported, or is the last of its batch.
    pub fn logging(&mut self) -> Result<Launch> {
        let Self { clock, is_paused, skips_tail, log, rules, .. } = self;
        Ok(Launch::new(1, log_row(clock, is_paused, skips_tail, Blocks::of(log, [LOG_ROWS]), *rules))?)
    }
}
