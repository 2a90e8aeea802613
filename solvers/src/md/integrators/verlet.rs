//! Velocity Verlet, alone or with a Nosé-Hoover chain and a barostat, and Langevin dynamics by the BAOAB splitting
//! (Leimkuhler and Matthews, 2013).
//!
//! A step's closing kick is left to the next step's pass over the atoms, or to whoever reads the velocities.

use super::chain::Chain;
use super::clock::{Clock, Rules, Trouble, trace};
use super::{Controls, Integrator};
use crate::Result;
use crate::md::atoms::{Directory, Store, make_room};
use crate::md::forces::{Account, Tally, Terms};
use crate::md::system::{FixedPosition, PeriodicBox, Site, Space, each_times, norm2, normals, plus, times, to_fixed};
use oxsolve_kernels::{ArgMax, Buffer, Constant, Index, Launch, Max, Plain, Queue, Scalar, Sum, Table, device, kernel};
use std::array::from_fn;

/// A box whose length changes by a larger share in one step has collapsed or exploded.
const WILD_STRAIN: f64 = 0.1;

/// The velocity at the whole step. `mobility` is the acceleration that a unit of force gives.
#[device]
pub fn at_whole_step(velocity: [f64; 3], force: [f64; 3], mobility: f64, clock: Clock) -> [f64; 3] {
    each_times(clock.scale, plus(velocity, clock.kick * mobility, force))
}

/// A position after a `stride` in real space, and its squared distance from the `reference`, or infinity if it is wild.
#[device]
pub fn moved(
    position: [f64; 3],
    stride: [f64; 3],
    reference: [f64; 3],
    clock: Clock,
    rules: Rules,
    pbc: PeriodicBox,
    is_deformed: bool,
) -> ([f64; 3], f64) {
    let next = plus(position, 1.0, if is_deformed { pbc.unsheared(each_times(clock.shrink, stride)) } else { stride });
    let strayed = plus(next, -1.0, reference);
    let moved2 = norm2(if is_deformed { pbc.sheared(strayed) } else { strayed });
    (next, if norm2(stride) <= rules.stride2 { moved2 } else { f64::INFINITY })
}

/// Half a step of the atoms' chain, and the velocities' factor.
#[device]
fn temper(clock: &mut Clock, rules: Rules, step: u64) -> f64 {
    let (freedoms, heat) = (rules.freedoms, rules.heat.at(step));
    let mass = heat * rules.damping * rules.damping;
    let chain = Chain { freedoms, heat, masses: [freedoms * mass, mass] };
    let (rates, scale) = chain.turn(clock.chain, trace(clock.sums.kinetic), rules.dt);
    clock.chain = rates;
    clock.sums.kinetic = clock.sums.kinetic.map(|part| part * (scale * scale));
    scale
}

/// The first half step of the chains and the barostat, and the whole step of the box.
#[kernel]
fn open_step(clock: &mut Clock, space: &mut Space, rules: Rules) {
    if rules.is_nose_hoover {
        let step = clock.step + 1;
        let scale = temper(clock, rules, step);
        clock.opening_scale = [scale; 3];
    }
    if rules.stretches {
        let piston = clock.piston.tempered(rules, clock.step).pushed(clock.sums, rules, clock.step + 1);
        let half = piston.rates.map(|rate| (0.5 * rules.dt * rate).exp());
        let midway = each_times(half, piston.stretch);
        if rules.dt * norm2(piston.rates).sqrt() > WILD_STRAIN {
            clock.trouble = Trouble::Collapsed;
        }
        clock.piston = piston;
        clock.piston.stretch = each_times(half, midway);
        clock.shrink = midway.map(|stretch| stretch.recip());
        clock.drag = piston.drag(rules);
        clock.opening_scale = each_times(clock.opening_scale, clock.drag);
        space.stretch = clock.piston.stretch;
    }
}

/// It is a kernel of its own so that the CPU vectorises it.
#[kernel]
fn draw_noise(noise: &mut [f64; 3], id: &u64, clock: &Scalar<Clock>, seed: u64, is_flat: bool) {
    let [x, y, z] = normals(seed, *id, clock.step);
    *noise = [x, y, if is_flat { 0.0 } else { z }];
}

#[kernel]
fn spare_frozen(noise: &mut [f64; 3], number: &u32, is_frozen: Table<bool>) {
    if is_frozen[*number as usize] {
        *noise = [0.0; 3];
    }
}

/// What a GPU compiles a drift for. A branch would hold back the loads that follow it.
#[derive(Clone, Copy, Plain)]
#[repr(C)]
struct Drift {
    is_langevin: bool,
    is_deformed: bool,
}

