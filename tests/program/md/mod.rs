//! The `md` app.

mod cases;
mod files;
mod forms;
mod jobs;
mod memory;
mod parts;
mod peers;

use crate::harness::Folder;

/// A small mixture that writes every text file. Further keys of `[md]` may follow.
pub const MIXTURE: &str = "app = 'md'
output = { file = 'end.data', history = 'thermo.csv' }
[md]
lattice = { cells = 4, density = 1.0, fractions = [0.75, 0.25] }
masses = [1, 2]
velocities = { temperature = 2 }
pairs = [{ types = [1, 1], epsilon = 1, sigma = 1 }, { types = [2, 2], epsilon = 0.5, sigma = 0.88 }]
cutoff = 2.5
dt = 0.005
steps = 45
trajectory = { file = 'run.extxyz', every = 20, velocities = true }
rdf = { file = 'rdf.csv', every = 15, range = 3, bins = 30 }
msd = { file = 'msd.csv', spacing = 'log' }
";

/// A crystal that heats itself, since the force is strong at its cutoff and its steps are long.
pub const DRIFTING: &str = "app = 'md'
[md]
lattice = { cells = 2, density = 0.8 }
velocities = { temperature = 0.005 }
cutoff = 1.2
dt = 0.03
steps = 4000
";

/// The first line of the history of a job with no bonds.
pub const THERMO: &str = "step,temp,pe,ke,etotal,press,volume,pxx,pyy,pzz,pxy,pxz,pyz";

impl Folder {
    /// The numbers of a CSV file, whose first line must be `header`.
    #[track_caller]
    pub fn table(&self, name: &str, header: &str) -> Vec<Vec<f64>> {
        let text = self.text(name);
        assert_eq!(text.lines().next(), Some(header));
        text.lines().skip(1).map(|line| line.split(',').map(|word| word.parse().unwrap()).collect()).collect()
    }
}

#[cfg(feature = "cluster")]
pub use {forms::every_form_holds, parts::chains, peers::read_with_python};
