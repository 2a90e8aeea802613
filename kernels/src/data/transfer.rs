//! Moving arrays between the host and a backend.

use super::access::Writable;
use crate::error::invalid;
use crate::vector::copy;
use crate::{Buffer, Field, Plain, Queue, Region, Result, Strided};
use ndarray::{Array, ArrayRef, Dim, Dimension};

/// Strided points are packed on the device, this much at a time, and cross the bus in one piece.
const STAGING_BYTES: usize = 4 << 20;

impl Queue {
    /// A buffer that holds a copy of `values`.
    pub fn upload<T: Plain>(&self, values: &[T]) -> Result<Buffer<T>> {
        let mut buffer = self.zeros(values.len())?;
        buffer.write(values)?;
        Ok(buffer)
    }

    /// A buffer of zeroes.
    pub fn zeros<T: Plain>(&self, length: usize) -> Result<Buffer<T>> {
        Field::zeros(self, [length], 0)
    }
}

impl<T: Plain, const D: usize> Field<T, D> {
    /// A field that holds a copy of `array`, in any memory order, inside a halo of zeroes.
    pub fn from_array(queue: &Queue, array: &ArrayRef<T, Dim<[usize; D]>>, halo: usize) -> Result<Self>
    where
        Dim<[usize; D]>: Dimension,
    {
        let mut field = Self::zeros(queue, std::array::from_fn(|axis| array.shape()[axis]), halo)?;
        field.assign(array)?;
        Ok(field)
    }

    /// A copy, halo included, made on the device.
    pub fn try_clone(&self) -> Result<Self> {
        let mut twin = Self::zeros(self.queue(), self.shape(), self.halo())?;
        let whole = self.view().with_halo();
        self.queue().launch(whole.interior(), copy(twin.view_mut().with_halo(), whole))?;
        Ok(twin)
    }
}

impl<T: Plain, const D: usize, A> Strided<T, D, A> {
    /// Waits for earlier work, and copies the points to the host in C order.
    pub fn to_vec(&self) -> Result<Vec<T>> {
        let mut values = Vec::<T>::with_capacity(self.len());
        let mut append = |address: usize, count: usize| {
            // SAFETY: `address` holds `count` packed elements, and the pieces add up to the capacity.
            unsafe {
                let end = values.as_mut_ptr().add(values.len());
                self.queue().copy_out(address, end.cast(), count * size_of::<T>())?;
                values.set_len(values.len() + count);
            }
            Ok::<_, crate::Error>(())
        };
        if self.window.is_contiguous() {
            append(self.window.address, self.len())?;
        } else {
            for chunk in self.chunks() {
                let mut staging = self.staging(chunk)?;
                self.queue().launch(chunk.shape(), copy(&mut staging, self.view().slice(chunk)?))?;
                append(staging.window.address, chunk.len())?;
            }
        }
        Ok(values)
    }

    /// Waits for earlier work, and copies the points to the host.
    pub fn to_array(&self) -> Result<Array<T, Dim<[usize; D]>>>
    where
        Dim<[usize; D]>: Dimension,
    {
        let mut shape = Dim::<[usize; D]>::zeros(D);
        shape.slice_mut().copy_from_slice(&self.shape());
        Array::from_shape_vec(shape, self.to_vec()?).map_err(|error| crate::Error::Invalid(error.to_string()))
    }

    /// Overwrites the points with `values`, which are in C order.
    pub fn write(&mut self, mut values: &[T]) -> Result<()>
    where
        A: Writable,
    {
        if values.len() != self.len() {
            invalid!("{} values cannot fill the shape {:?}, which holds {}", values.len(), self.shape(), self.len());
        }
        if self.window.is_contiguous() {
            // SAFETY: the window is as many packed elements as the slice has.
            return unsafe { self.queue().copy_in(values.as_ptr().cast(), self.window.address, size_of_val(values)) };
        }
        for chunk in self.chunks() {
            let (piece, rest) = values.split_at(chunk.len());
            let mut staging = self.staging(chunk)?;
            staging.write(piece)?;
            staging.queue().launch(chunk.shape(), copy(self.view_mut().slice(chunk)?, &staging))?;
            values = rest;
        }
        Ok(())
    }

    /// Overwrites the points with those of `array`, which may be in any memory order.
    pub fn assign<E: Dimension>(&mut self, array: &ArrayRef<T, E>) -> Result<()>
    where
        A: Writable,
    {
        if array.shape() != self.shape() {
            invalid!("an array of shape {:?} cannot be assigned to the shape {:?}", array.shape(), self.shape());
        }
        if let Some(values) = array.as_slice() {
            return self.write(values);
        }
        let mut values = array.iter().copied();
        for chunk in self.chunks() {
            let piece: Vec<T> = values.by_ref().take(chunk.len()).collect();
            self.view_mut().slice(chunk)?.write(&piece)?;
        }
        Ok(())
    }

    fn chunks(&self) -> impl Iterator<Item = Region<D>> + use<T, D, A> {
        Region::from(self.shape()).chunks(STAGING_BYTES / size_of::<T>())
    }

    /// A field with no padding at all.
    fn staging(&self, chunk: Region<D>) -> Result<Field<T, D>> {
        Ok(self.queue().zeros::<T>(chunk.len())?.reshaped(chunk.shape()))
    }
}
