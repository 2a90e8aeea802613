//! Fills an H5MD file, and moves it to a larger one when its room runs out.

use std::io;
use std::os::unix::fs::FileExt;

use oxsolve_solvers::md::Atom;
use oxsolve_solvers::md::files::Frame;

use super::h5md_layout::{self as layout, Content};
use super::sink::{Head, OpenError, Sink, SyncPoint};
use super::store::Store;
use crate::formats::Destination;
use crate::formats::hdf5::{self, Dataset, Growing};

/// Room grows by this factor.
const GROWTH: u64 = 4;
/// A file starts with at least this much room, if the plan needs it.
const FIRST_BYTES: u64 = 16 << 20;
/// Frames of this size in all are soon copied, so their file is closed with no room to spare.
const QUICK_COPY_BYTES: u64 = 256 << 20;

pub struct H5md {
    store: Store,
    datasets: Growing,
    contents: Vec<Content>,
    frame: Frame,
    frames: u64,
    planned_frames: u64,
}

impl H5md {
    pub fn open(
        destination: &Destination,
        frame: &Frame,
        kept: SyncPoint,
        planned_frames: u64,
    ) -> Result<Self, OpenError> {
        let (store, mut datasets) = if kept.frames == 0 {
            draft(destination, frame, room_for(1, planned_frames, frame_bytes(frame)))?
        } else {
            Self::find(destination, frame, kept)?
        };
        datasets.show(&store.file, kept.frames)?;
        let (contents, frame) = (layout::contents(frame), frame.clone());
        Ok(Self { store, datasets, contents, frame, frames: kept.frames, planned_frames })
    }

    /// The file with the frames of `kept`, as it is.
    pub fn find(destination: &Destination, frame: &Frame, kept: SyncPoint) -> Result<(Store, Growing), OpenError> {
        let store = Store::existing(destination)?;
        let datasets = Growing::find(&store.file, &layout::tree(frame, 0))?.ok_or(OpenError::Unrecognised)?;
        if datasets.rows().min(datasets.room()) < kept.frames {
            return Err(OpenError::Short);
        }
        if store.checksum(frame, datasets.ranges(kept.frames - 1))? != kept.crc {
            return Err(OpenError::Different);
        }
        Ok((store, datasets))
    }

    /// Replaces the file with one that has room for `room` frames. Whoever has the old one open can still read it.
    fn move_to(&mut self, room: u64) -> io::Result<()> {
        self.store.check_present()?;
        let (mut store, mut datasets) = draft(&self.store.destination, &self.frame, room)?;
        self.datasets.copy(&self.store.file, self.frames, &datasets, &store.file)?;
        datasets.show(&store.file, self.frames)?;
        store.name()?;
        (self.store, self.datasets) = (store, datasets);
        Ok(())
    }
}

impl Sink for H5md {
    fn begin(&mut self, head: &Head) -> io::Result<()> {
        if self.frames == self.datasets.room() {
            self.move_to(room_for(self.frames + 1, self.planned_frames, frame_bytes(&self.frame)))?;
        }
        for (number, content) in self.contents.iter().enumerate() {
            let row: &[[u8; 8]] = match *content {
                Content::Observable(which) => &[head.observables[which].to_le_bytes()],
                Content::Edges if head.bounds.is_tilted() => {
                    &head.bounds.edges().map(|edge| edge.map(f64::to_le_bytes)).concat()
                }
                Content::Edges => &head.bounds.lengths().map(f64::to_le_bytes),
                Content::Time => &[head.time.to_le_bytes()],
                Content::Step => &[head.step.to_le_bytes()],
                _ => continue,
            };
            self.store.file.write_all_at(row.as_flattened(), self.datasets.offset(number, self.frames))?;
        }
        Ok(())
    }

    fn push(&mut self, earlier: u64, atoms: &[Atom]) -> io::Result<()> {
        let (species, factor) = (&self.frame.species, layout::force_factor(self.frame.units));
        if let Some(atom) = atoms.iter().find(|atom| atom.kind as usize >= species.len()) {
            return Err(io::Error::other(format!("atom {} has none of the {} types", atom.id, species.len())));
        }
        let first = self.frames == 0;
        for (number, content) in self.contents.iter().enumerate() {
            let bytes = match content {
                Content::Position => gather(atoms, |atom| atom.position),
                Content::Image => gather(atoms, |atom| atom.image),
                Content::Velocity => gather(atoms, |atom| atom.velocity),
                Content::Force => gather(atoms, |atom| atom.force.map(|force| force * factor)),
                Content::Id if first => gather(atoms, |atom| atom.id),
                Content::Species if first => gather(atoms, |atom| atom.kind + 1),
                Content::Mass if first => gather(atoms, |atom| species[atom.kind as usize].mass),
                _ => continue,
            };
            let within_frame = earlier * (bytes.len() / atoms.len()) as u64;
            self.store.file.write_all_at(&bytes, self.datasets.offset(number, self.frames) + within_frame)?;
        }
        Ok(())
    }

    fn publish(&mut self) -> io::Result<()> {
        self.datasets.show(&self.store.file, self.frames + 1)?;
        self.store.name()?;
        self.frames += 1;
        Ok(())
    }

    fn sync(&mut self) -> io::Result<SyncPoint> {
        let Some(last) = self.frames.checked_sub(1) else { return Ok(SyncPoint::default()) };
        self.store.sync()?;
        let crc = self.store.checksum(&self.frame, self.datasets.ranges(last))?;
        Ok(SyncPoint { frames: self.frames, crc, ..SyncPoint::default() })
    }
}

impl Drop for H5md {
    fn drop(&mut self) {
        let spare = self.datasets.room() - self.frames;
        let is_quick = self.frames * frame_bytes(&self.frame) <= QUICK_COPY_BYTES;
        if self.frames > 0 && spare > if is_quick { 0 } else { self.frames } {
            // If this fails, the file is only longer than it need be.
            let _ = self.move_to(self.frames);
        }
    }
}

fn draft(destination: &Destination, frame: &Frame, room: u64) -> io::Result<(Store, Growing)> {
    let tree = layout::tree(frame, room);
    let store = Store::draft(destination, |path| hdf5::lay_out_tree(path, &tree))?;
    let unknown = || io::Error::other("this HDF5 library lays files out in an unknown way; use .xyz or .dump");
    let datasets = Growing::find(&store.file, &tree)?.ok_or_else(unknown)?;
    Ok((store, datasets))
}

fn frame_bytes(frame: &Frame) -> u64 {
    layout::tree(frame, 0).growing.iter().map(Dataset::row_bytes).fold(0, u64::saturating_add)
}

/// The plan, divided by [`GROWTH`] as often as `needed` allows. So a plan that is kept ends with no room to spare,
/// after copying a third as much, and one that is absurd costs nothing.
pub(super) fn room_for(needed: u64, planned: u64, frame_bytes: u64) -> u64 {
    if planned < needed {
        return needed * GROWTH;
    }
    let (mut room, least) = (planned, needed.max(FIRST_BYTES / frame_bytes));
    while room > least && room.div_ceil(GROWTH) >= least {
        room = room.div_ceil(GROWTH);
    }
    room
}

/// In the machine's byte order, as the datasets are.
fn gather<T: bytemuck::Pod>(atoms: &[Atom], value: impl Fn(&Atom) -> T) -> Vec<u8> {
    bytemuck::cast_slice(&atoms.iter().map(value).collect::<Vec<_>>()).to_vec()
}
