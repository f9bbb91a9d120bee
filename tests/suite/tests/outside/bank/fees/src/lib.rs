#![no_std]

pub const FEE: u64 = 1111111111;
