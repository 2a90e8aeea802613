//! The sections about bonds, or those about angles: their atoms, their types' labels and their coefficients.

use super::Row;
use crate::md::Joint;
use crate::md::files::fields::{id, is_number, natural};
use crate::md::files::styles::Styled;
use crate::text::{Parsed, quote, reserve};
use std::collections::BTreeMap;

const MOST_TYPES: u64 = 1 << 20;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Part {
    Members,
    Labels,
    Coefficients,
}

pub(super) struct Joints<const N: usize, P> {
    noun: &'static str,
    declared: u64,
    pub types: usize,
    pub all: Vec<Joint<N>>,
    labels: BTreeMap<Vec<u8>, u32>,
    /// The index of their style, once it is known.
    style: Option<usize>,
    coefficients: BTreeMap<u32, P>,
}

impl<const N: usize, P: Styled> Joints<N, P> {
    pub fn new(noun: &'static str) -> Self {
        Self {
            noun,
            declared: 0,
            types: 0,
            all: vec![],
            labels: BTreeMap::new(),
            style: None,
            coefficients: BTreeMap::new(),
        }
    }

    /// Takes the header's counts.
    pub fn declare(&mut self, count: Option<u64>, types: Option<u64>) -> Parsed<()> {
        let (count, types) = (count.unwrap_or(0), types.unwrap_or(0));
        if count > 0 && !(1..=MOST_TYPES).contains(&types) {
            return Err(format!(
                "the header declares {count} {0}s of {types} {0} types; give 1 to {MOST_TYPES} types",
                self.noun
            ));
        }
        (self.declared, self.types) = (count, if count > 0 { types as usize } else { 0 });
        Ok(())
    }

    /// The rows that a section must have, unless it means nothing because there are no joints.
    pub fn rows(&self, part: Part) -> Option<u64> {
        if part == Part::Members { Some(self.declared) } else { (self.declared > 0).then_some(self.types as u64) }
    }

    pub fn open(&mut self, part: Part, hint: Option<&[u8]>) -> Parsed<()> {
        if part == Part::Coefficients && self.declared > 0 {
            self.style = hint.map(P::named).transpose()?;
        }
        Ok(())
    }

    pub fn take(&mut self, part: Part, row: &Row, remarks: &mut Vec<String>) -> Parsed<()> {
        match (part, row.words()) {
            (Part::Members, _) if self.declared == 0 => {
                Err(format!("the header declares no {0}s; add their count and their `{0} types`", self.noun))
            }
            (Part::Members, [_, kind, atoms @ ..]) if atoms.len() == N => {
                let mut joint = Joint { atoms: [0; N], kind: self.kind(kind)? };
                joint.atoms.iter_mut().zip(atoms).try_for_each(|(atom, word)| id(word).map(|id| *atom = id))?;
                reserve(&mut self.all, 1, self.declared).map(|()| self.all.push(joint))
            }
            (Part::Members, _) => Err(row.misshapen(&format!("`id type{}`", " atom".repeat(N)))),
            _ if self.declared == 0 => Ok(()),
            (Part::Labels, [number, label]) => match self.labels.insert(label.to_vec(), self.kind(number)?) {
                Some(_) => Err(format!("the label {} is given twice; remove one", quote(label))),
                None => Ok(()),
            },
            (Part::Labels, _) => Err(row.misshapen("`type label`")),
            (Part::Coefficients, _) => self.take_coefficients(row, remarks),
        }
    }

    fn kind(&self, word: &[u8]) -> Parsed<u32> {
        let (noun, types) = (self.noun, self.types);
        if !is_number(word) {
            let unknown =
                || format!("the {noun} type {} is no number, nor a label of an earlier section; add it", quote(word));
            return self.labels.get(word).copied().ok_or_else(unknown);
        }
        match natural(word)? {
            number if (1..=types as u64).contains(&number) => Ok(number as u32 - 1),
            number => Err(format!(
                "type {number} is not between 1 and the header's {types} {noun} types; correct one or the other"
            )),
        }
    }

    fn take_coefficients(&mut self, row: &Row, remarks: &mut Vec<String>) -> Parsed<()> {
        let (noun, mut words) = (self.noun, &row.words()[1..]);
        let style = match (self.style, words.split_first()) {
            // A hybrid style names each type's own.
            (None, Some((name, values))) if name[0].is_ascii_alphabetic() => {
                words = values;
                P::named(name)?
            }
            (Some(style), _) => style,
            (None, _) => {
                let style = P::STYLES.iter().position(|style| style.1.len() == words.len()).unwrap_or(0);
                remarks.push(format!(
                    "the {noun}s' coefficients name no style, so they are taken as `{}`",
                    P::STYLES[style].0
                ));
                *self.style.insert(style)
            }
        };
        if words.len() != P::STYLES[style].1.len() {
            return Err(row.misshapen(&format!("`type {}`", P::STYLES[style].1.join(" "))));
        }
        let kind = self.kind(row.words[0])?;
        match self.coefficients.insert(kind, P::parse(style, words)?) {
            Some(_) => Err(format!("{noun} type {} already has coefficients; remove one", kind + 1)),
            None => Ok(()),
        }
    }

    pub fn potentials(&self) -> Vec<P> {
        self.coefficients.values().copied().collect()
    }
}
