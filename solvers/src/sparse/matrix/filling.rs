//! Writing a buffer from start to end, with no whole copy on the host.

use crate::Result;
use oxsolve_kernels::{Buffer, Plain};

const STAGED_BYTES: usize = 1 << 20;

pub struct Filling<'a, T> {
    buffer: &'a mut Buffer<T>,
    written: usize,
    staged: Vec<T>,
}

impl<'a, T: Plain> Filling<'a, T> {
    pub fn new(buffer: &'a mut Buffer<T>) -> Self {
        Self { buffer, written: 0, staged: vec![] }
    }

    #[inline]
    pub fn extend(&mut self, values: impl IntoIterator<Item = T>) -> Result<()> {
        self.staged.extend(values);
        if size_of_val(&self.staged[..]) < STAGED_BYTES { Ok(()) } else { self.flush() }
    }

    pub fn finish(mut self) -> Result<()> {
        self.flush()
    }

    fn flush(&mut self) -> Result<()> {
        let start = self.written;
        self.written += self.staged.len();
        self.buffer.view_mut().slice(start..self.written)?.write(&self.staged)?;
        self.staged.clear();
        Ok(())
    }
}
