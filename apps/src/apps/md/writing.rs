//! The files that are written when a run ends. One that has blown up gets all but the final state.

use std::io::{self, Write};

use oxsolve_solvers::md::files::{self, Format, Frame};
use oxsolve_solvers::md::{Atom, Rdf, Simulation};

use super::journal::{self, NAMES, Row, VOLUME, line_of};
use super::results::last_row;
use super::run::{Run, Samples};
use crate::app::Ending;
use crate::config::NamedFile;
use crate::output::{Gathers, Written};
use crate::plot::{self, Curve, Panel};
use crate::util::{Error, Refusal, console, words};

/// More would hide each other.
const MOST_CURVES: usize = 10;
/// Far more than the plot has pixels for.
const MOST_POINTS: usize = 100_000;

/// The format of the final state's `file`.
pub fn format_of(file: &NamedFile) -> Result<Format, Refusal> {
    Format::of(&file.path)
        .ok_or_else(|| file.refuse("unknown format; end the name with .data, .extxyz, .xyz, .dump or .lammpstrj"))
}

pub fn write(run: &mut Run, ending: &Ending) -> Result<Vec<Written>, Error> {
    let (mut outcomes, last) = (vec![], last_row(run));
    // Only rank zero knows which files there are.
    let (outputs, image) = (ending.outputs, ending.outputs.and_then(|outputs| outputs.image.as_ref()));
    let state = outputs.and_then(|outputs| outputs.solution.as_ref());
    let state = state.map(|to| format_of(to.named()).map(|format| (to, format))).transpose()?;
    let passes = state.map_or(0, |(_, format)| if format == Format::Data { 2 } else { 1 });
    let [passes, has_image] = run.ranks.gather([passes, usize::from(image.is_some())])?[0];
    let mut plotted = None;
    if ending.has_solution {
        let frame = run.frame(true, true);
        let mut atoms = Gathers::new(passes, |visit| {
            let mut written = Ok(());
            run.simulation.visit_atoms(|atoms| {
                if written.is_ok() {
                    written = visit(&atoms);
                }
            })?;
            Ok(written)
        });
        outcomes.extend(
            state.map(|(to, format)| to.describe(to.write(|out| write_state(out, format, &frame, &mut atoms)))),
        );
        atoms.finish()?;
        plotted = sample_what_is_empty(run, has_image == 1)?;
    }

    let Run { simulation, protocol, samples, journal, rows, .. } = run;
    let further = outputs.iter().flat_map(|outputs| &outputs.further);
    for ((samples, track), to) in samples.iter_mut().zip(&protocol.tracks).zip(further) {
        outcomes.extend(match samples {
            Samples::Frames(_, trajectory) => trajectory.as_mut().and_then(|trajectory| {
                trajectory.sync().map(|point| (point.frames > 0).then(|| track.file.path.clone())).transpose()
            }),
            Samples::Rdf(rdf) if rdf.samples > 0 => {
                if rdf.covered < rdf.range {
                    let (key, covered) = (&track.file.place.key, rdf.covered);
                    console::warn(format_args!("{key} ends at r = {covered:.4}, which is half of the narrowest box"));
                }
                plotted = Some(rdf.clone());
                Some(to.describe(to.write(|out| write_rdf(out, rdf, simulation))))
            }
            Samples::Rdf(_) => None,
            Samples::Msd(values) => Some(to.describe(to.write(|out| write_msd(out, values, simulation.counts())))),
        });
    }
    let first = rows.all.len();
    rows.all.extend(last);
    if let Some(journal) = journal {
        let synced = journal.append(rows, first).and_then(|()| journal.sync());
        outcomes.push(synced.map(|()| journal.destination.named().path.clone()));
        let partial = outputs
            .and_then(|outputs| outputs.history.as_ref())
            .filter(|to| to.target() != journal.destination.target());
        outcomes.extend(partial.map(|to| to.describe(journal::write(to, rows))));
    }
    if let Some(to) = image {
        let title = ending.summary.title();
        outcomes.push(
            to.describe(to.write(|out| plot::write_panels(out, &title, &panels(&rows.all, plotted, simulation)))),
        );
    }
    Ok(outcomes)
}

/// The CRC-32 of the file that an RDF's or an MSD's `samples` would make.
pub fn checksum(samples: &Samples, simulation: &Simulation) -> Option<u32> {
    let mut text = vec![];
    let written = match samples {
        Samples::Frames(..) => return None,
        Samples::Rdf(rdf) => write_rdf(&mut text, rdf, simulation),
        Samples::Msd(values) => write_msd(&mut text, values, simulation.counts()),
    };
    written.ok().map(|()| crc32fast::hash(&text))
}

