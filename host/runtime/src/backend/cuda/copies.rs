//! Requests to copy, which the service thread can serve while its grid stays.

use std::ops::Range;
use std::sync::Arc;

use futures_channel::oneshot;
use memmap2::MmapMut;

use super::session::{Session, Stream};
use crate::port::Region;

/// The most bytes that are copied while the grid stays. The service thread cannot look after the grid
/// during a copy, so the grid leaves for a larger one.
const MOST_BESIDE_GRID: usize = 32 << 20;

/// A copy between the host and the device. If it fails, it is dropped with no reply.
pub(super) enum CopyRequest {
    Upload {
        region: Arc<dyn Region>,
        offset: usize,
        bytes: Vec<u8>,
        reply: oneshot::Sender<()>,
    },
    /// Copies parts of a region into a new mapping, one after another.
    Gather {
        region: Arc<dyn Region>,
        ranges: Vec<Range<usize>>,
        copy: MmapMut,
        reply: oneshot::Sender<MmapMut>,
    },
}

impl CopyRequest {
    pub fn is_small(&self) -> bool {
        match self {
            Self::Upload { bytes, .. } => bytes.len() <= MOST_BESIDE_GRID,
            Self::Gather { copy, .. } => copy.len() <= MOST_BESIDE_GRID,
        }
    }

    /// Makes the copy. On an error it calls `fail` before it drops `reply`, so that the waiting caller finds the reason.
    pub fn serve(self, session: &Session, stream: Stream, fail: impl FnOnce(String)) {
        match self {
            Self::Upload { region, offset, bytes, reply } => {
                match session.upload_on(stream, &*region, offset, &bytes) {
                    Ok(()) => _ = reply.send(()),
                    Err(reason) => fail(reason),
                }
            }
            Self::Gather { region, ranges, mut copy, reply } => {
                match session.gather_on(stream, &*region, &ranges, &mut copy) {
                    Ok(()) => drop(reply.send(copy)),
                    Err(reason) => fail(reason),
                }
            }
        }
    }
}
