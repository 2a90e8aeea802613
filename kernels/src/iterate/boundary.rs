//! What lies beyond the edges of a grid.

use crate::comm::Domain;
use crate::error::invalid;
use crate::vector::copy;
use crate::{Field, Launch, Plain, Result};

/// What the halo holds at one end of an axis.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Boundary {
    /// Whatever the starting field's halo holds there.
    Fixed,
    /// The interior's mirror image, so that the first halo point copies the adjacent one.
    Mirror,
    /// The points at the other end of the axis, which must be periodic too.
    Periodic,
}

pub(super) fn check<const D: usize>(domain: &Domain<D>, boundaries: &[[Boundary; 2]; D], halo: usize) -> Result<()> {
    let partition = domain.partition();
    let thinnest = partition.block(domain.communicator().size() - 1).shape();
    for (axis, &[low, high]) in boundaries.iter().enumerate() {
        if (low == Boundary::Periodic) != (high == Boundary::Periodic) {
            invalid!("axis {axis} is periodic at one end only; make both ends periodic, or neither");
        }
        let copied = [low, high] != [Boundary::Fixed; 2] || partition.ranks_per_axis()[axis] > 1;
        if copied && thinnest[axis] < halo {
            invalid!(
                "a block {} points thick along axis {axis} cannot fill a halo of {halo}; use a larger grid or fewer ranks",
                thinnest[axis]
            );
        }
    }
    Ok(())
}

/// The launches that refill the parts of the halo that this rank can fill alone.
///
/// Each copies the other axes' halos along, and the first axis, which ranks exchange, comes last.
/// That leaves the right values in edges and corners.
pub(super) fn refresh<T: Plain, const D: usize>(
    domain: &Domain<D>,
    boundaries: &[[Boundary; 2]; D],
    field: &mut Field<T, D>,
) -> Result<Vec<Launch>> {
    let (shape, halo) = (field.shape(), field.halo());
    let mut launches = vec![];
    for axis in (0..D).rev() {
        let touches = domain.touches(axis);
        for side in 0..2 {
            // Seen from the high end, the grid looks just as it does from the low end.
            let padded = field.view_mut().with_halo();
            let padded = if side == 0 { padded } else { padded.reversed(axis)? };
            let (ghosts, rest) = padded.split_at(axis, halo)?;
            let layers = |start: usize| rest.view().slice(rest.interior().along(axis, start..start + halo));
            let source = match boundaries[axis][side] {
                Boundary::Mirror if touches[side] => layers(0)?.reversed(axis)?,
                Boundary::Periodic if touches == [true; 2] => layers(shape[axis] - halo)?,
                _ => continue,
            };
            launches.push(Launch::new(ghosts.interior(), copy(ghosts, source))?);
        }
    }
    Ok(launches)
}
