//! Data regions: one function that moves its own arrays when alone, and nothing inside a caller's region.
//!
//! OpenACC: `data copyin(x[0:n]) copy(y[0:n])` in both the function and its caller, and `update self(y[0:4])`.
//!
//! `cargo run --release --example 08_nested_regions`

use oxsolve_kernels::{Choice, Data, DataMut, Queue, Result, kernel};

#[kernel]
fn add(y: &mut f64, x: &f64) {
    *y += *x;
}

/// Takes host arrays, which it maps, or data that is on the device already, which it uses as it is.
fn accumulate(queue: &Queue, y: impl DataMut<f64, 1>, x: impl Data<f64, 1>) -> Result<()> {
    queue.data("accumulate", |data| {
        let (mut y, x) = (data.copy("y", y)?, data.copy_in("x", x)?);
        queue.launch(y.len(), add(&mut y, &x))
    })
}

/// The bytes that `work` uploads and downloads.
fn bytes_moved(queue: &Queue, work: impl FnOnce() -> Result<()>) -> Result<[u64; 2]> {
    let before = queue.transfers();
    work()?;
    let moved = queue.transfers() - before;
    Ok([moved.to_device_bytes, moved.to_host_bytes])
}

fn main() -> Result<()> {
    let queue = Queue::open(Choice::Auto, None)?;
    let x: Vec<f64> = (0..10_000).map(f64::from).collect();
    let mut y = vec![0.0; x.len()];

    let alone = bytes_moved(&queue, || (0..10).try_for_each(|_| accumulate(&queue, &mut y, &x)))?;
    let nested = bytes_moved(&queue, || {
        queue.data("outer", |data| {
            // The handles stand for the arrays, which stay borrowed until the region ends.
            let (mut y, x) = (data.copy("y", &mut y)?, data.copy_in("x", &x)?);
            (0..10).try_for_each(|_| accumulate(&queue, &mut y, &x))?;
            assert_eq!(y.update_host(0..4)?.to_vec(), [0.0, 20.0, 40.0, 60.0]);
            Ok(())
        })
    })?;

    println!("bytes up and down on {}: {alone:?} alone, {nested:?} nested", queue.device().backend);
    assert!(y.iter().zip(&x).all(|(&y, &x)| y == 20.0 * x));
    // A backend that works in the host's memory moves nothing.
    let point = if queue.device().separate_memory { size_of::<f64>() as u64 } else { 0 };
    let array = point * x.len() as u64;
    assert_eq!(alone, [20 * array, 10 * array]);
    assert_eq!(nested, [2 * array, array + 4 * point]);
    Ok(())
}
