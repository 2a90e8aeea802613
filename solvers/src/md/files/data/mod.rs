//! LAMMPS data files: a title, a header, and sections in any order.

mod atoms;
mod header;
mod joints;
mod ranges;
mod types;

use super::contents::{check_same_box, in_dimension, unclosed};
use super::fields::miscount;
use super::styles::Styled;
use super::{Contents, Options};
use crate::md::system::Numbering;
use crate::md::{AnglePotential, BondPotential, PairForm, Topology};
use crate::support::joined_over_ranks;
use crate::text::{Parsed, Source, agreed, failed, on_line, quote, words};
use atoms::Atoms;
use header::{Header, Title, unsupported};
use joints::{Joints, Part};
use oxsolve_kernels::comm::Communicator;
use types::Types;

/// No row that is read has as many words, so the rest need only be counted.
const MOST_WORDS: usize = 11;
const UNSUPPORTED_SECTIONS: [&str; 6] = ["Dihedrals", "Impropers", "Ellipsoids", "Lines", "Triangles", "Bodies"];

#[derive(Clone, Copy, PartialEq)]
enum Section {
    Atoms,
    Velocities,
    Masses,
    Labels,
    LikePairs,
    AllPairs,
    Bonds(Part),
    Angles(Part),
    /// May be there, but must be empty.
    Unsupported(&'static str),
    /// About the types of dihedrals and the like, which mean nothing without any.
    Idle,
}

impl Section {
    fn named(name: &str) -> Parsed<Self> {
        Ok(match name {
            "Atoms" => Self::Atoms,
            "Velocities" => Self::Velocities,
            "Masses" => Self::Masses,
            "Atom Type Labels" => Self::Labels,
            "Pair Coeffs" => Self::LikePairs,
            "PairIJ Coeffs" => Self::AllPairs,
            "Bonds" => Self::Bonds(Part::Members),
            "Bond Type Labels" => Self::Bonds(Part::Labels),
            "Bond Coeffs" => Self::Bonds(Part::Coefficients),
            "Angles" => Self::Angles(Part::Members),
            "Angle Type Labels" => Self::Angles(Part::Labels),
            "Angle Coeffs" => Self::Angles(Part::Coefficients),
            _ if describes_topology(name) => Self::Idle,
            _ => Self::Unsupported(UNSUPPORTED_SECTIONS.into_iter().find(|&known| known == name).ok_or_else(|| {
                format!(
                    "{} is not a section of a LAMMPS data file; check its spelling and case, \
                     or start a comment with `#`",
                    quote(name.as_bytes())
                )
            })?),
        })
    }

    /// Whether it has a row for each atom.
    fn is_of_atoms(self) -> bool {
        matches!(self, Self::Atoms | Self::Velocities)
    }
}

fn describes_topology(name: &str) -> bool {
    ["Bond", "Angle", "Dihedral", "Improper", "MiddleBond", "EndBond"].iter().any(|start| name.starts_with(start))
        && (name.ends_with(" Coeffs") || name.ends_with(" Type Labels"))
}

/// A line, in words.
struct Row<'a> {
    line: u64,
    words: [&'a [u8]; MOST_WORDS],
    count: usize,
    comment: &'a [u8],
}

impl<'a> Row<'a> {
    fn new(line: u64, text: &'a [u8]) -> Self {
        let (content, comment) =
            memchr::memchr(b'#', text).map_or((text, &[][..]), |at| (&text[..at], &text[at + 1..]));
        let mut row = Self { line, words: [&[]; MOST_WORDS], count: 0, comment: comment.trim_ascii() };
        for word in words(content) {
            row.words[row.count.min(MOST_WORDS - 1)] = word;
            row.count += 1;
        }
        row
    }

    fn words(&self) -> &[&'a [u8]] {
        &self.words[..self.count.min(MOST_WORDS)]
    }

    /// Every other line has a number in it.
    fn is_heading(&self) -> bool {
        self.words().iter().all(|word| word[0].is_ascii_alphabetic())
    }

    /// The style that a heading's comment names, without an accelerator's suffix.
    fn hint(&self) -> Option<&'a [u8]> {
        let style = words(self.comment).next()?;
        let suffixes = ["/opt", "/omp", "/gpu", "/intel", "/kk", "/kk/device", "/kk/host"];
        Some(suffixes.iter().find_map(|suffix| style.strip_suffix(suffix.as_bytes())).unwrap_or(style))
    }

