//! Walls: edges of the grid whose ghost values are computed from their mirror images.

use crate::array::{View, ViewMut};
use crate::base::{Boundary, Region, Result, invalid};
use crate::lang::{Plain, Signed};
use crate::launch::{Call, Copier, Launch};
use crate::memory::RawView;
use crate::{device, kernel};
use std::any::TypeId;
use std::marker::PhantomData;
use std::sync::Arc;

/// One end of an axis: a [`Boundary`], or a kernel that computes each ghost value from its mirror image.
///
/// [`Stencil`](crate::Stencil) and [`Halo`](crate::comm::Halo) take a `Wall` or a `&Wall` wherever they take a `Boundary`.
///
/// ```
/// use oxsolve_kernels::comm::{Domain, Halo, Halos};
/// use oxsolve_kernels::{Boundary, Field, Queue, Wall, kernel};
///
/// /// Holds the face between a ghost cell and its image at `value`.
/// #[kernel]
/// fn hold(ghost: &mut f64, image: &f64, value: f64) {
///     *ghost = 2.0 * value - *image;
/// }
///
/// let mut rod = Field::zeros(&Queue::serial(), [3], 1)?;
/// rod.write(&[1.0, 2.0, 3.0])?;
/// let ends = [[Wall::new(|ghost, image| hold(ghost, image, 10.0)), Boundary::Mirror.into()]];
/// Halos::new(&Domain::whole([3])?, &[Halo::of(&mut rod, ends)])?.exchange()?;
/// assert_eq!(rod.view().with_halo().to_vec()?, [19.0, 1.0, 2.0, 3.0, 3.0]);
/// # Ok::<(), oxsolve_kernels::Error>(())
/// ```
#[derive(Clone)]
pub struct Wall<T, const D: usize> {
    /// [`Boundary::Mirror`], if there is a kernel.
    pub(super) boundary: Boundary,
    pub(super) kernel: Option<WallKernel>,
    element: PhantomData<T>,
}

impl<T: Plain, const D: usize> Wall<T, D> {
    /// `bind` passes the ghost points and their mirror images to a kernel, which assigns the ghost and writes nothing else.
    ///
    /// An [`Index`](crate::Index) is the image's global index. In a corner the image is itself a ghost point, since the
    /// last axis is filled first. Below point zero an index wraps, so cast it to `isize`.
    pub fn new(bind: impl Fn(ViewMut<T, D>, View<T, D>) -> Call<'static> + Send + Sync + 'static) -> Self {
        let erased = move |ghosts, images| bind(ViewMut::over(ghosts), View::over(images));
        Self { boundary: Boundary::Mirror, kernel: Some(WallKernel(Arc::new(erased))), element: PhantomData }
    }
}

impl<T, const D: usize> From<Boundary> for Wall<T, D> {
    fn from(boundary: Boundary) -> Self {
        Self { boundary, kernel: None, element: PhantomData }
    }
}

impl<T: Plain, const D: usize> From<&Self> for Wall<T, D> {
    fn from(wall: &Self) -> Self {
        wall.clone()
    }
}

/// A wall's kernel, with the element's type erased.
#[derive(Clone)]
pub struct WallKernel(Arc<dyn Fn(RawView, RawView) -> Call<'static> + Send + Sync>);

impl WallKernel {
    /// The launch that fills `ghosts` from `images`. They are disjoint parts of a field of the wall's type.
    pub fn launch<const D: usize>(&self, region: Region<D>, ghosts: RawView, images: RawView) -> Result<Launch> {
        let launch = Launch::new(region, self.0(ghosts.clone(), images))?;
        // A wall is refilled more often than the field is swept, so doing that twice must change nothing.
        let outputs = launch.memory().filter(|(role, _)| role.writes()).count();
        if outputs != 1 || !launch.overwritten().any(|raw| raw.shares_storage(&ghosts)) {
            invalid!(
                "kernel `{}` cannot be a wall unless it assigns the whole ghost value before using it, and writes \
                 nothing else; begin it with `*ghost = *image`, and remove any other output",
                launch.name()
            );
        }
        Ok(launch)
    }
}

#[device]
fn negated<T: Signed>(value: T) -> T {
    -value
}

#[kernel]
fn negate<T: Signed>(ghost: &mut T, image: &T) {
    *ghost = negated(*image);
}

/// Changes the signs of elements whose type has been erased.
#[derive(Clone, Copy)]
pub struct Negator {
    pub copier: Copier,
    pub in_place: fn(&mut [u8]),
}

impl Negator {
    /// `None` unless [`Boundary::Odd`] takes that type.
    pub fn of(element: TypeId) -> Option<Self> {
        let known = [Self::typed::<f32>(), Self::typed::<f64>(), Self::typed::<i32>(), Self::typed::<i64>()];
        known.into_iter().find(|&(id, _)| id == element).map(|(_, negator)| negator)
    }

    fn typed<T: Signed>() -> (TypeId, Self) {
        let copier: Copier = |to, from| {
            let boxed = |raw: &RawView| RawView { rank: 3, ..raw.clone() };
            Launch::new(to.shape, negate(ViewMut::<T, 3>::over(boxed(to)), View::<T, 3>::over(boxed(from))))
        };
        let in_place = |bytes: &mut [u8]| {
            bytemuck::cast_slice_mut::<u8, T>(bytes).iter_mut().for_each(|value| *value = negated(*value));
        };
        (TypeId::of::<T>(), Self { copier, in_place })
    }
}
