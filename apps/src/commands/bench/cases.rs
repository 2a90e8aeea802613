//! Each job with each combination of swept values.

use std::path::PathBuf;

use oxsolve_kernels::comm::World;
use serde_json::{Value, json};

use super::BenchArguments;
use crate::app::Job;
use crate::apps::APPS;
use crate::config::Override;
use crate::util::{Error, Refusal, words};

const MAX_CASES: usize = 10_000;

#[derive(Clone)]
pub struct Case {
    pub path: PathBuf,
    /// As `KEY=VALUE`.
    pub swept: Vec<String>,
    pub is_weak: bool,
    overrides: Vec<Override>,
    /// How many times larger than written the problem is.
    growth: usize,
}

pub fn list(arguments: &BenchArguments, ranks: usize) -> Result<Vec<Case>, Refusal> {
    let overrides = arguments.set.iter().map(|assignment| Override::set(assignment)).collect::<Result<Vec<_>, _>>()?;
    let (is_weak, growth) = (arguments.weak, if arguments.weak { ranks } else { 1 });
    let plain =
        |path: &PathBuf| Case { path: path.clone(), swept: vec![], is_weak, overrides: overrides.clone(), growth };
    let (mut cases, mut keys): (Vec<_>, _) = (arguments.jobs.iter().map(plain).collect(), vec![]);
    for sweep in &arguments.sweep {
        let refuse = |fault: &str| Refusal(format!("--sweep {}: {fault}", words::excerpt(sweep)));
        let parsed = sweep.split_once('=').and_then(|(key, list)| Some((key.trim(), items(list)?)));
        let Some((key, values)) = parsed else {
            return Err(refuse("expected a key and a list of its values, such as 'laplace.size=[[64,64],[128,128]]'"));
        };
        if ["run.backend", "run.threads"].contains(&key) {
            return Err(refuse("use --backends or --threads for this"));
        } else if keys.contains(&key) {
            return Err(refuse("the key is swept twice; put all of its values in one list"));
        } else if cases.len() * values.len() > MAX_CASES {
            return Err(refuse(&format!("that makes over {MAX_CASES} cases; sweep fewer values")));
        }
        keys.push(key);
        let with = |mut case: Case, value: &str| {
            let assignment = format!("{key}={value}");
            case.overrides.push(Override::of_option("--sweep", &assignment, key, value));
            case.swept.push(assignment);
            case
        };
        cases = cases.iter().flat_map(|case| values.iter().map(|value| with(case.clone(), value))).collect();
    }
    Ok(cases)
}

/// The text of each item of a list that has some. They need not be TOML, since a bare word is a string.
fn items(list: &str) -> Option<Vec<&str>> {
    let inner = list.trim().strip_prefix('[')?.strip_suffix(']')?;
    let (mut depth, mut quote, mut is_escaped) = (0, None, false);
    let is_separator = |character: char| {
        match (quote, character) {
            _ if is_escaped => is_escaped = false,
            (Some('"'), '\\') => is_escaped = true,
            (Some(open), _) => quote = quote.filter(|_| character != open),
            (None, '"' | '\'') => quote = Some(character),
            (None, '[' | '{') => depth += 1,
            (None, ']' | '}') => depth -= 1,
            (None, _) => return depth == 0 && character == ',',
        }
        false
    };
    let items: Vec<_> = inner.trim_end().split_terminator(is_separator).map(str::trim).collect();
    (!items.is_empty() && !items.contains(&"")).then_some(items)
}

impl Case {
    pub fn name(&self) -> String {
        [self.path.to_string_lossy().into_owned()].iter().chain(&self.swept).cloned().collect::<Vec<_>>().join(", ")
    }

    /// The job, at its grown size and with no checkpoint.
    pub fn load(&self) -> Result<Job, Refusal> {
        self.grown(Job::load(APPS, &self.path, &self.overrides)?)
    }

    /// The same on every rank. They fail together.
    pub fn load_on(&self, world: &World) -> Result<Job, Error> {
        let job = Job::load_on(APPS, &self.path, &self.overrides, world.communicator())?;
        world.communicator().agree(self.grown(job).map_err(Error::from))
    }

    /// Only a job that reads no file can grow.
    fn grown(&self, mut job: Job) -> Result<Job, Refusal> {
        if self.is_weak {
            let (grown, fault) = match job.info.inputs[..] {
                [] => (
                    job.app.grown(self.growth),
                    "this app has no rule for growing its problem; leave --weak out, and --set its size",
                ),
                _ => (None, "--weak cannot grow what a file holds; generate the problem, or leave --weak out"),
            };
            let (key, value) = grown.ok_or_else(|| job.info.layout.place.refuse(fault))?;
            let growth = Override::of_option("--weak", &format!("{key}={value}"), key, &value.to_string());
            job = Job::load(APPS, &self.path, &[&self.overrides[..], &[growth]].concat())?;
        }
        (job.info.checkpoint, job.info.output) = Default::default();
        Ok(job)
    }

    /// Identifies the problem before any growth, whatever its files are called. Saved benchmarks depend on how it is made.
    pub fn id(&self, world: &World) -> Result<String, Error> {
        let job = Job::load_on(APPS, &self.path, &self.overrides, world.communicator())?;
        let all = json!([job.definition(job.kind.timed_keys, &*world.communicator())?, job.app.benchmark_settings()]);
        Ok(format!("{:08x}", crc32fast::hash(without_nulls(all).to_string().as_bytes())))
    }
}

/// A key that a later version adds, and that is not set, must leave the id as it is.
fn without_nulls(value: Value) -> Value {
    match value {
        Value::Object(members) => {
            let set = members.into_iter().filter(|(_, value)| !value.is_null());
            set.map(|(key, value)| (key, without_nulls(value))).collect()
        }
        Value::Array(items) => items.into_iter().map(without_nulls).collect(),
        plain => plain,
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_list_is_split_outside_brackets_and_quotes() {
        let found = super::items(r#" [a, [1, 2], { x = [3], y = 4 }, "b,\"]", 'c,\', ] "#);
        assert_eq!(found.unwrap(), ["a", "[1, 2]", "{ x = [3], y = 4 }", r#""b,\"]""#, r"'c,\'"]);
        assert!(["", "1,2", "[]", "[ ]", "[1,,2]", "[1"].iter().all(|list| super::items(list).is_none()));
    }
}
