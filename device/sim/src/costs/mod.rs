//! Counts what each pass of a warp costs, under `WARPRING_SIM_COSTS`. These are never times.

mod meter;
mod pass;
mod table;
mod traces;

pub use meter::{Meter, Target};
pub use table::{flush, prepare};
