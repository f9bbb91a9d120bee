//! What version 3 adds: keys and growth. Version 4: rounds. And version 5: poisoned keys. The types here must never change.

use std::time::Duration;

use warpring::{
    AskError, Checkpoint, Error, LaunchOptions, Program, RoundOptions, Runtime, block_on,
};
use warpring_core::prelude::*;
use warpring_core::rounds::{Graph, Min, Round, Rounds, Sum, Vertex};

use crate::actors::{Append, Read};
use crate::{runtime, saved};

pub const PROGRAM: Program = Program::cpu_only::<Later>();

#[data]
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Book {
    number: u64,
}

#[data]
pub struct Locate;

impl Handler<Append> for Book {
    type Reply = ();

    fn handle(&mut self, Append(digit): Append, _: &mut Context<'_>) -> Result<(), Fault> {
        self.number = self.number.wrapping_mul(10).wrapping_add(digit.into());
        Ok(())
    }
}

impl Handler<Read> for Book {
    type Reply = u64;

    fn handle(&mut self, _: Read, _: &mut Context<'_>) -> Result<u64, Fault> {
        Ok(self.number)
    }
}

impl Handler<Locate> for Book {
    type Reply = Addr<Self>;

    fn handle(&mut self, _: Locate, context: &mut Context<'_>) -> Result<Addr<Self>, Fault> {
        Ok(context.address())
    }
}

#[data]
pub struct Tear;

impl Handler<Tear> for Book {
    type Reply = ();

    fn handle(&mut self, _: Tear, _: &mut Context<'_>) -> Result<(), Fault> {
        panic!("as asked")
    }
}

actor!(Book: Append, Read, Locate, Tear);

/// Finds its distance from the first town.
#[data]
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Town {
    distance: u32,
    /// It copies this from the settings, once it is reached.
    registry: Optional<Addr<Book>>,
}

impl Rounds for Town {
    type Space = Graph;
    type View = ();
    type Push = Min<u32>;
    type Total = Sum<u32>;
    type Settings = Addr<Book>;

    fn view(&self) {}

    fn round(&mut self, round: &mut Round<'_, Self>) -> Result<(), Fault> {
        let offered = if round.index() == 0 { 0 } else { round.pushed().0 };
        if offered < self.distance {
            *self = Self { distance: offered, registry: Some(*round.settings()).into() };
            round.add(Sum(round.last_total().0 + 1));
            round.scatter();
        }
        round.sleep();
        Ok(())
    }
}

impl Vertex for Town {
    type Edge = u32;
    type Gathered = ();

    fn scatter(&self, length: &u32, _: &()) -> Option<Min<u32>> {
        Some(Min(self.distance.saturating_add(*length)))
    }
}

/// Appends a digit to the registry.
#[data]
pub struct Report;

impl Handler<Report> for Town {
    type Reply = ();

    fn handle(&mut self, _: Report, context: &mut Context<'_>) -> Result<(), Fault> {
        let registry = Option::from(self.registry).ok_or(Fault::new(1))?;
        Ok(context.send::<Book, _>(registry, Append(9))?)
    }
}

actor!(Town: Report; rounds);
program!(Later: Book, Town);

async fn fill(runtime: &Runtime, version: u32) -> Result<Vec<u8>, Error> {
    let options = LaunchOptions::default().expire_after(Duration::from_secs(3600), Append(0));
    let states = (1..6).map(|key: u16| (key, Book { number: key.into() }));
    let keyed = runtime.launch_keyed_from("keyed", states, options.mailbox(8)).await?;
    let registry = keyed.key(3).ask(Locate).await?;
    if version >= 5 {
        keyed.key(5).ask(Tear).await.unwrap_err();
    }
    keyed.deactivate().await?;
    keyed.tell_all([(2, Append(7)), (600, Append(8))]).await?;

    let options = LaunchOptions::default().mailbox(1).grow();
    let growing = runtime.launch_from("growing", [Book { number: 4 }], options).await?;
    growing.spawn(Book { number: 5 }).await?;
    if version == 3 {
        return Ok(saved(runtime, &[]));
    }
    let options = RoundOptions::graph([(0, 1, 10), (1, 2, 20), (2, 3, 30)]).settings(registry);
    let towns = [Town { distance: u32::MAX, registry: Optional::None }; 4];
    let towns = runtime.launch_rounds("towns", towns, options.seed(7)).await?;
    towns.run(2).await?;
    Ok(saved(runtime, &[]))
}

async fn check(bytes: &[u8], version: u32) -> Result<(), Error> {
    let runtime = runtime(PROGRAM);
    runtime.restore(Checkpoint::from_bytes(bytes, PROGRAM).unwrap()).await?;
    let keyed = runtime.keyed_kernel::<Book, u16>("keyed")?;
    keyed.activate().await?;
    for (key, number) in [(1, 1), (2, 27), (3, 3), (600, 8), (601, 0)] {
        assert_eq!(keyed.key(key).ask(Read).await?, number);
    }
    let growing = runtime.kernel::<Book>("growing")?;
    let mut actors = growing.stream_states().await?;
    for number in [4, 5] {
        assert_eq!(actors.next().await.unwrap()?.1, Book { number });
    }
    if version >= 4 {
        let towns = runtime.round_kernel::<Town>("towns")?;
        assert_eq!(towns.last_round()?.rounds, 2);
        let last = towns.run(u64::MAX).await?;
        assert_eq!((last.rounds, last.total), (4, Sum(4)));
        let distances = towns.states().await?.into_iter().map(|town| town.distance);
        assert_eq!(Vec::from_iter(distances), [0, 10, 30, 60]);
        // One has the address from its stored state, and one from the stored settings.
        towns.tell_all([(0, Report), (3, Report)]).await?;
        runtime.quiescence_without_loss(Duration::MAX).await?;
        assert_eq!(keyed.key(3).ask(Read).await?, 399);
    }
    // A kernel from before version 5 is poisoned by a panic too.
    let torn = if version >= 5 { Error::Poisoned } else { Error::Panicked };
    assert_eq!(keyed.key(5).ask(Tear).await.map_err(Error::from), Err(torn));
    assert!(matches!(keyed.key(5).ask(Read).await, Err(AskError::Poisoned)));
    assert_eq!(keyed.poisoned().await?, [(5, Book { number: 5 })]);
    runtime.shutdown().await
}

#[test]
fn a_new_file_brings_everything_back() {
    for version in 3..=5 {
        let bytes = block_on(fill(&runtime(PROGRAM), version)).unwrap();
        block_on(check(&bytes, version)).unwrap();
    }
}

/// `fill` wrote them. They must never be written again.
#[test]
fn the_stored_files_bring_everything_back() {
    block_on(check(include_bytes!("v3.checkpoint"), 3)).unwrap();
    block_on(check(include_bytes!("v4.checkpoint"), 4)).unwrap();
    block_on(check(include_bytes!("v5.checkpoint"), 5)).unwrap();
}
