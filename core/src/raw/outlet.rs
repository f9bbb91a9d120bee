//! Where a handler's sends go: to its worker, to a recording of an earlier run, or nowhere.

use super::{Kind, Lanes, Letter, RawAddr, Stage};
use crate::Refusal;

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
    Live(Stage<'a>),
    #[cfg(not(target_arch = "nvptx64"))]
    Replay(super::replay::Player<'a>),
}

impl<'a> Outlet<'a> {
    #[inline(always)]
    pub fn lanes(&self) -> Lanes {
        match self {
            Self::Live(stage) => stage.lanes,
            _ => Lanes::ONE,
        }
    }

    /// Called once, with at most the actor's greatest number of sends.
    #[inline(always)]
    pub fn allow(&mut self, sends: u32) {
        match self {
            Self::Detached => {}
            Self::Live(stage) => stage.allow(sends),
            #[cfg(not(target_arch = "nvptx64"))]
            Self::Replay(player) => player.allow(sends),
        }
    }

    #[inline(always)]
    pub fn stop(&mut self) {
        match self {
            Self::Detached => {}
            Self::Live(stage) => stage.stop(),
            #[cfg(not(target_arch = "nvptx64"))]
            Self::Replay(player) => player.stop(),
        }
    }

    #[inline(always)]
    pub fn perform(&mut self, op: Op<'_>) -> Result<Done<'a>, Refusal> {
        match self {
            Self::Detached => Ok((Letter::NOWHERE, [0; 4])),
            Self::Live(stage) if stage.lanes.are_many() => perform_once(stage, op),
            Self::Live(stage) => stage.perform(op),
            #[cfg(not(target_arch = "nvptx64"))]
            Self::Replay(player) => player.perform(op),
        }
    }
}

/// The leader acts for the team, and every lane gets its result.
#[inline]
fn perform_once<'a>(stage: &mut Stage<'a>, op: Op<'_>) -> Result<Done<'a>, Refusal> {
    let lanes = stage.lanes;
    let (code, (letter, name)) = match lanes.own() {
        0 => match stage.perform(op) {
            Ok(done) => (0u32, done),
            Err(Refusal::Full) => (1, (Letter::NOWHERE, [0; 4])),
            Err(Refusal::TooManySends) => (2, (Letter::NOWHERE, [0; 4])),
        },
        _ => (0, (Letter::NOWHERE, [0; 4])),
    };
    lanes.meet();
    match lanes.fetch(code, 0) {
        0 => Ok((letter, lanes.fetch(name, 0))),
        1 => Err(Refusal::Full),
        _ => Err(Refusal::TooManySends),
    }
}
