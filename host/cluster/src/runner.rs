//! The task of a node. It keeps its heartbeat going, and takes and releases partitions as the others come and go.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use async_nats::Subscriber;
use futures_util::{FutureExt, StreamExt};
use metrics::{counter, gauge};
use tokio::sync::{mpsc, watch};
use tokio::task::{AbortHandle, JoinSet};
use tokio::time::{Instant, MissedTickBehavior, interval, timeout};
use warpring::Runtime;

use crate::Error;
use crate::format::{Heartbeat, decode, encode};
use crate::members::{Members, TICK, assign, heartbeats, settled};
use crate::owner;
use crate::shared::Shared;
use crate::stop::Stop;
use crate::survey::survey;
use crate::watchdog::{Health, Pace, Tenure};

/// How long a node may take to hand its partitions over.
const HANDOVER: Duration = Duration::from_secs(10);

/// How long it leaves a partition alone after failing to serve it, and after losing it to another node.
const AFTER_FAILURE: Duration = Duration::from_secs(5);
const AFTER_FENCE: Duration = TICK;

/// A partition that fails after it has been held for this long has not failed "again".
const FRESH_START: Duration = Duration::from_secs(60);

/// A partition that this node has a task for.
struct Held {
    runtime: usize,
    /// 0 until it serves.
    epoch: u64,
    /// Dropping it tells the task to end after its wave.
    release: Option<watch::Sender<()>>,
    health: watch::Receiver<Health>,
    since: Instant,
    task: AbortHandle,
}

/// A time in which this node leaves a partition alone.
struct Rest {
    until: Instant,
    /// If there is one, the node declines the partition, so that another takes it.
    reason: Option<String>,
    /// It goes on after its time, for as long as this holds.
    lasts: Lasts,
}

#[derive(Clone, Copy)]
enum Lasts {
    NoLonger,
    /// Another node serves the partition, which this one has no memory for.
    WhileServed,
    /// A slow handler holds each of this node's runtimes up.
    WhileBlocked,
}

pub struct Runner {
    shared: Arc<Shared>,
    /// `None` for one that has failed.
    runtimes: Vec<Option<Arc<Runtime>>>,
    own: Heartbeat,
    members: Members,
    /// The nodes that it was last worked out for, and the node of each partition.
    assignment: (Vec<u64>, Vec<Option<u64>>),
    held: BTreeMap<u32, Held>,
    owners: JoinSet<Result<(), Stop>>,
    /// Each task sends its partition and its epoch here, when it begins to serve.
    serving: mpsc::UnboundedSender<(u32, u64)>,
    served: mpsc::UnboundedReceiver<(u32, u64)>,
    resting: BTreeMap<u32, Rest>,
    /// How often each partition has failed in a row. Each time doubles its rest, up to five minutes.
    failures: BTreeMap<u32, u32>,
    /// When it began to leave, and the partitions that it had then.
    leaving: Option<(Instant, Vec<u32>)>,
    failure: Option<Error>,
}

impl Runner {
    pub fn new(shared: Shared, id: u64, runtimes: Vec<Runtime>) -> Self {
        let devices =
            runtimes.iter().map(|it| format!("{} ({})", it.backend(), it.device_name())).collect();
        let (serving, served) = mpsc::unbounded_channel();
        Self {
            shared: Arc::new(shared),
            runtimes: runtimes.into_iter().map(|runtime| Some(Arc::new(runtime))).collect(),
            own: Heartbeat { node: id, devices, ..Heartbeat::default() },
            members: Members::default(),
            assignment: Default::default(),
            held: BTreeMap::new(),
            owners: JoinSet::new(),
            serving,
            served,
            resting: BTreeMap::new(),
            failures: BTreeMap::new(),
            leaving: None,
            failure: None,
        }
    }

