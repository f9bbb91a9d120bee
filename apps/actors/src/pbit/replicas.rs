//! The actor that holds 32 replicas of a model.

use warpring_core::prelude::*;

use super::gillespie::{self, Cell};
use super::graph::{Graph, Spins, View, WIDTH};
use super::maths::draw;
use super::screen::Screen;
use super::sketch::Sketch;
use super::sweep::{self, Acceptance, Sweep};

/// A step holds as many sweeps as visit about this many links, and at least one.
const STEP: usize = 1 << 17;

/// [`WIDTH`] independent replicas of a model, at one temperature.
#[data]
#[derive(Clone, Copy, Debug, Default)]
pub struct Replicas {
    memory: Attach,
    beta: f64,
    /// How many random streams have been used.
    streams: u64,
    /// 1 if the cells hold an unfinished unit of time, for the present spins, β and biases.
    is_midway: u64,
}

impl Replicas {
    /// The fault for a site that the model lacks, or an unknown [`Rule`].
    pub const OUT_OF_RANGE: Fault = Fault::new(1);

    #[inline(always)]
    fn next_key(&mut self) -> u64 {
        self.streams += 1;
        draw(self.memory.seed, self.streams)
    }
}

/// Gives the actor its buffers, and random spins at β = 0. Those of `graph` and `sketch` are
/// shared, and the actor must own the others.
#[data]
#[derive(Clone, Copy, Debug, Default)]
pub struct Attach {
    /// The couplings.
    pub graph: Graph,
    /// The same in 16 bits.
    pub sketch: Sketch,
    /// One for each site.
    pub biases: Buffer<f32>,
    /// One for each site, and as many more as the largest colour has.
    pub spins: Buffer<Spins>,
    /// [`WIDTH`] zeros.
    pub sums: Buffer<f64>,
    /// Room for partial energies: 32, or any multiple, keeps every lane busy.
    pub parts: Buffer<[f32; WIDTH]>,
    /// With the actor's index, this decides every random number.
    pub seed: u64,
}

impl Handler<Attach> for Replicas {
    type Reply = ();
    const TEAM: bool = true;

    #[inline(always)]
    fn handle(&mut self, attach: Attach, context: &mut Context<'_>) -> Result<(), Fault> {
        let seed = draw(draw(attach.seed, 0), context.index().into());
        *self = Self { memory: Attach { seed, ..attach }, ..Self::default() };
        sweep::scramble(&mut context.team().write(attach.spins)?, self.next_key());
        Ok(())
    }
}

/// Sets the inverse temperature.
#[data]
#[derive(Clone, Copy, Debug)]
pub struct SetBeta(pub f64);

impl Handler<SetBeta> for Replicas {
    type Reply = ();

    fn handle(&mut self, beta: SetBeta, _: &mut Context<'_>) -> Result<(), Fault> {
        (self.beta, self.is_midway) = (beta.0, 0);
        Ok(())
    }
}

/// Sets one site's bias.
#[data]
#[derive(Clone, Copy, Debug)]
pub struct SetBias {
    /// Which site.
    pub site: u32,
    /// Its bias from now on.
    pub bias: f32,
}

impl Handler<SetBias> for Replicas {
    type Reply = ();

    fn handle(&mut self, set: SetBias, context: &mut Context<'_>) -> Result<(), Fault> {
        let team = context.team();
        let mut biases = team.write(self.memory.biases)?;
        if set.site as usize >= biases.len() {
            return Err(Self::OUT_OF_RANGE);
        }
        biases.set(set.site as usize, set.bias);
        self.is_midway = 0;
        Ok(())
    }
}

/// How spins change.
#[data]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rule(u32);

impl Rule {
    /// A proposed flip is made with the probability `min(1, exp(−β·ΔE))`.
    pub const METROPOLIS: Self = Self(0);
    /// A spin becomes +1 with the probability `1 / (1 + exp(−2β·h))`.
    pub const GIBBS: Self = Self(1);
    /// The Gibbs rule in continuous time. A sweep is one unit of it.
    pub const GILLESPIE: Self = Self(2);
}

