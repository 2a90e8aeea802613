//! What the device decides between launches: the step, and when lists are stale or a row is due.
//!
//! A *round* is some plain steps, of which the last ends in a tail. A step that needs new lists or its energies pauses after its
//! drift, which skips every launch up to the tail. That rebuilds if it must, finishes the step, and lifts the pause. So the
//! host can replay one graph many times without knowing where it has got to.

use super::barostat::{Coupling, Piston};
use super::fire::Search;
use crate::md::forces::{ACCOUNTS, Account, Tally};
use oxsolve_kernels::{Plain, Scalar, Table, device, kernel};
use std::array::from_fn;

/// What stops all work until the host has looked.
#[derive(Clone, Copy, Debug, Default, PartialEq, Plain)]
#[repr(u32)]
pub enum Trouble {
    #[default]
    None,
    ListsFull,
    BlownUp,
    Collapsed,
    Torn,
}

/// Sums over all atoms. Tensors are xx, yy, zz, xy, xz and yz.
#[derive(Clone, Copy, Debug, Default, Plain)]
#[repr(C)]
pub struct Sums {
    /// Of m v ⊗ v.
    pub kinetic: [f64; 6],
    pub virial: [f64; 6],
    /// By [`Account`].
    pub energies: [f64; ACCOUNTS],
    /// It is summed only in a Langevin bath.
    pub momentum: [f64; 3],
}

#[device]
impl Sums {
    /// With the energies and the virial of the force terms.
    pub fn tallied(mut self, tallies: Table<Tally>, accounts: Table<Account>) -> Self {
        self.virial = [0.0; 6];
        self.energies = [0.0; ACCOUNTS];
        for term in 0..tallies.len() {
            // Fixed indices keep the sums in a GPU's registers.
            let (Tally { energy, virial }, account) = (tallies[term], accounts[term] as usize);
            self.energies = from_fn(|at| if at == account { self.energies[at] + energy } else { self.energies[at] });
            self.virial = from_fn(|part| self.virial[part] + virial[part]);
        }
        self
    }

    /// With the work of applied forces.
    pub fn total_energy(self) -> f64 {
        let mut total = 0.5 * trace(self.kinetic);
        for energy in self.energies {
            total += energy;
        }
        total
    }
}

#[device]
pub fn trace(tensor: [f64; 6]) -> f64 {
    tensor[0] + tensor[1] + tensor[2]
}

/// What is logged of a step.
#[derive(Clone, Copy, Default, Plain)]
#[repr(C)]
pub struct Row {
    pub step: u64,
    pub sums: Sums,
    pub stretch: [f64; 3],
}

#[derive(Clone, Copy, Debug, Default, Plain)]
#[repr(C)]
pub struct Clock {
    pub step: u64,
    /// The step at which to stop.
    pub until: u64,
    pub built_at: u64,
    pub builds: u64,
    pub unsafe_builds: u64,
    /// Stored velocities still lack a kick for this long, and then these factors.
    pub kick: f64,
    pub scale: [f64; 3],
    /// The velocities' factors at the start of the coming step, and the barostat's part of those.
    pub opening_scale: [f64; 3],
    pub drag: [f64; 3],
    /// The inverse of the stretch in the middle of the coming step.
    pub shrink: [f64; 3],
    /// The rates of the Nosé-Hoover chain.
    pub chain: [f64; 3],
    pub piston: Piston,
    pub search: Search,
    /// As of the last step that took them.
    pub sums: Sums,
    /// The least and the most that the total energy may be. A measured step beyond them ends the batch.
    pub energy_range: [f64; 2],
    /// The greatest squared distance of an atom from its reference position, or infinity after a wild step.
    pub moved2: f64,
    /// The rows in the log.
    pub rows: u32,
    pub trouble: Trouble,
    pub is_unsafe: bool,
    pub is_stale: bool,
    /// Whether the present step is reported, or is the last.
    pub is_due: bool,
}

impl Clock {
    /// At step zero, with velocities that lack nothing.
    pub fn new() -> Self {
        let one = [1.0; 3];
        Self { scale: one, opening_scale: one, drag: one, shrink: one, ..Self::default() }
    }

    pub fn row(&self) -> Row {
        Row { step: self.step, sums: self.sums, stretch: self.piston.stretch }
    }
}

/// A value that goes evenly from one number to another between two steps.
#[derive(Clone, Copy, Default, Plain)]
#[repr(C)]
pub struct Ramp {
    pub values: [f64; 2],
    pub steps: [u64; 2],
}

#[device]
impl Ramp {
    /// During the step that ends at `step`.
    pub fn at(self, step: u64) -> f64 {
        let ([from, to], [first, last]) = (self.values, self.steps);
        if step >= last {
            to
        } else if step <= first {
            from
        } else {
            from + (step - first) as f64 / (last - first) as f64 * (to - from)
        }
    }
}

/// The constants of a run of steps.
#[derive(Clone, Copy, Default, Plain)]
#[repr(C)]
pub struct Rules {
    pub dt: f64,
    /// How much of a step's kick follows its forces. The rest comes before the next drift.
    pub closing_kick: f64,
    pub thermo_every: u64,
    /// Lists are rebuilt after this many steps, and sooner if they would be unsafe and `is_exact`.
    pub interval: u64,
    pub cutoff: f64,
    /// How far the lists reach beyond the cutoff, before any stretch.
    pub skin: f64,
    /// The square of the longest step that an atom may take.
    pub stride2: f64,
    /// kT.
    pub heat: Ramp,
    pub damping: f64,
    /// What a velocity keeps of itself through Langevin's friction, and one less its square.
    pub memory: f64,
    pub noise: f64,
    pub seed: u64,
    pub freedoms: f64,
    /// Those that are not frozen.
    pub atoms: f64,
    pub dimension: usize,
    /// As an energy in a volume.
    pub pressure: Ramp,
    pub piston_damping: f64,
    /// The volume before any stretch, and the tail correction's virial times the volume.
    pub volume: f64,
    pub tail_virial: f64,
    /// A stretch beyond these ends the batch, for the box to be planned anew.
    pub stretch_range: [f64; 2],
    pub force_tolerance: f64,
    pub atom_size: f64,
    pub coupling: Coupling,
    /// Whether the box changes.
    pub stretches: bool,
    pub is_deformed: bool,
    pub is_exact: bool,
    pub is_langevin: bool,
    pub is_nose_hoover: bool,
    pub is_minimising: bool,
    pub has_bonds: bool,
}

