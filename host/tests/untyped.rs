//! The untyped layer checks at run time what the typed handles check at compile time.

use std::time::Duration;

use warpring::untyped::{
    AnyKernel, Expiry, Options, Population, Reply, Request, Spawning, WaveGroup,
};
use warpring::{Backend, Error, Program, Runtime, block_on};
use warpring_core::Data;
use warpring_core::prelude::*;

#[data]
struct Lamp {
    is_on: bool,
}

/// Sets the lamp, and replies with what it was.
impl Handler<bool> for Lamp {
    type Reply = bool;

    fn handle(&mut self, is_on: bool, _: &mut Context<'_>) -> Result<bool, Fault> {
        Ok(std::mem::replace(&mut self.is_on, is_on))
    }
}

actor!(Lamp: bool);
program!(Lamps: Lamp);

fn runtime() -> Runtime {
    Runtime::builder(Program::cpu_only::<Lamps>()).backend(Backend::Cpu).build().unwrap()
}

fn launch(runtime: &Runtime, population: Population) -> Result<AnyKernel, Error> {
    let lamp = runtime.program().actor_types()[0];
    block_on(runtime.launch_untyped("lamps", &lamp, population, Options::default()))
}

fn indexed(count: usize, states: &[u8]) -> Population {
    Population::Indexed { count, states: Some(states.into()), spawning: Spawning::default() }
}

/// Lamps whose keys are `bool`s.
fn keyed(
    keys: &[u8],
    states: &[u8],
    expiry: Option<Expiry>,
    partition_of: Option<u32>,
) -> Population {
    Population::Keyed {
        poisoned: Vec::new(),
        key: bool::LAYOUT,
        keys: keys.into(),
        states: states.into(),
        expiry,
        partition_of,
    }
}

#[track_caller]
fn says<T>(result: Result<T, Error>, words: &str) {
    let text = result.err().expect("the call has succeeded").to_string();
    assert!(text.contains(words), "{text}");
}

#[test]
fn a_launch_checks_every_value() {
    let expiry =
        |tag, message: &[u8]| Some(Expiry { idle: Duration::MAX, tag, message: message.into() });
    for (population, words) in [
        (indexed(2, &[0, 2]), "a `Lamp` is invalid"),
        (indexed(3, &[0, 1]), "2 bytes are not 3 values"),
        (keyed(&[2], &[0], None, None), "a `bool` is invalid"),
        (keyed(&[0, 1], &[0], None, None), "1 bytes are not 2 values"),
        (keyed(&[], &[], expiry(1, &[0]), None), "no such message"),
        (keyed(&[], &[], expiry(0, &[2]), None), "a `bool` is invalid"),
        (keyed(&[], &[], expiry(0, &[0]), Some(1)), "its actors expire"),
    ] {
        says(launch(&runtime(), population), words);
    }
}

#[test]
fn a_typed_and_an_untyped_handle_reach_the_same_actors() -> Result<(), Error> {
    let runtime = runtime();
    let untyped = launch(&runtime, indexed(2, &[0, 1]))?;
    let typed = runtime.kernel::<Lamp>("lamps")?;
    block_on(async {
        assert_eq!(untyped.ask(0, &0u32.to_le_bytes(), &[1]).await?, [0]);
        assert!(typed.actor(0)?.ask(false).await?);
        assert_eq!(typed.untyped().states().await?.states, [0, 1]);
        Ok(())
    })
}

#[test]
fn a_call_that_the_kernel_cannot_serve_is_an_error() {
    let (runtime, first) = (runtime(), 0u32.to_le_bytes());
    let kernel = launch(&runtime, indexed(1, &[0])).unwrap();
    says(block_on(kernel.tell(1, &first, &[0])), "no such message");
    says(block_on(kernel.tell(0, &first, &[2])), "a `bool` is invalid");
    says(block_on(kernel.tell(0, &[0; 8], &[0, 1])), "exactly one receiver");
    says(block_on(kernel.ask(0, &[], &[])), "exactly one receiver");
    says(block_on(kernel.run(1)), "`launch_rounds`");
    says(block_on(kernel.run_wave(&[], |_, _| ())), "is no partition");
    assert_eq!(kernel.stats().accepted, 0);
}

#[test]
fn a_wave_keeps_each_keys_order_and_a_bad_one_sends_nothing() {
    let runtime = runtime();
    let kernel = launch(&runtime, keyed(&[], &[], None, Some(1 << 31))).unwrap();
    let group = |request, messages| WaveGroup { request, keys: &[1], messages };
    let bad = [group(Request::Tell(0), &[1]), group(Request::Tell(0), &[2])];
    says(block_on(kernel.run_wave(&bad, |_, _| ())), "a `bool` is invalid");

    let read = group(Request::Read, &[]);
    let wave = [read, group(Request::Ask(0), &[1]), read, group(Request::Stop, &[]), read];
    let mut replies = Vec::new();
    let on_reply = |(group, _), reply: Reply<'_>| replies.push(format!("{group}: {reply:?}"));
    block_on(kernel.run_wave(&wave, on_reply)).unwrap();
    assert_eq!(replies, ["0: NoActor", "1: Value([0])", "2: Value([1])", "4: NoActor"]);
}