    fn misshapen(&self, expected: &str) -> String {
        format!("expected {expected}, found {} columns; correct the row", self.count)
    }
}

fn joined(words: &[&[u8]]) -> String {
    String::from_utf8_lossy(&words.join(&b' ')).into_owned()
}

pub(super) struct Reader {
    title: Title,
    header: Header,
    /// The sections met so far, each with its heading's line and its number of rows.
    sections: Vec<(Section, u64, u64)>,
    atoms: Atoms,
    types: Types,
    bonds: Joints<2, BondPotential>,
    angles: Joints<3, AnglePotential>,
    remarks: Vec<String>,
}

impl Reader {
    /// Reads the title.
    fn new(source: &mut Source) -> Parsed<Self> {
        let title = Title::new(source.line()?.map_or(&[], |line| line.text)).map_err(|problem| on_line(1, problem))?;
        let (header, atoms, types) = Default::default();
        let (bonds, angles) = (Joints::new("bond"), Joints::new("angle"));
        Ok(Self { title, header, sections: vec![], atoms, types, bonds, angles, remarks: vec![] })
    }

    /// Reads every line, and keeps this rank's share of the rows about atoms. It sends no message.
    pub fn of_all(source: &mut Source, options: &Options, ranks: &dyn Communicator) -> Parsed<Self> {
        let mut reader = Self::new(source)?;
        while let Some(line) = source.line()? {
            let row = Row::new(line.number, line.text);
            reader.take(&row, options, ranks).map_err(|problem| on_line(line.number, problem))?;
            reader.remarks.extend((!line.closed && row.count > 0).then(|| unclosed(line.number)));
        }
        Ok(reader)
    }

    /// Each of the `ranks` is given this row.
    fn take(&mut self, row: &Row, options: &Options, ranks: &dyn Communicator) -> Parsed<()> {
        if row.count == 0 {
            return Ok(());
        } else if row.is_heading() {
            self.atoms.kept = ranks.share_of(self.header.atoms.unwrap_or(0) as usize);
            return self.open_section(row, options);
        }
        let Some((section, _, rows)) = self.sections.last_mut() else { return self.header.take(row) };
        let place = *rows as usize;
        *rows += 1;
        match *section {
            Section::Atoms => self.atoms.take(row, place, &mut self.types, &mut self.remarks),
            Section::Velocities => self.atoms.take_velocity(row, place),
            Section::Masses => self.types.take_mass(row),
            Section::Labels => self.types.take_label(row),
            Section::LikePairs => self.types.take_coefficient(row, 1),
            Section::AllPairs => self.types.take_coefficient(row, 2),
            Section::Bonds(part) => self.bonds.take(part, row, &mut self.remarks),
            Section::Angles(part) => self.angles.take(part, row, &mut self.remarks),
            Section::Unsupported(name) => Err(unsupported(&name.to_lowercase())),
            Section::Idle => Ok(()),
        }
    }

    fn open_section(&mut self, row: &Row, options: &Options) -> Parsed<()> {
        let name = joined(row.words());
        let section = Section::named(&name)?;
        if self.sections.is_empty() {
            self.types = Types::new(self.header.check()?);
            self.bonds.declare(self.header.joints[0], self.header.joint_types[0])?;
            self.angles.declare(self.header.joints[1], self.header.joint_types[1])?;
        }
        if let Some(at) = self.sections.iter().position(|met| met.0 == section) {
            if section != Section::Idle {
                return Err(format!("`{name}` already began on line {}; merge the two", self.sections[at].1));
            }
            self.sections.remove(at);
        }
        self.sections.push((section, row.line, 0));
        match (section, row.hint()) {
            (Section::Atoms, hint) => self.atoms.choose_style(hint, options.atom_style)?,
            (Section::LikePairs | Section::AllPairs, None) => {
                self.remarks.push(format!("`{name}` names no style, so it is taken as `lj/cut`"));
            }
            (Section::LikePairs | Section::AllPairs, Some(style)) => self.types.style = PairForm::named(style)?,
            (Section::Bonds(part), hint) => self.bonds.open(part, hint.filter(|&hint| hint != b"hybrid"))?,
            (Section::Angles(part), hint) => self.angles.open(part, hint.filter(|&hint| hint != b"hybrid"))?,
            (Section::Idle, _) if name.starts_with("Bond") && self.angles.types > 0 && !name.contains("13") => {
                return Err(unsupported(&format!("the cross terms of `{name}`")));
            }
            _ => {}
        }
        Ok(())
    }

