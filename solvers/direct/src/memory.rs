//! Allocations that fail with an error, where the standard ones abort.

use crate::error::{Error, Result};
use faer::dyn_stack::{MemBuffer, StackReq};

pub fn reserved<T>(capacity: usize) -> Result<Vec<T>> {
    let mut items = Vec::new();
    items.try_reserve_exact(capacity).map_err(|_| Error::OutOfMemory)?;
    Ok(items)
}

pub fn filled<T: Clone>(len: usize, value: T) -> Result<Vec<T>> {
    let mut items = reserved(len)?;
    items.resize(len, value);
    Ok(items)
}

pub fn collected<T>(source: impl ExactSizeIterator<Item = T>) -> Result<Vec<T>> {
    let mut items = reserved(source.len())?;
    items.extend(source);
    Ok(items)
}

/// Makes room for `more` items. Doubling would be too much for the factors.
pub fn make_room<T>(items: &mut Vec<T>, more: usize) -> Result<()> {
    if items.capacity() - items.len() < more {
        items.try_reserve_exact(more.max(items.len() / 16)).map_err(|_| Error::OutOfMemory)?;
    }
    Ok(())
}

pub fn scratch(request: StackReq) -> Result<MemBuffer> {
    MemBuffer::try_new(request).map_err(|_| Error::OutOfMemory)
}

pub fn check_fits(bytes: u64, most_bytes: u64) -> Result<()> {
    if bytes > most_bytes { Err(Error::TooLarge { bytes, most_bytes }) } else { Ok(()) }
}
