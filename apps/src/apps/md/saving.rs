//! What a checkpoint holds of a run.

use std::collections::BTreeMap;
use std::ops::{Range, RangeInclusive};

use ndarray::{Array1, ArrayD, Axis, CowArray, Ix1, Ix2, aview1, aview2};
use oxsolve_solvers::md::{Baseline, Bath, Bounds, Minimizer, Moment, Piston, Record, Search};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::{Value, json};

use super::journal::{BASIC, NAMES, VOLUME};
use super::minima::Minimum;
use super::run::{Run, Samples};
use super::stages;
use super::trajectory::SyncPoint;
use crate::checkpoint::{Checkpoint, State};
use crate::config::Precision;
use crate::model::inline;
use crate::output::Stream;
use crate::util::Error;

/// The dataset with a row of [`COLUMNS`] for each atom.
pub const ATOMS: &str = "atoms";
pub const COLUMNS: usize = 17;
const THERMO: &str = "history/thermo";
/// The columns from the volume on, which an older checkpoint lacks.
const MORE_THERMO: &str = "history/more_thermo";
const BLOCK_ROWS: usize = 1 << 16;

/// The checkpoint's `state`. Those with a default are not in every version, and may hold numbers that JSON cannot.
#[derive(Deserialize, Serialize)]
struct Scalars {
    built_at: u64,
    builds: (u64, u64),
    is_unsafe: bool,
    chain: [f64; 3],
    stages: Value,
    origin: u64,
    tracks: Value,
    #[serde(default, deserialize_with = "or_default")]
    baseline: Option<SavedBaseline>,
    #[serde(default, deserialize_with = "or_default")]
    drifts: BTreeMap<u64, f64>,
    #[serde(default, deserialize_with = "or_default")]
    stage_drift: Option<(f64, u64)>,
    #[serde(default)]
    kinetic_tensor: Option<[f64; 6]>,
    /// The corners and the tilts of the box that the atoms' places are in, unless that is the first.
    #[serde(default)]
    bounds: Option<[[f64; 3]; 3]>,
    #[serde(default, with = "SavedPiston")]
    piston: Piston,
    #[serde(default)]
    minimization: Option<SavedMinimization>,
    #[serde(default)]
    minima: Vec<Minimum>,
}

#[derive(Deserialize, Serialize)]
#[serde(remote = "Piston")]
struct SavedPiston {
    stretch: [f64; 3],
    rates: [f64; 3],
    chain: [f64; 3],
    heat: f64,
}

#[derive(Deserialize, Serialize)]
struct SavedMinimization {
    force_tolerance: f64,
    pressure: Option<f64>,
    #[serde(with = "SavedSearch")]
    search: Search,
}

#[derive(Deserialize, Serialize)]
#[serde(remote = "Search")]
struct SavedSearch {
    largest_force: f64,
    dt: f64,
    ceiling: f64,
    ceiling_forces: f64,
    steering: f64,
    factors: [f64; 2],
    box_velocity: f64,
    box_force: f64,
    downhill: u64,
    strain: f64,
}

#[derive(Deserialize, Serialize)]
struct SavedBaseline {
    energy: f64,
    conserved: f64,
    kinetic: f64,
    forcing: f64,
    mean_kinetic: f64,
    samples: u64,
}

fn or_default<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(deserializer: D) -> Result<T, D::Error> {
    Ok(T::deserialize(deserializer).unwrap_or_default())
}

fn row_of(&Record { position, velocity, reference, origin, id, image, kind }: &Record) -> [f64; COLUMNS] {
    let mut row = [id as f64; COLUMNS];
    row[1] = f64::from(kind + 1);
    row[2..].copy_from_slice([image.map(f64::from), position, velocity, reference, origin].as_flattened());
    row
}

