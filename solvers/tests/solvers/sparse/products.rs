//! Products of whole numbers, which are exact in any order.

use super::{Host, assert_refused, from_entries, product};
use oxsolve_kernels::Script;
use oxsolve_solvers::sparse::sprs::CsMatI;
use oxsolve_solvers::sparse::{Layout, Matrix, Operator, Options, poisson, poisson_nonzeros, scatter, split_rows};
use oxsolve_solvers::{Queue, Result};
use oxsolve_testkit::{Outcome, on_every_backend, on_ranks};

/// Most rows are short and some empty, but a few have nearly every column.
fn uneven(size: usize, random: &mut fastrand::Rng) -> Host {
    let mut entries = vec![];
    for row in 0..size {
        let length = if row % 997 == 5 { 3 * size } else { random.usize(..7) };
        entries.extend((0..length).map(|_| (row, random.usize(..size), random.i32(-9..9).into())));
    }
    from_entries(size, entries)
}

/// `A x` without the dot product and with it, and this rank's part of that.
fn multiply(queue: &Queue, matrix: &mut Matrix<f64>, x: &[f64]) -> Result<([Vec<f64>; 2], f64)> {
    let x = queue.upload(&x[matrix.own_rows()])?;
    let poison = vec![f64::NAN; x.len()];
    let (mut plain, mut fused, mut dot) = (queue.upload(&poison)?, queue.upload(&poison)?, queue.zeros(1)?);
    let mut script = Script::new(queue, matrix.communicator());
    matrix.apply(&x, &mut plain, &mut script)?;
    matrix.apply_and_dot(&x, &mut fused, dot.view_mut(), &mut script)?;
    script.sum_over_ranks(dot.view_mut());
    script.compile()?.run()?;
    Ok(([plain.to_vec()?, fused.to_vec()?], dot.to_vec()?[0]))
}

fn check_product(queue: &Queue, matrix: &mut Matrix<f64>, a: &Host) -> Result<()> {
    let x: Vec<f64> = (0..a.cols()).map(|at| (at * at % 19) as f64 - 9.0).collect();
    let (expected, (found, dot)) = (product(a, &x), multiply(queue, matrix, &x)?);
    assert!(found.iter().all(|y| y == &expected[matrix.own_rows()]), "{} rows, {:?}", a.rows(), matrix.layout());
    assert_eq!(dot, x.iter().zip(&expected).map(|(x, y)| x * y).sum::<f64>());

    let times =
        |vector: &[f64], factor: u8| Vec::from_iter(vector[matrix.own_rows()].iter().map(|it| f64::from(factor) * it));
    let (mut script, wanted) =
        (Script::new(queue, matrix.communicator()), Vec::from_iter((1..6).map(|k| times(&expected, k))));
    let upload = |k| queue.upload(&times(&x, k));
    let (xs, mut ys): (Vec<_>, Vec<_>) = (1..6).map(|k| Ok((upload(k)?, upload(9)?))).collect::<Result<_>>()?;
    matrix.apply_to_all(&mut Vec::from_iter(xs.iter().zip(&mut ys)), &mut script)?;
    script.compile()?.run()?;
    assert!(ys.iter().zip(&wanted).all(|(y, wanted)| y.to_vec().unwrap() == *wanted), "{:?}", matrix.layout());
    Ok(())
}

fn every_layout_is_exact_on_any_ranks(queue: &Queue) -> Outcome {
    let mut random = fastrand::Rng::with_seed(5);
    let mut matrices = [1, 3, 33, 700].map(|size| uneven(size, &mut random)).to_vec();
    matrices.push(poisson(&[5, 6, 32], 0..960, 2)?);
    let layouts = [None, Some(Layout::Sliced), Some(Layout::Rows { lanes: 1 }), Some(Layout::Rows { lanes: 32 })];
    for (case, (a, layout)) in matrices.iter().flat_map(|a| layouts.map(|layout| (a, layout))).enumerate() {
        for ranks in [1, 2 + case % 3] {
            let outcomes = on_ranks(ranks, |ranks| {
                let rows = split_rows(a.view(), ranks.size())[ranks.rank()].clone();
                let options = Options::from(ranks).gpu_aware(case % 2 == 0 && queue.device().backend != "cuda");
                let options = layout.into_iter().fold(options, Options::layout);
                let mut matrix = Matrix::on_ranks(queue, a.slice_outer(rows.clone()), options)?;
                assert_eq!(matrix.nonzeros(), a.nnz() as u64);
                check_product(queue, &mut matrix, a)?;
                let other = a.map(|value| 3.0 - value);
                matrix.set_values(other.slice_outer(rows))?;
                check_product(queue, &mut matrix, &other)
            });
            outcomes.into_iter().collect::<Result<()>>()?;
        }
    }
    Ok(())
}

fn large_matrices_get_a_layout_that_suits_their_rows(queue: &Queue) -> Outcome {
    let size = 140_000;
    let band = (0..size).flat_map(|row| (0..5).map(move |step| (row, (row + 3 * step) % size, 1.0 + step as f64)));
    let arrow = from_entries(size, band.chain((0..size).map(|column| (77, column, 1.0))));
    let ragged = from_entries(size, (0..size).flat_map(|row| (0..1 + row % 2 * 8).map(move |step| (row, step, 2.0))));
    for (a, is_even) in [(arrow, true), (ragged, false)] {
        let mut matrix = Matrix::new(queue, a.view())?;
        assert_eq!(matrix.layout() == Layout::Sliced, is_even);
        check_product(queue, &mut matrix, &a)?;
    }
    Ok(())
}

