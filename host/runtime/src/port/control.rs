//! Commands to the workers, and requests to spawn or stop single actors. Both overtake the mailbox.

use std::collections::VecDeque;
use std::sync::{Arc, OnceLock};

use warpring_core::raw::{Command, RawAddr, Word};

use super::Ports;

/// A request to stop `actor`, or if that address is all zeros, to spawn an actor with `state`.
pub(crate) struct ActorRequest {
    actor: RawAddr,
    state: Box<[u8]>,
    /// The actor that the worker stopped or spawned, if it did.
    result: OnceLock<Option<RawAddr>>,
}

/// One worker's command and requests. Any caller of `result` advances the whole queue, so a request
/// whose future is not polled holds up no other.
#[derive(Default)]
pub(super) struct Control {
    command: Command,
    /// The request that the worker has, and those that wait.
    current: Option<Arc<ActorRequest>>,
    waiting: VecDeque<Arc<ActorRequest>>,
}

impl Ports {
    fn signal(&self) {
        if let Some(stream) = self.stream() {
            let _turn = self.lock(0);
            stream.signal();
        }
    }

    /// Gives every worker a command. Running handlers finish first, and no other starts before the worker has seen it.
    pub fn command(&self, command: Command) {
        self.leave_command(command);
        self.interrupt();
    }

    /// Like `command`, but a worker that is parked finds it only when something else wakes it.
    pub fn leave_command(&self, command: Command) {
        for port in &self.ports {
            let mut control = port.control.lock();
            control.command = command.with_request_of(control.command);
            port.shared().word(Word::COMMAND).store(control.command.0);
        }
        self.signal();
    }

    pub fn interrupt(&self) {
        (0..self.channels() as u32).for_each(|worker| self.doorbell(worker).interrupt());
    }

    pub fn has_obeyed(&self, command: Command) -> bool {
        self.ports.iter().all(|port| Command(port.read(Word::OBEYED)).has_reached(command))
    }

    /// Queues a request, which [`result`](Self::result) later hands to the worker. It is skipped if the
    /// caller drops it before that.
    pub fn request(&self, worker: u32, actor: RawAddr, state: &[u8]) -> Arc<ActorRequest> {
        let request =
            Arc::new(ActorRequest { actor, state: state.into(), result: OnceLock::new() });
        self.port(worker).control.lock().waiting.push_back(Arc::clone(&request));
        request
    }

    /// Advances the worker's queue of requests. Returns `None` until `request` is served, and then the
    /// actor that it stopped or spawned, if any.
    pub fn result(&self, worker: u32, request: &ActorRequest) -> Option<Option<RawAddr>> {
        let port = self.port(worker);
        let mut control = port.control.lock();
        if control.command.has_request_after(Command(port.read(Word::OBEYED))) {
            return request.result.get().copied();
        }
        if let Some(served) = control.current.take() {
            // SAFETY: the worker has served every request, and the lock keeps other threads away.
            let actor = unsafe { port.shared().request() }.actor;
            served.result.get_or_init(|| (actor.kernel != 0).then_some(actor));
        }
        control.current = std::iter::from_fn(|| control.waiting.pop_front())
            .find(|next| Arc::strong_count(next) > 1);
        if let Some(next) = &control.current {
            // SAFETY: the worker has served every request, and the lock keeps other threads away.
            unsafe { port.shared().set_request(next.actor, &next.state) };
            control.command = control.command.with_new_request();
            port.shared().word(Word::COMMAND).store(control.command.0);
            drop(control);
            self.signal();
            port.doorbell.interrupt();
        }
        request.result.get().copied()
    }
}
