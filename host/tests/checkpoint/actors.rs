//! The program of `v1.checkpoint`, which the fuzz target shares. Its types must never change.

use std::time::Duration;

use warpring::Program;
use warpring_core::prelude::*;

pub const PROGRAM: Program = Program::cpu_only::<Sample>();

/// Keeps digits in the order in which they came.
#[data(name = "sample.Digits", version = 3)]
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Digits {
    pub number: u64,
}

#[data]
#[derive(Clone, Copy)]
pub struct Append(pub u8);

#[data]
#[derive(PartialEq)]
pub struct Read;

#[data]
pub struct Fail;

impl Handler<Append> for Digits {
    type Reply = ();

    fn handle(&mut self, Append(digit): Append, _: &mut Context<'_>) -> Result<(), Fault> {
        self.number = self.number.wrapping_mul(10).wrapping_add(digit.into());
        Ok(())
    }
}

impl Handler<Read> for Digits {
    type Reply = u64;

    fn handle(&mut self, _: Read, _: &mut Context<'_>) -> Result<u64, Fault> {
        Ok(self.number)
    }
}

impl Handler<Fail> for Digits {
    type Reply = ();

    fn handle(&mut self, _: Fail, _: &mut Context<'_>) -> Result<(), Fault> {
        Err(Fault::new(1))
    }
}

/// Acts on the actors whose addresses it holds.
#[data]
#[derive(Clone, Copy)]
pub struct Clerk {
    pub charges: [Addr<Digits>; 2],
    pub timer: Timer,
    pub weight: f64,
}

/// Appends a digit to the first charge, and emits it.
#[data]
pub struct Pass(pub u8);

/// Stops the second charge, and sets a timer of an hour for the first.
#[data]
pub struct Arrange;

/// Asks for the state and the handler's time.
#[data]
pub struct Report;

#[data]
pub struct Status {
    pub clerk: Clerk,
    pub micros: u64,
}

#[data]
#[derive(Debug, PartialEq)]
pub struct Passed(pub u8);

impl Handler<Pass> for Clerk {
    type Reply = ();

    fn handle(&mut self, Pass(digit): Pass, context: &mut Context<'_>) -> Result<(), Fault> {
        context.send(self.charges[0], Append(digit))?;
        Ok(context.emit(Passed(digit))?)
    }
}

impl Handler<Arrange> for Clerk {
    type Reply = ();

    fn handle(&mut self, _: Arrange, context: &mut Context<'_>) -> Result<(), Fault> {
        context.stop(self.charges[1])?;
        self.timer = context.send_after(Duration::from_secs(3600), self.charges[0], Append(0))?;
        Ok(())
    }
}

impl Handler<Report> for Clerk {
    type Reply = Status;

    fn handle(&mut self, _: Report, context: &mut Context<'_>) -> Result<Status, Fault> {
        Ok(Status { clerk: *self, micros: context.now().physical })
    }
}

#[data]
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Pair(pub u16, pub u16);

/// Swaps the halves of each element of a buffer.
#[data]
pub struct Swapper;

#[data]
#[derive(PartialEq)]
pub struct Swap(pub Buffer<Pair>);

impl Handler<Swap> for Swapper {
    type Reply = ();

    fn handle(&mut self, Swap(pairs): Swap, context: &mut Context<'_>) -> Result<(), Fault> {
        context.team().write(pairs)?.for_each(|_, pair| *pair = Pair(pair.1, pair.0));
        Ok(())
    }
}

actor!(Swapper: Swap);
actor!(Digits: Append, Read, Fail);
actor!(Clerk: Pass, Arrange, Report; emits Passed);
program!(Sample: Digits, Clerk, Swapper);
