//! XYZ and extended XYZ.

use super::{assert_remark, edited, options, parse, parsed, refused, text};
use crate::support::refusal;
use oxsolve_solvers::md::files::Contents;
use oxsolve_solvers::md::{Bounds, Units};

const LATTICE: &str = "Lattice=\"6 0 0 0 7 0 0 0 8\"";

/// A frame in the base box whose rows start with a position.
fn frame(properties: &str, rows: &[&str]) -> String {
    let rows: Vec<_> = rows.iter().enumerate().map(|(at, row)| format!("{at} 0 0 {row}\n")).collect();
    format!("{}\n{LATTICE} Properties=pos:R:3:{properties}\n{}", rows.len(), rows.concat())
}

fn types(contents: &Contents) -> (Vec<u32>, Vec<(Option<&str>, f64)>) {
    let species = contents.configuration.species.iter().map(|species| (species.name.as_deref(), species.mass));
    (contents.configuration.atoms.iter().map(|atom| atom.kind).collect(), species.collect())
}

#[test]
fn the_comment_line_has_many_spellings() {
    for spelling in [
        "lattice = \"6 0 0 0 7 0 0 0 8\"",
        "Lattice=[[6, 0, 0], [0, 7, 0], [0, 0, 8]]",
        "Lattice='6 0 0 0 7 0 0 0 8'",
        "\"Lattice\"={6d0 0 0 4.3e-16 7 0 4.9e-16 4.9e-16 8}",
        "Bob's 3\" run: note= Lattice=\"6 0 0 0 7 0 0 0 8\"",
        "note=\"a \\\" Origin=1\" Lattice=\"6 0 0 0 7 0 0 0 8\" high_corner=\"9 9 9\"",
    ] {
        let bounds = parsed(edited("base.extxyz", LATTICE, spelling)).configuration.bounds;
        assert_eq!(bounds, Bounds::periodic([6.0, 7.0, 8.0]), "{spelling}");
    }
    let bounds =
        parsed(edited("base.extxyz", "pbc=\"T T T\"", "pbc=[true, False, 1] Origin=\"-1 2 3\"")).configuration.bounds;
    assert_eq!(bounds, Bounds::new([-1.0, 2.0, 3.0], [5.0, 9.0, 11.0], [true, false, true]));
}

#[test]
fn an_open_axis_without_a_length_encloses_the_atoms() {
    let cluster = parsed("2\n\nAr 0 1 2\nAr 3 1 2\n").configuration.bounds;
    assert_eq!(cluster, Bounds::new([-0.5, 0.5, 1.5], [3.5, 1.5, 2.5], [false; 3]));
    let slab = parsed(edited("slab.extxyz", "0 0 8", "0 0 0")).configuration.bounds;
    assert_eq!(slab, Bounds::new([0.0, 0.0, -0.125], [6.0, 7.0, 8.125], [true, true, false]));
}

#[test]
fn a_given_box_must_agree_with_the_file() {
    let boxed = |file: String, lengths| parse(file, &options(|options| options.lengths = Some(lengths)));
    for file in [text("base.extxyz"), "1\npbc=\"F F F\"\nAr 0 0 0\n".into()] {
        assert_eq!(boxed(file, [6.0, 7.0, 8.0]).unwrap().configuration.bounds, Bounds::periodic([6.0, 7.0, 8.0]));
    }
    refusal(boxed(text("base.extxyz"), [6.0, 7.0, 9.0]), &["[6.0, 7.0, 8.0]", "[6.0, 7.0, 9.0]", "remove `box`"]);
    refusal(boxed(text("slab.extxyz"), [6.0, 7.0, 8.0]), &["not periodic", "remove `box`"]);
    for length in [0.0, -1.0, f64::NAN, f64::INFINITY] {
        refusal(boxed(text("plain.xyz"), [6.0, 7.0, length]), &["positive, finite"]);
    }
}

#[test]
fn names_become_types_in_order_of_name_and_mass() {
    let contents = parsed(frame("species:S:1:masses:R:1", &["Kr 3", "Ar 40", "Ar 36", "Kr 3"]));
    assert_eq!(types(&contents), (vec![2, 1, 0, 2], vec![(Some("Ar"), 36.0), (Some("Ar"), 40.0), (Some("Kr"), 3.0)]));
    assert_remark(&contents, "`Ar` of mass 40.0 is type 2");
}

#[test]
fn numbers_are_types() {
    let gapped = parsed(frame("species:S:1:mass:R:1", &["3 5", "1 2"]));
    assert_eq!((types(&gapped), gapped.has_masses), ((vec![2, 0], vec![(None, 2.0), (None, 1.0), (None, 5.0)]), true));
    assert_remark(&gapped, "no atoms");
    let named = parsed(frame("type:I:1:species:S:1", &["2 Ar", "1 Kr"]));
    assert_eq!(types(&named), (vec![1, 0], vec![(Some("Kr"), 1.0), (Some("Ar"), 1.0)]));
}

#[test]
fn only_chemical_symbols_have_a_default_mass() {
    let real = options(|options| options.units = Units::Real);
    let elements = parse(frame("Z:I:1", &["36", "18"]), &real).unwrap();
    assert_eq!((types(&elements).1, elements.has_masses), (vec![(Some("Ar"), 39.948), (Some("Kr"), 83.798)], true));
    let labels = parse(frame("species:S:1", &["Ar", "CA"]), &real).unwrap();
    assert_eq!((types(&labels).1, labels.has_masses), (vec![(Some("Ar"), 39.948), (Some("CA"), 1.0)], false));
}

