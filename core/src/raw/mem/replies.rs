//! Reply cells. Each `ask` has its own, so one that is slow or dropped blocks no other.
//!
//! A reply ticket is the right to write one cell once. Its holder writes the reply, passes a fence that reaches the
//! host, and sets the flag. The host polls the flag. A parcel's cells need no such fence, since they are read only once
//! the worker's status shows that it has taken their messages.

use core::marker::PhantomData;
use core::mem::offset_of;

use super::Worker;
use super::place::{AtomicWord, HostWord, Payload, Place, element, pointer};
use crate::raw::arch::host_acquire;
use crate::raw::{Parcel, Reply, ReplyTicket, Stamp, Verdict, WorkerMap};

/// Parcels need the router, which only a GPU and the model tests have.
const HAS_PARCELS: bool = cfg!(any(target_arch = "nvptx64", test));

#[derive(Clone, Copy, Debug)]
pub struct Cells<'a> {
    first: u64,
    size: u32,
    memory: PhantomData<&'a ()>,
}

/// One reply cell, with the ticket that allows its holder to write the reply.
#[derive(Debug)]
pub struct Cell<'a> {
    address: u64,
    room: u32,
    ticket: ReplyTicket,
    memory: PhantomData<&'a ()>,
}

impl<'a> Cells<'a> {
    /// # Safety
    ///
    /// The map's shared region is valid for `'a`.
    #[inline(always)]
    pub(super) unsafe fn new(map: &WorkerMap) -> Self {
        Self { first: map.cells, size: map.cell_size, memory: PhantomData }
    }

    /// # Safety
    ///
    /// `ticket` is an `ask`'s, for one of these cells. Either it came with a message that is in the
    /// caller's hands, or the caller is the host, which writes only through `answer_with`.
    #[inline(always)]
    pub unsafe fn cell(self, ticket: ReplyTicket) -> Cell<'a> {
        let (address, room) = (element(self.first, ticket.cell(), self.size), self.size);
        Cell {
            address,
            room: room.wrapping_sub(size_of::<Reply>() as u32),
            ticket,
            memory: PhantomData,
        }
    }
}

impl<'a> Worker<'a> {
    /// The cell for the reply to one of this worker's messages: in the shared region, or on a GPU perhaps in a parcel.
    ///
    /// # Safety
    ///
    /// The ticket is this worker's own, and came with a message that is in the caller's hands.
    #[inline(always)]
    pub(crate) unsafe fn cell(self, ticket: ReplyTicket) -> Cell<'a> {
        // SAFETY: the ticket is the caller's. The router has stored the address of its parcel's cells, atomically, before
        // it set the message's flag.
        unsafe {
            let mut cell = self.shared().cells().cell(ticket);
            if let Some((parcel, item)) = ticket.in_parcel().filter(|_| HAS_PARCELS) {
                let table = self.map.doors + u64::from(Parcel::TABLE);
                let cells = AtomicWord::at(element(table, parcel, 8)).load();
                cell.address = element(cells, item, self.map.cell_size);
            }
            cell
        }
    }
}

impl<'a> Cell<'a> {
    #[inline(always)]
    fn flag(&self) -> HostWord<'a> {
        // SAFETY: the cell exists, and its flag is only accessed atomically.
        unsafe { HostWord::at(self.address + offset_of!(Reply, flag) as u64) }
    }

    #[inline(always)]
    fn stamp(&self) -> Place<'a, Stamp> {
        // SAFETY: the ticket gives the cell to one side at a time.
        unsafe { Place::at(self.address + offset_of!(Reply, stamp) as u64) }
    }

    #[inline(always)]
    pub(crate) fn payload(&self) -> Payload<'a> {
        // SAFETY: `room` bytes follow the cell's `Reply`, and the ticket gives the cell to one side at a time.
        unsafe { Payload::at(self.address + size_of::<Reply>() as u64, self.room) }
    }

    #[inline(always)]
    pub(crate) fn set_stamp(&self, stamp: Stamp) {
        self.stamp().set(stamp);
    }

    /// Gives the cell back to the host. Unless it is a parcel's, a host fence comes between the other writes and this.
    #[inline(always)]
    pub(crate) fn complete(self, verdict: Verdict) {
        self.flag().store(self.ticket.flag(verdict));
    }

    /// Lets the host fill the cell itself, with a reply that came another way, such as in a report or on a reply line.
    /// The reply is truncated to fit.
    ///
    /// # Safety
    ///
    /// No worker writes this reply, and no other thread does.
    #[cfg(not(target_arch = "nvptx64"))]
    pub unsafe fn answer_with(self, verdict: Verdict, stamp: Stamp, reply: &[u8]) {
        let length = reply.len().min(self.room as usize);
        // SAFETY: the cell is the holder's, and has that much room.
        unsafe { self.payload().as_ptr().copy_from_nonoverlapping(reply.as_ptr(), length) };
        self.set_stamp(stamp);
        crate::raw::arch::host_fence!("reply");
        self.complete(verdict);
    }

    /// The verdict, timestamp and bytes of the reply, once it is there. They stay until the host gives
    /// out the cell's next ticket.
    #[inline]
    pub fn answer(&self) -> Option<(Verdict, Stamp, &'a [u8])> {
        // Pairs with the fence before `complete`.
        let verdict = self.ticket.answer(host_acquire!(self.flag(), "take-reply"))?;
        let start = pointer(self.address + size_of::<Reply>() as u64);
        // SAFETY: the flag says that the writer is done. The region began as zeros.
        let bytes = unsafe { core::slice::from_raw_parts(start, self.room as usize) };
        Some((verdict, self.stamp().get(), bytes))
    }
}
