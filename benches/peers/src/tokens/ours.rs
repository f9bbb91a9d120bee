//! Warpring's side, with the default settings.

use std::mem;
use std::time::{Duration, Instant};

use warpring::{Backend, LaunchOptions, Program, Runtime, block_on};
use warpring_core::prelude::*;

use super::route::{Route, Token};
use crate::contest::Sampler;

#[data]
struct Node {
    visits: u32,
}

#[data]
struct RingToken(Token);

#[data]
struct RandomToken(Token);

/// Replies with the visits since the last report.
#[data]
struct Report;

impl Handler<RingToken> for Node {
    type Reply = ();

    fn handle(&mut self, token: RingToken, context: &mut Context<'_>) -> Result<(), Fault> {
        self.visits += 1;
        if let Some((next, token)) = Route::Ring.hop(context.index(), token.0) {
            context.send(context.address::<Self>().sibling(next), RingToken(token))?;
        }
        Ok(())
    }
}

impl Handler<RandomToken> for Node {
    type Reply = ();

    fn handle(&mut self, token: RandomToken, context: &mut Context<'_>) -> Result<(), Fault> {
        self.visits += 1;
        if let Some((next, token)) = Route::Random.hop(context.index(), token.0) {
            context.send(context.address::<Self>().sibling(next), RandomToken(token))?;
        }
        Ok(())
    }
}

impl Handler<Report> for Node {
    type Reply = u32;

    fn handle(&mut self, _: Report, _: &mut Context<'_>) -> Result<u32, Fault> {
        Ok(mem::take(&mut self.visits))
    }
}

actor!(Node: RingToken, RandomToken, Report);
program!(Passing: Node);

pub fn sampler(route: Route) -> Sampler {
    let runtime =
        Runtime::builder(Program::cpu_only::<Passing>()).backend(Backend::Cpu).build().unwrap();
    let launch = runtime.launch_actors::<Node>("nodes", route.actors(), LaunchOptions::default());
    let nodes = block_on(launch).unwrap();
    route.checked(move || {
        block_on(async {
            let (starts, start) = (route.starts(), Instant::now());
            match route {
                Route::Ring => {
                    nodes.tell_all(starts.map(|(to, it)| (to, RingToken(it)))).await.unwrap()
                }
                Route::Random => {
                    nodes.tell_all(starts.map(|(to, it)| (to, RandomToken(it)))).await.unwrap()
                }
            }
            runtime.quiescence(Duration::from_secs(30)).await.unwrap();
            let time = start.elapsed();

            let (reports, mut visits) = ((0..route.actors()).map(|to| (to, Report)), Vec::new());
            nodes.ask_all(reports, |reply| visits.push(reply.unwrap())).await.unwrap();
            (time, visits)
        })
    })
}
