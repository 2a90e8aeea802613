//! How well a material conducts, and the joints between materials.

use super::Curve;
use crate::support::{Data, Result, refuse};

/// `k`, which is positive. A number or an array converts into one, and so does a [`Curve`].
#[derive(Debug, Clone)]
#[non_exhaustive]
pub enum Conductivity<'a> {
    /// The same along every axis. Only the problem's own may be an array.
    Isotropic(Data<'a>),
    /// One for each axis.
    PerAxis(Vec<Data<'a>>),
    /// A function of the temperature.
    OfTemperature(Curve),
    /// That of a floating conductor: so much better than any other material that it has one temperature.
    Perfect,
}

impl<'a, V: Into<Data<'a>>> From<V> for Conductivity<'a> {
    fn from(values: V) -> Self {
        Self::Isotropic(values.into())
    }
}

impl From<Curve> for Conductivity<'_> {
    fn from(curve: Curve) -> Self {
        Self::OfTemperature(curve)
    }
}

impl<'a> Conductivity<'a> {
    /// A number for each axis.
    pub fn per_axis(values: impl IntoIterator<Item = f64>) -> Self {
        Self::PerAxis(values.into_iter().map(Data::from).collect())
    }

    /// The numbers or arrays that it is made of.
    pub(super) fn data(&self) -> &[Data<'a>] {
        match self {
            Self::Isotropic(data) => std::slice::from_ref(data),
            Self::PerAxis(all) => all,
            Self::OfTemperature(_) | Self::Perfect => &[],
        }
    }

    pub(super) fn curve(&self) -> Option<&Curve> {
        if let Self::OfTemperature(curve) = self { Some(curve) } else { None }
    }

    /// Its least and its greatest value along `axis`, unless it is an array or perfect.
    pub(super) fn extremes(&self, axis: usize) -> Option<[f64; 2]> {
        match self.data().get(axis).or(self.data().first()) {
            Some(&Data::Uniform(value)) => Some([value; 2]),
            _ => self.curve().map(Curve::extremes),
        }
    }

    /// Arrays are checked where they are used.
    pub(super) fn check(&self, setting: &'static str, axes: usize) -> Result<()> {
        if matches!(self, Self::PerAxis(all) if all.len() != axes) {
            refuse!(setting, "it has {} conductivities; give one for each of the {axes} axes", self.data().len());
        }
        self.curve().map_or(Ok(()), |curve| curve.check(setting, "temperatures"))?;
        let mut values = (0..axes).filter_map(|axis| self.extremes(axis)).flatten();
        values.try_for_each(|value| check_positive(setting, "its conductivity", value))
    }
}

/// A resistance in the surface where two regions touch.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Contact {
    /// The names of the regions.
    pub between: [String; 2],
    /// That of a unit of area.
    pub resistance: f64,
}

impl Contact {
    /// One between the regions of these names.
    pub fn new(between: [&str; 2], resistance: f64) -> Self {
        Self { between: between.map(str::to_owned), resistance }
    }
}

pub fn check_positive(setting: &'static str, what: &str, value: f64) -> Result<()> {
    if !(1e-100..=1e100).contains(&value) {
        refuse!(setting, "{what} is {value:?}; give a positive number, from 1e-100 to 1e100");
    }
    Ok(())
}
