//! Values, and the containers that hold them in a backend's memory.

mod field;
mod layout;
mod number;
mod plain;
mod scalar;
mod transfer;
mod window;

pub use field::{Buffer, Field, Strided, View, ViewMut, access};
pub use number::{Bits, Integer, Number, Primitive, Real, Signed};
pub use plain::Plain;
pub use scalar::Scalar;
pub(crate) use window::Window;
