//! What the handlers of a partition send and emit. It is all returned to the caller of the wave, and none is delivered
//! within the runtime.

use std::collections::HashMap;
use std::ops::Range;

use warpring_core::raw::{Entry, Kind, Outcome};

use crate::model::{DeadLetter, DeadReason, Error};

/// A message that a partition's handler has sent by key.
#[derive(Debug)]
pub struct Export {
    /// The number of the kernel that it is for. A handler can name any number.
    pub kernel: u32,
    /// The fingerprint of its type.
    pub message: u64,
    /// Where the message is in [`Exports::bytes`], with its padding.
    pub payload: Range<usize>,
    /// Where the key is in those bytes.
    pub key: Range<usize>,
}

/// What a partition's handlers have sent and emitted.
#[derive(Debug, Default)]
pub struct Exports {
    /// The sends of one actor are in the order of sending.
    pub sends: Vec<Export>,
    /// The messages and keys of the sends.
    pub bytes: Vec<u8>,
    /// The position in `sends` of each forwarded `ask`, by the worker and the cell of its claim.
    pub(crate) forwards: HashMap<(u32, u32), usize>,
    /// How many events there are.
    pub event_count: u32,
    /// The events, one after another.
    pub events: Vec<u8>,
    /// The tells that were not handled.
    pub dead: Vec<Unhandled>,
}

/// Tells of one type that became dead letters one after another, for one reason.
#[derive(Debug)]
pub struct Unhandled {
    reason: DeadReason,
    /// How many there are, and what became of the first.
    pub letters: DeadLetters,
    /// The fingerprint of their type, or 0 if they have none.
    pub message: u64,
    /// Their keys. A message that was sent to an address has none.
    pub keys: Vec<u8>,
    /// The messages, whose padding may hold any bytes.
    pub messages: Vec<u8>,
}

/// How many messages were not handled, and what became of the first.
#[derive(Debug, Default)]
pub struct DeadLetters {
    /// How many there are.
    pub count: u64,
    /// The first one, in words.
    pub first: String,
}

impl DeadLetters {
    /// Adds `count` dead letters. `describe` is called only if there were none before.
    pub fn add(&mut self, count: u64, describe: impl FnOnce() -> String) {
        if self.count == 0 && count != 0 {
            self.first = describe();
        }
        self.count += count;
    }

    /// Turns any dead letters into an error.
    ///
    /// # Errors
    ///
    /// [`Error::DeadLetters`] if there are any.
    pub fn into_result(self) -> Result<(), Error> {
        let Self { count, first } = self;
        if count == 0 { Ok(()) } else { Err(Error::DeadLetters { count, first }) }
    }
}

impl Exports {
    /// Records a dead letter in `dead`, with its key and its message.
    pub(super) fn keep(&mut self, letter: &DeadLetter) {
        /// A cluster stores each `Unhandled` as one message, so a new one is started at this size.
        const MOST_BYTES: usize = 64 << 10;

        let (reason, message) = (letter.reason, letter.layout.map_or(0, |it| it.fingerprint));
        let takes = |last: &Unhandled| {
            (last.reason, last.message) == (reason, message)
                && last.keys.len() + last.messages.len() < MOST_BYTES
        };
        if !self.dead.last().is_some_and(takes) {
            let (letters, keys, messages) = Default::default();
            self.dead.push(Unhandled { reason, letters, message, keys, messages });
        }
        let last = self.dead.last_mut().expect("there is one");
        last.letters.add(1, || match reason {
            DeadReason::Undeliverable => {
                letter.describe() + ". In a partition, send by key, and set no timer"
            }
            _ => letter.describe(),
        });
        last.keys.extend(letter.key.iter().flat_map(|(_, key)| key));
        last.messages.extend(&letter.bytes);
    }

    /// Records a report if it is an event or a send by key, and returns whether it was. The worker finds no kernel for
    /// such a send, and so reports it as undeliverable.
    pub(super) fn take(&mut self, entry: &Entry, payload: &[u8], event_size: usize) -> bool {
        if entry.kind == Kind::EVENT {
            self.event_count += 1;
            self.events.extend(&payload[..event_size]);
            return true;
        }
        let (generation, length) = (entry.frame.generation as usize, entry.length as usize);
        let is_send = entry.kind == Kind::DEAD
            && entry.verdict().outcome() == Outcome::UNDELIVERABLE
            && generation % 2 == 1
            && generation <= length;
        if is_send {
            if entry.frame.flag.is_forwarded() {
                let claim = (entry.home.worker, entry.frame.flag.ticket().cell());
                self.forwards.insert(claim, self.sends.len());
            }
            let (start, key) = (self.bytes.len(), self.bytes.len() + (generation & !7));
            self.bytes.extend(&payload[..length]);
            let (kernel, message) = (entry.kernel, entry.fingerprint());
            self.sends.push(Export {
                kernel,
                message,
                payload: start..key,
                key: key..start + length,
            });
        }
        is_send
    }
}
