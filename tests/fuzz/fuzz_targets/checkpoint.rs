//! Any file is refused, or restores to a runtime that can shut down.

#![no_main]

#[path = "../../../host/tests/checkpoint/actors.rs"]
mod actors;
#[path = "../../../host/tests/checkpoint/repair.rs"]
mod repair;

use std::time::Duration;

use warpring::{Checkpoint, Error, Runtime, block_on};

use self::actors::PROGRAM;

/// A larger file is only decoded.
const SMALL: usize = 16 << 10;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    drop(Checkpoint::from_bytes(bytes, PROGRAM));

    let Some((header, content)) = bytes.split_at_checked(repair::HEADER_SIZE) else { return };
    let mut repaired = repair::with_header(content);
    // The input keeps its version, which the checksum does not cover.
    repaired[8] = header[8];
    let Ok(checkpoint) = Checkpoint::from_bytes(&repaired, PROGRAM) else { return };
    if bytes.len() > SMALL {
        return;
    }
    let builder = Runtime::builder(PROGRAM).threads(1).drain_grace(Duration::from_millis(50));
    let runtime = builder.build().unwrap();
    match block_on(runtime.restore(checkpoint)) {
        Ok(()) | Err(Error::Invalid(_) | Error::Exhausted(_)) => {}
        Err(error) => panic!("{error}"),
    }
    block_on(runtime.shutdown()).unwrap();
});
