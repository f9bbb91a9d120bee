//! The driver's result codes.

use std::ffi::CStr;

/// A `CUresult`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
#[repr(transparent)]
pub struct Code(pub u32);

macro_rules! codes {
    ($($name:ident = $value:literal, $text:literal;)*) => {
        impl Code {
            /// `CUDA_SUCCESS`.
            pub const SUCCESS: Self = Self(0);
            $(
                #[doc = concat!("`CUDA_ERROR_", stringify!($name), "`: ", $text, ".")]
                pub const $name: Self = Self($value);
            )*

            /// The name and description of a code that the simulator can return.
            pub(crate) fn describe(self) -> Option<(&'static CStr, &'static CStr)> {
                let (name, text) = match self.0 {
                    0 => ("CUDA_SUCCESS\0", "no error\0"),
                    $($value => (
                        concat!("CUDA_ERROR_", stringify!($name), "\0"),
                        concat!($text, "\0"),
                    ),)*
                    _ => return None,
                };
                let terminated = |text: &'static str| CStr::from_bytes_with_nul(text.as_bytes()).ok();
                terminated(name).zip(terminated(text))
            }
        }
    };
}

codes! {
    INVALID_VALUE = 1, "an argument is out of range";
    OUT_OF_MEMORY = 2, "out of memory";
    NOT_INITIALIZED = 3, "the driver has not been initialized";
    NO_DEVICE = 100, "no CUDA device was found";
    INVALID_DEVICE = 101, "no device has that ordinal";
    INVALID_IMAGE = 200, "the image is not PTX text";
    INVALID_CONTEXT = 201, "the thread has no valid current context";
    INVALID_PTX = 218, "the PTX could not be compiled";
    UNSUPPORTED_PTX_VERSION = 222, "the PTX is newer than the driver";
    OPERATING_SYSTEM = 304, "an operating system call failed";
    INVALID_HANDLE = 400, "the handle is not valid";
    ILLEGAL_STATE = 401, "the operation is not valid in this state";
    NOT_FOUND = 500, "no symbol has that name";
    NOT_READY = 600, "the work has not finished";
    ILLEGAL_ADDRESS = 700, "a kernel used an illegal address";
    LAUNCH_TIMEOUT = 702, "the watchdog ended a kernel";
    CONTEXT_IS_DESTROYED = 709, "the current context has been destroyed";
    HARDWARE_STACK_ERROR = 714, "a kernel overflowed its stack";
    ILLEGAL_INSTRUCTION = 715, "a kernel executed an illegal instruction";
    MISALIGNED_ADDRESS = 716, "a kernel used a misaligned address";
    INVALID_ADDRESS_SPACE = 717, "a kernel used an operation that the memory does not support";
    INVALID_PC = 718, "a kernel jumped to an invalid address";
    LAUNCH_FAILED = 719, "a launch failed";
    COOPERATIVE_LAUNCH_TOO_LARGE = 720, "the grid is too large to be resident";
    NOT_SUPPORTED = 801, "the operation is not supported";
    STREAM_CAPTURE_UNSUPPORTED = 900, "the operation is not permitted during a capture";
    STREAM_CAPTURE_INVALIDATED = 901, "an earlier error has spoiled the capture";
    TIMEOUT = 909, "a wait can never end";
    UNKNOWN = 999, "unknown error";
}

impl Code {
    /// What the `unknown-code` fault returns. No CUDA release up to 11.4 defines it.
    pub const FROM_THE_FUTURE: Self = Self(987);
}

/// Why a lane or a grid cannot go on.
#[derive(Debug)]
pub(crate) struct Fault {
    pub code: Code,
    pub message: String,
}

impl Fault {
    #[cold]
    pub fn new(code: Code, message: impl Into<String>) -> Box<Self> {
        let message = message.into();
        Box::new(Self { code, message })
    }
}
