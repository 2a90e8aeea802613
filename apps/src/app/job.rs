//! Loading a job, and comparing it with that of a checkpoint, a benchmark or another rank.

use std::path::Path;
use std::sync::Arc;

use oxsolve_kernels::comm::{Communicator, OneProcess};
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::{App, AppKind, FileRef};
use crate::config::{self, Entry, Key, Override, Precision, Spanned, check_keys, keys_of, name_of};
use crate::formats::fields::require_same_copies;
use crate::model::{CheckpointTable, JobInfo, OutputTable, RunOptions, RunTable, absolute};
use crate::util::{Error, Refusal, words};

/// The keys that every job has beside its app's table.
#[derive(Deserialize)]
struct SharedKeys {
    #[expect(dead_code, reason = "it is read before the rest, since it decides which keys there are")]
    app: Entry,
    precision: Option<Entry>,
    #[serde(default)]
    run: RunTable,
    #[serde(default)]
    output: OutputTable,
    checkpoint: Option<Spanned<CheckpointTable>>,
}

/// A job whose every key has been checked. Of its fields and matrices, at most the sizes have been read.
pub struct Job {
    pub info: JobInfo,
    pub app: Box<dyn App>,
    pub kind: &'static AppKind,
    /// The app's table, as it was written.
    table: Entry,
    /// The ranks that read the app together.
    readers: Arc<dyn Communicator>,
}

/// A job as it was written, with no key that it cannot have.
struct Written {
    kind: &'static AppKind,
    shared: SharedKeys,
    precision: Precision,
    precision_name: &'static str,
    /// The app's.
    table: Entry,
}

impl Written {
    fn read(apps: &'static [AppKind], path: &Path, overrides: &[Override]) -> Result<Self, Refusal> {
        let root = config::load(path, overrides)?;
        let kind = check_tables(apps, &root)?;
        let shared: SharedKeys = root.parse()?;
        let precisions = [(kind.lower_precision, Precision::F32), ("f64", Precision::F64)];
        let precision =
            shared.precision.as_ref().map_or(Ok(kind.default_precision), |entry| entry.one_of(&precisions))?;
        let table = root.get(kind.name).cloned().ok_or_else(|| {
            let first = (kind.keys)().first().map_or("", |key| key.name);
            root.missing(kind.name, format_args!("add a [{}] table with a `{first}`", kind.name))
        })?;
        Ok(Self { kind, shared, precision, precision_name: name_of(precision, &precisions), table })
    }
}

impl Job {
    /// Reads the job at `path` for one of `apps`, with `overrides` applied in order.
    pub fn load(apps: &'static [AppKind], path: &Path, overrides: &[Override]) -> Result<Self, Refusal> {
        Self::new(path, Written::read(apps, path, overrides)?, Arc::new(OneProcess))
    }

    /// The same on every rank. They fail together.
    pub fn load_on(
        apps: &'static [AppKind],
        path: &Path,
        overrides: &[Override],
        ranks: Arc<dyn Communicator>,
    ) -> Result<Self, Error> {
        let written = ranks.agree(Written::read(apps, path, overrides).map_err(Error::from))?;
        let tables = ranks.gather(crc32fast::hash((written.table.spelled_out() + written.kind.name).as_bytes()))?;
        // Ranks with different tables might take different steps as they read, and wait for each other for ever.
        let readers = if tables.iter().all(|&table| table == tables[0]) { ranks.clone() } else { Arc::new(OneProcess) };
        ranks.agree(Self::new(path, written, readers).map_err(Error::from))
    }

    fn new(path: &Path, written: Written, readers: Arc<dyn Communicator>) -> Result<Self, Refusal> {
        let Written { kind, shared: SharedKeys { run, mut output, checkpoint, .. }, precision, precision_name, table } =
            written;
        let app = (kind.read)(&table, precision, &readers)?;

        let layout = app.layout();
        let run = RunOptions::new(run, &layout)?;
        output.resolve(&layout)?;
        let settings = app.settings(&mut |file| match file {
            FileRef::Fields(sources) => match &sources[0].dataset {
                Some(dataset) => json!({"file": absolute(&sources[0].file), "dataset": dataset}),
                None => absolute(&sources[0].file),
            },
            FileRef::Read(file, _) | FileRef::Output(file) => absolute(file),
        });
        let info = JobInfo {
            path: path.to_owned(),
            app: kind.name,
            free_keys: kind.free_keys,
            precision,
            precision_name,
            checkpoint: checkpoint.map(|table| table.checked(&layout)).transpose()?,
            layout,
            goal: app.goal(),
            inputs: app.inputs(),
            further_outputs: app.further_outputs(),
            run,
            output,
            settings,
            signature: crc32fast::hash(app.settings(&mut |_| "a file".into()).to_string().as_bytes()),
        };
        Ok(Self { info, app, kind, table, readers })
    }

