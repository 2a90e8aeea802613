//! Metals, polymers, walls, tilted and flat boxes and constant pressure, against LAMMPS's forces and first steps.

use super::references::{numbers, read};
use super::*;
use oxsolve_testkit::{Outcome, on_every_backend, public_data};
use std::path::Path;

on_every_backend!(metals_follow_lammps, polymers_follow_lammps, boxes_and_walls_follow_lammps, barostats_follow_lammps);
on_every_backend!(mixed_precision_stays_near_lammps, a_vacancy_relaxes_as_in_lammps);

pub type Case<T> = (Configuration, ForceField<LennardJones<T>>, Setup, Dynamics);

pub fn case<T: Real>(folder: &Path, name: &str) -> Result<Case<T>> {
    let (mut setup, mut dynamics, mut field) = (Setup::default(), Dynamics::new(0.005), plain::<T>(2.5));
    let mut metal = |file, elements: &[usize], dt| -> Result<_> {
        (setup.units, setup.atom_size, dynamics.dt) = (Units::Metal, 2.3, dt);
        setup.method = Method::Lists { skin: 0.7, interval: None };
        Ok(ForceField::without_pairs(elements.len()).with(Eam::<T>::new(files::read_eam(folder.join(file))?, elements)))
    };
    match name {
        "eam-cu" | "cu-vacancy" => field = metal("Cu_u3.eam.gz", &[0], 0.002)?,
        "eam-cuni" => field = metal("CuNi.eam.alloy.gz", &[1, 0], 0.002)?,
        "npt-aniso" => {
            field = metal("Cu_u3.eam.gz", &[0], 0.004)?;
            dynamics.thermostat = Some(Thermostat::new(Bath::NoseHoover, 600.0, 0.2));
            dynamics.barostat = Some(Barostat::new(Coupling::Aniso, 1e4, 2.0));
        }
        "npt-iso" => {
            (field, dynamics) = (field.tail_correction(true), with_bath(Some(Bath::NoseHoover), 1.1));
            dynamics.barostat = Some(Barostat::new(Coupling::Iso, 2.0, 5.0));
        }
        "fene" => {
            let bond = BondPotential::Fene { k: 30.0, r0: 1.5, epsilon: 1.0, sigma: 1.0 };
            field = plain(2_f64.powf(1.0 / 6.0)).truncated(Truncation::Shift).with_bonds([bond], [0.0, 1.0, 1.0]);
            field = field.with_angles([AnglePotential::Cosine { k: 1.5 }]);
        }
        "harmonic" => {
            (setup.units, setup.atom_size, dynamics.dt) = (Units::Real, 3.75, 1.0);
            setup.method = Method::Lists { skin: 1.0, interval: None };
            let ([epsilon, sigma], angles) = ([[0.1947_f64, 0.0914], [3.75, 3.95]], [(62.1, 114.0), (58.35, 112.7)]);
            field = ForceField::new(2, |a, b| {
                (LennardJones::new((epsilon[a] * epsilon[b]).sqrt(), (sigma[a] + sigma[b]) / 2.0), 10.0)
            })
            .with_bonds(
                [(260.0, 1.54), (310.0, 1.526)].map(|(k, r0)| BondPotential::Harmonic { k, r0 }),
                [0.0, 0.0, 0.5],
            )
            .with_angles(angles.map(|(k, theta0)| AnglePotential::Harmonic { k, theta0 }));
        }
        "slab.wall" => {
            let wall =
                |at, is_low| Wall { axis: 2, at, is_low, kind: WallKind::Lj93, epsilon: 1.0, sigma: 1.0, cutoff: 2.5 };
            field = field.with(wall(-1.5, true)).with(wall(11.5, false));
        }
        _ => {}
    }
    let mut start = read(&folder.join(format!("{}.data", name.trim_end_matches(".wall"))), setup.units)?;
    start.bounds.periodic[2] = !name.starts_with("slab");
    if name == "lj-2d" {
        start.bounds = start.bounds.flattened();
    }
    Ok((start, field, setup, dynamics))
}

fn column(thermo: &Thermo, name: &str) -> Option<f64> {
    let stresses = ["pxx", "pyy", "pzz", "pxy", "pxz", "pyz"];
    Some(match name {
        "temp" => thermo.temperature,
        "pe" => thermo.potential_energy,
        "ke" => thermo.kinetic_energy,
        "press" => thermo.pressure,
        "vol" => thermo.volume,
        "ebond" => thermo.bond_energy,
        "eangle" => thermo.angle_energy,
        _ => thermo.pressure_tensor[stresses.iter().position(|&stress| stress == name)?],
    })
}

