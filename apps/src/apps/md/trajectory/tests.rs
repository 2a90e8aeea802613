use std::fs;
use std::ops::Range;
use std::path::PathBuf;

use oxsolve_solvers::md::{Bounds, Species, Units};
use tempfile::TempDir;

use super::h5md::room_for;
use super::*;
use crate::util::Place;

const NAMES: &[&str] = if cfg!(feature = "hdf5") { &["t.xyz", "t.dump", "t.h5md"] } else { &["t.xyz", "t.dump"] };

/// A file in a folder of its own, and a run that writes it.
struct Run {
    folder: TempDir,
    path: PathBuf,
    frame: Frame,
    /// Tells one run's numbers from another's.
    seed: f64,
}

fn named(path: impl Into<PathBuf>) -> NamedFile {
    NamedFile { path: path.into(), place: Place::of_option("job") }
}

impl Run {
    fn new(name: &str, atoms: u64) -> Self {
        let (bounds, species) = (Bounds::periodic([9.0; 3]), vec![Species::new(Some("Ar".into()), 39.9)]);
        let mut frame = Frame::new(bounds, species, Units::Real, atoms);
        frame.forces = true;
        let folder = tempfile::tempdir().unwrap();
        Self { path: folder.path().join(name), folder, frame, seed: 0.5 }
    }

    fn open(&self, kept: SyncPoint, planned: u64) -> Result<Trajectory, String> {
        let file = named(&self.path);
        Trajectory::open(&Destination::probe(&file).unwrap(), Format::of(&file).unwrap(), &self.frame, kept, planned)
    }

    fn atoms(&self, step: u64) -> Vec<Atom> {
        let atom = |id| Atom { id, position: [self.seed, step as f64, 1.0 / id as f64], ..Atom::default() };
        (1..=self.frame.atoms).map(atom).collect()
    }

    /// Gives the last atom of each frame a block of its own.
    fn write(&self, trajectory: &mut Trajectory, steps: Range<u64>) -> SyncPoint {
        for step in steps {
            let mut atoms = self.atoms(step);
            let last = atoms.split_off(atoms.len() - 1);
            begin(trajectory, step).and(trajectory.push(atoms)).and(trajectory.push(last)).unwrap();
        }
        trajectory.sync().unwrap()
    }

    fn bytes(&self) -> Option<Vec<u8>> {
        fs::read(&self.path).ok()
    }

    #[cfg(feature = "hdf5")]
    fn check_h5md(&self, frames: u64) {
        let (file, shape) = (hdf5::File::open(&self.path).unwrap(), [frames as usize, self.frame.atoms as usize, 3]);
        let read = |name: &str, shape: &[usize]| {
            let mut values = ndarray::ArrayD::zeros(shape);
            file.array(name, shape).unwrap().read(&[0; 3], values.view_mut()).unwrap();
            values.into_iter()
        };
        let positions = (0..frames).flat_map(|step| self.atoms(step)).flat_map(|atom| atom.position);
        assert!(read("particles/trajectory/position/value", &shape).eq(positions));
        assert!(read("particles/trajectory/id", &shape[1..2]).eq((1..=self.frame.atoms).map(|id| id as f64)));
        for name in ["observables/press/value", "observables/press/step", "particles/trajectory/force/time"] {
            assert!(read(name, &shape[..1]).eq((0..frames).map(|step| step as f64)), "{name}");
        }
    }

    /// Checks that the file has exactly the first `frames` frames.
    fn check(&self, frames: u64) {
        let Some(format) = files::Format::of(&self.path) else {
            #[cfg(feature = "hdf5")]
            self.check_h5md(frames);
            return;
        };
        let mut expected = Vec::new();
        for step in 0..frames {
            let mut frame = self.frame.clone();
            (frame.step, frame.time) = (step, step as f64);
            files::write(&mut expected, format, &frame, &self.atoms(step)).unwrap();
        }
        assert!(self.bytes() == Some(expected), "{:?}", self.path);
    }
}

fn begin(trajectory: &mut Trajectory, step: u64) -> Result<(), String> {
    trajectory.begin(Head {
        step,
        time: step as f64,
        bounds: Bounds::periodic([9.0; 3]),
        observables: [step as f64; 5],
    })
}

#[test]
fn resuming_cuts_back_and_outgrows_the_plan() {
    for (name, atoms) in NAMES.iter().flat_map(|name| [(name, 1), (name, 7)]) {
        let run = Run::new(name, atoms);
        let mut first = run.open(SyncPoint::default(), 2).unwrap();
        let kept = run.write(&mut first, 0..3);
        run.write(&mut first, 3..6);
        run.check(6);
        drop(first);
        let mut second = run.open(serde_json::from_value(serde_json::json!(kept)).unwrap(), 8).unwrap();
        assert_eq!(second.sync(), Ok(kept));
        run.check(3);
        assert_eq!(run.write(&mut second, 3..40).frames, 40);
        drop(second);
        run.check(40);
        assert_eq!(fs::read_dir(&run.folder).unwrap().count(), 1);
    }
}

