//! How ranks share atoms that fill only a part of their box.

use super::{EXACT, hot, plain, run};
use oxsolve_kernels::Queue;
use oxsolve_solvers::Result;
use oxsolve_solvers::md::*;
use oxsolve_testkit::{Deferred, Outcome, on_ranks};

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
