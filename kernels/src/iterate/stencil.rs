//! The driver for iterated stencils.

use super::{Boundary, Loop, Progress, Report, Stop, batch_length, boundary, drive, ends_run};
use crate::comm::Domain;
use crate::error::invalid;
use crate::kernel::Fold;
use crate::{Call, Field, Launch, Max, Number, Plain, Result, Scalar, ViewMut};
use std::ops::ControlFlow;

/// Sweeps a kernel over a field again and again, until a reduction of that kernel meets a [`Stop`].
///
/// It owns the pair of buffers, refreshes the halo at the grid's edges and between ranks, and runs the
/// stop test. The field and the count are the same, bit for bit, as those of a plain loop that tests
/// after every sweep.
///
/// `M` is the monitored value, and `T` the field's element: a number, an array of numbers, or a plain-data
/// struct that is also [`bytemuck::Pod`], so that ranks can exchange its bytes.
///
/// ```
/// use oxsolve_kernels::comm::Domain;
/// use oxsolve_kernels::{Boundary, Field, Max, Near, Outcome, Queue, Stencil, Stop, kernel};
/// use std::ops::ControlFlow;
///
/// #[kernel]
/// fn smooth(next: &mut f64, u: Near<f64, 1, 1>, change: &mut Max<f64>) {
///     *next = 0.25 * u[[-1]] + 0.5 * u[[0]] + 0.25 * u[[1]];
///     change.add((*next - u[[0]]).abs());
/// }
///
/// let queue = Queue::cpu(None)?;
/// let mut ring = Field::zeros(&queue, [4], 1)?;
/// ring.write(&[8.0, 0.0, 0.0, 0.0])?;
/// let ends = [[Boundary::Periodic; 2]];
/// let mut stencil = Stencil::new(Domain::whole([4])?, ring, ends, |next, now, change| smooth(next, now, change))?;
/// let report = stencil.run(Stop::at_tolerance(1e-12, 1000), |_| ControlFlow::Continue(()))?;
/// assert_eq!(report.outcome, Outcome::Converged);
/// assert!(stencil.field().to_vec()?.iter().all(|u| (u - 2.0).abs() < 1e-11));
/// # Ok::<(), oxsolve_kernels::Error>(())
/// ```
pub struct Stencil<T, const D: usize, M: Number = T> {
    domain: Domain<D>,
    /// Iteration `n` leaves its result in field `n % 2`.
    fields: [Field<T, D>; 2],
    monitor: Scalar<M>,
    /// How the sweep reduces into the monitor, if it does.
    fold: Option<Fold>,
    engine: Engine,
    iterations: u64,
    /// For each field, the launches that refill its halo, and whether the current one needs that.
    refreshes: [Vec<Launch>; 2],
    stale_halo: bool,
}

enum Engine {
    /// One rank: whole batches stay on the device.
    Batched(Box<Loop>),
    /// Several ranks: the host exchanges halos and gathers the monitor after each sweep.
    Exchanging { steps: [crate::Graph; 2], periodic: bool },
}

impl<T: Plain + bytemuck::Pod, const D: usize, M: Number> Stencil<T, D, M> {
    /// Allocates the second buffer and compiles the loop.
    ///
    /// `field` is this rank's block of the starting state. Its halo is as wide as the kernel's radius,
    /// and holds the values of any fixed boundaries. `boundaries` has the low and the high end of
    /// each axis. `sweep` binds the kernel to the next field, the current one and the monitor; it
    /// is called once for each direction of the pair. A kernel with no reduction ignores the monitor.
    ///
    /// On entry to the kernel, the next field holds the one before the current, or at first the starting one.
    pub fn new(
        domain: Domain<D>,
        field: Field<T, D>,
        boundaries: [[Boundary; 2]; D],
        mut sweep: impl FnMut(&mut Field<T, D>, &Field<T, D>, &mut Scalar<M>) -> Call<'static>,
    ) -> Result<Self> {
        let block = domain.block().shape();
        if field.shape() != block {
            invalid!(
                "the field has the shape {:?}, but this rank's block is {block:?}; make them agree",
                field.shape()
            );
        }
        boundary::check(&domain, &boundaries, field.halo())?;
        let queue = field.queue().clone();
        let mut monitor = queue.scalar(M::ZERO)?;
        let (mut odd, mut even) = (field.try_clone()?, field);

        let mut step = |next: &mut Field<T, D>, now: &Field<T, D>| -> Result<Vec<Launch>> {
            let sweep = Launch::new(domain.interior(), sweep(next, now, &mut monitor))?;
            if !sweep.memory().any(|(role, window)| role.writes() && window.shares_storage(&next.window)) {
                invalid!("kernel `{}` does not write the next field; pass it for a `&mut T` parameter", sweep.name());
            }
            Ok([vec![sweep], boundary::refresh(&domain, &boundaries, next)?].concat())
        };
        let steps = [step(&mut odd, &even)?, step(&mut even, &odd)?];
        let sweep = &steps[0][0];
        let fold =
            sweep.reductions().find(|(_, result)| result.shares_storage(monitor.window())).map(|(&fold, _)| fold);

        let refreshes = [steps[1][1..].to_vec(), steps[0][1..].to_vec()];
        let engine = if domain.communicator().size() == 1 {
            // A sweep too many spoils only the spare buffer, unless the kernel has other outputs, and
            // that shows only if the next sweep depends on what the spare buffer holds.
            let outputs = sweep.memory().filter(|(role, _)| role.writes()).count();
            let harmless = outputs == 1 + usize::from(fold.is_some()) && sweep.overwritten().count() == 1;
            // A profile shows the launches one at a time, and should count the sweeps that the report does.
            let lag = usize::from(harmless && queue.device().separate_memory && !queue.context.watch.is_on());
            Engine::Batched(Box::new(Loop::with_lag(steps, &monitor, lag)?))
        } else {
            let periodic = boundaries[0][0] == Boundary::Periodic;
            let [first, second] = steps;
            Engine::Exchanging { steps: [queue.record(first)?, queue.record(second)?], periodic }
        };
        let mut stencil =
            Self { domain, fields: [even, odd], monitor, fold, engine, iterations: 0, refreshes, stale_halo: true };
        stencil.refresh_halo()?;
        queue.wait()?;
        Ok(stencil)
    }

