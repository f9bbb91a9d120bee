//! Where a handler's sends go: to its worker's outbox, to a replay that compares them with an earlier run, or nowhere.

use core::ptr::NonNull;

use super::OutboxWriter;
use crate::Data;
use crate::raw::arch::Lanes;
use crate::raw::mem::{Draft, Label};
use crate::raw::{Kind, Limit, RawAddr};

/// An action of a handler that takes one outbox entry, and so counts against its `SENDS`. Each `actor` is the
/// fingerprint of the receiver's type.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Operation<'a> {
    Send {
        to: RawAddr,
        actor: u64,
        how: Sending,
    },
    /// The generation of `to` encodes where the key is in the payload. `types` are the fingerprints of actor and key.
    SendByKey {
        to: RawAddr,
        types: [u64; 2],
        key: &'a [u8],
        how: Sending,
    },
    Spawn {
        kernel: u32,
        actor: u64,
        state: &'a [u8],
    },
    /// An event, a publication to `topic`, or the cancellation of a timer.
    Report {
        kind: Kind,
        topic: u64,
    },
    /// A timer. `times` are its delay and its period.
    Timer {
        to: RawAddr,
        actor: u64,
        times: [u64; 2],
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Sending {
    Plain,
    /// For `Context::reserve`. The handler may leave the entry unfilled.
    Reserved,
    /// The reply ticket of the message being handled goes with the new message.
    Forwarded,
}

/// The result of an accepted operation: the entry to fill, and the bytes of a spawn's address or of a `Timer`, else
/// zeros.
pub(crate) type Granted<'a> = (Draft<'a>, [u32; 4]);

#[derive(Debug)]
pub(crate) enum Outlet<'a> {
    Detached {
        settings: Option<NonNull<u8>>,
    },
    Live(OutboxWriter<'a>),
    #[cfg(not(target_arch = "nvptx64"))]
    Replay(super::replay::Replayer<'a>),
}

impl<'a> Outlet<'a> {
    #[inline(always)]
    pub fn lanes(&self) -> Lanes {
        match self {
            Self::Live(writer) => writer.lanes,
            _ => Lanes::ONE,
        }
    }

    /// Lets the handler make `sends` sends. It is called once for each message, with at most the actor's greatest
    /// `SENDS`.
    #[inline(always)]
    pub fn allow(&mut self, sends: u32) {
        match self {
            Self::Detached { .. } => {}
            Self::Live(writer) => writer.limit += sends,
            #[cfg(not(target_arch = "nvptx64"))]
            Self::Replay(replayer) => replayer.allow(sends),
        }
    }

    /// The key of the running actor, which has this index. `None` unless it is a `K`.
    #[inline(always)]
    pub fn key<K: Data>(&self, index: u32) -> Option<K> {
        match self {
            Self::Detached { .. } => Some(crate::raw::zeroed()),
            Self::Live(writer) => writer.key(index),
            #[cfg(not(target_arch = "nvptx64"))]
            Self::Replay(replayer) => replayer.key(),
        }
    }

    /// Where the kernel's settings are. A handler that has read them is never replayed.
    #[inline(always)]
    pub fn settings(&self) -> Option<NonNull<u8>> {
        match self {
            Self::Detached { settings } => *settings,
            Self::Live(writer) => writer.settings(),
            #[cfg(not(target_arch = "nvptx64"))]
            Self::Replay(_) => None,
        }
    }

    #[inline(always)]
    pub fn stop(&mut self) {
        match self {
            Self::Detached { .. } => {}
            Self::Live(writer) => writer.stop(),
            #[cfg(not(target_arch = "nvptx64"))]
            Self::Replay(replayer) => replayer.stop(),
        }
    }

    /// Carries out an operation, or returns the limit that refused it. `label` describes the message, and gives a
    /// refusal its type.
    #[inline(always)]
    pub fn perform(&mut self, op: Operation<'_>, label: Label) -> Result<Granted<'a>, Limit> {
        match self {
            Self::Detached { .. } => Ok((Draft::NOWHERE, [0; 4])),
            Self::Live(writer) if writer.lanes.are_many() => perform_once(writer, op, label),
            Self::Live(writer) => writer.perform(op, label),
            #[cfg(not(target_arch = "nvptx64"))]
            Self::Replay(replayer) => replayer.perform(&(op, label)),
        }
    }
}

/// The leader acts for the team, and every lane gets its result.
#[inline]
fn perform_once<'a>(
    writer: &mut OutboxWriter<'a>,
    op: Operation<'_>,
    label: Label,
) -> Result<Granted<'a>, Limit> {
    let lanes = writer.lanes;
    let result =
        if lanes.own() == 0 { writer.perform(op, label) } else { Ok((Draft::NOWHERE, [0; 4])) };
    lanes.meet();
    match (
        Limit::of(lanes.fetch(result.as_ref().map_or_else(|&limit| limit as u32, |_| 0), 0)),
        result,
    ) {
        (None, Ok((draft, name))) => Ok((draft, lanes.fetch(name, 0))),
        (limit, _) => Err(limit.unwrap_or(Limit::Sends)),
    }
}
