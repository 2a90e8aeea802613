//! Turns the species, type numbers and masses of a frame's atoms into types.

use super::comment::Comment;
use crate::md::files::Coefficient;
use crate::md::files::contents::TypeInfo;
use crate::md::files::elements::NO_ELEMENT;
use crate::md::files::fields::{kind, mass, unescape};
use crate::md::{Atom, MAX_TYPES};
use crate::text::{Parsed, on_line, quote};
use std::borrow::Cow;

/// What a row says about its atom's type.
#[derive(Default, PartialEq)]
pub(super) struct TypeKey<'a> {
    pub index: Option<usize>,
    pub name: Option<Cow<'a, [u8]>>,
    pub mass: Option<f64>,
}

/// The atoms that share all their traits.
struct Group {
    key: TypeKey<'static>,
    first_line: u64,
}

impl Group {
    fn name(&self) -> Option<String> {
        self.key.name.as_ref().map(|name| String::from_utf8_lossy(name).into_owned())
    }
}

/// In the order of their first atoms.
#[derive(Default)]
pub(super) struct Groups(Vec<Group>);

impl Groups {
    /// The index of the group with these traits, which may be new.
    pub fn join(&mut self, key: TypeKey, line: u64) -> Parsed<u32> {
        if let Some(index) = self.0.iter().position(|group| group.key == key) {
            return Ok(index as u32);
        }
        if let Some(first) = self.0.first()
            && first.key.index.is_some() != key.index.is_some()
        {
            let earlier = first.first_line;
            return Err(format!(
                "one of this species and that on line {earlier} is a number; use only numbers or names"
            ));
        } else if let Some(index) = key.index
            && let Some(other) = self.0.iter().find(|group| group.key.index == key.index)
        {
            let what = if other.key.name == key.name { "mass" } else { "species" };
            let (number, earlier) = (index + 1, other.first_line);
            return Err(format!("type {number} has another {what} on line {earlier}; give each {what} its own type"));
        } else if self.0.len() == MAX_TYPES {
            return Err(format!("the species and masses make more than {MAX_TYPES} types; merge some"));
        }
        let name = key.name.map(|name| Cow::Owned(name.into_owned()));
        self.0.push(Group { key: TypeKey { index: key.index, name, mass: key.mass }, first_line: line });
        Ok(self.0.len() as u32 - 1)
    }

    pub fn count(&self) -> usize {
        self.0.len()
    }

    /// Whether the rows give their types' numbers.
    pub fn are_numbered(&self) -> bool {
        self.0.iter().all(|group| group.key.index.is_some())
    }

    /// Refuses a species that is not the `declared` name of its row's type, whose mass and coefficients it would get.
    pub fn check_names(&self, declared: &[TypeInfo]) -> Parsed<()> {
        let clash = |group: &Group| {
            let (index, name) = (group.key.index?, group.name().filter(|name| name != NO_ELEMENT)?);
            let listed = declared.get(index)?.name.as_ref().filter(|&listed| *listed != name)?;
            let problem = format!(
                "the species is {}, but the atom's type is {}, which `type_names` says is {}; correct the `type` \
                 column, or else `type_names` and that type's mass and `lj_pairs`",
                quote(name.as_bytes()),
                index + 1,
                quote(listed.as_bytes())
            );
            Some(on_line(group.first_line, problem))
        };
        self.0.iter().find_map(clash).map_or(Ok(()), Err)
    }

    /// Replaces each atom's group with its type.
    pub fn into_types(self, declared: Vec<TypeInfo>, atoms: &mut [Atom], remarks: &mut Vec<String>) -> Vec<TypeInfo> {
        let (types, indices) = match self.0.iter().map(|group| group.key.index).collect::<Option<Vec<_>>>() {
            Some(indices) => (self.numbered(declared, &indices, remarks), indices),
            None => self.named(remarks),
        };
        for atom in atoms {
            atom.kind = indices[atom.kind as usize] as u32;
        }
        types
    }

