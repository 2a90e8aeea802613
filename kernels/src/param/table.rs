//! [`Table`]: any element, to read.

use super::{Pointer, ReadsArray, read_only};
use crate::base::own_axes;
use crate::lang::{Plain, Strides, Table, bytes_of};
use crate::launch::{Binding, Effect, Passing, Reach, Role};

/// By the number of axes, from one.
const ON_GPU: [&Passing; 3] = [
    &Passing { member: "ox::PassedTable<$T>", bytes: address_and_length, argument: "$arg.table()" },
    &Passing { member: "ox::Grid<$T, 2>", bytes: address_and_layout::<2>, argument: "$arg" },
    &Passing { member: "ox::Grid<$T, 3>", bytes: address_and_layout::<3>, argument: "$arg" },
];

pub fn address_and_length(binding: &Binding) -> Vec<u8> {
    bytes_of(&[binding.memory().address, binding.memory().shape[2]])
}

fn address_and_layout<const D: usize>(binding: &Binding) -> Vec<u8> {
    let Strides::<D> { shape, strides } = layout(binding);
    [bytes_of(&binding.memory().address), bytes_of(&shape), bytes_of(&strides)].concat()
}

#[inline(always)]
fn layout<const D: usize>(binding: &Binding) -> Strides<D> {
    Strides { shape: own_axes(binding.memory().shape), strides: own_axes(binding.memory().strides) }
}

impl<T, const D: usize> ReadsArray<D> for Table<T, D> {
    type Element = T;
    const ROLE: Role = Role { reach: Reach::Any, effect: Effect::Read, on_gpu: Some(ON_GPU[D - 1]) };
}

read_only! {
    [T: Plain, const D: usize] Table<T, D> => Self, Self;
    open(_, bindings) = Table { first: Pointer::new(&bindings[0]).at, layout: layout(&bindings[0]) };
    seek(from, _) = from;
    value::<DENSE>(&table, _) = table;
}
