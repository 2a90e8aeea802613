//! The atoms that a job starts from: a file or a lattice, with the job's own masses, names and boundaries.

use std::sync::Arc;

use oxsolve_kernels::comm::{Communicator, OneProcess};
use oxsolve_kernels::{And, Sum};
use oxsolve_solvers::md::files::{self, AtomStyle, Coefficient, Contents, Options};
use oxsolve_solvers::md::{
    AnglePotential, BondPotential, Configuration, Crystal, Lattice, Share, Species, Start, Truncation, Units,
};
use serde_json::{Value, json};

use super::job::{BOUNDARIES, CRYSTALS, LatticeTable, Table, blame, refuse_any};
use super::metal::Metal;
use super::types::describe_types;
use crate::app::{FileRef, ShowFile};
use crate::config::{Entry, NamedFile, Spanned, name_of};
use crate::formats::fields::require_same_copies;
use crate::util::checksum::shared_crc;
use crate::util::{Error, Place, Refusal};

const FILE_KEYS: [&str; 4] = ["atom_style", "frame", "box", "replicate"];
/// Fewer atoms often lie in a plane by chance, as two or three always do.
const FEWEST_FLAT: u64 = 10;

/// Which axes are periodic, if the job says.
type Periodic = Option<[bool; 3]>;

enum AtomSource {
    File { file: NamedFile, options: Options, checksum: u32, copies: Option<[usize; 3]>, share: Box<Share> },
    Lattice(Lattice),
}

pub struct System {
    source: AtomSource,
    /// The key that gives the atoms.
    pub place: Place,
    pub count: u64,
    /// The atoms' mean position, or the middle of a lattice.
    pub centre: [f64; 3],
    /// Whether no atom comes with a velocity.
    pub is_at_rest: bool,
    /// The job's, or else the file's.
    pub units: Units,
    /// That of atoms in a plane, for which it must be said.
    dimension: Option<usize>,
    pub forces: FileForces,
    pub remarks: Vec<String>,
}

/// What the input file says of the forces.
#[derive(Default)]
pub struct FileForces {
    pub coefficients: Vec<Coefficient>,
    pub cutoff: Option<f64>,
    pub truncation: Truncation,
    pub has_tail: bool,
    pub lacks_potential: bool,
    pub bonds: Vec<BondPotential>,
    pub angles: Vec<AnglePotential>,
    pub special_bonds: Option<[f64; 3]>,
}

/// The `ranks`, if they can read the job's atoms together. For that they must see the same files, and so take the same
/// steps. Otherwise each reads alone, until it is refused for the file itself or for how the copies differ.
pub fn readers(
    keys: &Table,
    metal: &Result<Option<Metal>, Refusal>,
    ranks: &Arc<dyn Communicator>,
) -> Arc<dyn Communicator> {
    let mut files = keys.input.iter().chain(keys.potential.as_ref().map(|potential| &potential.file));
    let can_share = keys.input.is_some()
        && ranks.size() > 1
        && ranks.reduce::<And>(metal.is_ok()).unwrap_or(false)
        && files.all(|file| require_same_copies(file, None, &**ranks).is_ok());
    if can_share { ranks.clone() } else { Arc::new(OneProcess) }
}

impl System {
    /// The atoms of the job with these `keys`, which were read from `table`. Each of the [`readers`] keeps its share.
    pub fn read(
        keys: &Table,
        table: &Entry,
        metal: Option<&Metal>,
        readers: Arc<dyn Communicator>,
    ) -> Result<Self, Refusal> {
        // With no cutoff, the box is open unless the job says otherwise.
        let open = keys.cutoff.filter(|cutoff| cutoff.0.is_infinite()).map(|_| [false; 3]);
        let periodic = keys.boundary.map(|axes| axes.0.map(|axis| axis.0)).or(open);
        let system = match (&keys.input, &keys.lattice) {
            (Some(_), Some(lattice)) => Err(lattice.refuse("md.input gives the atoms too; remove one of them")),
            (Some(input), None) => Self::of_file(keys, table, input.clone(), periodic, metal, readers),
            (None, Some(lattice)) => Self::of_lattice(keys, table, lattice, periodic, metal),
            (None, None) => Err(table.missing(
                "input",
                "name a LAMMPS data or extended XYZ file, or add lattice = { kind = \"fcc\", cells = 10, density = 0.8 }",
            )),
        }?;
        match metal.filter(|metal| metal.tables.units != system.units) {
            Some(Metal { file, tables }) => Err(file.refuse(format_args!(
                "is in {} units, and the atoms are in {}; nothing is converted, so correct md.units or the input file",
                tables.units.name(),
                system.units.name()
            ))),
            None => Ok(system),
        }
    }

