//! What is refused before the first step, and what stops a run.

use super::*;
use oxsolve_solvers::Error;
use oxsolve_testkit::{Outcome, on_every_backend};

on_every_backend!(a_blow_up_names_its_step_and_atom);

fn atoms_at(positions: &[[f64; 3]]) -> Configuration {
    let atom = |(&position, id)| Atom { position, id, ..Atom::default() };
    let species = vec![Species::new(None, 1.0)];
    Configuration::new(Bounds::periodic([6.0; 3]), species, positions.iter().zip(11..).map(atom).collect())
}

#[test]
fn bad_starts_are_refused_on_every_rank() {
    type Change = fn(&mut Configuration);
    let cases: [(Change, f64, &str); 8] = [
        (|start| start.atoms[2].position = [5.96, 12.02, 0.0], 2.5, "atoms 11 and 13 overlap"),
        (|start| start.atoms[1].velocity[0] = f64::NAN, 2.5, "atom 12 has a position or velocity"),
        (|start| start.atoms[1].position[0] = 1e12, 2.5, "atom 12 is over"),
        (|start| start.atoms[2].id = 11, 2.5, "two atoms have the id 11"),
        (|start| start.atoms[0].kind = 1, 2.5, "atom 11 has type 2"),
        (|start| start.species[0].mass = 0.0, 2.5, "that of type 1 is 0"),
        (|_| (), 3.0001, "more than half the box"),
        (|_| (), f64::INFINITY, "periodic along x"),
    ];
    for (change, cutoff, phrase) in cases {
        let mut start = atoms_at(&[[0.0; 3], [1.0; 3], [2.0; 3]]);
        change(&mut start);
        let (queue, field) = (Queue::serial(), plain::<f64>(cutoff));
        let each = |ranks| Simulation::on_ranks(&queue, &start, &field, &Setup::default(), ranks).err();
        for error in oxsolve_testkit::on_ranks(2, each) {
            assert!(error.as_ref().is_some_and(|error| error.to_string().contains(phrase)), "{phrase}: {error:?}");
        }
    }
}

#[test]
fn a_restore_needs_each_atom_once() -> Outcome {
    let start = atoms_at(&[[0.0; 3], [1.0; 3]]);
    let (mut md, mut records) =
        (Simulation::new(&Queue::serial(), &start, &plain::<f64>(2.5), &Setup::default())?, vec![]);
    md.save(|block| records.extend(block))?;
    assert!(
        md.restore(md.moment(), vec![records[0]]).is_err() && md.restore(md.moment(), vec![records[0]; 2]).is_err()
    );
    Ok(md.restore(md.moment(), records)?)
}

#[test]
fn overlaps_are_found_wherever_they_lie() {
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..2000 {
        let first = [0; 3].map(|_| f64::from(random.u8(..8)) * 6.0 / 7.0 + 0.1 * random.f64() - 0.05);
        let step = [0; 3].map(|_| 0.2 * random.f64() - 0.1);
        let start =
            atoms_at(&[first, [0, 1, 2].map(|axis| first[axis] + step[axis] + 6.0 * f64::from(random.i8(-1..2)))]);
        let overlaps = step.iter().map(|x| x * x).sum::<f64>() < 0.01;
        assert_eq!(Plan::check_atoms(&start, &Setup::default()).is_err(), overlaps, "{start:?}");
    }
}

fn a_blow_up_names_its_step_and_atom(queue: &Queue) -> Outcome {
    // The last atom lands 0.3 from the first on step 2, and being lighter it leaves faster.
    let mut start = atoms_at(&[[3.0; 3], [0.0; 3], [0.1, 3.0, 3.0]]);
    start.species = [2.0, 1.0].map(|mass| Species::new(None, mass)).into();
    (start.atoms[2].velocity[0], start.atoms[2].kind) = (260.0, 1);
    let mut dynamics = Dynamics::new(0.005);
    dynamics.thermo_every = 1;
    for ranks in [1, 2] {
        let (steps, ending) = on_ranks(queue, ranks, (&start, &kob_andersen::<f64>(), &setup_of(EXACT)), |md| {
            let mut steps = vec![];
            let ending = md.run(&dynamics, 100, |_, reports| {
                steps.extend(reports.iter().map(|report| report.step));
                ControlFlow::Continue(())
            });
            assert!(md.atoms().is_err());
            Ok((steps, ending))
        })?;
        assert_eq!(steps, [1]);
        assert!(matches!(ending, Err(Error::BlownUp { step: 2, atom: 13, .. })), "{ending:?}");
    }
    Ok(())
}
