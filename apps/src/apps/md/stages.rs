//! The stages of a job, each with its steps and its equations of motion. A job without any has one.

use std::ops::Range;

use oxsolve_solvers::md::{Barostat, Bath, Bounds, Coupling, Dynamics, Minimizer, Setup, Thermostat};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::job::{
    BarostatTable, BathKind, COUPLINGS, Finite, MinimizeTable, StageTable, Switchable, ThermostatTable, blame,
};
use crate::config::{Entry, NonNegative, Spanned, Value as Written, ValueOr, name_of};
use crate::util::Refusal;

/// Steps stay exact as floats.
const MAX_STEPS: u64 = 1 << 53;
/// A minimisation's defaults.
const FORCE_TOLERANCE: f64 = 1e-6;
const MIXED_FORCE_TOLERANCE: f64 = 1e-3;
const MINIMISING_STEPS: u64 = 100_000;

#[derive(Clone)]
pub struct Stage {
    pub steps: Range<u64>,
    /// If it takes no step, its time step means nothing.
    pub dynamics: Dynamics,
    /// At its first step.
    time: f64,
}

/// A stage's own table, and then `[md]`, which has what it leaves out.
#[derive(Clone, Copy)]
pub struct Tables<'a> {
    own: &'a Spanned<StageTable>,
    pub defaults: &'a Spanned<StageTable>,
}

impl<'a> Tables<'a> {
    /// Those of each of a job's `stages`.
    pub fn of(stages: &'a [Spanned<StageTable>], defaults: &'a Spanned<StageTable>) -> Vec<Self> {
        let stages = if stages.is_empty() { std::slice::from_ref(defaults) } else { stages };
        stages.iter().map(|own| Self { own, defaults }).collect()
    }

    /// The value of `key` that holds in this stage, unless that is "none" or false.
    pub fn switchable<T>(self, key: fn(&StageTable) -> &Switchable<T>) -> Option<&'a Spanned<ValueOr<T>>> {
        self.get(key).filter(|it| !it.entry.is_name("none") && !matches!(it.entry.value, Written::Bool(false)))
    }

    /// The tables of the keys that only motion in time has, which a minimisation does not take from `[md]`.
    pub fn in_time(self) -> Self {
        if self.switchable(|it| &it.minimize).is_some() { Self { defaults: self.own, ..self } } else { self }
    }

    fn get<T>(self, key: fn(&StageTable) -> &Option<T>) -> Option<&'a T> {
        key(&self.own.value).as_ref().or(key(&self.defaults.value).as_ref())
    }
}

pub fn read<T>(all: &[Tables], atoms: u64, bounds: &Bounds, setup: &Setup) -> Result<Vec<Stage>, Refusal> {
    let mut stages: Vec<Stage> = vec![];
    let tolerance = if size_of::<T>() < size_of::<f64>() { MIXED_FORCE_TOLERANCE } else { FORCE_TOLERANCE };
    for tables in all {
        let (own, first) = (&tables.own.entry, stages.last().map_or(0, |last| last.steps.end));
        let minimizer =
            tables.switchable(|it| &it.minimize).map(|table| read_minimizer(table, tolerance)).transpose()?;
        let count = match tables.get(|it| &it.steps) {
            Some(count) => count.count(0..=(MAX_STEPS.saturating_sub(first)) as usize)? as u64,
            None if minimizer.is_some() => MINIMISING_STEPS,
            None => return Err(own.missing("steps", "add some, or 0 to evaluate the start")),
        };
        let steps = first..first + count;
        let mut dynamics = match (minimizer, tables.get(|it| &it.dt)) {
            (Some(minimizer), _) => Dynamics::minimize(minimizer),
            (None, Some(dt)) => Dynamics::new(dt.0),
            (None, None) if steps.is_empty() => Dynamics::new(f64::MIN_POSITIVE),
            (None, None) => return Err(own.missing("dt", "give the time step, such as 0.005 in lj units")),
        };
        if let Some(msd) = tables.in_time().switchable(|it| &it.msd).filter(|_| minimizer.is_some()) {
            return Err(msd.refuse("a minimisation takes no time; give this to a stage of its own"));
        }
        let thermostat = tables.in_time().switchable(|it| &it.thermostat);
        dynamics.thermostat = thermostat.map(|table| read_thermostat(table, &steps)).transpose()?;
        dynamics.barostat =
            tables.in_time().switchable(|it| &it.barostat).map(|table| read_barostat(table, &steps)).transpose()?;
        dynamics.thermo_every = tables.get(|it| &it.thermo_every).map_or(dynamics.thermo_every, |every| every.0);
        let nearest = thermostat.map_or(own, |table| &table.entry);
        dynamics
            .check(atoms, bounds, setup)
            .map_err(|error| blame(error, [nearest, own, &tables.defaults.entry], &nearest.place))?;
        stages.push(Stage { steps, dynamics, time: stages.last().map_or(0.0, |last| last.time_at(first)) });
    }
    Ok(stages)
}

