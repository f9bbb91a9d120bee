//! Enums, containers and padding, wherever data goes.

use std::time::Duration;

use warpring::{
    AskError, Backend, Checkpoint, Error, Fault, Kernel, LaunchOptions, Policy, Program, Runtime,
    Supervision, Tier, Topic, include_program,
};
use warpring_core::CapacityError;
use warpring_suite_actors::mover::{Move, Mover, Movers};
use warpring_suite_actors::ordinary::{Auditor, Card, Cards, Declined, Order, Payment};

use crate::harness::{Outcome, Target, cases, lossless, quiet};

cases!(CASES on ALL:
    values_travel_and_replay_unchanged,
    an_enum_is_a_faults_code,
    a_reply_of_another_type_is_an_error,
    a_team_works_on_padded_elements,
    equal_states_are_stored_alike_and_restored,
    copies_and_fills_give_the_same_bytes_at_any_alignment_and_overlap,
);

pub const PROGRAM: Program = include_program!(Cards);

pub fn runtime(target: Target) -> Runtime {
    let backend = if target == Target::Cpu { Backend::Cpu } else { Backend::Cuda };
    Runtime::builder(PROGRAM).backend(backend).threads(2).build().unwrap()
}

async fn cards(runtime: &Runtime, options: LaunchOptions<Card>) -> Kernel<Card> {
    runtime.launch_actors("cards", 2, options).await.unwrap()
}

pub fn payment(amount: u32) -> Payment<u32> {
    Payment { is_online: amount % 2 == 1, amount }
}

pub fn pay(shop: u16, amount: u32) -> Order {
    Order::Pay { shop, payment: payment(amount) }
}

async fn values_travel_and_replay_unchanged(target: Target) -> Outcome {
    const ORDERS: Topic<Order> = Topic::named("orders");
    let (runtime, holder) = (runtime(target), "Zo".parse()?);
    let options = LaunchOptions::default().initial(Card { holder, ..Card::default() });
    let cards = cards(&runtime, options.room_to_spawn(2).tier(Tier::Checked)).await;
    let (first, second) = (cards.actor(0)?, cards.actor(1)?);
    first.subscribe(ORDERS)?;
    let mut published = runtime.subscribe(ORDERS, 1);

    cards.tell_all((1..=4).map(|amount| (0, pay(7, amount)))).await?;
    lossless(&runtime).await;
    second.tell(Order::Charge(first.address(), payment(5))).await?;
    runtime.publish(ORDERS, Order::Append("ëé".parse()?)).await?;
    first.tell_after(Duration::ZERO, Order::Limit(Some(1 << 40).into()))?;
    while first.ask(Order::Show).await?.limit.is_none() {}
    lossless(&runtime).await;

    let expected = Card {
        is_frozen: false,
        limit: Some(1 << 40).into(),
        recent: [3, 4, 5].map(payment).into_iter().collect(),
        shops: [7, 0].try_into()?,
        holder: "Zoë".parse()?,
    };
    assert_eq!(first.ask(Order::Show).await?, expected);
    assert_eq!(first.ask(Order::Copy).await?, expected);
    assert_eq!(cards.spawn(expected).await?.ask(Order::Show).await?, expected);
    assert_eq!(cards.events().next().await, Some(payment(5)));
    assert_eq!(published.next().await, Some(Ok(Order::Append("ëé".parse()?))));
    quiet(&runtime).await;
    let verification = cards.verification().unwrap();
    assert!(verification.replayed >= 10 && verification.mismatches == 0, "{verification:?}");
    Ok(())
}

async fn an_enum_is_a_faults_code(target: Target) -> Outcome {
    let runtime = runtime(target);
    let resume = Supervision::default().on_fault(Policy::Resume);
    let cards = cards(&runtime, LaunchOptions::default().supervision(resume)).await;
    let mut dead_letters = runtime.dead_letters(8);
    let limit = Order::Limit(Some(9).into());
    let orders =
        [limit, pay(1, 10), pay(1, 1), pay(2, 1), pay(3, 1), Order::Freeze(true), pay(1, 1)];
    let mut faults = Vec::new();
    let note = |reply| {
        if let Err(AskError::Fault(fault)) = reply {
            faults.push(Declined::try_from(fault));
        }
    };
    cards.ask_all(orders.map(|order| (0, order)), note).await?;
    let full = Fault::from(CapacityError(()));
    assert_eq!(faults, [Ok(Declined::OverLimit), Err(full), Ok(Declined::Frozen)]);
    assert_eq!(dead_letters.next().await.unwrap()?.message(), Some(pay(1, 10)));
    Ok(())
}

