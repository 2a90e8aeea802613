//! XYZ and extended XYZ: frames of a count, a comment line and a row for each atom.

mod cell;
mod columns;
mod comment;
mod ranges;
mod species;

pub(super) use ranges::Place;

use super::contents::{TypeInfo, in_dimension, truncation_named, unclosed, units_named};
use super::fields::{miscount, natural, real};
use super::{Contents, Options};
use crate::md::{Atom, Configuration, Truncation, Units};
use crate::text::{Line, Parsed, Source, agreed, on_line, quote, reserve, words};
use cell::Cell;
use columns::{Columns, Role};
use comment::Comment;
use oxsolve_kernels::comm::Communicator;
use species::Groups;

/// A femtosecond in ASE's unit of time, Å √(amu/eV): its `units.fs`.
const ASE_FEMTOSECOND: f64 = 0.098_226_947_884_640_63;

/// The number on the first line of a frame.
pub(super) fn atom_count(line: &[u8]) -> Parsed<u64> {
    let mut words = words(line).take_while(|word| word[0] != b'#');
    match (words.next().map(natural), words.next()) {
        (Some(Ok(count)), None) => Ok(count),
        _ => Err(format!("a frame must start with its number of atoms alone, not with {}", quote(line))),
    }
}

pub(super) fn no_such_frame(wanted: impl std::fmt::Display, frames: u64) -> String {
    match frames {
        0 => "the file is blank; export it again".into(),
        _ => format!("`frame` is {wanted}, but the frames are 0 to {}; set `frame` to one of them", frames - 1),
    }
}

pub(super) fn count_frames(source: &mut Source) -> Parsed<u64> {
    let mut frames = 0;
    while let Some(head) = Head::next(source, frames)? {
        head.skip(source).map_err(|problem| match frames {
            0 => problem,
            _ => format!("{problem}, or set `frame` to {}, the last whole one", frames - 1),
        })?;
        frames += 1;
    }
    Ok(frames)
}

/// Passes over the frames before this one.
pub(super) fn skip_frames(source: &mut Source, frame: u64) -> Parsed<()> {
    (0..frame)
        .try_for_each(|passed| Head::next(source, passed)?.ok_or_else(|| no_such_frame(frame, passed))?.skip(source))
}

fn remark_on_frames(frame: u64, has_more: bool, options: &Options) -> Option<String> {
    match options.frame {
        None if has_more => Some("the file has more frames, and the first is used; `frame` chooses".into()),
        Some(..0) if frame > 0 || has_more => Some(format!("frame {frame} is used, counting from 0")),
        _ => None,
    }
}

fn is_blank_or_comment(line: &[u8]) -> bool {
    matches!(line.trim_ascii_start(), [] | [b'#', ..])
}

/// The first line of a frame.
#[derive(Clone, Copy)]
struct Head {
    line: u64,
    atoms: u64,
}

impl Head {
    fn next(source: &mut Source, passed: u64) -> Parsed<Option<Self>> {
        let Some((line, text)) = source.line_unless(is_blank_or_comment)? else { return Ok(None) };
        let cure = if passed == 0 { "add that line" } else { "check the count of the frame before" };
        let atoms = atom_count(&text).map_err(|problem| on_line(line, format!("{problem}; {cure}")))?;
        Ok(Some(Self { line, atoms }))
    }

    fn skip(&self, source: &mut Source) -> Parsed<()> {
        source.line()?;
        self.for_each_row(source, |_, _| Ok(()))
    }

    /// `take` gets each with its place, from 0.
    fn for_each_row(&self, source: &mut Source, mut take: impl FnMut(&Line, u64) -> Parsed<()>) -> Parsed<()> {
        let mut found = 0;
        while found < self.atoms {
            match source.line()? {
                Some(line) if is_blank_or_comment(line.text) => {}
                // A lone number starts the next frame.
                Some(line) if !line.text.trim_ascii().iter().all(u8::is_ascii_digit) => {
                    take(&line, found).map_err(|problem| on_line(line.number, problem))?;
                    found += 1;
                }
                _ => return Err(on_line(self.line, miscount("atoms", self.atoms, found))),
            }
        }
        Ok(())
    }
}

/// One frame, with this rank's share of its rows.
pub(super) struct Reader {
    head: Head,
    comment: Comment,
    cell: Cell,
    columns: Columns,
    declared: Vec<TypeInfo>,
    units: Option<Units>,
    cutoff: Option<f64>,
    /// With whether it has a tail correction.
    truncation: (Truncation, bool),
    /// Their kinds index the `groups`.
    atoms: Vec<Atom>,
    groups: Groups,
    remarks: Vec<String>,
    on_frames: Option<String>,
}

