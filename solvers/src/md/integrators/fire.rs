//! Minimisation by FIRE (Bitzek and others, 2006): motion that is steered downhill, and stopped whenever it climbs.
//!
//! It needs only forces, so neither the rounding of a large energy nor a jump at a cutoff misleads it. Every mass is one,
//! and the time step is found on the way. The box is one more coordinate, scaled to be about as stiff as an atom.

use super::clock::{Clock, Rules, Trouble};
use super::verlet::moved;
use super::{Controls, Integrator};
use crate::Result;
use crate::md::atoms::{Directory, Store};
use crate::md::forces::{Account, Tally, Terms};
use crate::md::system::{FixedPosition, PeriodicBox, Site, Space, dot, norm2, plus, times, to_fixed};
use oxsolve_kernels::{Launch, Max, Plain, Scalar, Sum, Table, device, kernel};
use std::f64::consts::LN_2;

/// In atom sizes: the longest move in the first step, and in any.
const FIRST_MOVE: f64 = 0.01;
const LONGEST_MOVE: f64 = 0.1;
const LARGEST_STRAIN: f64 = 0.002;
/// The share of the velocity that is turned along the force after a stop, and what it keeps of itself in a step.
const STEERING: f64 = 0.2;
const STEERING_DECAY: f64 = 0.98;
/// The time step grows after this many steps downhill.
const DELAY: u64 = 3;
/// What the sum of squared forces must fall by, before a time step that was unstable is tried again.
const PROGRESS: f64 = 1e-3;

/// The state of a minimisation.
#[derive(Clone, Copy, Debug, Default, PartialEq, Plain)]
#[repr(C)]
pub struct Search {
    /// The largest force on an atom. With the box free, that on it for each atom counts too.
    pub largest_force: f64,
    /// The time step, which is zero before the first.
    pub dt: f64,
    /// The longest time step that seems stable.
    pub ceiling: f64,
    /// The sum of squared forces when that was found.
    pub ceiling_forces: f64,
    /// The share of the velocity that is turned along the force.
    pub steering: f64,
    /// The next velocity is the first of these times the last, plus the second times the force.
    pub factors: [f64; 2],
    /// The velocity of the box.
    pub box_velocity: f64,
    /// The force on the box.
    pub box_force: f64,
    /// The steps since the last that climbed.
    pub downhill: u64,
    /// The logarithm of what the box's edges have grown by.
    pub strain: f64,
}

/// The length that a unit of strain counts as.
#[device]
fn box_length(clock: Clock, rules: Rules) -> f64 {
    let [x, y, z] = clock.piston.stretch;
    rules.atoms.sqrt() * (rules.volume * x * y * z / rules.atoms).powf(1.0 / rules.dimension as f64)
}

#[kernel]
fn move_box(clock: &mut Clock, space: &mut Space, rules: Rules) {
    let Search { dt, factors, box_velocity, box_force, .. } = clock.search;
    let length = box_length(*clock, rules);
    let strain =
        (dt * (factors[0] * box_velocity + factors[1] * box_force) / length).clamp(-LARGEST_STRAIN, LARGEST_STRAIN);
    clock.search.strain += strain;
    if clock.search.strain > LN_2 && rules.pressure.at(clock.step) < 0.0 {
        clock.trouble = Trouble::Torn;
    }
    clock.search.box_velocity = strain * length / dt;
    for axis in 0..rules.dimension {
        clock.piston.stretch[axis] *= strain.exp();
    }
    clock.shrink = clock.piston.stretch.map(|stretch| stretch.recip());
    space.stretch = clock.piston.stretch;
}

#[kernel]
fn descend(
    site: &mut Site,
    fixed: &mut FixedPosition,
    velocity: &mut [f64; 3],
    force: &[f64; 3],
    reference: &[f64; 3],
    clock: &Scalar<Clock>,
    rules: Rules,
    pbc: PeriodicBox,
    moved2: &mut Max<f64>,
    power: &mut Sum<f64>,
) {
    if site.is_own() {
        let Search { dt, factors, .. } = clock.search;
        let wanted = plus(times(factors[0], *velocity), factors[1], *force);
        *velocity = times((LONGEST_MOVE * rules.atom_size / (dt * norm2(wanted).sqrt())).min(1.0), wanted);
        let (position, distance2) =
            moved(site.position, times(dt, *velocity), *reference, *clock, rules, pbc, rules.is_deformed);
        site.position = position;
        *fixed = to_fixed(pbc, position, site.kind);
        moved2.add(distance2);
        power.add(dot(*velocity, *force));
    }
}

