//! Writes frames, a block of atoms at a time.

use super::contents::TAIL;
use super::elements::{NO_ELEMENT, atomic_weight};
use super::fields::escape;
use super::styles::Styled;
use super::{Coefficient, Format};
use crate::md::{AnglePotential, Atom, BondPotential, Bounds, Joint, PairForm, Species, Topology, Truncation, Units};
use std::io::{self, ErrorKind, Write};
use std::sync::Arc;

/// Text is passed on in pieces of about this many bytes, so `out` needs no buffer.
const PIECE: usize = 64 << 10;
/// With more pairs, the comment line of extended XYZ could be too long to read back, so it gets none.
const MOST_PAIRS_IN_A_LINE: usize = 2080;

/// All that a file says about a state, apart from its atoms.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Frame {
    /// The box.
    pub bounds: Bounds,
    /// The types, whether or not any atom has them.
    pub species: Vec<Species>,
    /// The units of every number. Nothing is converted.
    pub units: Units,
    /// One for each type with itself, or for every pair of types, or none. All have one form. A dump never has
    /// them, and extended XYZ only those of Lennard-Jones.
    pub coefficients: Vec<Coefficient>,
    /// The cutoff of the pairs with none of their own. Whoever reads the file may choose another.
    pub cutoff: Option<f64>,
    /// What the potential does at the cutoff.
    pub truncation: Truncation,
    /// Whether the pairs beyond it are corrected for. That takes a plain truncation.
    pub has_tail: bool,
    /// Whether the run has a potential that the coefficients cannot give, so that no reader assumes one.
    pub lacks_potential: bool,
    /// The bonds, angles and molecules, which only a data file holds.
    pub topology: Arc<Topology>,
    /// One for each type of bond, or none.
    pub bonds: Vec<BondPotential>,
    /// One for each type of angle, or none.
    pub angles: Vec<AnglePotential>,
    /// The weights of 1-2, 1-3 and 1-4 pairs.
    pub special_bonds: Option<[f64; 3]>,
    /// How many atoms will follow the head.
    pub atoms: u64,
    /// The steps taken so far.
    pub step: u64,
    /// The simulated time, which only extended XYZ holds.
    pub time: f64,
    /// Whether to write velocities. A data file always has them.
    pub velocities: bool,
    /// Whether to write forces. A data file never has them.
    pub forces: bool,
}

impl Frame {
    /// A frame of so many `atoms` at step zero, with their velocities and without their forces.
    pub fn new(bounds: Bounds, species: Vec<Species>, units: Units, atoms: u64) -> Self {
        Self {
            bounds,
            species,
            units,
            coefficients: vec![],
            cutoff: None,
            truncation: Truncation::Plain,
            has_tail: false,
            lacks_potential: false,
            topology: Arc::default(),
            bonds: vec![],
            angles: vec![],
            special_bonds: None,
            atoms,
            step: 0,
            time: 0.0,
            velocities: true,
            forces: false,
        }
    }

    /// The value of `lj_truncation`, unless a reader would assume it.
    fn truncation_name(&self) -> Option<&'static str> {
        if self.truncation == Truncation::Plain { self.has_tail.then_some(TAIL) } else { Some(self.truncation.name()) }
    }
}

/// Writes a whole frame. Frames of extended XYZ or of a dump may follow one another in a file.
///
/// Numbers get the shortest digits that read back exactly. `out` is not flushed.
///
/// # Errors
/// Those of [`write_head`] and [`write_atoms`], or [`ErrorKind::InvalidInput`] if `frame` declares another number of
/// atoms.
pub fn write(out: &mut impl Write, format: Format, frame: &Frame, atoms: &[Atom]) -> io::Result<()> {
    if frame.atoms != atoms.len() as u64 {
        return Err(invalid(format!("the frame has {} atoms, but {} were given", frame.atoms, atoms.len())));
    }
    write_head(out, format, frame)?;
    write_atoms(out, format, frame, atoms)?;
    if format == Format::Data {
        write_velocities_head(out)?;
        write_velocities(out, atoms)?;
        write_topology(out, &frame.topology)?;
    }
    Ok(())
}

/// Starts a frame. Calls of [`write_atoms`] must follow, with `frame.atoms` atoms in all.
///
/// # Errors
/// Those of `out`, or [`ErrorKind::InvalidInput`] if a number is not finite, or if a data file would have
/// only some of its coefficients.
pub fn write_head(out: &mut impl Write, format: Format, frame: &Frame) -> io::Result<()> {
    let head = match format {
        Format::Data => data_head(frame),
        Format::Xyz => xyz_head(frame),
        Format::Dump => dump_head(frame),
    };
    out.write_all(head?.as_bytes())
}