    pub async fn run(
        mut self,
        [mut heard, mut calls]: [Subscriber; 2],
        mut stop: watch::Receiver<()>,
    ) -> Result<(), Error> {
        let (mut ticks, watcher) = (interval(TICK), tokio::spawn(survey(Arc::clone(&self.shared))));
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        tracing::info!(node = %format_args!("{:016x}", self.own.node), "joined the cluster");
        while !self.has_left() {
            let mut beats = false;
            tokio::select! {
                _ = ticks.tick() => (self.own.tick, beats) = (self.own.tick + 1, true),
                Some(message) = heard.next() => {
                    if !decode(&message.payload).is_ok_and(|heard| self.members.hear(heard, &self.own)) {
                        continue;
                    }
                }
                Some(call) = calls.next() => call.reply.into_iter().for_each(|inbox| self.beat(inbox.to_string())),
                Some((partition, epoch)) = self.served.recv() => {
                    self.held.entry(partition).and_modify(|held| held.epoch = epoch);
                }
                Some(ended) = self.owners.join_next_with_id() => match ended {
                    Ok((task, result)) => self.note_end(task, result),
                    Err(error) => self.note_end(error.id(), Err(warpring::Error::Panicked.into())),
                },
                _ = stop.changed(), if self.leaving.is_none() => self.leave(),
            }
            self.move_from_slow_handlers();
            let has_declined = self.end_rests();
            self.rebalance();
            let claims =
                Vec::from_iter(self.held.iter().map(|(&partition, held)| (partition, held.epoch)));
            if beats
                | has_declined
                | (std::mem::replace(&mut self.own.claims, claims) != self.own.claims)
            {
                gauge!("warpring_cluster_partitions").set(self.held.len() as f64);
                self.beat(heartbeats(&self.shared.streams));
                self.shared.settled.send_replace(settled(self.members.others().chain([&self.own])));
            }
        }
        watcher.abort();
        let mut result = if self.held.is_empty() {
            Ok(())
        } else {
            Err(Error::request("the handover timed out"))
        };
        self.owners.shutdown().await;
        self.own.claims.clear();
        self.beat(heartbeats(&self.shared.streams));
        _ = timeout(TICK, self.shared.streams.client.flush()).await;
        for runtime in self.runtimes.iter().flatten() {
            result = result.and(runtime.shutdown().await.map_err(Error::from));
        }
        tracing::info!("left the cluster");
        self.failure.map_or(result, Err)
    }

    /// A heartbeat that cannot be sent at once is of no use later.
    fn beat(&mut self, subject: String) {
        let (own, shared) = (&mut self.own, &self.shared);
        [own.messages, own.commits, own.dead_letters] =
            [&shared.messages, &shared.commits, &shared.dead_letters]
                .map(|count| count.load(Relaxed));
        let settled = Health { pace: Pace::Moving, checked: shared.upsets() };
        let unsettled = self.held.iter().filter(|(_, held)| *held.health.borrow() != settled);
        own.unsettled = unsettled.map(|(&partition, _)| partition).collect();
        tokio::task::unconstrained(shared.streams.client.publish(subject, encode(own).into()))
            .now_or_never();
    }

    fn leave(&mut self) {
        self.own.is_leaving = true;
        let served = self.held.iter().filter(|(_, held)| held.epoch != 0).map(|(&it, _)| it);
        self.leaving.get_or_insert_with(|| (Instant::now(), served.collect()));
    }

    /// Whether it has released all partitions, and other nodes serve them, if there are any.
    fn has_left(&self) -> bool {
        self.leaving.as_ref().is_some_and(|(since, partitions)| {
            let (claims, is_last) =
                (self.members.claims(), self.members.staying(&self.own).is_empty());
            let is_served = |partition| claims.get(partition).is_some_and(|&epoch| epoch != 0);
            since.elapsed() > HANDOVER
                || self.held.is_empty() && (is_last || partitions.iter().all(is_served))
        })
    }

    /// Whether a slow handler may hold up the other partitions of a runtime.
    fn is_blocked(&self, runtime: usize) -> bool {
        let is_slow = |held: &Held| held.health.borrow().pace == Pace::InSlowHandler;
        self.held.values().any(|held| held.runtime == runtime && is_slow(held))
    }

    fn has_free_runtime(&self) -> bool {
        (0..self.runtimes.len()).any(|at| self.runtimes[at].is_some() && !self.is_blocked(at))
    }

    /// Leaves a partition to another node, if there is one whose partitions are all getting on.
    fn decline_while_blocked(&mut self, partition: u32) -> bool {
        let is_willing = |other: &Heartbeat| {
            let declines = other.declined.iter().any(|it| it.0 == partition);
            !other.is_leaving && other.unsettled.is_empty() && !declines
        };
        let has_refuge = self.members.others().any(is_willing);
        if has_refuge {
            let reason = Some("a slow handler of another partition holds its runtime up".into());
            let rest = Rest { until: Instant::now(), reason, lasts: Lasts::WhileBlocked };
            self.resting.insert(partition, rest);
        }
        has_refuge
    }

    /// Releases each partition that waits for another's slow handler, if it has somewhere to go.
    fn move_from_slow_handlers(&mut self) {
        let waits = |held: &Held| {
            held.release.is_some()
                && held.health.borrow().pace == Pace::Waiting
                && self.is_blocked(held.runtime)
        };
        let waiting = self.held.iter().filter(|(_, held)| waits(held)).map(|(&it, _)| it);
        for partition in Vec::from_iter(waiting) {
            if self.has_free_runtime() || self.decline_while_blocked(partition) {
                self.held.entry(partition).and_modify(|held| held.release = None);
            }
        }
    }

