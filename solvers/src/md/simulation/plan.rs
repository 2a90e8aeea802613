//! The shape of a simulation on so many ranks, which is known before any atom is placed.

use super::settings::{Method, Setup};
use super::start::Start;
use crate::md::atoms::{Decomposition, Link, MAX_SLOTS, Record, Sorter, Store};
use crate::md::forces::{ForceField, Tally};
use crate::md::lists::ListLayout;
use crate::md::system::{Atom, Bounds, CellGrid, PeriodicBox, Potential, hash, norm2, separation};
use crate::support::{Result, refuse};
use oxsolve_kernels::{Bytes, Real};
use std::array::from_fn;
use std::cmp::Reverse;
use std::f64::consts::PI;

/// A GPU gives an atom more threads until it has about this many.
const THREADS_WANTED: f64 = 131_072.0;
const THREADS_WANTED_FOR_ALL_PAIRS: f64 = 1_048_576.0;
/// Where no atom has more neighbours than this, cells may be up to twice as wide as the reach.
const THIN_GAS: f64 = 8.0;
/// The places where neighbours are counted. A single one might lie on a surface.
const PROBES: usize = 8;

/// In mixed precision, fixed-point positions will do while their quanta are this much finer than the cutoff.
const FINEST_NEEDED: f64 = 2e-7;
/// The share of the skin that a shrinking box may use up before it is planned anew, and the most that it may change by.
const SKIN_FOR_STRETCH: f64 = 0.25;
const MOST_STRETCH: f64 = 1.1;

/// What a plan is made from, beside the box.
#[derive(Clone, Copy)]
struct Needs {
    atoms: u64,
    last_id: u64,
    ranks: usize,
    cutoff: f64,
    /// The distance within which a rank needs ghosts.
    range: f64,
    /// What each rank holds of the bonds and groups.
    table_bytes: usize,
    is_mixed: bool,
}

/// A checked simulation's partition and size. It allocates nothing.
#[derive(Clone)]
pub struct Plan {
    needs: Needs,
    pub(super) bounds: Bounds,
    pub(crate) skin: f64,
    pub(super) decomposition: Decomposition,
    pub(super) gpu_aware: bool,
    pub(super) cells: CellGrid,
    /// The reach of the lists, with its margin.
    pub(super) reach: f64,
    /// The atoms of a rank, if they are spread evenly.
    pub(super) owned: f64,
    slots: f64,
    neighbours: Option<f64>,
}

