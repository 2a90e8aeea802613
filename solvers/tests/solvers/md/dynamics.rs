//! Starting states, thermostats, conservation, and repeating a run bit for bit.

use super::*;
use oxsolve_testkit::{Outcome, on_every_backend};

on_every_backend!(
    starts_do_not_depend_on_the_ranks,
    a_saved_run_goes_on_bit_for_bit,
    free_atoms_follow_closed_forms,
    energy_is_conserved,
    unsafe_lists_are_counted,
);

const BATHS: [Option<Bath>; 3] = [None, Some(Bath::NoseHoover), Some(Bath::Langevin { seed: 3 })];

fn starts_do_not_depend_on_the_ranks(queue: &Queue) -> Outcome {
    let system = (&mixture([4, 5, 4], 1.0), &kob_andersen::<f64>(), &hot(EXACT, 1.5));
    let state = |md: &mut Simulation| {
        let atoms: Vec<_> = md.atoms()?.into_iter().map(|atom| Atom { force: [0.0; 3], ..atom }).collect();
        let temperature = md.thermo().temperature;
        Ok((atoms, temperature, run(md, &with_bath(BATHS[2], 1.0), 10)?[0], md.counts().to_vec()))
    };
    let ((alone, temperature, later, counts), shared) =
        (on_ranks(queue, 1, system, state)?, on_ranks(queue, 3, system, state)?);
    assert_eq!(alone, shared.0);
    assert_eq!(counts, [256, 64]);
    assert_within(temperature, 1.5, 1e-13, "the temperature");
    assert_within(shared.2.kinetic_energy, later.kinetic_energy, 1e-12, "Langevin's noise");
    for axis in 0..3 {
        let momentum = alone.iter().map(|atom| [1.0, 3.0][atom.kind as usize] * atom.velocity[axis]).sum();
        assert_within(momentum, 0.0, 1e-12, "the momentum");
    }
    Ok(())
}

#[test]
fn crystals_have_their_lattice_sums() -> Outcome {
    // The sums of r⁻¹² and r⁻⁶ over each lattice, in units of the nearest distance. The tail stands for the far terms.
    let sums = [(Crystal::Sc, 6.20215, 8.40192), (Crystal::Bcc, 9.11418, 12.25367), (Crystal::Fcc, 12.13188, 14.45392)];
    for (crystal, twelfth, sixth) in sums {
        let (lattice, field) = (Lattice::new(crystal, [13; 3], 1.0), plain::<f64>(6.4).tail_correction(true));
        let found = Simulation::new(&Queue::cpu(Some(1))?, &lattice, &field, &Setup::default())?.thermo();
        let expected = 2.0 * (twelfth / lattice.spacing().powi(12) - sixth / lattice.spacing().powi(6));
        assert_within(found.potential_energy, expected, 2e-3, crystal);
    }
    Ok(())
}

fn a_saved_run_goes_on_bit_for_bit(queue: &Queue) -> Outcome {
    let lattice = mixture([4; 3], 1.1);
    let methods = [EXACT, Method::Lists { skin: 0.3, interval: Some(7) }, Method::AllPairs];
    for case in if is_stand_in(queue) { 3..5 } else { 0..9 } {
        let (setup, ranks) = (hot(methods[case / 3], 2.0), [1, 3][case % 2]);
        let mut dynamics = with_bath(BATHS[case % 3], 2.0);
        dynamics.thermostat = dynamics.thermostat.map(|thermostat| thermostat.ramped_to(1.0, 0..40));
        let end = |md: &mut Simulation, reports| Ok((reports, md.atoms()?, md.displacements()?, md.builds()));
        let system = (&lattice, &kob_andersen::<f32>(), &setup);
        let unbroken = on_ranks(queue, ranks, system, |md| run(md, &dynamics, 40).and_then(|all| end(md, all)))?;
        let broken = on_ranks(queue, ranks, system, |md| {
            let mut reports = vec![];
            for steps in [0, 1, 12, 7, 3, 17] {
                reports.extend(run(md, &dynamics, steps)?);
                let (moment, mut records) = (md.moment(), vec![]);
                md.save(|block| records.extend(block))?;
                run(md, &Dynamics::new(0.002), 9)?;
                md.restore(moment, records)?;
            }
            end(md, reports)
        })?;
        assert!(unbroken == broken, "case {case}");
    }
    Ok(())
}

#[test]
fn threads_change_no_bit() -> Outcome {
    let system = (&mixture([7; 3], 1.0), &kob_andersen::<f64>(), &hot(EXACT, 2.0));
    let work = |md: &mut Simulation| Ok((run(md, &with_bath(BATHS[1], 1.0), 30)?, md.atoms()?));
    assert!(on_ranks(&Queue::cpu(Some(1))?, 1, system, work)? == on_ranks(&Queue::cpu(Some(3))?, 1, system, work)?);
    Ok(())
}

