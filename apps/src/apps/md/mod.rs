//! The `md` app: molecular dynamics of liquids, metals and polymers.

mod bonded;
mod forces;
mod forms;
mod job;
mod journal;
mod metal;
mod minima;
mod pairs;
mod results;
mod run;
mod saving;
mod solver;
mod stages;
mod surplus;
mod surroundings;
mod system;
mod tracks;
mod trajectory;
mod types;
mod writing;

use std::cell::RefCell;
use std::marker::PhantomData;
use std::rc::Rc;
use std::sync::Arc;

use oxsolve_kernels::comm::{Communicator, OneProcess};
use oxsolve_kernels::{Bytes, Queue, Real};
use oxsolve_solvers::md::{Method, Plan, Rdf, Setup, Velocities, files};
use serde_json::{Value, json};

use crate::app::{App, AppTable, Ranks, ShowFile, Solver};
use crate::config::{Entry, NamedFile, Precision, Spanned};
use crate::formats::Surplus;
use crate::model::{
    Agreement, Decomposition, Footprint, Goal, HistoryKind, Input, Layout, OutputKinds, Picture, RunOptions, Summary,
    Work, cost,
};
use crate::util::{Error, Place, Refusal, words};
use forces::Forces;
pub use job::Table;
use job::{PairSearch, StageTable, blame};
use journal::Row;
use metal::Metal;
use results::MOST_ROWS;
use stages::{Stage, Tables};
use system::System;
use tracks::{Context, Track, TrackKind};

/// In units of the greatest atom. Beads that only repel have few neighbours, so their lists are worth keeping longer.
/// A metal's pairs are dear, and are visited twice.
const DEFAULT_SKIN: f64 = 0.3;
const SKIN_OF_CHAINS: f64 = 0.8;
const SKIN_OF_METALS: f64 = 0.25;
/// A job with more rows or samples than this is meant to be ended by a time limit, and must not be refused for them.
const MOST_FORESEEN: u64 = 10_000_000;
/// The job, the run and a sample's sums each hold an RDF's counts.
const COPIES_OF_AN_RDF: u64 = 5;

impl AppTable for Table {
    const NAME: &str = "md";
    const STARTER: &str = include_str!("../../../../configs/md.toml");
    const FREE_KEYS: &[&str] = &["atom_style", "frame", "box", "species", "skin", "ghost_range"];
    const TIMED_KEYS: &[&str] = &["skin"];
    const LOWER_PRECISION: &str = "mixed";

    fn into_app<T: Real>(self, entry: &Entry) -> Result<Box<dyn App>, Refusal> {
        self.into_app_on::<T>(entry, &(Arc::new(OneProcess) as _))
    }

    fn into_app_on<T: Real>(self, entry: &Entry, ranks: &Arc<dyn Communicator>) -> Result<Box<dyn App>, Refusal> {
        Ok(Box::new(MdApp::<T>::new(&self, entry, ranks)?))
    }
}

/// What a job does with its atoms.
#[derive(Clone)]
struct Protocol {
    setup: Setup,
    forces: Forces,
    stages: Vec<Stage>,
    tracks: Vec<Track>,
    /// For the plot of a job that samples none.
    default_rdf: Option<Rdf>,
    remarks: Vec<String>,
    /// Why the job cannot take its first step. A checkpoint may still be beyond that.
    false_start: Option<String>,
}

impl Protocol {
    fn steps(&self) -> u64 {
        self.stages.last().map_or(0, |last| last.steps.end)
    }

    /// Refuses to start at `step`, if that would go wrong.
    fn check_start(&self, step: u64) -> Result<(), Refusal> {
        self.false_start.clone().filter(|_| step == 0).map_or(Ok(()), |message| Err(Refusal(message)))
    }
}

struct MdApp<T> {
    /// Its atoms are freed by the set-up.
    system: RefCell<System>,
    input: Option<NamedFile>,
    groups_place: Place,
    protocol: Rc<Protocol>,
    warnings: Vec<String>,
    float: PhantomData<T>,
}

