//! Files with a vector in each cell: NumPy's, and VTK's rectilinear grid.

use std::fs::File;
use std::io::{self, BufWriter, Write};

use oxsolve_kernels::comm::Communicator;
use oxsolve_kernels::{Real, View};

use super::{Gathers, Part, Written};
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

/// Has `fill` write a file on rank zero, which alone has a destination, from `arrays` of these shapes.
fn write_gathered(
    to: Option<&Destination>,
    ranks: &dyn Communicator,
    mut arrays: Vec<(Part, Vec<usize>)>,
    fill: impl FnOnce(&mut BufWriter<&File>, &mut Gathers<u8>) -> io::Result<()>,
) -> Result<Option<Written>, Error> {
    let mut gathers = Gathers::new(arrays.len(), move |visit| {
        let (part, shape) = arrays.remove(0);
        let mut encode = |values: &[f64]| visit(&part.precision.encode(values));
        Ok(part.collect(ranks, &shape, |whole| whole.for_each_block(&mut encode))?.unwrap_or(Ok(())))
    });
    let written = to.map(|to| to.describe(to.write(|out| fill(out, &mut gathers))));
    gathers.finish().map(|()| written)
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
    write_gathered(
        to,
        ranks,
        vec![(Part::interleaved(components, count, start), widened(layout, count))],
        |out, arrays| {
            npy::write_header(out, &[&layout.shape[..], &[count]].concat(), size_of::<T>())?;
            arrays.write_next(&mut |bytes| out.write_all(bytes))
        },
    )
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
    write_gathered(to, ranks, arrays, |out, arrays| {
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
        for (_, components) in &fields {
            out.write_all(&((components * cells * size_of::<T>()) as u64).to_le_bytes())?;
            arrays.write_next(&mut |bytes| out.write_all(bytes))?;
        }
        for planes in &planes {
            out.write_all(&(size_of_val(&planes[..]) as u64).to_le_bytes())?;
            out.write_all(&Precision::F64.encode(planes))?;
        }
        out.write_all(b"</AppendedData>\n</VTKFile>\n")
    })
}
