//! Damping the error that a coarser level cannot represent, by steps with Chebyshev's weights.

use super::fsai::{Fsai, WIDTH};
use super::spectrum::Scaling;
use crate::Result;
use crate::linalg::{DistributedCsr, Workers};
use crate::matrix::{Operator, Pair, subtract_from};
use crate::precond::{chebyshev_weights, diagonal_of};
use oxsolve_kernels::{And, Buffer, Real, Scalar, Script, device, kernel};

/// The steps before and after each coarse correction, and the share of the spectrum below those that they damp.
pub const STEPS: usize = 2;
pub const UNDAMPED: f64 = 0.2;
/// On a level of more rows, a second step with a factor costs more than the iterations that it saves.
const MOST_SMOOTHED_TWICE: usize = 5000;
/// A factor that leaves eigenvalues above this has missed what binds the unknowns, and smooths worse than the diagonal.
const WIDEST_FACTORISED: f64 = 4.0;

pub struct Smoother<T> {
    /// With a vector to work in. Without it, the steps are Jacobi's.
    fsai: Option<(Fsai, Buffer<T>)>,
    weights: Vec<f64>,
    /// One over the bound of the spectrum.
    damping: Scalar<f64>,
    /// One for each of the vectors that are smoothed together.
    products: Vec<Buffer<T>>,
}

/// A coarse unknown can have no energy, if the matrix is singular.
#[device]
fn jacobi_step<T: Real>(residual: T, diagonal: T, weight: f64) -> T {
    if diagonal == T::of(0.0) { T::of(0.0) } else { T::of(weight) * residual / diagonal }
}

#[kernel]
fn smooth_from_zero<T: Real>(x: &mut T, b: &T, diagonal: &T, weight: f64, damping: &Scalar<f64>) {
    *x = jacobi_step(*b, *diagonal, weight * *damping);
}

#[kernel]
fn smooth<T: Real>(x: &mut T, b: &T, product: &T, diagonal: &T, weight: f64, damping: &Scalar<f64>) {
    *x += jacobi_step(*b - *product, *diagonal, weight * *damping);
}

impl<T: Real> Smoother<T> {
    /// Jacobi's method serves where the diagonal dominates, and where the matrix is not symmetric.
    pub fn new(
        a: &DistributedCsr,
        scaling: &Scaling,
        is_symmetric: bool,
        is_finest: bool,
        workers: &Workers,
    ) -> Result<Self> {
        let (queue, rows) = (&workers.queue, a.rows.rows());
        let fits = workers.ranks.reduce::<And>(u32::try_from(WIDTH * rows).is_ok())?;
        let (mut fsai, mut bound) = (None, scaling.bound);
        if is_symmetric && fits && !(is_finest && scaling.is_dominant()) {
            let mut factor = workers.each(|| Fsai::new(&a.rows, scaling))?;
            let factorised = factor.factorise::<T>(a, scaling, workers)?;
            if !is_finest || factorised <= WIDEST_FACTORISED {
                (fsai, bound) = (Some((factor, workers.zeros(rows)?)), factorised);
            }
        }
        let is_once = fsai.is_some() && (is_finest || a.columns.total() > MOST_SMOOTHED_TWICE);
        let weights = chebyshev_weights(if is_once { 1 } else { STEPS }, UNDAMPED, 1.0);
        workers.each(|| {
            Ok(Self { fsai, weights, damping: queue.scalar(bound.recip())?, products: vec![queue.zeros(rows)?] })
        })
    }

    pub fn take_values(&mut self, a: &DistributedCsr, scaling: &Scaling, workers: &Workers) -> Result<()> {
        let bound =
            self.fsai.as_mut().map_or(Ok(scaling.bound), |(fsai, _)| fsai.factorise::<T>(a, scaling, workers))?;
        workers.each(|| Ok(self.damping.write(bound.recip())?))
    }

    /// Adds each `A x` to the script.
    fn multiply(&mut self, a: &mut dyn Operator<T>, pairs: &[Pair<T>], script: &mut Script) -> Result<()> {
        while self.products.len() < pairs.len() {
            self.products.push(script.queue().zeros(a.rows())?);
        }
        a.apply_to_all(&mut Vec::from_iter(pairs.iter().map(|(_, x)| &**x).zip(&mut self.products)), script)
    }

    /// Adds each `b − A x` to the script, and returns the vectors that will hold them.
    pub fn residuals(
        &mut self,
        a: &mut dyn Operator<T>,
        pairs: &[Pair<T>],
        script: &mut Script,
    ) -> Result<&[Buffer<T>]> {
        self.multiply(a, pairs, script)?;
        for (product, (b, _)) in self.products.iter_mut().zip(pairs) {
            script.launch(b.len(), subtract_from(product, *b))?;
        }
        Ok(&self.products)
    }

    /// Adds its steps to the script. They improve each `x`, or if it `is_first`, start from zero.
    pub fn apply(
        &mut self,
        a: &mut dyn Operator<T>,
        pairs: &mut [Pair<T>],
        is_first: bool,
        script: &mut Script,
    ) -> Result<()> {
        for step in 0..self.weights.len() {
            let has_guess = !is_first || step > 0;
            if has_guess {
                self.multiply(a, pairs, script)?;
            }
            let (weight, Self { fsai, damping, products, .. }) = (self.weights[step], &mut *self);
            for (column, (b, x)) in pairs.iter_mut().enumerate() {
                let (b, x) = (*b, &mut **x);
                match fsai {
                    Some((fsai, between)) if has_guess => {
                        script.launch(b.len(), subtract_from(&mut products[column], b))?;
                        script.extend(fsai.step((x, true), &products[column], between, weight, damping)?)?;
                    }
                    Some((fsai, between)) => script.extend(fsai.step((x, false), b, between, weight, damping)?)?,
                    None if has_guess => {
                        script.launch(b.len(), smooth(x, b, &products[column], diagonal_of(a)?, weight, &*damping))?
                    }
                    None => script.launch(b.len(), smooth_from_zero(x, b, diagonal_of(a)?, weight, &*damping))?,
                }
            }
        }
        Ok(())
    }
}
