//! The job's `[laplace]` table.

use oxsolve_solvers::laplace::Problem;
use oxsolve_solvers::{Data, Schedule};
use serde_json::{Value as Json, json};

use crate::app::{Mention, Show};
use crate::error::{Refusal, lacks};
use crate::fields::{SOURCE_KEYS, Source};
use crate::job::{Entry, Key, Place, Value, read_iterations, read_shape};
use crate::precision::Precision;
use crate::words;

const EDGE_KEYS: &[Key] = &[
    Key::value("ramp"),
    Key::value("file"),
    Key::value("dataset"),
    Key::lacking("face", "edges fixed on the face"),
    Key::lacking("flux", "flux edges"),
    Key::lacking("h", "convective edges"),
    Key::lacking("ambient", "convective edges"),
];

/// The keys of the table.
pub const KEYS: &[Key] = &[
    Key::value("size"),
    Key::value("method"),
    Key::value("tolerance"),
    Key::value("max_iterations"),
    Key::value("sweeps_per_pass"),
    Key::value("resident"),
    Key::value("overlap"),
    Key::value("spacing"),
    Key::value_or_table("source", SOURCE_KEYS),
    Key::value_or_table("initial", SOURCE_KEYS),
    Key::value("conductivity"),
    Key::table(
        "boundary",
        &[
            Key::value_or_table("front", EDGE_KEYS),
            Key::value_or_table("back", EDGE_KEYS),
            Key::value_or_table("top", EDGE_KEYS),
            Key::value_or_table("bottom", EDGE_KEYS),
            Key::value_or_table("left", EDGE_KEYS),
            Key::value_or_table("right", EDGE_KEYS),
        ],
    ),
    Key::lacking("region", "regions"),
];

/// Values at a set of points.
#[derive(Debug)]
pub enum Given {
    Uniform(f64),
    File(Source),
}

impl Given {
    /// As the solver takes them.
    pub fn open(&self) -> Result<Data<'static>, Refusal> {
        Ok(match self {
            Self::Uniform(value) => (*value).into(),
            Self::File(source) => source.open()?.into(),
        })
    }
}

/// The condition on one edge.
#[derive(Debug)]
pub enum EdgeSetting {
    Fixed(Given),
    Ramp { from: f64, to: f64 },
    Insulated,
    Periodic,
}

/// What the table says, with defaults filled in.
#[derive(Debug)]
pub struct Settings {
    table: Entry,
    pub size: Vec<usize>,
    /// Absent when the job runs a fixed number of iterations.
    pub tolerance: Option<f64>,
    pub max_iterations: u64,
    /// Absent when it is to be chosen.
    pub sweeps_per_pass: Option<usize>,
    /// Whether the field stays on the device between sweeps.
    pub resident: bool,
    pub overlap: bool,
    pub spacing: Vec<f64>,
    pub source: Given,
    pub initial: Given,
    /// The low and the high edge of each axis.
    pub boundary: Vec<[EdgeSetting; 2]>,
}

