//! NumPy's `.npy` format, versions 1 to 3. Blocks are read by their offsets, so the whole array is never in memory.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::FileExt;
use std::sync::{Mutex, PoisonError};

use ndarray::{ArrayD, ArrayViewMutD, Dimension, ShapeBuilder};
use oxsolve_solvers::Values;
use oxsolve_solvers::sparse::files::npy::{Element, Header, MAGIC, damaged};

use crate::formats::shape::check_shape;

/// The most values that one system call fetches.
const RUN_VALUES: usize = 1 << 15;
/// How far to read ahead in a file in Fortran order.
const SLAB_VALUES: usize = 1 << 21;

/// An open `.npy` file whose header and length have been checked.
pub struct NpyFile {
    file: File,
    /// With the job's shape, which may differ from the file's in axes of length one.
    header: Header,
    element: Element,
    slab: Mutex<Option<Slab>>,
}

/// Whole layers of the array, from index `first` of its first axis on.
struct Slab {
    first: usize,
    values: ArrayD<f64>,
}

impl NpyFile {
    /// Checks that `file`, of `file_bytes`, holds an array of `shape`, give or take axes of
    /// length 1. The error is a message for the user.
    pub fn open(mut file: File, file_bytes: u64, shape: &[usize]) -> Result<Self, String> {
        let header = Header::read(&mut file)?;
        let element = header.element()?;
        check_shape(&header.shape, shape)?;
        let values: u128 = shape.iter().map(|&length| length as u128).product();
        let needed = u128::from(header.data_offset) + values * element.bytes as u128;
        if u128::from(file_bytes) != needed {
            let fault = if u128::from(file_bytes) < needed { "is truncated" } else { "has data after its array" };
            return Err(damaged(&format!(
                "the file {fault}: it has {file_bytes} bytes, and its header implies {needed}"
            )));
        }
        Ok(Self { file, header: Header { shape: shape.to_vec(), ..header }, element, slab: Mutex::default() })
    }

    /// Fills `block` with the values from `start` on. The block must lie inside the array.
    pub fn read(&self, start: &[usize], block: ArrayViewMutD<'_, f64>) -> io::Result<()> {
        // Blocks come a few layers at a time, and Fortran order scatters those in runs of a few values.
        // A thicker slab takes no more system calls, and serves the blocks that follow.
        let layers = start[0]..start[0] + block.shape()[0];
        let Header { ref shape, fortran_order, .. } = self.header;
        let mut slab_shape = shape.clone();
        slab_shape[0] = (SLAB_VALUES / shape[1..].iter().product::<usize>()).min(shape[0] - layers.start);
        if !fortran_order || slab_shape[0] < layers.len() {
            return self.fetch(start, block);
        }
        let mut kept = self.slab.lock().unwrap_or_else(PoisonError::into_inner);
        let covers = |slab: &Slab| slab.first <= layers.start && layers.end <= slab.first + slab.values.shape()[0];
        let slab = match kept.take().filter(covers) {
            Some(slab) => slab,
            None => {
                let mut corner = vec![0; start.len()];
                corner[0] = layers.start;
                let mut values = ArrayD::zeros(slab_shape.f());
                self.fetch(&corner, values.view_mut())?;
                Slab { first: layers.start, values }
            }
        };
        let mut start_in_slab = start.to_vec();
        start_in_slab[0] -= slab.first;
        slab.values.read(&start_in_slab, block).map_err(io::Error::other)?;
        *kept = Some(slab);
        Ok(())
    }

