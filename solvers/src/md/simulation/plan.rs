//! The shape of a simulation on so many ranks, which is known before any atom is placed.

use super::placed::Placed;
use super::settings::{Method, Setup};
use super::start::Start;
use crate::md::atoms::{Decomposition, Link, MAX_SLOTS, Record, Sorter, Store};
use crate::md::forces::{Bonds, ForceField, Tally};
use crate::md::lists::{Border, ListLayout};
use crate::md::system::{Bounds, CellGrid, PeriodicBox, Potential};
use crate::support::{Result, refuse};
use oxsolve_kernels::comm::OneProcess;
use oxsolve_kernels::{Bytes, Real};
use std::f64::consts::PI;

/// A GPU gives an atom more threads until it has about this many.
const THREADS_WANTED: f64 = 131_072.0;
const THREADS_WANTED_FOR_ALL_PAIRS: f64 = 1_048_576.0;
/// Where no atom has more neighbours than this, cells may be up to twice as wide as the reach.
const THIN_GAS: f64 = 8.0;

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
    has_bonds: bool,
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
        let bonded = match (start.listed(), &numbering) {
            (Some(own), Some(numbering)) if ranks > 1 && !topology.is_empty() => {
                field.bonded_range(own, numbering, start.holders())?
            }
            _ => 0.0,
        };
        // About as many pairs are special as there are bonds and angles.
        let links = 2 * (2 * topology.bonds.len() + 3 * topology.angles.len());
        let needs = Needs {
            atoms: start.count(),
            last_id: start.last_id()?,
            ranks,
            cutoff: field.cutoff(),
            range: [setup.rdf_range, setup.ghost_range, bonded].into_iter().fold(field.cutoff(), f64::max),
            table_bytes: links * size_of::<Link>()
                + numbering.map_or(0, |numbering| numbering.count as usize * 5 * size_of::<u32>()),
            has_bonds: !topology.bonds.is_empty(),
            is_mixed: size_of::<T>() < size_of::<f64>(),
        };
        let placed = Placed::new(start.bounds(), start.listed().map_or(&[], |own| &own.atoms), start.holders())?;
        Self::of(needs, start.bounds(), setup, &placed, None)
    }

    /// The plan for a box that a barostat has made of this one's.
    pub(super) fn resized(&self, bounds: Bounds, setup: &Setup) -> Result<Self> {
        bounds.check()?;
        Self::of(self.needs, bounds, setup, &Placed::new(bounds, &[], &OneProcess)?, Some(&self.decomposition))
    }

    /// With no `placed` atoms, it takes them to be spread evenly, but keeps the blocks of an `earlier` plan.
    fn of(
        needs: Needs,
        whole: Bounds,
        setup: &Setup,
        placed: &Placed,
        earlier: Option<&Decomposition>,
    ) -> Result<Self> {
        let Needs { last_id, ranks, cutoff, range, .. } = needs;
        let skin = match setup.method {
            // Lists measure to one image only, which in a tilted box is the nearest just within this range.
            Method::Lists { skin, .. } if whole.is_tilted() => skin.min(whole.longest_range() - cutoff).max(0.0),
            Method::Lists { skin, .. } => skin,
            Method::AllPairs => f64::INFINITY,
        };
        let (mut bounds, atoms, reach) = (whole, needs.atoms as f64, (cutoff + skin).max(0.1 * setup.atom_size));
        let extents = placed.extents(reach)?;
        // The box may shrink until the skin is used up.
        let sight = if range > cutoff && reach.is_finite() {
            reach + (range - cutoff) * (reach / cutoff).min(2.0)
        } else {
            reach
        };
        // An open box may be far smaller than its atoms' extent.
        for axis in (0..3).filter(|&axis| !whole.periodic[axis] && reach.is_finite()) {
            let filled = if axis < whole.dimension { extents[axis] } else { reach };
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
        let decomposition = match earlier {
            Some(earlier) => equal.cut_like(earlier),
            None => placed.balanced(equal, extents, partition)?,
        };
        let slots = atoms * decomposition.share();
        if slots > MAX_SLOTS as f64 {
            refuse!("atoms", "a rank would hold {slots:.3e}, and the limit is 2^31; use more ranks");
        }
        // A flat or tiny open box says little about the density.
        let volume: f64 = bounds.lengths().iter().map(|length| length.max(reach)).product();
        let neighbours = reach.is_finite().then(|| placed.crowding(reach)).transpose()?.map(|most| {
            let even = atoms * (4.0 / 3.0 * PI * reach.powi(3) / volume).min(1.0);
            // Lists leave room for such scatter by themselves.
            even.max(most - 1.5 * most.sqrt())
        });
        let reach = pbc.with_margin(reach);
        let widest = if neighbours.is_some_and(|neighbours| neighbours < THIN_GAS) { 2.0 * reach } else { reach };
        let edges = (0..).map(|tries| reach * 1.1_f64.powi(tries)).take_while(|&edge| edge <= widest);
        let cells = (edges.map(|edge| CellGrid::new(&pbc, edge)).find(|cells| cells.suits(atoms)))
            .unwrap_or_else(|| CellGrid::tiled(&pbc, widest, slots, extents));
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
        let a_slot = Store::BYTES_A_SLOT
            + Sorter::BYTES_A_SLOT
            + size_of::<Tally>()
            + entries * size_of::<u32>()
            + if self.needs.has_bonds { Bonds::MOST_BYTES_A_SLOT } else { 0 }
            + if self.needs.ranks > 1 { Border::BYTES_A_SLOT } else { 0 };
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::md::system::{Configuration, LennardJones, cell_of, to_fixed};
    use std::array::from_fn;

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
