//! The job's `[laplace.boundary]` table.

use oxsolve_solvers::laplace::{Edge, Exchange, Problem};
use serde::Deserialize;
use serde_json::{Value as Json, json};

use super::values::{Given, Open, Points, Timed, TimedEntry};
use crate::app::ShowFile;
use crate::config::{Entry, Precision, Spanned, ValueOr};
use crate::formats::fields::Source;
use crate::util::{Refusal, words};

/// The table as it is written.
#[derive(Deserialize)]
pub struct BoundaryTable {
    front: Option<EdgeEntry>,
    back: Option<EdgeEntry>,
    top: Option<EdgeEntry>,
    bottom: Option<EdgeEntry>,
    left: Option<EdgeEntry>,
    right: Option<EdgeEntry>,
}

type EdgeEntry = Spanned<ValueOr<EdgeTable>>;

/// The keys of a surface, of which an edge may have several.
const SURFACE_KEYS: [&str; 4] = ["h", "ambient", "emissivity", "flux"];

/// The keys of every kind of edge. A table has those of one kind.
#[derive(Deserialize)]
#[expect(dead_code, reason = "it declares the keys, which are read from the entry")]
struct EdgeTable {
    ramp: Option<Entry>,
    file: Option<Entry>,
    dataset: Option<Entry>,
    times: Option<Entry>,
    values: Option<Entry>,
    face: Option<TimedEntry>,
    flux: Option<TimedEntry>,
    h: Option<TimedEntry>,
    ambient: Option<TimedEntry>,
    emissivity: Option<TimedEntry>,
}

/// The condition on one edge.
#[derive(Debug)]
pub enum EdgeSetting {
    Fixed(Timed),
    Ramp {
        from: f64,
        to: f64,
    },
    Insulated,
    Periodic,
    Face(Timed),
    /// The value of each of the [`SURFACE_KEYS`].
    Surface(Box<[Option<Timed>; 4]>),
}

impl EdgeSetting {
    pub fn files(&self) -> Vec<&Source> {
        match self {
            Self::Fixed(values) | Self::Face(values) => values.file().into_iter().collect(),
            Self::Surface(all) => all.iter().flatten().filter_map(Timed::file).collect(),
            Self::Ramp { .. } | Self::Insulated | Self::Periodic => vec![],
        }
    }

    pub fn open(&self, open: Open) -> Result<Edge<'static>, Refusal> {
        Ok(match *self {
            Self::Fixed(ref values) => Edge::Fixed(values.open(open)?),
            Self::Ramp { from, to } => Edge::Ramp { from, to },
            Self::Insulated => Edge::Insulated,
            Self::Periodic => Edge::Periodic,
            Self::Face(ref values) => Edge::Face(values.open(open)?),
            Self::Surface(ref all) => {
                let [h, ambient, emissivity, flux] =
                    all.each_ref().map(|values| values.as_ref().map_or(Ok(0.0.into()), |it| it.open(open)));
                Edge::Exchange(Exchange { h: h?, ambient: ambient?, emissivity: emissivity?, flux: flux? })
            }
        })
    }

    pub fn to_json(&self, show: ShowFile) -> Json {
        match self {
            Self::Fixed(values) => match values.to_json(show) {
                file @ Json::String(_) => json!({"file": file}),
                other => other,
            },
            Self::Ramp { from, to } => json!({"ramp": [from, to]}),
            Self::Insulated => json!("insulated"),
            Self::Periodic => json!("periodic"),
            Self::Face(values) => json!({"face": values.to_json(show)}),
            Self::Surface(all) => SURFACE_KEYS
                .into_iter()
                .zip(&**all)
                .filter_map(|(key, values)| Some((key, values.as_ref()?.to_json(show))))
                .collect(),
        }
    }
}

/// The low and the high edge of each axis.
pub type Edges = Vec<[EdgeSetting; 2]>;

pub fn heated_plate(dimensions: usize) -> Edges {
    let ends = |_| [EdgeSetting::Fixed(Timed::Steady(Given::Uniform(0.0))), EdgeSetting::Ramp { from: 0.0, to: 100.0 }];
    (0..dimensions).map(ends).collect()
}

