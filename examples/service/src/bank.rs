//! The accounts' life: resumed from a checkpoint, served, drained and saved.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use tokio::sync::{RwLock, RwLockReadGuard};
use warpring::{Checkpoint, Kernel, LaunchOptions, Program, Runtime, Tier, include_program};
use warpring_service_actors::{Account, Accounts};

const PROGRAM: Program = include_program!(Accounts);
const KERNEL: &str = "accounts";
/// How long a request waits for room and for its reply.
const PATIENCE: Duration = Duration::from_secs(2);
const DRAIN: Duration = Duration::from_secs(10);

/// How to open a [`Bank`].
#[derive(Debug, clap::Args)]
pub struct Settings {
    /// Where the accounts are saved on exit, and read from if the file exists
    #[arg(long, value_name = "FILE", default_value = "bank.checkpoint")]
    pub checkpoint: PathBuf,
    /// How many accounts a new bank has
    #[arg(long, value_name = "N", default_value_t = 1_000_000)]
    pub accounts: u32,
    /// Refuse requests to a new bank once a mailbox holds this many [default: the runtime's choice]
    #[arg(long, value_name = "N")]
    pub mailbox: Option<u32>,
}

/// A runtime with one kernel of accounts.
#[derive(Debug)]
pub struct Bank {
    runtime: Runtime,
    /// `None` once closed. A request holds the lock, so nothing is accepted after the checkpoint.
    accounts: RwLock<Option<Kernel<Account>>>,
    checkpoint: PathBuf,
}

impl Bank {
    /// Resumes from the checkpoint, or opens empty accounts if there is none.
    ///
    /// # Errors
    ///
    /// If the checkpoint is damaged or cannot be written, or a setting is out of range.
    pub async fn open(settings: Settings) -> Result<Self> {
        let runtime = Runtime::builder(PROGRAM).build()?;
        let accounts = if settings.checkpoint.try_exists()? {
            runtime.restore(Checkpoint::open(&settings.checkpoint, PROGRAM)?).await?;
            runtime.kernel(KERNEL)?
        } else {
            // This tier adds depths and latencies to the metrics.
            let mut options = LaunchOptions::default().tier(Tier::Observable);
            if let Some(capacity) = settings.mailbox {
                options = options.mailbox(capacity);
            }
            runtime.launch_actors(KERNEL, settings.accounts, options).await?
        };
        // A path that cannot be written must come to light before there is anything to lose.
        runtime.checkpoint(&settings.checkpoint, &[]).await?;
        let accounts = RwLock::new(Some(accounts.with_timeout(PATIENCE)));
        Ok(Self { runtime, accounts, checkpoint: settings.checkpoint })
    }

    /// The runtime that the accounts run on.
    pub fn runtime(&self) -> &Runtime {
        &self.runtime
    }

    /// The accounts, unless the bank has closed. It stays open for as long as this is held.
    pub async fn accounts(&self) -> Option<RwLockReadGuard<'_, Kernel<Account>>> {
        RwLockReadGuard::try_map(self.accounts.read().await, Option::as_ref).ok()
    }

    /// Refuses new requests, handles the accepted ones, and saves the accounts.
    ///
    /// # Errors
    ///
    /// If the checkpoint cannot be written, or the device was lost.
    pub async fn close(&self) -> Result<()> {
        // The last handle keeps the kernel alive until it is saved.
        let _accounts = self.accounts.write().await.take();
        // Whatever is still queued after this wait goes into the checkpoint.
        drop(self.runtime.quiescence(DRAIN).await);
        self.runtime.checkpoint(&self.checkpoint, &[]).await?;
        Ok(self.runtime.shutdown().await?)
    }
}
