//! Both ends of a kernel's stream. It is a ring of 16-byte *units*, in *blocks* of 32. A unit is a message, or the
//! *header* of the messages that follow it. [`Unit`] describes the format.

use super::Ring;
use super::mailbox::{flag_of, write_frame};
use super::place::{AtomicWord, HostWord, Place, copy_words, element};
use crate::raw::arch::{self, LANES};
use crate::raw::{Flag, Frame, GatewayMap, GatewayState, ReplyTicket, Run, Unit};

/// A payload of more words than this is copied by the whole warp.
const SHORT: u32 = 8;

/// # Safety
///
/// The map's shared region is valid for `'a`.
#[inline(always)]
unsafe fn word<'a>(map: &GatewayMap, number: u32) -> HostWord<'a> {
    // SAFETY: the word is among the stream's.
    unsafe { HostWord::at(element(map.words, number % GatewayMap::WORDS, 8)) }
}

#[inline(always)]
fn unit_address(map: &GatewayMap, position: u64) -> u64 {
    element(map.units, position as u32 & map.unit_mask, size_of::<Unit>() as u32)
}

#[inline(always)]
fn payload_address(map: &GatewayMap, place: u32) -> u64 {
    element(map.payloads, place.min(map.payload_count - 1), map.route.message_size.max(8))
}

/// A stream gateway's end of the stream.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Gateway<'a> {
    pub map: &'a GatewayMap,
}

/// A mailbox slot that has been filled, and the flag that it is to get.
#[derive(Debug)]
pub(crate) struct Filled<'a>(pub(super) AtomicWord<'a>, pub(super) Flag);

impl Filled<'_> {
    /// Hands the slot to its worker. The caller fences between filling the slot and this call.
    #[inline(always)]
    pub fn set_flag(self) {
        self.0.store(self.1.0);
    }
}

impl<'a> Gateway<'a> {
    /// # Safety
    ///
    /// The map comes from `Plan::gateways`, and both regions are valid for `'a`. One warp serves it.
    /// The host writes a message's unit only once the worker has read its slot's last message.
    #[inline(always)]
    pub unsafe fn new(map: &'a GatewayMap) -> Self {
        Self { map }
    }

    #[inline(always)]
    pub fn word(self, number: u32) -> HostWord<'a> {
        // SAFETY: the shared region of a gateway's map is valid for `'a`.
        unsafe { word(self.map, number) }
    }

    /// A copy in device memory of how many units the host has published. One gateway polls the host and writes it for
    /// the others.
    #[inline(always)]
    pub fn relayed_head(self) -> AtomicWord<'a> {
        // SAFETY: the plan laid out two words at `relay`, and gateways reach them only as atomic words.
        unsafe { AtomicWord::at(self.map.relay) }
    }

    /// A copy in device memory of the host's count of changes to commands. The gateway that polls the host writes it.
    #[inline(always)]
    pub fn relayed_signals(self) -> AtomicWord<'a> {
        // SAFETY: this is the second of the two atomic words that the plan laid out at `relay`.
        unsafe { AtomicWord::at(self.map.relay + 8) }
    }

    /// What this gateway remembers between passes. One lane at a time may write it.
    #[inline(always)]
    pub fn state(self) -> Place<'a, GatewayState> {
        // SAFETY: the state is this warp's.
        unsafe { Place::at(self.map.state) }
    }

    /// A worker's command in the host's memory, and the copy that the worker polls.
    #[inline]
    pub fn command(self, worker: u32) -> (HostWord<'a>, AtomicWord<'a>) {
        let (map, worker) = (self.map, u64::from(worker.min(self.map.route.workers - 1)));
        // SAFETY: the worker is one of the kernel's.
        unsafe {
            let copy = AtomicWord::at(map.route.base + worker * map.route.part + map.command);
            (HostWord::at(map.commands + worker * map.shared_part), copy)
        }
    }

    /// The unit at a position, if that is before the head.
    ///
    /// # Safety
    ///
    /// This warp has acquired `head`. The position is in a block of this gateway's that it has not
    /// shown to the host as done.
    #[inline(always)]
    pub unsafe fn unit(self, position: u64, head: u64) -> Option<Unit> {
        // SAFETY: the acquired head shows that the unit is written. The host does not write it
        // again until this gateway's progress is past its block.
        (position < head).then(|| unsafe { Place::at(unit_address(self.map, position)) }.get())
    }

    /// Every lane calls this. Those that have a message copy it into its worker's mailbox.
    ///
    /// # Safety
    ///
    /// A message comes from `unit`, has not been copied before, and is no other lane's. `run` comes from the message's
    /// header. The gateway has not shown the message to the host as done.
    #[inline(always)]
    pub unsafe fn fill(self, message: Option<Unit>, run: Run) -> Option<Filled<'a>> {
        let (map, route) = (self.map, &self.map.route);
        let (mut from, mut to, mut words) = (0, 0, 0);
        let filled = message.map(|unit| {
            let ((worker, actor), number) = (route.locate(unit.actor), unit.number());
            let first = route.base + u64::from(worker) * route.part + map.mailbox;
            let (ticket, place) =
                if run.words == 0 { (ReplyTicket::NONE, 0) } else { unit.indirection() };
            let flag = Flag::new(run.tag.into(), ticket);
            // SAFETY: `locate` gives one of the kernel's workers, and the unit makes the slot this
            // lane's. A slot with no room for a message gets none.
            unsafe {
                let ring =
                    Ring::new(first, map.mailbox_mask, map.mailbox_slot_size, map.mailbox_mask);
                let slot = ring.slot(number);
                write_frame(
                    slot,
                    &Frame { actor, generation: run.generation, stamp: run.stamp, flag },
                );
                (from, to) = (payload_address(map, place), slot + size_of::<Frame>() as u64);
                words = run.words.min(route.message_size / 8);
                if run.words == 0 && route.message_size != 0 {
                    Place::at(to).set(unit.data);
                } else if words <= SHORT {
                    // All loads come first, so that they cross the bus together.
                    let read = |word| {
                        if word < words { Place::at(element(from, word, 8)).get() } else { 0u64 }
                    };
                    let values: [u64; SHORT as usize] =
                        core::array::from_fn(|word| read(word as u32));
                    (0..words)
                        .zip(values)
                        .for_each(|(word, value)| Place::at(element(to, word, 8)).set(value));
                }
                Filled(flag_of(slot), Flag(flag.0 | ring.lap(number)))
            }
        });
        let mut long = arch::ballot(words > SHORT);
        while long != 0 {
            let lane = long.trailing_zeros();
            let (from, to) = (arch::broadcast(from, lane), arch::broadcast(to, lane));
            for word in (arch::lane()..arch::shuffle(words, lane)).step_by(LANES as usize) {
                // SAFETY: the word is within that lane's payload and slot, and one lane has it.
                unsafe { copy_words(element(from, word, 8), element(to, word, 8), 8) };
            }
            long &= long - 1;
        }
        filled
    }
}

