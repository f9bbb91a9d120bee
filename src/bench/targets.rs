//! The GPU rows against their references and targets.

use std::fmt::Write;

use warpring::bench::{Report, Row, Status, Timing};
use warpring::{Backend, Tier};

#[derive(Clone, Copy)]
enum Target {
    AtMost(f64),
    AtLeast(f64),
    None,
}

type Figure = fn(Timing) -> f64;

const P50: Figure = |timing| timing.p50_ns;
const P99_MICROSECONDS: Figure = |timing| timing.p99_ns / 1e3;
const P50_MICROSECONDS: Figure = |timing| timing.p50_ns / 1e3;
const P50_MILLISECONDS: Figure = |timing| timing.p50_ns / 1e6;
const MILLIONS: Figure = |timing| timing.operations_per_second / 1e6;
const BYTES: Figure = |timing| timing.bytes_per_second.unwrap_or(f64::NAN);

/// A figure of one GPU row, or its ratio to that of another row.
struct Line {
    text: &'static str,
    figure: Figure,
    of: &'static str,
    over: Option<(&'static str, Backend)>,
    target: Target,
}

const fn alone(text: &'static str, figure: Figure, of: &'static str, target: Target) -> Line {
    Line { text, figure, of, over: None, target }
}

const fn ratio(
    text: &'static str,
    figure: Figure,
    [of, over]: [&'static str; 2],
    target: Target,
) -> Line {
    Line { text, figure, of, over: Some((over, Backend::Cuda)), target }
}

const LINES: [Line; 39] = [
    ratio("ask p50 over the flag's", P50, ["ask", "bare-flag"], Target::AtMost(1.5)),
    ratio("a launch's p50 over ask's", P50, ["bare-launch", "ask"], Target::AtLeast(2.0)),
    ratio("a graph's p50 over ask's", P50, ["bare-graph", "ask"], Target::AtLeast(2.0)),
    alone("ask p99, microseconds", P99_MICROSECONDS, "ask", Target::AtMost(10.0)),
    ratio(
        "random ask p50 over the flag's",
        P50,
        ["everyday-ask", "bare-flag"],
        Target::AtMost(1.5),
    ),
    ratio("the same by key", P50, ["everyday-ask-by-key", "bare-flag"], Target::AtMost(1.5)),
    ratio("the same with 64 bytes", P50, ["everyday-ask-64", "bare-flag"], Target::AtMost(1.5)),
    alone("its p99, microseconds", P99_MICROSECONDS, "everyday-ask-64", Target::AtMost(10.0)),
    ratio(
        "random ask from 8 threads",
        P50,
        ["everyday-ask-threads", "bare-flag"],
        Target::AtMost(1.5),
    ),
    ratio(
        "the same at 100 a second",
        P50,
        ["everyday-ask-paced", "bare-flag"],
        Target::AtMost(1.5),
    ),
    alone(
        "tell and quiescence, microseconds",
        P50_MICROSECONDS,
        "everyday-quiescence",
        Target::AtMost(20.0),
    ),
    alone("one token's hop, microseconds", P50_MICROSECONDS, "everyday-hop", Target::AtMost(4.0)),
    alone("one hot actor, M messages/s", MILLIONS, "everyday-hot", Target::AtLeast(10.0)),
    alone("fan-in, M messages/s", MILLIONS, "everyday-fan-in", Target::AtLeast(10.0)),
    alone("states of 1 M, milliseconds", P50_MILLISECONDS, "everyday-states", Target::AtMost(5.0)),
    alone(
        "a write of 16 KiB, microseconds",
        P50_MICROSECONDS,
        "everyday-write",
        Target::AtMost(50.0),
    ),
    alone("bulk tell, M messages/s", MILLIONS, "bulk-tell", Target::AtLeast(500.0)),
    alone("the same from 4 threads", MILLIONS, "bulk-tell-threads", Target::AtLeast(1000.0)),
    alone("bulk ask, M messages/s", MILLIONS, "bulk-ask", Target::AtLeast(300.0)),
    alone("the same from 4 threads", MILLIONS, "bulk-ask-threads", Target::AtLeast(600.0)),
    alone("the same from device memory", MILLIONS, "array-ask", Target::AtLeast(4950.0)),
    ratio(
        "bulk tell over batches of 1,000",
        MILLIONS,
        ["bulk-tell", "bare-batch-1k"],
        Target::None,
    ),
    ratio("bulk tell over batches of 1 M", MILLIONS, ["bulk-tell", "bare-batch-1m"], Target::None),
    ratio("bulk tell over a pinned copy", BYTES, ["bulk-tell", "bare-pinned-copy"], Target::None),
    alone("K2K, M messages/s", MILLIONS, "k2k-long", Target::AtLeast(6000.0)),
    alone("K2K relay, M messages/s", MILLIONS, "k2k-relay-long", Target::AtLeast(6000.0)),
    Line {
        over: Some(("k2k-long", Backend::Cpu)),
        ..alone("K2K over the CPU's", MILLIONS, "k2k-long", Target::None)
    },
    alone("an empty round, microseconds", P50_MICROSECONDS, "rounds-empty", Target::AtMost(2.0)),
    alone(
        "a round of Circles, milliseconds",
        P50_MILLISECONDS,
        "rounds-circles-sinf",
        Target::AtMost(0.73),
    ),
    ratio("Life's time over plain CUDA's", P50, ["rounds-life", "bare-life"], Target::AtMost(1.25)),
    ratio("BFS's over plain CUDA's", P50, ["rounds-bfs", "bare-bfs"], Target::AtMost(1.25)),
    ratio(
        "Circles' over plain CUDA's",
        P50,
        ["rounds-circles-sinf", "bare-circles-sinf"],
        Target::AtMost(1.25),
    ),
    ratio(
        "the same with 80,000",
        P50,
        ["rounds-circles-sinf-80k", "bare-circles-sinf-80k"],
        Target::AtMost(1.25),
    ),
    ratio(
        "the same with 10 M",
        P50,
        ["rounds-circles-sinf-10m", "bare-circles-sinf-10m"],
        Target::AtMost(1.25),
    ),
    ratio(
        "PageRank's over plain CUDA's",
        P50,
        ["rounds-pagerank", "bare-pagerank"],
        Target::AtMost(1.25),
    ),
    ratio("vector add over a device copy", BYTES, ["add-16m", "bare-device-copy"], Target::None),
    alone(
        "10,000-spin sweep, microseconds",
        P50_MICROSECONDS,
        "pbit-sweep-10k",
        Target::AtMost(500.0),
    ),
    alone(
        "1,024-spin ln Z, milliseconds",
        P50_MILLISECONDS,
        "pbit-ln-z-1024",
        Target::AtMost(100.0),
    ),
    Line {
        over: Some(("pbit-updates", Backend::Cpu)),
        ..alone("spin updates over one thread's", MILLIONS, "pbit-updates", Target::AtLeast(150.0))
    },
];

/// A line for each target whose rows ran, or nothing if there is none.
pub fn table(report: &Report) -> String {
    let rows = |backend: Backend| {
        report.rows.iter().filter(move |row: &&Row| {
            (row.backend, row.tier) == (backend, Tier::Production)
                && row.status != Status::Unavailable
        })
    };
    let mut text =
        lines(|workload, backend| Some(rows(backend).find(|row| row.workload == workload)?.timing));
    for row in rows(Backend::Cuda).filter(|row| row.workload.starts_with("model-")) {
        let speedup = row.timing.and(row.figures.get("over_plain")).map(|ratio| ratio.recip());
        let name = format!("{} over a loop", row.workload);
        add_line(&mut text, &name, speedup, Target::AtLeast(50.0));
    }
    text
}

/// `find` gives a row's timing, if it ran.
fn lines(find: impl Fn(&str, Backend) -> Option<Option<Timing>>) -> String {
    let mut text = String::new();
    for line in LINES {
        let figure = |workload, backend| Some(find(workload, backend)?.map(line.figure));
        let over = line.over.map_or(Some(Some(1.0)), |(name, backend)| figure(name, backend));
        let (Some(of), Some(over)) = (figure(line.of, Backend::Cuda), over) else {
            continue;
        };
        add_line(&mut text, line.text, of.zip(over).map(|(of, over)| of / over), line.target);
    }
    text
}

fn add_line(text: &mut String, name: &str, value: Option<f64>, target: Target) {
    let (target, is_met) = match target {
        Target::AtMost(limit) => (format!("target <= {limit}"), value.map(|it| it <= limit)),
        Target::AtLeast(limit) => (format!("target >= {limit}"), value.map(|it| it >= limit)),
        Target::None => (String::new(), None),
    };
    let value = value.map_or("not measured".into(), |value| format!("{value:.3}"));
    let verdict = is_met.map_or("", |is_met| if is_met { "met" } else { "MISSED" });
    let line = format!("gpu: {name:<34} {value:>12}  {target:<16}{verdict}");
    writeln!(text, "{}", line.trim_end()).expect("a string takes all");
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use warpring::bench::{self, Settings, Workload};

    use super::super::messaging::PROGRAM;
    use super::*;

    /// No GPU is at hand in a test, so rows with invented times stand in.
    fn timing(nanoseconds: u64) -> Option<Timing> {
        let workload = Workload::new(
            "",
            PROGRAM,
            async |_| Ok(()),
            async move |(), _, sample| {
                sample.record(1, Duration::from_nanos(nanoseconds));
                sample.check((), ());
                Ok(())
            },
        );
        let mut settings = Settings::default();
        settings.backends = vec![Backend::Cpu];
        bench::run(&[workload], &settings).rows[0].timing
    }

    #[test]
    fn each_ratio_is_the_right_way_up_and_judged() {
        let text = lines(|workload, backend| match (workload, backend) {
            ("ask", _) => Some(timing(3000)),
            ("bare-flag", _) => Some(timing(1500)),
            ("bare-launch", _) => Some(timing(7500)),
            ("bare-graph", _) => Some(None),
            ("k2k-long", Backend::Cuda) => Some(timing(1)),
            ("k2k-long", _) => Some(timing(20)),
            _ => None,
        });
        let words = |line: &str| line.split_whitespace().collect::<Vec<_>>().join(" ");
        assert_eq!(
            text.lines().map(words).collect::<Vec<_>>(),
            [
                "gpu: ask p50 over the flag's 2.000 target <= 1.5 MISSED",
                "gpu: a launch's p50 over ask's 2.500 target >= 2 met",
                "gpu: a graph's p50 over ask's not measured target >= 2",
                "gpu: ask p99, microseconds 3.000 target <= 10 met",
                "gpu: K2K, M messages/s 1000.000 target >= 6000 MISSED",
                "gpu: K2K over the CPU's 20.000",
            ]
        );
    }
}
