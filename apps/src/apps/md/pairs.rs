//! The potential of each pair of types: the job's, else the file's, else mixed from Lennard-Jones pairs.

use std::collections::BTreeMap;

use oxsolve_solvers::md::files::{Coefficient, Frame};
use oxsolve_solvers::md::{PairForm, Rdf, Species, Truncation, Units};
use serde_json::{Value, json};

use super::forms::Form;
use super::job::{Mixing, PairTable, Table, read_type};
use super::system::System;
use crate::app::ShowFile;
use crate::config::{Entry, Spanned};
use crate::util::Refusal;

/// The mean that lengths are mixed by. Depths always take the geometric one.
type Mean = fn(f64, f64) -> f64;
const GEOMETRIC: Mean = |a, b| (a * b).sqrt();
const ARITHMETIC: Mean = |a, b| (a + b) / 2.0;

/// With `Option`s, as much of one as is spelt out.
#[derive(Clone, Copy, Default, PartialEq)]
struct Pair<N = f64> {
    epsilon: N,
    sigma: N,
    cutoff: N,
}

#[derive(Clone)]
pub struct Pairs {
    /// Every pair of types, the lesser first.
    all: BTreeMap<(usize, usize), Pair>,
    /// Those of another form. Of these, `all` has only the cutoff.
    others: Others,
    pub truncation: Truncation,
    pub has_tail: bool,
    pub remarks: Vec<String>,
    pub warnings: Vec<String>,
}

impl Pair {
    fn mixed(first: Self, second: Self, mean: Mean) -> Self {
        let cutoff = if first.cutoff == second.cutoff { first.cutoff } else { mean(first.cutoff, second.cutoff) };
        Self { epsilon: GEOMETRIC(first.epsilon, second.epsilon), sigma: mean(first.sigma, second.sigma), cutoff }
    }

    fn interacts(&self) -> bool {
        self.epsilon > 0.0 && self.sigma > 0.0
    }
}

impl Pairs {
    pub fn read(keys: &Table, table: &Entry, system: &System) -> Result<Self, Refusal> {
        let (species, asked) = (system.start().species(), keys.cutoff.map(|cutoff| cutoff.0));
        let (rule, mean) = match keys.mixing {
            Mixing::Geometric => ("geometric", GEOMETRIC),
            Mixing::LorentzBerthelot | Mixing::Arithmetic => ("Lorentz-Berthelot", ARITHMETIC),
        };
        let (own, mut others) = read_entries(&keys.pairs, &species, system.units, asked.is_some())?;
        let (given, cutoff) =
            (completed(&own, &mut others, &system.forces.coefficients), asked.or(system.forces.cutoff));
        let assumed =
            (species.len() == 1 && system.units == Units::Lj && !system.forces.lacks_potential).then_some(1.0);
        let (mut all, mut is_mixed) = (BTreeMap::new(), false);
        for kind in 0..species.len() {
            let like = given.get(&(kind, kind)).copied().unwrap_or_default();
            let (Some(epsilon), Some(sigma)) = (like.epsilon.or(assumed), like.sigma.or(assumed)) else {
                return Err(lacks_parameters(table, kind, like));
            };
            let missing = || table.missing("cutoff", "add one of about 2.5 sigma, or \"none\" for an open cluster");
            all.insert((kind, kind), Pair { epsilon, sigma, cutoff: like.cutoff.or(cutoff).ok_or_else(missing)? });
        }
        for (a, b) in Rdf::pairs(species.len()).filter(|(a, b)| a != b) {
            let (unlike, mixed) = (given.get(&(a, b)).copied(), Pair::mixed(all[&(a, a)], all[&(b, b)], mean));
            let cutoff = unlike.and_then(|unlike| unlike.cutoff.or(cutoff)).unwrap_or(mixed.cutoff);
            let Pair { epsilon, sigma, .. } = unlike.unwrap_or_default();
            if epsilon.and(sigma).is_none() && [a, b].iter().any(|&kind| others.contains_key(&(kind, kind))) {
                let cure = format!("only Lennard-Jones pairs are mixed; give types {} and {} their own", a + 1, b + 1);
                return Err(table
                    .get("pairs")
                    .map_or_else(|| table.missing("pairs", &cure), |pairs| pairs.place.refuse(&cure)));
            }
            is_mixed |= epsilon.and(sigma).is_none();
            let (epsilon, sigma) = (epsilon.unwrap_or(mixed.epsilon), sigma.unwrap_or(mixed.sigma));
            all.insert((a, b), Pair { epsilon, sigma, cutoff });
        }
        let (named, tail) = (keys.truncation.as_ref().map(|name| name.0), keys.tail_correction);
        // The two keys are one choice, which is the file's unless the job makes it.
        let (truncation, has_tail) = match (named, tail) {
            (None, None) => (system.forces.truncation, system.forces.has_tail),
            (None, Some(false)) => (system.forces.truncation, false),
            _ => (named.unwrap_or_default(), tail.unwrap_or(false)),
        };
        let mut pairs = Self { all, others, truncation, has_tail, remarks: vec![], warnings: vec![] };
        let has_tables = pairs.others.values().any(|form| matches!(form, Form::Table { .. }));
        if has_tables && (truncation != Truncation::Plain || has_tail) {
            let entry = table.get("truncation").or(table.get("tail_correction")).unwrap_or(table);
            return Err(entry
                .place
                .refuse("a table is used as it is; set truncation = \"plain\", with no tail correction"));
        }
        pairs.check_cutoffs(table, system, asked)?;
        pairs.remark_on_file(&own, system, asked);
        if is_mixed {
            let remark = format!("unlike pairs without parameters are mixed by the {rule} rule, which md.mixing sets");
            pairs.remarks.push(remark);
        }
        Ok(pairs)
    }

