//! A worker's part of the shared region: its atomic words, the host's request to spawn or stop, reports and log lines.
//!
//! Reports, log lines and the Checked tier's records each have a ring, which only the worker writes. A pair of counts
//! says which of a ring's places the host may read.

use super::Cells;
use super::place::{HostWord, element};
use crate::raw::{Line, Total, Word, WorkerMap};

/// A worker's map, whose addresses in the shared region are known to be valid.
#[derive(Clone, Copy, Debug)]
pub struct SharedPart<'a>(pub(crate) &'a WorkerMap);

impl<'a> SharedPart<'a> {
    /// # Safety
    ///
    /// `map` comes from `Plan::map`. Its shared region is aligned, began as zeros, outlives `'a`,
    /// and is used only through the views of `mem`.
    #[inline(always)]
    pub unsafe fn new(map: &'a WorkerMap) -> Self {
        Self(map)
    }

    #[inline(always)]
    pub fn word(self, word: Word) -> HostWord<'a> {
        // SAFETY: every `Word` is an aligned offset below `SPAN`, and is only accessed atomically.
        unsafe { HostWord::at(self.0.words.wrapping_add(word.0 as u64)) }
    }

    /// One of the kernel's totals, which the status gateway publishes. A kernel without a stream has none, and gets an
    /// unrelated atomic word.
    #[inline(always)]
    pub fn total(self, total: Total) -> HostWord<'a> {
        // SAFETY: the plan laid out an atomic word for each total, or else the address is the region's start, which has
        // a worker's atomic words.
        unsafe { HostWord::at(element(self.0.published_totals, total as u32, 8)) }
    }

    #[inline(always)]
    pub fn cells(self) -> Cells<'a> {
        // SAFETY: the map's shared region outlives `'a`.
        unsafe { Cells::new(self.0) }
    }

    #[inline]
    pub(super) fn report_address(self, number: u64) -> u64 {
        element(self.0.reports, number as u32 & (self.0.report_count - 1), self.0.entry_size)
    }

    #[inline]
    pub(super) fn line_address(self, number: u64) -> u64 {
        element(self.0.lines, number as u32 % Line::COUNT, size_of::<Line>() as u32)
    }

    #[inline]
    pub(super) fn record_address(self, number: u64) -> u64 {
        let parts = &self.0.parts;
        element(self.0.records, number as u32 & parts.count.wrapping_sub(1), parts.end)
    }
}

/// The host's side.
#[cfg(not(target_arch = "nvptx64"))]
mod host {
    use core::slice::from_raw_parts;

    use super::super::Ring;
    use super::super::mailbox::write_frame;
    use super::super::place::{Place, pointer};
    use super::SharedPart;
    use crate::raw::{Entry, Flag, Frame, Line, RawAddr, Request, arch};

