//! Randomly damaged input is accepted or refused in one line. It never crashes the program.

use fastrand::Rng;

use crate::harness::{Folder, PLATE};
use crate::npy;

const CASES: u64 = 400;

const SPLINTERS: &[&str] = &[
    "-",
    "0",
    "1e308",
    "1e-320",
    "99999999999999999999",
    "nan",
    "[",
    "]",
    "{",
    "(",
    ")",
    ",",
    ";",
    "\"",
    "'",
    "=",
    ".",
    "#",
    "\n",
    "\r",
    "\t",
    "\0",
    "\u{e9}",
    "\u{feff}",
];

fn mutate(sample: &[u8], rng: &mut Rng) -> Vec<u8> {
    let mut bytes = sample.to_vec();
    for _ in 0..rng.usize(1..=2) {
        let start = rng.usize(..=bytes.len());
        let end = bytes.len().min(start + rng.usize(..4));
        match rng.u8(..8) {
            0 => bytes.truncate(start),
            1 => drop(bytes.drain(start..end)),
            2 => drop(bytes.splice(start..end, [rng.u8(..)])),
            _ => drop(bytes.splice(start..end, rng.choice(SPLINTERS).unwrap().bytes())),
        }
    }
    bytes
}

fn survives_damage(name: &str, sample: &[u8], settings: &[&str]) {
    let folder = Folder::with_job(PLATE);
    folder.write(name, sample);
    folder.check(settings).exits(0);
    let mut refused = 0;
    for seed in 0..CASES {
        let damaged = mutate(sample, &mut Rng::with_seed(seed));
        println!("seed {seed}: {}", damaged.escape_ascii());
        folder.write(name, damaged);
        let outcome = folder.check(settings);
        if outcome.exit != 0 {
            outcome.is_refusal(&[name]);
            refused += 1;
        }
    }
    assert!(refused > CASES / 2, "only {refused} were refused");
}

#[test]
fn jobs_survive_damage() {
    let job = "app = 'laplace'\nprecision = 'f32'\n[laplace]\nsize = [3, 4, 5]\nmethod = 'jacobi'\n\
               spacing = [1, 0.5, 2]\nsource = 1.5\ntolerance = 1e-3\nmax_iterations = 10\n\
               [laplace.boundary]\nfront = 'periodic'\nback = 'periodic'\ntop = 1\n\
               bottom = { ramp = [0, 1] }\nleft = 'insulated'\nright = 2\n\
               [output]\nimage = 't.png'\nslice = { axis = 1, index = 2 }\n";
    survives_damage("job.toml", job.as_bytes(), &[]);
}

#[test]
fn npy_files_survive_damage() {
    let file = npy::file(1, ">f4", true, "(3, 4)", &[0x7f; 48]);
    survives_damage("t.npy", &file, &["laplace.initial=t.npy"]);
}

#[test]
fn csv_files_survive_damage() {
    let text = "# note\n1;2,5;-3;4e2\n\"5\";6;7;8\n9;10;11;12\n";
    survives_damage("t.csv", text.as_bytes(), &["laplace.initial=t.csv"]);
}
