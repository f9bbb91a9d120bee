//! An actor that reads its kernel's settings, and has a team while there are few messages.

use warpring_core::math;
use warpring_core::nn::Network;
use warpring_core::prelude::*;

#[data]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Judge {
    /// How many messages it has handled.
    pub calls: u32,
}

#[data]
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Rules {
    pub network: Network,
    /// Each element of these two is the number of the rules' edition.
    pub table: Buffer<u32>,
    pub edition: [u32; 32],
}

/// Replies with the edition. It is a fault if the rules are a mix of two.
#[data]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Edition;

impl Handler<Edition> for Judge {
    type Reply = u32;

    fn handle(&mut self, _: Edition, context: &mut Context<'_>) -> Result<u32, Fault> {
        let Rules { table, edition, .. } = context.settings();
        let is_whole = context.read(*table)?.iter().chain(edition).all(|&it| it == edition[0]);
        if is_whole { Ok(edition[0]) } else { Err(Fault::new(1)) }
    }
}

/// Reads the settings as a type that they do not have.
#[data]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Misread;

impl Handler<Misread> for Judge {
    type Reply = u64;

    fn handle(&mut self, _: Misread, context: &mut Context<'_>) -> Result<u64, Fault> {
        Ok(*context.settings())
    }
}

/// The inputs of the network, which has three outputs.
#[data]
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Evaluate(pub [f32; 5]);

impl Handler<Evaluate> for Judge {
    type Reply = [f32; 3];
    const TEAM_WHEN_FEW: bool = true;

    #[inline(always)]
    fn handle(&mut self, inputs: Evaluate, context: &mut Context<'_>) -> Result<[f32; 3], Fault> {
        self.calls += 1;
        Ok(context.settings::<Rules>().network.run(&context.team(), &inputs.0)?)
    }
}

/// Replies with `factor * index - 1` for each index, fused. It panics at the index `panics_at`.
#[data]
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Tabulate {
    pub factor: f64,
    pub panics_at: u64,
}

impl Handler<Tabulate> for Judge {
    type Reply = [f64; 35];
    const TEAM_WHEN_FEW: bool = true;

    fn handle(&mut self, order: Tabulate, context: &mut Context<'_>) -> Result<[f64; 35], Fault> {
        let table = context.team().array(|index| {
            assert!(index as u64 != order.panics_at, "as asked");
            math::fma(order.factor, index as f64, -1.0)
        });
        self.calls += 1;
        Ok(table)
    }
}

actor!(Judge: Edition, Misread, Evaluate, Tabulate; settings Rules);
