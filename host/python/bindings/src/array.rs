//! The bytes of NumPy arrays.

use pyo3::buffer::PyBuffer;
use pyo3::prelude::*;

use crate::errors::invalid;

/// The bytes of a NumPy array, which stay where they are while this lives.
pub(crate) struct Array(PyBuffer<u8>);

impl Array {
    pub fn new(array: &Bound<'_, PyAny>) -> PyResult<Self> {
        let buffer = PyBuffer::get(array)?;
        if buffer.is_c_contiguous() {
            Ok(Self(buffer))
        } else {
            Err(invalid("the array is not contiguous"))
        }
    }

    pub fn bytes(&self) -> &[u8] {
        match self.0.len_bytes() {
            0 => &[],
            // SAFETY: the buffer is this many bytes in a row. As with NumPy's own functions that release the GIL, the
            // caller must not change an array during a call. Values that can be invalid are copied before their check.
            size => unsafe { std::slice::from_raw_parts(self.0.buf_ptr().cast(), size) },
        }
    }

    /// # Safety
    ///
    /// The array is writable, and nothing else uses it meanwhile.
    pub unsafe fn bytes_mut(&mut self) -> &mut [u8] {
        match self.0.len_bytes() {
            0 => &mut [],
            // SAFETY: the buffer is this many writable bytes in a row, and nothing else uses it meanwhile.
            size => unsafe { std::slice::from_raw_parts_mut(self.0.buf_ptr().cast(), size) },
        }
    }
}