/// Refuses a first step under Nosé-Hoover, which only scales velocities, if the atoms have none.
pub fn check_start(table: &Entry, stages: &[Stage], is_at_rest: bool) -> Result<(), Refusal> {
    let first = stages
        .iter()
        .find(|stage| !stage.steps.is_empty() && stage.dynamics.minimizer.is_none())
        .and_then(|stage| stage.dynamics.thermostat.as_ref());
    let Some(thermostat) = first.filter(|it| is_at_rest && it.bath == Bath::NoseHoover) else { return Ok(()) };
    let cure = format!(
        "Nosé-Hoover cannot heat atoms that are at rest; give velocities = {{ temperature = {} }}, or use Langevin",
        thermostat.temperatures[0]
    );
    Err(table.get("velocities").map_or_else(|| table.missing("velocities", &cure), |given| given.place.refuse(&cure)))
}

fn read_thermostat(given: &Spanned<ValueOr<ThermostatTable>>, steps: &Range<u64>) -> Result<Thermostat, Refusal> {
    let Spanned { value: ValueOr::Table(ThermostatTable { kind, temperature, damping, seed }), entry } = given else {
        let wanted = "a table like { kind = \"nose-hoover\", temperature = 0.85, damping = 0.5 }, or \"none\"";
        return Err(given.entry.expected(wanted));
    };
    let bath = match kind.ok_or_else(|| entry.missing("kind", "add kind = \"nose-hoover\" or \"langevin\""))? {
        BathKind::NoseHoover => Bath::NoseHoover,
        BathKind::Langevin => Bath::Langevin { seed: seed.0 },
    };
    let cure = "give the time over which it acts, usually about 100 steps' worth";
    let damping = damping.ok_or_else(|| entry.missing("damping", cure))?.0;
    let temperature =
        temperature.as_ref().ok_or_else(|| entry.missing("temperature", "give one, or [from, to] for a ramp"))?;
    let [NonNegative(from), NonNegative(to)] = read_ramp(temperature)?;
    Ok(Thermostat::new(bath, from, damping).ramped_to(to, steps.clone()))
}

fn read_ramp<T: DeserializeOwned + Copy>(entry: &Entry) -> Result<[T; 2], Refusal> {
    match entry.value {
        Written::List(_) => entry.list(2..=2, "a number, or [from, to] for a ramp").and(entry.parse()),
        _ => entry.parse().map(|value| [value; 2]),
    }
}

fn read_barostat(given: &Spanned<ValueOr<BarostatTable>>, steps: &Range<u64>) -> Result<Barostat, Refusal> {
    let Spanned { value: ValueOr::Table(BarostatTable { kind, pressure, damping }), entry } = given else {
        return Err(given
            .entry
            .expected("a table like { kind = \"iso\", pressure = 2.0, damping = 5.0 }, or \"none\""));
    };
    let cure = "give the time over which it acts, usually about 1,000 steps' worth";
    let damping = damping.ok_or_else(|| entry.missing("damping", cure))?.0;
    let pressure = pressure.as_ref().ok_or_else(|| entry.missing("pressure", "give one, or [from, to] for a ramp"))?;
    let [Finite(from), Finite(to)] = read_ramp(pressure)?;
    Ok(Barostat::new(kind.as_ref().map_or(Coupling::Iso, |kind| kind.0), from, damping).ramped_to(to, steps.clone()))
}

