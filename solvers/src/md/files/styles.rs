//! The names and the coefficients of LAMMPS's styles of pair, bond and angle.

use super::fields::real;
use crate::md::{AnglePotential, BondPotential, PairForm};
use crate::text::{Parsed, quote};

/// A potential that a data file gives as a style and a row of numbers.
pub(super) trait Styled: Copy {
    /// Each style, with its coefficients.
    const STYLES: &[(&str, &[&str])];

    /// From the index of a style, and as many `values` as that has coefficients.
    fn new(style: usize, values: &[f64]) -> Parsed<Self>;

    fn parts(self) -> (usize, Vec<f64>);

    /// The index of a style.
    fn named(name: &[u8]) -> Parsed<usize> {
        Self::STYLES.iter().position(|style| style.0.as_bytes() == name).ok_or_else(|| {
            let known: Vec<_> = Self::STYLES.iter().map(|style| format!("`{}`", style.0)).collect();
            format!(
                "the coefficients are for the style {}, and only those of {} are read; remove the section, and give the \
                 potential yourself",
                quote(name),
                known.join(", ")
            )
        })
    }

    fn parse(style: usize, words: &[&[u8]]) -> Parsed<Self> {
        Self::new(style, &words.iter().map(|word| real(word)).collect::<Parsed<Vec<_>>>()?)
    }
}

/// What a refusal says, without its setting.
pub(super) fn problem(error: crate::Error) -> String {
    if let crate::Error::Problem { problem, .. } = error { problem } else { error.to_string() }
}

impl Styled for PairForm {
    const STYLES: &[(&str, &[&str])] =
        &[("lj/cut", &["epsilon", "sigma"]), ("morse", &["d0", "alpha", "r0"]), ("buck", &["A", "rho", "C"])];

    fn new(style: usize, values: &[f64]) -> Parsed<Self> {
        match (style, values) {
            (0, &[epsilon, sigma]) if epsilon >= 0.0 && sigma >= 0.0 => Ok(Self::LennardJones { epsilon, sigma }),
            (0, _) => Err("epsilon or sigma is negative; correct it".into()),
            (1, &[d0, alpha, r0]) if d0 >= 0.0 && alpha >= 0.0 && r0 >= 0.0 => Ok(Self::Morse { d0, alpha, r0 }),
            (2, &[a, rho, c]) if rho > 0.0 => Ok(Self::Buckingham { a, rho, c }),
            _ => Err("a coefficient is negative, or rho is zero; correct it".into()),
        }
    }

    fn parts(self) -> (usize, Vec<f64>) {
        match self {
            Self::LennardJones { epsilon, sigma } => (0, vec![epsilon, sigma]),
            Self::Morse { d0, alpha, r0 } => (1, vec![d0, alpha, r0]),
            Self::Buckingham { a, rho, c } => (2, vec![a, rho, c]),
        }
    }
}

impl Styled for BondPotential {
    const STYLES: &[(&str, &[&str])] = &[("harmonic", &["K", "r0"]), ("fene", &["K", "R0", "epsilon", "sigma"])];

    fn new(style: usize, values: &[f64]) -> Parsed<Self> {
        let (k, r0) = (values[0], values[1]);
        let bond = if style == 0 {
            Self::Harmonic { k, r0 }
        } else {
            Self::Fene { k, r0, epsilon: values[2], sigma: values[3] }
        };
        bond.check().map(|()| bond).map_err(problem)
    }

    fn parts(self) -> (usize, Vec<f64>) {
        match self {
            Self::Harmonic { k, r0 } => (0, vec![k, r0]),
            Self::Fene { k, r0, epsilon, sigma } => (1, vec![k, r0, epsilon, sigma]),
        }
    }
}

impl Styled for AnglePotential {
    const STYLES: &[(&str, &[&str])] = &[("harmonic", &["K", "theta0"]), ("cosine", &["K"])];

    fn new(style: usize, values: &[f64]) -> Parsed<Self> {
        let angle =
            if style == 0 { Self::Harmonic { k: values[0], theta0: values[1] } } else { Self::Cosine { k: values[0] } };
        angle.check().map(|()| angle).map_err(problem)
    }

    fn parts(self) -> (usize, Vec<f64>) {
        match self {
            Self::Harmonic { k, theta0 } => (0, vec![k, theta0]),
            Self::Cosine { k } => (1, vec![k]),
        }
    }
}
