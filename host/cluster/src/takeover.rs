//! The start of a partition's life on a node: its log is fenced, read and checked, and its actors are launched.

use std::mem::take;
use std::sync::Arc;

use warpring::protocol::{Changes, Output, Partition};
use warpring::{MemoryUse, Runtime, block_on};
use warpring_core::raw::Limit;

use crate::format::now;
use crate::log::{History, Log};
use crate::shared::Shared;
use crate::stop::Stop;
use crate::streams::Kind;
use crate::witness::Witness;
use crate::{former, notices};

/// A partition's log, and its witnesses in `input`, `sent` and `aside`.
pub struct Record {
    shared: Arc<Shared>,
    partition: u32,
    pub log: Log,
    pub witnesses: [Witness; 3],
    /// A loss that halts the partition once its log has been written anew.
    pub held_loss: Option<Stop>,
}

impl Record {
    /// Takes a log over. It halts the partition if something is lost, unless that `is_accepted`.
    pub async fn take_over(
        shared: &Arc<Shared>,
        partition: u32,
        is_accepted: bool,
    ) -> Result<(Self, History), Stop> {
        let streams = &shared.streams;
        streams.check_server()?;
        let (log, mut history) = Log::take_over(streams, partition).await?;
        shared.check_manifest().await?;
        let (standing, place) =
            (&mut history.commit.standing, (partition, shared.manifest.partitions));
        let witnesses = [(0, Kind::Input), (1, Kind::Sent), (2, Kind::Aside)]
            .map(|(at, kind)| Witness::new(streams, kind, place, standing.witnessed[at]));
        let mut record =
            Self { shared: Arc::clone(shared), partition, log, witnesses, held_loss: None };
        let checked = match record.check_witnesses(standing.number).await {
            Ok(()) if history.has_gap => Err(record.lost_commits("some".into())),
            checked => checked,
        };
        match checked {
            Ok(()) | Err(Stop::Lost(_)) if is_accepted => {
                standing.number = record.witnessed().max(standing.number);
                (standing.suspects, standing.culprits) = Default::default();
                // Every mark so far is then older than this, and every later one is not.
                let newest = history.marks.values().map(|mark| mark.time).max();
                standing.accepted = now().max(newest.unwrap_or(0)) + 1;
            }
            Ok(()) => {}
            Err(stop) => return Err(record.halt_if_lost(stop).await),
        }
        Ok((record, history))
    }

    /// The latest commit that a witness names.
    fn witnessed(&self) -> u64 {
        self.witnesses.iter().map(|witness| witness.commit).max().unwrap_or(0)
    }

    pub fn lost_commits(&self, count: String) -> Stop {
        let log = self.shared.streams.stream_name(Kind::Log);
        Stop::Lost(format!("{log} has lost {count} of its commits"))
    }

    /// Fails if a witness names a later commit than this, or something that was set aside is gone.
    pub async fn check_witnesses(&mut self, commit: u64) -> Result<(), Stop> {
        let mut result = Ok(());
        for witness in &mut self.witnesses {
            match (witness.read().await?, witness.kind) {
                (false, _) => {}
                (true, Kind::Aside) => result = Err(witness.lost_aside()),
                (true, kind) => {
                    let stream = self.shared.streams.stream_name(kind);
                    let text = format!("{stream} has gone back, and is read again from its start");
                    self.shared.warn(self.partition, &text);
                }
            }
        }
        match self.witnessed().saturating_sub(commit) {
            0 => result,
            count => Err(self.lost_commits(format!("at least {count}"))),
        }
    }

    /// Takes over its own log, which has gone back to `last` from this commit. A snapshot must follow.
    pub async fn start_again(&mut self, last: u64, commit: u64) -> Result<(), Stop> {
        let in_aside = self.witnesses[2].commit;
        match self.check_witnesses(commit).await {
            // A successor has come further. It writes the log anew, or the next takeover halts.
            Err(Stop::Lost(_)) if self.witnessed() > commit => return Err(Stop::Fenced),
            // The snapshot says what the witness had named, so that a successor finds this loss too.
            Err(loss @ Stop::Lost(_)) => {
                (self.witnesses[2].commit, self.held_loss) = (in_aside, Some(loss));
            }
            checked => checked?,
        }
        self.log.start_again(last).await
    }

    /// Posts the notice of a loss. To an owner that has been fenced, its successor's work looks like one.
    pub async fn halt_if_lost(&mut self, stop: Stop) -> Stop {
        let Stop::Lost(loss) = &stop else { return stop };
        let halt = async {
            let mut fenced = self.log.fence().await;
            while let Err(Stop::Behind(last)) = fenced {
                fenced = self.log.start_again(last).await;
            }
            fenced?;
            Ok(notices::halt(&self.shared.streams, self.partition, loss).await?)
        };
        halt.await.err().unwrap_or(stop)
    }
}

/// Fails if a runtime's states are well over its budget. A runtime refuses no launch, and no message that it has taken.
pub fn check_memory(runtime: &Runtime) -> Result<(), warpring::Error> {
    let MemoryUse { budget, states, .. } = runtime.memory();
    match states <= budget.saturating_add(budget / 4) {
        true => Ok(()),
        false => Err(warpring::Error::Exhausted(Limit::Budget.to_string())),
    }
}

/// Adds to a partition's first history the states that version 1 stored under other bytes of its float keys, in any
/// partition. Returns the messages that tell those partitions to drop them.
pub async fn adopt(
    shared: &Shared,
    partition: u32,
    history: &mut Vec<Changes>,
) -> Result<Output, Stop> {
    let (kernels, place, mut odd) =
        (&shared.kernels, (partition, shared.manifest.partitions), Vec::new());
    if kernels.have_float_keys() {
        for other in 0..place.1 {
            let stored = History::read(&shared.streams, other).await?.commit.changes;
            odd.extend(kernels.odd_actors(&stored, place));
        }
    }
    Ok(kernels.adopt(odd, history, place.1))
}

/// Launches the actors of a history in a runtime, of which the node has so many. Also returns whether any has changed
/// its type.
pub async fn launch(
    shared: &Arc<Shared>,
    partition: u32,
    (runtime, runtimes): (Arc<Runtime>, u32),
    history: &mut Vec<Changes>,
) -> Result<(Partition, bool), Stop> {
    let (conversions, mut history) =
        (former::conversions(&shared.streams, partition).await?, take(history));
    let (node, partitions) = (Arc::clone(shared), shared.manifest.partitions);
    // This takes time in proportion to the actors, and must not hold the heartbeats up.
    let launch = move || {
        let has_undone = node.kernels.undo(&conversions, &mut history);
        let (runtime, history) =
            ((&*runtime, partitions.div_ceil(runtimes)), (history, &*node.migrations));
        block_on(Partition::launch(runtime, &node.kernels, (partition, partitions), history))
            .map(|actors| (actors, has_undone))
    };
    let (mut actors, has_undone) =
        tokio::task::spawn_blocking(launch).await.map_err(|_| warpring::Error::Panicked)??;
    let conversions = actors.take_conversions();
    let has_changed = has_undone || !conversions.is_empty();
    former::keep_conversions(&shared.streams, partition, conversions).await?;
    tracing::trace!(partition, step = "restored");
    Ok((actors, has_changed))
}
