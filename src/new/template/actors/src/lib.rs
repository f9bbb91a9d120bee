//! The actors. The same code runs on CPU threads and on the GPU.

#![no_std]

use warpring_core::prelude::*;

/// An actor's state. It starts as zeros.
#[data]
#[derive(Default)]
pub struct Account {
    cents: u64,
}

/// A message: adds this many cents. The reply is the new balance.
#[data]
pub struct Deposit(pub u64);

/// The balance would not fit.
pub const OVERFLOW: Fault = Fault::new(1);

impl Handler<Deposit> for Account {
    type Reply = u64;

    fn handle(&mut self, deposit: Deposit, _: &mut Context<'_>) -> Result<u64, Fault> {
        self.cents = self.cents.checked_add(deposit.0).ok_or(OVERFLOW)?;
        Ok(self.cents)
    }
}

// The messages that the actor accepts.
actor!(Account: Deposit);
// The actor types that go into one GPU module.
program!(pub Bank: Account);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn deposits_add_up_until_they_overflow() {
        let (mut account, mut context) = (Account::default(), Context::detached());
        assert_eq!(account.handle(Deposit(70), &mut context), Ok(70));
        assert_eq!(account.handle(Deposit(30), &mut context), Ok(100));
        let too_much = account.handle(Deposit(u64::MAX), &mut context);
        assert_eq!((too_much, account.cents), (Err(OVERFLOW), 100));
    }
}
