//! Compiles the examples' actors to PTX, under the feature `cuda`.

fn main() {
    warpring_build::compile("warpring_example_actors::Examples");
    warpring_build::compile("warpring_example_actors::features::OldFeatures");
    warpring_build::compile("warpring_example_actors::InRounds");
    warpring_build::compile("warpring_actors::Scoring");
}
