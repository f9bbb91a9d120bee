//! What a service does with a large kernel beside its small asks: new keys, larger messages, fan-in, events and checkpoints.

use warpring::bench::inputs::random;
use warpring::bench::{Sample, Setup, Workload};
use warpring::{
    Checkpoint, Error, Kernel, KeyedKernel, LaunchOptions, Program, Runtime, include_program,
};
use warpring_actors::Tills;
use warpring_actors::tills::{Announce, Basket, Pay, Remit, Till};

use super::messaging::{ACTORS, PATIENCE};

const PROGRAM: Program = include_program!(Tills);

pub fn workloads() -> Vec<Workload> {
    let workloads = [
        (
            by_key("everyday-ask-64", ask_with_64_bytes),
            "one ask of a random key, with 64 bytes each way",
        ),
        (by_key("everyday-states-by-key", states_by_key), "reading all keys and states"),
        (
            anew("everyday-new-keys", new_keys),
            "for each message of an ask_all that starts its actor",
        ),
        (anew("everyday-launch", launch), "the launch of a kernel, until its first reply"),
        (
            by_index("everyday-fan-in", fan_in),
            "for each of a fifth of the actors, which all send to one",
        ),
        (
            by_index("everyday-events", events),
            "for each event of a tell_all, until the last is read",
        ),
        (by_index("everyday-event", event), "one tell, until its event is read"),
        (by_index("everyday-checkpoint", checkpoint), "one checkpoint, to the temporary folder"),
        (
            by_index("everyday-restore", restore),
            "opening that, and restoring it in another runtime",
        ),
    ];
    let scoped = |(row, scope): (Workload, _)| row.timing_scope(&format!("host clock: {scope}"));
    workloads.map(scoped).map(|row| row.scale(ACTORS).slow()).into()
}

/// A row on a kernel whose keys are `random(index)`, with the oracle's copy of each till.
fn by_key(
    name: &str,
    iterate: impl AsyncFn(&KeyedKernel<Till, u64>, &mut [Till], &mut Sample) -> Result<(), Error>
    + Copy
    + 'static,
) -> Workload {
    let set_up = async |setup: &mut Setup<'_>| {
        let (tills, options) =
            (first_tills(setup.scale()), LaunchOptions::default().tier(setup.tier()));
        let kernel = setup
            .runtime()
            .launch_keyed_from("tills", (0..).map(random).zip(tills.clone()), options)
            .await?;
        setup.watch(&kernel);
        Ok((kernel, tills))
    };
    Workload::new(name, PROGRAM, set_up, async move |(kernel, tills), _, sample| {
        iterate(kernel, tills, sample).await
    })
}

fn first_tills(count: u32) -> Vec<Till> {
    (0..count.into()).map(|cents| Till { cents }).collect()
}

fn by_index(
    name: &str,
    iterate: impl AsyncFn(&Kernel<Till>, &Runtime, &mut Sample) -> Result<(), Error> + Copy + 'static,
) -> Workload {
    let set_up = async |setup: &mut Setup<'_>| {
        let kernel = setup.launch("tills", setup.scale(), LaunchOptions::default()).await?;
        kernel.tell_all((0..kernel.actors()).map(|index| (index, Pay(index.into())))).await?;
        setup.runtime().quiescence(PATIENCE).await?;
        Ok(kernel)
    };
    Workload::new(name, PROGRAM, set_up, async move |kernel, runtime, sample| {
        iterate(kernel, runtime, sample).await
    })
}

/// A row that launches a kernel of this many actors in each iteration.
fn anew(
    name: &str,
    iterate: impl AsyncFn(u32, &Runtime, &mut Sample) -> Result<(), Error> + Copy + 'static,
) -> Workload {
    let set_up = async |setup: &mut Setup<'_>| {
        // This one starts the runtime's threads, and gives the row its shape.
        setup.launch::<Till>("first", 1, LaunchOptions::default()).await?;
        Ok(setup.scale())
    };
    Workload::new(name, PROGRAM, set_up, async move |count, runtime, sample| {
        iterate(*count, runtime, sample).await
    })
}

/// How many single calls an iteration makes: fewer at the smaller scales.
fn calls(actors: usize) -> usize {
    (actors / 500).max(2)
}

async fn ask_with_64_bytes(
    kernel: &KeyedKernel<Till, u64>,
    tills: &mut [Till],
    sample: &mut Sample,
) -> Result<(), Error> {
    let mut draw = tills[0].cents;
    for _ in 0..calls(tills.len()) {
        draw = random(draw);
        let (index, amounts) =
            (draw % tills.len() as u64, [0, 1, 2, 3, 4, 5, 6, 7].map(|at| draw >> at));
        let reply = sample.time(1, kernel.key(random(index)).ask(Basket(amounts))).await?;
        sample.check(reply, amounts.map(|cents| tills[index as usize].add(cents)));
    }
    // The next iteration draws other keys.
    sample.check(kernel.key(random(0)).ask(Pay(1)).await?, tills[0].add(1));
    Ok(())
}

