//! Sends what is set aside again. A record is deleted only once the logs show that its messages were taken.
//!
//! Each record is a producer of its own, so a partition takes it once however often it is sent.

use std::collections::BTreeMap;
use std::time::Duration;

use futures_util::future::try_join_all;
use tokio::time::Instant;
use warpring::protocol::Run;
use warpring_core::raw::Keys;

use crate::Error;
use crate::aside::{self, Reader};
use crate::format::{Aside, Batch, CLIENT, Content, Manifest, decode};
use crate::log::History;
use crate::streams::{Backoff, Kind, Streams, patiently};

/// How long it waits for a partition that finishes no batch.
const STANDSTILL: Duration = Duration::from_secs(30);

/// A record that can be sent again.
struct Parcel {
    producer: u64,
    /// How many things it counts as.
    count: u64,
    runs: BTreeMap<u32, Vec<Run>>,
}

impl Parcel {
    fn of(Aside { id, partition, content }: Aside, manifest: &Manifest) -> Option<Self> {
        let has_kernel =
            |number| manifest.kernels.iter().any(|it| Keys::partitioned_kernel(&it.name) == number);
        let (count, runs) = match content {
            // A send that no kernel took is kept by its sender's partition.
            Content::Letters(letters) if has_kernel(letters.run.kernel) => {
                (letters.count.into(), letters.by_partition(manifest.partitions))
            }
            // With no records it would be a probe.
            Content::Batch { bytes, .. }
                if let Ok(Batch::<Run> { records, .. }) = decode(&bytes)
                    && !records.is_empty() =>
            {
                (1, BTreeMap::from([(partition, records)]))
            }
            _ => return None,
        };
        (!runs.is_empty()).then_some(Self { producer: id | CLIENT, count, runs })
    }
}

pub async fn resend(streams: &Streams, manifest: &Manifest) -> Result<u64, Error> {
    let (mut reader, mut ends) = (Reader::open(streams).await?, BTreeMap::new());
    let mut again = reader.clone();
    while let Some((aside, _)) = reader.next().await? {
        let Some(Parcel { producer, runs, .. }) = Parcel::of(aside, manifest) else { continue };
        for (to, runs) in runs {
            ends.insert(to, aside::send(streams, to, (producer, runs)).await?);
        }
    }

    try_join_all(ends.iter().map(|(&to, &end)| wait_until_gone(streams, to, end))).await?;
    // A batch is also gone if the server has lost it, so only a mark proves that it was taken.
    let mut marks = BTreeMap::new();
    for &to in ends.keys() {
        marks.insert(to, History::read(streams, to).await?.marks);
    }

    let (mut sent, mut left) = (0, 0);
    while let Some((aside, message)) = again.next().await? {
        let Some(Parcel { producer, count, runs }) = Parcel::of(aside, manifest) else { continue };
        if runs.keys().all(|to| marks.get(to).is_some_and(|it| it.contains_key(&producer))) {
            let kept = (message.sequence, message.payload);
            patiently(|| streams.delete(Kind::Aside, &kept)).await?;
            sent += count;
        } else {
            left += count;
        }
    }
    match left {
        0 => Ok(sent),
        _ => Err(Error::invalid(format!(
            "{sent} were sent again, and {left} are still kept, since no node has taken them yet: \
             resend again within a day"
        ))),
    }
}

/// Waits until a partition's input has no batch up to this position, or stands still.
async fn wait_until_gone(streams: &Streams, partition: u32, end: u64) -> Result<(), Error> {
    let (subject, mut backoff) = (streams.subject(Kind::Input, partition), Backoff::new());
    let (mut oldest, mut since) = (0, Instant::now());
    while since.elapsed() < STANDSTILL
        && let Some(first) = patiently(|| streams.next(Kind::Input, &subject, 0)).await?
        && first.sequence <= end
    {
        if first.sequence != oldest {
            (oldest, since) = (first.sequence, Instant::now());
        }
        backoff.pause().await;
    }
    Ok(())
}
