//! An actor that records what it was sent, and can be made to fail or dawdle.

use core::hint::black_box;

use warpring_core::HlcTimestamp;
use warpring_core::prelude::*;

#[data]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Counter {
    pub total: u64,
    /// A hash of the values in their order.
    pub trail: u64,
    /// The next number that each of four senders should send.
    pub expected: [u32; 4],
}

impl Counter {
    pub fn add(&mut self, value: u64) -> u64 {
        self.total = self.total.wrapping_add(value);
        self.trail = (self.trail ^ value).wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(23);
        self.total
    }
}

/// Replies with the new total.
#[data]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Add(pub u64);

impl Handler<Add> for Counter {
    type Reply = u64;

    fn handle(&mut self, Add(value): Add, _: &mut Context<'_>) -> Result<u64, Fault> {
        Ok(self.add(value))
    }
}

#[data]
pub struct Get;

impl Handler<Get> for Counter {
    type Reply = Self;

    fn handle(&mut self, _: Get, _: &mut Context<'_>) -> Result<Self, Fault> {
        Ok(*self)
    }
}

/// Faults unless it is the sender's next.
#[data]
pub struct Numbered {
    pub sender: u32,
    pub number: u32,
}

impl Handler<Numbered> for Counter {
    type Reply = ();

    fn handle(&mut self, message: Numbered, _: &mut Context<'_>) -> Result<(), Fault> {
        let expected = &mut self.expected[message.sender as usize];
        if message.number != *expected {
            return Err(Fault::new(*expected));
        }
        *expected += 1;
        Ok(())
    }
}

/// Adds 1, after failing in the given way.
#[data]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Act(pub u32);

impl Act {
    pub const WELL: Self = Self(0);
    /// Returns fault 7.
    pub const FAULT: Self = Self(1);
    /// Indexes out of bounds.
    pub const PANIC: Self = Self(9);
    /// Overflows, which panics if the build checks for that.
    pub const OVERFLOW: Self = Self(2);
    /// Never returns.
    pub const HANG: Self = Self(3);

    /// Spins for 2 to the `power` turns.
    pub const fn dawdle(power: u8) -> Self {
        Self(256 + power as u32)
    }
}

impl Handler<Act> for Counter {
    type Reply = u64;

    fn handle(&mut self, act: Act, _: &mut Context<'_>) -> Result<u64, Fault> {
        match act {
            Act::FAULT => return Err(Fault::new(7)),
            Act::OVERFLOW => _ = black_box(black_box(u32::MAX) + act.0),
            Act::HANG => while black_box(true) {},
            Act(code @ 256..) => (0..1u64 << (code - 256)).for_each(|turn| _ = black_box(turn)),
            Act(position) => _ = black_box(self.expected[position as usize]),
        }
        Ok(self.add(1))
    }
}

#[data]
pub struct Introduce;

#[data]
#[derive(Clone, Copy, Debug)]
pub struct Introduction {
    pub index: u64,
    pub sent: HlcTimestamp,
    pub now: HlcTimestamp,
}

impl Handler<Introduce> for Counter {
    type Reply = Introduction;

    fn handle(&mut self, _: Introduce, context: &mut Context<'_>) -> Result<Introduction, Fault> {
        Ok(Introduction { index: context.index().into(), sent: context.sent(), now: context.now() })
    }
}

actor!(Counter: Add, Get, Numbered, Act, Introduce);
