//! Parts of the grid that have a material, a power or a temperature of their own.

use super::material::check_positive;
use super::{Conductivity, Curve};
use crate::support::{Data, Error, Result, refuse, representable};
use oxsolve_kernels::Real;
use std::array::from_fn;

/// The most regions of a [`Problem`](super::Problem).
pub const MAX_REGIONS: usize = 10_000;

/// Where a [`Region`] lies. Lengths run along the axes of the size, from the corner of the first cell.
///
/// A shape may cut cells, and be thinner than they are. It does not wrap around a periodic axis.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub enum Shape<'a, const D: usize> {
    /// A box along the axes. One that is fixed or heated may have no thickness.
    Box {
        /// The low corner.
        from: [f64; D],
        /// The high corner.
        to: [f64; D],
    },
    /// A ball, or in 2-D a disc.
    Sphere {
        /// The centre, which may lie outside the grid.
        center: [f64; D],
        /// The distance from the centre to the surface.
        radius: f64,
    },
    /// A rod with flat ends, at any angle. In 2-D it is a strip.
    Cylinder {
        /// The centre of one end.
        from: [f64; D],
        /// The centre of the other.
        to: [f64; D],
        /// The distance from the axis to the surface.
        radius: f64,
    },
    /// The cells at which an array of the grid's shape is not zero.
    Mask(Data<'a>),
    /// The cells at which an array of the grid's shape has one value.
    Label {
        /// Regions that share clones of one image read it once.
        image: Data<'a>,
        /// The value.
        label: f64,
    },
}

/// What a [`Region`] is filled with.
#[derive(Debug, Clone, Copy, PartialEq)]
#[non_exhaustive]
pub enum Fill {
    /// Whatever was there. Such a region only has a name, for results or a contact.
    Unchanged,
    /// Its temperatures are solved for.
    Solid,
    /// Its temperatures are solved for, and this power is spread evenly over its volume, on top of the source.
    Heated(f64),
    /// It is held at this temperature, up to its surface.
    Fixed(f64),
    /// A fluid, which takes `h (T − ambient)` from each unit of area of the solid that it touches.
    Fluid {
        /// The heat transfer coefficient.
        h: f64,
        /// The fluid's temperature, which its cells hold.
        ambient: f64,
    },
    /// Nothing. No heat crosses its surface, and its cells hold NaN.
    Void,
}

/// A shape, and what it sets.
///
/// Where regions overlap, the later one's material and fill win. A later solid one leaves an earlier power in place.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Region<'a, const D: usize> {
    /// With one, a summary has its temperatures, and a contact can refer to it.
    pub name: Option<String>,
    /// Where it is.
    pub shape: Shape<'a, D>,
    /// Without one, it keeps what is there.
    pub conductivity: Option<Conductivity<'a>>,
    /// The heat capacity of a unit of volume. Without one, it keeps what is there.
    pub capacity: Option<f64>,
    /// What it is.
    pub fill: Fill,
    /// What its power is multiplied by, as a function of time.
    pub power_in_time: Option<Curve>,
}

impl Fill {
    /// The temperature of what is not solved for.
    pub(super) fn held_at(self) -> Option<f64> {
        match self {
            Self::Fixed(value) | Self::Fluid { ambient: value, .. } => Some(value),
            Self::Unchanged | Self::Solid | Self::Heated(_) | Self::Void => None,
        }
    }

    pub(super) fn is_solid(self) -> bool {
        self.held_at().is_none() && self != Self::Void
    }
}

impl<'a, const D: usize> Region<'a, D> {
    /// One that keeps the material that is there.
    pub fn new(shape: Shape<'a, D>, fill: Fill) -> Self {
        Self { name: None, shape, conductivity: None, capacity: None, fill, power_in_time: None }
    }

    /// Gives it this name.
    #[must_use]
    pub fn name(self, name: &str) -> Self {
        Self { name: Some(name.into()), ..self }
    }

    /// Gives it this conductivity.
    #[must_use]
    pub fn conductivity(self, conductivity: impl Into<Conductivity<'a>>) -> Self {
        Self { conductivity: Some(conductivity.into()), ..self }
    }

    /// Gives it this heat capacity.
    #[must_use]
    pub fn capacity(self, capacity: f64) -> Self {
        Self { capacity: Some(capacity), ..self }
    }