/// The next stored velocity, and the stride.
#[device]
#[allow(clippy::too_many_arguments, reason = "they are its kernels' own")]
fn kicked(
    velocity: [f64; 3],
    force: [f64; 3],
    mobility: f64,
    noise: Table<[f64; 3]>,
    slot: usize,
    clock: Clock,
    rules: Rules,
    is_langevin: bool,
) -> ([f64; 3], [f64; 3]) {
    let whole = each_times(clock.opening_scale, at_whole_step(velocity, force, mobility, clock));
    let before = plus(whole, (rules.dt - rules.closing_kick) * mobility, force);
    if !is_langevin {
        return (before, times(rules.dt, before));
    }
    let spread = (rules.noise * rules.heat.at(clock.step + 1) * mobility).sqrt();
    let after = plus(times(rules.memory, before), spread, noise[slot]);
    (after, times(0.5, plus(times(rules.dt, before), rules.dt, after)))
}

#[kernel]
fn drift(
    site: &mut Site,
    velocity: &mut [f64; 3],
    force: &[f64; 3],
    reference: &[f64; 3],
    at: Index,
    noise: Table<[f64; 3]>,
    mobilities: Table<f64>,
    clock: &Scalar<Clock>,
    rules: Rules,
    pbc: PeriodicBox,
    kind: Drift,
    moved2: &mut Max<f64>,
) {
    if site.is_own() {
        let (next, stride) =
            kicked(*velocity, *force, mobilities[site.kind as usize], noise, at[0], *clock, rules, kind.is_langevin);
        let (position, distance2) = moved(site.position, stride, *reference, *clock, rules, pbc, kind.is_deformed);
        site.position = position;
        *velocity = next;
        moved2.add(distance2);
    }
}

/// A kick and a drift that also updates the fixed-point positions, for forces in mixed precision.
#[kernel]
fn drift_with_fixed(
    site: &mut Site,
    fixed: &mut FixedPosition,
    velocity: &mut [f64; 3],
    force: &[f64; 3],
    reference: &[f64; 3],
    at: Index,
    noise: Table<[f64; 3]>,
    mobilities: Table<f64>,
    clock: &Scalar<Clock>,
    rules: Rules,
    pbc: PeriodicBox,
    kind: Drift,
    moved2: &mut Max<f64>,
) {
    if site.is_own() {
        let (next, stride) =
            kicked(*velocity, *force, mobilities[site.kind as usize], noise, at[0], *clock, rules, kind.is_langevin);
        let (position, distance2) = moved(site.position, stride, *reference, *clock, rules, pbc, kind.is_deformed);
        site.position = position;
        *velocity = next;
        *fixed = to_fixed(pbc, position, site.kind);
        moved2.add(distance2);
    }
}

/// An atom whose squared speed is over the `limit` makes the sum infinite. A ghost is at rest and feels no force, so it
/// adds nothing to the sum.
#[kernel]
fn sum_kinetic(
    fixed: &FixedPosition,
    velocity: &[f64; 3],
    force: &[f64; 3],
    mobilities: Table<f64>,
    clock: &Scalar<Clock>,
    limit: f64,
    kinetic: &mut Sum<[f64; 6]>,
) {
    let mobility = mobilities[fixed.kind as usize];
    let whole = at_whole_step(*velocity, *force, mobility, *clock);
    let mass = if norm2(whole) > limit { f64::INFINITY } else { mobility.recip() };
    kinetic.add(Tally::new(0.0, whole, times(mass, whole)).virial);
}

#[kernel]
fn sum_momentum(
    fixed: &FixedPosition,
    velocity: &[f64; 3],
    force: &[f64; 3],
    mobilities: Table<f64>,
    clock: &Scalar<Clock>,
    momentum: &mut Sum<[f64; 3]>,
) {
    let mobility = mobilities[fixed.kind as usize];
    momentum.add(times(mobility.recip(), at_whole_step(*velocity, *force, mobility, *clock)));
}

