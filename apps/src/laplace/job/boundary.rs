//! The job's `[laplace.boundary]` table.

use oxsolve_solvers::laplace::{Edge, Problem};
use serde_json::{Value as Json, json};

use super::{Given, Open, read_given};
use crate::app::Show;
use crate::error::Refusal;
use crate::fields::SOURCE_KEYS;
use crate::job::{Entry, Key};
use crate::precision::Precision;
use crate::words;

const EDGE_KEYS: &[Key] = &[
    Key::value("ramp"),
    Key::value("file"),
    Key::value("dataset"),
    Key::value_or_table("face", SOURCE_KEYS),
    Key::value("flux"),
    Key::value("h"),
    Key::value("ambient"),
];

/// The keys of the table.
pub const KEYS: &[Key] = &[
    Key::value_or_table("front", EDGE_KEYS),
    Key::value_or_table("back", EDGE_KEYS),
    Key::value_or_table("top", EDGE_KEYS),
    Key::value_or_table("bottom", EDGE_KEYS),
    Key::value_or_table("left", EDGE_KEYS),
    Key::value_or_table("right", EDGE_KEYS),
];

/// The condition on one edge.
#[derive(Debug)]
pub enum EdgeSetting {
    Fixed(Given),
    Ramp { from: f64, to: f64 },
    Insulated,
    Periodic,
    Face(Given),
    Flux(f64),
    Convective { h: f64, ambient: f64 },
}

impl EdgeSetting {
    pub fn given(&self) -> Option<&Given> {
        if let Self::Fixed(given) | Self::Face(given) = self { Some(given) } else { None }
    }

    pub fn open(&self, open: Open) -> Result<Edge<'static>, Refusal> {
        Ok(match *self {
            Self::Fixed(ref given) => Edge::Fixed(open(given)?),
            Self::Ramp { from, to } => Edge::Ramp { from, to },
            Self::Insulated => Edge::Insulated,
            Self::Periodic => Edge::Periodic,
            Self::Face(ref given) => Edge::Face(open(given)?),
            Self::Flux(flux) => Edge::Flux(flux),
            Self::Convective { h, ambient } => Edge::Convective { h, ambient },
        })
    }

    pub fn to_json(&self, show: Show) -> Json {
        match self {
            Self::Fixed(given) => match given.to_json(show) {
                file @ Json::String(_) => json!({"file": file}),
                other => other,
            },
            Self::Ramp { from, to } => json!({"ramp": [from, to]}),
            Self::Insulated => json!("insulated"),
            Self::Periodic => json!("periodic"),
            Self::Face(given) => json!({"face": given.to_json(show)}),
            Self::Flux(flux) => json!({"flux": flux}),
            Self::Convective { h, ambient } => json!({"h": h, "ambient": ambient}),
        }
    }
}

pub fn heated_plate(dimensions: usize) -> Vec<[EdgeSetting; 2]> {
    let ends = |_| [EdgeSetting::Fixed(Given::Uniform(0.0)), EdgeSetting::Ramp { from: 0.0, to: 100.0 }];
    (0..dimensions).map(ends).collect()
}

pub fn read_boundary(table: &Entry, size: &[usize], precision: Precision) -> Result<Vec<[EdgeSetting; 2]>, Refusal> {
    let dimensions = size.len();
    if dimensions == 2
        && let Some(edge) = table.get("front").or(table.get("back"))
    {
        let fault = "a 2-D plate has no such edge; remove it, or give `size` three numbers";
        return Err(edge.place.refuse(fault));
    }
    let names = &Problem::<3>::edge_names()[3 - dimensions..];
    let cure =
        format!("once there is a [laplace.boundary] table, it must name {}", words::list(names.as_flattened(), "and"));
    let read_axis = |(axis, &[low_name, high_name]): (usize, &[&'static str; 2])| {
        let face = [&size[..axis], &size[axis + 1..]].concat();
        let (low, high) = (table.required(low_name, &cure)?, table.required(high_name, &cure)?);
        let edges = [read_edge(low, low_name, &face, precision)?, read_edge(high, high_name, &face, precision)?];
        let (lone, opposite) = match edges.each_ref().map(|edge| matches!(edge, EdgeSetting::Periodic)) {
            [true, false] => (low, high_name),
            [false, true] => (high, low_name),
            _ => return Ok(edges),
        };
        Err(lone.place.refuse(format_args!("periodic edges come in pairs; make `{opposite}` periodic too")))
    };
    names.iter().enumerate().map(read_axis).collect()
}

fn read_edge(entry: &Entry, name: &'static str, face: &[usize], precision: Precision) -> Result<EdgeSetting, Refusal> {
    const FORMS: &str = "a finite number, \"insulated\", \"periodic\", { ramp = [from, to] }, { file = \"edge.csv\" }, \
                         { face = 20.0 }, { flux = 5.0 } or { h = 10.0, ambient = 20.0 }";
    let kinds = [&["ramp"][..], &["file", "dataset"], &["face"], &["flux"], &["h", "ambient"]];
    let mut found = kinds.into_iter().filter_map(|keys| keys.iter().find_map(|&key| Some((key, entry.get(key)?))));
    match (found.next(), found.next()) {
        (Some((one, _)), Some((other, _))) => {
            Err(entry.place.refuse(format_args!("has both `{one}` and `{other}`; keep one")))
        }
        (Some(("ramp", ramp)), _) => {
            let ends = ramp.list(2..=2, "[from, to]")?;
            Ok(EdgeSetting::Ramp {
                from: precision.number(&ends[0], "a finite number")?,
                to: precision.number(&ends[1], "a finite number")?,
            })
        }
        (Some(("face", values)), _) => read_given(values, &[name], face, precision).map(EdgeSetting::Face),
        (Some(("flux", flux)), _) => Precision::F64.number(flux, "a finite number").map(EdgeSetting::Flux),
        (Some(("h" | "ambient", _)), _) => {
            read_film(entry, precision).map(|[h, ambient]| EdgeSetting::Convective { h, ambient })
        }
        (Some(_), _) => read_given(entry, &[name], face, precision).map(EdgeSetting::Fixed),
        _ if entry.is_name("insulated") => Ok(EdgeSetting::Insulated),
        _ if entry.is_name("periodic") => Ok(EdgeSetting::Periodic),
        _ if entry.text().is_some() => Err(entry.unknown_name(FORMS, ["insulated", "periodic"])),
        _ => Ok(EdgeSetting::Fixed(Given::Uniform(precision.number(entry, FORMS)?))),
    }
}

/// The `h` and the `ambient` of a convective edge or a fluid.
pub fn read_film(table: &Entry, precision: Precision) -> Result<[f64; 2], Refusal> {
    let required = |key| table.required(key, "give both, as in { h = 10.0, ambient = 20.0 }");
    let h = required("h")?.number_where("a finite number of at least 0", |h| h >= 0.0)?;
    Ok([h, precision.number(required("ambient")?, "a finite number")?])
}
