//! The nested form: a team to a row, with lanes across it.

use crate::assert_refused;
use ndarray::Array2;
use oxsolve_kernels::{Atomic, Field, Queue, Row, Rows, Schedule, Sum, Table, device, kernel};
use oxsolve_testkit::{Outcome, on_every_backend};

#[kernel]
fn multiply(y: &mut i64, values: Row<i64>, columns: Row<u32>, x: Table<i64>, total: &mut Sum<i64>) {
    *y += values.sum(|j| values[j] * x[columns[j] as usize]);
    total.add(*y);
}

fn a_sparse_product_is_exact_for_any_team(queue: &Queue) -> Outcome {
    let mut random = fastrand::Rng::with_seed(26);
    let x: Vec<i64> = (0..50).map(|_| random.i64(-9..9)).collect();
    let mut offsets = vec![0_u32];
    for row in 0..301 {
        offsets.push(offsets[row] + if row % 97 == 5 { 700 } else { random.u32(..20) });
    }
    let (values, columns): (Vec<i64>, Vec<u32>) =
        (0..offsets[301]).map(|_| (random.i64(-9..9), random.u32(..50))).unzip();
    let product =
        |row: usize| (offsets[row]..offsets[row + 1]).map(|at| values[at as usize] * x[columns[at as usize] as usize]);
    let expected: Vec<i64> = (0..301).map(|row| if row < 3 { 1 } else { 1 + product(row).sum::<i64>() }).collect();

    let (narrow, wide) =
        (queue.upload(&offsets)?, queue.upload(&offsets.iter().map(|&at| at as usize).collect::<Vec<_>>())?);
    let (values, columns, new) = (queue.upload(&values)?, queue.upload(&columns)?, Schedule::new);
    for schedule in [new(), new().vector(1), new().vector(4).gangs(2), new().vector(32).workers(2).tile([7])] {
        let (mut y, mut total) = (vec![1; 301], 0);
        let call = multiply(&mut y, Rows::new(&values, &narrow), Rows::new(&columns, &wide), &x, &mut total);
        queue.launch(3..301, call.with(schedule))?;
        assert_eq!((&y, total), (&expected, expected[3..].iter().sum()), "{schedule:?}");
    }
    Ok(())
}

fn loops_nest_and_a_team_acts_once(queue: &Queue) -> Outcome {
    #[device]
    fn rank(row: Row<i32>, of: i32) -> i32 {
        row.sum(|k| (row[k] < of) as i32)
    }
    #[kernel]
    fn describe(y: &mut [i32; 4], row: Row<i32>, tickets: &mut Atomic<u32>, order: &mut Atomic<i32>) {
        let ticket = tickets.fetch_add(0, 1);
        if row[0] < 0 {
            return;
        }
        let spread = row.max(|j| row[j]) - row.min(|j| row[j]);
        let ranks = row.sum(|j| {
            let mut weight = 0;
            for _ in 0..j % 3 {
                weight += spread;
            }
            weight * rank(row, row[j])
        });
        // Every lane must have the leader's ticket for this to add up.
        order.add(0, row.sum(|_| ticket as i32) - (row.len() * ticket as usize) as i32 + 1);
        *y = [spread, ranks, row.product(|j| row[j] | 1), row.len() as i32];
    }
    let mut random = fastrand::Rng::with_seed(27);
    for shape in [(1, 1), (37, 21), (9, 270)] {
        let matrix = Array2::from_shape_simple_fn(shape, || random.i32(-20..99));
        let (mut y, mut tickets, mut order) = (vec![[0; 4]; shape.0], [0], [0]);
        queue.launch(shape.0, describe(&mut y, &Field::from_array(queue, &matrix, 2)?, &mut tickets, &mut order))?;
        for (row, y) in matrix.outer_iter().zip(y) {
            let spread = row.iter().max().unwrap() - row.iter().min().unwrap();
            let rank = |of: &i32| row.iter().filter(|x| *x < of).count() as i32;
            let ranks = row.iter().enumerate().map(|(j, x)| j as i32 % 3 * spread * rank(x)).sum();
            let product = row.iter().fold(1_i32, |product, x| product.wrapping_mul(x | 1));
            assert_eq!(y, if row[0] < 0 { [0; 4] } else { [spread, ranks, product, shape.1 as i32] });
        }
        assert_eq!(
            (tickets[0] as usize, order[0] as usize),
            (shape.0, matrix.column(0).iter().filter(|x| **x >= 0).count())
        );
    }
    Ok(())
}

fn arrays_are_reduced_element_by_element(queue: &Queue) -> Outcome {
    #[kernel]
    fn describe(moments: &mut [i64; 3], extremes: &mut [i64; 2], row: Row<i64>) {
        *moments = row.sum(|j| [1, row[j], row[j] * row[j]]);
        *extremes = row.max(|j| [row[j], -row[j]]);
    }
    let matrix = Array2::from_shape_fn((70, 100), |(i, j)| (j + 1) as i64 * i as i64);
    for lanes in [1, 4, 32] {
        let (mut moments, mut extremes) = (vec![[0; 3]; 70], vec![[0; 2]; 70]);
        queue.launch(70, describe(&mut moments, &mut extremes, &matrix).with(Schedule::new().vector(lanes)))?;
        assert_eq!(moments, (0..70).map(|i| [100, 5050 * i, 338_350 * i * i]).collect::<Vec<_>>());
        assert_eq!(extremes, (0..70).map(|i| [100 * i, -i]).collect::<Vec<_>>());
    }
    Ok(())
}

fn bad_rows_are_errors(queue: &Queue) -> Outcome {
    #[kernel]
    fn twice(y: &mut u32, row: Row<u32>, x: Table<u32>) {
        for _ in 0..2 {
            // One lane's fault must not leave the rest of its team waiting.
            while *y < 2 {
                *y += row.sum(|j| x[row[j] as usize]) + 1;
            }
        }
    }
    let (values, mut y) = (queue.upload(&[0, 0, 0, 0, 0, 9, 0, 0])?, [0; 2]);
    let mut launch = |offsets: &[i32]| {
        let offsets = queue.upload(offsets)?;
        y.fill(0);
        queue.launch(2, twice(&mut y, Rows::new(&values, &offsets), &[0]).with(Schedule::new().vector(8)))
    };
    launch(&[0, 2, 5])?;
    assert_refused!(launch(&[0, 2, 8]), "`twice`", "index 9");
    assert_refused!(launch(&[0, 2, 9]), "offset 2 to 9");
    assert_refused!(launch(&[0, 2, 1]), "offset 2 to 1");
    assert_refused!(launch(&[0, 0, -1]), "offset 0 to");
    assert_refused!(launch(&[0, 2]), "`row`", "2 offsets");
    let matrix = Array2::zeros((2, 3));
    assert_refused!(queue.launch(3, twice(&mut [0; 3], &matrix, &[0])), "`row`", "2 rows");
    assert_refused!(queue.launch(2, twice(&mut y, matrix.t(), &[0])), "`row`", "contiguous");
    Ok(())
}

on_every_backend!(
    a_sparse_product_is_exact_for_any_team,
    loops_nest_and_a_team_acts_once,
    arrays_are_reduced_element_by_element,
    bad_rows_are_errors
);