#[kernel]
fn sum_descent(velocity: &[f64; 3], force: &[f64; 3], sums: &mut Sum<[f64; 3]>, force2: &mut Max<f64>) {
    sums.add([dot(*velocity, *force), norm2(*velocity), norm2(*force)]);
    force2.add(norm2(*force));
}

/// Chooses the next move, or ends the batch if the forces are small enough.
#[kernel]
fn steer(
    clock: &mut Clock,
    is_paused: &mut bool,
    skips_forces: &mut bool,
    motion: Table<f64>,
    force2: &Scalar<f64>,
    tallies: Table<Tally>,
    accounts: Table<Account>,
    rules: Rules,
) {
    clock.sums = clock.sums.tallied(tallies, accounts);
    let (mut search, on_strain) =
        (clock.search, clock.piston.forces([0.0; 6], clock.sums.virial, rules, clock.step)[0]);
    let (rate, last_force) = (search.box_velocity, search.box_force);
    let force = if rules.stretches { rules.dimension as f64 * on_strain / box_length(*clock, rules) } else { 0.0 };
    let (power, speed2, forces2) = (motion[0] + rate * force, motion[1] + rate * rate, motion[2] + force * force);
    let (on_atom, on_box) = (force2.sqrt(), force.abs() / rules.atoms.sqrt());
    search.largest_force = if on_box > on_atom { on_box } else { on_atom };
    search.box_force = force;
    if search.dt == 0.0 || forces2 < PROGRESS * search.ceiling_forces {
        search.ceiling = f64::MAX;
        search.ceiling_forces = 0.0;
    }
    if power > 0.0 {
        search.downhill += 1;
        if search.downhill > DELAY {
            search.dt = (1.1 * search.dt).min(search.ceiling);
            search.steering *= STEERING_DECAY;
        }
        search.factors = [1.0 - search.steering, search.steering * (speed2 / forces2).sqrt() + search.dt];
    } else {
        // The curvature along the last move, times the squared time step. A mode is unstable where that is 4.
        let stiffness = (motion[3] + rate * last_force - power) * search.dt / speed2;
        if search.dt == 0.0 {
            search.dt = (2.0 * FIRST_MOVE * rules.atom_size / search.largest_force.max(rules.force_tolerance)).sqrt();
        } else if stiffness > 1.0 {
            search.ceiling = 0.8 * search.dt;
            search.ceiling_forces = forces2;
        } else if search.ceiling_forces > 0.0 {
            search.ceiling *= 1.05;
        }
        search.dt *= 0.5;
        search.factors = [0.0, search.dt];
        search.steering = STEERING;
        search.downhill = 0;
    }
    clock.search = search;
    if search.largest_force <= rules.force_tolerance {
        clock.until = clock.step;
        *is_paused = true;
        *skips_forces = true;
    }
}

pub struct Fire;

impl Integrator for Fire {
    fn opening(&mut self, controls: &mut Controls, store: &mut Store, _: &Directory) -> Result<Vec<Launch>> {
        let Controls { rules, clock, space, moved2, motion, .. } = controls;
        let Store { spans, pbc, sites, fixed_now, velocities, forces, references, .. } = store;
        let mut launches = vec![];
        if rules.stretches {
            launches.push(Launch::new(1, move_box(&mut *clock, space, *rules))?);
        }
        let power = motion.view_mut().slice(3..4)?;
        let call = descend(sites, fixed_now, velocities, &*forces, &*references, &*clock, *rules, *pbc, moved2, power);
        launches.push(Launch::new(spans.own.clone(), call)?);
        Ok(launches)
    }

    fn summing(&self, Controls { motion, force2, .. }: &mut Controls, store: &Store, _: bool) -> Result<Vec<Launch>> {
        let sums = motion.view_mut().slice(0..3)?.chunked()?;
        Ok(vec![Launch::new(store.slots, sum_descent(&store.velocities, &store.forces, sums, force2))?])
    }

    fn closing(
        &self,
        controls: &mut Controls,
        Terms { tallies, accounts, .. }: &Terms,
        _: bool,
    ) -> Result<Vec<Launch>> {
        let Controls { clock, is_paused, skips_forces, motion, force2, rules, .. } = controls;
        Ok(vec![Launch::new(1, steer(clock, is_paused, skips_forces, &*motion, &*force2, tallies, accounts, *rules))?])
    }
}
