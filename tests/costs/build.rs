//! Compiles the bundled programs, and two of the suite's. The workspace's profile for this package turns off the
//! run-time checks, so the PTX is that of a release.

fn main() {
    warpring_build::compile("warpring_actors::Benchmarks");
    warpring_build::compile("warpring_actors::InRounds");
    warpring_build::compile("warpring_actors::Scoring");
    warpring_build::compile("warpring_suite_actors::ledger::Ledgers");
    warpring_build::compile("warpring_suite_actors::mover::Movers");
    // Only its registers are counted.
    warpring_build::compile("warpring_actors::Messaging");
}
