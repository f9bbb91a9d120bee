//! A kernel's states, and the commands that move it between them.

use std::time::Duration;

use warpring_core::raw::{Command, Mode, Word};

use super::{Deadline, KernelCore};
use crate::{Error, SendError};

/// Where a kernel is in its life.
///
/// ```text
///            activate             deactivate
/// Created ------------> Active ---------------> Paused
///                              <---------------
///                                  activate
///
/// any state --- terminate, shutdown, last handle dropped, device lost ---> Terminated
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum KernelState {
    /// Launched [inactive](crate::LaunchOptions::inactive). It queues messages.
    #[default]
    Created,
    /// It handles messages.
    Active,
    /// It queues messages.
    Paused,
    /// It refuses messages, and has none queued.
    Terminated,
}

#[derive(Default)]
pub(super) struct Life {
    state: KernelState,
    command: Command,
    /// The ports are closed.
    ending: bool,
}

impl KernelCore {
    pub fn state(&self) -> KernelState {
        match self.abandoned.get() {
            Some(_) => KernelState::Terminated,
            None => self.life.lock().state,
        }
    }

    fn command(&self, life: &mut Life, mode: Mode) {
        life.command = life.command.then(mode);
        self.ports.iter().for_each(|port| port.command(life.command));
        life.state = match (mode, life.state) {
            (Mode::Run, _) => KernelState::Active,
            (Mode::Hold, KernelState::Active) => KernelState::Paused,
            (_, unchanged) => unchanged,
        };
    }

    /// Tells the workers to run or to hold.
    pub(super) fn switch(&self, mode: Mode) -> Result<Command, Error> {
        let mut life = self.life.lock();
        self.check()?;
        if life.ending {
            return Err(Error::Stopped);
        }
        self.command(&mut life, mode);
        Ok(life.command)
    }

    pub(super) fn has_obeyed(&self, command: Command) -> bool {
        self.has_ended() || self.ports.iter().all(|port| port.read(Word::OBEYED) >= command.0)
    }

    /// Refuses new messages, and has `mode` deal with the queued ones. Discarding can cut a drain
    /// short, but not the reverse. Returns `true` to the first caller.
    pub(super) fn close(&self, mode: Mode) -> bool {
        let mut life = self.life.lock();
        let first = !std::mem::replace(&mut life.ending, true);
        if self.abandoned.get().is_none() {
            self.ports.iter().for_each(|port| port.close(SendError::Stopped(())));
        }
        if !self.is_empty() && ![mode, Mode::Discard].contains(&life.command.mode()) {
            self.command(&mut life, mode);
        }
        drop(life);
        self.changed();
        first
    }

    /// Whether the executor has nothing left to do for this kernel.
    pub(super) fn is_empty(&self) -> bool {
        self.abandoned.get().is_some() || self.ports.iter().all(|port| port.is_empty())
    }

    pub(super) async fn emptied(&self) {
        let mut never = Deadline::NEVER;
        self.until(&mut never, || self.is_empty().then_some(())).await;
    }

    pub(super) fn finish(&self) {
        self.life.lock().state = KernelState::Terminated;
        self.changed();
    }

    pub fn has_ended(&self) -> bool {
        self.state() == KernelState::Terminated
    }

    /// Gives up on the executor: every pending call fails now, and the queued messages are lost.
    pub fn abandon(&self, error: &Error) {
        let mut life = self.life.lock();
        if life.state == KernelState::Terminated || self.abandoned.get().is_some() {
            return;
        }
        let refusal = match error {
            Error::DeviceLost(_) => SendError::DeviceLost(()),
            _ => SendError::Stopped(()),
        };
        self.ports.iter().for_each(|port| port.close(refusal));
        // A hung handler may return after all, and its worker must then run no other.
        self.command(&mut life, Mode::Discard);
        self.abandoned.get_or_init(|| error.clone());
        drop(life);
        self.changed();
    }

    pub fn check(&self) -> Result<(), Error> {
        self.abandoned.get().cloned().map_or(Ok(()), Err)
    }

    /// Waits until `done`, for as long as the kernel makes progress within each `timeout`.
    pub(super) async fn unless_stalled(
        &self,
        timeout: Duration,
        done: impl Fn() -> bool,
    ) -> Result<(), Error> {
        loop {
            let (before, mut deadline) = (self.stats(), Deadline::after(timeout));
            if self.until(&mut deadline, || done().then_some(())).await.is_some() {
                return self.check();
            }
            let after = self.stats();
            if after.handled + after.dead() == before.handled + before.dead() {
                return Err(Error::Stalled { kernel: self.name.clone(), waited: timeout });
            }
        }
    }
}