fn free_atoms_follow_closed_forms(queue: &Queue) -> Outcome {
    let side = if is_stand_in(queue) { 6 } else { 12 };
    let (gas, field) = (mixture([side; 3], 0.05), ForceField::new(2, |_, _| (LennardJones::<f64>::new(0.0, 1.0), 1.0)));
    let mut md = Simulation::new(queue, &gas, &field, &hot(Method::Lists { skin: 2.0, interval: None }, 3.0))?;
    let before = md.atoms()?;
    run(&mut md, &Dynamics::new(0.1), 100)?;
    let mut squares = [0.0; 2];
    for (before, after) in before.iter().zip(md.atoms()?) {
        for axis in 0..3 {
            let (length, moved) = (gas.bounds().high[axis], 10.0 * before.velocity[axis]);
            assert!((0.0..length).contains(&after.position[axis]));
            assert_within(
                after.position[axis] + length * f64::from(after.image[axis]),
                before.position[axis] + moved,
                1e-10,
                after,
            );
            squares[before.kind as usize] += moved * moved / md.counts()[before.kind as usize] as f64;
        }
    }
    md.displacements()?
        .into_iter()
        .zip(squares)
        .for_each(|(found, square)| assert_within(found / square, 1.0, 1e-12, "flight"));

    // Ornstein and Uhlenbeck's displacement, after a time of ten dampings. One atom's scatters by 0.8 of its mean.
    let mut dynamics = with_bath(BATHS[2], 3.0);
    dynamics.dt = 0.05;
    md.reset_displacements()?;
    let reports = run(&mut md, &dynamics, 100)?;
    for ((found, mass), &count) in md.displacements()?.into_iter().zip([1.0, 3.0]).zip(md.counts()) {
        let expected = 6.0 * 3.0 / mass * 0.25 * (9.0 + f64::exp(-10.0));
        assert_within(found / expected, 1.0, 3.0 / (count as f64).sqrt(), "diffusion");
    }
    assert_within(reports[9].temperature / 3.0, 1.0, 3.0 / (gas.count() as f64).sqrt(), "the temperature");

    // With a damping far below a step, each velocity is drawn afresh at that step's temperature.
    dynamics.thermostat = Some(Thermostat::new(Bath::Langevin { seed: 5 }, 3.0, 1e-6).ramped_to(0.0, 200..240));
    for (report, expected) in run(&mut md, &dynamics, 40)?.into_iter().zip([2.25, 1.5, 0.75, 0.0]) {
        assert_within(report.temperature, expected, 3.0 * expected / (gas.count() as f64).sqrt(), "the ramp");
    }
    Ok(())
}

/// The drift of the total energy an atom, between the means of a run's first and last tenths.
fn drift<T: Real>(queue: &Queue, steps: u64) -> Result<f64> {
    let (crystal, field) =
        (Lattice::new(Crystal::Fcc, [5; 3], 0.8442), plain::<T>(2.5).truncated(Truncation::ForceShift));
    let mut md = Simulation::new(queue, &crystal, &field, &hot(EXACT, 1.44))?;
    run(&mut md, &Dynamics::new(0.005), 500)?;
    let energies: Vec<_> = run(&mut md, &Dynamics::new(0.005), steps)?.iter().map(Thermo::total_energy).collect();
    let mean = |part: &[f64]| part.iter().sum::<f64>() / part.len() as f64;
    Ok(mean(&energies[energies.len() * 9 / 10..]) - mean(&energies[..energies.len() / 10]))
}

fn energy_is_conserved(queue: &Queue) -> Outcome {
    if !is_stand_in(queue) {
        let steps = if queue.device().backend == "serial" { 2000 } else { 10_000 };
        assert_within(drift::<f64>(queue, steps)?, 0.0, 2e-4, "f64");
        assert_within(drift::<f32>(queue, steps)?, 0.0, 2e-4, "mixed");
    }
    Ok(())
}

fn unsafe_lists_are_counted(queue: &Queue) -> Outcome {
    // No atom of this gas moves 0.15 in two steps, and many do in twenty.
    let gas = mixture([4; 3], 0.3);
    for (interval, expected) in [(3, (21, 0)), (20, (4, 3))] {
        let setup = hot(Method::Lists { skin: 0.3, interval: Some(interval) }, 2.0);
        let mut md = Simulation::new(queue, &gas, &kob_andersen::<f64>(), &setup)?;
        run(&mut md, &Dynamics::new(0.005), 60)?;
        assert_eq!(md.builds(), expected);
    }
    Ok(())
}

#[test]
fn a_block_average_has_its_closed_form() {
    let average = Average::of(&(0..20).map(|at| f64::from(at / 2)).collect::<Vec<_>>()).unwrap();
    assert_eq!(average.mean, 4.5);
    assert_within(average.error.unwrap(), (82.5_f64 / 90.0).sqrt(), 1e-15, "the error");
    assert_eq!(Average::of(&[1.0; 9]).unwrap().error, None);
}
