//! The `Atoms` and `Velocities` sections.

use super::Row;
use super::types::Types;
use crate::md::Atom;
use crate::md::files::AtomStyle;
use crate::md::files::fields::{check_uncharged, id, image, natural, vector};
use crate::text::{Parsed, quote, reserve};

/// LAMMPS's other styles. Any other comment after `Atoms` is free text.
const OTHER_STYLES: &str = "amoeba apip body bpm/sphere dielectric dipole dpd edpd electron ellipsoid hybrid line \
                            mdpd meso mesont oxdna peri rheo rheo/thermal smd sph sphere spin tdpd template tri \
                            wavepacket";

#[derive(Default)]
pub(super) struct Atoms {
    pub atoms: Vec<Atom>,
    pub velocities: Vec<(u64, [f64; 3])>,
    /// Each atom's id, and its molecule's.
    pub molecules: Vec<[u64; 2]>,
    style: Option<AtomStyle>,
    /// The columns of the first row, which the others must match.
    columns: usize,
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

    pub fn take(&mut self, row: &Row, declared: u64, types: &mut Types, remarks: &mut Vec<String>) -> Parsed<()> {
        let style = match self.style {
            Some(style) => style,
            None => *self.style.insert(style_of(row, remarks)?),
        };
        if self.atoms.is_empty() {
            if !style.fits(row.count) {
                let (columns, name) = (style.columns(), style.name());
                return Err(row.misshapen(&format!("the {columns} columns of the style `{name}`, or 3 more")));
            }
            self.columns = row.count;
        } else if row.count != self.columns {
            return Err(row.misshapen(&format!("{} columns, as the first atom has", self.columns)));
        }
        let (words, position) = (row.words(), style.columns() - 3);
        if style.has_molecule() {
            reserve(&mut self.molecules, 1, declared)?;
            self.molecules.push([id(words[0])?, natural(words[1])?]);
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
        reserve(&mut self.atoms, 1, declared)?;
        self.atoms.push(atom);
        Ok(())
    }

    pub fn take_velocity(&mut self, row: &Row, declared: u64) -> Parsed<()> {
        if row.count != 4 {
            return Err(row.misshapen("`id vx vy vz`"));
        }
        reserve(&mut self.velocities, 1, declared)?;
        self.velocities.push((id(row.words[0])?, vector(&row.words[1..])?));
        Ok(())
    }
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

/// The atoms are sorted by id, and there are as many velocities or none.
pub(super) fn give_velocities(atoms: &mut [Atom], mut velocities: Vec<(u64, [f64; 3])>) -> Parsed<()> {
    velocities.sort_unstable_by_key(|&(id, _)| id);
    if let Some(pair) = velocities.windows(2).find(|pair| pair[0].0 == pair[1].0) {
        return Err(format!("`Velocities` has the id {} twice; give each atom one row", pair[0].0));
    }
    for (atom, (id, velocity)) in atoms.iter_mut().zip(velocities) {
        if id < atom.id {
            return Err(format!("`Velocities` has the id {id}, which no atom has; correct it"));
        } else if id > atom.id {
            return Err(format!("`Velocities` lacks atom {}; give each atom one row", atom.id));
        }
        atom.velocity = velocity;
    }
    Ok(())
}