fn record_of(row: &[f64; COLUMNS]) -> Record {
    let vector = |at: usize| [0, 1, 2].map(|axis| row[2 + 3 * at + axis]);
    let (id, kind, image) = (row[0] as u64, (row[1] as u32).wrapping_sub(1), vector(0).map(|flag| flag as i32));
    Record { position: vector(1), velocity: vector(2), reference: vector(3), origin: vector(4), id, image, kind }
}

pub fn state(run: &mut Run) -> State<'_> {
    let step = run.simulation.step();
    let (basic, more) = aview2(&run.rows.all).split_at(Axis(1), VOLUME);
    let mut tables = vec![(THERMO.to_owned(), basic.to_owned().into())];
    let mut tracks = json!({});
    for (at, (track, samples)) in run.protocol.tracks.iter().zip(&run.samples).enumerate() {
        let dataset = format!("samples/{}", tables.len());
        let (mut state, table) = match samples {
            Samples::Frames(point, _) => (json!(point), None),
            Samples::Rdf(rdf) => {
                let counts = table(rdf.counts.iter().map(|&count| count as f64).collect::<Array1<_>>(), rdf.bins);
                (
                    json!({"dataset": dataset, "range": rdf.range, "samples": rdf.samples, "compression": rdf.compression, "covered": rdf.covered}),
                    Some(counts),
                )
            }
            Samples::Msd(rows) => {
                (json!({"dataset": dataset}), Some(table(aview1(rows), 2 + run.simulation.counts().len())))
            }
        };
        (state["spans"], state["sampled_at"]) = (track.past(step), json!(run.sampled_at[at]));
        state["written"] = json!(run.written[at]);
        tracks[&track.name] = state;
        tables.extend(table.map(|table| (dataset, table)));
    }
    tables.push((MORE_THERMO.to_owned(), more.to_owned().into()));
    let moment @ Moment { built_at, builds, is_unsafe, chain, piston, baseline, .. } = run.simulation.moment();
    let minimization = moment.minimization.map(|(Minimizer { force_tolerance, pressure, .. }, search)| {
        SavedMinimization { force_tolerance, pressure, search }
    });
    let baseline = baseline.map(|Baseline { energy, conserved, kinetic, forcing, mean_kinetic, samples, .. }| {
        SavedBaseline { energy, conserved, kinetic, forcing, mean_kinetic, samples }
    });
    let (stages, drifts) = (stages::past(&run.protocol.stages, step), run.drifts.clone());
    let Run { origin, stage_drift, .. } = *run;
    let scalars = Scalars {
        built_at,
        builds,
        is_unsafe,
        chain,
        kinetic_tensor: moment.kinetic,
        bounds: moment.bounds.map(|Bounds { low, high, tilt, .. }| [low, high, tilt]),
        piston,
        minimization,
        minima: run.minima.clone(),
        stages,
        origin,
        tracks,
        baseline,
        drifts,
        stage_drift,
    };

    let atoms = Stream::new(Precision::F64, |writers, visit| {
        let rows = |records: Vec<Record>| records.iter().map(row_of).collect::<Vec<_>>();
        Ok(run.simulation.save_on(writers, |first, records| visit(first * COLUMNS, rows(records).as_flattened()))?)
    });
    let state = State::new(atoms).with_scalars(json!(scalars));
    tables.into_iter().fold(state, |state, (name, rows)| state.with_table(&name, rows))
}

fn table<'a>(values: impl Into<CowArray<'a, f64, Ix1>>, columns: usize) -> CowArray<'a, f64, Ix2> {
    let values = values.into();
    let rows = values.len() / columns;
    values.into_shape_with_order((rows, columns)).expect("it has whole rows")
}

/// Some `rows` of a dataset with so many `columns`, or all.
fn read(saved: &Checkpoint, name: &str, columns: usize, rows: Option<Range<usize>>) -> Result<Vec<f64>, String> {
    let shape = saved.archive.shape(name)?;
    let (&[length, found], true) = (&shape[..], shape.last() == Some(&columns)) else {
        return Err(format!("has {name} in the shape {shape:?}, and this job needs {columns} columns"));
    };
    let rows = rows.unwrap_or(0..length);
    let mut values = ArrayD::zeros(vec![rows.len(), found]);
    if !rows.is_empty() {
        saved.archive.array(name, &shape)?.read(&[rows.start, 0], values.view_mut())?;
    }
    Ok(values.into_raw_vec_and_offset().0)
}

