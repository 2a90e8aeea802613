//! The processes of a job: starting them, and sending bytes between them.

mod collect;
mod collective;
mod communicator;
#[cfg(feature = "mpi")]
mod gpu_aware;
mod launcher;
#[cfg(feature = "mpi")]
mod library;
mod node;
mod profiles;
mod tree;
mod world;

pub use collect::{Collector, collect, deal};
pub(crate) use communicator::with_tag;
pub use communicator::{CachedRanks, Communicator, Incoming, Message, OneProcess, Outgoing};
pub use launcher::Launcher;
#[cfg(feature = "mpi")]
pub use library::Mpi;
pub use node::Node;
pub use world::{Failure, World};
