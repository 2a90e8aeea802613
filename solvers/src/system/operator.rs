//! An operator that iterates with a mended matrix, and whose residual is that of the user's own values.

use super::mending::Mended;
use crate::is_narrow;
use crate::linalg::Workers;
use crate::matrix::{Asymmetry, Layout, Matrix, Operator, Pair, fingerprint};
use crate::support::{Result, Slot, convert, wide_dot};
use oxsolve_kernels::comm::Communicator;
use oxsolve_kernels::{And, Buffer, Launch, Queue, Real, Script, kernel};
use std::sync::Arc;

pub struct SystemOperator<T> {
    pub matrix: Matrix<T>,
    /// They add up to the user's matrix less that one.
    pub remainders: Vec<Matrix<T>>,
    /// What rounding has taken from `b`, unless `T` is `f64`.
    pub rhs_remainder: Option<Buffer<T>>,
    /// Whether several right-hand sides may share its products. They cannot fuse a dot product, and then none does.
    pub is_shared: bool,
    /// A hash of the matrix's pattern, if that is not the user's.
    mended_pattern: Option<u64>,
}

#[kernel]
fn add_wide<S: Real>(total: &mut f64, part: &S, sign: f64) {
    *total += sign * part.as_f64();
}

impl<T: Real> SystemOperator<T> {
    pub fn new(mended: &Mended, layout: Option<Layout>, workers: &Workers) -> Result<Self> {
        let mut matrix = Matrix::unmeasured(&mended.a, workers, layout)?;
        matrix.note(&mended.properties.measurements);
        let rhs_remainder = is_narrow::<T>().then(|| workers.zeros(matrix.rows())).transpose()?;
        let (remainders, mended_pattern) = Self::remainders(mended, workers)?;
        Ok(Self { matrix, remainders, rhs_remainder, is_shared: false, mended_pattern })
    }

    /// A launch that only systems have, by which to tell whether a GPU has set one up before.
    pub fn sample_launch(queue: &Queue) -> Result<Launch> {
        Ok(Launch::new(1, add_wide(&mut queue.zeros(1)?, &queue.zeros::<T>(1)?, 1.0))?)
    }

    fn remainders(Mended { a, remainders, .. }: &Mended, workers: &Workers) -> Result<(Vec<Matrix<T>>, Option<u64>)> {
        let pattern = workers.each(|| (!remainders.is_empty()).then(|| fingerprint(a)).transpose())?;
        Ok((remainders.iter().map(|part| Matrix::unmeasured(part, workers, None)).collect::<Result<_>>()?, pattern))
    }

    /// Takes new values of the user's pattern, and says whether the matrix has kept its own, and so its memory.
    pub fn take_values(&mut self, mended: &Mended, layout: Option<Layout>) -> Result<bool> {
        let workers = &self.matrix.workers.clone();
        let (remainders, pattern) = Self::remainders(mended, workers)?;
        if !workers.ranks.reduce::<And>(pattern == self.mended_pattern)? {
            return Self::new(mended, layout, workers)
                .map(|new| *self = Self { is_shared: self.is_shared, ..new })
                .map(|()| false);
        }
        self.remainders = remainders;
        self.matrix.note(&mended.properties.measurements);
        self.matrix.fill(&mended.a).map(|()| true)
    }
}

impl<T: Real> Operator<T> for SystemOperator<T> {
    fn rows(&self) -> usize {
        self.matrix.rows()
    }

    fn apply(&mut self, x: &Buffer<T>, y: &mut Buffer<T>, script: &mut Script) -> Result<()> {
        self.matrix.apply(x, y, script)
    }

    fn apply_and_dot(&mut self, x: &Buffer<T>, y: &mut Buffer<T>, dot: Slot, script: &mut Script) -> Result<()> {
        if !self.is_shared {
            return self.matrix.apply_and_dot(x, y, dot, script);
        }
        self.apply(x, y, script)?;
        Ok(script.launch(x.len(), wide_dot(x, &*y, dot))?)
    }

    fn apply_to_all(&mut self, pairs: &mut [Pair<T>], script: &mut Script) -> Result<()> {
        self.matrix.apply_to_all(pairs, script)
    }

    fn residual(&mut self, x: &Buffer<T>, b: &Buffer<T>, r: &mut Buffer<T>, script: &mut Script) -> Result<()> {
        if self.remainders.is_empty() && self.rhs_remainder.is_none() {
            return self.matrix.residual(x, b, r, script);
        }
        let (rows, queue) = (x.len(), script.queue());
        let (mut total, mut product) =
            (queue.zeros::<f64>(rows)?.named("b - A x"), queue.zeros::<f64>(rows)?.named("A x"));
        script.launch(rows, convert(&mut total, b))?;
        for part in std::iter::once(&mut self.matrix).chain(&mut self.remainders) {
            part.multiply(x, &mut product, None, script)?;
            script.launch(rows, add_wide(&mut total, &product, -1.0))?;
        }
        if let Some(remainder) = &self.rhs_remainder {
            script.launch(rows, add_wide(&mut total, remainder, 1.0))?;
        }
        Ok(script.launch(rows, convert(r, &total))?)
    }

    fn diagonal(&self) -> Option<&Buffer<T>> {
        self.matrix.diagonal()
    }

    fn row_sizes(&self) -> Option<&Buffer<T>> {
        self.matrix.row_sizes()
    }

    fn asymmetry(&self) -> Option<Asymmetry> {
        self.matrix.asymmetry()
    }

    fn communicator(&self) -> Arc<dyn Communicator> {
        self.matrix.communicator()
    }

    fn as_matrix(&self) -> Option<&Matrix<T>> {
        Some(&self.matrix)
    }
}
