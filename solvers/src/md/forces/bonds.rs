//! Bonds. They are in `f64` at any precision.

use super::term::{Evaluation, Placed, Tally};
use crate::md::atoms::{ABSENT, Directory, Link, Links, Store, make_room};
use crate::md::system::{Numbering, Site, Space, norm2, plus, separation, times};
use crate::support::{Result, refuse};
use oxsolve_kernels::{Blocks, Buffer, Constant, Index, Launch, Max, Plain, Queue, Scalar, Sum, Table, device, kernel};
use std::sync::Arc;

/// The energy of a bond of length r, as LAMMPS has it.
#[derive(Clone, Copy, Debug, PartialEq)]
#[allow(missing_docs, reason = "the formulas say what the fields are")]
pub enum BondPotential {
    /// K (r - r₀)², with no half.
    Harmonic { k: f64, r0: f64 },
    /// -½ K r₀² ln(1 - (r/r₀)²), plus 4ε ((σ/r)¹² - (σ/r)⁶) + ε below 2^(1/6) σ. It breaks at r₀.
    Fene { k: f64, r0: f64, epsilon: f64, sigma: f64 },
}

impl BondPotential {
    /// Refuses a number that is negative or not finite, and a FENE bond of no length.
    pub fn check(&self) -> Result<()> {
        let Spring { is_fene, k, r0, epsilon, sigma, .. } = self.spring();
        if ![k, r0, epsilon, sigma].iter().all(|value| (0.0..f64::INFINITY).contains(value)) || (is_fene && r0 == 0.0) {
            refuse!("bonds", "{self:?} makes no sense; give no negative number, and a FENE bond a positive r0");
        }
        Ok(())
    }

    fn spring(self) -> Spring {
        match self {
            Self::Harmonic { k, r0 } => Spring { is_fene: false, k, r0, epsilon: 0.0, sigma: 0.0 },
            Self::Fene { k, r0, epsilon, sigma } => Spring { is_fene: true, k, r0, epsilon, sigma },
        }
    }

    /// About the longest that such a bond gets, if it starts at this `length`.
    pub(super) fn longest(self, length: f64) -> f64 {
        match self {
            Self::Harmonic { r0, .. } => 2.0 * r0.max(length),
            Self::Fene { r0, .. } => r0,
        }
    }
}

#[derive(Clone, Copy, Plain)]
#[repr(C)]
struct Spring {
    is_fene: bool,
    k: f64,
    r0: f64,
    epsilon: f64,
    sigma: f64,
}

/// The energy if it `measures`, and the force over the distance, which is NaN for a broken bond.
#[device]
fn stretch(spring: Spring, r2: f64, measures: bool) -> (f64, f64) {
    let Spring { is_fene, k, r0, epsilon, sigma } = spring;
    if !is_fene {
        let (r, excess) = (r2.sqrt(), r2.sqrt() - r0);
        return (k * excess * excess, if r > 0.0 { -2.0 * k * excess / r } else { 0.0 });
    }
    let (room, inverse) = (r0 * r0 - r2, r2.recip());
    let square = sigma * sigma * inverse;
    let sixth = square * square * square;
    let core = if sixth > 0.5 { epsilon } else { 0.0 };
    let energy = if measures { -0.5 * k * r0 * r0 * (room / (r0 * r0)).ln() } else { 0.0 };
    let strength = 48.0 * core * sixth * (sixth - 0.5) * inverse - k * r0 * r0 / room;
    (energy + core * (4.0 * sixth * (sixth - 1.0) + 1.0), if room > 0.0 { strength } else { f64::NAN })
}

/// The values of an alarm's top bits. The numbers of two atoms follow, in 31 bits each.
pub const BROKEN: u64 = 1;
pub const OUT_OF_SIGHT: u64 = 2;

#[device]
pub fn alarm_of(cause: u64, own: u32, other: u32) -> u64 {
    cause << 62 | (own as u64) << 31 | other as u64
}

/// Puts an alarm about a bond or an angle into words.
pub fn explain(alarm: &Scalar<u64>, noun: &str, numbering: &Numbering) -> Result<Option<String>> {
    let alarm = alarm.read()?;
    let [a, b] = [alarm, alarm >> 31].map(|bits| numbering.id((bits & ((1 << 31) - 1)) as usize));
    let atoms = format!("atoms {} and {}", a.min(b), a.max(b));
    Ok(match alarm >> 62 {
        BROKEN => Some(format!(
            "the {noun} of {atoms} is broken: it is longer than its potential or the box allows; shorten the time step, \
             or check the {noun}s and their coefficients"
        )),
        OUT_OF_SIGHT => Some(format!(
            "the {noun} of {atoms} has stretched beyond what a rank sees of its neighbours; shorten the time step, or \
             raise `ghost_range` if that length is meant"
        )),
        _ => None,
    })
}

/// Beyond this share of the box, the nearest image may soon be the wrong one.
const LONGEST_SHARE: f64 = 0.48;