    /// A cutoff inside sigma is nearly always one that was meant in units of sigma.
    fn check_cutoffs(&self, table: &Entry, system: &System, asked: Option<f64>) -> Result<(), Refusal> {
        let inside = self.all.iter().find(|(_, pair)| pair.interacts() && pair.cutoff < pair.sigma);
        let Some((&(a, b), &Pair { sigma, cutoff, .. })) = inside else { return Ok(()) };
        let entry = table.get(if asked == Some(cutoff) { "cutoff" } else { "pairs" });
        Err(entry.map_or(&system.place, |entry| &entry.place).refuse(format_args!(
            "the cutoff {cutoff} of types {} and {} is inside their sigma, {sigma}; \
             give it as a length, such as {:.4} for {cutoff} sigma",
            a + 1,
            b + 1,
            cutoff * sigma
        )))
    }

    /// Says what is taken from the file, and warns where the job's `own` entries or cutoff seem meant to replace that.
    fn remark_on_file(&mut self, own: &Given, system: &System, asked: Option<f64>) {
        let is_used = |from_file: &&Coefficient| !own.get(&from_file.types.into()).is_some_and(Pair::is_complete);
        let used: Vec<_> = system.forces.coefficients.iter().filter(is_used).collect();
        let prevails = |from_file: &&Coefficient| {
            from_file.cutoff == Some(self.all[&from_file.types.into()].cutoff) && from_file.cutoff != asked
        };
        let overruled = asked.filter(|_| used.iter().any(prevails));
        if !used.is_empty() {
            let sequel = if overruled.is_some() { ", and their own cutoffs in place of md.cutoff" } else { "" };
            self.remarks.push(format!("using {} of the file's pair coefficients{sequel}", used.len()));
        }
        if overruled.is_some_and(|asked| self.all.values().all(|pair| pair.cutoff != asked)) {
            self.warnings
                .push("md.cutoff has no effect, as the file gives each pair its own; set those in md.pairs".into());
        }
        let is_changed = |&&Coefficient { types: [a, b], form, .. }: &&Coefficient| {
            a == b && !matches!(self.form((a, b)), Form::Formula(own) if own == form)
        };
        let changed: Vec<_> = system.forces.coefficients.iter().filter(is_changed).map(|it| it.types[0]).collect();
        let is_stale = |[a, b]: &[usize; 2]| a != b && (changed.contains(a) || changed.contains(b));
        if let Some([a, b]) = used.iter().map(|it| it.types).find(is_stale).map(|types| types.map(|kind| kind + 1)) {
            self.warnings.push(format!(
                "md.pairs changes a like pair, but types {a} and {b} keep the file's coefficients and are not mixed \
                 anew; give that pair too"
            ));
        }
    }

    /// Puts the coefficients into a file's head, but for those that a reader would find by itself. A job that
    /// continues from the file can then change the common cutoff, or the like pairs that the rest are mixed from.
    pub fn describe(&self, frame: &mut Frame) {
        let formula = |types| if let Form::Formula(form) = self.form(types) { Some(form) } else { None };
        let kind = |&types: &(usize, usize)| formula(types).map(|form| std::mem::discriminant(&form));
        if !self.all.keys().all(|types| kind(types).is_some() && kind(types) == kind(&(0, 0))) {
            frame.lacks_potential = true;
            return;
        }
        let is_common = self.all.values().map(|pair| pair.cutoff).all(|cutoff| cutoff == self.all[&(0, 0)].cutoff);
        let mixed = |a: usize, b: usize| Pair::mixed(self.all[&(a, a)], self.all[&(b, b)], GEOMETRIC);
        let are_mixed =
            self.all.iter().all(|(&(a, b), pair)| a == b || (self.others.is_empty() && *pair == mixed(a, b)));
        let coefficient = |(&(a, b), pair): (&(usize, usize), &Pair)| {
            let cutoff = Some(pair.cutoff).filter(|cutoff| cutoff.is_finite() && !is_common);
            formula((a, b)).map(|form| Coefficient::new([a, b], form, cutoff))
        };
        frame.coefficients =
            self.all.iter().filter(|((a, b), _)| a == b || !are_mixed).filter_map(coefficient).collect();
        frame.cutoff = Some(self.cutoff()).filter(|cutoff| cutoff.is_finite() && is_common);
        (frame.truncation, frame.has_tail) = (self.truncation, self.has_tail);
    }

