//! The keys that a job may hold. Anything else is refused, with a guess at what was meant.

use super::entry::{Entry, Value};
use crate::error::Refusal;
use crate::words;

/// A key of a table.
#[derive(Clone, Copy, Debug)]
pub struct Key {
    pub name: &'static str,
    kind: Kind,
}

#[derive(Clone, Copy, Debug)]
enum Kind {
    /// A value, and the keys of its table form if it has one.
    Value(&'static [Key]),
    Table(&'static [Key]),
    Tables(&'static [Key]),
}

impl Key {
    /// A key that holds a plain value or a list.
    pub const fn value(name: &'static str) -> Self {
        Self::value_or_table(name, &[])
    }

    /// A key that holds a plain value or a table of `keys`.
    pub const fn value_or_table(name: &'static str, keys: &'static [Key]) -> Self {
        let kind = Kind::Value(keys);
        Self { name, kind }
    }

    /// A table of `keys`.
    pub const fn table(name: &'static str, keys: &'static [Key]) -> Self {
        let kind = Kind::Table(keys);
        Self { name, kind }
    }

    /// A list of tables of `keys`.
    pub const fn tables(name: &'static str, keys: &'static [Key]) -> Self {
        let kind = Kind::Tables(keys);
        Self { name, kind }
    }
}

/// Refuses the first key under `root` that `schema` does not allow.
pub fn check(root: &Entry, schema: &[Key]) -> Result<(), Refusal> {
    check_table(root, schema, schema)
}

fn check_table(table: &Entry, keys: &[Key], schema: &[Key]) -> Result<(), Refusal> {
    let Value::Table(entries) = &table.value else {
        return Err(table.expected(format_args!("a table, headed [{}]", table.place.key)));
    };
    for (name, entry) in entries {
        let is_table = matches!(entry.value, Value::Table(_));
        let Some(key) = keys.iter().find(|key| key.name == name) else {
            let noun = if is_table { "table" } else { "key" };
            let cure = suggest(name, keys, schema);
            return Err(entry.place.refuse(format_args!("unknown {noun}; {cure}")));
        };
        match key.kind {
            Kind::Tables(inner) => {
                let wanted = format_args!("a list of tables, or some that are each headed [[{}]]", entry.place.key);
                entry.list(0..=usize::MAX, wanted)?.iter().try_for_each(|item| check_table(item, inner, schema))?;
            }
            // The code that reads the value knows best what to say about its type.
            Kind::Value(inner) if inner.is_empty() || !is_table => {}
            Kind::Value(inner) | Kind::Table(inner) => check_table(entry, inner, schema)?,
        }
    }
    Ok(())
}

fn suggest(name: &str, siblings: &[Key], schema: &[Key]) -> String {
    let mut everywhere = Vec::new();
    list_keys(schema, "", &mut everywhere);
    let homes = |name: &str| {
        let homes = everywhere.iter().filter(|&&(_, known)| known == name);
        let homes = homes.map(|(table, _)| match table.as_str() {
            "" => "at the top, before any [table]".to_owned(),
            table => format!("under [{table}]"),
        });
        words::list(homes, "or")
    };

    let exact_homes = homes(name);
    if !exact_homes.is_empty() {
        return format!("`{name}` belongs {exact_homes}");
    }
    if let Some(near) = words::closest(name, siblings.iter().map(|key| key.name)) {
        return format!("did you mean `{near}`?");
    }
    if let Some(near) = words::closest(name, everywhere.iter().map(|&(_, known)| known)) {
        return format!("did you mean `{near}`, {}?", homes(near));
    }
    format!("the keys here are {}", words::list(siblings.iter().map(|key| key.name), "and"))
}

/// Collects the table and name of every key.
fn list_keys(keys: &[Key], table: &str, found: &mut Vec<(String, &'static str)>) {
    for key in keys {
        found.push((table.to_owned(), key.name));
        if let Kind::Table(inner) = key.kind {
            let path = format!("{table}.{}", key.name);
            list_keys(inner, path.trim_start_matches('.'), found);
        }
    }
}
