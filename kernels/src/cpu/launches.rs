//! A sequence of launches, as work for a team.

use super::simd::Simd;
use super::team::Work;
use super::tiling::Tiling;
use crate::launch::MAX_REDUCTIONS;
use crate::{Error, Fault, Launch, Result};
use std::ptr::{with_exposed_provenance, with_exposed_provenance_mut};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

pub struct Launches {
    launches: Arc<[Launch]>,
    steps: Vec<Step>,
    simd: Simd,
    /// The current launch's reductions, for each tile. The team orders access to them.
    partials: Vec<AtomicU64>,
}

struct Step {
    tiling: Tiling,
    identities: Vec<u64>,
}

impl Launches {
    /// # Safety
    /// The host can address the launches' memory, and nothing else uses it until the work is done.
    pub unsafe fn new(launches: Arc<[Launch]>, simd: Simd) -> Self {
        let step = |launch: &Launch| Step {
            tiling: Tiling::new(launch),
            identities: launch.reductions().map(|(fold, _)| fold.identity).collect(),
        };
        let steps: Vec<_> = launches.iter().map(step).collect();
        let words = steps.iter().map(|step| step.tiling.count() * step.identities.len()).max().unwrap_or(0);
        Self { launches, steps, simd, partials: (0..words).map(|_| AtomicU64::new(0)).collect() }
    }
}

impl Work for Launches {
    fn steps(&self) -> usize {
        self.steps.len()
    }

    fn open(&self, step: usize) -> Option<usize> {
        // SAFETY: a gate is a `bool` in host memory, and no tile runs between steps.
        let closed = |address| unsafe { with_exposed_provenance::<bool>(address).read() };
        let skipped = self.launches[step].gate.as_ref().is_some_and(|gate| closed(gate.address));
        (!skipped).then(|| self.steps[step].tiling.count())
    }

    fn run(&self, step: usize, tile: usize) -> Result<()> {
        let (launch, Step { tiling, identities }) = (&self.launches[step], &self.steps[step]);
        let words = &mut [0; MAX_REDUCTIONS][..identities.len()];
        words.copy_from_slice(identities);
        // SAFETY: `new` was promised the memory. Tiles are disjoint, and
        // the team runs each once, after every tile of the step before.
        let outcome = Fault::catch(|| unsafe { (launch.kernel.run_tile)(launch, tiling.tile(tile), self.simd, words) });
        for (partial, &word) in self.partials[tile * words.len()..].iter().zip(&*words) {
            partial.store(word, Relaxed);
        }
        let (kernel, location) = (launch.kernel.name, launch.kernel.location);
        outcome.map_err(|fault| Error::Fault { kernel, location, position: step, fault })
    }

    fn close(&self, step: usize) {
        let Step { tiling, identities, .. } = &self.steps[step];
        for (position, (fold, result)) in self.launches[step].reductions().enumerate() {
            let partial = |tile: usize| self.partials[tile * identities.len() + position].load(Relaxed);
            let bytes = fold.tree(0..tiling.count(), &partial).to_ne_bytes();
            let target = with_exposed_provenance_mut::<u8>(result.address);
            // SAFETY: the scalar is in host memory and has the reduction's type, which leads the word.
            unsafe { target.copy_from_nonoverlapping(bytes.as_ptr(), result.element_bytes) };
        }
    }
}
