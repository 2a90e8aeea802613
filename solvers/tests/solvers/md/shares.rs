//! Starting from atoms of which each rank has only a share.

use super::{EXACT, hot, plain, run, setup_of};
use oxsolve_kernels::Queue;
use oxsolve_solvers::Result;
use oxsolve_solvers::comm::Communicator;
use oxsolve_solvers::md::*;
use oxsolve_testkit::{Outcome, on_ranks};
use std::sync::Arc;

/// A part of a crystal, by rising ids that have gaps.
fn crystal(cells: usize, kept: impl Fn([f64; 3]) -> bool) -> Configuration {
    let crystal = Lattice::new(Crystal::Fcc, [cells; 3], 0.8442);
    let places = crystal.atoms(0..crystal.count()).map(|atom| atom.position).filter(|&place| kept(place));
    let mut whole = Configuration::of_positions(crystal.bounds(), places);
    whole.atoms.iter_mut().for_each(|atom| atom.id = atom.id * atom.id + 2);
    whole
}

/// Joins each atom to the next, if that is near.
fn chained(mut whole: Configuration) -> Configuration {
    let is_near = |pair: &&[Atom]| (0..3).all(|axis| (pair[0].position[axis] - pair[1].position[axis]).abs() < 1.0);
    let bond = |pair: &[Atom]| Bond { atoms: [pair[0].id, pair[1].id], kind: 0 };
    (whole.topology.bonds, whole.topology.bond_types) = (whole.atoms.windows(2).filter(is_near).map(bond).collect(), 1);
    whole.topology.molecules = whole.atoms.iter().map(|atom| [atom.id, atom.id % 3]).collect();
    whole
}

/// The first rank gives no atom, and the others take turns from the last.
fn share_of(whole: &Configuration, ranks: &Arc<dyn Communicator>) -> Result<Share> {
    let mut own = whole.clone();
    let turns = (1..ranks.size()).cycle().zip(whole.atoms.iter().rev());
    own.atoms = turns.filter(|&(rank, _)| rank == ranks.rank()).map(|(_, &atom)| atom).collect();
    Share::new(own, ranks.clone())
}

/// On each rank, what becomes of the whole and of the shares: its count of atoms and all their bits, or the refusal.
fn outcomes(whole: &Configuration, setup: &Setup, ranks: usize) -> Vec<[Result<String>; 2]> {
    let bonds = vec![BondPotential::Harmonic { k: 5.0, r0: 1.6 }; whole.topology.bond_types];
    let (queue, field) = (Queue::serial(), plain::<f64>(2.5).with_bonds(bonds, [1.0; 3]));
    on_ranks(ranks, |ranks| {
        let share = share_of(whole, &ranks).unwrap();
        [Start::from(whole), Start::from(&share)].map(|start| {
            let mut simulation = Simulation::on_ranks(&queue, start, &field, setup, ranks.clone())?;
            run(&mut simulation, &Dynamics::new(0.005), 3)?;
            Ok(format!("{} {:?} {:?}", simulation.own_count(), simulation.thermo(), simulation.atoms()?))
        })
    })
}

#[test]
fn shares_run_with_the_bits_of_the_whole() -> Outcome {
    let (mut held, mut floor) = (hot(EXACT, 1.0), Group::default());
    (floor.region, floor.is_frozen) = (Some([[-1.0; 3], [99.0, 99.0, 1.0]]), true);
    held.groups = vec![floor];
    let droplet = crystal(8, |place| place.iter().map(|x| (x - 4.0).powi(2)).sum::<f64>() < 14.0);
    let cases = [
        (crystal(4, |_| true), hot(EXACT, 1.0), 2),
        (droplet, hot(EXACT, 1.0), 5),
        (chained(crystal(5, |[_, _, z]| z < 3.0)), held, 3),
        (crystal(4, |[x, y, z]| x + y < 0.5 && z < 4.0), hot(Method::AllPairs, 1.0), 6),
    ];
    for (whole, setup, ranks) in cases {
        for [of_whole, of_shares] in outcomes(&whole, &setup, ranks) {
            assert!(of_whole? == of_shares?, "{} atoms", whole.atoms.len());
        }
    }
    Ok(())
}

#[test]
fn every_rank_names_the_fault_that_one_would() {
    type Damage = fn(&mut Configuration);
    let cases: [(&str, Damage); 5] = [
        ("overlap", |whole| (0..9).for_each(|at| whole.atoms[250 - at].position = whole.atoms[at].position)),
        ("two atoms have the id", |whole| whole.atoms[200].id = whole.atoms[3].id),
        ("not finite", |whole| [100, 200].into_iter().for_each(|at| whole.atoms[at].velocity[1] = f64::NAN)),
        ("outside 1 to 2^53", |whole| whole.atoms[255].id = u64::MAX),
        ("off the plane", |whole| whole.bounds = whole.bounds.flattened()),
    ];
    for (fact, damage) in cases {
        let mut whole = crystal(4, |_| true);
        damage(&mut whole);
        let all = outcomes(&whole, &setup_of(EXACT), 5);
        let expected = all[0][0].as_ref().unwrap_err().to_string();
        assert!(expected.contains(fact), "{expected}");
        all.iter().for_each(|[_, of_shares]| assert_eq!(of_shares.as_ref().unwrap_err().to_string(), expected));
    }
}

#[test]
fn a_share_is_refused_on_other_ranks() {
    for refusal in on_ranks(2, |ranks| {
        let share = share_of(&crystal(4, |_| true), &ranks).unwrap();
        Simulation::new(&Queue::serial(), &share, &plain::<f64>(2.5), &Setup::default()).err().unwrap().to_string()
    }) {
        assert!(refusal.contains("run them on the ranks that share them"), "{refusal}");
    }
}

#[test]
fn copies_of_shares_are_even_shares_of_the_copies() -> Outcome {
    for (cells, copies, ranks) in [(1, [3, 2, 4], 7), (2, [1, 2, 1], 5), (1, [1, 1, 2], 11)] {
        let whole = chained(crystal(cells, |_| true));
        let all = whole.replicated(copies)?;
        for (rank, share) in
            on_ranks(ranks, |ranks| share_of(&whole, &ranks)?.replicated(copies)).into_iter().enumerate()
        {
            let (mut expected, count) = (all.clone(), all.atoms.len());
            expected.atoms = all.atoms[count * rank / ranks..count * (rank + 1) / ranks].to_vec();
            assert_eq!(share?.own(), &expected);
        }
    }
    Ok(())
}

#[test]
fn a_slab_of_over_a_million_atoms_is_cut_by_a_sample() -> Outcome {
    let (whole, field, setup) = (crystal(104, |[x, ..]| x < 42.0), plain::<f64>(2.5), Setup::default());
    let expected = Plan::new(&whole, &field, &setup, 8)?;
    assert!(whole.atoms.len() > 1 << 20 && expected.partition()[0] == 1);
    for plan in on_ranks(3, |ranks| Plan::new(&share_of(&whole, &ranks)?, &field, &setup, 8)) {
        let plan = plan?;
        assert_eq!(plan.partition(), expected.partition());
        assert!((plan.bytes().0 as f64 / expected.bytes().0 as f64 - 1.0).abs() < 0.01);
    }
    Ok(())
}
