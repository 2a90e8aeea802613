//! Atoms that many ranks read between them.

use super::{fixture, options};
use crate::support::{file, gzip};
use fastrand::Rng;
use oxsolve_kernels::comm::{Communicator, Incoming, Outgoing};
use oxsolve_solvers::md::files::{Options, read, read_share};
use oxsolve_testkit::on_ranks;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// Notices a message that starts as the file does, which shows that it was read from its top and not by ranges.
struct Watched<'a> {
    ranks: Arc<dyn Communicator>,
    top: &'a [u8],
    is_relayed: &'a AtomicBool,
}

impl Communicator for Watched<'_> {
    fn rank(&self) -> usize {
        self.ranks.rank()
    }

    fn size(&self) -> usize {
        self.ranks.size()
    }

    fn exchange_while(
        &self,
        sent: &[Outgoing],
        room: &mut [Incoming],
        meanwhile: &mut dyn FnMut(),
    ) -> oxsolve_kernels::Result<()> {
        self.is_relayed.fetch_or(sent.iter().any(|message| message.bytes().unwrap().starts_with(self.top)), Relaxed);
        self.ranks.exchange_while(sent, room, meanwhile)
    }
}

/// The ranks get even runs of what one reader gets, or else its message. Gives whether the file is sound.
#[track_caller]
fn assert_shared(path: &Path, options: &Options, ranks: usize) -> bool {
    let (bytes, is_relayed, whole) = (std::fs::read(path).unwrap(), &AtomicBool::new(false), read(path, options));
    let top = &bytes[..bytes.len().min(64)];
    let shares = on_ranks(ranks, |ranks| read_share(path, options, &Watched { ranks, top, is_relayed }));
    let case = format!("on {ranks} ranks:\n{}", String::from_utf8_lossy(&bytes[..bytes.len().min(4000)]));
    for (rank, share) in shares.into_iter().enumerate() {
        let expected = whole.as_ref().cloned().map(|mut whole| {
            let atoms = &mut whole.configuration.atoms;
            *atoms = atoms[atoms.len() * rank / ranks..atoms.len() * (rank + 1) / ranks].to_vec();
            whole
        });
        // A float's `Debug` tells all its bits.
        assert_eq!(format!("{share:?}"), format!("{expected:?}"), "rank {rank} {case}");
    }
    let is_plain = !matches!(bytes[..], [0x1f, 0x8b, ..] | [0xff, 0xfe, ..]);
    assert!(whole.is_err() || is_relayed.load(Relaxed) != is_plain, "{case}");
    whole.is_ok()
}

/// In no order, and with or without gaps.
fn ids(count: usize, random: &mut Rng) -> Vec<u64> {
    let step = [1, 3, 1 << 30][random.usize(..3)];
    let mut ids: Vec<_> = (0..count as u64).map(|at| at * step + random.u64(1..=step)).collect();
    random.shuffle(&mut ids);
    ids
}

fn vector(random: &mut Rng) -> String {
    format!("{:?} {:e}\t{:.2}", random.f64(), 9.0 * random.f64(), -random.f64())
}

/// Among blank lines and comments.
fn scattered(rows: Vec<String>, random: &mut Rng) -> Vec<String> {
    let spread = |row: String| match random.u8(..12) {
        0 => vec![String::new(), row],
        1 => vec!["  # Atoms".into(), row + " # a remark"],
        _ => vec![row],
    };
    rows.into_iter().flat_map(spread).collect()
}

fn data_lines(count: usize, random: &mut Rng) -> Vec<String> {
    let (mut ids, is_bonded) = (ids(count, random), count > 1 && random.bool());
    let mut atom = |id: &u64| {
        let molecule = if is_bonded { format!("{}", id % 5) } else { String::new() };
        format!("{id} {molecule} {} {} 0 -1 2", ["1", "2", "Ar", "Kr"][random.usize(..4)], vector(random))
    };
    let atoms = ids.iter().map(&mut atom).collect();
    let mut sections = vec![
        (if is_bonded { "Atoms # bond" } else { "Atoms" }, atoms),
        ("Masses", vec!["Kr 2".into(), "1 3".into()]),
        ("Atom Type Labels", vec!["1 Ar".into(), "2 Kr".into()]),
    ];
    random.shuffle(&mut ids);
    if random.bool() {
        sections.push(("Velocities", ids.iter().map(|id| format!("{id} {}", vector(random))).collect()));
    }
    let mut lines = vec!["a title".into(), format!("{count} atoms"), "2 atom types".into()];
    if is_bonded {
        lines.extend([format!("{} bonds", count - 1), "1 bond types".into()]);
        sections.push(("Bonds", ids.windows(2).map(|pair| format!("1 1 {} {}", pair[0], pair[1])).collect()));
    }
    lines.extend(["x", "y", "z"].map(|axis| format!("-1 9 {axis}lo {axis}hi")));
    random.shuffle(&mut sections);
    for (heading, rows) in sections {
        lines.extend([heading.into()].into_iter().chain(scattered(rows, random)));
    }
    lines
}

