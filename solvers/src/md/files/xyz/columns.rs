//! What the columns of a frame stand for, and the atom in a row.

use super::cell::logical;
use super::species::TypeKey;
use crate::md::Atom;
use crate::md::files::elements::symbol_of;
use crate::md::files::fields::{check_uncharged, id, image, is_number, kind, mass, natural, vector};
use crate::text::{Parsed, quote, words};

const PLAIN: &[u8] = b"species:S:1:pos:R:3";
/// More than any line has room for.
const MOST_COLUMNS: u64 = 1 << 20;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Role {
    Position,
    Velocity,
    Momentum,
    Image,
    Id,
    TypeNumber,
    TypeName,
    Species,
    AtomicNumber,
    Mass,
    Charge,
    Mobility,
    /// A result, which is computed anew.
    Force,
    Unused,
}

impl Role {
    fn of(name: &[u8], is_text: bool) -> Self {
        match &name.to_ascii_lowercase()[..] {
            b"pos" | b"position" | b"positions" => Self::Position,
            b"velo" | b"vel" | b"velocity" | b"velocities" => Self::Velocity,
            b"momenta" | b"momentum" => Self::Momentum,
            b"image" | b"images" => Self::Image,
            b"id" | b"ids" => Self::Id,
            b"type" | b"types" if is_text => Self::TypeName,
            b"type" | b"types" => Self::TypeNumber,
            b"species" | b"element" | b"symbol" | b"symbols" => Self::Species,
            b"z" | b"numbers" if name != b"z" => Self::AtomicNumber,
            b"mass" | b"masses" => Self::Mass,
            b"q" | b"charge" | b"charges" | b"initial_charges" => Self::Charge,
            b"move_mask" => Self::Mobility,
            b"force" | b"forces" => Self::Force,
            _ => Self::Unused,
        }
    }

    fn widths(self) -> Option<&'static [usize]> {
        match self {
            Self::Position | Self::Velocity | Self::Momentum | Self::Image => Some(&[3]),
            Self::Mobility => Some(&[1, 3]),
            Self::Force | Self::Unused => None,
            _ => Some(&[1]),
        }
    }
}

struct Property {
    name: Vec<u8>,
    role: Role,
    width: usize,
}

pub(super) struct Columns {
    properties: Vec<Property>,
    /// The words in a row. Without `Properties`, the first row decides.
    count: Option<usize>,
    /// The columns of a plain file that follow the position.
    unnamed: usize,
}

impl Columns {
    pub fn new(declared: Option<&[u8]>) -> Parsed<Self> {
        let fields: Vec<_> = declared.unwrap_or(PLAIN).split(|&byte| byte == b':').collect();
        let mut columns = Self { properties: Vec::new(), count: None, unnamed: 0 };
        for triple in fields.chunks(3) {
            let (name, is_text, width) = match (triple, triple.get(2).map(|width| natural(width))) {
                (&[name, &[letter], _], Some(Ok(width @ 1..MOST_COLUMNS))) if b"SRILsril".contains(&letter) => {
                    (name, letter.eq_ignore_ascii_case(&b'S'), width as usize)
                }
                _ => {
                    let found = quote(&triple.join(&b':'));
                    return Err(format!("`Properties` has {found}; give a name, a type and a width, as in `pos:R:3`"));
                }
            };
            let role = Role::of(name, is_text);
            if let Some(widths) = role.widths() {
                if !widths.contains(&width) {
                    return Err(format!("`Properties` gives {} {width} columns; give it {}", quote(name), widths[0]));
                } else if role != Role::Charge && columns.has(role) {
                    return Err(format!("in `Properties`, {} repeats an earlier column; remove one", quote(name)));
                }
            }
            columns.properties.push(Property { name: name.to_vec(), role, width });
        }
        if !columns.has(Role::Position) {
            return Err("`Properties` names no positions; add `pos:R:3`".into());
        }
        // ASE updates the momenta, and carries any other velocities along unchanged.
        columns.prefer(Role::Momentum, Role::Velocity);
        columns.prefer(Role::TypeName, Role::Species);
        columns.prefer(Role::TypeName, Role::AtomicNumber);
        columns.prefer(Role::Species, Role::AtomicNumber);
        columns.count = declared.map(|_| columns.properties.iter().map(|property| property.width).sum());
        Ok(columns)
    }

    pub fn has(&self, role: Role) -> bool {
        self.properties.iter().any(|property| property.role == role)
    }

    fn prefer(&mut self, better: Role, worse: Role) {
        if self.has(better)
            && let Some(property) = self.properties.iter_mut().find(|property| property.role == worse)
        {
            property.role = Role::Unused;
        }
    }

    /// Names the columns that were passed over.
    pub fn remark(&self) -> Option<String> {
        if self.unnamed > 0 {
            return Some("the columns after the position are ignored; name them in `Properties` to use them".into());
        }
        let unused = self.properties.iter().filter(|property| property.role == Role::Unused);
        let names: Vec<_> = unused.map(|property| quote(&property.name)).collect();
        (!names.is_empty()).then(|| format!("these columns are ignored: {}", names.join(", ")))
    }

    /// The atom in row `place`, with any momentum in place of its velocity, and what decides its type.
    pub fn parse<'a>(&mut self, row: &'a [u8], place: u64) -> Parsed<(Atom, TypeKey<'a>)> {
        let words = words(row).take_while(|word| word[0] != b'#');
        let expected = *self.count.get_or_insert_with(|| {
            self.unnamed = words.clone().count().saturating_sub(4);
            4 + self.unnamed
        });
        let miscount = || {
            let found = words.clone().count();
            format!("expected {expected} columns, found {found}; correct the row or `Properties`, with spaces between")
        };
        let (mut atom, mut key, mut rest) = (Atom { id: place, ..Atom::default() }, TypeKey::default(), words.clone());
        for property in &self.properties {
            let mut values: [&[u8]; 3] = [&[]; 3];
            for at in 0..property.width {
                values[at.min(2)] = rest.next().ok_or_else(miscount)?;
            }
            let value = values[0];
            match property.role {
                Role::Position => atom.position = vector(&values)?,
                Role::Velocity | Role::Momentum => atom.velocity = vector(&values)?,
                Role::Image => atom.image = image(&values)?,
                Role::Id => atom.id = id(value)?,
                Role::TypeNumber => key.index = Some(kind(value)?),
                // A `type` column overrules this, wherever it stands.
                Role::TypeName | Role::Species if is_number(value) => {
                    key.index = if self.has(Role::TypeNumber) { key.index } else { Some(kind(value)?) };
                }
                Role::TypeName | Role::Species => key.name = Some(value.into()),
                Role::AtomicNumber => {
                    let symbol = symbol_of(natural(value)?);
                    let symbol = symbol.ok_or_else(|| format!("{} is no atomic number; correct it", quote(value)))?;
                    key.name = Some(symbol.as_bytes().into());
                }
                Role::Mass => key.mass = Some(mass(value)?),
                Role::Charge => check_uncharged(value)?,
                Role::Mobility => values[..property.width].iter().try_for_each(|flag| check_free(flag))?,
                Role::Force | Role::Unused => {}
            }
        }
        if rest.count() == self.unnamed { Ok((atom, key)) } else { Err(miscount()) }
    }
}

fn check_free(flag: &[u8]) -> Parsed<()> {
    if logical(flag)? {
        return Ok(());
    }
    Err("`move_mask` fixes this atom, and that is not read; remove the column, and freeze the atom with a group".into())
}
