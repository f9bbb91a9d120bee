//! Publishes each kernel's counters, depths and latencies to the `metrics` recorder, at intervals.
//! The workers do nothing for it.

use std::sync::{Arc, Weak};
use std::time::Duration;

use metrics::{Unit, counter, describe_counter, describe_gauge, gauge};

use super::Engine;
use crate::model::{Histogram, Stats};
use crate::util::{background, sleep};

/// The figures last published for a kernel. Counters are published as increments, since a later kernel of the same name
/// continues them.
#[derive(Default)]
pub(super) struct Published {
    stats: Stats,
    latency: Histogram,
    mismatches: u64,
}

pub(super) fn start(engine: &Arc<Engine>, interval: Duration) {
    describe_counter!("warpring_accepted_total", "Messages that a kernel accepted");
    describe_counter!("warpring_handled_total", "Messages whose handler succeeded");
    describe_counter!("warpring_dead_letters_total", "Messages that were not handled, by reason");
    describe_counter!("warpring_mismatches_total", "Messages that the Checked tier found wrong");
    describe_gauge!("warpring_queued", "Messages that are waiting or being handled");
    describe_gauge!("warpring_deepest_mailbox", "Messages queued at the worker that has most");
    describe_gauge!(
        "warpring_latency_seconds",
        Unit::Seconds,
        "A bound on the time from send to handled, in the last interval that had messages"
    );
    background::spawn(publish_every(Arc::downgrade(engine), interval));
}

async fn publish_every(engine: Weak<Engine>, interval: Duration) {
    loop {
        sleep(interval).await;
        let Some(engine) = engine.upgrade() else {
            return;
        };
        let ids: Vec<_> = engine.registry.lock().records.keys().copied().collect();
        ids.into_iter().for_each(|id| publish(&engine, id));
    }
}

/// Publishes one kernel's figures. The recorder is the application's code, so it runs outside the registry's lock.
pub(super) fn publish(engine: &Engine, id: u32) {
    let record = engine
        .registry
        .lock()
        .records
        .get(&id)
        .map(|record| (Arc::clone(&record.kernel), Arc::clone(&record.published)));
    let Some((source, published)) = record else {
        return;
    };
    let published = &mut *published.lock();
    let (kernel, new) = (|| Arc::clone(&source.spec().name), source.ports.stats());
    let old = std::mem::replace(&mut published.stats, new);
    counter!("warpring_accepted_total", "kernel" => kernel())
        .increment(new.accepted.saturating_sub(old.accepted));
    counter!("warpring_handled_total", "kernel" => kernel()).increment(new.handled - old.handled);
    for (reason, new, old) in [
        ("faulted", new.faulted, old.faulted),
        ("panicked", new.panicked, old.panicked),
        ("stopped", new.stopped, old.stopped),
        ("terminated", new.terminated, old.terminated),
        ("undeliverable", new.undeliverable, old.undeliverable),
        ("lost", new.lost, old.lost),
    ] {
        counter!("warpring_dead_letters_total", "kernel" => kernel(), "reason" => reason)
            .increment(new.saturating_sub(old));
    }
    gauge!("warpring_queued", "kernel" => kernel()).set(new.queued as f64);

    if let Some(seen) = source.ports.observation() {
        let deepest = seen.depths.iter().copied().max().unwrap_or(0);
        gauge!("warpring_deepest_mailbox", "kernel" => kernel()).set(deepest as f64);
        let recent = Histogram(std::array::from_fn(|bucket| {
            seen.latency.0[bucket] - published.latency.0[bucket]
        }));
        published.latency = seen.latency;
        for (label, fraction) in [("0.5", 0.5), ("0.99", 0.99), ("1", 1.0)] {
            if let Some(micros) = recent.quantile(fraction) {
                gauge!("warpring_latency_seconds", "kernel" => kernel(), "quantile" => label)
                    .set((micros as f64 + 1.0) / 1e6);
            }
        }
    }
    if let Some(found) = source.verification() {
        let old = std::mem::replace(&mut published.mismatches, found.mismatches);
        counter!("warpring_mismatches_total", "kernel" => kernel())
            .increment(found.mismatches - old);
    }
}
