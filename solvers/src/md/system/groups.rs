//! Sets of atoms that are held still or pushed.

use super::configuration::Atom;
use std::ops::RangeInclusive;

/// Each group has a bit of an atom's mask.
pub const MAX_GROUPS: usize = 32;

/// The atoms that meet each of its conditions at the start, and what is done to them.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Group {
    /// What refusals call it.
    pub name: String,
    /// Indices of the species. With none, any type will do.
    pub types: Vec<usize>,
    /// With none, any id will do.
    pub ids: Vec<RangeInclusive<u64>>,
    /// The least and the greatest coordinates, of positions that are wrapped into the box.
    pub region: Option<[[f64; 3]; 2]>,
    /// Whether its atoms have no velocity, feel no force, and count for no degree of freedom.
    pub is_frozen: bool,
    /// What is added to the force on each of its atoms. Its work is not in the potential energy.
    pub force: [f64; 3],
}

impl Group {
    /// The same group, with ranges of ids that are in order and do not overlap.
    pub(crate) fn sorted(&self) -> Self {
        let mut ids = self.ids.clone();
        ids.sort_by_key(|range| *range.start());
        ids.dedup_by(|next, kept| {
            let overlaps = next.start() <= kept.end();
            if overlaps {
                *kept = *kept.start()..=*kept.end().max(next.end());
            }
            overlaps
        });
        Self { ids, ..self.clone() }
    }

    /// It must be [sorted](Self::sorted).
    pub(crate) fn has(&self, &Atom { position, id, kind, .. }: &Atom) -> bool {
        let is_within =
            |[from, to]: [[f64; 3]; 2]| (0..3).all(|axis| (from[axis]..=to[axis]).contains(&position[axis]));
        (self.types.is_empty() || self.types.contains(&(kind as usize)))
            && self.region.is_none_or(is_within)
            && (self.ids.is_empty()
                || self.ids[..self.ids.partition_point(|ids| *ids.start() <= id)]
                    .last()
                    .is_some_and(|ids| ids.contains(&id)))
    }
}