/// Gives the final state to each RDF that has no sample, and returns one for the plot if the job has none.
fn sample_what_is_empty(run: &mut Run, has_image: bool) -> Result<Option<Rdf>, Error> {
    let mut spare = run.protocol.default_rdf.clone().filter(|_| has_image);
    for (track, samples) in run.protocol.tracks.iter().zip(&mut run.samples) {
        let Samples::Rdf(rdf) = samples else { continue };
        spare = None;
        if rdf.samples == 0 {
            run.simulation.sample_rdf(rdf)?;
            if run.ranks.rank() == 0 && run.simulation.step() > 0 {
                let key = &track.file.place.key;
                console::warn(format_args!("no sample fell due for {key}, so it has the final state's; lower `every`"));
            }
        }
    }
    spare.as_mut().map(|rdf| run.simulation.sample_rdf(rdf)).transpose()?;
    Ok(spare)
}

fn write_state(out: &mut impl Write, format: Format, frame: &Frame, passes: &mut Gathers<Atom>) -> io::Result<()> {
    files::write_head(out, format, frame)?;
    passes.write_next(&mut |atoms| files::write_atoms(out, format, frame, atoms))?;
    if format == Format::Data {
        files::write_velocities_head(out)?;
        passes.write_next(&mut |atoms| files::write_velocities(out, atoms))?;
        files::write_topology(out, &frame.topology)?;
    }
    Ok(())
}

/// Each pair of types by number, with its g(r).
fn curves(rdf: &Rdf, simulation: &Simulation) -> Vec<(String, Vec<f64>)> {
    let names = Rdf::pairs(simulation.counts().len()).map(|(a, b)| format!("g_{}_{}", a + 1, b + 1));
    names.zip(rdf.curves(simulation.counts())).collect()
}

fn write_rdf(out: &mut impl Write, rdf: &Rdf, simulation: &Simulation) -> io::Result<()> {
    let curves = curves(rdf, simulation);
    writeln!(out, "{}", curves.iter().fold("r".to_owned(), |line, (name, _)| line + "," + name))?;
    (0..curves[0].1.len()).try_for_each(|bin| {
        let values = curves.iter().map(|(_, g)| words::number(g[bin]));
        writeln!(out, "{}", values.fold(words::number(rdf.radius(bin)), |line, value| line + "," + &value))
    })
}

fn write_msd(out: &mut impl Write, values: &[f64], counts: &[u64]) -> io::Result<()> {
    let of_types: String = (1..=counts.len()).map(|kind| format!(",msd_{kind}")).collect();
    writeln!(out, "step,time,msd{of_types}")?;
    values.chunks(2 + counts.len()).try_for_each(|row| {
        let total: f64 = row[2..].iter().zip(counts).map(|(value, &count)| value * count as f64).sum();
        let mean = total / counts.iter().sum::<u64>() as f64;
        out.write_all(line_of(&[&row[..2], &[mean], &row[2..]].concat()).as_bytes())
    })
}

fn panels(rows: &[Row], rdf: Option<Rdf>, simulation: &Simulation) -> Vec<Panel> {
    let against_step = |(label, columns): (&str, &[usize])| {
        let curve = |&at: &usize| Curve {
            name: NAMES[at - 1].into(),
            points: rows.iter().step_by(rows.len().div_ceil(MOST_POINTS).max(1)).map(|row| [row[0], row[at]]).collect(),
        };
        Panel { x_label: "step".into(), y_label: label.into(), curves: columns.iter().map(curve).collect() }
    };
    let structure = rdf.map(|rdf| {
        let curve = |(name, g): (String, Vec<f64>)| Curve {
            name,
            points: (0..).zip(g).map(|(bin, g)| [rdf.radius(bin), g]).collect(),
        };
        let curves = curves(&rdf, simulation).into_iter().take(MOST_CURVES).map(curve).collect();
        Panel { x_label: "r".into(), y_label: "g(r)".into(), curves }
    });
    let series: [(_, &[usize]); 3] = [("temperature", &[1]), ("energy per atom", &[2, 4]), ("pressure", &[5])];
    let volume = rows.iter().any(|row| row[VOLUME] != rows[0][VOLUME]).then_some(("volume", &[VOLUME][..]));
    series.into_iter().chain(volume).map(against_step).chain(structure).collect()
}
