//! How many sweeps a pass takes.

use super::blocking::TimeBlocking;
use crate::array::Scalar;
use crate::base::{Boundary, Error, Region, Result};
use crate::gpu::SweepOnGpu;
use crate::lang::{Effort, Number};
use crate::launch::{Launch, MAX_DEPTH};
use crate::queue::Queue;
use std::sync::Arc;
use std::time::Duration;

/// Smaller blocks are done before a GPU has compiled a pass, and stay in a core's cache without one.
const LEAST_POINTS: usize = 1 << 16;
/// From here on the host's caches surely cannot hold the arrays, so a pass pays without a trial.
const UNCACHED_POINTS: usize = 1 << 22;
/// How far a pass reaches on the host, by the number of dimensions.
const HOST_REACH: [usize; 3] = [24, 24, 3];
/// How far a pass may reach on the host, which keeps what each thread holds to some megabytes.
const MOST_HOST_REACH: [usize; 3] = [64, 64, 8];
const MOST_HOST_REACH_BYTES: usize = 2 << 10;
/// A tile, or a rank's block, is at least this many times as thick as a pass reaches.
const LEAST_REACHES: usize = 12;
/// So much is spilled only around the edges of a GPU's tile, or is the stack of `sin` and its like.
const HARMLESS_SPILL: usize = 320;
/// Copies of the rims and their messages may always take this much, and otherwise a share of the arrays.
const PATCH_BYTES: usize = 16 << 20;
const PATCH_SHARE: usize = 12;
/// A trial covers so many points for each thread of the host, or in all on a GPU.
const TRIAL_POINTS: usize = 1 << 21;
const GPU_TRIAL_POINTS: usize = 1 << 25;
const TRIAL_ROUNDS: usize = 4;
/// Noise counts for little in a pass that takes so long, and one timing will do.
const LONG_TRIAL: Duration = Duration::from_millis(200);
/// A sweep that moves fewer bytes a second on each thread is bound by its arithmetic, and a pass would only add to that.
const LEAST_BANDWIDTH: f64 = 0.5e9;

