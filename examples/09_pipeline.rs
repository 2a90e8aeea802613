//! Overlapping copies with kernels, a chunk at a time: with `Pipeline`, and then by hand.
//!
//! OpenACC: `update device`, `parallel loop` and `update self` on each chunk, all `async(chunk % 3 + 1)`, then `wait`.
//!
//! `cargo run --release --example 09_pipeline`

use oxsolve_kernels::{Choice, Pipeline, Queue, Result, kernel, scope};

const CHUNK: usize = 150_000;
const QUEUES: usize = 3;

#[kernel]
fn square(y: &mut f64, x: &f64) {
    *y = *x * *x;
}

fn by_hand(queue: &Queue, y: &mut [f64], x: &[f64]) -> Result<()> {
    // Each queue works in order, so it can use one pair of device buffers for all of its chunks.
    let lane = |number| Ok((queue.numbered(number)?, queue.zeros(CHUNK)?, queue.zeros(CHUNK)?));
    let mut lanes = (1..=QUEUES).map(lane).collect::<Result<Vec<_>>>()?;

    // Nothing in the loop waits. The scope does at its end, and keeps `x` and `y` borrowed until then.
    scope(|scope| {
        for (chunk, (y, x)) in y.chunks_mut(CHUNK).zip(x.chunks(CHUNK)).enumerate() {
            let (queue, output, input) = &mut lanes[chunk % QUEUES];
            let n = x.len(); // the last chunk is shorter
            scope.upload(queue, input.view_mut().slice(n)?, x)?;
            queue.launch(n, square(&mut *output, &*input))?;
            scope.download(queue, y, output.view().slice(n)?)?;
        }
        Ok(())
    })
}

fn main() -> Result<()> {
    let queue = Queue::open(Choice::Auto, None)?;
    let n = 1_000_000;
    // A GPU overlaps copies only to and from pinned memory.
    let (mut x, mut y) = (queue.pinned(n)?, queue.pinned(n)?);
    x.iter_mut().enumerate().for_each(|(i, x)| *x = i as f64);
    let first_wrong = |y: &[f64]| (0..n).find(|&i| y[i] != (i * i) as f64);

    let streamed = Pipeline::new(&queue).queues(QUEUES).chunk(CHUNK).run(n, square(&mut y, &x))?;
    assert_eq!(first_wrong(&y), None);

    y.fill(-1.0);
    by_hand(&queue, &mut y, &x)?;
    assert_eq!(first_wrong(&y), None);

    println!("squared {n} numbers both ways, in {} chunks on {QUEUES} queues", streamed.chunks);
    Ok(())
}
