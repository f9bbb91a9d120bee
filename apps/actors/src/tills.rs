//! An actor as a small service would have it: several messages of different sizes, and an event.

use warpring_core::prelude::*;

/// Adds up amounts. A sum is the same in any order of arrival.
#[data]
#[derive(Clone, Copy, Debug, Default)]
pub struct Till {
    pub cents: u64,
}

/// Replies with the new sum.
#[data]
#[derive(Debug)]
pub struct Pay(pub u64);

/// Pays eight amounts. Replies with the sum after each.
#[data]
#[derive(Debug)]
pub struct Basket(pub [u64; 8]);

/// Sends an amount on to the kernel's first till.
#[data]
#[derive(Debug)]
pub struct Remit(pub u64);

/// Emits an amount.
#[data]
#[derive(Debug)]
pub struct Announce(pub u64);

impl Till {
    #[inline]
    pub fn add(&mut self, cents: u64) -> u64 {
        self.cents = self.cents.wrapping_add(cents);
        self.cents
    }
}

impl Handler<Pay> for Till {
    type Reply = u64;

    #[inline]
    fn handle(&mut self, Pay(cents): Pay, _: &mut Context<'_>) -> Result<u64, Fault> {
        Ok(self.add(cents))
    }
}

impl Handler<Basket> for Till {
    type Reply = [u64; 8];

    #[inline]
    fn handle(&mut self, Basket(amounts): Basket, _: &mut Context<'_>) -> Result<[u64; 8], Fault> {
        Ok(amounts.map(|cents| self.add(cents)))
    }
}

impl Handler<Remit> for Till {
    type Reply = ();

    #[inline]
    fn handle(&mut self, Remit(cents): Remit, context: &mut Context<'_>) -> Result<(), Fault> {
        Ok(context.send(context.address::<Self>().sibling(0), Pay(cents))?)
    }
}

impl Handler<Announce> for Till {
    type Reply = ();

    #[inline]
    fn handle(
        &mut self,
        Announce(cents): Announce,
        context: &mut Context<'_>,
    ) -> Result<(), Fault> {
        Ok(context.emit(cents)?)
    }
}

actor!(Till: Pay, Basket, Remit, Announce; emits u64);
