//! All the forces of a job, and the force field that they make.

use std::collections::BTreeMap;
use std::sync::Arc;

use oxsolve_kernels::comm::Communicator;
use oxsolve_kernels::{Queue, Real};
use oxsolve_solvers::md::files::Frame;
use oxsolve_solvers::md::{
    AnyPair, Eam, ForceField, LennardJones, PairForm, Plan, Setup, Simulation, Start, Tabulated, Wall,
};
use serde_json::{Value, json};

use super::bonded::Bonded;
use super::forms::Form;
use super::job::Table;
use super::metal::Metal;
use super::pairs::Pairs;
use super::surroundings::{read_wall, wall_settings};
use super::system::System;
use crate::app::ShowFile;
use crate::config::{Entry, NamedFile};
use crate::util::Refusal;

/// What acts between atoms that are not bonded.
#[derive(Clone)]
enum Unbonded {
    Pairs(Pairs),
    /// With each type's element.
    Metal(Metal, Vec<usize>),
}

#[derive(Clone)]
pub struct Forces {
    unbonded: Unbonded,
    pub bonded: Bonded,
    walls: Vec<Wall>,
    types: usize,
    pub remarks: Vec<String>,
    pub warnings: Vec<String>,
}

/// Only a job that needs an exponential pays for it.
pub enum Field<T: Real> {
    Plain(ForceField<LennardJones<T>>),
    Any(ForceField<AnyPair<T>>),
}

impl Forces {
    pub fn read(keys: &Table, table: &Entry, system: &System, metal: Option<Metal>) -> Result<Self, Refusal> {
        let (start, bonded) = (system.start(), Bonded::read(keys, table, system)?);
        let (mut remarks, mut warnings) = (vec![], Vec::from_iter(bonded.warning()));
        let unbonded = match metal {
            Some(metal) => {
                let ignored = "md.potential takes the place of the file's pair coefficients";
                remarks.extend((!system.forces.coefficients.is_empty()).then(|| ignored.to_owned()));
                let elements = metal.elements(&start.species(), table)?;
                Unbonded::Metal(metal, elements)
            }
            None => {
                let pairs = Pairs::read(keys, table, system)?;
                remarks.extend_from_slice(&pairs.remarks);
                warnings.extend_from_slice(&pairs.warnings);
                Unbonded::Pairs(pairs)
            }
        };
        let walls = keys.walls.iter().map(|wall| read_wall(wall, system.centre)).collect::<Result<_, _>>()?;
        Ok(Self { unbonded, bonded, walls, types: start.species().len(), remarks, warnings })
    }

    /// The longest.
    pub fn cutoff(&self) -> f64 {
        match &self.unbonded {
            Unbonded::Pairs(pairs) => pairs.cutoff(),
            Unbonded::Metal(metal, _) => metal.tables.cutoff,
        }
    }

    /// The least and the greatest size of an atom.
    pub fn sizes(&self) -> [f64; 2] {
        match &self.unbonded {
            Unbonded::Pairs(pairs) => pairs.sizes(),
            Unbonded::Metal(metal, _) => [metal.atom_size(); 2],
        }
    }

    pub fn is_metal(&self) -> bool {
        matches!(self.unbonded, Unbonded::Metal(..))
    }

    /// Those of its potentials.
    pub fn files(&self) -> Vec<NamedFile> {
        let file = |(_, form, _)| if let Form::Table { file, .. } = form { Some(file) } else { None };
        match &self.unbonded {
            Unbonded::Pairs(pairs) => pairs.each().filter_map(file).collect(),
            Unbonded::Metal(metal, _) => vec![metal.file.clone()],
        }
    }

    /// Each type's element of an EAM potential.
    pub fn elements(&self) -> Option<&[usize]> {
        if let Unbonded::Metal(_, elements) = &self.unbonded { Some(elements) } else { None }
    }

    /// Puts what a file can hold of them into its head.
    pub fn describe(&self, frame: &mut Frame) {
        self.bonded.describe(frame);
        match &self.unbonded {
            Unbonded::Pairs(pairs) => pairs.describe(frame),
            Unbonded::Metal(..) => frame.lacks_potential = true,
        }
    }

