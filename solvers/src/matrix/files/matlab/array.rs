//! One array of a MAT-file: its description, and its values or fields.

use super::stream::{MatFile, Stream};
use crate::matrix::files::binary::{Compressed, Form, Opened, read_dense};
use crate::matrix::files::element::Element;
use crate::matrix::files::layout::COMPLEX;
use crate::matrix::files::raw::{damaged, index, natural};
use crate::text::{Parsed, quote};

const IS_COMPLEX: u64 = 0x800;
const IS_LOGICAL: u64 = 0x200;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Class {
    Dense,
    Sparse,
    Struct,
    Other,
}

/// An array whose description has been read.
pub(super) struct Array {
    pub name: String,
    pub class: Class,
    /// If it has two axes.
    pub shape: Option<[u64; 2]>,
    flags: u64,
    stream: Stream,
}

impl Array {
    /// The variable that starts `at` a byte of the file, and where the next one starts.
    pub fn at(file: &MatFile, at: u64) -> Parsed<(Self, u64)> {
        let (stream, end) = Stream::of_variable(file, at)?;
        Ok((Self::describe(stream)?, end))
    }

    fn describe(mut stream: Stream) -> Parsed<Self> {
        let [flags, _] = stream.description()?[..] else { return Err(damaged("an array has no flags")) };
        let class = match flags & 0xff {
            2 => Class::Struct,
            5 => Class::Sparse,
            6..=15 => Class::Dense,
            // Some of the others, such as strings and tables, have no shape.
            1..=18 => return Ok(Self { name: String::new(), class: Class::Other, shape: None, flags, stream }),
            other => return Err(damaged(format!("an array has the unknown class {other}"))),
        };
        let shape = stream.description()?[..].try_into().ok();
        Ok(Self { name: text(&stream.description()?), class, shape, flags, stream })
    }

    /// Reads the names of a struct's fields.
    pub fn fields(&mut self) -> Parsed<Vec<String>> {
        let [width @ 1..=u64::MAX] = self.stream.description()?[..] else {
            return Err(damaged("a struct has no field names"));
        };
        Ok(self.stream.description()?.chunks(width as usize).map(text).collect())
    }

    /// A field of a struct with one element.
    pub fn field(mut self, name: &str) -> Parsed<Self> {
        self.stream.check_size(0)?;
        for _ in self.fields()?.iter().take_while(|&field| field != name) {
            self.stream.tag()?;
        }
        let name = format!("{}.{name}", self.name);
        if !self.stream.enter()? {
            return Err(not_numbers(&name));
        }
        Ok(Self { name, ..Self::describe(self.stream)? })
    }

    pub fn open(self) -> Parsed<Opened> {
        let Self { name, class, shape, flags, mut stream } = self;
        let (Class::Dense | Class::Sparse, Some(shape)) = (class, shape) else { return Err(not_numbers(&name)) };
        if flags & IS_COMPLEX != 0 {
            return Err(COMPLEX.into());
        }
        let first = stream.tag()?;
        let count = stream.numbers(first)?.count;
        if class == Class::Dense {
            if shape[0].checked_mul(shape[1]) != Some(count) {
                return Err(damaged(format!("it has {count} values for {} x {}", shape[0], shape[1])));
            }
            return Opened::new(shape, count, Form::Columns, move |take| {
                read_dense(stream.numbers(first)?, shape, Form::Columns, take)?;
                stream.finish()
            });
        }
        Opened::new(shape, count, Form::Sparse, move |take| {
            // Spare room after the last column may hold anything. A wrong index that is in use stays out of range.
            let rows = stream.numbers(first)?.collect(|row| Ok(index(row).unwrap_or(u32::MAX)))?;
            let tag = stream.tag()?;
            let pattern = Compressed::new(shape[1], stream.numbers(tag)?.collect(natural)?, rows)?;
            let tag = stream.tag()?;
            let mut values = stream.numbers(tag)?;
            // MATLAB writes a byte for each logical value, even under the tag of doubles.
            if flags & IS_LOGICAL != 0 && [count, pattern.entries()].contains(&tag.bytes) {
                (values.element, values.count) = (Element::new("b1", false).expect("it is known"), tag.bytes);
            }
            pattern.read(values, false, take)?;
            stream.finish()
        })
    }
}

/// A name, which zeros may pad.
fn text(codes: &[u64]) -> String {
    codes.iter().take_while(|&&code| code != 0).map(|&code| char::from(code as u8)).collect()
}

fn not_numbers(name: &str) -> String {
    format!("{} is not a matrix of numbers; save one under that name", quote(name.as_bytes()))
}
