//! A problem's geometry on the device, and what follows from it for each cell.
//!
//! Shapes are not snapped to cells. Kernels trace rays through them, for the conductances across each face and for the
//! volume of each material. They need no messages, since each rank has the materials of its halo too.

mod assembly;
mod barriers;
mod cells;
mod census;
mod faces;
mod groups;
mod inland;
mod parts;
mod picture;
mod portions;
mod probes;
mod rays;
mod readings;
mod solids;
mod surfaces;
mod tables;

pub use assembly::{CROWDED, Quantity, Reach, SHORTED};
pub use census::{Census, Seen};
pub use probes::Probes;
pub use readings::Boundary;

use super::edge::{Beyond, sides};
use super::mesh::Axis;
use super::{Curve, EdgeValue, Problem};
use crate::support::{Data, Result, upload};
use oxsolve_kernels::{Buffer, Bytes, Field, Queue, Region as Block, ViewMut};
use std::array::from_fn;
use tables::{Atlas, FLUX, GROUPS, Part, Slot, Span};

/// The geometry of one block of the grid.
pub struct Scene<const D: usize> {
    pub queue: Queue,
    block: Block<D>,
    axes: [Axis; D],
    atlas: Atlas,
    /// The host's copy, which [`change_parts`](Self::change_parts) keeps alike.
    own_parts: Vec<Part>,
    parts: Buffer<Part>,
    numbers: Buffer<f64>,
    lists: Buffer<u32>,
    /// The numbers that follow a table in time, and whether each is a flux.
    timed: Vec<(usize, Curve, bool)>,
}

/// An array of a problem's axes as one of three.
fn in_three<T: Copy, const D: usize>(values: [T; D], filler: T) -> [T; 3] {
    from_fn(|axis| (axis + D).checked_sub(3).map_or(filler, |own| values[own]))
}

/// Those of an array in C order.
fn strides_of<const D: usize>(shape: [usize; D]) -> [usize; D] {
    from_fn(|axis| shape[axis + 1..].iter().product())
}

/// The block, and each face of its halo that holds cells: where that lies in the grid, and its first local index.
fn with_halo<const D: usize>(problem: &Problem<D>, block: Block<D>) -> Vec<(Block<D>, [usize; D])> {
    let face = |(axis, side): (usize, usize)| {
        let (size, next) = (problem.size[axis], [block.start()[axis], block.end()[axis] + 1][side]);
        let (index, mut local) = ((next + size - 1) % size, [1; D]);
        local[axis] = side * (block.shape()[axis] + 1);
        (index + 1 == next || problem.wraps()[axis]).then(|| (block.along(axis, index..index + 1), local))
    };
    [(block, [1; D])].into_iter().chain(sides::<D>().filter_map(face)).collect()
}

/// The table of numbers as it is laid out. Arrays of cells come last, and go straight to the device.
#[derive(Default)]
struct Numbers<'a> {
    head: Vec<f64>,
    arrays: Vec<(&'static str, &'a Data<'a>)>,
}

impl<'a> Numbers<'a> {
    fn push(&mut self, values: impl IntoIterator<Item = f64>, each: usize) -> Span {
        let start = self.head.len();
        self.head.extend(values);
        Span { start, count: (self.head.len() - start) / each }
    }

    /// An array's `start` is its number, until the head is complete.
    fn slot(&mut self, setting: &'static str, data: &'a Data<'a>) -> Slot {
        if let Data::Uniform(value) = *data {
            return Slot { start: self.push([value], 1).start, step: 0 };
        }
        self.arrays.push((setting, data));
        Slot { start: self.arrays.len() - 1, step: 1 }
    }
}

