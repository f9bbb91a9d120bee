//! When the memory budget is spent, nothing that was accepted is dropped, and callers get an error that names the setting.

use std::collections::BTreeSet;
use std::fmt::Display;
use std::time::Duration;

use warpring::{AskError, Error, LaunchOptions, Runtime, SendError};
use warpring_suite_actors::{
    Act, Add, Announce, Counter, Get, Hop, Invite, Leave, NEWS, Node, Relay, Remind, Shout, Split,
    Spray, Upstream, Visit, Visitor,
};

use crate::checkpoints::{restore, save};
use crate::harness::{Outcome, Target, cases, eventually, lossless, nodes, quiet, states};
use crate::keyed::{Visitors, fill, totals, visitors};

cases!(CASES on ALL:
    tells_to_new_keys_are_refused_and_none_is_dropped,
    a_full_kernel_takes_tells_again_once_actors_have_stopped,
    sends_to_new_keys_wait_in_order_and_are_in_checkpoints,
    a_stuck_inbox_refuses_asks_and_goes_on_after_stops,
    a_kernel_that_feeds_a_stuck_one_refuses_too,
    unread_events_hold_up_their_own_kernel_alone,
    timers_and_publications_wait_whole,
    stopped_and_expired_keys_leave_their_memory_to_other_kernels,
    an_address_reaches_no_later_actor_after_a_kernel_has_shrunk,
    an_endless_flood_ends_in_an_error_and_other_kernels_live,
    a_flood_that_can_drain_does_so_at_the_limit,
    extra_sends_wait_for_memory,
    idle_actors_expire_while_their_inbox_waits_for_a_slot,
    timers_that_are_due_free_the_memory_that_their_kernel_waits_for,
    a_kernel_is_found_stuck_amid_checkpoints,
    a_seeded_bank_keeps_its_money,
);
cases!(DEFAULT on CPU: by_default_states_may_take_most_of_the_memory);

const AMPLE: u64 = 1 << 30;

/// It gives up on memory after a quarter of a second, or on the slow simulator after half of one.
fn runtime(target: Target, budget: u64) -> Runtime {
    let timeout = Duration::from_secs(target.size(1, 2).into());
    target.builder().memory_budget(budget).stall_timeout(timeout).build().unwrap()
}

#[track_caller]
fn names_the_setting(error: impl Display) {
    assert!(error.to_string().contains("`RuntimeBuilder::memory_budget`"), "{error}");
}

/// Waits until nothing more can be handled.
async fn stuck(runtime: &Runtime) {
    names_the_setting(runtime.quiescence(Duration::MAX).await.unwrap_err());
}

/// Tells new keys from `first` on until that is refused, and returns how many were accepted.
async fn tell_until_refused(kernel: &Visitors, first: u64) -> u64 {
    let mut keys = first..;
    let error = kernel.tell_all(keys.by_ref().map(|key| (key, Visit::of(1)))).await.unwrap_err();
    names_the_setting(&error);
    let SendError::NoRoom(unsent) = error else { panic!("{error}") };
    keys.start - first - unsent.len() as u64
}

async fn tells_to_new_keys_are_refused_and_none_is_dropped(target: Target) -> Outcome {
    const BUDGET: u64 = 128 << 10;
    let runtime = runtime(target, BUDGET);
    let kernel =
        visitors(&runtime, LaunchOptions::default().workers(2).mailbox(64).overflow()).await;
    let accepted = tell_until_refused(&kernel, 0).await;
    lossless(&runtime).await;
    assert_eq!(totals(&kernel).await.len() as u64, accepted);
    assert!((BUDGET * 3 / 4..BUDGET * 5 / 4).contains(&runtime.memory().states));

    // Known keys still answer, and that lets no tell slip in.
    for _ in 0..200 {
        assert_eq!(kernel.key(0).ask(Visit::of(0)).await?, 1);
    }
    let late = kernel.key(u64::MAX);
    let told = (0..1000).take_while(|_| late.try_tell(Visit::of(1)).is_ok()).count();
    assert!(told <= 64, "{told}");
    assert_eq!(late.tell(Visit::of(7)).await, Err(SendError::NoRoom(Visit::of(7))));

    runtime.set_memory_budget(u64::MAX)?;
    let unlimited =
        runtime.launch_keyed::<Visitor, u64>("unlimited", LaunchOptions::default()).await?;
    assert_eq!(unlimited.key(0).ask(Visit::of(1)).await?, 1);
    kernel.tell_all((0..accepted).map(|key| (1 << 40 | key, Visit::of(1)))).await?;
    assert_eq!(totals(&kernel).await.values().sum::<u64>(), 2 * accepted + told as u64);
    Ok(runtime.shutdown().await?)
}

