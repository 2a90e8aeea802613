//! A first kernel, `y = a x + y`, launched straight on host arrays.
//!
//! OpenACC: `parallel loop copyin(x[0:n]) copy(y[0:n])`. Here the signature says what moves.
//!
//! `cargo run --release --example 01_saxpy`

use oxsolve_kernels::{Choice, Queue, Result, kernel};

/// The loop's body. A reference is this point's element, and a value is the same at every point.
#[kernel]
fn saxpy(y: &mut f32, a: f32, x: &f32) {
    *y += a * *x;
}

fn main() -> Result<()> {
    let queue = Queue::open(Choice::Auto, None)?;
    let n = 1_000_000;
    let x: Vec<f32> = (0..n).map(|i| i as f32).collect();
    let mut y = vec![1.0; n];

    // Calling a kernel only binds its arguments. The launch runs it, and waits because they are host arrays.
    queue.launch(n, saxpy(&mut y, 2.0, &x))?;

    println!("y[{}] = {} on {}", n - 1, y[n - 1], queue.device().name);
    // Integers below 2^24 are exact in `f32`.
    assert_eq!((0..n).find(|&i| y[i] != (2 * i + 1) as f32), None, "the first wrong point");
    Ok(())
}
