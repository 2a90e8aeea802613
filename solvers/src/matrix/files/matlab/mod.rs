//! MATLAB's MAT-files of level 5, which `save -v6` and `save -v7` write: finds the variable that is wanted.

mod array;
mod stream;

use super::binary::{Opened, Wanted};
use super::raw::{damaged, failed};
use super::variables::{Variable, choose};
use crate::text::Parsed;
use array::{Array, Class};
use std::fs::File;
use std::io::Read;
use std::sync::Arc;
use stream::MatFile;

const HEADER_BYTES: usize = 128;
/// Bounds the time that listing them takes.
const MAX_VARIABLES: usize = 1 << 16;

/// The header is free text, but for the version and the byte order at its end.
pub(super) fn is_start(start: &[u8]) -> bool {
    start.starts_with(b"MATLAB 5.0 MAT-file")
        || start.starts_with(b"MATLAB 7.3 MAT-file")
        || matches!(start.get(124..HEADER_BYTES), Some([0, 1 | 2, b'I', b'M'] | [1 | 2, 0, b'M', b'I']))
}

pub(super) fn open(mut file: File, bytes: u64, wanted: Wanted) -> Parsed<Opened> {
    let mut header = [0; HEADER_BYTES];
    file.read_exact(&mut header).map_err(failed)?;
    let big_endian = match header[124..] {
        [0, 1, b'I', b'M'] => false,
        [1, 0, b'M', b'I'] => true,
        [0, 2, b'I', b'M'] | [2, 0, b'M', b'I'] => {
            return Err("this is a MATLAB v7.3 file, which is not read; save it again with `save -v7`".into());
        }
        _ => return Err(damaged("its header has no version and byte order")),
    };
    let file = MatFile { file: Arc::new(file), bytes, big_endian };
    let (variables, problem) = list(&file)?;
    let has = |name| variables.iter().any(|variable| variable.name == name);
    if let Some((at, fields)) = problem.filter(|_| !has("A")) {
        let has_field = |name: &str| fields.iter().any(|field| field == name);
        let field = |name| Array::at(&file, at)?.0.field(name)?.open();
        match wanted {
            Wanted::Matrix => {
                // MATLAB drops stored zeros, so SuiteSparse keeps their pattern apart.
                let matrix = if has_field("Zeros") { field("A")?.with_zeros(field("Zeros")?) } else { field("A")? };
                return Ok(matrix.with_rhs(has_field("b") || has("b")));
            }
            Wanted::Vectors if has_field("b") => return field("b"),
            Wanted::Vectors if has("b") => {}
            Wanted::Vectors => return Err("its `Problem` has a matrix but no `b`; name a file of vectors".into()),
        }
    }
    let saving = if wanted == Wanted::Matrix { "save -v7 a.mat A" } else { "save -v7 b.mat b" };
    let (variable, has_rhs) = choose(&variables, wanted, saving)?;
    Ok(Array::at(&file, variable.place)?.0.open()?.with_rhs(has_rhs))
}

/// Where SuiteSparse's struct starts, and its fields.
type Problem = (u64, Vec<String>);

fn list(file: &MatFile) -> Parsed<(Vec<Variable<u64>>, Option<Problem>)> {
    let (mut variables, mut problem, mut at) = (Vec::new(), None, HEADER_BYTES as u64);
    for _ in 0..=MAX_VARIABLES {
        if at >= file.bytes {
            return Ok((variables, problem));
        }
        let (mut array, end) = Array::at(file, at)?;
        match (array.class, array.shape) {
            // MATLAB keeps the data of objects in an array with no name.
            (Class::Dense | Class::Sparse, Some(shape)) if !array.name.is_empty() => {
                variables.push(Variable { name: array.name, shape, place: at });
            }
            (Class::Struct, Some([1, 1])) if array.name == "Problem" => {
                problem = Some((at, array.fields()?)).filter(|(_, fields)| fields.iter().any(|field| field == "A"));
            }
            _ => {}
        }
        at = end;
    }
    Err(format!("it holds over {MAX_VARIABLES} variables; save the system alone"))
}