/// The bonds of an atom that are looked up once for each sort. Those of a hub beyond them are at each step.
const MOST_CACHED: usize = 4;

/// The other end of a bond.
#[derive(Clone, Copy, Plain)]
#[repr(C, align(8))]
struct Partner {
    slot: u32,
    kind: u32,
}

#[device]
fn partner_of(link: Link, slots: Table<u32>) -> Partner {
    Partner { slot: slots[link.others[0] as usize], kind: link.kind }
}

/// Going from a slot to its partners' takes three loads in a row, each from anywhere in memory.
#[kernel]
fn cache_partners(
    count: &mut u32,
    cached: &mut [Partner],
    site: &Site,
    number: &u32,
    starts: Table<u32>,
    links: Table<Link>,
    slots: Table<u32>,
) {
    let first = starts[*number as usize];
    *count = starts[*number as usize + site.is_own() as usize] - first;
    for bond in 0..cached.len().min(*count as usize) {
        cached[bond] = partner_of(links[first as usize + bond], slots);
    }
}

#[kernel]
fn bond_forces(
    force: &mut [f64; 3],
    site: &Site,
    count: &u32,
    at: Index,
    cached: Table<Partner>,
    width: usize,
    numbers: Table<u32>,
    starts: Table<u32>,
    links: Table<Link>,
    slots: Table<u32>,
    sites: Table<Site>,
    springs: Table<Spring>,
    space: &Scalar<Space>,
    measures: bool,
    tally: &mut Sum<Tally>,
    alarm: &mut Max<u64>,
) {
    let link = |bond: usize| links[starts[numbers[at[0]] as usize] as usize + bond];
    for bond in 0..*count as usize {
        let Partner { slot, kind } =
            if bond < width { cached[at[0] * width + bond] } else { partner_of(link(bond), slots) };
        if slot == ABSENT {
            alarm.add(alarm_of(OUT_OF_SIGHT, numbers[at[0]], link(bond).others[0]));
            *force = [f64::NAN; 3];
            continue;
        }
        let (upright, mut spans_box) = (separation(space.pbc, site.position, sites[slot as usize].position), false);
        for axis in 0..3 {
            spans_box |= (upright[axis] * space.pbc.wraps[axis]).abs() > LONGEST_SHARE;
        }
        let apart = space.deformed(upright);
        let (energy, strength) = stretch(springs[kind as usize], norm2(apart), measures);
        if strength.is_nan() || spans_box {
            alarm.add(alarm_of(BROKEN, numbers[at[0]], numbers[slot as usize]));
            *force = [f64::NAN; 3];
        }
        *force = plus(*force, strength, apart);
        if measures {
            tally.add(Tally::new(energy, apart, times(strength, apart)).halved());
        }
    }
}

pub struct Bonds {
    links: Links,
    /// Of each slot: its number of bonds, and the partners of the first few.
    counts: Buffer<u32>,
    cached: Buffer<Partner>,
    springs: Buffer<Spring>,
    alarm: Scalar<u64>,
    numbering: Arc<Numbering>,
}

impl Bonds {
    pub const MOST_BYTES_A_SLOT: usize = size_of::<u32>() + MOST_CACHED * size_of::<Partner>();

    pub fn new(queue: &Queue, links: Links, types: &[BondPotential], numbering: Arc<Numbering>) -> Result<Self> {
        let springs: Vec<_> = types.iter().map(|potential| potential.spring()).collect();
        let (springs, alarm) = (queue.upload(&springs)?.named("bond types"), queue.scalar(0)?);
        Ok(Self { links, counts: queue.zeros(0)?, cached: queue.zeros(0)?, springs, alarm, numbering })
    }

    fn width(&self) -> usize {
        self.links.most.min(MOST_CACHED)
    }
}

impl Placed for Bonds {
    fn add(&mut self, to: &mut Evaluation) -> Result<()> {
        let (width, Self { links: Links { starts, links, .. }, counts, cached, springs, alarm, .. }) =
            (self.width(), self);
        let (Directory { numbers, slots, .. }, sites, tally) = (to.scene.directory, to.sites, to.tally.view_mut());
        let call = bond_forces(
            &mut *to.forces,
            sites,
            &*counts,
            &*cached,
            width,
            numbers,
            &*starts,
            &*links,
            slots,
            sites,
            &*springs,
            to.space,
            Constant(to.measures),
            tally,
            alarm,
        );
        to.launch(call)
    }

    fn after_sorting(&mut self, store: &Store, Directory { numbers, slots, .. }: &Directory) -> Result<Option<Launch>> {
        let (width, Self { links: Links { starts, links, .. }, counts, cached, .. }) = (self.width(), self);
        make_room(counts, store.slots)?;
        make_room(cached, store.slots * width)?;
        let call = cache_partners(counts, Blocks::of(cached, [width]), &store.sites, numbers, &*starts, &*links, slots);
        Ok(Some(Launch::new(store.slots, call)?))
    }

    fn fault(&self) -> Result<Option<String>> {
        explain(&self.alarm, "bond", &self.numbering)
    }
}
