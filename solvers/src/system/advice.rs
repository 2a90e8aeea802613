//! Which approaches suit a matrix, in the order to try them, and when one has been given long enough.
//!
//! No choice rests on a clock. Costs come from a model of the device, so a job makes the same choices in every run.

use super::census::Counts;
use super::settings::{Approach, Preconditioning as With, Settings};
use crate::krylov::Method;
use crate::matrix::Measurements;
use crate::precond::DirectCost;

/// Multigrid is tried first on a matrix whose entries differ from their mirror images by less than this.
const NEARLY_SYMMETRIC: f64 = 0.05;
/// A matrix of at most so many entries is analysed at once, and factorised if that takes no more flops than these.
const FEW_ENTRIES: u64 = 500_000;
const FEW_FLOPS: f64 = 5e9;
/// Up to so many entries, a GPU takes hundreds of iterations with Jacobi in the time that setting multigrid up would take.
pub const FEW_FOR_A_GPU: u64 = 4_000_000;
/// So does any device if a row is a hub of more entries than the first of these, or rows have the second on average.
const LONG_ROWS: [usize; 2] = [1000, 300];
const JACOBI_ITERATIONS: f64 = 1500.0;
/// GMRES needs a longer cycle where multigrid leaves an eigenvalue for each mode of negative energy.
const RESTARTS: [usize; 2] = [30, 100];
/// Even as a last resort, no factorisation is begun that takes more. That is about ten minutes.
const MOST_FLOPS: f64 = 3e13;
/// An approach is reviewed after so many iterations, and whenever they have doubled.
const FIRST_REVIEW: u64 = 60;
/// One that promises to need more than so many gives way to the next.
const MOST_PROMISED: f64 = 1000.0;
/// A matrix that has defeated one approach is taken to need so many iterations of the next.
pub const AFTER_A_FAILURE: f64 = 200.0;
/// A plateau can end at any time, so no more than this multiple of the iterations so far is taken to lie ahead.
const FORESIGHT: f64 = 20.0;

/// In bytes, flops and entries a second.
const HOST_BANDWIDTH: f64 = 2e10;
const GPU_BANDWIDTH: f64 = 1.5e12;
const FACTORISING_RATE: f64 = 5e10;
const ANALYSING_RATE: f64 = 3e6;
/// A preconditioned iteration moves about as much as so many products, and takes at least so many seconds on a GPU.
const PRODUCTS: f64 = 8.0;
const GPU_LATENCY: f64 = 3e-4;

pub const DIRECT: Approach = Approach { method: Method::Direct, preconditioner: With::None, is_second_form: false };

/// What a matrix looks like.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Class {
    /// Symmetric, with a diagonal of one sign that dominates every row.
    Dominant,
    /// Symmetric, with a diagonal of one sign. It may yet prove indefinite.
    Definite,
    /// Symmetric, with a zero or the rarer sign on the diagonal of some rows. Its other rows may be like a Laplacian's.
    Saddle {
        is_elliptic: bool,
    },
    /// Symmetric, and without a diagonal to speak of.
    Indefinite,
    /// Not symmetric, with a diagonal that dominates every row.
    UnsymmetricDominant,
    NearlySymmetric,
    Unsymmetric {
        has_diagonal: bool,
    },
}

impl Class {
    pub fn of(counts: &Counts, measurements: &Measurements) -> Self {
        let (constraints, coupled) = (counts.constraints(), counts.coupled());
        let has_diagonal = measurements.zero_diagonal.is_none();
        match measurements.asymmetry.filter(|_| !measurements.is_symmetric()) {
            Some(_) if has_diagonal && counts.dominant == coupled => Self::UnsymmetricDominant,
            Some(found) if has_diagonal && found.ratio < NEARLY_SYMMETRIC && constraints + counts.weak == 0 => {
                Self::NearlySymmetric
            }
            Some(_) => Self::Unsymmetric { has_diagonal },
            None if constraints == 0 && counts.dominant == coupled => Self::Dominant,
            None if constraints == 0 => Self::Definite,
            None if 2 * constraints <= coupled => {
                Self::Saddle { is_elliptic: 2 * counts.balanced > coupled - constraints }
            }
            None => Self::Indefinite,
        }
    }

