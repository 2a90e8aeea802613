//! EAM potentials in DYNAMO's three formats, and LAMMPS's tables of pairs.

use super::contents::units_named;
use super::elements::symbol_of;
use super::fields::{mass, natural, real};
use crate::Result;
use crate::md::{EamTables, MAX_TYPES, PairTable, Species, Units};
use crate::text::{Parsed, Source, on_line, quote, words};
use std::path::Path;

/// The most text in a file, and the most rows in a table.
const MOST_BYTES: usize = 256 << 20;
const MOST_ROWS: u64 = 1 << 20;
/// A hartree times a Bohr radius in eV Å, with the digits that the funcfl format was fitted with.
const CHARGE_ENERGY: f64 = 27.2 * 0.529;
const CUT_SHORT: &str = "copy the file again if it was cut short, or correct the counts";

/// A file's lines that hold anything but a comment, with their numbers.
struct Lines {
    /// The last comes first.
    rest: Vec<(u64, Vec<u8>)>,
    /// The number of the last that was taken.
    number: u64,
    /// Those that the first line names, as in `UNITS: metal`.
    units: Option<Units>,
}

impl Lines {
    /// Without so many lines of `title`.
    fn read(source: &mut Source, title: u64) -> Parsed<Self> {
        let (mut rest, mut units, mut bytes) = (vec![], None, 0);
        while let Some(line) = source.line()? {
            if line.number == 1 {
                units = words(line.text).skip_while(|&word| word != b"UNITS:").nth(1).map_or(Ok(None), units_named)?;
            }
            let text = line.text.split(|&byte| byte == b'#').next().unwrap_or_default().trim_ascii();
            if line.number > title && !text.is_empty() {
                bytes += text.len() + size_of::<(u64, Vec<u8>)>();
                rest.push((line.number, text.to_vec()));
            }
            if bytes > MOST_BYTES {
                return Err(format!(
                    "it has over {} MB of text, which no potential needs; check the name",
                    MOST_BYTES >> 20
                ));
            }
        }
        rest.reverse();
        source.finish().map(|()| Self { rest, number: 0, units })
    }

    /// What `parse` makes of the next line's words, which should be `what`.
    fn next<T>(&mut self, what: &str, parse: impl FnOnce(&[&[u8]]) -> Parsed<T>) -> Parsed<T> {
        let ended = || format!("the file ends after line {}, and lacks {what}; {CUT_SHORT}", self.number);
        let (number, text) = self.rest.pop().ok_or_else(ended)?;
        self.number = number;
        parse(&words(&text).collect::<Vec<_>>()).map_err(|problem| on_line(number, format!("in {what}, {problem}")))
    }

    /// So many numbers, which start on a line of their own.
    fn table(&mut self, what: &str, count: usize) -> Parsed<Vec<f64>> {
        let mut values = Vec::with_capacity(count);
        while values.len() < count {
            self.next(what, |words| words.iter().try_for_each(|word| real(word).map(|value| values.push(value))))?;
        }
        if values.len() > count && !self.rest.is_empty() {
            return Err(on_line(
                self.number,
                format!(
                    "{what} should end within this line, and a table ends with its line; a number is missing or extra"
                ),
            ));
        }
        values.truncate(count);
        Ok(values)
    }

    fn words_left(&self) -> usize {
        self.rest.iter().map(|(_, text)| words(text).count()).sum()
    }
}

fn knots(word: &[u8]) -> Parsed<usize> {
    match natural(word)? {
        count @ 6..=MOST_ROWS => Ok(count as usize),
        count => Err(format!("a table has {count} values; give 6 to {MOST_ROWS}")),
    }
}

fn length(word: &[u8]) -> Parsed<f64> {
    real(word).and_then(|value| {
        if value > 0.0 { Ok(value) } else { Err(format!("{} is not positive; correct it", quote(word))) }
    })
}

/// The line `Nrho drho Nr dr cutoff`.
struct Grid {
    /// Of distances, and of densities.
    counts: [usize; 2],
    steps: [f64; 2],
    cutoff: f64,
}

impl Grid {
    fn parse(words: &[&[u8]]) -> Parsed<Self> {
        let &[densities, density_step, distances, step, cutoff] = words else {
            return Err(format!(
                "there are {} values, and an EAM file has five; name a funcfl, setfl or Finnis-Sinclair file",
                words.len()
            ));
        };
        let grid = Self {
            counts: [knots(distances)?, knots(densities)?],
            steps: [length(step)?, length(density_step)?],
            cutoff: length(cutoff)?,
        };
        let end = (grid.counts[0] + 1) as f64 * grid.steps[0];
        if grid.cutoff > 1.01 * end {
            return Err(format!(
                "the cutoff {} is beyond the tables' end at {end:.4}; correct one of them",
                grid.cutoff
            ));
        }
        Ok(grid)
    }

