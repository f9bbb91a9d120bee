//! Plain programs for the models in simulated time.

extern crate std;

use core::cmp::Reverse;
use std::collections::BinaryHeap;
use std::vec;
use std::vec::Vec;

use warpring_core::rounds::{Fixed, random_number};

use super::Rows;
use crate::rounds::exponential;
use crate::rounds::phold::Process;
use crate::rounds::queues::{Line, Server};
use crate::rounds::spiking::{Neuron, Synapse};

/// Neurons, with a ring of their inputs for the steps to come.
#[derive(Debug)]
pub struct Network {
    pub neurons: Vec<Neuron>,
    synapses: Rows<(u32, Synapse)>,
    inputs: Vec<Vec<Fixed>>,
    step: u64,
}

impl Network {
    pub fn new(neurons: Vec<Neuron>, synapses: &[(u32, u32, Synapse)]) -> Self {
        let longest = synapses.iter().map(|(.., synapse)| synapse.delay).max().unwrap_or(1);
        let inputs = vec![vec![Fixed::ZERO; neurons.len()]; longest as usize + 1];
        let synapses = Rows::new(
            neurons.len(),
            synapses.iter().map(|&(source, target, it)| (source, (target, it))),
        );
        Self { neurons, synapses, inputs, step: 0 }
    }

    /// Returns the step and the neuron of each spike.
    pub fn run(&mut self, steps: u64) -> Vec<(u64, u32)> {
        let (mut spikes, rows) = (Vec::new(), self.inputs.len());
        for step in self.step..self.step + steps {
            let (first, row) = (spikes.len(), (step % rows as u64) as usize);
            for (index, (neuron, input)) in
                (0..).zip(self.neurons.iter_mut().zip(&mut self.inputs[row]))
            {
                if neuron.step(step, core::mem::take(input).to_f64()) {
                    spikes.push((step, index));
                }
            }
            for &(target, Synapse { weight, delay }) in
                spikes[first..].iter().flat_map(|spike| self.synapses.of(spike.1 as usize))
            {
                let later = row + delay as usize;
                let input = &mut self.inputs[if later < rows { later } else { later - rows }]
                    [target as usize];
                *input = *input + weight;
            }
        }
        self.step += steps;
        spikes
    }
}

/// PHOLD over one binary heap.
#[derive(Debug)]
pub struct Phold {
    pub processes: Vec<Process>,
    /// Each letter's time, sender and receiver.
    letters: BinaryHeap<Reverse<(u64, u32, u32)>>,
    seed: u64,
    lookahead: u64,
    mean: f64,
}

impl Phold {
    pub fn new(count: u32, seed: u64, lookahead: u64, mean: f64) -> Self {
        let mut model = Self {
            processes: vec![Process::default(); count as usize],
            letters: BinaryHeap::new(),
            seed,
            lookahead,
            mean,
        };
        model.letters = (0..count).map(|sender| model.letter(0, sender, 0)).collect();
        model
    }

    #[inline(always)]
    fn letter(&self, now: u64, sender: u32, calls: u64) -> Reverse<(u64, u32, u32)> {
        let [place, delay] = [0, 1].map(|draw| random_number(self.seed, calls, 0, sender, draw));
        let receiver = ((u128::from(place) * self.processes.len() as u128) >> 64) as u32;
        Reverse((now + self.lookahead + exponential(self.mean, delay), sender, receiver))
    }

    pub fn run_until(&mut self, end: u64) {
        while let Some(&Reverse((time, sender, receiver))) =
            self.letters.peek().filter(|first| first.0.0 < end)
        {
            let process = &mut self.processes[receiver as usize];
            process.receive(time, sender);
            let calls = process.letters;
            let next = self.letter(time, receiver, calls);
            self.letters.peek_mut().into_iter().for_each(|mut first| *first = next);
        }
    }
}

/// Takes each job through its whole line before the next, since none overtakes another.
pub fn queues(servers: &mut [Server], line: &Line, seed: u64) {
    let size = line.servers as usize;
    for (first, servers) in (0u32..).step_by(size).zip(servers.chunks_mut(size)) {
        let mut arrival = exponential(line.mean_gap, random_number(seed, 0, 0, first, 0));
        for job in 1.. {
            if arrival >= line.closes_at {
                break;
            }
            let serve = |now, (index, server): (u32, &mut Server)| {
                server.serve(line, [arrival, now], random_number(seed, job, 0, index, 0))
            };
            (first..).zip(&mut *servers).try_fold(arrival, serve);
            arrival = arrival
                .saturating_add(exponential(line.mean_gap, random_number(seed, job, 0, first, 1)));
        }
    }
}
