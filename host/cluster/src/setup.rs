//! Creates a cluster's streams, with the replicas and the limits that its server and its account allow.

use std::time::Duration;

use async_nats::jetstream::ErrorCode;
use async_nats::jetstream::context::CreateStreamErrorKind;
use async_nats::jetstream::stream::{Config, DiscardPolicy, Republish};

use crate::Error;
use crate::streams::{Kind, Streams, patiently};

/// The most bytes of replies, and of events.
const MOST_FEED_BYTES: i64 = 256 << 20;

/// What all streams share in an account that demands a limit for each, and has none itself.
const USUAL_STORAGE: i64 = 16 << 30;

/// With less room than this, a stream is of no use.
const LEAST_BYTES: i64 = 1 << 20;

/// Version 1 of the format gave the stream `NAME-aside` this limit, beyond which it dropped its oldest messages.
const FORMER_ASIDE_BYTES: i64 = 32 << 20;

fn config(streams: &Streams, kind: Kind, replicas: usize) -> Config {
    let subjects = streams.subject(kind, '>');
    let republish = Republish {
        destination: streams.echo(&subjects),
        source: subjects.clone(),
        headers_only: false,
    };
    let config = Config {
        name: streams.stream_name(kind),
        subjects: vec![subjects],
        num_replicas: replicas,
        allow_direct: true,
        republish: (![Kind::Log, Kind::Aside].contains(&kind)).then_some(republish),
        ..Config::default()
    };
    match kind {
        // Their writers hold back by themselves. A partition that the server refused would stop reading too, and
        // all could then wait for each other.
        Kind::Input | Kind::Sent | Kind::Log | Kind::Aside => {
            Config { discard: DiscardPolicy::New, ..config }
        }
        Kind::Replies => {
            Config { max_bytes: MOST_FEED_BYTES, max_age: Duration::from_secs(300), ..config }
        }
        Kind::Events => Config { max_bytes: MOST_FEED_BYTES, ..config },
    }
}

/// Creates the streams that do not exist, and returns those. They get as many replicas as those that do exist, or else
/// by default three, unless the server is alone.
pub async fn create(streams: &Streams, replicas: Option<usize>) -> Result<Vec<Kind>, Error> {
    let (mut missing, mut replicas) = (Vec::new(), replicas);
    for kind in Kind::ALL {
        match patiently(|| streams.info(kind)).await? {
            None => missing.push(kind),
            Some(info) => {
                replicas = Some(info.config.num_replicas);
                if kind == Kind::Aside {
                    keep_all(streams, info.config).await;
                }
            }
        }
    }
    for &kind in &missing {
        replicas = Some(patiently(|| create_one(streams, kind, replicas)).await?);
    }
    Ok(missing)
}

/// Warns of streams that had to be created for a cluster that was there already.
pub fn warn_if_lost(streams: &Streams, created: &[Kind]) {
    for &kind in created.iter().filter(|_| created.len() < Kind::ALL.len()) {
        tracing::warn!(stream = streams.stream_name(kind), "a stream was missing, and was created");
    }
}

/// Makes a stream `NAME-aside` of version 1 drop nothing.
async fn keep_all(streams: &Streams, config: Config) {
    if (config.max_bytes, config.discard) == (FORMER_ASIDE_BYTES, DiscardPolicy::Old) {
        let config = Config { max_bytes: -1, discard: DiscardPolicy::New, ..config };
        if let Err(error) = streams.context.update_stream(config).await {
            tracing::warn!(%error, "what is set aside beyond 32 MiB will not be kept");
        }
    }
}

/// Returns how many replicas it has got.
async fn create_one(
    streams: &Streams,
    kind: Kind,
    replicas: Option<usize>,
) -> Result<usize, Error> {
    // A leaf node has a cluster's name even if it is alone, so only its refusal tells.
    let usual = if streams.client.server_info().cluster.is_some() { 3 } else { 1 };
    let mut config = config(streams, kind, replicas.unwrap_or(usual));
    loop {
        let Err(error) = streams.context.get_or_create_stream(config.clone()).await else {
            return Ok(config.num_replicas);
        };
        let Config { name, num_replicas, max_bytes, .. } = &config;
        let text = format!("cannot create {name} with {num_replicas} replicas: {error}");
        let CreateStreamErrorKind::JetStream(refusal) = error.kind() else {
            return Err(Error::Request(text));
        };
        match refusal.error_code() {
            ErrorCode::STREAM_REPLICAS_NOT_SUPPORTED if replicas.is_none() && *num_replicas > 1 => {
                config.num_replicas = 1;
            }
            ErrorCode::STREAM_REPLICAS_NOT_SUPPORTED => return Err(Error::Unsuitable(text)),
            ErrorCode::STREAM_MAX_BYTES_REQUIRED
            | ErrorCode::STREAM_MAX_STREAM_BYTES_EXCEEDED
            | ErrorCode::STORAGE_RESOURCES_EXCEEDED
            | ErrorCode::ACCOUNT_RESOURCES_EXCEEDED => {
                let share = share(streams, kind, *num_replicas).await?;
                // The server may have less room than the account, and the other streams need some too.
                config.max_bytes = if *max_bytes > 0 { share.min(max_bytes / 8) } else { share };
                if config.max_bytes < LEAST_BYTES {
                    return Err(Error::Unsuitable(text));
                }
            }
            _ => return Err(Error::Request(text)),
        }
    }
}

/// A stream's share of half the account's storage, of which the log has the most.
async fn share(streams: &Streams, kind: Kind, replicas: usize) -> Result<i64, Error> {
    let account = streams.context.query_account().await.map_err(Error::request)?;
    let limits = account.tiers.get(&format!("R{replicas}")).map_or(account.limits, |it| it.limits);
    let positive = |limit: Option<i64>| limit.filter(|&bytes| bytes > 0);
    let all = positive(limits.max_storage).map_or(USUAL_STORAGE, |it| it / 2 / replicas as i64);
    let sixteenths = match kind {
        Kind::Log => 7,
        Kind::Input | Kind::Sent => 3,
        Kind::Replies | Kind::Events | Kind::Aside => 1,
    };
    Ok((all / 16 * sixteenths).min(positive(limits.storage_max_stream_bytes).unwrap_or(i64::MAX)))
}
