//! Spawning and stopping single actors from the host, through each worker's one request.

use std::sync::atomic::Ordering::Release;

use warpring_core::raw::{RawAddr, Request, Word};

use super::KernelCore;
use crate::Error;

impl KernelCore {
    pub async fn spawn(&self, state: &[u8]) -> Result<RawAddr, Error> {
        let name = &self.charter.name;
        if !self.charter.plan.shape.spawns {
            return Err(Error::Invalid(format!(
                "kernel {name:?} was launched without `room_to_spawn`"
            )));
        }
        assert_eq!(state.len(), self.charter.actor.state_size);
        // Any worker will do, and this spreads the actors over them.
        let now = self.post.now();
        let worker = (now.0.wrapping_add(now.micros()) % u64::from(self.workers())) as u32;
        (self.request(worker, RawAddr::default(), state).await?).ok_or_else(|| {
            Error::Exhausted(format!("kernel {name:?} has no empty slot: raise `room_to_spawn`"))
        })
    }

    /// Has a worker stop `actor`, or spawn `state` if that is zeros. Returns the actor that it did.
    pub async fn request(
        &self,
        worker: u32,
        actor: RawAddr,
        state: &[u8],
    ) -> Result<Option<RawAddr>, Error> {
        let port = self.port(worker);
        assert!(state.is_empty() || self.charter.plan.shape.spawns);
        let _turn = port.requesting.lock().await;
        let is_served = || port.read(Word::SERVED) == port.read(Word::REQUESTED);
        let served = async || {
            self.unless_stalled(|| is_served() || self.has_ended()).await?;
            if is_served() { Ok(()) } else { Err(Error::Stopped) }
        };
        // The last request's future may have been dropped.
        served().await?;
        if self.is_ending() {
            return Err(Error::Stopped);
        }
        // SAFETY: the request is the host's, since all are served, and this task's by the lock. A
        // kernel that spawns has room for one of its states there.
        unsafe {
            let (request, payload) = port.worker().request();
            request.write(Request { actor });
            payload.copy_from_nonoverlapping(state.as_ptr(), state.len());
        }
        // Pairs with the fence before the worker reads the request.
        port.worker().word(Word::REQUESTED).store(port.read(Word::REQUESTED) + 1, Release);
        port.bell.ring();
        served().await?;
        // SAFETY: the request is this task's again.
        let actor = unsafe { (*port.worker().request().0).actor };
        Ok((actor.kernel != 0).then_some(actor))
    }
}
