//! The job's `[[laplace.region]]` tables.

use oxsolve_solvers::laplace::{Fill, MAX_REGIONS, Region, Shape};
use serde_json::{Value as Json, json};

use super::boundary::read_film;
use super::{Given, Open, axes};
use crate::app::Show;
use crate::error::Refusal;
use crate::fields::{SOURCE_KEYS, Source};
use crate::job::{Entry, Key, Place};
use crate::precision::Precision;

/// The keys of each table.
pub const KEYS: &[Key] = &[
    Key::table("box", &[Key::value("from"), Key::value("to")]),
    Key::table("sphere", &[Key::value("center"), Key::value("radius")]),
    Key::value_or_table("mask", SOURCE_KEYS),
    Key::value("conductivity"),
    Key::value("power"),
    Key::value("fixed"),
    Key::table("fluid", &[Key::value("h"), Key::value("ambient")]),
];

/// One region.
#[derive(Debug)]
pub struct RegionSetting {
    pub place: Place,
    shape: ShapeSetting,
    conductivity: Option<f64>,
    fill: Fill,
}

#[derive(Debug)]
enum ShapeSetting {
    Box { from: Vec<f64>, to: Vec<f64> },
    Sphere { center: Vec<f64>, radius: f64 },
    Mask(Given),
}

impl RegionSetting {
    pub fn mask(&self) -> Option<&Given> {
        if let ShapeSetting::Mask(mask) = &self.shape { Some(mask) } else { None }
    }

    pub fn open<const D: usize>(&self, open: Open) -> Result<Region<'static, D>, Refusal> {
        let shape = match &self.shape {
            ShapeSetting::Box { from, to } => Shape::Box { from: axes(from), to: axes(to) },
            ShapeSetting::Sphere { center, radius } => Shape::Sphere { center: axes(center), radius: *radius },
            ShapeSetting::Mask(mask) => Shape::Mask(open(mask)?),
        };
        let mut region = Region::new(shape, self.fill);
        region.conductivity = self.conductivity;
        Ok(region)
    }

    pub fn to_json(&self, show: Show) -> Json {
        let shape = match &self.shape {
            ShapeSetting::Box { from, to } => ("box", json!({"from": from, "to": to})),
            ShapeSetting::Sphere { center, radius } => ("sphere", json!({"center": center, "radius": radius})),
            ShapeSetting::Mask(mask) => ("mask", mask.to_json(show)),
        };
        let fill = match self.fill {
            Fill::Heated(power) => Some(("power", json!(power))),
            Fill::Fixed(value) => Some(("fixed", json!(value))),
            Fill::Fluid { h, ambient } => Some(("fluid", json!({"h": h, "ambient": ambient}))),
            _ => None,
        };
        [shape].into_iter().chain(self.conductivity.map(|value| ("conductivity", json!(value)))).chain(fill).collect()
    }
}

pub fn read(list: &Entry, size: &[usize], precision: Precision) -> Result<Vec<RegionSetting>, Refusal> {
    let tables =
        list.list(0..=MAX_REGIONS, format_args!("at most {MAX_REGIONS} regions; join those of one kind in a mask"))?;
    tables.iter().map(|table| read_region(table, size, precision)).collect()
}

fn read_region(table: &Entry, size: &[usize], precision: Precision) -> Result<RegionSetting, Refusal> {
    let positive = |entry: &Entry| entry.number_where("a positive number", |value| value > 0.0);
    let point = |shape: &Entry, key: &str| -> Result<Vec<f64>, Refusal> {
        let wanted = format!("a list of {} lengths, along the axes of `size`", size.len());
        let lengths = shape.required(key, format_args!("give {wanted}"))?.list(size.len()..=size.len(), &wanted)?;
        lengths.iter().map(|length| Precision::F64.number(length, "a finite number")).collect()
    };
    let shape = match at_most_one(table, ["box", "sphere", "mask"], "give each shape a region of its own")? {
        Some(("box", shape)) => ShapeSetting::Box { from: point(shape, "from")?, to: point(shape, "to")? },
        Some(("sphere", shape)) => ShapeSetting::Sphere {
            center: point(shape, "center")?,
            radius: positive(shape.required("radius", "give a length")?)?,
        },
        Some((_, file)) => ShapeSetting::Mask(Given::File(Source::read(file, &["mask"], size, Precision::F64)?)),
        None => return Err(table.place.refuse("has no shape; give it a `box`, a `sphere` or a `mask`")),
    };
    let conductivity = table.optional("conductivity", positive)?;
    let fill = match at_most_one(table, ["power", "fixed", "fluid"], "a cell is heated, fixed or fluid, so keep one")? {
        Some(("power", power)) => Fill::Heated(Precision::F64.number(power, "a finite number")?),
        Some(("fixed", value)) => Fill::Fixed(precision.number(value, "a finite number")?),
        Some((_, fluid)) => read_film(fluid, precision).map(|[h, ambient]| Fill::Fluid { h, ambient })?,
        None if conductivity.is_some() => Fill::Solid,
        None => return Err(table.place.refuse("sets nothing; give it a `conductivity`, `power`, `fixed` or `fluid`")),
    };
    Ok(RegionSetting { place: table.place.clone(), shape, conductivity, fill })
}

fn at_most_one<'a>(
    table: &'a Entry,
    keys: [&'static str; 3],
    cure: &str,
) -> Result<Option<(&'static str, &'a Entry)>, Refusal> {
    let mut found = keys.into_iter().filter_map(|key| Some((key, table.get(key)?)));
    match (found.next(), found.next()) {
        (Some((one, _)), Some((other, entry))) => {
            Err(entry.place.refuse(format_args!("the region has both `{one}` and `{other}`; {cure}")))
        }
        (one, _) => Ok(one),
    }
}