/// Writes a row for each atom, in the order given. Positions are neither wrapped nor unwrapped.
///
/// # Errors
/// Those of `out`, or [`ErrorKind::InvalidInput`] for a number that is not finite or a type that `frame` lacks.
pub fn write_atoms(out: &mut impl Write, format: Format, frame: &Frame, atoms: &[Atom]) -> io::Result<()> {
    let symbols: Vec<_> = frame.species.iter().map(symbol).collect();
    write_rows(out, atoms, |row, atom| {
        let (kind, number) = (atom.kind as usize, u64::from(atom.kind) + 1);
        let Some(species) = frame.species.get(kind) else {
            return Err(invalid(format!("its type is {number}, but the frame has {} types", symbols.len())));
        };
        if format == Format::Xyz {
            row.word(symbols[kind]);
            row.reals(&atom.position)?;
            row.integers([atom.id, number]);
            row.integers(atom.image);
            row.reals(&[species.mass])?;
        } else {
            let molecule =
                (format == Format::Data && !frame.topology.is_empty()).then(|| frame.topology.molecule(atom.id));
            row.integers([atom.id].into_iter().chain(molecule).chain([number]));
            row.reals(&atom.position)?;
            row.integers(atom.image);
        }
        if frame.velocities && format != Format::Data {
            row.reals(&atom.velocity)?;
        }
        if frame.forces && format != Format::Data {
            row.reals(&atom.force)?;
        }
        Ok(())
    })
}

/// Starts the `Velocities` section of a data file, after the last [`write_atoms`].
///
/// # Errors
/// Those of `out`.
pub fn write_velocities_head(out: &mut impl Write) -> io::Result<()> {
    out.write_all(b"\nVelocities\n\n")
}

/// Writes rows of the `Velocities` section, which must get every atom once.
///
/// # Errors
/// Those of `out`, or [`ErrorKind::InvalidInput`] for a velocity that is not finite.
pub fn write_velocities(out: &mut impl Write, atoms: &[Atom]) -> io::Result<()> {
    write_rows(out, atoms, |row, atom| {
        row.integers([atom.id]);
        row.reals(&atom.velocity)
    })
}

/// Ends a data file with its `Bonds` and `Angles`, if it has any.
///
/// # Errors
/// Those of `out`.
pub fn write_topology(out: &mut impl Write, topology: &Topology) -> io::Result<()> {
    write_joints(out, "Bonds", &topology.bonds)?;
    write_joints(out, "Angles", &topology.angles)
}

fn write_joints<const N: usize>(out: &mut impl Write, name: &str, joints: &[Joint<N>]) -> io::Result<()> {
    let mut words = Words(if joints.is_empty() { String::new() } else { format!("\n{name}\n\n") });
    for (number, joint) in (1..).zip(joints) {
        words.integers([number, u64::from(joint.kind) + 1].into_iter().chain(joint.atoms));
        words.end_line(out)?;
    }
    out.write_all(words.0.as_bytes())
}

/// A section of coefficients, which is `hybrid` if their styles differ.
fn joint_section<P: Styled>(name: &str, potentials: &[P]) -> io::Result<String> {
    let style = |potential: &P| P::STYLES[potential.parts().0].0;
    let Some(first) = potentials.first().map(style) else { return Ok(String::new()) };
    let is_hybrid = potentials.iter().any(|potential| style(potential) != first);
    let mut section = format!("\n{name} Coeffs # {}\n\n", if is_hybrid { "hybrid" } else { first });
    for (number, potential) in (1..).zip(potentials) {
        let own = if is_hybrid { format!("{} ", style(potential)) } else { String::new() };
        section += &format!("{number} {own}{}\n", spaced(&potential.parts().1)?);
    }
    Ok(section)
}

