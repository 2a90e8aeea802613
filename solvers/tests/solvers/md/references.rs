//! NIST's energies and state points, and LAMMPS's tables.

use super::*;
use oxsolve_testkit::{Outcome, on_every_backend, public_data};
use std::path::Path;

on_every_backend!(nist_energies_and_virials, lammps_tables, mixed_precision_stays_near_the_tables);

fn rows(path: &Path) -> Vec<Vec<String>> {
    let text = std::fs::read_to_string(path).unwrap();
    text.lines().skip(1).map(|line| line.split(',').map(str::to_owned).collect()).collect()
}

pub fn numbers(path: &Path) -> Vec<Vec<f64>> {
    rows(path).iter().map(|row| row.iter().map(|word| word.parse().unwrap()).collect()).collect()
}

pub fn read(path: &Path, units: Units) -> Result<Configuration> {
    let mut options = files::Options::default();
    options.units = units;
    Ok(files::read(path, &options)?.configuration)
}

fn nist_energies_and_virials(queue: &Queue) -> Outcome {
    let Some(folder) = public_data("md/nist") else { return Ok(()) };
    for (at, row) in rows(&folder.join("reference.csv")).iter().enumerate() {
        let [cutoff, energy, virial, energy_tail, pressure_tail] = [4, 8, 9, 10, 11].map(|at| row[at].parse().unwrap());
        let atoms = read(&folder.join(format!("lj{}.extxyz", row[0])), Units::Lj)?;
        let field = match row[3].as_str() {
            "truncated" => plain::<f64>(cutoff).tail_correction(true),
            _ => plain(cutoff).truncated(Truncation::ForceShift),
        };
        let ranks = if is_stand_in(queue) { at % 4 + 1..=at % 4 + 1 } else { 1..=4 };
        for (ranks, method) in ranks.flat_map(|ranks| [(ranks, EXACT), (ranks, Method::AllPairs)]) {
            let found = on_ranks(queue, ranks, (&atoms, &field, &setup_of(method)), |md| Ok(md.thermo()))?;
            let (count, volume, case) = (atoms.atoms.len() as f64, atoms.bounds.volume(), (row, ranks, method));
            assert_within(found.potential_energy * count / (energy + energy_tail), 1.0, 1e-12, case);
            assert_within((found.pressure - pressure_tail) * 3.0 * volume / virial, 1.0, 1e-12, case);
        }
    }
    Ok(())
}

const TABLES: [&str; 8] = [
    "kob-andersen",
    "argon-real",
    "kob-andersen.shift",
    "melt-fcc",
    "melt-liquid",
    "melt-liquid.shift",
    "melt-liquid.tail",
    "melt-liquid.force-shift",
];

/// The worst error of a table's reports, relative to each value and to its column's largest, and that of its forces.
fn errors<T: Real>(queue: &Queue, table: &str, method: Method, ranks: usize, steps: u64) -> Result<Option<[f64; 3]>> {
    let Some(folder) = public_data("md/lammps") else { return Ok(None) };
    let (system, variant) = table.split_once('.').unwrap_or((table, ""));
    let (mut setup, mut dt, mut field) = (setup_of(method), 0.005, plain::<T>(2.5));
    if system == "kob-andersen" {
        field = kob_andersen();
    } else if system == "argon-real" {
        (setup.units, setup.atom_size, dt) = (Units::Real, 3.405, 5.0);
        field = ForceField::new(1, |_, _| (LennardJones::new(0.2381, 3.405), 8.5));
    }
    let field = match variant {
        "shift" => field.truncated(Truncation::Shift),
        "force-shift" => field.truncated(Truncation::ForceShift),
        _ => field.tail_correction(variant == "tail"),
    };
    let start = read(&folder.join(format!("{system}.data")), setup.units)?;
    let (atoms, reports) = on_ranks(queue, ranks, (&start, &field, &setup), |md| {
        Ok((md.atoms()?, [vec![md.thermo()], run(md, &Dynamics::new(dt), steps)?].concat()))
    })?;

    assert_eq!(reports.len() as u64, steps / 10 + 1);
    let (mut worst, expected) = ([0.0_f64; 3], numbers(&folder.join(format!("{table}.thermo.csv"))));
    for (found, row) in reports.iter().zip(&expected) {
        assert_eq!(found.step as f64, row[0]);
        let found =
            [found.temperature, found.potential_energy, found.kinetic_energy, found.total_energy(), found.pressure];
        for (column, found) in (1..).zip(found) {
            let largest = expected.iter().map(|row| row[column].abs()).fold(1.0, f64::max);
            let error = (found - row[column]).abs();
            worst = [worst[0].max(error / row[column].abs()), worst[1].max(error / largest), 0.0];
        }
    }
    if system != "melt-fcc" && variant != "force-shift" {
        let expected = numbers(&folder.join(format!("{system}.forces.csv")));
        assert!(atoms.iter().map(|atom| atom.id as f64).eq(expected.iter().map(|row| row[0])));
        let errors =
            atoms.iter().zip(&expected).flat_map(|(atom, row)| [0, 1, 2].map(|axis| atom.force[axis] - row[axis + 1]));
        worst[2] = errors.map(f64::abs).max_by(f64::total_cmp).unwrap();
    }
    Ok(Some(worst))
}

fn meets_table(queue: &Queue, table: &str, method: Method, ranks: usize, steps: u64) -> Result<()> {
    let Some([thermo, _, forces]) = errors::<f64>(queue, table, method, ranks, steps)? else { return Ok(()) };
    assert!(thermo <= 1e-10 && forces <= 1e-9, "{table}, {method:?}, {ranks} ranks: {thermo:e} and {forces:e}");
    Ok(())
}

