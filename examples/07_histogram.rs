//! A histogram: `Atomic` lets the data choose which element a point updates.
//!
//! OpenACC: `atomic update`, inside `parallel loop copyin(samples[0:n]) copy(counts[0:BINS])`.
//!
//! `cargo run --release --example 07_histogram`

use oxsolve_kernels::{Atomic, Choice, Queue, Result, kernel};

const BINS: usize = 8;

/// Counts samples from 0 up to 1. A bin beyond the last would be an error, not a stray write.
#[kernel]
fn count(sample: &f64, counts: &mut Atomic<u32>) {
    let bin = (*sample * counts.len() as f64) as usize;
    counts.add(bin, 1);
}

fn main() -> Result<()> {
    let queue = Queue::open(Choice::Auto, None)?;
    let samples: Vec<f64> = (0..200_000).map(|i| (f64::from(i) * 0.618_034).fract().powi(2)).collect();

    // Unlike a reduction, an `Atomic` adds to what the array holds.
    let mut counts = [0; BINS];
    queue.launch(samples.len(), count(&samples, &mut counts))?;

    println!("{counts:?}");
    let mut expected = [0; BINS];
    for sample in &samples {
        expected[(sample * BINS as f64) as usize] += 1;
    }
    assert_eq!(counts, expected);
    Ok(())
}
