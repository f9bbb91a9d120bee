//! What version 6 adds to rounds: simulated time, letters, delayed pushes and contests. The types here must never change.

use warpring::{Error, Program, RoundOptions, block_on};
use warpring_core::prelude::*;
use warpring_core::rounds::{Letters, Located, Max, Nearby, Round, Rounds, Sum};

use crate::{restored, runtime, saved};

const PROGRAM: Program = Program::cpu_only::<Timed>();

/// Appends each letter's digit to its number.
#[data(name = "sample.Reader")]
#[derive(Clone, Copy, Debug, PartialEq)]
struct Reader(u64);

impl Rounds for Reader {
    type Space = ();
    type View = ();
    type Push = Letters<u8>;
    type Total = ();
    type Settings = ();

    fn view(&self) {}

    fn round(&mut self, round: &mut Round<'_, Self>) -> Result<(), Fault> {
        match round.letter() {
            Some(digit) => self.0 = 10 * self.0 + u64::from(digit),
            None => {
                for (delay, digit) in [(90, 1), (90, 2), (5, 3)] {
                    round.send(delay, 0, digit + 3 * round.index() as u8);
                }
            }
        }
        round.sleep();
        Ok(())
    }
}

actor!(Reader; rounds);

/// Two of them are neighbours only across the box's sides.
#[data(name = "sample.Rival")]
#[derive(Clone, Copy, Debug, PartialEq)]
struct Rival {
    place: f32,
    seen: u32,
    prize: u32,
    gifts: [u32; 2],
}

impl Rounds for Rival {
    type Space = Nearby<2>;
    type View = ();
    type Push = [Sum<u32>; 2];
    type Total = Max<u64>;
    type Settings = ();
    const CONTESTS: bool = true;

    fn view(&self) {}

    fn round(&mut self, round: &mut Round<'_, Self>) -> Result<(), Fault> {
        if round.time() == 0 {
            round.claim_resource(4, round.index());
            round.push_after(6, 0, [Sum(10), Sum(round.index())]);
        }
        self.seen = round.nearby().count() as u32;
        self.prize += round.won().unwrap_or(0);
        self.gifts = round.pushed().map(|sum| sum.0);
        round.add(Max(round.time()));
        round.sleep();
        Ok(())
    }
}

impl Located<2> for Rival {
    fn position(&self) -> [f32; 2] {
        [self.place, 0.0]
    }
}

actor!(Rival; rounds);
program!(Timed: Reader, Rival);

async fn fill() -> Result<Vec<u8>, Error> {
    let runtime = runtime(PROGRAM);
    let options = RoundOptions::default().lookahead(5);
    let readers = runtime.launch_rounds("readers", [Reader(0); 2], options).await?;
    readers.run_until(50).await?;
    let rivals = [0.25, 9.75].map(|place| Rival { place, seen: 0, prize: 0, gifts: [0; 2] });
    let options = RoundOptions::nearby_wrapping(1.0, [0.0; 2], [10.0; 2]).max_delay(6).resources(5);
    let rivals = runtime.launch_rounds("rivals", rivals, options).await?;
    rivals.run(1).await?;
    Ok(saved(&runtime, &[]))
}

async fn check(bytes: &[u8]) -> Result<(), Error> {
    let runtime = restored(bytes, PROGRAM);
    let readers = runtime.round_kernel::<Reader>("readers")?;
    assert_eq!(readers.last_round()?.time, 50);
    assert_eq!(readers.run(u64::MAX).await?.time, 95);
    assert_eq!(readers.states().await?, [Reader(361_245), Reader(0)]);
    let rivals = runtime.round_kernel::<Rival>("rivals")?;
    let last = rivals.run(u64::MAX).await?;
    assert_eq!((last.rounds, last.total), (3, Max(6)));
    let first = Rival { place: 0.25, seen: 1, prize: 0, gifts: [20, 1] };
    assert_eq!(
        rivals.states().await?,
        [first, Rival { place: 9.75, prize: 4, gifts: [0; 2], ..first }]
    );
    runtime.shutdown().await
}

#[test]
fn a_new_file_brings_all_that_waits_back() {
    block_on(check(&block_on(fill()).unwrap())).unwrap();
}

/// `fill` wrote it. It must never be written again.
#[test]
fn the_stored_file_brings_all_that_waits_back() {
    block_on(check(include_bytes!("v6.checkpoint"))).unwrap();
}
