//! A partition's life on one node. For each wave it takes batches, runs them, commits, and only then sends.

use std::mem::take;
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use metrics::{counter, histogram};
use tokio::time::{sleep, timeout};
use warpring::Runtime;
use warpring::protocol::{Output, ParkedStates, Partition};

use crate::format::{BatchName, Commit, Destination, Standing};
use crate::inbox::{Inbox, Wave};
use crate::log::History;
use crate::members::TICK;
use crate::notices::{self, Verdict};
use crate::outbox::Outbox;
use crate::shared::{Findings, Shared};
use crate::stop::Stop;
use crate::streams::patiently;
use crate::takeover::{Record, adopt, check_memory, launch};
use crate::watchdog::Tenure;

/// A wave takes no further batch once it has as many bytes as would last this long, at the last wave's rate.
/// A large wave commits an actor once for many messages, and a short one lets its partition move soon.
const WAVE_TIME: Duration = Duration::from_millis(500);
const WAVE_BYTES: RangeInclusive<usize> = 64 << 10..=4 << 20;

/// Finished batches are removed once they are this many, or after this long with no other.
const TRIM_BATCHES: usize = 32;
const TRIM_IDLE: Duration = Duration::from_millis(50);

const CULPRIT: &str = "its handler did not return, in two runtimes";

/// Serves a partition until it is released, in a runtime of which the node has so many. `on_serving` gets its epoch.
pub async fn hold(
    shared: Arc<Shared>,
    tenure: Tenure,
    runtime: (Arc<Runtime>, u32),
    on_serving: impl FnOnce(u64),
) -> Result<(), Stop> {
    let partition = tenure.partition;
    let is_accepted = loop {
        match patiently(|| notices::verdict(&shared.streams, partition)).await? {
            Verdict::Halted if tenure.is_released() => return Ok(()),
            Verdict::Halted => sleep(TICK).await,
            verdict => break verdict == Verdict::Accepted,
        }
    };
    let (start, upsets) = (Instant::now(), shared.upsets());
    let (record, History { mut commit, marks, sent, .. }) =
        Record::take_over(&shared, partition, is_accepted).await?;
    let is_unnumbered = commit.standing.number == 0 && !marks.is_empty();
    let farewells = match commit.standing.number {
        0 => adopt(&shared, partition, &mut commit.changes).await?,
        _ => Output::default(),
    };
    let (actors, has_changed) =
        launch(&shared, partition, runtime.clone(), &mut commit.changes).await?;
    let Commit { standing, outbox: mut unsent, .. } = commit;
    let mut owner = Owner {
        inbox: Inbox::new(Arc::clone(&shared), partition, marks, standing.accepted),
        outbox: Outbox::new(&shared.streams, partition, &standing, sent),
        parked: None,
        runtime: runtime.0,
        shared,
        tenure,
        record,
        actors,
        standing,
    };
    let work = async {
        // Other partitions may have been launched at the same time.
        check_memory(&owner.runtime)?;
        if is_accepted {
            unsent.extend(owner.outbox.renew());
        } else if !is_unnumbered {
            owner.check_receipts().await?;
        }
        let (has_adopted, mut posted) = (!farewells.sends.is_empty(), Commit::default());
        owner.outbox.post(farewells, &mut posted);
        unsent.extend(posted.outbox);
        if is_accepted || has_changed || is_unnumbered || has_adopted {
            owner.snapshot(unsent.clone()).await?;
        }
        if is_accepted {
            owner.inbox.excuse_waiting().await?;
            notices::go_on(&owner.shared.streams, partition).await?;
        }
        // The last owner may not have sent its last outbox. Receivers drop what they have had.
        owner.send(unsent).await?;
        owner.tell_of_parked().await?;
        owner.settle(upsets).await?;
        let epoch = owner.record.log.epoch;
        tracing::info!(partition, epoch, after = ?start.elapsed(), "took a partition over");
        counter!("warpring_cluster_moves_total").increment(1);
        on_serving(epoch);
        owner.serve().await
    };
    let result = match work.await {
        Err(loss @ Stop::Lost(_)) => Err(owner.halt(loss).await),
        result => result,
    };
    // Another partition's slow handler may hold the end of its kernels up, which must not delay the handover.
    let ended = timeout(TICK, owner.actors.end()).await.unwrap_or(Ok(()));
    result.and(ended.map_err(Stop::from))
}

