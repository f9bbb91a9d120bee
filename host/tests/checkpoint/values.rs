//! Values with padding or invalid bit patterns, in every place where a file holds one.

use std::time::Duration;

use warpring::{
    Checkpoint, CheckpointError, Error, LaunchOptions, Policy, Program, Supervision, block_on,
};
use warpring_core::prelude::*;

use crate::repair::{HEADER_SIZE, with_header};
use crate::{refusal, restored, runtime, saved};

/// Its marker finds it in a file. The flag follows that, and then three bytes of padding.
#[data]
#[derive(Clone, Copy, Debug, PartialEq)]
struct Marked {
    marker: [u8; 4],
    flag: bool,
    last: u32,
}

impl Handler<Marked> for Marked {
    type Reply = ();

    fn handle(&mut self, message: Marked, context: &mut Context<'_>) -> Result<(), Fault> {
        Ok(context.emit(message)?)
    }
}

/// Writes into the padding of the state and of each element, as any assignment may.
impl Handler<Buffer<Marked>> for Marked {
    type Reply = ();

    fn handle(&mut self, buffer: Buffer<Marked>, context: &mut Context<'_>) -> Result<(), Fault> {
        // SAFETY: byte 5 is padding.
        let soil =
            |value: &mut Marked| unsafe { (&raw mut *value).cast::<u8>().add(5).write(0xEE) };
        soil(self);
        context.team().write(buffer)?.for_each(|_, element| soil(element));
        Ok(())
    }
}

actor!(Marked: Marked, Buffer<Marked>; emits Marked);
program!(Marks: Marked);
const PROGRAM: Program = Program::cpu_only::<Marks>();

fn marked(place: u8) -> Marked {
    Marked { marker: [b'<', place, place, b'>'], flag: true, last: 0 }
}

/// A file, and where each `Marked` is in it.
fn file() -> (Vec<u8>, Vec<usize>) {
    let runtime = runtime(PROGRAM);
    let bytes = block_on(async {
        let restart = Supervision::default().on_fault(Policy::Restart);
        let options = LaunchOptions::default().initial(marked(b'i')).supervision(restart);
        let kernel = runtime.launch_actors("marks", 1, options.room_to_spawn(1)).await?;
        let actor = kernel.spawn(marked(b's')).await?;
        actor.ask(actor.owned_buffer(&[marked(b'b')]).await?).await?;
        actor.ask(marked(b'e')).await?;
        kernel.deactivate().await?;
        actor.tell(marked(b'm')).await?;
        actor.tell_after(Duration::from_secs(3600), marked(b't'))?;
        Ok::<_, Error>(saved(&runtime, &[]))
    })
    .unwrap();
    let is_marker = |at: &usize| matches!(bytes[*at..], [b'<', a, b, b'>', ..] if a == b);
    let places: Vec<_> = (HEADER_SIZE..bytes.len()).filter(is_marker).collect();
    // A buffer's element, both states, a seed, the initial state, a message, a timer and an event.
    assert_eq!(Vec::from_iter(places.iter().map(|at| bytes[at + 1])), b"bissimte");
    (bytes, places)
}

#[test]
fn padding_reaches_no_file() {
    let (bytes, places) = file();
    for at in places {
        assert_eq!(bytes[at + 4..at + 8], [1, 0, 0, 0], "{}", bytes[at + 1] as char);
    }
}

#[test]
fn an_invalid_value_is_refused_wherever_it_is() {
    let (bytes, places) = file();
    let problem = "kernel 1: a `Marked` is invalid: the `bool` at byte 4 is neither 0 nor 1";
    for at in places {
        let mut bytes = bytes.clone();
        bytes[at + 5] = 2;
        assert!(Checkpoint::from_bytes(&with_header(&bytes[HEADER_SIZE..]), PROGRAM).is_ok());
        bytes[at + 4] = 2;
        let error = refusal(&with_header(&bytes[HEADER_SIZE..]), PROGRAM);
        assert_eq!(error, CheckpointError::Corrupt(problem.into()));
    }
}

#[test]
fn a_buffer_of_padded_elements_is_restored() {
    let (first, count) = (runtime(PROGRAM), 10);
    let elements = Vec::from_iter((0..count).map(|last| Marked { last, ..marked(0) }));
    let kernel = block_on(first.launch_actors::<Marked>("marks", 1, LaunchOptions::default()));
    let buffer = block_on(kernel.as_ref().unwrap().shared_buffer(&elements)).unwrap();
    let second = restored(&saved(&first, &[]), PROGRAM);
    let kernel = second.kernel::<Marked>("marks").unwrap();
    assert!(block_on(kernel.read_buffer(buffer)).unwrap() == elements);
}
