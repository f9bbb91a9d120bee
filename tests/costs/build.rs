//! Compiles the bundled messaging programs. The workspace's profile for this package turns off the
//! run-time checks, so the PTX is that of a release.

fn main() {
    warpring_build::compile("warpring_actors::Benchmarks");
    // Only its registers are counted.
    warpring_build::compile("warpring_actors::Messaging");
}
