//! The ring's cursor protocol against a plain model, one primitive operation at a time.

use std::collections::VecDeque;

use portable_atomic::AtomicU64;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use warpring_core::raw::{Reader, Writer};

#[derive(Clone, Debug)]
enum Operation {
    /// Fills as many slots as there is room for, and does not publish them.
    Write(Vec<u64>),
    Publish,
    /// Reads at most this many items, and does not release them: the consumer stalls mid-batch.
    Read(u32),
    Release,
}

fn operations() -> impl Strategy<Value = Vec<Operation>> {
    let payload = prop_oneof![Just(0), Just(u64::MAX), any::<u64>()];
    let operation = prop_oneof![
        vec(payload, 1..10).prop_map(Operation::Write),
        Just(Operation::Publish),
        (1..10_u32).prop_map(Operation::Read),
        Just(Operation::Release),
    ];
    vec(operation, 0..200)
}

/// Where each item is. Together they never exceed the capacity.
#[derive(Default)]
struct Model {
    unpublished: Vec<u64>,
    published: VecDeque<u64>,
    /// The slots that the consumer has read and still owns, with what it found there.
    unreleased: Vec<(usize, u64)>,
}

impl Model {
    fn used(&self) -> u32 {
        (self.unpublished.len() + self.published.len() + self.unreleased.len()) as u32
    }
}

fn check(capacity: u32, start: u64, operations: Vec<Operation>) {
    let (head, tail) = (AtomicU64::new(start), AtomicU64::new(start));
    let (mut writer, mut reader) = (Writer::new(capacity, start), Reader::new(capacity, start));
    let mut slots = vec![0xdead; capacity as usize];
    let mut model = Model::default();
    for operation in operations {
        match operation {
            Operation::Write(items) => {
                let (wanted, free) = (items.len() as u32, capacity - model.used());
                let room = writer.reserve(wanted, &tail);
                assert!((wanted.min(free)..=free).contains(&room), "{room} of {free} free slots");
                for item in items.into_iter().take(room as usize) {
                    slots[writer.claim() as usize] = item;
                    model.unpublished.push(item);
                }
            }
            Operation::Publish => {
                writer.publish(&head);
                model.published.extend(model.unpublished.drain(..));
            }
            Operation::Read(limit) => {
                assert_eq!(reader.refresh(&head) as usize, model.published.len());
                let count = reader.available().min(limit);
                for slot in (0..count).map(|offset| reader.slot(offset) as usize) {
                    assert_eq!(Some(slots[slot]), model.published.pop_front());
                    model.unreleased.push((slot, slots[slot]));
                }
                reader.consume(count);
            }
            Operation::Release => {
                reader.release(&tail);
                model.unreleased.clear();
            }
        }
        assert!(writer.room() <= capacity - model.used());
        assert!(reader.available() as usize <= model.published.len());
        assert!(model.unreleased.iter().all(|&(slot, item)| slots[slot] == item));
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn one_slot(operations in operations()) {
        check(1, 0, operations);
    }

    #[test]
    fn any_small_capacity(capacity in 2..=17_u32, operations in operations()) {
        check(capacity, 0, operations);
    }

    /// The counts are 64 bits wide, and their differences are cut to 32.
    #[test]
    fn cursors_about_to_wrap(
        capacity in 1..=7_u32,
        end in prop_oneof![Just(u64::MAX), Just(u64::from(u32::MAX))],
        distance in 0..12_u64,
        operations in operations(),
    ) {
        check(capacity, end - distance, operations);
    }
}

#[test]
fn the_largest_capacity_does_not_overflow() {
    let mut reader = Reader::new(u32::MAX, 0);
    assert_eq!(reader.refresh(&AtomicU64::new(u32::MAX.into())), u32::MAX);
    reader.consume(u32::MAX - 1);
    assert_eq!(reader.refresh(&AtomicU64::new(u64::from(u32::MAX) + 5)), 6);
    assert_eq!([0, 1, 5].map(|offset| reader.slot(offset)), [u32::MAX - 1, 0, 4]);
}
