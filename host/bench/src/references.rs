//! The plain CUDA that the runtime's GPU rows are measured against.
//!
//! `bare-graph` needs a driver with CUDA 11.4. The spinning thread of `bare-flag` leaves after 20 s, or 1 s on a GPU that drives
//! a display.

use warpring_runtime::Error;

#[cfg(feature = "cuda")]
use super::cuda;
use super::workload::Body;
#[cfg(feature = "cuda")]
use super::{LaunchShape, workload::Iterate};
use super::{Scale, Workload, inputs};

/// Both modules, for a row's fingerprint.
pub(crate) const ALL_PTX: &str =
    concat!(include_str!("references.ptx"), include_str!("rivals.ptx"));

const MESSAGES: Scale = Scale { full: 2000, quick: 500, simulated: 20 };
const ACTORS: Scale = Scale { full: 1_000_000, quick: 100_000, simulated: 2100 };
const BYTES: Scale = Scale { full: 256 << 20, quick: 64 << 20, simulated: 64 << 10 };

/// What a program would do on a GPU without Warpring: a flag ping-pong, launches, graph launches,
/// batches, copies, Life, PageRank, a search and Circles. They have rows on the CUDA back end alone.
pub fn gpu_references() -> Vec<Workload> {
    macro_rules! reference {
        ($name:expr, $scale:expr, |$size:ident| $set_up:expr, $scope:literal) => {{
            #[cfg(feature = "cuda")]
            let set_up = |$size| adapt($set_up);
            #[cfg(not(feature = "cuda"))]
            let set_up = |_| Err(Error::Unavailable("this build has no CUDA back end".into()));
            Workload::with_body($name, Body::Reference(set_up)).scale($scale).timing_scope($scope)
        }};
    }
    let long_circles = |name: &str, scale| {
        reference!(
            name,
            scale,
            |count| cuda::circles(count, inputs::long_run(count)),
            "host clock, for each round of a long run: its launches, with one synchronization for them all"
        )
        .slow()
    };
    vec![
        reference!(
            "bare-flag",
            MESSAGES,
            |count| cuda::flag(count),
            "host clock: one word to a spinning GPU thread and back, through mapped memory"
        ),
        reference!(
            "bare-launch",
            MESSAGES,
            |count| cuda::launches(count, false),
            "host clock: one launch of one thread, and the stream's synchronization"
        ),
        reference!(
            "bare-graph",
            MESSAGES,
            |count| cuda::launches(count, true),
            "host clock: one launch of a graph of one thread, and the stream's synchronization"
        ),
        reference!(
            "bare-batch-1k",
            ACTORS,
            |actors| cuda::batches(actors, 1000),
            "host clock, for each message: pinned copy in, launch, copy out and synchronize, \
             1,000 messages at a time"
        ),
        reference!(
            "bare-batch-1m",
            ACTORS,
            |actors| cuda::batches(actors, 1_000_000),
            "host clock, for each message: pinned copy in, launch, copy out and synchronize, \
             1,000,000 messages at a time"
        ),
        reference!(
            "bare-pinned-copy",
            BYTES,
            |bytes| cuda::copies(bytes, false),
            "CUDA events: one copy from pinned host memory to the device"
        ),
        reference!(
            "bare-device-copy",
            BYTES,
            |bytes| cuda::copies(bytes, true),
            "CUDA events: one copy within the device, counting the bytes read and written"
        ),
        reference!(
            "bare-life",
            inputs::SIDE,
            |side| cuda::life(side),
            "host clock, for each generation: one launch, with one synchronization for them all"
        ),
        reference!(
            "bare-pagerank",
            inputs::VERTICES,
            |vertices| cuda::page_rank(vertices),
            "host clock, for each iteration: two launches, with one synchronization for them all"
        )
        .slow(),
        reference!(
            "bare-bfs",
            inputs::VERTICES,
            |vertices| cuda::bfs(vertices),
            "host clock, for one whole search: a launch and a synchronization for each level"
        )
        .slow(),
        reference!(
            "bare-circles",
            inputs::AGENTS,
            |count| cuda::circles(count, 1),
            "host clock, for one round: its launches, and one synchronization"
        )
        .slow(),
        long_circles("bare-circles-sinf-80k", inputs::FEW_AGENTS),
        long_circles("bare-circles-sinf", inputs::AGENTS),
        long_circles("bare-circles-sinf-10m", inputs::MANY_AGENTS),
    ]
}

#[cfg(feature = "cuda")]
fn adapt(
    prepared: Result<cuda::Prepared, String>,
) -> Result<(LaunchShape, Iterate<'static>), Error> {
    let cuda::Prepared { blocks, threads, mut iterate } = prepared.map_err(Error::DeviceLost)?;
    let shape = LaunchShape { actors: 0, workers: blocks, threads_per_worker: threads };
    Ok((shape, Box::new(move |sample| iterate(sample).map_err(Error::DeviceLost))))
}