async fn a_full_kernel_takes_tells_again_once_actors_have_stopped(target: Target) -> Outcome {
    let runtime = runtime(target, 64 << 10);
    let kernel =
        visitors(&runtime, LaunchOptions::default().workers(1).mailbox(32).overflow()).await;
    let mut living = tell_until_refused(&kernel, 0).await;
    for round in 1..4 {
        // The first half stops, so no layer can go.
        let stop = Visit::of(0).then(Visit::STOP, 0);
        let keys = Vec::from_iter(totals(&kernel).await.into_keys().take(living as usize / 2));
        kernel.ask_all(keys.iter().map(|&key| (key, stop)), |reply| _ = reply.unwrap()).await?;
        quiet(&runtime).await;
        let accepted = tell_until_refused(&kernel, round << 40).await;
        assert!(accepted >= living / 4, "{accepted} of {living}");
        living += accepted - keys.len() as u64;
        assert_eq!(totals(&kernel).await.len() as u64, living);
    }
    assert!(runtime.memory().states < 96 << 10, "{:?}", runtime.memory());
    lossless(&runtime).await;
    Ok(())
}

async fn sends_to_new_keys_wait_in_order_and_are_in_checkpoints(target: Target) -> Outcome {
    let runtime = runtime(target, 64 << 10);
    let kernel = visitors(&runtime, LaunchOptions::default().workers(2)).await;
    kernel.detach();
    // Each new key gets 1 and then 2, and the sender counts what it has sent.
    let send =
        |number: u64| (0, Visit::of(1 + number as u32 % 2).then(Visit::SEND, 1 + number / 2));
    let (mut answered, quick) = (0, kernel.with_timeout(Duration::from_secs(2)));
    let asked = quick.ask_all((0..).map(send), |reply| answered += u64::from(reply.is_ok())).await;
    names_the_setting(asked.unwrap_err());
    stuck(&runtime).await;
    let (stats, seen) = (kernel.stats(), totals(&kernel).await);
    assert!(stats.dead() == 0 && seen.len() as u64 + 100 < answered / 2, "{stats:?}");

    let restored = restore(Target::Cpu, save(&runtime).await).await;
    runtime.set_memory_budget(AMPLE)?;
    for runtime in [runtime, restored] {
        lossless(&runtime).await;
        let mut all = runtime.keyed_kernel::<Visitor, u64>("visitors")?.states().await?;
        all.sort_unstable_by_key(|(key, _)| *key);
        let [(0, sender), whole @ .., (_, last)] = &all[..] else { panic!("there is no sender") };
        assert!(whole.iter().all(|(_, visitor)| visitor.trail == 33));
        assert_eq!(sender.total, 3 * whole.len() as u64 + last.total);
        assert!(all.len() as u64 > answered / 2);
    }
    Ok(())
}

/// The queues have room for far more than is sent, so only the inbox's wait for slots can end the call.
async fn a_stuck_inbox_refuses_asks_and_goes_on_after_stops(target: Target) -> Outcome {
    const BUDGET: u64 = 4 << 20;
    let runtime = runtime(target, BUDGET);
    let options = LaunchOptions::default().workers(1).mailbox(32).overflow();
    let first = (0..BUDGET / 64).map(|key| (key, Visitor::default()));
    let kernel = runtime.launch_keyed_from("visitors", first, options).await?;
    let (sends, mut sent) = ((1 << 40..).map(|key| (0, Visit::of(1).then(Visit::SEND, key))), 0);
    let count = |reply| match reply {
        Ok(_) => sent += 1,
        Err(error) => assert!(matches!(error, AskError::Refused(SendError::NoRoom(_))), "{error}"),
    };
    names_the_setting(kernel.ask_all(sends, count).await.unwrap_err());
    for key in 1..=sent {
        kernel.key(key).stop().await?;
    }
    lossless(&runtime).await;
    assert_eq!(totals(&kernel).await.range(1 << 40..).count() as u64, sent);
    Ok(())
}