    pub fn settings(&self, show: ShowFile) -> Value {
        let unbonded = match &self.unbonded {
            Unbonded::Pairs(pairs) => pairs.settings(show),
            Unbonded::Metal(metal, _) => json!({"potential": metal.settings(show)}),
        };
        let walls = super::without_empty([("walls", self.walls.iter().map(wall_settings).collect())]);
        super::joined([unbonded, self.bonded.settings(), walls])
    }

    pub fn field<T: Real>(&self) -> Field<T> {
        let pairs = match &self.unbonded {
            Unbonded::Pairs(pairs) => pairs,
            Unbonded::Metal(metal, elements) => {
                let field =
                    ForceField::without_pairs(self.types).with(Eam::<T>::new(metal.tables.clone(), elements.clone()));
                return Field::Plain(self.completed(field, None::<Tabulated<T>>));
            }
        };
        let (mut formulas, mut tables) = (BTreeMap::new(), None);
        for ((a, b), form, cutoff) in pairs.each() {
            match form {
                Form::Formula(form) => _ = formulas.insert((a, b), (form, cutoff)),
                Form::Table { table, .. } => {
                    tables =
                        Some(tables.unwrap_or_else(|| Tabulated::<T>::new(self.types)).with([a, b], table, cutoff));
                }
            }
        }
        let none = (PairForm::LennardJones { epsilon: 0.0, sigma: 0.0 }, pairs.cutoff());
        let formula = |a, b| formulas.get(&(a, b)).copied().unwrap_or(none);
        let plain = |form| {
            if let PairForm::LennardJones { epsilon, sigma } = form {
                Some(LennardJones::new(epsilon, sigma))
            } else {
                None
            }
        };
        if formulas.is_empty() {
            Field::Plain(self.completed(ForceField::without_pairs(self.types), tables))
        } else if formulas.values().all(|&(form, _)| plain(form).is_some()) {
            let field =
                ForceField::new(self.types, |a, b| (plain(formula(a, b).0).expect("all are plain"), formula(a, b).1));
            Field::Plain(self.completed(field, tables))
        } else {
            Field::Any(
                self.completed(ForceField::new(self.types, |a, b| (formula(a, b).0.into(), formula(a, b).1)), tables),
            )
        }
    }

    fn completed<T: Real, P: Copy>(&self, mut field: ForceField<P>, tables: Option<Tabulated<T>>) -> ForceField<P> {
        if let Unbonded::Pairs(pairs) = &self.unbonded {
            field = field.truncated(pairs.truncation).tail_correction(pairs.has_tail);
        }
        let Bonded { bonds, angles, special, .. } = &self.bonded;
        let field = tables.into_iter().fold(field, ForceField::with);
        let field = self.walls.iter().copied().fold(field, ForceField::with);
        field.with_bonds(bonds.clone(), special.unwrap_or([1.0; 3])).with_angles(angles.clone())
    }
}

impl<T: Real> Field<T> {
    pub fn check(&self, start: Start, setup: &Setup) -> oxsolve_solvers::Result<()> {
        match self {
            Self::Plain(field) => Plan::check(start, field, setup),
            Self::Any(field) => Plan::check(start, field, setup),
        }
    }

    pub fn plan(&self, start: Start, setup: &Setup, ranks: usize) -> oxsolve_solvers::Result<Plan> {
        match self {
            Self::Plain(field) => Plan::new(start, field, setup, ranks),
            Self::Any(field) => Plan::new(start, field, setup, ranks),
        }
    }

    pub fn simulation(
        &self,
        queue: &Queue,
        start: Start,
        setup: &Setup,
        ranks: Arc<dyn Communicator>,
    ) -> oxsolve_solvers::Result<Simulation> {
        match self {
            Self::Plain(field) => Simulation::on_ranks(queue, start, field, setup, ranks),
            Self::Any(field) => Simulation::on_ranks(queue, start, field, setup, ranks),
        }
    }
}
