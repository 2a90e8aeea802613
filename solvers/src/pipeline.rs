//! A round trip of an array through a device, which shows what overlap and residency are worth.
//!
//! It computes `b[i] = ln(sqrt(exp(2 a[i]))²) / 2` for `a[i] = (i mod 1009) / 1000`, so `b` is `a` but for
//! rounding. Both arrays live in pinned host memory, and the kernel is cheap beside their transfers.

use crate::support::{Result, refuse, threads};
use oxsolve_kernels::comm::{Domain, Split};
use oxsolve_kernels::{
    Bytes, Max, Or, Outcome, Pinned, Pipeline, Progress, Queue, Real, Reduction, Region, Report, Streamed, Sum, kernel,
};
use std::ops::ControlFlow;

const PERIOD: usize = 1009;
/// The least elements that one of the host's threads takes at a time.
const SHARE: usize = 256 * PERIOD;

#[kernel]
fn transform<T: Real>(b: &mut T, a: &T) {
    let root = (T::of(2.0) * *a).exp().sqrt();
    *b = (root * root).ln() / T::of(2.0);
}

/// How the arrays reach the device.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
#[non_exhaustive]
pub enum Mode {
    /// A chunk at a time on several queues, so that uploads, kernels and downloads overlap.
    #[default]
    Async,
    /// A chunk at a time on one queue, with a wait after each.
    Blocking,
    /// Whole, for every chunk, as in a loop with no data region around it.
    Sloshing,
}

/// What to stream, and how.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Problem {
    /// The elements of each array.
    pub length: usize,
    /// The elements of a chunk, or `None` to have that chosen.
    pub chunk: Option<usize>,
    /// How the arrays move.
    pub mode: Mode,
    /// The queues of [`Mode::Async`].
    pub queues: usize,
}

impl Problem {
    /// Chunks of a chosen size, on three queues.
    pub fn new(length: usize) -> Self {
        Self { length, chunk: None, mode: Mode::Async, queues: 3 }
    }

    /// The host memory that the arrays take.
    pub fn host_bytes<T>(&self) -> Bytes {
        Bytes(2 * size_of::<T>() as u128 * self.length as u128)
    }

    /// What a device with memory of its own must hold. Chunks of a chosen size are made to fit.
    pub fn device_bytes<T>(&self) -> Bytes {
        let chunk = self.chunk.unwrap_or(1);
        let elements = match self.mode {
            Mode::Async => chunk.saturating_mul(self.queues),
            Mode::Blocking => chunk,
            Mode::Sloshing => self.length,
        };
        Self::new(elements.min(self.length)).host_bytes::<T>()
    }
}

/// The two arrays in precision `T`, and what streams them.
pub struct RoundTrip<T> {
    queue: Queue,
    domain: Domain<1>,
    a: Pinned<T>,
    b: Pinned<T>,
    /// `None` if the arrays slosh.
    pipeline: Option<Pipeline>,
    plan: Streamed,
}

impl<T: Real> RoundTrip<T> {
    /// Fills `a`, allocates the device's chunks, and compiles the kernel.
    pub fn new(queue: &Queue, problem: &Problem) -> Result<Self> {
        Self::on_ranks(queue, problem, Split::default())
    }

    /// Sets up this rank's run of the arrays. Every rank makes the same calls.
    pub fn on_ranks(queue: &Queue, problem: &Problem, ranks: impl Into<Split<1>>) -> Result<Self> {
        if problem.length == 0 {
            refuse!("length", "there is nothing to stream; give at least one element");
        }
        let domain = Domain::split([problem.length], ranks)?;
        domain.communicator().agree(Self::allocate(queue, problem, domain.clone()))
    }

