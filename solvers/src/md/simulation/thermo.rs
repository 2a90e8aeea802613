//! The thermodynamic state of a step, and averages of it.

/// Blocks are this long a part of a series.
const BLOCKS: usize = 10;

/// The state of a step, with N atoms, kinetic energy K, volume V in d dimensions, and the virial W = Σ r · f.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Thermo {
    /// The steps so far.
    pub step: u64,
    /// 2K / k, over the degrees of freedom: d (N - 1), or d for each free atom if some are frozen.
    pub temperature: f64,
    /// The potential energy of an atom, on average.
    pub potential_energy: f64,
    /// K / N.
    pub kinetic_energy: f64,
    /// (2K + W) / dV.
    pub pressure: f64,
    /// V.
    pub volume: f64,
    /// xx, yy, zz, xy, xz and yz, with the kinetic part.
    pub pressure_tensor: [f64; 6],
    /// The bonds' part of the potential energy of an atom.
    pub bond_energy: f64,
    /// The angles' part.
    pub angle_energy: f64,
}

impl Thermo {
    /// The potential and kinetic energy of an atom, on average.
    pub fn total_energy(&self) -> f64 {
        self.potential_energy + self.kinetic_energy
    }
}

/// The mean of a series whose values are correlated.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Average {
    /// The mean of all values.
    pub mean: f64,
    /// Its standard error, from the scatter of ten blocks' means, if there are ten values. It is too small unless a
    /// block is much longer than the correlations.
    pub error: Option<f64>,
}

impl Average {
    /// The average of a series, unless it is empty.
    pub fn of(values: &[f64]) -> Option<Self> {
        let mean = |values: &[f64]| values.iter().sum::<f64>() / values.len() as f64;
        let error = (values.len() >= BLOCKS).then(|| {
            let block =
                |block: usize| mean(&values[block * values.len() / BLOCKS..(block + 1) * values.len() / BLOCKS]);
            let means: [f64; BLOCKS] = std::array::from_fn(block);
            let centre = mean(&means);
            (mean(&means.map(|mean| (mean - centre).powi(2))) / (BLOCKS - 1) as f64).sqrt()
        });
        (!values.is_empty()).then(|| Self { mean: mean(values), error })
    }
}