async fn a_kernel_that_feeds_a_stuck_one_refuses_too(target: Target) -> Outcome {
    let runtime = runtime(target, 32 << 10);
    let small = || LaunchOptions::default().workers(1).mailbox(32).overflow();
    let last = nodes(&runtime, "last", 1, small()).await;
    let counter =
        runtime.launch_actors::<Counter>("counter", 1, LaunchOptions::default().inactive()).await?;
    let relay = Node { counter: counter.address(0), ..Default::default() };
    let middle = nodes(&runtime, "middle", 1, small().initial(relay)).await;
    let first = nodes(&runtime, "first", 1, small().feeds(&middle)).await;
    let upstream = Upstream { to: middle.address(0) };
    let error = first.tell_all(std::iter::repeat((0, upstream))).await.unwrap_err();
    names_the_setting(error);
    assert_eq!(last.actor(0)?.ask(Add(1)).await?, 1);
    counter.activate().await?;
    lossless(&runtime).await;
    assert_eq!(states(&middle).await[0].sent, 2 * first.stats().handled);
    Ok(())
}

async fn unread_events_hold_up_their_own_kernel_alone(target: Target) -> Outcome {
    const BUDGET: u64 = 64 << 10;
    let runtime = runtime(target, BUDGET);
    let options = LaunchOptions::default().workers(1).mailbox(64).overflow();
    let (shouter, mut values) = (nodes(&runtime, "shouter", 1, options).await, 0..);
    let shouts = values.by_ref().map(|value| (0, Shout { value, end: Act::WELL }));
    let error = shouter.tell_all(shouts).await.unwrap_err();
    names_the_setting(&error);
    let accepted = values.start - error.into_message().len() as u32;
    assert!((BUDGET..2 * BUDGET).contains(&runtime.memory().queues), "{:?}", runtime.memory());

    let keyed = visitors(&runtime, LaunchOptions::default().workers(1)).await;
    assert!(fill(&keyed).await > BUDGET / 100);
    keyed.terminate().await?;
    let mut events = shouter.events();
    for value in 0..accepted {
        assert_eq!(events.next().await, Some(value.into()));
    }
    // Nobody is refused for a shortage that is over.
    shouter.actor(0)?.tell(Add(1)).await?;
    assert_eq!(shouter.stats().dead(), 0);
    Ok(runtime.shutdown().await?)
}

async fn timers_and_publications_wait_whole(target: Target) -> Outcome {
    let runtime = runtime(target, 64 << 10);
    let small = || LaunchOptions::default().workers(1).mailbox(32).overflow();
    let sink = runtime
        .launch_actors::<Counter>("sink", 1, LaunchOptions::default().mailbox(32).inactive())
        .await?;
    sink.actor(0)?.subscribe(NEWS)?;
    let (speaker, planner) = (
        nodes(&runtime, "speaker", 1, small()).await,
        nodes(&runtime, "planner", 1, small()).await,
    );
    let (to, canceller) = (sink.address(0), Default::default());
    let remind = Remind { to, canceller, millis: 0, repeats: 0 };
    names_the_setting(
        speaker.tell_all(std::iter::repeat((0, Announce { value: 1 }))).await.unwrap_err(),
    );
    names_the_setting(planner.tell_all(std::iter::repeat((0, remind))).await.unwrap_err());
    sink.activate().await?;
    let sent = speaker.stats().accepted + planner.stats().accepted;
    eventually(|| sink.stats().handled == sent);
    lossless(&runtime).await;
    Ok(())
}

