//! The geometric V-cycle, in `f32`. It only has to point the way, and so moves half the bytes.

use super::algebraic::Network;
use super::grid::Grid;
use super::materials::Materials;
use super::transfer::{add_parent, sum_children};
use crate::Result;
use crate::laplace::links::{Line, Links, diagonal, faces, few_points, indices, inflow, inner_faces, volume};
use crate::precond::{DOMINANT_SPECTRUM, chebyshev_weights};
use oxsolve_kernels::comm::ScriptedHalos;
use oxsolve_kernels::{Field, Index, Near, Region, Script, device, kernel};

/// The steps before and after each coarse correction, and the share of the spectrum below those that they damp.
const STEPS: usize = 3;
const UNDAMPED: f64 = 0.15;
/// Grids of one material are coarsened until so few cells are left that their matrix is inverted.
const FEWEST_CELLS: usize = 400;
/// Pairing blurs the shapes of several materials, so it leaves this share of the cells, up to a limit, to aggregation.
const AGGREGATED_SHARE: usize = 64;
const MOST_AGGREGATED: usize = 1 << 15;
const FEWEST_CELLS_A_RANK: usize = 64;
/// The fewest cells, and the shortest side, for which a second visit to the rim costs less than it saves.
const EVEN_CELLS: usize = 1 << 21;
const EVEN_SIDE: usize = 96;

/// What a cell of one material has, if an inner one has this `storage`.
#[device]
fn uniform_sink<const D: usize>(storage: f32, lines: [Line<f32>; D], at: Index<D>, is_inner: bool) -> f32 {
    if is_inner { storage } else { storage * volume(lines, indices(at)) }
}

#[kernel]
fn relax_from_zero<const D: usize, const LINKS: usize, const SINKS: usize, const EVEN: bool>(
    x: &mut f32,
    b: &f32,
    stored: [Near<f32, D, 1>; LINKS],
    sink: [&f32; SINKS],
    lines: [Line<f32>; D],
    at: Index<D>,
    storage: f32,
    weight: f32,
) {
    let links = if EVEN { inner_faces(lines) } else { faces(stored, lines, at) };
    let total = diagonal(links) + if SINKS > 0 { *sink[0] } else { uniform_sink(storage, lines, at, EVEN) };
    *x = if total > 0.0 { *b * (weight / total) } else { 0.0 };
}

/// With no weight it leaves the residual. A cell with no links is held, and takes no correction.
#[kernel]
fn relax_correction<const D: usize, const LINKS: usize, const SINKS: usize, const EVEN: bool>(
    next: &mut f32,
    x: Near<f32, D, 1>,
    b: &f32,
    stored: [Near<f32, D, 1>; LINKS],
    sink: [&f32; SINKS],
    lines: [Line<f32>; D],
    at: Index<D>,
    storage: f32,
    weight: f32,
) {
    let links = if EVEN { inner_faces(lines) } else { faces(stored, lines, at) };
    let sink = if SINKS > 0 { *sink[0] } else { uniform_sink(storage, lines, at, EVEN) };
    let (total, centre) = (diagonal(links) + sink, x[[0; D]]);
    let residual = inflow(x, links) + (*b - sink * centre);
    let relaxed = if total > 0.0 { centre + residual * (weight / total) } else { 0.0 };
    *next = if weight == 0.0 { residual } else { relaxed };
}

/// Writes a cycle's launches, which keep the levels' memory alive.
pub struct Cycle<'a> {
    script: &'a mut Script,
    fewest_cells: usize,
    /// In time, what the capacity of a finest cell of one material adds to its diagonal.
    storage: f64,
    pub levels: usize,
}

struct Level<'a, const D: usize> {
    links: Links<f32, f32, D>,
    /// If the links are stored.
    sinks: Option<Field<f32, D>>,
    /// Otherwise, that of an inner cell.
    storage: f32,
    b: &'a Field<f32, D>,
    now: (Field<f32, D>, ScriptedHalos),
    spare: (Field<f32, D>, ScriptedHalos),
}

impl<'a> Cycle<'a> {
    pub fn new<const D: usize>(script: &'a mut Script, finest: &Grid<D>, is_stored: bool, storage: f64) -> Self {
        let aggregated = if is_stored { (finest.cells() / AGGREGATED_SHARE).min(MOST_AGGREGATED) } else { 0 };
        let fewest_cells = FEWEST_CELLS.max(aggregated).max(FEWEST_CELLS_A_RANK * finest.domain.communicator().size());
        Self { script, fewest_cells, storage, levels: 0 }
    }

