//! The job's `[output]` table.

use oxsolve_solvers::md::files;

use crate::app::{Form, Grid};
use crate::error::Refusal;
use crate::fields::Format;
use crate::job::{Entry, Key, NamedFile, Value};

/// The keys of the table.
pub const KEYS: &[Key] = &[
    Key::value("file"),
    Key::value("image"),
    Key::value("history"),
    Key::value_or_table("slice", &[Key::value("axis"), Key::value("index")]),
];

/// The files that a job asks for.
#[derive(Debug, Default)]
pub struct Request {
    pub field: Option<(NamedFile, Format)>,
    /// In place of a field.
    pub atoms: Option<(NamedFile, files::Format)>,
    /// With the plane to draw, if the field is 3-D.
    pub image: Option<(NamedFile, Option<Slice>)>,
    pub history: Option<NamedFile>,
    /// From the command line.
    pub trace: Option<NamedFile>,
}

/// The plane of a 3-D field on which `axis` has `index`.
#[derive(Clone, Copy, Debug)]
pub struct Slice {
    pub axis: usize,
    pub index: usize,
}

impl Request {
    /// The file for the solution, of either kind.
    pub fn solution(&self) -> Option<&NamedFile> {
        self.field.as_ref().map(|(file, _)| file).or(self.atoms.as_ref().map(|(file, _)| file))
    }

    /// Reads the table of a job whose solution is `grid`.
    pub fn read(table: &Entry, grid: &Grid) -> Result<Self, Refusal> {
        let (form, shape) = (grid.form, &grid.shape[..]);
        let (mut field, mut atoms) = (None, None);
        match (table.optional("file", Entry::file)?, form) {
            (None, _) => {}
            (Some(file), Form::Atoms) => {
                let unknown =
                    || file.refuse("unknown format; end the name with .data, .extxyz, .xyz, .dump or .lammpstrj");
                atoms = Some((file.clone(), files::Format::of(&file.path).ok_or_else(unknown)?));
            }
            (Some(file), Form::Vectors) => field = Some((file.clone(), Format::of_vectors(&file)?)),
            (Some(file), _) => field = Some((file.clone(), Format::of(&file)?)),
        }
        if let Some(entry) = ["image", "history"].iter().find_map(|key| table.get(key)).filter(|_| form == Form::Stream)
        {
            return Err(entry.place.refuse("this app writes only output.file; remove this"));
        }
        let image = table.optional("image", |entry| file_ending(entry, "png"))?;
        let slice = match (table.get("slice"), shape.len()) {
            (Some(slice), _) if image.is_none() => {
                let fault = "there is no image to slice; name one in output.image, or remove this";
                return Err(slice.place.refuse(fault));
            }
            (Some(slice), _) if form != Form::Field => {
                return Err(slice.place.refuse("the image is a plot, with no planes; remove this"));
            }
            (Some(slice), 3) => Some(Slice::read(slice, shape)?),
            (Some(slice), _) => {
                return Err(slice.place.refuse("a 2-D field is drawn whole; remove this"));
            }
            (None, 3) => Some(Slice::middle(0, shape)),
            (None, _) => None,
        };
        Ok(Self {
            field,
            atoms,
            image: image.map(|image| (image, slice)),
            history: table.optional("history", |entry| file_ending(entry, "csv"))?,
            trace: None,
        })
    }
}

impl Slice {
    fn middle(axis: usize, shape: &[usize]) -> Self {
        let index = shape[axis] / 2;
        Self { axis, index }
    }

    fn read(entry: &Entry, shape: &[usize]) -> Result<Self, Refusal> {
        let (axis, index) = match entry.value {
            Value::Table(_) => (entry.get("axis"), entry.get("index")),
            Value::Integer(_) | Value::Float(_) => (None, Some(entry)),
            _ => return Err(entry.expected("an index, or a table like { axis = 1, index = 20 }")),
        };
        let axis = axis.map_or(Ok(0), |axis| axis.count(0..=2))?;
        let Some(index) = index else {
            return Ok(Self::middle(axis, shape));
        };
        let index = index.count(0..=shape[axis] - 1)?;
        Ok(Self { axis, index })
    }
}

fn file_ending(entry: &Entry, extension: &str) -> Result<NamedFile, Refusal> {
    let file = entry.file()?;
    if file.extension() != extension {
        return Err(file.refuse(format_args!("unknown format; end the name with .{extension}")));
    }
    Ok(file)
}
