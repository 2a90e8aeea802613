//! What is written reads back exactly.

use crate::support::{GENERAL, Matrix, any_finite, bits, file, read};
use oxsolve_solvers::sparse::files::{ArrayWriter, read_vectors, write_matrix};
use sprs::CsMatI;

#[test]
fn matrices_read_back_exactly_from_either_storage() {
    let rng = &mut fastrand::Rng::with_seed(4);
    let columns = (0..20_000).map(|at| at % 10 * 50 + rng.u32(..50)).collect();
    let values = [-0.0, 0.0, 1e15, 1e16, f64::MAX].into_iter().chain((5..20_000).map(|_| any_finite(rng))).collect();
    let matrix = Matrix::new((2000, 500), (0..=20_000).step_by(10).collect(), columns, values);
    for (stored, expected) in [
        (matrix.view(), &matrix),
        (matrix.to_csc().view(), &matrix),
        (matrix.slice_outer(3..9), &matrix.slice_outer(3..9).to_owned()),
    ] {
        let mut text = Vec::new();
        write_matrix(&mut text, stored).unwrap();
        assert!(bits(&read(file(text), 2)) == bits(expected));
    }
}

#[test]
fn single_precision_is_widened() {
    let mut text = Vec::new();
    write_matrix(&mut text, CsMatI::<f32, i32>::new((1, 3), vec![0, 2], vec![0, 2], vec![0.1, -2.0]).view()).unwrap();
    assert_eq!(String::from_utf8(text).unwrap(), format!("{GENERAL}1 3 2\n1 1 0.10000000149011612\n1 3 -2\n"));
}

#[test]
fn arrays_read_back_exactly_by_columns() {
    let rng = &mut fastrand::Rng::with_seed(5);
    let values: Vec<_> = (0..30_000).map(|at| if at == 7 { -0.0 } else { any_finite(rng) }).collect();
    let mut writer = ArrayWriter::new(Vec::new(), 10_000, 3).unwrap();
    values.chunks(777).for_each(|piece| writer.push(piece).unwrap());
    let vectors = read_vectors(file(writer.finish().unwrap()), 2).unwrap();
    assert_eq!(vectors.dim(), (10_000, 3));
    assert!(
        vectors
            .t()
            .as_slice()
            .unwrap()
            .iter()
            .map(|value| value.to_bits())
            .eq(values.iter().map(|value| value.to_bits()))
    );
}

#[test]
fn what_could_not_be_read_back_is_not_written() {
    let writer = || ArrayWriter::new(Vec::new(), 2, 1).unwrap();
    assert!(writer().finish().is_err());
    assert!(writer().push(&[1.0; 3]).is_err());
    assert!(writer().push(&[f64::NAN]).is_err());
    let mut text = Vec::new();
    assert!(write_matrix(&mut text, Matrix::eye(2).map(|_| f64::INFINITY).view()).is_err());
    assert!(text.is_empty());
    assert!(write_matrix(&mut [0; 50][..], Matrix::eye(2).view()).is_err());
}
