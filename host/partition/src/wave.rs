//! One partition in its runtime: a kernel for each of the declared ones.
//!
//! Its handlers' sends all go to the host, even those to its own keys. So the host has seen every key that a wave
//! can have changed, and reads just those states, before and after.

use std::borrow::Cow;
use std::sync::Arc;

use foldhash::HashMap;
use warpring_core::Data;
use warpring_core::raw::Limit;
use warpring_runtime::support::Mutex;
use warpring_runtime::untyped::{Activity, Actors, AnyKernel, Reply, Request, WaveGroup};
use warpring_runtime::{AskError, Error, Migrations, Runtime};

use super::batch::{Changes, Outcome};
use super::check::{Checked, Task};
use super::kernels::Kernels;
use super::output::Output;
use super::parked::{Parked, ParkedStates};
use super::restore::{Conversion, restore};
use super::tracker::{Tracker, distinct_keys};

/// One partition in its runtime.
#[derive(Debug)]
pub struct Partition {
    kernels: Arc<Kernels>,
    /// Its number, and how many there are.
    place: (u32, u32),
    running: Vec<AnyKernel>,
    parked: Mutex<Parked>,
    conversions: Vec<Conversion>,
    /// Held during a wave, which relies on being the only sender.
    turn: async_lock::Mutex<()>,
}

impl Partition {
    /// Launches the actors that `history` leaves, oldest first. `sharing` is how many partitions the runtime may have.
    ///
    /// A state that cannot be converted is [parked](Self::parked), and all others are launched. It fails with
    /// [`Error::Exhausted`] if the runtime's memory budget has no room for them.
    pub async fn launch(
        (runtime, sharing): (&Runtime, u32),
        kernels: &Arc<Kernels>,
        place: (u32, u32),
        (history, migrations): (Vec<Changes>, &Migrations),
    ) -> Result<Self, Error> {
        kernels.types()?;
        kernels.fit(runtime)?;
        let restored = restore(kernels, history, place, migrations).map_err(|problem| {
            Error::Invalid(format!("the stored actors of partition {}: {problem}", place.0))
        })?;
        let (memory, living) = (runtime.memory(), restored.living.iter());
        let needed: u64 = living.map(|it| (it.keys.len() + it.states.len()) as u64).sum();
        if needed > memory.budget.saturating_sub(memory.states) {
            let mib = needed.div_ceil(1 << 20);
            return Err(Error::Exhausted(format!("its actors need {mib} MiB: {}", Limit::Budget)));
        }
        let mut running = Vec::new();
        for (kernel, living) in kernels.list.iter().zip(restored.living) {
            let (mut options, share) =
                (kernel.options.clone(), runtime.parallelism() / sharing.max(1));
            options.workers = options.workers.or((sharing > 1).then_some(share.max(1)));
            let (name, actors) =
                (format!("{}/{}", kernel.name, place.0), kernel.population(living));
            running.push(runtime.launch_untyped(&name, &kernel.actor, actors, options).await?);
        }
        Ok(Self {
            kernels: Arc::clone(kernels),
            place,
            running,
            parked: Mutex::new(restored.parked),
            conversions: restored.conversions,
            turn: async_lock::Mutex::new(()),
        })
    }

    /// The states that its launch has converted, before and after. Only the first call gets them.
    pub fn take_conversions(&mut self) -> Vec<Conversion> {
        std::mem::take(&mut self.conversions)
    }

    /// The states that this program cannot take. They stay among its [states](Self::states) as they were stored. Their
    /// keys count as poisoned, until a later launch converts them or they are stopped.
    pub fn parked(&self) -> Vec<ParkedStates> {
        self.parked.lock().describe(&self.kernels)
    }

    /// What its kernels are doing, all taken together.
    pub fn activity(&self) -> Activity {
        let both = |all: Activity, one: Activity| Activity {
            progress: all.progress.wrapping_add(one.progress),
            is_in_handler: all.is_in_handler || one.is_in_handler,
            ..all
        };
        self.running.iter().map(AnyKernel::activity).reduce(both).expect("it has a kernel")
    }

    /// The error of the first of its kernels that lacks memory. A wave then waits until there is some.
    pub fn shortage(&self) -> Option<Error> {
        self.running.iter().find_map(AnyKernel::shortage)
    }

