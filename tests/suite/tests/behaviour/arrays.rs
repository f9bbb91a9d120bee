//! Calls on other code's arrays: in the GPU's memory, or on the CPU back end in the host's.

use std::collections::BTreeMap;
use std::marker::PhantomData;
use std::sync::Arc;

use warpring::untyped::Column;
use warpring::{Error, Fault, ForeignMemory, LaunchOptions, Policy, Supervision};
use warpring_core::Data;
use warpring_core::raw::{from_bytes, with_canonical_bytes};
use warpring_suite_actors::ordinary::{Card, Order};
use warpring_suite_actors::{Act, Add, Counter, Get, Visit, Visitor};

use crate::harness::{Outcome, Target, cases, eventually, totals};
use crate::{driver, keyed, loans, ordinary, rounds};

cases!(CASES on ALL:
    replies_and_states_stay_in_arrays,
    a_struct_can_be_columns_with_any_stride,
    the_first_failure_has_its_position_and_the_rest_their_replies,
    a_call_begins_after_the_work_on_its_stream,
    arrays_that_do_not_fit_are_refused_and_let_go,
    states_show_a_restart_of_all_and_only_the_living_in_rounds,
);

/// An array that is never freed.
struct Array<T> {
    target: Target,
    address: u64,
    length: usize,
    elements: PhantomData<T>,
}

impl<T: Data> Array<T> {
    fn new(target: Target, values: impl IntoIterator<Item = T>) -> Self {
        let (mut bytes, mut length) = (Vec::new(), 0);
        for value in values {
            with_canonical_bytes(&value, |value| bytes.extend(value));
            length += 1;
        }
        bytes.push(0);
        let address = match target {
            Target::Cpu => bytes.leak().as_mut_ptr().expose_provenance() as u64,
            _ => {
                driver::enter_context();
                driver::upload(&bytes)
            }
        };
        Self { target, address, length, elements: PhantomData }
    }

    fn memory(&self) -> ForeignMemory<T> {
        // SAFETY: the values are valid, and the tests touch them only between calls.
        unsafe { ForeignMemory::new(self.address, self.length, ()) }
    }

    /// Some bytes of each element, as those of a value from `start` on.
    fn column(&self, bytes: std::ops::Range<usize>, start: usize) -> Column {
        let (address, size) =
            (self.address + bytes.start as u64, self.length * size_of::<T>() - bytes.start);
        // SAFETY: these are the array's bytes, which the tests touch only between calls.
        Column::new(
            unsafe { ForeignMemory::new(address, size, ()) },
            start..start + bytes.len(),
            size_of::<T>(),
        )
    }

    fn read(&self) -> Vec<T> {
        let bytes = loans::read(self.target, self.address, self.length * size_of::<T>());
        bytes.chunks(size_of::<T>()).map(|bytes| from_bytes(bytes).unwrap()).collect()
    }
}

async fn replies_and_states_stay_in_arrays(target: Target) -> Outcome {
    // On a GPU these mailboxes cut a call into parcels of 1,024.
    let (_runtime, counters) =
        target.counters(101, LaunchOptions::default().workers(3).mailbox(100)).await;
    let (count, mut model) = (target.size(300_000, 2500), [Counter::default(); 101]);
    let indices = Array::new(target, (0..count).map(|at| at.wrapping_mul(0x9e37_79b9) % 101));
    let (amounts, replies) = (
        Array::new(target, (0..count.into()).map(Add)),
        Array::new(target, vec![0u64; count as usize]),
    );
    counters.tell_array(indices.memory(), amounts.memory()).await?;
    counters.ask_array(indices.memory(), amounts.memory(), replies.memory()).await?;
    let mut apply = || {
        Vec::from_iter(
            indices
                .read()
                .into_iter()
                .zip(0..)
                .map(|(index, amount)| model[index as usize].add(amount)),
        )
    };
    apply();
    assert!(replies.read() == apply());

    let (all, states) = (Array::new(target, 0..101), Array::new(target, [Counter::default(); 101]));
    counters
        .ask_array(all.memory(), Array::<Get>::new(target, []).memory(), states.memory())
        .await?;
    assert_eq!(states.read(), model);
    let first = Array::new(target, [Counter::default(); 50]);
    assert_eq!(counters.states_into(first.memory()).await?, 101);
    assert_eq!(first.read(), model[..50]);

    let nothing = Array::<u32>::new(target, []);
    Ok(counters.tell_array(nothing.memory(), Array::<Add>::new(target, []).memory()).await?)
}

