//! A node's watch over the streams: how much waits in them, and whether one is shorter, recreated or missing.

use std::sync::Arc;

use async_nats::jetstream::stream::{Config, Info};
use metrics::{counter, gauge};
use tokio::time::sleep;

use crate::members::TICK;
use crate::shared::{Findings, Shared};
use crate::streams::Kind;
use crate::{Error, former, manifest, setup};

/// While more bytes than this wait between partitions that are getting on, no node takes a client's batch.
const CONGESTION: u64 = 64 << 20;

/// Every stream is looked at once in this many ticks.
const FULL_EVERY: u64 = 4;

/// Keeps the node's findings up to date, and the metrics of lag.
pub async fn survey(shared: Arc<Shared>) {
    let (mut seen, mut findings) = (Kind::ALL.map(|_| None), Findings::default());
    let mut is_mended = true;
    for tick in 0u64.. {
        let connection = shared.streams.connections();
        is_mended &= std::mem::replace(&mut findings.connection, connection) == connection;
        if tick.is_multiple_of(FULL_EVERY) || !is_mended {
            let setbacks = look_for_setbacks(&shared, &mut seen).await;
            findings.setbacks += setbacks;
            [findings.sent_allowance, findings.log_allowance] =
                [Kind::Sent, Kind::Log].map(|kind| {
                    let all = allowance(&seen[kind as usize].as_ref()?.config)?;
                    Some((all / u64::from(shared.manifest.partitions)) as usize)
                });
            is_mended = is_mended && setbacks == 0 || mend(&shared).await.is_ok();
            // If one of these fails, the next tick's makes up for it.
            _ = measure_lag(&shared).await;
            if shared.settled.borrow().len() == shared.manifest.partitions as usize {
                _ = former::forget(&shared.streams).await;
            }
        }
        findings.is_congested = is_congested(&shared).await.unwrap_or(findings.is_congested);
        shared.findings.send_if_modified(|old| std::mem::replace(old, findings) != findings);
        sleep(TICK).await;
    }
}

/// How many streams are missing, or have gone back since they were last `seen`.
async fn look_for_setbacks(shared: &Shared, seen: &mut [Option<Info>]) -> u64 {
    let mut setbacks = 0;
    for (kind, seen) in Kind::ALL.into_iter().zip(seen) {
        let Ok(now) = shared.streams.info(kind).await else { continue };
        let is_shorter =
            |(old, now): (&Info, &Info)| now.state.last_sequence < old.state.last_sequence;
        let both = seen.as_ref().zip(now.as_ref());
        if now.is_none() || both.is_some_and(is_shorter) {
            let stream = shared.streams.stream_name(kind);
            tracing::warn!(stream, "a stream is missing, or shorter than it was");
            counter!("warpring_cluster_setbacks_total").increment(1);
            setbacks += 1;
        } else if both.is_some_and(|(old, now)| old.created != now.created) {
            // Replicas may differ in this time, so it is only a reason to check.
            setbacks += 1;
        }
        *seen = now;
    }
    setbacks
}

/// Puts back the streams and the manifest, where they are missing. What was in them is each partition's affair.
async fn mend(shared: &Shared) -> Result<(), Error> {
    setup::create(&shared.streams, None).await?;
    match manifest::find(&shared.streams).await? {
        None => manifest::write(&shared.streams, &shared.manifest, 0).await,
        Some(_) => Ok(()),
    }
}

async fn measure_lag(shared: &Shared) -> Result<(), Error> {
    let lag = shared.streams.lag(&Kind::SOURCES, shared.manifest.partitions).await?;
    let (all, most) = (lag.iter().sum::<u64>(), lag.into_iter().max().unwrap_or(0));
    tracing::debug!(all, most, "batches are waiting");
    gauge!("warpring_cluster_lag_batches").set(all as f64);
    gauge!("warpring_cluster_lag_batches_most").set(most as f64);
    Ok(())
}

/// A quarter of a stream's limit, if it has one. Partitions that filled `sent` or `log` would wait for each other for ever.
fn allowance(config: &Config) -> Option<u64> {
    (config.max_bytes > 0).then_some(config.max_bytes as u64 / 4)
}

/// What waits for a partition that is stuck does not count, so that it stops no other.
async fn is_congested(shared: &Shared) -> Result<bool, Error> {
    let Some(Info { config, state, .. }) = shared.streams.info(Kind::Sent).await? else {
        return Ok(false);
    };
    let most = allowance(&config).map_or(CONGESTION, |bytes| CONGESTION.min(bytes));
    if state.bytes <= most {
        return Ok(false);
    }
    // The server counts the messages of each subject, and not their bytes.
    let lag = shared.streams.lag(&[Kind::Sent], shared.manifest.partitions).await?;
    let moving: u64 = shared.settled.borrow().iter().filter_map(|&it| lag.get(it as usize)).sum();
    Ok(state.bytes / lag.iter().sum::<u64>().max(1) * moving > most)
}
