//! Envelopes to and from the built-in echo actor.

use warpring_core::MessageHeader;
use warpring_core::raw::Echo;
use zerocopy::IntoBytes;

use crate::compat::MessageEnvelope;
use crate::engine::{Deadline, Letter};
use crate::{Error, Kernel, SendError};

impl Kernel<Echo> {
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
        let letter =
            Letter { actor: 0, generation: 0, tag: 0, parts: [header.as_bytes(), payload] };
        let (core, mut deadline) = (self.core(), Deadline::after(self.timeout));
        match core.send(0, letter, true, &mut deadline).await {
            Ok(claim) => core.echoes.lock().extend(claim),
            Err(refusal) => return Err(refusal.of(envelope)),
        }
        core.changed();
        Ok(())
    }

    /// Waits for the oldest envelope that has not been received.
    ///
    /// # Errors
    ///
    /// If the kernel ended before it came to that envelope, or has ended and owes none.
    pub async fn receive(&self) -> Result<MessageEnvelope, Error> {
        let mut never = Deadline::NEVER;
        let received = self.core().until(&mut never, || self.take_echo()).await;
        received.unwrap_or(Err(Error::TimedOut))
    }

    fn take_echo(&self) -> Option<Result<MessageEnvelope, Error>> {
        let core = self.core();
        let ended = core.has_ended();
        let mut echoes = core.echoes.lock();
        let Some(claim) = echoes.front() else {
            return ended.then(|| core.check().and(Err(Error::Stopped)));
        };
        let envelope = core.reply_bytes::<()>(claim)?.map(|bytes| {
            let header = MessageHeader::read_from(bytes).expect("an echo's cell holds a header");
            let payload = bytes[size_of_val(&header)..][..header.payload_size as usize].to_vec();
            MessageEnvelope { header, payload }
        });
        let claim = echoes.pop_front();
        drop(echoes);
        core.give_back(0, claim);
        Some(envelope.map_err(Error::from))
    }
}
