//! The job's `[laplace]` table.

mod boundary;
mod grid;
mod readings;
mod regions;
mod time;
mod values;

use oxsolve_solvers::laplace::{Contact, Edge, Fill, Multigrid, Problem};
use oxsolve_solvers::{Real, Schedule};
use serde::{Deserialize, Serialize};
use serde_json::{Value as Json, json};

use crate::app::{FileRef, ShowFile};
use crate::config::{AutoCount, Entry, Iterations, NamedFile, NonNegative, Precision, Spanned};
use crate::formats::fields::{FieldEntry, Source};
use crate::util::{Error, Place, Refusal};
use boundary::{BoundaryTable, Edges, heated_plate, read_boundary};
use grid::{Cells, GridTable};
use readings::{ContactList, Probe, ProbeList, read_contacts, read_electrodes, read_probes};
use regions::{RegionList, RegionSetting};
use time::{Time, TimeTable};
use values::{ConductivityEntry, Open, Points, read_point};
pub use values::{ConductivitySetting, Given, lifted};

const JACOBI_KEYS: [&str; 3] = ["sweeps_per_pass", "resident", "overlap"];
const USUAL_LIMIT: u64 = 100_000;
/// A solve's error is about so many times its relative residual.
const ERROR_FOR_RESIDUAL: f64 = 100.0;

/// The table as it is written.
#[derive(Deserialize)]
#[expect(dead_code, reason = "some keys are read from the entry")]
pub struct Table {
    size: Option<Entry>,
    spacing: Option<Entry>,
    grid: Option<GridTable>,
    method: Option<Method>,
    tolerance: Option<NonNegative>,
    max_iterations: Option<Iterations>,
    #[serde(default)]
    sweeps_per_pass: AutoCount<{ Schedule::MAX_SWEEPS_PER_PASS }>,
    resident: Option<bool>,
    overlap: Option<bool>,
    source: Option<FieldEntry>,
    initial: Option<FieldEntry>,
    conductivity: Option<ConductivityEntry>,
    capacity: Option<FieldEntry>,
    labels: Option<Spanned<FieldEntry>>,
    absolute_zero: Option<Spanned<f64>>,
    gradient: Option<Entry>,
    capacitance: Option<Entry>,
    flux_file: Option<NamedFile>,
    boundary: Option<Spanned<BoundaryTable>>,
    region: Option<RegionList>,
    contact: Option<ContactList>,
    probe: Option<ProbeList>,
    time: Option<TimeTable>,
}

/// The job's `method`.
#[derive(Debug, Clone, Copy, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Method {
    Jacobi,
    Multigrid,
}

/// What the table says, with defaults filled in.
#[derive(Debug)]
pub struct Settings {
    table: Entry,
    pub cells: Cells,
    pub method: Method,
    /// Absent when the job runs a fixed number of iterations, or is in time and gives none.
    pub tolerance: Option<f64>,
    pub max_iterations: u64,
    /// Absent when it is to be chosen.
    pub sweeps_per_pass: Option<usize>,
    /// Whether the field stays on the device between sweeps.
    pub resident: bool,
    pub overlap: bool,
    pub source: Given,
    pub conductivity: ConductivitySetting,
    capacity: Option<Given>,
    labels: Option<Given>,
    pub initial: Given,
    absolute_zero: Option<f64>,
    gradient: Option<Vec<f64>>,
    pub boundary: Edges,
    pub regions: Vec<RegionSetting>,
    contacts: Vec<Contact>,
    pub probes: Vec<Probe>,
    /// The regions whose capacitances are wanted.
    pub electrodes: Vec<usize>,
    pub flux_file: Option<NamedFile>,
    pub time: Option<Time>,
}