impl Plan {
    /// Refuses what [`Simulation::new`](super::Simulation::new) would, but for faults of single atoms.
    pub fn new<'a, T: Real, P: Potential<T>>(
        start: impl Into<Start<'a>>,
        field: &ForceField<P>,
        setup: &Setup,
        ranks: usize,
    ) -> Result<Self> {
        let start = start.into();
        Self::check(start, field, setup)?;
        let (topology, numbering) = (start.topology(), start.numbering(&setup.groups)?);
        let bonded = match (start, &numbering) {
            (Start::Atoms(configuration), Some(numbering)) if ranks > 1 => field.bonded_range(configuration, numbering),
            _ => 0.0,
        };
        // About as many pairs are special as there are bonds and angles.
        let links = 2 * (2 * topology.bonds.len() + 3 * topology.angles.len());
        let needs = Needs {
            atoms: start.count(),
            last_id: start.last_id(),
            ranks,
            cutoff: field.cutoff(),
            range: [setup.rdf_range, setup.ghost_range, bonded].into_iter().fold(field.cutoff(), f64::max),
            table_bytes: links * size_of::<Link>()
                + numbering.map_or(0, |numbering| numbering.count as usize * 5 * size_of::<u32>()),
            is_mixed: size_of::<T>() < size_of::<f64>(),
        };
        Self::of(needs, start.bounds(), setup, if let Start::Atoms(it) = start { &it.atoms } else { &[] }, None)
    }

    /// The plan for a box that a barostat has made of this one's.
    pub(super) fn resized(&self, bounds: Bounds, setup: &Setup) -> Result<Self> {
        bounds.check()?;
        Self::of(self.needs, bounds, setup, &[], Some(&self.decomposition))
    }

    /// With no `placed` atoms, it takes them to be spread evenly, but keeps the blocks of an `earlier` plan.
    fn of(
        needs: Needs,
        whole: Bounds,
        setup: &Setup,
        placed: &[Atom],
        earlier: Option<&Decomposition>,
    ) -> Result<Self> {
        let Needs { last_id, ranks, cutoff, range, .. } = needs;
        let skin = match setup.method {
            // Lists measure to one image only, which in a tilted box is the nearest just within this range.
            Method::Lists { skin, .. } if whole.is_tilted() => skin.min(whole.longest_range() - cutoff).max(0.0),
            Method::Lists { skin, .. } => skin,
            Method::AllPairs => f64::INFINITY,
        };
        let (mut bounds, atoms, reach, start) =
            (whole, needs.atoms as f64, (cutoff + skin).max(0.1 * setup.atom_size), &Placed::new(whole, placed));
        // The box may shrink until the skin is used up.
        let sight = if range > cutoff && reach.is_finite() {
            reach + (range - cutoff) * (reach / cutoff).min(2.0)
        } else {
            reach
        };
        // An open box may be far smaller than its atoms' extent.
        for axis in (0..3).filter(|&axis| !whole.periodic[axis] && reach.is_finite()) {
            let filled = if axis < whole.dimension { start.extent(axis, reach) } else { reach };
            if filled > bounds.lengths()[axis] + 2.0 * reach || axis == whole.dimension {
                bounds.high[axis] = bounds.low[axis] + filled;
            }
        }
        let pbc = PeriodicBox::widened(&whole, bounds.high, sight);
        let partition = if whole.dimension == 2 {
            [setup.partition[0], setup.partition[1], setup.partition[2].max(1)]
        } else {
            setup.partition
        };
        let equal = Decomposition::new(pbc, sight, last_id, ranks, partition)?;
        let positions = placed.iter().map(|atom| pbc.upright(atom.position));
        let decomposition = match earlier {
            Some(earlier) => equal.cut_like(earlier),
            None => equal.balanced(positions, |axis| start.extent(axis, reach), partition)?,
        };
        let slots = atoms * decomposition.share();
        if slots > MAX_SLOTS as f64 {
            refuse!("atoms", "a rank would hold {slots:.3e}, and the limit is 2^31; use more ranks");
        }
        // A flat or tiny open box says little about the density.
        let volume: f64 = bounds.lengths().iter().map(|length| length.max(reach)).product();
        let neighbours = reach.is_finite().then(|| {
            let (even, most) = (atoms * (4.0 / 3.0 * PI * reach.powi(3) / volume).min(1.0), start.crowding(reach));
            // Lists leave room for such scatter by themselves.
            even.max(most - 1.5 * most.sqrt())
        });
        let reach = pbc.with_margin(reach);
        let widest = if neighbours.is_some_and(|neighbours| neighbours < THIN_GAS) { 2.0 * reach } else { reach };
        let edges = (0..).map(|tries| reach * 1.1_f64.powi(tries)).take_while(|&edge| edge <= widest);
        let cells = (edges.map(|edge| CellGrid::new(&pbc, edge)).find(|cells| cells.suits(atoms)))
            .unwrap_or_else(|| CellGrid::tiled(&pbc, widest, slots, from_fn(|axis| start.extent(axis, reach))));
        Ok(Self {
            needs,
            bounds: whole,
            skin,
            decomposition,
            gpu_aware: setup.gpu_aware,
            cells,
            reach,
            owned: atoms / ranks as f64,
            slots,
            neighbours,
        })
    }

    /// The refusals that do not depend on the ranks.
    pub fn check<'a, T: Real, P: Potential<T>>(
        start: impl Into<Start<'a>>,
        field: &ForceField<P>,
        setup: &Setup,
    ) -> Result<()> {
        let start = start.into();
        start.check_outline()?;
        field.check(start.species().len(), &start.bounds(), start.topology())?;
        if setup.method == Method::AllPairs && field.has_special(start.topology()) {
            refuse!("forces", "special weights need neighbour lists; give a cutoff, and leave this out");
        }
        setup.check(field.cutoff())
    }

    /// Refuses atoms that overlap, share an id or are not finite, faulty bonds, and empty groups.
    pub fn check_atoms<'a>(start: impl Into<Start<'a>>, setup: &Setup) -> Result<()> {
        let start = start.into();
        start.check_atoms(0.1 * setup.atom_size)?;
        start.members(&setup.groups, start.numbering(&setup.groups)?.as_ref()).map(drop)
    }

    pub(crate) fn cutoff(&self) -> f64 {
        self.needs.cutoff
    }

    /// Whether separations in `f32` are taken from the fixed-point positions.
    pub(super) fn is_quantised(&self) -> bool {
        let PeriodicBox { wraps, quantum, .. } = self.decomposition.pbc;
        self.needs.is_mixed
            && (0..3).all(|axis| wraps[axis] != 0.0 && f64::from(quantum[axis]) <= FINEST_NEEDED * self.cutoff())
    }

    /// The least and the greatest stretch that it suits.
    pub(super) fn stretch_range(&self) -> [f64; 2] {
        let most = (1.0 + SKIN_FOR_STRETCH * self.skin / self.cutoff()).min(MOST_STRETCH);
        [most.recip().max(self.cutoff() / self.bounds.longest_range()), most]
    }

    /// The ranks along x, y and z.
    pub fn partition(&self) -> [usize; 3] {
        self.decomposition.parts
    }

    /// About the memory that a rank takes of its backend's. Lists grow if the atoms gather.
    pub fn bytes(&self) -> Bytes {
        let entries = self.layout(false).capacity.max(1) as usize + 1;
        let a_slot = Store::BYTES_A_SLOT + Sorter::BYTES_A_SLOT + size_of::<Tally>() + entries * size_of::<u32>();
        let cells = self.decomposition.window(self.cells, 0).count();
        Bytes((self.slots * a_slot as f64) as u128 + (cells * Sorter::BYTES_A_CELL + self.needs.table_bytes) as u128)
    }

    /// About the most that it takes of the host's memory besides, as it starts or gives out its atoms.
    pub fn host_bytes(&self) -> Bytes {
        Bytes((self.slots * size_of::<Record>() as f64) as u128)
    }

    /// The pairs that a rank looks at in a step.
    pub(super) fn work(&self) -> f64 {
        self.owned * (self.neighbours.unwrap_or(self.slots) + 30.0)
    }

    /// A GPU's threads for each atom.
    pub(super) fn team(&self) -> u32 {
        let (wanted, teams) = match self.neighbours {
            Some(neighbours) => {
                (THREADS_WANTED, [if neighbours > 24.0 { 2.0 } else { 1.0 }, (neighbours / 8.0).min(32.0)])
            }
            None => (THREADS_WANTED_FOR_ALL_PAIRS, [1.0, 32.0]),
        };
        1 << (wanted / self.owned).min(teams[1]).max(teams[0]).log2() as u32
    }

    pub(super) fn layout(&self, is_for_gpu: bool) -> ListLayout {
        ListLayout::new(self.neighbours, is_for_gpu.then(|| self.team()))
    }
}

