//! The conductances across each cell's faces, in either of two forms.
//!
//! In one material they follow from a few numbers for each axis, and cost no memory. Otherwise they are stored. Kernels
//! take the stored ones as arrays of fields, which in one material are empty.

use oxsolve_kernels::{Field, Index, Near, Plain, Real, Schedule, device};

/// For the kernels that work out links, on elements of so many bytes. They read few arrays, so a GPU's thread would take
/// more points than its registers hold, and each is another copy of a long body to compile.
pub fn few_points(element_bytes: usize) -> Schedule {
    Schedule::new().unroll(32 / element_bytes)
}

/// One axis of a block of one material. Only its last cell may have another width than the rest.
#[derive(Clone, Copy, Plain)]
#[repr(C)]
pub struct Line<T> {
    pub first: usize,
    pub last: usize,
    pub below_first: T,
    pub inner: T,
    pub before_last: T,
    pub above_last: T,
    pub last_width: T,
    /// What flux edges add to the first and the last cell.
    pub influx: [T; 2],
    /// What a mean gradient adds to the temperature from one end to the other. Only stored links heed it.
    pub jump: T,
}

pub struct Links<T, W, const D: usize> {
    pub lines: [Line<W>; D],
    /// To the next cell along each axis. They have a halo of one.
    pub stored: Option<[Field<T, D>; D]>,
}

/// Evaluates `$call` with the stored ones of some [`Links`], as an array of fields.
macro_rules! with_stored {
    ($links:expr, $fields:pat => $call:expr) => {
        match ($links.fields(), $links.no_fields()) {
            (Some($fields), _) => $call,
            (None, $fields) => $call,
        }
    };
}
pub(super) use with_stored;

impl<T, W, const D: usize> Links<T, W, D> {
    pub fn fields(&self) -> Option<[&Field<T, D>; D]> {
        self.stored.as_ref().map(<[_; D]>::each_ref)
    }

    pub fn no_fields(&self) -> [&Field<T, D>; 0] {
        []
    }
}

impl Line<f64> {
    pub fn rounded<T: Real>(self) -> Line<T> {
        let Self { first, last, below_first, inner, before_last, above_last, last_width, influx, jump } = self;
        let [below_first, inner, before_last, above_last, last_width, jump] =
            [below_first, inner, before_last, above_last, last_width, jump].map(T::of);
        Line { first, last, below_first, inner, before_last, above_last, last_width, influx: influx.map(T::of), jump }
    }
}

/// The links of cell `at` to the one before and the one after.
#[device]
pub fn along<W: Real>(line: Line<W>, at: usize) -> [W; 2] {
    let low = if at == line.last { line.before_last } else { line.inner };
    let high = if at + 1 == line.last { line.before_last } else { line.inner };
    [if at == line.first { line.below_first } else { low }, if at == line.last { line.above_last } else { high }]
}

#[device]
pub fn width<W: Real>(line: Line<W>, at: usize) -> W {
    if at == line.last { line.last_width } else { W::of(1.0) }
}

/// As a share of an inner cell's.
#[device]
pub fn volume<W: Real, const D: usize>(lines: [Line<W>; D], at: [usize; D]) -> W {
    let mut volume = W::of(1.0);
    for axis in 0..D {
        volume *= width(lines[axis], at[axis]);
    }
    volume
}

#[device]
pub fn influx<W: Real>(line: Line<W>, at: usize) -> [W; 2] {
    let nothing = W::of(0.0);
    [if at == line.first { line.influx[0] } else { nothing }, if at == line.last { line.influx[1] } else { nothing }]
}

#[device]
pub fn indices<const D: usize>(at: Index<D>) -> [usize; D] {
    let mut indices = [0; D];
    for axis in 0..D {
        indices[axis] = at[axis];
    }
    indices
}

