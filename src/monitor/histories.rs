//! The histories: one `Series` actor for each key, in this process or in a cluster.

use std::cell::RefCell;
use std::collections::VecDeque;

use anyhow::{Result, anyhow};
use warpring::{AskError, Error, KeyedKernel, LaunchOptions, Runtime};
use warpring_actors::monitor::{Observe, Series, Verdict};
use warpring_input::rows::Row;

use super::Options;

/// The kernel's name, which state files depend on.
pub const KERNEL: &str = "series";

/// The histories in this process. An actor's key is the number that `Keys` gave to the key's text,
/// because that text can be longer than the runtime's keys.
pub type Local = KeyedKernel<Series, u32>;

/// A memory budget with room for this many keys, so that only `--max-keys` refuses one.
pub fn memory_budget(max_keys: u32) -> u64 {
    /// About twice what an actor takes.
    const BYTES_PER_KEY: u64 = 100;
    (u64::from(max_keys) * BYTES_PER_KEY).max(1 << 30)
}

/// Launches the kernel, with these histories for the keys 0, 1 and so on.
pub async fn launch(runtime: &Runtime, histories: Vec<Series>) -> Result<Local> {
    Ok(runtime.launch_keyed_from(KERNEL, (0..).zip(histories), LaunchOptions::default()).await?)
}

impl Histories for Local {
    async fn observe_all(
        &self,
        messages: impl Iterator<Item = (u32, Observe)>,
        on_reply: impl FnMut(Result<Verdict, AskError<Observe>>),
    ) -> Result<(), Error> {
        self.ask_all(messages, on_reply).await
    }
}

pub trait Histories {
    /// Sends each message to the actor of its key's number, and passes on the replies in order.
    async fn observe_all(
        &self,
        messages: impl Iterator<Item = (u32, Observe)>,
        on_reply: impl FnMut(Result<Verdict, AskError<Observe>>),
    ) -> Result<(), Error>;

    /// Adds the rows to their histories, and appends the alerts in order, up to the first failure. The first rows are
    /// judged while later ones are still being parsed.
    async fn judge(
        &self,
        rows: impl Iterator<Item = Row>,
        &Options { sigma, min_history, .. }: &Options,
        alerts: &mut Vec<(Row, Verdict)>,
    ) -> Result<()> {
        let (unanswered, mut outcome) = (RefCell::new(VecDeque::new()), Ok(()));
        let observe = |row: Row| {
            unanswered.borrow_mut().push_back(row);
            (row.key, Observe { value: row.value, sigma, min_history })
        };
        let on_reply = |reply: Result<Verdict, AskError<Observe>>| {
            let row = unanswered.borrow_mut().pop_front().expect("one reply for each row");
            match reply {
                Ok(verdict) if !verdict.is_alert() => {}
                _ if outcome.is_err() => {}
                Ok(verdict) => alerts.push((row, verdict)),
                Err(error) => outcome = Err(failure(&row, error)),
            }
        };
        let sent = self.observe_all(rows.map(observe), on_reply).await;
        outcome.and(sent.map_err(Into::into))
    }
}

#[cold]
fn failure(Row { number, value, .. }: &Row, error: AskError<Observe>) -> anyhow::Error {
    match error {
        AskError::Fault(Series::OVERFLOW) => {
            anyhow!(
                "row {number}: {value:e} is too far from its key's other values to compute with"
            )
        }
        error => anyhow!("row {number}: {error}"),
    }
}