fn data_head(frame: &Frame) -> io::Result<String> {
    let Frame { bounds, species, units, atoms, step, topology, .. } = frame;
    // The format has no place for the boundaries or a common cutoff but its title.
    let cutoff = frame.cutoff.map(|cutoff| spaced(&[cutoff])).transpose()?;
    let cutoff = cutoff.map(|cutoff| format!(", lj_cutoff = {cutoff}")).unwrap_or_default();
    let truncation = frame.truncation_name().map(|name| format!(", lj_truncation = {name}")).unwrap_or_default();
    let boundary = bounds.periodic.map(|periodic| if periodic { "p" } else { "f" }).join(" ");
    let flat = if bounds.dimension == 2 { ", dimension = 2" } else { "" };
    let other = if frame.lacks_potential { ", potential = other" } else { "" };
    let special = frame.special_bonds.map(|weights| spaced(&weights)).transpose()?;
    let special = special.map(|weights| format!(", special_bonds = {weights}")).unwrap_or_default();
    let mut head = format!(
        "LAMMPS data file from oxsolve, timestep = {step}, units = {}, boundary = {boundary}{flat}{cutoff}{truncation}{other}{special}\n\n\
         {atoms} atoms\n{} atom types\n",
        units.name(),
        species.len()
    );
    let joints =
        [("bond", topology.bonds.len(), topology.bond_types), ("angle", topology.angles.len(), topology.angle_types)];
    for (noun, count, types) in joints.into_iter().filter(|&(_, count, _)| count > 0) {
        head += &format!("{count} {noun}s\n{types} {noun} types\n");
    }
    head += "\n";
    for (axis, name) in ["x", "y", "z"].into_iter().enumerate() {
        head += &format!("{} {name}lo {name}hi\n", spaced(&[bounds.low[axis], bounds.high[axis]])?);
    }
    if bounds.is_tilted() {
        head += &format!("{} xy xz yz\n", spaced(&bounds.tilt)?);
    }
    head += "\nMasses\n\n";
    for (number, species) in (1..).zip(species) {
        let comment = species.name.as_ref().map(|name| format!(" # {}", escape(name))).unwrap_or_default();
        head += &format!("{number} {}{comment}\n", spaced(&[species.mass])?);
    }
    head += &(pair_section(frame)? + &joint_section("Bond", &frame.bonds)? + &joint_section("Angle", &frame.angles)?);
    Ok(head + if topology.is_empty() { "\nAtoms # atomic\n\n" } else { "\nAtoms # molecular\n\n" })
}

fn pair_section(Frame { species, coefficients, .. }: &Frame) -> io::Result<String> {
    if coefficients.is_empty() {
        return Ok(String::new());
    }
    let (types, are_like) = (species.len(), coefficients.iter().all(|pair| pair.types[0] == pair.types[1]));
    let (name, named, rows) = if are_like { ("Pair", 1, types) } else { ("PairIJ", 2, types * (types + 1) / 2) };
    if coefficients.len() != rows {
        return Err(invalid(format!("`{name} Coeffs` needs {rows} rows, but {} were given", coefficients.len())));
    }
    let style = coefficients[0].form.parts().0;
    if coefficients.iter().any(|pair| pair.form.parts().0 != style) {
        return Err(invalid(format!("`{name} Coeffs` takes one form, but several were given")));
    }
    let rows = coefficients.iter().map(|pair| Ok(pair_words(pair, named)? + "\n")).collect::<io::Result<String>>()?;
    Ok(format!("\n{name} Coeffs # {}\n\n{rows}", PairForm::STYLES[style].0))
}

/// The first `named` of its types, and its values.
fn pair_words(&Coefficient { types, form, cutoff }: &Coefficient, named: usize) -> io::Result<String> {
    let numbers = types[..named].iter().map(|index| (index + 1) as f64);
    spaced(&numbers.chain(form.parts().1).chain(cutoff).collect::<Vec<_>>())
}

fn xyz_head(frame: &Frame) -> io::Result<String> {
    let Frame { bounds, species, units, atoms, step, .. } = frame;
    let (lengths, lattice) = (bounds.lengths(), spaced(bounds.edges().as_flattened())?);
    let mut head = format!("{atoms}\nLattice=\"{lattice}\" Origin=\"{}\"", spaced(&bounds.low)?);
    if (0..3).any(|axis| bounds.low[axis] + lengths[axis] != bounds.high[axis]) {
        head += &format!(" high_corner=\"{}\"", spaced(&bounds.high)?);
    }
    head += " Properties=species:S:1:pos:R:3:id:I:1:type:I:1:image:I:3:masses:R:1";
    head += if frame.velocities { ":velo:R:3" } else { "" };
    head += if frame.forces { ":forces:R:3" } else { "" };
    let pbc = bounds.periodic.map(|periodic| if periodic { "T" } else { "F" }).join(" ");
    head += &format!(" pbc=\"{pbc}\" units={} step={step} time={}", units.name(), spaced(&[frame.time])?);
    head += if bounds.dimension == 2 { " dimension=2" } else { "" };
    head += if frame.topology.is_empty() { "" } else { " has_bonds=T" };
    // The rows cannot hold a type without atoms, or a name that is no chemical symbol.
    let masses: Vec<_> = species.iter().map(|species| species.mass).collect();
    head += &format!(" type_masses=\"{}\"", spaced(&masses)?);
    let names: Vec<_> = (1..)
        .zip(species)
        .filter_map(|(number, species)| Some(format!("{number}:{}", escape(species.name.as_ref()?))))
        .collect();
    if !names.is_empty() {
        head += &format!(" type_names=\"{}\"", names.join(" "));
    }
    if frame.lacks_potential
        || frame.coefficients.iter().any(|pair| !matches!(pair.form, PairForm::LennardJones { .. }))
    {
        return Ok(head + " potential=other\n");
    } else if (1..=MOST_PAIRS_IN_A_LINE).contains(&frame.coefficients.len()) {
        let pairs = frame.coefficients.iter().map(|pair| Ok(pair_words(pair, 2)?.replace(' ', ":")));
        head += &format!(" lj_pairs=\"{}\"", pairs.collect::<io::Result<Vec<_>>>()?.join(" "));
    }
    if let Some(cutoff) = frame.cutoff {
        head += &format!(" lj_cutoff={}", spaced(&[cutoff])?);
    }
    head.extend(frame.truncation_name().map(|name| format!(" lj_truncation={name}")));
    Ok(head + "\n")
}

