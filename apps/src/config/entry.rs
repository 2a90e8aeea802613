//! A value of a job, with the place it came from, and its conversions to checked types.

use std::fmt::{self, Display};
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};

use crate::util::{Origin, Place, Refusal, words};

/// A file that the job names.
#[derive(Clone, Debug)]
pub struct NamedFile {
    /// Relative to the working directory.
    pub path: PathBuf,
    pub place: Place,
}

impl NamedFile {
    /// The extension in lower case, or nothing.
    pub fn extension(&self) -> String {
        let extension = self.path.extension().unwrap_or_default();
        extension.to_string_lossy().to_lowercase()
    }

    /// Blames this file, and the key that names it, for `problem`.
    pub fn refuse(&self, problem: impl Display) -> Refusal {
        self.place.refuse(format_args!("{}: {problem}", self.path.display()))
    }
}

/// A TOML value.
#[derive(Clone, Debug)]
pub enum Value {
    Text(String),
    Integer(i128),
    Float(f64),
    Bool(bool),
    /// As it was written.
    Date(String),
    List(Vec<Entry>),
    Table(Vec<(String, Entry)>),
}

impl Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Value::Text(text) => write!(f, "the text \"{}\"", words::excerpt(text)),
            Value::Integer(integer) => write!(f, "{integer}"),
            Value::Float(float) => f.write_str(&words::number(*float)),
            Value::Bool(flag) => write!(f, "{flag}"),
            Value::Date(_) => f.write_str("a date or time"),
            Value::List(items) => write!(f, "a list of {}", items.len()),
            Value::Table(_) => f.write_str("a table"),
        }
    }
}

/// A value and its place.
#[derive(Clone, Debug)]
pub struct Entry {
    pub place: Place,
    pub value: Value,
}

impl Entry {
    /// Refuses this value for not being `wanted`.
    pub fn expected(&self, wanted: impl Display) -> Refusal {
        let quoted_literal =
            self.text().is_some_and(|text| text.trim().parse::<f64>().is_ok() || text.parse::<bool>().is_ok());
        let hint = if quoted_literal { "; quotes make it text" } else { "" };
        self.place.refuse(format_args!("expected {wanted}, but found {}{hint}", self.value))
    }

    /// The whole value as text, without its places.
    pub fn spelled_out(&self) -> String {
        match &self.value {
            Value::List(items) => format!("[{}]", Vec::from_iter(items.iter().map(Self::spelled_out)).join(", ")),
            Value::Table(entries) => {
                let pairs = entries.iter().map(|(key, entry)| format!("{key:?} = {}", entry.spelled_out()));
                format!("{{{}}}", Vec::from_iter(pairs).join(", "))
            }
            plain => format!("{plain:?}"),
        }
    }

    /// The value of `name`, if this is a table that has it.
    pub fn get(&self, name: &str) -> Option<&Entry> {
        let Value::Table(entries) = &self.value else { return None };
        entries.iter().find(|(key, _)| key == name).map(|(_, entry)| entry)
    }

    /// Refuses this table for not having `name`.
    pub fn missing(&self, name: &str, cure: impl Display) -> Refusal {
        let place = self.place.child(name, self.place.origin.clone());
        place.refuse(format_args!("missing; {cure}"))
    }

    /// The text, if this is a string.
    pub fn text(&self) -> Option<&str> {
        match &self.value {
            Value::Text(text) => Some(text),
            _ => None,
        }
    }

    /// Whether this is the string `name`, in any letter case.
    pub fn is_name(&self, name: &str) -> bool {
        self.text().is_some_and(|text| text.trim().eq_ignore_ascii_case(name))
    }

    /// The meaning of one of `names`, in any letter case.
    pub fn one_of<T: Clone>(&self, names: &[(&str, T)]) -> Result<T, Refusal> {
        if let Some((_, meaning)) = names.iter().find(|(name, _)| self.is_name(name)) {
            return Ok(meaning.clone());
        }
        let names = names.iter().map(|&(name, _)| name);
        let choices = words::list(names.clone().map(|name| format!("\"{name}\"")), "or");
        Err(self.unknown_name(choices, names))
    }

    /// Refuses this value for not being `wanted`, and suggests the nearest of `names`.
    pub fn unknown_name<'a>(&self, wanted: impl Display, names: impl IntoIterator<Item = &'a str>) -> Refusal {
        let refusal = self.expected(wanted);
        match self.text().and_then(|text| words::closest(text, names)) {
            Some(name) => Refusal(format!("{refusal}; did you mean \"{name}\"?")),
            None => refusal,
        }
    }

    /// `true` or `false`.
    pub fn flag(&self) -> Result<bool, Refusal> {
        match self.value {
            Value::Bool(flag) => Ok(flag),
            _ => Err(self.expected("true or false")),
        }
    }

    /// A finite number that passes `test`, which `wanted` describes.
    pub fn number_where(&self, wanted: impl Display, test: impl FnOnce(f64) -> bool) -> Result<f64, Refusal> {
        let number = match self.value {
            Value::Integer(integer) => Some(integer as f64),
            Value::Float(float) => Some(float),
            _ => None,
        };
        number.filter(|&number| number.is_finite() && test(number)).ok_or_else(|| self.expected(wanted))
    }

    /// A whole number in `range`, which may be written as a float such as `1e5`.
    pub fn count(&self, range: RangeInclusive<usize>) -> Result<usize, Refusal> {
        let whole = match self.value {
            Value::Integer(integer) => Some(integer),
            Value::Float(float) if float.fract() == 0.0 => Some(float as i128),
            _ => None,
        };
        let (least, most) = (*range.start(), *range.end());
        let too_large = whole.is_some_and(|whole| whole > most as i128);
        whole.and_then(|whole| usize::try_from(whole).ok()).filter(|count| range.contains(count)).ok_or_else(|| {
            if too_large || most < u32::MAX as usize {
                self.expected(format_args!("a whole number from {least} to {most}"))
            } else {
                self.expected(format_args!("a whole number of at least {least}"))
            }
        })
    }

    /// The items of a list whose length is in `lengths`, which `wanted` describes.
    pub fn list(&self, lengths: RangeInclusive<usize>, wanted: impl Display) -> Result<&[Entry], Refusal> {
        match &self.value {
            Value::List(items) if lengths.contains(&items.len()) => Ok(items),
            _ => Err(self.expected(wanted)),
        }
    }

    /// A file name, taken relative to the job's file unless it came from the command line.
    pub fn file(&self) -> Result<NamedFile, Refusal> {
        let name = self.text().filter(|name| !name.trim().is_empty());
        let name = name.ok_or_else(|| self.expected("a file name in quotes"))?;
        if name.contains(char::REPLACEMENT_CHARACTER) {
            return Err(self.place.refuse("the name is not valid text; save the job as UTF-8"));
        }
        if name.contains(char::is_control) {
            return Err(self.place.refuse(
                "the name holds a control character; a backslash in double quotes starts an \
                 escape, so separate folders with /",
            ));
        }
        let folder = match &self.place.origin {
            Origin::File { path, .. } => path.parent(),
            Origin::Flag(_) => None,
        };
        Ok(NamedFile { path: folder.unwrap_or(Path::new("")).join(name), place: self.place.clone() })
    }
}