impl<const D: usize> Scene<D> {
    /// The problem has been checked. It sends no message.
    pub fn new(queue: &Queue, problem: &Problem<D>, block: Block<D>) -> Result<Self> {
        let (axes, padded) = (problem.axes(), block.shape().map(|length| length + 2));
        let (mut numbers, mut lists, mut timed) = (Numbers::default(), vec![0; GROUPS], vec![]);
        let mut edges = [[Beyond::Closed; 2]; 3];
        for (axis, side) in sides::<D>() {
            let (condition, name) = (problem.condition(axis, side), Problem::<D>::edge_names()[axis][side]);
            edges[3 - D + axis][side] = condition.beyond;
            let touches = [block.start()[axis] == 0, block.end()[axis] == problem.size[axis]][side];
            for (number, value) in condition.all().into_iter().enumerate() {
                let slot = 2 * (4 * (2 * (3 - D + axis) + side) + number);
                let is_array = touches && matches!(value, EdgeValue::Steady(Data::Array(_)));
                (lists[slot], lists[slot + 1]) = (numbers.head.len() as u32, is_array.into());
                timed.extend(value.curve().map(|curve| (numbers.head.len(), curve.clone(), number == FLUX)));
                match value {
                    EdgeValue::Steady(data) if is_array => {
                        let part = block.along(axis, 0..1);
                        numbers.head.extend(pad_edge(data.read(name, problem.face(axis), part)?, part.shape(), axis));
                    }
                    _ => numbers.head.push(value.constant().or(value.curve().map(|it| it.at(0.0))).unwrap_or(0.0)),
                }
            }
        }
        let own_parts = parts::of(problem, &axes, &mut numbers)?;
        let planes = axes.each_ref().map(|axis| numbers.push(axis.planes.iter().copied(), 1));
        let (zero, largest) = (Data::from(0.0), Data::from(own_parts[0].conductivity[2]));
        let given: Vec<_> = problem.conductivity.data().iter().map(|data| numbers.slot("conductivity", data)).collect();
        let conductivity = from_fn::<_, D, _>(|axis| given.get(axis).or(given.first()).copied());
        let conductivity = conductivity.map(|slot| slot.unwrap_or_else(|| numbers.slot("conductivity", &largest)));
        let capacity = numbers.slot("capacity", problem.capacity.as_ref().unwrap_or(&zero));
        let source = numbers.slot("source", if Self::holds_source(problem) { &problem.source } else { &zero });
        let unknown = numbers.slot("initial", &zero);

        let (cells, count) = (Block::from(padded).len(), numbers.arrays.len());
        let temperature = if problem.is_nonlinear() { Slot { start: count, step: 1 } } else { unknown };
        let place = |slot: Slot| Slot {
            start: if slot.step == 0 { slot.start } else { numbers.head.len() + slot.start * cells },
            ..slot
        };
        let groups = groups::append(&mut lists, problem, &axes, &own_parts, block)?;
        let edge_strides = from_fn(|across| {
            let mut strides = strides_of::<D>(from_fn(|axis| if axis == across { 1 } else { padded[axis] }));
            strides[across] = 0;
            in_three(strides, 0)
        });
        let atlas = Atlas {
            first: 3 - D,
            size: in_three(problem.size, 1),
            start: in_three(block.start(), 0),
            strides: in_three(strides_of(padded), 0),
            edge_strides: in_three::<_, D>(edge_strides, [0; 3]),
            spacing: in_three(axes.each_ref().map(|axis| axis.spacing), 1.0),
            planes: in_three(planes, Span::default()),
            edges,
            jumps: in_three(problem.jumps(), 0.0),
            tile_shift: groups.tile_shift,
            tile_strides: in_three(groups.tile_strides, 0),
            masks: groups.masks,
            conductivity: in_three(conductivity.map(place), unknown),
            capacity: place(capacity),
            source: place(source),
            temperature: place(temperature),
            absolute_zero: problem.absolute_zero.unwrap_or(0.0),
            least_radiant: 0.0,
            drive: 1.0,
        };
        let mut table = queue.zeros(numbers.head.len() + cells * (count + temperature.step))?.named("materials");
        table.view_mut().slice(0..numbers.head.len())?.write(&numbers.head)?;
        let (parts, lists) = (queue.upload(&own_parts)?, queue.upload(&lists)?.named("regions"));
        let mut scene =
            Self { queue: queue.clone(), block, axes, atlas, own_parts, parts, numbers: table, lists, timed };
        for (start, &(setting, data)) in numbers.arrays.iter().enumerate() {
            for (part, local) in with_halo(problem, block) {
                let view = scene.array(place(Slot { start, step: 1 }))?.slice(Block::new(local, part.shape()))?;
                upload(view, part, |chunk| data.read(setting, problem.size, chunk))?;
            }
        }
        Ok(scene)
    }

    /// One material with no region takes its source straight from the problem.
    pub fn holds_source(problem: &Problem<D>) -> bool {
        !(problem.is_plain() && problem.regions.is_empty()) || matches!(problem.source, Data::Uniform(_))
    }

    pub fn bytes_needed(problem: &Problem<D>, block: [usize; D]) -> Bytes {
        let source = Self::holds_source(problem).then_some(&problem.source);
        let all = problem.conductivity.data().iter().chain(&problem.capacity).chain(source);
        let arrays = all.filter(|data| matches!(data, Data::Array(_))).count() + usize::from(problem.is_nonlinear());
        let has_masks = problem.regions.iter().any(|region| region.shape.image().is_some());
        Bytes(Field::<u32, D>::bytes_needed(block, 1).0.saturating_mul(2 * arrays as u128 + u128::from(has_masks)))
    }

