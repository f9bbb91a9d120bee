//! A stream of 64-byte items from one thread to another, beside rtrb.

use std::hint::spin_loop;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Instant;

use rtrb::RingBuffer;
use warpring::ring;

use crate::contest::Contest;

const CAPACITY: usize = 1024;
const ITEMS: u64 = 200_000;
/// The most that a producer publishes at once.
const BATCH: u64 = 256;
const ROUNDS: usize = 101;

type Item = [u64; 8];

fn item(number: u64) -> Item {
    std::array::from_fn(|word| number + word as u64)
}

/// Reads every word of every item, and checks their order.
#[derive(Default)]
struct Tally {
    count: u64,
    wrong_bits: u64,
}

impl Tally {
    #[inline]
    fn take(&mut self, found: &Item) {
        let pairs = found.iter().zip(item(self.count));
        self.wrong_bits |= pairs.fold(0, |bits, (found, wanted)| bits | found ^ wanted);
        self.count += 1;
    }
}

/// `produce` sends some of a range of items and says how many, and `consume` takes what it can.
fn stream(
    mut produce: impl FnMut(Range<u64>) -> usize,
    mut consume: impl FnMut(&mut Tally) + Send,
) -> f64 {
    let ready = &AtomicBool::new(false);
    thread::scope(|scope| {
        let consumer = scope.spawn(move || {
            let mut tally = Tally::default();
            ready.store(true, Ordering::Relaxed);
            while tally.count < ITEMS {
                let before = tally.count;
                consume(&mut tally);
                if tally.count == before {
                    spin_loop();
                }
            }
            (Instant::now(), tally.wrong_bits)
        });
        while !ready.load(Ordering::Relaxed) {
            thread::yield_now();
        }
        let (start, mut sent) = (Instant::now(), 0);
        while sent < ITEMS {
            match produce(sent..ITEMS.min(sent + BATCH)) {
                0 => spin_loop(),
                count => sent += count as u64,
            }
        }
        let (end, wrong_bits) = consumer.join().unwrap();
        assert_eq!(wrong_bits, 0);
        (end - start).as_nanos() as f64 / ITEMS as f64
    })
}

pub fn single() -> Contest {
    let ours = || {
        let (mut producer, mut consumer) = ring::bounded(CAPACITY as u32);
        stream(
            move |numbers| producer.push(item(numbers.start)).is_ok().into(),
            move |tally| consumer.pop().iter().for_each(|found| tally.take(found)),
        )
    };
    let theirs = || {
        let (mut producer, mut consumer) = RingBuffer::new(CAPACITY);
        stream(
            move |numbers| producer.push(item(numbers.start)).is_ok().into(),
            move |tally| consumer.pop().iter().for_each(|found| tally.take(found)),
        )
    };
    Contest::new(ROUNDS, Box::new(ours), move || vec![("rtrb", Box::new(theirs))])
}

pub fn batched() -> Contest {
    let ours = || {
        let (mut producer, mut consumer) = ring::bounded(CAPACITY as u32);
        stream(
            move |numbers| producer.push_all(&mut numbers.map(item)),
            move |tally| _ = consumer.pop_all(|found| tally.take(&found)),
        )
    };
    let theirs = || {
        let (mut producer, mut consumer) = RingBuffer::new(CAPACITY);
        stream(
            move |numbers| {
                // Asking for the whole batch first lets rtrb use its copy of the other cursor.
                let chunk = match producer.write_chunk_uninit(numbers.clone().count()) {
                    Err(rtrb::chunks::ChunkError::TooFewSlots(0)) => return 0,
                    Err(rtrb::chunks::ChunkError::TooFewSlots(room)) => {
                        producer.write_chunk_uninit(room).unwrap()
                    }
                    Ok(chunk) => chunk,
                };
                chunk.fill_from_iter(numbers.map(item))
            },
            move |tally| {
                if let count @ 1.. = consumer.slots() {
                    let chunk = consumer.read_chunk(count).unwrap();
                    let (first, second) = chunk.as_slices();
                    first.iter().chain(second).for_each(|found| tally.take(found));
                    chunk.commit_all();
                }
            },
        )
    };
    Contest::new(ROUNDS, Box::new(ours), move || vec![("rtrb", Box::new(theirs))])
}
