//! Every row of the fixtures' `EXPECTED.md`.

use super::{assert_remark, fixture, options, text};
use crate::support::refusal;
use oxsolve_solvers::md::PairForm;
use oxsolve_solvers::md::files::{AtomStyle, Contents, Options, read};

const BASE_ENERGY: f64 = -4.9683644622659;

fn form(name: &str) -> Contents {
    read(fixture(name), &Options::default()).unwrap()
}

/// Summed over all periodic images, with geometric mixing.
fn energy(contents: &Contents) -> f64 {
    let (bounds, atoms) = (contents.configuration.bounds, &contents.configuration.atoms);
    let given = |types| match contents.coefficients.iter().find(|pair| pair.types == types)?.form {
        PairForm::LennardJones { epsilon, sigma } => Some((epsilon, sigma)),
        _ => None,
    };
    let mut energy = 0.0;
    for (one, other) in atoms.iter().flat_map(|one| atoms.iter().map(move |other| (one, other))) {
        let types = [one.kind.min(other.kind) as usize, one.kind.max(other.kind) as usize];
        let [first, second] = types.map(|kind| given([kind; 2]).unwrap_or((1.0, 1.0)));
        let (epsilon, sigma) = given(types).unwrap_or(((first.0 * second.0).sqrt(), (first.1 * second.1).sqrt()));
        let [xs, ys, zs] = bounds.periodic.map(|is_periodic| if is_periodic { -7..=7 } else { 0..=0 });
        for shift in
            xs.flat_map(|x| ys.clone().map(move |y| (x, y))).flat_map(|(x, y)| zs.clone().map(move |z| [x, y, z]))
        {
            let along =
                |axis: usize| (0..3).map(|edge| f64::from(shift[edge]) * bounds.edges()[edge][axis]).sum::<f64>();
            let square: f64 =
                (0..3).map(|axis| (one.position[axis] - other.position[axis] + along(axis)).powi(2)).sum();
            if square > 0.0 && square < 6.25 {
                let sixth = (sigma * sigma / square).powi(3);
                energy += 2.0 * epsilon * sixth * (sixth - 1.0);
            }
        }
    }
    energy
}

#[track_caller]
fn assert_energy(contents: &Contents, expected: f64, name: &str) {
    assert!((energy(contents) - expected).abs() < 1e-12, "{name}: {} is not {expected}", energy(contents));
}

#[test]
fn each_form_has_its_energy_or_its_refusal() {
    let refusals: [(&str, &[&str]); 7] = [
        ("bad-lattice.extxyz", &["line 2", "`Lattice` needs 9 numbers"]),
        ("truncated.extxyz", &["expected 5 atoms, found 4"]),
        ("nan.extxyz", &["line 5", "not finite"]),
        ("no-hint-ambiguous.data", &["`charge` and `molecular`", "set `atom_style`"]),
        ("duplicate-id.data", &["the id 3"]),
        ("short-atoms.data", &["expected 6 atoms, found 5"]),
        ("bad-type.data", &["line 17", "type 2"]),
    ];
    let table = text("EXPECTED.md");
    let rows: Vec<Vec<_>> =
        table.lines().filter(|row| row.starts_with("| `")).map(|row| row.split('|').map(str::trim).collect()).collect();
    assert_eq!(rows.len(), 33);
    for row in rows {
        let name = row[1].trim_matches('`');
        if let Some((_, facts)) = refusals.iter().find(|refusal| refusal.0 == name) {
            refusal(read(fixture(name), &Options::default()), facts);
        } else if name == "bonds.data" {
            assert_eq!(form(name).configuration.topology.bonds.len(), 1);
        } else if name == "overlap.extxyz" {
            // It is the simulation that refuses this.
            assert_eq!(form(name).configuration.atoms[2].position, [6.5, 0.5, 0.5]);
        } else {
            let contents = form(name);
            assert_eq!(contents.configuration.atoms.len(), if name == "small-box.extxyz" { 4 } else { 5 }, "{name}");
            assert_energy(&contents, row[4].parse().unwrap(), name);
        }
    }
}

#[test]
fn options_settle_what_a_form_leaves_open() {
    for (name, options, expected) in [
        ("plain.xyz", options(|options| options.lengths = Some([6.0, 7.0, 8.0])), BASE_ENERGY),
        ("no-hint-ambiguous.data", options(|options| options.atom_style = Some(AtomStyle::Molecular)), BASE_ENERGY),
        ("two-frames.extxyz", options(|options| options.frame = Some(1)), -3.5109369119838),
        ("two-frames.extxyz", options(|options| options.frame = Some(-1)), -3.5109369119838),
        ("two-frames.extxyz", options(|options| options.frame = Some(-2)), BASE_ENERGY),
    ] {
        assert_energy(&read(fixture(name), &options).unwrap(), expected, name);
    }
}

#[test]
fn velocities_and_masses_give_the_kinetic_energies() {
    for (name, expected) in [
        ("column-order.extxyz", 1.9375),
        ("momenta.extxyz", 3.875),
        ("unsorted-images.data", 3.5625),
        ("base.data", 0.0),
    ] {
        let Contents { configuration, has_velocities, .. } = form(name);
        let twice = configuration.atoms.iter().map(|atom| {
            configuration.species[atom.kind as usize].mass * atom.velocity.iter().map(|part| part * part).sum::<f64>()
        });
        assert_eq!((twice.sum::<f64>() / 2.0, has_velocities), (expected, expected > 0.0), "{name}");
    }
}

#[test]
fn atoms_are_sorted_and_keep_their_images() {
    let configuration = form("unsorted-images.data").configuration;
    assert_eq!(configuration.atoms.iter().map(|atom| atom.id).collect::<Vec<_>>(), [3, 7, 19, 40, 1000]);
    let (atom, lengths) = (configuration.atoms[2], configuration.bounds.lengths());
    let unwrapped = [0, 1, 2].map(|axis| atom.position[axis] + f64::from(atom.image[axis]) * lengths[axis]);
    assert_eq!(unwrapped, [-9.625, 10.75, -11.375]);
}

#[test]
fn each_assumption_gets_a_remark() {
    for (name, fact) in [
        ("two-frames.extxyz", "the first is used"),
        ("plain.xyz", "open cluster"),
        ("slab.extxyz", "open along z"),
        ("no-hint.data", "`atomic`"),
        ("no-properties.extxyz", "line 7, the last, has no line end"),
    ] {
        assert_remark(&form(name), fact);
    }
    for name in ["base.data", "base.extxyz", "column-order.extxyz", "pair-coeffs.data"] {
        assert_eq!(form(name).remarks, [""; 0], "{name}");
    }
}