    /// A slot that is filled, and whose flag is yet to be set.
    #[derive(Debug)]
    #[must_use]
    pub struct Unpublished<'a>(super::super::AtomicWord<'a>, Flag);

    impl Unpublished<'_> {
        #[inline(always)]
        pub fn publish(self) {
            arch::fence!("fill-slot");
            self.0.store(self.1.0);
        }
    }

    impl<'a> SharedPart<'a> {
        /// Writes message `number` into the mailbox. The second of `parts` follows the first, at the next multiple of 8.
        ///
        /// # Safety
        ///
        /// The mailbox is in the shared region, and the caller is its one writer. The worker has read the slot's last
        /// message. Any reply ticket in the frame is one of this worker's, and is in no other frame.
        ///
        /// # Panics
        ///
        /// If the parts are too long for a slot.
        #[inline(always)]
        pub unsafe fn fill_mailbox(
            self,
            number: u32,
            frame: Frame,
            parts: [&[u8]; 2],
        ) -> Unpublished<'a> {
            let (map, [first, second]) = (self.0, parts);
            let offset = first.len().next_multiple_of(8);
            assert!(offset + second.len() <= map.route.message_size as usize);
            // SAFETY: the plan laid this ring out, and the slot is the caller's.
            unsafe {
                let mask = map.mailbox_mask;
                let ring = Ring::new(map.mailbox, mask, map.mailbox_slot_size, mask);
                let slot = ring.slot(number);
                let payload = pointer::<u8>(slot + size_of::<Frame>() as u64);
                // The worker read the cache lines ahead on the ring's last lap. Without a prefetch, taking one back
                // from its cache would stall the next atomic operation.
                arch::prefetch(payload.wrapping_add(512), true);
                write_frame(slot, &frame);
                payload.copy_from_nonoverlapping(first.as_ptr(), first.len());
                payload.add(offset).copy_from_nonoverlapping(second.as_ptr(), second.len());
                Unpublished(ring.flag(number), Flag(frame.flag.0 | ring.lap(number)))
            }
        }

        /// Message `number` of the mailbox, if it is there.
        ///
        /// # Safety
        ///
        /// The mailbox is in the shared region, and the slot is not freed while this is used.
        pub unsafe fn mail(self, number: u32) -> Option<(Frame, &'a [u8])> {
            let (map, mask) = (self.0, self.0.mailbox_mask);
            // SAFETY: the plan laid this ring out, and the slot stays filled while it is used. It
            // has room for the largest message.
            unsafe {
                let message =
                    Ring::new(map.mailbox, mask, map.mailbox_slot_size, mask).peek(number)?;
                Some((
                    message.frame(),
                    from_raw_parts(message.as_ptr(), map.route.message_size as usize),
                ))
            }
        }

        /// Writes a request to stop `actor`, or if that is zeros, to spawn `state`.
        ///
        /// # Safety
        ///
        /// The worker has no request left to serve, and no other thread uses the request.
        ///
        /// # Panics
        ///
        /// If the state does not fit.
        pub unsafe fn set_request(self, actor: RawAddr, state: &[u8]) {
            assert!(state.len() <= self.0.request_size as usize);
            // SAFETY: no worker or other thread is using the request, and the state fits in the bytes that follow it.
            unsafe {
                Place::at(self.0.request).set(Request { actor });
                let to = pointer::<u8>(self.0.request + size_of::<Request>() as u64);
                to.copy_from_nonoverlapping(state.as_ptr(), state.len());
            }
        }

        /// # Safety
        ///
        /// As for `set_request`.
        pub unsafe fn request(self) -> Request {
            // SAFETY: the request is the host's, so no worker writes it, and no other thread uses it.
            unsafe { Place::at(self.0.request) }.get()
        }

        /// A report and its payload.
        ///
        /// # Safety
        ///
        /// `number` is from `REPORT_TAIL` up to `REPORT_HEAD`, and the tail stays while this is used.
        pub unsafe fn report(self, number: u64) -> (&'a Entry, &'a [u8]) {
            let address = self.report_address(number);
            // SAFETY: the worker has written this report, and leaves it alone until the tail moves. The length is
            // clamped to the room for a payload.
            unsafe {
                let entry = &*pointer::<Entry>(address);
                let length = entry.length.min(self.0.payload_size()) as usize;
                (entry, from_raw_parts(pointer(address + size_of::<Entry>() as u64), length))
            }
        }

        /// # Safety
        ///
        /// `number` is from `LOG_TAIL` up to `LOG_HEAD`, and the tail stays while this is used.
        pub unsafe fn line(self, number: u64) -> &'a Line {
            // SAFETY: the worker has written this line, and leaves it alone until the tail moves.
            unsafe { &*pointer(self.line_address(number)) }
        }

        /// The record of a message in the Checked tier.
        ///
        /// # Safety
        ///
        /// `number` is from `CHECKED` up to the count of messages taken, and `CHECKED` stays while
        /// this is used.
        pub unsafe fn record(self, number: u64) -> &'a [u128] {
            let length = self.0.parts.end as usize / size_of::<u128>();
            // SAFETY: the worker has written this record, and leaves it alone until `CHECKED`
            // moves. Its address and size are multiples of 16.
            unsafe { from_raw_parts(pointer(self.record_address(number)), length) }
        }
    }
}

#[cfg(not(target_arch = "nvptx64"))]
pub use host::Unpublished;
