//! Memory to and from NumPy, PyTorch and others, by [DLPack](https://dmlc.github.io/dlpack/latest/).

use std::ffi::{CStr, c_void};
use std::sync::{Arc, Mutex, PoisonError, Weak};
use std::{ptr, slice};

use pyo3::exceptions::PyBufferError;
use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::types::PyCapsule;
use warpring::ForeignMemory;

use crate::claims::{Claim, Lender};
use crate::errors::{invalid, still_lent};
use crate::task::Task;

const LEGACY: &CStr = c"dltensor";
const VERSIONED: &CStr = c"dltensor_versioned";

/// `DLTensor`.
#[repr(C)]
#[derive(Clone, Copy)]
struct Tensor {
    data: *mut c_void,
    device: [i32; 2],
    dimensions: i32,
    code: u8,
    bits: u8,
    lanes: u16,
    shape: *const i64,
    /// In elements. Null means that they lie in a row.
    strides: *const i64,
    offset: u64,
}

/// `DLManagedTensor`.
#[repr(C)]
struct Legacy {
    tensor: Tensor,
    context: *mut Keep,
    deleter: unsafe extern "C" fn(*mut Self),
}

/// `DLManagedTensorVersioned`.
#[repr(C)]
struct Versioned {
    version: [u32; 2],
    context: *mut Keep,
    deleter: unsafe extern "C" fn(*mut Self),
    /// Bit 0 means read-only.
    flags: u64,
    tensor: Tensor,
}

type Lent = (warpring::Loan<u8>, Claim);

/// What an exported tensor points to.
struct Keep {
    shape: Vec<i64>,
    strides: Vec<i64>,
    _loan: Arc<Lent>,
}

/// The two forms in which a tensor is handed over.
trait Managed: Sized {
    const NAME: &CStr;

    fn context(&self) -> *mut Keep;

    /// # Safety
    ///
    /// It came from `capsule`, and nothing uses it afterwards.
    unsafe extern "C" fn delete(this: *mut Self) {
        // SAFETY: both were boxes.
        drop(unsafe { Box::from_raw(Box::from_raw(this).context()) });
    }

    /// # Safety
    ///
    /// Python calls it, with a capsule that `capsule` made.
    unsafe extern "C" fn destroy(capsule: *mut ffi::PyObject) {
        // SAFETY: a consumer renames the capsule when it takes the tensor. With its first name, it still owns that.
        unsafe {
            if ffi::PyCapsule_IsValid(capsule, Self::NAME.as_ptr()) == 1 {
                Self::delete(ffi::PyCapsule_GetPointer(capsule, Self::NAME.as_ptr()).cast());
            }
        }
    }

    fn capsule(self, py: Python<'_>) -> PyResult<Bound<'_, PyAny>> {
        let this = Box::into_raw(Box::new(self));
        // SAFETY: the name is static, and the call returns a new reference or null. If null, nobody has the tensor.
        unsafe {
            let capsule = ffi::PyCapsule_New(this.cast(), Self::NAME.as_ptr(), Some(Self::destroy));
            Bound::from_owned_ptr_or_err(py, capsule).inspect_err(|_| Self::delete(this))
        }
    }
}

impl Managed for Legacy {
    const NAME: &CStr = LEGACY;

    fn context(&self) -> *mut Keep {
        self.context
    }
}

impl Managed for Versioned {
    const NAME: &CStr = VERSIONED;

    fn context(&self) -> *mut Keep {
        self.context
    }
}

/// `kDLCPU`, or `kDLCUDA` and the ordinal.
fn device(gpu: Option<u32>) -> [i32; 2] {
    gpu.map_or([1, 0], |ordinal| [2, ordinal as i32])
}

/// The strides of elements that lie in a row.
fn strides(shape: &[i64]) -> Vec<i64> {
    (1..=shape.len()).map(|next| shape[next..].iter().product()).collect()
}

/// Every array that is made from it shares the loan, which ends with the last of them.
#[pyclass(frozen)]
pub(crate) struct Loan {
    loan: Mutex<Option<Arc<Lent>>>,
    arrays: Weak<Lent>,
    #[pyo3(get)]
    size: usize,
    #[pyo3(get)]
    device: [i32; 2],
    is_read_only: bool,
}

impl Loan {
    pub fn new(
        loan: warpring::Loan<u8>,
        lender: Lender,
        gpu: Option<u32>,
        is_read_only: bool,
    ) -> Self {
        let (size, device) = (loan.len(), device(gpu));
        let claim =
            Claim::shared((device, loan.address()..loan.address() + size as u64, Some(lender)));
        let loan = Arc::new((loan, claim));
        Self {
            arrays: Arc::downgrade(&loan),
            loan: Mutex::new(Some(loan)),
            size,
            device,
            is_read_only,
        }
    }
}

#[pymethods]
impl Loan {
    fn export<'py>(
        &self,
        py: Python<'py>,
        scalar: (u8, u8),
        shape: Vec<i64>,
        is_versioned: bool,
    ) -> PyResult<Bound<'py, PyAny>> {
        let (code, bits) = scalar;
        let loan = self.loan.lock().unwrap_or_else(PoisonError::into_inner).clone();
        let loan = loan.ok_or_else(|| still_lent("this loan has been given back"))?;
        if self.is_read_only && !is_versioned {
            let text =
                "views are read-only, which this library cannot be told: it needs DLPack 1.0";
            return Err(PyBufferError::new_err(text));
        }
        let size = shape
            .iter()
            .try_fold(usize::from(bits / 8), |size, &side| size.checked_mul(side.try_into().ok()?));
        if size != Some(self.size) {
            return Err(invalid("the shape does not fit the memory"));
        }
        let data = ptr::with_exposed_provenance_mut(loan.0.address() as usize);
        let keep = Box::new(Keep { strides: strides(&shape), shape, _loan: loan });
        let (shape, strides, dimensions) =
            (keep.shape.as_ptr(), keep.strides.as_ptr(), keep.shape.len() as i32);
        let tensor = Tensor {
            data,
            device: self.device,
            dimensions,
            code,
            bits,
            lanes: 1,
            shape,
            strides,
            offset: 0,
        };
        let (context, flags) = (Box::into_raw(keep), self.is_read_only.into());
        if is_versioned {
            Versioned { version: [1, 0], context, deleter: Versioned::delete, flags, tensor }
                .capsule(py)
        } else {
            Legacy { tensor, context, deleter: Legacy::delete }.capsule(py)
        }
    }

    fn give_back(&self) -> PyResult<Task> {
        let loan = self.loan.lock().unwrap_or_else(PoisonError::into_inner).take();
        match loan.and_then(Arc::into_inner) {
            Some((loan, _)) => Ok(Task::new(loan.give_back())),
            None if self.arrays.strong_count() == 0 => Ok(Task::new(async { Ok(()) })),
            None => Err(still_lent(
                "an array still uses this memory, and the kernel stands still until it is gone: `del` it, or keep a copy",
            )),
        }
    }
}

