//! Deep halos for arrays that have no room for them.

use super::{Domain, Halo, HaloTransfer, PlacedView, plan_exchange};
use crate::array::copy_words;
use crate::base::{Bytes, Result, SignedRegion};
use crate::exchange::Exchange;
use crate::memory::{Label, RawView};

/// Copies of the parts of an array that lie along a block's rim, which go on into other ranks' blocks.
pub struct DeepHalo {
    /// Each has the block's own point zero, which it need not hold.
    views: Vec<PlacedView>,
    reach: usize,
    /// How much of the array's halo they take along at the grid's edges.
    edge: usize,
}

impl DeepHalo {
    /// One for each of `pieces` and `reach` points around it, with the elements of `array`. `grid` says where the grid ends.
    pub fn new<const D: usize>(
        domain: &Domain<D>,
        grid: &Halo<D>,
        array: &RawView,
        pieces: &[SignedRegion],
        [reach, edge]: [usize; 2],
    ) -> Result<Self> {
        let all = grid.surroundings(domain, reach, edge);
        let view = |piece: &SignedRegion| -> Result<PlacedView> {
            let region = piece.grown(array.margin(reach)).within(&all);
            // Rows start where the piece's do in the array, relative to a cache line, so that wide loads stay aligned.
            let (unit, [planes, rows, _]) = (16, region.shape());
            let left = region.0[2].start - region.0[2].start.rem_euclid(unit);
            let pitch = ((region.0[2].end - left) as usize).next_multiple_of(unit as usize);
            let bytes = Bytes(planes as u128 * rows as u128 * pitch as u128 * array.element_bytes as u128);
            let mut raw = RawView::allocate(array.queue(), bytes, array.element_bytes, Label::fresh(bytes))?
                .packed(D, [planes, rows, pitch]);
            raw.storage.label.rename("deep halo");
            raw.advance([-region.0[0].start, -region.0[1].start, -left]);
            Ok(PlacedView { raw, region })
        };
        Ok(Self { views: pieces.iter().map(view).collect::<Result<_>>()?, reach, edge })
    }

    /// Stands in for the array in a launch over the piece of this number.
    pub fn view(&self, number: usize, piece: &SignedRegion) -> RawView {
        self.views[number].raw.over(piece)
    }

    /// What fills them from `array` and from the neighbours'.
    pub fn transfer<const D: usize>(&self, domain: &Domain<D>, grid: &Halo<D>, array: &RawView) -> HaloTransfer {
        HaloTransfer {
            from: PlacedView { raw: array.clone(), region: grid.surroundings(domain, 0, self.edge) },
            crossings: grid.crossings(domain, self.reach, self.edge),
            to: self.views.clone(),
            copier: copy_words,
        }
    }

    /// The exchange that fills one for each of `halos`' fields. It refreshes the grid's edges first.
    pub fn exchange_of<const D: usize>(domain: &Domain<D>, deep: &[Self], halos: &[Halo<D>]) -> Result<Exchange> {
        let (mut refresh, mut transfers) = (vec![], vec![]);
        for (deep, halo) in deep.iter().zip(halos) {
            refresh.extend(halo.refresh(domain)?);
            transfers.push(HaloTransfer { copier: halo.copier, ..deep.transfer(domain, halo, &halo.field) });
        }
        plan_exchange(domain, halos[0].field.queue(), refresh, &transfers)
    }
}
