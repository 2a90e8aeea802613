//! Many small strided copies as one launch. A block has up to 26 neighbours, and a kernel for each would
//! take longer than a small block's sweep.

use super::{Arguments, CudaKernel, Gpu, Grid};
use crate::data::Window;
use crate::{Buffer, Loan, Plain, Queue, Result};
use std::any::Any;

const SOURCE: &str = include_str!("copies.cu");
const THREADS: usize = 256;

#[derive(Clone, Copy, Plain)]
#[repr(C)]
struct Piece {
    first_block: usize,
    to: usize,
    from: usize,
    /// In bytes.
    to_strides: [isize; 3],
    from_strides: [isize; 3],
    rows: usize,
    columns: usize,
    points: usize,
    element_words: usize,
    word_bytes: usize,
}

pub struct FusedCopies {
    kernel: CudaKernel,
    table: Buffer<Piece>,
    blocks: u32,
    /// The arrays that the copies lie in, and whether they are written.
    arrays: Vec<(Window, bool)>,
}

impl FusedCopies {
    /// `None` unless `queue` is a GPU's and one launch can do it all.
    ///
    /// # Safety
    /// Each pair is a destination and a source of one shape and type, on this device. No destination overlaps
    /// another window.
    pub unsafe fn new<'a>(queue: &Queue, pairs: impl Iterator<Item = [&'a Window; 2]>) -> Result<Option<Self>> {
        let (mut table, mut arrays, mut blocks) = (vec![], vec![], 0);
        for [to, from] in pairs.filter(|[to, _]| to.bytes() > 0) {
            let word_bytes = 1 << (to.element_bytes | to.address | from.address).trailing_zeros().min(3);
            let in_bytes = |window: &Window| window.strides.map(|stride| stride * window.element_bytes as isize);
            table.push(Piece {
                first_block: blocks,
                to: to.address,
                from: from.address,
                to_strides: in_bytes(to),
                from_strides: in_bytes(from),
                rows: to.shape[1],
                columns: to.shape[2],
                points: to.points(),
                element_words: to.element_bytes / word_bytes,
                word_bytes,
            });
            blocks += (to.bytes() / word_bytes).div_ceil(THREADS);
            arrays.extend([(to.clone(), true), (from.clone(), false)]);
        }
        if !(queue.backend() as &dyn Any).is::<Gpu>() || !(1..=i32::MAX as usize).contains(&blocks) {
            return Ok(None);
        }
        let kernel = CudaKernel::compile(queue, SOURCE, "copy_halos")?;
        Ok(Some(Self { kernel, table: queue.upload(&table)?.named("halo table"), blocks: blocks as u32, arrays }))
    }

    pub fn run(&self) -> Result<()> {
        let arguments = Arguments::new().read(&self.table).value(self.table.len());
        let loans = self.arrays.iter().map(|(window, writes)| Loan::of(window.clone(), *writes));
        // SAFETY: these are the kernel's parameters, and it touches only the windows that `new` was promised.
        unsafe {
            self.kernel.launch(self.table.queue(), Grid::new(self.blocks, THREADS as u32), arguments.touching(loans))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_kernel_compiles_and_agrees_on_the_size_of_a_piece() {
        let source = format!("{SOURCE}\nstatic_assert(sizeof(Piece) == {});", size_of::<Piece>());
        match crate::cuda::compile(&source, 90) {
            Err(crate::Error::Unavailable { .. }) if std::env::var_os("OXSOLVE_REQUIRE_COMPILERS").is_none() => {}
            compiled => assert!(!compiled.unwrap().is_empty()),
        }
    }
}
