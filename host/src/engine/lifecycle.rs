//! A kernel's states, and the commands that move it between them.

use std::sync::Arc;
use std::time::Duration;

use warpring_core::raw::{Command, Mode, Word};

use super::{Deadline, KernelCore, Port};
use crate::{Error, SendError, telemetry};

/// Where a kernel is in its life.
///
/// ```text
///            activate             deactivate
/// Created ------------> Active ---------------> Paused
///                              <---------------
///                                  activate
///
/// any state --- drain, terminate, shutdown, last handle dropped, device lost ---> Terminated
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

pub(crate) struct Life {
    pub state: KernelState,
    pub mode: Mode,
    /// The ports are closed.
    pub ending: bool,
    sealed: bool,
    /// While a checkpoint reads the workers' memory, they get no command.
    frozen: bool,
    command: Command,
}

impl Default for Life {
    fn default() -> Self {
        Self {
            state: KernelState::Created,
            mode: Mode::Hold,
            ending: false,
            sealed: false,
            frozen: false,
            command: Command::default(),
        }
    }
}

impl KernelCore {
    pub fn state(&self) -> KernelState {
        match self.abandoned.get() {
            Some(_) => KernelState::Terminated,
            None => self.life.lock().state,
        }
    }

    /// Tells the workers how things stand.
    fn command(&self, life: &mut Life) -> Command {
        life.command = life.command.then(life.mode, life.sealed, false);
        if !life.frozen {
            self.ports.iter().for_each(|port| port.command(life.command));
        }
        life.state = match (life.mode, life.state) {
            (Mode::Run, KernelState::Created | KernelState::Paused) => KernelState::Active,
            (Mode::Hold, KernelState::Active) => KernelState::Paused,
            (_, unchanged) => unchanged,
        };
        life.command
    }

    /// Tells the workers to run or to hold.
    pub fn switch(&self, mode: Mode) -> Result<Command, Error> {
        let mut life = self.life.lock();
        self.check()?;
        if life.ending {
            return Err(Error::Stopped);
        }
        life.mode = mode;
        Ok(self.command(&mut life))
    }

    /// A command that changes nothing. A worker that has obeyed it has polled since.
    pub(super) fn probe(&self) -> Command {
        self.command(&mut self.life.lock())
    }

    /// Waits for the latest command to take effect. Coming before each freeze, this keeps a loop of
    /// them from leaving the workers no step in between.
    pub async fn caught_up(&self) -> Result<(), Error> {
        let command = self.life.lock().command;
        self.unless_stalled(|| self.has_obeyed(command)).await
    }

    fn freeze(&self) -> Command {
        let mut life = self.life.lock();
        life.frozen = true;
        life.command = life.command.then(life.mode, life.sealed, true);
        self.ports.iter().for_each(|port| port.command(life.command));
        life.command
    }

    fn thaw(&self) {
        let mut life = self.life.lock();
        life.frozen = false;
        self.command(&mut life);
    }

    pub fn has_obeyed(&self, command: Command) -> bool {
        self.has_ended() || self.ports.iter().all(|port| port.read(Word::OBEYED) >= command.0)
    }

    /// Refuses the host's new messages, ends the kernel's timers and subscriptions, and has `mode`
    /// deal with what is queued. Discarding can cut a drain short, but not the reverse.
    pub(super) fn close(&self, mode: Mode) {
        self.post.close(self.id);
        let mut life = self.life.lock();
        life.ending = true;
        if self.abandoned.get().is_some() {
            return;
        }
        self.ports.iter().for_each(|port| port.close(SendError::Stopped(())));
        if ![mode, Mode::Discard].contains(&life.mode) {
            life.mode = mode;
            self.command(&mut life);
        }
        drop(life);
        self.changed();
    }

    pub(super) fn is_ending(&self) -> bool {
        self.life.lock().ending
    }

    /// Makes later messages from handlers dead letters.
    pub(super) fn seal(&self) {
        let mut life = self.life.lock();
        if !std::mem::replace(&mut life.sealed, true) {
            self.command(&mut life);
        }
    }

    /// Whether there is no more use in waiting for the kernel to fall quiet.
    pub(super) fn is_sealed(&self) -> bool {
        self.life.lock().sealed || self.abandoned.get().is_some()
    }

    /// Waits until the executor has nothing left to do for this closed and sealed kernel.
    pub(super) async fn spent(&self) {
        let is_spent = || self.abandoned.get().is_some() || self.ports.iter().all(Port::is_spent);
        let mut never = Deadline::NEVER;
        self.until(&mut never, || is_spent().then_some(())).await;
    }

    pub(super) fn finish(&self) {
        self.life.lock().state = KernelState::Terminated;
        self.events.close();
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
        life.mode = Mode::Hold;
        self.command(&mut life);
        self.abandoned.get_or_init(|| error.clone());
        drop(life);
        telemetry::abandoned(self, error);
        // A kernel that has ended may still be owed replies that it left to this one's actors.
        for core in self.post.abandon(self.id).iter().filter(|core| core.has_ended()) {
            core.unanswerable.get_or_init(|| error.clone());
            core.changed();
        }
        self.events.close();
    }

    pub fn check(&self) -> Result<(), Error> {
        self.abandoned.get().cloned().map_or(Ok(()), Err)
    }

    /// How many messages have ended.
    pub(super) fn progress_made(&self) -> u64 {
        let stats = self.stats();
        stats.handled + stats.dead()
    }

    pub(super) fn stalled(&self, waited: Duration) -> Error {
        Error::Stalled { kernel: self.charter.name.to_string(), waited }
    }

    /// Waits until `done`, for as long as the kernel makes progress within each stall timeout.
    pub async fn unless_stalled(&self, done: impl Fn() -> bool) -> Result<(), Error> {
        let timeout = self.post.stall_timeout;
        loop {
            let (before, mut deadline) = (self.progress_made(), Deadline::after(timeout));
            if self.until(&mut deadline, || done().then_some(())).await.is_some() {
                return self.check();
            }
            if self.progress_made() == before {
                return Err(self.stalled(timeout));
            }
        }
    }
}

/// Thaws some kernels, however the work on them ends.
pub(crate) struct Thaw<'a>(&'a [Arc<KernelCore>]);

impl Drop for Thaw<'_> {
    fn drop(&mut self) {
        self.0.iter().for_each(|core| core.thaw());
    }
}

/// Holds every worker of these kernels between two steps. The caller holds the engine's gate.
pub(crate) async fn freeze(cores: &[Arc<KernelCore>]) -> Result<Thaw<'_>, Error> {
    for core in cores {
        core.caught_up().await?;
    }
    let thaw = Thaw(cores);
    let commands: Vec<_> = cores.iter().map(|core| core.freeze()).collect();
    for (core, command) in cores.iter().zip(commands) {
        core.unless_stalled(|| core.has_obeyed(command)).await?;
    }
    Ok(thaw)
}