impl Settings {
    /// Those of `table`, which was read from `entry`.
    pub fn new<T: Real>(table: Table, entry: &Entry) -> Result<Self, Refusal> {
        let (mut cells, precision) = (Cells::read(entry)?, Precision::of::<T>());
        let regions = table.region.as_ref().map_or(Ok(vec![]), |list| regions::read(list, &cells.size, precision))?;
        if cells.is_fitted() {
            let mut shapes = Problem::new([1; 3]);
            shapes.regions =
                regions.iter().map(|region| region.open(&Given::outline, &0.0.into())).collect::<Result<_, _>>()?;
            cells.fit(shapes).map_err(|error| match error {
                oxsolve_solvers::Error::Region { number, problem } => regions[number].place.refuse(problem),
                oxsolve_solvers::Error::Problem { problem, .. } => {
                    entry.get("grid").unwrap_or(entry).place.refuse(problem)
                }
                other => entry.place.refuse(other),
            })?;
        }
        let (size, axes) = (&cells.size, cells.size.len());
        let given = |entry: Option<&FieldEntry>, names, precision| {
            entry.map(|entry| Given::read(entry, names, Points { shape: size, precision })).transpose()
        };
        let mut time = table.time.as_ref().map(Time::read).transpose()?;
        let usual = time.is_none().then(Multigrid::<T, 2>::default_tolerance);
        let tolerance = table.tolerance.map(|tolerance| tolerance.0).or(usual).filter(|&tolerance| tolerance > 0.0);
        time.iter_mut().for_each(|time| time.timing.accuracy = tolerance.map(|residual| ERROR_FOR_RESIDUAL * residual));
        let fixed_steps = time.as_ref().and_then(|time| Some(time.timing.end / time.timing.step?)).unwrap_or(0.0);
        let conductivity = table.conductivity.as_ref().map(|given| ConductivitySetting::read(&given.entry, size, true));
        let boundary = table.boundary.as_ref().map(|edges| read_boundary(edges, size, precision));
        let settings = Self {
            source: given(table.source.as_ref(), &["source"], precision)?.unwrap_or(Given::Uniform(0.0)),
            conductivity: conductivity.transpose()?.unwrap_or(ConductivitySetting::Given(vec![Given::Uniform(1.0)])),
            capacity: given(table.capacity.as_ref(), &["capacity"], Precision::F64)?,
            labels: read_labels(table.labels.as_ref(), &regions, size)?,
            method: choose_method(&table, entry)?,
            tolerance,
            max_iterations: table.max_iterations.map_or(USUAL_LIMIT + fixed_steps.min(1e15) as u64, |count| count.0),
            sweeps_per_pass: table.sweeps_per_pass.0,
            resident: table.resident.unwrap_or(true),
            overlap: table.overlap.unwrap_or(true),
            initial: match given(table.initial.as_ref(), &["initial", "temperature"], precision)? {
                Some(Given::File(file)) if regions.iter().any(|region| region.fill == Fill::Void) => {
                    Given::File(file.with_gaps())
                }
                other => other.unwrap_or(Given::Uniform(0.0)),
            },
            absolute_zero: table.absolute_zero.as_ref().map(|zero| precision.admit(zero)).transpose()?,
            gradient: table.gradient.as_ref().map(|_| read_point(entry, "gradient", axes)).transpose()?,
            boundary: boundary.transpose()?.unwrap_or_else(|| heated_plate(axes)),
            contacts: table.contact.as_ref().map_or(Ok(vec![]), |list| read_contacts(list, &regions))?,
            probes: table.probe.as_ref().map_or(Ok(vec![]), |list| read_probes(list, axes))?,
            electrodes: table.capacitance.as_ref().map_or(Ok(vec![]), |list| read_electrodes(list, &regions))?,
            flux_file: table.flux_file,
            table: entry.clone(),
            cells,
            regions,
            time,
        };
        settings.check_together().map(|()| settings)
    }

