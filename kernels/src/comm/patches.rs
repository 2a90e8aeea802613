//! Deep halos for arrays that have no room for them.

use super::halos::{Holder, Shipment};
use super::{Domain, Halo, Halos};
use crate::data::{Label, Window, copy_words};
use crate::zone::Zone;
use crate::{Bytes, Result};

/// Copies of the parts of an array that lie along a block's rim, which go on into other ranks' blocks.
pub struct Patches {
    /// Each has the block's own point zero, which it need not hold.
    holders: Vec<Holder>,
    reach: usize,
    /// How much of the array's halo they take along at the grid's edges.
    edge: usize,
}

impl Patches {
    /// One for each of `pieces` and `reach` points around it, with the elements of `array`. `grid` says where the grid ends.
    pub fn new<const D: usize>(
        domain: &Domain<D>,
        grid: &Halo<D>,
        array: &Window,
        pieces: &[Zone],
        [reach, edge]: [usize; 2],
    ) -> Result<Self> {
        let all = grid.surroundings(domain, reach, edge);
        let holder = |piece: &Zone| -> Result<Holder> {
            let zone = piece.grown(array.margin(reach)).within(&all);
            // Rows start where the piece's do in the array, relative to a cache line, so that wide loads stay aligned.
            let (unit, [planes, rows, _]) = (16, zone.shape());
            let left = zone.0[2].start - zone.0[2].start.rem_euclid(unit);
            let pitch = ((zone.0[2].end - left) as usize).next_multiple_of(unit as usize);
            let bytes = Bytes(planes as u128 * rows as u128 * pitch as u128 * array.element_bytes as u128);
            let mut window = Window::allocate(array.queue(), bytes, array.element_bytes, Label::fresh(bytes))?
                .packed(D, [planes, rows, pitch]);
            window.storage.label.rename("deep halo");
            window.advance([-zone.0[0].start, -zone.0[1].start, -left]);
            Ok(Holder { window, zone })
        };
        Ok(Self { holders: pieces.iter().map(holder).collect::<Result<_>>()?, reach, edge })
    }

    /// Stands in for the array in a launch over the piece of this number.
    pub fn window(&self, number: usize, piece: &Zone) -> Window {
        self.holders[number].window.over(piece)
    }

    /// What fills them from `array` and from the neighbours'.
    pub fn shipment<const D: usize>(&self, domain: &Domain<D>, grid: &Halo<D>, array: &Window) -> Shipment {
        Shipment {
            from: Holder { window: array.clone(), zone: grid.surroundings(domain, 0, self.edge) },
            crossings: grid.crossings(domain, self.reach, self.edge),
            to: self.holders.clone(),
            copier: copy_words,
        }
    }

    /// The exchange for the field that `halo` belongs to. It refreshes the grid's edges first.
    pub fn exchange_of<const D: usize>(&self, domain: &Domain<D>, halo: &Halo<D>) -> Result<Halos> {
        let shipment = Shipment { copier: halo.copier, ..self.shipment(domain, halo, &halo.field) };
        Halos::shipping(domain, halo.field.queue(), halo.refresh(domain)?, &[shipment])
    }
}