    /// With no tables yet.
    fn tables(&self, units: Option<Units>) -> EamTables {
        let (&Self { counts, steps, cutoff }, units) = (self, units.unwrap_or(Units::Metal));
        let most_density = (counts[1] - 1) as f64 * steps[1];
        EamTables {
            elements: vec![],
            units,
            cutoff,
            steps,
            most_density,
            embeddings: vec![],
            densities: vec![],
            pairs: vec![],
        }
    }
}

const GRID: &str = "the line `Nrho drho Nr dr cutoff`";

/// The atomic number and the mass.
fn element(words: &[&[u8]]) -> Parsed<(u64, f64)> {
    let [number, weight, ..] = words else { return Err("the mass is missing; add it".into()) };
    Ok((natural(number)?, mass(weight)?))
}

fn funcfl(lines: &mut Lines) -> Parsed<EamTables> {
    let (number, mass) = lines.next("the line of the atomic number and mass", element)?;
    let grid = lines.next(GRID, Grid::parse)?;
    // LAMMPS leaves out each table's last value.
    let mut table = |what, count: usize| lines.table(what, count).map(|values| values[..count - 1].to_vec());
    let embedding = table("the embedding energy", grid.counts[1])?;
    let charges = table("the effective charge", grid.counts[0])?;
    let density = table("the electron density", grid.counts[0])?;
    Ok(EamTables {
        elements: vec![Species::new(symbol_of(number).map(str::to_owned), mass)],
        embeddings: vec![embedding],
        densities: vec![vec![density]],
        pairs: vec![charges.iter().map(|charge| CHARGE_ENERGY * charge * charge).collect()],
        ..grid.tables(lines.units)
    })
}

/// The names in the line that lists a setfl file's elements.
fn names(words: &[&[u8]]) -> Parsed<Vec<String>> {
    if natural(words[0])? != words.len() as u64 - 1 || !(2..=MAX_TYPES + 1).contains(&words.len()) {
        return Err(format!("the count is {}, and {} names follow; correct it", quote(words[0]), words.len() - 1));
    }
    Ok(words[1..].iter().map(|name| String::from_utf8_lossy(name).escape_debug().to_string()).collect())
}

fn setfl(lines: &mut Lines, is_named_fs: bool) -> Parsed<EamTables> {
    let (names, grid) = (lines.next("the list of elements", names)?, lines.next(GRID, Grid::parse)?);
    let (count, [distances, densities], mut tables) = (names.len(), grid.counts, grid.tables(lines.units));
    // The formats differ only in how many densities an element has, so the file's length tells them apart.
    let alloy_words = count * (4 + densities + distances) + count * (count + 1) / 2 * distances;
    let is_fs = is_named_fs || lines.words_left() > alloy_words + count * (count - 1) * distances / 2;
    for name in &names {
        let (_, mass) = lines.next(&format!("the line of {name}'s atomic number and mass"), element)?;
        tables.elements.push(Species::new(Some(name.clone()), mass));
        tables.embeddings.push(lines.table(&format!("the embedding energy of {name}"), densities)?);
        let given = (0..if is_fs { count } else { 1 })
            .map(|_| lines.table(&format!("the electron density of {name}"), distances));
        tables.densities.push(given.collect::<Parsed<_>>()?);
    }
    for (a, b) in (0..count).flat_map(|a| (0..=a).map(move |b| (a, b))) {
        tables.pairs.push(lines.table(&format!("the pair energy of {} and {}", names[a], names[b]), distances)?);
    }
    Ok(tables)
}

/// Reads an EAM potential in the funcfl, setfl or Finnis-Sinclair format, plain or gzipped. The content tells which.
///
/// # Errors
/// [`Error::File`](crate::Error::File), with the line, for a damaged file or one of another kind of potential.
pub fn read_eam(path: impl AsRef<Path>) -> Result<EamTables> {
    let path = path.as_ref();
    let name = path.file_name().unwrap_or_default().to_string_lossy().to_ascii_lowercase();
    Source::scan(path, |source| {
        let extensions: Vec<_> = name.split('.').skip(1).collect();
        if let Some(style) =
            ["sw", "tersoff", "meam", "adp", "cdeam", "he"].into_iter().find(|style| extensions.contains(style))
        {
            return Err(format!(
                "this is a `{style}` potential, which is not supported; name a funcfl, setfl or Finnis-Sinclair file"
            ));
        }
        let mut lines = Lines::read(source, 1)?;
        // A setfl file has three lines of title and then its elements, where a funcfl file has only numbers.
        let first = lines.rest.iter().rev().find(|(number, _)| *number > 3);
        let is_setfl = first.and_then(|(_, text)| words(text).nth(1)).is_some_and(|word| word[0].is_ascii_alphabetic());
        lines.rest.retain(|(number, _)| !is_setfl || *number > 3);
        let tables = if is_setfl { setfl(&mut lines, extensions.contains(&"fs")) } else { funcfl(&mut lines) }?;
        match lines
            .rest
            .iter()
            .rev()
            .find(|(_, text)| words(text).any(|word| real(word).is_ok_and(|value| value != 0.0)))
        {
            Some((number, _)) => Err(on_line(
                *number,
                "numbers follow the last table; correct the counts, or name a plain EAM potential",
            )),
            None => Ok(tables),
        }
    })
}

