//! PETSc's binary format: objects one after another, each a class number, its sizes and its big-endian data.

use super::binary::{Compressed, Form, Opened, Take, Wanted, read_dense};
use super::element::Element;
use super::layout::COMPLEX;
use super::raw::{Run, damaged, failed, index, natural};
use crate::text::Parsed;
use std::fs::File;
use std::io::{Read, Seek, SeekFrom};

const VECTOR: i64 = 1_211_214;
const MATRIX: i64 = 1_211_216;
const INDEX_SET: i64 = 1_211_218;
/// In place of a matrix's count of entries.
const DENSE: i64 = -1;
/// Bounds the time that listing them takes.
const MAX_OBJECTS: usize = 1 << 16;

/// The size of an integer, if this is the `start` of such a file. The class number is one.
pub(super) fn index_bytes(start: &[u8]) -> Option<usize> {
    [4, 8]
        .into_iter()
        .find(|&bytes| start.get(..bytes).is_some_and(|class| [VECTOR, MATRIX, INDEX_SET].contains(&integer(class))))
}

fn integer(bytes: &[u8]) -> i64 {
    bytes[1..].iter().fold((bytes[0] as i8).into(), |high: i64, &byte| high << 8 | i64::from(byte))
}

/// A matrix or a vector.
#[derive(Clone, Copy)]
struct Object {
    shape: [u64; 2],
    /// A vector is [`Form::Columns`], and a dense matrix [`Form::Rows`].
    form: Form,
    values: u64,
    /// Where its data starts.
    start: u64,
}

pub(super) fn open(mut file: File, file_bytes: u64, wanted: Wanted) -> Parsed<Opened> {
    let mut start = Vec::new();
    file.by_ref().take(8).read_to_end(&mut start).map_err(failed)?;
    let index_bytes = index_bytes(&start).ok_or_else(|| damaged("it changed while it was read"))?;
    let petsc = Petsc { file, file_bytes, index_bytes };
    // Only its length tells what scalars a file has.
    let mut objects = petsc.objects(8).map_err(|problem| match (petsc.objects(16), petsc.objects(4)) {
        (Ok(_), _) => COMPLEX.into(),
        (_, Ok(_)) => {
            "the file is cut short, or has single precision; write it from a PETSc of double precision".into()
        }
        _ => problem,
    })?;
    let matrix = objects.iter().position(|object| object.form != Form::Columns).map(|at| objects.remove(at));
    if objects.iter().any(|other| other.form == Form::Sparse && other.shape[0] == other.shape[1]) {
        return Err("it holds several square matrices, so it is ambiguous; write each to a file of its own".into());
    }
    match (wanted, matrix, objects.first()) {
        (Wanted::Matrix, None, _) => Err("this PETSc file holds no matrix; name the file that `MatView` wrote".into()),
        (Wanted::Matrix, Some(matrix), rhs) => Ok(petsc.open(matrix)?.with_rhs(rhs.is_some())),
        (Wanted::Vectors, Some(_), Some(&object)) | (Wanted::Vectors, Some(object), None) => petsc.open(object),
        (Wanted::Vectors, None, _) => petsc.side_by_side(objects),
    }
}

struct Petsc {
    file: File,
    file_bytes: u64,
    index_bytes: usize,
}

impl Petsc {
    /// Lists the objects, which must fill the file if a scalar has so many bytes.
    fn objects(&self, scalar_bytes: u128) -> Parsed<Vec<Object>> {
        let (mut objects, mut at, mut file) = (Vec::new(), 0, &self.file);
        for _ in 0..=MAX_OBJECTS {
            if at == self.file_bytes {
                return Ok(objects);
            }
            file.seek(SeekFrom::Start(at)).map_err(failed)?;
            let (object, integers) = self.header(at)?;
            let values = object.map_or(0, |object| object.values);
            let start = file.stream_position().map_err(failed)?;
            let end =
                u128::from(start) + u128::from(integers) * self.index_bytes as u128 + u128::from(values) * scalar_bytes;
            if end > self.file_bytes.into() {
                return Err(damaged(format!("it has {} bytes, but its sizes need {end}", self.file_bytes)));
            }
            objects.extend(object.map(|object| Object { start, ..object }));
            at = end as u64;
        }
        Err(format!("it holds over {MAX_OBJECTS} objects; write fewer to a file"))
    }

    /// Reads the header that is `at` the file's position. Gives how many integers come before the values.
    fn header(&self, at: u64) -> Parsed<(Option<Object>, u64)> {
        let next = || {
            let bytes = &mut [0; 8][..self.index_bytes];
            (&self.file).read_exact(bytes).map(|()| integer(bytes)).map_err(failed)
        };
        let size = |value: i64| u64::try_from(value).map_err(|_| damaged(format!("a size is {value}")));
        let object = |shape, form, values| Some(Object { shape, form, values, start: 0 });
        match next()? {
            VECTOR => size(next()?).map(|rows| (object([rows, 1], Form::Columns, rows), 0)),
            INDEX_SET => Ok((None, size(next()?)?)),
            MATRIX => match (size(next()?)?, size(next()?)?, next()?) {
                (rows, columns, DENSE) => Ok((object([rows, columns], Form::Rows, rows.saturating_mul(columns)), 0)),
                (rows, columns, entries) => {
                    size(entries).map(|entries| (object([rows, columns], Form::Sparse, entries), rows + entries))
                }
            },
            _ => Err(format!(
                "no matrix or vector starts at byte {at}; copy the file again if it is damaged, \
                 or write it with `MatView` and `VecView` alone"
            )),
        }
    }

    fn open(self, object: Object) -> Parsed<Opened> {
        Opened::new(object.shape, object.values, object.form, move |take| self.read(object, take))
    }

    fn side_by_side(self, vectors: Vec<Object>) -> Parsed<Opened> {
        let rows = vectors.first().ok_or("this PETSc file holds no vector; name the file that `VecView` wrote")?.values;
        if let Some(other) = vectors.iter().find(|vector| vector.values != rows) {
            return Err(format!(
                "it holds vectors of {rows} and of {} values; write one length to a file",
                other.values
            ));
        }
        let columns = vectors.len() as u64;
        Opened::new([rows, columns], rows * columns, Form::Columns, move |take| {
            (0..)
                .zip(vectors)
                .try_for_each(|(column, vector)| self.read(vector, &mut |[row, _], value| take([row, column], value)))
        })
    }

    fn read(&self, object: Object, take: Take) -> Parsed<()> {
        let Object { shape, form, values, start } = object;
        (&self.file).seek(SeekFrom::Start(start)).map_err(failed)?;
        let run =
            |kind, count| Run { reader: &self.file, element: Element::new(kind, true).expect("it is known"), count };
        if form != Form::Sparse {
            return read_dense(run("f8", values), shape, form, take);
        }
        let integers = if self.index_bytes == 4 { "i4" } else { "i8" };
        let mut starts = run(integers, shape[0]).collect(natural)?;
        starts.reserve_exact(1);
        starts.insert(0, 0);
        (1..starts.len()).for_each(|row| starts[row] = starts[row].saturating_add(starts[row - 1]));
        if starts.last() != Some(&values) {
            return Err(damaged(format!("the lengths of its rows do not add up to its {values} entries")));
        }
        Compressed::new(shape[0], starts, run(integers, values).collect(index)?)?.read(run("f8", values), true, take)
    }
}