fn lammps_tables(queue: &Queue) -> Outcome {
    let (tables, steps) = if is_stand_in(queue) { (&TABLES[..2], 20) } else { (&TABLES[..], 100) };
    for (at, table) in tables.iter().enumerate() {
        meets_table(queue, table, EXACT, at % 4 + 1, steps)?;
        if at < 3 && !is_stand_in(queue) {
            meets_table(queue, table, Method::AllPairs, 3 - at, 20)?;
        }
    }
    Ok(())
}

/// A pair on the other side of the cutoff changes a force by some hundredths, and none is within rounding of it at step 0.
fn mixed_precision_stays_near_the_tables(queue: &Queue) -> Outcome {
    let tables = if is_stand_in(queue) { &TABLES[..1] } else { &TABLES[..5] };
    for (at, table) in tables.iter().enumerate() {
        let method = if at == 1 { Method::AllPairs } else { EXACT };
        let Some([_, thermo, forces]) = errors::<f32>(queue, table, method, at % 2 + 1, 20)? else { return Ok(()) };
        assert!(thermo <= 2e-5 && forces <= 5e-4, "{table}: {thermo:e} and {forces:e}");
    }
    Ok(())
}

/// Ways to open each real backend, or the one that `OXSOLVE_BACKEND` names.
fn real_backends() -> impl Iterator<Item = fn() -> Option<Queue>> {
    let is_wanted =
        |queue: Queue| std::env::var("OXSOLVE_BACKEND").ok().is_none_or(|name| name == queue.device().backend);
    let all: [fn() -> Option<Queue>; 3] =
        [oxsolve_testkit::serial, || Queue::cpu(Some(1)).ok(), || Queue::cuda(0).ok()];
    all.into_iter().filter(move |open| open().is_some_and(is_wanted))
}

#[test]
#[ignore = "takes about ten minutes"]
fn every_table_by_both_methods_on_one_to_four_ranks() {
    std::thread::scope(|scope| {
        for (open, table) in real_backends().flat_map(|open| TABLES.map(|table| (open, table))) {
            let cases =
                oxsolve_testkit::long_test_ranks().flat_map(|ranks| [(ranks, EXACT), (ranks, Method::AllPairs)]);
            scope.spawn(move || {
                cases.for_each(|(ranks, method)| meets_table(&open().unwrap(), table, method, ranks, 100).unwrap())
            });
        }
    });
}

/// The errors by which a run's energy and pressure are off from a `row` of NIST's.
///
/// Its 40 blocks each last 5 units of time. With only ten, their scatter is itself so uncertain that one in 70 sound
/// runs would seem three errors off.
fn deviations(open: fn() -> Option<Queue>, ranks: usize, row: &[f64], bath: Bath, melting: u64) -> Result<[f64; 2]> {
    let (crystal, field) = (Lattice::new(Crystal::Fcc, [5; 3], row[1]), plain::<f64>(3.0).tail_correction(true));
    // Ranks that shared a queue would take turns.
    let each = |ranks| {
        let md = &mut Simulation::on_ranks(&open().unwrap(), &crystal, &field, &hot(EXACT, 2.0), ranks)?;
        run(md, &with_bath(Some(bath), 2.0), melting)?;
        run(md, &with_bath(Some(bath), row[0]), 3000)?;
        run(md, &with_bath(Some(bath), row[0]), 40_000)
    };
    let reports = oxsolve_testkit::on_ranks(ranks, each).remove(0)?;
    let series: (Vec<_>, Vec<_>) = reports.iter().map(|it| (it.potential_energy, it.pressure)).unzip();
    let mean = |values: &[f64]| values.iter().sum::<f64>() / values.len() as f64;
    Ok([(series.0, 2), (series.1, 4)].map(|(values, column)| {
        let centre = mean(&values);
        let squares: Vec<_> = values.chunks(100).map(|block| (mean(block) - centre).powi(2)).collect();
        (centre - row[column]) / (mean(&squares) / 39.0).sqrt().hypot(row[column + 1])
    }))
}

#[test]
#[ignore = "takes about ten minutes"]
fn both_thermostats_reach_nists_liquids() {
    let Some(file) = public_data("md/nist/eos.csv") else { return };
    let liquids: Vec<_> = numbers(&file).into_iter().filter(|row| row[1] > 0.5).collect();
    let mut worst = 0.0_f64;
    for (open, ranks) in
        real_backends().flat_map(|open| oxsolve_testkit::long_test_ranks().map(move |ranks| (open, ranks)))
    {
        let cases =
            liquids.iter().flat_map(|row| [(row, Bath::NoseHoover), (row, Bath::Langevin { seed: ranks as u64 })]);
        let run = |(row, bath): (&Vec<f64>, Bath)| {
            let attempt = |melting| {
                let (off, queue) = (deviations(open, ranks, row, bath, melting).unwrap(), open().unwrap());
                println!(
                    "{}, {ranks} ranks, {bath:?}, density {}: {off:+.1?} errors off",
                    queue.device().backend,
                    row[1]
                );
                off.map(f64::abs)
            };
            // Of 96 sound comparisons one is often three errors off by chance, so a miss gets one independent repeat.
            Some(attempt(2000)).filter(|off| off.iter().all(|&off| off <= 3.0)).unwrap_or_else(|| attempt(3000))
        };
        std::thread::scope(|scope| {
            let runs: Vec<_> = cases.map(|case| scope.spawn(move || run(case))).collect();
            worst = runs.into_iter().flat_map(|run| run.join().unwrap()).chain([worst]).max_by(f64::total_cmp).unwrap();
        });
    }
    assert!(worst <= 3.0, "{worst}");
}