    pub fn in_words(self) -> &'static str {
        match self {
            Self::Dominant => "the matrix is symmetric, and its diagonal dominates",
            Self::Definite => "the matrix is symmetric, and its diagonal has one sign",
            Self::Saddle { .. } => "the matrix is a symmetric saddle point",
            Self::Indefinite => "the matrix is symmetric and indefinite",
            Self::NearlySymmetric => "the matrix is nearly symmetric",
            Self::UnsymmetricDominant => "the matrix is not symmetric, and its diagonal dominates",
            Self::Unsymmetric { .. } => "the matrix is not symmetric",
        }
    }

    pub fn may_be_definite(self) -> bool {
        matches!(self, Self::Dominant | Self::Definite)
    }

    /// The iterative approaches that the `settings` allow, best first. There is one at least.
    pub fn approaches(self, settings: &Settings, model: Model) -> Vec<Approach> {
        let [gmres, long_gmres] =
            RESTARTS.map(|restart| Method::Gmres { restart: settings.restart.unwrap_or(restart) });
        let approach = |method, preconditioner, is_second_form| Approach { method, preconditioner, is_second_form };
        let mut all = match self {
            Self::Dominant => vec![approach(Method::Cg, With::Jacobi, false), approach(gmres, With::Jacobi, false)],
            Self::Definite => vec![approach(Method::Cg, With::Amg, false), approach(long_gmres, With::Amg, true)],
            Self::Saddle { is_elliptic } => {
                [!is_elliptic, is_elliptic].map(|is_whole| approach(Method::MinRes, With::Block, is_whole)).into()
            }
            Self::NearlySymmetric => vec![approach(gmres, With::Amg, false)],
            Self::UnsymmetricDominant => vec![approach(gmres, With::Jacobi, false)],
            Self::Indefinite | Self::Unsymmetric { .. } => vec![],
        };
        // Where setting anything better up is dear, Jacobi gets a trial.
        let trial = match self {
            Self::Definite if model.has_long_rows() || model.is_gpu && model.entries <= FEW_FOR_A_GPU => {
                Some(Method::Cg)
            }
            Self::NearlySymmetric | Self::Unsymmetric { has_diagonal: true } if model.has_long_rows() => Some(gmres),
            _ => None,
        };
        if let Some(method) = trial.filter(|_| settings.stopping_residual().is_some()) {
            all.insert(0, approach(method, With::Jacobi, false));
        }
        all.extend([false, true].map(|is_second_form| approach(gmres, With::Ilu, is_second_form)));
        let suited =
            |method: Method| if method.needs_symmetry() && !self.may_be_definite() { With::None } else { With::Jacobi };
        match (settings.method, settings.preconditioner) {
            (Some(Method::Direct), _) => vec![DIRECT],
            (Some(method), Some(named)) => {
                let first = all.iter().find(|known| known.preconditioner == named);
                vec![approach(method, named, named == With::Block && first.is_some_and(|first| first.is_second_form))]
            }
            (Some(method), None) => {
                let is_definite = |known: &Approach| known.method == Method::Cg || known.method == method;
                all.retain(|known| !method.needs_symmetry() || is_definite(known));
                all.iter_mut().for_each(|known| known.method = method);
                if all.is_empty() || method == Method::MinRes && self.may_be_definite() {
                    all.push(approach(method, suited(method), false));
                }
                all.dedup();
                all
            }
            (None, Some(named)) => {
                all.retain(|known| known.preconditioner == named);
                if self.may_be_definite() && all.first().is_none_or(|first| first.method != Method::Cg) {
                    all.insert(0, approach(Method::Cg, named, false));
                }
                let is_symmetric =
                    !matches!(self, Self::UnsymmetricDominant | Self::NearlySymmetric | Self::Unsymmetric { .. });
                if all.iter().all(|known| known.method == Method::Cg) {
                    let takes_minres = is_symmetric && matches!(named, With::None | With::Jacobi);
                    all.push(approach(if takes_minres { Method::MinRes } else { gmres }, named, false));
                }
                all
            }
            (None, None) => all,
        }
    }
}

/// The sizes that the model of costs works from.
#[derive(Clone, Copy)]
pub struct Model {
    pub rows: usize,
    pub entries: u64,
    pub longest_row: usize,
    pub is_gpu: bool,
}

/// The iterations after which an approach that has taken so many is next reviewed.
pub fn next_review(iterations: u64) -> u64 {
    FIRST_REVIEW * (iterations / FIRST_REVIEW + 1).next_power_of_two()
}

/// The further iterations that an approach promises to need, if so many have gained this share of the digits.
pub fn promised(iterations: u64, share_done: f64) -> f64 {
    iterations as f64 * ((1.0 - share_done) / share_done).min(FORESIGHT)
}

/// Whether an approach that has taken so many `iterations`, and has `promised` so many more, should give way to the next.
/// Conjugate gradients are sure to get there, so they do only for a better preconditioner.
pub fn gives_way([approach, next]: [Approach; 2], iterations: u64, promised: f64) -> bool {
    match (approach.method, approach.preconditioner, next.preconditioner) {
        (_, With::Jacobi, With::Amg) => iterations as f64 + promised > JACOBI_ITERATIONS,
        (Method::Cg | Method::OneSumCg, ..) => false,
        _ => promised > MOST_PROMISED,
    }
}

pub fn is_affordable(cost: DirectCost) -> bool {
    cost.bytes <= cost.most_bytes && cost.flops <= MOST_FLOPS
}

pub fn is_cheap(cost: DirectCost) -> bool {
    is_affordable(cost) && cost.flops <= FEW_FLOPS
}

impl Model {
    pub fn is_small(self) -> bool {
        self.entries <= FEW_ENTRIES
    }

    fn has_long_rows(self) -> bool {
        self.longest_row > LONG_ROWS[0] || self.entries > (LONG_ROWS[1] * self.rows) as u64
    }

    fn seconds_for(self, iterations: f64) -> f64 {
        let bytes = PRODUCTS * (12.0 * self.entries as f64 + 50.0 * self.rows as f64);
        iterations * if self.is_gpu { GPU_LATENCY + bytes / GPU_BANDWIDTH } else { bytes / HOST_BANDWIDTH }
    }

    /// Whether finding out what a factorisation costs is small beside so many `iterations`.
    pub fn is_worth_analysing(self, iterations: f64) -> bool {
        self.seconds_for(iterations) > 2.0 * self.entries as f64 / ANALYSING_RATE
    }

    pub fn prefers_factorising(self, cost: DirectCost, iterations: f64) -> bool {
        is_affordable(cost) && cost.flops / FACTORISING_RATE < self.seconds_for(iterations)
    }
}
