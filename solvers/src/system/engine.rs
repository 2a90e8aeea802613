//! One approach, set up: its preconditioner and its solver.

use super::advice::Class;
use super::ahead::Ahead;
use super::mending::Properties;
use super::operator::SystemOperator;
use super::settings::{Approach, Preconditioning, Settings};
use crate::krylov::{Method, Solver, check_symmetry};
use crate::linalg::{DistributedCsr, Workers};
use crate::precond::{Amg, BlockDiagonal, Chebyshev, Depth, Direct, DirectPlan, Identity, Ilu, IluKind, Jacobi};
use crate::precond::{LevelSize, Modes, Preconditioner, Schur};
use crate::support::{Result, refuse};
use oxsolve_kernels::Real;

/// The thresholds of an incomplete factorisation, in its first and its stronger form.
const THRESHOLDS: [f64; 2] = [3e-3, 1e-4];
/// A factorisation reads one triangle only if the other differs by no more than this.
const SYMMETRIC_TO_ROUNDING: f64 = 1e-12;

/// What a preconditioner is built from.
pub struct Inputs {
    pub workers: Workers,
    pub properties: Properties,
    /// The mended matrix, if an approach may need it.
    pub matrix: Option<DistributedCsr>,
    pub modes: Modes,
}

/// A preconditioner of any kind.
pub enum AnyPreconditioner<T> {
    Identity(Identity),
    Jacobi(Jacobi),
    Chebyshev(Chebyshev<T>),
    Amg(Amg<T>),
    Ilu(Ilu<T>),
    Block(Box<BlockDiagonal<T>>),
    /// With whether it reads one triangle.
    Direct(Direct, bool),
}

pub struct Engine<T: Real> {
    pub approach: Approach,
    pub preconditioner: AnyPreconditioner<T>,
    pub solver: Solver<T>,
    pub ahead: Option<Ahead<T>>,
}

impl Properties {
    fn is_exactly_symmetric(&self) -> bool {
        self.measurements.asymmetry.is_none_or(|found| found.ratio <= SYMMETRIC_TO_ROUNDING)
    }

    /// Refuses an `approach` that needs a symmetry, or a diagonal, that the matrix lacks.
    fn check(&self, Approach { method, preconditioner, .. }: Approach) -> Result<()> {
        use Preconditioning::{Amg, Chebyshev};
        check_symmetry(method, self.measurements.asymmetry)?;
        let (counts, divides) =
            (self.census.counts, matches!(preconditioner, Preconditioning::Jacobi | Chebyshev { .. } | Amg));
        let zeros = counts.zero + if self.has_known_unknowns { 0 } else { counts.empty };
        self.measurements.zero_diagonal.filter(|_| divides).map_or(Ok(()), |row| Jacobi::refuse(row, zeros))
    }
}

impl Inputs {
    pub fn plan_factorisation(&self) -> Result<DirectPlan> {
        DirectPlan::new(self.matrix()?, self.properties.is_exactly_symmetric(), &self.workers)
    }

    fn matrix(&self) -> Result<&DistributedCsr> {
        match &self.matrix {
            Some(matrix) => Ok(matrix),
            None => refuse!(
                "state",
                "its preconditioner is not the one that the settings name; leave that out, or start from x alone"
            ),
        }
    }
}

impl<T: Real> AnyPreconditioner<T> {
    fn new(approach: Approach, plan: Option<DirectPlan>, inputs: &Inputs) -> Result<Self> {
        let Inputs { workers, properties, modes, .. } = inputs;
        let Approach { method, preconditioner, is_second_form } = approach;
        let (counts, is_symmetric) = (properties.census.counts, properties.measurements.is_symmetric());
        properties.check(approach)?;
        Ok(match preconditioner {
            _ if method == Method::Direct => {
                let plan = plan.map_or_else(|| inputs.plan_factorisation(), Ok)?;
                Self::Direct(plan.factorise()?, properties.is_exactly_symmetric())
            }
            Preconditioning::None => Self::Identity(Identity),
            Preconditioning::Jacobi => Self::Jacobi(Jacobi),
            Preconditioning::Chebyshev { degree } => Self::Chebyshev(Chebyshev::new(degree)),
            Preconditioning::Amg => {
                let depth = if is_second_form { Depth::Shallow } else { Depth::Full };
                Self::Amg(Amg::of(inputs.matrix()?, modes, depth, is_symmetric, workers)?)
            }
            Preconditioning::Ilu => {
                let kind = match method.needs_symmetry() {
                    true if counts.constraints() > 0 => refuse!(
                        "preconditioner",
                        "incomplete Cholesky needs a diagonal of one sign, with no zero; use gmres, or leave it out"
                    ),
                    true => IluKind::Cholesky { sign: counts.sign() },
                    false if counts.weak > 0 => IluKind::Matched,
                    false => IluKind::Plain,
                };
                Self::Ilu(Ilu::new(inputs.matrix()?, kind, THRESHOLDS[usize::from(is_second_form)], workers)?)
            }
            Preconditioning::Block => {
                let class = Class::of(&counts, &properties.measurements);
                if !matches!(class, Class::Saddle { .. }) {
                    refuse!(
                        "preconditioner",
                        "it is for symmetric saddle points, but {}; leave it out",
                        class.in_words()
                    );
                }
                let schur = if is_second_form { Schur::Whole } else { Schur::Diagonal };
                Self::Block(BlockDiagonal::new(inputs.matrix()?, counts.sign(), schur, modes, workers)?.into())
            }
        })
    }

