//! Each term's forces and virial against differences of its energy, and a term and an observer from outside.

use super::*;
use oxsolve_kernels::{Index, Scalar, Sum, Table, kernel};
use oxsolve_testkit::{Outcome, on_every_backend};
use std::array::from_fn;

on_every_backend!(forces_and_virials_are_slopes_of_the_energy, a_term_and_an_observer_from_outside);

type Field = ForceField<AnyPair<f64>>;

const MORSE: PairForm = PairForm::Morse { d0: 0.7, alpha: 3.0, r0: 1.2 };
const SPRING: BondPotential = BondPotential::Harmonic { k: 40.0, r0: 1.0 };
const FENE: BondPotential = BondPotential::Fene { k: 10.0, r0: 2.0, epsilon: 1.0, sigma: 1.05 };

fn morse(r: f64) -> [f64; 3] {
    let decay = (3.0 * (1.2 - r)).exp();
    [r, 0.7 * decay * (decay - 2.0), 4.2 * decay * (decay - 1.0)]
}

/// 216 atoms of two types near the sites of a tilted lattice, in zigzag chains of six. Their ids have gaps.
pub fn chains(seed: u64) -> Configuration {
    let (mut random, bounds) =
        (fastrand::Rng::with_seed(seed), Bounds::new([-1.0; 3], [5.9; 3], [true; 3]).tilted([0.9, -0.6, 1.2]));
    let atom = |at: u64| {
        let place = [at % 6, at / 6 % 6, at / 36].map(|cell| (cell as f64 + 0.4 + 0.14 * random.f64()) / 6.0);
        let position: [f64; 3] =
            from_fn(|axis| (0..3).map(|edge| place[edge] * bounds.edges()[edge][axis]).sum::<f64>() - 1.0);
        Atom { position, id: 3 * at + 5, kind: random.u32(0..2), ..Atom::default() }
    };
    let mut start = Configuration::new(
        bounds,
        vec![Species::new(None, 1.0), Species::new(None, 2.0)],
        (0..216).map(atom).collect(),
    );
    for (plane, row, column) in (0..6).flat_map(|z| (0..3).flat_map(move |y| [0, 3].map(|x| (z, 2 * y, x)))) {
        let ids = [(0, 0), (0, 1), (1, 1), (1, 0), (2, 0), (2, 1)]
            .map(|(x, y)| 3 * (36 * plane + 6 * (row + y) + (column + x + 1) % 6) + 5);
        start
            .topology
            .bonds
            .extend(ids.windows(2).zip(0..).map(|(ids, at)| Bond { atoms: [ids[0], ids[1]], kind: at % 2 }));
        start
            .topology
            .angles
            .extend(ids.windows(3).zip(0..).map(|(ids, at)| Angle { atoms: [ids[0], ids[1], ids[2]], kind: at % 2 }));
    }
    (start.topology.bond_types, start.topology.angle_types) = (2, 2);
    start
}

fn bonded(field: Field, special: [f64; 3]) -> Field {
    let angles = [AnglePotential::Harmonic { k: 9.0, theta0: 100.0 }, AnglePotential::Cosine { k: 1.5 }];
    field.with_bonds([SPRING, FENE], special).with_angles(angles)
}

fn pairs(forms: [PairForm; 3]) -> Field {
    ForceField::new(2, |a, b| (forms[a + b].into(), 2.5)).truncated(Truncation::ForceShift)
}

fn no_pairs() -> Field {
    pairs([PairForm::LennardJones { epsilon: 0.0, sigma: 1.0 }; 3])
}

fn tables() -> Result<Tabulated<f64>> {
    let table = PairTable::new((0..=4000).map(|at| morse((0.25 + 0.0015 * f64::from(at)).sqrt())).collect())?;
    Ok([[0, 0], [0, 1], [1, 1]].into_iter().fold(Tabulated::new(2), |all, types| all.with(types, table.clone(), 2.5)))
}