struct Owner {
    shared: Arc<Shared>,
    tenure: Tenure,
    record: Record,
    runtime: Arc<Runtime>,
    actors: Partition,
    inbox: Inbox,
    outbox: Outbox,
    /// As of the last commit.
    standing: Standing,
    /// What its notice says of its parked states, once it has made sure of that.
    parked: Option<Vec<ParkedStates>>,
}

impl Owner {
    /// Runs waves until it is released.
    async fn serve(&mut self) -> Result<(), Stop> {
        let (mut findings, mut most_bytes) =
            (self.shared.findings.subscribe(), *WAVE_BYTES.start());
        loop {
            let Findings { is_congested, sent_allowance, log_allowance, .. } =
                *findings.borrow_and_update();
            let takes_input = !is_congested;
            let upsets = self.shared.upsets();
            if self.tenure.health.borrow().checked != upsets {
                self.check_streams(upsets).await?;
            }
            if self.record.log.is_due_for_snapshot(log_allowance) {
                self.snapshot(Vec::new()).await?;
            }
            let is_trimmed = self.inbox.is_trimmed();
            let first = tokio::select! {
                _ = self.tenure.released.changed() => return Ok(()),
                _ = findings.changed() => continue,
                Some(first) = self.inbox.receive(takes_input) => first,
                () = sleep(TRIM_IDLE), if !is_trimmed => {
                    self.trim(1).await?;
                    continue;
                }
            };
            // A batch that is in doubt has a wave of its own, since that runs one message at a time.
            let limit = if self.standing.suspects.is_empty() { most_bytes } else { 0 };
            let limit =
                [sent_allowance, log_allowance].into_iter().flatten().fold(limit, usize::min);
            let start = Instant::now();
            let wave =
                self.inbox.gather(first, (takes_input, limit), &mut self.record.witnesses).await?;
            if wave.has_receipts {
                self.check_receipts().await?;
            }
            if !wave.marks.is_empty() {
                let bytes = wave.bytes;
                self.run_wave(wave).await?;
                most_bytes = next_wave_bytes(bytes, start.elapsed());
            }
            self.trim(TRIM_BATCHES).await?;
        }
    }

    async fn trim(&mut self, least: usize) -> Result<(), Stop> {
        self.inbox.trim(least, &mut self.record.witnesses, self.standing.number).await
    }

    /// Looks for what the streams have lost, and makes up for it where it can.
    async fn check_streams(&mut self, upsets: u64) -> Result<(), Stop> {
        self.mend_log().await?;
        self.record.check_witnesses(self.standing.number).await?;
        self.settle(upsets).await
    }

    /// Writes its log anew, if that has gone back.
    async fn mend_log(&mut self) -> Result<(), Stop> {
        match self.record.log.check().await {
            Err(Stop::Behind(last)) => {
                self.start_again(last).await?;
                self.snapshot(Vec::new()).await.map(drop)
            }
            checked => checked,
        }
    }

    /// Halts the partition between two waves. The log may have gone back too, and then only this owner has the states.
    async fn halt(&mut self, loss: Stop) -> Stop {
        match self.mend_log().await {
            Ok(()) | Err(Stop::Lost(_)) => self.record.halt_if_lost(loss).await,
            Err(stop) => stop,
        }
    }

    /// Fails if a partition has had a batch from a commit that this one's log has lost, along with its witnesses.
    async fn check_receipts(&self) -> Result<(), Stop> {
        let (streams, partition) = (&self.shared.streams, self.tenure.partition);
        let receipts = patiently(|| notices::receipts(streams, partition)).await?;
        let is_lost = |(to, last): (u32, Vec<BatchName>)| {
            self.standing.number == 0 || last.iter().any(|&it| self.outbox.has_forgotten(to, it))
        };
        match receipts.into_iter().any(is_lost) {
            true => Err(self.record.lost_commits("some".into())),
            false => Ok(()),
        }
    }

    /// Leaves in the streams what a loss can later be told by.
    async fn settle(&mut self, upsets: u64) -> Result<(), Stop> {
        for witness in &mut self.record.witnesses[..2] {
            if witness.commit < self.standing.number {
                witness.raise(self.standing.number).await?;
            }
        }
        self.outbox.probe().await;
        self.tenure.health.send_modify(|health| health.checked = upsets);
        Ok(())
    }

