//! The features `tracing` and `metrics`, as a subscriber and a recorder see them.

#![cfg(all(feature = "tracing", feature = "metrics"))]

use std::collections::BTreeMap;
use std::fs;
use std::time::Duration;

use metrics_util::debugging::{DebugValue, DebuggingRecorder};
use warpring::{Error, LaunchOptions, Program, Runtime, Tier, block_on};
use warpring_core::prelude::*;

#[data]
struct Divider;

impl Handler<u32> for Divider {
    type Reply = u32;

    fn handle(&mut self, divisor: u32, context: &mut Context<'_>) -> Result<u32, Fault> {
        context.log("dividing by {}", &[divisor.into()]);
        60u32.checked_div(divisor).ok_or(Fault::new(22))
    }
}

actor!(Divider: u32);
program!(Arithmetic: Divider);

/// One test, since a process has one subscriber and one recorder.
#[test]
fn a_kernels_life_is_traced_and_measured() -> Result<(), Error> {
    let log = tempfile::NamedTempFile::new().unwrap();
    let subscriber =
        tracing_subscriber::fmt().with_ansi(false).with_max_level(tracing::Level::DEBUG);
    subscriber.with_writer(log.reopen().unwrap()).init();
    let recorder = DebuggingRecorder::new();
    let snapshotter = recorder.snapshotter();
    recorder.install().unwrap();
    // A snapshot takes each counter's increments, and each gauge's value, away with it.
    let mut seen = BTreeMap::<String, f64>::new();
    let mut look = |name: &str| {
        for (key, _, _, value) in snapshotter.snapshot().into_vec() {
            let labels: Vec<_> = key.key().labels().map(|label| label.value()).collect();
            let total =
                seen.entry(format!("{} {}", key.key().name(), labels.join(" "))).or_default();
            match value {
                DebugValue::Counter(count) => *total += count as f64,
                DebugValue::Gauge(value) => *total = total.max(value.0),
                DebugValue::Histogram(_) => unreachable!(),
            }
        }
        seen.get(name).copied().unwrap_or(0.0)
    };

    let builder = Runtime::builder(Program::cpu_only::<Arithmetic>());
    let runtime = builder.metrics_interval(Duration::from_millis(2)).build()?;
    block_on(async {
        let options = LaunchOptions::<Divider>::default().tier(Tier::Observable).inactive();
        let dividers = runtime.launch_actors("dividers", 1, options).await?;
        dividers.tell_all([(0, 5), (0, 0), (0, 3)]).await?;
        while look("warpring_queued dividers") < 3.0
            || look("warpring_deepest_mailbox dividers") < 3.0
        {
            std::thread::sleep(Duration::from_millis(1));
        }
        dividers.activate().await?;
        runtime.shutdown().await
    })?;

    assert_eq!(look("warpring_accepted_total dividers"), 3.0);
    assert_eq!(look("warpring_handled_total dividers"), 2.0);
    assert_eq!(look("warpring_dead_letters_total dividers faulted"), 1.0);
    assert!(look("warpring_latency_seconds dividers 0.99") > 0.0);
    let log = fs::read_to_string(log.path()).unwrap();
    for line in [
        "runtime started backend=cpu",
        "kernel launched kernel=\"dividers\" actor=\"Divider\" actors=1",
        "kernel switched kernel=\"dividers\" state=Active",
        "warpring::handler: dividing by 0 kernel=\"dividers\" index=0",
        "WARN warpring: actor 0 of \"dividers\" returned fault 22 for `u32`, and resumed",
        "dead letter",
        "kernel ended",
        "runtime shut down",
    ] {
        assert!(log.contains(line), "no {line:?} in:\n{log}");
    }
    Ok(())
}
