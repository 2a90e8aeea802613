//! Molecular dynamics from parts: a box, force terms that add up, integrators and observers.
//!
//! Pairs, metals, bonds and walls are built in. Add a [`Potential`], a [`ForceTerm`] or an [`Observer`] of your own.
//!
//! ```
//! use oxsolve_solvers::md::{Crystal, Dynamics, ForceField, Lattice, LennardJones, Setup, Simulation, Velocities};
//! use oxsolve_solvers::{Choice, Queue};
//! use std::ops::ControlFlow;
//!
//! let queue = Queue::open(Choice::Auto, None)?;
//! let crystal = Lattice::new(Crystal::Fcc, [5, 5, 5], 0.8442);
//! let field = ForceField::new(1, |_, _| (LennardJones::<f64>::new(1.0, 1.0), 2.5));
//! let mut setup = Setup::default();
//! setup.velocities = Some(Velocities::new(1.44, 1));
//!
//! let mut melt = Simulation::new(&queue, &crystal, &field, &setup)?;
//! assert!((melt.thermo().potential_energy + 6.773368053).abs() < 1e-9);
//! melt.run(&Dynamics::new(0.005), 100, |_step, _reports| ControlFlow::Continue(()))?;
//! assert!(melt.thermo().temperature < 0.9);
//! # Ok::<(), oxsolve_solvers::Error>(())
//! ```

// The layers, lowest first. Each imports only earlier ones.
mod system;
mod atoms;
mod lists;
mod ghosts;
mod forces;
mod integrators;
mod simulation;
mod observers;
pub mod files;

pub use atoms::Record;
pub use forces::{AnglePotential, BondPotential, Eam, EamTables, PairTable, Tabulated, Wall, WallKind};
pub use forces::{Evaluation, ForceField, ForceTerm, Tally};
pub use integrators::{Coupling, Piston, Search};
pub use lists::{ListLayout, Lists};
pub use observers::{Observer, Rdf, Snapshot};
pub use simulation::{Average, Barostat, Baseline, Bath, Dynamics, Method, Minimizer, Moment};
pub use simulation::{Plan, Setup, Simulation, Start, Thermo, Thermostat, Velocities};
pub use system::{Angle, Atom, Bond, Bounds, Configuration, Crystal, Group, Joint, Lattice, Share, Site, Space};
pub use system::{AnyPair, LennardJones, MAX_ID, MAX_TYPES, PairForm, Potential, Species, Topology, Truncation, Units};