    /// Refuses keys that rule each other out.
    fn check_together(&self) -> Result<(), Refusal> {
        if let Some(file) = self.flux_file.as_ref().filter(|file| !["npy", "vtr"].contains(&&*file.extension())) {
            return Err(file.refuse("unknown format; end the name with .npy, or .vtr for ParaView"));
        }
        let conflict = match self.method {
            Method::Jacobi if self.time.is_some() => Some(("time", "Jacobi finds a steady state; remove `method`")),
            _ if self.electrodes.is_empty() => None,
            Method::Jacobi => Some(("capacitance", "it needs multigrid; remove `method`")),
            _ if self.time.is_some() => {
                Some(("capacitance", "it belongs to a steady state; remove it, or [laplace.time]"))
            }
            _ => self
                .tolerance
                .is_none()
                .then_some(("capacitance", "its solves need a tolerance; remove `tolerance = 0`")),
        };
        conflict.map_or(Ok(()), |(key, problem)| Err(self.place_of(key).refuse(problem)))
    }

    /// The names of the ends of the job's axes.
    pub fn edge_names(&self) -> impl Iterator<Item = &'static str> {
        Problem::<3>::edge_names().into_iter().skip(3 - self.cells.size.len()).flatten()
    }

    /// See [`App::settings`](crate::app::App::settings).
    pub fn to_table(&self, show: ShowFile) -> Json {
        fn listed(items: impl Iterator<Item = Json>) -> Option<Vec<Json>> {
            Some(items.collect()).filter(|items: &Vec<_>| !items.is_empty())
        }
        let boundary: Json = self
            .edge_names()
            .zip(self.boundary.iter().flatten())
            .map(|(name, edge)| (name, edge.to_json(show)))
            .collect();
        let has_conductivity = !matches!(self.conductivity.given(), [Given::Uniform(1.0)]);
        let [size, spacing, grid] = self.cells.to_json();
        json!({
            "size": size,
            "method": self.method,
            "tolerance": self.tolerance.or(self.time.is_none().then_some(0.0)),
            "max_iterations": self.max_iterations,
            "sweeps_per_pass": self.sweeps_per_pass.map_or(json!("auto"), Json::from),
            "resident": self.resident,
            "overlap": self.overlap,
            "spacing": spacing,
            "grid": grid,
            "source": self.source.to_json(show),
            "conductivity": has_conductivity.then(|| self.conductivity.to_json(show)),
            "capacity": self.capacity.as_ref().map(|capacity| capacity.to_json(show)),
            "labels": self.labels.as_ref().map(|labels| labels.to_json(show)),
            "initial": self.initial.to_json(show),
            "absolute_zero": self.absolute_zero,
            "gradient": self.gradient,
            "capacitance": listed(self.electrodes.iter().map(|&number| json!(self.regions[number].name))),
            "flux_file": self.flux_file.as_ref().map(|file| show(FileRef::Output(file))),
            "boundary": boundary,
            "region": listed(self.regions.iter().map(|region| region.to_json(show))),
            "contact": listed(self.contacts.iter().map(|it| json!({"between": it.between, "resistance": it.resistance}))),
            "probe": listed(self.probes.iter().map(|probe| json!({"name": probe.name, "at": probe.at}))),
            "time": self.time.as_ref().map(|time| time.to_json(show)),
        })
    }

    /// The cells and the regions alone, with each number or file turned into data by `open`.
    pub fn geometry<const D: usize>(&self, open: Open) -> Result<Problem<'static, D>, Refusal> {
        let (mut problem, labels) = (self.cells.problem(), open(self.labels.as_ref().unwrap_or(&Given::Uniform(0.0)))?);
        problem.regions = self.regions.iter().map(|region| region.open(open, &labels)).collect::<Result<_, _>>()?;
        Ok(problem)
    }

    /// All of it, as the solver takes it.
    pub fn problem<const D: usize>(&self, open: Open) -> Result<Problem<'static, D>, Refusal> {
        let mut problem = self.geometry(open)?;
        (problem.source, problem.conductivity) = (open(&self.source)?, self.conductivity.open(open)?);
        (problem.initial, problem.capacity) = (open(&self.initial)?, self.capacity.as_ref().map(open).transpose()?);
        let edges = self.boundary.iter().map(|[low, high]| Ok([low.open(open)?, high.open(open)?]));
        problem.edges = lifted(&edges.collect::<Result<Vec<_>, Refusal>>()?, [Edge::Insulated, Edge::Insulated]);
        problem.gradient = lifted(self.gradient.as_deref().unwrap_or_default(), 0.0);
        problem.probes = self.probes.iter().map(|probe| lifted(&probe.at, 0.5)).collect();
        (problem.contacts, problem.absolute_zero) = (self.contacts.clone(), self.absolute_zero);
        Ok(problem)
    }

    /// Every file but that of the starting field.
    pub fn defining_files(&self) -> impl Iterator<Item = &Source> {
        let edges = self.boundary.as_flattened().iter().flat_map(|edge| edge.files());
        let fields =
            [&self.source].into_iter().chain(self.conductivity.given()).chain(&self.capacity).chain(&self.labels);
        edges.chain(fields.chain(self.regions.iter().filter_map(RegionSetting::mask)).filter_map(Given::file))
    }

    /// Where `setting`, a key or an edge, was written; for a default, where the table was.
    pub fn place_of(&self, setting: &str) -> &Place {
        let entry = self.table.get(setting).or_else(|| self.table.get("boundary")?.get(setting));
        let grid = self.table.get("grid").filter(|_| ["size", "spacing"].contains(&setting));
        &entry.or(grid).unwrap_or(&self.table).place
    }

    /// Points the solver's complaint at the key that caused it.
    pub fn blame(&self, error: oxsolve_solvers::Error) -> Error {
        use oxsolve_solvers::Error::{Probe, Problem, Region};
        let setting = match error {
            Region { number, problem } => {
                let RegionSetting { name, place, .. } = &self.regions[number];
                let name = name.as_ref().map(|name| format!("{name:?}: ")).unwrap_or_default();
                return place.refuse(name + &problem).into();
            }
            Probe { number, problem } => return self.probes[number].place.refuse(problem).into(),
            Problem { setting: key @ ("capacity" | "initial"), problem } if self.table.get(key).is_none() => {
                return self.table.missing(key, problem).into();
            }
            Problem { setting, .. } => setting,
            _ => "size",
        };
        Error::before_solving(error, self.place_of(setting))
    }
}