/// The saved moment at `step`, with what follows from the stages so far. The simulation must still be at its start.
fn moment_of(saved: &Scalars, step: u64, run: &mut Run) -> Moment {
    let (mut moment, baths) = (Moment::default(), stages::past_baths(&run.protocol.stages, step));
    (moment.step, moment.built_at, moment.builds) = (step, saved.built_at, saved.builds);
    (moment.is_unsafe, moment.chain, moment.kinetic) = (saved.is_unsafe, saved.chain, saved.kinetic_tensor);
    let mut bounds = run.simulation.bounds();
    moment.bounds = saved.bounds.map(|box_of| {
        [bounds.low, bounds.high, bounds.tilt] = box_of;
        bounds
    });
    moment.piston = saved.piston;
    moment.minimization =
        saved.minimization.as_ref().map(|&SavedMinimization { force_tolerance, pressure, search }| {
            let minimizer = Minimizer::new(force_tolerance);
            (pressure.map_or(minimizer, |pressure| minimizer.at_pressure(pressure)), search)
        });
    if let Some(saved) = &saved.baseline {
        let baseline = moment.baseline.insert(Baseline::default());
        (baseline.energy, baseline.conserved, baseline.kinetic) = (saved.energy, saved.conserved, saved.kinetic);
        (baseline.forcing, baseline.mean_kinetic, baseline.samples) =
            (saved.forcing, saved.mean_kinetic, saved.samples);
    }
    moment.follows_langevin =
        moment.minimization.is_none() && matches!(baths.last(), Some(Some(Bath::Langevin { .. })));
    // A checkpoint that has the tensor has any baseline too.
    let lacks_baseline = moment.baseline.is_none() && saved.kinetic_tensor.is_none();
    if lacks_baseline && baths.iter().all(Option::is_none) {
        moment.baseline = run.simulation.moment().baseline;
    } else if lacks_baseline && baths.last() == Some(&None) {
        run.warnings.push(format!("the checkpoint has no starting energy, so the drift is measured from step {step}"));
    }
    moment
}

pub fn restore(run: &mut Run, saved: &Checkpoint) -> Result<(), Error> {
    let (ranks, step) = (run.ranks.clone(), saved.position.iterations);
    let share = ranks.share_of(run.simulation.counts().iter().sum::<u64>() as usize);
    let blocks = |all: Range<usize>| all.clone().step_by(BLOCK_ROWS).map(move |at| at..all.end.min(at + BLOCK_ROWS));
    let mut read_all = || {
        let scalars = Scalars::deserialize(&saved.scalars).map_err(|_| "lacks the state of a simulation")?;
        run.restore_minima(&scalars.minima);
        let (there, here) = (&scalars.stages, stages::past(&run.protocol.stages, step));
        if let Some(at) = (0..=run.protocol.stages.len()).find(|&at| there[at] != here[at]) {
            let [there, here] =
                [&there[at], &here[at]].map(|stage| if stage.is_null() { "none".into() } else { inline(stage) });
            return Err(format!(
                "belongs to another problem: a stage before step {step} is {there} there, and {here} here"
            ));
        }
        let mut records = Vec::with_capacity(share.len());
        for rows in blocks(share.clone()) {
            records.extend(read(saved, ATOMS, COLUMNS, Some(rows))?.as_chunks().0.iter().map(record_of));
        }
        if ranks.rank() == 0 {
            let mut unknown = [f64::NAN; 1 + NAMES.len()];
            unknown[VOLUME] = run.simulation.bounds().volume();
            run.rows.all.clear();
            for rows in blocks(0..saved.archive.shape(THERMO)?.first().copied().unwrap_or_default()) {
                run.rows.all.resize(rows.end, unknown);
                let more = saved.archive.has(MORE_THERMO).then_some((MORE_THERMO, VOLUME..unknown.len()));
                for (name, columns) in [(THERMO, 0..1 + BASIC)].into_iter().chain(more) {
                    let values = read(saved, name, columns.len(), Some(rows.clone()))?;
                    let parts = run.rows.all[rows.clone()].iter_mut().map(|row| &mut row[columns.clone()]);
                    parts.zip(values.chunks(columns.len())).for_each(|(part, values)| part.copy_from_slice(values));
                }
            }
        }
        (run.origin, run.drifts, run.stage_drift) = (scalars.origin, scalars.drifts.clone(), scalars.stage_drift);
        restore_tracks(run, saved, &scalars.tracks).map(|()| (scalars, records))
    };
    let (scalars, records) = ranks.agree(read_all().map_err(|fault: String| saved.refuse(&fault)))?;
    let moment = moment_of(&scalars, step, run);
    run.simulation.restore(moment, records).map_err(|error| match error {
        oxsolve_solvers::Error::Problem { .. } => saved.refuse("does not hold this job's atoms"),
        other => other.into(),
    })
}

