//! The embedded-atom method: atom i has the energy F(ρᵢ) + ½ Σⱼ φ(rᵢⱼ), where ρᵢ = Σⱼ ρ(rᵢⱼ).

use super::batch::ON_CPU;
use super::splines::{Cubic, SplinePair, Splines, hermite, slope_of, value_of};
use super::term::{Evaluation, ForceTerm, Tally};
use crate::md::system::{Bounds, Site, Species, Units};
use crate::support::{Result, refuse};
use oxsolve_kernels::{Buffer, Max, Plain, Queue, Real, Scalar, Sum, Table, kernel};
use std::marker::PhantomData;
use std::sync::Arc;

/// The tables of an EAM potential, as [`read_eam`](crate::md::files::read_eam) gives them. Each starts at zero.
#[derive(Clone, Debug, PartialEq)]
pub struct EamTables {
    /// Its elements, with their names and masses.
    pub elements: Vec<Species>,
    /// The units of its numbers.
    pub units: Units,
    /// The distance from which atoms do not interact.
    pub cutoff: f64,
    /// The spacing of distances, and that of densities.
    pub(crate) steps: [f64; 2],
    pub(crate) most_density: f64,
    /// F of each element.
    pub(crate) embeddings: Vec<Vec<f64>>,
    /// ρ of each element. Finnis and Sinclair have one for each element that it meets, and others one for all.
    pub(crate) densities: Vec<Vec<Vec<f64>>>,
    /// r φ of each pair of elements, by the rows of the lower triangle.
    pub(crate) pairs: Vec<Vec<f64>>,
}

impl EamTables {
    /// All of its numbers, in a fixed order, for a caller that must tell potentials apart.
    pub fn numbers(&self) -> impl Iterator<Item = f64> {
        let tables = self.embeddings.iter().chain(self.densities.iter().flatten()).chain(&self.pairs);
        [self.cutoff].into_iter().chain(self.steps).chain(tables.flatten().copied())
    }
}

/// The forces of an EAM potential, with LAMMPS's splines. With `f32` for `T`, pair terms are in single precision.
#[derive(Clone, Debug)]
pub struct Eam<T> {
    tables: Arc<EamTables>,
    elements: Vec<usize>,
    float: PhantomData<T>,
}

impl<T: Real> Eam<T> {
    /// For atoms whose types are these `elements` of the tables, by index.
    pub fn new(tables: impl Into<Arc<EamTables>>, elements: impl Into<Vec<usize>>) -> Self {
        Self { tables: tables.into(), elements: elements.into(), float: PhantomData }
    }
}

/// The slopes are by differences: of five points, of three beside an end, and of two at it.
fn spline<T: Real>(values: &[f64]) -> Vec<Cubic<T>> {
    let last = values.len() - 1;
    let slope = |at: usize| match at.min(last - at) {
        0 => values[at.max(1)] - values[at.max(1) - 1],
        1 => 0.5 * (values[at + 1] - values[at - 1]),
        _ => (values[at - 2] - values[at + 2] + 8.0 * (values[at + 1] - values[at - 1])) / 12.0,
    };
    hermite(&(0..=last).map(|at| [values[at], slope(at)]).collect::<Vec<_>>()).collect()
}

#[derive(Clone, Copy, Plain)]
#[repr(C)]
struct Embedding {
    knots: u32,
    knots_per_density: f64,
    most_density: f64,
}

/// Turns each density into the slope of the embedding energy there.
#[kernel]
fn embed(
    value: &mut f64,
    site: &Site,
    id: &u64,
    cubics: Table<Cubic<f64>>,
    table: Embedding,
    tally: &mut Sum<Tally>,
    overflowed: &mut Max<u64>,
) {
    if site.is_own() {
        let knots = (*value * table.knots_per_density).min((table.knots - 1) as f64);
        let (piece, along) = (cubics[(site.kind * table.knots + knots as u32) as usize], knots - (knots as u32) as f64);
        let is_beyond = *value > table.most_density;
        overflowed.add(if is_beyond { *id } else { 0 });
        tally.add(Tally::of_energy(value_of::<f64, ON_CPU>(piece, along)));
        *value = if is_beyond { f64::NAN } else { slope_of::<f64, ON_CPU>(piece, along) * table.knots_per_density };
    }
}

