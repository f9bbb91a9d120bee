//! An actor that can be made to use every byte that the runtime keeps for it.

use warpring_core::prelude::*;

#[data]
#[derive(Clone, Copy, Default)]
pub struct Cell {
    pub messages: u64,
    pub sum: u64,
}

/// Adds to the sum, and replies with it.
#[data]
pub struct Add(pub u64);

#[data]
pub struct Fail;

#[data]
pub struct Quit;

#[data]
pub struct Spawn;

impl Handler<Add> for Cell {
    type Reply = u64;
    const SENDS: u32 = 0;

    fn handle(&mut self, Add(value): Add, _: &mut Context<'_>) -> Result<u64, Fault> {
        self.messages += 1;
        self.sum += value;
        Ok(self.sum)
    }
}

impl Handler<Fail> for Cell {
    type Reply = ();
    const SENDS: u32 = 0;

    fn handle(&mut self, _: Fail, _: &mut Context<'_>) -> Result<(), Fault> {
        Err(Fault::new(1))
    }
}

impl Handler<Quit> for Cell {
    type Reply = ();
    const SENDS: u32 = 0;

    fn handle(&mut self, _: Quit, context: &mut Context<'_>) -> Result<(), Fault> {
        context.stop_self();
        Ok(())
    }
}

impl Handler<Spawn> for Cell {
    type Reply = ();
    const SENDS: u32 = 1;

    fn handle(&mut self, _: Spawn, context: &mut Context<'_>) -> Result<(), Fault> {
        context.spawn(context.address(), *self)?;
        Ok(())
    }
}

actor!(Cell: Add, Fail, Quit, Spawn);
