//! Solving for one column after another, with pauses for checkpoints.

use std::ops::Range;

use oxsolve_kernels::vector::fill;
use oxsolve_kernels::{Or, Outcome};
use oxsolve_solvers::sparse::{Decision, System};
use oxsolve_solvers::{Progress, Real, Report, Stop, Values};
use serde::Deserialize;
use serde_json::json;

use super::decision;
use super::record::Record;
use super::report;
use super::system::{Problem, Reader, columns_of};
use crate::app::{OnProgress, Solver};
use crate::checkpoint::{Checkpoint, State};
use crate::model::{Goal, Position, Results};
use crate::output::{Column, Part};
use crate::util::Error;
use crate::util::memory::with_capacity;

pub struct Columns<T: Real> {
    problem: Problem<T>,
    /// Of each column.
    goal: Goal,
    records: Vec<Record>,
    /// The column that is on the device. The others' vectors are on the host.
    current: usize,
    /// The column whose matrix the preconditioner was last set up for.
    origin: usize,
    /// The columns that the system has taken ahead of their turn.
    ahead: Range<usize>,
}

fn clear_solution<T: Real>(system: &mut System<T>) -> Result<(), Error> {
    let x = system.solution_mut();
    Ok(x.queue().clone().launch(x.len(), fill(x, T::ZERO))?)
}

impl<T: Real> Columns<T> {
    pub fn new(mut problem: Problem<T>, goal: Goal) -> Result<Self, Error> {
        problem.warnings.extend(report::warnings(&problem));
        let mut columns = Self {
            records: vec![Record::default(); problem.solutions.len()],
            problem,
            goal,
            current: 0,
            origin: 0,
            ahead: 0..0,
        };
        columns.load().map(|()| columns)
    }

    fn load(&mut self) -> Result<(), Error> {
        if self.ahead.next() == Some(self.current) && self.problem.system.take_next() {
            self.problem.solutions[self.current] = vec![];
            return Ok(());
        }
        self.ahead = 0..0;
        self.problem.load(self.current)?;
        self.note_origin();
        let Problem { system, solutions, .. } = &mut self.problem;
        match std::mem::take(&mut solutions[self.current]) {
            guess if guess.is_empty() => clear_solution(system),
            guess => Ok(system.solution_mut().write(&guess)?),
        }
    }

    /// Lets the next columns share the current one's reads, if so many `iterations` are sure to finish them all.
    fn look_ahead(&mut self, iterations: u64) -> Result<(), Error> {
        let next = self.current + 1..self.current + 1 + System::<T>::AHEAD;
        let are_new = self.records.get(next.clone()).is_some_and(|next| next.iter().all(|it| it.rhs_norm.is_none()));
        let have_time = iterations / System::<T>::AHEAD as u64 >= self.goal.limit;
        // A column that has had a head start itself would soon leave the others.
        let may_share = self.ahead == (0..0) && self.problem.reader.settings.shares_reads();
        if may_share && are_new && have_time && self.problem.look_ahead(next.start)? {
            self.ahead = next;
        }
        Ok(())
    }

    fn note_origin(&mut self) {
        if !self.problem.system.decision().is_stale {
            self.origin = self.current;
        }
    }

    /// The current column if it is unfinished, and otherwise the first that is.
    fn unfinished(&self) -> Option<usize> {
        let target = self.problem.reader.settings.target;
        let is_open = |&column: &usize| self.records[column].outcome(target, self.goal.limit).is_none();
        let after = self.current..self.records.len();
        after.chain(0..self.current).find(is_open)
    }

    /// Goes on with one column, and says whether some rank wants a pause.
    fn advance(&mut self, column: usize, done: &mut u64, end: u64, progress: OnProgress) -> Result<bool, Error> {
        if column != self.current {
            let Problem { system, reader, solutions, .. } = &mut self.problem;
            let (solution, failure) = (system.solution(), |error| Error::Failed(format!("keeping x: {error}")));
            let mut kept = reader.ranks.agree(with_capacity(solution.len()).map_err(failure))?;
            kept.resize(solution.len(), T::ZERO);
            solution.read(&mut kept)?;
            solutions[self.current] = kept;
            self.current = column;
            self.load()?;
        }
        self.look_ahead(end - *done)?;
        let (record, Problem { system, reader, .. }, mut pauses) =
            (&mut self.records[column], &mut self.problem, false);
        let (allowed, before) = ((self.goal.limit - record.iterations).min(end - *done), *done);
        let report = system.run(allowed, |batch| {
            record.iterations += batch.values.len() as u64;
            *done += batch.values.len() as u64;
            progress(Progress::new(*done, batch.values)).map_break(|()| pauses = true)
        })?;
        record.note(report, system, reader.settings.target, *done - before < allowed)?;
        if !report.value.is_finite() {
            // No file can hold what is there.
            clear_solution(system)?;
        }
        self.note_origin();
        Ok(self.problem.reader.ranks.reduce::<Or>(pauses)?)
    }
}

