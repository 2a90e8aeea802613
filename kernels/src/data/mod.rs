//! Values, and the containers that hold them in a backend's memory.

mod field;
mod layout;
mod number;
mod plain;
mod route;
mod scalar;
mod storage;
mod transfer;
mod window;

pub use field::{Buffer, Field, Strided, View, ViewMut, access};
pub use number::{Bits, Integer, Number, Primitive, Real, Signed};
pub use plain::Plain;
pub use scalar::Scalar;
pub(crate) use {
    plain::bytes_of,
    route::{Copier, Finishing, Route, copier, copy_words},
    storage::{CHECKED_BYTES, Label, Storage},
    window::Window,
};
