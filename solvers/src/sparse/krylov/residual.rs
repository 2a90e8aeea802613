//! The true residual, and norms that hold over the whole range of `f64`.

use crate::Result;
use crate::sparse::Operator;
use crate::sparse::sums::slots;
use oxsolve_kernels::{Buffer, Queue, Real, Routine, Scalar, Script, Sum, kernel};

/// Between these a square is a normal number, and 2⁶⁰ of them can be added. The rest are scaled first.
const SMALL: f64 = power_of_two(-480);
const LARGE: f64 = power_of_two(480);
const UP: f64 = power_of_two(600);
const DOWN: f64 = power_of_two(-600);

const fn power_of_two(exponent: i64) -> f64 {
    f64::from_bits(((1023 + exponent) as u64) << 52)
}

/// A power of two, so that it rounds nothing, which brings `norm` near one.
pub fn scale_for(norm: f64) -> f64 {
    power_of_two((1023 - (norm.to_bits() >> 52) as i64).clamp(-1022, 1022))
}

#[kernel]
fn add_squares<T: Real>(v: &T, small: &mut Sum<f64>, middling: &mut Sum<f64>, large: &mut Sum<f64>) {
    let size = v.as_f64().abs();
    let raised = if size < SMALL { size } else { 0.0 } * UP;
    let lowered = if size > LARGE { size } else { 0.0 } * DOWN;
    let plain = if size < SMALL || size > LARGE { 0.0 } else { size };
    small.add(raised * raised);
    middling.add(plain * plain);
    large.add(lowered * lowered);
}

#[kernel]
pub fn rescale<T: Real>(to: &mut T, from: &T, scale: &Scalar<f64>) {
    *to = T::of(from.as_f64() * *scale);
}

/// Measures the vectors that it was made with.
pub struct Norms {
    squares: Buffer<f64>,
    of_rhs: Routine,
    of_residual: Routine,
}

impl Norms {
    pub fn new<T: Real>(
        queue: &Queue,
        operator: &mut dyn Operator<T>,
        [x, b]: [&Buffer<T>; 2],
        residual: &mut Buffer<T>,
    ) -> Result<Self> {
        let (mut squares, ranks) = (queue.zeros(3)?, operator.communicator());
        let mut finish = |mut script: Script, vector: &Buffer<T>| {
            let [small, middling, large] = slots(&mut squares, 0)?;
            script.launch(vector.len(), add_squares(vector, small, middling, large))?;
            script.sum_over_ranks(squares.view_mut());
            Result::<_>::Ok(script.compile()?)
        };
        let mut script = Script::new(queue, ranks.clone());
        operator.residual(x, b, residual, &mut script)?;
        let (of_residual, of_rhs) = (finish(script, residual)?, finish(Script::new(queue, ranks), b)?);
        Ok(Self { squares, of_rhs, of_residual })
    }

    /// `‖b‖`.
    pub fn rhs(&mut self) -> Result<f64> {
        self.of_rhs.run()?;
        self.read()
    }

    /// `‖b - A x‖`. The vector itself is left in `residual`.
    pub fn residual(&mut self) -> Result<f64> {
        self.of_residual.run()?;
        self.read()
    }

    fn read(&self) -> Result<f64> {
        let mut squares = [0.0; 3];
        self.squares.read(&mut squares)?;
        let [small, middling, large] = squares.map(f64::sqrt);
        Ok((small * DOWN).hypot(middling).hypot(large * UP))
    }
}
