//! Local arrays and networks, in a handler that has a team only while there are few messages.

use futures_lite::future;
use warpring::{AskError, KeyedKernel, LaunchOptions, Policy, Runtime, Supervision};
use warpring_core::nn::{Activation, Weights};
use warpring_core::{Accepts, BufferError, Data, Handler};
use warpring_suite_actors::{Evaluate, Judge, Rules, Tabulate};

use crate::harness::{Outcome, Target, cases};

cases!(CASES on ALL:
    a_network_gives_the_same_bits_alone_and_in_any_batch,
    a_network_that_does_not_fit_is_a_fault,
    a_local_array_is_whole_and_a_panic_in_it_costs_one_message,
);

type Judges = KeyedKernel<Judge, u32>;
type Reply<M> = Result<<Judge as Handler<M>>::Reply, AskError<M>>;

async fn judges(runtime: &Runtime) -> Judges {
    let restarts = Supervision::default().on_panic(Policy::Restart);
    let options = LaunchOptions::default().workers(1).supervision(restarts);
    runtime.launch_keyed("judges", options).await.unwrap()
}

async fn install(judges: &Judges, weights: &Weights) -> Outcome {
    let network = weights.network(judges.shared_buffer(weights.rows()).await?);
    Ok(judges.set_settings(Rules { network, ..Rules::default() }).await?)
}

fn random_weights(layers: &[(usize, Activation)], random: &mut fastrand::Rng) -> Weights {
    let mut all = Weights::new(5).unwrap();
    for &(outputs, activation) in layers {
        let mut draw = |count| Vec::from_iter((0..count).map(|_| random.f32() - 0.5));
        all.dense(&draw(outputs * all.outputs()), &draw(outputs), activation).unwrap();
    }
    all
}

/// Queues all the messages while the kernel is paused, so that they come in full batches.
async fn ask_at_once<M: Data + Copy>(
    runtime: &Runtime,
    judges: &Judges,
    messages: &[(u32, M)],
) -> Vec<Reply<M>>
where
    Judge: Accepts<M>,
{
    judges.deactivate().await.unwrap();
    let (mut replies, accepted) = (Vec::new(), judges.stats().accepted + messages.len() as u64);
    let ask = judges.ask_all(messages.iter().copied(), |reply| replies.push(reply));
    let release = async {
        while judges.stats().accepted < accepted {
            future::yield_now().await;
        }
        // On the GPU, a checkpoint waits until the messages have reached the mailbox.
        crate::checkpoints::save(runtime).await;
        judges.activate().await.unwrap();
    };
    future::zip(ask, release).await.0.unwrap();
    replies
}

async fn a_network_gives_the_same_bits_alone_and_in_any_batch(target: Target) -> Outcome {
    use Activation::{Gelu, Identity, Relu, Sigmoid, Silu, Tanh};
    let (runtime, mut random) = (target.runtime(), fastrand::Rng::with_seed(1));
    let judges = judges(&runtime).await;
    // Different keys, one key many times, and some of each.
    let keys = Vec::from_iter((0..32).chain([7; 8]).chain((0..12).map(|key| key % 10)));
    let shapes: [&[_]; 3] = [
        &[(3, Sigmoid)],
        &[(128, Relu), (1, Identity), (66, Tanh), (3, Identity)],
        &[(9, Gelu), (70, Silu), (17, Relu), (1, Tanh), (3, Identity)],
    ];
    for layers in shapes {
        let weights = random_weights(layers, &mut random);
        install(&judges, &weights).await?;
        let draw = |&key| (key, Evaluate([(); 5].map(|()| 4.0 * random.f32() - 2.0)));
        let messages = Vec::from_iter(keys.iter().map(draw));
        let mut replies = ask_at_once(&runtime, &judges, &messages).await;
        replies[3] = judges.key(3).ask(messages[3].1).await;
        for ((_, Evaluate(inputs)), reply) in messages.iter().zip(replies) {
            let expected: [f32; 3] = weights.run(inputs).unwrap();
            assert_eq!(reply?.map(f32::to_bits), expected.map(f32::to_bits), "{layers:?}");
        }
    }
    let calls: u32 = judges.states().await?.iter().map(|(_, judge)| judge.calls).sum();
    assert_eq!(calls as usize, shapes.len() * (keys.len() + 1));
    Ok(())
}

async fn a_network_that_does_not_fit_is_a_fault(target: Target) -> Outcome {
    let (runtime, mut random) = (target.runtime(), fastrand::Rng::with_seed(1));
    let judges = judges(&runtime).await;
    let ask = async || judges.key(0).ask(Evaluate([1.0; 5])).await;
    assert_eq!(ask().await, Err(AskError::Fault(BufferError::Unknown.into())));

    install(&judges, &random_weights(&[(4, Activation::Relu)], &mut random)).await?;
    assert_eq!(ask().await, Err(AskError::Fault(BufferError::WrongShape.into())));

    let weights = random_weights(&[(70, Activation::Relu), (3, Activation::Relu)], &mut random);
    let network = weights.network(judges.shared_buffer(&weights.rows()[1..]).await?);
    judges.set_settings(Rules { network, ..Rules::default() }).await?;
    assert_eq!(ask().await, Err(AskError::Fault(BufferError::WrongShape.into())));
    Ok(())
}

async fn a_local_array_is_whole_and_a_panic_in_it_costs_one_message(target: Target) -> Outcome {
    let runtime = target.runtime();
    let (judges, mut faults) = (judges(&runtime).await, runtime.faults(8));
    // The first batch has a lane for each message. The rest are for one key, and so go to a team.
    let order = |number: u32| {
        let panics_at = match number {
            0 | 33 => 0,
            9 | 35 => 17,
            31 | 36 => 34,
            _ => 99,
        };
        (number.min(32), Tabulate { factor: 0.1 * f64::from(number), panics_at })
    };
    let orders = Vec::from_iter((0..38).map(order));
    for ((_, order), reply) in orders.iter().zip(ask_at_once(&runtime, &judges, &orders).await) {
        if order.panics_at == 99 {
            assert_eq!(reply?, std::array::from_fn(|at| order.factor.mul_add(at as f64, -1.0)));
        } else {
            assert_eq!(reply, Err(AskError::Panicked));
            assert!(faults.next().await.unwrap()?.to_string().contains("judge.rs"));
        }
    }
    let calls: u32 = judges.states().await?.iter().map(|(_, judge)| judge.calls).sum();
    // The last key has had one message since its last restart.
    assert_eq!(calls, 29 + 1);
    Ok(())
}
