//! Each fixed name, used as code written for `ringkernel` 0.4 uses it.

use std::thread;
use std::time::{Duration, SystemTime};

use warpring::compat::*;
use warpring::{ActorRef, Error, Kernel, Runtime, SendError, block_on};
use zerocopy::IntoBytes;

use crate::wrap;

const _: () = {
    const fn handle<T: Clone + Send + Sync + 'static>() {}
    const fn shared<T: Send + Sync + 'static>() {}
    const fn handles_of<A: warpring_core::Actor>() {
        handle::<Kernel<A>>();
        handle::<ActorRef<A>>();
    }
    handles_of::<Echo>();
    handle::<KernelHandle>();
    shared::<Runtime>();
    shared::<CpuRuntime>();
    shared::<HlcClock>();
};

fn wall_micros() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap().as_micros() as u64
}

#[test]
fn the_layout_types_are_bytes_of_fixed_sizes() {
    assert_eq!(ControlBlock::with_capacities(1, 1).as_bytes().len(), 128);
    assert_eq!(align_of::<ControlBlock>(), 128);
    assert_eq!(HlcTimestamp::now(1).as_bytes().len(), 24);
    assert_eq!(HlcState::new(3, 4).as_bytes(), [3_u64, 4].as_bytes());
    assert_eq!(wrap(b"").header.as_bytes().len(), 256);
}

#[test]
fn a_new_control_block_has_seen_nothing() {
    let block = ControlBlock::with_capacities(1024, 512);
    assert_eq!((block.input_capacity, block.output_capacity), (1024, 512));
    assert_eq!((block.is_active, block.messages_processed, block.input_head), (0, 0, 0));
}

#[test]
fn timestamps_order_by_physical_then_logical_then_node() {
    let stamps = [(1, 9, 9), (2, 0, 9), (2, 1, 0), (2, 1, 1)]
        .map(|(physical, logical, node_id)| HlcTimestamp { physical, logical, node_id });
    assert!(stamps.is_sorted_by(|a, b| a < b));
}

#[test]
fn now_is_in_microseconds_since_the_epoch() {
    let now = HlcTimestamp::now(42);
    assert!(now.physical.abs_diff(wall_micros()) < 60_000_000);
    assert_eq!(now.node_id, 42);
}

#[test]
fn a_clock_accepts_up_to_a_minute_ahead_unless_set_otherwise() {
    let ahead = |seconds: u64| HlcTimestamp::new(wall_micros() + seconds * 1_000_000, 0, 2);
    let (clock, received) = (HlcClock::new(1), ahead(59));
    let updated = clock.update(&received).unwrap();
    assert!(received < updated && updated < clock.tick());
    assert_eq!(updated.node_id, 1);
    assert!(clock.update(&ahead(70)).is_err());
    assert!(HlcClock::new(1).max_drift(Duration::from_secs(5)).update(&received).is_err());
}

#[test]
fn a_header_reads_back_and_validates() {
    let timestamp = HlcTimestamp::now(1);
    let header = MessageHeader::new(1, 2, 3, 64 * 1024, timestamp);
    assert_eq!((header.message_type, header.source_kernel, header.dest_kernel), (1, 2, 3));
    assert_eq!(MessageHeader::read_from(header.as_bytes()), Some(header));
    assert_eq!(MessageHeader::read_from(&header.as_bytes()[..255]), None);

    assert!(header.validate());
    assert!(!MessageHeader::new(1, 2, 3, 64 * 1024 + 1, timestamp).validate());
    let (mut wrong_magic, mut wrong_version) = (header, header);
    wrong_magic.magic += 1;
    wrong_version.version += 1;
    assert!(!wrong_magic.validate() && !wrong_version.validate());
}

#[test]
fn a_queue_holds_its_capacity_and_hands_back_the_rest() {
    for asked in [0, 1, 3, 100] {
        let queue: &dyn MessageQueue = &SpscQueue::new(asked);
        assert!(queue.capacity() >= asked.max(1));
        let envelopes = || (0..queue.capacity()).map(|number| wrap(number.as_bytes()));
        envelopes().for_each(|envelope| queue.try_enqueue(envelope).unwrap());
        assert_eq!(queue.len(), queue.capacity());
        assert_eq!(queue.try_enqueue(wrap(b"extra")), Err(SendError::Full(wrap(b"extra"))));
        envelopes().for_each(|envelope| assert_eq!(queue.try_dequeue(), Ok(envelope)));
        assert_eq!(queue.try_dequeue(), Err(QueueEmpty));
        assert!(queue.is_empty());
    }
}

#[test]
fn a_split_queue_keeps_its_envelopes_and_crosses_threads() {
    let queue = SpscQueue::new(2);
    queue.try_enqueue(wrap(b"before")).unwrap();
    let (mut producer, mut consumer) = queue.split();
    thread::spawn(move || producer.push(wrap(b"after")).unwrap()).join().unwrap();
    assert_eq!(
        [(); 3].map(|()| consumer.pop()),
        [Some(wrap(b"before")), Some(wrap(b"after")), None]
    );
}

/// Generic code needs nothing but the trait.
async fn echo_through_a_lifecycle(runtime: impl RingKernelRuntime) -> Result<(), Error> {
    let echo = runtime.launch("probe", LaunchOptions::default().inactive()).await?;
    assert_eq!(echo.state(), KernelState::Created);
    echo.activate().await?;
    assert_eq!(echo.state(), KernelState::Active);
    for size in [0, 1, 64 * 1024] {
        echo.send_envelope(wrap(&vec![0xff; size])).await?;
        assert_eq!(echo.receive().await?, wrap(&vec![0xff; size]));
    }
    let oversize = wrap(&vec![0; 64 * 1024 + 1]);
    assert_eq!(echo.send_envelope(oversize.clone()).await, Err(SendError::Malformed(oversize)));
    echo.deactivate().await?;
    assert_eq!(echo.state(), KernelState::Paused);
    echo.terminate().await?;
    assert_eq!(echo.state(), KernelState::Terminated);

    let other = runtime.launch("other", LaunchOptions::default()).await?;
    assert_eq!(other.state(), KernelState::Active);
    runtime.shutdown().await?;
    assert_eq!(other.state(), KernelState::Terminated);
    assert_eq!(runtime.launch("late", LaunchOptions::default()).await.err(), Some(Error::Stopped));
    Ok(())
}

#[test]
fn the_cpu_runtime_echoes_through_a_lifecycle() -> Result<(), Error> {
    block_on(async { echo_through_a_lifecycle(CpuRuntime::new().await?).await })
}
