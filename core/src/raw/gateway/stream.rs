//! Moves messages from the kernels' streams into mailboxes, and commands to the workers.
//!
//! The host keeps each mailbox's credit, so a gateway never waits, and a full mailbox blocks no other.
//!
//! Warps that poll one cache line of the host's memory slow each other down. So only a stream's first gateway, its
//! *poller*, reads the host's *news*: the *head*, which counts the 16-byte units written to the stream, and the
//! *signals*, which count changes to commands. It relays them in device memory, where the stream's other gateways poll.
//!
//! Each gateway still reads its own blocks and commands from the host, so the relay adds no read over PCIe. A busy poller
//! looks for news after every eighth block, so it holds up the others for no longer than that.

use crate::raw::arch::{self, LANES, acquire, fence, host_acquire, host_fence};
use crate::raw::mem::Gateway;
use crate::raw::{GatewayMap, GatewayState, Unit};

/// A busy gateway shows its progress, looks for news and passes commands on once in this many units,
/// since that takes a host fence, and for the poller a read of the host's memory.
const SHOW_INTERVAL: u64 = 8 * Unit::BLOCK as u64;

/// What the host has told a stream's gateways: see `GatewayMap::HEAD` and `GatewayMap::SIGNALS`.
#[derive(Clone, Copy)]
struct News {
    head: u64,
    signals: u64,
}

/// Makes one pass over every `stride`th map from `first` on. Returns whether any had work.
///
/// # Safety
///
/// Every lane of a warp makes this call, and no other warp serves these maps. Each meets the
/// requirements of `Gateway::new`.
#[inline(always)]
pub unsafe fn serve_streams(maps: &[GatewayMap], first: u32, stride: u32) -> bool {
    // SAFETY: the caller vouches for each map, and this warp alone serves those that it picks.
    let gateway = |number: u32| maps.get(number as usize).map(|map| unsafe { Gateway::new(map) });
    let (mut start, mut worked) = (first, false);
    while (start as usize) < maps.len() {
        // Each lane polls one stream, so that many idle kernels cost one trip over the bus.
        let mut busy = arch::ballot(gateway(start + arch::lane() * stride).is_some_and(poll));
        arch::sync();
        worked |= busy != 0;
        while let Some(stream) =
            (busy != 0).then(|| gateway(start + busy.trailing_zeros() * stride)).flatten()
        {
            serve(stream);
            busy &= busy - 1;
        }
        start += LANES * stride;
    }
    worked
}

/// Whether this gateway has work on its stream: units to copy, progress to show the host, or commands to pass on.
///
/// A gateway looks for news whenever it has shown all its progress. A poller does so even if it has units left to copy,
/// so the other gateways never wait for more than `SHOW_INTERVAL` of its units.
#[inline(always)]
fn poll(gateway: Gateway<'_>) -> bool {
    let (map, state) = (gateway.map, gateway.state().get());
    if state.shown != state.progress {
        return true;
    }
    let News { head, signals } =
        if map.is_poller() { poll_host(gateway) } else { poll_relay(gateway) };
    if head != state.head {
        gateway.state().set(GatewayState { head, ..state });
    }
    map.position(map.number, state.progress) < head || signals != state.signals
}

/// Reads the host's words, and relays them if either has changed. Only the poller calls this.
#[inline(always)]
fn poll_host(gateway: Gateway<'_>) -> News {
    let (relayed_head, relayed_signals) = (gateway.relayed_head(), gateway.relayed_signals());
    let old = News { head: relayed_head.load(), signals: relayed_signals.load() };
    // This load does not acquire, so that it crosses the bus together with the next one.
    let mut signals = gateway.word(GatewayMap::SIGNALS).load();
    // Pairs with the fence in `Stream::publish`: the units before this head are written.
    let head = host_acquire!(gateway.word(GatewayMap::HEAD), "take-stream");
    if signals != old.signals {
        // Pairs with the fence in `Stream::signal`: the commands are written.
        signals = host_acquire!(gateway.word(GatewayMap::SIGNALS), "take-signal");
    }
    if head != old.head || signals != old.signals {
        // Pairs with the loads in `poll_relay` and `copy_commands`, and passes on what was just acquired.
        fence!("relay-news");
        relayed_head.store(head);
        relayed_signals.store(signals);
    }
    News { head, signals }
}

