//! How ranks share atoms, and hand them over.

use super::terms::{chains, fields};
use super::{EXACT, assert_within, hot, plain, run};
use oxsolve_kernels::Queue;
use oxsolve_solvers::Result;
use oxsolve_solvers::md::*;
use oxsolve_testkit::{Deferred, Outcome, on_every_backend, on_ranks};

on_every_backend!(blocks_with_an_interior_move_as_on_one_rank, atoms_may_fly_past_several_blocks_between_rebuilds);

/// The atoms of a crystal of 18 cells a side that are `kept`, by their place in a box from zero to one.
fn carved(kept: impl Fn([f64; 3]) -> bool) -> Configuration {
    let crystal = Lattice::new(Crystal::Fcc, [18; 3], 0.8442);
    let (bounds, places) = (crystal.bounds(), crystal.atoms(0..crystal.count()).map(|atom| atom.position));
    Configuration::of_positions(bounds, places.filter(|place| kept(place.map(|x| x / bounds.lengths()[0] + 1e-9))))
}

/// The most atoms of any rank over the mean, and the energy, after some steps.
fn evolved(queue: &Queue, start: &Configuration, setup: &Setup, ranks: usize) -> Result<(f64, f64)> {
    let parts = on_ranks(ranks, |ranks| -> Result<_> {
        let mut simulation = Simulation::on_ranks(queue, start, &plain::<f64>(2.5), setup, ranks)?;
        run(&mut simulation, &Dynamics::new(0.005), 40)?;
        Ok((simulation.own_count(), simulation.thermo().potential_energy))
    });
    let parts = parts.into_iter().collect::<Result<Vec<_>>>()?;
    Ok(((parts.iter().map(|part| part.0).max().unwrap() * ranks) as f64 / start.atoms.len() as f64, parts[0].1))
}

#[test]
fn slabs_and_droplets_are_shared_evenly_and_move_as_on_one_rank() -> Outcome {
    let (queue, setup) = (Queue::serial(), hot(EXACT, 1.0));
    let cases = [
        (carved(|[_, _, z]| (0.1..0.1 + 1.0 / 3.0).contains(&z)), 8),
        (carved(|[x, ..]| !(0.05..0.72).contains(&x)), 8),
        (carved(|place| place.iter().map(|x| (x - 0.35).powi(2)).sum::<f64>() < 0.1), 12),
    ];
    for (start, ranks) in cases {
        let ((_, alone), (uneven, shared)) =
            (evolved(&queue, &start, &setup, 1)?, evolved(&queue, &start, &setup, ranks)?);
        assert!(uneven <= 1.2 && (shared - alone).abs() < 1e-11, "{uneven}: {shared} against {alone}");
    }
    Ok(())
}

#[test]
fn blocks_may_be_thinner_than_the_cutoff_or_empty() -> Outcome {
    let (queue, start) = (Queue::serial(), carved(|[x, y, z]| x < 0.3 && y > 0.5 && z < 0.07));
    let mut setup = hot(EXACT, 2.0);
    let alone = evolved(&queue, &start, &setup, 1)?.1;
    for partition in [[1, 1, 7], [3, 1, 4], [9, 1, 1]] {
        setup.partition = partition;
        assert!((evolved(&queue, &start, &setup, partition.iter().product())?.1 - alone).abs() < 1e-11);
    }
    Ok(())
}

#[test]
fn ghosts_can_travel_from_a_devices_own_memory() -> Outcome {
    let (start, mut setup) = (carved(|[x, y, _]| x < 0.2 && y < 0.2), hot(EXACT, 2.0));
    let staged = evolved(&Queue::new(Deferred::new(1 << 30)), &start, &setup, 3)?;
    setup.gpu_aware = true;
    assert_eq!(evolved(&Queue::new(Deferred::new(1 << 30)), &start, &setup, 3)?, staged);
    Ok(())
}

