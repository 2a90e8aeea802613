//! Velocity Verlet, and Langevin dynamics by the BAOAB splitting (Leimkuhler and Matthews, 2013).
//!
//! A step's closing kick is left to the next step's pass over the atoms, or to whoever reads the velocities.

use super::atoms::{Clock, OWN, Rules, Site, at_whole_step, heat_at};
use super::system::{FixedPosition, PeriodicBox, norm2, normals, plus, times, to_fixed};
use oxsolve_kernels::{ArgMax, Index, Max, Scalar, Sum, Table, device, kernel};

/// The next position and stored velocity, and what [`count_step`](super::atoms::count_step) is to know of them.
#[device]
#[allow(clippy::too_many_arguments, reason = "they are its kernels' own")]
fn drifted(
    site: Site,
    velocity: [f64; 3],
    force: [f64; 3],
    reference: [f64; 3],
    id: u64,
    mobility: f64,
    clock: Clock,
    rules: Rules,
) -> ([f64; 3], [f64; 3], f64) {
    let whole = times(clock.opening_scale, at_whole_step(velocity, force, mobility, clock));
    let mut velocity = plus(whole, 0.5 * rules.dt * mobility, force);
    let mut stride = times(rules.dt, velocity);
    if rules.is_langevin {
        let spread = (rules.noise * heat_at(rules, clock.step + 1) * mobility).sqrt();
        velocity = plus(times(rules.memory, velocity), spread, normals(rules.seed, id, clock.step));
        stride = times(0.5, plus(stride, rules.dt, velocity));
    }
    let position = plus(site.position, 1.0, stride);
    let moved2 = if norm2(stride) <= rules.stride2 { norm2(plus(position, -1.0, reference)) } else { f64::INFINITY };
    (position, velocity, moved2)
}

#[kernel]
pub fn drift(
    site: &mut Site,
    velocity: &mut [f64; 3],
    force: &[f64; 3],
    reference: &[f64; 3],
    id: &u64,
    mobilities: Table<f64>,
    clock: &Scalar<Clock>,
    rules: Rules,
    moved2: &mut Max<f64>,
) {
    if site.source == OWN {
        let next = drifted(*site, *velocity, *force, *reference, *id, mobilities[site.kind as usize], *clock, rules);
        site.position = next.0;
        *velocity = next.1;
        moved2.add(next.2);
    }
}

/// A kick and a drift that also updates the fixed-point positions, for forces in mixed precision.
#[kernel]
pub fn drift_with_fixed(
    site: &mut Site,
    fixed: &mut FixedPosition,
    velocity: &mut [f64; 3],
    force: &[f64; 3],
    reference: &[f64; 3],
    id: &u64,
    mobilities: Table<f64>,
    clock: &Scalar<Clock>,
    rules: Rules,
    pbc: PeriodicBox,
    moved2: &mut Max<f64>,
) {
    if site.source == OWN {
        let next = drifted(*site, *velocity, *force, *reference, *id, mobilities[site.kind as usize], *clock, rules);
        site.position = next.0;
        *velocity = next.1;
        *fixed = to_fixed(pbc, site.position, site.kind);
        moved2.add(next.2);
    }
}

/// An atom whose squared speed is over the `limit` makes the sum infinite. A ghost is at rest and feels no force, so it
/// adds nothing to the sum.
#[kernel]
pub fn sum_kinetic(
    fixed: &FixedPosition,
    velocity: &[f64; 3],
    force: &[f64; 3],
    mobilities: Table<f64>,
    clock: &Scalar<Clock>,
    limit: f64,
    twice: &mut Sum<f64>,
) {
    let mobility = mobilities[fixed.kind as usize];
    let speed2 = norm2(at_whole_step(*velocity, *force, mobility, *clock));
    twice.add(if speed2 > limit { f64::INFINITY } else { speed2 / mobility });
}

#[kernel]
pub fn sum_momentum(
    fixed: &FixedPosition,
    velocity: &[f64; 3],
    force: &[f64; 3],
    mobilities: Table<f64>,
    clock: &Scalar<Clock>,
    x: &mut Sum<f64>,
    y: &mut Sum<f64>,
    z: &mut Sum<f64>,
) {
    let mobility = mobilities[fixed.kind as usize];
    let whole = at_whole_step(*velocity, *force, mobility, *clock);
    x.add(whole[0] / mobility);
    y.add(whole[1] / mobility);
    z.add(whole[2] / mobility);
}

/// Finds the atom that is fastest after a `kick`, or one whose speed is then not a number.
#[kernel]
pub fn find_fastest(
    fixed: &FixedPosition,
    velocity: &[f64; 3],
    force: &[f64; 3],
    at: Index,
    mobilities: Table<f64>,
    kick: f64,
    fastest: &mut ArgMax<f64>,
) {
    let speed2 = norm2(plus(*velocity, kick * mobilities[fixed.kind as usize], *force));
    fastest.add(if speed2.is_finite() { speed2 } else { f64::INFINITY }, at[0]);
}

#[kernel]
pub fn sum_forcing(fixed: &FixedPosition, force: &[f64; 3], mobilities: Table<f64>, forcing: &mut Sum<f64>) {
    forcing.add(norm2(*force) * mobilities[fixed.kind as usize]);
}
