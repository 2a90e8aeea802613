//! A linear system that chooses its own solver, and makes sure of its answer.
//!
//! ```text
//! upload the rows, and renumber them if their order is poor            numbering
//! count their kinds, and mend what would defeat a good method          census, mending
//! list the approaches that suit the matrix                             advice
//! for each b:  run the present approach                                engine
//!              review it now and then, and move on if it fails         run, choosing
//!              give the next ones a head start                         ahead
//! ```

mod advice;
mod ahead;
mod census;
mod choosing;
mod engine;
mod null_space;
mod numbering;
mod operator;
mod mending;
mod run;
mod settings;
mod state;
mod vectors;

pub use choosing::Decision;
pub use settings::{Approach, Preconditioning, Settings};
pub use state::SystemState;

use crate::krylov::{Residuals, SETTLED};
use crate::linalg::{DistributedCsr, HostRows, Uploader, Workers};
use crate::matrix::{Asymmetry, Operator};
use crate::precond::{Amg, LevelSize, Modes};
use crate::support::{Result, check_tolerance, refuse};
use ahead::HeadStart;
use choosing::Chooser;
use engine::{Engine, Inputs};
use mending::Mended;
use numbering::Numbering;
use operator::SystemOperator;
use oxsolve_kernels::{Buffer, Outcome, Progress, Queue, Real, Report, View, ViewMut};
use sprs::{CsMatBase, CsMatViewI, SpIndex};
use std::ops::{ControlFlow, Deref, Range};
use std::thread::Scope;

/// A GPU's first set-up of a matrix with more entries would wait longer for the host's rehearsal than for the compiler.
const MOST_REHEARSED: usize = 1 << 25;

/// Solves `A x = b` with the default [`Settings`], so that `x` is right to about 10⁻⁶ of its largest element.
///
/// # Errors
/// Those of [`System::new`], or if no such `x` was found. That includes one of many solutions, and a least-squares one. A [`System`] says why, and keeps the best that it has.
pub fn solve<I: SpIndex, P: SpIndex>(queue: &Queue, matrix: CsMatViewI<f64, I, P>, b: &[f64]) -> Result<Vec<f64>> {
    let (mut system, mut x) = (System::<f64>::new(queue, matrix, Settings::default())?, vec![0.0; matrix.rows()]);
    let Report { outcome, value, .. } = system.solve(b, &mut x)?;
    let error = system.error_estimate()?;
    if let Some(Singularity::Constant(share) | Singularity::Unbalanced(share)) = system.singularity
        && share > SETTLED
    {
        refuse!(
            "matrix",
            "it leaves a constant undetermined, and b is out of balance by {share:.0e}; balance the sources, or use a \
             `System` for the least-squares solution"
        );
    } else if outcome != Outcome::Converged || system.singularity == Some(Singularity::Other) {
        refuse!(
            "matrix",
            "it is singular, or too ill-conditioned: the best x leaves a relative residual of {value:.1e}, and an error of \
             about {error:.0e}; check the boundary conditions, or use a `System` to get that x"
        );
    }
    Ok(x)
}

/// Drops the caller's `rows`. Beside a GPU another thread does, since that takes as long as uploading them.
fn free<'scope>(rows: impl Send + 'scope, queue: &Queue, scope: &'scope Scope<'scope, '_>) {
    if queue.device().separate_memory {
        // If the system refuses the thread, they are dropped here.
        drop(std::thread::Builder::new().spawn_scoped(scope, move || drop(rows)));
    }
}

