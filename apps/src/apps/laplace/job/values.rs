//! The values that may be a number, a file or a table.

use oxsolve_kernels::comm::{Communicator, OneProcess};
use oxsolve_solvers::Data;
use oxsolve_solvers::laplace::{Conductivity, Curve, EdgeValue};
use serde::Deserialize;
use serde_json::{Value as Json, json};

use crate::app::ShowFile;
use crate::config::{Entry, Precision, Spanned, Value, ValueOr};
use crate::formats::fields::{FieldEntry, Source};
use crate::util::Refusal;

/// Values at a set of points.
#[derive(Debug)]
pub enum Given {
    Uniform(f64),
    File(Source),
}

/// [`Given::open`] or [`Given::outline`].
pub type Open<'a> = &'a dyn Fn(&Given) -> Result<Data<'static>, Refusal>;

/// The points that a value is given at.
#[derive(Clone, Copy)]
pub struct Points<'a> {
    pub shape: &'a [usize],
    pub precision: Precision,
}

impl Given {
    /// `names` are those of the datasets to look for in an HDF5 file.
    pub fn read(entry: &FieldEntry, names: &[&str], Points { shape, precision }: Points) -> Result<Self, Refusal> {
        match entry {
            ValueOr::Value(value) if value.text().is_none_or(|text| text.trim().parse::<f64>().is_ok()) => {
                precision.number(value, "a finite number or a file name").map(Self::Uniform)
            }
            file => Source::read(file, names, shape, precision).map(Self::File),
        }
    }

    pub fn file(&self) -> Option<&Source> {
        if let Self::File(source) = self { Some(source) } else { None }
    }

    /// As the solver takes them. Each of the `ranks` calls it.
    pub fn open(&self, ranks: &dyn Communicator) -> Result<Data<'static>, Refusal> {
        Ok(match self {
            Self::Uniform(value) => (*value).into(),
            Self::File(source) => source.open_on(ranks)?.into(),
        })
    }

    /// The same shape of data, for working out memory without opening a file. Any array costs the same.
    pub fn outline(&self) -> Result<Data<'static>, Refusal> {
        if self.file().is_some() { Ok(ndarray::arr0(0.0).into()) } else { self.open(&OneProcess) }
    }

    pub fn to_json(&self, show: ShowFile) -> Json {
        match self {
            Self::Uniform(value) => json!(value),
            Self::File(source) => show(source.into()),
        }
    }
}

/// Reads the curve in a `table` that has `values` and the `knots` that they belong to, if it has either.
fn read_curve(table: &Entry, knots: &str) -> Result<Option<Curve>, Refusal> {
    if table.get(knots).or(table.get("values")).is_none() {
        return Ok(None);
    } else if let Some(file) = table.get("file").or(table.get("dataset")) {
        return Err(file.place.refuse("there is a table of values too; keep that or the file"));
    }
    let list =
        |key| table.get(key).ok_or_else(|| table.missing(key, format_args!("a table needs `{knots}` and `values`")));
    Ok(Some(Curve::new(list(knots)?.parse::<Vec<f64>>()?, list("values")?.parse::<Vec<f64>>()?)))
}

/// How a job writes a [`Timed`].
pub type TimedEntry = Spanned<ValueOr<TimedTable>>;

#[derive(Deserialize)]
#[expect(dead_code, reason = "it declares the keys, which are read from the entry")]
pub struct TimedTable {
    file: Option<Entry>,
    dataset: Option<Entry>,
    times: Option<Entry>,
    values: Option<Entry>,
}

/// Values that may follow a table in time.
#[derive(Debug)]
pub enum Timed {
    Steady(Given),
    InTime(Curve),
}

impl Timed {
    pub fn read(entry: &Entry, names: &[&str], points: Points) -> Result<Self, Refusal> {
        match read_curve(entry, "times")? {
            Some(curve) => Ok(Self::InTime(curve)),
            None => Given::read(&entry.parse()?, names, points).map(Self::Steady),
        }
    }

