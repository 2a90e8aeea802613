//! XYZ and extended XYZ: frames of a count, a comment line and a row for each atom.

mod cell;
mod columns;
mod comment;
mod species;

use super::contents::{in_dimension, truncation_named, unclosed, units_named};
use super::fields::{miscount, natural, real};
use super::{Contents, Options};
use crate::md::{Atom, Configuration, Units};
use crate::text::{Line, Parsed, Source, on_line, quote, reserve, words};
use cell::Cell;
use columns::{Columns, Role};
use comment::Comment;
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

pub(super) fn read(source: &mut Source, frame: u64, options: &Options) -> Parsed<Contents> {
    let mut passed = 0;
    let head = loop {
        let head = Head::next(source, passed)?.ok_or_else(|| no_such_frame(frame, passed))?;
        if passed == frame {
            break head;
        }
        head.skip(source)?;
        passed += 1;
    };
    let mut contents = read_frame(source, &head, options)?;
    // This also catches a count that is too small.
    let more = Head::next(source, frame + 1)?.is_some();
    match options.frame {
        None if more => {
            contents.remarks.push("the file has more frames, and the first is used; `frame` chooses".into())
        }
        Some(..0) if frame > 0 || more => contents.remarks.push(format!("frame {frame} is used, counting from 0")),
        _ => {}
    }
    Ok(contents)
}

fn is_blank_or_comment(line: &[u8]) -> bool {
    matches!(line.trim_ascii_start(), [] | [b'#', ..])
}

/// The first line of a frame.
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
        self.for_each_row(source, |_| Ok(()))
    }

    fn for_each_row(&self, source: &mut Source, mut take: impl FnMut(&Line) -> Parsed<()>) -> Parsed<()> {
        let mut found = 0;
        while found < self.atoms {
            match source.line()? {
                Some(line) if is_blank_or_comment(line.text) => {}
                // A lone number starts the next frame.
                Some(line) if !line.text.trim_ascii().iter().all(u8::is_ascii_digit) => {
                    take(&line).map_err(|problem| on_line(line.number, problem))?;
                    found += 1;
                }
                _ => return Err(on_line(self.line, miscount("atoms", self.atoms, found))),
            }
        }
        Ok(())
    }
}

fn read_frame(source: &mut Source, head: &Head, options: &Options) -> Parsed<Contents> {
    if head.atoms == 0 {
        return Err(on_line(head.line, "the frame has 0 atoms; give one that has some"));
    }
    let in_comment = |problem| on_line(head.line + 1, problem);
    let comment = Comment::new(source.line()?.map_or(&[], |line| line.text)).map_err(in_comment)?;
    if comment.get("has_bonds").is_some() {
        return Err(in_comment("its run had bonds or angles, which XYZ cannot hold; start from a data file".into()));
    }
    let cell = Cell::new(&comment, options.lengths).map_err(in_comment)?;
    let mut columns = Columns::new(comment.get("Properties")).map_err(in_comment)?;
    let declared = species::declared(&comment).map_err(in_comment)?;
    let units = comment.get("units").map_or(Ok(None), units_named).map_err(in_comment)?;
    let cutoff = comment.get("lj_cutoff").map(real).transpose().map_err(in_comment)?;
    let (truncation, has_tail) = truncation_named(comment.get("lj_truncation")).map_err(in_comment)?;

    let (mut atoms, mut groups, mut remarks) = (Vec::<Atom>::new(), Groups::default(), Vec::new());
    head.for_each_row(source, |line| {
        let (mut atom, key) = columns.parse(line.text, atoms.len() as u64 + 1)?;
        atom.kind = groups.join(key, line.number)?;
        reserve(&mut atoms, 1, head.atoms)?;
        atoms.push(atom);
        remarks.extend((!line.closed).then(|| unclosed(line.number)));
        Ok(())
    })?;

    let bounds = in_dimension(cell.bounds(&mut atoms, &mut remarks)?, comment.get("dimension")).map_err(in_comment)?;
    let are_numbered = groups.are_numbered();
    groups.check_names(&declared)?;
    let types = groups.into_types(declared, &mut atoms, &mut remarks);
    // A program that dropped the `type` column has left the numbers in `lj_pairs` without a meaning.
    let coefficients = if are_numbered { species::coefficients(&comment, types.len()) } else { Ok(vec![]) };
    let coefficients = coefficients.map_err(|problem| in_comment(format!("in `lj_pairs`, {problem}")))?;
    let mut contents = Contents::new(bounds, types, atoms, (units, options.units))?;
    remarks.extend(columns.remark());
    let has_momenta = columns.has(Role::Momentum);
    if has_momenta {
        momenta_to_velocities(&mut contents.configuration, contents.units)?;
        if !contents.has_masses {
            remarks.push("the file has momenta but no masses, so each is taken as 1 unless `masses` is set".into());
        }
    }
    contents.lacks_potential = comment.get("potential") == Some(b"other");
    let has_velocities = has_momenta || columns.has(Role::Velocity);
    Ok(Contents { coefficients, cutoff, truncation, has_tail, has_velocities, has_momenta, remarks, ..contents })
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
