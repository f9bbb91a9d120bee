//! The benchmark harness on a user's own actors. Times are invented, so that every figure is known.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use warpring::bench::{self, Baseline, Format, Report, Sample, Scale, Settings, Status, Workload};
use warpring::{Backend, Error, LaunchOptions, Program, Tier};
use warpring_core::prelude::*;

#[data]
struct Fickle {
    calls: u64,
}

/// Its state depends on more than its messages, so a replay differs.
impl Handler<u64> for Fickle {
    type Reply = u64;

    fn handle(&mut self, number: u64, _: &mut Context<'_>) -> Result<u64, Fault> {
        static CALLS: AtomicU64 = AtomicU64::new(1);
        self.calls = CALLS.fetch_add(1, Ordering::Relaxed);
        Ok(number)
    }
}

actor!(Fickle: u64);
program!(Own: Fickle);

const PROGRAM: Program = Program::cpu_only::<Own>();

fn settings(warmup: u32, iterations: u32, tiers: bool) -> Settings {
    let mut settings = Settings::default();
    settings.backends = vec![Backend::Cpu];
    (settings.warmup, settings.iterations, settings.tiers) = (warmup, iterations, tiers);
    settings
}

/// A workload with no actors. `each` gets the tier and the iteration's number, warm-up included.
fn scripted(each: impl Fn(Tier, u64, &mut Sample) -> Result<(), Error> + 'static) -> Workload {
    Workload::new(
        "scripted",
        PROGRAM,
        async |setup| Ok((setup.tier(), 0)),
        async move |(tier, number), _, sample| {
            *number += 1;
            each(*tier, *number - 1, sample)
        },
    )
}

/// One checked operation that takes this long.
fn took(sample: &mut Sample, nanoseconds: u64) -> Result<(), Error> {
    sample.record(1, Duration::from_nanos(nanoseconds));
    sample.check((), ());
    Ok(())
}

#[test]
fn the_statistics_are_those_of_the_measured_iterations() {
    let workload = scripted(|_, number, sample| {
        sample.figure("number", number as f64);
        sample.moved(50);
        // After the warm-up: 1 to 100 ns, then 101 to 200 ns, then 201 to 300 ns.
        let first = if number < 2 { 1_000_000 } else { 100 * (number - 2) };
        (1..=100).try_for_each(|step| took(sample, first + step))
    });
    let row = &bench::run(&[workload], &settings(2, 3, false)).rows[0];
    let timing = row.timing.unwrap();
    assert_eq!((timing.iterations, timing.samples), (3, 300));
    assert_eq!((timing.mean_ns, timing.stddev_ns), (150.5, 100.0));
    assert_eq!((timing.p50_ns, timing.p99_ns), (150.0, 297.0));
    assert_eq!((timing.cv, timing.unstable), (100.0 / 150.5, true));
    assert_eq!(timing.operations_per_second, 1e9 / 150.5);
    assert!((timing.bytes_per_second.unwrap() * 15_050e-9 - 50.0).abs() < 1e-9);
    assert_eq!((row.bytes_moved, row.figures["number"]), (Some(50), 3.0));
}

#[test]
fn a_variation_is_flagged_only_above_five_percent() {
    for (step, is_flagged) in [(49, false), (51, true)] {
        let workload = scripted(move |_, number, sample| took(sample, 1000 - step + step * number));
        let report = bench::run(&[workload], &settings(0, 3, false));
        assert_eq!(report.rows[0].timing.unwrap().unstable, is_flagged);
        assert_eq!(report.render(Format::Table).contains("! 5.1%"), is_flagged);
    }
}

#[test]
fn the_defaults_are_five_and_twenty_iterations_between_one_set_up_and_its_tear_down() {
    struct State(Rc<RefCell<String>>);
    impl Drop for State {
        fn drop(&mut self) {
            self.0.borrow_mut().push(']');
        }
    }
    let log = Rc::new(RefCell::new(String::new()));
    let shared = Rc::clone(&log);
    let workload = Workload::new(
        "logged",
        PROGRAM,
        async move |setup| {
            *shared.borrow_mut() += &format!("[{}", setup.scale());
            Ok(State(Rc::clone(&shared)))
        },
        async |state, _, sample| {
            state.0.borrow_mut().push(if sample.is_last() { '!' } else { '.' });
            took(sample, 1)
        },
    );
    let workload = workload.scale(Scale { full: 7, quick: 8, simulated: 9 });
    let report = bench::run(&[workload], &Settings::default());
    assert_eq!(*log.borrow(), format!("[7{}!]", ".".repeat(24)));
    assert_eq!(report.rows[0].timing.unwrap().iterations, 20);
    assert_eq!(report.rows[1].status, Status::Unavailable);
    assert!(report.passed());
}

