//! What is simulated: the box, its atoms, their bonds and groups, pair potentials, and units.

mod bounds;
mod cells;
mod configuration;
mod groups;
mod lattice;
mod potential;
mod random;
mod space;
mod topology;
mod units;

pub use {bounds::*, cells::*, configuration::*, groups::*, lattice::*, potential::*};
pub use {random::*, space::*, topology::*, units::*};