/// Atoms in their box, from which a plan learns how they fill it.
struct Placed<'a> {
    pbc: PeriodicBox,
    atoms: &'a [Atom],
}

impl<'a> Placed<'a> {
    fn new(bounds: Bounds, atoms: &'a [Atom]) -> Self {
        Self { pbc: PeriodicBox::new(&bounds, 0.0), atoms }
    }

    /// The slab of this `width` that an atom is in, along an axis.
    fn slab(&self, atom: &Atom, axis: usize, width: f64) -> i64 {
        let (depth, length) = (self.pbc.upright(atom.position)[axis] - self.pbc.low[axis], self.pbc.period[axis]);
        let is_wrapped = self.pbc.wraps[axis] != 0.0 && !(0.0..length).contains(&depth);
        (if is_wrapped { depth.rem_euclid(length) } else { depth } / width).floor() as i64
    }

    /// The length that the atoms fill along an axis, to within a `width`. Gaps and a few strays add next to nothing.
    ///
    /// It is the participation ratio of slabs with n atoms each: (Σn)² / Σn² of them.
    fn extent(&self, axis: usize, width: f64) -> f64 {
        let mut slabs: Vec<_> = self.atoms.iter().map(|atom| self.slab(atom, axis, width)).collect();
        slabs.sort_unstable();
        let squares: f64 = slabs.chunk_by(i64::eq).map(|same| (same.len() as f64).powi(2)).sum();
        if slabs.is_empty() { self.pbc.period[axis] } else { width * (slabs.len() as f64).powi(2) / squares }
    }

