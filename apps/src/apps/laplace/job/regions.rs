//! The job's `[[laplace.region]]` tables.

use oxsolve_solvers::Data;
use oxsolve_solvers::laplace::{Conductivity, Curve, Fill, MAX_REGIONS, Region, Shape};
use serde::Deserialize;
use serde_json::{Value as Json, json};

use super::readings::Name;
use super::values::{
    ConductivityEntry, ConductivitySetting, Given, Open, Points, Timed, TimedEntry, lifted, read_point,
};
use crate::app::ShowFile;
use crate::config::{Entry, NonNegative, Positive, Precision, Spanned};
use crate::formats::fields::{FieldEntry, Source};
use crate::util::{Place, Refusal};

pub type RegionList = Spanned<Vec<Spanned<RegionTable>>>;

/// One of the tables, as it is written.
#[derive(Deserialize)]
pub struct RegionTable {
    name: Option<Name>,
    #[serde(rename = "box")]
    cuboid: Option<Spanned<BoxTable>>,
    sphere: Option<Spanned<SphereTable>>,
    cylinder: Option<Spanned<CylinderTable>>,
    mask: Option<FieldEntry>,
    label: Option<Spanned<f64>>,
    conductivity: Option<ConductivityEntry>,
    capacity: Option<Positive>,
    power: Option<TimedEntry>,
    fixed: Option<Spanned<f64>>,
    fluid: Option<Film>,
    #[serde(default)]
    void: bool,
    #[serde(default)]
    floating: bool,
}

#[derive(Deserialize)]
#[expect(dead_code, reason = "it declares the keys, which are read from the entry")]
struct BoxTable {
    from: Option<Entry>,
    to: Option<Entry>,
}

#[derive(Deserialize)]
#[serde(expecting = "give a length")]
#[expect(dead_code, reason = "the centre is read from the entry")]
struct SphereTable {
    center: Option<Entry>,
    radius: Positive,
}

#[derive(Deserialize)]
#[serde(expecting = "give a length")]
#[expect(dead_code, reason = "the ends are read from the entry")]
struct CylinderTable {
    from: Option<Entry>,
    to: Option<Entry>,
    radius: Positive,
}

#[derive(Deserialize)]
#[serde(expecting = "give both, as in { h = 10.0, ambient = 20.0 }")]
struct Film {
    h: NonNegative,
    ambient: Spanned<f64>,
}

/// One region.
#[derive(Debug)]
pub struct RegionSetting {
    pub place: Place,
    pub name: Option<String>,
    shape: ShapeSetting,
    pub conductivity: Option<ConductivitySetting>,
    is_floating: bool,
    capacity: Option<f64>,
    pub fill: Fill,
    /// It multiplies a power of one.
    power_in_time: Option<Curve>,
}

#[derive(Debug)]
enum ShapeSetting {
    Box { from: Vec<f64>, to: Vec<f64> },
    Sphere { center: Vec<f64>, radius: f64 },
    Cylinder { from: Vec<f64>, to: Vec<f64>, radius: f64 },
    Mask(Given),
    Label(f64),
}

impl RegionSetting {
    pub fn mask(&self) -> Option<&Given> {
        if let ShapeSetting::Mask(mask) = &self.shape { Some(mask) } else { None }
    }

    pub fn has_label(&self) -> bool {
        matches!(self.shape, ShapeSetting::Label(_))
    }

