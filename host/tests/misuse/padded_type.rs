use warpring_core::prelude::*;

#[data]
pub struct Padded {
    flag: u8,
    count: u64,
}

fn main() {}