/// A square sparse matrix, set up to solve for one right-hand side after another in the precision `T`.
///
/// Unless its [`Settings`] name them, it chooses the method and the preconditioner from the matrix, and moves on to others
/// when they fail or are slow. Unless they give a tolerance, a run has `Converged` only if `x` has passed
/// [a test of its error](crate::sparse::Solver::accept_settled). Vectors are always in the caller's order and shares.
///
/// ```
/// use oxsolve_solvers::sparse::{Settings, System, poisson};
/// use oxsolve_solvers::{Outcome, Queue};
///
/// let a = poisson::<f64, u32>(&[40, 40], 0..1600, 1)?;
/// let mut system = System::<f64>::new(&Queue::serial(), a.view(), Settings::default())?;
/// let mut x = vec![0.0; 1600];
/// assert_eq!(system.solve(&[1.0; 1600], &mut x)?.outcome, Outcome::Converged);
/// assert!(system.error_estimate()? <= 1e-6);
/// # Ok::<(), oxsolve_solvers::Error>(())
/// ```
///
/// # Cost
/// Set-up runs on the device, but for a factorisation, which the host of rank zero makes. The device holds the matrix in
/// a fast [layout](crate::sparse::Layout), and as compressed rows too while another approach may need them.
///
/// # Errors
/// [`Error::Problem`](crate::Error::Problem) names a setting that does not suit the matrix. Not converging is an outcome,
/// and no error. On ranks, every rank makes the same calls, and if one is refused, all are.
pub struct System<T: Real = f64> {
    settings: Settings,
    uploader: Uploader,
    nonzeros: u64,
    numbering: Numbering,
    inputs: Inputs,
    operator: SystemOperator<T>,
    chooser: Chooser,
    engine: Engine<T>,
    /// In the caller's order.
    b: Buffer<f64>,
    x: Buffer<T>,
    /// Whether this rank has been given a new `b`, `x` or matrix since the last run.
    is_new: bool,
    /// That of a new `b` which has waited for its turn.
    head_start: Option<HeadStart>,
    /// What the last run has left.
    residuals: Residuals,
    singularity: Option<Singularity>,
    /// A state's vectors in the caller's order, until the next run.
    exported: Vec<Buffer<T>>,
}

/// How a system has proved singular.
#[derive(Debug, Clone, Copy, PartialEq)]
#[non_exhaustive]
pub enum Singularity {
    /// The matrix annihilates a constant, on all of its coupled unknowns or on the multipliers of a saddle point. This
    /// share of the norm of `b` lies along it. `x` is the least-squares solution, with a mean of zero there. If the matrix
    /// is not symmetric, the share is zero, and `b` must be consistent.
    Constant(f64),
    /// The same, but the sum of `b` there is this share of its magnitudes, and over a hundredth. There is no solution.
    Unbalanced(f64),
    /// This row is empty, but `b` is not zero there, so there is no solution.
    EmptyRow(usize),
    /// It is singular to working precision in another way. If `x` has converged, it is one solution of many.
    Other,
}

impl Singularity {
    fn has_no_solution(self) -> bool {
        matches!(self, Self::Unbalanced(_) | Self::EmptyRow(_))
    }
}

/// What set-up and the last run have found out.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Findings<'a> {
    /// The stored entries of all ranks, explicit zeroes included.
    pub nonzeros: u64,
    /// Of the matrix that is iterated with.
    pub asymmetry: Option<Asymmetry>,
    /// The [stiffness](crate::sparse::Matrix::tie_stiffness) of its worst tie.
    pub tie_stiffness: Option<f64>,
    /// The rows that have no entry but zeros, if their unknowns have been set to zero.
    pub empty_rows: usize,
    /// Those of multigrid, or of an incomplete factorisation.
    pub levels: &'a [LevelSize],
    /// If the last run has found one.
    pub singularity: Option<Singularity>,
}

impl<T: Real> System<T> {
    /// The error that a run without a tolerance aims at.
    pub const AIM: f64 = SETTLED;

    /// Sets up for this rank's `rows` of a CSR or CSC matrix, with all their columns. `b` and `x` start as zero.
    ///
    /// It takes a view, or the matrix itself, which it frees as soon as the device has it.
    ///
    /// # Errors
    /// If the matrix is not square, has a value that is not finite or is beyond the range of `T`, does not fit, or does
    /// not suit a method or a preconditioner that the `settings` name.
    pub fn new<V, I, P, Offsets, Columns, Values>(
        queue: &Queue,
        rows: CsMatBase<V, I, Offsets, Columns, Values, P>,
        mut settings: Settings,
    ) -> Result<Self>
    where
        V: Real,
        I: SpIndex,
        P: SpIndex,
        Offsets: Deref<Target = [P]> + Send,
        Columns: Deref<Target = [I]> + Send,
        Values: Deref<Target = [V]> + Send,
    {
        check_tolerance(settings.stop(0))?;
        let workers = settings.options.workers(queue);
        if workers.is_alone() && rows.nnz() <= MOST_REHEARSED {
            let has_levels = settings.may_use_multigrid() && rows.nnz() as u64 > advice::FEW_FOR_A_GPU;
            let sample =
                if has_levels { Amg::<T>::sample_launch(queue)? } else { SystemOperator::<T>::sample_launch(queue)? };
            // Any error comes again.
            queue.rehearse(&sample, |host| drop(Self::new(host, rows.view(), settings.clone())))?;
        }
        queue.recycling(|| {
            std::thread::scope(|scope| {
                let ((uploader, a), block_size, is_poor) = HostRows::of(rows.view(), |rows| -> Result<_> {
                    let uploaded = Uploader::first(rows, &workers)?;
                    let block_size = numbering::block_size(rows, uploaded.1.columns.own.start, &workers)?;
                    Ok((uploaded, block_size, Numbering::is_poor(rows, &workers)?))
                })?;
                free(rows, queue, scope);
                let unknowns = std::mem::take(&mut settings.unknowns).or_block_size(block_size);
                let modes =
                    if settings.may_use_multigrid() { unknowns.upload(&a, &workers)? } else { Modes::default() };
                Self::of(a, uploader, modes, is_poor, settings, workers)
            })
        })
    }

