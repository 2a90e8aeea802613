//! Extended XYZ and dumps.
//!
//! A kill can cut any write short, so a frame is written with two bytes wrong, which hide it. Each is then put right
//! by a write of one byte:
//! - The last two lines are joined, for MDAnalysis, which takes as many frames as there are lines for.
//! - The first byte is replaced, for ASE. It stops at a blank line in XYZ, and looks for `ITEM: TIMESTEP` in a dump.

use std::io;
use std::iter::once;
use std::mem::replace;
use std::os::unix::fs::FileExt;

use oxsolve_solvers::md::Atom;
use oxsolve_solvers::md::files::{self, Format, Frame};

use super::sink::{Head, OpenError, Sink, SyncPoint};
use super::store::Store;
use crate::formats::Destination;

/// A longer frame is written in pieces.
const BUFFER_BYTES: usize = 1 << 20;

pub struct Text {
    store: Store,
    format: Format,
    frame: Frame,
    /// The published frames. Its checksum is stale.
    whole: SyncPoint,
    /// The frame's text from `buffer_at` on.
    buffer: Vec<u8>,
    buffer_at: u64,
    first_byte: u8,
}

impl Text {
    pub fn open(destination: &Destination, format: Format, frame: &Frame, kept: SyncPoint) -> Result<Self, OpenError> {
        let (store, whole) = if kept.frames == 0 {
            (Store::draft(destination, |_| Ok(()))?, SyncPoint::default())
        } else {
            let store = Self::find(destination, frame, kept)?;
            store.file.set_len(kept.end)?;
            (store, kept)
        };
        Ok(Self { store, format, frame: frame.clone(), whole, buffer: Vec::new(), buffer_at: 0, first_byte: 0 })
    }

    /// The file with the frames of `kept`, as it is.
    pub fn find(destination: &Destination, frame: &Frame, kept: SyncPoint) -> Result<Store, OpenError> {
        let store = Store::existing(destination)?;
        if store.file.metadata()?.len() < kept.end {
            return Err(OpenError::Short);
        }
        if kept.start >= kept.end || store.checksum(frame, once(kept.start..kept.end))? != kept.crc {
            return Err(OpenError::Different);
        }
        Ok(store)
    }

    fn write_out(&mut self, bytes: usize) -> io::Result<()> {
        self.store.file.write_all_at(&self.buffer[..bytes], self.buffer_at)?;
        self.buffer.drain(..bytes);
        self.buffer_at += bytes as u64;
        Ok(())
    }
}

impl Sink for Text {
    fn begin(&mut self, head: &Head) -> io::Result<()> {
        (self.frame.step, self.frame.time, self.buffer_at) = (head.step, head.time, self.whole.end);
        self.frame.bounds = head.bounds;
        files::write_head(&mut self.buffer, self.format, &self.frame)?;
        self.first_byte = replace(&mut self.buffer[0], if self.format == Format::Xyz { b'\n' } else { b'#' });
        Ok(())
    }

    fn push(&mut self, _: u64, atoms: &[Atom]) -> io::Result<()> {
        if self.buffer.len() >= BUFFER_BYTES {
            // The last newline stays, in case only one line follows it.
            self.write_out(self.buffer.len() - 1)?;
        }
        files::write_atoms(&mut self.buffer, self.format, &self.frame, atoms)
    }

    fn publish(&mut self) -> io::Result<()> {
        let joint = self.buffer.iter().enumerate().rev().filter(|(_, byte)| **byte == b'\n').nth(1);
        let (joint, _) = joint.ok_or_else(|| io::Error::other("a frame has only one line"))?;
        let joint_at = self.buffer_at + joint as u64;
        self.buffer[joint] = b' ';
        self.write_out(self.buffer.len())?;
        self.store.file.write_all_at(b"\n", joint_at)?;
        self.store.file.write_all_at(&[self.first_byte], self.whole.end)?;
        self.whole =
            SyncPoint { frames: self.whole.frames + 1, start: self.whole.end, end: self.buffer_at, ..self.whole };
        self.store.name()
    }

    fn sync(&mut self) -> io::Result<SyncPoint> {
        if self.whole.frames == 0 {
            return Ok(SyncPoint::default());
        }
        self.store.sync()?;
        Ok(SyncPoint { crc: self.store.checksum(&self.frame, once(self.whole.start..self.whole.end))?, ..self.whole })
    }
}

impl Drop for Text {
    fn drop(&mut self) {
        // A partial frame that stays is still hidden.
        let _ = self.store.file.set_len(self.whole.end);
    }
}
