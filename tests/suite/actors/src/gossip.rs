//! An actor that passes rumours on at random, and checks the order and the clocks of what it gets.

use warpring_core::HlcTimestamp;
use warpring_core::prelude::*;

/// How many gossips there are, in two kernels of half as many. The host is the sender after them.
pub const GOSSIPS: usize = 12;

#[data]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Gossip {
    pub kernels: [Addr<Gossip>; 2],
    /// How many messages it has sent to each gossip, and got from each sender.
    pub sent: [u64; GOSSIPS],
    pub got: [u64; GOSSIPS + 1],
    pub faults: u64,
    /// How many messages came out of order, or with a timestamp that was.
    pub disorders: u64,
    pub latest: HlcTimestamp,
}

#[data]
#[derive(Clone, Copy, Debug)]
pub struct Rumour {
    pub from: u32,
    pub to: u32,
    /// How many the sender had sent to this gossip before.
    pub number: u64,
    /// Decides who hears it next, and whether it faults.
    pub seed: u32,
    pub depth: u32,
    /// The sending handler's timestamp.
    pub cause: HlcTimestamp,
}

impl Handler<Rumour> for Gossip {
    type Reply = ();

    fn handle(&mut self, rumour: Rumour, context: &mut Context<'_>) -> Result<(), Fault> {
        let time = |stamp: HlcTimestamp| (stamp.physical, stamp.logical);
        let (now, got) = (context.now(), &mut self.got[rumour.from as usize]);
        let causes = [rumour.cause, context.sent(), self.latest];
        let is_in_order =
            rumour.number == *got && causes.iter().all(|&cause| time(cause) < time(now));
        self.disorders += u64::from(!is_in_order);
        (*got, self.latest) = (*got + 1, now);

        let (mut seed, mut sent) = (rumour.seed, self.sent);
        let mut draw = |below: u32| {
            seed = seed.wrapping_mul(747_796_405).wrapping_add(2_891_336_453);
            (seed >> 16) % below
        };
        for _ in 0..draw(4) * rumour.depth.min(1) {
            let (from, to) = (rumour.to, draw(GOSSIPS as u32));
            let (number, seed, depth) = (sent[to as usize], draw(1 << 16), rumour.depth - 1);
            let address = self.kernels[to as usize % 2].sibling(to / 2);
            let result =
                context.send(address, Rumour { from, to, number, seed, depth, cause: now });
            sent[to as usize] += u64::from(result.is_ok());
        }
        if draw(10) == 0 {
            self.faults += 1;
            return Err(Fault::new(0));
        }
        self.sent = sent;
        Ok(())
    }
}

/// Tells a gossip where the others are, and replies with its state.
impl Handler<[Addr<Self>; 2]> for Gossip {
    type Reply = Self;

    fn handle(&mut self, kernels: [Addr<Self>; 2], _: &mut Context<'_>) -> Result<Self, Fault> {
        self.kernels = kernels;
        Ok(*self)
    }
}

actor!(Gossip: Rumour, [Addr<Gossip>; 2]);