    fn of(
        a: DistributedCsr,
        mut uploader: Uploader,
        mut modes: Modes,
        is_poorly_numbered: bool,
        settings: Settings,
        workers: Workers,
    ) -> Result<Self> {
        let (own_rows, nonzeros) = (a.columns.own.len(), a.nonzeros(&workers)?);
        let block_size = modes.block_size.filter(|&size| a.columns.total().is_multiple_of(size));
        let numbering = Numbering::new(&a, is_poorly_numbered, block_size.unwrap_or(1), &workers)?;
        if let Some(forward) = numbering.forward() {
            modes = modes.shuffled(forward, &workers)?;
        }
        if !settings.may_build() {
            uploader.forget_pattern();
        }
        let mended =
            Mended::new::<T>(numbering.of_matrix(a, &workers)?, !settings.is_textbook(), &numbering, &workers)?;
        let mut operator = SystemOperator::new(&mended, settings.options.layout, &workers)?;
        let [rows, entries] = [mended.a.columns.total(), nonzeros as usize].map(|all| all / workers.ranks.size());
        operator.is_shared = settings.shares_reads && ahead::is_worth_sharing::<T>(rows, entries as u128);
        let Mended { a, properties, .. } = mended;
        let inputs = Inputs { matrix: settings.may_build().then(|| a.clone()), properties, modes, workers };
        let mut chooser = Chooser::new(&a, &inputs, &settings)?;
        drop(a);
        let engine =
            chooser.start(&inputs, |approach, plan| Engine::new(approach, plan, &inputs, &mut operator, &settings))?;
        Ok(Self {
            b: inputs.workers.zeros(own_rows)?.named("b"),
            x: inputs.workers.zeros(own_rows)?.named("x"),
            settings,
            uploader,
            nonzeros,
            numbering,
            inputs,
            operator,
            chooser,
            engine,
            is_new: true,
            head_start: None,
            residuals: Residuals::default(),
            singularity: None,
            exported: vec![],
        })
    }

    /// Takes new values for the same entries. The next run is a new solve, whose guess is the current `x`.
    ///
    /// The numbering and the layout are kept, and so are multigrid's transfers and a factorisation's analysis. If the
    /// values call for another approach, or the kept transfers prove poor, that is set up anew.
    ///
    /// # Errors
    /// If the entries are other ones or a value is not finite, which leaves the system as it was. After any other error of
    /// [`new`](Self::new), it needs new values before it runs again.
    pub fn set_values<V: Real, I: SpIndex, P: SpIndex>(&mut self, rows: CsMatViewI<V, I, P>) -> Result<()> {
        self.inputs.workers.queue.clone().recycling(|| {
            let a = HostRows::of(rows, |rows| self.uploader.upload_again(rows))?;
            self.take_values(a)
        })
    }

    fn take_values(&mut self, a: DistributedCsr) -> Result<()> {
        self.renew();
        let Self { settings, numbering, inputs, operator, chooser, engine, .. } = self;
        let a = numbering.of_matrix(a, &inputs.workers)?;
        let mended = Mended::new::<T>(a, !settings.is_textbook(), numbering, &inputs.workers)?;
        let is_kept = operator.take_values(&mended, settings.options.layout)?;
        let Mended { a, properties, .. } = mended;
        (inputs.properties, inputs.matrix) = (properties, settings.may_build().then(|| a.clone()));
        let next = Chooser::new(&a, inputs, settings)?;
        if is_kept && chooser.agrees_with(&next) && engine.take_values(inputs, operator, settings)? {
            (chooser.decision.is_stale, chooser.decision.is_proven) = (engine.preconditioner.keeps_parts(), false);
        } else {
            *chooser = next;
            *engine =
                chooser.start(inputs, |approach, plan| Engine::new(approach, plan, inputs, operator, settings))?;
        }
        Ok(())
    }