    /// About the most neighbours that an atom has within `reach`, from the centres of the fullest cubes of that size.
    fn crowding(&self, reach: f64) -> f64 {
        let &Self { pbc, atoms } = self;
        let cube_of = |atom: &Atom| (0..3).map(|axis| self.slab(atom, axis, reach) as u64).fold(1, hash);
        let mut cubes: Vec<_> = atoms.iter().map(cube_of).collect();
        cubes.sort_unstable();
        let mut by_count: Vec<_> = cubes.chunk_by(u64::eq).map(|same| (Reverse(same.len()), same[0])).collect();
        by_count.sort_unstable();
        let members =
            by_count.iter().take(PROBES).filter_map(|&(_, cube)| atoms.iter().find(|atom| cube_of(atom) == cube));
        let centre = |atom| from_fn(|axis| pbc.low[axis] + (self.slab(atom, axis, reach) as f64 + 0.5) * reach);
        let (probes, mut counts): (Vec<[f64; 3]>, _) = (members.map(centre).collect(), [0_u64; PROBES]);
        for atom in atoms {
            for (count, &probe) in counts.iter_mut().zip(&probes) {
                *count += u64::from(norm2(separation(pbc, probe, pbc.upright(atom.position))) < reach * reach);
            }
        }
        counts.into_iter().max().unwrap_or(0).saturating_sub(1) as f64
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::md::system::{Configuration, LennardJones, cell_of, to_fixed};

    /// Atoms a unit apart, with a block of this `shape` at each of the `corners`.
    fn blocks(shape: [usize; 3], corners: &[[f64; 3]]) -> Vec<[f64; 3]> {
        let place = move |at: usize| [at % shape[0], at / shape[0] % shape[1], at / shape[0] / shape[1]];
        let block = |&corner: &[f64; 3]| {
            (0..shape.iter().product()).map(move |at| from_fn(|axis| corner[axis] + place(at)[axis] as f64))
        };
        corners.iter().flat_map(block).collect()
    }

    #[test]
    fn cells_and_lists_suit_the_atoms_however_they_fill_the_box() -> Result<()> {
        let (cube, far) = (blocks([24; 3], &[[0.0; 3]]), [1e4; 3]);
        let array: Vec<_> = blocks([4; 3], &[[0.0; 3]]).into_iter().map(|at| at.map(|x| 2500.0 * x)).collect();
        let vapour = blocks([30; 3], &[[0.1; 3]]).into_iter().map(|at| at.map(|x| 300.0 * x));
        let cases = [
            ("a stray atom", [&cube[..], &[far]].concat(), 1e4, false),
            ("two clusters", blocks([20; 3], &[[0.0; 3], far]), 1.1e4, false),
            ("a droplet", cube.clone(), 1e6, true),
            ("a droplet in vapour", vapour.chain(blocks([12; 3], &[[0.0; 3]])).collect(), 1e4, true),
            ("evenly spaced droplets", blocks([8; 3], &array), 1e4, true),
            ("a film", blocks([300, 300, 3], &[[0.0; 3]]), 1e4, true),
            ("a wire", blocks([3, 3, 5000], &[[0.0; 3]]), 1e4, true),
            ("a token box", cube, 1.0, false),
        ];
        let field = ForceField::new(1, |_, _| (LennardJones::<f64>::new(1.0, 1.0), 2.5));
        for (name, positions, length, is_periodic) in cases {
            let start = Configuration::of_positions(Bounds::new([0.0; 3], [length; 3], [is_periodic; 3]), positions);
            let plan = Plan::new(&start, &field, &Setup::default(), 1)?;
            let mut counts = vec![0_usize; plan.cells.count()];
            for atom in &start.atoms {
                counts[cell_of(plan.cells, to_fixed(plan.decomposition.pbc, atom.position, 0)) as usize] += 1;
            }
            // A full cell holds 5.5 atoms of a block on average, and up to 9.
            let company = counts.iter().map(|count| count * count).sum::<usize>() / start.atoms.len();
            assert!(company <= 18 && plan.cells.suits(start.atoms.len() as f64), "{name}: {company}");
            assert!((24..130).contains(&plan.layout(false).capacity), "{name}: {}", plan.layout(false).capacity);
        }
        Ok(())
    }
}
