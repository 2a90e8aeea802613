//! One argument of a call, with its type erased, and how it must fit a launch.

use super::{Cut, Launch, Reach, Role};
use crate::base::{Error, Region, Result, own_axes, three_axes};
use crate::lang::{DeviceType, Module};
use crate::memory::RawView;
use std::any::TypeId;

#[derive(Clone)]
pub struct Binding {
    pub(crate) name: &'static str,
    pub(crate) role: Role,
    pub(crate) raw: Option<RawView>,
    /// Where the rows of a `Row` start, unless they are those of a 2-D view, or the indices of a `Scattered`.
    pub(crate) offsets: Option<RawView>,
    /// The mean length of a `Row`'s rows, or the length that a `Scattered`'s indices were checked against.
    pub(crate) row_length: usize,
    /// How the array of a `Block` is shared out.
    pub(crate) cut: Cut,
    /// The colour of a `Coloured` that the launch runs.
    pub(crate) colour: usize,
    /// In an array of fields, this one's place and their number.
    pub(crate) member: Option<[usize; 2]>,
    /// Whether the launch assigns every element that it covers before any use, so their old values cannot matter.
    pub(crate) overwrites: bool,
    /// The bytes of a value, with zeroes for its padding.
    pub(crate) value: Vec<u8>,
    /// Writes those bytes as C++, if the value is a `Constant`.
    pub(crate) literal: Option<fn(&[u8], &mut Module) -> String>,
    /// The C++ type of the element, value or reduction.
    pub(crate) spelling: fn(&mut Module) -> String,
    /// That type in Rust.
    pub(crate) element: TypeId,
    /// Whether ranks can exchange the elements of this array as bytes.
    pub(crate) is_pod: bool,
    /// Set for a host array, which has to be moved.
    pub(crate) copier: Option<Copier>,
}

/// Makes the launch that copies one view into another of the same shape and type.
pub type Copier = fn(to: &RawView, from: &RawView) -> Result<Launch>;

