//! The application's handle to a node.

use std::fmt;

use tokio::sync::watch;
use warpring::Runtime;

use crate::Error;
use crate::format::random;
use crate::members::{heartbeats, roll_call};
use crate::runner::Runner;
use crate::shared::Shared;

/// A member of a cluster, which serves its share of the partitions.
///
/// Dropping it begins a [`stop`](Self::stop), without waiting for the end.
pub struct Node {
    id: u64,
    stop: watch::Sender<()>,
    end: watch::Receiver<Option<Result<(), Error>>>,
}

impl Node {
    pub(crate) async fn start(shared: Shared, runtimes: Vec<Runtime>) -> Result<Self, Error> {
        let (streams, id) = (&shared.streams, random());
        let heard = streams.client.subscribe(heartbeats(streams)).await.map_err(Error::request)?;
        let calls = streams.client.subscribe(roll_call(streams)).await.map_err(Error::request)?;
        let ((stop, stopping), (ended, end)) = (watch::channel(()), watch::channel(None));
        let runner = Runner::new(shared, id, runtimes);
        tokio::spawn(async move { ended.send(Some(runner.run([heard, calls], stopping).await)) });
        Ok(Self { id, stop, end })
    }

    /// Its random number, as in [`Status`](crate::Status).
    pub fn id(&self) -> u64 {
        self.id
    }

    /// Hands its partitions over to the other nodes, and ends its runtimes. With no other node, their messages wait.
    ///
    /// # Errors
    ///
    /// If that takes over 10 s, and as for [`ended`](Self::ended). It has stopped all the same, and nothing is lost.
    pub async fn stop(&self) -> Result<(), Error> {
        self.stop.send_replace(());
        self.ended().await
    }

    /// Waits until it has stopped.
    ///
    /// # Errors
    ///
    /// If it has stopped by itself, since its last runtime failed or the cluster has got other types.
    pub async fn ended(&self) -> Result<(), Error> {
        let end = self.end.clone().wait_for(Option::is_some).await.ok().and_then(|end| end.clone());
        end.unwrap_or(Err(warpring::Error::Stopped.into()))
    }
}

impl fmt::Debug for Node {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Node({:016x})", self.id)
    }
}
