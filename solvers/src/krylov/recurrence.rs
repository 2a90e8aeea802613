//! What each method provides, and what it is built from.

use super::cg::Cg;
use super::monitor::{Control, LOG, Monitor};
use super::weights::{RowSizes, Weights, weight};
use crate::Result;
use crate::matrix::Operator;
use crate::precond::{Form, Preconditioner};
use oxsolve_kernels::{Buffer, Queue, Real, Scalar, Script, Steps, kernel};

/// The steps in one graph: enough that starting it costs little.
const SEVERAL: u64 = 16;

pub trait Recurrence<T>: Send {
    /// Compiles the method's steps.
    fn record_steps(&mut self, work: &mut Workspace<T>) -> Result<Box<dyn Advance>>;

    /// Conjugate gradients can also take their steps together with those of other solvers.
    fn as_cg(&mut self) -> Option<&mut Cg<T>> {
        None
    }

    /// Begins a cycle from the true residual, which has this weighted `norm`, and is to be multiplied by `scale`.
    fn begin(&mut self, norm: f64, scale: f64) -> Result<()>;

    /// Brings `x` up to date, and leaves the cycle able to go on unless it has halted.
    fn update_solution(&mut self, control: Control) -> Result<()>;

    /// The steps after which a cycle must end.
    fn period(&self) -> u64 {
        u64::MAX
    }

    /// What a cycle needs to go on after so many steps.
    fn vectors(&self, steps: u64) -> Vec<&Buffer<T>>;

    fn vectors_mut(&mut self, steps: u64) -> Vec<&mut Buffer<T>>;

    /// The scalars that it needs too. Their number is fixed.
    fn numbers(&self) -> Result<Vec<f64>>;

    fn set_numbers(&mut self, numbers: &[f64]) -> Result<()>;
}

pub trait Advance: Send {
    /// The most steps that the host should start before it looks at them.
    fn batch(&self) -> u64;

    /// Takes the next steps of a cycle, or those before a halt. It need not wait for them.
    fn run(&mut self, done: u64, count: u64) -> Result<()>;
}

/// All that a method's scripts can use.
pub struct Workspace<'a, T> {
    pub queue: &'a Queue,
    pub operator: &'a mut dyn Operator<T>,
    pub preconditioner: &'a mut dyn Preconditioner<T>,
    /// What the cycle has added to the solution. To a method it is `x`, and starts as zero.
    pub x: &'a mut Buffer<T>,
    /// Holds the true residual when a cycle begins. Within a step it is free.
    pub scratch: &'a mut Buffer<T>,
    pub monitor: &'a mut Monitor,
    pub sizes: Sizes<'a, T>,
}

/// The sizes of the rows, unless no cycle will weigh them.
#[derive(Clone, Copy)]
pub struct Sizes<'a, T>(pub Option<&'a RowSizes<T>>);

impl<'a, T: Real> Sizes<'a, T> {
    /// Without weights, a kernel is given a vector that it reads `anyway`, which costs no more traffic.
    pub fn or(self, operator: &'a dyn Operator<T>, anyway: &'a Buffer<T>) -> &'a Buffer<T> {
        self.0.map_or(anyway, |sizes| sizes.of(operator))
    }
}

#[kernel]
fn weigh<T: Real>(z: &mut T, r: &T, size: &T, weights: &Scalar<Weights>) {
    *z = T::of(r.as_f64() * weight(*size, *weights));
}

impl<T: Real> Workspace<'_, T> {
    pub fn vector(&self, name: &str) -> Result<Buffer<T>> {
        Ok(self.queue.zeros(self.x.len())?.named(name))
    }

    pub fn script(&self) -> Script {
        Script::new(self.queue, self.operator.communicator())
    }

    /// Adds `z = M⁻¹ r` for a method whose inner products are weighted. With no preconditioner, `M⁻¹` is the weights.
    /// `r` is the scratch vector unless it is given.
    pub fn precondition(&mut self, r: Option<&Buffer<T>>, z: &mut Buffer<T>, script: &mut Script) -> Result<()> {
        let r = r.unwrap_or(self.scratch);
        if self.preconditioner.form() == Form::Identity {
            return Ok(script.launch(r.len(), weigh(z, r, self.sizes.or(self.operator, r), &self.monitor.weights))?);
        }
        self.preconditioner.apply(self.operator, r, z, script)
    }
}

/// A method's steps, recorded from its portable kernels.
pub struct RecordedSteps {
    singles: Steps,
    /// [`SEVERAL`] steps in one graph, if they are all alike, and quick.
    several: Option<Steps>,
    batch: u64,
}

impl RecordedSteps {
    /// `write` adds the step at a place in the cycle. There are so many `kinds` of them, which take turns.
    pub fn new<T: Real>(
        work: &mut Workspace<T>,
        kinds: usize,
        mut write: impl FnMut(&mut Workspace<T>, usize, &mut Script) -> Result<()>,
    ) -> Result<Self> {
        let (blank, budget) = (work.script().unless(&work.monitor.halted), work.queue.tuning().batch_bytes);
        let mut record = |length| Steps::record(&blank, kinds, length, |script, place, _| write(work, place, script));
        let singles = record(1)?;
        let batch = (budget / singles.bytes(kinds / 2).max(1)).clamp(1, LOG as u64);
        let repeats = kinds == 1 && batch >= SEVERAL && !singles.involve_host();
        let several = repeats.then(|| record(SEVERAL as usize)).transpose()?;
        Ok(Self { singles, several, batch: if repeats { batch / SEVERAL * SEVERAL } else { batch } })
    }
}

impl Advance for RecordedSteps {
    fn batch(&self) -> u64 {
        self.batch
    }

    fn run(&mut self, done: u64, count: u64) -> Result<()> {
        let Some(several) = &mut self.several else { return Ok(self.singles.run(done, count)?) };
        // Part of a graph would be launched kernel by kernel, so the remainder replays the graph of one step.
        let remainder = count % SEVERAL;
        several.run(done, count - remainder)?;
        Ok(self.singles.run(done + count - remainder, remainder)?)
    }
}
