//! Ranks, and grids that are split among them.
//!
//! - [`World::run`] starts MPI under a launcher, and is one process otherwise.
//! - A [`Domain`] is one rank's block of a grid. [`Stencil`](crate::Stencil) sweeps one with any kernel.
//! - [`Halos`] refills the halos of several fields at once, for a loop of your own.
//! - [`Ghosts`] fetches scattered elements of a split vector.
//! - An [`Exchange`] is what both are made of, for any other pattern.
//! - [`collect`] lets rank zero read a split array, a piece at a time, and [`deal`] lets many ranks.
//!
//! A function here that takes a communicator or a domain is collective: every rank calls it, in the same order.

pub use crate::exchange::{Exchange, Ghosts, Messages, Peer};
pub use crate::grid::{Domain, Halo, Halos, MAX_RANKS, Partition, ScriptedHalos, Split};
#[cfg(feature = "mpi")]
pub use crate::ranks::Mpi;
pub use crate::ranks::{
    Collector, Communicator, Failure, Incoming, Launcher, Message, Node, OneProcess, Outgoing, World, collect, deal,
};
/// The version of the `mpi` crate whose communicators [`Mpi::new`] takes.
#[cfg(feature = "mpi")]
pub use mpi;
