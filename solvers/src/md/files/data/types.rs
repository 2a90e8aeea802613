//! The sections about types: labels, masses and pair coefficients.

use super::Row;
use crate::md::files::Coefficient;
use crate::md::files::contents::TypeInfo;
use crate::md::files::fields::{is_number, mass, natural, unescape};
use crate::md::files::styles::Styled;
use crate::md::{Atom, PairForm};
use crate::text::{Parsed, on_line, quote};

/// A label may be used before its section. So a row refers to a type by its index or, from `count` on, by a place
/// in `used_labels`, and [`Self::resolve`] settles it at the end.
#[derive(Default)]
pub(super) struct Types {
    count: usize,
    /// The index of the pairs' style.
    pub style: usize,
    labels: Vec<Option<Vec<u8>>>,
    /// Each with the line of its first use, as are the rows below.
    used_labels: Vec<(Vec<u8>, u64)>,
    masses: Vec<(u32, TypeInfo, u64)>,
    coefficients: Vec<(Coefficient, u64)>,
}

impl Types {
    pub fn new(count: usize) -> Self {
        Self { count, labels: vec![None; count], ..Self::default() }
    }

    pub fn refer(&mut self, word: &[u8], line: u64) -> Parsed<u32> {
        if is_number(word) {
            return self.index(word).map(|index| index as u32);
        }
        let known = self.used_labels.iter().position(|(label, _)| label == word);
        let place = known.unwrap_or(self.used_labels.len());
        if place == self.count {
            return Err(format!("{} is one label more than there are types; correct the types", quote(word)));
        } else if known.is_none() {
            self.used_labels.push((word.to_vec(), line));
        }
        Ok((self.count + place) as u32)
    }

    fn index(&self, word: &[u8]) -> Parsed<usize> {
        match natural(word)? {
            number if (1..=self.count as u64).contains(&number) => Ok(number as usize - 1),
            number => Err(format!(
                "type {number} is not between 1 and the header's {} atom types; correct one or the other",
                self.count
            )),
        }
    }

    pub fn take_label(&mut self, row: &Row) -> Parsed<()> {
        let &[number, label] = row.words() else { return Err(row.misshapen("`type label`")) };
        let index = self.index(number)?;
        if is_number(label) {
            return Err(format!("the label {} is a number; start it with a letter", quote(label)));
        } else if self.labels[index].is_some() || self.labels.iter().flatten().any(|other| other == label) {
            return Err(format!("type {} or the label {} is given twice; remove one", index + 1, quote(label)));
        }
        self.labels[index] = Some(label.to_vec());
        Ok(())
    }

    pub fn take_mass(&mut self, row: &Row) -> Parsed<()> {
        let &[kind, value] = row.words() else { return Err(row.misshapen("`type mass`")) };
        let (kind, mass) = (self.refer(kind, row.line)?, Some(mass(value)?));
        // One row too many shows the fault, and more would only take memory.
        if self.masses.len() <= self.count {
            self.masses.push((kind, TypeInfo { name: unescape(row.comment), mass }, row.line));
        }
        Ok(())
    }

    /// A row that starts with `named` types, which is 1 or 2.
    pub fn take_coefficient(&mut self, row: &Row, named: usize) -> Parsed<()> {
        let names = PairForm::STYLES[self.style].1;
        let Some(values) =
            row.words().get(named..).filter(|values| (names.len()..=names.len() + 1).contains(&values.len()))
        else {
            return Err(row.misshapen(&format!("`{}{}` and perhaps a cutoff", "type ".repeat(named), names.join(" "))));
        };
        let types = [self.refer(row.words[0], row.line)?, self.refer(row.words[named - 1], row.line)?];
        let coefficient = Coefficient::parse(types.map(|kind| kind as usize), self.style, values)?;
        if self.coefficients.len() <= self.count * (self.count + 1) / 2 {
            self.coefficients.push((coefficient, row.line));
        }
        Ok(())
    }

    /// Turns every reference, those of the atoms too, into an index.
    pub fn resolve(mut self, atoms: &mut [Atom]) -> Parsed<(Vec<TypeInfo>, Vec<Coefficient>)> {
        let mut indices: Vec<usize> = (0..self.count).collect();
        for (used, line) in &self.used_labels {
            let index = self.labels.iter().position(|label| label.as_ref() == Some(used));
            indices.push(index.ok_or_else(|| {
                on_line(*line, format!("the type {} is no number, and not in `Atom Type Labels`; add it", quote(used)))
            })?);
        }
        for atom in atoms {
            atom.kind = indices[atom.kind as usize] as u32;
        }

        let mut types = vec![TypeInfo::default(); self.count];
        for (kind, described, line) in self.masses {
            let index = indices[kind as usize];
            if std::mem::replace(&mut types[index], described).mass.is_some() {
                return Err(on_line(line, format!("type {} already has a mass; remove one", index + 1)));
            }
        }
        for (kind, label) in types.iter_mut().zip(&self.labels) {
            if let Some(label) = label {
                kind.name = Some(String::from_utf8_lossy(label).into_owned());
            }
        }

        for (coefficient, _) in &mut self.coefficients {
            coefficient.types = coefficient.types.map(|kind| indices[kind]);
            coefficient.types.sort_unstable();
        }
        self.coefficients.sort_by_key(|(coefficient, _)| coefficient.types);
        if let Some(pair) = self.coefficients.windows(2).find(|pair| pair[0].0.types == pair[1].0.types) {
            let ([first, second], earlier) = (pair[0].0.types.map(|index| index + 1), pair[0].1);
            let problem = format!("types {first} and {second} already have coefficients on line {earlier}; remove one");
            return Err(on_line(pair[1].1, problem));
        }
        Ok((types, self.coefficients.into_iter().map(|(coefficient, _)| coefficient).collect()))
    }
}