#[device]
impl Rules {
    /// How far an atom may be from its reference position before a pair could be missed.
    pub fn slack(self, stretch: [f64; 3]) -> f64 {
        let least = stretch[0].min(stretch[1]).min(if self.dimension == 2 { stretch[0] } else { stretch[2] });
        0.5 * if least == 1.0 { self.skin } else { self.skin + self.cutoff * (1.0 - 1.0 / least) }
    }

    pub fn is_due(self, step: u64, until: u64) -> bool {
        (step % self.thermo_every == 0) | (step == until)
    }

    pub fn have_lists_expired(self, step: u64, built_at: u64) -> bool {
        step - built_at >= self.interval
    }

    pub fn is_overstretched(self, stretch: [f64; 3]) -> bool {
        let [x, y, z] = stretch;
        self.stretches & ((x.min(y).min(z) < self.stretch_range[0]) | (x.max(y).max(z) > self.stretch_range[1]))
    }
}

/// Decides whether the lists still hold. It may be repeated with a greater `moved2`, as that of all ranks is.
#[device]
pub fn judge_lists(clock: &mut Clock, moved2: f64, rules: Rules) {
    // With no branch between them, a GPU starts all of the loads at once.
    let (was_sound, was_unsafe, builds) = (clock.trouble == Trouble::None, clock.is_unsafe, clock.unsafe_builds);
    let (trouble, have_expired) = (clock.trouble, rules.have_lists_expired(clock.step, clock.built_at));
    let slack = rules.slack(clock.piston.stretch);
    let (is_wild, has_strayed) = (moved2.is_nan() | (moved2 == f64::INFINITY), moved2 > slack * slack);
    let found = if slack < 0.0 {
        Trouble::Collapsed
    } else if is_wild {
        Trouble::BlownUp
    } else {
        Trouble::None
    };
    clock.trouble = if was_sound { found } else { trouble };
    clock.moved2 = if is_wild { f64::INFINITY } else { moved2 };
    clock.is_stale = (has_strayed & rules.is_exact) | have_expired;
    let turns_unsafe = has_strayed & !clock.is_stale & !was_unsafe & (clock.trouble == Trouble::None);
    clock.is_unsafe = was_unsafe | turns_unsafe;
    clock.unsafe_builds = builds + turns_unsafe as u64;
}

#[kernel]
pub fn count_step(
    clock: &mut Clock,
    is_paused: &mut bool,
    keeps_lists: &mut bool,
    skips_forces: &mut bool,
    skips_tail: &mut bool,
    moved2: &Scalar<f64>,
    rules: Rules,
) {
    let (until, is_overstretched) = (clock.until, rules.is_overstretched(clock.piston.stretch));
    clock.step += 1;
    clock.kick = rules.closing_kick;
    clock.scale = clock.drag;
    clock.opening_scale = [1.0; 3];
    clock.drag = [1.0; 3];
    judge_lists(clock, *moved2, rules);
    let is_sound = clock.trouble == Trouble::None;
    clock.until = if is_overstretched & is_sound { clock.step } else { until };
    clock.is_due = rules.is_due(clock.step, clock.until);
    *is_paused = !is_sound | clock.is_stale | clock.is_due;
    *skips_forces = *is_paused;
    *keeps_lists = !(is_sound & clock.is_stale);
    *skips_tail = !(is_sound & clock.is_due);
}

/// On several ranks the host sees to reports, so a step pauses only where its lists or its positions are of no use.
#[kernel]
pub fn pause_if_unlisted(is_paused: &mut bool, clock: &Scalar<Clock>) {
    *is_paused = clock.trouble != Trouble::None || clock.is_stale;
}

#[kernel]
pub fn count_build(
    clock: &mut Clock,
    is_paused: &mut bool,
    keeps_lists: &mut bool,
    skips_forces: &mut bool,
    skips_tail: &mut bool,
    longest: Table<u32>,
    capacity: u32,
) {
    *keeps_lists = true;
    if longest[0] > capacity {
        clock.trouble = Trouble::ListsFull;
        *skips_tail = true;
    } else {
        clock.builds += 1;
        clock.built_at = clock.step;
        clock.is_unsafe = false;
        *is_paused = clock.is_due;
        *skips_forces = clock.is_due;
        *skips_tail = !clock.is_due;
    }
}

#[kernel]
pub fn log_row(clock: &mut Clock, is_paused: &mut bool, skips_tail: &mut bool, log: &mut [Row], rules: Rules) {
    *skips_tail = true;
    let energy = clock.sums.total_energy();
    if !(energy + trace(clock.sums.virial)).is_finite() {
        clock.trouble = Trouble::BlownUp;
        return;
    }
    if clock.step % rules.thermo_every == 0 {
        log[clock.rows as usize] = Row { step: clock.step, sums: clock.sums, stretch: clock.piston.stretch };
        clock.rows += 1;
    }
    if energy < clock.energy_range[0] || energy > clock.energy_range[1] {
        clock.until = clock.step;
    }
    *is_paused = clock.step == clock.until;
}
