//! The name and the mass of each type.

use oxsolve_solvers::md::{Species, files};

use super::job::Table;
use super::metal::Metal;
use crate::config::{Entry, Positive};
use crate::util::{Refusal, words};

/// Masses that differ by less are one element's.
const SAME_MASS: f64 = 0.01;

/// Applies `md.masses` and `md.species`. A `metal` gives what those and the file do not.
pub fn describe_types(
    keys: &Table,
    table: &Entry,
    species: &mut [Species],
    has_masses: bool,
    metal: Option<&Metal>,
) -> Result<(), Refusal> {
    let count = species.len();
    let hint = if keys.lattice.is_some() { " (`fractions` gives a lattice more)" } else { "" };
    let wanted = format!("a list with one for each of the {}{hint}", words::counted(count as u64, "type"));
    let [masses, names] = [&keys.masses, &keys.species]
        .map(|list| list.as_ref().map_or(Ok(&[][..]), |it| it.list(count..=count, &wanted)));
    let lacks_masses = !has_masses && keys.masses.is_none();
    for (species, mass) in species.iter_mut().zip(masses?) {
        species.mass = mass.parse::<Positive>()?.0;
    }
    let of_file: Vec<_> = species.iter().map(|species| species.name.clone()).collect();
    for (number, (species, entry)) in (1..).zip(species.iter_mut().zip(names?)) {
        let name = entry.text().ok_or_else(|| entry.expected("a name in quotes"))?;
        // A placeholder may be renamed. Another type's name, or another element's, would get the wrong mass and forces.
        let is_element = |name| files::atomic_weight(name).is_some();
        let is_of_file = of_file.iter().flatten().any(|other| other == name);
        let own = species.name.as_deref();
        if own != Some(name) && (is_of_file || own.is_some_and(is_element) && is_element(name)) {
            let order = of_file.iter().map(|name| format!("{:?}", name.as_deref().unwrap_or("?")));
            return Err(entry.place.refuse(format_args!(
                "type {number} is not {name} in the input file, whose order is [{}]; write md.species in that order, \
                 leave it out, or change the names in the file",
                order.collect::<Vec<_>>().join(", ")
            )));
        }
        species.name = Some(name.to_owned());
    }
    let elements = metal.map(|metal| metal.elements(species, table)).transpose()?.unwrap_or_default();
    for (at, kind) in species.iter_mut().enumerate() {
        let element = metal.map(|metal| &metal.tables.elements[elements[at]]);
        let weight = element.map_or(&kind.name, |element| &element.name).as_deref().and_then(files::atomic_weight);
        let is_near = |mass: f64| (kind.mass / mass - 1.0).abs() < SAME_MASS;
        if lacks_masses {
            let lacking =
                || table.missing("masses", "these units need each type's mass in g/mol, as in masses = [39.948]");
            kind.mass = element.map(|element| element.mass).or(weight).ok_or_else(lacking)?;
        } else if let Some(element) =
            element.filter(|it| keys.masses.is_none() && !is_near(it.mass) && !weight.is_some_and(is_near))
        {
            return Err(table.missing("masses", format_args!(
                "type {} has the mass {} in the input, and {} in the potential; check the order of md.species, or give the masses here",
                at + 1,
                kind.mass,
                element.mass
            )));
        }
        kind.name = kind.name.take().or(element.and_then(|element| element.name.clone()));
    }
    Ok(())
}
