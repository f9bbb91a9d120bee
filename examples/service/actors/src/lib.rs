//! One actor for each account.

#![no_std]

use warpring_core::prelude::*;

/// An account. It starts empty.
#[data]
#[derive(Debug)]
pub struct Account {
    cents: u64,
}

/// Adds cents. A `u32`, so that no realistic number of them overflows a balance.
#[data]
#[derive(Debug)]
pub struct Deposit(pub u32);

/// Takes cents out. The reply is the new balance.
#[data]
#[derive(Debug)]
pub struct Withdraw(pub u32);

/// Asks for the balance.
#[data]
#[derive(Debug)]
pub struct Balance;

/// The balance would not fit.
pub const OVERFLOW: Fault = Fault::new(1);
/// The account has less than was asked for.
pub const NO_FUNDS: Fault = Fault::new(2);

impl Handler<Deposit> for Account {
    type Reply = ();

    fn handle(&mut self, Deposit(cents): Deposit, _: &mut Context<'_>) -> Result<(), Fault> {
        self.cents = self.cents.checked_add(cents.into()).ok_or(OVERFLOW)?;
        Ok(())
    }
}

impl Handler<Withdraw> for Account {
    type Reply = u64;

    fn handle(&mut self, Withdraw(cents): Withdraw, _: &mut Context<'_>) -> Result<u64, Fault> {
        self.cents = self.cents.checked_sub(cents.into()).ok_or(NO_FUNDS)?;
        Ok(self.cents)
    }
}

impl Handler<Balance> for Account {
    type Reply = u64;

    fn handle(&mut self, _: Balance, _: &mut Context<'_>) -> Result<u64, Fault> {
        Ok(self.cents)
    }
}

actor!(Account: Deposit, Withdraw, Balance);
program!(pub Accounts: Account);