#[test]
fn large_frames_are_written_in_pieces_and_a_partial_one_is_dropped() {
    for name in NAMES {
        let run = Run::new(name, 30_000);
        let mut trajectory = run.open(SyncPoint::default(), u64::MAX).unwrap();
        let whole = run.write(&mut trajectory, 0..2);
        begin(&mut trajectory, 2).unwrap();
        run.atoms(2)[1..].chunks(1000).for_each(|block| trajectory.push(block.into()).unwrap());
        assert_eq!(trajectory.sync(), Ok(whole));
        if let Some(hidden) = [("t.xyz", b'\n'), ("t.dump", b'#')].iter().find(|(text, _)| text == name) {
            assert_eq!(run.bytes().unwrap()[whole.end as usize], hidden.1);
        }
        drop(trajectory);
        run.check(2);
        assert!(run.bytes().unwrap().len() < 6 << 20, "{name}");
    }
}

#[test]
fn a_new_run_shows_no_file_without_a_frame() {
    for name in NAMES {
        let run = Run::new(name, 3);
        let mut trajectory = run.open(SyncPoint::default(), 0).unwrap();
        assert_eq!((trajectory.sync(), run.bytes()), (Ok(SyncPoint::default()), None));
        drop(trajectory);
        assert_eq!(fs::read_dir(&run.folder).unwrap().count(), 0);
    }
}

#[test]
fn a_file_without_the_kept_frames_is_refused_and_left_alone() {
    for name in NAMES {
        let mut run = Run::new(name, 3);
        let afresh = |run: &Run, frames| run.write(&mut run.open(SyncPoint::default(), 9).unwrap(), 0..frames);
        let kept = afresh(&run, 4);
        let refused = |run: &Run, cause: &str| {
            let (before, message) = (run.bytes(), run.open(kept, 9).err().unwrap());
            assert!(message.contains(name) && message.contains(cause), "{message}");
            assert!(run.bytes() == before);
        };
        run.frame.forces = false;
        refused(&run, "other settings");
        (run.frame.forces, run.seed) = (true, 0.7);
        afresh(&run, 5);
        refused(&run, "another run's");
        afresh(&run, 3);
        refused(&run, "fewer");
        let bytes = run.bytes().unwrap();
        fs::write(&run.path, &bytes[..bytes.len() / 2]).unwrap();
        refused(&run, "4 frames");
        fs::remove_file(&run.path).unwrap();
        refused(&run, "missing");
    }
}

#[test]
fn a_bad_frame_fails_every_later_call_and_keeps_the_earlier_ones() {
    type Spoil = fn(&mut Vec<Atom>);
    let faults: [(Spoil, &str); 4] = [
        (|atoms| atoms.swap(0, 1), "ids must rise"),
        (|atoms| atoms.push(Atom { id: 9, ..Atom::default() }), "more than its 3 atoms"),
        (|atoms| atoms.truncate(2), "fewer than its 3 atoms"),
        (|atoms| atoms[2].kind = 1, "types"),
    ];
    for (name, (spoil, cause)) in NAMES.iter().flat_map(|name| faults.map(|fault| (name, fault))) {
        let run = Run::new(name, 3);
        let (mut trajectory, mut atoms) = (run.open(SyncPoint::default(), 9).unwrap(), run.atoms(2));
        run.write(&mut trajectory, 0..2);
        spoil(&mut atoms);
        let _ = begin(&mut trajectory, 2).and(trajectory.push(atoms)).and(begin(&mut trajectory, 3));
        let message = trajectory.sync().unwrap_err();
        assert!(message.contains(name) && message.contains(cause), "{message}");
        assert_eq!(trajectory.push(vec![]), Err(message));
        let salvaged = trajectory.salvaged();
        drop(trajectory);
        run.check(2);
        run.write(&mut run.open(salvaged, 9).unwrap(), 2..4);
        run.check(4);
    }
}

#[test]
fn losing_the_file_during_a_run_is_a_failure() {
    for name in NAMES {
        let run = Run::new(name, 3);
        let mut trajectory = run.open(SyncPoint::default(), 9).unwrap();
        run.write(&mut trajectory, 0..1);
        fs::remove_file(&run.path).unwrap();
        assert!(trajectory.sync().unwrap_err().contains("removed"));
    }
}

#[test]
fn room_rises_to_exactly_the_plan() {
    let next = |&room: &u64| (room < 1000).then(|| room_for(room + 1, 1000, 1 << 30));
    assert!(std::iter::successors(Some(0), next).eq([0, 1, 4, 16, 63, 250, 1000]));
    assert!((16..64).contains(&room_for(1, 1_000_000_000_000, 1 << 20)));
    assert_eq!(room_for(1, 10, 100), 10);
}

#[cfg(feature = "hdf5")]
#[test]
fn one_page_holds_the_lengths_of_all_datasets() {
    let run = Run::new("t.h5md", 3);
    run.write(&mut run.open(SyncPoint::default(), 1).unwrap(), 0..1);
    let datasets = hdf5::Growing::find(&fs::File::open(&run.path).unwrap(), &h5md_layout::tree(&run.frame, 0));
    assert!(datasets.unwrap().unwrap().headers().end <= 4096);
}

#[test]
fn the_extension_gives_the_format() {
    assert_eq!(Format::of(&named("a.LAMMPSTRJ")).ok(), Some(Format::Text(files::Format::Dump)));
    assert_eq!(Format::of(&named("a.h5")).ok(), cfg!(feature = "hdf5").then_some(Format::H5md));
    assert!(Format::of(&named("a.data")).is_err());
}
