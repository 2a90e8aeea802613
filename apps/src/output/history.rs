//! The convergence history: the monitored value of each iteration.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::os::unix::fs::FileExt;

use super::destination::Destination;
use super::solution::Visit;
use crate::precision::Precision;

const BLOCK_VALUES: u64 = 1 << 16;

/// Values on their way to a CSV file, a result or a checkpoint. They wait in a nameless file, so a long run needs
/// no memory for them and a killed one leaves no litter.
#[derive(Debug)]
pub struct History {
    /// The first write error stays here: it is no reason to lose the solution.
    spool: io::Result<BufWriter<File>>,
    count: u64,
}

impl History {
    /// Starts a history on the disk of `destination`.
    pub fn start(destination: &Destination) -> Self {
        Self { spool: destination.scratch().map(BufWriter::new), count: 0 }
    }

    /// Appends the values of the next iterations.
    pub fn record(&mut self, values: &[f64]) {
        self.count += values.len() as u64;
        if let Ok(spool) = &mut self.spool
            && let Err(error) = spool.write_all(&Precision::F64.encode(values))
        {
            self.spool = Err(error);
        }
    }

    /// The number of iterations.
    pub fn count(&self) -> u64 {
        self.count
    }

    /// Hands `visit` every value in order.
    pub fn for_each_block(&mut self, visit: Visit) -> io::Result<()> {
        let spool = self.spool.as_mut().map_err(|error| io::Error::new(error.kind(), error.to_string()))?;
        spool.flush()?;
        (0..self.count).step_by(BLOCK_VALUES as usize).try_for_each(|first| {
            let mut bytes = vec![[0; 8]; BLOCK_VALUES.min(self.count - first) as usize];
            spool.get_ref().read_exact_at(bytes.as_flattened_mut(), 8 * first)?;
            visit(&bytes.into_iter().map(f64::from_le_bytes).collect::<Vec<_>>())
        })
    }

    /// Writes the columns `iteration` and `quantity`.
    pub fn write_csv(&mut self, out: &mut impl Write, quantity: &str) -> io::Result<()> {
        writeln!(out, "iteration,{quantity}")?;
        let mut iterations = 1_u64..;
        self.for_each_block(&mut |values| {
            let mut rows = values.iter().zip(&mut iterations);
            rows.try_for_each(|(&value, iteration)| writeln!(out, "{iteration},{}", zmij::Buffer::new().format(value)))
        })
    }
}