    /// `labels` is the job's image of them, if any region has one.
    pub fn open<const D: usize>(&self, open: Open, labels: &Data<'static>) -> Result<Region<'static, D>, Refusal> {
        let cuboid = |from: &[f64], to: &[f64]| Shape::Box { from: lifted(from, 0.0), to: lifted(to, 1.0) };
        let shape = match self.shape {
            ShapeSetting::Box { ref from, ref to } => cuboid(from, to),
            ShapeSetting::Sphere { ref center, radius } if center.len() == 1 => {
                cuboid(&[center[0] - radius], &[center[0] + radius])
            }
            ShapeSetting::Sphere { ref center, radius } => Shape::Sphere { center: lifted(center, 0.5), radius },
            ShapeSetting::Cylinder { ref from, ref to, radius } => {
                Shape::Cylinder { from: lifted(from, 0.5), to: lifted(to, 0.5), radius }
            }
            ShapeSetting::Mask(ref mask) => Shape::Mask(open(mask)?),
            ShapeSetting::Label(label) => Shape::Label { image: labels.clone(), label },
        };
        let mut region = Region::new(shape, self.fill);
        let conductivity = self.conductivity.as_ref().map(|conductivity| conductivity.open(open)).transpose()?;
        region.conductivity = if self.is_floating { Some(Conductivity::Perfect) } else { conductivity };
        (region.name, region.capacity, region.power_in_time) =
            (self.name.clone(), self.capacity, self.power_in_time.clone());
        Ok(region)
    }

    pub fn to_json(&self, show: ShowFile) -> Json {
        let shape = match &self.shape {
            ShapeSetting::Box { from, to } => ("box", json!({"from": from, "to": to})),
            ShapeSetting::Sphere { center, radius } => ("sphere", json!({"center": center, "radius": radius})),
            ShapeSetting::Cylinder { from, to, radius } => {
                ("cylinder", json!({"from": from, "to": to, "radius": radius}))
            }
            ShapeSetting::Mask(mask) => ("mask", mask.to_json(show)),
            ShapeSetting::Label(label) => ("label", json!(label)),
        };
        let fill = match (self.fill, &self.power_in_time) {
            (_, Some(curve)) => Some(("power", Timed::InTime(curve.clone()).to_json(show))),
            (Fill::Heated(power), _) => Some(("power", json!(power))),
            (Fill::Fixed(value), _) => Some(("fixed", json!(value))),
            (Fill::Fluid { h, ambient }, _) => Some(("fluid", json!({"h": h, "ambient": ambient}))),
            (Fill::Void, _) => Some(("void", json!(true))),
            _ => None,
        };
        let all = [
            self.name.as_ref().map(|name| ("name", json!(name))),
            Some(shape),
            self.conductivity.as_ref().map(|conductivity| ("conductivity", conductivity.to_json(show))),
            self.is_floating.then_some(("floating", json!(true))),
            self.capacity.map(|capacity| ("capacity", json!(capacity))),
            fill,
        ];
        all.into_iter().flatten().collect()
    }
}

pub fn read(list: &RegionList, size: &[usize], precision: Precision) -> Result<Vec<RegionSetting>, Refusal> {
    list.entry
        .list(0..=MAX_REGIONS, format_args!("at most {MAX_REGIONS} regions; join those of one kind in a mask"))?;
    list.value.iter().map(|region| read_region(region, size, precision)).collect()
}

fn read_shape(region: &Spanned<RegionTable>, size: &[usize]) -> Result<ShapeSetting, Refusal> {
    at_most_one(&region.entry, &["box", "sphere", "cylinder", "mask", "label"], "give each shape a region of its own")?;
    let point = |shape: &Entry, key| read_point(shape, key, size.len());
    Ok(match &region.value {
        RegionTable { cuboid: Some(Spanned { entry, .. }), .. } => {
            ShapeSetting::Box { from: point(entry, "from")?, to: point(entry, "to")? }
        }
        RegionTable { sphere: Some(Spanned { value, entry }), .. } => {
            ShapeSetting::Sphere { center: point(entry, "center")?, radius: value.radius.0 }
        }
        RegionTable { cylinder: Some(cylinder), .. } if size.len() == 1 => {
            return Err(cylinder.refuse("a bar has no room for one; use a `box`"));
        }
        RegionTable { cylinder: Some(Spanned { value, entry }), .. } => {
            ShapeSetting::Cylinder { from: point(entry, "from")?, to: point(entry, "to")?, radius: value.radius.0 }
        }
        RegionTable { mask: Some(file), .. } => {
            ShapeSetting::Mask(Given::File(Source::read(file, &["mask"], size, Precision::F64)?))
        }
        RegionTable { label: Some(label), .. } => ShapeSetting::Label(label.value),
        _ => {
            return Err(region.refuse("has no shape; give it a `box`, a `sphere`, a `cylinder`, a `mask` or a `label`"));
        }
    })
}

fn read_region(region: &Spanned<RegionTable>, size: &[usize], precision: Precision) -> Result<RegionSetting, Refusal> {
    let (shape, Spanned { value: table, entry }) = (read_shape(region, size)?, region);
    at_most_one(entry, &["power", "fixed", "fluid", "void"], "it is heated, fixed, fluid or void, so keep one")?;
    at_most_one(entry, &["floating", "fixed", "fluid", "void"], "only a solid can float, so keep one")?;
    let mut power_in_time = None;
    let fill = match table {
        RegionTable { power: Some(power), .. } => {
            match Timed::read(&power.entry, &[], Points { shape: size, precision: Precision::F64 }) {
                Ok(Timed::Steady(Given::Uniform(power))) => Fill::Heated(power),
                Ok(Timed::InTime(curve)) => {
                    power_in_time = Some(curve);
                    Fill::Heated(1.0)
                }
                Err(refusal) if power.value.table().is_some() => return Err(refusal),
                _ => return Err(power.entry.expected("a finite number, or { times = [...], values = [...] }")),
            }
        }
        RegionTable { fixed: Some(value), .. } => Fill::Fixed(precision.admit(value)?),
        RegionTable { fluid: Some(film), .. } => Fill::Fluid { h: film.h.0, ambient: precision.admit(&film.ambient)? },
        RegionTable { void: true, .. } => Fill::Void,
        RegionTable { conductivity: Some(_), .. }
        | RegionTable { capacity: Some(_), .. }
        | RegionTable { floating: true, .. } => Fill::Solid,
        RegionTable { name: Some(_), .. } => Fill::Unchanged,
        _ => {
            return Err(region.refuse(
                "sets nothing; give it a `conductivity`, `capacity`, `power`, `fixed`, `fluid`, `void` or `name`",
            ));
        }
    };
    let conductivity = table.conductivity.as_ref().map(|given| ConductivitySetting::read(&given.entry, size, false));
    Ok(RegionSetting {
        place: entry.place.clone(),
        name: table.name.as_ref().map(|name| name.0.clone()),
        shape,
        conductivity: conductivity.transpose()?,
        is_floating: table.floating,
        capacity: table.capacity.map(|capacity| capacity.0),
        fill,
        power_in_time,
    })
}

/// A key that is false counts as absent.
fn at_most_one(table: &Entry, keys: &[&str], cure: &str) -> Result<(), Refusal> {
    let found = keys.iter().filter_map(|key| Some((key, table.get(key)?)));
    let mut found = found.filter(|(_, entry)| !matches!(entry.flag(), Ok(false)));
    match (found.next(), found.next()) {
        (Some((one, _)), Some((other, entry))) => {
            Err(entry.place.refuse(format_args!("the region has both `{one}` and `{other}`; {cure}")))
        }
        _ => Ok(()),
    }
}