    fn refresh_halo(&mut self) -> Result<()> {
        let current = (self.iterations % 2) as usize;
        if std::mem::take(&mut self.stale_halo) {
            self.monitor.queue().run(&self.refreshes[current][..])?;
            if let Engine::Exchanging { periodic, .. } = self.engine {
                self.domain.exchange(&mut self.fields[current], periodic)?;
            }
        }
        Ok(())
    }

    /// Carries on from the last run. `progress` is called after each batch of sweeps. If it cancels on
    /// any rank, all stop.
    pub fn run(&mut self, stop: Stop, mut progress: impl FnMut(Progress) -> ControlFlow<()>) -> Result<Report> {
        if stop.tolerance.is_some() && self.fold.is_none() {
            invalid!("the sweep does not reduce into the monitor, so no tolerance can be tested; use `Stop::after`");
        }
        self.refresh_halo()?;
        let (steps, periodic) = match &mut self.engine {
            Engine::Batched(batched) => {
                let report = batched.run(stop, progress);
                self.iterations = batched.iterations();
                return report;
            }
            Engine::Exchanging { steps, periodic } => (steps, *periodic),
        };
        let domain = &self.domain;
        let length = batch_length(self.monitor.queue(), domain.partition().block(0).len()) as u64;
        let length = domain.reduce::<Max<u64>>(length)?;
        let batch = |done: u64, left: u64| {
            let mut values = vec![];
            for iteration in done..done + left.min(length) {
                let parity = (iteration % 2) as usize;
                steps[parity].replay()?;
                domain.exchange(&mut self.fields[1 - parity], periodic)?;
                let mine = self.monitor.read()?;
                let value = self.fold.map_or(Ok(mine), |fold| domain.fold(&fold, mine))?.convert();
                values.push(value);
                if ends_run(value, stop.threshold()) {
                    break;
                }
            }
            Ok(values)
        };
        let cancelled = |batch: Progress| Ok(domain.reduce::<Max<u8>>(progress(batch).is_break().into())? == 1);
        drive(&mut self.iterations, stop, batch, cancelled)
    }

    /// This rank's block of the current field, with its halo as the last run left it.
    pub fn field(&self) -> &Field<T, D> {
        &self.fields[(self.iterations % 2) as usize]
    }

    /// The current field's interior, to change between runs. The next run refills the halo from it, so if
    /// one rank calls this, all must.
    pub fn field_mut(&mut self) -> ViewMut<'_, T, D> {
        self.stale_halo = true;
        let field = &self.fields[(self.iterations % 2) as usize];
        ViewMut::over(field.window.part(field.window.shape.into()))
    }

    /// Frees the spare buffer, and returns what [`field`](Self::field) does.
    pub fn into_field(self) -> Field<T, D> {
        let [even, odd] = self.fields;
        if self.iterations.is_multiple_of(2) { even } else { odd }
    }

    /// The sweeps done so far, over all runs.
    pub fn iterations(&self) -> u64 {
        self.iterations
    }

    /// The grid, and this rank's block of it.
    pub fn domain(&self) -> &Domain<D> {
        &self.domain
    }
}
