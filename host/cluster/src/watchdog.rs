//! Watches a wave, to tell a slow handler from one that never returns, and both from a wait for another's or for memory.

use std::time::Instant;

use tokio::sync::watch;
use tokio::time::sleep;
use warpring::protocol::{Checked, Output, Partition};

use crate::stop::Stop;

/// A handler is given up after this many of its runtime's stall timeouts. Ending its kernel takes one more.
const GIVE_UP_AFTER: u32 = 5;

/// A wave is looked at this often in each stall timeout, and stands still after two looks that find it the same.
const LOOKS: u32 = 16;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Pace {
    #[default]
    Moving,
    /// Its wave stands still, though none of its own handlers runs.
    Waiting,
    InSlowHandler,
}

/// What a partition's owner tells its node.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Health {
    pub pace: Pace,
    /// The count of [upsets](crate::shared::Shared::upsets) after which it has checked its streams.
    pub checked: u64,
}

/// A node's hold on one partition, as its owner sees it.
pub struct Tenure {
    pub partition: u32,
    /// It is closed when the owner is to end after its wave.
    pub released: watch::Receiver<()>,
    pub health: watch::Sender<Health>,
}

impl Tenure {
    pub fn is_released(&self) -> bool {
        self.released.has_changed().is_err()
    }

    /// Runs a wave. Returns `None` if one of its handlers does not return, or was running when the device was lost.
    pub async fn run(&self, actors: &Partition, runs: &[Checked]) -> Result<Option<Output>, Stop> {
        let result = tokio::select! {
            biased;
            output = actors.run(runs, true) => match output {
                Err(warpring::Error::DeviceLost(_)) if actors.activity().is_in_handler => Ok(None),
                output => output.map(Some).map_err(Stop::from),
            },
            stop = self.watch(actors) => stop.map_or(Ok(None), Err),
        };
        if matches!(result, Ok(Some(_))) {
            self.set_pace(Pace::Moving);
        }
        result
    }

    fn set_pace(&self, pace: Pace) {
        self.health.send_modify(|health| health.pace = pace);
    }

    /// Returns when the wave is to be given up, with no reason if that is its own handler's fault.
    async fn watch(&self, actors: &Partition) -> Option<Stop> {
        let (mut seen, mut looks, start) = (actors.activity(), 0, Instant::now());
        let first = seen.progress;
        loop {
            // Looks are counted, and not time, so that a process that was frozen blames no handler.
            sleep(seen.stall_timeout / LOOKS).await;
            looks =
                if std::mem::replace(&mut seen, actors.activity()) == seen { looks + 1 } else { 0 };
            // A wave that has got somewhere is not thrown away so soon.
            let is_cheap = seen.progress == first || start.elapsed() < seen.stall_timeout / 2;
            let pace = match (looks, seen.is_in_handler) {
                (2.., true) => Pace::InSlowHandler,
                (2.., false) if is_cheap || looks >= LOOKS => Pace::Waiting,
                _ => Pace::Moving,
            };
            if looks >= LOOKS / 4
                && let Some(error) = actors.shortage()
            {
                return Some(error.into());
            }
            self.set_pace(pace);
            if pace == Pace::InSlowHandler && looks >= GIVE_UP_AFTER * LOOKS {
                return None;
            } else if pace == Pace::Waiting && self.is_released() {
                return Some(Stop::Abandoned);
            }
        }
    }
}