/// Reads what the poller has relayed. The signals need no ordering here, because `copy_commands` acquires them.
#[inline(always)]
fn poll_relay(gateway: Gateway<'_>) -> News {
    let signals = gateway.relayed_signals().load();
    // Pairs with the fence in `poll_host`: the units before this head are written.
    News { head: acquire!(gateway.relayed_head(), "take-relayed-head"), signals }
}

/// Copies one block, or else shows the gateway's progress and passes commands on.
#[inline(always)]
fn serve(gateway: Gateway<'_>) {
    let (map, mut state) = (gateway.map, gateway.state().get());
    let has_units = map.position(map.number, state.progress) < state.head;
    if has_units {
        // SAFETY: only `poll` and this function write the state, and it keeps the new progress.
        state.progress = unsafe { copy_block(gateway, state) };
    }
    // A stream that is never empty must not hold commands up, so they get a turn here too.
    if !has_units || state.progress - state.shown >= SHOW_INTERVAL {
        if state.shown != state.progress {
            state.shown = state.progress;
            arch::sync();
            // Pairs with the load in `Stream::tail`: these units and their payloads have been read.
            host_fence!("stream-progress");
            if arch::is_leader() {
                gateway.word(GatewayMap::PROGRESS + map.number).store(state.progress);
            }
        }
        state.signals = copy_commands(gateway, state.signals);
    }
    arch::sync();
    if arch::is_leader() {
        gateway.state().set(state);
    }
    arch::sync();
}

/// Copies what is new in the gateway's current block, a unit for each lane. Returns the progress.
///
/// # Safety
///
/// `state` has a head that this warp acquired, and the progress that the last call returned, or 0.
/// The host has been shown no later progress.
#[inline(always)]
unsafe fn copy_block(gateway: Gateway<'_>, state: GatewayState) -> u64 {
    let (map, lane) = (gateway.map, arch::lane());
    let done = (state.progress % u64::from(Unit::BLOCK)) as u32;
    let start = map.position(map.number, state.progress) - u64::from(done);
    // SAFETY: this warp acquired the head, and has not shown its current block as done. A block has
    // a unit for each lane.
    let unit = unsafe { gateway.unit(start + u64::from(lane), state.head) };
    let length = arch::count(unit.is_some());

    // A message belongs to the nearest header before it.
    let headers = arch::ballot(unit.is_some_and(Unit::is_header)) & !(u32::MAX << 1 << lane);
    let own: [u64; 2] = unit.map_or([0; 2], |unit| zerocopy::transmute!(unit));
    let header = own.map(|word| arch::broadcast(word, headers.checked_ilog2().unwrap_or(0)));
    let header: Unit = zerocopy::transmute!(header);

    let message = unit.filter(|unit| !unit.is_header() && lane >= done);
    // SAFETY: each lane has its own unit, and those from `done` on are beyond the progress.
    let filled = unsafe { gateway.fill(message, header.run()) };
    arch::sync();
    // Pairs with the load in `Ring::peek`.
    fence!("fill-mailbox");
    if let Some(slot) = filled {
        slot.set_flag();
    }
    state.progress - u64::from(done) + u64::from(length)
}

/// Passes this gateway's share of the commands on to the workers, if the relayed signals differ from `seen`. Returns
/// the relayed signals.
#[inline(always)]
fn copy_commands(gateway: Gateway<'_>, seen: u64) -> u64 {
    // Pairs with the fence in `poll_host`: the commands are written.
    let signals = arch::from_leader(|| acquire!(gateway.relayed_signals(), "take-relayed-signals"));
    if signals != seen {
        let map = gateway.map;
        let first = map.number * LANES + arch::lane();
        for worker in (first..map.route.workers).step_by((map.count * LANES) as usize) {
            let (command, copy) = gateway.command(worker);
            let command = command.load();
            // Pairs with the host's store of the command, and with the load in `attend`. It passes on
            // what the host wrote before the command, such as a request.
            host_fence!("pass-command");
            copy.store(command);
        }
    }
    signals
}
