//! How a launch is spread over blocks and threads.
//!
//! The choice depends on the launch alone, not on the GPU, so a sum has the same bits on every model.

use super::passes::{PassCover, PassStyle};
use super::tiled::Tiled;
use super::unrolled::{Unrolled, Unrolling};
use crate::Launch;
use crate::backend::{Block, Dispatch};
use crate::schedule::WARP;

/// The threads in a block, unless a schedule says otherwise.
pub const THREADS: usize = 256;

#[derive(Clone)]
pub enum Cover {
    /// Tuned for memory speed.
    Unrolled(Unrolled),
    /// As a schedule asks, or in teams.
    Tiled(Tiled),
    /// Several sweeps at once.
    Pass(PassCover),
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
    Pass(PassStyle),
}

impl Cover {
    pub fn new(launch: &Launch) -> Self {
        if let Some(pass) = &launch.pass {
            Self::Pass(PassCover::new(launch, pass))
        } else if launch.schedule.is_automatic() && !launch.has_rows() {
            Self::Unrolled(Unrolled::new(launch))
        } else {
            Self::Tiled(Tiled::new(launch))
        }
    }

    pub fn style(&self) -> Style {
        match self {
            Self::Unrolled(cover) => Style::Unrolled(cover.unrolling),
            Self::Tiled(cover) => cover.style(),
            Self::Pass(cover) => Style::Pass(cover.style),
        }
    }

    /// At least one, so that an empty launch still yields its reductions' identities.
    pub fn blocks(&self) -> usize {
        match self {
            Self::Unrolled(cover) => cover.blocks(),
            Self::Tiled(cover) => cover.gangs,
            Self::Pass(cover) => cover.blocks(),
        }
    }

    pub fn threads(&self) -> usize {
        match self.style() {
            Style::Unrolled(_) => THREADS,
            Style::Tiled { down, across, team, .. } => down * across * team,
            Style::Pass(style) => style.warps() * WARP,
        }
    }

    pub fn dispatch(&self) -> Dispatch {
        let (tile, team) = match self {
            Self::Unrolled(cover) => (cover.block_span(), 1),
            Self::Tiled(cover) => (cover.tile, cover.team),
            Self::Pass(cover) => (cover.tile, 1),
        };
        let block = Some(Block { threads: self.threads(), team, ..Block::default() });
        Dispatch { gangs: self.blocks(), tile, simd: None, block }
    }
}
