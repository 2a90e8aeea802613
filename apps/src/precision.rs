//! The float type that a job computes in.

use crate::app::AppKind;
use crate::error::Refusal;
use crate::job::Entry;
use crate::words;

/// The job's `precision`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Precision {
    F32,
    F64,
}

impl Precision {
    /// Reads the key's value.
    pub fn read(entry: &Entry, app: &AppKind) -> Result<Self, Refusal> {
        entry.one_of(&[Self::F32, Self::F64].map(|precision| (precision.name(app), precision)))
    }

    /// The name in a job.
    pub fn name(self, app: &AppKind) -> &'static str {
        match self {
            Self::F32 => app.lower_precision,
            Self::F64 => "f64",
        }
    }

    /// The size of one value.
    pub fn bytes(self) -> usize {
        match self {
            Self::F32 => 4,
            Self::F64 => 8,
        }
    }

    /// The values in this type, little-endian. That is exact for values that were widened from it.
    pub fn encode(self, values: &[f64]) -> Vec<u8> {
        match self {
            Self::F32 => values.iter().map(|&value| (value as f32).to_le_bytes()).collect::<Vec<_>>().into_flattened(),
            Self::F64 => values.iter().map(|value| value.to_le_bytes()).collect::<Vec<_>>().into_flattened(),
        }
    }

    /// Whether `value` is finite in this type.
    pub fn holds(self, value: f64) -> bool {
        match self {
            Self::F32 => (value as f32).is_finite(),
            Self::F64 => value.is_finite(),
        }
    }

    /// Like [`holds`](Self::holds), with a message for the user.
    pub fn check(self, value: f64) -> Result<(), String> {
        if self.holds(value) {
            return Ok(());
        }
        let shown = words::number(value);
        Err(if value.is_finite() {
            format!("{shown} is too large for f32; set precision = \"f64\", or rescale")
        } else {
            format!("the value is {shown}; replace it with a finite number")
        })
    }

    /// Reads a number that is finite in this type; `wanted` describes the key's forms.
    pub fn number(self, entry: &Entry, wanted: &str) -> Result<f64, Refusal> {
        let value = entry.number_where(wanted, |_| true)?;
        self.check(value).map_err(|fault| entry.place.refuse(fault))?;
        Ok(value)
    }
}