/// The tensor in a capsule, and whether it is read-only.
fn read(capsule: &Bound<'_, PyCapsule>) -> PyResult<(Tensor, bool)> {
    let Ok(managed) = capsule.pointer_checked(Some(VERSIONED)) else {
        // SAFETY: by the protocol, a capsule of this name holds a `DLManagedTensor`, which starts with the tensor.
        return Ok((
            unsafe { capsule.pointer_checked(Some(LEGACY))?.cast::<Tensor>().read() },
            false,
        ));
    };
    let managed = managed.cast::<Versioned>().as_ptr();
    // SAFETY: by the protocol, a capsule of this name starts with its version, and major version 1 has this layout.
    match unsafe { ((*managed).version[0] == 1).then(|| ((*managed).tensor, (*managed).flags)) } {
        Some((tensor, flags)) => Ok((tensor, flags & 1 != 0)),
        None => Err(invalid("the array has another major version of DLPack than 1")),
    }
}

/// What a capsule that `__dlpack__` returned says of its array.
pub(crate) struct Imported {
    pub address: u64,
    /// DLPack's type code, and the bits.
    pub scalar: (u8, u8),
    pub shape: Vec<i64>,
    /// In elements.
    pub strides: Vec<i64>,
    is_read_only: bool,
}

impl Imported {
    /// Fails unless the array is where the runtime is. The capsule is not consumed, so Python frees the tensor.
    pub fn new(capsule: &Bound<'_, PyCapsule>, gpu: Option<u32>) -> PyResult<Self> {
        let (tensor, is_read_only) = read(capsule)?;
        if tensor.device != device(gpu) {
            let place = gpu.map_or("the CPU".into(), |ordinal| format!("cuda:{ordinal}"));
            return Err(invalid(format!("the array is not on {place}, where the runtime is")));
        } else if tensor.lanes != 1 {
            return Err(invalid("the array's dtype is a vector"));
        }
        // SAFETY: each of its arrays is null or has a number for each dimension, and lives as long as the capsule.
        let [shape, steps] = [tensor.shape, tensor.strides].map(|numbers| unsafe {
            (!numbers.is_null())
                .then(|| slice::from_raw_parts(numbers, tensor.dimensions as usize).to_vec())
        });
        let (shape, address) =
            (shape.unwrap_or_default(), tensor.data.expose_provenance() as u64 + tensor.offset);
        let strides = steps.unwrap_or_else(|| strides(&shape));
        Ok(Self { address, scalar: (tensor.code, tensor.bits), shape, strides, is_read_only })
    }

    /// Whether the elements lie in a row, along the dimensions from this one on.
    pub fn is_dense_from(&self, dimension: usize) -> bool {
        (self.shape.iter().zip(&self.strides).zip(strides(&self.shape)).skip(dimension))
            .all(|((&side, &step), dense)| side < 2 || step == dense)
    }
}

/// The memory of a capsule, to become a buffer.
pub(crate) fn import(
    capsule: Bound<'_, PyCapsule>,
    gpu: Option<u32>,
    scalar: (u8, u8),
    element: &[i64],
) -> PyResult<ForeignMemory<u8>> {
    let array @ Imported { address, shape, .. } = &Imported::new(&capsule, gpu)?;
    if array.scalar != scalar {
        Err(invalid("the array's dtype is not that of the buffer's element"))
    } else if !shape.ends_with(element) {
        Err(invalid(format!("the array's shape is {shape:?}, and must end in {element:?}")))
    } else if !array.is_dense_from(0) {
        Err(invalid("the array is not contiguous"))
    } else {
        let size = shape.iter().product::<i64>() as usize * usize::from(scalar.1 / 8);
        let claim = Claim::sole((device(gpu), *address..address + size as u64, None));
        let claim = claim
            .ok_or_else(|| invalid("some of this array's memory is adopted or lent already"))?;
        // SAFETY: the capsule keeps these bytes, which are on the runtime's device, and the kernel takes them only for
        // an element of which any bytes are a value. The manual tells Python's users to touch them only during a loan.
        let memory = unsafe { ForeignMemory::new(*address, size, (claim, capsule.unbind())) };
        Ok(if array.is_read_only { memory.read_only() } else { memory })
    }
}