/// Sweeps, in steps between which other messages are handled. The reply comes after the last.
#[data]
#[derive(Clone, Copy, Debug)]
pub struct Run {
    /// How many sweeps.
    pub sweeps: u64,
    /// What to add to β before each.
    pub beta_step: f64,
    /// By which rule.
    pub rule: Rule,
    /// If not 0, each sweep adds to the sums that [`Collect`] takes: the energy before it, or for
    /// [`Rule::GILLESPIE`] the time-weighted mean during it.
    pub measures: u32,
    /// For [`Rule::GILLESPIE`] alone: [`WIDTH`] times one more than there are sites.
    pub cells: Buffer<Cell>,
}

impl Handler<Run> for Replicas {
    type Reply = ();
    const SENDS: u32 = 1;
    const TEAM: bool = true;

    #[inline(always)]
    fn handle(&mut self, mut run: Run, context: &mut Context<'_>) -> Result<(), Fault> {
        self.step(&mut run, context)?;
        if run.sweeps != 0 {
            context.forward(context.address::<Self>(), run)?;
        }
        Ok(())
    }
}

impl Replicas {
    /// Does one step's worth of `run`, and leaves the rest in it.
    #[inline(always)]
    fn step(&mut self, run: &mut Run, context: &mut Context<'_>) -> Result<(), Fault> {
        let team = context.team();
        let view = View::new(&team, &self.memory.graph, self.memory.biases)?;
        let (mut spins, mut sums) = (team.write(self.memory.spins)?, team.write(self.memory.sums)?);
        let mut parts = team.write(self.memory.parts)?;
        let (acceptance, mut cells) = match run.rule {
            Rule::METROPOLIS => (Acceptance::METROPOLIS, None),
            Rule::GIBBS => (Acceptance::GIBBS, None),
            Rule::GILLESPIE => (Acceptance::GIBBS, Some(team.write(run.cells)?)),
            _ => return Err(Self::OUT_OF_RANGE),
        };
        let count = view.sites.len();
        let cost = (view.links.len() + 32 * count + 256) * if cells.is_some() { 16 } else { 1 };
        for _ in 0..run.sweeps.min((STEP / cost).max(1) as u64) {
            let (key, resumes) = (self.next_key(), cells.is_some() && self.is_midway != 0);
            self.is_midway = 0;
            if !resumes {
                self.beta += run.beta_step;
            }
            let steepness = sweep::steepness(self.beta);
            if let Some(cells) = &mut cells
                && !gillespie::advance(&view, &spins, cells, resumes, steepness, key)
            {
                self.is_midway = 1;
                break;
            }
            if run.measures != 0 {
                sweep::survey(&view, &spins, &mut parts);
                let cells = cells.as_deref();
                sums.for_each(|replica, sum| {
                    let drift = cells.map_or(0.0, |cells| gillespie::drift(cells, count, replica));
                    *sum += sweep::energy(&parts, replica) + f64::from(drift);
                });
            }
            match &cells {
                Some(cells) => gillespie::finish(cells, count, &mut spins),
                None => {
                    let screen = Screen::new(&team, &self.memory.sketch, steepness)?;
                    Sweep { view, screen, acceptance, steepness, key }.run(&mut spins);
                }
            }
            run.sweeps -= 1;
        }
        Ok(())
    }
}

/// Asks for each replica's energy.
#[data]
#[derive(Clone, Copy, Debug)]
pub struct Energies;

impl Handler<Energies> for Replicas {
    type Reply = [f64; WIDTH];
    const TEAM: bool = true;

    #[inline(always)]
    fn handle(&mut self, _: Energies, context: &mut Context<'_>) -> Result<Self::Reply, Fault> {
        let team = context.team();
        let view = View::new(&team, &self.memory.graph, self.memory.biases)?;
        let mut parts = team.write(self.memory.parts)?;
        sweep::survey(&view, team.read(self.memory.spins)?, &mut parts);
        Ok(core::array::from_fn(|replica| sweep::energy(&parts, replica)))
    }
}

/// Takes each replica's sum of measured energies, and leaves 0.
#[data]
#[derive(Clone, Copy, Debug)]
pub struct Collect;

impl Handler<Collect> for Replicas {
    type Reply = [f64; WIDTH];

    fn handle(&mut self, _: Collect, context: &mut Context<'_>) -> Result<Self::Reply, Fault> {
        let team = context.team();
        let mut sums = team.write(self.memory.sums)?;
        let taken = *sums.first_chunk().ok_or(Self::OUT_OF_RANGE)?;
        sums.for_each(|_, sum| *sum = 0.0);
        Ok(taken)
    }
}

actor!(Replicas: Attach, SetBeta, SetBias, Run, Energies, Collect);
