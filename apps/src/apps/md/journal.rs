//! The thermodynamic rows of a run, and the CSV file that follows them.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom, Write};

use oxsolve_solvers::md::Thermo;

use crate::formats::Destination;
use crate::util::words;

/// After the step. Only a job with bonds or angles shows the last two.
pub const NAMES: [&str; 14] =
    ["temp", "pe", "ke", "etotal", "press", "volume", "pxx", "pyy", "pzz", "pxy", "pxz", "pyz", "ebond", "eangle"];
/// The first of those, which H5MD holds too.
pub const BASIC: usize = 5;
/// Its place in a row.
pub const VOLUME: usize = 1 + BASIC;
/// A kill can cut a write short only between pages.
const PAGE: u64 = 4096;

/// The step, and then [`NAMES`].
pub type Row = [f64; 1 + NAMES.len()];

pub fn row_of(thermo: &Thermo) -> Row {
    let Thermo { step, temperature, potential_energy, kinetic_energy, pressure, volume, .. } = *thermo;
    let first = [step as f64, temperature, potential_energy, kinetic_energy, thermo.total_energy(), pressure, volume];
    let mut row = [0.0; _];
    row.copy_from_slice(&[&first[..], &thermo.pressure_tensor, &[thermo.bond_energy, thermo.angle_energy]].concat());
    row
}

/// A job's rows, and the names of the columns that it shows.
pub struct Rows {
    pub all: Vec<Row>,
    pub names: &'static [&'static str],
}

impl Rows {
    pub fn new(first: Row, is_bonded: bool) -> Self {
        Self { all: vec![first], names: &NAMES[..NAMES.len() - if is_bonded { 0 } else { 2 }] }
    }

    /// The part of a row that is shown.
    pub fn shown<'a>(&self, row: &'a Row) -> &'a [f64] {
        &row[..=self.names.len()]
    }
}

/// A line of CSV whose first value is a step.
pub fn line_of(row: &[f64]) -> String {
    row[1..].iter().fold(format!("{:.0}", row[0]), |line, &value| line + "," + &words::number(value)) + "\n"
}

fn lines(rows: &Rows) -> impl Iterator<Item = String> {
    std::iter::once(format!("step,{}\n", rows.names.join(",")))
        .chain(rows.all.iter().map(|row| line_of(rows.shown(row))))
}

/// Replaces the file by one with these `rows`.
pub fn write(destination: &Destination, rows: &Rows) -> io::Result<()> {
    destination.write(|out| lines(rows).try_for_each(|line| out.write_all(line.as_bytes())))
}

/// Whether the file agrees with `rows` as far as both go, and so is the history of the run that made them.
pub fn agrees(destination: &Destination, rows: &Rows) -> bool {
    let ours = lines(rows).flat_map(String::into_bytes);
    let agrees = |file| BufReader::new(file).bytes().zip(ours).all(|(theirs, ours)| theirs.ok() == Some(ours));
    destination.reopen().is_ok_and(agrees)
}

/// Whether a file that agrees with `rows` goes on beyond `step`.
pub fn goes_beyond(destination: &Destination, rows: &Rows, step: u64) -> bool {
    let is_later = |line: String| line.split(',').next().and_then(|first| first.parse().ok()) > Some(step);
    let has_later = |file| BufReader::new(file).lines().map_while(Result::ok).skip(1 + rows.all.len()).any(is_later);
    destination.reopen().is_ok_and(has_later)
}

/// A history that is being written.
pub struct Journal {
    pub destination: Destination,
    file: File,
    length: u64,
    /// It stays, since later rows would leave a gap.
    failure: Option<String>,
}

impl Journal {
    /// Replaces the file by one with the `rows` so far.
    pub fn start(destination: Destination, rows: &Rows) -> Result<Self, String> {
        let open = || {
            write(&destination, rows)?;
            let mut file = destination.reopen()?;
            Ok::<_, io::Error>((file.seek(SeekFrom::End(0))?, file))
        };
        let (length, file) = open().map_err(|error| destination.failure(error))?;
        Ok(Self { destination, file, length, failure: None })
    }

    /// Adds the rows from `first` on as whole lines, or none if the disk is full. After a failure, every later call gives the same message.
    pub fn append(&mut self, rows: &Rows, first: usize) -> Result<(), String> {
        self.failure.clone().map_or(Ok(()), Err)?;
        let (mut text, mut end) = (String::new(), self.length);
        let mut write = || {
            for line in rows.all[first..].iter().map(|row| line_of(rows.shown(row))) {
                // A kill can then tear only a write that starts with this line, and only in the moment that it takes.
                if (end + line.len() as u64) / PAGE != end / PAGE {
                    self.file.write_all(std::mem::take(&mut text).as_bytes())?;
                }
                end += line.len() as u64;
                text += &line;
            }
            self.file.write_all(text.as_bytes())
        };
        write().map(|()| self.length = end).map_err(|error| {
            let _ = self.file.set_len(self.length);
            self.failure.insert(self.destination.failure(error)).clone()
        })
    }

    /// Waits for the disk.
    pub fn sync(&self) -> Result<(), String> {
        self.failure.clone().map_or(Ok(()), Err)?;
        self.file.sync_all().map_err(|error| self.destination.failure(error))
    }
}
