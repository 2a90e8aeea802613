//! The `Atoms` and `Velocities` sections.

use super::Row;
use super::types::Types;
use crate::md::Atom;
use crate::md::files::AtomStyle;
use crate::md::files::fields::{check_uncharged, id, image, natural, vector};
use crate::md::system::IdRuns;
use crate::text::{Parsed, agreed, failed, quote, reserve};
use bytemuck::{Pod, Zeroable};
use oxsolve_kernels::comm::Communicator;
use std::ops::Range;

/// LAMMPS's other styles. Any other comment after `Atoms` is free text.
const OTHER_STYLES: &str = "amoeba apip body bpm/sphere dielectric dipole dpd edpd electron ellipsoid hybrid line \
                            mdpd meso mesont oxdna peri rheo rheo/thermal smd sph sphere spin tdpd template tri \
                            wavepacket";

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Velocity {
    id: u64,
    value: [f64; 3],
}

#[derive(Default)]
pub(super) struct Atoms {
    pub atoms: Vec<Atom>,
    pub velocities: Vec<Velocity>,
    /// Each atom's id, and its molecule's.
    pub molecules: Vec<[u64; 2]>,
    /// The places of the rows that are kept. The others are only checked.
    pub kept: Range<usize>,
    style: Option<AtomStyle>,
    /// The columns of the first row, which the others must match.
    columns: Option<usize>,
}

impl AtomStyle {
    fn has_molecule(self) -> bool {
        matches!(self, Self::Molecular | Self::Full)
    }

    fn has_charge(self) -> bool {
        matches!(self, Self::Charge | Self::Full)
    }

    /// Without image flags.
    fn columns(self) -> usize {
        5 + usize::from(self.has_molecule()) + usize::from(self.has_charge())
    }

    fn fits(self, columns: usize) -> bool {
        columns == self.columns() || columns == self.columns() + 3
    }
}

impl Atoms {
    pub fn choose_style(&mut self, hint: Option<&[u8]>, wanted: Option<AtomStyle>) -> Parsed<()> {
        let hinted = match hint.unwrap_or_default() {
            b"bond" | b"angle" => Some(AtomStyle::Molecular),
            hint if OTHER_STYLES.split(' ').any(|style| style.as_bytes() == hint) => {
                return Err(format!(
                    "the atom style {} is not supported; write the file as `atomic`, `charge`, `molecular` or `full`",
                    quote(hint)
                ));
            }
            hint => AtomStyle::ALL.iter().copied().find(|style| style.name().as_bytes() == hint),
        };
        if let (Some(hinted), Some(wanted)) = (hinted, wanted)
            && hinted != wanted
        {
            let (hinted, wanted) = (hinted.name(), wanted.name());
            return Err(format!(
                "the file's style is `{hinted}`, but `atom_style` is `{wanted}`; remove the wrong one"
            ));
        }
        self.style = hinted.or(wanted);
        Ok(())
    }

    /// The style of the rows, and their columns, which the first decides.
    pub fn style_for(&mut self, row: &Row, remarks: &mut Vec<String>) -> Parsed<AtomStyle> {
        let style = match self.style {
            Some(style) => style,
            None => *self.style.insert(style_of(row, remarks)?),
        };
        match *self.columns.get_or_insert(row.count) {
            first if first != row.count => Err(row.misshapen(&format!("{first} columns, as the first atom has"))),
            first if !style.fits(first) => {
                let (columns, name) = (style.columns(), style.name());
                Err(row.misshapen(&format!("the {columns} columns of the style `{name}`, or 3 more")))
            }
            _ => Ok(style),
        }
    }

    /// The row at this `place` in its section, from 0.
    pub fn take(&mut self, row: &Row, place: usize, types: &mut Types, remarks: &mut Vec<String>) -> Parsed<()> {
        let style = self.style_for(row, remarks)?;
        let (words, position) = (row.words(), style.columns() - 3);
        if style.has_molecule() {
            keep(&mut self.molecules, [id(words[0])?, natural(words[1])?], place, &self.kept)?;
        }
        let atom = Atom {
            id: id(words[0])?,
            kind: types.refer(words[1 + usize::from(style.has_molecule())], row.line)?,
            position: vector(&words[position..])?,
            image: if row.count > style.columns() { image(&words[style.columns()..])? } else { [0; 3] },
            ..Atom::default()
        };
        if style.has_charge() {
            check_uncharged(words[position - 1])?;
        }
        keep(&mut self.atoms, atom, place, &self.kept)
    }

    pub fn take_velocity(&mut self, row: &Row, place: usize) -> Parsed<()> {
        if row.count != 4 {
            return Err(row.misshapen("`id vx vy vz`"));
        }
        let velocity = Velocity { id: id(row.words[0])?, value: vector(&row.words[1..])? };
        keep(&mut self.velocities, velocity, place, &self.kept)
    }
}

fn keep<T>(items: &mut Vec<T>, item: T, place: usize, kept: &Range<usize>) -> Parsed<()> {
    if kept.contains(&place) {
        reserve(items, 1, kept.len() as u64)?;
        items.push(item);
    }
    Ok(())
}

/// The one style that has as many columns as `row`.
fn style_of(row: &Row, remarks: &mut Vec<String>) -> Parsed<AtomStyle> {
    let fitting: Vec<_> = AtomStyle::ALL.iter().copied().filter(|style| style.fits(row.count)).collect();
    match fitting[..] {
        [] => Err(row.misshapen("5 to 10 columns, such as `id type x y z`")),
        [style] => {
            let (columns, name) = (row.count, style.name());
            remarks.push(format!("`Atoms` names no style, so its {columns} columns are taken as `{name}`"));
            Ok(style)
        }
        [first, second, ..] => Err(format!(
            "`Atoms` names no style, and {} columns fit both `{}` and `{}`; set `atom_style`",
            row.count,
            first.name(),
            second.name()
        )),
    }
}

/// The ranks have runs of the atoms by id, and as many velocities between them.
pub(super) fn give_velocities(
    atoms: &mut [Atom],
    mut velocities: Vec<Velocity>,
    ranks: &dyn Communicator,
) -> Parsed<()> {
    velocities.sort_unstable_by_key(|velocity| velocity.id);
    let dealt = IdRuns::of(atoms, ranks).and_then(|runs| runs.deal(velocities, |velocity| velocity.id, ranks));
    let velocities = dealt.map_err(failed)?;
    let repeated = velocities.windows(2).find(|pair| pair[0].id == pair[1].id).map(|pair| pair[0].id);
    let refuse = |id| Err(format!("`Velocities` has the id {id} twice; give each atom one row"));
    agreed(ranks, repeated.map_or(Ok(()), refuse))?;
    agreed(ranks, pair_up(atoms, &velocities))
}

fn pair_up(atoms: &mut [Atom], velocities: &[Velocity]) -> Parsed<()> {
    let stray = |id| Err(format!("`Velocities` has the id {id}, which no atom has; correct it"));
    let mut velocities = velocities.iter();
    for atom in atoms {
        match velocities.next() {
            Some(velocity) if velocity.id == atom.id => atom.velocity = velocity.value,
            Some(velocity) if velocity.id < atom.id => return stray(velocity.id),
            _ => return Err(format!("`Velocities` lacks atom {}; give each atom one row", atom.id)),
        }
    }
    velocities.next().map_or(Ok(()), |velocity| stray(velocity.id))
}