fn read_minimizer(given: &Spanned<ValueOr<MinimizeTable>>, usual: f64) -> Result<Minimizer, Refusal> {
    let ValueOr::Table(MinimizeTable { force_tolerance, pressure }) = &given.value else {
        let refusal = |_| given.entry.expected("a table like { force_tolerance = 1e-8 }, true, or \"none\"");
        return given.entry.flag().map(|_| Minimizer::new(usual)).map_err(refusal);
    };
    let minimizer = Minimizer::new(force_tolerance.map_or(usual, |tolerance| tolerance.0));
    Ok(pressure.map_or(minimizer, |pressure| minimizer.at_pressure(pressure.0)))
}

/// Ends the stage at `index` at an earlier `step`, and brings the later ones forward.
pub fn shorten(stages: &mut [Stage], index: usize, step: u64) {
    let saved = std::mem::replace(&mut stages[index].steps.end, step) - step;
    for Stage { steps, dynamics, .. } in &mut stages[index + 1..] {
        *steps = steps.start - saved..steps.end - saved;
        dynamics.thermostat.iter_mut().for_each(|thermostat| thermostat.ramp = steps.clone());
        dynamics.barostat.iter_mut().for_each(|barostat| barostat.ramp = steps.clone());
    }
}

/// The time at a step of any stage.
pub fn time_at(stages: &[Stage], step: u64) -> f64 {
    stages.iter().find(|stage| step <= stage.steps.end).map_or(0.0, |stage| stage.time_at(step))
}

/// The thermostat of each stage that has taken any of the steps up to `step`.
pub fn past_baths(stages: &[Stage], step: u64) -> Vec<Option<Bath>> {
    begun(stages, step).map(|stage| stage.dynamics.thermostat.as_ref().map(|thermostat| thermostat.bath)).collect()
}

fn begun(stages: &[Stage], step: u64) -> impl Iterator<Item = &Stage> {
    stages.iter().filter(move |stage| stage.steps.start < step.min(stage.steps.end))
}

/// What has decided the steps up to `step`.
pub fn past(stages: &[Stage], step: u64) -> Value {
    let decisive = |stage: &Stage| {
        let (settings, ramp) = (stage.settings(), stage.is_ramped().then_some(stage.steps.end));
        let mut past = json!({"from": stage.steps.start, "dt": settings["dt"], "thermostat": settings["thermostat"], "ramp_end": ramp});
        for key in ["barostat", "minimize"].into_iter().filter(|&key| !settings[key].is_null()) {
            past[key] = settings[key].clone();
        }
        past
    };
    begun(stages, step).map(decisive).collect()
}

impl Stage {
    fn time_at(&self, step: u64) -> f64 {
        self.time + (step - self.steps.start) as f64 * self.dynamics.dt
    }

    /// Whether its temperature or pressure depends on how many steps it has.
    fn is_ramped(&self) -> bool {
        self.dynamics.thermostat.as_ref().is_some_and(|it| it.temperatures[0] != it.temperatures[1])
            || self.dynamics.barostat.as_ref().is_some_and(|it| it.pressures[0] != it.pressures[1])
    }

    pub fn settings(&self) -> Value {
        let Dynamics { dt, ref thermostat, ref barostat, minimizer, thermo_every, .. } = self.dynamics;
        let ramp = |[from, to]: [f64; 2]| if from == to { json!(from) } else { json!([from, to]) };
        let barostat = barostat.as_ref().map(|&Barostat { coupling, damping, pressures, .. }| {
            json!({"kind": name_of(coupling, &COUPLINGS), "pressure": ramp(pressures), "damping": damping})
        });
        let minimize = minimizer.map(|it| json!({"force_tolerance": it.force_tolerance, "pressure": it.pressure}));
        let thermostat = thermostat.as_ref().map(|&Thermostat { bath, damping, temperatures, .. }| {
            let (kind, seed) =
                if let Bath::Langevin { seed } = bath { ("langevin", Some(seed)) } else { ("nose-hoover", None) };
            json!({"kind": kind, "temperature": ramp(temperatures), "damping": damping, "seed": seed})
        });
        let (steps, dt) = (self.steps.end - self.steps.start, (dt > f64::MIN_POSITIVE).then_some(dt));
        json!({"steps": steps, "dt": dt, "thermostat": thermostat, "barostat": barostat, "minimize": minimize, "thermo_every": thermo_every})
    }
}