    /// Handles some runs, which its own kernels have checked. Only if it `tracks_changes` does the output have those.
    /// It waits however long a handler takes. After an error, or if the future is dropped, the partition is of no more use.
    pub async fn run(&self, runs: &[Checked], tracks_changes: bool) -> Result<Output, Error> {
        let (_turn, mut output) = (self.turn.lock().await, Output::default());
        let mut handled = Vec::new();
        for whole in runs {
            assert!(whole.is_of(&self.kernels), "other kernels have checked it");
            output.messages += whole.count() as u64;
            for piece in self.parked.lock().screen(whole, &self.kernels, &mut output.changes) {
                match &piece.task {
                    Task::Handle(request) => handled.push((*request, piece)),
                    Task::PassOn => output.pass_on(&piece, self.place.1),
                    Task::SetAside(reason) => output.set_aside(&piece, reason),
                    Task::Poisoned => output.refuse_as_poisoned(&piece, &self.kernels),
                    Task::Drop => {}
                }
            }
        }
        for position in 0..self.running.len() {
            let own = Vec::from_iter(handled.iter().filter(|(_, run)| run.kernel == position));
            if !own.is_empty() {
                self.run_kernel(position, &own, tracks_changes, &mut output).await?;
            }
        }
        Ok(output)
    }

    async fn run_kernel(
        &self,
        position: usize,
        runs: &[&(Request, Cow<'_, Checked>)],
        tracks_changes: bool,
        output: &mut Output,
    ) -> Result<(), Error> {
        let (declared, kernel) = (&self.kernels.list[position], &self.running[position]);
        let own = Vec::from_iter(runs.iter().map(|(request, checked)| WaveGroup {
            request: *request,
            keys: &checked.run.keys,
            messages: &checked.run.messages,
        }));
        let tracked = if tracks_changes { &own[..] } else { &[] };
        let keys = distinct_keys(tracked, declared.key.size);
        let (mut tracker, mut forwarded) = (Tracker::new(declared, &keys), HashMap::default());
        let groups = [&[tracker.reads()], &own[..], &[tracker.reads()]].concat();
        let replies =
            Vec::from_iter((0..).map_while(declared.actor.handler).map(|[_, reply]| reply));
        let on_reply = |(group, at): (usize, usize), reply: Reply<'_>| {
            // The tracker's reads are the first group and the last.
            let (request, run) = match group.checked_sub(1).map(|own| runs.get(own)) {
                None => return tracker.before(at, reply),
                Some(None) => return tracker.after(at, reply),
                Some(Some((request, checked))) => (request, &checked.run),
            };
            let question = (run.asker.expect("only an ask has a reply"), run.numbers[at]);
            let outcome = match reply {
                Reply::Value(bytes) => {
                    let layout = match *request {
                        Request::Ask(tag) => replies[usize::from(tag)],
                        _ => <()>::LAYOUT,
                    };
                    return output.answer(question, Outcome::Reply(layout.fingerprint), bytes);
                }
                Reply::Forwarded(send) => return forwarded.extend([(send, question)]),
                Reply::Failed(AskError::Fault(fault)) => Outcome::Fault(fault.code()),
                Reply::Failed(AskError::Panicked) => Outcome::Panicked,
                Reply::Failed(AskError::Poisoned) | Reply::Poisoned(_) => Outcome::Poisoned,
                Reply::Failed(AskError::NoRoom) => Outcome::NoRoom,
                Reply::Failed(_) | Reply::NoActor => Outcome::Stopped,
            };
            output.answer(question, outcome, &[]);
        };
        let exports = kernel.run_wave(&groups, on_reply).await?;
        output.changes.extend(tracker.finish()?);
        output.route((&self.kernels, declared), exports, &forwarded, self.place.1);
        Ok(())
    }

    /// Every living actor and every parked state. During a wave, each kernel is read at a moment of its own.
    pub async fn states(&self) -> Result<Vec<Changes>, Error> {
        let mut all = self.parked.lock().states();
        for (declared, kernel) in self.kernels.list.iter().zip(&self.running) {
            let size = declared.key.size;
            let changes = |Actors { receivers, states, poisoned }| Changes {
                poisoned: poisoned
                    .iter()
                    .flat_map(|&at| &receivers[at as usize * size..][..size])
                    .copied()
                    .collect(),
                keys: receivers,
                states,
                ..declared.no_changes()
            };
            all.extend(kernel.living(1 << 24).await?.into_iter().map(changes));
        }
        Ok(all)
    }

    /// Ends its kernels, whose names are free at once. The future waits until their memory is too.
    pub fn end(&self) -> impl Future<Output = Result<(), Error>> {
        let endings = Vec::from_iter(self.running.iter().map(AnyKernel::terminate));
        async {
            for ending in endings {
                ending.await?;
            }
            Ok(())
        }
    }
}