/// The host's end of the stream.
#[cfg(not(target_arch = "nvptx64"))]
#[derive(Clone, Copy, Debug)]
pub struct Stream<'a>(&'a GatewayMap);

#[cfg(not(target_arch = "nvptx64"))]
impl<'a> Stream<'a> {
    /// # Safety
    ///
    /// The map comes from `Plan::gateways`, and its shared region is valid for `'a`.
    #[inline]
    pub unsafe fn new(map: &'a GatewayMap) -> Self {
        Self(map)
    }

    fn word(self, number: u32) -> HostWord<'a> {
        // SAFETY: the shared region of a stream's map is valid for `'a`.
        unsafe { word(self.0, number) }
    }

    /// How many units have been published.
    pub fn head(self) -> u64 {
        self.word(GatewayMap::HEAD).load()
    }

    /// A position before which the gateways are done with every unit.
    pub fn tail(self) -> u64 {
        let progress =
            |number| arch::host_acquire!(self.word(GatewayMap::PROGRESS + number), "stream-room");
        (0..self.0.count)
            .map(|number| self.0.position(number, progress(number)))
            .fold(self.head(), u64::min)
    }

    /// # Safety
    ///
    /// The caller is the one writer, and the position is at or after the head, and less than the ring's length after
    /// the tail. A message's unit meets the requirements of `Gateway::new`, and its ticket those of `Worker::new`.
    #[inline(always)]
    pub unsafe fn write(self, position: u64, unit: Unit) {
        // SAFETY: no gateway reads the unit, since it is beyond the head and the gateways are done with the unit that
        // was there a lap ago.
        unsafe { Place::at(unit_address(self.0, position)) }.set(unit);
    }

    /// # Safety
    ///
    /// The caller is the one writer, and the gateways are done with the last unit that named `place`.
    ///
    /// # Panics
    ///
    /// If the parts are too long.
    #[inline(always)]
    pub unsafe fn write_payload(self, place: u32, [first, second]: [&[u8]; 2]) {
        let offset = first.len().next_multiple_of(8);
        assert!(offset + second.len() <= self.0.route.message_size as usize);
        let to = super::place::pointer::<u8>(payload_address(self.0, place));
        // SAFETY: no gateway or other writer is using this payload, and the assertion shows that both parts fit in it.
        unsafe {
            to.copy_from_nonoverlapping(first.as_ptr(), first.len());
            to.add(offset).copy_from_nonoverlapping(second.as_ptr(), second.len());
        }
    }

    /// Hands the units before `head` to the gateways.
    ///
    /// # Safety
    ///
    /// Those units have been written, and each block of them begins with a header.
    #[inline]
    pub unsafe fn publish(self, head: u64) {
        arch::host_fence!("stream-head");
        self.word(GatewayMap::HEAD).store(head);
    }

    /// Tells the gateways that some worker's command has changed. Only one of the host's threads may call this at a time.
    pub fn signal(self) {
        let signals = self.word(GatewayMap::SIGNALS);
        arch::host_fence!("stream-head");
        signals.store(signals.load() + 1);
    }
}
