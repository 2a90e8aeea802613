//! Flat walls.

use super::term::{Evaluation, ForceTerm, Tally};
use crate::md::system::{AXES, Bounds, Site, Space};
use crate::support::{Result, refuse};
use oxsolve_kernels::{Max, Plain, Queue, Scalar, Sum, device, kernel};
use std::array::from_fn;

/// The energy of an atom at the distance d from a wall, as LAMMPS has it. It is shifted to zero at the cutoff.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Plain)]
#[repr(u32)]
pub enum WallKind {
    /// ε (2/15 (σ/d)⁹ - (σ/d)³).
    Lj93,
    /// 4ε ((σ/d)¹² - (σ/d)⁶).
    Lj126,
    /// ε (d - cutoff)².
    Harmonic,
}

/// A plane across an open axis. Its energy is part of the potential energy, and its forces are not in the pressure.
#[derive(Clone, Copy, Debug, PartialEq, Plain)]
#[repr(C)]
pub struct Wall {
    /// 0, 1 or 2, for x, y or z.
    pub axis: usize,
    /// The plane's coordinate.
    pub at: f64,
    /// Whether the atoms are at greater coordinates than the wall.
    pub is_low: bool,
    /// The form of its energy.
    pub kind: WallKind,
    /// ε.
    pub epsilon: f64,
    /// σ.
    pub sigma: f64,
    /// The distance from which it has no effect.
    pub cutoff: f64,
}

/// The energy, and the force away from the wall.
#[device]
fn repel(wall: Wall, distance: f64) -> (f64, f64) {
    let (third, short) = ((wall.sigma / distance).powi(3), wall.cutoff - distance);
    let (sixth, ninth) = (third * third, third * third * third);
    let (energy, force) = match wall.kind {
        WallKind::Lj93 => (2.0 / 15.0 * ninth - third, (1.2 * ninth - 3.0 * third) / distance),
        WallKind::Lj126 => (4.0 * sixth * (sixth - 1.0), 48.0 * sixth * (sixth - 0.5) / distance),
        WallKind::Harmonic => (short * short, 2.0 * short),
    };
    (wall.epsilon * energy, wall.epsilon * force)
}

#[kernel]
fn wall_forces(
    force: &mut [f64; 3],
    site: &Site,
    id: &u64,
    space: &Scalar<Space>,
    wall: Wall,
    tally: &mut Sum<Tally>,
    crossed: &mut Max<u64>,
) {
    let side = if wall.is_low { 1.0 } else { -1.0 };
    let distance = side * (space.position(*site)[wall.axis] - wall.at);
    if site.is_own() && distance < wall.cutoff {
        let (energy, push) = if distance > 0.0 { repel(wall, distance) } else { (f64::NAN, f64::NAN) };
        crossed.add(if distance > 0.0 { 0 } else { *id });
        *force = from_fn(|axis| force[axis] + if axis == wall.axis { side * push } else { 0.0 });
        tally.add(Tally::of_energy(energy - repel(wall, wall.cutoff).0));
    }
}

impl ForceTerm for Wall {
    /// The id of an atom that has crossed it, or zero.
    type Data = Scalar<u64>;

    fn upload(&self, queue: &Queue) -> Result<Scalar<u64>> {
        Ok(queue.scalar(0)?)
    }

    fn add(&self, crossed: &mut Scalar<u64>, to: &mut Evaluation) -> Result<()> {
        let call = wall_forces(&mut *to.forces, to.sites, to.ids, to.space, *self, to.tally.view_mut(), crossed);
        to.launch(call)
    }

    fn cutoff(&self) -> f64 {
        0.0
    }

    fn check(&self, bounds: &Bounds, _: usize) -> Result<()> {
        let Self { axis, at, epsilon, sigma, cutoff, .. } = *self;
        let is_crossed = |edge: usize| bounds.periodic[edge] && bounds.edges()[edge][axis] != 0.0;
        if axis >= bounds.dimension {
            refuse!("walls", "a wall's axis is {axis}; give 0 to {}", bounds.dimension - 1)
        } else if (0..3).any(is_crossed) {
            refuse!("walls", "a wall across {} meets a periodic edge of the box; make that boundary open", AXES[axis])
        } else if !((at + epsilon + sigma + cutoff).is_finite() && epsilon >= 0.0 && sigma > 0.0 && cutoff > 0.0) {
            refuse!("walls", "{self:?} makes no sense; give finite numbers, and a positive sigma and cutoff")
        } else {
            Ok(())
        }
    }

    fn fault(&self, crossed: &Scalar<u64>) -> Result<Option<String>> {
        let (id, axis, side) = (crossed.read()?, AXES[self.axis], if self.is_low { "below" } else { "above" });
        Ok((id != 0).then(|| {
            format!(
                "atom {id} is on or {side} the wall at {axis} = {}; move the wall, or shorten the time step",
                self.at
            )
        }))
    }
}
