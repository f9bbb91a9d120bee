//! Compiles the pBit actors to PTX, under `warpring`'s feature `ptx` or `cuda`.

fn main() {
    warpring_build::compile("warpring_actors::Pbit");
}
