//! A thread uses one context for all the messages of a step. No handler may leave anything in it for the next.

use std::time::Duration;

use warpring::{Backend, LaunchOptions, Program, Runtime, block_on};
use warpring_core::prelude::*;

#[data]
#[derive(Debug, PartialEq)]
struct Tally {
    echoes: u32,
}

#[data]
#[derive(Clone, Copy)]
enum Act {
    /// Puts another context in the place of its own.
    Swap,
    /// Sends until it is refused, and then faults.
    Flood,
    /// Logs a line, which a usual handler does not, and sends once.
    Log,
    /// Sends as often as it may.
    Send,
    Echo,
}

impl Handler<Act> for Tally {
    type Reply = ();
    const SENDS: u32 = 2;

    fn handle(&mut self, act: Act, context: &mut Context<'_>) -> Result<(), Fault> {
        let own = context.address::<Self>();
        match act {
            Act::Swap => *context = Context::detached(),
            Act::Flood => loop {
                context.send(own, Act::Echo)?;
            },
            Act::Log => {
                context.log("logged", &[]);
                context.send(own, Act::Echo)?;
            }
            Act::Send => (0..2).try_for_each(|_| context.send(own, Act::Echo))?,
            Act::Echo => self.echoes += 1,
        }
        Ok(())
    }
}

actor!(Tally: Act);
program!(Tallies: Tally);

#[test]
fn each_handler_of_a_step_gets_all_of_its_sends() {
    let runtime = Runtime::builder(Program::cpu_only::<Tallies>())
        .backend(Backend::Cpu)
        .threads(1)
        .build()
        .unwrap();
    for (unusual, echoes) in [(Act::Swap, 0), (Act::Flood, 0), (Act::Log, 1)] {
        block_on(async {
            let options = LaunchOptions::default().inactive();
            let tallies = runtime.launch_actors::<Tally>("tallies", 5, options).await.unwrap();
            let acts = [Act::Send, unusual, Act::Send, unusual, Act::Send];
            tallies.tell_all((0..).zip(acts)).await.unwrap();
            tallies.activate().await.unwrap();
            runtime.quiescence(Duration::from_secs(30)).await.unwrap();
            for index in [0, 2, 4] {
                assert_eq!(tallies.states().await.unwrap()[index], Tally { echoes: 2 });
            }
            assert_eq!(tallies.stats().handled, 3 + 6 + 4 * echoes);
            tallies.terminate().await.unwrap();
        });
    }
}
