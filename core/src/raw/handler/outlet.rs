//! Where a handler's sends go: to its worker, to a recording of an earlier run, or nowhere.

use super::OutboxWriter;
use crate::raw::arch::Lanes;
use crate::raw::mem::{Label, Letter};
use crate::raw::{Kind, Limit, RawAddr};

/// One use of a handler's `SENDS`. Each `actor` is the fingerprint of the receiver's type.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Op<'a> {
    Send {
        to: RawAddr,
        actor: u64,
        how: Sending,
    },
    Spawn {
        kernel: u32,
        actor: u64,
        state: &'a [u8],
    },
    /// An event, a publication to `topic`, or a cancellation.
    Report {
        kind: Kind,
        topic: u64,
    },
    /// The delay and the period.
    Timer {
        to: RawAddr,
        actor: u64,
        times: [u64; 2],
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Sending {
    Plain,
    /// The letter may be left unfilled.
    Reserved,
    /// The message's ticket goes with it.
    Forwarded,
}

/// The letter to fill, and the bytes of the new actor's address or of the timer, or zeros.
pub(crate) type Done<'a> = (Letter<'a>, [u32; 4]);

#[derive(Debug)]
pub(crate) enum Outlet<'a> {
    Detached,
    Live(OutboxWriter<'a>),
    #[cfg(not(target_arch = "nvptx64"))]
    Replay(super::replay::Player<'a>),
}

impl<'a> Outlet<'a> {
    #[inline(always)]
    pub fn lanes(&self) -> Lanes {
        match self {
            Self::Live(writer) => writer.lanes,
            _ => Lanes::ONE,
        }
    }

    /// Called once, with at most the actor's greatest number of sends.
    #[inline(always)]
    pub fn allow(&mut self, sends: u32) {
        match self {
            Self::Detached => {}
            Self::Live(writer) => writer.limit += sends,
            #[cfg(not(target_arch = "nvptx64"))]
            Self::Replay(player) => player.allow(sends),
        }
    }

    #[inline(always)]
    pub fn stop(&mut self) {
        match self {
            Self::Detached => {}
            Self::Live(writer) => writer.stop(),
            #[cfg(not(target_arch = "nvptx64"))]
            Self::Replay(player) => player.stop(),
        }
    }

    /// The label describes what is sent. A refusal is reported with it.
    #[inline(always)]
    pub fn perform(&mut self, op: Op<'_>, label: Label) -> Result<Done<'a>, Limit> {
        match self {
            Self::Detached => Ok((Letter::NOWHERE, [0; 4])),
            Self::Live(writer) if writer.lanes.are_many() => perform_once(writer, op, label),
            Self::Live(writer) => writer.perform(op, label),
            #[cfg(not(target_arch = "nvptx64"))]
            Self::Replay(player) => player.perform(op, label),
        }
    }
}

/// The leader acts for the team, and every lane gets its result.
#[inline]
fn perform_once<'a>(
    writer: &mut OutboxWriter<'a>,
    op: Op<'_>,
    label: Label,
) -> Result<Done<'a>, Limit> {
    let lanes = writer.lanes;
    let result =
        if lanes.own() == 0 { writer.perform(op, label) } else { Ok((Letter::NOWHERE, [0; 4])) };
    lanes.meet();
    match (
        Limit::of(lanes.fetch(result.as_ref().map_or_else(|&limit| limit as u32, |_| 0), 0)),
        result,
    ) {
        (None, Ok((letter, name))) => Ok((letter, lanes.fetch(name, 0))),
        (limit, _) => Err(limit.unwrap_or(Limit::Sends)),
    }
}