impl<const D: usize> TimeBlocking<'_, D> {
    fn queue(&self) -> &Queue {
        self.sweeps[0].now().queue()
    }

    fn is_on_gpu(&self) -> bool {
        self.queue().tuning().is_gpu()
    }

    fn on_gpu(&self) -> Option<SweepOnGpu<'_>> {
        let multiprocessors = self.queue().tuning().multiprocessors?;
        Some(SweepOnGpu { launch: self.launch(), parts: &self.parts, radius: self.radius, multiprocessors })
    }

    fn reaching(&self, reach: usize) -> usize {
        reach / self.radius.max(1)
    }

    /// The most sweeps that can be done at all, up to `wanted`, and what forbids more if that is fewer.
    pub fn most_sweeps(&self, wanted: usize) -> (usize, &'static str) {
        let within_reach = wanted.min(self.most_reach().checked_div(self.radius).unwrap_or(MAX_DEPTH));
        let is_pod = |position: usize| self.launch().bindings[position].is_pod;
        let (most, why) = match self.on_gpu() {
            _ if self.domain.communicator().size() > 1 && !self.read_only().all(is_pod) => {
                (1, "ranks cannot exchange a second field whose elements have a `bool` or padding")
            }
            None => {
                let reach = MOST_HOST_REACH[D - 1].min(MOST_HOST_REACH_BYTES / self.parts.point_bytes(self.launch()));
                (self.reaching(reach), "more would not stay in a core's cache")
            }
            Some(on_gpu) if D > 1 => (on_gpu.most_depth(within_reach), "more would not fit the GPU's registers"),
            _ => (1, "a GPU blocks only 2-D and 3-D grids in time"),
        };
        if most < within_reach {
            return (most.max(1), why);
        }
        (within_reach.max(1), "more would reach beyond the thinnest block, or more than once around a periodic axis")
    }

    /// The depth that should be fastest, if it proves faster than single sweeps. `skip` holds `false`.
    ///
    /// A float sum would then depend on the timing, so for one the estimate is more careful and is not tried.
    pub fn best_depth<M: Number>(&self, skip: &Scalar<bool>) -> Result<usize> {
        let (points, effort) = (self.launch().points(), self.launch().effort);
        let is_safe_untried = effort == Effort::Light && D < 3 && (self.is_on_gpu() || points >= UNCACHED_POINTS);
        if points < LEAST_POINTS || effort == Effort::Unbounded || (self.rounds() && !is_safe_untried) {
            return Ok(1);
        }
        let mut depth = self.estimate()?;
        if depth < 2 {
            return Ok(1);
        }
        let log = self.queue().zeros::<M>(depth)?;
        while depth > 1 {
            // With no reach into other ranks, it can be timed without messages.
            let pass = self.pass_reaching(0, depth, 0).logging_to(&log.raw).unless(skip)?;
            if self.queue().dispatch(&pass)?.block.is_none_or(|block| block.spilled_bytes <= HARMLESS_SPILL) {
                return Ok(if self.rounds() || self.wins_trial(&pass, skip)? { depth } else { 1 });
            }
            depth = depth * 3 / 4;
        }
        Ok(1)
    }

    fn estimate(&self) -> Result<usize> {
        let launch = self.launch();
        let tile = launch.schedule.tile.and_then(|tile| tile[3 - D..].iter().copied().min());
        let thinnest = tile.unwrap_or(usize::MAX).min(self.most_reach());
        let (most, _) =
            self.most_sweeps(self.reaching((thinnest / LEAST_REACHES).min(self.affordable_reach()?)).min(MAX_DEPTH));
        if let Some(on_gpu) = self.on_gpu() {
            let has_mirror = self.sweeps[0].halo().sources().as_flattened().contains(&Boundary::Mirror);
            return Ok(on_gpu.best_depth(most, has_mirror));
        }
        let side = ((launch.points() / self.threads()) as f64).powf(1.0 / D as f64) as usize;
        Ok(most.min(self.reaching(HOST_REACH[D - 1].min(side / LEAST_REACHES))))
    }

    /// A rim's copy is three times as thick as the pass reaches, and its two messages once each.
    fn affordable_reach(&self) -> Result<usize> {
        let (launch, shape) = (self.launch(), self.domain.block().shape());
        let shared = self.sweeps[0].halo().shared_sides(self.domain);
        let faces =
            |axis: usize| shared[axis].into_iter().filter(|&side| side).count() * (launch.points() / shape[axis]);
        let element = |position: usize| launch.bindings[position].memory().element_bytes;
        let (iterated, beside) = (self.parts.point_bytes(launch), self.read_only().map(element).sum::<usize>());
        // Each of the pair of fields has messages of its own.
        let bytes_a_layer = (0..D).map(faces).sum::<usize>() * (7 * iterated + 5 * beside);
        let budget = PATCH_BYTES.max(launch.points() * (2 * iterated + beside) / PATCH_SHARE);
        Ok(budget.min(self.queue().available_memory()? as usize / 2).checked_div(bytes_a_layer).unwrap_or(usize::MAX))
    }

    /// Times both ways on part of the block. They write only the spare field.
    fn wins_trial(&self, pass: &Launch, skip: &Scalar<bool>) -> Result<bool> {
        let (queue, mut plain) = (self.queue(), self.launch().clone().unless(skip)?);
        for result in
            plain.bindings.iter_mut().filter(|binding| binding.role.writes() && !binding.role.follows_points())
        {
            result.raw = Some(result.memory().packed_copy_on(queue)?);
        }
        let most = if self.is_on_gpu() { GPU_TRIAL_POINTS } else { TRIAL_POINTS * queue.device().threads };
        let (whole, depth) = (Region::from(plain.extent), pass.sweeps());
        let (outer, layer) = (plain.extent[3 - D], whole.len() / plain.extent[3 - D]);
        let part = whole.along(3 - D, 0..(most / layer).max(LEAST_REACHES * depth * self.radius).clamp(1, outer));
        let repeats = (most / part.len()).clamp(1, depth);
        let bytes = (repeats as u64 * plain.part(part).traffic()) as f64 / queue.device().threads as f64;
        let ways: [Arc<[Launch]>; 2] = [vec![plain.part(part); repeats].into(), [pass.part(part)].into()];

        queue.wait()?;
        let mut best = [Duration::MAX; 2];
        for round in 0..TRIAL_ROUNDS {
            for (number, way) in ways.iter().enumerate() {
                if number == 1 && !self.is_on_gpu() && bytes < LEAST_BANDWIDTH * best[0].as_secs_f64() {
                    break;
                }
                match queue.time(way) {
                    Ok(time) => best[number] = time.min(best[number]),
                    // The field may not be ready yet. A run reports any fault that counts.
                    Err(Error::Fault { .. }) => return Ok(false),
                    Err(error) => return Err(error),
                }
            }
            // The first round also compiles, and warms the caches.
            let is_long = !self.is_on_gpu() && (LONG_TRIAL..Duration::MAX).contains(&best[1]);
            let wins = best[1].saturating_mul(repeats as u32) < best[0] * depth as u32;
            if (round > 0 && wins) || is_long {
                return Ok(wins);
            }
        }
        Ok(false)
    }
}