    /// Solves for this rank's part of `b`, from the guess in `x`, which the best iterate replaces.
    pub fn solve(&mut self, b: &[f64], x: &mut [T]) -> Result<Report> {
        let written = self.set_rhs(b).and_then(|()| self.uploader.write(self.x.view_mut(), x));
        self.inputs.workers.ranks.agree(written)?;
        let report = self.run(self.settings.max_iterations, |_| ControlFlow::Continue(()))?;
        self.x.read(x)?;
        Ok(report)
    }

    /// Takes up to so many iterations. `progress` is called after each batch, and may cancel the rest, on any one rank.
    ///
    /// The outcomes are those of a [`Solver`](crate::sparse::Solver), from the last approach that was tried. A
    /// [`Singularity`] with no solution gives `NotPositiveDefinite` at once.
    ///
    /// # Errors
    /// If `b` is not finite. Not converging is no error.
    pub fn run(
        &mut self,
        max_iterations: u64,
        mut progress: impl FnMut(Progress) -> ControlFlow<()>,
    ) -> Result<Report> {
        self.run_with(max_iterations, &mut progress)
    }

    /// Makes the next run a new solve.
    fn renew(&mut self) {
        (self.is_new, self.head_start) = (true, None);
    }

    /// Copies this rank's part of `b` from the host. The next run is a new solve, whose guess is the current `x`.
    pub fn set_rhs(&mut self, b: &[f64]) -> Result<()> {
        self.renew();
        self.uploader.write(self.b.view_mut(), b)
    }

    /// `b`, to write on the device. The next run is a new solve, whose guess is the current `x`.
    pub fn rhs_mut(&mut self) -> ViewMut<'_, f64, 1> {
        self.rhs_and_solution().0
    }

    /// `b` to write and `x` to read, for a kernel that makes one step's right-hand side from the last step's solution.
    /// The next run is a new solve.
    pub fn rhs_and_solution(&mut self) -> (ViewMut<'_, f64, 1>, View<'_, T, 1>) {
        self.renew();
        (self.b.view_mut(), self.x.view())
    }

    /// `x`, to write a guess to. The next run is a new solve.
    pub fn solution_mut(&mut self) -> ViewMut<'_, T, 1> {
        self.renew();
        self.x.view_mut()
    }

    /// `x`, still on the device.
    pub fn solution(&self) -> View<'_, T, 1> {
        self.x.view()
    }

    /// This rank's rows, by their numbers in the whole matrix.
    pub fn own_rows(&self) -> Range<usize> {
        self.uploader.columns.own.clone()
    }

    /// The residuals of the last run's `x`.
    pub fn residuals(&self) -> Residuals {
        self.residuals
    }

    /// `‖b‖₂` in the last run, over all ranks.
    pub fn rhs_norm(&mut self) -> Result<f64> {
        let removed = if let Some(Singularity::Constant(share)) = self.singularity { share } else { 0.0 };
        Ok(self.engine.solver.rhs_norm()? / (1.0 - removed * removed).sqrt())
    }

    /// Whether the last run has ended with a test of `x`, so that its [estimate](Self::error_estimate) is a measured one.
    pub fn is_tested(&self) -> bool {
        self.engine.solver.tested_error().is_some()
    }

    /// An [estimate](crate::sparse::Solver::error_estimate) of `max|x − x*| / max|x|` for the last run's `x`. It is one if
    /// that is one solution of many.
    pub fn error_estimate(&mut self) -> Result<f64> {
        if self.singularity == Some(Singularity::Other) { Ok(1.0) } else { self.engine.solver.error_estimate() }
    }

    /// The present approach, and how it came to be chosen.
    pub fn decision(&self) -> &Decision {
        &self.chooser.decision
    }

    /// What is known of the matrix.
    pub fn findings(&self) -> Findings<'_> {
        Findings {
            nonzeros: self.nonzeros,
            asymmetry: self.operator.asymmetry(),
            tie_stiffness: self.operator.matrix.tie_stiffness(),
            empty_rows: if self.inputs.properties.has_known_unknowns {
                self.inputs.properties.census.counts.empty
            } else {
                0
            },
            levels: self.engine.preconditioner.levels(),
            singularity: self.singularity,
        }
    }
}
