//! Both ends of a worker's express lines. [`Express`] describes their format.

use core::marker::PhantomData;
use core::mem::offset_of;
use core::num::NonZeroU64;

use super::place::{Payload, Place, element};
use super::{Message, SharedPart};
use crate::raw::arch::{self, ALL_LANES, LANES};
use crate::raw::{Answer, Ask, Express, Flag, Frame, Platform, Stamp, Verdict, Word};

/// An executor's own bytes, in which its lanes put a line's data together.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Scratch<'a>(NonZeroU64, PhantomData<&'a ()>);

/// Calls `each` for this lane's share of a line's words.
#[inline(always)]
fn for_own_words(mut each: impl FnMut(u32)) {
    if LANES >= Express::WORDS {
        // Spare lanes repeat the words of other lanes. That is harmless, and saves a branch.
        each(arch::lane() % Express::WORDS);
    } else {
        (arch::lane()..Express::WORDS).step_by(LANES as usize).for_each(each);
    }
}

impl<'a> Scratch<'a> {
    #[inline(always)]
    pub fn of(platform: &'a impl Platform) -> Option<Self> {
        platform
            .express_scratch()
            .and_then(NonZeroU64::new)
            .map(|address| Self(address, PhantomData))
    }

    /// Every lane calls this. It gives the `ask` on the line, if that is message `number`.
    #[inline(always)]
    pub fn poll(self, shared: SharedPart<'_>, number: u32) -> Option<Message<'a>> {
        let mut is_whole = true;
        for_own_words(|word| {
            let value = shared.word_after(Word::EXPRESS_ASK, word).load();
            is_whole &= Express::is_for(value, number);
            if arch::lane() < Express::WORDS {
                // SAFETY: the scratch is this executor's, and one lane has each word.
                unsafe { Place::at(element(self.0.get(), word, 4)) }.set(value as u32);
            }
        });
        if arch::ballot(is_whole) != ALL_LANES {
            return None;
        }
        arch::sync();
        // SAFETY: the scratch now holds an `Ask`, which begins as a slot does. The host never sets
        // the bit for a forwarded ticket.
        unsafe {
            let flag: Flag = Place::at(self.0.get() + offset_of!(Frame, flag) as u64).get();
            Some(Message::at(self.0.get(), flag))
        }
    }

    #[inline(always)]
    fn answer(self, offset: usize) -> u64 {
        self.0.get() + (size_of::<Ask>() + offset) as u64
    }

    /// Where the leader's handler writes its reply.
    #[inline(always)]
    pub fn reply(self) -> Payload<'a> {
        // SAFETY: the scratch ends with an `Answer`.
        unsafe { Payload::at(self.answer(offset_of!(Answer, reply)), Express::MAX_SIZE as u32) }
    }

    /// Every lane calls this, to send the reply to message `number` with the leader's arguments.
    #[inline(always)]
    pub fn send(self, shared: SharedPart<'_>, number: u32, head: (Verdict, Stamp, u64)) {
        if arch::is_leader() {
            let (verdict, stamp, count) = head;
            // SAFETY: these are the first three fields of the `Answer`.
            unsafe { Place::at(self.answer(0)) }.set([verdict.0, stamp.0, count]);
        }
        arch::sync();
        if arch::lane() < Express::WORDS {
            for_own_words(|word| {
                // SAFETY: the word is in the `Answer`, which nobody writes now.
                let data = unsafe { Place::at(element(self.answer(0), word, 4)) }.get();
                shared.word_after(Word::EXPRESS_REPLY, word).store(Express::word(number, data));
            });
        }
    }
}

/// A reply that came back on the express line.
#[cfg(not(target_arch = "nvptx64"))]
#[derive(Clone, Copy, Debug)]
pub struct ExpressReply {
    pub verdict: Verdict,
    pub stamp: Stamp,
    /// The worker's count of messages with this outcome, this one included.
    pub count: u64,
    pub bytes: [u8; Express::MAX_SIZE],
}

#[cfg(not(target_arch = "nvptx64"))]
impl SharedPart<'_> {
    /// Puts message `number` of the mailbox on the line. The last one's reply must have been taken.
    ///
    /// # Safety
    ///
    /// The same message goes to the mailbox, under that number.
    ///
    /// # Panics
    ///
    /// If the message is too long.
    #[inline]
    pub unsafe fn offer(self, number: u32, frame: Frame, parts: [&[u8]; 2]) {
        let mut ask = Ask {
            frame: Frame { flag: frame.flag.offered(true), ..frame },
            message: [0; _],
            reserved: 0,
        };
        let (first, second) = ask.message.split_at_mut(parts[0].len().next_multiple_of(8));
        first.split_at_mut(parts[0].len()).0.copy_from_slice(parts[0]);
        second.split_at_mut(parts[1].len()).0.copy_from_slice(parts[1]);
        let data: [u32; Express::WORDS as usize] = zerocopy::transmute!(ask);
        for (word, data) in (0..).zip(data) {
            self.word_after(Word::EXPRESS_ASK, word).store(Express::word(number, data));
        }
    }

    /// Empties both lines once the reply has been taken, so that their sequence number is not taken
    /// for a new one when numbers wrap.
    pub fn clear_express(self) {
        (0..2 * Express::WORDS).for_each(|word| self.word_after(Word::EXPRESS_ASK, word).store(0));
    }

    /// The reply to message `number`, if all of it has come.
    #[inline]
    pub fn express_reply(self, number: u32) -> Option<ExpressReply> {
        let mut data = [0; Express::WORDS as usize];
        for (word, data) in (0..).zip(&mut data) {
            let value = self.word_after(Word::EXPRESS_REPLY, word).load();
            *data = Express::is_for(value, number).then_some(value as u32)?;
        }
        let Answer { verdict, stamp, count, reply, .. } = zerocopy::transmute!(data);
        Some(ExpressReply { verdict, stamp, count, bytes: reply })
    }
}
