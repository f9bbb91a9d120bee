//! What a handler leaves in its worker's outbox, for another worker or for the host.

use super::{Frame, Outcome, RawAddr};
use crate::data;

/// What an entry is. Those from `EVENT` on are *reports*, which go to the host.
#[data]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Kind(u32);

impl Kind {
    /// Every entry that is not in use is this.
    pub const EMPTY: Self = Self(0);
    /// A message for whose inbox room is held. `first` becomes its ticket.
    pub const HELD: Self = Self(1);
    /// A message along a declared edge, which waits for room.
    pub const WAITING: Self = Self(2);
    /// An actor that comes to life if the handler succeeds.
    pub const SPAWN: Self = Self(3);
    pub const EVENT: Self = Self(4);
    /// `first` is the topic.
    pub const PUBLISH: Self = Self(5);
    /// `first` is the delay and `second` the period, in microseconds. `worker` is its serial.
    pub const TIMER: Self = Self(6);
    /// The payload is a `Timer`.
    pub const CANCEL: Self = Self(7);
    /// The reply to an `ask` that was forwarded.
    pub const REPLY: Self = Self(8);
    /// A dead letter. `first` is its verdict. It also ends an `ask` that was forwarded.
    pub const DEAD: Self = Self(9);
    /// A handler failed. `first` is its verdict, `second` the `Action`, and the payload a `Site`.
    pub const FAULT: Self = Self(10);
    /// A sampled message. Its handler ran from `first` to `second`, in microseconds since the Unix
    /// epoch. `home` is 0 if it came through the mailbox.
    pub const TRACE: Self = Self(11);

    #[inline]
    pub(super) const fn is_report(self) -> bool {
        self.0 >= Self::EVENT.0
    }

    /// What an entry of this kind is counted against.
    #[inline]
    pub const fn quota(self) -> Option<Quota> {
        match self {
            Self::EVENT => Some(Quota::Events),
            Self::PUBLISH => Some(Quota::Publications),
            Self::TIMER => Some(Quota::Timers),
            _ => None,
        }
    }
}

/// Something that the host keeps for a worker, and of which there may only be so many.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Quota {
    Events,
    Publications,
    Timers,
}

/// The front of an entry, in the outbox or in the ring of reports. Its payload follows it.
#[data]
#[derive(Clone, Copy, Debug)]
pub struct Entry {
    pub kind: Kind,
    /// The kernel, index and worker of the actor that it is for, or about.
    pub kernel: u32,
    pub index: u32,
    pub worker: u32,
    /// The payload's length.
    pub length: u32,
    /// The kernel that the frame's ticket belongs to.
    pub home: u32,
    pub frame: Frame,
    pub first: u64,
    /// Unless the kind says otherwise, the fingerprint of the payload's type, or 0.
    pub second: u64,
}

assert_layout!(Entry: 64, align 8, kind @ 0, frame @ 24, first @ 48);

impl Entry {
    #[inline]
    pub const fn actor(&self) -> RawAddr {
        RawAddr::new(self.kernel, self.index, self.frame.generation)
    }

    #[inline]
    pub(super) const fn pack_verdict(outcome: Outcome, code: u32) -> u64 {
        (code as u64) << 32 | outcome.0 as u64
    }

    /// The outcome and the fault code.
    #[inline]
    pub const fn verdict(&self) -> (Outcome, u32) {
        (Outcome(self.first as u32), (self.first >> 32) as u32)
    }

    #[inline]
    pub const fn payload(entry: *mut Self) -> *mut u8 {
        entry.wrapping_add(1).cast()
    }
}

/// Where a handler panicked.
#[data]
#[derive(Clone, Copy, Debug)]
pub struct Site {
    /// 0 if it is not known.
    pub line: u32,
    length: u32,
    /// The end of the file's path.
    file: [u8; 248],
}

assert_layout!(Site: 256, align 4);

impl Site {
    #[inline]
    pub fn record(&mut self, file: &str, line: u32) {
        let skipped = file.len().saturating_sub(self.file.len());
        for (to, from) in self.file.iter_mut().zip(file.bytes().skip(skipped)) {
            *to = from;
        }
        (self.line, self.length) = (line, (file.len() - skipped) as u32);
    }

    pub fn file(&self) -> &[u8] {
        self.file.get(..self.length as usize).unwrap_or_default()
    }
}