    /// Takes over its own log, which has gone back. This owner still has every state, so a snapshot mends it.
    async fn start_again(&mut self, last: u64) -> Result<(), Stop> {
        self.record.start_again(last, self.standing.number).await?;
        self.outbox.give_receipts(&self.inbox.marks).await?;
        self.parked = None;
        self.tell_of_parked().await?;
        let text = "its log has gone back, and is written anew from this node's states";
        self.shared.warn(self.tenure.partition, text);
        Ok(())
    }

    async fn run_wave(&mut self, mut wave: Wave) -> Result<(), Stop> {
        let (partition, mut commit) = (self.tenure.partition, Commit::default());
        tracing::trace!(partition, step = "taken");
        // A newer node might take what this one refuses.
        if !wave.refused.is_empty() {
            self.shared.check_manifest().await?;
        }
        let mut output = self.handle(&mut wave).await?;
        // What is committed must fit this node again.
        if let Err(error) = check_memory(&self.runtime)
            && self.actors.shortage().is_some()
        {
            return Err(error.into());
        }
        tracing::trace!(partition, step = "handled");
        let (messages, dead) = (output.messages, take(&mut output.dead));
        let refused =
            wave.refused.iter().map(|(_, reason)| (1, format!("a batch was set aside: {reason}")));
        let set_aside = (output.letters.iter().filter(|it| !it.are_dead))
            .map(|it| (it.count, format!("{} messages were set aside: {}", it.count, it.reason)));
        for (count, text) in refused.chain(set_aside) {
            self.shared.warn(partition, &text);
            counter!("warpring_cluster_set_aside_total").increment(count.into());
        }
        for (batch, reason) in wave.refused {
            self.outbox.refuse(&batch, reason, &mut commit);
        }
        self.outbox.post(output, &mut commit);
        commit.marks.extend(wave.marks.clone());
        self.inbox.marks.extend(wave.marks);
        self.standing.suspects.retain(|&batch| !self.inbox.has_had(batch));
        self.standing.culprits.retain(|&(batch, _)| !self.inbox.has_had(batch));

        let start = Instant::now();
        let bytes = self.commit(&mut commit).await?;
        tracing::trace!(partition, step = "committed", messages, bytes);
        histogram!("warpring_cluster_commit_seconds").record(start.elapsed());
        counter!("warpring_cluster_commit_bytes_total").increment(bytes as u64);
        counter!("warpring_cluster_commits_total").increment(1);
        counter!("warpring_cluster_messages_total").increment(messages);
        self.shared.commits.fetch_add(1, Relaxed);
        self.shared.messages.fetch_add(messages, Relaxed);
        if dead.count != 0 {
            counter!("warpring_cluster_dead_letters_total").increment(dead.count);
            self.shared.dead_letters.fetch_add(dead.count, Relaxed);
            self.shared.warn(
                partition,
                &format!("{} messages were not handled. The first: {}", dead.count, dead.first),
            );
        }
        self.tell_of_parked().await?;
        self.send(commit.outbox).await?;
        tracing::trace!(partition, step = "sent");
        Ok(())
    }

    /// Runs a wave's messages. If a handler never returns, the log gets to know, so that the next owner can find the
    /// message, and the one after that can set it aside.
    async fn handle(&mut self, wave: &mut Wave) -> Result<Output, Stop> {
        let names = Vec::from_iter(wave.batches.iter().map(|(name, _)| *name));
        if !names.iter().any(|name| self.standing.suspects.contains(name)) {
            let runs = Vec::from_iter(wave.batches.drain(..).flat_map(|(_, runs)| runs));
            if let Some(output) = self.tenure.run(&self.actors, &runs).await? {
                return Ok(output);
            }
            self.standing.suspects.extend(names);
            return Err(self.give_up().await);
        }
        let mut all = Output::default();
        for (name, runs) in &wave.batches {
            let messages =
                runs.iter().flat_map(|run| (0..run.count()).map(|at| run.slice(at..at + 1)));
            for (at, message) in (0..).zip(Vec::from_iter(messages)) {
                let place: (BatchName, u32) = (*name, at);
                let is_culprit = self.standing.culprits.contains(&place);
                let message = if is_culprit { message.set_aside(CULPRIT) } else { message };
                let Some(output) = self.tenure.run(&self.actors, &[message]).await? else {
                    self.standing.culprits.push(place);
                    return Err(self.give_up().await);
                };
                all.append(output);
            }
        }
        Ok(all)
    }

