//! Memory with its type erased, and which work has touched each part of it.

mod history;
mod raw_view;
mod recycler;
mod storage;
mod usage;

pub use history::{History, history, note_exchange, note_write};
pub use raw_view::{RawView, on_host, packed_on_host};
pub use recycler::Recycler;
pub use storage::{ALIGNMENT, Label, Memory, Residence, Storage};
pub use usage::{Access, Ticket, Usage};