impl Reader {
    /// Reads the comment line.
    fn new(source: &mut Source, head: Head, options: &Options) -> Parsed<Self> {
        if head.atoms == 0 {
            return Err(on_line(head.line, "the frame has 0 atoms; give one that has some"));
        }
        let of_line = |text| {
            let comment = Comment::new(text)?;
            if comment.get("has_bonds").is_some() {
                return Err("its run had bonds or angles, which XYZ cannot hold; start from a data file".into());
            }
            Ok(Self {
                head,
                cell: Cell::new(&comment, options.lengths)?,
                columns: Columns::new(comment.get("Properties"))?,
                declared: species::declared(&comment)?,
                units: comment.get("units").map_or(Ok(None), units_named)?,
                cutoff: comment.get("lj_cutoff").map(real).transpose()?,
                truncation: truncation_named(comment.get("lj_truncation"))?,
                comment,
                atoms: vec![],
                groups: Groups::default(),
                remarks: vec![],
                on_frames: None,
            })
        };
        of_line(source.line()?.map_or(&[], |line| line.text)).map_err(|problem: String| on_line(head.line + 1, problem))
    }

    /// Reads every line up to the end of a `frame`, and keeps this rank's share of its rows. It sends no message.
    pub fn of_all(source: &mut Source, frame: u64, options: &Options, ranks: &dyn Communicator) -> Parsed<Self> {
        skip_frames(source, frame)?;
        let head = Head::next(source, frame)?.ok_or_else(|| no_such_frame(frame, frame))?;
        let (mut reader, kept) = (Self::new(source, head, options)?, ranks.share_of(head.atoms as usize));
        head.for_each_row(source, |line, place| {
            reader.remarks.extend((!line.closed).then(|| unclosed(line.number)));
            reader.take(line, place, kept.contains(&(place as usize)))
        })?;
        // This also catches a count that is too small.
        reader.on_frames = remark_on_frames(frame, Head::next(source, frame + 1)?.is_some(), options);
        Ok(reader)
    }

    /// The row at this `place`, from 0.
    fn take(&mut self, line: &Line, place: u64, is_kept: bool) -> Parsed<()> {
        let (mut atom, key) = self.columns.parse(line.text, place + 1)?;
        atom.kind = self.groups.join(key, line.number)?;
        if is_kept {
            reserve(&mut self.atoms, 1, self.head.atoms)?;
            self.atoms.push(atom);
        }
        Ok(())
    }

    /// Every rank calls it, and all fail together.
    pub fn finish(self, options: &Options, ranks: &dyn Communicator) -> Parsed<Contents> {
        let Self { head, comment, cell, columns, declared, units, cutoff, mut atoms, groups, mut remarks, .. } = self;
        let (in_comment, (truncation, has_tail)) = (|problem| on_line(head.line + 1, problem), self.truncation);
        let bounds = cell.bounds(&mut atoms, &mut remarks, ranks)?;
        let bounds = in_dimension(bounds, comment.get("dimension")).map_err(in_comment)?;
        let are_numbered = groups.are_numbered();
        groups.check_names(&declared)?;
        let types = groups.into_types(declared, &mut atoms, &mut remarks);
        // A program that dropped the `type` column has left the numbers in `lj_pairs` without a meaning.
        let coefficients = if are_numbered { species::coefficients(&comment, types.len()) } else { Ok(vec![]) };
        let coefficients = coefficients.map_err(|problem| in_comment(format!("in `lj_pairs`, {problem}")))?;
        let mut contents = Contents::new(bounds, types, atoms, (units, options.units), ranks)?;
        remarks.extend(columns.remark());
        let has_momenta = columns.has(Role::Momentum);
        if has_momenta {
            agreed(ranks, momenta_to_velocities(&mut contents.configuration, contents.units))?;
            if !contents.has_masses {
                remarks.push("the file has momenta but no masses, so each is taken as 1 unless `masses` is set".into());
            }
        }
        remarks.extend(self.on_frames);
        contents.lacks_potential = comment.get("potential") == Some(b"other");
        let has_velocities = has_momenta || columns.has(Role::Velocity);
        Ok(Contents { coefficients, cutoff, truncation, has_tail, has_velocities, has_momenta, remarks, ..contents })
    }
}

fn momenta_to_velocities(configuration: &mut Configuration, units: Units) -> Parsed<()> {
    let unit_of_time = match units {
        Units::Lj => 1.0,
        Units::Real => ASE_FEMTOSECOND,
        Units::Metal => 1000.0 * ASE_FEMTOSECOND,
    };
    for atom in &mut configuration.atoms {
        let mass = configuration.species[atom.kind as usize].mass;
        atom.velocity = atom.velocity.map(|momentum| momentum / mass * unit_of_time);
        if !atom.velocity.iter().all(|part| part.is_finite()) {
            return Err(format!("the velocity of atom {} is not finite; check its momentum and mass", atom.id));
        }
    }
    Ok(())
}
