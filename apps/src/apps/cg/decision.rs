//! The method and the preconditioner that a solve has come to, as a checkpoint holds them.

use oxsolve_solvers::sparse::{Approach, Decision, Method, Preconditioning};
use serde::{Deserialize, Serialize};

use super::job::{Settings, methods, preconditioners};
use crate::checkpoint::Checkpoint;

#[derive(Default, Deserialize, Serialize)]
pub struct Saved {
    method: String,
    restart: Option<usize>,
    preconditioner: String,
    degree: Option<usize>,
    is_second_form: bool,
    reasons: Vec<String>,
    earlier_iterations: u64,
    is_singular: bool,
    is_proven: bool,
    /// The matrix of a list that the preconditioner was set up for, unless that is the present one.
    origin: Option<usize>,
}

impl Saved {
    /// `origin` is the matrix that the system had at the last set-up.
    pub fn of(decision: Decision, origin: usize) -> Self {
        let Decision { approach, reasons, earlier_iterations, is_singular, is_stale, is_proven } = decision;
        let Approach { method, preconditioner, is_second_form } = approach;
        Self {
            method: method.name().into(),
            restart: if let Method::Gmres { restart } = method { Some(restart) } else { None },
            preconditioner: preconditioner.name().into(),
            degree: if let Preconditioning::Chebyshev { degree } = preconditioner { Some(degree) } else { None },
            is_second_form,
            reasons,
            earlier_iterations,
            is_singular,
            is_proven,
            origin: is_stale.then_some(origin),
        }
    }
}

/// That of a checkpoint of the job with these `settings`, and its origin if it is stale. A checkpoint that holds none was
/// written with the approach that it names.
pub fn read(checkpoint: &Checkpoint, settings: &Settings) -> Option<(Decision, Option<usize>)> {
    let name = |key: &str| Some(checkpoint.problem.get(key)?.as_str()?.to_owned());
    let count = |key: &str| Some(checkpoint.problem.get(key)?.as_u64()? as usize);
    let saved = match checkpoint.scalars.get("decision") {
        Some(saved) => Saved::deserialize(saved).ok()?,
        None => Saved {
            method: name("cg.method")?,
            restart: count("cg.restart"),
            preconditioner: name("cg.preconditioner")?,
            degree: count("cg.degree"),
            ..Saved::default()
        },
    };
    let Saved { is_second_form, mut reasons, earlier_iterations, is_singular, is_proven, origin, .. } = saved;
    if reasons.is_empty() && settings.chooses() {
        reasons.push("the checkpoint was written with it".into());
    }
    let method = methods(saved.restart).into_iter().find(|(name, _)| *name == saved.method)?.1?;
    let preconditioner = preconditioners(saved.degree).into_iter().find(|(name, _)| *name == saved.preconditioner)?.1?;
    let approach = Approach { method, preconditioner, is_second_form };
    let decision =
        Decision { approach, reasons, earlier_iterations, is_singular, is_proven, is_stale: origin.is_some() };
    origin.is_none_or(|origin| origin < settings.matrices().len()).then_some((decision, origin))
}
