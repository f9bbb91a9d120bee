//! The envelope queue and the launch of a kernel, beside ringkernel. Both sides have the same
//! names, so one macro writes both samplers.

use std::hint::black_box;
use std::time::Instant;

use crate::contest::{Contest, each};

const PAYLOAD: usize = 256;
const TRIPS: u64 = 20_000;
const LAUNCHES: u64 = 16;

/// One envelope goes round, so that neither side pays for an allocation.
macro_rules! envelope_sampler {
    ($($rest:tt)*) => {{
        let queue = SpscQueue::new(1024);
        Box::new(move || {
            let header = MessageHeader::new(1, 0, 1, PAYLOAD, HlcTimestamp::now(1));
            let mut envelope = MessageEnvelope { header, payload: vec![7; PAYLOAD], $($rest)* };
            let start = Instant::now();
            for trip in 0..TRIPS {
                envelope.header.message_type = trip;
                assert!(black_box(&queue).try_enqueue(envelope).is_ok());
                envelope = black_box(&queue).try_dequeue().unwrap();
                assert!(envelope.header.message_type == trip);
            }
            let time = each(start, TRIPS);
            assert_eq!(envelope.payload, [7; PAYLOAD]);
            time
        })
    }};
}

pub fn envelopes() -> Contest {
    let ours = {
        use warpring::compat::*;
        envelope_sampler!()
    };
    let theirs = {
        use ringkernel_core::hlc::HlcTimestamp;
        use ringkernel_core::message::{MessageEnvelope, MessageHeader};
        use ringkernel_core::queue::{MessageQueue, SpscQueue};
        envelope_sampler!(..Default::default())
    };
    Contest::new(101, ours, move || vec![("ringkernel", theirs)])
}

/// The runtime, its first launch and its shutdown are outside the timing.
macro_rules! launch_sampler {
    ($is_active:expr) => {{
        let executor = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        let names: Vec<_> = (0..LAUNCHES).map(|number| format!("kernel {number}")).collect();
        Box::new(move || {
            executor.block_on(async {
                let runtime = CpuRuntime::new().await.unwrap();
                let mut kernels = Vec::with_capacity(names.len() + 1);
                kernels.push(runtime.launch("first", LaunchOptions::default()).await.unwrap());
                let start = Instant::now();
                for name in &names {
                    kernels.push(runtime.launch(name, LaunchOptions::default()).await.unwrap());
                }
                let time = each(start, LAUNCHES);
                assert!(kernels.iter().all($is_active));
                runtime.shutdown().await.unwrap();
                time
            })
        })
    }};
}

pub fn launch() -> Contest {
    let ours = {
        use warpring::compat::*;
        launch_sampler!(|kernel| kernel.state() == KernelState::Active)
    };
    let theirs = {
        use ringkernel_core::runtime::{KernelState, LaunchOptions, RingKernelRuntime};
        use ringkernel_cpu::CpuRuntime;
        launch_sampler!(|kernel| kernel.state() == KernelState::Active)
    };
    Contest::new(41, ours, move || vec![("ringkernel", theirs)])
}
