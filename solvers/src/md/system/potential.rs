//! Pair potentials, and how they are cut off.

use super::configuration::Bounds;
use crate::support::{Result, refuse};
use oxsolve_kernels::{Callable, DeviceFn, Plain, Real, apply, device};
use std::f64::consts::PI;

/// The parameters of a pair potential, with a `#[device]` function of them and r² that returns u(r) and -u′(r) / r.
///
/// Implement [`Callable`] to have one. With `f32` for `T`, a simulation runs in mixed precision. The function is
/// vectorised across pairs, so it is also called, and ignored, beyond the cutoff and at r = 0. In the force kernel's CUDA
/// twin, its divisions are right to two units in the last place.
pub trait Potential<T: Real>: Callable<Input = T, Output = (T, T)> {}

impl<T: Real, P: Callable<Input = T, Output = (T, T)>> Potential<T> for P {}

/// u(r) = 4ε ((σ/r)¹² - (σ/r)⁶).
#[derive(Clone, Copy, Debug, PartialEq, Plain)]
#[repr(C)]
pub struct LennardJones<T> {
    /// 48 ε σ¹² and 24 ε σ⁶.
    repulsion: T,
    attraction: T,
}

impl<T: Real> LennardJones<T> {
    /// With a well of depth `epsilon`, and zero energy at `sigma`.
    pub fn new(epsilon: f64, sigma: f64) -> Self {
        let term = |factor: f64, power| {
            let value = T::of(factor * epsilon * sigma.powi(power));
            // A term that underflows would vanish unnoticed, where this is refused.
            if value.is_normal() || epsilon * sigma == 0.0 { value } else { T::nan() }
        };
        Self { repulsion: term(48.0, 12), attraction: term(24.0, 6) }
    }
}

#[device]
fn lennard_jones<T: Real>(pair: LennardJones<T>, r2: T) -> (T, T) {
    let inverse2 = r2.recip();
    let inverse6 = inverse2 * inverse2 * inverse2;
    let energy = (T::of(0.5) * pair.repulsion * inverse6 - pair.attraction) * (T::of(1.0 / 6.0) * inverse6);
    (energy, pair.repulsion.mul_add(inverse6, -pair.attraction) * (inverse6 * inverse2))
}

impl<T: Real> Callable for LennardJones<T> {
    type Input = T;
    type Output = (T, T);
    const FUNCTION: DeviceFn<Self> = DeviceFn::new(lennard_jones::call::<T>);
}

/// What happens at the cutoff, rc.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Truncation {
    /// u(r), so the energy jumps.
    #[default]
    Plain,
    /// u(r) - u(rc), with the same forces.
    Shift,
    /// u(r) - u(rc) - (r - rc) u′(rc), so the force falls to zero too.
    ForceShift,
}

impl Truncation {
    /// Each of them, the default first.
    pub const ALL: [Self; 3] = [Self::Plain, Self::Shift, Self::ForceShift];

    /// What jobs and files call it.
    pub fn name(self) -> &'static str {
        ["plain", "shift", "force-shift"][self as usize]
    }
}

/// A potential and a cutoff for each pair of types.
#[derive(Clone, Debug)]
pub struct ForceField<P> {
    /// Row by row, both triangles.
    pairs: Vec<(P, f64)>,
    types: usize,
    truncation: Truncation,
    has_tail: bool,
}

/// One pair of types, as kernels see it.
#[derive(Clone, Copy, Plain)]
#[repr(C)]
pub struct Term<T, P> {
    potential: P,
    pub cutoff2: T,
    energy_shift: T,
    force_shift: T,
}

/// The energy and the force over r of a pair within the cutoff. `is_sloped` spares a root if no force is shifted.
#[device]
pub fn interact<T: Real, P: Potential<T>>(term: Term<T, P>, r2: T, is_sloped: bool) -> (T, T) {
    let (energy, force) = apply(term.potential, r2);
    if is_sloped {
        let shift = term.force_shift / r2.sqrt();
        return (energy - term.energy_shift + shift * r2, force - shift);
    }
    (energy - term.energy_shift, force)
}

impl<P: Copy> ForceField<P> {
    /// `pair` gives the potential and the cutoff of the types `a <= b`, from 0. An infinite cutoff needs a box that
    /// is open along every axis, and [all pairs](crate::md::Method::AllPairs).
    pub fn new(types: usize, mut pair: impl FnMut(usize, usize) -> (P, f64)) -> Self {
        let mut pairs: Vec<(P, f64)> = vec![];
        for (a, b) in (0..types).flat_map(|a| (0..types).map(move |b| (a, b))) {
            pairs.push(if a <= b { pair(a, b) } else { pairs[b * types + a] });
        }
        Self { pairs, types, truncation: Truncation::Plain, has_tail: false }
    }

    /// Sets what happens at the cutoff.
    #[must_use]
    pub fn truncated(self, truncation: Truncation) -> Self {
        Self { truncation, ..self }
    }

    /// Whether to add to the energy and pressure what a uniform fluid beyond the cutoff would. It needs a periodic
    /// box and a plain truncation.
    #[must_use]
    pub fn tail_correction(self, has_tail: bool) -> Self {
        Self { has_tail, ..self }
    }

