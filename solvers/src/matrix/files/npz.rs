//! `.npz` files: zip archives of `.npy` arrays, from `scipy.sparse.save_npz` or `numpy.savez`.

use super::binary::{Compressed, Form, Opened, Take, Wanted, read_dense};
use super::layout::COMPLEX;
use super::npy::Header;
use super::raw::{Run, check_unpacked, damaged, failed, index, natural};
use super::variables::{Variable, choose};
use crate::text::{Parsed, quote, reserve};
use std::fs::File;
use std::io::{BufReader, Read};
use zip::ZipArchive;
use zip::result::ZipError;

pub(super) fn open(file: File, file_bytes: u64, wanted: Wanted) -> Parsed<Opened> {
    let mut npz = Npz { zip: ZipArchive::new(BufReader::new(file)).map_err(unzipping)?, file_bytes };
    let has_rhs = npz.has("b");
    if ["format", "indptr", "offsets", "row", "coords"].iter().any(|name| npz.has(name)) && npz.has("data") {
        return match npz.has("format") {
            _ if wanted == Wanted::Vectors && has_rhs => npz.dense("b"),
            true => Ok(npz.sparse()?.with_rhs(has_rhs)),
            false => {
                Err("its arrays do not say their format; write the matrix with scipy.sparse.save_npz(file, A)".into())
            }
        };
    }
    let variables = npz.variables()?;
    let saving = if wanted == Wanted::Matrix { "scipy.sparse.save_npz(file, A)" } else { "numpy.savez(file, b=b)" };
    let (variable, has_rhs) = choose(&variables, wanted, saving)?;
    Ok(npz.dense(&variable.name)?.with_rhs(has_rhs))
}

struct Npz {
    zip: ZipArchive<BufReader<File>>,
    file_bytes: u64,
}

impl Npz {
    fn has(&self, name: &str) -> bool {
        self.zip.index_for_name(&format!("{name}.npy")).is_some()
    }

    /// An array's header, the bytes that follow it, and their reader.
    fn member(&mut self, name: &str) -> Parsed<(Header, u64, impl Read)> {
        if !self.has(name) {
            return Err(damaged(format!("it has no array {}", quote(name.as_bytes()))));
        }
        let mut member = self.zip.by_name(&format!("{name}.npy")).map_err(unzipping)?;
        let header = Header::read(&mut member).map_err(|_| in_array(name, "has no readable header"))?;
        let bytes = member.size().saturating_sub(header.data_offset);
        Ok((header, bytes, member))
    }

    /// As [`Self::member`], for real numbers that fill their member.
    fn numbers(&mut self, name: &str) -> Parsed<(Header, Run<impl Read>)> {
        let file_bytes = self.file_bytes;
        let (header, bytes, reader) = self.member(name)?;
        if kind(&header) == Some('c') {
            return Err(COMPLEX.into());
        }
        let element = header.element().map_err(|problem| format!("array {}: {problem}", quote(name.as_bytes())))?;
        let count = header.shape.iter().fold(1_u64, |count, &length| count.saturating_mul(length as u64));
        check_unpacked(u128::from(count) * element.bytes.max(8) as u128, file_bytes)?;
        if count * element.bytes as u64 != bytes {
            return Err(in_array(name, &format!("has {bytes} bytes for {count} values")));
        }
        Ok((header, Run { reader, element, count }))
    }

    /// Gives `read` an array's numbers, all of which it must take.
    fn read<T>(&mut self, name: &str, read: impl FnOnce(&Header, Run<&mut dyn Read>) -> Parsed<T>) -> Parsed<T> {
        let (header, Run { mut reader, element, count }) = self.numbers(name)?;
        let found = read(&header, Run { reader: &mut reader, element, count })?;
        expect_end(name, reader).map(|()| found)
    }

    fn list<T>(&mut self, name: &str, convert: fn(f64) -> Parsed<T>) -> Parsed<Vec<T>> {
        self.read(name, |_, run| run.collect(convert))
    }

