//! A 3 x 3 convolution: reading neighbours with `Near`, over part of an array.
//!
//! OpenACC: `parallel loop collapse(2) firstprivate(weights)`, with both loops from 1 to `n - 2`.
//!
//! `cargo run --release --example 06_convolution`

use ndarray::Array2;
use oxsolve_kernels::{Choice, Near, Queue, Result, kernel};

/// `Near<f32, 2, 1>` reaches one point along each of two axes, and `image[[0, 0]]` is this point.
#[kernel]
fn convolve(out: &mut f32, image: Near<f32, 2, 1>, weights: [[f32; 3]; 3]) {
    let mut sum = 0.0;
    for i in 0..3 {
        for j in 0..3 {
            sum += weights[i][j] * image[[1 - i as isize, 1 - j as isize]];
        }
    }
    *out = sum;
}

fn main() -> Result<()> {
    let queue = Queue::open(Choice::Auto, None)?;
    let (rows, columns) = (300, 400);
    let image = Array2::from_shape_fn([rows, columns], |(i, j)| (i * j) as f32);
    let mut out = Array2::from_elem([rows, columns], -1.0);
    let sobel = [[1.0, 0.0, -1.0], [2.0, 0.0, -2.0], [1.0, 0.0, -1.0]];

    // The border lacks neighbours, so a launch over the whole image is refused.
    assert!(queue.launch([rows, columns], convolve(&mut out, &image, sobel)).is_err());
    queue.launch([1..rows - 1, 1..columns - 1], convolve(&mut out, &image, sobel))?;

    println!("the filter gives {} at [100, 200]", out[[100, 200]]);
    // This filter gives 8 times the slope along a row, which is `i`. The border is left as it was.
    let inside = |i, j| (1..rows - 1).contains(&i) && (1..columns - 1).contains(&j);
    assert_eq!(out, Array2::from_shape_fn([rows, columns], |(i, j)| if inside(i, j) { (8 * i) as f32 } else { -1.0 }));
    Ok(())
}
