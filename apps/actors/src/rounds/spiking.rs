//! A network of integrate-and-fire neurons, whose synapses each have a delay.

use warpring_core::prelude::*;
use warpring_core::rounds::{Fixed, Graph, Round, Rounds, Sum, Vertex};

/// For how many steps a neuron rests after a spike.
const REST: u64 = 50;

#[data]
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Neuron {
    pub potential: f64,
    /// The first step after its rest.
    pub ready_at: u64,
}

impl Neuron {
    /// Returns whether it spikes. A resting neuron's input is lost.
    #[inline(always)]
    pub fn step(&mut self, step: u64, input: f64) -> bool {
        let charged = self.potential + (-49.0 - self.potential) * 0.005 + input;
        self.potential =
            core::hint::select_unpredictable(step < self.ready_at, self.potential, charged);
        let spikes = self.potential > -50.0;
        if spikes {
            *self = Self { potential: -60.0, ready_at: step + REST };
        }
        spikes
    }
}

#[data]
#[derive(Clone, Copy, Debug, Default)]
pub struct Synapse {
    pub weight: Fixed,
    pub delay: u32,
}

/// Where spikes are recorded: a row of bits for each of the latest steps. The host empties it before it wraps round.
#[data]
#[derive(Clone, Copy, Debug)]
pub struct Raster {
    pub bits: Buffer<Sum<u64>>,
    pub steps: u64,
}

impl Rounds for Neuron {
    type Space = Graph;
    type View = ();
    type Push = Sum<Fixed>;
    type Total = ();
    type Settings = Raster;

    fn view(&self) {}

    #[inline(always)]
    fn round(&mut self, round: &mut Round<'_, Self>) -> Result<(), Fault> {
        if self.step(round.time(), round.pushed().0.to_f64()) {
            round.scatter();
            let (Raster { bits, steps }, index) = (*round.settings(), round.index() as usize);
            let row = (round.time() % steps) as usize * (round.slots() as usize).div_ceil(64);
            round.add_to(bits, row + index / 64, Sum(1 << (index % 64)))?;
        }
        Ok(())
    }
}

impl Vertex for Neuron {
    type Edge = Synapse;
    type Gathered = ();

    #[inline(always)]
    fn scatter(&self, synapse: &Synapse, (): &()) -> Option<Sum<Fixed>> {
        Some(Sum(synapse.weight))
    }

    #[inline(always)]
    fn delay(&self, synapse: &Synapse) -> u32 {
        synapse.delay
    }
}

actor!(Neuron; rounds);
