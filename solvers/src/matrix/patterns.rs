//! Storing column indices once for rows of the same shape.
//!
//! A column is held as its step from the diagonal. Rows of a structured mesh then have the same few lists of steps,
//! which stay in the cache, so a product reads only the values from memory. Other matrices lose nothing.

use std::ops::Range;

/// Only recent lists are looked for: an older one would have left the cache.
const REMEMBERED: usize = 1 << 12;

pub struct Patterns {
    pub steps: Vec<u32>,
    /// Where some lists lie, by their hashes.
    recent: Vec<Range<usize>>,
    last: Range<usize>,
}

impl Patterns {
    pub fn new() -> Self {
        Self { steps: vec![], recent: vec![0..0; REMEMBERED], last: 0..0 }
    }

    /// Where a list with these steps starts.
    pub fn place(&mut self, steps: &[u32]) -> usize {
        if self.steps[self.last.clone()] != *steps {
            let hash = steps.iter().fold(0, |hash, &step| mix(hash, step.into()));
            let known = &mut self.recent[hash as usize % REMEMBERED];
            if self.steps[known.clone()] != *steps {
                *known = self.steps.len()..self.steps.len() + steps.len();
                self.steps.extend(steps);
            }
            self.last = known.clone();
        }
        self.last.start
    }
}

/// Adds a word to a hash. It loses nothing of either while the other is fixed.
#[inline]
pub fn mix(hash: u64, word: u64) -> u64 {
    (hash ^ word).wrapping_add(1).wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(29)
}
