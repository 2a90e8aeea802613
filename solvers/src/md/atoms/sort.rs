//! Sorting atoms by cell, and by id within a cell. The order depends on their reference positions alone.

use super::decomposition::{Subdomain, owns};
use super::store::{MAX_SLOTS, Record, Store, make_room, with_spare};
use crate::md::system::{CellGrid, PeriodicBox, cell_of, to_fixed};
use crate::support::{Result, refuse};
use oxsolve_kernels::vector::{copy, exclusive_scan, fill};
use oxsolve_kernels::{Atomic, Buffer, Index, Launch, Plain, Queue, Table, ViewMut, kernel};

const DROPPED: u32 = u32::MAX;

#[derive(Clone, Copy, Plain)]
#[repr(C)]
pub struct CellSlot {
    cell: u32,
    /// At first the record's turn in its cell, which is by chance; and then its slot.
    pub slot: u32,
}

/// Of the first `residents` records, drops the old ghosts and the atoms that have left.
#[kernel]
fn count_cells(
    place: &mut CellSlot,
    record: &Record,
    at: Index,
    counts: &mut Atomic<u32>,
    residents: usize,
    subdomain: Subdomain,
    pbc: PeriodicBox,
    cells: CellGrid,
) {
    let fixed = to_fixed(pbc, record.reference, 0);
    *place = CellSlot { cell: DROPPED, slot: 0 };
    if at[0] >= residents || (record.id != 0 && owns(subdomain, fixed)) {
        let cell = cell_of(cells, fixed);
        *place = CellSlot { cell, slot: counts.fetch_add(cell as usize, 1) };
    }
}

#[kernel]
fn enter_cells(members: &mut Atomic<u64>, place: &CellSlot, record: &Record, starts: Table<u32>) {
    if place.cell != DROPPED {
        members.store((starts[place.cell as usize] + place.slot) as usize, record.id);
    }
}

#[kernel]
fn order_cells(
    place: &mut CellSlot,
    order: &mut Atomic<u32>,
    record: &Record,
    at: Index,
    starts: Table<u32>,
    members: Table<u64>,
) {
    if place.cell != DROPPED {
        let (first, end) = (starts[place.cell as usize], starts[place.cell as usize + 1]);
        let mut slot = first;
        for member in first..end {
            slot += (members[member as usize] < record.id) as u32;
        }
        place.slot = slot;
        order.store(slot as usize, at[0] as u32);
    }
}

/// How many records there are: this rank's old slots, and then arrivals, and then ghosts.
#[derive(Clone, Copy)]
pub struct RecordCounts {
    pub residents: usize,
    pub first_ghost: usize,
    pub records: usize,
}

impl RecordCounts {
    pub fn without_ghosts(residents: usize, records: usize) -> Self {
        Self { residents, first_ghost: records, records }
    }

    pub fn ghosts(self) -> usize {
        self.records - self.first_ghost
    }
}

pub struct Sorter {
    pub cells: CellGrid,
    subdomain: Subdomain,
    /// The slots of each cell start here, and a last entry ends them.
    pub starts: Buffer<u32>,
    pub records: Buffer<Record>,
    /// Where each record went.
    pub places: Buffer<CellSlot>,
    counts: Buffer<u32>,
    scan: Vec<Launch>,
    members: Buffer<u64>,
    order: Buffer<u32>,
}

impl Sorter {
    pub const BYTES_A_SLOT: usize = size_of::<Record>() + size_of::<CellSlot>() + 12;
    pub const BYTES_A_CELL: usize = 9;

    pub fn new(queue: &Queue, cells: CellGrid, subdomain: Subdomain) -> Result<Self> {
        if cells.count() >= DROPPED as usize {
            refuse!("atoms", "a rank would have {} cells, and 2^32 is the limit; use more", cells.count());
        }
        let counts = queue.zeros(cells.count() + 1)?.named("cell counts");
        let mut starts = queue.zeros(counts.len())?.named("cells");
        let scan = exclusive_scan(queue, &counts, &mut starts)?;
        let (places, members, order) = (queue.zeros(0)?, queue.zeros(0)?, queue.zeros(0)?);
        let records = queue.zeros(0)?.named("records");
        Ok(Self { cells, subdomain, starts, records, places, counts, scan, members, order })
    }

    /// Gives the place of so many `newcomers`, after the first `kept` records. If that needs more room, `spare` more is made.
    pub fn append(&mut self, kept: usize, newcomers: usize, spare: usize) -> Result<ViewMut<'_, Record, 1>> {
        let (queue, length) = (self.records.queue().clone(), kept + newcomers);
        if length > MAX_SLOTS {
            refuse!("atoms", "a rank would hold {length}, and the limit is 2^31; use more ranks");
        }
        if length > self.records.len() {
            let mut larger = queue.zeros(with_spare(length + spare))?.named("records");
            if kept > 0 {
                queue.launch(kept, copy(&mut larger, &self.records))?;
            }
            self.records = larger;
        }
        make_room(&mut self.places, length)?;
        make_room(&mut self.members, length)?;
        make_room(&mut self.order, length)?;
        Ok(self.records.view_mut().slice(kept..length)?)
    }

    /// The launches that fill the store from the records.
    pub fn launches(&mut self, store: &mut Store, totals: RecordCounts) -> Result<Vec<Launch>> {
        let Self { cells, subdomain, starts, records, places, counts, scan, members, order } = self;
        let (count, records, starts, pbc) = (totals.records, &*records, &*starts, store.pbc);
        let mut launches = vec![
            Launch::new(counts.len(), fill(&mut *counts, 0_u32))?,
            Launch::new(count, count_cells(&mut *places, records, counts, totals.residents, *subdomain, pbc, *cells))?,
        ];
        launches.extend(scan.iter().cloned());
        launches.push(Launch::new(count, enter_cells(&mut *members, &*places, records, starts))?);
        launches.push(Launch::new(count, order_cells(places, &mut *order, records, starts, &*members))?);
        launches.push(store.fill_from(records, order, totals.first_ghost as u32)?);
        Ok(launches)
    }
}
