//! The parts that a cell has to look at: the shapes that may reach its tile, and the masks that cover it.

use super::tables::{GROUPS, Part, Slot, dot};
use super::{strides_of, with_halo};
use crate::laplace::Problem;
use crate::laplace::mesh::Axis;
use crate::laplace::region::blame;
use crate::support::{BLOCK_POINTS, Data, Result};
use oxsolve_kernels::Region as Block;
use std::array::from_fn;
use std::sync::Arc;

/// Tiles are made larger until there are no more of them, and of their parts, than this.
const MOST_TILES: usize = 1 << 16;
const MOST_MEMBERS: usize = 1 << 22;

/// See [`Atlas`](super::tables::Atlas).
pub struct Groups<const D: usize> {
    pub tile_shift: usize,
    pub tile_strides: [usize; D],
    pub masks: Slot,
}

/// Appends where each group starts, their members, and each cell's group of masks.
pub fn append<const D: usize>(
    lists: &mut Vec<u32>,
    problem: &Problem<D>,
    axes: &[Axis; D],
    parts: &[Part],
    block: Block<D>,
) -> Result<Groups<D>> {
    let shapes = || (1..).zip(&problem.regions).filter(|(_, region)| region.shape.image().is_none());
    let reach = |part: u32, shift| tiles_of(problem, axes, &parts[part as usize], block, shift);
    let counts = |shift: usize| block.shape().map(|length| ((length + 1) >> shift) + 1);
    let members = |shift| shapes().map(|(part, _)| reach(part, shift).iter().map(Vec::len).product::<usize>()).sum();
    let most_tiles = MOST_TILES.min(1 << shapes().count().min(16) << 6);
    let fits = |&shift: &usize| Block::from(counts(shift)).len() <= most_tiles && MOST_MEMBERS >= members(shift);
    let tile_shift = (2..).find(fits).expect("one tile holds the whole block in the end");
    let (mut groups, tile_strides) =
        (vec![vec![]; Block::from(counts(tile_shift)).len()], strides_of(counts(tile_shift)));
    for (part, _) in shapes() {
        let tiles = reach(part, tile_shift);
        for at in Block::from(tiles.each_ref().map(Vec::len)).chunks(1) {
            groups[dot(from_fn(|axis| tiles[axis][at.start()[axis]]), tile_strides)].push(part);
        }
    }
    let masks = group_masks(&mut groups, problem, block)?;
    let mut start = GROUPS + groups.len() + 1;
    for group in groups.iter().map(Vec::len).chain([0]) {
        lists.push(start as u32);
        start += group;
    }
    lists.extend(groups.into_iter().flatten());
    let slot = Slot { start, step: usize::from(masks.len() > 1) };
    lists.extend(masks);
    Ok(Groups { tile_shift, tile_strides, masks: slot })
}

/// Along each axis, the tiles of the block and its halo that a part may reach, or come within a cell of.
fn tiles_of<const D: usize>(
    problem: &Problem<D>,
    axes: &[Axis; D],
    part: &Part,
    block: Block<D>,
    shift: usize,
) -> [Vec<usize>; D] {
    from_fn(|axis| {
        let (size, start, end) = (problem.size[axis], block.start()[axis], block.end()[axis]);
        let cells = axes[axis].cells_over(part.solid.low[3 - D + axis], part.solid.high[3 - D + axis], 1);
        let (first, last) = ((cells.start + 1).max(start), cells.end.min(end + 1));
        let own = if first <= last { (first - start) >> shift..((last - start) >> shift) + 1 } else { 0..0 };
        let below = (start == 0 && cells.end == size).then_some(0);
        let above = (end == size && cells.start == 0).then_some((end + 1 - start) >> shift);
        let mut tiles: Vec<_> = below.into_iter().chain(own).chain(above).collect();
        tiles.dedup();
        tiles
    })
}

/// Adds a group for each set of masks that covers some cell. Returns that of each cell, or one for all.
fn group_masks<const D: usize>(groups: &mut Vec<Vec<u32>>, problem: &Problem<D>, block: Block<D>) -> Result<Vec<u32>> {
    let (empty, padded) = (groups.len(), block.shape().map(|length| length + 2));
    groups.push(vec![]);
    let images =
        problem.regions.iter().enumerate().filter_map(|(at, region)| Some((at, region, region.shape.image()?)));
    // Each mask with the group that it makes of each earlier one.
    let mut masks: Vec<_> = images.map(|mask| (mask, Vec::<u32>::new())).collect();
    if masks.is_empty() {
        return Ok(vec![empty as u32]);
    }
    let (mut all, strides) = (vec![empty as u32; Block::from(padded).len()], strides_of(padded));
    for (part, local) in with_halo(problem, block) {
        for chunk in part.chunks(BLOCK_POINTS) {
            let (mut own, mut last) = (vec![empty as u32; chunk.len()], (&Data::Uniform(f64::NAN), vec![]));
            for ((number, region, image), grown) in &mut masks {
                if !matches!((last.0, &**image), (Data::Array(one), Data::Array(other)) if Arc::ptr_eq(one, other)) {
                    last = (image, image.read("region", problem.size, chunk).map_err(|error| blame(*number, error))?);
                }
                grown.resize(groups.len() - empty, 0);
                for (group, _) in own.iter_mut().zip(&last.1).filter(|(_, value)| region.shape.is_marked_by(**value)) {
                    let next = &mut grown[*group as usize - empty];
                    if *next == 0 {
                        *next = groups.len() as u32;
                        groups.push([&groups[*group as usize][..], &[*number as u32 + 1]].concat());
                    }
                    *group = *next;
                }
            }
            let length = chunk.shape()[D - 1];
            for (row, values) in chunk.chunks(length).zip(own.chunks(length)) {
                let first = dot(from_fn(|axis| row.start()[axis] - part.start()[axis] + local[axis]), strides);
                all[first..first + length].copy_from_slice(values);
            }
        }
    }
    Ok(all)
}
