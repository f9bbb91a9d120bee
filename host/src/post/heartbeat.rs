//! Watches for handlers that do not return, while somebody listens for faults.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Instant;

use super::Post;
use crate::FaultEvent;
use crate::engine::{Deadline, background};
use crate::feed::Queue;

/// A worker that is in a handler: its beat, and since when, until that has been reported.
type Watch = HashMap<(u32, u32), (u64, Option<Instant>)>;

impl Post {
    pub fn faults(self: &Arc<Self>, capacity: usize) -> Arc<Queue<FaultEvent>> {
        let mut desk = self.lock();
        let queue = desk.faults.join(capacity);
        if !std::mem::replace(&mut desk.has_heartbeat, true) {
            background::spawn(Arc::clone(self).listen_to_hearts());
        }
        desk.closed_if_shut(queue)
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
        desk.has_heartbeat = !desk.faults.is_empty();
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
                    desk.faults.tell(|| FaultEvent::Stalled { kernel: kernel.to_string(), waited });
                }
                watch.insert((core.id, worker), (beat, since));
            }
        }
        desk.has_heartbeat
    }
}