async fn stopped_and_expired_keys_leave_their_memory_to_other_kernels(target: Target) -> Outcome {
    const BUDGET: u64 = 128 << 10;
    let runtime = runtime(target, BUDGET);
    let idle = LaunchOptions::default().workers(2).expire_after(Duration::from_millis(50), Leave);
    let first = (0..BUDGET / 64).map(|key| (key, Visitor::default()));
    let sessions = runtime.launch_keyed_from("sessions", first, idle).await?;
    assert!(runtime.memory().states > BUDGET * 3 / 4);
    eventually(|| sessions.stats().handled >= BUDGET / 64);
    while !sessions.states().await?.is_empty() {}

    let accounts = visitors(&runtime, LaunchOptions::default().workers(1)).await;
    let count = fill(&accounts).await;
    assert!(count > BUDGET / 100, "{count}");
    // The first ten live on, with the slots that they had.
    let stops = (10..count).map(|key| (key, Visit::of(0).then(Visit::STOP, 0)));
    accounts.ask_all(stops, |reply| _ = reply.unwrap()).await?;
    quiet(&runtime).await;
    let third = runtime.launch_keyed("third", LaunchOptions::default().workers(2)).await?;
    assert!(fill(&third).await > count * 3 / 4);

    third.terminate().await?;
    accounts.ask_all((0..500).map(|key| (key, Visit::of(1))), |reply| _ = reply.unwrap()).await?;
    assert_eq!(
        totals(&accounts).await,
        (0..500).map(|key| (key, 1 + u64::from(key < 10))).collect()
    );
    assert_eq!(sessions.key(3).ask(Visit::of(4)).await?, 4);
    Ok(())
}

async fn an_address_reaches_no_later_actor_after_a_kernel_has_shrunk(target: Target) -> Outcome {
    let runtime = runtime(target, 64 << 10);
    let kernel = visitors(&runtime, LaunchOptions::default().workers(1)).await;
    let visit_all = async |action| {
        let visits = (0..600).map(|key| (key, Visit::of(1).then(action, 0)));
        kernel.ask_all(visits, |reply| _ = reply.unwrap()).await
    };
    visit_all(Visit::NOTE).await?;
    let (_, last) = kernel.states().await?.into_iter().find(|(key, _)| *key == 599).unwrap();
    visit_all(Visit::STOP).await?;
    quiet(&runtime).await;
    let other = runtime.launch_keyed("other", LaunchOptions::default().workers(1)).await?;
    assert!(fill(&other).await > 600);
    other.terminate().await?;
    eventually(|| runtime.memory().states < 16 << 10);
    visit_all(0).await?;
    assert_eq!(kernel.actor_at(last.friend)?.ask(Visit::of(1)).await, Err(AskError::Stopped));
    Ok(())
}

async fn an_endless_flood_ends_in_an_error_and_other_kernels_live(target: Target) -> Outcome {
    const BUDGET: u64 = 256 << 10;
    let runtime = runtime(target, BUDGET);
    let flooder = nodes(&runtime, "flooder", 1, LaunchOptions::default()).await;
    flooder.actor(0)?.tell(Split { size: 1, depth: u32::MAX, seed: 1 }).await?;
    stuck(&runtime).await;
    assert_eq!(flooder.stats().dead(), 0);

    // A burst of another kernel overflows too, and goes on as its receiver works it off.
    let sink = runtime
        .launch_actors::<Counter>("sink", 1, LaunchOptions::default().mailbox(32).overflow())
        .await?;
    let relay = Node { counter: sink.address(0), ..Default::default() };
    let relays = nodes(&runtime, "relays", 4, LaunchOptions::default().initial(relay)).await;
    relays.ask_all((0..2400).map(|turn| (turn % 4, Relay {})), Result::unwrap).await?;
    eventually(|| sink.stats().handled == 4800);
    assert_eq!(sink.actor(0)?.ask(Get).await?.expected, [1200; 4]);

    let error = runtime.shutdown().await.unwrap_err();
    assert!(matches!(&error, Error::Exhausted(text) if text.contains("flooder")), "{error}");
    Ok(())
}