    fn fetch(&self, start: &[usize], mut block: ArrayViewMutD<'_, f64>) -> io::Result<()> {
        let Self { element, header: Header { fortran_order, data_offset, .. }, .. } = *self;
        let (mut start, mut shape) = (start.to_vec(), self.header.shape.clone());
        if fortran_order {
            // Fortran order is the C order of the transpose.
            start.reverse();
            shape.reverse();
            block = block.reversed_axes();
        }
        // The block is contiguous in the file from its last partly covered axis on.
        let extent = block.shape().to_vec();
        let split = (0..shape.len()).rfind(|&axis| extent[axis] != shape[axis]);
        let (outer, run) = extent.split_at(split.unwrap_or(0));
        let run_values: usize = run.iter().product();

        let mut bytes = vec![0; run_values.min(RUN_VALUES) * element.bytes];
        let mut values = vec![0.0; run_values.min(RUN_VALUES)];
        let mut slots = block.iter_mut();
        for offset in ndarray::indices(outer) {
            let first = (0..shape.len()).fold(0, |flat, axis| {
                let index = start[axis] + offset.slice().get(axis).unwrap_or(&0);
                flat * shape[axis] as u64 + index as u64
            });
            for done in (0..run_values).step_by(RUN_VALUES) {
                let count = RUN_VALUES.min(run_values - done);
                let at = data_offset + (first + done as u64) * element.bytes as u64;
                self.file.read_exact_at(&mut bytes[..count * element.bytes], at)?;
                (element.decode)(&bytes, &mut values[..count]);
                for (&value, slot) in values[..count].iter().zip(&mut slots) {
                    *slot = value;
                }
            }
        }
        Ok(())
    }
}

/// Writes a version 1 header for little-endian floats of `value_bytes` each, in C order.
pub fn write_header(out: &mut impl Write, shape: &[usize], value_bytes: usize) -> io::Result<()> {
    let lengths: Vec<String> = shape.iter().map(usize::to_string).collect();
    let dictionary = format!(
        "{{'descr': '<f{value_bytes}', 'fortran_order': False, 'shape': ({}{}), }}",
        lengths.join(", "),
        if shape.len() == 1 { "," } else { "" }
    );
    // The values start at a multiple of 64 bytes, after a newline.
    let prefix = MAGIC.len() + 4;
    let length = (prefix + dictionary.len() + 1).next_multiple_of(64) - prefix;
    out.write_all(MAGIC)?;
    out.write_all(&[1, 0])?;
    out.write_all(&u16::try_from(length).map_err(io::Error::other)?.to_le_bytes())?;
    writeln!(out, "{dictionary:width$}", width = length - 1)
}

#[cfg(test)]
mod tests {
    use std::io::{Seek, Write};

    use ndarray::{ArrayD, Slice};

    use super::*;

    #[test]
    fn any_block_of_either_order_matches_the_array() {
        for seed in 0..500 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let shape: Vec<usize> = (0..rng.usize(1..=3)).map(|_| rng.usize(1..6)).collect();
            let array = ArrayD::from_shape_simple_fn(&shape[..], || rng.f64());
            let fortran_order = rng.bool();
            let stored = if fortran_order { array.t() } else { array.view() };

            let mut bytes = Vec::new();
            write_header(&mut bytes, &shape, 8).unwrap();
            if fortran_order {
                let at = bytes.windows(5).position(|word| word == b"False").unwrap();
                bytes[at..at + 5].copy_from_slice(b"True ");
            }
            bytes.extend(stored.iter().flat_map(|value| value.to_le_bytes()));
            let mut file = tempfile::tempfile().unwrap();
            file.write_all(&bytes).unwrap();
            file.rewind().unwrap();
            let npy = NpyFile::open(file, bytes.len() as u64, &shape).unwrap();

            for _ in 0..4 {
                let start: Vec<usize> = shape.iter().map(|&length| rng.usize(..length)).collect();
                let expected = array.slice_each_axis(|along| {
                    let first = start[along.axis.index()];
                    Slice::from(first..rng.usize(first..=along.len))
                });
                let mut block = ArrayD::zeros(expected.shape());
                npy.read(&start, block.view_mut()).unwrap();
                assert_eq!(block, expected, "seed {seed}");
                block.fill(0.0);
                npy.fetch(&start, block.view_mut()).unwrap();
                assert_eq!(block, expected, "seed {seed}, without reading ahead");
            }
        }
    }
}