    /// The longest cutoff.
    pub fn cutoff(&self) -> f64 {
        self.pairs.iter().map(|&(_, cutoff)| cutoff).fold(0.0, f64::max)
    }

    /// The field with the same forces and no jump of the energy at a cutoff, if this one has any.
    pub(crate) fn without_jumps(&self) -> Option<Self> {
        let has_jumps = self.truncation == Truncation::Plain && self.pairs.iter().any(|(_, cutoff)| cutoff.is_finite());
        has_jumps.then(|| self.clone().truncated(Truncation::Shift))
    }

    pub(crate) fn is_sloped(&self) -> bool {
        self.truncation == Truncation::ForceShift
    }

    pub(crate) fn check<T: Real>(&self, types: usize, bounds: &Bounds) -> Result<()>
    where
        P: Potential<T>,
    {
        if types != self.types {
            refuse!("pairs", "they are for {} types, and there are {types}; give each pair", self.types);
        }
        for (at, &(potential, cutoff)) in self.pairs.iter().enumerate() {
            let pair = format!("types {} and {}", at / types + 1, at % types + 1);
            if cutoff.is_nan() || cutoff <= 0.0 {
                refuse!("cutoff", "that of {pair} is {cutoff}; give a positive length");
            }
            let (energy, force) = apply(potential, T::of(if cutoff.is_finite() { cutoff * cutoff } else { 1.0 }));
            if !(energy.is_finite() && force.is_finite()) {
                refuse!("pairs", "the potential of {pair} does not fit in {}; rescale the units", T::NAME);
            }
        }
        let (cutoff, lengths) = (self.cutoff(), bounds.lengths());
        // A box whose corner is not the origin has a rounded length.
        let is_short = |axis: usize| bounds.periodic[axis] && 2.0 * cutoff > lengths[axis] * (1.0 + 1e-14);
        match (0..3).find(|&axis| is_short(axis)).map(|axis| (["x", "y", "z"][axis], lengths[axis])) {
            Some((axis, _)) if cutoff.is_infinite() => {
                refuse!("cutoff", "the box is periodic along {axis}, so it needs one; give one, or open the box")
            }
            Some((axis, length)) => refuse!(
                "cutoff",
                "the cutoff {cutoff} is more than half the box, {length} along {axis}; shorten it, or use a larger box"
            ),
            None if self.has_tail && bounds.periodic != [true; 3] => {
                refuse!("tail_correction", "it assumes a uniform fluid, and the box is not periodic; turn it off")
            }
            None if self.has_tail && self.truncation != Truncation::Plain => {
                refuse!("tail_correction", "it does not undo a shift; turn it off, or use a plain truncation")
            }
            None => Ok(()),
        }
    }

    pub(crate) fn terms<T: Real>(&self) -> Vec<Term<T, P>>
    where
        P: Potential<T>,
    {
        let term = |&(potential, cutoff): &(P, f64)| {
            let (energy, force) = apply(potential, T::of(cutoff * cutoff));
            let slope = force.as_f64() * cutoff;
            let (energy_shift, force_shift) = match self.truncation {
                Truncation::Shift if cutoff.is_finite() => (energy, T::ZERO),
                Truncation::ForceShift if cutoff.is_finite() => (T::of(energy.as_f64() + slope * cutoff), T::of(slope)),
                _ => (T::ZERO, T::ZERO),
            };
            Term { potential, cutoff2: T::of(cutoff * cutoff), energy_shift, force_shift }
        };
        self.pairs.iter().map(term).collect()
    }

    /// What to add to the energy and to the virial, for these numbers of each type.
    pub(crate) fn tail<T: Real>(&self, counts: &[u64], volume: f64) -> [f64; 2]
    where
        P: Potential<T>,
    {
        let mut totals = [0.0; 2];
        for (at, &(potential, cutoff)) in self.pairs.iter().enumerate().filter(|_| self.has_tail) {
            let pairs = 2.0 * PI * counts[at / self.types] as f64 * counts[at % self.types] as f64 / volume;
            for (r, weight) in beyond(cutoff) {
                let (energy, force) = apply(potential, T::of(r * r));
                totals[0] += pairs * weight * r * r * energy.as_f64();
                totals[1] += pairs * weight * r.powi(4) * force.as_f64();
            }
        }
        totals
    }
}

/// Points and weights for an integral from `cutoff` to infinity: Gauss's five-point rule on panels of 1 / r. It is
/// exact for Lennard-Jones, whose integrands are then polynomials of degree 8.
fn beyond(cutoff: f64) -> impl Iterator<Item = (f64, f64)> {
    const PANELS: u32 = 16;
    let pair = |sign: f64| {
        let node = (5.0 + sign * 2.0 * (10.0_f64 / 7.0).sqrt()).sqrt() / 3.0;
        [-node, node].map(|node| (node, (322.0 - sign * 13.0 * 70_f64.sqrt()) / 900.0))
    };
    let ([a, b], [c, d], half) = (pair(1.0), pair(-1.0), 0.5 / cutoff / f64::from(PANELS));
    (0..PANELS).flat_map(move |panel| {
        [a, b, c, d, (0.0, 128.0 / 225.0)].map(|(node, weight)| {
            let r = 1.0 / (half * (f64::from(2 * panel + 1) + node));
            (r, weight * half * r * r)
        })
    })
}
