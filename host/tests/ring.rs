//! `warpring::ring` against a plain queue, with items that count their owners.

use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::rc::Rc;
use std::time::Duration;
use std::{iter, thread};

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use warpring::ring::{Consumer, Producer, bounded};

#[derive(Clone, Debug)]
enum Operation {
    Push(u64),
    PushAll(Vec<u64>),
    /// The iterator panics after these items.
    PushAllAndPanic(Vec<u64>),
    Pop,
    PopAll,
    /// The callback panics once it has this many items.
    PopAllAndPanic(usize),
    /// The producer pushes while the consumer is in the middle of its batch.
    PopAllAndPush(u64),
}

fn operation() -> impl Strategy<Value = Operation> {
    let payload = || prop_oneof![Just(0), Just(u64::MAX), any::<u64>()];
    prop_oneof![
        payload().prop_map(Operation::Push),
        vec(payload(), 0..9).prop_map(Operation::PushAll),
        vec(payload(), 0..4).prop_map(Operation::PushAllAndPanic),
        Just(Operation::Pop),
        Just(Operation::PopAll),
        (1..4_usize).prop_map(Operation::PopAllAndPanic),
        payload().prop_map(Operation::PopAllAndPush),
    ]
}

/// A payload, and a share of a token whose count tells how many items are alive.
type Item = (u64, Rc<()>);

/// Panics without the hook's report.
fn unwind<T>() -> T {
    resume_unwind(Box::new(()))
}

struct Pair {
    producer: Producer<Item>,
    consumer: Consumer<Item>,
    token: Rc<()>,
    capacity: usize,
    /// What the consumer can see.
    queue: VecDeque<u64>,
    /// What a panic kept the producer from publishing. Its next push does.
    unpublished: VecDeque<u64>,
    /// How many slots a panic kept the consumer from freeing. Its next pop does.
    unreleased: usize,
}

impl Pair {
    fn apply(&mut self, operation: Operation) {
        let Self { producer, consumer, token, capacity, queue, unpublished, unreleased } = self;
        let item = |value| (value, Rc::clone(token));
        let room = *capacity - queue.len() - unpublished.len() - *unreleased;
        match operation {
            Operation::Push(value) => {
                let refused = producer.push(item(value)).err().map(|item| item.0);
                assert_eq!(refused, (room == 0).then_some(value));
                unpublished.extend((room > 0).then_some(value));
                queue.append(unpublished);
            }
            Operation::PushAll(values) => {
                let mut items = values.iter().copied().map(item);
                let pushed = producer.push_all(&mut items);
                assert_eq!(pushed, room.min(values.len()));
                assert_eq!(items.len(), values.len() - pushed, "an item was taken and lost");
                unpublished.extend(&values[..pushed]);
                queue.append(unpublished);
            }
            Operation::PushAllAndPanic(values) => {
                let mut items = values.iter().copied().map(item).chain(iter::from_fn(unwind));
                let result = catch_unwind(AssertUnwindSafe(|| producer.push_all(&mut items)));
                assert_eq!(result.as_ref().ok(), (room <= values.len()).then_some(&room));
                unpublished.extend(values.iter().take(room));
                if result.is_ok() {
                    queue.append(unpublished);
                }
            }
            Operation::Pop => {
                assert_eq!(consumer.pop().map(|item| item.0), queue.pop_front());
                *unreleased = 0;
            }
            Operation::PopAll => {
                let mut found = Vec::new();
                assert_eq!(consumer.pop_all(|item| found.push(item.0)), queue.len());
                assert_eq!(found, Vec::from_iter(queue.drain(..)));
                *unreleased = 0;
            }
            Operation::PopAllAndPanic(count) => {
                let mut found = Vec::new();
                let each = |item: Item| {
                    found.push(item.0);
                    if found.len() == count {
                        unwind()
                    }
                };
                let result = catch_unwind(AssertUnwindSafe(|| consumer.pop_all(each)));
                assert_eq!(result.is_err(), count <= queue.len());
                assert_eq!(found, Vec::from_iter(queue.drain(..count.min(queue.len()))));
                *unreleased = if result.is_err() { *unreleased + count } else { 0 };
            }
            Operation::PopAllAndPush(value) => {
                let (batch, mut pushed) = (queue.len(), 0);
                let popped = consumer.pop_all(|found| {
                    assert_eq!(Some(found.0), queue.pop_front());
                    if producer.push(item(value)).is_ok() {
                        unpublished.push_back(value);
                        queue.append(unpublished);
                        pushed += 1;
                    }
                });
                assert_eq!((popped, pushed), (batch, room.min(batch)));
                *unreleased = 0;
            }
        }
        assert_eq!(Rc::strong_count(token), 1 + queue.len() + unpublished.len());
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::with_cases(1000)
    })]

    #[test]
    fn a_ring_is_a_bounded_queue_that_drops_each_item_once(
        capacity in 1..=7_usize,
        operations in vec(operation(), 0..60),
        producer_goes_first: bool,
    ) {
        let (producer, consumer) = bounded(capacity as u32);
        let (token, queue, unpublished, unreleased) = Default::default();
        let mut pair = Pair { producer, consumer, token, capacity, queue, unpublished, unreleased };
        operations.into_iter().for_each(|operation| pair.apply(operation));

        if producer_goes_first {
            drop((pair.producer, pair.consumer));
        } else {
            drop((pair.consumer, pair.producer));
        }
        assert_eq!(Rc::strong_count(&pair.token), 1);
    }
}

