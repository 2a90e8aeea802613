//! What a kernel is compiled to know about an argument, beyond its type.

use super::unrolled::VECTOR_BYTES;
use crate::lang::Module;
use crate::launch::{Binding, Passing, Reach, WARP};

#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Known {
    Nothing,
    /// The bytes of a [`Constant`](crate::Constant).
    Value(Vec<u8>),
    /// A table that is not empty, that 32 bits index, and that is aligned for the widest loads that divide an element.
    CompactTable,
    /// The length of a 2-D array's rows, if a team could take an element a thread, with no loop.
    ShortRows(usize),
}

impl Known {
    pub fn of(binding: &Binding) -> Self {
        let Some(raw) = &binding.raw else {
            return if binding.literal.is_some() { Self::Value(binding.value.clone()) } else { Self::Nothing };
        };
        let (length, alignment) = (raw.shape[2], 1 << (raw.element_bytes | VECTOR_BYTES).trailing_zeros());
        let is_compact = (1..=u32::MAX as usize).contains(&length) && raw.address.is_multiple_of(alignment);
        match binding.role.reach {
            Reach::Any if raw.rank == 1 && !binding.role.writes() && is_compact => Self::CompactTable,
            Reach::Row if binding.offsets.is_none() && length <= WARP => Self::ShortRows(length),
            _ => Self::Nothing,
        }
    }
}

/// The C++ for what the body is given of the argument at `position`.
pub fn argument(binding: &Binding, passing: &Passing, position: usize, module: &mut Module) -> String {
    match (Known::of(binding), binding.literal) {
        (Known::Value(bytes), Some(literal)) => literal(&bytes, module),
        (Known::CompactTable, _) => format!("ox::compact({})", passing.argument_at(position)),
        (Known::ShortRows(length), _) => format!("arg{position}.short_row(at.items[2], {length})"),
        _ => passing.argument_at(position),
    }
}