async fn a_reply_of_another_type_is_an_error(target: Target) -> Outcome {
    let runtime = runtime(target);
    let card = cards(&runtime, LaunchOptions::default()).await.actor(0)?;
    // The byte lands on `is_frozen`.
    assert_eq!(card.ask(Order::Misforward(2)).await, Err(AskError::InvalidReply));
    assert_eq!(card.ask(Order::Show).await?, Card::default());
    Ok(())
}

async fn a_team_works_on_padded_elements(target: Target) -> Outcome {
    let runtime = runtime(target);
    let auditors = runtime.launch_actors::<Auditor>("audit", 1, LaunchOptions::default()).await?;
    let (auditor, online) = (auditors.actor(0)?, |amount| Payment { is_online: true, amount });
    let buffer = auditor.owned_buffer(&Vec::from_iter((0..70).map(payment))).await?;
    auditors.write_buffer(buffer, 45, &[payment(1000)]).await?;
    assert_eq!(auditor.ask(buffer).await?, online(1000));
    assert_eq!(auditors.read_buffer(buffer).await?[44..47], [44, 1000, 46].map(online));
    let Err(Error::Invalid(problem)) = auditors.shared_buffer(&[true]).await else { panic!() };
    assert!(problem.ends_with("no state or message has a `Buffer<bool>`"), "{problem}");
    Ok(())
}

async fn equal_states_are_stored_alike_and_restored(target: Target) -> Outcome {
    let (first, folder) = (runtime(target), tempfile::tempdir()?);
    let cards = cards(&first, LaunchOptions::default()).await;
    // The first card's ring is rotated, and its `None` lies over an old limit.
    let (secret, holder) = (0x5EC2_E75E_C2E7_u64, Order::Append("Kim".parse()?));
    let detour = [Order::Limit(Some(secret).into()), pay(7, 1), Order::Limit(None.into())];
    let orders = [pay(7, 2), pay(7, 3), pay(7, 4), holder];
    cards.tell_all(detour.into_iter().chain(orders).map(|order| (0, order))).await?;
    cards.tell_all(orders.map(|order| (1, order))).await?;
    let card = cards.actor(0)?.ask(Order::Show).await?;
    lossless(&first).await;
    cards.deactivate().await?;
    cards.actor(0)?.tell(Order::Freeze(true)).await?;
    let path = folder.path().join("cards");
    first.checkpoint(&path, &[]).await?;

    let file = std::fs::read(&path)?;
    let both = warpring_core::raw::with_canonical_bytes(&card, |bytes| bytes.repeat(2));
    assert!(file.windows(both.len()).any(|bytes| bytes == both));
    assert!(!file.windows(8).any(|bytes| bytes == secret.to_le_bytes()));
    for to in [Target::Cpu, target] {
        let second = runtime(to);
        second.restore(Checkpoint::open(&path, PROGRAM)?).await?;
        let cards = second.kernel::<Card>("cards")?;
        cards.activate().await?;
        assert_eq!(cards.actor(0)?.ask(Order::Show).await?, Card { is_frozen: true, ..card });
        assert_eq!(cards.actor(1)?.ask(Order::Show).await?, card);
    }
    Ok(())
}

/// The device build has these move words where it can.
async fn copies_and_fills_give_the_same_bytes_at_any_alignment_and_overlap(
    target: Target,
) -> Outcome {
    let backend = if target == Target::Cpu { Backend::Cpu } else { Backend::Cuda };
    let runtime = Runtime::builder(include_program!(Movers)).backend(backend).build()?;
    let movers = runtime.launch_actors::<Mover>("movers", 32, LaunchOptions::default()).await?;
    let (mut random, mut models) = (fastrand::Rng::with_seed(1), [Mover([0; 400]); 32]);
    let changes = Vec::from_iter((0..3000).map(|at| {
        let [from, to, length] = [48, 48, 340].map(|most| {
            let unit = [1, 4, 8, 8][random.usize(..4)];
            random.u16(..=most) / unit * unit
        });
        (at % 32, Move { way: random.u16(..Move::WAYS), from, to, length })
    }));
    let mut replies = Vec::new();
    movers.ask_all(changes.clone(), |reply| replies.push(reply.unwrap())).await?;
    for ((index, change), reply) in changes.into_iter().zip(replies) {
        let model = &mut models[index as usize];
        assert_eq!(reply, [model.apply(change).into(), model.digest()], "{change:?}");
    }
    Ok(())
}