    /// That of two types, the lesser first.
    pub fn form(&self, types: (usize, usize)) -> Form {
        let Pair { epsilon, sigma, .. } = self.all[&types];
        self.others.get(&types).cloned().unwrap_or(Form::Formula(PairForm::LennardJones { epsilon, sigma }))
    }

    /// Every pair of types, with its form and its cutoff.
    pub fn each(&self) -> impl Iterator<Item = ((usize, usize), Form, f64)> {
        self.all.iter().map(|(&types, pair)| (types, self.form(types), pair.cutoff))
    }

    /// The longest.
    pub fn cutoff(&self) -> f64 {
        self.all.values().map(|pair| pair.cutoff).fold(0.0, f64::max)
    }

    /// The least and the greatest sigma of the pairs that interact.
    pub fn sizes(&self) -> [f64; 2] {
        let sizes = self.all.values().filter(|pair| pair.interacts()).map(|pair| pair.sigma);
        let others = self.others.iter().map(|(types, form)| form.size(self.all[types].cutoff));
        let sizes = sizes.chain(others.filter(|size| size.is_finite()));
        [f64::min, f64::max].map(|pick| sizes.clone().reduce(pick).unwrap_or(1.0))
    }

    pub fn settings(&self, show: ShowFile) -> Value {
        let pair = |((a, b), form, cutoff): (_, Form, f64)| {
            let cutoff = if cutoff.is_finite() { json!(cutoff) } else { json!("none") };
            super::joined([json!({"types": [a + 1, b + 1]}), form.settings(show), json!({"cutoff": cutoff})])
        };
        let (pairs, truncation): (Value, _) = (self.each().map(pair).collect(), self.truncation.name());
        json!({"pairs": pairs, "truncation": truncation, "tail_correction": self.has_tail})
    }
}

type Given = BTreeMap<(usize, usize), Pair<Option<f64>>>;
type Others = BTreeMap<(usize, usize), Form>;

impl Pair<Option<f64>> {
    /// What stands for a pair of another form.
    fn inert(cutoff: Option<f64>) -> Self {
        Self { epsilon: Some(0.0), sigma: Some(0.0), cutoff }
    }

    fn is_complete(&self) -> bool {
        self.epsilon.and(self.sigma).is_some()
    }
}

/// The pairs that the job spells out.
fn read_entries(
    tables: &[Spanned<PairTable>],
    species: &[Species],
    units: Units,
    has_cutoff: bool,
) -> Result<(Given, Others), Refusal> {
    let (mut given, mut others) = (Given::new(), Others::new());
    for table @ Spanned { value: PairTable { types, epsilon, sigma, cutoff, .. }, .. } in tables {
        let both = types.list(2..=2, "a list of two types")?;
        let (a, b) = (read_type(&both[0], species)?, read_type(&both[1], species)?);
        let mut pair =
            Pair { epsilon: epsilon.map(|it| it.0), sigma: sigma.map(|it| it.0), cutoff: cutoff.map(|it| it.0) };
        if let Some(form) = Form::read(table, units)? {
            let end =
                if let Form::Table { table, .. } = &form { Some(table.end()).filter(|_| !has_cutoff) } else { None };
            pair = Pair::inert(pair.cutoff.or(end));
            others.insert((a.min(b), a.max(b)), form);
        }
        if given.insert((a.min(b), a.max(b)), pair).is_some() {
            return Err(types.place.refuse("this pair is given twice; remove one"));
        }
    }
    Ok((given, others))
}

/// The job's `own` entries, and the file's wherever those lack an epsilon or a sigma.
fn completed(own: &Given, others: &mut Others, from_file: &[Coefficient]) -> Given {
    let mut given = own.clone();
    for &Coefficient { types, form, cutoff, .. } in from_file {
        let pair = given.entry(types.into()).or_default();
        match form {
            _ if pair.is_complete() => {}
            PairForm::LennardJones { epsilon, sigma } => {
                *pair = Pair {
                    epsilon: pair.epsilon.or(Some(epsilon)),
                    sigma: pair.sigma.or(Some(sigma)),
                    cutoff: pair.cutoff.or(cutoff),
                };
            }
            _ if pair.epsilon.or(pair.sigma).is_none() => {
                *pair = Pair::inert(pair.cutoff.or(cutoff));
                others.insert(types.into(), Form::Formula(form));
            }
            _ => {}
        }
    }
    given
}

fn lacks_parameters(table: &Entry, kind: usize, like: Pair<Option<f64>>) -> Refusal {
    let lacking = match (like.epsilon, like.sigma) {
        (None, None) => "parameters",
        (None, _) => "epsilon",
        _ => "sigma",
    };
    let cure = format!(
        "type {0} has no {lacking}, and 1 is assumed only for a single type in lj units that has had no other potential; \
         give {{ types = [{0}, {0}], epsilon = ..., sigma = ... }}",
        kind + 1
    );
    table.get("pairs").map_or_else(|| table.missing("pairs", &cure), |pairs| pairs.place.refuse(&cure))
}
