//! Boxes that change, and minimisation.

use super::force_fields::case;
use super::terms::{chains, fields};
use super::*;
use oxsolve_solvers::Outcome::{Converged, LimitReached};
use oxsolve_testkit::{Outcome, on_every_backend, public_data};

on_every_backend!(a_changing_box_resumes_bit_for_bit);

fn squeezed(bath: Option<Bath>, coupling: Coupling, pressure: f64, damping: f64) -> Dynamics {
    let mut dynamics = with_bath(bath, 1.0);
    dynamics.barostat = Some(Barostat::new(coupling, pressure, damping));
    dynamics
}

fn mean(reports: &[Thermo], value: fn(&Thermo) -> f64) -> (f64, f64) {
    let average = Average::of(&reports.iter().map(value).collect::<Vec<_>>()).unwrap();
    (average.mean, average.error.unwrap())
}

#[test]
fn mean_volumes_are_those_of_lammps() -> Outcome {
    let Some(folder) = public_data("md/forcefields") else { return Ok(()) };
    // The crystal's box rings for thousands of steps, so its scatter needs a long run.
    for (name, steps, volume, error, scatter) in
        [("npt-iso", 20_000, 604.19, 0.2, 6.1), ("npt-aniso", 60_000, 3864.59, 0.14, 17.0)]
    {
        let (start, field, setup, dynamics) = case::<f64>(&folder, name)?;
        let reports =
            &run(&mut Simulation::new(&Queue::serial(), &start, &field, &setup)?, &dynamics, 5000 + steps)?[500..];
        let (found, own_error) = mean(reports, |row| row.volume);
        assert_within(found, volume, 4.0 * own_error.hypot(error), name);
        assert_within(
            (mean(reports, |row| row.volume * row.volume).0 - found * found).sqrt() / scatter,
            1.0,
            0.3,
            name,
        );
    }
    Ok(())
}

/// Its volume has a gamma distribution, whose mean is (N + 1) kT / P if the centre of mass moves too.
#[test]
fn an_ideal_gas_takes_its_volume_from_far_away() -> Outcome {
    let field = ForceField::new(1, |_, _| (LennardJones::<f64>::new(0.0, 1.0), 1.0));
    let mut md = Simulation::new(&Queue::serial(), &Lattice::new(Crystal::Sc, [4; 3], 1e-3), &field, &hot(EXACT, 1.0))?;
    let (dynamics, mut rdf) =
        (squeezed(Some(Bath::Langevin { seed: 2 }), Coupling::Iso, 0.1, 1.0), Rdf::new(1.0, 1, 1, &md.bounds())?);
    run(&mut md, &dynamics, 20_000)?;
    let (volume, error) = mean(&run(&mut md, &dynamics, 100_000)?, |row| row.volume);
    assert_within(volume, 650.0, 4.0 * error.min(4.0), "volume");
    md.run_observed(&dynamics, 40_000, 20, &mut [&mut rdf])?;
    assert_within(rdf.curves(md.counts())[0][0], 1.0, 0.05, "g");
    Ok(())
}

#[test]
fn lists_miss_no_pair_as_the_box_shrinks() -> Outcome {
    let (crystal, dynamics) =
        (Lattice::new(Crystal::Fcc, [5; 3], 0.4), squeezed(Some(Bath::NoseHoover), Coupling::Aniso, 3.0, 1.0));
    let rows = |method, ranks| {
        on_ranks(&Queue::serial(), ranks, (&crystal, &plain::<f64>(2.5), &hot(method, 1.0)), |md| {
            run(md, &dynamics, 150)
        })
    };
    let expected = rows(Method::AllPairs, 1)?;
    assert!(expected.iter().any(|row| row.volume < 0.65 * crystal.bounds().volume()));
    for ranks in [1, 4] {
        rows(EXACT, ranks)?
            .iter()
            .zip(&expected)
            .for_each(|(found, row)| assert_within(found.pressure, row.pressure, 1e-9, (ranks, row.step)));
    }
    Ok(())
}

#[test]
fn an_rdf_ends_at_half_the_narrowest_box() -> Outcome {
    let (crystal, mut setup) = (Lattice::new(Crystal::Fcc, [4; 3], 0.6), hot(EXACT, 1.0));
    setup.rdf_range = 3.7;
    let (mut md, mut rdf) = (
        Simulation::new(&Queue::serial(), &crystal, &plain::<f64>(2.5), &setup)?,
        Rdf::new(3.7, 37, 1, &crystal.bounds())?,
    );
    md.run_observed(&squeezed(Some(Bath::NoseHoover), Coupling::Iso, 3.0, 2.0), 600, 10, &mut [&mut rdf])?;
    assert!(rdf.samples == 60 && rdf.covered <= 0.5 * md.bounds().lengths()[0] + 1e-12);
    assert_eq!(rdf.curves(md.counts())[0].len(), (10.0 * rdf.covered) as usize);
    Ok(())
}

#[test]
fn a_tension_that_tears_the_crystal_ends_its_minimisation() -> Outcome {
    let mut md = Simulation::new(
        &Queue::serial(),
        &Lattice::new(Crystal::Fcc, [4; 3], 1.0),
        &plain::<f64>(2.5),
        &Setup::default(),
    )?;
    let message =
        run(&mut md, &Dynamics::minimize(Minimizer::new(1e-6).at_pressure(-10.0)), 2000).unwrap_err().to_string();
    assert!(message.contains("cannot bear this tension"), "{message}");
    Ok(())
}

