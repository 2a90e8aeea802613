//! Ryutaro Himeno's benchmark: point Jacobi for a pressure equation in curvilinear coordinates, on a
//! 19-point stencil.
//!
//! ```
//! use oxsolve_solvers::himeno::{Himeno, Problem};
//! use oxsolve_solvers::{Choice, Queue, Stop};
//! use std::ops::ControlFlow;
//!
//! let queue = Queue::open(Choice::Auto, None)?;
//! let mut himeno = Himeno::<f32>::new(&queue, &Problem::new([32, 32, 64]))?;
//! let gosa = himeno.run(Stop::after(3), |_| ControlFlow::Continue(()))?.value;
//! assert!((gosa - 6.229796414519e-3).abs() < 1e-12);
//! # Ok::<(), oxsolve_solvers::Error>(())
//! ```

mod kernels;
mod problem;

pub use problem::{ARRAYS, Coefficients, Problem, SIZES};

use crate::{Data, Result};
use kernels::{standard_pressure, sweep, variable_data, wide_sum};
use oxsolve_kernels::comm::{Domain, Partition, Split};
use oxsolve_kernels::vector::fill;
use oxsolve_kernels::{
    Boundary, Bytes, Field, Launch, Progress, Queue, Real, Region, Report, Scalar, Schedule, Stencil, Stop, Sum, View,
};
use std::array::from_fn;
use std::ops::ControlFlow;

/// a0 to a3, b0 to b2, c0 to c2, wrk1 and bnd.
const STANDARD: [f64; 12] = [1.0, 1.0, 1.0, 1.0 / 6.0, 0.0, 0.0, 0.0, 1.0, 1.0, 1.0, 0.0, 1.0];
/// The pressure's number among the data arrays.
const PRESSURE: usize = STANDARD.len();

/// The benchmark in precision `T`. The original uses `f32`.
///
/// A sweep takes the residual `s = (a₃ (Σ cₙ pₙ + wrk1) − p) · bnd` at each point, over its 18 neighbours `pₙ` with
/// their coefficients `cₙ`, and sets `p ← p + 0.8 s`.
///
/// The monitored value is `gosa`, the sum of the squared residuals of a sweep, taken in `f64`. The
/// pressure is the same, bit for bit, on every backend, thread count and rank count.
///
/// # Cost
/// Fourteen arrays. A sweep reads thirteen and writes one, also when the coefficients are uniform, so
/// its speed compares with published scores. A point takes 34 flops.
///
/// # Errors
/// [`Error::Problem`](crate::Error::Problem) for a size under 3, or a given value that is not finite.
pub struct Himeno<T: Real> {
    stencil: Stencil<T, 3, f64>,
}

impl<T: Real> Himeno<T> {
    /// Builds the arrays on the queue's device, and compiles the sweep.
    ///
    /// # Errors
    /// A size under 3 or too little memory, before anything is allocated; a given value that is not finite.
    pub fn new(queue: &Queue, problem: &Problem) -> Result<Self> {
        Self::on_ranks(queue, problem, Split::default())
    }

    /// Builds this rank's block of the arrays. `ranks` is a communicator or a [`Split`].
    ///
    /// Every rank passes the same problem, and makes the same calls after. If one refuses the problem, all do.
    pub fn on_ranks(queue: &Queue, problem: &Problem, ranks: impl Into<Split<3>>) -> Result<Self> {
        let domain = Domain::split(problem.interior()?, ranks)?;
        let array = |number: usize, filling: &mut Vec<Launch>| -> Result<Field<T, 3>> {
            // The halo is the fixed boundary layer, which the benchmark's indices count.
            let mut field = Field::zeros(queue, domain.block().shape(), 1)?;
            let (all, start) = (field.view_mut().with_halo(), domain.block().start());
            let region = all.interior().with_origin(start);
            let call = match &problem.coefficients {
                Coefficients::Given(arrays) => {
                    arrays[number].write(all, ARRAYS[number], problem.size, Region::new(start, region.shape()))?;
                    return Ok(field);
                }
                Coefficients::Variable => variable_data(all, number),
                Coefficients::Standard if number == PRESSURE => standard_pressure(all, problem.size[0] - 1),
                Coefficients::Standard => fill(all, T::of(STANDARD[number])),
            };
            filling.push(Launch::new(region, call)?);
            Ok(field)
        };
        let allocate = || -> Result<_> {
            queue.require_memory(Self::bytes_needed(domain.partition()))?;
            let mut filling = vec![];
            let c = (0..PRESSURE).map(|number| array(number, &mut filling)).collect::<Result<Vec<_>>>()?;
            let pressure = array(PRESSURE, &mut filling)?.named("pressure");
            // A GPU compiles the kernels of one run together.
            queue.run(filling)?;
            queue.compile_ahead(&[summing(&pressure, &domain, &mut queue.scalar(0.0)?)?])?;
            Ok((c, pressure))
        };
        let (c, pressure) = domain.communicator().agree(allocate())?;
        // The benchmark's score is that of reading every array in every sweep.
        let schedule = Schedule::new().sweeps_per_pass(1);
        let stencil = Stencil::new(domain, pressure, [[Boundary::Fixed; 2]; 3], |next, p, gosa| {
            sweep(next, p, &c[0], &c[1], &c[2], &c[3], &c[4], &c[5], &c[6], &c[7], &c[8], &c[9], &c[10], &c[11], gosa)
                .with(schedule)
        })?;
        Ok(Self { stencil })
    }

