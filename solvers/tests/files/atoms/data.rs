//! LAMMPS data files.

use super::{assert_remark, edited, options, parse, parsed, refused, text};
use crate::support::refusal;
use oxsolve_solvers::md::PairForm;
use oxsolve_solvers::md::files::{AtomStyle, Coefficient};
use oxsolve_solvers::md::{Species, Units};

const HEADER: &str = "title\n2 atoms\n2 atom types\n0 6 xlo xhi\n0 7 ylo yhi\n0 8 zlo zhi\n";

#[test]
fn sections_come_in_any_order() {
    let mut sections = [
        "Velocities\n\n2 4 5 6\n1 1 2 3\n",
        "Atoms # atomic/kk\n\n2 Ar 1 1 1\n1 Kr 2 2 2\n",
        "PairIJ Coeffs # lj/cut/opt\n\nKr Ar 2 3 4\n2 2 5 6\nAr 1 7 8\n",
        "Masses\n\nKr 3 # heavy\n1 2\n",
        "Bond Coeffs # harmonic\n\n1 100 1\nBonds\n",
        "Atom Type Labels\n\n2 Kr\n1 Ar\n",
    ];
    let mut rng = fastrand::Rng::with_seed(1);
    for _ in 0..30 {
        rng.shuffle(&mut sections);
        let contents = parsed(format!("{HEADER}1 bond types\n2 extra bond per atom\n{}", sections.concat()));
        let atoms: Vec<_> = contents.configuration.atoms.iter().map(|a| (a.kind, a.position[0], a.velocity)).collect();
        assert_eq!(atoms, [(1, 2.0, [1.0, 2.0, 3.0]), (0, 1.0, [4.0, 5.0, 6.0])]);
        let species = [("Ar", 2.0), ("Kr", 3.0)].map(|(name, mass)| Species::new(Some(name.into()), mass));
        assert_eq!(contents.configuration.species, species);
        let pairs = [([0, 0], 7.0, 8.0, None), ([0, 1], 2.0, 3.0, Some(4.0)), ([1, 1], 5.0, 6.0, None)];
        let pair = |(types, epsilon, sigma, cutoff)| {
            Coefficient::new(types, PairForm::LennardJones { epsilon, sigma }, cutoff)
        };
        assert_eq!(contents.coefficients, pairs.map(pair));
    }
}

#[test]
fn a_free_comment_after_atoms_is_no_style() {
    let commented = edited("base.data", "# atomic", "# id type x y z");
    assert_eq!(parsed(commented).configuration, parsed(text("base.data")).configuration);
}

#[test]
fn labels_give_masses_only_in_physical_units() {
    let file = edited("type-labels.data", "Masses\n\nAr 1.0\n", "");
    for (units, mass) in [(Units::Lj, 1.0), (Units::Real, 39.948), (Units::Metal, 39.948)] {
        let contents = parse(&file, &options(|options| options.units = units)).unwrap();
        assert_eq!((contents.configuration.species[0].mass, contents.has_masses), (mass, units != Units::Lj));
    }
}

#[test]
fn the_title_tells_of_other_units_and_open_axes() {
    let contents = parsed(edited("base.data", "five atoms", "timestep = 0, units = real, boundary = p f p"));
    assert_remark(&contents, "`real`");
    assert_remark(&contents, "p f p");
    assert_eq!(contents.configuration.bounds.periodic, [true, false, true]);
    assert_eq!(parsed(edited("base.data", "five atoms", "units = lj")).remarks, [""; 0]);
    for (title, units) in
        [("(Units: METAL)", Units::Metal), ("units real;", Units::Real), ("units of sigma", Units::Lj)]
    {
        assert_eq!(parsed(edited("base.data", "five atoms", title)).units, units, "{title}");
    }
    refused(edited("base.data", "five atoms", "units = si"), &["line 1", "`si`"]);
}

