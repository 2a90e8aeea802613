//! Draws plain data as PNG pictures: heat maps, panels of curves, and the history of a residual.
//!
//! `plotters` draws them, in a font that is part of the program, so nothing is needed from the system.

mod axis;
mod curves;
mod figure;
mod heat_map;

pub use axis::label;
pub use curves::{Curve, Panel, Residuals, envelope, write_panels};
pub use heat_map::{HeatMap, Side};