/// Takes the sums, and if it `steps`, the second half step of the barostat and the chains.
#[kernel]
fn close_step(
    clock: &mut Clock,
    motion: Table<f64>,
    tallies: Table<Tally>,
    accounts: Table<Account>,
    rules: Rules,
    measures: bool,
    steps: bool,
) {
    clock.sums.kinetic = from_fn(|part| motion[part]);
    if measures {
        clock.sums = clock.sums.tallied(tallies, accounts);
        clock.sums.momentum = from_fn(|axis| motion[6 + axis]);
    }
    if steps && rules.stretches {
        clock.piston = clock.piston.pushed(clock.sums, rules, clock.step).tempered(rules, clock.step);
    }
    if steps && rules.is_nose_hoover {
        let step = clock.step;
        let scale = temper(clock, rules, step);
        clock.scale = times(scale, clock.scale);
    }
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

pub struct Verlet {
    noise: Buffer<[f64; 3]>,
}

impl Verlet {
    pub fn new(queue: &Queue) -> Result<Self> {
        Ok(Self { noise: queue.zeros(0)? })
    }

    /// All sums of atoms that have just been loaded.
    pub fn first_summing(controls: &mut Controls, store: &Store) -> Result<Vec<Launch>> {
        Ok(vec![summing_kinetic(controls, store, f64::INFINITY)?, summing_momentum(controls, store)?])
    }

    /// Takes those, and moves nothing.
    pub fn first_closing(controls: &mut Controls, terms: &Terms) -> Result<Launch> {
        closing(controls, terms, true, false)
    }
}

fn summing_kinetic(
    Controls { mobilities, clock, motion, .. }: &mut Controls,
    store: &Store,
    limit: f64,
) -> Result<Launch> {
    let (Store { slots, fixed_refs, velocities, forces, .. }, total) =
        (store, motion.view_mut().slice(0..6)?.chunked()?);
    Ok(Launch::new(*slots, sum_kinetic(fixed_refs, velocities, forces, &*mobilities, &*clock, limit, total))?)
}

fn summing_momentum(Controls { mobilities, clock, motion, .. }: &mut Controls, store: &Store) -> Result<Launch> {
    let (Store { slots, fixed_refs, velocities, forces, .. }, total) =
        (store, motion.view_mut().slice(6..9)?.chunked()?);
    Ok(Launch::new(*slots, sum_momentum(fixed_refs, velocities, forces, &*mobilities, &*clock, total))?)
}

fn closing(
    Controls { clock, motion, rules, .. }: &mut Controls,
    terms: &Terms,
    measures: bool,
    steps: bool,
) -> Result<Launch> {
    Ok(Launch::new(1, close_step(clock, &*motion, &terms.tallies, &terms.accounts, *rules, measures, steps))?)
}

impl Integrator for Verlet {
    fn opening(&mut self, controls: &mut Controls, store: &mut Store, directory: &Directory) -> Result<Vec<Launch>> {
        let Controls { rules, clock, space, moved2, mobilities, is_frozen, is_quantised, .. } = controls;
        let Store { slots, spans, pbc, sites, fixed_now, velocities, forces, references, ids, .. } = store;
        let (mut launches, own, noise) = (vec![], || spans.own.clone(), &mut self.noise);
        if rules.is_nose_hoover || rules.stretches {
            launches.push(Launch::new(1, open_step(&mut *clock, space, *rules))?);
        }
        if rules.is_langevin {
            make_room(noise, *slots)?;
            launches
                .push(Launch::new(own(), draw_noise(&mut *noise, &*ids, &*clock, rules.seed, rules.dimension == 2))?);
            if !is_frozen.is_empty() {
                launches.push(Launch::new(own(), spare_frozen(&mut *noise, &directory.numbers, &*is_frozen))?);
            }
        }
        let (forces, references, noise, mobilities, clock) = (&*forces, &*references, &*noise, &*mobilities, &*clock);
        let kind = Constant(Drift { is_langevin: rules.is_langevin, is_deformed: rules.is_deformed });
        let call = if *is_quantised {
            drift_with_fixed(
                sites, fixed_now, velocities, forces, references, noise, mobilities, clock, *rules, *pbc, kind, moved2,
            )
        } else {
            drift(sites, velocities, forces, references, noise, mobilities, clock, *rules, *pbc, kind, moved2)
        };
        launches.push(Launch::new(own(), call)?);
        Ok(launches)
    }

    fn summing(&self, controls: &mut Controls, store: &Store, measures: bool) -> Result<Vec<Launch>> {
        let (rules, mut launches) = (controls.rules, vec![]);
        if measures || rules.is_nose_hoover {
            // A step that is reported or saved must not be one that the next drift would find wild.
            let limit = if measures { rules.stride2 / rules.dt.powi(2) } else { f64::INFINITY };
            launches.push(summing_kinetic(controls, store, limit)?);
        }
        if measures && rules.is_langevin {
            launches.push(summing_momentum(controls, store)?);
        }
        Ok(launches)
    }

    fn closing(&self, controls: &mut Controls, terms: &Terms, measures: bool) -> Result<Vec<Launch>> {
        (measures || controls.rules.is_nose_hoover)
            .then(|| closing(controls, terms, measures, true))
            .into_iter()
            .collect()
    }
}
