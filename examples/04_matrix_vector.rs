//! A matrix times a vector: a loop inside each point with `Row`, and a `Schedule` of your own.
//!
//! OpenACC: `parallel loop gang worker num_gangs(8) num_workers(4) vector_length(32)` over the rows, and
//! `loop vector reduction(+:sum)` along each.
//!
//! `cargo run --release --example 04_matrix_vector`

use ndarray::{Array1, Array2};
use oxsolve_kernels::{Choice, Field, Launch, Queue, Result, Row, Schedule, Table, kernel};

/// A point is a row. On a GPU, a team of threads shares its `sum`. Any point may read any element of a `Table`.
#[kernel]
fn multiply(y: &mut f64, row: Row<f64>, x: Table<f64>) {
    *y = row.sum(|j| row[j] * x[j]);
}

fn main() -> Result<()> {
    let queue = Queue::open(Choice::Auto, None)?;
    let (rows, columns) = (1000, 700);
    // Small integers, whose sums are exact in any order.
    let matrix = Array2::from_shape_fn([rows, columns], |(i, j)| ((i + 3 * j) % 17) as f64);
    let vector = Array1::from_shape_fn(columns, |j| (j % 5) as f64);
    let expected = matrix.dot(&vector);

    // `dispatch` takes a `Launch`, whose arrays must be on the device.
    let (a, x) = (Field::from_array(&queue, &matrix, 0)?, Field::from_array(&queue, &vector, 0)?);

    // The host uses at most `gangs` threads, and ignores the other two.
    let by_hand = Schedule::new().gangs(8).workers(4).vector(32);
    for (name, schedule) in [("automatic", Schedule::new()), ("by hand", by_hand)] {
        let mut y = queue.zeros(rows)?;
        let launch = Launch::new(rows, multiply(&mut y, &a, &x).with(schedule))?;
        println!("{name}: {}", queue.dispatch(&launch)?);
        queue.run([launch])?;
        assert_eq!(y.to_array()?, expected, "{name}");
    }
    Ok(())
}
