//! Bonds, angles and tilted boxes in atom files.

use super::*;
use oxsolve_solvers::md::{AnglePotential, Bond, BondPotential};

const WATER: &str = "title\n\n3 atoms\n1 atom types\n2 bonds\n2 bond types\n1 angles\n1 angle types\n0 dihedrals\n
0 9 xlo xhi\n0 8 ylo yhi\n-1 6 zlo zhi\n1 -2 3 xy xz yz\n\nBond Type Labels\n\n1 O-H\n2 O-D\n
Bond Coeffs # hybrid\n\n2 fene 30 1.5 1 1\nO-H harmonic 450 0.96\n\nAngle Coeffs\n\n1 55 104.52\n
Atoms # angle\n\n7 4 1 1 1 1\n2 4 1 2 1 1\n3 4 1 1 2 1\n\nBonds\n\n1 O-D 7 2\n2 1 7 3\n\nAngles\n\n1 1 2 7 3\n";

#[test]
fn bonds_angles_and_their_coefficients_read_back() {
    let contents = parsed(WATER);
    let topology = &contents.configuration.topology;
    assert_eq!(topology.bonds, [Bond { atoms: [7, 2], kind: 1 }, Bond { atoms: [7, 3], kind: 0 }]);
    assert_eq!(
        (topology.angles[0].atoms, topology.molecule(3), contents.configuration.bounds.tilt),
        ([2, 7, 3], 4, [1.0, -2.0, 3.0])
    );
    assert_eq!(contents.bonds[0], BondPotential::Harmonic { k: 450.0, r0: 0.96 });
    assert_eq!(contents.angles, [AnglePotential::Harmonic { k: 55.0, theta0: 104.52 }]);
    assert_remark(&contents, "taken as `harmonic`");

    let (mut head, mut bytes) = (frame(&contents.configuration), vec![]);
    (head.topology, head.special_bonds) = (topology.clone().into(), Some([0.0, 0.0, 0.5]));
    (head.bonds, head.angles) = (contents.bonds.clone(), contents.angles.clone());
    write(&mut bytes, Format::Data, &head, &contents.configuration.atoms).unwrap();
    let again = parsed(&bytes);
    assert_eq!(
        (&again.configuration, again.bonds, again.angles),
        (&contents.configuration, contents.bonds, contents.angles)
    );
    assert_eq!(again.special_bonds, head.special_bonds);
    bytes.clear();
    write(&mut bytes, Format::Xyz, &head, &again.configuration.atoms).unwrap();
    refused(bytes, &["line 2", "had bonds"]);
}

#[test]
fn what_would_be_lost_or_is_missing_is_refused() {
    for (from, to, facts) in [
        ("0 dihedrals", "1 dihedrals", &["line 9", "dihedrals are not supported"][..]),
        ("2 1 7 3", "2 1 7 8", &["needs atom 8"]),
        ("2 1 7 3", "2 3 7 3", &["line 39", "2 bond types"]),
        ("2 1 7 3\n", "", &["expected 2 rows about bonds, found 1"]),
        ("1 1 2 7 3", "1 1 2 7 2", &["one atom twice"]),
        ("Angles\n\n1 1 2 7 3\n", "", &["no `Angles` section"]),
        ("2 fene 30", "2 morse 30", &["line 23", "`morse`"]),
        ("Angle Coeffs", "Angle Coeffs # charmm", &["`charmm`"]),
        ("Angle Coeffs", "BondBond Coeffs", &["cross terms"]),
        ("104.52", "204.52", &["line 28", "180"]),
    ] {
        refused(WATER.replace(from, to), facts);
    }
}

/// The dot products of the edges, the position and the velocity, which no turn changes.
#[test]
fn any_three_edges_are_turned_into_the_standard_form() {
    let mut random = fastrand::Rng::with_seed(4);
    for _ in 0..50 {
        let vectors = [(); 5].map(|()| [(); 3].map(|()| 10.0 * random.f64() - 5.0));
        let [a, b, c, x, v] = vectors.map(|[x, y, z]| format!("{x} {y} {z}"));
        let xyz = format!("1\nLattice=\"{a} {b} {c}\" Properties=pos:R:3:velo:R:3:image:I:3\n{x} {v} 0 0 1\n");
        let data = format!(
            "t\n1 atoms\n1 atom types\n{a} avec\n{b} bvec\n{c} cvec\n0 0 0 abc origin\nAtoms # atomic\n1 1 {x} 0 0 1\nVelocities\n1 {v}\n"
        );
        for turned in [parsed(xyz), parsed(data)].map(|contents| contents.configuration) {
            let ([a, b, c], atom) = (turned.bounds.edges(), turned.atoms[0]);
            let found = [a, b, c.map(|part| part * f64::from(atom.image[2])), atom.position, atom.velocity];
            let dot =
                |all: &[[f64; 3]; 5], i: usize, j: usize| (0..3).map(|axis| all[i][axis] * all[j][axis]).sum::<f64>();
            (0..25).for_each(|at| assert!((dot(&found, at / 5, at % 5) - dot(&vectors, at / 5, at % 5)).abs() < 1e-11));
            assert_eq!(parsed(written(&turned, Format::Xyz)).configuration.bounds, turned.bounds);
        }
    }
}