impl<T: Real> Solver for Columns<T> {
    fn warnings(&self) -> &[String] {
        &self.problem.warnings
    }

    fn state(&mut self) -> Result<State<'_>, Error> {
        let Problem { system, reader, solutions, .. } = &mut self.problem;
        let (rows, method) = (system.own_rows(), system.state()?);
        let vectors = method.vectors.into_iter().map(|vector| Part::of_view(vector, [rows.start]));
        let decision = decision::Saved::of(method.decision, self.origin);
        let scalars =
            json!({"columns": self.records, "current": self.current, "numbers": method.numbers, "decision": decision});
        let solution = solution(solutions, self.current, Column::Device(method.solution), rows.clone());
        Ok(State::new(solution).with_vectors(&[reader.settings.rows], vectors).with_scalars(scalars))
    }

    fn restore(&mut self, saved: Checkpoint) -> Result<(), Error> {
        let misfit = || saved.refuse("is damaged: its state is not that of this job");
        let records = Vec::<Record>::deserialize(&saved.scalars["columns"]).ok();
        self.records = records.filter(|records| records.len() == self.records.len()).ok_or_else(misfit)?;
        let current = saved.scalars["current"].as_u64().map(|column| column as usize);
        self.current = current.filter(|&column| column < self.records.len()).ok_or_else(misfit)?;
        let (most, limit) = (self.records.iter().map(|record| record.iterations).max().unwrap_or(0), self.goal.limit);
        if most > limit {
            return Err(saved.refuse(&format!(
                "has a column at iteration {most}, past this job's limit of {limit}, which would have to be raised"
            )));
        }
        let (Reader { ranks, settings, .. }, rows) = (&self.problem.reader, self.problem.system.own_rows());
        let (decision, origin) = decision::read(&saved, settings).ok_or_else(misfit)?;
        let read = |array: &dyn Values| columns_of::<T>(array, rows.clone()).map(|(columns, _)| columns);
        let vectors = saved.vectors(&[settings.rows])?;
        self.problem.solutions = ranks.agree(read(&saved.solution()?).map_err(Error::Failed))?;
        if let Some(origin) = origin {
            self.problem.load(origin)?;
            self.problem.system.restore(Decision { is_stale: false, ..decision.clone() }, &[], |_, _| Ok(()))?;
        }
        self.load()?;
        self.origin = origin.unwrap_or(self.current);
        // Without all of its numbers, a method starts again from `x`.
        let numbers = Vec::<Option<f64>>::deserialize(&saved.scalars["numbers"]).map_err(|_| misfit())?;
        let numbers = numbers.into_iter().collect::<Option<Vec<_>>>().unwrap_or_default();
        Ok(self.problem.system.restore(decision, &numbers, |number, mut vector| {
            let columns = vectors.get(number).map_or(Err("a vector is missing".into()), |vector| read(vector));
            let columns = columns.map_err(|problem| oxsolve_solvers::Error::Problem { setting: "checkpoint", problem });
            Ok(vector.write(&columns?[0])?)
        })?)
    }

    fn ended(&self, _: Goal, _: Position) -> Option<Outcome> {
        let target = self.problem.reader.settings.target;
        self.unfinished().is_none().then(|| report::worst(&self.records, target, self.goal.limit).1)
    }

    fn may_pass_tolerance(&self) -> bool {
        true
    }

    fn solve(&mut self, stop: Stop, progress: OnProgress) -> Result<Report, Error> {
        let mut done: u64 = self.records.iter().map(|record| record.iterations).sum();
        let end = done.saturating_add(stop.max_iterations);
        while let Some(column) = self.unfinished().filter(|_| done < end) {
            if self.advance(column, &mut done, end, progress)? {
                break;
            }
        }
        let outcome = self.ended(self.goal, Position::default()).unwrap_or(Outcome::Cancelled);
        Ok(Report::new(outcome, done, report::largest(&self.records, |record| record.residual)))
    }

    fn results(&self, _: Report, _: f64) -> Result<Results, Error> {
        Ok(report::results(&self.problem, &self.records))
    }

    fn solution(&self) -> Result<Part<'_>, Error> {
        let Problem { system, solutions, .. } = &self.problem;
        Ok(solution(solutions, self.current, Column::Device(system.solution()), system.own_rows()))
    }
}

/// Some `rows` of the columns that are `on_host`, with the `current` one from the device.
fn solution<'a, T: Real>(
    on_host: &'a [Vec<T>],
    current: usize,
    on_device: Column<'a, T>,
    rows: Range<usize>,
) -> Part<'a> {
    let mut columns: Vec<_> = on_host.iter().map(|values| Column::Host(values)).collect();
    columns[current] = on_device;
    Part::of_columns(columns, rows)
}