fn restore_tracks(run: &mut Run, saved: &Checkpoint, tracks: &Value) -> Result<(), String> {
    let (step, types) = (saved.position.iterations, run.simulation.counts().len());
    for (at, (track, samples)) in run.protocol.tracks.iter().zip(&mut run.samples).enumerate() {
        let (key, state) = (&track.file.place.key, &tracks[&track.name]);
        let (dataset, has_begun) =
            (state["dataset"].as_str().unwrap_or_default(), track.next(0).is_some_and(|first| first < step));
        let is_astray = |steps: &RangeInclusive<u64>| *steps.start() < step.min(run.origin) && step < *steps.end();
        let lacks_origin = (state.is_null() && has_begun) || track.spans.iter().any(|span| is_astray(&span.steps));
        run.sampled_at[at] = state["sampled_at"].as_u64();
        run.written[at] = u32::deserialize(&state["written"]).ok();
        match samples {
            Samples::Msd(_) if lacks_origin => {
                let why = "which is new or starts at another step";
                return Err(format!("has no origin for the displacements of {key}, {why}"));
            }
            _ if state.is_null() && has_begun => {
                run.warnings.push(format!("{key} is new, so it starts from step {step}"))
            }
            _ if state.is_null() => {}
            Samples::Rdf(_) | Samples::Msd(_) if state["spans"] != track.past(step) => {
                return Err(format!("has samples for {key} from other steps than this job would have taken"));
            }
            Samples::Frames(point, _) => {
                *point = SyncPoint::deserialize(state).map_err(|_| "lacks the state of a trajectory")?
            }
            Samples::Rdf(rdf) if state["range"] != rdf.range => {
                let (there, here) = (&state["range"], rdf.range);
                return Err(format!("has an RDF of range {there} for {key}, and this job's is {here}"));
            }
            Samples::Rdf(rdf) => {
                if let Some(bins) = saved.archive.shape(dataset)?.pop().filter(|&bins| bins != rdf.bins) {
                    return Err(format!(
                        "has an RDF of {bins} bins for {key}, and this job's has {}; to change `bins` within a run, \
                         give the RDF another `file`",
                        rdf.bins
                    ));
                }
                rdf.counts = read(saved, dataset, rdf.bins, None)?.into_iter().map(|count| count as u64).collect();
                rdf.covered = state["covered"].as_f64().unwrap_or(rdf.range);
                rdf.compression = state["compression"].as_f64().unwrap_or_default();
                rdf.samples = state["samples"].as_u64().unwrap_or_default();
            }
            Samples::Msd(rows) => *rows = read(saved, dataset, 2 + types, None)?,
        }
    }
    Ok(())
}
