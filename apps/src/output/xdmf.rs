//! The XDMF file that tells ParaView and VisIt how an HDF5 result lies in space.

use std::fmt::Display;
use std::io::{self, Write};
use std::path::Path;

use crate::config::NamedFile;
use crate::formats::shape::in_three_axes;
use crate::model::{Geometry, JobInfo};
use crate::util::{Refusal, text, words};

const HEAD: &str = "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<Xdmf Version=\"2.0\">\n  <Domain>\n";
/// Those of a file for equal cells, and for graded ones.
const LINES: [usize; 2] = [15, 16];
const MAX_BYTES: u64 = 1 << 26;

/// The XDMF file that goes beside `result`.
pub fn beside(result: &NamedFile) -> Result<NamedFile, Refusal> {
    if result.path.file_name().is_some_and(|name| name.as_encoded_bytes().contains(&b':')) {
        return Err(result.refuse("XDMF cannot refer to a file with a colon in its name; choose another name"));
    }
    Ok(NamedFile { path: result.path.with_extension("xdmf"), place: result.place.clone() })
}

/// Whether the file at `path` is as [`write`] makes one for `result`.
pub fn describes(path: &Path, result: &NamedFile) -> bool {
    let text = path.is_file().then(|| text::read_at_most(path, MAX_BYTES).ok()).flatten().flatten().unwrap_or_default();
    text.starts_with(HEAD)
        && LINES.contains(&text.lines().count())
        && text.contains(&format!(">./{}:/", escaped_name(result)))
}

fn escaped_name(result: &NamedFile) -> String {
    escaped(&result.path.file_name().unwrap_or_default().to_string_lossy())
}

/// As XML has it, in an element or an attribute.
pub fn escaped(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}

/// Describes the field of `result`. The last axis is x, and a plane is a volume one point thick, which readers
/// place more reliably than XDMF's own 2-D meshes.
pub fn write(out: &mut impl Write, result: &NamedFile, job: &JobInfo, geometry: &Geometry) -> io::Result<()> {
    fn spaced(values: [impl Display; 3]) -> String {
        values.map(|value| value.to_string()).join(" ")
    }
    let (name, layout) = (escaped_name(result), &job.layout);
    let (shape, quantity, bytes) = (spaced(in_three_axes(&layout.shape, 1)), layout.name, job.precision.bytes());
    let item = |values: &[f64]| {
        let (count, values) = (values.len(), Vec::from_iter(values.iter().copied().map(words::number)).join(" "));
        format!(
            "        <DataItem Format=\"XML\" NumberType=\"Float\" Precision=\"8\" Dimensions=\"{count}\">{values}</DataItem>\n"
        )
    };
    let centres = |axis: usize| Vec::from_iter((0..layout.shape[axis]).map(|cell| geometry.centre(axis, cell)));
    let (topology, kind, items) = if geometry.is_graded() {
        let axes = [1, 2, 3].map(|back| item(&layout.shape.len().checked_sub(back).map_or(vec![0.0], centres)));
        ("3DRectMesh", "VXVYVZ", axes.concat())
    } else {
        let axes = [in_three_axes(&geometry.origin, 0.0), in_three_axes(&geometry.spacing, 1.0)];
        ("3DCoRectMesh", "ORIGIN_DXDYDZ", axes.map(|values| item(&values)).concat())
    };
    write!(
        out,
        r#"{HEAD}    <Grid Name="{quantity}" GridType="Uniform">
      <Topology TopologyType="{topology}" Dimensions="{shape}"/>
      <Geometry GeometryType="{kind}">
{items}      </Geometry>
      <Attribute Name="{quantity}" AttributeType="Scalar" Center="Node">
        <DataItem Format="HDF" NumberType="Float" Precision="{bytes}" Dimensions="{shape}">./{name}:/{quantity}</DataItem>
      </Attribute>
    </Grid>
  </Domain>
</Xdmf>
"#
    )
}
