//! The conditions at the ends of the axes.

use super::{Curve, Problem};
use crate::support::{Data, Result, Values, refuse, representable};
use ndarray::{ArrayViewD, ArrayViewMutD};
use oxsolve_kernels::comm::Communicator;
use oxsolve_kernels::{Boundary, Plain, Real, Region as Block};
use std::array::from_fn;

/// The condition at one end of an axis.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub enum Edge<'a> {
    /// Given temperatures, one spacing outside the last point.
    Fixed(EdgeValue<'a>),
    /// Fixed at `from + (to − from) / n · i` beside point `i = 1..=n` of the edge. On the face of a
    /// 3-D grid, the fractions `i / n` of its two axes multiply.
    Ramp {
        /// The value at the corner, one spacing before the first point.
        from: f64,
        /// The value beside the last point.
        to: f64,
    },
    /// No heat crosses: the point outside copies the adjacent one.
    Insulated,
    /// The axis wraps around. Its other end must be periodic too.
    Periodic,
    /// Given temperatures on the face, half a spacing outside the last point.
    Face(EdgeValue<'a>),
    /// The heat that flows in through each unit of area.
    Flux(f64),
    /// Each unit of area loses `h (T − ambient)`, where `T` is the temperature on the face.
    Convective {
        /// The heat transfer coefficient.
        h: f64,
        /// The temperature of the surroundings.
        ambient: f64,
    },
    /// Convection, radiation and a flux together.
    Exchange(Exchange<'a>),
}

/// Each unit of area gains `flux − h (T − ambient) − emissivity σ (θ⁴ − θₐ⁴)`.
///
/// `T` is the temperature on the face. `θ` and `θₐ` are that and the ambient one above [absolute
/// zero](Problem::absolute_zero), and `σ` is in W/m²K⁴. All four values default to zero.
#[derive(Debug, Clone, Default)]
pub struct Exchange<'a> {
    /// The temperature of the surroundings.
    pub ambient: EdgeValue<'a>,
    /// The heat transfer coefficient.
    pub h: EdgeValue<'a>,
    /// From zero to one.
    pub emissivity: EdgeValue<'a>,
    /// The heat that flows in.
    pub flux: EdgeValue<'a>,
}

/// A quantity on an edge. A number, an array or a [`Curve`] converts into one.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub enum EdgeValue<'a> {
    /// A number, or an array in the shape of the other axes.
    Steady(Data<'a>),
    /// The same all along the edge, as a function of time.
    InTime(Curve),
}

impl Default for EdgeValue<'_> {
    fn default() -> Self {
        0.0.into()
    }
}

impl<'a, V: Into<Data<'a>>> From<V> for EdgeValue<'a> {
    fn from(values: V) -> Self {
        Self::Steady(values.into())
    }
}

impl From<Curve> for EdgeValue<'_> {
    fn from(curve: Curve) -> Self {
        Self::InTime(curve)
    }
}

impl EdgeValue<'_> {
    pub(super) fn constant(&self) -> Option<f64> {
        if let Self::Steady(Data::Uniform(value)) = self { Some(*value) } else { None }
    }

    pub(super) fn is_zero(&self) -> bool {
        self.constant() == Some(0.0)
    }

    pub(super) fn curve(&self) -> Option<&Curve> {
        if let Self::InTime(curve) = self { Some(curve) } else { None }
    }
}

impl<'a> Edge<'a> {
    /// A fixed edge, from a number, an array or a curve.
    pub fn fixed(temperatures: impl Into<EdgeValue<'a>>) -> Self {
        Self::Fixed(temperatures.into())
    }

    /// The halo that alone gives this edge's effect, if there is one.
    pub(super) fn boundary(&self) -> Option<Boundary> {
        match self {
            Self::Fixed(_) | Self::Ramp { .. } => Some(Boundary::Fixed),
            Self::Insulated => Some(Boundary::Mirror),
            Self::Periodic => Some(Boundary::Periodic),
            Self::Face(_) | Self::Flux(_) | Self::Convective { .. } | Self::Exchange(_) => None,
        }
    }
}

/// What lies between an edge's face and its ambient temperature.
#[derive(Clone, Copy, PartialEq, Plain)]
#[repr(u8)]
pub enum Beyond {
    /// Nothing crosses.
    Closed,
    /// The other end of the axis.
    Wrapped,
    /// Half a cell of the material at the face.
    HalfCell,
    /// The face has that temperature.
    Nothing,
    /// The surface of an [`Exchange`].
    Film,
}

/// Any edge, in one form.
pub struct Condition<'a> {
    pub beyond: Beyond,
    pub values: Exchange<'a>,
}

impl<'a> Condition<'a> {
    /// In the order of the fields.
    pub fn all(&self) -> [&EdgeValue<'a>; 4] {
        let Exchange { ambient, h, emissivity, flux } = &self.values;
        [ambient, h, emissivity, flux]
    }

    /// Whether one material has the same link and the same inflow all along it, for ever.
    pub fn is_even(&self) -> bool {
        let Exchange { ambient, h, emissivity, flux } = &self.values;
        ambient.curve().is_none() && h.constant().and(flux.constant()).is_some() && emissivity.is_zero()
    }

    pub fn is_open(&self) -> bool {
        !matches!(self.beyond, Beyond::Closed | Beyond::Wrapped)
    }
}

/// The temperatures of an [`Edge::Ramp`].
struct Ramp {
    ends: [f64; 2],
    shape: Vec<usize>,
}

