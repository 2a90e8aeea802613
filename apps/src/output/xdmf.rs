//! The XDMF file that tells ParaView and VisIt how an HDF5 result lies in space.

use std::fmt::Display;
use std::io::{self, Write};

use crate::app::Grid;
use crate::error::Refusal;
use crate::fields::in_three_axes;
use crate::job::NamedFile;
use crate::precision::Precision;
use crate::words;

/// The XDMF file that goes beside `result`.
pub fn beside(result: &NamedFile) -> Result<NamedFile, Refusal> {
    if result.path.file_name().is_some_and(|name| name.as_encoded_bytes().contains(&b':')) {
        return Err(result.refuse("XDMF cannot refer to a file with a colon in its name; choose another name"));
    }
    Ok(NamedFile { path: result.path.with_extension("xdmf"), place: result.place.clone() })
}

/// Describes the field of `result`. The last axis is x, and a plane is a volume one point thick, which readers
/// place more reliably than XDMF's own 2-D meshes.
pub fn write(out: &mut impl Write, result: &NamedFile, grid: &Grid, precision: Precision) -> io::Result<()> {
    fn spaced(values: [impl Display; 3]) -> String {
        values.map(|value| value.to_string()).join(" ")
    }
    let name = result.path.file_name().unwrap_or_default().to_string_lossy();
    let name = name.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
    let (shape, quantity, bytes) = (spaced(in_three_axes(&grid.shape, 1)), grid.quantity, precision.bytes());
    let [origin, spacing] = [(&grid.origin, 0.0), (&grid.spacing, 1.0)]
        .map(|(values, filler)| spaced(in_three_axes(values, filler).map(words::number)));
    write!(
        out,
        r#"<?xml version="1.0" encoding="UTF-8"?>
<Xdmf Version="2.0">
  <Domain>
    <Grid Name="{quantity}" GridType="Uniform">
      <Topology TopologyType="3DCoRectMesh" Dimensions="{shape}"/>
      <Geometry GeometryType="ORIGIN_DXDYDZ">
        <DataItem Format="XML" NumberType="Float" Precision="8" Dimensions="3">{origin}</DataItem>
        <DataItem Format="XML" NumberType="Float" Precision="8" Dimensions="3">{spacing}</DataItem>
      </Geometry>
      <Attribute Name="{quantity}" AttributeType="Scalar" Center="Node">
        <DataItem Format="HDF" NumberType="Float" Precision="{bytes}" Dimensions="{shape}">./{name}:/{quantity}</DataItem>
      </Attribute>
    </Grid>
  </Domain>
</Xdmf>
"#
    )
}