    fn allocate(queue: &Queue, problem: &Problem, domain: Domain<1>) -> Result<Self> {
        let ([first], [length]) = (domain.block().start(), domain.block().shape());
        let (mut a, mut b) = (queue.pinned(length)?, queue.pinned(length)?);
        let period: Vec<T> = (first..first + PERIOD).map(|i| T::of((i % PERIOD) as f64 / 1000.0)).collect();
        threads::map(threads::beside(queue), a.chunks_mut(SHARE).collect(), |share| {
            share.chunks_mut(PERIOD).for_each(|part| part.copy_from_slice(&period[..part.len()]))
        });

        let mut pipeline = Pipeline::new(queue).queues(problem.queues);
        if let Some(chunk) = problem.chunk {
            pipeline = pipeline.chunk(chunk);
        }
        if problem.mode != Mode::Async {
            pipeline = pipeline.blocking();
        }
        let plan = pipeline.prepare(length, transform(&mut b, &a))?;
        let pipeline = (problem.mode != Mode::Sloshing).then_some(pipeline);
        Ok(Self { queue: queue.clone(), domain, a, b, pipeline, plan })
    }

    /// The number and size of this rank's chunks.
    pub fn plan(&self) -> Streamed {
        self.plan
    }

    /// Computes `b`, with an iteration for each chunk. Only sloshing, which can take very long, tells
    /// `progress` of the elements done, and can be cancelled.
    pub fn run(&mut self, mut progress: impl FnMut(Progress) -> ControlFlow<()>) -> Result<Report> {
        let (queue, length) = (&self.queue, self.a.len());
        let mut cancelled_at = None;
        if let Some(pipeline) = &mut self.pipeline {
            self.plan = pipeline.run(length, transform(&mut self.b, &self.a))?;
        } else {
            for (done, chunk) in (1..).zip(Region::from(length).chunks(self.plan.chunk)) {
                queue.data("chunk", |data| {
                    queue.launch(chunk, transform(&mut data.copy("b", &mut self.b)?, &data.copy_in("a", &self.a)?))
                })?;
                let [elements] = chunk.end();
                if progress(Progress::new(done, &[elements as f64])).is_break() && elements < length {
                    cancelled_at = Some((done, elements));
                    break;
                }
            }
        }
        let (chunks, elements) = cancelled_at.unwrap_or((self.plan.chunks as u64, length));
        let domain = &self.domain;
        let outcome =
            if domain.reduce::<Or>(cancelled_at.is_some())? { Outcome::Cancelled } else { Outcome::Completed };
        Ok(Report::new(outcome, domain.reduce::<Sum<u64>>(chunks)?, domain.reduce::<Sum<usize>>(elements)? as f64))
    }

    /// The arrays, and this rank's run of them.
    pub fn domain(&self) -> &Domain<1> {
        &self.domain
    }

    /// This rank's run of `b`.
    pub fn result(&self) -> &[T] {
        &self.b
    }

    /// The sum of `b`, taken in `f64` and pairwise.
    pub fn sum(&self) -> Result<f64> {
        fn pairwise<T: Real>(values: &[T]) -> f64 {
            match values.split_at(values.len() / 2) {
                (low, high) if low.len() > 64 => pairwise(low) + pairwise(high),
                _ => values.iter().map(|value| value.as_f64()).sum(),
            }
        }
        // Threads take the branches of one level of the tree, so their number changes no bit.
        let mut branches = vec![&self.b[..]];
        while branches[0].len() >= 2 * SHARE {
            branches = branches.iter().flat_map(|branch| <[_; 2]>::from(branch.split_at(branch.len() / 2))).collect();
        }
        let mut sums = threads::map(threads::beside(&self.queue), branches, pairwise);
        while sums.len() > 1 {
            sums = sums.chunks(2).map(|pair| pair[0] + pair[1]).collect();
        }
        Ok(self.domain.reduce::<Sum<f64>>(sums[0])?)
    }

    /// The largest `|b[i] - a[i]|`, or NaN if any is.
    pub fn max_error(&self) -> Result<f64> {
        let shares = self.a.chunks(SHARE).zip(self.b.chunks(SHARE)).collect();
        let errors = threads::map(threads::beside(&self.queue), shares, |(a, b): (&[T], &[T])| {
            a.iter().zip(b).map(|(a, b)| (b.as_f64() - a.as_f64()).abs()).fold(0.0, Max::merge)
        });
        Ok(self.domain.reduce::<Max<f64>>(errors.into_iter().fold(0.0, Max::merge))?)
    }
}
