//! Compiles the suite's actors to PTX, under the feature `cuda`.

fn main() {
    warpring_build::compile("warpring_suite_actors::Suite");
    warpring_build::compile("warpring_suite_actors::rounds::InRounds");
    warpring_build::compile("warpring_suite_actors::ordinary::Cards");
    warpring_build::compile("warpring_suite_actors::ledger::Ledgers");
    warpring_build::compile("warpring_suite_actors::mover::Movers");
}
