//! Angles. They are in `f64` at any precision.

use super::bonds::{OUT_OF_SIGHT, alarm_of, explain};
use super::term::{Evaluation, Placed, Tally};
use crate::md::atoms::{ABSENT, Directory, Link, Links};
use crate::md::system::{Numbering, Site, Space, dot, norm2, plus, times};
use crate::support::{Result, refuse};
use oxsolve_kernels::{Buffer, Max, Plain, Queue, Scalar, Sum, Table, device, kernel};
use std::sync::Arc;

/// As in LAMMPS, this keeps the force finite where an angle is straight.
const LEAST_SINE: f64 = 1e-3;

/// The energy of an angle θ, as LAMMPS has it.
#[derive(Clone, Copy, Debug, PartialEq)]
#[allow(missing_docs, reason = "the formulas say what the fields are")]
pub enum AnglePotential {
    /// K (θ - θ₀)² in radians, with no half. `theta0` is in degrees.
    Harmonic { k: f64, theta0: f64 },
    /// K (1 + cos θ).
    Cosine { k: f64 },
}

impl AnglePotential {
    /// Refuses a number that is not finite, and a harmonic angle that is unstable or beyond 180°.
    pub fn check(&self) -> Result<()> {
        match *self {
            Self::Harmonic { k, theta0 } if (0.0..f64::INFINITY).contains(&k) && (0.0..=180.0).contains(&theta0) => {
                Ok(())
            }
            Self::Cosine { k } if k.is_finite() => Ok(()),
            _ => refuse!(
                "angles",
                "{self:?} makes no sense; give a finite k, and a harmonic angle k >= 0 and 0 to 180 degrees"
            ),
        }
    }

    fn hinge(self) -> Hinge {
        match self {
            Self::Harmonic { k, theta0 } => Hinge { is_harmonic: true, k, rest: theta0.to_radians() },
            Self::Cosine { k } => Hinge { is_harmonic: false, k, rest: 0.0 },
        }
    }
}

#[derive(Clone, Copy, Plain)]
#[repr(C)]
struct Hinge {
    is_harmonic: bool,
    k: f64,
    rest: f64,
}

/// The energy, and the forces on the ends of two arms that start at the vertex.
#[device]
fn bend(hinge: Hinge, first: [f64; 3], second: [f64; 3]) -> (f64, [f64; 3], [f64; 3]) {
    let (first2, second2) = (norm2(first), norm2(second));
    let inverse = (first2 * second2).sqrt().recip();
    let cosine = (dot(first, second) * inverse).clamp(-1.0, 1.0);
    let (mut energy, mut slope) = (hinge.k * (1.0 + cosine), hinge.k);
    if hinge.is_harmonic {
        let excess = cosine.acos() - hinge.rest;
        energy = hinge.k * excess * excess;
        slope = -2.0 * hinge.k * excess / (1.0 - cosine * cosine).sqrt().max(LEAST_SINE);
    }
    let on =
        |own: [f64; 3], own2: f64, other: [f64; 3]| plus(times(slope * cosine / own2, own), -slope * inverse, other);
    (energy, on(first, first2, second), on(second, second2, first))
}

#[kernel]
fn angle_forces(
    force: &mut [f64; 3],
    site: &Site,
    number: &u32,
    starts: Table<u32>,
    links: Table<Link>,
    slots: Table<u32>,
    sites: Table<Site>,
    hinges: Table<Hinge>,
    space: &Scalar<Space>,
    tally: &mut Sum<Tally>,
    alarm: &mut Max<u64>,
) {
    for link in starts[*number as usize]..starts[*number as usize + site.is_own() as usize] {
        let Link { others, kind, is_vertex } = links[link as usize];
        let [near, far] = others.map(|other| slots[other as usize]);
        if near == ABSENT || far == ABSENT {
            alarm.add(alarm_of(OUT_OF_SIGHT, *number, others[(near != ABSENT) as usize]));
            *force = [f64::NAN; 3];
            continue;
        }
        let (end, vertex) = if is_vertex { (sites[near as usize], *site) } else { (*site, sites[near as usize]) };
        let (first, second) = (space.apart(end, vertex), space.apart(sites[far as usize], vertex));
        let (energy, on_first, on_second) = bend(hinges[kind as usize], first, second);
        if is_vertex {
            *force = plus(*force, -1.0, plus(on_first, 1.0, on_second));
            tally.add(Tally::new(energy, first, on_first) + Tally::new(0.0, second, on_second));
        } else {
            *force = plus(*force, 1.0, on_first);
        }
    }
}

pub struct Angles {
    links: Links,
    hinges: Buffer<Hinge>,
    alarm: Scalar<u64>,
    numbering: Arc<Numbering>,
}

impl Angles {
    pub fn new(queue: &Queue, links: Links, types: &[AnglePotential], numbering: Arc<Numbering>) -> Result<Self> {
        let hinges: Vec<_> = types.iter().map(|potential| potential.hinge()).collect();
        Ok(Self { links, hinges: queue.upload(&hinges)?.named("angle types"), alarm: queue.scalar(0)?, numbering })
    }
}

impl Placed for Angles {
    fn add(&mut self, to: &mut Evaluation) -> Result<()> {
        let Self { links: Links { starts, links, .. }, hinges, alarm, .. } = self;
        let (Directory { numbers, slots, .. }, sites, tally) = (to.scene.directory, to.sites, to.tally.view_mut());
        let call = angle_forces(
            &mut *to.forces,
            sites,
            numbers,
            &*starts,
            &*links,
            slots,
            sites,
            &*hinges,
            to.space,
            tally,
            alarm,
        );
        to.launch(call)
    }

    fn fault(&self) -> Result<Option<String>> {
        explain(&self.alarm, "angle", &self.numbering)
    }
}