impl Values for Ramp {
    fn shape(&self) -> Vec<usize> {
        self.shape.clone()
    }

    fn read(
        &self,
        start: &[usize],
        mut block: ArrayViewMutD<f64>,
    ) -> Result<(), Box<dyn std::error::Error + Send + Sync>> {
        let [from, to] = self.ends;
        let mut rises = vec![to - from];
        for ((&n, &first), &length) in self.shape.iter().zip(start).zip(block.shape()) {
            let mut along = Vec::with_capacity(rises.len() * length);
            for rise in rises {
                along.extend((first + 1..first + 1 + length).map(|point| rise / n as f64 * point as f64));
            }
            rises = along;
        }
        let rises = ArrayViewD::from_shape(block.raw_dim(), &rises)?;
        block.zip_mut_with(&rises, |value, rise| *value = from + rise);
        Ok(())
    }
}

/// Each axis with its low side, 0, and then with its high side, 1.
pub fn sides<const D: usize>() -> impl Iterator<Item = (usize, usize)> {
    (0..D).flat_map(|axis| [(axis, 0), (axis, 1)])
}

impl<'a, const D: usize> Problem<'a, D> {
    pub(super) fn condition(&self, axis: usize, side: usize) -> Condition<'a> {
        let none = Exchange::default();
        let (beyond, values) = match self.edges[axis][side].clone() {
            Edge::Fixed(ambient) => (Beyond::HalfCell, Exchange { ambient, ..none }),
            Edge::Ramp { from, to } => {
                let ramp = Ramp { ends: [from, to], shape: self.face(axis).into() };
                (Beyond::HalfCell, Exchange { ambient: ramp.into(), ..none })
            }
            Edge::Face(ambient) => (Beyond::Nothing, Exchange { ambient, ..none }),
            Edge::Periodic if self.size[axis] > 1 => (Beyond::Wrapped, none),
            Edge::Insulated | Edge::Periodic => (Beyond::Closed, none),
            Edge::Flux(flux) => (Beyond::Film, Exchange { flux: flux.into(), ..none }),
            Edge::Convective { h, ambient } => {
                (Beyond::Film, Exchange { h: h.into(), ambient: ambient.into(), ..none })
            }
            Edge::Exchange(values) => (Beyond::Film, values),
        };
        Condition { beyond, values }
    }

    /// In the order of [`sides`].
    pub(super) fn conditions(&self) -> impl Iterator<Item = Condition<'a>> {
        sides::<D>().map(|(axis, side)| self.condition(axis, side))
    }

    pub(super) fn radiates(&self) -> bool {
        self.conditions().any(|condition| !condition.values.emissivity.is_zero())
    }

    pub(super) fn wraps(&self) -> [bool; D] {
        from_fn(|axis| self.condition(axis, 0).beyond == Beyond::Wrapped)
    }

    /// The shape of an edge: the grid's, with one point along `axis`.
    pub(super) fn face(&self, axis: usize) -> [usize; D] {
        Block::from(self.size).along(axis, 0..1).shape()
    }

    /// Returns whether any edge ties the temperatures to a value.
    pub(super) fn check_edges<T: Real>(&self, ranks: &dyn Communicator) -> Result<bool> {
        let mut anchors = false;
        for (axis, side) in sides::<D>() {
            let (name, opposite) = (Self::edge_names()[axis][side], Self::edge_names()[axis][1 - side]);
            match &self.edges[axis][side] {
                Edge::Ramp { from, to } => {
                    [*from, *to, to - from].into_iter().try_for_each(|value| representable::<T>(name, value))?
                }
                Edge::Periodic if !matches!(self.edges[axis][1 - side], Edge::Periodic) => {
                    refuse!(name, "it is periodic and `{opposite}` is not; make both periodic, or neither");
                }
                _ => {}
            }
            let condition = self.condition(axis, side);
            let [ambient, h, emissivity, flux] = condition.all().map(|value| match value {
                EdgeValue::Steady(data) => Ok(data.statistics(name, self.face(axis), ranks)?.extremes),
                EdgeValue::InTime(curve) => curve.check(name, "times").map(|()| curve.extremes()),
            });
            let ([ambient, h, emissivity], _) = ([ambient?, h?, emissivity?], flux?);
            ambient.into_iter().try_for_each(|value| representable::<T>(name, value))?;
            if let Some(h) = h.into_iter().find(|h| *h != 0.0 && !(1e-100..=1e100).contains(h)) {
                refuse!(name, "its h is {h}; give zero, or a number from 1e-100 to 1e100");
            } else if let Some(value) = emissivity.into_iter().find(|value| !(0.0..=1.0).contains(value)) {
                refuse!(name, "its emissivity is {value}; give a number from 0 to 1");
            } else if emissivity[1] > 0.0 && self.absolute_zero.is_none() {
                refuse!(name, "it radiates, so `absolute_zero` is needed; give 0 for kelvin, or -273.15 for Celsius");
            }
            let is_held = matches!(condition.beyond, Beyond::HalfCell | Beyond::Nothing);
            if is_held || h[1] > 0.0 || emissivity[1] > 0.0 {
                self.check_above_absolute_zero(name, ambient[0])?;
                anchors = true;
            }
        }
        Ok(anchors)
    }
}

/// The halos of fields whose edges are in their links.
pub fn wrapping<const D: usize>(wraps: [bool; D]) -> [[Boundary; 2]; D] {
    wraps.map(|wraps| [if wraps { Boundary::Periodic } else { Boundary::Fixed }; 2])
}
