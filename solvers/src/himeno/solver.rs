//! Setting the benchmark up and running it.

use super::kernels::{standard_pressure, sweep, variable_data, wide_sum};
use super::{Coefficients, Problem};
use crate::Result;
use oxsolve_kernels::comm::{Communicator, Domain, OneProcess, Partition};
use oxsolve_kernels::vector::fill;
use oxsolve_kernels::{Boundary, Bytes, Field, Progress, Queue, Real, Region, Report, Stencil, Stop, Sum, View};
use std::ops::ControlFlow;
use std::sync::Arc;

/// a0 to a3, b0 to b2, c0 to c2, wrk1 and bnd.
const STANDARD: [f64; 12] = [1.0, 1.0, 1.0, 1.0 / 6.0, 0.0, 0.0, 0.0, 1.0, 1.0, 1.0, 0.0, 1.0];
/// The pressure's number among the data arrays.
const PRESSURE: usize = STANDARD.len();

/// The benchmark in precision `T`. The original uses `f32`.
///
/// The monitored value is `gosa`, the sum of the squared residuals of a sweep, taken in `f64`. The
/// pressure is the same, bit for bit, on every backend, thread count and rank count.
///
/// # Cost
/// Fourteen arrays. A sweep reads thirteen and writes one, also when the coefficients are uniform, so
/// its speed compares with published scores.
pub struct Himeno<T: Real> {
    stencil: Stencil<T, 3, f64>,
}

impl<T: Real> Himeno<T> {
    /// Builds the arrays on the queue's device, and compiles the sweep.
    ///
    /// # Errors
    /// A size under 3, or too little memory, before anything is allocated.
    pub fn new(queue: &Queue, problem: &Problem) -> Result<Self> {
        Self::on_ranks(queue, problem, Arc::new(OneProcess))
    }

    /// As [`new`](Self::new), for this rank's block. Every rank passes the same problem.
    pub fn on_ranks(queue: &Queue, problem: &Problem, communicator: Arc<dyn Communicator>) -> Result<Self> {
        queue.require_memory(Self::bytes_needed(problem, communicator.size())?)?;
        let domain = Domain::split(problem.interior()?, communicator)?;
        let array = |number: usize| -> Result<Field<T, 3>> {
            // The halo is the fixed boundary layer, which the benchmark's indices count.
            let mut field = Field::zeros(queue, domain.block().shape(), 1)?;
            let all = field.view_mut().with_halo();
            let region = all.interior().with_origin(domain.block().start());
            let call = match problem.coefficients {
                Coefficients::Variable => variable_data(all, number),
                Coefficients::Standard if number == PRESSURE => standard_pressure(all, problem.size[0] - 1),
                Coefficients::Standard => fill(all, T::of(STANDARD[number])),
            };
            queue.launch(region, call)?;
            Ok(field)
        };
        let c = (0..PRESSURE).map(array).collect::<Result<Vec<_>>>()?;
        let pressure = array(PRESSURE)?.named("pressure");
        let stencil = Stencil::new(domain, pressure, [[Boundary::Fixed; 2]; 3], |next, p, gosa| {
            sweep(next, p, &c[0], &c[1], &c[2], &c[3], &c[4], &c[5], &c[6], &c[7], &c[8], &c[9], &c[10], &c[11], gosa)
        })?;
        Ok(Self { stencil })
    }

    /// The device memory that the problem takes on the fullest of `ranks` ranks.
    pub fn bytes_needed(problem: &Problem, ranks: usize) -> Result<Bytes> {
        let block = Partition::new(problem.interior()?, ranks)?.block(0).shape();
        Ok(Bytes(Field::<T, 3>::bytes_needed(block, 1).0.saturating_mul(14)))
    }

    /// Sweeps on from the current pressure. `progress` gets each sweep's `gosa`, a batch at a time,
    /// and may cancel the rest.
    pub fn run(&mut self, stop: Stop, progress: impl FnMut(Progress) -> ControlFlow<()>) -> Result<Report> {
        Ok(self.stencil.run(stop, progress)?)
    }

    /// This rank's points, with the boundary layers beside them, still on the device.
    pub fn pressure(&self) -> Result<View<'_, T, 3>> {
        let (domain, padded) = (self.domain(), self.stencil.field().view().with_halo());
        let owned = std::array::from_fn(|axis| {
            let [low, high] = domain.touches(axis);
            usize::from(!low)..padded.shape()[axis] - usize::from(!high)
        });
        Ok(padded.slice(Region::<3>::from(owned))?)
    }

    /// The grid's interior, and this rank's block of it.
    pub fn domain(&self) -> &Domain<3> {
        self.stencil.domain()
    }

    /// The sum of the pressure over the whole grid, boundary included, taken in `f64`.
    pub fn sum(&self) -> Result<f64> {
        let pressure = self.pressure()?;
        let mut total = pressure.queue().scalar(0.0)?;
        pressure.queue().launch(pressure.interior(), wide_sum(&pressure, &mut total))?;
        Ok(self.domain().reduce::<Sum<f64>>(total.read()?)?)
    }
}