fn choose_method(keys: &Table, forces: &Forces) -> Method {
    if !keys.forces.map_or(forces.cutoff().is_finite(), |search| search == PairSearch::NeighborList) {
        return Method::AllPairs;
    }
    let size = forces.sizes()[1];
    let are_chains = !forces.bonded.bonds.is_empty() && forces.cutoff() < 1.5 * size;
    let usual = if forces.is_metal() { SKIN_OF_METALS } else { DEFAULT_SKIN };
    let skin = keys.skin.map_or(size * if are_chains { SKIN_OF_CHAINS } else { usual }, |skin| skin.0);
    Method::Lists { skin, interval: keys.rebuild.as_ref().and_then(|interval| interval.0) }
}

impl<T: Real> MdApp<T> {
    /// The job with these `keys`, which were read from `table`.
    fn new(keys: &Table, table: &Entry, ranks: &Arc<dyn Communicator>) -> Result<Self, Refusal> {
        let metal = Metal::read(keys, table);
        let (readers, metal) = (system::readers(keys, &metal, ranks), metal?);
        let system = System::read(keys, table, metal.as_ref(), readers)?;
        let (forces, start, mut setup) = (Forces::read(keys, table, &system, metal)?, system.start(), Setup::default());
        (setup.units, setup.method, setup.atom_size) = (system.units, choose_method(keys, &forces), forces.sizes()[0]);
        setup.ghost_range = keys.ghost_range.map_or(0.0, |range| range.0);
        let groups = (1..).zip(&keys.groups).map(|(number, group)| surroundings::read_group(number, group, start));
        setup.groups = groups.collect::<Result<_, _>>()?;
        setup.velocities = keys.velocities.as_ref().map(|given| Velocities::new(given.temperature.0, given.seed.0));
        forces.field::<T>().check(start, &setup).map_err(|error| {
            let Refusal(message) = blame(error, [table], &system.place);
            let reading = system.file().map(|file| format!(" (reading {})", file.path.display()));
            Refusal(message + &reading.unwrap_or_default())
        })?;

        let defaults: Spanned<StageTable> = table.parse()?;
        let tables = Tables::of(&keys.stages, &defaults);
        let stages = stages::read::<T>(&tables, system.count, &start.bounds(), &setup)?;
        let tracks = tracks::read(&Context { tables: &tables, stages: &stages, start, cutoff: forces.cutoff() })?;
        let range = |track: &Track| if let TrackKind::Rdf(rdf) = &track.kind { rdf.range } else { 0.0 };
        setup.rdf_range = tracks.iter().map(range).fold(0.0, f64::max);
        let default_rdf = tracks::default_rdf(start, forces.cutoff()).ok();
        let is_at_rest = setup.velocities.map_or(system.is_at_rest, |given| given.temperature == 0.0);
        let false_start = stages::check_start(table, &stages, is_at_rest).err().map(|Refusal(message)| message);
        let (remarks, mut warnings) = ([&system.remarks[..], &forces.remarks].concat(), forces.warnings.clone());
        let idle = setup.groups.iter().filter(|group| !group.is_frozen && group.force == [0.0; 3]);
        warnings.extend(
            idle.map(|group| format!("the group {:?} has no effect, as it is neither frozen nor pushed", group.name)),
        );
        let all_have_steps = !keys.stages.is_empty() && keys.stages.iter().all(|stage| stage.value.steps.is_some());
        if defaults.value.steps.is_some() && all_have_steps {
            warnings.push("every stage has its own steps, so md.steps has no effect".into());
        }
        let protocol = Rc::new(Protocol { setup, forces, stages, tracks, default_rdf, remarks, false_start });
        let groups_place = table.get("group").unwrap_or(table).place.clone();
        Ok(Self {
            input: system.file().cloned(),
            groups_place,
            system: system.into(),
            protocol,
            warnings,
            float: PhantomData,
        })
    }

