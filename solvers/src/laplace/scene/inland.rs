//! Cells that have no surface and no edge near them. They are most of a grid, and need no rays.

use super::cells::plane;
use super::solids::Overlap;
use super::tables::{Atlas, GROUPS, Layers, Part, dot};
use oxsolve_kernels::{Plain, Table, device};

/// What is found around a cell.
#[derive(Clone, Copy, Plain)]
#[repr(C)]
pub struct Inland {
    /// Whether it and its neighbours have the same layers throughout. Otherwise the rest means nothing.
    pub is_found: bool,
    pub layers: Layers,
    /// Along each axis, its own width and the next cell's.
    widths: [[f64; 2]; 3],
}

#[device]
pub fn inland(atlas: &Atlas, parts: Table<Part>, numbers: Table<f64>, lists: Table<u32>, local: [usize; 3]) -> Inland {
    let mut found = Inland { is_found: false, layers: parts[0].layers, widths: [[1.0; 2]; 3] };
    let (mut low, mut high, mut tile) = ([-0.5; 3], [0.5; 3], 0);
    let place = atlas.masks.start + dot(local, atlas.strides) * atlas.masks.step;
    let masks = lists[place];
    for axis in 0..3 {
        if axis >= atlas.first {
            let (index, step) = (atlas.start[axis] + local[axis] - 1, atlas.strides[axis] * atlas.masks.step);
            if index == 0
                || index + 1 == atlas.size[axis]
                || lists[place - step] != masks
                || lists[place + step] != masks
            {
                return found;
            }
            let (from, to) = (plane(atlas, numbers, axis, index), plane(atlas, numbers, axis, index + 1));
            (low[axis], high[axis]) = (plane(atlas, numbers, axis, index - 1), plane(atlas, numbers, axis, index + 2));
            found.widths[axis] = [to - from, high[axis] - to];
            tile += (local[axis] >> atlas.tile_shift) * atlas.tile_strides[axis];
        }
    }
    for member in lists[GROUPS + masks as usize]..lists[GROUPS + masks as usize + 1] {
        found.layers = found.layers.with(parts[lists[member as usize] as usize].layers);
    }
    for member in lists[GROUPS + tile]..lists[GROUPS + tile + 1] {
        let part = lists[member as usize] as usize;
        match parts[part].solid.overlap(low, high) {
            Overlap::Covers => found.layers = found.layers.with(parts[part].layers),
            Overlap::Cuts => return found,
            Overlap::Misses => {}
        }
    }
    found.is_found = parts[found.layers.conductivity as usize].curve.count == 0;
    found
}

#[device]
impl Inland {
    /// The conductance to the next cell along `axis`, if both are solid.
    pub fn link(&self, atlas: &Atlas, parts: Table<Part>, numbers: Table<f64>, local: [usize; 3], axis: usize) -> f64 {
        let (own, slot, mut resistance) = (self.layers.conductivity as usize, atlas.conductivity[axis], 0.0);
        for side in 0..2 {
            let place = slot.start + (dot(local, atlas.strides) + side * atlas.strides[axis]) * slot.step;
            let conductivity = if own == 0 { numbers[place] } else { parts[own].conductivity[axis] };
            resistance += self.widths[axis][side] * (1.0 / conductivity);
        }
        2.0 * (self.widths[(axis + 1) % 3][0] * self.widths[(axis + 2) % 3][0]) / resistance
    }
}