impl Settings {
    /// Reads the table.
    pub fn read(table: &Entry, precision: Precision) -> Result<Self, Refusal> {
        refuse_missing_features(table)?;
        let size_entry = table.required("size", "add the interior points, as in size = [64, 48]")?;
        let lengths = size_entry.list(2..=3, "[rows, columns] or [planes, rows, columns]")?;
        let size = read_shape(size_entry, lengths, 1)?;
        let dimensions = size.len();

        let source = table.optional("source", |entry| read_given(entry, &["source"], &size, precision))?;
        let source = source.unwrap_or(Given::Uniform(0.0));
        if !matches!(source, Given::Uniform(0.0)) {
            let cure = "a job with a source must name its method, so add method = \"jacobi\"";
            table.required("method", cure)?;
        }
        let tolerance = table.optional("tolerance", |entry| {
            entry.number_where("a finite number of at least 0", |tolerance| tolerance >= 0.0)
        })?;
        let spacing = table.optional("spacing", |entry| read_spacing(entry, dimensions))?;
        let initial =
            table.optional("initial", |entry| read_given(entry, &["initial", "temperature"], &size, precision))?;
        let boundary = table.optional("boundary", |edges| read_boundary(edges, &size, precision))?;
        Ok(Self {
            table: table.clone(),
            size,
            tolerance: Some(tolerance.unwrap_or(0.01)).filter(|&tolerance| tolerance > 0.0),
            max_iterations: table.optional("max_iterations", read_iterations)?.unwrap_or(100_000),
            sweeps_per_pass: table.optional("sweeps_per_pass", read_sweeps_per_pass)?.flatten(),
            resident: table.optional("resident", Entry::flag)?.unwrap_or(true),
            overlap: table.optional("overlap", Entry::flag)?.unwrap_or(true),
            spacing: spacing.unwrap_or_else(|| vec![1.0; dimensions]),
            source,
            initial: initial.unwrap_or(Given::Uniform(0.0)),
            boundary: boundary.unwrap_or_else(|| heated_plate(dimensions)),
        })
    }

    /// See [`App::settings`](crate::app::App::settings).
    pub fn to_table(&self, show: Show) -> Json {
        let mut given = |given: &Given| match given {
            Given::Uniform(value) => json!(value),
            Given::File(source) => show(Mention::Fields(std::slice::from_ref(source))),
        };
        let names = Problem::<3>::edge_names().into_iter().skip(3 - self.size.len()).flatten();
        let edges = names.zip(self.boundary.iter().flatten()).map(|(name, edge)| {
            let value = match edge {
                EdgeSetting::Fixed(fixed) => match given(fixed) {
                    file @ Json::String(_) => json!({"file": file}),
                    other => other,
                },
                EdgeSetting::Ramp { from, to } => json!({"ramp": [from, to]}),
                EdgeSetting::Insulated => json!("insulated"),
                EdgeSetting::Periodic => json!("periodic"),
            };
            (name, value)
        });
        let boundary: Json = edges.collect();
        json!({
            "size": self.size,
            "method": "jacobi",
            "tolerance": self.tolerance.unwrap_or(0.0),
            "max_iterations": self.max_iterations,
            "sweeps_per_pass": self.sweeps_per_pass.map_or(json!("auto"), Json::from),
            "resident": self.resident,
            "overlap": self.overlap,
            "spacing": self.spacing,
            "source": given(&self.source),
            "initial": given(&self.initial),
            "boundary": boundary,
        })
    }

    /// Where `setting`, a key or an edge, was written; for a default, where the table was.
    pub fn place_of(&self, setting: &str) -> &Place {
        let entry = self.table.get(setting).or_else(|| self.table.get("boundary")?.get(setting));
        &entry.unwrap_or(&self.table).place
    }
}

/// Checks the keys of which this version takes only the default value.
fn refuse_missing_features(table: &Entry) -> Result<(), Refusal> {
    if let Some(method) = table.get("method") {
        if method.is_name("multigrid") {
            return Err(method.place.refuse(lacks("multigrid", "use \"jacobi\"")));
        }
        method.one_of(&[("jacobi", ())])?;
    }
    if let Some(conductivity) = table.get("conductivity")
        && !matches!(conductivity.value, Value::Integer(1) | Value::Float(1.0))
    {
        let cure = "for a uniform one, divide the source by it";
        return Err(conductivity.place.refuse(lacks("conductivities other than 1", cure)));
    }
    Ok(())
}

fn read_sweeps_per_pass(entry: &Entry) -> Result<Option<usize>, Refusal> {
    const MOST: usize = Schedule::MAX_SWEEPS_PER_PASS;
    let wanted = |_| entry.unknown_name(format!("\"auto\", or a whole number from 1 to {MOST}"), ["auto"]);
    (!entry.is_name("auto")).then(|| entry.count(1..=MOST).map_err(wanted)).transpose()
}

