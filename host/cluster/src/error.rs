//! The ways in which a cluster's calls fail.

use std::fmt::Display;

/// A failure to reach a cluster, to join it or to read it. No text has a password or a token.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// No server took the connection.
    #[error("cannot connect to NATS: {0}")]
    Connect(String),
    /// The server is too old, or is set up in a way that a cluster cannot use.
    #[error("the NATS server does not suit: {0}")]
    Unsuitable(String),
    /// A request to the server failed.
    #[error("a request to NATS failed: {0}")]
    Request(String),
    /// No node has ever served a cluster of this name there.
    #[error("there is no cluster named {0:?} on this server: start a node first")]
    NoCluster(String),
    /// What is stored is damaged, or was written by a later release.
    #[error("the cluster's data cannot be read: {0}")]
    Corrupt(String),
    /// The server has lost something that cannot be made up for. [`accept_loss`](crate::Cluster::accept_loss) goes on
    /// without it.
    #[error(
        "{0}. To go on without it, run `warpring cluster accept-loss` or call `Cluster::accept_loss`"
    )]
    Lost(String),
    /// A type or a setting differs from the cluster's, or a runtime has failed.
    #[error(transparent)]
    Runtime(#[from] warpring::Error),
}

impl Error {
    pub(crate) fn request(error: impl Display) -> Self {
        Self::Request(error.to_string())
    }

    pub(crate) fn invalid(text: impl Into<String>) -> Self {
        warpring::Error::Invalid(text.into()).into()
    }
}
