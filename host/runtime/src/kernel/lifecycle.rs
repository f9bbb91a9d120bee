//! A kernel's states, and the commands that move it between them.

use std::sync::Arc;

use warpring_core::raw::{Command, Mode};

use super::LiveKernel;
use crate::model::{Error, Gate, KernelState, SendError, telemetry};
use crate::port::Ports;
use crate::services::KernelServices;
use crate::util::lock::Mutex;
use crate::util::{Deadline, cooperate};

pub(crate) struct Lifecycle {
    services: Arc<KernelServices>,
    life: Mutex<Life>,
}

struct Life {
    state: KernelState,
    mode: Mode,
    /// Whether the kernel has begun to end. It can then no longer be found by name, or be fed by a new kernel.
    is_ending: bool,
    is_sealed: bool,
    /// What the last review of memory found: see `Command::full` and `Command::stuck`.
    is_full: bool,
    is_stuck: bool,
    keeps_undo_log: bool,
    /// While the host reads or writes the workers' memory, they get no command.
    is_frozen: bool,
    /// How many parts of the kernel's memory are lent to other code. No handler runs while any is.
    loans: u32,
    command: Command,
}

impl Life {
    /// The mode that the workers are given: `Hold` instead of `Run` while memory is lent.
    fn effective_mode(&self) -> Mode {
        if self.loans != 0 && self.mode == Mode::Run { Mode::Hold } else { self.mode }
    }
}

impl Lifecycle {
    pub(super) fn new(services: Arc<KernelServices>) -> Self {
        let life = Life {
            state: KernelState::Created,
            mode: Mode::Hold,
            is_ending: false,
            is_sealed: false,
            is_full: false,
            is_stuck: false,
            keeps_undo_log: false,
            is_frozen: false,
            loans: 0,
            command: Command::default(),
        };
        Self { services, life: Mutex::new(life) }
    }

    fn ports(&self) -> &Ports {
        &self.services.ports
    }

    pub fn state(&self) -> KernelState {
        self.ports().check().map_or(KernelState::Terminated, |()| self.life.lock().state)
    }

    pub fn has_ended(&self) -> bool {
        self.state() == KernelState::Terminated
    }

    pub fn is_ending(&self) -> bool {
        self.life.lock().is_ending
    }

    /// Whether the workers have been told to run, and are not frozen.
    pub fn is_running(&self) -> bool {
        let life = self.life.lock();
        life.effective_mode() == Mode::Run && !life.is_frozen
    }

    pub fn is_lent(&self) -> bool {
        self.life.lock().loans != 0
    }

    /// Keeps the handlers from running until `end_loan`. The kernel is frozen.
    pub(super) fn begin_loan(&self) {
        self.life.lock().loans += 1;
    }

    pub(super) fn end_loan(&self) {
        let mut life = self.life.lock();
        life.loans -= 1;
        if life.state != KernelState::Terminated {
            self.command(&mut life);
        }
    }

    pub fn is_discarding(&self) -> bool {
        self.life.lock().mode == Mode::Discard
    }

    /// Whether the kernel is sealed or has failed. Either way, there is no use in waiting for it to fall quiet.
    pub fn is_sealed(&self) -> bool {
        self.life.lock().is_sealed || self.ports().check().is_err()
    }

