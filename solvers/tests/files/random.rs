//! Random matrices in random spellings, against a map that sums them in file order.

use crate::support::{any_finite, bits, file, gzip, read};
use fastrand::Rng;
use oxsolve_solvers::sparse::files::read_vectors;
use std::collections::BTreeMap;

/// The Matrix Market name, the Harwell-Boeing letter, and the factor of the mirror image.
type Symmetry = (&'static str, char, Option<f64>);
const SYMMETRIES: [Symmetry; 3] =
    [("general", 'U', None), ("symmetric", 'S', Some(1.0)), ("skew-symmetric", 'Z', Some(-1.0))];

pub struct Sample {
    shape: (u32, u32),
    symmetry: Symmetry,
    pattern: bool,
    array: bool,
    entries: Vec<(u32, u32, f64)>,
}

fn pick<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())]
}

fn value(rng: &mut Rng) -> f64 {
    match rng.u8(..8) {
        0 => pick(rng, &[0.0, -0.0]),
        1 | 2 => (rng.i64(..) >> rng.u32(..64)) as f64,
        // Small enough that duplicates stay finite.
        3 => any_finite(rng) / 1e9,
        _ => rng.f64() - 0.5,
    }
}

impl Sample {
    pub fn coordinate(rng: &mut Rng, side: u32, count: usize) -> Self {
        let symmetry = pick(rng, &SYMMETRIES);
        let (rows, skew) = (rng.u32(1..=side), symmetry.1 == 'Z');
        let columns = if symmetry.2.is_some() { rows } else { rng.u32(1..=side) };
        let (pattern, triangle, crowded) = (!skew && rng.u8(..5) == 0, rng.u8(..3), rng.bool());
        let entry = |_| {
            let last = if crowded && rng.bool() { rows.div_ceil(100) } else { rows };
            let (mut row, mut column) = (rng.u32(..last), rng.u32(..columns));
            let upper = if triangle == 2 { (row + column) % 2 == 0 } else { triangle == 1 };
            if symmetry.2.is_some() && (row < column) != upper {
                (row, column) = (column, row);
            }
            (
                row,
                column,
                if pattern {
                    1.0
                } else if skew && row == column {
                    0.0
                } else {
                    value(rng)
                },
            )
        };
        let mut entries: Vec<_> = (0..count).map(entry).collect();
        match rng.u8(..4) {
            0 => entries.sort_by_key(|&(row, column, _)| (row, column)),
            1 => entries.sort_by_key(|&(row, column, _)| (column, row)),
            _ => {}
        }
        if rng.bool() {
            entries.dedup_by_key(|&mut (row, column, _)| (row, column));
        }
        Self { shape: (rows, columns), symmetry, pattern, array: false, entries }
    }

    pub fn array(rng: &mut Rng, side: u32) -> Self {
        let Self { shape, symmetry, .. } = Self::coordinate(rng, side, 0);
        let first = |column| symmetry.2.map_or(0, |factor| column + u32::from(factor < 0.0));
        let positions = (0..shape.1).flat_map(|column| (first(column)..shape.0).map(move |row| (row, column)));
        let entries = positions.map(|(row, column)| (row, column, value(rng))).collect();
        Self { shape, symmetry, pattern: false, array: true, entries }
    }

    pub fn market(&self, rng: &mut Rng) -> String {
        let (end, odd) = (pick(rng, &["\n", "\n", "\r\n", "\r"]), pick(rng, &[2, 50]));
        let (form, field) =
            (if self.array { "array" } else { "coordinate" }, if self.pattern { "pattern" } else { "real" });
        let count = if self.array { String::new() } else { self.entries.len().to_string() };
        let (rows, columns) = self.shape;
        let mut text = format!("%%MatrixMarket matrix {form} {field} {}{end}{rows} {columns} {count}", self.symmetry.0);
        for &(row, column, value) in &self.entries {
            let mut words = Vec::new();
            let plain = rng.u8(..odd) != 0;
            for index in if self.array { vec![] } else { vec![row + 1, column + 1] } {
                words.push(match if plain { 0 } else { rng.u8(..5) } {
                    0 => index.to_string(),
                    1 => format!("{index}.0"),
                    2 => format!("+{index}"),
                    3 => format!("{index:0width$}", width = rng.usize(..20)),
                    _ => format!("{:.18e}", f64::from(index)),
                });
            }
            if !self.pattern {
                words.push(match rng.u8(..if plain { 2 } else { 6 }) {
                    0 => format!("{value:?}").trim_end_matches(".0").to_owned(),
                    1 => format!("{value:.16e}"),
                    2 => format!("{value:+.30E}"),
                    3 => format!("{value:e}").replace('e', "d"),
                    4 => value.to_string(),
                    _ => fortran(value, 'D'),
                });
            }
            let (gap, margin) = if plain { (" ", "") } else { (pick(rng, &["\t", "   "]), pick(rng, &["", " \t"])) };
            let before = if plain { "" } else { pick(rng, &["", "% 1 1 1"]) };
            text += &format!(
                "{}{margin}{}{margin}",
                if plain { end.into() } else { [end, before, end].concat() },
                words.join(gap)
            );
        }
        text + pick(rng, &["", end])
    }

