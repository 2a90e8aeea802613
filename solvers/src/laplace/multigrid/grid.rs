//! The geometry of one level.
//!
//! Each rank pairs the cells of its own block, so transfers send no messages. Where a count is odd, the last coarse cell
//! takes one cell or three, whichever keeps it nearer the width of the rest. Only the axes along which cells are most
//! strongly linked are coarsened, until stretched cells have become cubes.

use crate::Result;
use crate::laplace::edge::wrapping;
use crate::laplace::links::Line;
use oxsolve_kernels::comm::{Domain, Halo, Halos, ScriptedHalos};
use oxsolve_kernels::{Field, Plain, Queue};
use std::array::from_fn;

/// An axis is coarsened if its links have this share of the strongest axis's: its spacing is at most √2 times that one's.
const STRONG: f64 = 0.49;

#[derive(Clone)]
pub struct Grid<const D: usize> {
    pub queue: Queue,
    pub domain: Domain<D>,
    axes: [Axis; D],
}

#[derive(Clone)]
struct Axis {
    /// Of the problem's own grid.
    finest: Line<f64>,
    wraps: bool,
    /// Each block's length, in the finest cells.
    blocks: Vec<usize>,
    /// Which of them is this rank's.
    own: usize,
    /// The finest cells in one of this level's.
    width: usize,
}

/// How one axis of a block's cells is paired.
#[derive(Clone, Copy, Plain)]
#[repr(C)]
pub struct Pairing {
    /// 1 if it is coarsened, and else 0.
    pub shift: usize,
    pub fine_cells: usize,
    pub last_parent: usize,
    pub fine_stride: usize,
    pub coarse_stride: usize,
}

impl Axis {
    /// The last of them is from 0.6 to 1.6 times as wide as the rest.
    fn cells(&self, block: usize) -> usize {
        ((5 * self.blocks[block] + 2 * self.width) / (5 * self.width)).max(1)
    }

    fn total(&self) -> usize {
        (0..self.blocks.len()).map(|block| self.cells(block)).sum()
    }

    /// Of a block's first and last cell, in the finest cells.
    fn end_widths(&self, block: usize) -> [f64; 2] {
        let last = self.blocks[block] - (self.cells(block) - 1) * self.width;
        [if self.cells(block) == 1 { last } else { self.width }, last].map(|width| width as f64)
    }

    /// Each link is `weight` over the distance that it spans, in the finest cells.
    fn line(&self, weight: f64) -> Line<f64> {
        let (count, ends, width) = (self.blocks.len(), self.end_widths(self.own), self.width as f64);
        let [below_first, above_last] = [0, 1].map(|side| {
            let beyond = match self.own == side * (count - 1) {
                true if !self.wraps => {
                    let link = [self.finest.below_first, self.finest.above_last][side];
                    if link > 0.0 { self.finest.inner / link - 0.5 } else { f64::INFINITY }
                }
                true if self.total() == 1 => f64::INFINITY,
                _ => 0.5 * self.end_widths((self.own + count + 2 * side - 1) % count)[1 - side],
            };
            weight / (0.5 * ends[side] + beyond)
        });
        Line {
            first: 0,
            last: self.cells(self.own) - 1,
            below_first,
            inner: weight / width,
            before_last: 2.0 * weight / (width + ends[1]),
            above_last,
            last_width: ends[1] / width,
            influx: [0.0; 2],
            jump: 0.0,
        }
    }

    /// Its links for each unit of volume, if it has any.
    fn strength(&self) -> f64 {
        if self.total() > 1 { self.finest.inner / (self.width as f64).powi(2) } else { 0.0 }
    }
}

impl<const D: usize> Grid<D> {
    pub fn finest(queue: &Queue, domain: Domain<D>, lines: [Line<f64>; D], wraps: [bool; D]) -> Self {
        let (partition, rank) = (domain.partition(), domain.communicator().rank());
        let axes = from_fn(|axis| {
            let (count, apart) =
                (partition.ranks_per_axis()[axis], partition.ranks_per_axis()[axis + 1..].iter().product::<usize>());
            let blocks = (0..count).map(|block| partition.block(block * apart).shape()[axis]).collect();
            Axis { finest: lines[axis], wraps: wraps[axis], blocks, own: rank / apart % count, width: 1 }
        });
        Self { queue: queue.clone(), domain, axes }
    }

    /// Nothing, once the blocks are one cell thick along the axis that most needs coarsening.
    pub fn coarser(&self) -> Result<Option<Self>> {
        let strongest = self.axes.iter().map(Axis::strength).fold(0.0, f64::max);
        let mut axes = self.axes.clone();
        if self.axes.iter().all(|axis| axis.strength() < strongest || axis.cells(0) == 1) {
            return Ok(None);
        }
        for axis in axes.iter_mut().filter(|axis| axis.strength() >= STRONG * strongest && axis.cells(0) > 1) {
            axis.width *= 2;
        }
        // Blocks still differ by at most one cell, with the longer first, so this is their partition.
        let domain = self.domain.resized(axes.each_ref().map(Axis::total))?;
        Ok(Some(Self { queue: self.queue.clone(), domain, axes }))
    }

    /// Whether each axis is periodic.
    pub fn wraps(&self) -> [bool; D] {
        self.axes.each_ref().map(|axis| axis.wraps)
    }

    pub fn shape(&self) -> [usize; D] {
        self.domain.block().shape()
    }

    /// On all ranks.
    pub fn cells(&self) -> usize {
        self.domain.partition().shape().iter().product()
    }

    /// The finest cells in an inner one.
    pub fn volume(&self) -> f64 {
        self.axes.iter().map(|axis| axis.width as f64).product()
    }

    /// The links in one material. An equation is the sum of those of the finest cells in its cell.
    pub fn lines(&self) -> [Line<f64>; D] {
        self.axes.each_ref().map(|axis| axis.line(axis.finest.inner * self.volume() / axis.width as f64))
    }

    /// Its links are the reciprocals of the distances between centres.
    pub fn nearness(&self, axis: usize) -> Line<f32> {
        self.axes[axis].line(1.0).rounded()
    }

    pub fn strength(&self, axis: usize) -> f64 {
        self.axes[axis].strength()
    }

    /// From a `fine` field of this grid to a `coarse` one of the next.
    pub fn pairings(&self, next: &Self, fine: &Field<f32, D>, coarse: &Field<f32, D>) -> [Pairing; D] {
        from_fn(|axis| Pairing {
            shift: usize::from(next.axes[axis].width > self.axes[axis].width),
            fine_cells: fine.shape()[axis],
            last_parent: coarse.shape()[axis] - 1,
            fine_stride: fine.strides()[axis] as usize,
            coarse_stride: coarse.strides()[axis] as usize,
        })
    }

    /// If one rank has no room, none gets one.
    pub fn field<T: Plain>(&self) -> Result<Field<T, D>> {
        Ok(self.domain.communicator().agree(Field::zeros(&self.queue, self.shape(), 1))?)
    }

    /// They leave what lies beyond an edge as it is.
    pub fn halos<T: Plain + bytemuck::Pod>(&self, field: &mut Field<T, D>) -> Result<Halos> {
        Ok(self.domain.communicator().agree(Halos::new(&self.domain, &[Halo::of(field, wrapping(self.wraps()))]))?)
    }

    pub fn exchanged_field<T: Plain + bytemuck::Pod>(&self) -> Result<(Field<T, D>, ScriptedHalos)> {
        let mut field = self.field()?;
        self.halos(&mut field).map(|halos| (field, halos.into()))
    }
}