    /// Makes a new command from `life`, sends it unless the kernel is frozen, and updates `life.state` to match.
    fn command(&self, life: &mut Life) -> Command {
        life.command = life
            .command
            .then(life.effective_mode(), life.is_sealed, false)
            .full(life.is_full)
            .stuck(life.is_stuck)
            .with_undo_log(life.keeps_undo_log);
        if !life.is_frozen {
            self.ports().command(life.command);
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
        self.ports().check()?;
        let mut life = self.life.lock();
        self.ports().check()?;
        if life.is_ending {
            return Err(Error::Stopped);
        }
        life.mode = mode;
        Ok(self.command(&mut life))
    }

    /// Lets a new kernel run. Its workers have nothing to do yet, so none is woken for this.
    pub fn start(&self) {
        let life = &mut *self.life.lock();
        if !life.is_ending {
            (life.mode, life.state) = (Mode::Run, KernelState::Active);
            life.command = life.command.then(life.effective_mode(), false, false);
            self.ports().leave_command(life.command);
        }
    }

    /// Marks a restored kernel as paused, because it was paused when its checkpoint was taken.
    pub fn start_paused(&self) {
        self.life.lock().state = KernelState::Paused;
    }

    /// Sends a command that changes nothing. Once a worker has obeyed it, that worker has polled since this call.
    pub fn probe(&self) -> Command {
        self.command(&mut self.life.lock())
    }

    /// Tells the workers whether the gate marks the kernel as full or stuck. It sends a command only if that has
    /// changed, or if `retry` asks them to try for memory again.
    pub fn follow_gate(&self, retry: bool) {
        let (mut life, gate) = (self.life.lock(), &self.ports().gate);
        let found = (gate.has(Gate::FULL), gate.has(Gate::INBOX_STUCK));
        if (found != (life.is_full, life.is_stuck) || retry)
            && life.state != KernelState::Terminated
        {
            (life.is_full, life.is_stuck) = found;
            self.command(&mut life);
        }
    }

    /// Starts or ends the undo log. Only a frozen kernel may start one.
    pub(super) fn keep_undo_log(&self, keeps: bool) {
        let mut life = self.life.lock();
        life.keeps_undo_log = keeps;
        if life.state != KernelState::Terminated {
            self.command(&mut life);
        }
    }

    pub fn has_obeyed(&self, command: Command) -> bool {
        self.ports().has_obeyed(command) || self.has_ended()
    }

    /// Marks the kernel as ending. Returns `true` to the first caller.
    pub fn begin_to_end(&self) -> bool {
        !std::mem::replace(&mut self.life.lock().is_ending, true)
    }

    /// Refuses the host's new messages, ends the kernel's timers and subscriptions, and handles or discards the queued
    /// messages, as `mode` says. A kernel that is draining can switch to discarding, but not the reverse.
    pub fn close(&self, mode: Mode) {
        self.services.close();
        let mut life = self.life.lock();
        life.is_ending = true;
        if self.ports().check().is_err() {
            return;
        }
        self.ports().close(SendError::Stopped(()));
        if ![mode, Mode::Discard].contains(&life.mode) {
            life.mode = mode;
            self.command(&mut life);
        } else if self.services.runs.is_some() {
            // The mode is unchanged, but the worker needs a command to read the order that stops its rounds.
            self.command(&mut life);
        }
        drop(life);
        self.ports().changed();
    }

    /// Closes the inboxes, so that later messages from handlers become dead letters.
    pub fn seal(&self) {
        let mut life = self.life.lock();
        if !std::mem::replace(&mut life.is_sealed, true) {
            self.command(&mut life);
        }
    }

    /// Waits until the executor has nothing left to do for this closed and sealed kernel.
    pub async fn drained(&self) {
        let (ports, mut never) = (self.ports(), Deadline::NEVER);
        ports
            .until(&mut never, || (ports.check().is_err() || ports.is_drained()).then_some(()))
            .await;
    }

    pub async fn ended(&self) -> Result<(), Error> {
        self.unless_stalled(|| self.has_ended()).await
    }

    pub fn finish(&self) {
        self.life.lock().state = KernelState::Terminated;
        self.services.events.close();
        self.ports().changed();
    }

    /// Gives up on the executor: every pending call fails now, and the queued messages are lost.
    pub fn abandon(&self, error: &Error) {
        let mut life = self.life.lock();
        if life.state == KernelState::Terminated || self.ports().check().is_err() {
            return;
        }
        self.ports().close(match error {
            Error::DeviceLost(_) => SendError::DeviceLost(()),
            _ => SendError::Stopped(()),
        });
        // A hung handler may return after all, and its worker must then run no further handler.
        life.mode = Mode::Hold;
        self.command(&mut life);
        self.ports().abandon(error);
        drop(life);
        telemetry::abandoned(&self.ports().spec, error);
        self.services.abandon(error);
    }

    pub fn stalled(&self) -> Error {
        if self.is_lent() {
            let name = &self.ports().spec.name;
            return Error::Invalid(format!(
                "kernel {name:?} stands still, since its memory is lent: give that back first"
            ));
        }
        self.ports().shortage().unwrap_or_else(|| Error::Stalled {
            kernel: self.ports().spec.name.to_string(),
            waited: self.services.all.stall_timeout,
        })
    }

    /// Waits until `done`, for as long as the kernel makes progress within each stall timeout.
    pub async fn unless_stalled(&self, mut done: impl FnMut() -> bool) -> Result<(), Error> {
        let ports = self.ports();
        while ports.check().is_ok() {
            let (before, mut deadline) =
                (ports.progress(), Deadline::after(self.services.all.stall_timeout));
            if ports.until(&mut deadline, || done().then_some(())).await.is_some() {
                cooperate(16).await;
                break;
            } else if ports.progress() == before {
                return Err(self.stalled());
            }
        }
        ports.check()
    }
}

/// Keeps some kernels frozen until it is dropped, so that they run again even after an error.
pub(crate) struct Thaw(Vec<Arc<LiveKernel>>);

impl Drop for Thaw {
    fn drop(&mut self) {
        for kernel in &self.0 {
            let mut life = kernel.life.life.lock();
            life.is_frozen = false;
            kernel.life.command(&mut life);
        }
    }
}

/// Holds every worker of these kernels between two steps. The caller holds the engine's freeze lock.
pub(crate) async fn freeze(kernels: &[Arc<LiveKernel>]) -> Result<Thaw, Error> {
    // Waits until the previous command has been obeyed, so that repeated freezes still let the workers step in between.
    for LiveKernel { life, .. } in kernels.iter().map(|kernel| &**kernel) {
        let command = life.life.lock().command;
        if !life.has_obeyed(command) {
            life.ports().interrupt();
        }
        life.unless_stalled(|| life.has_obeyed(command)).await?;
    }
    let freeze = |kernel: &Arc<LiveKernel>| {
        let mut life = kernel.life.life.lock();
        (life.is_frozen, life.command) =
            (true, life.command.then(life.effective_mode(), life.is_sealed, true));
        kernel.ports.command(life.command);
        life.command
    };
    let (thaw, commands) = (Thaw(kernels.into()), Vec::from_iter(kernels.iter().map(freeze)));
    for (kernel, command) in kernels.iter().zip(commands) {
        kernel.life.unless_stalled(|| kernel.life.has_obeyed(command)).await?;
    }
    Ok(thaw)
}