#[test]
fn a_box_that_collapses_says_so() {
    let crystal = Lattice::new(Crystal::Fcc, [4; 3], 0.5);
    for (pressure, damping, phrase) in [(20.0, 5.0, "under twice the cutoff"), (1e7, 0.1, "within a step")] {
        let dynamics = squeezed(Some(Bath::NoseHoover), Coupling::Iso, pressure, damping);
        let outcome = on_ranks(&Queue::serial(), 2, (&crystal, &plain::<f64>(3.5), &hot(EXACT, 1.0)), |md| {
            run(md, &dynamics, 2000)
        });
        let message = outcome.unwrap_err().to_string();
        assert!(message.contains("the box has collapsed") && message.contains(phrase), "{message}");
    }
}

fn a_changing_box_resumes_bit_for_bit(queue: &Queue) -> Outcome {
    let (start, (_, field), setup) = (chains(1), fields()?.swap_remove(1), hot(EXACT, 1.0));
    let stages = [
        (squeezed(Some(Bath::Langevin { seed: 1 }), Coupling::Aniso, -2.0, 0.3), 31),
        (Dynamics::minimize(Minimizer::new(1e-9).at_pressure(9.0)), 33),
        (squeezed(None, Coupling::Iso, 1.0, 0.5), 12),
        (Dynamics::new(0.002), 12),
    ];
    for ranks in if is_stand_in(queue) { 1..=1 } else { 1..=2 } {
        let ends = [100, 11].map(|piece| {
            on_ranks(queue, ranks, (&start, &field, &setup), |md| {
                for (dynamics, steps) in &stages {
                    for done in (0..*steps).step_by(piece) {
                        run(md, dynamics, (steps - done).min(piece as u64))?;
                        if piece < 100 {
                            let mut records = vec![];
                            md.save(|block| records.extend(block))?;
                            md.restore(md.moment(), records)?;
                        }
                    }
                }
                Ok((md.atoms()?, md.thermo(), md.moment().bounds))
            })
        });
        let [whole, resumed] = ends.map(Result::unwrap);
        assert!(whole.2.is_some(), "the box was never planned anew");
        assert_eq!(whole.1, resumed.1);
        assert!(whole == resumed);
    }
    Ok(())
}

/// The energies are the known least of clusters of 13 and 55, and each starts near its icosahedron.
#[test]
fn clusters_find_their_minima_and_keep_their_velocities() -> Outcome {
    let golden = (1.0 + 5_f64.sqrt()) / 2.0;
    let corners = [1.0, -1.0]
        .into_iter()
        .flat_map(|a| [golden, -golden].map(|b| [[0.0, a, b], [a, b, 0.0], [b, 0.0, a]]))
        .flatten();
    let first: Vec<[f64; 3]> = corners.chain([[0.0; 3]]).collect();
    let is_near = |a: &[f64; 3], b: &[f64; 3]| (0..3).map(|axis| (a[axis] - b[axis]).powi(2)).sum::<f64>() < 4.1;
    let sums = (0..13).flat_map(|a| (a..13).map(move |b| (a, b))).filter(|&(a, b)| is_near(&first[a], &first[b]));
    let second: Vec<_> = sums.map(|(a, b)| [0, 1, 2].map(|axis| first[a][axis] + first[b][axis])).collect();
    for (sites, energy) in [(first.clone(), -44.326_801), (second, -279.248_470)] {
        let start = Configuration::of_positions(
            Bounds::new([-3.0; 3], [3.0; 3], [false; 3]),
            sites.iter().map(|site| site.map(|x| 0.5 * x)),
        );
        let mut md =
            Simulation::new(&Queue::serial(), &start, &plain::<f64>(f64::INFINITY), &hot(Method::AllPairs, 0.2))?;
        let (before, dynamics) = (md.atoms()?, Dynamics::minimize(Minimizer::new(1e-9)));
        for (steps, outcome) in [(5, LimitReached), (500, Converged), (0, Converged)] {
            assert_eq!(md.run(&dynamics, steps, |_, _| ControlFlow::Continue(()))?, outcome);
        }
        assert_within(md.thermo().potential_energy * sites.len() as f64, energy, 1e-6, sites.len());
        assert!(
            md.atoms()?
                .iter()
                .zip(before)
                .all(|(atom, before)| atom.velocity == before.velocity && atom.force[0].abs() <= 1e-9)
        );
        assert_within(run(&mut md, &Dynamics::new(1e-6), 10)?[0].temperature, 0.2, 1e-6, "temperature");
    }
    Ok(())
}

#[test]
fn atoms_thrown_down_at_random_settle() -> Outcome {
    for seed in 0..3 {
        let mut random = fastrand::Rng::with_seed(seed);
        let start = Configuration::of_positions(
            Bounds::periodic([6.0; 3]),
            (0..200).map(|_| [(); 3].map(|()| 6.0 * random.f64())),
        );
        let (field, mut setup) = (plain::<f64>(2.5).truncated(Truncation::ForceShift), Setup::default());
        setup.atom_size = 0.5;
        let mut md = Simulation::new(&Queue::serial(), &start, &field, &setup)?;
        assert_eq!(
            md.run(&Dynamics::minimize(Minimizer::new(1e-8)), 5000, |_, _| ControlFlow::Continue(()))?,
            Converged
        );
        assert!(md.thermo().potential_energy < -5.0, "{:?}", md.thermo());
        println!("{}", md.step());
    }
    Ok(())
}
