//! Single values that stay on the device.

use super::Window;
use crate::{Buffer, Plain, Queue, Result, ViewMut};

/// One value in a backend's memory.
///
/// A reduction writes one and a later kernel reads it, with no wait on the host in between. A kernel
/// launched over one point may also write one through `&mut T`.
#[derive(Debug)]
pub struct Scalar<T: Plain>(Buffer<T>);

impl Queue {
    /// A scalar that starts as `value`.
    pub fn scalar<T: Plain>(&self, value: T) -> Result<Scalar<T>> {
        let mut scalar = Scalar(self.zeros(1)?.named("scalar"));
        scalar.write(value).map(|()| scalar)
    }
}

impl<T: Plain> Scalar<T> {
    /// Waits for earlier work, and copies the value to the host.
    pub fn read(&self) -> Result<T> {
        Ok(self.0.to_vec()?[0])
    }

    /// Overwrites the value, after earlier work.
    pub fn write(&mut self, value: T) -> Result<()> {
        self.0.write(&[value])
    }

    /// The queue that made this scalar. Its reads and writes from the host go there.
    pub fn queue(&self) -> &Queue {
        self.0.queue()
    }

    /// The value as an array of one point, as foreign code takes it.
    pub fn view_mut(&mut self) -> ViewMut<'_, T, 1> {
        self.0.view_mut()
    }

    pub(crate) fn window(&self) -> &Window {
        &self.0.window
    }
}
