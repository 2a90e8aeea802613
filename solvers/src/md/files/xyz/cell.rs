//! The box of a frame, from its comment line, the options or the atoms.

use super::comment::Comment;
use crate::md::files::contents::check_same_box;
use crate::md::files::fields::{check_edge, real};
use crate::md::files::orientation::Oriented;
use crate::md::{Atom, Bounds};
use crate::text::{Parsed, failed, quote};
use oxsolve_kernels::comm::Communicator;
use oxsolve_kernels::{Max, Min};

/// The room beyond the outermost atoms, which gives a flat cluster a volume.
const MARGIN: f64 = 0.5;

/// A box that may still lack its extent along open axes.
pub(super) struct Cell {
    bounds: Bounds,
    sized: [bool; 3],
    edges: Option<Oriented>,
}

impl Cell {
    pub fn new(comment: &Comment, wanted: Option<[f64; 3]>) -> Parsed<Self> {
        let pbc = comment.items("pbc").map(|flags| periodic(&flags)).transpose()?;
        let Some(lattice) = numbers::<9>(comment, "Lattice")? else {
            // ASE writes `pbc="F F F"` for any atoms without a cell.
            let pbc = pbc.filter(|pbc| pbc.contains(&true));
            if wanted.is_none() && pbc.is_some() {
                return Err("`pbc` is periodic, but there is no `Lattice`; add one, or set `box`".into());
            }
            let sized = [wanted.is_some(); 3];
            return Ok(Self {
                bounds: Bounds::new([0.0; 3], wanted.unwrap_or_default(), pbc.unwrap_or(sized)),
                sized,
                edges: None,
            });
        };
        let edges = Oriented::new([0, 3, 6].map(|at| [lattice[at], lattice[at + 1], lattice[at + 2]]))?;
        let lengths = edges.lengths;
        let low = numbers(comment, "Origin")?.unwrap_or([0.0; 3]);
        let corner = numbers::<3>(comment, "high_corner")?;
        let mut bounds = Bounds::new(low, low, pbc.unwrap_or([true; 3])).tilted(edges.tilt);
        // ASE gives an open axis no length.
        let sized = std::array::from_fn(|axis| bounds.periodic[axis] || lengths[axis] != 0.0);
        for axis in (0..3).filter(|&axis| sized[axis]) {
            // The corner only restores a last bit. It is stale if another program has since changed the cell.
            let exact = corner.map(|corner| corner[axis]).filter(|high| high - low[axis] == lengths[axis]);
            bounds.high[axis] = exact.unwrap_or(low[axis] + lengths[axis]);
            check_edge(axis, low[axis], bounds.high[axis])?;
        }
        check_same_box(&bounds, wanted)?;
        Ok(Self { bounds, sized, edges: Some(edges) })
    }

    /// Turns the atoms with the box, and encloses those of all ranks along each axis that has no length.
    pub fn bounds(self, atoms: &mut [Atom], remarks: &mut Vec<String>, ranks: &dyn Communicator) -> Parsed<Bounds> {
        let Self { mut bounds, sized, edges } = self;
        edges.inspect(|edges| edges.turn(&bounds, atoms, remarks));
        for axis in (0..3).filter(|&axis| !sized[axis]) {
            let places = atoms.iter().map(|atom| atom.position[axis]);
            let least = ranks.reduce::<Min<f64>>(places.clone().fold(f64::INFINITY, f64::min)).map_err(failed)?;
            let most = ranks.reduce::<Max<f64>>(places.fold(f64::NEG_INFINITY, f64::max)).map_err(failed)?;
            (bounds.low[axis], bounds.high[axis]) = (least - MARGIN, most + MARGIN);
            check_edge(axis, bounds.low[axis], bounds.high[axis])?;
        }
        let open: Vec<_> = (0..3).filter(|&axis| !bounds.periodic[axis]).map(|axis| ["x", "y", "z"][axis]).collect();
        if sized == [false; 3] {
            remarks.push("the file has no box, so the atoms are an open cluster; set `box` for a periodic one".into());
        } else if !open.is_empty() {
            remarks.push(format!("`pbc` leaves the box open along {}", open.join(" and ")));
        }
        Ok(bounds)
    }
}

pub(super) fn logical(word: &[u8]) -> Parsed<bool> {
    let among = |spellings: [&str; 4]| spellings.iter().any(|spelling| word.eq_ignore_ascii_case(spelling.as_bytes()));
    if among(["t", "true", ".true.", "1"]) {
        Ok(true)
    } else if among(["f", "false", ".false.", "0"]) {
        Ok(false)
    } else {
        Err(format!("{} is neither `T` nor `F`; correct it", quote(word)))
    }
}

fn periodic(flags: &[&[u8]]) -> Parsed<[bool; 3]> {
    let flag = |word| logical(word).map_err(|problem| format!("in `pbc`, {problem}"));
    match *flags {
        [x, y, z] => Ok([flag(x)?, flag(y)?, flag(z)?]),
        _ => Err(format!("`pbc` needs 3 flags, but has {}; write it like `pbc=\"T T F\"`", flags.len())),
    }
}

fn numbers<const N: usize>(comment: &Comment, key: &str) -> Parsed<Option<[f64; N]>> {
    let Some(items) = comment.items(key) else { return Ok(None) };
    if items.len() != N {
        return Err(format!("`{key}` needs {N} numbers, but has {}; give them in quotes, with spaces", items.len()));
    }
    let mut values = [0.0; N];
    for (value, item) in values.iter_mut().zip(items) {
        *value = real(item).map_err(|problem| format!("in `{key}`, {problem}"))?;
    }
    Ok(Some(values))
}
