//! Compiles the bundled actors to PTX, under the feature `ptx` or `cuda`.

fn main() {
    warpring_build::compile("warpring_actors::Messaging");
    warpring_build::compile("warpring_actors::Benchmarks");
}