    fn of_file(
        keys: &Table,
        table: &Entry,
        file: NamedFile,
        periodic: Periodic,
        metal: Option<&Metal>,
        ranks: Arc<dyn Communicator>,
    ) -> Result<Self, Refusal> {
        let mut options = Options::default();
        options.units = assumed_units(keys, metal);
        options.atom_style = keys.atom_style.as_ref().map(|style| style.0);
        options.lengths = keys.lengths.map(|axes| axes.0.map(|length| length.0));
        options.frame = keys.frame.as_ref().map(|frame| frame.0);

        let contents = files::read_share(&file.path, &options, &*ranks).map_err(|error| file.place.refuse(error))?;
        if let Some(named) = keys.units.as_ref().filter(|_| contents.units != options.units) {
            let (path, theirs) = (file.path.display(), contents.units.name());
            let cure = "remove md.units, or correct the file if it is wrong";
            return Err(named.refuse(format_args!("{path} is in {theirs} units, and is not converted; {cure}")));
        }
        let element = |species: &Species| Some((species.mass, files::element_weighing(species.mass)?));
        let is_assumed = !contents.has_units && keys.units.is_none() && metal.is_none();
        if let Some((mass, symbol)) = contents.configuration.species.iter().find_map(element).filter(|_| is_assumed) {
            let cure = format!(
                "{} names no units, and its mass {mass} is the atomic weight of {symbol}, so they are hardly the \
                 default, lj; set md.units to \"real\" (kcal/mol, fs), \"metal\" (eV, ps) or \"lj\"",
                file.path.display()
            );
            return Err(table.missing("units", &cure));
        }
        let Contents {
            coefficients, cutoff, truncation, has_tail, lacks_potential, bonds, angles, special_bonds, ..
        } = contents;
        let forces =
            FileForces { coefficients, cutoff, truncation, has_tail, lacks_potential, bonds, angles, special_bonds };
        let Contents { mut configuration, units, has_masses, has_velocities, remarks, .. } = contents;
        let assumed = (contents.has_momenta && !has_masses).then(|| configuration.species.clone());
        let path = file.path.display();
        let mut remarks: Vec<_> = remarks.iter().map(|remark| format!("{path}: {remark}")).collect();
        if !has_velocities && keys.velocities.is_none() {
            remarks.push(format!("{path} has no velocities and md.velocities is not set, so the atoms start at rest"));
        }
        describe_types(keys, table, &mut configuration.species, has_masses || units == Units::Lj, metal)?;
        if let Some(periodic) = periodic.filter(|&periodic| periodic != configuration.bounds.periodic) {
            if keys.boundary.is_none() {
                remarks.push("there is no cutoff, so the file's box is opened and its atoms are a cluster".into());
            }
            set_boundaries(&mut configuration, periodic);
        }
        set_dimension(keys, &mut configuration)?;
        let (place, checksum) =
            (file.place.clone(), checksum(&configuration, &*ranks).map_err(|error| file.refuse(error))?);
        if let Some(assumed) = assumed {
            keep_momenta(&mut configuration, &assumed);
        }
        let (axes, blame) = (configuration.bounds.dimension, |error| blame(error, [table], &place));
        let mut share = Share::new(configuration, ranks).map_err(blame)?;
        if keys.dimension.is_none() && axes == 3 && is_flat(&share).map_err(blame)? {
            // Such atoms never leave their plane, so the job or the file must say which is meant.
            let cure = "all atoms have one z and no velocity along it, so their temperature and pressure depend on this; \
                        add dimension = 2, or dimension = 3 if they may leave their plane";
            return Err(table.missing("dimension", cure));
        }
        let copies = keys.replicate.as_ref().map(|Spanned { value, entry }| {
            let [x, y, z] = value.0.map(|count| count.0);
            // One count is for the axes that the system has.
            [x, y, if axes == 2 && entry.count(0..=usize::MAX).is_ok() { 1 } else { z }]
        });
        let copies = copies.filter(|&copies| copies != [1; 3]);
        if let Some(copies) = copies {
            share = share.replicated(copies).map_err(blame)?;
        }
        let (count, dimension) = (share.count(), (axes == 2 || is_flat(&share).map_err(blame)?).then_some(axes));
        let (centre, is_at_rest) = centre_and_rest(&share).map_err(blame)?;
        let source = AtomSource::File { file, options, checksum, copies, share: share.into() };
        Ok(Self { source, place, count, centre, is_at_rest, units, dimension, forces, remarks })
    }