#[device]
pub fn uniform_faces<W: Real, const D: usize>(lines: [Line<W>; D], at: [usize; D]) -> [[W; 2]; D] {
    let mut faces = [[W::of(0.0); 2]; D];
    for axis in 0..D {
        let mut area = W::of(1.0);
        for other in 0..D {
            if other != axis {
                area *= width(lines[other], at[other]);
            }
        }
        let links = along(lines[axis], at[axis]);
        faces[axis] = [links[0] * area, links[1] * area];
    }
    faces
}

#[device]
pub fn inner_faces<W: Real, const D: usize>(lines: [Line<W>; D]) -> [[W; 2]; D] {
    let mut faces = [[W::of(0.0); 2]; D];
    for axis in 0..D {
        faces[axis] = [lines[axis].inner; 2];
    }
    faces
}

/// The low and the high face of each axis.
#[device]
pub fn faces<T: Real, W: Real, const D: usize, const LINKS: usize>(
    stored: [Near<T, D, 1>; LINKS],
    lines: [Line<W>; D],
    at: Index<D>,
) -> [[W; 2]; D] {
    if LINKS == 0 {
        return uniform_faces(lines, indices(at));
    }
    let mut faces = [[W::of(0.0); 2]; D];
    for axis in 0..LINKS {
        faces[axis] = [beside(stored[axis], axis, -1) as W, stored[axis][[0; D]] as W];
    }
    faces
}

/// The sum over all faces.
#[device]
pub fn diagonal<W: Real, const D: usize>(faces: [[W; 2]; D]) -> W {
    let mut total = faces[0][0] + faces[0][1];
    for axis in 1..D {
        total += faces[axis][0] + faces[axis][1];
    }
    total
}

/// The heat that enters a cell through its faces. Taking differences first gives exactly zero in a uniform field.
#[device]
pub fn inflow<T: Real, W: Real, const D: usize>(t: Near<T, D, 1>, faces: [[W; 2]; D]) -> W {
    let (centre, mut total) = (t[[0; D]] as W, W::of(0.0));
    for axis in 0..D {
        total +=
            faces[axis][0] * (beside(t, axis, -1) as W - centre) + faces[axis][1] * (beside(t, axis, 1) as W - centre);
    }
    total
}

/// The heat that enters a cell of the problem's own grid through each face. A void has no links, and holds NaN.
#[device]
pub fn flows<T: Real, W: Real, const D: usize>(
    t: Near<T, D, 1>,
    faces: [[W; 2]; D],
    lines: [Line<W>; D],
    at: Index<D>,
    is_stored: bool,
) -> [[W; 2]; D] {
    let (centre, nothing, mut flows) = (t[[0; D]] as W, W::of(0.0), faces);
    for axis in 0..D {
        let (line, fluxes) = (lines[axis], influx(lines[axis], at[axis]));
        let jumps = [
            if at[axis] == line.first { -line.jump } else { nothing },
            if at[axis] == line.last { line.jump } else { nothing },
        ];
        for side in 0..2 {
            let (link, drop) = (faces[axis][side], beside(t, axis, 2 * side as isize - 1) as W - centre);
            flows[axis][side] = if !is_stored {
                link * drop + fluxes[side]
            } else if link > nothing {
                link * (drop + jumps[side])
            } else {
                nothing
            };
        }
    }
    flows
}

/// The neighbour one step, forward or back, along `axis`.
#[device]
pub fn beside<T: Real, const D: usize>(t: Near<T, D, 1>, axis: usize, step: isize) -> T {
    let mut offset = [0; D];
    offset[axis] = step;
    t[offset]
}

/// The place of a point in C order.
#[device]
pub fn place<const D: usize>(at: [usize; D], shape: [usize; D]) -> usize {
    let mut place = 0;
    for axis in 0..D {
        place = place * shape[axis] + at[axis];
    }
    place
}

/// The point at a place in C order.
#[device]
pub fn point<const D: usize>(place: usize, shape: [usize; D]) -> [usize; D] {
    let (mut rest, mut at) = (place, [0; D]);
    for axis in (1..D).rev() {
        at[axis] = rest % shape[axis];
        rest /= shape[axis];
    }
    at[0] = rest;
    at
}