async fn states_by_key(
    kernel: &KeyedKernel<Till, u64>,
    tills: &mut [Till],
    sample: &mut Sample,
) -> Result<(), Error> {
    let states = sample.time(1, kernel.states()).await?;
    sample.check(states.len(), tills.len());
    sample.check(states.iter().position(|(key, till)| *key != random(till.cents)), None);
    Ok(())
}

async fn new_keys(count: u32, runtime: &Runtime, sample: &mut Sample) -> Result<(), Error> {
    let kernel = runtime.launch_keyed::<Till, u64>("timed", LaunchOptions::default()).await?;
    let (payments, mut replies) =
        ((0..count.into()).map(|at| (random(at), Pay(at))), Vec::with_capacity(count as usize));
    sample.time(count.into(), kernel.ask_all(payments, |reply| replies.push(reply.ok()))).await?;
    sample.check(replies.into_iter().eq((0..count.into()).map(Some)), true);
    kernel.terminate().await
}

async fn launch(count: u32, runtime: &Runtime, sample: &mut Sample) -> Result<(), Error> {
    let starting = async {
        let kernel =
            runtime.launch_actors::<Till>("timed", count, LaunchOptions::default()).await?;
        Ok::<_, Error>((kernel.actor(count - 1)?.ask(Pay(7)).await?, kernel))
    };
    let (reply, kernel) = sample.time(1, starting).await?;
    sample.check(reply, 7);
    kernel.terminate().await
}

async fn fan_in(
    kernel: &Kernel<Till>,
    runtime: &Runtime,
    sample: &mut Sample,
) -> Result<(), Error> {
    let (count, before) = (kernel.actors() / 5, kernel.actor(0)?.ask(Pay(0)).await?);
    let flood = async {
        kernel.tell_all((0..count).map(|index| (index, Remit(index.into())))).await?;
        runtime.quiescence(PATIENCE).await
    };
    sample.time(count.into(), flood).await?;
    sample.check(kernel.actor(0)?.ask(Pay(0)).await? - before, (0..count.into()).sum());
    Ok(())
}

async fn events(kernel: &Kernel<Till>, _: &Runtime, sample: &mut Sample) -> Result<(), Error> {
    let (count, mut feed, mut sum) = (kernel.actors(), kernel.events(), 0);
    let both = async {
        kernel.tell_all((0..count).map(|index| (index, Announce(index.into())))).await?;
        for _ in 0..count {
            sum += feed.next().await.ok_or(Error::Stopped)?;
        }
        Ok::<_, Error>(())
    };
    sample.time(count.into(), both).await?;
    sample.check(sum, (0..count.into()).sum());
    Ok(())
}

async fn event(kernel: &Kernel<Till>, _: &Runtime, sample: &mut Sample) -> Result<(), Error> {
    let mut feed = kernel.events();
    for draw in (0..calls(kernel.actors() as usize) as u64).map(random) {
        let both = async {
            kernel.actor(draw as u32 % kernel.actors())?.tell(Announce(draw)).await?;
            Ok::<_, Error>(feed.next().await)
        };
        let event = sample.time(1, both).await?;
        sample.check(event, Some(draw));
    }
    Ok(())
}

async fn checkpoint(_: &Kernel<Till>, runtime: &Runtime, sample: &mut Sample) -> Result<(), Error> {
    save_and_restore(runtime, sample, true).await
}

async fn restore(_: &Kernel<Till>, runtime: &Runtime, sample: &mut Sample) -> Result<(), Error> {
    save_and_restore(runtime, sample, false).await
}

/// Times one of the two halves.
async fn save_and_restore(
    runtime: &Runtime,
    sample: &mut Sample,
    times_save: bool,
) -> Result<(), Error> {
    let folder = tempfile::tempdir().map_err(|error| Error::Exhausted(error.to_string()))?;
    let (path, other) = (
        folder.path().join("tills"),
        Runtime::builder(PROGRAM).backend(runtime.backend()).build()?,
    );
    let saving = runtime.checkpoint(&path, &[]);
    let restoring = async { other.restore(Checkpoint::open(&path, PROGRAM)?).await.map(drop) };
    match times_save {
        true => sample.time(1, saving).await.and(restoring.await)?,
        false => saving.await.and(sample.time(1, restoring).await)?,
    }
    let states = other.kernel::<Till>("tills")?.states().await?;
    sample.check(
        states
            .iter()
            .map(|till| till.cents)
            .eq(0..runtime.kernel::<Till>("tills")?.actors().into()),
        true,
    );
    other.shutdown().await
}
