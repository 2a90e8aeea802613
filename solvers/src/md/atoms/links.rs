//! Finding an atom's bonded partners, wherever sorting has put them.
//!
//! Links never change, because they name atoms by [number](Numbering). The directory, which turns numbers into slots and
//! back, is filled anew after each sort.

use super::store::{Store, make_room};
use crate::md::system::{Numbering, Topology};
use crate::support::{Result, refuse};
use oxsolve_kernels::vector::fill;
use oxsolve_kernels::{Atomic, Buffer, Index, Launch, Plain, Queue, Table, kernel};

/// The slot of an atom that a rank does not hold.
pub const ABSENT: u32 = u32::MAX;
/// An atom with more would be a fault of the file, and their number grows as the cube of its bonds.
const MAX_SPECIAL: usize = 1024;

/// An atom's part in a bond, an angle or a special pair.
#[derive(Clone, Copy, Default, Plain)]
#[repr(C, align(16))]
pub struct Link {
    /// The numbers of the other atoms. An end of an angle has the vertex first.
    pub others: [u32; 2],
    /// The type, or one less than the bonds between a special pair.
    pub kind: u32,
    pub is_vertex: bool,
}

/// The links of every atom, by its number.
pub struct Links {
    pub starts: Buffer<u32>,
    pub links: Buffer<Link>,
    /// The most that an atom has.
    pub most: usize,
}

/// Sorts links by the number of their atom, and keeps the order of each atom's own.
fn by_atom(atoms: usize, links: impl Iterator<Item = (usize, Link)> + Clone) -> Result<(Vec<u32>, Vec<Link>)> {
    let count = links.clone().count();
    if count > u32::MAX as usize {
        refuse!("atoms", "their bonds or angles make {count} links, and 2^32 is the limit; use a smaller system");
    }
    let (mut starts, mut sorted) = (vec![0_u32; atoms + 2], vec![Link::default(); count]);
    links.clone().for_each(|(number, _)| starts[number + 2] += 1);
    (1..starts.len()).for_each(|at| starts[at] += starts[at - 1]);
    for (number, link) in links {
        sorted[starts[number + 1] as usize] = link;
        starts[number + 1] += 1;
    }
    starts.pop();
    Ok((starts, sorted))
}

fn link(own: usize, others: [usize; 2], kind: u32, is_vertex: bool) -> (usize, Link) {
    (own, Link { others: others.map(|other| other as u32), kind, is_vertex })
}

fn bonds_by_atom(topology: &Topology, numbering: &Numbering) -> Result<(Vec<u32>, Vec<Link>)> {
    let ends = topology.bonds.iter().flat_map(|bond| {
        let [a, b] = numbering.numbers(bond);
        [link(a, [b; 2], bond.kind, false), link(b, [a; 2], bond.kind, false)]
    });
    by_atom(numbering.count as usize, ends)
}

impl Links {
    fn upload(queue: &Queue, (starts, links): (Vec<u32>, Vec<Link>)) -> Result<Self> {
        let most = starts.windows(2).map(|run| run[1] - run[0]).max().unwrap_or(0) as usize;
        let (starts, links) = (queue.upload(&starts)?.named("link starts"), queue.upload(&links)?.named("links"));
        Ok(Self { starts, links, most })
    }

    pub fn of_bonds(queue: &Queue, topology: &Topology, numbering: &Numbering) -> Result<Self> {
        Self::upload(queue, bonds_by_atom(topology, numbering)?)
    }

    pub fn of_angles(queue: &Queue, topology: &Topology, numbering: &Numbering) -> Result<Self> {
        let corners = topology.angles.iter().flat_map(|angle| {
            let ([a, b, c], kind) = (numbering.numbers(angle), angle.kind);
            [link(a, [b, c], kind, false), link(b, [a, c], kind, true), link(c, [b, a], kind, false)]
        });
        Self::upload(queue, by_atom(numbering.count as usize, corners)?)
    }

    /// The pairs that are one, two or three bonds apart by the shortest path, if the weight of such pairs is not 1.
    pub fn of_special(queue: &Queue, topology: &Topology, numbering: &Numbering, weights: [f64; 3]) -> Result<Self> {
        let (starts, bonds) = bonds_by_atom(topology, numbering)?;
        let depth = weights.iter().rposition(|&weight| weight != 1.0).map_or(0, |last| last + 1);
        let (mut special, mut reached) = (vec![], vec![]);
        for own in 0..numbering.count as usize {
            reached.clear();
            reached.push(own);
            let mut frontier = 0..1;
            for (kind, &weight) in (0..).zip(&weights[..depth]) {
                for from in frontier.clone() {
                    for bond in &bonds[starts[reached[from]] as usize..starts[reached[from] + 1] as usize] {
                        let other = bond.others[0] as usize;
                        if reached.len() > MAX_SPECIAL {
                            let id = numbering.id(own);
                            refuse!("atoms", "atom {id} has over {MAX_SPECIAL} special neighbours; check its bonds");
                        } else if !reached.contains(&other) {
                            reached.push(other);
                            special.extend((weight != 1.0).then(|| link(own, [other; 2], kind, false)));
                        }
                    }
                }
                frontier = frontier.end..reached.len();
            }
        }
        Self::upload(queue, by_atom(numbering.count as usize, special.iter().copied())?)
    }
}

/// The pairs that the lists leave out.
pub struct SpecialPairs {
    pub links: Links,
    pub weights: [f64; 3],
}

/// `ids` are all of them in order, or none if they have no gaps.
#[kernel]
fn enter_slots(number: &mut u32, slots: &mut Atomic<u32>, id: &u64, at: Index, ids: Table<u64>) {
    let (mut first, mut end) = (0, ids.len());
    while first + 1 < end {
        let middle = (first + end) / 2;
        if ids[middle] <= *id { first = middle } else { end = middle }
    }
    *number = if ids.len() == 0 { (*id - 1) as u32 } else { first as u32 };
    slots.store(*number as usize, at[0] as u32);
}

/// Which atom is in which slot.
pub struct Directory {
    /// By slot.
    pub numbers: Buffer<u32>,
    /// By number.
    pub slots: Buffer<u32>,
    ids: Buffer<u64>,
}

impl Directory {
    /// With no `numbering`, it stays empty.
    pub fn new(queue: &Queue, numbering: Option<&Numbering>) -> Result<Self> {
        let (count, ids) = numbering.map_or((0, &[][..]), |numbering| (numbering.count as usize, &numbering.ids));
        Ok(Self { numbers: queue.zeros(0)?, slots: queue.zeros(count)?.named("slots"), ids: queue.upload(ids)? })
    }

    /// The launches that follow a sort.
    pub fn launches(&mut self, store: &Store, is_alone: bool) -> Result<Vec<Launch>> {
        let (Self { numbers, slots, ids }, mut launches) = (self, vec![]);
        if !slots.is_empty() {
            make_room(numbers, store.slots)?;
            if !is_alone {
                launches.push(Launch::new(slots.len(), fill(&mut *slots, ABSENT))?);
            }
            launches.push(Launch::new(store.slots, enter_slots(numbers, slots, &store.ids, &*ids))?);
        }
        Ok(launches)
    }
}
