//! The wait until a cluster has handled all that it was given.

use std::time::Duration;

use tokio::time::{sleep, timeout};

use crate::client::Client;
use crate::format::Heartbeat;
use crate::members::{call_roll, settled};
use crate::streams::{Kind, Streams};
use crate::{Error, manifest, notices};

const PAUSE: Duration = Duration::from_millis(10);

/// `client` is this process's own, if it has sent anything.
pub async fn wait(
    streams: &Streams,
    client: Option<&Client>,
    limit: Duration,
) -> Result<(), Error> {
    let mut wait = Wait { streams, client, problem: None };
    let attempts = async {
        loop {
            match wait.attempt().await {
                Ok(true) => return Ok(()),
                Ok(false) | Err(Error::Request(_) | Error::NoCluster(_)) => sleep(PAUSE).await,
                Err(error) => return Err(error),
            }
        }
    };
    let result = timeout(limit, attempts).await;
    result.unwrap_or_else(|_| Err(wait.problem.unwrap_or(warpring::Error::TimedOut.into())))
}

struct Wait<'a> {
    streams: &'a Streams,
    client: Option<&'a Client>,
    /// Why no node served some partition, at the last roll call.
    problem: Option<Error>,
}

impl Wait<'_> {
    /// Returns `false` if it has to be made again.
    async fn attempt(&mut self) -> Result<bool, Error> {
        let (streams, connection) = (self.streams, self.streams.connections());
        let partitions = manifest::read(streams).await?.manifest.partitions;
        // Empty streams mean nothing until each running owner has looked for what they have lost.
        let Some(has_nodes) = self.call_roll(partitions).await? else { return Ok(false) };
        if let Some(client) = self.client.filter(|_| has_nodes) {
            client.probe().await;
        }
        // A batch is trimmed only after all that it led to is stored, and that is never a client's batch.
        for kind in Kind::SOURCES {
            let mut looks = 0u32;
            while streams.lag(&[kind], partitions).await?.iter().any(|&lag| lag != 0) {
                looks += 1;
                if looks.is_multiple_of(25) {
                    self.call_roll(partitions).await?;
                }
                sleep(PAUSE).await;
            }
        }
        Ok(streams.connections() == connection)
    }

    /// Whether any node runs, or `None` if some do and not all partitions are settled. It fails if one has halted.
    async fn call_roll(&mut self, partitions: u32) -> Result<Option<bool>, Error> {
        if let Some((_, halt)) = notices::halts(self.streams).await?.pop_first() {
            return Err(halt);
        }
        let are_settled = |nodes: &[Heartbeat]| settled(nodes).len() == partitions as usize;
        let nodes = call_roll(self.streams, are_settled).await?;
        let (served, mut declined) =
            (settled(&nodes), nodes.iter().flat_map(|node| &node.declined));
        if are_settled(&nodes) {
            self.problem = None;
        } else if let Some((partition, reason)) = declined.find(|it| !served.contains(&it.0)) {
            self.problem =
                Some(Error::invalid(format!("no node serves partition {partition}: {reason}")));
        }
        Ok((nodes.is_empty() || are_settled(&nodes)).then_some(!nodes.is_empty()))
    }
}
