//! Conjugate gradients for a matrix that fits in a GPU's registers.
//!
//! A step of such a matrix is five launches that each wait for memory a few times. `resident.cu` runs a whole batch of
//! steps as one kernel, with the arithmetic of the portable ones and sums in another order. The loop lives
//! in that kernel, so it records no script; the driver still starts its batches.

use super::{Cg, Coefficients, advanced, descended, trouble, turned, with_rho, with_step_length};
use crate::Result;
use crate::krylov::monitor::{Control, LOG, counted, slot};
use crate::krylov::recurrence::{Advance, Workspace};
use crate::krylov::weights::{Weights, weight};
use crate::matrix::MOST_RESIDENT;
use crate::precond::Form;
use oxsolve_kernels::cuda::{Arguments, CudaKernel, Grid, Source};
use oxsolve_kernels::{Queue, Real};

/// Those of a thread.
const ENTRIES: usize = 8;
/// A block's threads. The smaller waits less for its neighbours' values.
const THREADS: [usize; 2] = [256, 512];
/// A block takes most of a multiprocessor's registers, and reads every other block's sums.
const MAX_BLOCKS: usize = 128;
/// Two halves of each of three sums.
const BOARD_WORDS: usize = 6 * MAX_BLOCKS;

pub struct Resident {
    queue: Queue,
    kernel: CudaKernel,
    grid: Grid,
    arguments: Arguments<'static>,
    /// Tells the sums of a launch from those that the last one left.
    round: u32,
}

impl Resident {
    /// `None` if the system is not of that kind.
    pub fn new<T: Real>(work: &mut Workspace<T>, cg: &mut Cg<T>) -> Result<Option<Self>> {
        let (queue, form) = (work.queue, work.preconditioner.form());
        let is_alone_on_gpu = queue.device().backend == "cuda" && work.operator.communicator().size() == 1;
        let rows = work.operator.as_matrix().and_then(|matrix| matrix.whole_rows());
        let (Some(rows), Some(diagonal), true) = (rows, work.operator.diagonal(), is_alone_on_gpu) else {
            return Ok(None);
        };
        let sizes = work.sizes.or(work.operator, diagonal);
        let agree = [rows.patterns.len(), diagonal.len(), sizes.len()] == [work.x.len(); 3];
        let suits = form != Form::General && !diagonal.is_empty() && agree;
        if !suits || diagonal.len() > MOST_RESIDENT[0] || rows.values.len() > MOST_RESIDENT[1] {
            return Ok(None);
        }
        let offsets = &rows.offsets.to_vec()?;
        let cut =
            |threads| Some((threads, first_rows(offsets, threads).filter(|firsts| firsts.len() <= MAX_BLOCKS + 1)?));
        let Some((threads, first_rows)) = THREADS.into_iter().find_map(cut) else { return Ok(None) };

        let source = source::<T>(threads, form == Form::Diagonal, work.sizes.0.is_some());
        let kernel = CudaKernel::compile(queue, &source, "cg_resident")?;
        let grid = Grid::new(first_rows.len() as u32 - 1, threads as u32).cooperative();
        if !kernel.fits_at_once(grid)? {
            return Ok(None);
        }
        let (first_rows, mut boards) = (queue.upload(&first_rows)?, queue.zeros::<u64>(BOARD_WORDS)?);
        let mut published = queue.zeros::<[T; 2]>(diagonal.len())?;
        let (mut state, mut control) = (cg.state.view_mut(), work.monitor.control.view_mut());
        let weights = work.monitor.weights.view_mut();
        let arguments = Arguments::new()
            .read(&first_rows)
            .read(&rows.values)
            .read(&rows.offsets)
            .read(&rows.steps)
            .read(&rows.patterns)
            .read(diagonal)
            .read(sizes)
            .read(&weights)
            .write(work.x)
            .write(&mut cg.p)
            .write(&mut cg.z)
            .write(&mut published)
            .write(&mut boards)
            .write(&mut state)
            .write(&mut control)
            .write(&mut work.monitor.log);
        Ok(Some(Self { queue: queue.clone(), kernel, grid, arguments: arguments.into_owned(), round: 0 }))
    }
}

impl Advance for Resident {
    fn batch(&self) -> u64 {
        LOG as u64
    }

    fn run(&mut self, _: u64, count: u64) -> Result<()> {
        let first = self.round.wrapping_add(1);
        self.round = first.wrapping_add(count as u32);
        // SAFETY: the arguments are the function's, and the vectors are distinct and as long as the matrix, whose
        // columns were checked at set-up. `first_rows` keeps each block within its arrays of entries and sums. Blocks
        // share only `published` and the boards, between barriers that a cooperative grid is sure to pass.
        Ok(unsafe {
            self.kernel.launch(&self.queue, self.grid, self.arguments.clone().value(first).value(count as u32))
        }?)
    }
}

/// Where each block's rows start, and then their end; unless one row is too much for a block.
fn first_rows(offsets: &[u32], threads: usize) -> Option<Vec<u32>> {
    let (mut firsts, mut first) = (vec![0], 0);
    while first + 1 < offsets.len() {
        let ends = &offsets[first + 1..offsets.len().min(first + 1 + threads)];
        let rows = ends.partition_point(|&end| (end - offsets[first]) as usize <= threads * ENTRIES);
        first += std::num::NonZero::new(rows)?.get();
        firsts.push(first as u32);
    }
    Some(firsts)
}

fn source<T: Real>(threads: usize, is_jacobi: bool, is_weighted: bool) -> String {
    let sizes = format!("constexpr u32 THREADS = {threads}, ENTRIES = {ENTRIES}, MAX_BLOCKS = {MAX_BLOCKS};");
    let kind = format!("constexpr bool IS_JACOBI = {is_jacobi}, IS_WEIGHTED = {is_weighted};");
    Source::new()
        .with_type::<T>("T")
        .with_type::<Coefficients>("Coefficients")
        .with_type::<Control>("Control")
        .with_type::<Weights>("Weights")
        .with_function("weight", weight::call::<T>)
        .with_function("trouble", trouble::call)
        .with_function("with_step_length", with_step_length::call)
        .with_function("with_rho", with_rho::call)
        .with_function("descended", descended::call::<T>)
        .with_function("advanced", advanced::call::<T>)
        .with_function("turned", turned::call::<T>)
        .with_function("counted", counted::call)
        .with_function("slot", slot::call)
        .finish(&format!("{sizes}\n{kind}\n{}", include_str!("resident.cu")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_kernel_compiles() -> oxsolve_kernels::Result<()> {
        oxsolve_testkit::compile_for_gpu(&source::<f64>(THREADS[1], true, true))?;
        oxsolve_testkit::compile_for_gpu(&source::<f32>(THREADS[0], false, false))
    }

    #[test]
    fn a_block_ends_at_its_rows_or_its_entries() {
        assert_eq!(first_rows(&[0, 1, 1, 2, 17, 18, 34], 2), Some(vec![0, 2, 4, 5, 6]));
        assert_eq!(first_rows(&[0, 1, 18], 2), None);
    }
}