#[test]
fn a_wrong_result_an_error_and_an_empty_iteration_fail_their_own_row() {
    let workloads = [
        scripted(|_, number, sample| {
            sample.check(number == 0, false);
            took(sample, 1)
        }),
        scripted(|_, _, _| Err(Error::TimedOut)),
        scripted(|_, _, _| Ok(())),
        scripted(|_, _, sample| {
            sample.record(1, Duration::from_nanos(1));
            Ok(())
        }),
        Workload::new("", PROGRAM, async |_| Err(Error::Full), async |(), _, _| Ok(())),
        scripted(|_, _, sample| took(sample, 1)),
    ];
    let report = bench::run(&workloads, &settings(1, 2, false));
    let failures = [
        (Some(false), "the oracle differs: check 1 found true, and not false"),
        (None, "the wait timed out"),
        (None, "an iteration timed nothing"),
        (None, "the workload checked no result"),
        (None, "the mailbox is full"),
    ];
    for (row, (oracle_matches, problem)) in report.rows.iter().zip(failures) {
        assert_eq!(row.problems, [problem]);
        assert_eq!((row.status, row.oracle_matches), (Status::Failed, oracle_matches));
        assert_eq!(row.timing, None);
        assert!(report.render(Format::Table).contains(problem));
    }
    assert_eq!((report.rows[5].status, report.passed()), (Status::Passed, false));
}

/// `time` gives a tier's nanoseconds in a round, where Production takes 1,000.
fn tiers(is_throughput: bool, time: fn(Tier, u64) -> u64) -> Report {
    let workload = scripted(move |tier, round, sample| {
        // The machine's speed changes from round to round, which the ratios must not show.
        let drift = 1 + round % 3;
        took(sample, drift * if tier == Tier::Production { 1000 } else { time(tier, round) })
    });
    let workload = if is_throughput { workload.throughput() } else { workload };
    bench::run(&[workload], &settings(0, 20, true))
}

#[test]
fn each_tier_is_held_to_its_share_of_the_throughput() {
    let within = tiers(true, |tier, _| if tier == Tier::Observable { 1030 } else { 9900 });
    assert!(within.passed() && !within.render(Format::Json).contains("Tier limits"));
    assert_eq!(within.rows[1].figures["tier_ratio"], 1000.0 / 1030.0);

    let beyond = |tier, _| if tier == Tier::Observable { 1040 } else { 12_500 };
    let report = tiers(true, beyond);
    assert_eq!(report.rows[1].problems, ["96.2% of Production's throughput, under 97%"]);
    assert_eq!(report.rows[2].problems, ["8.0% of Production's throughput, under 10%"]);
    assert!(!report.passed() && tiers(false, beyond).passed());
}

#[test]
fn a_miss_that_is_within_the_noise_is_said_and_is_no_failure() {
    let report = tiers(true, |_, round| if round % 5 < 3 { 1100 } else { 950 });
    assert!(report.rows[1].figures["tier_ratio"] < 0.97 && report.passed());
    assert!(report.non_claims.iter().any(|text| text.starts_with("Tier limits")));
}

#[test]
fn the_tiers_take_turns_and_none_is_always_first() {
    let log = Rc::new(RefCell::new(String::new()));
    let shared = Rc::clone(&log);
    let workload = scripted(move |tier, _, sample| {
        *shared.borrow_mut() += &tier.to_string()[..1];
        took(sample, 1)
    });
    bench::run(&[workload], &settings(1, 2, true));
    assert_eq!(*log.borrow(), "pococpcpo");
}

#[test]
fn a_replay_that_differs_fails_the_checked_row_alone() {
    let workload = Workload::new(
        "fickle",
        PROGRAM,
        async |setup| setup.launch::<Fickle>("own", 4, LaunchOptions::default()).await?.actor(3),
        async |actor, _, sample| {
            let reply = sample.time(1, actor.ask(5)).await?;
            sample.check(reply, 5);
            Ok(())
        },
    );
    let rows = bench::run(&[workload], &settings(0, 1, true)).rows;
    let matches: Vec<_> = rows.iter().map(|row| row.oracle_matches).collect();
    assert_eq!(matches, [Some(true), Some(true), Some(false)]);
    assert!(rows[2].problems[0].starts_with("the replay differs: actor 3 of \"own\""));
    assert_eq!(rows[0].launch_shape.unwrap().actors, 4);
}

#[test]
fn a_regression_is_a_median_beyond_the_tolerance() {
    let run = |nanoseconds| {
        let workload = scripted(move |_, _, sample| took(sample, nanoseconds));
        bench::run(&[workload], &settings(0, 1, false))
    };
    let baseline = Baseline::from_json(&run(1000).render(Format::Json)).unwrap();
    for (nanoseconds, passes) in [(500, true), (1099, true), (1101, false)] {
        let mut report = run(nanoseconds);
        report.compare(&baseline, 10.0).unwrap();
        assert_eq!(report.passed(), passes);
    }
}
