//! Sparing a GPU's first problem of each kind the wait for one compilation after another.

use super::Problem;
use super::scheme::Regime;
use crate::support::Result;
use oxsolve_kernels::comm::Domain;
use oxsolve_kernels::{Constant, Launch, Queue, Real, kernel};

/// The host would take longer over more cells than the compiler does.
const MOST_CELLS: usize = 1 << 22;

/// It never runs. In the kernel cache, it stands for all the kernels of one `kind` of problem.
#[kernel]
fn stand_for<T: Real, const D: usize>(value: &mut T, kind: u32) {
    *value = T::of(kind as f64);
}

impl<const D: usize> Problem<'_, D> {
    /// Does `work` on the host first, if the `queue` is a GPU's that has compiled no problem like this one.
    ///
    /// Its error is dropped, since the real work meets it again.
    pub(super) fn rehearse<T: Real>(
        &self,
        queue: &Queue,
        (domain, regime): (&Domain<D>, Regime),
        work: impl FnOnce(&Queue) -> Result<()>,
    ) -> Result<()> {
        if domain.communicator().size() > 1 || domain.block().len() > MOST_CELLS {
            return Ok(());
        }
        let traits = [
            regime == Regime::InTime,
            self.is_plain(),
            self.has_ties(),
            self.has_power(),
            self.has_void(),
            self.is_nonlinear(),
            self.grading() > 1.0,
            self.probes.is_empty(),
            self.regions.iter().any(|region| region.name.is_some()),
        ];
        let kind = traits.into_iter().fold(D as u32, |kind, has| kind << 1 | u32::from(has));
        let sample = Launch::new(1, stand_for::<T, D>(&mut queue.zeros(1)?, Constant(kind)))?;
        Ok(queue.rehearse(&sample, |host| drop(work(host)))?)
    }
}