fn read_spacing(entry: &Entry, dimensions: usize) -> Result<Vec<f64>, Refusal> {
    let wanted = format!("a positive number, or a list of {dimensions}, one for each axis");
    let positive = |entry: &Entry| entry.number_where(&wanted, |spacing| spacing > 0.0);
    match entry.value {
        Value::List(_) => entry.list(dimensions..=dimensions, &wanted)?.iter().map(positive).collect(),
        _ => Ok(vec![positive(entry)?; dimensions]),
    }
}

/// `names` are those of the datasets to look for in an HDF5 file.
fn read_given(entry: &Entry, names: &[&'static str], shape: &[usize], precision: Precision) -> Result<Given, Refusal> {
    let is_file_name = entry.text().is_some_and(|text| text.trim().parse::<f64>().is_err());
    if is_file_name || SOURCE_KEYS.iter().any(|key| entry.get(key.name).is_some()) {
        return Source::read(entry, names, shape, precision).map(Given::File);
    }
    precision.number(entry, "a finite number or a file name").map(Given::Uniform)
}

fn heated_plate(dimensions: usize) -> Vec<[EdgeSetting; 2]> {
    let ends = |_| [EdgeSetting::Fixed(Given::Uniform(0.0)), EdgeSetting::Ramp { from: 0.0, to: 100.0 }];
    (0..dimensions).map(ends).collect()
}

fn read_boundary(table: &Entry, size: &[usize], precision: Precision) -> Result<Vec<[EdgeSetting; 2]>, Refusal> {
    let dimensions = size.len();
    if dimensions == 2
        && let Some(edge) = table.get("front").or(table.get("back"))
    {
        let fault = "a 2-D plate has no such edge; remove it, or give `size` three numbers";
        return Err(edge.place.refuse(fault));
    }
    let names = &Problem::<3>::edge_names()[3 - dimensions..];
    let cure =
        format!("once there is a [laplace.boundary] table, it must name {}", words::list(names.as_flattened(), "and"));
    let read_axis = |(axis, &[low_name, high_name]): (usize, &[&'static str; 2])| {
        let face = [&size[..axis], &size[axis + 1..]].concat();
        let (low, high) = (table.required(low_name, &cure)?, table.required(high_name, &cure)?);
        let edges = [read_edge(low, low_name, &face, precision)?, read_edge(high, high_name, &face, precision)?];
        let (lone, opposite) = match edges.each_ref().map(|edge| matches!(edge, EdgeSetting::Periodic)) {
            [true, false] => (low, high_name),
            [false, true] => (high, low_name),
            _ => return Ok(edges),
        };
        Err(lone.place.refuse(format_args!("periodic edges come in pairs; make `{opposite}` periodic too")))
    };
    names.iter().enumerate().map(read_axis).collect()
}

fn read_edge(entry: &Entry, name: &'static str, face: &[usize], precision: Precision) -> Result<EdgeSetting, Refusal> {
    const FORMS: &str = "a finite number, \"insulated\", \"periodic\", { ramp = [from, to] } \
                         or { file = \"edge.csv\" }";
    match (entry.get("ramp"), entry.get("file").or(entry.get("dataset"))) {
        (Some(_), Some(_)) => Err(entry.place.refuse("has both `ramp` and `file`; keep one")),
        (Some(ramp), None) => {
            let ends = ramp.list(2..=2, "[from, to]")?;
            Ok(EdgeSetting::Ramp {
                from: precision.number(&ends[0], "a finite number")?,
                to: precision.number(&ends[1], "a finite number")?,
            })
        }
        (None, Some(_)) => read_given(entry, &[name], face, precision).map(EdgeSetting::Fixed),
        _ if entry.is_name("insulated") => Ok(EdgeSetting::Insulated),
        _ if entry.is_name("periodic") => Ok(EdgeSetting::Periodic),
        _ if entry.text().is_some() => Err(entry.unknown_name(FORMS, ["insulated", "periodic"])),
        _ => Ok(EdgeSetting::Fixed(Given::Uniform(precision.number(entry, FORMS)?))),
    }
}
