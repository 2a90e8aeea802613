//! Files with a vector in each cell: NumPy's, and VTK's rectilinear grid.

use std::fs::File;
use std::io::{self, BufWriter, Seek, SeekFrom, Write};
use std::path::Path;

use oxsolve_kernels::comm::Communicator;
use oxsolve_kernels::{Real, View};

use super::shared::{NamedArray, write_arrays};
use super::{Part, Written};
use crate::config::Precision;
use crate::formats::Destination;
use crate::formats::fields::npy;
use crate::formats::shape::in_three_axes;
use crate::model::Layout;
use crate::util::Error;

/// One rank's part of a field of vectors.
pub struct Vector<'a, T, const D: usize> {
    pub name: &'static str,
    /// One for each axis of the layout.
    pub components: Vec<View<'a, T, D>>,
    pub start: [usize; D],
}

/// Writes a file of `arrays` of these shapes. Rank zero alone has a destination, and there `lay_out` writes all else and
/// returns where they belong.
fn write_parts(
    to: Option<&Destination>,
    ranks: &dyn Communicator,
    arrays: Vec<(Part, Vec<usize>)>,
    lay_out: impl FnOnce(&mut BufWriter<&File>) -> io::Result<Vec<u64>>,
) -> Result<Option<Written>, Error> {
    let arrays = arrays.into_iter().map(|(part, shape)| NamedArray { name: String::new(), shape, values: part.into() });
    let buffered = |_: &Path, file: &File| {
        let mut out = BufWriter::new(file);
        lay_out(&mut out).and_then(|offsets| out.flush().map(|()| offsets))
    };
    let outcome = write_arrays(to, ranks, arrays.collect(), buffered, |_, _| Ok(()))?;
    Ok(to.map(|to| to.describe(outcome)))
}

/// The layout's shape, with `count` values in place of each along its last axis.
fn widened(layout: &Layout, count: usize) -> Vec<usize> {
    let mut shape = layout.shape.clone();
    shape.last_mut().into_iter().for_each(|length| *length *= count);
    shape
}

/// Writes an array of the layout's shape and one more axis, along which the components lie.
pub fn write_npy<T: Real, const D: usize>(
    to: Option<&Destination>,
    ranks: &dyn Communicator,
    layout: &Layout,
    Vector { components, start, .. }: Vector<T, D>,
) -> Result<Option<Written>, Error> {
    let count = components.len();
    write_parts(to, ranks, vec![(Part::interleaved(components, count, start), widened(layout, count))], |out| {
        npy::write_header(out, &[&layout.shape[..], &[count]].concat(), size_of::<T>())?;
        Ok(vec![out.stream_position()?])
    })
}

/// Writes the `solution`, and any `vector`, as the data of a grid's cells. The last axis is x.
pub fn write_vtr<T: Real, const D: usize>(
    to: Option<&Destination>,
    ranks: &dyn Communicator,
    layout: &Layout,
    solution: Part,
    vector: Option<Vector<T, D>>,
) -> Result<Option<Written>, Error> {
    let geometry = layout.geometry.as_ref().expect("only a grid has such a file");
    let (axes, cells) = (layout.shape.len(), layout.shape.iter().product::<usize>());
    let planes =
        [1, 2, 3].map(|back| axes.checked_sub(back).map_or(vec![0.0], |axis| geometry.faces(axis, layout.shape[axis])));
    let [z, y, x] = in_three_axes(&layout.shape, 0);
    let mut fields = vec![(layout.name, 1)];
    let mut arrays = vec![(solution, layout.shape.clone())];
    if let Some(Vector { name, mut components, start }) = vector {
        components.reverse();
        fields.push((name, 3));
        arrays.push((Part::interleaved(components, 3, start), widened(layout, 3)));
    }
    write_parts(to, ranks, arrays, |out| {
        // Each array is preceded by its length in bytes.
        let mut end = 0;
        let mut describe = |name: &str, components: usize, count: usize, bytes: usize| {
            let offset = std::mem::replace(&mut end, 0);
            end = offset + size_of::<u64>() + components * count * bytes;
            let kind = format!("type=\"Float{}\" NumberOfComponents=\"{components}\"", 8 * bytes);
            format!("        <DataArray Name=\"{name}\" {kind} format=\"appended\" offset=\"{offset}\"/>\n")
        };
        let data: String =
            fields.iter().map(|&(name, components)| describe(name, components, cells, size_of::<T>())).collect();
        let coordinates: String =
            ["x", "y", "z"].iter().zip(&planes).map(|(name, planes)| describe(name, 1, planes.len(), 8)).collect();
        write!(
            out,
            r#"<?xml version="1.0"?>
<VTKFile type="RectilinearGrid" version="1.0" byte_order="LittleEndian" header_type="UInt64">
  <RectilinearGrid WholeExtent="0 {x} 0 {y} 0 {z}">
    <Piece Extent="0 {x} 0 {y} 0 {z}">
      <CellData Scalars="{}">
{data}      </CellData>
      <Coordinates>
{coordinates}      </Coordinates>
    </Piece>
  </RectilinearGrid>
  <AppendedData encoding="raw">_"#,
            layout.name
        )?;
        let mut offsets = vec![];
        for bytes in fields.iter().map(|(_, components)| (components * cells * size_of::<T>()) as u64) {
            out.write_all(&bytes.to_le_bytes())?;
            offsets.push(out.seek(SeekFrom::Current(bytes as i64))? - bytes);
        }
        for planes in &planes {
            out.write_all(&(size_of_val(&planes[..]) as u64).to_le_bytes())?;
            out.write_all(&Precision::F64.encode(planes))?;
        }
        out.write_all(b"</AppendedData>\n</VTKFile>\n").map(|()| offsets)
    })
}