#[test]
fn steps_take_no_atom_to_the_host_with_gpu_aware_messages() -> Outcome {
    let (start, mut setup) = (Lattice::new(Crystal::Fcc, [8, 8, 12], 0.8442), hot(EXACT, 2.0));
    setup.gpu_aware = true;
    let moved = on_ranks(2, |ranks| -> Result<_> {
        let queue = Queue::new(Deferred::new(1 << 30));
        let mut simulation = Simulation::on_ranks(&queue, &start, &plain::<f64>(2.5), &setup, ranks)?;
        run(&mut simulation, &Dynamics::new(0.005), 1)?;
        let before = queue.transfers();
        run(&mut simulation, &Dynamics::new(0.005), 20)?;
        Ok((queue.transfers() - before, simulation.builds().0))
    });
    for outcome in moved {
        // The positions of a rank's 768 ghosts would be 18 kB a step.
        let (moved, builds) = outcome?;
        assert!(builds >= 3 && moved.to_host_bytes + moved.to_device_bytes < 30_000, "{builds}: {moved:?}");
    }
    Ok(())
}

/// A GPU finds the interior's forces apart from the border's.
fn blocks_with_an_interior_move_as_on_one_rank(queue: &Queue) -> Outcome {
    let (start, setup) = (chains(5).replicated([1, 1, 4])?, hot(EXACT, 1.0));
    for (name, field) in fields()?.into_iter().filter(|(name, _)| ["pairs", "EAM"].contains(name)) {
        let end = |md: &mut Simulation| run(md, &Dynamics::new(0.004), 19).and_then(|_| Ok((md.atoms()?, md.builds())));
        let (alone, builds) = super::on_ranks(&Queue::serial(), 1, (&start, &field, &setup), end)?;
        let shared = super::on_ranks(queue, 2, (&start, &field, &setup), end)?;
        assert!(builds.0 > 1 && shared.1 == builds, "{name}: {builds:?}");
        for (alone, shared) in alone.iter().zip(shared.0) {
            (0..3).for_each(|axis| assert_within(shared.velocity[axis], alone.velocity[axis], 1e-10, name));
        }
    }
    Ok(())
}

fn atoms_may_fly_past_several_blocks_between_rebuilds(queue: &Queue) -> Outcome {
    let (gas, field) = (Lattice::new(Crystal::Fcc, [3; 3], 0.05), LennardJones::<f64>::new(0.0, 1.0));
    let mut setup = hot(Method::Lists { skin: 0.1, interval: Some(25) }, 3.0);
    setup.partition = [9, 1, 1];
    let (before, after) = super::on_ranks(queue, 9, (&gas, &ForceField::new(1, |_, _| (field, 1.0)), &setup), |md| {
        let before = md.atoms()?;
        run(md, &Dynamics::new(0.05), 55).and_then(|_| Ok((before, md.atoms()?)))
    })?;
    let length = gas.bounds().lengths()[0];
    assert!(after.len() == 108 && before.iter().any(|atom| 1.25 * atom.velocity[0].abs() > 3.0 * length / 9.0));
    for (before, after) in before.iter().zip(after) {
        let unwrapped = after.position[0] + length * f64::from(after.image[0]);
        assert_within(unwrapped, before.position[0] + 2.75 * before.velocity[0], 1e-11, before.id);
    }
    Ok(())
}

#[test]
fn ranks_take_runs_of_the_records_whatever_gaps_the_ids_have() -> Outcome {
    let crystal = Lattice::new(Crystal::Fcc, [33; 3], 0.8442);
    let mut start =
        Configuration::of_positions(crystal.bounds(), crystal.atoms(0..crystal.count()).map(|atom| atom.position));
    start.atoms.iter_mut().for_each(|atom| atom.id = atom.id * atom.id + 5);
    let runs = on_ranks(4, |ranks| -> Result<_> {
        let mut simulation =
            Simulation::on_ranks(&Queue::serial(), &start, &plain::<f64>(1.2), &Setup::default(), ranks)?;
        let mut run = vec![];
        simulation
            .save_on(2, |first, records| run.extend((first..).zip(records).map(|(at, record)| (at, record.id))))?;
        Ok(run)
    });
    let runs = runs.into_iter().collect::<Result<Vec<_>>>()?;
    assert!(!runs[1].is_empty() && runs[2].is_empty());
    assert!(runs.concat().into_iter().eq(start.atoms.iter().map(|atom| atom.id).enumerate()));
    Ok(())
}
