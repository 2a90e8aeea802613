//! Faults of single atoms and of pairs of them. The ranks that hold the atoms all refuse the same one.

use crate::md::system::{Atom, Bounds, Configuration, MAX_ID, PeriodicBox, first_off_plane, hash, norm2, separation};
use crate::support::{Result, refuse, scatter_by_key};
use bytemuck::{Pod, Zeroable};
use oxsolve_kernels::comm::Communicator;
use std::array::from_fn;

/// Keeps image flags far from overflowing.
const MAX_BOXES: f64 = 1e9;

/// Refuses atoms that are not finite, share an id, or are within `least` of each other. Ranks must have runs of ids.
pub fn check_atoms(own: &Configuration, least: f64, ranks: &dyn Communicator) -> Result<()> {
    let refuse_first = |fault: Option<String>| match ranks.first_text(fault.as_deref())? {
        Some((_, fault)) => refuse!("atoms", "{fault}"),
        None => Ok(()),
    };
    if own.bounds.dimension == 2
        && let Some(id) = first_off_plane(&own.atoms, ranks)?
    {
        refuse!(
            "atoms",
            "atom {id} lies off the plane of the first, or moves along z; in two dimensions, make both zero"
        );
    }
    refuse_first(first_faulty(own))?;
    refuse_first(first_repeated(&own.atoms))?;
    let pbc = PeriodicBox::new(&own.bounds, 0.0);
    let entries = scatter_by_key(ranks, entries(&own.atoms, &own.bounds, pbc, least), |entry| entry.cube)?;
    refuse_first(first_overlap(entries, pbc, least))
}

fn first_faulty(Configuration { bounds, species, atoms, .. }: &Configuration) -> Option<String> {
    let lengths = bounds.lengths();
    atoms.iter().find_map(|&Atom { position, velocity, id, image, kind, .. }| {
        let boxes =
            |axis: usize| ((position[axis] - bounds.low[axis]) / lengths[axis]).abs() + f64::from(image[axis]).abs();
        let fault = if !(1..=MAX_ID).contains(&id) {
            "has an id outside 1 to 2^53; number the atoms from 1".to_owned()
        } else if kind as usize >= species.len() {
            format!("has type {}, and there are {}; correct it", u64::from(kind) + 1, species.len())
        } else if !(norm2(position) + norm2(velocity)).is_finite() {
            "has a position or velocity that is not finite, or whose square is not; correct it".to_owned()
        } else if (0..3).any(|axis| boxes(axis) > MAX_BOXES) {
            format!("is over {MAX_BOXES:e} box lengths away; correct its position or image flags")
        } else {
            return None;
        };
        Some(format!("atom {id} {fault}"))
    })
}

fn first_repeated(atoms: &[Atom]) -> Option<String> {
    let mut ids: Vec<_> = atoms.iter().map(|atom| atom.id).collect();
    ids.sort_unstable();
    let pair = ids.windows(2).find(|pair| pair[0] == pair[1])?;
    Some(format!("two atoms have the id {}; give each its own", pair[0]))
}

/// An atom in one cube of a fine grid.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Entry {
    /// Its hash.
    cube: u64,
    id: u64,
    upright: [f64; 3],
}

/// Enters each atom in every cube that its own small cube touches, so that atoms which overlap share one.
fn entries(atoms: &[Atom], bounds: &Bounds, pbc: PeriodicBox, least: f64) -> Vec<Entry> {
    let cubes: [f64; 3] = from_fn(|axis| (pbc.period[axis] / (8.0 * least * pbc.slant[axis])).floor().clamp(1.0, 1e15));
    let mut entries = Vec::with_capacity(atoms.len() * 3 / 2);
    for &Atom { position, id, .. } in atoms {
        let upright = pbc.upright(position);
        let [xs, ys, zs] = from_fn(|axis| {
            let [first, last] = [-0.51, 0.51].map(|side| {
                let cube = ((upright[axis] - pbc.low[axis] + side * least * pbc.slant[axis]) / pbc.period[axis]
                    * cubes[axis])
                    .floor();
                (if bounds.periodic[axis] { cube.rem_euclid(cubes[axis]) } else { cube }) as i64 as u64
            });
            std::iter::once(first).chain((last != first).then_some(last))
        });
        for (x, y) in xs.flat_map(|x| ys.clone().map(move |y| (x, y))) {
            entries.extend(zs.clone().map(|z| Entry { cube: [x, y, z].into_iter().fold(1, hash), id, upright }));
        }
    }
    entries
}

fn first_overlap(mut entries: Vec<Entry>, pbc: PeriodicBox, least: f64) -> Option<String> {
    entries.sort_unstable_by_key(|entry| (entry.cube, entry.id));
    let cubes = entries.chunk_by(|a, b| a.cube == b.cube);
    let mut pairs = cubes.flat_map(|cube| (1..cube.len()).flat_map(move |b| (0..b).map(move |a| (&cube[a], &cube[b]))));
    pairs.find_map(|(a, b)| {
        let distance = norm2(pbc.sheared(separation(pbc, a.upright, b.upright))).sqrt();
        let cure = "move or remove one, and look for copies across a periodic face";
        (distance < least && a.id != b.id)
            .then(|| format!("atoms {} and {} overlap: they are {distance:.3e} apart; {cure}", a.id, b.id))
    })
}