    fn of_lattice(
        keys: &Table,
        table: &Entry,
        given: &Spanned<LatticeTable>,
        periodic: Periodic,
        metal: Option<&Metal>,
    ) -> Result<Self, Refusal> {
        refuse_any(table, &FILE_KEYS, "only md.input has a use for this")?;
        if let Some(dimension) = keys.dimension.as_ref().filter(|dimension| dimension.value.0 != 3) {
            return Err(dimension.refuse("a lattice has three; remove this, or give a flat system as md.input"));
        }
        let Spanned { value: LatticeTable { kind, cells, density, constant, fractions, seed }, entry } = given;
        let cells = cells.ok_or_else(|| entry.missing("cells", "add cells = [10, 10, 10]"))?.0.map(|count| count.0);
        let crystal = kind.as_ref().map_or(Crystal::Fcc, |kind| kind.0);
        let density = match (density, constant) {
            (Some(density), _) => {
                refuse_any(entry, &["constant"], "the density gives the cell's edge too").map(|()| density.0)?
            }
            (None, Some(edge)) => crystal.density(edge.0),
            (None, None) => {
                return Err(
                    entry.missing("density", "give the atoms in a unit of volume, or the cell's edge as `constant`")
                );
            }
        };
        let mut lattice = Lattice::new(crystal, cells, density);
        let fractions = fractions.clone().map_or(vec![1.0], |shares| shares.0);
        let mut species = vec![Species::new(None, 1.0); fractions.len()];
        let units = assumed_units(keys, metal);
        describe_types(keys, table, &mut species, units == Units::Lj && metal.is_none(), metal)?;
        lattice.mixture = species.into_iter().zip(fractions).collect();
        (lattice.seed, lattice.periodic) = (seed.0, periodic.unwrap_or([true; 3]));
        lattice.check().map_err(|error| blame(error, [entry], &entry.place))?;
        let at_rest = "md.velocities is not set, so the atoms start at rest";
        let remarks = if keys.velocities.is_none() { vec![at_rest.into()] } else { vec![] };
        let (place, count) = (entry.place.clone(), lattice.count());
        Ok(Self {
            centre: lattice.bounds().lengths().map(|length| 0.5 * length),
            is_at_rest: true,
            source: AtomSource::Lattice(lattice),
            place,
            count,
            units,
            dimension: None,
            forces: FileForces::default(),
            remarks,
        })
    }

    pub fn start(&self) -> Start<'_> {
        match &self.source {
            AtomSource::File { share, .. } => Start::Share(share),
            AtomSource::Lattice(lattice) => lattice.into(),
        }
    }

    /// Frees a file's atoms, once a simulation has its share of them.
    pub fn release(&mut self) {
        if let AtomSource::File { share, .. } = &mut self.source {
            share.clear();
        }
    }

    pub fn file(&self) -> Option<&NamedFile> {
        if let AtomSource::File { file, .. } = &self.source { Some(file) } else { None }
    }

    /// Those of a lattice.
    pub fn cells(&self) -> Option<[usize; 3]> {
        if let AtomSource::Lattice(lattice) = &self.source { Some(lattice.cells) } else { None }
    }

    pub fn settings(&self, show: ShowFile) -> Value {
        let mut settings = match &self.source {
            AtomSource::File { file, options, checksum, copies, .. } => json!({
                "input": show(FileRef::Read(file, *checksum)),
                "atom_style": options.atom_style.map(AtomStyle::name),
                "frame": options.frame,
                "box": options.lengths,
                "replicate": copies,
            }),
            AtomSource::Lattice(Lattice { crystal, cells, density, mixture, seed, .. }) => {
                let fractions: Vec<_> = mixture.iter().map(|(_, share)| share).collect();
                let kind = name_of(*crystal, &CRYSTALS);
                json!({"lattice": {"kind": kind, "cells": cells, "density": density, "fractions": fractions, "seed": seed}})
            }
        };
        let species = self.start().species();
        settings["boundary"] = json!(self.start().bounds().periodic.map(|axis| name_of(axis, &BOUNDARIES)));
        settings["dimension"] = json!(self.dimension);
        settings["masses"] = species.iter().map(|species| species.mass).collect();
        settings["species"] = json!(species.into_iter().map(|species| species.name).collect::<Option<Vec<_>>>());
        settings
    }
}

