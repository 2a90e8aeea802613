//! The Jacobi solver.

use super::kernels::{average, relax};
use super::setup::{Heating, write_edges};
use super::summary::residual_norm;
use super::{Edge, Problem, Summary};
use crate::{Data, Error, Result};
use oxsolve_kernels::comm::{Domain, Partition, Split};
use oxsolve_kernels::{Bytes, Field, Or, Outcome, Progress, Queue, Real, Report, Schedule, Stencil, Stop, View};
use std::ops::ControlFlow;

/// Solves a [`Problem`] by Jacobi sweeps, in precision `T`.
///
/// A sweep sets each point to the value that satisfies its equation, given its neighbours' old values.
/// With no fixed edge it goes 0.8 of the way there, and the mean of the starting field is kept.
/// The field is the same, bit for bit, on every backend, thread count and rank count.
///
/// The monitored value is the sweep's largest change. **A small change is not the steady state**: the
/// error left can be about `N² / 5` times larger, on a square of `N` points a side.
///
/// # Cost
/// Two arrays, and a third if the source varies. A pass of several sweeps reads one and writes the other.
/// The number of sweeps to a given error grows as `N²`.
pub struct Jacobi<T: Real, const D: usize> {
    stencil: Stencil<T, D>,
    heating: Heating<T, D>,
    weights: [f64; D],
    spacing: [f64; D],
    /// What the relative residual is relative to.
    reference_norm: f64,
}

impl<T: Real, const D: usize> Jacobi<T, D> {
    /// Checks the problem, puts it on the queue's device, and compiles the sweeps.
    ///
    /// # Errors
    /// What [`Problem::check`] finds, or too little memory, before anything is allocated.
    pub fn new(queue: &Queue, problem: &Problem<D>) -> Result<Self> {
        Self::on_ranks(queue, problem, Split::default())
    }

    /// As [`new`](Self::new), for this rank's block. `ranks` is a communicator or a [`Split`].
    ///
    /// Every rank passes the same problem, and makes the same calls after. If one refuses the problem, all do.
    pub fn on_ranks(queue: &Queue, problem: &Problem<D>, ranks: impl Into<Split<D>>) -> Result<Self> {
        Self::with_schedule(queue, problem, ranks, Schedule::new())
    }

    /// As [`on_ranks`](Self::on_ranks), with a `schedule` for the sweeps. It changes their speed and no bit of their result.
    pub fn with_schedule(
        queue: &Queue,
        problem: &Problem<D>,
        ranks: impl Into<Split<D>>,
        schedule: Schedule,
    ) -> Result<Self> {
        problem.check_size()?;
        let domain = Domain::split(problem.size, ranks)?;
        let (block, ranks) = (domain.block(), domain.communicator());
        let scheme = problem.scheme::<T>(ranks)?;
        let allocate = || -> Result<_, Error> {
            queue.require_memory(Self::bytes_needed(problem, domain.partition()))?;
            let mut field = Field::zeros(queue, block.shape(), 1)?.named("temperature");
            write_edges(&mut field, problem, &domain)?;
            Ok((field, Heating::new(queue, problem, &scheme, block)?))
        };
        let (mut field, heating) = ranks.agree(allocate())?;
        let (heat, weights) = (heating.view(block.shape())?, scheme.weights);
        // While the interior is still zero, the residual is the right-hand side.
        let mut reference_norm = residual_norm(&field, &heat, weights, &domain)?;
        if !matches!(problem.initial, Data::Uniform(value) if value.to_bits() == 0) {
            ranks.agree(problem.initial.write(field.view_mut(), "initial", problem.size, block))?;
        }

        let plain = problem.has_fixed_edge()
            && matches!(problem.source, Data::Uniform(0.0))
            && problem.spacing.iter().all(|&spacing| spacing == problem.spacing[0]);
        let boundaries = problem.edges.each_ref().map(|ends| ends.each_ref().map(Edge::boundary));
        let stencil = Stencil::new(domain, field, boundaries, |next, now, change| {
            let sweep =
                if plain { average(next, now, change) } else { relax(next, now, &heat, weights.map(T::of), change) };
            sweep.with(schedule)
        })?;
        if reference_norm == 0.0 {
            reference_norm = residual_norm(stencil.field(), &heat, weights, stencil.domain())?;
        }
        Ok(Self { stencil, heating, weights, spacing: problem.spacing, reference_norm })
    }