#[test]
fn momenta_are_in_the_units_of_ase() {
    // Argon with 1 eV, so p = √(2 m). Electronvolts per kcal/mol follow from SI.
    let file = frame("species:S:1:velo:R:3:momenta:R:3", &[&format!("Ar 7 7 7 {} 0 0", (2.0 * 39.948_f64).sqrt())]);
    for (units, expected) in [(Units::Metal, 1.0), (Units::Real, 23.060_548)] {
        let contents = parse(&file, &options(|options| options.units = units)).unwrap();
        let energy = 0.5 * 39.948 * contents.configuration.atoms[0].velocity[0].powi(2) * units.inertia();
        assert!((energy / expected - 1.0).abs() < 1e-6, "{energy} in {units:?}");
        assert_remark(&contents, "ignored: `velo`");
    }
    assert_remark(&parsed(file), "momenta but no masses");
}

#[test]
fn velocities_go_by_many_names() {
    for name in ["velo", "vel", "velocities", "Velocity"] {
        let contents = parsed(frame(&format!("{name}:R:3:charge:R:1:move_mask:L:1"), &["1 2 3 0.0 T # free"]));
        assert_eq!(contents.configuration.atoms[0].velocity, [1.0, 2.0, 3.0]);
    }
    let plain = parsed("1\n\nAr 0 0 0 1 2 3\n");
    assert!(!plain.has_velocities);
    assert_remark(&plain, "after the position are ignored");
}

#[test]
fn a_trajectory_that_was_cut_short_still_gives_its_whole_frames() {
    let file = text("two-frames.extxyz") + &text("truncated.extxyz");
    let at = |file: &str, frame| parse(file, &options(|options| options.frame = Some(frame)));
    assert_eq!(at(&file, 1).unwrap().configuration.bounds.high, [6.6, 7.7, 8.8]);
    refusal(at(&file, -1), &["line 15", "expected 5 atoms, found 4", "set `frame` to 1"]);
    assert_remark(&at(&text("two-frames.extxyz"), -1).unwrap(), "frame 1 is used");
    for frame in [2, -3, i64::MAX] {
        refusal(at(&text("two-frames.extxyz"), frame), &[&format!("`frame` is {frame}"), "0 to 1"]);
    }
}

#[test]
fn faults_are_refused_with_their_line_and_cause() {
    let edits: &[(&str, &str, &[&str])] = &[
        ("5\n", "0\n", &["line 1", "0 atoms"]),
        ("5\n", "4\n", &["line 7", "count of the frame before"]),
        ("5\n", "6\n", &["line 1", "expected 6 atoms, found 5"]),
        ("5\n", "1000000000000000\n", &["expected 1000000000000000 atoms, found 5"]),
        (LATTICE, "", &["line 2", "no `Lattice`", "set `box`"]),
        ("Lattice", "note=\"a Lattice", &["line 2", "inside a quote"]),
        ("0 7 0", "0 -7 0", &["line 2", "along y"]),
        ("0 7 0", "0 0 0", &["line 2", "along y"]),
        ("0 7 0", "0 nan 0", &["line 2", "`Lattice`", "not finite"]),
        ("T T T\"", "T T T", &["line 2", "`pbc` has no closing quote"]),
        ("T T T", "T T", &["line 2", "3 flags"]),
        ("T T T", "T T P", &["line 2", "`P` is neither"]),
        ("pbc=", "pbc=T pbc=", &["line 2", "twice"]),
        ("pos:R:3", "pos:R:2", &["line 2", "`pos` 2 columns"]),
        ("pos:R:3", "pos:R", &["line 2", "`pos:R`"]),
        ("pos:R:3", "place:R:3", &["line 2", "no positions"]),
        ("pos:R:3", "pos:R:3:vel:R:3:velo:R:3", &["line 2", "`velo` repeats"]),
        ("0.375", "0.375 1", &["line 4", "expected 4 columns, found 5"]),
        (" 0.375", "", &["line 4", "expected 4 columns, found 3"]),
        ("Ar 1.625", "2 1.625", &["line 4", "line 3", "only numbers or names"]),
    ];
    for (from, to, facts) in edits {
        refused(edited("two-frames.extxyz", from, to), facts);
    }
    let columns: &[(&str, &[&str], &[&str])] = &[
        ("id:I:1", &["4", "4"], &["the id 4"]),
        ("id:I:1", &["0"], &["line 3", "the id 0"]),
        ("type:I:1", &["257"], &["line 3", "type 257"]),
        ("type:I:1:masses:R:1", &["1 2", "1 3"], &["line 4", "type 1 has another mass on line 3"]),
        ("type:I:1:species:S:1", &["1 Ar", "1 Kr"], &["line 4", "type 1 has another species on line 3"]),
        ("Z:I:1", &["119"], &["line 3", "atomic number"]),
        ("masses:R:1", &["-1"], &["line 3", "not positive"]),
        ("masses:R:1:momenta:R:3", &["1e-300 1e300 0 0"], &["atom 1", "not finite"]),
        ("initial_charges:R:1", &["0", "1"], &["line 4", "charge"]),
        ("move_mask:L:3", &["T T F"], &["line 3", "with a group"]),
    ];
    for (properties, rows, facts) in columns {
        refused(frame(properties, rows), facts);
    }
    let masses: Vec<_> = (1..=257).map(|mass| mass.to_string()).collect();
    refused(frame("masses:R:1", &masses.iter().map(String::as_str).collect::<Vec<_>>()), &["line 259", "256 types"]);
}
