//! The convergence history: a CSV row for each iteration.

use std::fs::File;
use std::io::{self, BufWriter, Seek, Write};

use super::destination::Destination;

/// Rows on their way to disk. They go to a nameless file, so a killed run leaves no litter.
#[derive(Debug)]
pub struct History {
    /// The first write error stays here until the end: it is no reason to lose the solution.
    rows: io::Result<BufWriter<File>>,
}

impl History {
    /// Starts a history with the columns `iteration` and `quantity`.
    pub fn start(destination: &Destination, quantity: &str) -> Self {
        let rows = destination.scratch().map(BufWriter::new);
        Self { rows: rows.and_then(|mut rows| writeln!(rows, "iteration,{quantity}").map(|()| rows)) }
    }

    /// Appends one row.
    pub fn record(&mut self, iteration: u64, value: f64) {
        if let Ok(rows) = &mut self.rows
            && let Err(error) = writeln!(rows, "{iteration},{}", zmij::Buffer::new().format(value))
        {
            self.rows = Err(error);
        }
    }

    /// Puts the rows at `destination`.
    pub fn finish(self, destination: &Destination) -> io::Result<()> {
        let mut rows = self.rows?.into_inner()?;
        rows.rewind()?;
        destination.write(|out| io::copy(&mut rows, out).map(drop))
    }
}
