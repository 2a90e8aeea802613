//! A matrix product: a launch in two dimensions, with a sequential loop in each point.
//!
//! OpenACC: `parallel loop collapse(2)` over `i` and `j`, and `loop seq` over `k`.
//!
//! `cargo run --release --example 05_matrix_multiply`

use ndarray::Array2;
use oxsolve_kernels::{Choice, Index, Queue, Result, Table, kernel};

/// A `Table` has one dimension, so `a` and `b` come flat, in C order. Their indices are checked.
#[kernel]
fn multiply(c: &mut f64, at: Index<2>, a: Table<f64>, b: Table<f64>, inner: usize, columns: usize) {
    let [i, j] = at;
    let mut sum = 0.0;
    for k in 0..inner {
        sum += a[i * inner + k] * b[k * columns + j];
    }
    *c = sum; // assigned before any use, so `c` is not uploaded
}

fn main() -> Result<()> {
    let queue = Queue::open(Choice::Auto, None)?;
    let (rows, inner, columns) = (120, 200, 160);
    // Small integers, whose sums are exact in any order.
    let a = Array2::from_shape_fn([rows, inner], |(i, k)| ((i + 2 * k) % 13) as f64);
    let b = Array2::from_shape_fn([inner, columns], |(k, j)| ((3 * k + j) % 11) as f64);
    let mut c = Array2::zeros([rows, columns]);

    queue.launch([rows, columns], multiply(&mut c, &a.flatten(), &b.flatten(), inner, columns))?;

    println!("{rows} x {inner} times {inner} x {columns}: c[0, 0] = {}", c[[0, 0]]);
    assert_eq!(c, a.dot(&b));
    Ok(())
}
