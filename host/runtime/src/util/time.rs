//! A clock that is cheap enough to read for each message.

/// A reading that changes every few milliseconds.
#[cfg(target_os = "linux")]
#[inline]
pub(crate) fn coarse_time() -> u64 {
    let time = rustix::time::clock_gettime(rustix::time::ClockId::MonotonicCoarse);
    (time.tv_sec.cast_unsigned() << 30).wrapping_add(time.tv_nsec as u64)
}

#[cfg(not(target_os = "linux"))]
pub(crate) fn coarse_time() -> u64 {
    std::time::SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as u64
}
