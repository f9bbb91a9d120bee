//! Gateways: the warps that run no handler, and do all routine traffic with the host.
//!
//! A read of the host's memory takes a microsecond from the GPU, and so does a fence that reaches it.
//! With gateways, workers poll and publish in device memory alone, so there can be thousands.
//!
//! Only replies, reports, log lines, their counts and what the instrumented tiers record go straight to the host.
//!
//! A stream has one gateway for each 32 workers, up to 32. The one status gateway also tells the grid to leave when its
//! time on the GPU (its *lease*) is over, and leaves last.
//!
//! Warps that poll one cache line of host memory slow each other down, so each 128-byte line has at most one poller.
//!
//! | line | polled by |
//! | --- | --- |
//! | a stream's head and signals | The stream's first gateway, its *poller*. |
//! | the grid's signal to stop | The status gateway. |
//! | an ask line | Its line gateway. In a grid of fewer than 64 warps, that is the first stream gateway. |
//! | the host's counts of a worker's reports, records and events | That worker, only while it waits for the host to read those. |

mod lines;
mod router;
mod status;
mod stream;

pub use lines::serve_line;
pub use router::route;
pub use status::{StatusGateway, count_as_left, have_all_left};
pub use stream::serve_streams;
