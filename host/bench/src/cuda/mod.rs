//! The host side of the benchmark's plain CUDA rows.

mod rounds;
mod session;

use std::hint::spin_loop;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::Instant;

pub(crate) use self::rounds::{bfs, circles, life, page_rank};
use self::session::Session;
use crate::Sample;

const PTX: &str = include_str!("../references.ptx");

/// The threads in a block, where there are many.
const BLOCK: u32 = 128;

type Iterate = Box<dyn FnMut(&mut Sample) -> Result<(), String>>;

/// A row that has been set up.
pub(crate) struct Prepared {
    pub blocks: u32,
    pub threads: u32,
    pub iterate: Iterate,
}

/// The oracle for the three kernels that take messages.
fn mix(state: u64, amount: u64) -> u64 {
    state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(amount)
}

/// The least that a round trip to a resident kernel can cost.
pub(crate) fn flag(count: u32) -> Result<Prepared, String> {
    let mut session = Session::open(PTX)?;
    let (kernel, pinned) = (session.kernel(c"flag")?, session.pin(32)?);
    let limit: u64 = if session.turn.has_watchdog { 1_000_000_000 } else { 20_000_000_000 };
    let iterate = move |sample: &mut Sample| {
        // Each word is its own flag and nothing else is shared, so no ordering is needed.
        let (request, reply) = (&session.words(pinned)[0], &session.words(pinned)[16]);
        request.store(0, Relaxed);
        reply.store(0, Relaxed);
        let (exchanges, mut state) = (u64::from(count) + 1, 0);
        // SAFETY: the kernel touches words 0 and 16 of the 32, and leaves by the limit.
        unsafe { session.launch(kernel, (1, 1), [pinned.device, exchanges, limit]) }?;
        session.is_idle()?;
        for amount in 1..=exchanges {
            let (start, mut spins) = (Instant::now(), 0u32);
            request.store(amount, Relaxed);
            while reply.load(Relaxed) == state {
                spins = spins.wrapping_add(1);
                if !spins.is_multiple_of(1 << 14) {
                    spin_loop();
                } else if session.is_idle()? && reply.load(Relaxed) == state {
                    return Err("the flag kernel left without a reply".into());
                } else {
                    thread::yield_now();
                }
            }
            // The first exchange waits for the kernel to start.
            if amount != 1 {
                sample.record(1, start.elapsed());
            }
            sample.check(reply.load(Relaxed), mix(state, amount));
            state = reply.load(Relaxed);
        }
        sample.moved(16 * u64::from(count));
        session.synchronize()
    };
    Ok(Prepared { blocks: 1, threads: 1, iterate: Box::new(iterate) })
}

/// A launch for each message. A graph's arguments are fixed, so its amount is always the same.
pub(crate) fn launches(count: u32, as_graph: bool) -> Result<Prepared, String> {
    const AMOUNT: u64 = 7;
    let mut session = Session::open(PTX)?;
    let (kernel, state, reply) =
        (session.kernel(c"single")?, session.allocate(1)?, session.pin(1)?);
    // SAFETY: the kernel touches one word at each address, and has no loop.
    let launch = move |session: &Session| unsafe {
        session.launch(kernel, (1, 1), [state, reply.device, AMOUNT])
    };
    if as_graph {
        session.capture(launch)?;
    }
    let mut expected = 0;
    let iterate = move |sample: &mut Sample| {
        for _ in 0..count {
            let start = Instant::now();
            if as_graph { session.launch_graph() } else { launch(&session) }?;
            session.synchronize()?;
            let found = session.words(reply)[0].load(Relaxed);
            sample.record(1, start.elapsed());
            expected = mix(expected, AMOUNT);
            sample.check(found, expected);
        }
        sample.moved(16 * u64::from(count));
        Ok(())
    };
    Ok(Prepared { blocks: 1, threads: 1, iterate: Box::new(iterate) })
}

/// One message for each actor, in batches. The messages are in the actors' order and already in
/// pinned memory, which is the best case for this method.
pub(crate) fn batches(actors: u32, batch: u32) -> Result<Prepared, String> {
    let (mut session, batch) = (Session::open(PTX)?, batch.min(actors));
    let (kernel, host) = (session.kernel(c"batch")?, session.pin(actors as usize)?);
    let (states, messages) =
        (session.allocate(actors as usize)?, session.allocate(batch as usize)?);
    let (mut expected, mut amount) = (vec![0; actors as usize], 0);
    let iterate = move |sample: &mut Sample| {
        let words = session.words(host);
        for (word, state) in words.iter().zip(&mut expected) {
            amount += 1;
            word.store(amount, Relaxed);
            *state = mix(*state, amount);
        }
        let start = Instant::now();
        for (first, words) in (0..).step_by(batch as usize).zip(words.chunks(batch as usize)) {
            let count = words.len() as u32;
            let arguments = [states + 8 * first, messages, count.into()];
            // SAFETY: `messages` has room for a batch, and `states` for every actor. The kernel
            // touches `count` words of each, and has no loop.
            unsafe {
                session.upload(words, messages)?;
                session.launch(kernel, (count.div_ceil(BLOCK), BLOCK), arguments)?;
                session.download(messages, words)?;
            }
            session.synchronize()?;
        }
        sample.record(actors.into(), start.elapsed());
        sample.moved(16 * u64::from(actors));
        for (word, &state) in words.iter().zip(&expected) {
            sample.check(word.load(Relaxed), state);
        }
        Ok(())
    };
    Ok(Prepared { blocks: batch.div_ceil(BLOCK), threads: BLOCK, iterate: Box::new(iterate) })
}

/// A large copy, to the device or within it. Its target is read back after the last.
pub(crate) fn copies(bytes: u32, within_device: bool) -> Result<Prepared, String> {
    let (mut session, count) = (Session::open(PTX)?, bytes as usize / 8);
    let (host, target) = (session.pin(count)?, session.allocate(count)?);
    let source = within_device.then(|| session.allocate(count)).transpose()?;
    let pattern = || (1..).map(|position| mix(position, 1));
    session.words(host).iter().zip(pattern()).for_each(|(word, value)| word.store(value, Relaxed));
    if let Some(source) = source {
        // SAFETY: both allocations have `count` words.
        unsafe { session.upload(session.words(host), source) }?;
    }
    let iterate = move |sample: &mut Sample| {
        let words = session.words(host);
        // SAFETY: all three allocations have `count` words.
        let elapsed = session.device_time(|| unsafe {
            source.map_or_else(
                || session.upload(words, target),
                |from| session.copy(from, target, count),
            )
        })?;
        sample.record(1, elapsed);
        sample.moved(u64::from(bytes) * if within_device { 2 } else { 1 });
        if sample.is_last() {
            words.iter().for_each(|word| word.store(0, Relaxed));
            // SAFETY: `target` and the pinned words are this session's, and both have `count` words.
            unsafe { session.download(target, words) }?;
            session.synchronize()?;
            for (word, value) in words.iter().zip(pattern()) {
                sample.check(word.load(Relaxed), value);
            }
        }
        Ok(())
    };
    Ok(Prepared { blocks: 0, threads: 0, iterate: Box::new(iterate) })
}
