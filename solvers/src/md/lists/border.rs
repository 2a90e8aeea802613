//! The atoms whose lists may hold ghosts. A GPU walks the other lists while the ghosts' positions are on their way.

use crate::Result;
use crate::md::atoms::{Store, Subdomain, is_interior, make_room};
use crate::md::system::{FixedPosition, Site};
use oxsolve_kernels::vector::fill;
use oxsolve_kernels::{Atomic, Blocks, Buffer, Call, Index, Launch, Plain, Queue, Table, kernel};

/// The place of a slot that is not on the border.
const INSIDE: u32 = u32::MAX;

/// The atoms that one launch walks the lists of.
#[derive(Clone, Copy, PartialEq)]
pub enum Portion {
    /// There is a point for each slot.
    All,
    /// Likewise, but the border's lists count as empty.
    Interior,
    /// There is a point for each atom of the border.
    Border,
}

#[kernel]
fn find_border(
    place: &mut u32,
    interior_length: &mut u32,
    count: &mut Atomic<u32>,
    slots: &mut Atomic<u32>,
    lengths: &mut Atomic<u32>,
    length: &u32,
    site: &Site,
    fixed: &FixedPosition,
    at: Index,
    subdomain: Subdomain,
) {
    *place = INSIDE;
    *interior_length = *length;
    if site.is_own() && !is_interior(subdomain, *fixed) {
        *place = count.fetch_add(0, 1);
        *interior_length = 0;
        slots.store(*place as usize, at[0] as u32);
        lengths.store(*place as usize, *length);
    }
}

/// A block of one is touched only where the body does so, and most values stay as they are.
#[kernel]
fn take_border<T: Plain>(value: &mut [T], place: &u32, of_border: Table<T>) {
    if *place != INSIDE {
        value[0] = of_border[*place as usize];
    }
}

pub struct Border {
    pub count: usize,
    counter: Buffer<u32>,
    /// Of each atom of the border, in an order that is by chance.
    pub slots: Buffer<u32>,
    pub lengths: Buffer<u32>,
    /// Of each slot.
    places: Buffer<u32>,
    pub interior_lengths: Buffer<u32>,
}

impl Border {
    /// With a force and a tally for a border of a quarter of the slots.
    pub const BYTES_A_SLOT: usize = 4 * size_of::<u32>() + size_of::<[f64; 10]>() / 4;

    pub fn new(queue: &Queue) -> Result<Self> {
        let [slots, lengths, places, interior_lengths] = [(); 4].map(|()| queue.zeros(0));
        Ok(Self {
            count: 0,
            counter: queue.zeros(1)?,
            slots: slots?,
            lengths: lengths?,
            places: places?,
            interior_lengths: interior_lengths?,
        })
    }

    /// Finds it among new lists with `all_lengths`.
    pub fn find(&mut self, all_lengths: &Buffer<u32>, store: &Store, subdomain: Subdomain) -> Result<()> {
        let Self { counter, slots, lengths, places, interior_lengths, .. } = self;
        for buffer in [&mut *slots, lengths, places, interior_lengths] {
            make_room(buffer, store.slots)?;
        }
        let (clearing, Store { sites, fixed_refs, .. }) = (Launch::new(1, fill(&mut *counter, 0_u32))?, store);
        let call = find_border(
            places,
            interior_lengths,
            &mut *counter,
            slots,
            lengths,
            all_lengths,
            sites,
            fixed_refs,
            subdomain,
        );
        sites.queue().run([clearing, Launch::new(store.slots, call)?])?;
        self.count = counter.to_vec()?[0] as usize;
        Ok(())
    }

    /// The kernel that puts what was found for the border among the `values` of all slots.
    pub fn joining<T: Plain>(&self, values: &mut Buffer<T>, of_border: &Buffer<T>) -> Call<'static> {
        take_border::<T>(Blocks::of(values, [1]), &self.places, of_border)
    }
}