    /// One of the arrays of cells, with its halo.
    fn array(&mut self, slot: Slot) -> Result<ViewMut<'_, f64, D>> {
        let padded = self.block.shape().map(|length| length + 2);
        Ok(self.numbers.view_mut().slice(slot.start..slot.start + Block::from(padded).len())?.reshaped(padded)?)
    }

    /// The temperatures at which a nonlinear problem is linearised, with their halo.
    pub fn linearisation_mut(&mut self) -> Result<ViewMut<'_, f64, D>> {
        self.array(self.atlas.temperature)
    }

    /// The same, without it.
    pub fn linearisation(&self) -> Option<oxsolve_kernels::View<'_, f64, D>> {
        let (Slot { start, step }, padded) = (self.atlas.temperature, self.block.shape().map(|length| length + 2));
        let all = self.numbers.view().slice(start..start + step * Block::from(padded).len()).ok()?;
        all.reshaped(padded).ok()?.slice(Block::new([1; D], self.block.shape())).ok()
    }

    /// Gives radiation at least the slope that it has at this `absolute` temperature.
    pub fn set_least_radiant(&mut self, absolute: f64) {
        self.atlas.least_radiant = absolute;
    }

    /// Turns the source and the edges' temperatures and fluxes on or off.
    pub fn set_drive(&mut self, is_on: bool) {
        self.atlas.drive = is_on.into();
    }

    /// Gives each region the power in a unit of volume, and the temperature, that `values` has for its number.
    pub fn set_regions(&mut self, values: impl Fn(usize) -> [f64; 2]) -> Result<()> {
        self.change_parts(|region, part| [part.density, part.temperature] = values(region))
    }

    /// Gives the perfect conductors this `conductivity`.
    pub fn set_perfect(&mut self, conductivity: f64) -> Result<()> {
        self.change_parts(|_, part| part.conductivity = part.conductivity.map(|own| own.min(conductivity)))
    }

    fn change_parts(&mut self, mut change: impl FnMut(usize, &mut Part)) -> Result<()> {
        self.own_parts[1..].iter_mut().enumerate().for_each(|(region, part)| change(region, part));
        Ok(self.parts.write(&self.own_parts)?)
    }

    /// The tables in time of the edges, and whether each is a flux's.
    pub fn curves(&self) -> impl Iterator<Item = (&Curve, bool)> {
        self.timed.iter().map(|(_, curve, is_flux)| (curve, *is_flux))
    }

    /// Gives the edges their values at this `time`, and their fluxes at another.
    pub fn set_time(&mut self, time: f64, heated_at: f64) -> Result<()> {
        for (place, curve, is_flux) in &self.timed {
            let value = curve.at(if *is_flux { heated_at } else { time });
            self.numbers.view_mut().slice(*place..place + 1)?.write(&[value])?;
        }
        Ok(())
    }

    /// The whole block as a launch region, in which an index is global.
    pub fn interior(&self) -> Block<D> {
        Block::from(self.block.shape()).with_origin(self.block.start())
    }

    /// The part of that which a region may reach, with `margin` more cells around it.
    pub fn bounds(&self, region: usize, margin: usize) -> Block<D> {
        let (solid, block) = (&self.own_parts[region + 1].solid, self.block);
        let ranges = from_fn(|axis| {
            let cells = self.axes[axis].cells_over(solid.low[3 - D + axis], solid.high[3 - D + axis], margin);
            let (size, wraps) = (self.axes[axis].cells, self.atlas.edges[3 - D + axis][0] == Beyond::Wrapped);
            let cells = if wraps && margin > 0 && (cells.start == 0 || cells.end == size) { 0..size } else { cells };
            let local = |index: usize| index.clamp(block.start()[axis], block.end()[axis]) - block.start()[axis];
            local(cells.start)..local(cells.end)
        });
        Block::<D>::from(ranges).with_origin(block.start())
    }

    /// The part of it that lies along an edge. It is empty unless the block reaches that.
    pub fn rim(&self, axis: usize, side: usize) -> Block<D> {
        let touches = [self.block.start()[axis] == 0, self.block.end()[axis] == self.axes[axis].cells][side];
        let first = side * (self.block.shape()[axis] - 1);
        self.interior().along(axis, first..first + usize::from(touches))
    }
}

/// The `values` of a block's part of an edge, as kernels index them: from one, along all axes but the edge's own.
fn pad_edge<const D: usize>(values: Vec<f64>, shape: [usize; D], across: usize) -> Vec<f64> {
    let along =
        |margin: usize| (0..D).filter(|&axis| axis != across).map(|axis| shape[axis] + margin).collect::<Vec<_>>();
    let mut all = ndarray::ArrayD::zeros(along(2));
    let values = ndarray::ArrayD::from_shape_vec(along(0), values).expect("there is one for each cell");
    all.slice_each_axis_mut(|axis| (1..axis.len - 1).into()).assign(&values);
    all.into_raw_vec_and_offset().0
}
