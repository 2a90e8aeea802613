//! Every file of `tests/fixtures/atom-forms`, through the program.

use crate::harness::{Folder, Outcome, assert_close, assert_has, backends};

const BASE: f64 = -4.9683644622659;
const BASE_FORMS: &str = "base.extxyz crlf.extxyz no-properties.extxyz unwrapped.extxyz base.data crlf.data \
    comments.data style-full.data style-charge.data no-hint.data zero-tilt.data on-boundary.data type-labels.data";

const UNIT_PAIRS: &str = "md.pairs=[{types=[1,1],epsilon=1,sigma=1},{types=[2,2],epsilon=1,sigma=1}]";

/// A file, a setting, its potential and kinetic energy, and what the user must be told.
const OTHER_FORMS: [(&str, &str, f64, f64, &str); 15] = [
    ("pair-coeffs.data", "md.pairs=[{types=[2,2],cutoff=2.5},{types=[1,2]}]", -3.3934337256181, 0.0, "geometric"),
    ("column-order.extxyz", "", BASE, 1.9375, ""),
    ("momenta.extxyz", "", BASE, 3.875, ""),
    ("unsorted-images.data", UNIT_PAIRS, BASE, 3.5625, ""),
    ("two-frames.extxyz", "", BASE, 0.0, "frame"),
    ("two-frames.extxyz", "md.frame=-1", -3.5109369119838, 0.0, ""),
    ("slab.extxyz", "", -3.1444563563729, 0.0, ""),
    ("plain.xyz", "", -0.99309918509681, 0.0, "open"),
    ("plain.xyz", "md.box=[6,7,8]", BASE, 0.0, ""),
    ("no-hint-ambiguous.data", "md.atom_style=molecular", BASE, 0.0, ""),
    ("pair-coeffs.data", "", -3.3934337256181, 0.0, "geometric"),
    ("pair-coeffs.data", "md.mixing=lorentz-berthelot", -3.4034270152897, 0.0, "Lorentz-Berthelot"),
    ("pairij-coeffs.data", "", -3.3598756669279, 0.0, "coefficients"),
    ("triclinic.extxyz", "", -4.9386595616367, 0.0, ""),
    ("tilted.data", "", -4.9386595616367, 0.0, ""),
];

const BAD_FORMS: [(&str, &[&str]); 10] = [
    ("small-box.extxyz", &["2.5", "1.6", "half the box"]),
    ("bad-lattice.extxyz", &["line 2", "Lattice", "9 numbers"]),
    ("truncated.extxyz", &["5", "4"]),
    ("nan.extxyz", &["line 5", "finite"]),
    ("overlap.extxyz", &["atoms 1 and 3 overlap"]),
    ("no-hint-ambiguous.data", &["atom_style"]),
    ("bonds.data", &["bonds"]),
    ("duplicate-id.data", &["id 3"]),
    ("short-atoms.data", &["6", "5"]),
    ("bad-type.data", &["line", "type"]),
];

fn folder() -> Folder {
    Folder::with_fixtures("app = 'md'\nmd = { cutoff = 2.5, steps = 0 }\n", "atom-forms")
}

/// Tries every `step`-th form that has an energy.
pub fn every_form_holds(step: usize, run: impl Fn(&Folder, &[&str]) -> Outcome) {
    let (folder, base) = (folder(), BASE_FORMS.split_whitespace().map(|form| (form, "", BASE, 0.0, "")));
    for (form, setting, potential, kinetic, remark) in base.chain(OTHER_FORMS).step_by(step) {
        let input = format!("md.input={form}");
        let outcome = run(&folder, &[&input, setting][..1 + usize::from(!setting.is_empty())]);
        let result = &outcome.exits(0).json()["result"];
        assert_eq!(result["atoms"], 5, "{form}");
        assert_close(&result["thermo"][0]["pe"], potential / 5.0, 1e-12);
        assert_close(&result["thermo"][0]["ke"], kinetic / 5.0, 1e-12);
        assert_has(&outcome.stderr, &[remark]);
    }
}

#[test]
fn every_form_gives_its_energy() {
    for backend in backends() {
        every_form_holds(1, |folder, settings| folder.on(backend, settings));
    }
}

#[test]
fn bad_forms_are_refused_by_name() {
    let folder = folder();
    for (form, phrases) in BAD_FORMS {
        folder.refuses(&[&format!("md.input={form}"), "output.history=h.csv"], &[&[form], phrases].concat());
    }
}

#[test]
fn ids_and_image_flags_are_kept() {
    let folder = folder();
    folder.run(&["md.input=unsorted-images.data", UNIT_PAIRS, "output.file=out.data"]).exits(0);
    assert_has(&folder.text("out.data"), &["\n19 1 2.375 10.75 -19.375 -2 0 1\n"]);
}
