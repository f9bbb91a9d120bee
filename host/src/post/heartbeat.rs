//! Watches for handlers that do not return, while somebody listens for faults.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Instant;

use super::{Desk, Post};
use crate::engine::{Deadline, background};
use crate::feed::Queue;
use crate::{FaultEvent, telemetry};

/// A worker that is in a handler: its beat, and since when, until that has been reported.
type Watch = HashMap<(u32, u32), (u64, Option<Instant>)>;

impl Post {
    pub fn faults(self: &Arc<Self>, capacity: usize) -> Arc<Queue<FaultEvent>> {
        let mut desk = self.lock();
        let queue = desk.faults.join(capacity);
        self.start_heartbeat(&mut desk);
        desk.closed_if_shut(queue)
    }

    pub fn start_heartbeat(self: &Arc<Self>, desk: &mut Desk) {
        if !std::mem::replace(&mut desk.has_heartbeat, true) {
            background::spawn(Arc::clone(self).listen_to_hearts());
        }
    }

    async fn listen_to_hearts(self: Arc<Self>) {
        let mut watch = Watch::new();
        loop {
            let changed = self.changed.listen();
            if !self.take_pulses(&mut watch) {
                return;
            }
            Deadline::after(self.stall_timeout / 8).limit(changed).await;
        }
    }

    /// Returns `false` if the task is to end.
    fn take_pulses(&self, watch: &mut Watch) -> bool {
        let mut desk = self.lock();
        desk.has_heartbeat =
            !desk.is_shut && (!desk.faults.is_empty() || telemetry::hears_faults());
        let earlier = std::mem::take(watch);
        let cores = desk.kernels.values().filter_map(|known| known.core.upgrade());
        for core in cores.filter(|core| core.check().is_ok()) {
            for (worker, port) in (0..).zip(&core.ports) {
                let Some(beat) = port.running_beat() else {
                    continue;
                };
                let same = earlier.get(&(core.id, worker)).filter(|(seen, _)| *seen == beat);
                let mut since = same.map_or(Some(Instant::now()), |(_, since)| *since);
                // Half the timeout, so that this comes before the runtime gives up.
                if let Some(since) =
                    since.take_if(|since| since.elapsed() >= self.stall_timeout / 2)
                {
                    let (kernel, waited) = (&core.charter.name, since.elapsed());
                    let event = || FaultEvent::Stalled { kernel: kernel.to_string(), waited };
                    telemetry::fault(event);
                    desk.faults.tell(event);
                }
                watch.insert((core.id, worker), (beat, since));
            }
        }
        desk.has_heartbeat
    }
}