#[test]
fn faults_are_refused_with_their_line_and_cause() {
    let cases: &[(&str, &str, &str, &[&str])] = &[
        ("base", "five atoms\n\n", "", &["no `atoms` line", "title"]),
        ("base", "5 atoms", "0 atoms", &["0 atoms"]),
        ("base", "5 atoms", "4 atoms", &["line 14", "expected 4 atoms, found 5"]),
        ("base", "5 atoms", "1000000000000000 atoms", &["expected 1000000000000000 atoms, found 5"]),
        ("base", "5 atoms", "5 atoms\n5 atoms", &["line 4", "twice"]),
        ("base", "5 atoms", "5 atom", &["line 3", "`5 atom` is not a header line"]),
        ("base", "1 atom types", "", &["no `atom types` line"]),
        ("base", "1 atom types", "257 atom types", &["257", "1 to 256"]),
        ("base", "1 atom types", "2 atom types", &["line 10", "expected 2 masses, found 1"]),
        ("base", "0 7 ylo yhi", "", &["no `ylo yhi` line"]),
        ("base", "0 7 ylo", "7 7 ylo", &["line 7", "along y", "positive"]),
        ("base", "0 7 ylo", "-1e308 1e308 ylo", &["line 7", "finite"]),
        ("base", "0 7 ylo", "0 inf ylo", &["line 7", "not finite"]),
        ("base", "0 6 xlo xhi", "6 0 0 avec", &["no `bvec` line"]),
        ("base", "1 1.0", "1 0", &["line 12", "not positive"]),
        ("base", "1 1.0", "1 1,5", &["line 12", "comma"]),
        ("base", "Masses", "masses", &["line 10", "not a section", "case"]),
        ("base", "Masses", "Masses\n1 1\nMasses", &["line 12", "already began on line 10"]),
        ("base", "Masses", "Angles\n1 1 1 2 3\nMasses", &["line 11", "declares no angles"]),
        ("base", "# atomic", "# sphere", &["line 14", "`sphere` is not supported"]),
        ("base", "# atomic", "# full", &["line 16", "7 columns of the style `full`", "found 5"]),
        ("base", "2 1 1.625", "0 1 1.625", &["line 17", "the id 0"]),
        ("base", "2 1 1.625", "9007199254740993 1 1.625", &["line 17", "9007199254740992"]),
        ("base", "2 1 1.625", "2 0 1.625", &["line 17", "type 0"]),
        ("base", "2 1 1.625", "2 Ar 1.625", &["line 17", "`Ar`", "Atom Type Labels"]),
        ("base", "2 1 1.625", "2 1 1e999", &["line 17", "overflows"]),
        ("base", "0.375", "0.375 0 0 0", &["line 17", "5 columns, as the first"]),
        ("no-hint", "0.375 0", "0.375 0.5", &["line 17", "image flag"]),
        ("no-hint", "0.375 0", "0.375 2147483648", &["line 17", "image flag"]),
        ("no-hint", "0.5 0 0 0", "0.5 0 0 0 0 0 0 0", &["line 16", "found 12 columns"]),
        ("style-full", "12 1 0.0", "12 1 -0.8", &["line 17", "charge `-0.8`"]),
        ("type-labels", "1 Ar\n", "1 2\n", &["line 12", "is a number"]),
        ("type-labels", "2 Ar", "2 Kr", &["line 21", "`Kr`", "more than there are types"]),
        ("unsorted-images", "2 3.0", "1 3.0", &["line 13", "type 1 already has a mass"]),
        ("unsorted-images", "7 -1 0.25 0\n", "", &["expected 5 velocities, found 4"]),
        ("unsorted-images", "7 -1 0.25 0", "7 -1 0.25", &["`id vx vy vz`"]),
        ("unsorted-images", "7 -1 0.25 0", "3 -1 0.25 0", &["the id 3 twice"]),
        ("unsorted-images", "7 -1 0.25 0", "6 -1 0.25 0", &["the id 6, which no atom has"]),
        ("unsorted-images", "7 -1 0.25 0", "8 -1 0.25 0", &["lacks atom 7"]),
        ("pair-coeffs", "lj/cut", "morse", &["line 17", "`type d0 alpha r0`"]),
        ("pair-coeffs", "lj/cut", "lj/cut/coul/long", &["line 15", "`lj/cut/coul/long`"]),
        ("pair-coeffs", "2 0.5 0.88", "2 -0.5 0.88", &["line 18", "negative"]),
        ("pair-coeffs", "2 0.5 0.88", "2 0.5 0.88 1 1", &["line 18", "found 5 columns"]),
        ("pairij-coeffs", "2 2 0.5 0.88 2.5\n", "", &["line 15", "expected 3 rows"]),
        ("pairij-coeffs", "2 2 0.5", "2 1 0.5", &["line 19", "types 1 and 2", "line 18"]),
    ];
    for (name, from, to, facts) in cases {
        refused(edited(&format!("{name}.data"), from, to), facts);
    }
    refused(HEADER, &["no `Atoms` section"]);
}

#[test]
fn options_that_contradict_the_file_are_refused() {
    for (options, fact) in [
        (options(|options| options.atom_style = Some(AtomStyle::Charge)), "`atom_style` is `charge`"),
        (options(|options| options.frame = Some(1)), "only one frame"),
        (options(|options| options.frame = Some(i64::MIN)), "the frames are 0 to 0"),
        (options(|options| options.lengths = Some([6.0; 3])), "remove `box`"),
    ] {
        refusal(parse(text("base.data"), &options), &[fact]);
    }
}