fn any_index_type_and_order_is_taken(queue: &Queue) -> Outcome {
    let a = uneven(40, &mut fastrand::Rng::with_seed(6));
    let narrow: CsMatI<f64, i16, u16> = a.to_other_types();
    let wide: CsMatI<f64, usize, i64> = a.to_csc().to_other_types();
    let mut matrix = Matrix::new(queue, narrow.view())?;
    check_product(queue, &mut matrix, &a)?;
    matrix.set_values(wide.map(|value| -value).view())?;
    check_product(queue, &mut matrix, &a.map(|value| -value))?;
    Ok(check_product(queue, &mut Matrix::new(queue, wide.view())?, &a)?)
}

fn bad_matrices_are_refused(queue: &Queue) -> Outcome {
    let a = from_entries(3, [(0, 0, 1.0), (1, 2, 2.0), (2, 1, 3.0)]);
    assert_refused(Matrix::new(queue, a.slice_outer(0..2)), &["2 rows and 3 columns", "square"]);
    assert_refused(Matrix::new(queue, a.map(|value| 1.0 / (value - 2.0)).view()), &["(2, 3)", "inf"]);
    let lanes = Options::default().layout(Layout::Rows { lanes: 3 });
    assert_refused(Matrix::on_ranks(queue, a.view(), lanes), &["3 lanes"]);

    let mut matrix = Matrix::new(queue, a.view())?;
    let moved = from_entries(3, [(0, 0, 1.0), (1, 1, 2.0), (2, 2, 3.0)]);
    assert_refused(matrix.set_values(moved.view()), &["pattern"]);
    assert_refused(matrix.set_values(Host::eye(4).view()), &["pattern"]);
    assert_refused(matrix.set_values(a.map(|_| f64::NAN).view()), &["(1, 1)", "NaN"]);
    Ok(check_product(queue, &mut matrix, &a)?)
}

on_every_backend!(
    every_layout_is_exact_on_any_ranks,
    large_matrices_get_a_layout_that_suits_their_rows,
    any_index_type_and_order_is_taken,
    bad_matrices_are_refused,
);

#[test]
fn asymmetry_is_that_of_the_dense_matrix_on_any_ranks() -> Outcome {
    for seed in 0..60 {
        let mut random = fastrand::Rng::with_seed(seed);
        let size = random.usize(1..12);
        let mut entry = || (random.usize(..size), random.usize(..size), f64::from(random.i32(1..50)));
        let mut entries: Vec<_> = (0..2 * size).map(|_| entry()).flat_map(|(i, j, v)| [(i, j, v), (j, i, v)]).collect();
        entries.extend((0..seed % 3).map(|_| entry()));
        let a = from_entries(size, entries);
        let dense = a.to_dense();
        let ratios = ndarray::Array2::from_shape_fn((size, size), |(i, j)| {
            let [one, other] = [i, j].map(|row| dense.row(row).fold(0.0, |most, value| value.max(most)));
            (dense[[i, j]] - dense[[j, i]]).abs() / (one.sqrt() * other.sqrt())
        });
        let largest = ratios.fold(0.0, |most, ratio| ratio.max(most));
        for found in
            on_ranks(1 + seed as usize % 4, |ranks| super::share(&Queue::serial(), &a, ranks).map(|a| a.asymmetry()))
        {
            let found = found?;
            assert_eq!(found.map_or(0.0, |found| found.ratio), largest, "seed {seed}");
            assert!(found.is_none_or(|at| ratios[[at.row, at.column]] == largest));
        }
    }
    Ok(())
}

#[test]
fn rows_are_shared_by_their_nonzeros() -> Outcome {
    // The first tenth of the rows has over half the entries.
    let a = from_entries(
        1000,
        (0..1000).flat_map(|row| (0..if row < 100 { 400 } else { 30 }).map(move |at| (row, at, 1.0 + row as f64))),
    );
    let parts = on_ranks(4, |ranks| scatter(&*ranks, (ranks.rank() == 0).then(|| a.clone())));
    for (part, rows) in parts.into_iter().zip(split_rows(a.view(), 4)) {
        let part = part?;
        assert_eq!(part.to_dense(), a.slice_outer(rows).to_dense());
        assert!(part.nnz().abs_diff(a.nnz() / 4) < a.nnz() / 30, "{} of {}", part.nnz(), a.nnz());
    }
    Ok(())
}

#[test]
fn poisson_rows_follow_the_grid() -> Outcome {
    for shape in [[1, 1, 1], [4, 1, 3], [2, 3, 5]] {
        let (points, [_, rows, columns]) = (shape.iter().product(), shape);
        let place = |point: usize| [point / columns / rows, point / columns % rows, point % columns];
        let apart = |i, j| (0..3).map(|axis| place(i)[axis].abs_diff(place(j)[axis])).sum::<usize>();
        let dense = ndarray::Array2::from_shape_fn((points, points), |(i, j)| [6.0, -1.0, 0.0][apart(i, j).min(2)]);
        for first in 0..=points {
            assert_eq!(
                poisson::<f64, u32>(&shape, first..points, 2)?.to_dense(),
                dense.slice(ndarray::s![first.., ..])
            );
        }
        assert_eq!(poisson_nonzeros(&shape), dense.iter().filter(|&&value| value != 0.0).count() as u128);
    }
    assert_eq!(poisson::<f32, u16>(&[2, 2], 0..1, 2)?.data(), [4.0, -1.0, -1.0]);
    assert_refused(poisson::<f64, u16>(&[300, 300], 0..1, 2), &["wider indices"]);
    assert_refused(poisson::<f64, u64>(&[1 << 20, 1 << 20], 0..1 << 40, 2), &["memory"]);
    Ok(())
}