pub fn read_boundary(table: &Spanned<BoundaryTable>, size: &[usize], precision: Precision) -> Result<Edges, Refusal> {
    let (BoundaryTable { front, back, top, bottom, left, right }, skipped) = (&table.value, 3 - size.len());
    let all = [[front, back], [top, bottom], [left, right]];
    if let Some(edge) = all[..skipped].iter().flatten().find_map(|edge| edge.as_ref()) {
        let what = if size.len() == 1 { "a bar has only `left` and `right`" } else { "a 2-D plate has no such edge" };
        return Err(
            edge.refuse(format_args!("{what}; remove it, or give `size` {} numbers", ["two", "three"][size.len() - 1]))
        );
    }
    let (names, entries) = (&Problem::<3>::edge_names()[skipped..], &all[skipped..]);
    let cure =
        format!("once there is a [laplace.boundary] table, it must name {}", words::list(names.as_flattened(), "and"));
    let read_axis = |(axis, &[low_name, high_name]): (usize, &[&'static str; 2])| {
        let face = if size.len() == 1 { vec![1] } else { [&size[..axis], &size[axis + 1..]].concat() };
        let points = Points { shape: &face, precision };
        let required =
            |end: usize| entries[axis][end].as_ref().ok_or_else(|| table.entry.missing(names[axis][end], &cure));
        let (low, high) = (required(0)?, required(1)?);
        let edges = [read_edge(&low.entry, low_name, points)?, read_edge(&high.entry, high_name, points)?];
        let (lone, opposite) = match edges.each_ref().map(|edge| matches!(edge, EdgeSetting::Periodic)) {
            [true, false] => (low, high_name),
            [false, true] => (high, low_name),
            _ => return Ok(edges),
        };
        Err(lone.refuse(format_args!("periodic edges come in pairs; make `{opposite}` periodic too")))
    };
    names.iter().enumerate().map(read_axis).collect()
}

fn read_edge(entry: &Entry, name: &str, points: Points) -> Result<EdgeSetting, Refusal> {
    const FORMS: &str = "a finite number, \"insulated\", \"periodic\", { ramp = [from, to] }, { file = \"edge.csv\" }, \
                         { face = 20.0 }, { flux = 5.0 } or { h = 10.0, ambient = 20.0 }";
    let kinds = [&["ramp"][..], &["file", "dataset", "times", "values"], &["face"], &SURFACE_KEYS];
    let mut found = kinds.into_iter().filter_map(|keys| keys.iter().find_map(|&key| Some((key, entry.get(key)?))));
    match (found.next(), found.next()) {
        (Some((one, _)), Some((other, _))) => {
            Err(entry.place.refuse(format_args!("has both `{one}` and `{other}`; keep one")))
        }
        (Some(("ramp", ramp)), _) => {
            let ends = ramp.list(2..=2, "[from, to]")?;
            let end = |at: usize| points.precision.number(&ends[at], "a finite number");
            Ok(EdgeSetting::Ramp { from: end(0)?, to: end(1)? })
        }
        (Some(("face", values)), _) => Timed::read(values, &[name], points).map(EdgeSetting::Face),
        (Some((key, _)), _) if SURFACE_KEYS.contains(&key) => read_surface(entry, points),
        (Some(_), _) => Timed::read(entry, &[name], points).map(EdgeSetting::Fixed),
        _ if entry.is_name("insulated") => Ok(EdgeSetting::Insulated),
        _ if entry.is_name("periodic") => Ok(EdgeSetting::Periodic),
        _ if entry.text().is_some() => Err(entry.unknown_name(FORMS, ["insulated", "periodic"])),
        _ => Ok(EdgeSetting::Fixed(Timed::Steady(Given::Uniform(points.precision.number(entry, FORMS)?)))),
    }
}

fn read_surface(table: &Entry, points: Points) -> Result<EdgeSetting, Refusal> {
    let read = |key: &'static str| {
        let precision = if key == "ambient" { points.precision } else { Precision::F64 };
        table.get(key).map(|values| Timed::read(values, &[key], Points { precision, ..points })).transpose()
    };
    let [h, ambient, emissivity, flux] = SURFACE_KEYS.map(read);
    let all = [h?, ambient?, emissivity?, flux?];
    let [h, ambient, emissivity, _] = &all;
    if let (Some(Timed::Steady(Given::Uniform(..0.0))), Some(entry)) = (h, table.get("h")) {
        return Err(entry.expected("a finite number of at least 0"));
    } else if ambient.is_some() != (h.is_some() || emissivity.is_some()) {
        let cure = "give both, as in { h = 10.0, ambient = 20.0 } or { emissivity = 0.9, ambient = 20.0 }";
        return Err(table.missing(if ambient.is_some() { "h" } else { "ambient" }, cure));
    }
    Ok(EdgeSetting::Surface(Box::new(all)))
}