/// Has no `ITEM: TIME` or `ITEM: UNITS`, because MDAnalysis counts on nine lines.
fn dump_head(frame: &Frame) -> io::Result<String> {
    let Frame { bounds, atoms, step, .. } = frame;
    let boundary = bounds.periodic.map(|periodic| if periodic { "pp" } else { "ff" }).join(" ");
    let tilts = if bounds.is_tilted() { "xy xz yz " } else { "" };
    let mut head =
        format!("ITEM: TIMESTEP\n{step}\nITEM: NUMBER OF ATOMS\n{atoms}\nITEM: BOX BOUNDS {tilts}{boundary}\n");
    // A tilted box is given by the upright one that encloses it.
    let [xy, xz, yz] = bounds.tilt;
    for (axis, leans) in [[xy, xz], [yz, 0.0], [0.0; 2]].into_iter().enumerate() {
        let [below, above] = [f64::min, f64::max].map(|pick| pick(leans[0], 0.0) + pick(leans[1], 0.0));
        let line = [bounds.low[axis] + below, bounds.high[axis] + above, bounds.tilt[axis]];
        head += &(spaced(&line[..2 + usize::from(bounds.is_tilted())])? + "\n");
    }
    head += "ITEM: ATOMS id type x y z ix iy iz";
    head += if frame.velocities { " vx vy vz" } else { "" };
    head += if frame.forces { " fx fy fz" } else { "" };
    Ok(head + "\n")
}

/// ASE refuses anything else in the `species` column.
fn symbol(species: &Species) -> &str {
    species.name.as_deref().filter(|name| atomic_weight(name).is_some()).unwrap_or(NO_ELEMENT)
}

fn write_rows(
    out: &mut impl Write,
    atoms: &[Atom],
    fill: impl Fn(&mut Words, &Atom) -> io::Result<()>,
) -> io::Result<()> {
    let mut words = Words::default();
    for atom in atoms {
        fill(&mut words, atom).map_err(|problem| invalid(format!("atom {}: {problem}", atom.id)))?;
        words.end_line(out)?;
    }
    out.write_all(words.0.as_bytes())
}

fn spaced(values: &[f64]) -> io::Result<String> {
    let mut words = Words::default();
    words.reals(values)?;
    words.0.pop();
    Ok(words.0)
}

fn invalid(problem: String) -> io::Error {
    io::Error::new(ErrorKind::InvalidInput, problem)
}

/// Text in which a space follows each word.
#[derive(Default)]
struct Words(String);

impl Words {
    /// Passes the text on once there is enough.
    fn end_line(&mut self, out: &mut impl Write) -> io::Result<()> {
        self.0.pop();
        self.0.push('\n');
        if self.0.len() >= PIECE {
            out.write_all(self.0.as_bytes())?;
            self.0.clear();
        }
        Ok(())
    }

    fn word(&mut self, word: &str) {
        self.0.push_str(word);
        self.0.push(' ');
    }

    fn integers(&mut self, values: impl IntoIterator<Item: itoa::Integer>) {
        values.into_iter().for_each(|value| self.word(itoa::Buffer::new().format(value)));
    }

    fn reals(&mut self, values: &[f64]) -> io::Result<()> {
        let mut digits = zmij::Buffer::new();
        for &value in values {
            if !value.is_finite() {
                return Err(invalid(format!("a value is {value}, but atom files hold only finite ones")));
            }
            let digits = digits.format_finite(value);
            self.word(digits.strip_suffix(".0").unwrap_or(digits));
        }
        Ok(())
    }
}