    fn setup(&self, run: &RunOptions) -> Setup {
        let mut setup = self.protocol.setup.clone();
        (setup.partition, setup.gpu_aware) = (run.ranks_per_axis(), run.gpu_aware_mpi.is_some());
        setup
    }

    fn blame(&self, error: oxsolve_solvers::Error) -> Error {
        match (error, &self.input) {
            (oxsolve_solvers::Error::Problem { setting: "group", problem }, _) => {
                self.groups_place.refuse(problem).into()
            }
            (oxsolve_solvers::Error::Problem { problem, .. }, Some(file)) => file.refuse(problem).into(),
            (error, _) => Error::before_solving(error, &self.system.borrow().place),
        }
    }

    /// All keys but those that a stage can have.
    fn common_settings(&self, show: ShowFile) -> Value {
        let Setup { units, method, velocities, ghost_range, ref groups, .. } = self.protocol.setup;
        let velocities =
            velocities.map(|Velocities { temperature, seed, .. }| json!({"temperature": temperature, "seed": seed}));
        let method = match method {
            Method::Lists { skin, interval } => {
                json!({"forces": "neighbor-list", "skin": skin, "rebuild": interval.map_or(json!("exact"), Value::from)})
            }
            _ => json!({"forces": "all-pairs"}),
        };
        let own = json!({"units": units.name(), "velocities": velocities, "ghost_range": (ghost_range > 0.0).then_some(ghost_range)});
        let groups = without_empty([("group", groups.iter().map(surroundings::group_settings).collect())]);
        joined([self.system.borrow().settings(show), own, self.protocol.forces.settings(show), groups, method])
    }
}

fn joined<const N: usize>(tables: [Value; N]) -> Value {
    Value::Object(tables.iter().filter_map(Value::as_object).flat_map(Clone::clone).collect())
}

/// A table of those lists that have any item.
fn without_empty<const N: usize>(lists: [(&str, Vec<Value>); N]) -> Value {
    lists.into_iter().filter(|(_, items)| !items.is_empty()).collect()
}

impl<T: Real> App for MdApp<T> {
    fn layout(&self) -> Layout {
        let system = self.system.borrow();
        Layout {
            name: saving::ATOMS,
            shape: vec![system.count as usize, saving::COLUMNS],
            place: system.place.clone(),
            size_in_words: words::counted(system.count, "atom"),
            geometry: None,
            decomposition: Decomposition::Subdomains,
            outputs: OutputKinds {
                check_format: |file| writing::format_of(file).map(drop),
                picture: Some(Picture::Own),
                history: Some(HistoryKind::Own),
                checkpoints: true,
                explains_failure: true,
            },
        }
    }

    fn goal(&self) -> Goal {
        Goal {
            quantity: "temp",
            quantity_in_words: "the temperature",
            tolerance: None,
            limit: self.protocol.steps(),
            end: None,
        }
    }

    fn inputs(&self) -> Vec<Input> {
        // The other frames of an XYZ file would be lost.
        let is_one_state = |file: &NamedFile| files::Format::of(&file.path) == Some(files::Format::Data);
        let surplus: fn(&NamedFile) -> Surplus = |file| Surplus::of_text(file, surplus::of_data);
        let atoms = self.input.clone().map(|file| Input {
            surplus: is_one_state(&file).then_some(surplus),
            file,
            source: None,
        });
        let potentials =
            self.protocol.forces.files().into_iter().map(|file| Input { file, source: None, surplus: None });
        atoms.into_iter().chain(potentials).collect()
    }

