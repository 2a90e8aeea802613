//! Pair potentials, and how they are cut off.

use super::bounds::Bounds;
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
    let inverse4 = inverse2 * inverse2;
    // This order has as short a chain of operations as a fused one, which not every CPU has.
    let repulsion = (pair.repulsion * inverse2) * inverse4;
    let energy = (T::of(0.5) * repulsion - pair.attraction) * (T::of(1.0 / 6.0) * inverse2 * inverse4);
    (energy, (repulsion - pair.attraction) * (inverse4 * inverse4))
}

impl<T: Real> Callable for LennardJones<T> {
    type Input = T;
    type Output = (T, T);
    const FUNCTION: DeviceFn<Self> = DeviceFn::new(lennard_jones::call::<T>);
}

/// The formula and the parameters of a pair, as LAMMPS has them.
#[derive(Clone, Copy, Debug, PartialEq)]
#[allow(missing_docs, reason = "the formulas say what the fields are")]
pub enum PairForm {
    /// 4ε ((σ/r)¹² - (σ/r)⁶).
    LennardJones { epsilon: f64, sigma: f64 },
    /// D₀ (e^(-2α(r - r₀)) - 2 e^(-α(r - r₀))).
    Morse { d0: f64, alpha: f64, r0: f64 },
    /// A e^(-r/ρ) - C / r⁶.
    Buckingham { a: f64, rho: f64, c: f64 },
}

/// Any [`PairForm`], for a system whose pairs are not all Lennard-Jones. It takes an exponential of each.
#[derive(Clone, Copy, Debug, PartialEq, Plain)]
#[repr(C)]
pub struct AnyPair<T> {
    powers: LennardJones<T>,
    /// With e = exp(rate (rest - r)), the factors of e and e².
    factors: [T; 2],
    rate: T,
    rest: T,
}

impl<T: Real> From<PairForm> for AnyPair<T> {
    fn from(form: PairForm) -> Self {
        let dispersion = |c: f64| LennardJones { repulsion: T::ZERO, attraction: T::of(6.0 * c) };
        let (powers, factors, rate, rest) = match form {
            PairForm::LennardJones { epsilon, sigma } => (LennardJones::new(epsilon, sigma), [0.0; 2], 0.0, 0.0),
            PairForm::Morse { d0, alpha, r0 } => (dispersion(0.0), [-2.0 * d0, d0], alpha, r0),
            PairForm::Buckingham { a, rho, c } => (dispersion(c), [a, 0.0], 1.0 / rho, 0.0),
        };
        Self { powers, factors: factors.map(T::of), rate: T::of(rate), rest: T::of(rest) }
    }
}

#[device]
fn any_pair<T: Real>(pair: AnyPair<T>, r2: T) -> (T, T) {
    let ((energy, force), r) = (lennard_jones(pair.powers, r2), r2.sqrt());
    let decay = (pair.rate * (pair.rest - r)).exp();
    let (once, twice) = (pair.factors[0] * decay, pair.factors[1] * decay * decay);
    (energy + once + twice, force + pair.rate * (once + twice + twice) * r * r2.recip())
}

impl<T: Real> Callable for AnyPair<T> {
    type Input = T;
    type Output = (T, T);
    const FUNCTION: DeviceFn<Self> = DeviceFn::new(any_pair::call::<T>);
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

/// A potential and a cutoff for each pair of types, or for none.
#[derive(Clone, Debug)]
pub struct PairField<P> {
    /// Row by row, both triangles.
    pairs: Vec<(P, f64)>,
    pub types: usize,
    pub truncation: Truncation,
    pub has_tail: bool,
}

/// One pair of types, as kernels see it.
#[derive(Clone, Copy, Plain)]
#[repr(C)]
pub struct Term<T, P> {
    potential: P,
    pub cutoff2: T,
    /// A squared distance at which the potential is known to be finite.
    pub stand_in: T,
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

impl<P: Copy> PairField<P> {
    pub fn new(types: usize, mut pair: impl FnMut(usize, usize) -> (P, f64)) -> Self {
        let mut pairs: Vec<(P, f64)> = vec![];
        for (a, b) in (0..types).flat_map(|a| (0..types).map(move |b| (a, b))) {
            pairs.push(if a <= b { pair(a, b) } else { pairs[b * types + a] });
        }
        Self { pairs, types, truncation: Truncation::Plain, has_tail: false }
    }

    pub fn none(types: usize) -> Self {
        Self { pairs: vec![], types, truncation: Truncation::Plain, has_tail: false }
    }

    pub fn is_empty(&self) -> bool {
        self.pairs.is_empty()
    }

    /// The longest cutoff.
    pub fn cutoff(&self) -> f64 {
        self.pairs.iter().map(|&(_, cutoff)| cutoff).fold(0.0, f64::max)
    }

    /// The field with the same forces and no jump of the energy at a cutoff, if this one has any.
    pub(crate) fn without_jumps(&self) -> Option<Self> {
        let has_jumps = self.truncation == Truncation::Plain && self.pairs.iter().any(|(_, cutoff)| cutoff.is_finite());
        has_jumps.then(|| Self { truncation: Truncation::Shift, ..self.clone() })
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
            let (energy, force) = apply(potential, stand_in(cutoff));
            if !(energy.is_finite() && force.is_finite()) {
                refuse!("pairs", "the potential of {pair} does not fit in {}; rescale the units", T::NAME);
            }
        }
        if !self.has_tail {
            Ok(())
        } else if bounds.dimension == 2 {
            refuse!("tail_correction", "it assumes a fluid in three dimensions; turn it off")
        } else if !bounds.is_bulk() {
            refuse!("tail_correction", "it assumes a uniform fluid, and the box is not periodic; turn it off")
        } else if self.truncation != Truncation::Plain {
            refuse!("tail_correction", "it does not undo a shift; turn it off, or use a plain truncation")
        } else {
            Ok(())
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
            Term { potential, cutoff2: T::of(cutoff * cutoff), stand_in: stand_in(cutoff), energy_shift, force_shift }
        };
        self.pairs.iter().map(term).collect()
    }

    /// What to add to the energy and to the virial, for these numbers of each type in a unit of volume.
    pub(crate) fn tail<T: Real>(&self, counts: &[u64]) -> [f64; 2]
    where
        P: Potential<T>,
    {
        let mut totals = [0.0; 2];
        for (at, &(potential, cutoff)) in self.pairs.iter().enumerate().filter(|_| self.has_tail) {
            let pairs = 2.0 * PI * counts[at / self.types] as f64 * counts[at % self.types] as f64;
            for (r, weight) in beyond(cutoff) {
                let (energy, force) = apply(potential, T::of(r * r));
                totals[0] += pairs * weight * r * r * energy.as_f64();
                totals[1] += pairs * weight * r.powi(4) * force.as_f64();
            }
        }
        totals
    }
}

fn stand_in<T: Real>(cutoff: f64) -> T {
    T::of(if cutoff.is_finite() { cutoff * cutoff } else { 1.0 })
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
