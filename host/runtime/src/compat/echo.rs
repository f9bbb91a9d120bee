//! Envelopes to and from the built-in echo actor.

use std::collections::VecDeque;
use std::fmt;
use std::ops::Deref;
use std::sync::Arc;
use std::time::Duration;

use warpring_core::MessageHeader;
use warpring_core::raw::Echo;
use zerocopy::IntoBytes;

use super::MessageEnvelope;
use crate::handle::Kernel;
use crate::model::{Error, SendError};
use crate::port::{Claim, Ports, RawMessage};
use crate::util::lock::Mutex;
use crate::util::{Deadline, cooperate};

/// A handle to a kernel of the echo actor, which returns each envelope: a health check and latency probe. It also has
/// the calls of a [`Kernel`].
///
/// A handle and its clones receive the envelopes that any of them has sent.
#[derive(Clone)]
pub struct KernelHandle {
    kernel: Kernel<Echo>,
    owed: Arc<Owed>,
}

/// The envelopes that have been sent and not received, oldest first.
struct Owed {
    ports: Arc<Ports>,
    claims: Mutex<VecDeque<Claim>>,
}

impl Drop for Owed {
    fn drop(&mut self) {
        self.ports.give_back(self.claims.get_mut().drain(..));
    }
}

impl From<Kernel<Echo>> for KernelHandle {
    fn from(kernel: Kernel<Echo>) -> Self {
        let ports = Arc::clone(&kernel.untyped().live().ports);
        Self { kernel, owed: Arc::new(Owed { ports, claims: Mutex::default() }) }
    }
}

impl Deref for KernelHandle {
    type Target = Kernel<Echo>;

    fn deref(&self) -> &Kernel<Echo> {
        &self.kernel
    }
}

impl fmt::Debug for KernelHandle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.kernel.fmt(f)
    }
}

impl KernelHandle {
    /// A handle that waits for room for at most `timeout`. The default is 30 s.
    #[must_use]
    pub fn with_timeout(&self, timeout: Duration) -> Self {
        Self { kernel: self.kernel.with_timeout(timeout), owed: Arc::clone(&self.owed) }
    }

    /// Sends an envelope, which [`receive`](Self::receive) gets back. An envelope takes up room
    /// until then, and this waits for room for at most the handle's [timeout](Self::with_timeout).
    ///
    /// # Errors
    ///
    /// Hands the envelope back if it is malformed, there is no room, or the kernel takes no more.
    // Handing the envelope back by value costs no allocation.
    #[allow(clippy::result_large_err)]
    pub async fn send_envelope(
        &self,
        envelope: MessageEnvelope,
    ) -> Result<(), SendError<MessageEnvelope>> {
        let MessageEnvelope { header, payload } = &envelope;
        if !header.validate() || header.payload_size != payload.len() as u64 {
            return Err(SendError::Malformed(envelope));
        }
        cooperate(1).await;
        let letter = RawMessage {
            parts: [header.as_bytes(), payload],
            ..RawMessage::of_bytes((0, 0), 0, 0, &[])
        };
        match self.owed.ports.ask(letter, &mut Deadline::after(self.untyped().timeout)).await {
            Ok(claim) => self.owed.claims.lock().push_back(claim),
            Err(refusal) => return Err(refusal.of(envelope)),
        }
        self.owed.ports.changed();
        Ok(())
    }

    /// Waits for the oldest envelope that has not been received.
    ///
    /// # Errors
    ///
    /// If the kernel ended before it came to that envelope, or has ended and owes none.
    pub async fn receive(&self) -> Result<MessageEnvelope, Error> {
        cooperate(1).await;
        let mut never = Deadline::NEVER;
        let received = self.owed.ports.until(&mut never, || self.take_echo()).await;
        received.unwrap_or(Err(Error::TimedOut))
    }

    fn take_echo(&self) -> Option<Result<MessageEnvelope, Error>> {
        let Owed { ports, claims } = &*self.owed;
        if !ports.is_in_own_process() {
            return Some(Err(Error::forked()));
        }
        let ended = self.untyped().live().life.has_ended();
        let mut claims = claims.lock();
        let Some(claim) = claims.front() else {
            return ended.then(|| ports.check().and(Err(Error::Stopped)));
        };
        let envelope = ports.reply_bytes::<()>(claim)?.map(|bytes| {
            let header = MessageHeader::read_from(bytes).expect("an echo's cell holds a header");
            let payload = bytes[size_of_val(&header)..][..header.payload_size as usize].to_vec();
            MessageEnvelope { header, payload }
        });
        let claim = claims.pop_front();
        drop(claims);
        ports.give_back(claim);
        Some(envelope.map_err(Error::from))
    }
}
