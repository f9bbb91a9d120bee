//! The bytes of a timer's or a topic's message, and what they are counted against.

use std::sync::Arc;

use super::pacer::Pacer;
use super::topics::HostPublications;
use crate::model::{Account, Budget};

/// An estimate, in bytes, of the services' bookkeeping for each message.
const OVERHEAD: usize = 256;

/// A message, which takes up the memory budget and its sender's quota until it is dropped.
pub(super) struct Content {
    pub bytes: Box<[u8]>,
    budget: Arc<Budget>,
    origin: Origin,
}

pub(super) enum Origin {
    /// A message restored from a checkpoint, or the last message to an actor that expires.
    Runtime,
    /// A worker's timer or publication.
    Worker(Arc<Pacer>, u32),
    HostTimer(#[expect(dead_code, reason = "its clones are counted")] Arc<()>),
    HostPublication(Arc<HostPublications>),
}

impl Content {
    pub fn new(bytes: &[u8], budget: &Arc<Budget>, origin: Origin) -> Arc<Self> {
        budget.charge(Account::Services, bytes.len() + OVERHEAD);
        Arc::new(Self { bytes: bytes.into(), budget: Arc::clone(budget), origin })
    }
}

impl Drop for Content {
    fn drop(&mut self) {
        self.budget.refund(Account::Services, self.bytes.len() + OVERHEAD);
        match &self.origin {
            Origin::Worker(pacer, worker) => pacer.release(*worker),
            Origin::HostPublication(waiting) => waiting.release(),
            Origin::Runtime | Origin::HostTimer(_) => {}
        }
    }
}
