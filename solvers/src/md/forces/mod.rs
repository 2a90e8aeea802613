//! Force terms, which add up to the force on each atom. Each also tallies its energy and its virial.
//!
//! A thread works out all that a term does to one atom, and writes to no other. So a pair or a bond is evaluated from
//! both ends, sums have a fixed order, and no force is ever sent to another rank.

mod angles;
mod batch;
mod bonds;
mod eam;
mod field;
mod groups;
mod pairs;
mod splines;
mod tables;
mod term;
mod walls;

pub use angles::AnglePotential;
pub use batch::Style;
pub use bonds::{BondPotential, Bonds};
pub use eam::{Eam, EamTables};
pub use field::{ForceField, Terms};
pub use groups::Members;
pub use tables::{PairTable, Tabulated};
pub use term::{ACCOUNTS, Account, Evaluation, ForceTerm, Placed, Scene, Stage, Tally};
pub use walls::{Wall, WallKind};
