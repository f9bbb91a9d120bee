// bank-actors/src/lib.rs: stable Rust, no unsafe, no GPU vocabulary.
#![no_std]
use warpring_core::prelude::*;

#[data]                        // starts zeroed, unless given an initial state
pub struct Account { cents: u64 }

#[data]
pub struct Deposit(pub u64);

impl Handler<Deposit> for Account {
    type Reply = u64;

    fn handle(&mut self, deposit: Deposit, _: &mut Context<'_>) -> Result<u64, Fault> {
        self.cents = self.cents.checked_add(deposit.0).ok_or(Fault::new(1))?;
        Ok(self.cents)
    }
}

actor!(Account: Deposit);      // the messages that it accepts
program!(pub Bank: Account);   // the actor types in one PTX module