/// A Finnis-Sinclair potential whose four densities all differ.
fn alloy() -> Result<Eam<f64>> {
    let table = |step: f64, value: &dyn Fn(f64) -> f64| {
        (0..600).map(|at| format!("{}\n", value(f64::from(at) * step))).collect::<String>()
    };
    let (fade, mut text) =
        (|r: f64| (2.5 - r).max(0.0).powi(4), "UNITS: lj\n\n\n2 A B\n600 0.5 600 0.005 2.5\n".to_owned());
    for element in [1.0, 2.0] {
        text += &format!("1 1.0\n{}", table(0.5, &|density| -element * (density + 1.0).sqrt()));
        text.extend([1.0, 0.7].map(|other| table(0.005, &|r| fade(r) * (element * other + r).recip())));
    }
    text.extend([1.0, 1.2, 0.8].map(|depth| table(0.005, &|r| depth * r * fade(r) * (1.4 - r))));
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, text).unwrap();
    Ok(Eam::new(files::read_eam(&file)?, [1, 0]))
}

pub fn fields() -> Result<Vec<(&'static str, Field)>> {
    let forms = [
        PairForm::LennardJones { epsilon: 1.0, sigma: 0.9 },
        MORSE,
        PairForm::Buckingham { a: 4e3, rho: 0.12, c: 0.4 },
    ];
    Ok(vec![
        ("bonds and angles", bonded(no_pairs(), [1.0; 3])),
        ("pairs", bonded(pairs(forms), [0.0, 0.3, 0.5])),
        ("tables", bonded(no_pairs().with(tables()?), [0.2, 0.0, 1.0])),
        ("EAM", bonded(no_pairs().with(alloy()?), [0.0, 1.0, 1.0])),
    ])
}

fn forces_and_virials_are_slopes_of_the_energy(queue: &Queue) -> Outcome {
    const STEP: f64 = 2e-6;
    for (seed, (name, field)) in (0..).zip(fields()?) {
        let (start, setup) = (chains(seed), Setup::default());
        let (thermo, atoms) =
            on_ranks(queue, 1 + seed as usize, (&start, &field, &setup), |md| Ok((md.thermo(), md.atoms()?)))?;
        let slope = |change: &dyn Fn(&mut Configuration, f64)| -> Result<f64> {
            let energy = |step| {
                let mut changed = start.clone();
                change(&mut changed, step);
                Simulation::new(&Queue::serial(), &changed, &field, &setup)
                    .map(|md| 216.0 * md.thermo().potential_energy)
            };
            Ok((energy(STEP)? - energy(-STEP)?) / (2.0 * STEP))
        };
        for (at, axis) in [(7 + seed as usize, 0), (100, 1), (215, 2)] {
            assert_within(
                atoms[at].force[axis],
                -slope(&|moved, step| moved.atoms[at].position[axis] += step)?,
                1e-5,
                (name, at),
            );
        }
        for (part, [along, with]) in [[0, 0], [1, 1], [2, 2], [0, 1], [0, 2], [1, 2]].into_iter().enumerate() {
            let strain = |strained: &mut Configuration, step: f64| {
                let (mut edges, bounds) = (strained.bounds.edges(), &mut strained.bounds);
                let points =
                    strained.atoms.iter_mut().map(|atom| &mut atom.position).chain(&mut edges).chain([&mut bounds.low]);
                points.for_each(|point| point[along] += step * point[with]);
                bounds.high = from_fn(|axis| bounds.low[axis] + edges[axis][axis]);
                bounds.tilt = [edges[1][0], edges[2][0], edges[2][1]];
            };
            assert_within(thermo.pressure_tensor[part], -slope(&strain)? / thermo.volume, 1e-6, (name, part));
        }
    }
    Ok(())
}