/// The `tolerances` are for forces, and for thermo rows as a share of each column's largest value.
fn follow<T: Real>(queue: &Queue, names: &[&str], tolerances: [f64; 2], most_steps: u64) -> Outcome {
    let Some(folder) = public_data("md/forcefields") else { return Ok(()) };
    let (steps, ranks) = if is_stand_in(queue) { (10, 2..=2) } else { (most_steps, 1..=4) };
    for (&name, ranks) in names.iter().flat_map(|name| ranks.clone().map(move |ranks| (name, ranks))) {
        let (start, field, setup, dynamics) = case::<T>(&folder, name)?;
        let (atoms, reports) = on_ranks(queue, ranks, (&start, &field, &setup), |md| {
            Ok((md.atoms()?, [vec![md.thermo()], run(md, &dynamics, steps)?].concat()))
        })?;
        assert_eq!((atoms.len(), reports.len() as u64), (start.atoms.len(), steps / 10 + 1));
        if dynamics.barostat.is_none() {
            for (atom, row) in atoms.iter().zip(numbers(&folder.join(format!("{name}.forces.csv")))) {
                (0..3).for_each(|axis| {
                    assert_within(atom.force[axis], row[1 + axis], tolerances[0], (name, ranks, atom.id))
                });
            }
        }
        let path = folder.join(format!("{name}.thermo.csv"));
        let (text, rows) = (std::fs::read_to_string(&path)?, numbers(&path));
        let names: Vec<_> = text.lines().next().unwrap().split(',').collect();
        let largest = |at: usize| rows.iter().map(|row| row[at].abs()).fold(0.0, f64::max);
        for (at, &heading) in names.iter().enumerate() {
            // A shear stress is a small difference of terms as large as the pressure's.
            let scale = largest(at).max(if heading.len() == 3 && heading.starts_with('p') { largest(5) } else { 0.0 });
            for (report, row) in reports.iter().zip(&rows) {
                column(report, heading).inspect(|&found| {
                    assert_within(found, row[at], tolerances[1] * scale, (name, ranks, heading, row[0]))
                });
            }
        }
    }
    Ok(())
}

const EXACTLY: [f64; 2] = [1e-9, 1e-10];

fn metals_follow_lammps(queue: &Queue) -> Outcome {
    follow::<f64>(queue, &["eam-cu", "eam-cuni"], EXACTLY, 100)
}

fn polymers_follow_lammps(queue: &Queue) -> Outcome {
    follow::<f64>(queue, &["fene", "harmonic"], EXACTLY, 100)
}

fn boxes_and_walls_follow_lammps(queue: &Queue) -> Outcome {
    follow::<f64>(queue, &["triclinic", "lj-2d", "slab", "slab.wall"], EXACTLY, 100)
}

fn barostats_follow_lammps(queue: &Queue) -> Outcome {
    follow::<f64>(queue, &["npt-iso", "npt-aniso"], EXACTLY, 100)
}

fn mixed_precision_stays_near_lammps(queue: &Queue) -> Outcome {
    follow::<f32>(queue, &["eam-cuni", "harmonic", "triclinic", "npt-aniso"], [5e-4, 2e-5], 20)
}

fn a_vacancy_relaxes_as_in_lammps(queue: &Queue) -> Outcome {
    let Some(folder) = public_data("md/forcefields") else { return Ok(()) };
    let ((start, field, setup, _), fixed) = (case::<f64>(&folder, "cu-vacancy")?, Minimizer::new(1e-10));
    for ranks in if is_stand_in(queue) { 1..=1 } else { 1..=4 } {
        let states = on_ranks(queue, ranks, (&start, &field, &setup), |md| {
            let mut states = vec![(md.thermo(), md.atoms()?)];
            for minimizer in [fixed, fixed.at_pressure(0.0)] {
                let outcome = md.run(&Dynamics::minimize(minimizer), 300, |_, _| ControlFlow::Continue(()))?;
                assert_eq!(outcome, oxsolve_solvers::Outcome::Converged);
                states.push((md.thermo(), md.atoms()?));
            }
            Ok(states)
        })?;
        for ((thermo, _), energy) in states.iter().zip([-901.383_460_990_2, -901.415_263_035_77, -901.416_648_618_25]) {
            assert_within(255.0 * thermo.potential_energy, energy, 1e-9, (ranks, thermo));
        }
        assert_within(states[1].0.pressure, -1419.842, 1e-3, "pressure");
        assert_within(states[2].0.volume.cbrt(), 14.455_017_75, 1e-8, "edge");
        for (atom, row) in states[1].1.iter().zip(numbers(&folder.join("cu-vacancy.relaxed.csv"))) {
            let unwrapped =
                |axis: usize| atom.position[axis] + f64::from(atom.image[axis]) * start.bounds.lengths()[axis];
            (0..3).for_each(|axis| assert_within(unwrapped(axis), row[1 + axis], 1e-8, atom.id));
        }
    }
    Ok(())
}

#[test]
fn a_density_beyond_the_table_names_its_atom() -> Outcome {
    let Some(folder) = public_data("md/forcefields") else { return Ok(()) };
    let (_, field, setup, _) = case::<f64>(&folder, "eam-cu")?;
    let crushed = Lattice::new(Crystal::Fcc, [8; 3], Crystal::Fcc.density(1.5));
    let message = Simulation::new(&Queue::serial(), &crushed, &field, &setup).err().unwrap().to_string();
    assert!(message.contains("density at atom 2048 is beyond the EAM table"), "{message}");
    Ok(())
}
