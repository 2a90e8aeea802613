//! The method and the preconditioner that a solve has come to, as a checkpoint holds them.

use oxsolve_solvers::sparse::{Approach, Decision, Method};
use serde::{Deserialize, Serialize};

use super::job::{Settings, methods, preconditioners};
use crate::checkpoint::Checkpoint;

#[derive(Default, Deserialize, Serialize)]
pub struct Saved {
    method: String,
    restart: Option<usize>,
    preconditioner: String,
    is_stronger: bool,
    reasons: Vec<String>,
    earlier_iterations: u64,
    is_singular: bool,
}

impl Saved {
    pub fn of(Decision { approach, reasons, earlier_iterations, is_singular }: Decision) -> Self {
        let (method, preconditioner) = (approach.method.name().into(), approach.preconditioner.name().into());
        let restart = if let Method::Gmres { restart } = approach.method { Some(restart) } else { None };
        Self {
            method,
            restart,
            preconditioner,
            is_stronger: approach.is_stronger,
            reasons,
            earlier_iterations,
            is_singular,
        }
    }
}

/// That of a checkpoint of the job with these `settings`. One that holds none was written with the two that it names.
pub fn read(checkpoint: &Checkpoint, settings: &Settings) -> Option<Decision> {
    let named = |key: &str| Some(checkpoint.problem.get(key)?.as_str()?.to_owned());
    let saved = match checkpoint.scalars.get("decision") {
        Some(saved) => Saved::deserialize(saved).ok()?,
        None => {
            let reasons = Vec::from_iter(settings.chooses().then(|| "the checkpoint was written with it".to_owned()));
            Saved {
                method: named("cg.method")?,
                preconditioner: named("cg.preconditioner")?,
                reasons,
                ..Saved::default()
            }
        }
    };
    let Saved { is_stronger, reasons, earlier_iterations, is_singular, .. } = saved;
    let method = methods(saved.restart.or(settings.restart)).into_iter().find(|(name, _)| *name == saved.method)?.1?;
    let known =
        settings.preconditioner.into_iter().chain(preconditioners(None).into_iter().filter_map(|(_, known)| known));
    let preconditioner = known.into_iter().find(|known| known.name() == saved.preconditioner)?;
    Some(Decision {
        approach: Approach { method, preconditioner, is_stronger },
        reasons,
        earlier_iterations,
        is_singular,
    })
}