async fn a_struct_can_be_columns_with_any_stride(target: Target) -> Outcome {
    let runtime = target.runtime();
    let visitors = keyed::visitors(&runtime, LaunchOptions::default()).await;
    // A table whose rows have a byte, a key and an amount, so that neither is aligned.
    let row = |at: u32| {
        let bytes =
            [&[9][..], &(u64::from(at % 700) << 30).to_le_bytes(), &at.to_le_bytes()].concat();
        <[u8; 13]>::try_from(bytes).unwrap()
    };
    let (table, zeros) = (Array::new(target, (0..2000).map(row)), Array::new(target, [[0u32; 3]]));
    let halves = [0, 1].map(|_| Array::new(target, [0u32; 2000]));
    // SAFETY: the array has these bytes. With a stride of 0, all messages share them.
    let rest = Column::new(unsafe { ForeignMemory::new(zeros.address, 12, ()) }, 4..16, 0);
    let (messages, replies) = (
        vec![rest, table.column(9..13, 0)],
        vec![halves[0].column(0..4, 0), halves[1].column(0..4, 4)],
    );
    visitors.untyped().ask_array(0, 2000, table.column(1..9, 0), messages, replies).await.unwrap();

    let mut model = BTreeMap::<u64, Visitor>::new();
    let totals = (0..2000).map(|at: u32| {
        let visitor = model.entry(u64::from(at % 700) << 30).or_default();
        visitor.add(at.into());
        visitor.total as u32
    });
    assert!(halves[0].read().into_iter().eq(totals) && halves[1].read() == [0; 2000]);

    visitors.key(1).ask(Visit::of(5).then(Visit::STOP, 0)).await?;
    assert!(visitors.key(2).ask(Visit::of(6).then(Visit::PANIC, 0)).await.is_err());
    model.entry(2).or_default().add(6);
    let (keys, states) =
        (Array::new(target, [0u64; 800]), Array::new(target, [Visitor::default(); 800]));
    assert_eq!(visitors.states_into(keys.memory(), states.memory()).await?, 701);
    assert!(BTreeMap::from_iter(keys.read().into_iter().zip(states.read()).take(701)) == model);
    Ok(())
}

async fn the_first_failure_has_its_position_and_the_rest_their_replies(target: Target) -> Outcome {
    let runtime = target.runtime();
    let visitors = keyed::visitors(&runtime, LaunchOptions::default()).await;
    let actions = [0, Visit::FORWARD, Visit::FAULT, 0, Visit::FAULT];
    let visits = Array::new(target, actions.map(|action| Visit::of(10).then(action, 0)));
    let (keys, replies) = (Array::new(target, [5u64, 1, 2, 3, 4]), Array::new(target, [99u64; 5]));
    let failure =
        visitors.ask_array(keys.memory(), visits.memory(), replies.memory()).await.unwrap_err();
    assert_eq!((failure.error, failure.position), (Error::Fault(Fault::new(7)), Some(2)));
    assert_eq!(replies.read(), [10, 10, 99, 10, 99]);

    let counters =
        runtime.launch_actors::<Counter>("counters", 3, LaunchOptions::default()).await?;
    let (indices, ones) =
        (Array::new(target, [0u64, 1, 1 << 32, 2, 3]), Array::new(target, [Add(1); 5]));
    let (messages, answers) =
        (vec![Column::whole(ones.memory())], vec![Column::whole(replies.memory())]);
    let asked = counters
        .untyped()
        .ask_array(0, 5, Column::whole(indices.memory()), messages, answers)
        .await;
    assert_eq!(asked, Err((Error::NoSuchActor, Some(2))));
    assert_eq!((replies.read(), totals(&counters).await), (vec![1, 1, 99, 10, 99], vec![1, 1, 0]));
    Ok(())
}

