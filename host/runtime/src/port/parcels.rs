//! The numbers of a kernel's parcels, and the answers to those of their asks that were forwarded.
//!
//! A forwarded `ask` is answered by the host, which cannot write a parcel's cell. So the answer waits here.

use std::sync::Arc;

use warpring_core::raw::{Parcel, Reply};

use super::Ports;
use crate::util::lock::Mutex;

/// The numbers that a kernel gives its parcels. Each that is taken has a list of the answers to its parcel's forwarded
/// asks.
#[derive(Default)]
pub(super) struct ParcelNumbers(Mutex<[Option<Vec<LateAnswer>>; Parcel::COUNT as usize]>);

pub(crate) struct LateAnswer {
    pub item: u32,
    pub front: Reply,
    pub reply: Box<[u8]>,
}

impl ParcelNumbers {
    pub(super) fn keep(&self, number: u32, answer: LateAnswer) {
        if let Some(list) = &mut self.0.lock()[number as usize] {
            list.push(answer);
        }
    }
}

/// One of a kernel's parcel numbers. Its holder keeps it until no message has a reply ticket that names it.
pub(crate) struct ParcelNumber {
    ports: Arc<Ports>,
    pub number: u32,
}

impl ParcelNumber {
    /// Takes a free number. Half of them are reserved for the first parcel of a call, so that a few long calls do not
    /// shut others out.
    pub fn take(ports: &Arc<Ports>, is_first: bool) -> Option<Self> {
        let mut lists = ports.parcels.0.lock();
        let kept = if is_first { 0 } else { lists.len() / 2 };
        let number = (0..lists.len()).filter(|&number| lists[number].is_none()).nth(kept)?;
        lists[number] = Some(Vec::new());
        Some(Self { ports: Arc::clone(ports), number: number as u32 })
    }

    pub fn late_answers<T>(&self, work: impl FnOnce(&mut Vec<LateAnswer>) -> T) -> T {
        work(self.ports.parcels.0.lock()[self.number as usize].get_or_insert_default())
    }
}

impl Drop for ParcelNumber {
    fn drop(&mut self) {
        if self.ports.is_in_own_process() {
            self.ports.parcels.0.lock()[self.number as usize] = None;
            // Any worker will do, to wake the calls that wait for a number.
            self.ports.wake(0);
        }
    }
}
