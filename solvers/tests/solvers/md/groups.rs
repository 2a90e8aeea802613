//! Frozen atoms, applied forces and walls.

use super::*;
use oxsolve_testkit::{Outcome, on_every_backend};

on_every_backend!(frozen_atoms_stay_and_do_not_count, a_pushed_gas_falls_as_galileo_found);

fn frozen_atoms_stay_and_do_not_count(queue: &Queue) -> Outcome {
    let (crystal, mut setup, mut base) = (Lattice::new(Crystal::Fcc, [4; 3], 1.0), hot(EXACT, 0.6), Group::default());
    (base.region, base.is_frozen) = (Some([[-1.0; 3], [9.0, 9.0, 4.0]]), true);
    setup.groups = vec![base];
    let steps = if is_stand_in(queue) { 20 } else { 3000 };
    for (ranks, bath) in [(1, Bath::NoseHoover), (3, Bath::Langevin { seed: 5 })] {
        let (before, first, reports, after) = on_ranks(queue, ranks, (&crystal, &plain::<f64>(2.5), &setup), |md| {
            Ok((md.atoms()?, md.thermo(), run(md, &with_bath(Some(bath), 0.6), steps)?, md.atoms()?))
        })?;
        assert_within(first.temperature, 0.6, 1e-12, bath);
        assert_within(256.0 * first.kinetic_energy, 1.5 * 64.0 * 0.6, 1e-10, bath);
        for (before, after) in before.iter().zip(&after) {
            assert_eq!(
                before.position[2] <= 4.0,
                (after.position, after.velocity, after.force) == (before.position, [0.0; 3], [0.0; 3])
            );
        }
        if steps > 20 {
            assert_within(reports[50..].iter().map(|row| row.temperature).sum::<f64>() / 250.0, 0.6, 0.04, bath);
        }
    }
    Ok(())
}

fn a_pushed_gas_falls_as_galileo_found(queue: &Queue) -> Outcome {
    let (mut gas, mut setup, mut heavy) = (mixture([3; 3], 0.1), Setup::default(), Group::default());
    (heavy.types, heavy.force, gas.seed) = (vec![1], [0.0, -60.0, 0.0], 2);
    setup.groups = vec![heavy];
    let field = ForceField::new(2, |_, _| (LennardJones::<f64>::new(0.0, 1.0), 1.0));
    let (before, after, drift, thermo) = on_ranks(queue, 2, (&gas, &field, &setup), |md| {
        let before = md.atoms()?;
        run(md, &Dynamics::new(0.02), 60)?;
        assert_eq!(md.displacements()?[0], 0.0);
        Ok((before, md.atoms()?, md.energy_drift()?, md.thermo()))
    })?;
    for (before, after) in before.iter().zip(&after) {
        let fallen = before.position[1] - after.position[1] - f64::from(after.image[1]) * gas.bounds().lengths()[1];
        assert_within(fallen, f64::from(after.kind) * 0.5 * 20.0 * 1.2 * 1.2, 1e-11, after.id);
    }
    assert_within(drift.unwrap(), 0.0, 1e-10, "drift");
    assert_eq!(thermo.potential_energy, 0.0);
    Ok(())
}

#[test]
fn each_wall_turns_an_atom_back_or_names_it() -> Outcome {
    let mut start = Configuration::of_positions(Bounds::new([0.0; 3], [6.0; 3], [false, true, true]), [[3.0; 3]]);
    for kind in [WallKind::Lj93, WallKind::Lj126, WallKind::Harmonic] {
        let wall = Wall { axis: 0, at: 6.0, is_low: false, kind, epsilon: 2.0, sigma: 1.0, cutoff: 2.5 };
        let bounce = |start: &Configuration| {
            let mut md = Simulation::new(&Queue::serial(), start, &plain::<f64>(2.5).with(wall), &Setup::default())?;
            Ok::<_, oxsolve_solvers::Error>((run(&mut md, &Dynamics::new(0.001), 3500)?, md.atoms()?[0].velocity[0]))
        };
        start.atoms[0].velocity[0] = 2.0;
        let (reports, velocity) = bounce(&start)?;
        reports.iter().for_each(|row| assert_within(row.total_energy(), 2.0, 1e-3, kind));
        assert_within(velocity, -2.0, 1e-3, kind);
        start.atoms[0].velocity[0] = 1700.0;
        let message = bounce(&start).unwrap_err().to_string();
        assert!(message.contains("atom 1 is on or above the wall at x = 6"), "{message}");
    }
    Ok(())
}