/// The host's tokens fill the budget. Each then hops within the very inbox that overflows.
async fn a_flood_that_can_drain_does_so_at_the_limit(target: Target) -> Outcome {
    let runtime = target.builder().memory_budget(128 << 10).build()?;
    let small = || LaunchOptions::default().workers(1).mailbox(32).overflow();
    let (ring, tokens) = (nodes(&runtime, "ring", 2, small()).await, target.size(20_000, 1500));
    ring.tell_all((0..tokens).map(|_| (0, Hop { size: 2, left: 5 }))).await?;
    let sink = runtime
        .launch_actors::<Counter>("sink", 1, LaunchOptions::default().mailbox(32).overflow())
        .await?;
    let spray = Spray { to: sink.address(0), count: 8, end: Act::WELL };
    ring.tell_all((0..tokens).map(|_| (1, spray))).await?;
    lossless(&runtime).await;
    assert_eq!(
        (ring.stats().handled, sink.stats().handled),
        (7 * u64::from(tokens), 8 * u64::from(tokens))
    );
    Ok(())
}

/// Together the invitations need far more pages than the budget has, and their receiver is paused.
async fn extra_sends_wait_for_memory(target: Target) -> Outcome {
    let (runtime, count) = (runtime(target, 1 << 20), 1500);
    let small = LaunchOptions::default().workers(1).mailbox(32).overflow();
    let guests = visitors(&runtime, small.inactive()).await;
    let hosts = runtime
        .launch_actors::<Visitor>("hosts", 24, LaunchOptions::default().workers(1).inactive())
        .await?;
    // Each reserves room for all, and sends to few.
    let invite = Invite {
        guests: hosts.shared_buffer(&[7; 30]).await?,
        to: guests.keyed_address(),
        count,
        action: 0,
    };
    hosts.tell_all((0..24).map(|index| (index, invite))).await?;
    hosts.activate().await?;
    guests.activate().await?;
    lossless(&runtime).await;
    assert_eq!(totals(&guests).await, [(7, 24 * 465)].into());

    // Now the states leave so little that even one invitation has to wait for the budget.
    runtime.set_memory_budget(8 << 20)?;
    let first = (0..150_000).map(|key| (key, Visitor::default()));
    let _others =
        runtime.launch_keyed_from::<_, u64>("others", first, LaunchOptions::default()).await?;
    hosts.actor(0)?.tell(Invite { count: 10 * count, ..invite }).await?;
    stuck(&runtime).await;
    runtime.set_memory_budget(AMPLE)?;
    lossless(&runtime).await;
    assert_eq!(totals(&guests).await, [(7, 25 * 465)].into());
    Ok(())
}

async fn idle_actors_expire_while_their_inbox_waits_for_a_slot(target: Target) -> Outcome {
    let runtime = target.builder().memory_budget(32 << 10).build()?;
    let idle = LaunchOptions::default().workers(1).expire_after(Duration::from_millis(100), Leave);
    let sessions = visitors(&runtime, idle.inactive()).await;
    let host = runtime.launch_actors::<Visitor>("host", 1, LaunchOptions::default()).await?;
    // The invitation needs more than this budget.
    runtime.set_memory_budget(AMPLE)?;
    let guests = host.shared_buffer(&Vec::from_iter(0..1200)).await?;
    host.actor(0)?
        .ask(Invite { guests, to: sessions.keyed_address(), count: 1200, action: 0 })
        .await?;
    runtime.set_memory_budget(32 << 10)?;
    sessions.activate().await?;
    let (mut events, mut keys) = (sessions.events(), BTreeSet::new());
    while keys.len() < 1200 {
        assert!(keys.insert(events.next().await.unwrap().key));
    }
    assert!(runtime.memory().states <= 32 << 10);
    Ok(())
}

async fn timers_that_are_due_free_the_memory_that_their_kernel_waits_for(
    target: Target,
) -> Outcome {
    let runtime = runtime(target, 64 << 10);
    let options = LaunchOptions::default().workers(1).mailbox(64).overflow();
    let kernel = runtime.launch_actors::<Visitor>("visitors", 1, options).await?;
    let remind = Visit::of(1).then(Visit::REMIND, 100_000);
    kernel.tell_all((0..1000).map(|_| (0, remind))).await?;
    eventually(|| kernel.stats().handled == 2000);
    lossless(&runtime).await;
    Ok(())
}