/// Those of an input that names none.
fn assumed_units(keys: &Table, metal: Option<&Metal>) -> Units {
    keys.units.as_ref().map(|units| units.value.0).or(metal.map(|metal| metal.tables.units)).unwrap_or(Units::Lj)
}

/// Applies `md.dimension`.
fn set_dimension(keys: &Table, configuration: &mut Configuration) -> Result<(), Refusal> {
    match (keys.dimension.as_ref().map(|asked| (asked.value.0, asked)), configuration.bounds.dimension) {
        (Some((3, asked)), 2) => Err(asked.refuse("the input file says `dimension = 2`; remove one of them")),
        (Some((2, _)), _) | (None, 2) => {
            configuration.bounds = configuration.bounds.flattened();
            set_boundaries(configuration, configuration.bounds.periodic);
            Ok(())
        }
        _ => Ok(()),
    }
}

fn is_flat(share: &Share) -> oxsolve_solvers::Result<bool> {
    Ok(share.count() >= FEWEST_FLAT && share.first_off_plane()?.is_none())
}

/// The mean position of all atoms, and whether none has a velocity.
fn centre_and_rest(share: &Share) -> oxsolve_solvers::Result<([f64; 3], bool)> {
    let (atoms, ranks) = (&share.own().atoms, share.ranks());
    let sums =
        ranks.reduce::<Sum<[f64; 3]>>([0, 1, 2].map(|axis| atoms.iter().map(|atom| atom.position[axis]).sum()))?;
    let is_at_rest = ranks.reduce::<And>(atoms.iter().all(|atom| atom.velocity == [0.0; 3]))?;
    Ok((sums.map(|sum| sum / share.count() as f64), is_at_rest))
}

/// Corrects velocities that were found from momenta with the `assumed` masses.
fn keep_momenta(Configuration { species, atoms, .. }: &mut Configuration, assumed: &[Species]) {
    for atom in atoms {
        let factor = assumed[atom.kind as usize].mass / species[atom.kind as usize].mass;
        atom.velocity = atom.velocity.map(|part| factor * part);
    }
}

/// Atoms stay where they are, so an axis that is opened has no images.
fn set_boundaries(Configuration { bounds, atoms, .. }: &mut Configuration, periodic: [bool; 3]) {
    for atom in atoms {
        atom.image = std::array::from_fn(|axis| if periodic[axis] { atom.image[axis] } else { 0 });
    }
    bounds.periodic = periodic;
}

/// Of the box's corners, and then of each atom by id, so that it depends on neither the file's format nor the ranks.
fn checksum(
    Configuration { bounds, atoms, topology, .. }: &Configuration,
    ranks: &dyn Communicator,
) -> Result<u32, Error> {
    shared_crc(ranks, ranks.size(), |_, feed| {
        if ranks.rank() == 0 {
            feed(bytemuck::bytes_of(&[bounds.low, bounds.high]));
        }
        for atom in atoms {
            let [x, y, z] = atom.image.map(f64::from);
            feed(bytemuck::bytes_of(&[atom.id as f64, f64::from(atom.kind + 1), x, y, z]));
            feed(bytemuck::bytes_of(&[atom.position, atom.velocity]));
        }
        if ranks.rank() + 1 == ranks.size() {
            if bounds.is_tilted() {
                feed(bytemuck::bytes_of(&bounds.tilt));
            }
            let bonds = topology.bonds.iter().flat_map(|bond| bond.atoms.into_iter().chain([bond.kind.into()]));
            let angles = topology.angles.iter().flat_map(|angle| angle.atoms.into_iter().chain([angle.kind.into()]));
            bonds.chain(angles).for_each(|number| feed(&number.to_le_bytes()));
        }
        Ok(())
    })
}