    /// The device memory that the problem takes on the fullest rank of a partition.
    pub fn bytes_needed(problem: &Problem<D>, partition: &Partition<D>) -> Bytes {
        let block = partition.block(0).shape();
        let pair = Field::<T, D>::bytes_needed(block, 1).0.saturating_mul(2);
        Bytes(pair.saturating_add(Heating::<T, D>::bytes_needed(problem, block).0))
    }

    /// Takes up a run of the same problem that had done `iterations` sweeps and reached `temperature`, which is the
    /// whole grid's. It goes on bit for bit as that run would have, on any backend and ranks.
    pub fn restore(&mut self, iterations: u64, temperature: &Data) -> Result<()> {
        let (size, block) = (self.domain().partition().shape(), self.domain().block());
        let written = temperature.write(self.stencil.field_mut(), "temperature", size, block);
        self.domain().communicator().agree(written)?;
        self.stencil.set_iterations(iterations);
        Ok(self.stencil.refresh_halo()?)
    }

    /// Sweeps on from the current field. `progress` gets the largest change of each sweep, a batch at
    /// a time, and may cancel the rest.
    pub fn run(&mut self, stop: Stop, progress: impl FnMut(Progress) -> ControlFlow<()>) -> Result<Report> {
        Ok(self.stencil.run(stop, progress)?)
    }

    /// As [`run`](Self::run), for a field that lives on the host: this rank's interior, in C order.
    ///
    /// It is uploaded before every sweep and downloaded after, as in a loop with no data region around it. The
    /// result is the same and comes far more slowly, which shows what keeping the field on the device is worth.
    pub fn run_on_host(
        &mut self,
        field: &mut [T],
        stop: Stop,
        mut progress: impl FnMut(Progress) -> ControlFlow<()>,
    ) -> Result<Report> {
        let mut once = stop;
        let mut left = std::mem::replace(&mut once.max_iterations, 1);
        if left == 0 {
            return self.run(stop, progress);
        }
        loop {
            let mut cancelled = false;
            self.stencil.field_mut().write(field)?;
            let mut report = self.stencil.run(once, |sweep| {
                cancelled = progress(sweep).is_break();
                ControlFlow::Continue(())
            })?;
            self.stencil.field().read(field)?;
            left -= 1;
            if left == 0 || !matches!(report.outcome, Outcome::Completed | Outcome::LimitReached) {
                return Ok(report);
            } else if self.domain().reduce::<Or>(cancelled)? {
                report.outcome = Outcome::Cancelled;
                return Ok(report);
            }
        }
    }

    /// The most sweeps that it does in one pass over memory.
    pub fn sweeps_per_pass(&self) -> usize {
        self.stencil.sweeps_per_pass()
    }

    /// Why that is fewer than the schedule asks for, if it is.
    pub fn why_fewer_sweeps(&self) -> Option<&'static str> {
        self.stencil.why_fewer_sweeps()
    }

    /// This rank's interior points, still on the device.
    pub fn temperature(&self) -> View<'_, T, D> {
        self.stencil.field().view()
    }

    /// The grid, and this rank's block of it.
    pub fn domain(&self) -> &Domain<D> {
        self.stencil.domain()
    }

    /// Measures the current field on the device.
    pub fn summary(&self) -> Result<Summary<D>> {
        let (field, domain) = (self.stencil.field(), self.domain());
        let norm = residual_norm(field, &self.heating.view(field.shape())?, self.weights, domain)?;
        Summary::new(field, domain, self.spacing, if norm == 0.0 { 0.0 } else { norm / self.reference_norm })
    }
}