async fn a_kernel_is_found_stuck_amid_checkpoints(target: Target) -> Outcome {
    let runtime = runtime(target, 64 << 10);
    let flooder =
        nodes(&runtime, "flooder", 1, LaunchOptions::default().mailbox(32).overflow()).await;
    flooder.actor(0)?.tell(Split { size: 1, depth: u32::MAX, seed: 1 }).await?;
    let saves = async {
        loop {
            save(&runtime).await;
        }
    };
    futures_lite::future::or(stuck(&runtime), saves).await;
    Ok(flooder.terminate().await?)
}

/// Transfers go to old and new keys, some handlers panic, the budget is soon spent, and the bank moves between back ends.
async fn a_seeded_bank_keeps_its_money(target: Target) -> Outcome {
    const MONEY: u64 = 1 << 30;
    std::panic::set_hook(Box::new(|panic| {
        if panic.payload_as_str() != Some("as asked") {
            eprintln!("{panic}");
        }
    }));
    let (mut random, mut bank) = (fastrand::Rng::with_seed(23), runtime(target, 32 << 10));
    let first = (0..16).map(|key| (key, Visitor { total: MONEY / 16, ..Visitor::default() }));
    bank.launch_keyed_from::<_, u64>("accounts", first, LaunchOptions::default().workers(2))
        .await?
        .detach();
    let mut refusals = 0;
    for (round, to) in (1..).zip([Target::Cpu, target, Target::Cpu]) {
        let (accounts, mut letters) =
            (bank.keyed_kernel::<Visitor, u64>("accounts")?, bank.dead_letters(1 << 16));
        let _faults = bank.faults(1);
        let step = |_| match random.u32(..200) {
            0 => (random.u64(4..64), Visit::of(0).then(Visit::PANIC, 0)),
            1..100 => (
                random.u64(..16),
                Visit::of(random.u32(..1000)).then(Visit::TRANSFER, random.u64(..64)),
            ),
            _ => (
                random.u64(..4),
                Visit::of(random.u32(..1000)).then(Visit::TRANSFER, random.u64(..)),
            ),
        };
        refusals += u32::from(accounts.tell_all((0..1500).map(step)).await.is_err());
        refusals += u32::from(bank.quiescence(Duration::MAX).await.is_err());
        let checkpoint = save(&bank).await;
        // A credit to a poisoned key is a dead letter, which the bank sends again.
        let letters = std::iter::from_fn(|| letters.try_next()).map(Result::unwrap);
        let credits =
            letters.filter_map(|letter| letter.key::<u64>().zip(letter.message::<Visit>()));
        let credits = Vec::from_iter(credits.filter(|(_, visit)| visit.action == 0));
        accounts.terminate().await?;

        bank = runtime(to, AMPLE);
        let mut letters = bank.dead_letters(1 << 16);
        bank.restore(checkpoint).await?;
        quiet(&bank).await;
        let accounts = bank.keyed_kernel::<Visitor, u64>("accounts")?;
        for (key, _) in accounts.poisoned().await? {
            accounts.key(key).clear_poison().await?;
        }
        let later = std::iter::from_fn(|| letters.try_next()).map(Result::unwrap);
        let later = later.filter_map(|letter| letter.key::<u64>().zip(letter.message::<Visit>()));
        accounts.tell_all(later.filter(|(_, visit)| visit.action == 0).chain(credits)).await?;
        assert_eq!(totals(&accounts).await.values().sum::<u64>(), MONEY, "round {round}");
        bank.set_memory_budget(32 << 10)?;
    }
    assert!(refusals != 0, "the budget was never spent");
    Ok(())
}

async fn by_default_states_may_take_most_of_the_memory(target: Target) -> Outcome {
    let text = std::fs::read_to_string("/proc/meminfo")?;
    let total = 1024 * text.split_whitespace().nth(1).unwrap().parse::<u64>()?;
    assert!(target.runtime().memory().budget <= total * 3 / 4 + (1 << 20));
    // A lower limit of the process stands in for a container's.
    let limit = (2u64 << 30).min(total);
    let limits = libc::rlimit { rlim_cur: limit, rlim_max: limit };
    // SAFETY: the pointer is to a whole `rlimit`.
    assert_eq!(unsafe { libc::setrlimit(libc::RLIMIT_DATA, &raw const limits) }, 0);
    assert_eq!(target.runtime().memory().budget, limit / 4 * 3);
    Ok(())
}
