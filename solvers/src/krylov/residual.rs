//! The true residual, and norms that hold over the whole range of `f64`.

use super::iterate::Iterate;
use super::weights::RowSizes;
use crate::matrix::Operator;
use crate::support::{Result, noise, slots};
use oxsolve_kernels::{Buffer, Index, Queue, Real, Region, Routine, Scalar, Script, Sum, device, kernel};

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

/// The square of `size`, in the place of its range: small, middling or large.
#[device]
fn square(size: f64) -> [f64; 3] {
    let raised = if size < SMALL { size } else { 0.0 } * UP;
    let lowered = if size > LARGE { size } else { 0.0 } * DOWN;
    let plain = if size < SMALL || size > LARGE { 0.0 } else { size };
    [raised * raised, plain * plain, lowered * lowered]
}

#[kernel]
fn add_squares<T: Real>(
    v: &T,
    row_size: &T,
    small: &mut Sum<f64>,
    middling: &mut Sum<f64>,
    large: &mut Sum<f64>,
    scaled_small: &mut Sum<f64>,
    scaled_middling: &mut Sum<f64>,
    scaled_large: &mut Sum<f64>,
) {
    let (size, divisor) = (v.as_f64().abs(), row_size.as_f64().abs());
    let (plain, scaled) = (square(size), square(if divisor == 0.0 { 0.0 } else { size / divisor }));
    small.add(plain[0]);
    middling.add(plain[1]);
    large.add(plain[2]);
    scaled_small.add(scaled[0]);
    scaled_middling.add(scaled[1]);
    scaled_large.add(scaled[2]);
}

/// With random signs, a row's terms add up to about the size of the largest, whatever the units of the unknowns.
#[kernel]
fn scramble_signs<T: Real>(scrambled: &mut T, x: &T, seed: &Scalar<u64>, at: Index) {
    *scrambled = T::of(noise(!(at[0] as u64 + *seed))) * *x;
}

/// Adds about so many `roundings` of the row's `terms`, and takes off what is `solved`. Rows are summed in `f64` whatever the
/// precision.
#[kernel]
fn add_rounding<T: Real>(r: &mut T, terms: &T, solved: &T, seed: &Scalar<u64>, roundings: &Scalar<f64>, at: Index) {
    *r = T::of(r.as_f64() + *roundings * f64::EPSILON * noise(at[0] as u64 + *seed) * terms.as_f64() - solved.as_f64());
}

#[kernel]
pub fn rescale<T: Real>(to: &mut T, from: &T, scale: &Scalar<f64>) {
    *to = T::of(from.as_f64() * *scale);
}

/// The 2-norm of a vector as it is, and with each element divided by the size of its row.
#[derive(Clone, Copy)]
pub struct Norm {
    pub plain: f64,
    pub scaled: f64,
    /// Of a residual, the norms of the step `D⁻¹r` that Jacobi's method would take, and of `x`, if they are measured.
    pub step: Option<[f64; 2]>,
}

/// Measures the vectors that it was made with.
pub struct Norms {
    squares: Buffer<f64>,
    of_rhs: Routine,
    of_residual: Routine,
    of_perturbed: Routine,
    of_terms: Routine,
    seed: Scalar<u64>,
    roundings: Scalar<f64>,
    /// Measure `D⁻¹r` and `x`, if the diagonal is to be trusted.
    of_step_and_x: Option<[Routine; 2]>,
    pub measures_step: bool,
}

impl Norms {
    /// `rows` are this rank's, by their global numbers.
    pub fn new<T: Real>(
        queue: &Queue,
        operator: &mut dyn Operator<T>,
        (rows, sizes): (Region<1>, &RowSizes<T>),
        (Iterate { x, base, correction, best, .. }, b): (&mut Iterate<T>, &Buffer<T>),
        residual: &mut Buffer<T>,
        trusts_diagonal: bool,
    ) -> Result<Self> {
        let [of_rhs, mut of_residual, mut of_perturbed] = [(); 3].map(|()| Script::new(queue, operator.communicator()));
        operator.residual(x, b, residual, &mut of_residual)?;
        let (mut squares, seed, roundings, x) = (queue.zeros(6)?, queue.scalar(0)?, queue.scalar(1.0)?, &*x);
        of_perturbed.launch(rows, scramble_signs(&mut *correction, x, &seed))?;
        operator.apply(correction, best, &mut of_perturbed)?;
        operator.apply(base, correction, &mut of_perturbed)?;
        of_perturbed.launch(rows, add_rounding(&mut *residual, &*best, &*correction, &seed, &roundings))?;
        let sizes = sizes.of(operator);
        let mut finish = |mut script: Script, vector: &Buffer<T>, sizes: &Buffer<T>| {
            let [s0, s1, s2, s3, s4, s5] = slots(&mut squares, 0)?;
            script.launch(vector.len(), add_squares(vector, sizes, s0, s1, s2, s3, s4, s5))?;
            script.sum_over_ranks(squares.view_mut());
            Result::<_>::Ok(script.compile()?)
        };
        let script = || Script::new(queue, operator.communicator());
        let of_step_and_x = match operator.diagonal().filter(|_| trusts_diagonal) {
            Some(diagonal) => Some([finish(script(), residual, diagonal)?, finish(script(), x, x)?]),
            None => None,
        };
        let (of_rhs, of_residual) = (finish(of_rhs, b, sizes)?, finish(of_residual, residual, sizes)?);
        let (of_perturbed, of_terms) = (finish(of_perturbed, residual, sizes)?, finish(script(), best, sizes)?);
        Ok(Self {
            squares,
            of_rhs,
            of_residual,
            of_perturbed,
            of_terms,
            seed,
            roundings,
            of_step_and_x,
            measures_step: false,
        })
    }

    /// The norms of `b`.
    pub fn rhs(&mut self) -> Result<Norm> {
        self.of_rhs.run()?;
        read(&self.squares)
    }

    /// The norms of `b - A x`. The vector itself is left in `residual`.
    pub fn residual(&mut self) -> Result<Norm> {
        self.of_residual.run()?;
        self.read_with_step()
    }

    /// The norms of the last residual, with random errors as large as so many `roundings` in computing it, and less `A`
    /// times a test's correction so far. It overwrites the cycle's correction and the best `x`.
    pub fn perturb_residual(&mut self, seed: u64, roundings: f64) -> Result<Norm> {
        self.roundings.write(roundings)?;
        self.seed.write(seed)?;
        self.of_perturbed.run()?;
        self.read_with_step()
    }

    /// The norms of the terms whose roundings have just been added.
    pub fn terms(&mut self) -> Result<Norm> {
        self.of_terms.run()?;
        read(&self.squares)
    }

    fn read_with_step(&mut self) -> Result<Norm> {
        let mut norm = read(&self.squares)?;
        if let Some([of_step, of_x]) = self.of_step_and_x.as_mut().filter(|_| self.measures_step) {
            of_step.run()?;
            let step = read(&self.squares)?.scaled;
            of_x.run()?;
            norm.step = Some([step, read(&self.squares)?.plain]);
        }
        Ok(norm)
    }
}

fn read(sums: &Buffer<f64>) -> Result<Norm> {
    let mut squares = [[0.0; 3]; 2];
    sums.read(squares.as_flattened_mut())?;
    let [plain, scaled] = squares.map(|squares| {
        let [small, middling, large] = squares.map(f64::sqrt);
        (small * DOWN).hypot(middling).hypot(large * UP)
    });
    Ok(Norm { plain, scaled, step: None })
}
