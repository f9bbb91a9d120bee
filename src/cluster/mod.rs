//! The commands that use a cluster, and how they reach it.

pub mod command;
pub mod node;
pub mod status;

use std::path::PathBuf;

use anyhow::{Context, Result};
use warpring_cluster::async_nats::ConnectOptions;
use warpring_cluster::{Cluster, ClusterBuilder};

/// The kernel of `monitor`. A key is a number of the run, and the number of one of its keys.
pub const SERIES: &str = "series";
pub type SeriesKey = [u64; 2];

#[derive(clap::Args)]
pub struct Connection {
    /// A NATS server, such as nats://localhost:4222, or several with commas between
    #[arg(long, value_name = "URL")]
    pub cluster: Option<String>,
    /// Which of the server's clusters [default: warpring]
    #[arg(long, value_name = "NAME", requires = "cluster")]
    cluster_name: Option<String>,
    /// A NATS credentials file
    #[arg(long, value_name = "FILE", requires = "cluster")]
    creds: Option<PathBuf>,
    /// Require TLS, and trust the authorities in this PEM file
    #[arg(long, value_name = "FILE", requires = "cluster")]
    tls_ca: Option<PathBuf>,
    /// The client's certificate, for a server that wants one
    #[arg(long, value_name = "FILE", requires_all = ["cluster", "tls_key"])]
    tls_cert: Option<PathBuf>,
    /// Its private key
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
}

impl Connection {
    pub async fn connect(&self, mut builder: ClusterBuilder) -> Result<Cluster> {
        let mut options = ConnectOptions::new();
        if let Some(path) = &self.creds {
            // The parser's own error could quote the file.
            let text = std::fs::read_to_string(path)
                .with_context(|| format!("cannot read {}", path.display()))?;
            options = options
                .credentials(&text)
                .ok()
                .with_context(|| format!("{} is no NATS credentials file", path.display()))?;
        }
        if let Some(path) = &self.tls_ca {
            options = options.require_tls(true).add_root_certificates(path.clone());
        }
        if let Some((certificate, key)) = self.tls_cert.clone().zip(self.tls_key.clone()) {
            options = options.require_tls(true).add_client_certificate(certificate, key);
        }
        if let Some(name) = &self.cluster_name {
            builder = builder.name(name);
        }
        Ok(builder.nats(options).connect(self.cluster.as_deref().unwrap_or_default()).await?)
    }
}

pub fn block_on<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    tokio::runtime::Runtime::new()?.block_on(work)
}