    /// Gives `take` each value of an array of so many `AXES`, with its index.
    fn indexed<const AXES: usize>(
        &mut self,
        name: &str,
        mut take: impl FnMut([usize; AXES], f64) -> Parsed<()>,
    ) -> Parsed<()> {
        self.read(name, |header, run| {
            let shape = axes::<AXES>(name, header)?;
            let fastest_first: [_; AXES] =
                std::array::from_fn(|at| if header.fortran_order { at } else { AXES - 1 - at });
            let mut index = [0; AXES];
            run.for_each(|value| {
                take(index, value)?;
                for axis in fastest_first {
                    index[axis] += 1;
                    if index[axis] < shape[axis] {
                        break;
                    }
                    index[axis] = 0;
                }
                Ok(())
            })
        })
    }

    fn variables(&mut self) -> Parsed<Vec<Variable<()>>> {
        let names = self.zip.file_names().filter_map(|name| Some(name.ok()?.strip_suffix(".npy")?.to_owned()));
        let (names, mut variables) = (names.collect::<Vec<_>>(), Vec::new());
        if names.is_empty() {
            return Err("this zip archive is not a .npz file; `unzip` it, and name the file in it".into());
        }
        for name in names {
            let (header, ..) = self.member(&name)?;
            if let (Some('b' | 'i' | 'u' | 'f' | 'c'), Some(shape)) = (kind(&header), as_table(&header)) {
                variables.push(Variable { name, shape, place: () });
            }
        }
        Ok(variables)
    }

    fn dense(mut self, name: &str) -> Parsed<Opened> {
        let (header, count) = self.numbers(name).map(|(header, run)| (header, run.count))?;
        let shape = as_table(&header).ok_or(TOO_MANY_AXES)?;
        let (name, form) = (name.to_owned(), if header.fortran_order { Form::Columns } else { Form::Rows });
        Opened::new(shape, count, form, move |take| self.read(&name, |_, run| read_dense(run, shape, form, take)))
    }

    fn sparse(mut self) -> Parsed<Opened> {
        let format = self.format()?;
        let lengths =
            self.read("shape", |_, run| if run.count > 2 { Err(TOO_MANY_AXES.into()) } else { run.collect(natural) })?;
        let (shape, is_flat) = match lengths[..] {
            [rows, columns] => ([rows, columns], false),
            [length] => ([length, 1], true),
            _ => return Err(in_array("shape", "is empty")),
        };
        let (data, count) = self.numbers("data").map(|(header, run)| (header, run.count))?;
        match &format[..] {
            b"csr" | b"csc" => {
                // SciPy's array of one axis is one compressed line, which here is a column.
                let by_rows = format == b"csr" && !is_flat;
                Opened::new(shape, count, Form::Sparse, move |take| {
                    let pattern = self.pattern(shape[usize::from(!by_rows)])?;
                    self.read("data", |_, values| pattern.read(values, by_rows, take))
                })
            }
            b"coo" => Opened::new(shape, count, Form::Sparse, move |take| self.coordinates(count, is_flat, take)),
            b"bsr" => {
                let blocks = axes("data", &data)?;
                Opened::new(shape, count, Form::Padded, move |take| self.blocks(shape, blocks, take))
            }
            b"dia" => {
                let [diagonals, _] = axes("data", &data)?;
                Opened::new(shape, count, Form::Padded, move |take| self.diagonals(shape, diagonals, take))
            }
            _ => Err(format!("the sparse format {} is unknown; save it as csr, csc, coo, bsr or dia", quote(&format))),
        }
    }

    /// It is stored as bytes or as UTF-32.
    fn format(&mut self) -> Parsed<Vec<u8>> {
        let ((_, _, mut reader), mut text) = (self.member("format")?, Vec::new());
        reader.by_ref().take(64).read_to_end(&mut text).map_err(failed)?;
        text.retain(|&byte| byte != 0);
        expect_end("format", reader).map(|()| text)
    }

    fn pattern(&mut self, lines: u64) -> Parsed<Compressed> {
        Compressed::new(lines, self.list("indptr", natural)?, self.list("indices", index)?)
    }

