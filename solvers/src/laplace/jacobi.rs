//! The Jacobi solver.

use super::edge::wrapping;
use super::equations::Equations;
use super::kernels::{average, conduct, relax};
use super::links::Line;
use super::scheme::{Regime, Scheme};
use super::{Problem, Summary};
use crate::support::{Data, Result, refuse};
use oxsolve_kernels::comm::{Domain, Partition, Split};
use oxsolve_kernels::{
    Boundary, Bytes, Field, Or, Outcome, Progress, Queue, Real, Report, Schedule, Stencil, Stop, View,
};
use std::ops::ControlFlow;

/// Solves a [`Problem`] by Jacobi sweeps, in precision `T`.
///
/// A sweep sets each point to the value that satisfies its equation, given its neighbours' old values:
/// `T ← (Σ gₙ Tₙ + f V) / Σ gₙ`, where `gₙ` is the conductance to neighbour `n` and `V` the volume of a cell.
/// With nothing fixed it goes 0.8 of the way there, and a weighted mean of the starting field is kept.
/// The field is the same, bit for bit, on every backend, thread count and rank count.
///
/// The monitored value is the sweep's largest change. **A small change is not the steady state**: the
/// error left can be about `N² / 5` times larger, on a square of `N` points a side.
///
/// # Cost
/// Two arrays, and a third if the source varies. A pass of several sweeps reads one and writes the other.
/// Several materials, or an edge on the face, take `D + 1` more, and fixed or fluid regions two beside those.
/// The number of sweeps to a given error grows as `N²`.
///
/// # Errors
/// What [`check`](Self::check) finds, or too little memory. Not converging is an [`Outcome`], and no error.
pub struct Jacobi<T: Real, const D: usize> {
    stencil: Stencil<T, D>,
    equations: Equations<T, D>,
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

    /// Sets up this rank's block of the problem. `ranks` is a communicator or a [`Split`].
    ///
    /// Every rank passes the same problem, and makes the same calls after. If one refuses the problem, all do.
    pub fn on_ranks(queue: &Queue, problem: &Problem<D>, ranks: impl Into<Split<D>>) -> Result<Self> {
        Self::with_schedule(queue, problem, ranks, Schedule::new())
    }

    /// Sets up this rank's block with a `schedule` for the sweeps, which changes their speed and no bit of their
    /// result.
    pub fn with_schedule(
        queue: &Queue,
        problem: &Problem<D>,
        ranks: impl Into<Split<D>>,
        schedule: Schedule,
    ) -> Result<Self> {
        problem.check_size()?;
        let domain = Domain::split(problem.size, ranks)?;
        check_linear(problem)?;
        domain.communicator().agree(queue.require_memory(Self::bytes_needed(problem, domain.partition())))?;
        let ((scheme, scene), halos) =
            (Scheme::new::<T>(queue, problem, &domain, Regime::Steady)?, halos_alone(problem));
        let (equations, mut temperature) = Equations::<T, D>::new(&scheme, scene, domain.clone(), halos.is_none())?;
        Summary::compile_ahead(&temperature, &equations)?;
        let mut norm = equations.begin(&mut temperature, problem)?.norm;
        let ([heat, tie, ambient, ..], lines) = (equations.terms()?, equations.links.lines.map(Line::rounded));
        let plain = !scheme.floats
            && problem.uniform_source() == Some(0.0)
            && scheme.weights.iter().all(|&weight| weight == scheme.weights[0]);
        let stencil =
            Stencil::new(domain, temperature, halos.unwrap_or(wrapping(problem.wraps())), |next, now, change| {
                let sweep = match equations.links.fields() {
                    Some(stored) => {
                        conduct(next, now, &heat, &tie, &ambient, stored, lines, T::of(scheme.damping), change)
                    }
                    None if plain => average(next, now, change),
                    None => relax(next, now, &heat, scheme.weights.map(T::of), change),
                };
                sweep.with(schedule)
            })?;
        if norm == 0.0 {
            norm = equations.balance(stencil.field().into())?.residual;
        }
        Ok(Self { stencil, equations, reference_norm: norm })
    }

    /// The device memory that the problem takes on the fullest rank of a partition.
    pub fn bytes_needed(problem: &Problem<D>, partition: &Partition<D>) -> Bytes {
        let (block, is_stored) = (partition.block(0).shape(), halos_alone(problem).is_none());
        let second = Field::<T, D>::bytes_needed(block, 1);
        Bytes(second.0.saturating_add(Equations::<T, D>::bytes_needed(problem, block, is_stored, Regime::Steady).0))
    }

    /// Finds what [`Problem::check`] does, and refuses a mean gradient, radiation, and a conductivity that follows `T`.
    pub fn check(problem: &Problem<D>) -> Result<()> {
        check_linear(problem).and_then(|()| problem.check::<T>())
    }

    /// Takes up a run of the same problem that had done `iterations` sweeps and reached `temperature`, which is the
    /// whole grid's. It goes on bit for bit as that run would have, on any backend and ranks.
    pub fn restore(&mut self, iterations: u64, temperature: &Data) -> Result<()> {
        self.equations.write(self.stencil.field_mut(), "temperature", temperature)?;
        self.stencil.set_iterations(iterations);
        Ok(self.stencil.refresh_halo()?)
    }

    /// Sweeps on from the current field. `progress` gets the largest change of each sweep, a batch at
    /// a time, and may cancel the rest.
    pub fn run(&mut self, stop: Stop, progress: impl FnMut(Progress) -> ControlFlow<()>) -> Result<Report> {
        Ok(self.stencil.run(stop, progress)?)
    }

    /// Sweeps a field that lives on the host: this rank's interior, in C order.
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

    /// Why a pass has fewer sweeps than the schedule asks for, if it has.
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

    /// The heat flux along `axis`, in this rank's cells.
    pub fn heat_flux(&self, axis: usize) -> Result<Field<T, D>> {
        self.equations.flux(self.stencil.field().into(), axis)
    }

    /// Measures the current field on the device.
    pub fn summary(&self) -> Result<Summary<D>> {
        Summary::new(self.stencil.field().into(), &self.equations, self.reference_norm)
    }
}

fn check_linear<const D: usize>(problem: &Problem<D>) -> Result<()> {
    if problem.is_nonlinear() || problem.gradient != [0.0; D] {
        refuse!("method", "Jacobi takes no gradient, radiation or conductivity that follows T; use multigrid");
    }
    Ok(())
}

/// The halos with which a sweep needs no links, if the problem has such.
fn halos_alone<const D: usize>(problem: &Problem<D>) -> Option<[[Boundary; 2]; D]> {
    let mut halos = [[Boundary::Fixed; 2]; D];
    for (halo, edge) in halos.as_flattened_mut().iter_mut().zip(problem.edges.as_flattened()) {
        *halo = edge.boundary()?;
    }
    problem.is_plain().then_some(halos)
}