    /// Multiplies its power by this function of time.
    #[must_use]
    pub fn power_in_time(self, factor: Curve) -> Self {
        Self { power_in_time: Some(factor), ..self }
    }

    pub(super) fn check<T: Real>(&self) -> Result<()> {
        self.shape.check()?;
        if let Some(conductivity) = &self.conductivity {
            conductivity.check("region", D)?;
            if conductivity.data().iter().any(|data| matches!(data, Data::Array(_))) {
                refuse!("region", "its conductivity is an array; give numbers, or make it the problem's own");
            }
        }
        self.capacity.map_or(Ok(()), |value| check_positive("region", "its capacity", value))?;
        self.power_in_time.as_ref().map_or(Ok(()), |curve| curve.check("region", "times"))?;
        let is_flat =
            matches!(&self.shape, Shape::Box { from, to } if from.iter().zip(to).any(|(from, to)| from == to));
        match self.fill {
            Fill::Heated(power) => representable::<f64>("region", power),
            _ if self.power_in_time.is_some() => refuse!("region", "it has a table in time, but no power; give it one"),
            Fill::Fixed(value) => representable::<T>("region", value),
            Fill::Solid if is_flat => {
                refuse!("region", "its box has no thickness; give it one, or make a joint with a contact")
            }
            Fill::Fluid { h, ambient } => {
                check_positive("region", "its h", h).and(representable::<T>("region", ambient))
            }
            Fill::Unchanged | Fill::Solid | Fill::Void => Ok(()),
        }
    }
}

impl<'a, const D: usize> Shape<'a, D> {
    pub(super) fn check(&self) -> Result<()> {
        let is_finite = |point: &[f64; D]| point.iter().all(|length| length.abs() <= 1e100);
        let is_length = |radius: &f64| (1e-100..=1e100).contains(radius);
        match self {
            Self::Box { from, to } if !(0..D).all(|axis| from[axis] <= to[axis]) => {
                refuse!("region", "its box runs from {from:?} to {to:?}; give the low corner first")
            }
            Self::Sphere { center, radius } if !(is_finite(center) && is_length(radius)) => {
                refuse!("region", "its sphere has the radius {radius} around {center:?}; give a positive one")
            }
            Self::Cylinder { from, to, radius } if !(is_finite(from) && is_finite(to) && is_length(radius)) => {
                refuse!("region", "its cylinder has the radius {radius} from {from:?} to {to:?}; give a positive one")
            }
            Self::Cylinder { from, to, .. } if from == to => {
                refuse!("region", "its cylinder has both ends at {from:?}; move one along its axis")
            }
            _ => Ok(()),
        }
    }

    /// The low and the high corner of the least box around it.
    pub(super) fn bounds(&self) -> [[f64; D]; 2] {
        match self {
            Self::Box { from, to } => [*from, *to],
            Self::Sphere { center, radius } => [-radius, *radius].map(|reach| center.map(|middle| middle + reach)),
            Self::Cylinder { from, to, radius } => {
                let (direction, _) = axis_of(from, to);
                let reach = direction.map(|share| radius * (1.0 - share * share).max(0.0).sqrt());
                [from_fn(|at| from[at].min(to[at]) - reach[at]), from_fn(|at| from[at].max(to[at]) + reach[at])]
            }
            Self::Mask(_) | Self::Label { .. } => [[f64::NEG_INFINITY; D], [f64::INFINITY; D]],
        }
    }

    /// The array that marks its cells, if it has one.
    pub(super) fn image(&self) -> Option<&Data<'a>> {
        if let Self::Mask(image) | Self::Label { image, .. } = self { Some(image) } else { None }
    }

    /// Whether a cell with this `value` in its image belongs to it.
    pub(super) fn is_marked_by(&self, value: f64) -> bool {
        if let Self::Label { label, .. } = self { value == *label } else { value != 0.0 }
    }
}

/// The direction from one point to another, and their distance.
pub fn axis_of<const D: usize>(from: &[f64; D], to: &[f64; D]) -> ([f64; D], f64) {
    let length = from.iter().zip(to).fold(0.0, |length: f64, (from, to)| length.hypot(to - from));
    (from_fn(|axis| (to[axis] - from[axis]) / length), length)
}

/// Makes a refusal that of the region with this `number`.
pub fn blame(number: usize, error: Error) -> Error {
    match error {
        Error::Problem { problem, .. } => Error::Region { number, problem },
        other => other,
    }
}