    fn coordinates(&mut self, count: u64, is_flat: bool, take: Take) -> Parsed<()> {
        let mut lists = [Vec::new(), Vec::new()];
        if self.has("coords") {
            self.indexed("coords", |[axis, _], value| {
                let list = lists.get_mut(axis).ok_or(TOO_MANY_AXES)?;
                reserve(list, 1, count)?;
                index(value).map(|index| list.push(index))
            })?;
        } else {
            lists = [self.list("row", index)?, self.list("col", index)?];
        }
        let [rows, columns] = lists;
        if [rows.len() as u64, columns.len() as u64] != [count, if is_flat { 0 } else { count }] {
            return Err(damaged(format!(
                "it has {} rows and {} columns for {count} values",
                rows.len(),
                columns.len()
            )));
        }
        self.indexed("data", |[at], value| {
            take([rows[at], if is_flat { 0 } else { columns[at] }].map(u64::from), value)
        })
    }

    fn blocks(&mut self, [rows, columns]: [u64; 2], [count, height, width]: [usize; 3], take: Take) -> Parsed<()> {
        let (height, width) = (height as u64, width as u64);
        if [(rows, height), (columns, width)]
            .iter()
            .any(|&(all, block)| all < block || all.checked_rem(block) != Some(0))
        {
            return Err(damaged(format!("blocks of {height} x {width} do not tile {rows} x {columns}")));
        }
        let pattern = self.pattern(rows / height)?;
        if pattern.entries() > count as u64 {
            return Err(damaged(format!("it has {count} blocks for {} positions", pattern.entries())));
        }
        // In Fortran order the values do not come block by block.
        let mut corners = Vec::new();
        reserve(&mut corners, pattern.entries() as usize, 0)?;
        corners.extend(pattern.positions());
        self.indexed("data", |[block, i, j], value| match corners.get(block) {
            Some(&[row, column]) => {
                take([u64::from(row) * height + i as u64, u64::from(column) * width + j as u64], value)
            }
            None => Ok(()),
        })
    }

    fn diagonals(&mut self, [rows, columns]: [u64; 2], count: usize, take: Take) -> Parsed<()> {
        let offsets = self.list("offsets", |offset| Ok(offset as i64))?;
        if offsets.len() != count {
            return Err(damaged(format!("it has {} offsets for {count} diagonals", offsets.len())));
        }
        // A diagonal is stored by column, with any value where it lies outside the matrix.
        self.indexed("data", |[diagonal, column], value| {
            match u64::try_from((column as i64).saturating_sub(offsets[diagonal])) {
                Ok(row) if row < rows && (column as u64) < columns => take([row, column as u64], value),
                _ => Ok(()),
            }
        })
    }
}

const TOO_MANY_AXES: &str = "the array has more than two axes; reshape it";

/// NumPy's letter for the kind of value.
fn kind(header: &Header) -> Option<char> {
    header.type_code.chars().nth(1)
}

fn as_table(header: &Header) -> Option<[u64; 2]> {
    (header.shape.len() <= 2).then(|| [0, 1].map(|axis| header.shape.get(axis).map_or(1, |&length| length as u64)))
}

fn axes<const AXES: usize>(name: &str, header: &Header) -> Parsed<[usize; AXES]> {
    header.shape[..].try_into().map_err(|_| in_array(name, &format!("has {} axes, not {AXES}", header.shape.len())))
}

/// Only the read that meets the end compares the checksum.
fn expect_end(name: &str, mut reader: impl Read) -> Parsed<()> {
    if reader.read(&mut [0]).map_err(failed)? == 0 { Ok(()) } else { Err(in_array(name, "is too long")) }
}

fn in_array(name: &str, fault: &str) -> String {
    damaged(format!("its array {} {fault}", quote(name.as_bytes())))
}

fn unzipping(error: ZipError) -> String {
    match error {
        ZipError::Io(error) => failed(error),
        ZipError::InvalidArchive(_) => failed(error.into()),
        _ => format!("this zip archive cannot be unpacked ({error}); write it again with SciPy or NumPy"),
    }
}