    /// Reads the app again, since each can be set up only once. Every rank calls it.
    pub fn read_app(&self) -> Result<Box<dyn App>, Refusal> {
        (self.kind.read)(&self.table, self.info.precision, &self.readers)
    }
}

/// The one of `apps` that `name` names.
pub fn find_app(apps: &'static [AppKind], name: &Entry) -> Result<&'static AppKind, Refusal> {
    name.one_of(&apps.iter().map(|app| (app.name, app)).collect::<Vec<_>>())
}

/// Finds the job's app, and refuses any key that such a job cannot have.
fn check_tables(apps: &'static [AppKind], root: &Entry) -> Result<&'static AppKind, Refusal> {
    let kind = root.get("app").map(|name| find_app(apps, name)).transpose()?;
    let mut schema = keys_of::<SharedKeys>();
    for app in apps {
        match (kind.filter(|kind| kind.name != app.name), root.get(app.name)) {
            (None, _) => schema.push(Key::table(app.name, (app.keys)())),
            (Some(kind), Some(table)) => {
                let fault = format!("a {} job has no use for this table; remove it, or change `app`", kind.name);
                return Err(table.place.refuse(fault));
            }
            (Some(_), None) => {}
        }
    }
    // Before `app` is missed, because it may be there under a wrong name or table.
    check_keys(root, &schema)?;
    kind.ok_or_else(|| {
        let lines = apps.iter().map(|app| format!("app = \"{}\"", app.name));
        root.missing("app", format_args!("start the job with {}", words::list(lines, "or")))
    })
}

impl Job {
    /// What decides every iterate, by dotted key. A file stands as the checksum of its values, which this reads.
    /// Of the app's free keys it has only `keys`.
    pub fn definition(&self, keys: &[&str], ranks: &dyn Communicator) -> Result<Map<String, Value>, Error> {
        let is_kept = |name: &str| keys.contains(&name) || !self.info.free_keys.contains(&name);
        let mut outcome = Ok(());
        let settings = self.app.definition(&mut |file| {
            let mut checksums = vec![];
            match file {
                FileRef::Fields(sources) if outcome.is_ok() => {
                    outcome =
                        sources.iter().try_for_each(|source| source.checksum(ranks).map(|crc| checksums.push(crc)));
                }
                FileRef::Read(_, crc) => checksums.push(crc),
                _ => {}
            }
            let checksums: Vec<_> = checksums.iter().map(|crc| format!("{crc:08x}")).collect();
            format!("values with CRC-32 {}", checksums.join(" ")).into()
        });
        let mut definition = Map::new();
        definition.insert("app".into(), self.info.app.into());
        definition.insert("precision".into(), self.info.precision_name.into());
        for (name, value) in settings.as_object().into_iter().flatten().filter(|(name, _)| is_kept(name)) {
            let key = format!("{}.{name}", self.info.app);
            match value.as_object() {
                Some(table) => definition.extend(table.iter().map(|(name, it)| (format!("{key}.{name}"), it.clone()))),
                None => _ = definition.insert(key, value.clone()),
            }
        }
        outcome.map(|()| definition)
    }

    /// Refuses ranks that would take different steps, and so wait for each other for ever, or that see different copies
    /// of an input. They may differ in their backends and in the paths to their files. `options` are those of the command line.
    pub fn require_same_on(&self, ranks: &dyn Communicator, options: Value) -> Result<(), Error> {
        let outline = json!([
            options,
            self.info.precision_name,
            self.info.signature,
            self.info.run.partition.as_ref().map(|(counts, _)| counts),
            self.info.checkpoint.as_ref().map(|checkpoint| checkpoint.every()),
        ]);
        let all = ranks.gather(crc32fast::hash(outline.to_string().as_bytes()))?;
        if let Some(rank) = all.iter().position(|&theirs| theirs != all[0]) {
            let refusal = format!("ranks 0 and {rank} have different jobs; give every rank the same file and options");
            return Err(Refusal(refusal).into());
        }
        let mut inputs = self.info.inputs.iter().filter(|_| ranks.size() > 1);
        inputs.try_for_each(|input| require_same_copies(&input.file, input.source.as_ref(), ranks))
    }
}
