//! Gateways: the warps that run no handler, and do all routine traffic with the host.
//!
//! A read of the host's memory takes a microsecond from the GPU, and so does a fence that reaches it.
//! With gateways, workers poll and publish in device memory alone, so there can be thousands.

mod lines;
mod router;
mod status;
mod stream;

pub use lines::serve_line;
pub use router::route;
pub use status::{StatusGateway, count_as_left, have_all_left};
pub use stream::serve_streams;