    /// Adds `x ≈ A⁻¹ b` to the script, and returns `x` with its exchange.
    pub fn solve<const D: usize>(
        &mut self,
        grid: &Grid<D>,
        materials: Option<Materials<D>>,
        b: &Field<f32, D>,
    ) -> Result<(Field<f32, D>, ScriptedHalos)> {
        self.levels += 1;
        let next = if grid.cells() > self.fewest_cells { grid.coarser()? } else { None };
        let (stored, materials) = materials.map(|fine| fine.coarsen(grid, next.as_ref())).transpose()?.unzip();
        let ((stored, sinks), storage) = (stored.unzip(), self.storage * grid.volume());
        let (links, mut now) = (Links { lines: grid.lines().map(Line::rounded), stored }, grid.exchanged_field()?);
        let Some(next) = next else {
            let stored = links.fields().zip(sinks.as_ref());
            let network = stored.map_or(Network::Uniform(storage), |(links, sinks)| Network::Stored(links, sinks));
            grid.solve(&mut grid.hierarchy(network, true)?, b, &mut now.0, self.script)?;
            return Ok(now);
        };
        let mut level = Level { links, sinks, storage: storage as f32, b, now, spare: grid.exchanged_field()? };
        let weights = chebyshev_weights(STEPS, UNDAMPED, DOMINANT_SPECTRUM);
        level.start(weights[0], self.script)?;
        weights[1..].iter().try_for_each(|&weight| level.relax(weight, self.script))?;

        let mut coarse_b = next.field()?;
        let pairings = grid.pairings(&next, b, &coarse_b);
        level.write_spare(0.0, self.script)?;
        self.script.launch(next.shape(), sum_children(&mut coarse_b, level.spare.0.flat(), pairings))?;
        let (correction, _) = self.solve(&next, materials.flatten(), &coarse_b)?;
        self.script.launch(grid.shape(), add_parent(&mut level.now.0, correction.flat(), pairings))?;

        weights.iter().try_for_each(|&weight| level.relax(weight, self.script))?;
        Ok(level.now)
    }
}

/// Which links a launch takes.
enum LinkForm<'a, const D: usize> {
    /// With the sinks.
    Stored([&'a Field<f32, D>; D], [&'a Field<f32, D>; 1]),
    Lines,
    /// Those of an inner cell, everywhere.
    Even,
}

/// Finding each cell's links takes longer than moving its values, so a large grid of one material is relaxed as if all
/// were alike, and then its rim again.
fn launches<'a, const D: usize>(
    links: &'a Links<f32, f32, D>,
    sinks: Option<&'a Field<f32, D>>,
    shape: [usize; D],
) -> Vec<(Region<D>, LinkForm<'a, D>)> {
    let whole = Region::from(shape);
    if let Some((stored, sinks)) = links.fields().zip(sinks) {
        return vec![(whole, LinkForm::Stored(stored, [sinks]))];
    } else if whole.len() < EVEN_CELLS || shape.iter().any(|&side| side < EVEN_SIDE) {
        return vec![(whole, LinkForm::Lines)];
    }
    let rim = (0..D).flat_map(|axis| [0..1, shape[axis] - 2..shape[axis]].map(|ends| whole.along(axis, ends)));
    [(whole, LinkForm::Even)].into_iter().chain(rim.map(|side| (side, LinkForm::Lines))).collect()
}

impl<const D: usize> Level<'_, D> {
    fn start(&mut self, weight: f64, script: &mut Script) -> Result<()> {
        let (b, lines, storage, weight) = (self.b, self.links.lines, self.storage, weight as f32);
        let none = self.links.no_fields();
        for (region, form) in launches(&self.links, self.sinks.as_ref(), b.shape()) {
            let x = &mut self.now.0;
            let call = match form {
                LinkForm::Stored(stored, sinks) => {
                    relax_from_zero::<D, D, 1, false>(x, b, stored, sinks, lines, storage, weight)
                }
                LinkForm::Lines => relax_from_zero::<D, 0, 0, false>(x, b, none, none, lines, storage, weight),
                LinkForm::Even => relax_from_zero::<D, 0, 0, true>(x, b, none, none, lines, storage, weight),
            };
            script.launch(region, call.with(few_points(size_of::<f32>())))?;
        }
        Ok(())
    }

    fn write_spare(&mut self, weight: f64, script: &mut Script) -> Result<()> {
        self.now.1.exchange(script);
        let (b, lines, storage, weight) = (self.b, self.links.lines, self.storage, weight as f32);
        let none = self.links.no_fields();
        for (region, form) in launches(&self.links, self.sinks.as_ref(), b.shape()) {
            let (x, next) = (&self.now.0, &mut self.spare.0);
            let call = match form {
                LinkForm::Stored(stored, sinks) => {
                    relax_correction::<D, D, 1, false>(next, x, b, stored, sinks, lines, storage, weight)
                }
                LinkForm::Lines => relax_correction::<D, 0, 0, false>(next, x, b, none, none, lines, storage, weight),
                LinkForm::Even => relax_correction::<D, 0, 0, true>(next, x, b, none, none, lines, storage, weight),
            };
            script.launch(region, call.with(few_points(size_of::<f32>())))?;
        }
        Ok(())
    }

    fn relax(&mut self, weight: f64, script: &mut Script) -> Result<()> {
        self.write_spare(weight, script)?;
        std::mem::swap(&mut self.now, &mut self.spare);
        Ok(())
    }
}