    pub fn boeing(&mut self, rng: &mut Rng) -> String {
        self.entries.sort_by_key(|entry| entry.1);
        let (entries, (rows, columns)) = (&self.entries, self.shape);
        let pointers = (0..=columns).map(|column| (entries.partition_point(|entry| entry.1 < column) + 1).to_string());
        let (letter, mut formats, mut data) = (pick(rng, &['E', 'D']), String::new(), String::new());
        let mut section = |fields: Vec<String>, scale: &str, descriptor: &str, decimals: &str| {
            let (per_line, width) =
                (rng.usize(1..9), fields.iter().map(String::len).max().unwrap_or(1) + rng.usize(..2));
            formats += &format!("{:16}", format!("({scale}{per_line}{descriptor}{width}{decimals})"));
            for line in fields.chunks(per_line) {
                data.extend(line.iter().map(|field| format!("{field:>width$}")));
                data += pick(rng, &["\n", "   \n", "\r\n"]);
            }
        };
        section(pointers.collect(), "", "I", "");
        section(entries.iter().map(|entry| (entry.0 + 1).to_string()).collect(), "", "I", "");
        if !self.pattern {
            section(entries.iter().map(|entry| fortran(entry.2, letter)).collect(), "1P,", &letter.to_string(), ".16");
        }
        let (field, symmetry, count) = (if self.pattern { 'P' } else { 'R' }, self.symmetry.1, entries.len());
        let text = format!("Title\n3 1 1 1\n{field}{symmetry}A{rows:25}{columns:14}{count:14}\n{formats}\n{data}");
        if rng.bool() { text.to_lowercase() } else { text }
    }

    fn check(&self, rng: &mut Rng, text: String, threads: &[usize]) {
        let mut sums = BTreeMap::new();
        for &(row, column, value) in self.entries.iter().filter(|entry| !self.array || entry.2 != 0.0) {
            let mirror = self.symmetry.2.filter(|_| row != column).map(|factor| ((column, row), factor * value));
            for (position, value) in [((row, column), value)].into_iter().chain(mirror) {
                sums.entry(position).and_modify(|sum| *sum += value).or_insert(value);
            }
        }
        let expected: Vec<_> = sums.iter().map(|(&(row, column), value)| (row, column, value.to_bits())).collect();
        let path = if rng.u8(..4) == 0 { file(gzip(&text)) } else { file(&text) };
        for &threads in threads {
            let matrix = read(&path, threads);
            assert_eq!(matrix.shape(), (self.shape.0 as usize, self.shape.1 as usize));
            assert!(bits(&matrix) == expected, "{threads} threads misread {:.2000}", text);
        }
        if text.starts_with('%') && self.shape.0.max(self.shape.1) <= 500 {
            for ((row, column), &value) in read_vectors(&path, 3).unwrap().indexed_iter() {
                assert_eq!(value, sums.get(&(row as u32, column as u32)).copied().unwrap_or(0.0));
            }
        }
    }
}

/// As `ES` prints it: a three-digit exponent takes the letter's place.
fn fortran(value: f64, letter: char) -> String {
    let text = format!("{value:.16e}");
    let (digits, exponent) = text.split_once('e').unwrap();
    match exponent.parse::<i32>().unwrap() {
        exponent @ -99..=99 => format!("{digits}{letter}{exponent:+03}"),
        exponent => format!("{digits}{exponent:+}"),
    }
}

fn check_all_forms(seed: u64, side: u32, count: usize, threads: &[usize]) {
    let rng = &mut Rng::with_seed(seed);
    let mut sample = Sample::coordinate(rng, side, count);
    let text = sample.market(rng);
    sample.check(rng, text, threads);
    let text = sample.boeing(rng);
    sample.check(rng, text, &threads[..1]);
    let sample = Sample::array(rng, side.min(400));
    let text = sample.market(rng);
    sample.check(rng, text, threads);
}

#[test]
fn small_matrices_read_back_exactly() {
    (0..600).for_each(|seed| check_all_forms(seed, 12, seed as usize % 40, &[0]));
}

#[test]
fn matrices_of_many_blocks_and_bands_read_back_exactly() {
    for (seed, side) in (0..).zip([3, 700, 700, 5000, 5000, 200_000]) {
        check_all_forms(seed, side, 280_000, &[2, 1, 5]);
    }
}
