//! Which nodes are alive, and which partitions each is to have.
//!
//! Nodes may disagree on both for a moment. That costs a move, and never safety, which the log's fence gives.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use futures_util::StreamExt;
use tokio::time::{Instant, timeout_at};
use warpring::protocol::partition_of;

use crate::Error;
use crate::format::{Heartbeat, decode};
use crate::streams::Streams;

pub const TICK: Duration = Duration::from_millis(250);

/// A node's lease, in ticks. They are counted as this node hears its own heartbeat come back in time. So a node that
/// was frozen or cut off does not take all the others for dead.
const LEASE: u64 = 8;

/// How many ticks a new node listens for, before it takes a partition.
const LISTENING: u64 = 2;

pub fn heartbeats(streams: &Streams) -> String {
    format!("{}.nodes", streams.name)
}

/// Each node answers a request here with its heartbeat.
pub fn roll_call(streams: &Streams) -> String {
    format!("{}.roll-call", streams.name)
}

/// The heartbeats of the nodes that answer within half a second, or until they are `enough`.
pub async fn call_roll(
    streams: &Streams,
    enough: impl Fn(&[Heartbeat]) -> bool,
) -> Result<Vec<Heartbeat>, Error> {
    let (client, inbox, mut nodes) = (&streams.client, streams.client.new_inbox(), Vec::new());
    let mut answers = client.subscribe(inbox.clone()).await.map_err(Error::request)?;
    client
        .publish_with_reply(roll_call(streams), inbox, "".into())
        .await
        .map_err(Error::request)?;
    let deadline = Instant::now() + 2 * TICK;
    // The server answers with a status if there is no node at all.
    while let Some(answer) =
        timeout_at(deadline, answers.next()).await.ok().flatten().filter(|it| it.status.is_none())
    {
        nodes.extend(decode::<Heartbeat>(&answer.payload));
        if enough(&nodes) {
            break;
        }
    }
    nodes.sort_by_key(|node| node.node);
    nodes.dedup_by_key(|node| node.node);
    Ok(nodes)
}

/// The partitions that these nodes serve, that are getting on, and whose streams they have checked.
pub fn settled<'a>(nodes: impl IntoIterator<Item = &'a Heartbeat>) -> BTreeSet<u32> {
    let of_node = |node: &'a Heartbeat| {
        let served = node.claims.iter().filter(|&&(_, epoch)| epoch != 0).map(|claim| claim.0);
        served.filter(|partition| !node.unsettled.contains(partition))
    };
    nodes.into_iter().flat_map(of_node).collect()
}

/// One node's view of the others.
#[derive(Default)]
pub struct Members {
    /// Each with the count of echoes when it was last heard.
    others: BTreeMap<u64, (Heartbeat, u64)>,
    echoes: u64,
    echoed_tick: Option<u64>,
}

impl Members {
    /// Returns whether the heartbeat may change what this node is to do.
    pub fn hear(&mut self, heard: Heartbeat, own: &Heartbeat) -> bool {
        if heard.node != own.node {
            let news = (heard.is_leaving, heard.claims.clone(), heard.declined.len());
            let old = self.others.insert(heard.node, (heard, self.echoes));
            return old
                .is_none_or(|(old, _)| (old.is_leaving, old.claims, old.declined.len()) != news);
        }
        let is_in_time =
            heard.tick == own.tick && self.echoed_tick.replace(own.tick) != Some(own.tick);
        self.echoes += u64::from(is_in_time);
        self.others.retain(|_, (_, last)| self.echoes - *last <= LEASE);
        is_in_time
    }

    pub fn has_listened(&self) -> bool {
        self.echoes >= LISTENING
    }

    pub fn others(&self) -> impl Iterator<Item = &Heartbeat> {
        self.others.values().map(|(other, _)| other)
    }

    /// The node that is to have a partition: the one that it was [assigned](assign) to, or if that declines it, the
    /// node that hashes highest with it among the others.
    pub fn choose(&self, partition: u32, assigned: u64, own: &Heartbeat) -> Option<u64> {
        let is_willing = |node: &&Heartbeat| {
            !node.is_leaving && node.declined.iter().all(|it| it.0 != partition)
        };
        let first = self.others.get(&assigned).map_or(own, |(other, _)| other);
        let willing = self.others().chain([own]).filter(is_willing).map(|node| node.node);
        match is_willing(&first) {
            true => Some(assigned),
            false => willing.max_by_key(|&node| score(node, partition)),
        }
    }

    /// For each partition that another node claims, the latest epoch.
    pub fn claims(&self) -> BTreeMap<u32, u64> {
        let mut claims = Vec::from_iter(self.others().flat_map(|it| it.claims.iter().copied()));
        claims.sort_unstable();
        claims.into_iter().collect()
    }

    /// The nodes that are not leaving, in order.
    pub fn staying(&self, own: &Heartbeat) -> Vec<u64> {
        let all = self.others().chain([own]);
        let mut nodes = Vec::from_iter(all.filter(|node| !node.is_leaving).map(|node| node.node));
        nodes.sort_unstable();
        nodes
    }
}

fn score(node: u64, partition: u32) -> u32 {
    partition_of(&(u128::from(node) << 64 | u128::from(partition)).to_le_bytes(), u32::MAX)
}

/// The node for each partition, unless there is none. Their shares differ by at most one. Each partition goes to the
/// node with room that hashes highest with it, so few move when a node comes or goes.
pub fn assign(nodes: &[u64], partitions: u32) -> Vec<Option<u64>> {
    let (each, mut spare) =
        (partitions as usize / nodes.len().max(1), partitions as usize % nodes.len().max(1));
    let mut counts = vec![0; nodes.len()];
    let choose = |partition: u32| {
        let at = (0..nodes.len())
            .filter(|&at| counts[at] < each + usize::from(spare != 0))
            .max_by_key(|&at| score(nodes[at], partition))?;
        counts[at] += 1;
        spare -= usize::from(counts[at] > each);
        Some(nodes[at])
    };
    (0..partitions).map(choose).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn shares_are_even_and_few_partitions_move() {
        let mut random = fastrand::Rng::with_seed(1);
        let nodes = Vec::from_iter((0..20).map(|_| random.u64(..)));
        for count in 1..20 {
            let [before, after] = [count, count + 1].map(|count| assign(&nodes[..count], 256));
            for node in &nodes[..count] {
                let share = before.iter().filter(|&&owner| owner == Some(*node)).count();
                assert!((256 / count..=256usize.div_ceil(count)).contains(&share));
            }
            let moved = before.iter().zip(&after).filter(|(before, after)| before != after).count();
            assert!(moved <= 256 / (count + 1) + 48, "{moved} moved to join {count}");
        }
        assert_eq!(assign(&[], 2), [None; 2]);
    }

    #[test]
    fn a_lease_runs_only_while_the_own_heartbeat_comes_back_in_time() {
        let beat = |node, tick| Heartbeat { node, tick, ..Heartbeat::default() };
        let mut members = Members::default();
        members.hear(beat(2, 0), &beat(1, 0));
        // These were held up while the node was cut off.
        (0..100).for_each(|tick| _ = members.hear(beat(1, tick), &beat(1, 100)));
        (100..100 + LEASE).for_each(|tick| _ = members.hear(beat(1, tick), &beat(1, tick)));
        assert_eq!(members.staying(&beat(1, 0)), [1, 2]);
        members.hear(beat(1, 200), &beat(1, 200));
        assert_eq!(members.staying(&beat(1, 0)), [1]);
    }
}
