//! The `cg` app: sparse linear systems, by a Krylov method or a factorisation.

mod columns;
mod cost;
mod decision;
mod job;
mod record;
mod report;
mod system;

use std::marker::PhantomData;
use std::rc::Rc;
use std::sync::Arc;

use oxsolve_kernels::comm::OneProcess;
use oxsolve_solvers::sparse::{Criterion, Preconditioning};
use oxsolve_solvers::{Queue, Real};
use serde_json::Value;

use crate::app::{App, AppTable, Ranks, ShowFile, Solver};
use crate::config::{Entry, Precision};
use crate::formats::fields::Format;
use crate::model::cost::grown;
use crate::model::{
    Agreement, Decomposition, Footprint, Goal, HistoryKind, Input, Layout, OutputKinds, Picture, RunOptions, Summary,
    Work,
};
use crate::util::{Error, Refusal, words};
use columns::Columns;
pub use job::Table;
use job::{MatrixSource, Settings, Target};
use system::Problem;

impl AppTable for Table {
    const NAME: &str = "cg";
    const STARTER: &str = include_str!("../../../../configs/cg.toml");
    const FREE_KEYS: &[&str] = &["criterion", "tolerance", "max_iterations"];

    fn into_app<T: Real>(self, entry: &Entry) -> Result<Box<dyn App>, Refusal> {
        let settings = Settings::new(self, entry, Precision::of::<T>())?.into();
        Ok(Box::new(CgApp::<T> { settings, float: PhantomData }))
    }
}

struct CgApp<T> {
    settings: Rc<Settings>,
    float: PhantomData<T>,
}

impl<T: Real> App for CgApp<T> {
    fn layout(&self) -> Layout {
        let (rows, columns) = (self.settings.rows, self.settings.columns());
        let several = (columns > 1).then(|| {
            format!(", {columns} {}", if self.settings.matrices().len() > 1 { "matrices" } else { "right-hand sides" })
        });
        Layout {
            name: "solution",
            shape: if columns == 1 { vec![rows] } else { vec![rows, columns] },
            place: self.settings.place_of("matrix"),
            size_in_words: words::counted(rows as u64, "row") + &several.unwrap_or_default(),
            geometry: None,
            decomposition: Decomposition::Rows,
            outputs: OutputKinds {
                check_format: |file| Format::of_vectors(file).map(drop),
                picture: Some(Picture::Residuals),
                history: Some(HistoryKind::Monitored),
                checkpoints: true,
                explains_failure: true,
            },
        }
    }

    fn goal(&self) -> Goal {
        let Settings { target: Target { tolerance, .. }, max_iterations, .. } = *self.settings;
        let limit = max_iterations.saturating_mul(self.settings.columns() as u64);
        Goal { quantity: "relative_residual", quantity_in_words: "relative residual", tolerance, limit, end: None }
    }

    fn inputs(&self) -> Vec<Input> {
        let Settings { rhs, initial, near_nullspace, coordinates, .. } = &*self.settings;
        let fixed = self.settings.matrices().iter().chain(rhs).chain(near_nullspace).chain(coordinates);
        fixed.map(Input::of).chain(initial.iter().map(Input::of_start)).collect()
    }

    fn settings(&self, show: ShowFile) -> Value {
        self.settings.to_json(self.settings.named_rhs(), show)
    }

    fn definition(&self, show: ShowFile) -> Value {
        let Settings { rhs, method, preconditioner, .. } = &*self.settings;
        let mut definition = self.settings.to_json(rhs, show);
        // A choice that is left open leaves its own keys open too.
        for (key, is_open) in [
            ("restart", method.is_none()),
            ("degree", preconditioner.is_none()),
            ("block_size", preconditioner.is_none()),
        ] {
            if is_open && definition[key].is_null() {
                definition[key] = job::AUTO.into();
            }
        }
        definition
    }

    fn benchmark_settings(&self) -> Value {
        let (mut settings, target) = (self.settings(&mut |_| Value::Null), self.settings.target);
        settings["tolerance"] = target.tolerance.unwrap_or(0.0).into();
        if target.criterion == Criterion::default() {
            settings["criterion"] = Value::Null;
        }
        settings
    }

    fn footprint(&self, ranks: usize, _: &RunOptions) -> oxsolve_solvers::Result<Footprint> {
        cost::footprint::<T>(&self.settings, ranks)
    }

    fn work(&self, summary: &Summary, _: Precision) -> Work {
        cost::work(&self.settings, summary, size_of::<T>() as f64)
    }

    fn agreement(&self) -> Agreement {
        let is_local = matches!(self.settings.preconditioner, Some(Preconditioning::None | Preconditioning::Jacobi));
        Agreement::Krylov { depends_on_machine: !is_local }
    }

    fn grown(&self, factor: usize) -> Option<(&'static str, Value)> {
        let MatrixSource::Poisson(shape) = &self.settings.matrix else { return None };
        Some(("cg.matrix.poisson", grown(shape, factor).into()))
    }

    fn check(&self) -> Result<(), Error> {
        let Settings { matrix, rhs, initial, near_nullspace, coordinates, .. } = &*self.settings;
        if let MatrixSource::Poisson(_) = matrix {
            let mut vectors = rhs.iter().chain(initial).chain(near_nullspace).chain(coordinates);
            return vectors.try_for_each(|source| source.checksum(&OneProcess).map(drop));
        }
        // Only the whole matrix shows whether the method and the preconditioner take it.
        let ranks = Ranks { communicator: Arc::new(OneProcess), run: &RunOptions::default() };
        let mut problem = Problem::<T>::new(&self.settings, &Queue::cpu(None)?, &ranks)?;
        (1..self.settings.matrices().len()).try_for_each(|matrix| problem.load(matrix))
    }

    fn set_up(&self, queue: &Queue, ranks: &Ranks) -> Result<Box<dyn Solver>, Error> {
        let problem = Problem::<T>::new(&self.settings, queue, ranks)?;
        Ok(Box::new(Columns::new(problem, Goal { limit: self.settings.max_iterations, ..self.goal() })?))
    }
}
