//! Storing column indices once for rows of the same shape.
//!
//! A column is held as its step from the diagonal. Rows of a structured mesh then have the same few lists of steps,
//! which stay in the cache, so a product reads only the values from memory. Other matrices lose nothing.

use crate::Result;
use crate::linalg::offsets_from;
use oxsolve_kernels::{Atomic, Buffer, Index, Row, Rows, Table, device, kernel};

/// Of the table that finds the first list with each hash. More kinds of list than this would not stay in the cache.
const SLOTS: usize = 1 << 16;
/// Lists stay where they are unless sharing leaves less than this share of the steps.
const WORTH_SHARING: f64 = 0.9;

/// A hash of two words. Those of a list's elements are added up, in any order.
#[device]
pub fn mix(place: u64, word: u64) -> u64 {
    let bits = ((place << 32) + word + 1) * 0x9e37_79b9_7f4a_7c15;
    (bits ^ (bits >> 29)) * 0xd6e8_feb8_6659_fd93
}

/// A slot holds the complement of its first list's number, so that an untouched one is beaten by any.
#[kernel]
fn hash_lists(slot: &mut u32, firsts: &mut Atomic<u32>, steps: Row<u32>, at: Index) {
    let own = ((steps.sum(|j| mix(j as u64, steps[j] as u64)) >> 40) as usize) % SLOTS;
    if firsts.load(own) < !(at[0] as u32) {
        firsts.fetch_max(own, !(at[0] as u32));
    }
    *slot = own as u32;
}

#[kernel]
fn compare_lists(
    stored: &mut usize,
    model: &mut u32,
    slot: &u32,
    own: Row<u32>,
    firsts: Table<u32>,
    offsets: Table<usize>,
    steps: Table<u32>,
    at: Index,
) {
    let first = !firsts[*slot as usize] as usize;
    let start = offsets[first];
    let may_match = first != at[0] && offsets[first + 1] - start == own.len();
    let is_repeat = may_match && own.sum(|j| (own[j] != steps[start + j]) as u32) == 0;
    (*stored, *model) = if is_repeat { (0, first as u32) } else { (own.len(), at[0] as u32) };
}

#[kernel]
fn keep_models(start: &mut usize, kept: &mut Atomic<u32>, model: &u32, own: Row<u32>, starts: Table<usize>, at: Index) {
    *start = starts[*model as usize];
    if *model as usize == at[0] {
        for (place, &step) in own.iter().enumerate() {
            kept.store(*start + place, step);
        }
    }
}

/// Stores equal lists of `steps` once. Returns where each starts, and the steps, which still end in so many `spare` ones.
pub fn share(offsets: Buffer<usize>, steps: Buffer<u32>, spare: usize) -> Result<(Buffer<usize>, Buffer<u32>)> {
    let (queue, count, lists) = (steps.queue(), offsets.len() - 1, || Rows::new(&steps, &offsets));
    let (mut slots, mut firsts, mut models) = (queue.zeros(count)?, queue.zeros(SLOTS)?, queue.zeros(count)?);
    queue.launch(count, hash_lists(&mut slots, &mut firsts, lists()))?;
    let (stored, total) = offsets_from(queue, count, |lengths| {
        Ok(queue.launch(count, compare_lists(lengths, &mut models, &slots, lists(), &firsts, &offsets, &steps))?)
    })?;
    if total as f64 >= WORTH_SHARING * (steps.len() - spare) as f64 {
        return Ok((offsets, steps));
    }
    let (mut starts, mut kept) = (queue.zeros(count + 1)?, queue.zeros(total + spare)?.named("columns"));
    queue.launch(count, keep_models(&mut starts, &mut kept, &models, lists(), &stored))?;
    Ok((starts, kept))
}