    /// Ends the rests that are over. Returns whether the node now declines other partitions than before.
    fn end_rests(&mut self) -> bool {
        if self.resting.is_empty() && self.own.declined.is_empty() {
            return false;
        }
        let (claims, is_blocked) = (self.members.claims(), !self.has_free_runtime());
        self.resting.retain(|partition, rest| {
            rest.until > Instant::now()
                || match rest.lasts {
                    Lasts::NoLonger => false,
                    Lasts::WhileServed => claims.contains_key(partition),
                    Lasts::WhileBlocked => is_blocked,
                }
        });
        let declined =
            self.resting.iter().filter_map(|(&it, rest)| Some((it, rest.reason.clone()?)));
        std::mem::replace(&mut self.own.declined, declined.collect()) != self.own.declined
    }

    fn rebalance(&mut self) {
        let (nodes, claims) = (self.members.staying(&self.own), self.members.claims());
        if self.assignment.0 != nodes || self.assignment.1.is_empty() {
            self.assignment = (nodes.clone(), assign(&nodes, self.shared.manifest.partitions));
        }
        for partition in 0..self.shared.manifest.partitions {
            let assigned = self.assignment.1[partition as usize];
            let chosen = assigned.and_then(|node| self.members.choose(partition, node, &self.own));
            let (is_own, claim) = (chosen == Some(self.own.node), claims.get(&partition));
            if let Some(held) = self.held.get_mut(&partition) {
                let is_fenced = held.epoch != 0 && claim.is_some_and(|&epoch| epoch > held.epoch);
                held.release.take_if(|_| !is_own || is_fenced);
            } else if is_own
                && claim.is_none()
                && self.members.has_listened()
                && !self.resting.contains_key(&partition)
                && (self.has_free_runtime() || !self.decline_while_blocked(partition))
            {
                self.take(partition);
            }
        }
    }

    /// Starts a partition's task, on the runtime that has the fewest, of those that are not blocked.
    fn take(&mut self, partition: u32) {
        let load = |at| self.held.values().filter(|held| held.runtime == at).count();
        let working = self
            .runtimes
            .iter()
            .enumerate()
            .filter_map(|(at, runtime)| Some((at, runtime.clone()?)));
        let Some((at, runtime)) = working.min_by_key(|&(at, _)| (self.is_blocked(at), load(at)))
        else {
            return;
        };
        let ((release, released), (reporter, health)) =
            (watch::channel(()), watch::channel(Health::default()));
        let tenure = Tenure { partition, released, health: reporter };
        let (shared, serving) = (Arc::clone(&self.shared), self.serving.clone());
        let on_serving = move |epoch| _ = serving.send((partition, epoch));
        let runtime = (runtime, self.runtimes.len() as u32);
        let task = self.owners.spawn(owner::hold(shared, tenure, runtime, on_serving));
        let (release, since) = (Some(release), Instant::now());
        self.held.insert(partition, Held { runtime: at, epoch: 0, release, health, since, task });
    }

    fn note_end(&mut self, task: tokio::task::Id, result: Result<(), Stop>) {
        use warpring::Error::{DeviceLost, Exhausted};

        let Some((partition, held)) =
            self.held.extract_if(.., |_, held| held.task.id() == task).next()
        else {
            return;
        };
        let failures =
            self.failures.remove(&partition).filter(|_| held.since.elapsed() < FRESH_START);
        match result {
            Ok(()) | Err(Stop::Abandoned) => tracing::info!(partition, "released a partition"),
            Err(Stop::Lost(loss)) => {
                self.shared.warn(partition, &format!("it has halted, since {loss}"))
            }
            Err(Stop::Fenced | Stop::Behind(_)) => {
                tracing::info!(partition, "was fenced off a partition");
                counter!("warpring_cluster_fenced_total").increment(1);
                let (until, lasts) = (Instant::now() + AFTER_FENCE, Lasts::NoLonger);
                self.resting.insert(partition, Rest { until, reason: None, lasts });
            }
            Err(Stop::RuntimeLost(error) | Stop::Failed(error @ Error::Runtime(DeviceLost(_)))) => {
                self.shared.warn(partition, &format!("its runtime has failed: {error}"));
                self.runtimes[held.runtime] = None;
                self.held
                    .values_mut()
                    .filter(|other| other.runtime == held.runtime)
                    .for_each(|other| other.release = None);
                if self.runtimes.iter().all(Option::is_none) {
                    self.failure.get_or_insert(error);
                    self.leave();
                }
            }
            Err(Stop::Failed(error)) => {
                self.shared.warn(
                    partition,
                    &format!("it cannot be served, and will be tried again: {error}"),
                );
                let failures = failures.unwrap_or(0);
                let until = Instant::now() + AFTER_FAILURE * (1 << failures.min(6));
                let lasts = match error {
                    Error::Runtime(Exhausted(_)) => Lasts::WhileServed,
                    _ => Lasts::NoLonger,
                };
                self.resting
                    .insert(partition, Rest { until, reason: Some(error.to_string()), lasts });
                self.failures.insert(partition, failures + 1);
            }
            Err(Stop::Outdated) => {
                self.failure.get_or_insert(Error::invalid(
                    "the cluster has got other types than this node's",
                ));
                self.leave();
            }
        }
    }
}