    fn check_counts(&self) -> Parsed<()> {
        let (atoms, types) = (self.header.atoms.unwrap_or(0), self.header.check()? as u64);
        for &(section, line, rows) in &self.sections {
            let (what, expected) = match section {
                Section::Atoms => ("atoms", atoms),
                Section::Velocities => ("velocities", atoms),
                Section::Masses => ("masses", types),
                Section::Labels => ("type labels", types),
                Section::LikePairs => ("rows of coefficients", types),
                Section::AllPairs => ("rows of coefficients", types * (types + 1) / 2),
                Section::Bonds(part) => ("rows about bonds", self.bonds.rows(part).unwrap_or(rows)),
                Section::Angles(part) => ("rows about angles", self.angles.rows(part).unwrap_or(rows)),
                Section::Unsupported(_) | Section::Idle => continue,
            };
            if rows != expected {
                return Err(on_line(line, miscount(what, expected, rows)));
            }
        }
        let [bonds, angles] = self.header.joints.map(|count| count.unwrap_or(0));
        let needed = [
            (Section::Atoms, "Atoms", atoms),
            (Section::Bonds(Part::Members), "Bonds", bonds),
            (Section::Angles(Part::Members), "Angles", angles),
        ];
        match needed
            .into_iter()
            .find(|&(section, _, count)| count > 0 && self.sections.iter().all(|met| met.0 != section))
        {
            Some((_, name, count)) => {
                Err(format!("there is no `{name}` section: {}", miscount(&name.to_lowercase(), count, 0)))
            }
            None => Ok(()),
        }
    }

    /// Every rank calls it, and all fail together.
    pub fn finish(self, options: &Options, ranks: &dyn Communicator) -> Parsed<Contents> {
        self.check_counts()?;
        let has_velocities = self.sections.iter().any(|met| met.0 == Section::Velocities);
        let Self {
            title,
            header,
            atoms: Atoms { mut atoms, velocities, molecules, .. },
            types,
            bonds,
            angles,
            mut remarks,
            ..
        } = self;
        let (bounds, edges) = header.bounds(title.periodic)?;
        check_same_box(&bounds, options.lengths)?;
        let bounds =
            in_dimension(bounds, title.dimension.as_deref().map(str::as_bytes)).map_err(|fault| on_line(1, fault))?;
        let (types, coefficients) = agreed(ranks, types.resolve(&mut atoms))?;
        let mut contents = Contents::new(bounds, types, atoms, (title.units, options.units), ranks)?;
        (contents.bonds, contents.angles) = (bonds.potentials(), angles.potentials());
        if bonds.types + angles.types > 0 {
            let mut molecules = joined_over_ranks(ranks, &molecules).map_err(failed)?;
            molecules.sort_unstable();
            let topology = Topology {
                bond_types: bonds.types,
                angle_types: angles.types,
                bonds: bonds.all,
                angles: angles.all,
                molecules,
            };
            let numbering = Numbering::of(&contents.configuration.atoms, ranks).map_err(failed)?;
            topology.check(&numbering).map_err(super::styles::problem)?;
            contents.configuration.topology = topology;
        }
        contents.lacks_potential = title.lacks_potential;
        if has_velocities {
            atoms::give_velocities(&mut contents.configuration.atoms, velocities, ranks)?;
        }
        edges.inspect(|edges| edges.turn(&bounds, &mut contents.configuration.atoms, &mut remarks));
        if !bounds.is_bulk() {
            let boundary = title.periodic.map(|periodic| if periodic { "p" } else { "f" }).join(" ");
            remarks.push(format!("the title says `boundary = {boundary}`, so the box is open along each `f` axis"));
        }
        let Title { cutoff, truncation, has_tail, special_bonds, .. } = title;
        Ok(Contents { coefficients, cutoff, truncation, has_tail, special_bonds, has_velocities, remarks, ..contents })
    }
}
