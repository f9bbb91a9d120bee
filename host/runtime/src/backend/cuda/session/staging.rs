//! Copies through pinned memory, which unlike other copies do not wait for a resident grid.

use std::ops::Range;
use std::time::SystemTime;

use super::{Session, Stream};
use crate::model::Trace;
use crate::port::Region;

/// How much pinned memory a session has for these copies. No copy uses it between calls.
pub(super) const SIZE: usize = 2 << 20;

impl Session {
    fn pinned(&self) -> &(dyn Region + 'static) {
        self.staging.as_ref().expect("`open` has allocated it")
    }

    /// Copies `bytes` into a region, and waits until that is done. Nothing else may use that part of the region.
    pub fn upload_on(
        &self,
        stream: Stream,
        region: &dyn Region,
        offset: usize,
        bytes: &[u8],
    ) -> Result<(), String> {
        let start = SystemTime::now();
        for (at, chunk) in (offset..).step_by(SIZE).zip(bytes.chunks(SIZE)) {
            // SAFETY: the pinned memory is this thread's, and the copy from it is waited for.
            unsafe {
                self.pinned().edit(0..chunk.len(), |to| to.copy_from_slice(chunk));
                self.queue_upload(stream, self.pinned().host_address(), (region, at), chunk.len())?;
            }
            self.wait_for(stream)?;
        }
        note(self, true, bytes.len(), start);
        Ok(())
    }

    /// Copies parts of a region to `to`, one after another. It waits once for as many as the pinned memory holds.
    ///
    /// # Panics
    ///
    /// If `to` is shorter than they are.
    pub fn gather_on(
        &self,
        stream: Stream,
        region: &dyn Region,
        ranges: &[Range<usize>],
        to: &mut [u8],
    ) -> Result<(), String> {
        let (start, mut done, mut queued) = (SystemTime::now(), 0, 0);
        let mut collect = |queued: &mut usize| {
            self.wait_for(stream)?;
            // SAFETY: the pinned memory is this thread's, and the copies to it are over.
            to[done..][..*queued].copy_from_slice(unsafe { self.pinned().read(0..*queued) });
            done += std::mem::take(queued);
            Ok::<_, String>(())
        };
        for mut range in ranges.iter().cloned() {
            while !range.is_empty() {
                let (size, place) = (range.len().min(SIZE - queued), queued as u64);
                // SAFETY: that much of the pinned memory is free, and nobody reads it before `collect`.
                unsafe {
                    self.queue_download(
                        stream,
                        self.pinned().host_address() + place,
                        (region, range.start),
                        size,
                    )
                }?;
                (queued, range.start) = (queued + size, range.start + size);
                if queued == SIZE {
                    collect(&mut queued)?;
                }
            }
        }
        collect(&mut queued)?;
        note(self, false, done, start);
        Ok(())
    }
}

fn note(session: &Session, to_device: bool, size: usize, start: SystemTime) {
    let (bytes, span) = (size as u64, start..SystemTime::now());
    if size != 0 {
        session.timeline.note(|| Trace::Transfer { to_device, bytes, span: span.clone() });
    }
}
