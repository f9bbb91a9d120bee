//! Arrays on a GPU as the columns of a call, for `tensors.py`.

use std::ptr::without_provenance_mut;

use pyo3::prelude::*;
use pyo3::types::PyCapsule;
use warpring::ForeignMemory;
use warpring::untyped::Column;

use crate::dlpack::Imported;
use crate::errors::invalid;

/// An array's capsule, where its elements lie in a value, their kind and bits, and their shape.
pub(crate) type Given<'py> = (Bound<'py, PyCapsule>, usize, (u8, u8), Vec<i64>);

/// `CU_STREAM_LEGACY`, which the array's producer was asked to make wait for its work.
const DEFAULT_STREAM: usize = 1;

/// What a call does with an array.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Access {
    Read,
    /// The array is a new one, which nothing else has seen. So it is written even if its library calls it read-only.
    Write,
}

fn name((code, bits): (u8, u8)) -> String {
    let kinds = ["int", "uint", "float", "handle", "bfloat", "complex", "bool"];
    format!("{}{bits}", kinds.get(usize::from(code)).unwrap_or(&"number"))
}

/// Checks that each array has `count` elements of its kind. An integer may have either sign, since few libraries can
/// compute with unsigned ones.
pub(crate) fn columns(
    given: Vec<Given<'_>>,
    gpu: Option<u32>,
    count: usize,
    access: Access,
) -> PyResult<Vec<Column>> {
    let column = |(capsule, start, scalar, element): Given<'_>| {
        let array = Imported::new(&capsule, gpu)?;
        let (wanted, unsigned) =
            ([&[count as i64][..], &element].concat(), |(code, bits): (u8, u8)| {
                (code.max(1), bits)
            });
        if unsigned(array.scalar) != unsigned(scalar) {
            return Err(invalid(format!(
                "an array has the dtype {}, and needs {}",
                name(array.scalar),
                name(scalar)
            )));
        } else if array.shape != wanted {
            return Err(invalid(format!(
                "an array has the shape {:?}, and needs {wanted:?}",
                array.shape
            )));
        }
        let bytes = usize::from(scalar.1 / 8);
        let size = element.iter().product::<i64>() as usize * bytes;
        let stride = match usize::try_from(array.strides[0]) {
            Ok(stride) if array.is_dense_from(1) => {
                if count > 1 {
                    stride * bytes
                } else {
                    size
                }
            }
            _ => return Err(invalid("an array is reversed, or its rows are not contiguous")),
        };
        let length = count.checked_sub(1).map_or(0, |last| last * stride + size);
        // SAFETY: the capsule keeps these bytes, which are on the runtime's GPU, and the runtime checks that any bytes are a
        // value. The manual tells Python's users to leave the arrays alone during a call. That stream always exists.
        let memory = unsafe {
            ForeignMemory::new(array.address, length, capsule.unbind())
                .after(without_provenance_mut(DEFAULT_STREAM))
        };
        let memory = if access == Access::Read { memory.read_only() } else { memory };
        Ok(Column::new(memory, start..start + size, stride))
    };
    given.into_iter().map(column).collect()
}

/// The one column of a call's receivers.
pub(crate) fn receivers(mut columns: Vec<Column>) -> PyResult<Column> {
    columns
        .pop()
        .filter(|_| columns.is_empty())
        .ok_or_else(|| invalid("keys on a GPU are one array"))
}
