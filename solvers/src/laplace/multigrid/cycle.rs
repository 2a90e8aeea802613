//! The V-cycle, in `f32`. It only has to point the way, and so moves half the bytes.

use super::bottom::Bottom;
use super::grid::Grid;
use super::materials::Materials;
use super::transfer::{add_parent, sum_children};
use crate::Result;
use crate::laplace::links::{Line, Links, diagonal, faces, inflow};
use crate::smoothing::chebyshev_weights;
use oxsolve_kernels::comm::ScriptedHalos;
use oxsolve_kernels::{Field, Index, Near, Script, kernel};

/// The steps before and after each coarse correction, and the share of the spectrum below those that they damp.
const STEPS: usize = 3;
const UNDAMPED: f64 = 0.15;
/// The eigenvalues of `D⁻¹A` are at most this, since no row's links outweigh its diagonal.
const SPECTRUM: f64 = 2.0;
/// Grids of one material are coarsened until so few cells are left that their matrix is inverted.
const FEWEST_CELLS: usize = 400;
/// Pairing blurs the shapes of several materials, so it leaves this share of the cells, up to a limit, to aggregation.
const AGGREGATED_SHARE: usize = 64;
const MOST_AGGREGATED: usize = 1 << 15;
const FEWEST_CELLS_A_RANK: usize = 64;

#[kernel]
fn relax_from_zero<const D: usize, const STORED: bool>(
    x: &mut f32,
    b: &f32,
    first: Near<f32, D, 1>,
    second: Near<f32, D, 1>,
    third: Near<f32, D, 1>,
    sink: &f32,
    lines: [Line<f32>; D],
    at: Index<D>,
    weight: f32,
) {
    let total = diagonal(faces(STORED, first, second, third, lines, at)) + if STORED { *sink } else { 0.0 };
    *x = if total > 0.0 { weight * *b / total } else { 0.0 };
}

/// With no weight it leaves the residual. A cell with no links is held, and takes no correction.
#[kernel]
fn relax_correction<const D: usize, const STORED: bool>(
    next: &mut f32,
    x: Near<f32, D, 1>,
    b: &f32,
    first: Near<f32, D, 1>,
    second: Near<f32, D, 1>,
    third: Near<f32, D, 1>,
    sink: &f32,
    lines: [Line<f32>; D],
    at: Index<D>,
    weight: f32,
) {
    let (links, centre) = (faces(STORED, first, second, third, lines, at), x[[0; D]]);
    let total = diagonal(links) + if STORED { *sink } else { 0.0 };
    let residual = inflow(x, links) + if STORED { *b - *sink * centre } else { *b };
    let relaxed = if total > 0.0 { centre + weight * residual / total } else { 0.0 };
    *next = if weight == 0.0 { residual } else { relaxed };
}

/// Writes a cycle's launches, which keep the levels' memory alive.
pub struct Cycle<'a> {
    script: &'a mut Script,
    floats: bool,
    fewest_cells: usize,
    pub levels: usize,
}

struct Level<'a, const D: usize> {
    links: Links<f32, f32, D>,
    b: &'a Field<f32, D>,
    now: (Field<f32, D>, ScriptedHalos),
    spare: (Field<f32, D>, ScriptedHalos),
}

impl<'a> Cycle<'a> {
    pub fn new<const D: usize>(script: &'a mut Script, finest: &Grid<D>, is_stored: bool, floats: bool) -> Self {
        let aggregated = if is_stored { (finest.cells() / AGGREGATED_SHARE).min(MOST_AGGREGATED) } else { 0 };
        let fewest_cells = FEWEST_CELLS.max(aggregated).max(FEWEST_CELLS_A_RANK * finest.domain.communicator().size());
        Self { script, floats, fewest_cells, levels: 0 }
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
        let (links, mut now) = (Links { lines: grid.lines(), stored }, grid.exchanged_field()?);
        let Some(next) = next else {
            Bottom::new(grid, &links, self.floats)?.solve(grid, b, &mut now.0, self.script)?;
            return Ok(now);
        };
        let mut level = Level { links, b, now, spare: grid.exchanged_field()? };
        let weights = chebyshev_weights(STEPS, UNDAMPED, SPECTRUM);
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

impl<const D: usize> Level<'_, D> {
    fn start(&mut self, weight: f64, script: &mut Script) -> Result<()> {
        let ([a, b, c, sinks], x) = (self.links.fields(self.b), &mut self.now.0);
        let call = match self.links.stored {
            Some(_) => relax_from_zero::<D, true>(x, self.b, a, b, c, sinks, self.links.lines, weight as f32),
            None => relax_from_zero::<D, false>(x, self.b, a, b, c, sinks, self.links.lines, weight as f32),
        };
        Ok(script.launch(self.b.shape(), call)?)
    }

    fn write_spare(&mut self, weight: f64, script: &mut Script) -> Result<()> {
        let ((x, halos), next) = (&self.now, &mut self.spare.0);
        let [a, b, c, sinks] = self.links.fields(x);
        halos.exchange(script);
        let call = match self.links.stored {
            Some(_) => relax_correction::<D, true>(next, x, self.b, a, b, c, sinks, self.links.lines, weight as f32),
            None => relax_correction::<D, false>(next, x, self.b, a, b, c, sinks, self.links.lines, weight as f32),
        };
        Ok(script.launch(self.b.shape(), call)?)
    }

    fn relax(&mut self, weight: f64, script: &mut Script) -> Result<()> {
        self.write_spare(weight, script)?;
        std::mem::swap(&mut self.now, &mut self.spare);
        Ok(())
    }
}
