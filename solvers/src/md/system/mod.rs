//! What is simulated: the box, its atoms, their bonds and groups, pair potentials, and units.

mod bounds;
mod cells;
mod configuration;
mod copies;
mod groups;
mod lattice;
mod potential;
mod random;
mod share;
mod space;
mod topology;
mod units;

pub use {bounds::*, cells::*, configuration::*, groups::*, lattice::*, potential::*};
pub use {random::*, share::*, space::*, topology::*, units::*};
