//! Seeded round trips and damage.

use super::{options, parse, parsed, text, written};
use crate::support::{any_finite, gzip, refusal};
use fastrand::Rng;
use oxsolve_solvers::md::files::Format;
use oxsolve_solvers::md::{Atom, Bounds, Configuration, MAX_ID, Species};

const NAMES: [&str; 12] = ["Ar", "X", "A", "2", "a b", "\"#'", "50%20", "α\n", "T", "_JSON", "Lattice=", "[1:2,"];

fn any_configuration(rng: &mut Rng) -> Configuration {
    let low = [(); 3].map(|()| 200.0 * rng.f64() - 100.0);
    let high = low.map(|low| low.max(0.0) + 0.1 + rng.f64() / 3.0);
    let bounds = Bounds::new(low, high, [(); 3].map(|()| rng.bool()));
    let species: Vec<_> = (0..rng.usize(1..6))
        .map(|_| Species::new(NAMES.get(rng.usize(..15)).map(|&name| name.into()), any_finite(rng).abs()))
        .collect();
    let mut id = if rng.bool() { 0 } else { MAX_ID - 60 };
    let atoms = (0..rng.usize(1..20)).map(|_| {
        id += rng.u64(1..4);
        let mut real = |()| [any_finite(rng), rng.f64(), -0.0, f64::from(rng.i8(..))][rng.usize(..4)];
        let (position, velocity) = ([(); 3].map(&mut real), [(); 3].map(&mut real));
        let (image, kind) = ([(); 3].map(|()| rng.i32(..)), rng.u32(..species.len() as u32));
        Atom { position, velocity, force: [0.0; 3], id, image, kind }
    });
    let atoms = atoms.collect();
    Configuration::new(bounds, species, atoms)
}

/// The same file, as another program or a person might have written all but its first `kept` lines.
fn respelt(text: &str, kept: usize, rng: &mut Rng) -> String {
    let end = ["\n", "\r\n", "\r"][rng.usize(..3)];
    let mut file: String = text.lines().take(kept).flat_map(|line| [line, end]).collect();
    for line in text.lines().skip(kept) {
        let (content, comment) = line.split_at(line.find('#').unwrap_or(line.len()));
        for word in content.split_whitespace() {
            file += [" ", "\t", "   "][rng.usize(..3)];
            file += &match (word.parse::<f64>(), rng.u8(..6)) {
                (Ok(value), 0) => format!("{value:+.17e}"),
                (Ok(value), 1) => format!("{value:.20E}").replace('E', "D"),
                (Ok(value), 2) => format!("{value}"),
                _ => word.into(),
            };
        }
        file += &[" ", comment, end].concat();
        file += &["".into(), "".into(), format!(" {end}"), format!("# note{end}")][rng.usize(..4)];
    }
    file
}

#[test]
fn configurations_come_back_bit_for_bit() {
    for seed in 0..200 {
        let mut rng = Rng::with_seed(seed);
        let sorted = any_configuration(&mut rng);
        let mut shuffled = sorted.clone();
        rng.shuffle(&mut shuffled.atoms);
        for (format, kept) in [(Format::Data, 1), (Format::Xyz, 2)] {
            let text = written(&shuffled, format);
            let respelt = respelt(&text, kept, &mut rng).into_bytes();
            for bytes in [text.into_bytes(), if seed % 8 == 0 { gzip(respelt) } else { respelt }] {
                let contents = parsed(bytes);
                // Unlike `==`, this tells the two zeros apart.
                assert_eq!(format!("{:?}", contents.configuration), format!("{sorted:?}"), "seed {seed}");
                assert!(contents.has_masses && contents.has_velocities, "seed {seed}");
            }
        }
    }
}

#[test]
fn damage_is_refused_or_leaves_five_sound_atoms() {
    let forms = [
        "unsorted-images.data",
        "type-labels.data",
        "pairij-coeffs.data",
        "style-full.data",
        "column-order.extxyz",
        "momenta.extxyz",
        "two-frames.extxyz",
        "plain.xyz",
    ];
    let mut files = forms.map(text).to_vec();
    files.push(written(&parsed(&files[0]).configuration, Format::Xyz));
    let pieces =
        ["\n", " ", "#", "\"", "=", "[", "\\", ":", "-", "0", "9", "e99", "nan", "Ar", "\0", "99999999999999999"];
    let mut accepted = 0;
    for seed in 0..6000 {
        let mut rng = Rng::with_seed(seed);
        let mut bytes = files[rng.usize(..files.len())].clone().into_bytes();
        let at = rng.usize(..bytes.len());
        let span = at..bytes.len().min(at + rng.usize(..40));
        match rng.u8(..5) {
            0 => bytes.truncate(at),
            1 => bytes[at] = rng.u8(..),
            2 => drop(bytes.drain(span)),
            3 => drop(bytes.splice(at..at, bytes[span].to_vec())),
            _ => drop(bytes.splice(at..at, pieces[rng.usize(..pieces.len())].bytes())),
        }
        match parse(&bytes, &options(|options| options.frame = rng.bool().then_some(-1))) {
            Ok(contents) => {
                let Configuration { bounds, species, atoms, .. } = contents.configuration;
                let is_sound = |atom: &Atom| {
                    atom.position.iter().chain(&atom.velocity).all(|value| value.is_finite())
                        && species[atom.kind as usize].mass > 0.0
                };
                assert!(atoms.len() == 5 && atoms.iter().all(is_sound), "seed {seed}");
                assert!(bounds.lengths().iter().all(|&length| length > 0.0), "seed {seed}");
                accepted += 1;
            }
            error => drop(refusal(error, &[";"])),
        }
    }
    assert!((500..3000).contains(&accepted), "{accepted} files were accepted");
}
