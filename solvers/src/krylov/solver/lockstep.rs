//! Conjugate gradients for several right-hand sides at once, so that they share each read of the matrix.
//!
//! Each solver keeps its own coefficients, cycles and tests. If its operator does not fuse the dot product, it has the very
//! bits that it would have alone. So it can leave the others at any step.

use super::Solver;
use super::run::Run;
use crate::krylov::Criterion;
use crate::krylov::cg::Cg;
use crate::krylov::recurrence::{Sizes, Workspace};
use crate::matrix::Operator;
use crate::precond::Preconditioner;
use crate::{Error, Result};
use oxsolve_kernels::{Iteration, Outcome, Progress, Real, Report, Routine, Script, Stop, drive};
use std::ops::ControlFlow;

/// One step of each of some solvers.
pub struct Lockstep(Routine);

/// A part of one solver's step.
type Phase<T> = fn(&mut Cg<T>, &mut Workspace<T>, &mut Script) -> Result<()>;

/// The runs of all. The driver counts the iterations of the first.
struct Runs<'a, T: Real> {
    runs: Vec<Run<'a, T>>,
    outcomes: Vec<Option<Outcome>>,
    /// Of all but the first.
    logs: &'a mut [Vec<f64>],
    step: &'a mut Routine,
}

impl Lockstep {
    /// The `solvers` are those of conjugate gradients for this operator and this preconditioner.
    pub fn new<T: Real>(
        solvers: &mut [&mut Solver<T>],
        operator: &mut dyn Operator<T>,
        preconditioner: &mut dyn Preconditioner<T>,
    ) -> Result<Self> {
        let mut whole = Script::new(solvers[0].b.queue(), operator.communicator());
        let script = &mut whole;
        let products = solvers.iter_mut().filter_map(|it| Some((it.recurrence.as_cg()?.direction(), &mut it.scratch)));
        operator.apply_to_all(&mut Vec::from_iter(products), script)?;
        add_to_each(solvers, &[Cg::measure_curvature, Cg::descend], operator, preconditioner, script)?;
        let residuals = solvers.iter_mut().filter_map(|solver| solver.recurrence.as_cg()?.preconditioned());
        preconditioner.apply_to_all(operator, &mut Vec::from_iter(residuals), script)?;
        add_to_each(solvers, &[Cg::turn], operator, preconditioner, script)?;
        Ok(Self(whole.compile()?))
    }

    /// Runs the same `solvers`, in any order, until one ends. The first is that of `stop` and `progress`, and the others
    /// append their residuals to `logs`. Those that have not ended are `Cancelled`, and go on in a later run.
    /// None runs if some `b` is zero.
    pub fn run<T: Real>(
        &mut self,
        solvers: &mut [&mut Solver<T>],
        logs: &mut [Vec<f64>],
        stop: Stop,
        progress: impl FnMut(Progress) -> ControlFlow<()>,
    ) -> Result<Option<Vec<Report>>> {
        let (queue, ranks, count) = (solvers[0].b.queue().clone(), solvers[0].communicator.clone(), solvers.len());
        let runs = solvers.iter_mut().map(|solver| solver.begin_run(stop)).collect::<Result<Option<Vec<_>>>>()?;
        let Some(runs) = runs else { return Ok(None) };
        let mut all = Runs { runs, outcomes: vec![None; count], logs, step: &mut self.0 };
        let first = drive(&mut all, &queue, &*ranks, stop, progress)?;
        all.outcomes[0] = Some(first);
        let finish =
            |(run, outcome): (Run<T>, Option<Outcome>)| run.finish(stop, outcome.unwrap_or(Outcome::Cancelled));
        all.runs.into_iter().zip(all.outcomes).map(finish).collect::<Result<_>>().map(Some)
    }
}

/// Adds some `phases` of each solver's step, which its own halt skips.
fn add_to_each<T: Real>(
    solvers: &mut [&mut Solver<T>],
    phases: &[Phase<T>],
    operator: &mut dyn Operator<T>,
    preconditioner: &mut dyn Preconditioner<T>,
    script: &mut Script,
) -> Result<()> {
    for Solver { recurrence, iterate, scratch, monitor, sizes, criterion, b, .. } in
        solvers.iter_mut().map(|it| &mut **it)
    {
        let cg = recurrence.as_cg().expect("only conjugate gradients step together");
        let sizes = Sizes((*criterion == Criterion::Scaled).then_some(sizes));
        let mut own = Script::new(b.queue(), operator.communicator()).unless(&monitor.halted);
        let work = &mut Workspace {
            queue: b.queue(),
            operator,
            preconditioner,
            x: &mut iterate.correction,
            scratch,
            monitor,
            sizes,
        };
        phases.iter().try_for_each(|phase| phase(cg, work, &mut own))?;
        script.append(own)?;
    }
    Ok(())
}

impl<T: Real> Iteration for Runs<'_, T> {
    type Record = f64;
    type Error = Error;

    fn iterations(&self) -> u64 {
        self.runs[0].iterations()
    }

    fn advance(&mut self, _: Stop, log: &mut Vec<f64>) -> Result<()> {
        self.runs.iter_mut().try_for_each(|run| run.prepare_steps().map(drop))?;
        self.step.run()?;
        self.runs
            .iter_mut()
            .zip([log].into_iter().chain(&mut *self.logs))
            .try_for_each(|(run, log)| run.read_steps(log))
    }

    fn judge(&mut self, stop: Stop, is_cancelled: bool) -> Result<Option<Outcome>> {
        // Once one has ended, the others are judged again, as if they had been cancelled.
        for pauses in [is_cancelled, true] {
            for (run, outcome) in self.runs.iter_mut().zip(&mut self.outcomes).filter(|(_, outcome)| outcome.is_none())
            {
                *outcome = run.judge(stop, pauses)?;
            }
            if self.outcomes.iter().all(Option::is_none) {
                return Ok(None);
            }
        }
        Ok(self.outcomes[0].or((stop.max_iterations > 0).then_some(Outcome::Cancelled)))
    }
}
