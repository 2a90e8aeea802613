//! Speed on the GPU, beside hand-written CUDA. Those programs print medians of their own.

use crate::measure::{Job, Yardstick, agree, launch_seconds, medians};
use crate::{Result, Table};
use oxsolve_kernels::vector::dot;
use oxsolve_kernels::{Index, Queue, kernel};

/// Each case, our chunk and mode, and the yardstick's line.
const PIPELINES: [(&str, &str, &str, &str); 3] = [
    ("Pipeline, 1e8 f64, automatic chunks against 1e6", "'auto'", "async", "1000000, 3 queues"),
    ("Pipeline, chunks of 1e4, 3 queues", "1e4", "async", "  10000, 3 queues"),
    ("Pipeline, chunks of 1e4, blocking", "1e4", "blocking", "  10000, blocking"),
];

#[kernel]
fn triad(a: &mut f64, b: &f64, c: &f64, scale: f64) {
    *a = *b + scale * *c;
}

#[kernel]
fn sawtooth(a: &mut f64, at: Index) {
    *a = (at[0] % 1009) as f64 * 1e-3;
}

pub fn speed(table: &mut Table, queue: &Queue) -> Result<()> {
    let yardstick = |source| Yardstick::for_gpu(source)?.run("");

    let stream = Yardstick::for_gpu("stream.cu")?;
    let (theirs, [triad, dot]) = (stream.run("")?, bandwidths(queue)?);
    table.rate("Triad, 2^27 f64", "GB/s", triad, theirs.number("triad", " GB/s")?, 0.95);
    table.rate("Dot, 2^27 f64", "GB/s", dot, theirs.number("dot", " GB/s")?, 0.95);

    // The bus of a shared host drifts by a fifth within a minute, so the two sides take turns.
    let figures: [f64; 6] = medians(|| {
        let (theirs, mut figures) = (stream.run("")?, [0.0; 6]);
        for ((_, chunk, mode, line), figures) in PIPELINES.into_iter().zip(figures.as_chunks_mut().0) {
            let ours = Job::pipeline(chunk, mode).run("cuda")?;
            agree("the largest error", ours.number("/result/max_error")?, 0.0, 1e-15)?;
            let theirs = theirs.number(&format!("pipeline 1e8 f64, chunks of {line}"), " ms")? / 1e3;
            *figures = [ours.solve_seconds()?, theirs];
        }
        Ok(figures)
    })?;
    for ((case, ..), &[ours, theirs]) in PIPELINES.into_iter().zip(figures.as_chunks().0) {
        table.time(case, ours, theirs, 0.9);
    }

    let theirs = yardstick("laplace.cu")?;
    let [ours] = medians(|| {
        let ours = Job::plate().run("cuda")?;
        agree("the count", ours.number("/iterations")?, theirs.number("laplace 1000", " sweeps")?, 0.0)?;
        Ok([ours.solve_seconds()?])
    })?;
    table.time("Laplace 1000², to 0.01", ours, theirs.number("laplace 1000", " ms")? / 1e3, 3.0);
    let [ours] =
        medians(|| Ok([96.0 * 16384.0 * 16384.0 / 1e9 / Job::sweeps(16384, 96).run("cuda")?.solve_seconds()?]))?;
    table.rate("Laplace 16384², 96 sweeps", "G updates/s", ours, theirs.number("laplace 16384", " G updates/s")?, 0.9);

    let theirs = yardstick("himeno.cu")?;
    let [ours] = medians(|| Ok([Job::himeno("XL", 20).run("cuda")?.number("/result/gflops")?]))?;
    table.rate("Himeno XL, 20 sweeps", "GFLOP/s", ours, theirs.number("himeno XL", " GFLOP/s")?, 0.95);
    Ok(())
}

/// Triad and dot in GB/s.
fn bandwidths(queue: &Queue) -> Result<[f64; 2]> {
    const LENGTH: usize = 1 << 27;
    let (mut a, mut b, mut c) = (queue.zeros(LENGTH)?, queue.zeros(LENGTH)?, queue.zeros(LENGTH)?);
    let mut total = queue.scalar(0.0)?;
    queue.launch(LENGTH, sawtooth(&mut b))?;
    queue.launch(LENGTH, sawtooth(&mut c))?;
    let gigabytes = 8e-9 * LENGTH as f64;
    let triad = 3.0 * gigabytes / launch_seconds(queue, || queue.launch(LENGTH, triad(&mut a, &b, &c, 0.4)))?;
    let dot = 2.0 * gigabytes / launch_seconds(queue, || queue.launch(LENGTH, dot(&b, &c, &mut total)))?;

    let last = ((LENGTH - 1) % 1009) as f64 * 1e-3;
    agree("the triad", a.view().slice(LENGTH - 1..LENGTH)?.to_vec()?[0], last + 0.4 * last, 0.0)?;
    let squares_below = |n: usize| ((n - 1) * n * (2 * n - 1) / 6) as f64 * 1e-6;
    let squares = (LENGTH / 1009) as f64 * squares_below(1009) + squares_below(LENGTH % 1009);
    agree("the dot product", total.read()?, squares, 1e-12 * squares)?;
    Ok([triad, dot])
}