#[test]
fn each_term_conserves_energy_to_second_order() -> Outcome {
    for (seed, (name, field)) in (10..).zip(fields()?) {
        let field = if name == "tables" { bonded(pairs([MORSE; 3]), [0.2, 0.0, 1.0]) } else { field };
        let scatter = |dt: f64| -> Result<f64> {
            let mut md = Simulation::new(&Queue::serial(), &chains(seed), &field, &hot(EXACT, 0.5))?;
            let first = md.thermo().total_energy();
            Ok(run(&mut md, &Dynamics::new(dt), (0.6 / dt) as u64)?
                .iter()
                .map(|row| (row.total_energy() - first).abs())
                .fold(0.0, f64::max))
        };
        let (coarse, fine) = (scatter(0.002)?, scatter(0.001)?);
        assert!(fine < 2e-4 && coarse > 3.0 * fine, "{name}: {coarse:e}, {fine:e}");
    }
    Ok(())
}

#[test]
fn the_jump_at_the_end_of_a_table_is_no_drift() -> Outcome {
    let mut crystal = Lattice::new(Crystal::Fcc, [4; 3], Crystal::Fcc.density(2.5 / 2.5_f64.sqrt()));
    crystal.mixture.push((Species::new(None, 1.0), 0.0));
    let mut md = Simulation::new(&Queue::serial(), &crystal, &no_pairs().with(tables()?), &hot(EXACT, 0.01))?;
    let (first, last) = (md.thermo(), run(&mut md, &Dynamics::new(0.002), 50)?[4]);
    assert!((last.total_energy() - first.total_energy()).abs() > 0.03);
    assert_within(md.energy_drift()?.unwrap(), 0.0, 1e-4, "drift");
    Ok(())
}

#[test]
fn an_atom_may_have_many_bonds() -> Outcome {
    let arms = (0..7).map(|arm| [1.1 + 0.1 * f64::from(arm), 0.8 * f64::from(arm)]);
    let ends = arms.clone().map(|[length, angle]| [5.0 + length * angle.cos(), 5.0 + length * angle.sin(), 5.0]);
    let mut star = Configuration::of_positions(Bounds::periodic([10.0; 3]), [[5.0; 3]].into_iter().chain(ends));
    (star.topology.bonds, star.topology.bond_types) =
        ((2..9).map(|end| Bond { atoms: [1, end], kind: 0 }).collect(), 1);
    let field = ForceField::<LennardJones<f64>>::without_pairs(1).with_bonds([SPRING], [1.0; 3]);
    let hub = on_ranks(&Queue::serial(), 2, (&star, &field, &Setup::default()), Simulation::atoms)?[0];
    assert_within(
        hub.force[0],
        arms.map(|[length, angle]| 80.0 * (length - 1.0) * angle.cos()).sum(),
        1e-11,
        "the hub",
    );
    Ok(())
}

#[test]
fn morse_buckingham_and_tables_have_their_formulas() -> Outcome {
    let buckingham = PairForm::Buckingham { a: 900.0, rho: 0.2, c: 3.0 };
    for r in [0.71, 1.0, 1.2345, 2.49] {
        let mut dimer = Configuration::of_positions(Bounds::periodic([6.0; 3]), [[0.0; 3], [r, 0.0, 0.0]]);
        dimer.species.push(Species::new(None, 1.0));
        let (decay, plain) = (900.0 * (-r / 0.2_f64).exp(), |form| pairs([form; 3]).truncated(Truncation::Plain));
        let closed = [r, decay - 3.0 / r.powi(6), decay / 0.2 - 18.0 / r.powi(7)];
        for (field, [_, energy, force], tolerance) in [
            (plain(MORSE), morse(r), 1e-12),
            (plain(buckingham), closed, 1e-12),
            (no_pairs().with(tables()?), morse(r), 1e-6),
        ] {
            let mut md = Simulation::new(&Queue::serial(), &dimer, &field, &Setup::default())?;
            assert_within(2.0 * md.thermo().potential_energy, energy, tolerance, r);
            assert_within(md.atoms()?[1].force[0], force, tolerance, r);
        }
    }
    Ok(())
}