async fn a_call_begins_after_the_work_on_its_stream(target: Target) -> Outcome {
    let (_runtime, counters) = target.counters(2, LaunchOptions::default()).await;
    let (indices, amounts) = (Array::new(target, [0u32, 1]), Array::new(target, [Add(0); 2]));
    let stream = loans::count_up(target, amounts.address);
    // SAFETY: the stream is never destroyed, and has all the work on both arrays.
    unsafe { counters.tell_array(indices.memory().after(stream), amounts.memory().after(stream)) }
        .await?;
    let half = u64::from((loans::TIMES as f32).to_bits());
    assert_eq!(totals(&counters).await, [half << 32 | half; 2]);
    Ok(())
}

async fn arrays_that_do_not_fit_are_refused_and_let_go(target: Target) -> Outcome {
    let (_runtime, counters) = target.counters(2, LaunchOptions::default()).await;
    let (indices, amounts, owner) =
        (Array::new(target, [0u32, 1]), Array::new(target, [Add(1); 2]), Arc::new(()));
    // SAFETY: the array has two elements.
    let owned =
        |length| unsafe { ForeignMemory::<Add>::new(amounts.address, length, Arc::clone(&owner)) };
    let (kernel, replies) = (counters.untyped(), Array::new(target, [0u64; 2]));
    let tell =
        async |count, receivers, messages| kernel.tell_array(0, count, receivers, messages).await;
    let whole = || Column::whole(indices.memory());
    let cards = ordinary::runtime(target);
    let cards = cards.launch_actors::<Card>("cards", 2, LaunchOptions::default()).await?;
    let refusals = [
        (counters.tell_array(indices.memory(), owned(1)).await, "2 receivers"),
        (tell(3, whole(), vec![Column::whole(owned(2))]).await, "too short"),
        (tell(2, whole(), vec![amounts.column(0..4, 0)]).await, "exactly once"),
        (
            tell(2, whole(), vec![amounts.column(0..8, 0), amounts.column(0..4, 4)]).await,
            "exactly once",
        ),
        (tell(2, whole(), vec![amounts.column(0..8, 4)]).await, "a value that has 8"),
        (tell(2, indices.column(0..2, 0), vec![amounts.column(0..8, 0)]).await, "an index of"),
        (
            counters
                .ask_array(indices.memory(), owned(2), replies.memory().read_only())
                .await
                .map_err(Error::from),
            "read-only",
        ),
        (
            cards.tell_array(indices.memory(), Array::new(target, [Order::Show; 2]).memory()).await,
            "an enum",
        ),
    ];
    for (result, text) in refusals {
        assert!(
            matches!(&result, Err(Error::Invalid(error)) if error.contains(text)),
            "{result:?}"
        );
    }
    counters.tell_array(indices.memory(), owned(2)).await?;
    eventually(|| Arc::strong_count(&owner) == 1);
    assert_eq!(totals(&counters).await, [1, 1]);
    Ok(())
}

async fn states_show_a_restart_of_all_and_only_the_living_in_rounds(target: Target) -> Outcome {
    let first = Counter { total: 5, ..Counter::default() };
    let supervision = Supervision::default().one_for_all().on_fault(Policy::Restart);
    let (_runtime, counters) =
        target.counters(3, LaunchOptions::default().initial(first).supervision(supervision)).await;
    counters.actor(1)?.ask(Add(1)).await?;
    assert!(counters.actor(0)?.ask(Act::FAULT).await.is_err());
    let states = Array::new(target, [Counter::default(); 3]);
    counters.states_into(states.memory()).await?;
    assert_eq!(states.read(), [first; 3]);

    let runtime = rounds::runtime(target);
    let creatures = rounds::creatures(&runtime, 600, rounds::LIVELY).await;
    creatures.run(3).await?;
    let (living, states) =
        (creatures.states().await?, Array::new(target, rounds::first_creatures(3000)));
    assert_eq!(creatures.states_into(states.memory()).await?, living.len());
    assert!(living.len() != 600 && states.read()[..living.len()] == living);
    Ok(())
}
