//! A model of Himeno on many GPUs. One real GPU does all that a rank in the middle of the grid would, and its
//! messages take the time that a network of a given latency and bandwidth would.

use crate::Result;
use crate::measure::{grown, medians};
use oxsolve_kernels::comm::{Communicator, Incoming, Outgoing, Partition, Split};
use oxsolve_kernels::{Queue, Stop};
use oxsolve_solvers::himeno::{Himeno, Problem};
use std::ops::ControlFlow;
use std::sync::Arc;
use std::time::Instant;

/// Assumed: a 200 Gb/s link for each GPU, which sends one message after another.
const LATENCY_SECONDS: f64 = 2e-6;
const BYTES_A_SECOND: f64 = 25e9;
/// The interior of the XL grid.
const XL: [usize; 3] = [510, 510, 1022];
const SWEEPS: u64 = 48;

/// Other ranks that are always ready, and send nothing but delay.
struct Network {
    rank: usize,
    size: usize,
}

fn delay(messages: usize, bytes: usize, meanwhile: &mut dyn FnMut()) {
    let start = Instant::now();
    meanwhile();
    while start.elapsed().as_secs_f64() < messages as f64 * LATENCY_SECONDS + bytes as f64 / BYTES_A_SECOND {}
}

impl Communicator for Network {
    fn rank(&self) -> usize {
        self.rank
    }

    fn size(&self) -> usize {
        self.size
    }

    fn exchange_while(
        &self,
        outgoing: &[Outgoing],
        incoming: &mut [Incoming],
        meanwhile: &mut dyn FnMut(),
    ) -> oxsolve_kernels::Result<()> {
        // In a round of a sum or a gather, the peer has what this rank has.
        if let ([sent], [room]) = (outgoing, incoming) {
            room.bytes()?.iter_mut().zip(sent.bytes()?).for_each(|(to, from)| *to = *from);
        }
        delay(outgoing.len(), outgoing.iter().map(|message| message.pointer().len()).sum(), meanwhile);
        Ok(())
    }
}

/// The seconds of one sweep of a grid with this interior.
fn sweep_seconds(queue: &Queue, interior: [usize; 3], size: usize, overlap: bool) -> Result<f64> {
    let axes = Partition::new(interior, size)?.ranks_per_axis();
    let rank = axes.into_iter().fold(0, |rank, blocks| rank * blocks + usize::from(blocks > 2));
    let split = Split::new(Arc::new(Network { rank, size })).overlap(overlap);
    let mut himeno = Himeno::<f32>::on_ranks(queue, &Problem::new(interior.map(|length| length + 2)), split)?;
    let [seconds] = medians(|| {
        let start = Instant::now();
        himeno.run(Stop::after(SWEEPS), |_| ControlFlow::Continue(()))?;
        Ok([start.elapsed().as_secs_f64() / SWEEPS as f64])
    })?;
    Ok(seconds)
}

pub fn print(queue: &Queue) -> Result<()> {
    println!("\nA model, on {}\n", queue.device().name);
    println!("| GPUs | XL in all | with no overlap | XL for each | with no overlap |\n|---|---|---|---|---|");
    let alone = sweep_seconds(queue, XL, 1, true)?;
    for size in [1, 4, 16, 64, 256, 1024] {
        let mut cells = vec![];
        for (interior, ideal) in [(XL, alone / size as f64), (grown(XL, size), alone)] {
            for overlap in [true, false] {
                let seconds = if size == 1 { alone } else { sweep_seconds(queue, interior, size, overlap)? };
                cells.push(format!("{:.0} µs ({:.0}%)", 1e6 * seconds, 100.0 * ideal / seconds));
            }
        }
        println!("| {size} | {} |", cells.join(" | "));
    }
    Ok(())
}