    pub fn file(&self) -> Option<&Source> {
        if let Self::Steady(given) = self { given.file() } else { None }
    }

    pub fn open(&self, open: Open) -> Result<EdgeValue<'static>, Refusal> {
        Ok(match self {
            Self::Steady(given) => open(given)?.into(),
            Self::InTime(curve) => curve.clone().into(),
        })
    }

    pub fn to_json(&self, show: ShowFile) -> Json {
        match self {
            Self::Steady(given) => given.to_json(show),
            Self::InTime(curve) => json!({"times": curve.knots, "values": curve.values}),
        }
    }
}

/// How a job writes a [`ConductivitySetting`].
pub type ConductivityEntry = Spanned<ValueOr<ConductivityTable>>;

#[derive(Deserialize)]
#[expect(dead_code, reason = "it declares the keys, which are read from the entry")]
pub struct ConductivityTable {
    file: Option<Entry>,
    dataset: Option<Entry>,
    temperatures: Option<Entry>,
    values: Option<Entry>,
}

#[derive(Debug)]
pub enum ConductivitySetting {
    /// One, or one for each axis.
    Given(Vec<Given>),
    OfTemperature(Curve),
}

impl ConductivitySetting {
    /// For a grid of this `shape`. Only the grid's own `may_be_file`.
    pub fn read(entry: &Entry, shape: &[usize], may_be_file: bool) -> Result<Self, Refusal> {
        let one = |entry: &Entry| match may_be_file {
            true => Given::read(&entry.parse()?, &["conductivity"], Points { shape, precision: Precision::F64 }),
            false => entry.number_where("a positive number", |value| value > 0.0).map(Given::Uniform),
        };
        if let Some(curve) = read_curve(entry, "temperatures")? {
            return Ok(Self::OfTemperature(curve));
        }
        let all = match entry.value {
            Value::List(_) => {
                entry.list(shape.len()..=shape.len(), format_args!("a list of {}, one for each axis", shape.len()))?
            }
            _ => std::slice::from_ref(entry),
        };
        all.iter().map(one).collect::<Result<_, _>>().map(Self::Given)
    }

    pub fn given(&self) -> &[Given] {
        if let Self::Given(all) = self { all } else { &[] }
    }

    pub fn open(&self, open: Open) -> Result<Conductivity<'static>, Refusal> {
        Ok(match self {
            Self::OfTemperature(curve) => curve.clone().into(),
            Self::Given(all) if all.len() == 1 => open(&all[0])?.into(),
            Self::Given(all) => Conductivity::PerAxis(all.iter().map(open).collect::<Result<_, _>>()?),
        })
    }

    pub fn to_json(&self, show: ShowFile) -> Json {
        match self {
            Self::OfTemperature(curve) => json!({"temperatures": curve.knots, "values": curve.values}),
            Self::Given(all) if all.len() == 1 => all[0].to_json(show),
            Self::Given(all) => all.iter().map(|given| given.to_json(show)).collect(),
        }
    }
}

/// A job's lengths or counts for the solver's axes. A bar is solved as a plate of one row, whose first axis has `filler`.
pub fn lifted<T: Clone, const D: usize>(values: &[T], filler: T) -> [T; D] {
    std::array::from_fn(|axis| (axis + values.len()).checked_sub(D).map_or(&filler, |own| &values[own]).clone())
}

/// Reads the list of `key` in a `table`, which has a length for each of so many `axes`.
pub fn read_point(table: &Entry, key: &str, axes: usize) -> Result<Vec<f64>, Refusal> {
    let wanted = format!("a list of {axes} lengths, along the axes of `size`");
    let lengths = table.get(key).ok_or_else(|| table.missing(key, format_args!("give {wanted}")))?;
    lengths.list(axes..=axes, &wanted).and(lengths.parse())
}