    fn settings(&self, show: ShowFile) -> Value {
        let Protocol { stages, tracks, .. } = &*self.protocol;
        let mut stages: Vec<_> = stages.iter().map(Stage::settings).collect();
        for (at, stage) in stages.iter_mut().enumerate() {
            for track in tracks {
                track.settings(at, show).into_iter().for_each(|table| stage[track.key] = table);
            }
        }
        let stages = if stages.len() == 1 { stages.remove(0) } else { json!({"stage": stages}) };
        joined([self.common_settings(show), stages])
    }

    /// A checkpoint compares the stages by itself, since those that have not begun may change.
    fn definition(&self, show: ShowFile) -> Value {
        let dimension = Some(self.system.borrow().start().bounds().dimension).filter(|&dimension| dimension != 3);
        joined([
            self.common_settings(show),
            json!({"elements": self.protocol.forces.elements(), "dimension": dimension}),
        ])
    }

    fn further_outputs(&self) -> Vec<NamedFile> {
        self.protocol.tracks.iter().map(|track| track.file.clone()).collect()
    }

    fn footprint(&self, ranks: usize, run: &RunOptions) -> oxsolve_solvers::Result<Footprint> {
        let system = self.system.borrow();
        let plan = self.protocol.forces.field::<T>().plan(system.start(), &self.setup(run), ranks)?;
        let host_bytes = Bytes(plan.host_bytes().0 + bytes_beside_solver(&system, &self.protocol));
        let (points, ranks) = (vec![(system.count as usize).div_ceil(ranks)], plan.partition().to_vec());
        Ok(Footprint { ranks, points, bytes: plan.bytes(), host_bytes, staging_bytes: Bytes(0) })
    }

    fn work(&self, summary: &Summary, _: Precision) -> Work {
        let atom_steps = self.system.borrow().count as f64 * summary.iterations as f64;
        // Each atom's position, velocity and force are read and written.
        Work::new("M atom-steps/s", atom_steps / 1e6, atom_steps * 6.0 * size_of::<[f64; 3]>() as f64)
    }

    fn agreement(&self) -> Agreement {
        Agreement::Trajectory
    }

    fn grown(&self, factor: usize) -> Option<(&'static str, Value)> {
        Some(("md.lattice.cells", cost::grown(&self.system.borrow().cells()?, factor).into()))
    }

    fn check(&self) -> Result<(), Error> {
        self.protocol.check_start(0)?;
        Plan::check_atoms(self.system.borrow().start(), &self.protocol.setup).map_err(|error| self.blame(error))
    }

    fn set_up(&self, queue: &Queue, ranks: &Ranks) -> Result<Box<dyn Solver>, Error> {
        let (field, setup) = (self.protocol.forces.field::<T>(), self.setup(ranks.run));
        let ranks = ranks.communicator.clone();
        let simulation = field.simulation(queue, self.system.borrow().start(), &setup, ranks.clone());
        self.system.borrow_mut().release();
        let mut run = run::Run::new(simulation.map_err(|error| self.blame(error))?, self.protocol.clone(), ranks);
        run.warnings.extend_from_slice(&self.warnings);
        Ok(Box::new(run))
    }
}

/// The host's memory that a job takes beside its solver's, on rank zero, at the end.
fn bytes_beside_solver(system: &System, protocol: &Protocol) -> u128 {
    let rows = protocol.stages.iter().map(|stage| (stage.steps.end - stage.steps.start) / stage.dynamics.thermo_every);
    let (rows, types) = (rows.sum::<u64>().min(MOST_FORESEEN), system.start().species().len() as u64);
    let numbers = protocol.tracks.iter().map(|track: &Track| match &track.kind {
        TrackKind::Frames { .. } => 0,
        TrackKind::Rdf(rdf) => COPIES_OF_AN_RDF * rdf.counts.len() as u64,
        TrackKind::Msd => track.samples().min(MOST_FORESEEN / types) * (2 + types),
    });
    let bytes = |count: u64, each: usize| u128::from(count) * each as u128;
    bytes(rows + rows.min(MOST_ROWS as u64), size_of::<Row>()) + bytes(numbers.sum(), size_of::<f64>())
}