#[kernel]
fn add_tally(total: &mut Tally, more: &Tally) {
    *total = *total + *more;
}

pub struct EamData<T: Real> {
    splines: Splines<T>,
    /// Those of each type in turn.
    embeddings: Buffer<Cubic<f64>>,
    embedding_energy: Buffer<Tally>,
    /// The id of an atom whose density is beyond the table, or zero.
    overflowed: Scalar<u64>,
}

impl<T: Real> ForceTerm for Eam<T> {
    type Data = EamData<T>;

    fn upload(&self, queue: &Queue) -> Result<EamData<T>> {
        let EamTables { cutoff, steps, embeddings, densities, pairs, .. } = &*self.tables;
        // All tables of the distance are equally long.
        let (knots, each) = (pairs[0].len(), densities[0].len());
        let cubics: Vec<_> =
            pairs.iter().chain(densities.iter().flatten()).flat_map(|values| spline::<T>(values)).collect();
        let density = |of: usize, at: usize| ((pairs.len() + of * each + at % each) * knots) as u32;
        let both = self.elements.iter().flat_map(|&own| self.elements.iter().map(move |&other| (own, other)));
        let of_types = both.map(|(own, other)| SplinePair {
            energy: ((own.max(other) * (own.max(other) + 1) / 2 + own.min(other)) * knots) as u32,
            densities: [density(other, own), density(own, other)],
            knots_per_length: T::of(1.0 / steps[0]),
            last_knot: T::of((knots - 1) as f64),
            cutoff: T::of(cutoff * cutoff).sqrt(),
        });
        let of_types: Vec<_> = of_types.collect();
        let embeddings: Vec<_> = self.elements.iter().flat_map(|&element| spline(&embeddings[element])).collect();
        Ok(EamData {
            splines: Splines::new(queue, &of_types, &cubics, *cutoff)?,
            embeddings: queue.upload(&embeddings)?.named("embedding energies"),
            embedding_energy: queue.zeros(1)?,
            overflowed: queue.scalar(0)?,
        })
    }

    fn add(&self, data: &mut EamData<T>, to: &mut Evaluation) -> Result<()> {
        let EamData { splines, embeddings, embedding_energy, overflowed } = data;
        let EamTables { steps, most_density, .. } = *self.tables;
        let table = Embedding {
            knots: self.tables.embeddings[0].len() as u32,
            knots_per_density: 1.0 / steps[1],
            most_density,
        };
        splines.add_densities(to)?;
        let call =
            embed(&mut splines.slopes, to.sites, to.ids, &*embeddings, table, embedding_energy.view_mut(), overflowed);
        to.launch(call)?;
        to.share(&mut splines.slopes)?;
        splines.add_forces(to, true)?;
        to.sum_shares()?;
        let call = add_tally(to.tally.view_mut(), &*embedding_energy);
        if to.measures { to.launch_over(1, call) } else { Ok(()) }
    }

    fn cutoff(&self) -> f64 {
        self.tables.cutoff
    }

    fn is_internal(&self) -> bool {
        true
    }

    fn check(&self, _: &Bounds, types: usize) -> Result<()> {
        let (given, known) = (&self.elements, self.tables.elements.len());
        if given.len() != types || given.iter().any(|&element| element >= known) {
            refuse!(
                "potential",
                "the types' elements are {given:?}; give each of the {types} types an index below {known}"
            );
        }
        Ok(())
    }

    fn fault(&self, data: &EamData<T>) -> Result<Option<String>> {
        let (id, most) = (data.overflowed.read()?, self.tables.most_density);
        Ok((id != 0).then(|| {
            format!(
                "the electron density at atom {id} is beyond the EAM table, which ends at {most:.4}; its neighbours are \
                 too close, so check the lattice and the units, or shorten the time step"
            )
        }))
    }
}
