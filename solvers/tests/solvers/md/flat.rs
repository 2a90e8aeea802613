//! Two dimensions.

use super::*;
use oxsolve_testkit::Outcome;

/// A square lattice of 400 atoms.
fn sheet(spacing: f64) -> Configuration {
    let positions = (0..400).map(|at| [f64::from(at % 20) * spacing, f64::from(at / 20) * spacing, 0.25]);
    Configuration::of_positions(Bounds::periodic([20.0 * spacing, 20.0 * spacing, 1.0]).flattened(), positions)
}

#[test]
fn thermostats_hold_two_degrees_of_freedom_and_keep_the_plane() -> Outcome {
    for bath in [Bath::NoseHoover, Bath::Langevin { seed: 3 }] {
        let mut md = Simulation::new(&Queue::serial(), &sheet(1.2), &plain::<f64>(2.5), &hot(EXACT, 1.5))?;
        assert_within(md.thermo().kinetic_energy, 1.5 * 399.0 / 400.0, 1e-12, bath);
        let reports = run(&mut md, &with_bath(Some(bath), 1.0), 4000)?;
        assert_within(reports[100..].iter().map(|report| report.kinetic_energy).sum::<f64>() / 300.0, 1.0, 0.03, bath);
        assert!(md.atoms()?.iter().all(|atom| atom.position[2] == 0.25 && atom.velocity[2] == 0.0));
    }
    Ok(())
}

#[test]
fn an_ideal_gas_has_a_level_rdf_and_boyles_pressure() -> Outcome {
    let (mut gas, mut random) = (sheet(1.0), fastrand::Rng::with_seed(1));
    gas.atoms.iter_mut().for_each(|atom| atom.position = [20.0 * random.f64(), 20.0 * random.f64(), 0.0]);
    let (field, mut setup) = (ForceField::new(1, |_, _| (LennardJones::<f64>::new(0.0, 1.0), 6.0)), hot(EXACT, 2.0));
    setup.atom_size = 1e-3;
    let (md, mut rdf) = (Simulation::new(&Queue::serial(), &gas, &field, &setup)?, Rdf::new(6.0, 3, 1, &gas.bounds)?);
    assert_within(md.thermo().pressure, 2.0 * 399.0 / 400.0, 1e-12, "pressure");
    md.sample_rdf(&mut rdf)?;
    rdf.curves(md.counts())[0].iter().for_each(|&g| assert_within(g, 1.0, 0.06, "g"));
    Ok(())
}