    /// The masses of the rows overrule those of the comment line, which other programs copy without updating it.
    fn numbered(&self, mut types: Vec<TypeInfo>, indices: &[usize], remarks: &mut Vec<String>) -> Vec<TypeInfo> {
        let count = indices.iter().map(|index| index + 1).max().unwrap_or(0);
        if count > types.len().max(indices.len()) {
            remarks
                .push(format!("numbers are taken as types, not elements, so some of the {count} types have no atoms"));
        }
        types.resize(count.max(types.len()), TypeInfo::default());
        for (group, &index) in self.0.iter().zip(indices) {
            let TypeInfo { name, mass } = &mut types[index];
            *name = group.name().filter(|name| name != NO_ELEMENT).or(name.take());
            *mass = group.key.mass.or(*mass);
        }
        types
    }

    /// Ordered by name and then by mass, so that the order of the rows makes no difference.
    fn named(&self, remarks: &mut Vec<String>) -> (Vec<TypeInfo>, Vec<usize>) {
        let mut order: Vec<_> = self.0.iter().enumerate().collect();
        // The bits of positive floats are in their order.
        order.sort_by_key(|(_, group)| (&group.key.name, group.key.mass.map(f64::to_bits)));
        let (mut types, mut indices, mut listed) = (Vec::new(), vec![0; order.len()], Vec::new());
        for (index, &(at, group)) in order.iter().enumerate() {
            let TypeKey { name, mass, .. } = &group.key;
            let shown = name.as_ref().map_or("an atom".into(), |name| quote(name));
            let of_mass = mass.map(|mass| format!(" of mass {mass:?}")).unwrap_or_default();
            listed.push(format!("{shown}{of_mass} is type {}", index + 1));
            types.push(TypeInfo { name: group.name(), mass: *mass });
            indices[at] = index;
        }
        if types.len() > 1 {
            remarks.push(listed.join(", "));
        }
        (types, indices)
    }
}

/// The types that the writer lists in the comment line.
pub(super) fn declared(comment: &Comment) -> Parsed<Vec<TypeInfo>> {
    let masses = comment.items("type_masses").unwrap_or_default();
    if masses.len() > MAX_TYPES {
        return Err(format!("`type_masses` has {} types; give at most {MAX_TYPES}", masses.len()));
    }
    let described = |word| Ok(TypeInfo { name: None, mass: Some(mass(word)?) });
    let mut types = masses.into_iter().map(described).collect::<Parsed<Vec<_>>>()?;
    // An item without a number is not of our writing, and says nothing certain.
    for item in comment.items("type_names").unwrap_or_default() {
        let Some(colon) = memchr::memchr(b':', item) else { continue };
        let index = kind(&item[..colon])?;
        types.resize(types.len().max(index + 1), TypeInfo::default());
        types[index].name = unescape(&item[colon + 1..]);
    }
    Ok(types)
}

/// The pair coefficients that the writer lists in the comment line, for a frame of so many `types`.
pub(super) fn coefficients(comment: &Comment, types: usize) -> Parsed<Vec<Coefficient>> {
    let parse = |item: &[u8]| match item.split(|&byte| byte == b':').collect::<Vec<_>>()[..] {
        [a, b, ref values @ ..] if (2..=3).contains(&values.len()) && kind(a)?.max(kind(b)?) < types => {
            Coefficient::parse([kind(a)?, kind(b)?], 0, values)
        }
        _ => Err(format!("{} is not `type:type:epsilon:sigma` for types up to {types}; correct it", quote(item))),
    };
    let mut all = comment.items("lj_pairs").unwrap_or_default().into_iter().map(parse).collect::<Parsed<Vec<_>>>()?;
    all.sort_by_key(|coefficient| coefficient.types);
    match all.windows(2).find(|pair| pair[0].types == pair[1].types) {
        Some(pair) => Err(format!("types {:?} come twice; remove one", pair[0].types.map(|index| index + 1))),
        None => Ok(all),
    }
}