fn frame_lines(count: usize, random: &mut Rng) -> Vec<String> {
    let form = random.usize(..4);
    let comment = [
        "",
        "7",
        "Lattice=\"0 9 0 9 1 0 0 0 9\" Properties=species:S:1:pos:R:3:id:I:1:momenta:R:3:mass:R:1",
        "Lattice=\"9 0 0 0 9 0 0 0 0\" pbc=\"T T F\" Properties=type:I:1:pos:R:3",
    ];
    let row = |id: u64| match (form, ["Kr", "Ar", "Xe", "Ne"][random.usize(..4)], vector(random)) {
        (0 | 1, name, position) => format!("{name} {position}"),
        (2, name, position) => format!("{name} {position} {id} {} {}", vector(random), random.u8(1..3)),
        (_, _, position) => format!("{} {position}", random.u8(1..5)),
    };
    let rows = ids(count, &mut Rng::with_seed(count as u64)).into_iter().map(row).collect();
    [vec![count.to_string(), comment[form].into()], scattered(rows, random)].concat()
}

/// A data file, or up to three frames of which the options choose one.
fn any_lines(random: &mut Rng) -> (Vec<String>, Options) {
    let most = [4, 60][random.usize(..2)];
    if random.bool() {
        return (data_lines(random.usize(1..most), random), Options::default());
    }
    let frames = random.i64(1..4);
    let lines = (0..frames).flat_map(|_| frame_lines(random.usize(1..most), random)).collect();
    (lines, options(|options| options.frame = random.bool().then(|| random.i64(-frames..frames))))
}

/// As some editor would save them.
fn saved(lines: &[String], random: &mut Rng) -> Vec<u8> {
    let end = ["\n", "\r\n", "\r"][random.usize(..3)];
    let text = lines.join(end) + ["", end][random.usize(..2)];
    match random.u8(..8) {
        0 => gzip(text),
        1 => format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect(),
        2 => format!("\u{feff}{text}").into(),
        3 => (text + "\x1a").into(),
        _ => text.into(),
    }
}

#[test]
fn shares_make_up_the_whole_however_it_was_saved() {
    let mut random = Rng::with_seed(11);
    for _ in 0..200 {
        let (lines, options) = any_lines(&mut random);
        assert!(assert_shared(file(saved(&lines, &mut random)).path(), &options, random.usize(2..8)), "{lines:#?}");
    }
}

#[test]
fn damage_anywhere_gets_the_message_of_one_reader() {
    let (mut random, mut refusals) = (Rng::with_seed(12), 0);
    for _ in 0..300 {
        let (mut lines, options) = any_lines(&mut random);
        for _ in 0..random.usize(1..3) {
            let [at, other] = [(); 2].map(|()| random.usize(..lines.len()));
            match random.u8(..5) {
                0 => _ = lines.remove(at),
                1 => lines.insert(at, lines[other].clone()),
                2 => lines[at] = lines[at.saturating_sub(1)].clone(),
                3 => lines[at].insert(0, ['1', 'x'][other % 2]),
                _ => lines[at] += " 1",
            }
        }
        refusals += usize::from(!assert_shared(file(saved(&lines, &mut random)).path(), &options, random.usize(2..6)));
    }
    assert!(refusals > 150, "{refusals}");
}

#[test]
fn every_stored_form_gives_the_same_shares() {
    let files = std::fs::read_dir(fixture("")).unwrap().map(|entry| entry.unwrap().path());
    assert!(files.filter(|path| assert_shared(path, &Options::default(), 3)).count() > 20);
}

#[test]
fn a_file_of_many_blocks_is_shared_whether_packed_or_cut_short() {
    let mut random = Rng::with_seed(13);
    for lines in [data_lines(20_000, &mut random), frame_lines(20_000, &mut random)] {
        let (plain, packed) = (lines.join("\r\n").into_bytes(), gzip(lines.join("\n")));
        for bytes in [plain, packed] {
            assert!(assert_shared(file(&bytes).path(), &Options::default(), 3));
            assert!(!assert_shared(file(&bytes[..bytes.len() * 2 / 3]).path(), &Options::default(), 3));
        }
    }
}
