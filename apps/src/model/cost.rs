//! What a job costs: the memory that it needs, and the work that a benchmark counts.

use oxsolve_kernels::Bytes;
use oxsolve_kernels::backend::Device;
use oxsolve_kernels::comm::Partition;

use super::RunOptions;

/// The largest share of a problem that any rank holds.
pub struct Footprint {
    /// Ranks along each axis.
    pub ranks: Vec<usize>,
    pub points: Vec<usize>,
    /// In the backend's memory.
    pub bytes: Bytes,
    /// In the host's memory, whatever the backend.
    pub host_bytes: Bytes,
    /// More in the backend's memory, if that is not the host's.
    pub staging_bytes: Bytes,
}

impl Footprint {
    /// For a grid of `interior` points, whose fullest rank needs `bytes` of a partition.
    pub fn new<const D: usize>(
        interior: [usize; D],
        ranks: usize,
        run: &RunOptions,
        bytes: impl FnOnce(&Partition<D>) -> Bytes,
    ) -> oxsolve_solvers::Result<Self> {
        let partition = Partition::constrained(interior, ranks, run.ranks_per_axis(), 1)?;
        let bytes = bytes(&partition);
        let (ranks, points) = (partition.ranks_per_axis().to_vec(), partition.block(0).shape().to_vec());
        Ok(Self { ranks, points, bytes, host_bytes: Bytes(0), staging_bytes: Bytes(0) })
    }

    /// All that it takes of the memory that `device` works in.
    pub fn on(&self, device: &Device) -> Bytes {
        let further = if device.separate_memory { self.staging_bytes } else { self.host_bytes };
        Bytes(self.bytes.0.saturating_add(further.0))
    }
}

/// What a whole solve did.
pub struct Work {
    /// That of the rate.
    pub unit: &'static str,
    /// Over the seconds, it gives the rate.
    pub amount: f64,
    /// What its method must move to and from memory, if no cache keeps an array.
    pub bytes: f64,
    /// Whether those bytes cross between the host and a GPU, so that the bus is their limit.
    pub crosses_bus: bool,
}

impl Work {
    pub fn new(unit: &'static str, amount: f64, bytes: f64) -> Self {
        Self { unit, amount, bytes, crosses_bus: false }
    }

    /// For methods whose iterations mean little beside the time to the solution.
    pub fn of_unknowns(count: f64, bytes: f64) -> Self {
        Self::new("M unknowns/s", count / 1e6, bytes)
    }
}

/// How alike the answers of two backends are.
#[derive(Clone, Copy)]
pub enum Agreement {
    Bits,
    /// But for the last digits of each value.
    Rounding,
    /// To an error that falls with the residual.
    Cycles,
    /// To the error of the steps in time, which rounding may choose differently.
    Steps,
    /// Rounding parts the iterates, and they meet again only as they converge. Some preconditioners change with the ranks,
    /// and from the host to a GPU.
    Krylov {
        depends_on_machine: bool,
    },
    /// Chaos parts them for good.
    Trajectory,
}

/// A box of `factor` times the volume, and as near a cube as that leaves it.
pub fn grown(lengths: &[usize], factor: usize) -> Vec<usize> {
    let (mut primes, mut rest, mut lengths) = (vec![], factor, lengths.to_vec());
    for divisor in 2..=factor {
        while rest.is_multiple_of(divisor) {
            primes.push(divisor);
            rest /= divisor;
        }
    }
    for prime in primes.into_iter().rev() {
        if let Some(shortest) = lengths.iter_mut().min_by_key(|length| **length) {
            *shortest = shortest.saturating_mul(prime);
        }
    }
    lengths
}

pub fn volume(lengths: &[usize]) -> f64 {
    lengths.iter().map(|&length| length as f64).product()
}