    /// Commits what is known of a handler that has not returned, and nothing else of its wave.
    async fn give_up(&mut self) -> Stop {
        let commit = Commit { standing: self.next_standing(), ..Commit::default() };
        let committed = self.record.log.commit(&commit, false).await;
        match self.actors.end().await {
            Err(error) => Stop::RuntimeLost(error.into()),
            // It has returned after all.
            Ok(()) => committed.err().unwrap_or(Stop::Abandoned),
        }
    }

    fn next_standing(&self) -> Standing {
        Standing {
            number: self.standing.number + 1,
            producer: self.outbox.producer,
            events: self.outbox.events.1,
            witnessed: self.record.witnesses.each_ref().map(|witness| witness.commit),
            ..self.standing.clone()
        }
    }

    /// Returns the commit's size.
    async fn commit(&mut self, commit: &mut Commit) -> Result<usize, Stop> {
        commit.standing = self.next_standing();
        match self.record.log.commit(commit, false).await {
            Err(Stop::Behind(last)) => {
                self.start_again(last).await?;
                self.snapshot(commit.outbox.clone()).await
            }
            committed => committed.inspect(|_| self.standing.number += 1),
        }
    }

    /// Commits all that there is, with an outbox that has yet to be sent. Returns the size.
    async fn snapshot(&mut self, outbox: Vec<(Destination, Vec<u8>)>) -> Result<usize, Stop> {
        self.inbox.forget_silent_clients().await;
        let commit = Commit {
            standing: self.next_standing(),
            marks: self.inbox.marks.clone().into_iter().collect(),
            sent: self.outbox.sent.clone().into_iter().collect(),
            changes: self.actors.states().await?,
            outbox,
        };
        let bytes = loop {
            match self.record.log.commit(&commit, true).await {
                Err(Stop::Behind(last)) => self.start_again(last).await?,
                committed => break committed?,
            }
        };
        self.standing.number += 1;
        tracing::debug!(partition = self.tenure.partition, bytes, "stored a snapshot");
        counter!("warpring_cluster_snapshot_bytes_total").increment(bytes as u64);
        self.record.held_loss.take().map_or(Ok(bytes), Err)
    }

    /// Sends the last commit's outbox.
    async fn send(&mut self, outbox: Vec<(Destination, Vec<u8>)>) -> Result<(), Stop> {
        let has = |test: fn(Destination) -> bool| outbox.iter().any(|&(to, _)| test(to));
        let has_aside = has(|to| to == Destination::Aside);
        // Were the commit lost and made again, these would take effect twice. A reply would not.
        let has_effects = has(|to| matches!(to, Destination::Partition(_) | Destination::Events));
        let ([_, in_sent, in_aside], number) = (&mut self.record.witnesses, self.standing.number);
        let witness =
            async { if has_effects { in_sent.raise(number).await.map(drop) } else { Ok(()) } };
        tokio::join!(witness, self.outbox.send(outbox)).0?;
        if has_aside {
            in_aside.raise(number).await?;
            // After this commit no successor stores them again, when they may have been sent on or discarded.
            self.commit(&mut Commit::default()).await?;
        }
        Ok(())
    }

    async fn tell_of_parked(&mut self) -> Result<(), Stop> {
        let (partition, parked) = (self.tenure.partition, self.actors.parked());
        if self.parked.as_ref() != Some(&parked) {
            for ParkedStates { kernel, count, reason, .. } in &parked {
                let text = format!(
                    "{count} states of kernel {kernel:?} are set aside. The first: {reason}"
                );
                self.shared.warn(partition, &text);
            }
            notices::park(&self.shared.streams, partition, &parked).await?;
            self.parked = Some(parked);
        }
        Ok(())
    }
}

fn next_wave_bytes(last_bytes: usize, last_time: Duration) -> usize {
    let bytes = last_bytes as f64 * WAVE_TIME.div_duration_f64(last_time);
    (bytes as usize).clamp(*WAVE_BYTES.start(), *WAVE_BYTES.end())
}

#[cfg(test)]
mod tests {
    use super::{Duration, next_wave_bytes};

    #[test]
    fn quick_waves_grow_and_slow_ones_shrink() {
        let after = |millis| next_wave_bytes(1 << 20, Duration::from_millis(millis)) >> 10;
        assert_eq!([0, 1, 250, 1000, 60_000].map(after), [4096, 4096, 2048, 512, 64]);
    }
}
