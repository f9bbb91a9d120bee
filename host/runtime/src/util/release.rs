//! Gives the memory of large copies back to the system as they are used up.

/// How many bytes are freed between two trims.
const INTERVAL: usize = 16 << 20;

/// Counts freed bytes, and now and then has the allocator return them to the system. The GNU allocator
/// keeps what is freed below the top of its heap. Restoring a checkpoint frees as much as it maps, so it
/// would otherwise take twice its kernels' memory.
#[derive(Default)]
pub(crate) struct Releaser(usize);

impl Releaser {
    pub fn free(&mut self, bytes: Vec<u8>) {
        let size = bytes.len();
        drop(bytes);
        self.note(size);
    }

    /// Counts bytes that have been freed.
    pub fn note(&mut self, size: usize) {
        self.0 += size;
        if self.0 >= INTERVAL {
            self.0 = 0;
            trim();
        }
    }
}

#[cfg(all(target_os = "linux", target_env = "gnu"))]
fn trim() {
    // SAFETY: this is the function's signature in glibc, and it may be called at any time.
    unsafe extern "C" {
        safe fn malloc_trim(pad: usize) -> std::ffi::c_int;
    }
    malloc_trim(0);
}

#[cfg(not(all(target_os = "linux", target_env = "gnu")))]
fn trim() {}