    /// Takes new values in the same pattern, where it is, and says whether it could.
    fn take_values(&mut self, inputs: &Inputs) -> Result<bool> {
        let Inputs { workers, properties, .. } = inputs;
        match self {
            Self::Identity(_) | Self::Jacobi(_) => {}
            Self::Chebyshev(polynomial) => polynomial.refresh()?,
            Self::Amg(amg) => amg.take_values(inputs.matrix()?, workers)?,
            Self::Direct(direct, reads_one) if *reads_one == properties.is_exactly_symmetric() => {
                direct.refresh(inputs.matrix()?)?
            }
            Self::Direct(..) | Self::Ilu(_) | Self::Block(_) => return Ok(false),
        }
        Ok(true)
    }

    /// Whether it then differs from one that is set up for those values.
    pub fn keeps_parts(&self) -> bool {
        matches!(self, Self::Amg(_) | Self::Direct(..))
    }

    pub fn levels(&self) -> &[LevelSize] {
        match self {
            Self::Amg(amg) => amg.levels(),
            Self::Block(block) => block.levels(),
            Self::Ilu(ilu) => &ilu.sizes,
            _ => &[],
        }
    }

    pub fn as_dyn(&mut self) -> &mut dyn Preconditioner<T> {
        match self {
            Self::Identity(it) => it,
            Self::Jacobi(it) => it,
            Self::Chebyshev(it) => it,
            Self::Amg(it) => it,
            Self::Ilu(it) => it,
            Self::Block(it) => &mut **it,
            Self::Direct(it, _) => it,
        }
    }
}

fn solver_of<T: Real>(
    approach: Approach,
    built: &mut AnyPreconditioner<T>,
    operator: &mut SystemOperator<T>,
    settings: &Settings,
) -> Result<Solver<T>> {
    let queue = operator.matrix.workers.queue.clone();
    let mut solver = Solver::with_criterion(&queue, operator, approach.method, built.as_dyn(), settings.criterion)?;
    solver.accept_settled(settings.tolerance.is_none());
    Ok(solver)
}

impl<T: Real> Engine<T> {
    /// A `plan` saves analysing the matrix again for the direct method.
    pub fn new(
        approach: Approach,
        plan: Option<DirectPlan>,
        inputs: &Inputs,
        operator: &mut SystemOperator<T>,
        settings: &Settings,
    ) -> Result<Self> {
        let mut preconditioner = AnyPreconditioner::new(approach, plan, inputs)?;
        let solver = solver_of(approach, &mut preconditioner, operator, settings)?;
        Ok(Self { approach, preconditioner, solver, ahead: None })
    }

    pub fn another_solver(&mut self, operator: &mut SystemOperator<T>, settings: &Settings) -> Result<Solver<T>> {
        solver_of(self.approach, &mut self.preconditioner, operator, settings)
    }

    /// Whether it has solved by factors that show the matrix to be singular. A test of `x` can miss that.
    pub fn has_met_a_zero_pivot(&self) -> bool {
        matches!(&self.preconditioner, AnyPreconditioner::Direct(direct, _) if direct.is_perturbed)
            && self.solver.iterations() > 0
    }

    /// Whether a test has found that roundings leave `x` undetermined.
    pub fn has_found_no_correction(&self) -> bool {
        self.solver.tested_error().is_some_and(|error| error >= 1.0)
    }

    /// Takes the new values that the `operator` has in the same memory, and says whether it could.
    pub fn take_values(
        &mut self,
        inputs: &Inputs,
        operator: &mut SystemOperator<T>,
        settings: &Settings,
    ) -> Result<bool> {
        if inputs.properties.check(self.approach).is_err() || !self.preconditioner.take_values(inputs)? {
            return Ok(false);
        }
        // Remainders are made anew.
        if !operator.remainders.is_empty() {
            self.solver = self.another_solver(operator, settings)?;
        }
        // What has been solved for the old values is forgotten.
        self.ahead = None;
        self.solver.rhs_mut();
        Ok(true)
    }
}
