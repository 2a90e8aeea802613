//! What a sweep can read of the run so far: its step number, and the last sweep's monitored value.

use super::sweep::Sweep;
use crate::array::Scalar;
use crate::base::{Result, invalid};
use crate::lang::Number;
use crate::queue::Queue;
use crate::ranks::Communicator;

/// Scalars that a [`Stencil`](crate::Stencil) keeps up to date on the device, for its kernel to read.
///
/// [`Stencil::with_clock`](crate::Stencil::with_clock) lends them. Pass one for a parameter such as `step: u64`.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub struct Clock<'a, M: Number> {
    /// The sweeps before this one, as [`Stencil::iterations`](crate::Stencil::iterations) counts them.
    pub step: &'a Scalar<u64>,
    /// The monitored value of the sweep before this one, over all ranks. The first sweep gets what
    /// [`Stencil::set_last_monitor`](crate::Stencil::set_last_monitor) was given.
    pub last_monitor: &'a Scalar<M>,
}

/// The scalars that a [`Clock`] lends.
pub struct ClockScalars<M: Number> {
    /// One for each direction of the pair. A sweep reads one while the other is counted on, so a GPU does both in one
    /// kernel, and a sweep too many leaves the current one alone.
    steps: [Scalar<u64>; 2],
    last_monitor: Scalar<M>,
}

/// Those of them that the sweeps read.
#[derive(Default)]
pub struct Counters<M: Number> {
    steps: Option<[Scalar<u64>; 2]>,
    last_monitor: Option<Scalar<M>>,
    is_last_monitor_set: bool,
}

impl<M: Number> ClockScalars<M> {
    pub fn new(queue: &Queue) -> Result<Self> {
        Ok(Self { steps: [queue.scalar(0)?, queue.scalar(0)?], last_monitor: queue.scalar(M::ZERO)? })
    }

    /// For the sweep `from` one of the pair.
    pub fn lend(&self, from: usize) -> Clock<'_, M> {
        Clock { step: &self.steps[from], last_monitor: &self.last_monitor }
    }

    /// Makes the sweeps update the scalars that they read, and drops the others.
    pub fn attach<const D: usize>(self, sweeps: &mut [Sweep<D>; 2]) -> Counters<M> {
        let steps = (0..2).any(|from| sweeps[from].takes(self.steps[from].raw())).then_some(self.steps);
        let is_fed_back = sweeps.iter().any(|sweep| sweep.takes(self.last_monitor.raw()));
        for (from, sweep) in sweeps.iter_mut().enumerate() {
            sweep.steps = steps.as_ref().map(|steps| [from, 1 - from].map(|level| steps[level].raw().clone()));
        }
        for sweep in sweeps.iter_mut().filter(|_| is_fed_back) {
            sweep.last_monitor = Some(self.last_monitor.raw().clone());
        }
        Counters { steps, last_monitor: is_fed_back.then_some(self.last_monitor), is_last_monitor_set: false }
    }
}

const UNREAD: &str = "the sweep does not read `clock.last_monitor`, so that is not kept; pass it to the kernel in \
                      `Stencil::with_clock`, or take the value from the run's report";
const UNSET: &str =
    "the sweep reads `clock.last_monitor`, which has no value yet; give the first sweep one with `set_last_monitor`";

impl<M: Number> Counters<M> {
    /// Refuses, on every rank, ranks that do not read the same of the clock.
    pub fn check_alike(&self, ranks: &dyn Communicator) -> Result<()> {
        for (name, is_read) in [("step", self.steps.is_some()), ("last_monitor", self.last_monitor.is_some())] {
            let all = ranks.gather(u8::from(is_read))?;
            if let Some(rank) = all.iter().position(|&theirs| theirs != all[0]) {
                invalid!("of ranks 0 and {rank}, only one reads `clock.{name}`; pass it to the kernel on every rank");
            }
        }
        Ok(())
    }

    /// Refuses, on every rank, ranks whose kernels would read different `step` numbers.
    pub fn check_in_step(&self, step: u64, ranks: &dyn Communicator) -> Result<()> {
        let all = if self.steps.is_some() { ranks.gather(step)? } else { vec![] };
        if let Some(rank) = all.iter().position(|&theirs| theirs != all[0]) {
            invalid!(
                "rank 0 is at step {}, but rank {rank} at step {}; call `set_iterations` alike on every rank",
                all[0],
                all[rank]
            );
        }
        Ok(())
    }

    /// Prepares sweeps of which the first is `from` one of the pair, and has this `step` number.
    pub fn start(&mut self, from: usize, step: u64) -> Result<()> {
        if self.last_monitor.is_some() && !self.is_last_monitor_set {
            invalid!("{UNSET}");
        }
        self.steps.iter_mut().try_for_each(|steps| steps[from].write(step))
    }

    pub fn last_monitor(&self) -> Result<M> {
        match &self.last_monitor {
            Some(value) if self.is_last_monitor_set => value.read(),
            Some(_) => invalid!("{UNSET}"),
            None => invalid!("{UNREAD}"),
        }
    }

    pub fn set_last_monitor(&mut self, value: M, ranks: &dyn Communicator) -> Result<()> {
        let Some(last_monitor) = &mut self.last_monitor else { invalid!("{UNREAD}") };
        let all = ranks.gather(value)?;
        if let Some(rank) = all.iter().position(|theirs| bytemuck::bytes_of(theirs) != bytemuck::bytes_of(&all[0])) {
            invalid!(
                "rank 0 sets the last monitored value to {}, but rank {rank} to {}; combine them with `Domain::reduce`",
                all[0],
                all[rank]
            );
        }
        last_monitor.write(value).map(|()| self.is_last_monitor_set = true)
    }
}