#[test]
fn copies_have_the_same_energy_and_pressure_whatever_the_image_flags() -> Outcome {
    let (mut start, (_, field)) = (chains(3), fields()?.swap_remove(1));
    start.atoms.iter_mut().zip(0..).for_each(|(atom, at)| atom.image = [at % 3 - 1, 0, at % 2]);
    let one = Simulation::new(&Queue::serial(), &start, &field, &Setup::default())?.thermo();
    let many =
        on_ranks(
            &Queue::serial(),
            4,
            (&start.replicated([3, 1, 2])?, &field, &Setup::default()),
            |md| Ok(md.thermo()),
        )?;
    assert_within(many.potential_energy, one.potential_energy, 1e-12, "energy");
    assert_within(many.volume, 6.0 * one.volume, 1e-9, "volume");
    (0..6).for_each(|part| assert_within(many.pressure_tensor[part], one.pressure_tensor[part], 1e-11, part));
    Ok(())
}

#[test]
fn what_a_term_cannot_take_names_the_atoms() -> Outcome {
    let dimer = |bonds: &[Bond], speed: f64| {
        let mut dimer = Configuration::of_positions(Bounds::periodic([20.0; 3]), [[9.0; 3], [10.0, 9.0, 9.0]]);
        dimer.species.push(Species::new(None, 1.0));
        (dimer.atoms[1].velocity[0], dimer.topology.bonds, dimer.topology.bond_types) = (speed, bonds.into(), 1);
        dimer
    };
    let (bond, slack) = ([Bond { atoms: [2, 1], kind: 0 }], BondPotential::Harmonic { k: 0.01, r0: 1.0 });
    for (start, field, ranks, phrase) in [
        (dimer(&bond, 100.0), no_pairs().with_bonds([FENE], [0.0; 3]), 2, "bond of atoms 1 and 2 is broken"),
        (dimer(&bond, 20.0), no_pairs().with_bonds([slack], [0.0; 3]), 1, "bond of atoms 1 and 2 is broken"),
        (dimer(&bond, 20.0), no_pairs().with_bonds([slack], [0.0; 3]), 8, "raise `ghost_range`"),
        (dimer(&[], -40.0), no_pairs().with(tables()?), 2, "atom 2 is nearer to another than their table"),
        (dimer(&bond, 0.0), no_pairs(), 1, "1 types of bond, and 0 potentials"),
        (dimer(&[Bond { atoms: [1, 7], kind: 0 }], 0.0), no_pairs().with_bonds([FENE], [0.0; 3]), 2, "needs atom 7"),
    ] {
        let outcome = on_ranks(&Queue::serial(), ranks, (&start, &field, &Setup::default()), |md| {
            run(md, &Dynamics::new(0.005), 200)
        });
        let message = outcome.unwrap_err().to_string();
        assert!(message.contains(phrase), "{message}");
    }
    Ok(())
}

/// The energy -√n of an atom with the smooth count of neighbours n = Σ (4 - r²)², which takes two passes.
struct Crowding;

#[kernel]
fn count(
    slope: &mut f64,
    length: &u32,
    at: Index,
    entries: Table<u32>,
    layout: ListLayout,
    sites: Table<Site>,
    space: &Scalar<Space>,
    tally: &mut Sum<Tally>,
) {
    let mut count = 0.0;
    for entry in 0..*length {
        let other = entries[layout.entry(at[0], entry)] as usize;
        let [x, y, z] = space.apart(sites[at[0]], sites[other]);
        count += if other == at[0] { 0.0 } else { (4.0 - x * x - y * y - z * z).max(0.0).powi(2) };
    }
    *slope = -0.5 / count.sqrt();
    tally.add(Tally::of_energy(-count.sqrt()));
}

