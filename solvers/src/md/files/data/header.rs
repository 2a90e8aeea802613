//! The title, and the counts and box that precede the sections.

use super::{Row, joined};
use crate::md::files::contents::{truncation_named, units_named};
use crate::md::files::fields::{check_edge, natural, real, vector};
use crate::md::files::orientation::Oriented;
use crate::md::{Bounds, MAX_TYPES, Truncation, Units};
use crate::text::{Parsed, quote};

const EDGES: [&str; 3] = ["xlo xhi", "ylo yhi", "zlo zhi"];
const VECTORS: [&str; 4] = ["avec", "bvec", "cvec", "abc origin"];

/// What the free text of the first line gives away.
pub(super) struct Title {
    pub units: Option<Units>,
    pub cutoff: Option<f64>,
    pub truncation: Truncation,
    pub has_tail: bool,
    pub periodic: [bool; 3],
    pub dimension: Option<String>,
    pub lacks_potential: bool,
    pub special_bonds: Option<[f64; 3]>,
}

impl Title {
    pub fn new(text: &[u8]) -> Parsed<Self> {
        let text = String::from_utf8_lossy(text).replace('=', " = ").replace(',', " ");
        let words: Vec<_> = text.split_whitespace().collect();
        let after = |key| words.windows(2).position(|pair| pair == [key, "="]).map_or(&[][..], |at| &words[at + 2..]);
        let periodic = match after("boundary").first_chunk::<3>() {
            Some(styles) if styles.iter().all(|style| ["p", "f"].contains(style)) => styles.map(|style| style == "p"),
            _ => [true; 3],
        };
        let cutoff = after("lj_cutoff").first().map(|word| real(word.as_bytes())).transpose()?;
        let (truncation, has_tail) = truncation_named(after("lj_truncation").first().map(|word| word.as_bytes()))?;
        // People also write `units real` and `(Units: real)`.
        let bare: Vec<_> = text.split(|sign: char| !sign.is_alphanumeric()).filter(|word| !word.is_empty()).collect();
        let named = bare.windows(2).filter(|pair| pair[0].eq_ignore_ascii_case("units"));
        let units = named.filter_map(|pair| units_named(pair[1].as_bytes()).transpose()).next().transpose()?;
        let dimension = after("dimension").first().map(|word| (*word).to_owned());
        let special_bonds =
            after("special_bonds").first_chunk::<3>().and_then(|weights| vector(&weights.map(str::as_bytes)).ok());
        let lacks_potential = after("potential").first() == Some(&"other");
        Ok(Self { lacks_potential, units, cutoff, truncation, has_tail, periodic, dimension, special_bonds })
    }
}

#[derive(Default)]
pub(super) struct Header {
    pub atoms: Option<u64>,
    types: Option<u64>,
    /// Of bonds, and of angles.
    pub joints: [Option<u64>; 2],
    pub joint_types: [Option<u64>; 2],
    edges: [Option<[f64; 2]>; 3],
    tilt: Option<[f64; 3]>,
    /// Those of a general triclinic box.
    vectors: [Option<[f64; 3]>; 4],
}

impl Header {
    pub fn take(&mut self, row: &Row) -> Parsed<()> {
        // `nan` and `inf` are values, so that their refusal says what is wrong with them.
        let is_value = |word: &[u8]| !word[0].is_ascii_alphabetic() || fast_float2::parse::<f64, _>(word).is_ok();
        let (values, keyword) = row.words().split_at(row.words().iter().take_while(|word| is_value(word)).count());
        let keyword = joined(keyword);
        let repeated = match (keyword.as_str(), values) {
            ("atoms", [count]) => self.atoms.replace(natural(count)?).is_some(),
            ("atom types", [count]) => self.types.replace(natural(count)?).is_some(),
            (edge, [low, high]) if EDGES.contains(&edge) => {
                let (axis, low, high) = (usize::from(edge.as_bytes()[0] - b'x'), real(low)?, real(high)?);
                check_edge(axis, low, high)?;
                self.edges[axis].replace([low, high]).is_some()
            }
            ("xy xz yz", [_, _, _]) => self.tilt.replace(vector(values)?).is_some(),
            (name, [_, _, _]) if VECTORS.contains(&name) => self.vectors
                [VECTORS.iter().take_while(|&&other| other != name).count()]
            .replace(vector(values)?)
            .is_some(),
            (name @ ("bonds" | "angles"), [count]) => {
                self.joints[usize::from(name == "angles")].replace(natural(count)?).is_some()
            }
            (name @ ("bond types" | "angle types"), [count]) => {
                self.joint_types[usize::from(name == "angle types")].replace(natural(count)?).is_some()
            }
            ("dihedrals" | "impropers" | "crossterms" | "ellipsoids" | "lines" | "triangles" | "bodies", [count]) => {
                match natural(count)? {
                    0 => false,
                    _ => return Err(unsupported(&keyword)),
                }
            }
            ("dihedral types" | "improper types", [_]) => false,
            (room, [_]) if room.starts_with("extra ") && room.ends_with(" per atom") => false,
            _ => {
                return Err(format!(
                    "{} is not a header line of a LAMMPS data file, such as `100 atoms`; correct it, \
                     or start a comment with `#`",
                    quote(joined(row.words()).as_bytes())
                ));
            }
        };
        if repeated { Err(format!("`{keyword}` is given twice; remove one")) } else { Ok(()) }
    }

    /// Refuses a header that is incomplete, and gives the number of types.
    pub fn check(&self) -> Parsed<usize> {
        let lacks = |line| Err(format!("the header has no `{line}` line; add it below the title, which is line 1"));
        let is_general = self.vectors.iter().any(Option::is_some);
        let missing = match is_general {
            true => self.vectors.iter().position(Option::is_none).map(|at| VECTORS[at]),
            false => self.edges.iter().position(Option::is_none).map(|axis| EDGES[axis]),
        };
        match (self.atoms, self.types, missing) {
            (None, ..) => lacks("atoms"),
            (Some(0), ..) => Err("the header declares 0 atoms; give a file that has some".into()),
            (_, None, _) => lacks("atom types"),
            (.., Some(line)) => lacks(line),
            _ if is_general && (self.tilt.is_some() || self.edges != [None; 3]) => {
                Err("the header gives the box both by its corners and by `avec`; remove one".into())
            }
            (_, Some(types), _) if (1..=MAX_TYPES as u64).contains(&types) => Ok(types as usize),
            (_, Some(types), _) => Err(format!("the header declares {types} atom types; give 1 to {MAX_TYPES}")),
        }
    }

    /// The box, and the edges of a general triclinic one.
    pub fn bounds(&self, periodic: [bool; 3]) -> Parsed<(Bounds, Option<Oriented>)> {
        let [Some(a), Some(b), Some(c), Some(low)] = self.vectors else {
            let [low, high] = [0, 1].map(|end| self.edges.map(|edge| edge.unwrap_or_default()[end]));
            return Ok((Bounds::new(low, high, periodic).tilted(self.tilt.unwrap_or_default()), None));
        };
        let edges = Oriented::new([a, b, c])?;
        let high = std::array::from_fn(|axis| low[axis] + edges.lengths[axis]);
        (0..3).try_for_each(|axis| check_edge(axis, low[axis], high[axis]))?;
        Ok((Bounds::new(low, high, periodic).tilted(edges.tilt), Some(edges)))
    }
}

pub(super) fn unsupported(what: &str) -> String {
    format!("{what} are not supported, and dropping them would change the physics; give a file without any")
}
