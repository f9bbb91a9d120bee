//! An actor for keyed kernels, which also sends to all the keys in a buffer.

use core::time::Duration;

use warpring_core::prelude::*;

#[data]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Visitor {
    pub total: u64,
    /// It depends on the order of the amounts too.
    pub trail: u64,
    /// An address that it has noted.
    pub friend: Addr<Visitor>,
}

impl Visitor {
    pub fn add(&mut self, amount: u64) {
        self.total += amount;
        self.trail = self.trail.wrapping_mul(31).wrapping_add(amount);
    }
}

/// Adds `amount`, does what `action` says, and replies with the total.
#[data]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Visit {
    pub amount: u32,
    pub action: u32,
    pub other: u64,
}

impl Visit {
    pub const STOP: u32 = 1;
    pub const FAULT: u32 = 2;
    pub const PANIC: u32 = 3;
    /// Sends the amount on to the key `other`, or forwards it.
    pub const SEND: u32 = 4;
    pub const FORWARD: u32 = 5;
    /// Sends the amount to its own address after `other` microseconds.
    pub const REMIND: u32 = 6;
    /// Replies with its key.
    pub const KEY: u32 = 7;
    /// Notes its own address, or sends the amount to the noted one.
    pub const NOTE: u32 = 8;
    pub const SEND_TO_FRIEND: u32 = 9;
    /// Spawns two actors, and has each do the same with `other` less 1, unless that is 0.
    pub const SPAWN: u32 = 10;
    /// Takes the amount from its total instead of adding it, and sends it to the key `other`. It faults if the total is less.
    pub const TRANSFER: u32 = 11;

    pub const fn of(amount: u32) -> Self {
        Self { amount, action: 0, other: 0 }
    }

    #[must_use]
    pub const fn then(self, action: u32, other: u64) -> Self {
        Self { action, other, ..self }
    }
}

impl Handler<Visit> for Visitor {
    type Reply = u64;

    fn handle(&mut self, visit: Visit, context: &mut Context<'_>) -> Result<u64, Fault> {
        match visit.action {
            Visit::TRANSFER => {
                self.total = self.total.checked_sub(visit.amount.into()).ok_or(Fault::new(8))?
            }
            _ => self.add(visit.amount.into()),
        }
        let (visitors, own) = (context.keyed_address::<Self, u64>(), context.address::<Self>());
        let plain = Visit::of(visit.amount);
        match visit.action {
            Visit::STOP => context.stop_self(),
            Visit::FAULT => return Err(Fault::new(7)),
            Visit::PANIC => panic!("as asked"),
            Visit::SEND | Visit::TRANSFER => context.send_by_key(visitors, visit.other, plain)?,
            Visit::FORWARD => return Ok(context.forward_by_key(visitors, visit.other, plain)?),
            Visit::REMIND => {
                _ = context.send_after(Duration::from_micros(visit.other), own, plain)?
            }
            Visit::KEY => return Ok(context.key()),
            Visit::NOTE => self.friend = own,
            Visit::SEND_TO_FRIEND => context.send(self.friend, plain)?,
            Visit::SPAWN if visit.other != 0 => {
                for _ in 0..2 {
                    let child = context.spawn(own, Self::default())?;
                    context.send(child, plain.then(Visit::SPAWN, visit.other - 1))?;
                }
            }
            _ => {}
        }
        Ok(self.total)
    }
}

/// The last message of an idle visitor.
#[data]
#[derive(Clone, Copy, Debug)]
pub struct Leave;

#[data]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Left {
    pub key: u64,
    pub total: u64,
}

impl Handler<Leave> for Visitor {
    type Reply = ();

    fn handle(&mut self, _: Leave, context: &mut Context<'_>) -> Result<(), Fault> {
        Ok(context.emit(Left { key: context.key(), total: self.total })?)
    }
}

/// Sends each of the first `count` keys in a buffer its position plus 1, and then does as `action`
/// says. `Visit::SEND` sends one more, and `Visit::NOTE` tries to write the buffer.
#[data]
#[derive(Clone, Copy, Debug)]
pub struct Invite {
    pub guests: Buffer<u64>,
    pub to: KeyedAddr<Visitor, u64>,
    pub count: u32,
    pub action: u32,
}

impl Handler<Invite> for Visitor {
    type Reply = ();
    const SENDS: u32 = 0;

    fn extra_sends(&self, invite: &Invite) -> u32 {
        invite.count
    }

    fn handle(&mut self, invite: Invite, context: &mut Context<'_>) -> Result<(), Fault> {
        self.add(1);
        for (amount, &guest) in (1..=invite.count).zip(context.read(invite.guests)?) {
            context.send_by_key(invite.to, guest, Visit::of(amount))?;
        }
        match invite.action {
            Visit::FAULT => Err(Fault::new(7)),
            Visit::PANIC => panic!("as asked"),
            Visit::SEND => Ok(context.send_by_key(invite.to, 0, Visit::of(0))?),
            Visit::NOTE => Ok(context.team().write(invite.guests).map(drop)?),
            _ => Ok(()),
        }
    }
}

/// A key with floats inside.
#[data]
#[derive(Clone, Copy, Debug)]
pub struct Spot {
    pub at: [f32; 2],
    pub height: Optional<f64>,
}

/// Sends 1 to a key of its own kernel.
#[data]
#[derive(Clone, Copy, Debug)]
pub struct Guide(pub Spot);

impl Handler<Guide> for Visitor {
    type Reply = ();

    fn handle(&mut self, Guide(to): Guide, context: &mut Context<'_>) -> Result<(), Fault> {
        Ok(context.send_by_key(context.keyed_address::<Self, Spot>(), to, Visit::of(1))?)
    }
}

actor!(Visitor: Visit, Leave, Invite, Guide; emits Left);