    /// The device memory that the fullest rank takes, in a partition of a problem's [interior](Problem::interior).
    pub fn bytes_needed(partition: &Partition<3>) -> Bytes {
        Bytes(Field::<T, 3>::bytes_needed(partition.block(0).shape(), 1).0.saturating_mul(14))
    }

    /// Takes up a run of the same problem that had done `iterations` sweeps and reached `pressure`, which is the
    /// whole grid's, boundary included. It goes on bit for bit as that run would have, on any backend and ranks.
    pub fn restore(&mut self, iterations: u64, pressure: &Data) -> Result<()> {
        let (size, block) = (self.domain().partition().shape().map(|length| length + 2), self.domain().block());
        let interior = Region::new(block.start().map(|index| index + 1), block.shape());
        let written = pressure.write(self.stencil.field_mut(), "pressure", size, interior);
        self.domain().communicator().agree(written)?;
        self.stencil.set_iterations(iterations);
        Ok(())
    }

    /// Sweeps on from the current pressure. `progress` gets each sweep's `gosa`, a batch at a time,
    /// and may cancel the rest.
    pub fn run(&mut self, stop: Stop, progress: impl FnMut(Progress) -> ControlFlow<()>) -> Result<Report> {
        Ok(self.stencil.run(stop, progress)?)
    }

    /// This rank's points, with the boundary layers beside them, still on the device.
    pub fn pressure(&self) -> Result<View<'_, T, 3>> {
        with_boundary(self.stencil.field(), self.domain())
    }

    /// Where [`pressure`](Self::pressure) lies in the whole grid, counting the boundary.
    pub fn owned(&self) -> Region<3> {
        owned(self.domain())
    }

    /// The grid's interior, and this rank's block of it.
    pub fn domain(&self) -> &Domain<3> {
        self.stencil.domain()
    }

    /// The sum of the pressure over the whole grid, boundary included, taken in `f64`.
    pub fn sum(&self) -> Result<f64> {
        let queue = self.stencil.field().queue();
        let mut total = queue.scalar(0.0)?;
        queue.run([summing(self.stencil.field(), self.domain(), &mut total)?])?;
        Ok(self.domain().reduce::<Sum<f64>>(total.read()?)?)
    }
}

fn owned(domain: &Domain<3>) -> Region<3> {
    let block = domain.block();
    Region::from(from_fn(|axis| {
        let [low, high] = domain.touches(axis);
        block.start()[axis] + usize::from(!low)..block.end()[axis] + 1 + usize::from(high)
    }))
}

fn with_boundary<'a, T: Real>(pressure: &'a Field<T, 3>, domain: &Domain<3>) -> Result<View<'a, T, 3>> {
    let (owned, block) = (owned(domain), domain.block());
    let start = from_fn(|axis| owned.start()[axis] - block.start()[axis]);
    Ok(pressure.view().with_halo().slice(Region::new(start, owned.shape()))?)
}

fn summing<T: Real>(pressure: &Field<T, 3>, domain: &Domain<3>, total: &mut Scalar<f64>) -> Result<Launch> {
    let pressure = with_boundary(pressure, domain)?;
    Ok(Launch::new(pressure.interior(), wide_sum(&pressure, total))?)
}