#[test]
fn a_panic_in_the_last_callback_does_not_leave_the_ring_both_full_and_empty() {
    let (mut producer, mut consumer) = bounded(1);
    producer.push(1).unwrap();
    assert!(catch_unwind(AssertUnwindSafe(|| consumer.pop_all(|_| unwind()))).is_err());
    assert_eq!((consumer.pop(), producer.push(2)), (None, Ok(())));
}

#[test]
fn an_iterator_of_unknown_length_gets_all_the_room() {
    let (mut producer, mut consumer) = bounded(4);
    assert_eq!((producer.push_all(&mut (0..3)), consumer.pop_all(drop)), (3, 3));
    assert_eq!(producer.push_all(&mut iter::from_fn(|| Some(0))), 4);
}

#[test]
fn the_consumer_outlives_the_producer() {
    let (mut producer, mut consumer) = bounded(2);
    assert_eq!(producer.push_all(&mut ["a", "b"].map(String::from).into_iter()), 2);
    drop(producer);
    assert_eq!(Vec::from_iter(iter::from_fn(|| consumer.pop())), ["a", "b"]);
}

#[test]
fn items_of_no_size_are_counted() {
    let (mut producer, mut consumer) = bounded(3);
    assert_eq!(producer.push_all(&mut iter::repeat(())), 3);
    assert_eq!(producer.push(()), Err(()));
    assert_eq!(consumer.pop_all(drop), 3);
}

#[test]
#[should_panic(expected = "at least one slot")]
fn a_ring_of_no_slots_is_refused() {
    bounded::<u8>(0);
}

#[test]
fn items_cross_threads_in_order() {
    const COUNT: u32 = 5000;
    for capacity in [1, 3, 1000] {
        let (mut producer, mut consumer) = bounded(capacity);
        let sender = thread::spawn(move || {
            let mut items = (0..COUNT).map(Box::new);
            while items.len() > 0 {
                if producer.push_all(&mut items) == 0 {
                    thread::sleep(Duration::from_micros(10));
                }
            }
        });
        let mut found = Vec::new();
        while found.len() < COUNT as usize {
            if consumer.pop_all(|item| found.push(*item)) == 0 {
                thread::sleep(Duration::from_micros(10));
            }
        }
        sender.join().unwrap();
        assert!(found.into_iter().eq(0..COUNT));
    }
}
