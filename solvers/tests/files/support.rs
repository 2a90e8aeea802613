//! Files from bytes, and exact comparison.

use flate2::{Compression, write::GzEncoder};
use oxsolve_solvers::sparse::files::{read_header, read_matrix};
use oxsolve_solvers::{Error, Result};
use std::io::Write;
use std::path::{Path, PathBuf};
use tempfile::NamedTempFile;

pub type Matrix = sprs::CsMatI<f64, u32, usize>;

pub const GENERAL: &str = "%%MatrixMarket matrix coordinate real general\n";

pub fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("../tests/fixtures/matrix-forms/{name}.mtx"))
}

pub fn file(bytes: impl AsRef<[u8]>) -> NamedTempFile {
    let mut file = NamedTempFile::new().unwrap();
    file.write_all(bytes.as_ref()).unwrap();
    file
}

pub fn gzip(bytes: impl AsRef<[u8]>) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(bytes.as_ref()).unwrap();
    encoder.finish().unwrap()
}

/// Reads a matrix, and checks that its header agrees and that it has no spare capacity.
#[track_caller]
pub fn read(path: impl AsRef<Path>, threads: usize) -> Matrix {
    let (header, matrix) = (read_header(&path).unwrap(), read_matrix(&path, threads).unwrap());
    assert!(matrix.is_csr() && matrix.shape() == (header.rows, header.columns));
    assert!(matrix.nnz() as u64 <= header.entries);
    let (pointers, columns, values) = matrix.into_raw_storage();
    assert_eq!(
        [pointers.capacity(), columns.capacity(), values.capacity()],
        [pointers.len(), columns.len(), values.len()]
    );
    Matrix::new((header.rows, header.columns), pointers, columns, values)
}

#[track_caller]
pub fn dense(bytes: impl AsRef<[u8]>) -> ndarray::Array2<f64> {
    let matrix = read(file(bytes), 1);
    ndarray::Array2::from_shape_fn(matrix.shape(), |(row, column)| matrix.get(row, column).copied().unwrap_or(0.0))
}

/// Row, column and the value's bits, by rows.
pub fn bits(matrix: &Matrix) -> Vec<(u32, u32, u64)> {
    matrix.iter().map(|(value, (row, column))| (row, column, value.to_bits())).collect()
}

/// The problem, which must hold all the `facts`.
#[track_caller]
pub fn refusal<T>(result: Result<T>, facts: &[&str]) -> String {
    let Err(Error::File { problem, .. }) = result else { panic!("not refused, for {facts:?}") };
    assert!(facts.iter().all(|fact| problem.contains(fact)), "{problem:?} lacks one of {facts:?}");
    assert!(problem.len() < 600 && !problem.contains(char::is_control), "{problem:?}");
    problem
}

#[track_caller]
pub fn refused(bytes: impl AsRef<[u8]>, facts: &[&str]) -> String {
    refusal(read_matrix(file(bytes), 2), facts)
}

/// Of any size and sign, subnormals included.
pub fn any_finite(rng: &mut fastrand::Rng) -> f64 {
    std::iter::repeat_with(|| f64::from_bits(rng.u64(..))).find(|value| value.is_finite()).unwrap()
}
