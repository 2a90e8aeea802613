//! What to solve, and whether it can be solved.

use crate::error::refuse;
use crate::values::{Survey, representable};
use crate::{Data, Result};
use oxsolve_kernels::comm::{Communicator, OneProcess};
use oxsolve_kernels::{Boundary, Real, Region};
use std::array::from_fn;

/// With no fixed edge, a checkerboard can flip sign every plain sweep and never decay.
const DAMPING: f64 = 0.8;
/// How far sources may be from adding up to zero, as a share of their magnitudes. It allows for files
/// saved with six digits. What is left is spread evenly and taken off.
const BALANCE: f64 = 1e-6;

/// The condition at one end of an axis.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub enum Edge<'a> {
    /// Given temperatures, one spacing outside the last point. An array has the shape of the other axes.
    Fixed(Data<'a>),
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
}

impl<'a> Edge<'a> {
    /// A fixed edge, from a number or an array.
    pub fn fixed(temperatures: impl Into<Data<'a>>) -> Self {
        Self::Fixed(temperatures.into())
    }

    pub(super) fn boundary(&self) -> Boundary {
        match self {
            Self::Fixed(_) | Self::Ramp { .. } => Boundary::Fixed,
            Self::Insulated => Boundary::Mirror,
            Self::Periodic => Boundary::Periodic,
        }
    }
}

/// `−∇²T = f` on `D` axes of cell centres, by second differences.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Problem<'a, const D: usize> {
    /// The interior points: front to back in 3-D, then top to bottom, then left to right.
    pub size: [usize; D],
    /// The distance between points along each axis.
    pub spacing: [f64; D],
    /// The low and the high end of each axis, as [`edge_names`](Self::edge_names) lists them.
    pub edges: [[Edge<'a>; 2]; D],
    /// `f`.
    pub source: Data<'a>,
    /// The temperatures that the sweeps start from.
    pub initial: Data<'a>,
}

/// One sweep is `T += Σ weight · (T₊ + T₋ − 2T) + gain · (f − offset)`.
#[derive(Clone, Copy)]
pub(super) struct Scheme<const D: usize> {
    pub weights: [f64; D],
    pub gain: f64,
    pub offset: f64,
}

impl<const D: usize> Problem<'_, D> {
    /// A grid with unit spacing, no source, and zero on the edges and inside.
    pub fn new(size: [usize; D]) -> Self {
        let edges = from_fn(|_| [Edge::fixed(0.0), Edge::fixed(0.0)]);
        Self { size, spacing: [1.0; D], edges, source: 0.0.into(), initial: 0.0.into() }
    }

    /// The classic heated plate: zero at the low end of each axis, and a ramp to 100 at the high end.
    pub fn heated_plate(size: [usize; D]) -> Self {
        Self { edges: from_fn(|_| [Edge::fixed(0.0), Edge::Ramp { from: 0.0, to: 100.0 }]), ..Self::new(size) }
    }

    /// The name of each end of each axis.
    pub fn edge_names() -> [[&'static str; 2]; D] {
        from_fn(|axis| [["front", "back"], ["top", "bottom"], ["left", "right"]][3 - D + axis])
    }

    /// Finds whatever [`Jacobi::new`](super::Jacobi::new) would refuse in precision `T`, short of
    /// memory. It reads every array once, a block at a time.
    pub fn check<T: Real>(&self) -> Result<()> {
        self.check_size()?;
        self.scheme::<T>(&OneProcess).map(|_| ())
    }

    pub(super) fn has_fixed_edge(&self) -> bool {
        self.edges.iter().flatten().any(|edge| edge.boundary() == Boundary::Fixed)
    }

    /// The shape of an edge: the grid's, with one point along `axis`.
    pub(super) fn face(&self, axis: usize) -> [usize; D] {
        Region::from(self.size).along(axis, 0..1).shape()
    }

    pub(super) fn check_size(&self) -> Result<()> {
        if self.size.contains(&0) {
            return refuse("size", format!("{:?} has no points; give every axis at least one", self.size));
        }
        Ok(())
    }

    /// An error is one on every rank.
    pub(super) fn scheme<T: Real>(&self, ranks: &dyn Communicator) -> Result<Scheme<D>> {
        if !self.spacing.iter().all(|spacing| (1e-100..=1e100).contains(spacing)) {
            return refuse("spacing", format!("{:?} is out of range; give lengths from 1e-100 to 1e100", self.spacing));
        }
        self.check_edges::<T>(ranks)?;
        representable::<T>("initial", self.initial.survey("initial", self.size, ranks)?.largest)?;

        let couplings = self.spacing.map(|spacing| (spacing * spacing).recip());
        let gain = if self.has_fixed_edge() { 1.0 } else { DAMPING } / (2.0 * couplings.iter().sum::<f64>());
        let source = self.source.survey("source", self.size, ranks)?;
        representable::<T>("source", gain * source.largest)?;
        let offset = if self.has_fixed_edge() { 0.0 } else { imbalance(source)? };
        Ok(Scheme { weights: couplings.map(|coupling| gain * coupling), gain, offset })
    }

    fn check_edges<T: Real>(&self, ranks: &dyn Communicator) -> Result<()> {
        for (axis, (edges, names)) in self.edges.iter().zip(Self::edge_names()).enumerate() {
            for (side, name) in names.into_iter().enumerate() {
                match &edges[side] {
                    Edge::Fixed(data) => representable::<T>(name, data.survey(name, self.face(axis), ranks)?.largest)?,
                    Edge::Ramp { from, to } => {
                        [*from, *to, to - from].into_iter().try_for_each(|value| representable::<T>(name, value))?
                    }
                    Edge::Periodic if !matches!(edges[1 - side], Edge::Periodic) => {
                        return refuse(
                            name,
                            format!("it is periodic and `{}` is not; make both periodic, or neither", names[1 - side]),
                        );
                    }
                    Edge::Periodic | Edge::Insulated => {}
                }
            }
        }
        Ok(())
    }
}

/// The source's mean, if it is small enough to be rounding.
fn imbalance(Survey { mean, magnitude, .. }: Survey) -> Result<f64> {
    if mean.abs() > BALANCE * magnitude {
        return refuse(
            "source",
            format!(
                "no edge is fixed, so the sources must balance, but their mean is {mean:e} and the temperature \
                 would drift for ever; fix an edge, or subtract the mean"
            ),
        );
    }
    Ok(mean)
}