fn read_labels(
    entry: Option<&Spanned<FieldEntry>>,
    regions: &[RegionSetting],
    size: &[usize],
) -> Result<Option<Given>, Refusal> {
    match (entry, regions.iter().find(|region| region.has_label())) {
        (Some(file), Some(_)) => Ok(Some(Given::File(Source::read(&file.value, &["labels"], size, Precision::F64)?))),
        (Some(file), None) => Err(file.refuse("no region has a `label`; give each material one, or remove this")),
        (None, Some(region)) => {
            Err(region.place.refuse("has a `label`, but there is no image; name it in laplace.labels"))
        }
        (None, None) => Ok(None),
    }
}

/// Jacobi can stop far from the steady state, so a job gets it only by asking, and must say when it is to stop.
fn choose_method(&Table { method, tolerance, .. }: &Table, table: &Entry) -> Result<Method, Refusal> {
    if method == Some(Method::Jacobi) && tolerance.is_none() {
        let cure = "Jacobi stops when a sweep changes little, which may be far from the steady state; add the change to \
                    stop at, as in tolerance = 0.01, or remove `method` to have multigrid find the steady state";
        return Err(table.missing("tolerance", cure));
    }
    match JACOBI_KEYS.into_iter().find_map(|key| table.get(key)) {
        Some(entry) if method.is_none() => Err(entry.place.refuse(
            "this concerns Jacobi sweeps, and the default method is multigrid; remove it, or add method = \"jacobi\" and a `tolerance`",
        )),
        _ => Ok(method.unwrap_or(Method::Multigrid)),
    }
}