/// The power of r that is evenly spaced, and the first and the last r.
type Spacing = (i32, f64, f64);

/// The line `N 500 R 1.0 10.0`: the number of rows, and any spacing.
fn table_parameters(mut words: &[&[u8]]) -> Parsed<(u64, Option<Spacing>)> {
    let (mut rows, mut spacing) = (0, None);
    while !words.is_empty() {
        words = match words {
            [b"N", count, rest @ ..] => natural(count).map(|count| rows = count).map(|()| rest)?,
            [power @ (b"R" | b"RSQ"), first, last, rest @ ..] => {
                spacing = Some((if power.len() == 1 { 1 } else { 2 }, real(first)?, real(last)?));
                rest
            }
            [b"FP" | b"FPRIME", _, _, rest @ ..] => rest,
            _ => {
                return Err(format!(
                    "{} is not `N`, `R`, `RSQ` or `FPRIME` with its values; correct it",
                    quote(words[0])
                ));
            }
        };
    }
    if (2..=MOST_ROWS).contains(&rows) {
        Ok((rows, spacing))
    } else {
        Err(format!("`N` is {rows}; give 2 to {MOST_ROWS}"))
    }
}

fn table_rows(lines: &mut Lines) -> Parsed<Vec<[f64; 3]>> {
    let ((count, spacing), mut rows) = (lines.next("a table's parameters", table_parameters)?, Vec::<[f64; 3]>::new());
    for at in 0..count {
        let row = lines.next(&format!("row {} of a table", at + 1), |words| {
            let &[_, r, energy, force] = words else {
                return Err("expected `index r energy force`; correct the row".into());
            };
            let even = |(power, first, last): Spacing| {
                let (from, to) = (first.powi(power), last.powi(power));
                if at + 1 == count {
                    last
                } else {
                    (from + (to - from) * at as f64 / (count - 1) as f64).powf(1.0 / f64::from(power))
                }
            };
            let r = spacing.map(even).map_or_else(|| real(r), Ok)?;
            if r < 0.0 || rows.last().is_some_and(|last| last[0] >= r) {
                return Err(format!("the distance {r} does not rise; correct it"));
            }
            Ok([r, real(energy)?, real(force)?])
        })?;
        rows.push(row);
    }
    Ok(rows)
}

/// Reads the table with this `keyword` from a file for LAMMPS's `pair_style table`, or else its only one. It also gives
/// the units that the file names.
///
/// # Errors
/// [`Error::File`](crate::Error::File), for a damaged file, an unknown keyword, and forces that are not the energy's.
pub fn read_table(path: impl AsRef<Path>, keyword: Option<&str>) -> Result<(PairTable, Option<Units>)> {
    Source::scan(path.as_ref(), |source| {
        let (mut lines, mut tables) = (Lines::read(source, 0)?, vec![]);
        while !lines.rest.is_empty() {
            tables.push((lines.next("a table's keyword", |words| Ok(words[0].to_vec()))?, table_rows(&mut lines)?));
        }
        let known = tables.iter().take(20).map(|(name, _)| quote(name)).collect::<Vec<_>>().join(", ");
        let is_wanted = |name: &[u8]| keyword.map_or(tables.len() == 1, |keyword| keyword.as_bytes() == name);
        let found = tables.iter().position(|(name, _)| is_wanted(name));
        let (name, rows) =
            tables.swap_remove(found.ok_or_else(|| format!("its tables are [{known}]; set `keyword` to one of them"))?);
        let works = rows
            .windows(2)
            .map(|ends| [ends[0][1] - ends[1][1], 0.5 * (ends[0][2] + ends[1][2]) * (ends[1][0] - ends[0][0])]);
        let misfits: Vec<_> = works
            .filter(|&both| both != [0.0; 2])
            .map(|[fall, work]| (fall - work).abs() > 0.1 * (fall.abs() + work.abs()))
            .collect();
        if 2 * misfits.iter().filter(|&&is_off| is_off).count() > misfits.len() {
            return Err(format!(
                "most forces of the table {} are not -dE/dr of its energies; correct them, or give more digits",
                quote(&name)
            ));
        }
        PairTable::new(rows).map(|table| (table, lines.units)).map_err(|error| error.to_string())
    })
}
