//! Watches for handlers that do not return, while somebody listens for faults.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use super::Services;
use crate::model::feed::Queue;
use crate::model::{FaultEvent, telemetry};
use crate::util::{Deadline, background};

/// For each worker that is in a handler, by kernel number and worker: its heartbeat counter, and when that value was
/// first seen. The time becomes `None` once the stall has been reported.
type Watch = HashMap<(u32, u32), (u64, Option<Instant>)>;

impl Services {
    pub fn faults(self: &Arc<Self>, capacity: usize) -> Arc<Queue<FaultEvent>> {
        let queue = self.notices.faults.lock().0.join(capacity);
        self.watch_heartbeats();
        queue
    }

    /// Starts the task that watches for hung handlers, unless it is running.
    pub fn watch_heartbeats(self: &Arc<Self>) {
        if std::mem::replace(&mut self.notices.faults.lock().1, true) {
            return;
        }
        let services = Arc::clone(self);
        background::spawn(async move {
            let mut watch = Watch::new();
            while let changed = services.changed.listen()
                && services.is_listened_to()
            {
                watch = services.check_heartbeats(&watch);
                Deadline::after(services.stall_timeout / 8).limit(changed).await;
            }
        });
    }

    /// Whether anybody listens for faults. If not, it marks the watching task as ended, under the same lock.
    fn is_listened_to(&self) -> bool {
        let (audience, is_watching) = &mut *self.notices.faults.lock();
        *is_watching =
            !self.is_shut.load(Relaxed) && (!audience.is_empty() || telemetry::hears_faults());
        *is_watching
    }

    fn check_heartbeats(&self, earlier: &Watch) -> Watch {
        let mut watch = Watch::new();
        for ports in self
            .all_kernels()
            .iter()
            .map(|kernel| &kernel.ports)
            .filter(|ports| ports.check().is_ok())
        {
            for (worker, beat) in
                (0..ports.workers()).filter_map(|worker| Some((worker, ports.heartbeat(worker)?)))
            {
                let same = earlier.get(&(ports.id, worker)).filter(|(seen, _)| *seen == beat);
                let mut since = same.map_or(Some(Instant::now()), |(_, since)| *since);
                // Half the timeout, so that the fault is reported before the runtime gives up.
                if let Some(since) =
                    since.take_if(|since| since.elapsed() >= self.stall_timeout / 2)
                {
                    let waited = since.elapsed();
                    self.notices.fault(|| FaultEvent::Stalled {
                        kernel: ports.spec.name.to_string(),
                        waited,
                    });
                }
                watch.insert((ports.id, worker), (beat, since));
            }
        }
        watch
    }
}
