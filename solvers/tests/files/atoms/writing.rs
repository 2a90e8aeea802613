//! The text that other programs will read.

use super::{frame, parsed, refused, written};
use oxsolve_solvers::md::PairForm;
use oxsolve_solvers::md::files::{Coefficient, Format, write, write_atoms, write_head};
use oxsolve_solvers::md::{Atom, Bounds, Configuration, Species, Units};
use std::io::ErrorKind;

fn slab() -> Configuration {
    let atom = Atom {
        position: [0.1, 2.0, 1e-7],
        velocity: [4.0, 5.0, 6.0],
        force: [7.0, 8.0, 9.0],
        id: 12,
        image: [-1, 3, 0],
        kind: 0,
    };
    Configuration::new(
        Bounds::new([-1.0, 0.0, 0.0], [5.0, 7.0, 8.5], [true, true, false]),
        [("Ar", 39.948), ("big \"B\" #2", 2.0)].map(|(name, mass)| Species::new(Some(name.into()), mass)).into(),
        vec![atom, Atom { id: 3, kind: 1, ..Atom::default() }],
    )
}

#[test]
fn each_format_has_its_layout() {
    assert_eq!(
        written(&slab(), Format::Data),
        "LAMMPS data file from oxsolve, timestep = 20, units = lj, boundary = p p f\n\n2 atoms\n2 atom types\n\n\
         -1 5 xlo xhi\n0 7 ylo yhi\n0 8.5 zlo zhi\n\nMasses\n\n1 39.948 # Ar\n2 2 # big%20%22B%22%20%232\n\n\
         Atoms # atomic\n\n12 1 0.1 2 1e-7 -1 3 0\n3 2 0 0 0 0 0 0\n\nVelocities\n\n12 4 5 6\n3 0 0 0\n"
    );
    assert_eq!(
        written(&slab(), Format::Xyz),
        "2\nLattice=\"6 0 0 0 7 0 0 0 8.5\" Origin=\"-1 0 0\" \
         Properties=species:S:1:pos:R:3:id:I:1:type:I:1:image:I:3:masses:R:1:velo:R:3:forces:R:3 pbc=\"T T F\" \
         units=lj step=20 time=0.1 type_masses=\"39.948 2\" type_names=\"1:Ar 2:big%20%22B%22%20%232\"\n\
         Ar 0.1 2 1e-7 12 1 -1 3 0 39.948 4 5 6 7 8 9\nX 0 0 0 3 2 0 0 0 2 0 0 0 0 0 0\n"
    );
    assert_eq!(
        written(&slab(), Format::Dump),
        "ITEM: TIMESTEP\n20\nITEM: NUMBER OF ATOMS\n2\nITEM: BOX BOUNDS pp pp ff\n-1 5\n0 7\n0 8.5\n\
         ITEM: ATOMS id type x y z ix iy iz vx vy vz fx fy fz\n\
         12 1 0.1 2 1e-7 -1 3 0 4 5 6 7 8 9\n3 2 0 0 0 0 0 0 0 0 0 0 0 0\n"
    );
}

#[test]
fn the_frame_chooses_the_columns() {
    for (format, velocities, forces, named, row) in [
        (Format::Dump, false, true, "iz fx fy fz\n", " -1 3 0 7 8 9\n"),
        (Format::Dump, false, false, "iz\n", " -1 3 0\n"),
        (Format::Xyz, true, false, "masses:R:1:velo:R:3 ", " 39.948 4 5 6\n"),
        (Format::Xyz, false, true, "masses:R:1:forces:R:3 ", " 39.948 7 8 9\n"),
        (Format::Data, false, true, "Velocities", "\n12 4 5 6\n"),
    ] {
        let mut bytes = Vec::new();
        let mut frame = frame(&slab());
        (frame.velocities, frame.forces) = (velocities, forces);
        write(&mut bytes, format, &frame, &slab().atoms).unwrap();
        let text = String::from_utf8(bytes).unwrap();
        assert!(text.contains(named) && text.contains(row), "{text}");
    }
}

#[test]
fn coefficients_and_units_read_back() {
    let pair =
        |types, cutoff| Coefficient::new(types, PairForm::LennardJones { epsilon: 0.1 + 0.2, sigma: 3.405 }, cutoff);
    let like = vec![pair([0, 0], None), pair([1, 1], None)];
    let all = vec![pair([0, 0], Some(8.5)), pair([0, 1], Some(7.0)), pair([1, 1], None)];
    for (coefficients, cutoff) in [(like, Some(8.5)), (all, None)] {
        let mut frame = frame(&slab());
        (frame.coefficients, frame.cutoff, frame.units) = (coefficients.clone(), cutoff, Units::Real);
        for format in [Format::Data, Format::Xyz] {
            let mut bytes = Vec::new();
            write(&mut bytes, format, &frame, &slab().atoms).unwrap();
            let contents = parsed(bytes);
            assert_eq!((&contents.coefficients, contents.cutoff, contents.units), (&coefficients, cutoff, Units::Real));
        }
        frame.coefficients.pop();
        assert_eq!(write_head(&mut Vec::new(), Format::Data, &frame).unwrap_err().kind(), ErrorKind::InvalidInput);
    }
    for (pairs, fact) in [("1:3:1:1", "up to 2"), ("1:1:1", "epsilon:sigma"), ("1:2:1:1 2:1:1:1", "twice")] {
        let text = written(&slab(), Format::Xyz).replace("step=", &format!("lj_pairs='{pairs}' step="));
        refused(text, &["line 2", "`lj_pairs`", fact]);
    }
}

#[test]
fn blocks_make_the_same_text() {
    let many = Configuration::new(slab().bounds, slab().species, slab().atoms.repeat(2000));
    let (frame, mut bytes) = (frame(&many), Vec::new());
    write_head(&mut bytes, Format::Xyz, &frame).unwrap();
    for block in many.atoms.chunks(7).chain([&[][..]]) {
        write_atoms(&mut bytes, Format::Xyz, &frame, block).unwrap();
    }
    assert!(bytes == written(&many, Format::Xyz).as_bytes());
}

#[test]
fn what_could_not_be_read_back_is_refused() {
    let good = slab().atoms[0];
    for (atoms, fact) in [
        (vec![good], "2 atoms, but 1"),
        (vec![good, Atom { id: 5, kind: 2, ..good }], "atom 5: its type is 3"),
        (vec![good, Atom { id: 5, velocity: [f64::NAN; 3], ..good }], "atom 5: a value is NaN"),
    ] {
        for format in [Format::Data, Format::Xyz, Format::Dump] {
            let error = write(&mut Vec::new(), format, &frame(&slab()), &atoms).unwrap_err();
            assert!(error.kind() == ErrorKind::InvalidInput && error.to_string().contains(fact), "{error}");
        }
    }
}
