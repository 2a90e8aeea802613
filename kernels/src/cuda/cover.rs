//! How a launch is spread over blocks and threads.
//!
//! The choice depends on the launch alone, not on the GPU, so a sum has the same bits on every model.

use super::tiled::Tiled;
use super::unrolled::{Unrolled, Unrolling};
use crate::Launch;
use crate::backend::{Block, Dispatch};

/// The threads in a block, unless a schedule says otherwise.
pub const THREADS: usize = 256;

#[derive(Clone)]
pub enum Cover {
    /// Tuned for memory speed.
    Unrolled(Unrolled),
    /// As a schedule asks, or in teams.
    Tiled(Tiled),
}

/// The part of a cover that is compiled in.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Style {
    Unrolled(Unrolling),
    /// A block is `down` by `across` teams of `team` threads. A `flat` launch has one row.
    Tiled {
        down: usize,
        across: usize,
        team: usize,
        flat: bool,
    },
}

impl Cover {
    pub fn new(launch: &Launch) -> Self {
        if launch.schedule.is_automatic() && !launch.has_rows() {
            Self::Unrolled(Unrolled::new(launch))
        } else {
            Self::Tiled(Tiled::new(launch))
        }
    }

    pub fn style(&self) -> Style {
        match self {
            Self::Unrolled(cover) => Style::Unrolled(cover.unrolling),
            Self::Tiled(cover) => cover.style(),
        }
    }

    /// At least one, so that an empty launch still yields its reductions' identities.
    pub fn blocks(&self) -> usize {
        match self {
            Self::Unrolled(cover) => cover.blocks(),
            Self::Tiled(cover) => cover.gangs,
        }
    }

    pub fn threads(&self) -> usize {
        match self.style() {
            Style::Unrolled(_) => THREADS,
            Style::Tiled { down, across, team, .. } => down * across * team,
        }
    }

    pub fn dispatch(&self) -> Dispatch {
        let (tile, team) = match self {
            Self::Unrolled(cover) => (cover.block_span(), 1),
            Self::Tiled(cover) => (cover.tile, cover.team),
        };
        let block = Some(Block { threads: self.threads(), team, ..Block::default() });
        Dispatch { gangs: self.blocks(), tile, simd: None, block }
    }
}
