//! A stencil as an operator.

use super::Operator;
use crate::support::Result;
use oxsolve_kernels::comm::{Communicator, Domain, Halo, Halos, ScriptedHalos};
use oxsolve_kernels::vector::copy;
use oxsolve_kernels::{Boundary, Buffer, Field, Queue, Real, Script, ViewMut};
use std::sync::Arc;

/// An [`Operator`] whose vectors are the points of a grid, so that its product is a kernel with a `Near` parameter.
///
/// A vector holds this rank's block of the grid, with the last axis fastest. Each product copies it into a field, and
/// refills that field's halo from the boundaries and the other ranks.
///
/// ```
/// use oxsolve_kernels::{Boundary, Near, comm::Domain, kernel};
/// use oxsolve_solvers::sparse::{Identity, Method, OnGrid, Solver};
/// use oxsolve_solvers::{Queue, Stop};
///
/// #[kernel]
/// fn second_difference(y: &mut f64, x: Near<f64, 1, 1>) {
///     *y = 2.0 * x[[0]] - x[[-1]] - x[[1]];
/// }
///
/// let (queue, mut x) = (Queue::serial(), [0.0; 3]);
/// let mut rod = OnGrid::new(&queue, &Domain::whole([3])?, 1, [[Boundary::Fixed; 2]], |y, x, script| {
///     script.launch(x.shape(), second_difference(y, x))
/// })?;
/// Solver::new(&queue, &mut rod, Method::Cg, &mut Identity)?.solve(&[1.0; 3], &mut x, Stop::at_tolerance(1e-12, 9))?;
/// assert_eq!(x, [1.5, 2.0, 1.5]);
/// # Ok::<(), oxsolve_solvers::Error>(())
/// ```
pub struct OnGrid<T: Real, const D: usize, P> {
    x: Field<T, D>,
    halos: ScriptedHalos,
    communicator: Arc<dyn Communicator>,
    product: P,
}

impl<T: Real, const D: usize, P> OnGrid<T, D, P>
where
    P: FnMut(ViewMut<T, D>, &Field<T, D>, &mut Script) -> oxsolve_kernels::Result<()>,
{
    /// `product` is given `y` and `x`, and adds `y = A x` to the script. It may read `radius` points from each point.
    ///
    /// Beyond a `Fixed` boundary `x` is zero, so that the product is linear. Other values there belong in `b`.
    pub fn new(
        queue: &Queue,
        domain: &Domain<D>,
        radius: usize,
        boundaries: [[Boundary; 2]; D],
        product: P,
    ) -> Result<Self> {
        let mut x = Field::zeros(queue, domain.block().shape(), radius)?.named("x");
        let halos = Halos::new(domain, &[Halo::of(&mut x, boundaries)])?.into();
        Ok(Self { x, halos, communicator: domain.shared_communicator(), product })
    }
}

impl<T: Real, const D: usize, P> Operator<T> for OnGrid<T, D, P>
where
    P: FnMut(ViewMut<T, D>, &Field<T, D>, &mut Script) -> oxsolve_kernels::Result<()>,
{
    fn rows(&self) -> usize {
        self.x.len()
    }

    fn apply(&mut self, x: &Buffer<T>, y: &mut Buffer<T>, script: &mut Script) -> Result<()> {
        let shape = self.x.shape();
        script.launch(shape, copy(&mut self.x, x.view().reshaped(shape)?))?;
        self.halos.exchange(script);
        Ok((self.product)(y.view_mut().reshaped(shape)?, &self.x, script)?)
    }

    fn communicator(&self) -> Arc<dyn Communicator> {
        self.communicator.clone()
    }
}
