//! What would be lost if the final state replaced the input.

use std::io;

use crate::formats::{Lines, Surplus};
use crate::util::words;

/// Those of a LAMMPS data file whose contents the final state carries on.
const SECTIONS: [&str; 6] = ["Masses", "Atom Type Labels", "Pair Coeffs", "PairIJ Coeffs", "Atoms", "Velocities"];
const BONDED_SECTIONS: [&str; 4] = ["Bonds", "Angles", "Bond Coeffs", "Angle Coeffs"];
const OUR_TITLE: &[u8] = b"LAMMPS data file from oxsolve";
/// The columns of the style `atomic`, without and with image flags.
const ATOMIC_COLUMNS: [usize; 2] = [5, 8];
const MOLECULAR_COLUMNS: [usize; 2] = [6, 9];

/// What a LAMMPS data file holds that the final state would not carry on.
pub fn of_data(mut lines: Lines) -> io::Result<Surplus> {
    let mut has_notes = !lines.next().transpose()?.is_some_and(|title| title.starts_with(OUR_TITLE));
    let (mut section, mut needs_bonds, mut is_bonded) = (String::new(), None, false);
    for line in lines {
        let line = line?;
        let line = String::from_utf8_lossy(&line);
        let (content, comment) = line.split_once('#').unwrap_or((&line, ""));
        let cells: Vec<_> = content.split_whitespace().collect();
        if cells.is_empty() {
            has_notes |= !comment.is_empty();
        } else if cells.iter().all(|cell| cell.starts_with(char::is_alphabetic)) {
            section = cells.join(" ");
        } else if BONDED_SECTIONS.contains(&section.as_str()) {
            is_bonded |= !section.ends_with("Coeffs");
            needs_bonds.get_or_insert_with(|| format!("the section `{section}`"));
            has_notes |= !comment.is_empty();
        } else if !section.is_empty() && !SECTIONS.contains(&section.as_str()) {
            return Ok(Surplus::Data(format!("the section `{}`", words::excerpt(&section))));
        } else if section == "Atoms" && MOLECULAR_COLUMNS.contains(&cells.len()) {
            needs_bonds.get_or_insert_with(|| "the atoms' molecules or charges".into());
            has_notes |= !comment.is_empty();
        } else if section == "Atoms" && !ATOMIC_COLUMNS.contains(&cells.len()) {
            return Ok(Surplus::Data("the atoms' molecules or charges".into()));
        } else {
            // A mass's comment is the type's name.
            has_notes |= !comment.is_empty() && section != "Masses";
        }
    }
    // Only a file with bonds or angles keeps its molecules and their coefficients.
    if let Some(lost) = needs_bonds.filter(|_| !is_bonded) {
        return Ok(Surplus::Data(lost));
    }
    Ok(if has_notes { Surplus::Notes } else { Surplus::Nothing })
}
