//! Working with arrays that live on the host: data regions, asynchronous transfers and pipelines.

mod chunks;
mod mapped;
mod pinned;
mod pipeline;
mod region;
mod scope;
mod slots;
mod source;
mod stage;

pub use mapped::{Entered, HostView, Mapped};
pub use pinned::{InFlight, Pinned};
pub use pipeline::{Pipeline, Streamed};
pub use region::DataRegion;
pub use scope::{Scope, scope};
pub use source::{Data, DataMut};
pub(crate) use {
    source::{Source, dimension, on_host, packed_on_host},
    stage::launch,
};