impl Binding {
    pub(crate) fn new<T: DeviceType + 'static>(role: Role, raw: Option<RawView>) -> Self {
        Self {
            name: "",
            role,
            raw,
            offsets: None,
            row_length: 0,
            cut: Cut::Lines,
            colour: 0,
            member: None,
            overwrites: false,
            value: vec![],
            literal: None,
            spelling: T::spelling,
            element: TypeId::of::<T>(),
            is_pod: false,
            copier: None,
        }
    }

    /// # Panics
    /// For a value or an index.
    #[inline]
    pub(crate) fn memory(&self) -> &RawView {
        self.raw.as_ref().expect("an array is bound to memory")
    }

    /// Whether each part of a launch touches only a part of this argument.
    pub(crate) fn splits(&self) -> bool {
        self.role.follows_points() || (matches!(self.role.reach, Reach::Row | Reach::Block) && self.offsets.is_none())
    }

    /// The memory of a point's own row, line or block, on average.
    pub(crate) fn own_bytes(&self) -> Option<usize> {
        match self.role.reach {
            Reach::Row => Some(self.row_length * self.memory().element_bytes),
            Reach::Block => Some(self.cut.bytes(self.memory())),
            _ => None,
        }
    }

    /// The points that a launch of this extent may touch.
    pub(crate) fn footprint(&self, extent: [usize; 3]) -> Option<RawView> {
        let raw = self.raw.as_ref()?;
        Some(match self.role.reach {
            _ if !self.splits() => raw.clone(),
            Reach::Row => raw.part([1, extent[2], raw.shape[2]].into()),
            Reach::Block => raw.part(self.cut.elements(raw, extent.into())),
            _ if self.role.radius() > 0 && !extent.contains(&0) => raw.part(extent.into()).grown(self.role.radius()),
            _ => raw.part(extent.into()),
        })
    }

    /// Moves on to a later first point.
    pub(crate) fn advance(&mut self, points: [usize; 3]) {
        let by = points.map(|points| points as isize);
        match (&mut self.raw, &mut self.offsets, self.role) {
            (_, Some(offsets), _) => *offsets = offsets.part([0..1, 0..1, points[2]..offsets.shape[2]].into()),
            (Some(rows), None, role) if role.reach == Reach::Row => rows.advance([0, by[2], 0]),
            (Some(raw), None, role) if role.reach == Reach::Block => *raw = self.cut.onwards(raw, points),
            (Some(raw), None, role) if role.follows_points() => raw.advance(by),
            _ => {}
        }
    }

    /// Checks the argument against the region, and moves on to the region's first point.
    pub(crate) fn fit<const D: usize>(&mut self, kernel: &'static str, region: &Region<D>) -> Result<()> {
        let argument = self.name;
        if let Some(problem) = self.misfit(region) {
            return Err(Error::Argument { kernel, argument, problem });
        }
        if let (radius @ 1.., Some(raw)) = (self.role.radius(), &self.raw) {
            let (start, end, shape) = (region.start(), region.end(), own_axes::<_, D>(raw.shape));
            let margin = (0..D).map(|axis| start[axis].min(shape[axis] - end[axis])).min().unwrap_or(0);
            if margin + raw.halo < radius && !region.is_empty() {
                return Err(Error::HaloTooThin { kernel, argument, radius, halo: raw.halo });
            }
        }
        self.advance(three_axes(region.start(), 0));
        Ok(())
    }

    fn misfit<const D: usize>(&self, region: &Region<D>) -> Option<String> {
        let other_rank = |rank| format!("is {rank}-D, but the launch region is {D}-D; make them agree");
        let is_strided = |raw: &RawView| raw.strides[2] != 1 && raw.shape[2] > 1;
        let end = region.end();
        match (self.role.reach, &self.raw) {
            (Reach::Index { rank }, _) => (rank != D).then(|| other_rank(rank)),
            (_, Some(raw)) if self.role.reduces() && raw.points() != 1 => {
                Some(format!("is a reduction, but was given {} elements; slice the view to one", raw.points()))
            }
            (Reach::Row, _) if D != 1 => {
                Some(format!("is a `Row`, but the launch region is {D}-D; launch over the rows"))
            }
            (Reach::Scattered, _) if D != 1 => {
                Some(format!("is `Scattered`, but the launch region is {D}-D; launch over the indices"))
            }
            (Reach::Scattered, Some(raw)) if raw.shape[2] < self.row_length => Some(format!(
                "has {} elements, but its indices were checked for {}; pass an array of that length",
                raw.shape[2], self.row_length
            )),
            (Reach::Scattered, _) => self.offsets.as_ref().filter(|indices| indices.shape[2] < end[0]).map(|indices| {
                format!("has {} indices, but the launch reaches {}; shrink the region", indices.shape[2], end[0])
            }),
            (Reach::Block, Some(raw)) => self.cut.misfit(raw, region, self.role.writes()),
            (Reach::Coloured { colours, .. }, _) if self.colour >= colours => {
                Some(format!("has {colours} colours, but was given colour {}; count them from 0", self.colour))
            }
            (Reach::Any | Reach::Row, Some(raw)) if self.offsets.iter().chain([raw]).any(is_strided) => {
                Some("is strided along its last axis, and must be contiguous there; copy it first".to_owned())
            }
            (Reach::Row, Some(raw)) => match self.offsets.as_ref().map(|offsets| offsets.shape[2]) {
                Some(offsets) => (offsets <= end[0]).then(|| {
                    format!("has {offsets} offsets, but the launch reaches row {}; give one more than that", end[0])
                }),
                None => (raw.shape[1] < end[0]).then(|| {
                    format!("has {} rows, but the launch reaches {}; shrink the region", raw.shape[1], end[0])
                }),
            },
            (_, Some(raw)) if self.role.follows_points() => {
                let shape = own_axes::<_, D>(raw.shape);
                if raw.rank != D {
                    return Some(other_rank(raw.rank));
                }
                (0..D).any(|axis| end[axis] > shape[axis]).then(|| {
                    format!("has the shape {shape:?}, but the launch region reaches {end:?}; shrink the region or pass a larger array")
                })
            }
            _ => None,
        }
    }
}
