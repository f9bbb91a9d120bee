//! A bank whose results show any message that is lost, repeated or overtaken. `v1.streams` has these types.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread::sleep;
use std::time::Duration;

use warpring::{Backend, Kernels, LaunchOptions, Program, Runtime, RuntimeBuilder};
use warpring_actors::monitor::Series;
use warpring_core::prelude::*;

pub fn mix(hash: u64, number: u64) -> u64 {
    (hash ^ number).wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(23)
}

#[data]
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Account {
    pub cents: i64,
    pub transfers: u64,
    /// A hash of the credits, in their order.
    pub credits: u64,
}

#[data]
#[derive(Clone, Copy)]
pub struct Transfer {
    pub to: u64,
    pub cents: u32,
    pub is_announced: bool,
}

#[data]
#[derive(Clone, Copy, PartialEq)]
pub struct Credit(pub u64);

#[data]
#[derive(Clone, Copy, PartialEq)]
pub enum Query {
    State,
    /// Forwards it to another key.
    StateOf(u64),
    Fail,
    Close,
    /// Sends to its own address, which leads nowhere in a partition.
    ByAddress,
}

#[data]
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Transferred {
    pub from: u64,
    pub number: u64,
}

impl Handler<Transfer> for Account {
    type Reply = ();

    fn handle(&mut self, transfer: Transfer, context: &mut Context<'_>) -> Result<(), Fault> {
        context.send_by_key(
            context.keyed_address::<Self, u64>(),
            transfer.to,
            Credit(transfer.cents.into()),
        )?;
        (self.cents, self.transfers) = (self.cents - i64::from(transfer.cents), self.transfers + 1);
        if transfer.is_announced {
            context.emit(Transferred { from: context.key(), number: self.transfers })?;
        }
        Ok(())
    }
}

impl Handler<Credit> for Account {
    type Reply = i64;

    #[inline(always)]
    fn handle(&mut self, Credit(cents): Credit, _: &mut Context<'_>) -> Result<i64, Fault> {
        (self.cents, self.credits) = (self.cents + cents as i64, mix(self.credits, cents));
        Ok(self.cents)
    }
}

impl Handler<Query> for Account {
    type Reply = Self;

    fn handle(&mut self, query: Query, context: &mut Context<'_>) -> Result<Self, Fault> {
        match query {
            Query::State => {}
            Query::StateOf(key) => {
                let accounts = KeyedAddr::<Self, u64>::partitioned("accounts");
                return Ok(context.forward_by_key(accounts, key, Query::State)?);
            }
            Query::Fail => return Err(Fault::new(7)),
            Query::Close => context.stop_self(),
            Query::ByAddress => context.send(context.address::<Self>(), Credit(1))?,
        }
        Ok(*self)
    }
}

actor!(Account: Transfer, Credit, Query; emits Transferred);

/// A large state, so that commits have several parts and snapshots come soon.
#[data]
pub struct Ballast([u64; 1000]);

impl Handler<Credit> for Ballast {
    type Reply = [u64; 2];

    fn handle(&mut self, Credit(more): Credit, _: &mut Context<'_>) -> Result<[u64; 2], Fault> {
        (self.0[0], self.0[999]) = (self.0[0] + more, self.0[999] + more);
        Ok([self.0[0], self.0[999]])
    }
}

actor!(Ballast: Credit);

/// An account whose handlers can go wrong.
#[data]
#[derive(Clone, Copy, Debug, Default)]
pub struct Purse(pub u64);

/// Each replies with the balance.
#[data]
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Order {
    Put(u64),
    /// Sends cents to another key, or fails if it has too few.
    Pay {
        to: u64,
        cents: u64,
    },
    Panic,
    Sleep {
        millis: u64,
    },
    /// Waits until this one of the `GATES` is open, and then adds 1.
    Wait(u8),
}

pub static GATES: [AtomicBool; 2] = [const { AtomicBool::new(false) }; 2];

impl Handler<Order> for Purse {
    type Reply = u64;

    fn handle(&mut self, order: Order, context: &mut Context<'_>) -> Result<u64, Fault> {
        match order {
            Order::Put(cents) => self.0 += cents,
            Order::Pay { to, cents } => {
                let left = self.0.checked_sub(cents).ok_or(Fault::new(1))?;
                context.send_by_key(context.keyed_address::<Self, u64>(), to, Order::Put(cents))?;
                self.0 = left;
            }
            // This leaves out the panic hook, which would print.
            Order::Panic => std::panic::resume_unwind(Box::new(())),
            Order::Sleep { millis } => sleep(Duration::from_millis(millis)),
            Order::Wait(gate) => {
                while !GATES[usize::from(gate)].load(Relaxed) {
                    sleep(Duration::from_millis(5));
                }
                self.0 += 1;
            }
        }
        Ok(self.0)
    }
}

actor!(Purse: Order);
program!(pub Bank: Account, Ballast, Purse, Series);

pub fn builder(program: Program) -> RuntimeBuilder {
    Runtime::builder(program).backend(Backend::Cpu).threads(1)
}

pub fn runtime_of(program: Program) -> Runtime {
    builder(program).build().unwrap()
}

pub fn runtime() -> Runtime {
    runtime_of(Program::cpu_only::<Bank>())
}

pub fn accounts() -> Kernels {
    Kernels::new().keyed::<Account, u64>("accounts", LaunchOptions::default())
}

pub fn kernels() -> Kernels {
    (accounts().keyed::<Ballast, u32>("ballast", LaunchOptions::default()))
        .keyed::<Purse, u64>("purses", LaunchOptions::default())
        .keyed::<Series, [u64; 2]>("series", LaunchOptions::default())
}