#[kernel]
fn pull(
    force: &mut [f64; 3],
    length: &u32,
    at: Index,
    entries: Table<u32>,
    layout: ListLayout,
    sites: Table<Site>,
    slopes: Table<f64>,
    space: &Scalar<Space>,
) {
    for entry in 0..*length {
        let other = entries[layout.entry(at[0], entry)] as usize;
        let [x, y, z] = space.apart(sites[at[0]], sites[other]);
        let strength = 4.0 * (slopes[at[0]] + slopes[other]) * (4.0 - x * x - y * y - z * z).max(0.0);
        *force = [force[0] + strength * x, force[1] + strength * y, force[2] + strength * z];
    }
}

impl ForceTerm for Crowding {
    type Data = oxsolve_kernels::Buffer<f64>;

    fn upload(&self, queue: &Queue) -> Result<Self::Data> {
        Ok(queue.zeros(0)?)
    }

    fn add(&self, slopes: &mut Self::Data, to: &mut Evaluation) -> Result<()> {
        let Lists { lengths, entries, layout, .. } = to.neighbours;
        to.make_room(slopes)?;
        let call = count(&mut *slopes, lengths, entries, *layout, to.sites, to.space, to.tally.view_mut());
        to.launch(call)?;
        to.share(slopes)?;
        let call = pull(&mut *to.forces, lengths, entries, *layout, to.sites, &*slopes, to.space);
        to.launch(call)
    }

    fn cutoff(&self) -> f64 {
        2.0
    }
}

#[kernel]
fn sum_speeds(atom: &Atom, twice: &mut Sum<f64>) {
    let [x, y, z] = atom.velocity;
    twice.add(x * x + y * y + z * z);
}

/// The kinetic energy of atoms of unit mass, and the report of the same step.
struct Kinetic(Vec<(f64, Thermo)>);

impl Observer for Kinetic {
    fn observe(&mut self, snapshot: &mut Snapshot) -> Result<()> {
        let (atoms, mut twice) = (snapshot.atoms()?, 0.0);
        snapshot.queue().launch(atoms.len(), sum_speeds(&atoms, &mut twice))?;
        self.0.push((0.5 * snapshot.sum_over_ranks(&[twice])?[0], snapshot.thermo()));
        Ok(())
    }
}

fn a_term_and_an_observer_from_outside(queue: &Queue) -> Outcome {
    let (crystal, field) =
        (Lattice::new(Crystal::Fcc, [4; 3], 0.9), plain::<f64>(2.5).truncated(Truncation::ForceShift).with(Crowding));
    for ranks in [1, 3] {
        let (first, seen) = on_ranks(queue, ranks, (&crystal, &field, &hot(EXACT, 2.0)), |md| {
            let (first, mut kinetic) = (md.thermo(), Kinetic(vec![]));
            md.run_observed(&Dynamics::new(0.001), 70, 20, &mut [&mut kinetic]).map(|_| (first, kinetic.0))
        })?;
        let edge2 = (4.0_f64 / 0.9).powf(2.0 / 3.0);
        let count = 12.0 * (4.0 - 0.5 * edge2).powi(2) + 6.0 * (4.0 - edge2).powi(2);
        let pairs =
            Simulation::new(queue, &crystal, &plain::<f64>(2.5).truncated(Truncation::ForceShift), &Setup::default())?;
        assert_within(first.potential_energy - pairs.thermo().potential_energy, -count.sqrt(), 1e-12, ranks);
        assert_eq!(seen.iter().map(|(_, thermo)| thermo.step).collect::<Vec<_>>(), [20, 40, 60]);
        for (kinetic, thermo) in seen {
            assert_within(kinetic / 256.0, thermo.kinetic_energy, 1e-12, ranks);
            assert_within(thermo.total_energy(), first.total_energy(), 2e-4, ranks);
        }
    }
    Ok(())
}
