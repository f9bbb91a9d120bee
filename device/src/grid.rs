//! The resident grid. Each block is one warp, and has one of four roles: status gateway, stream gateway, line gateway,
//! or stepping workers.

use core::mem::offset_of;
use core::ops::Range;
use core::ptr::with_exposed_provenance;

use warpring_core::raw::{
    AskLine, ChangeLog, Direct, GatewayMap, Grid, GridState, HostWord, Program, StatusGateway,
    Step, WorkerMap, arch, have_all_left, serve_line, serve_streams, step,
};

use crate::ptx;
use crate::warp::Warp;

/// The longest pause that an idle warp asks for between two passes. An H200 sleeps for twice as long.
/// There, this pause adds nothing measurable to an `ask`, and one of 1,024 ns adds 1.5 µs.
const MAX_PAUSE_NANOS: u32 = 256;
/// Each idle pass in a row lengthens the pause by this much.
const PAUSE_STEP_NANOS: u32 = 16;

/// Runs until the host says stop or the *lease*, the grid's time on the GPU, is over. Every warp makes at least one
/// pass, so even the shortest lease makes progress.
///
/// # Safety
///
/// The grid was launched in blocks of one warp, at least one for each role. `grid` and all that it
/// names are valid until it has left, and each worker meets the requirements of `step` for `P`.
#[inline(always)]
pub unsafe fn run<P: Program>(grid: *mut Grid) {
    // SAFETY: the grid is valid until it has left, and the host writes none of these fields during
    // a launch. Each block is one warp, whose number gives it a role and a share of its own.
    unsafe {
        let (warp, gateways) = (Warp::start(grid), (*grid).gateway_warps as u32);
        let (streams, gateways) = (gateways, gateways + (*grid).line_warps as u32);
        let others = 1 + gateways;
        match ptx::block() {
            0 => status_gateway(warp, grid, ptx::blocks() - others),
            block if block <= streams => stream_gateway(warp, grid, block - 1),
            block if block <= gateways => line_gateway(warp, grid, block - 1 - streams),
            block => work::<P>(warp, grid, block - others, ptx::blocks() - others),
        }
    }
}

/// Ends a pass. Unless it `worked`, the warp sleeps for a little longer than after the pass before.
#[inline(always)]
fn pause(nanos: &mut u32, worked: bool) {
    *nanos = if worked { 0 } else { (*nanos + PAUSE_STEP_NANOS).min(MAX_PAUSE_NANOS) };
    if !worked {
        ptx::sleep(*nanos);
    }
}

/// # Safety
///
/// The address is that of an array of this length, which stays unchanged until the grid has left.
#[inline(always)]
unsafe fn table<T>(address: u64, length: u64) -> &'static [T] {
    // SAFETY: the array is valid and unchanged for as long as any warp runs.
    unsafe {
        core::slice::from_raw_parts(with_exposed_provenance(address as usize), length as usize)
    }
}

/// Steps every `stride`th worker from `first` on.
///
/// # Safety
///
/// As for `run`, and no other warp has these workers.
#[inline(always)]
unsafe fn work<P: Program>(warp: Warp, grid: *const Grid, first: u32, stride: u32) {
    // SAFETY: the host keeps the grid and its table of workers unchanged until the grid has left.
    let maps: &[WorkerMap] = unsafe { table((*grid).workers, (*grid).worker_count) };
    let (count, mut number) = (maps.len() as u32, first);
    let (is_only, mut pause_nanos, mut worked) = (first + stride >= count, 0, false);
    warp.set_number(first);
    'workers: while let Some(map) = maps.get(number as usize) {
        // SAFETY: every lane is here, between steps, and no other warp has this worker.
        unsafe { warp.take_up(map) };
        loop {
            arch::mark_pass();
            // SAFETY: every lane is here, and the worker was just taken up. It was planned for `P`,
            // and no other warp has it.
            match unsafe { step::<P, _>(warp.worker(), &warp) } {
                Step::Idle | Step::Blocked => {}
                Step::Trickled | Step::Worked => worked = true,
                Step::Broken => break 'workers,
            }
            number += stride;
            if number >= count {
                if warp.is_dismissed() {
                    break 'workers;
                }
                if !worked {
                    warp.set_active(false);
                }
                pause(&mut pause_nanos, core::mem::take(&mut worked));
                number = first;
            } else if warp.awaits_slots() {
                break 'workers;
            }
            if !is_only {
                break;
            }
        }
    }
    arch::sync();
    warp.leave();
}

/// Serves this gateway's share of the streams.
///
/// # Safety
///
/// As for `run`, and no other warp has this number.
#[inline(always)]
unsafe fn stream_gateway(warp: Warp, grid: *const Grid, number: u32) {
    // SAFETY: the host keeps the grid and its table of gateways unchanged until the grid has left.
    let (maps, stride): (&[GatewayMap], _) =
        unsafe { (table((*grid).gateways, (*grid).gateway_count), (*grid).gateway_warps as u32) };
    // SAFETY: the host keeps the grid unchanged until it has left.
    let lines =
        unsafe { if number == 0 && (*grid).line_warps == 0 { (*grid).line_count } else { 0 } };
    let mut pause_nanos = 0;
    loop {
        arch::mark_gateway();
        // SAFETY: every lane is here, and each gateway warp has its own number below the stride. Only one has any lines.
        let worked = unsafe {
            serve_lines(warp, grid, 0..lines as u32, 1) | serve_streams(maps, number, stride)
        };
        if warp.is_dismissed() {
            break;
        }
        pause(&mut pause_nanos, worked);
    }
    arch::sync();
    warp.leave();
}

/// Serves this gateway's ask lines. It never pauses, since each pass waits for a read of the host's memory.
///
/// # Safety
///
/// As for `run`, and no other warp has this number.
#[inline(always)]
unsafe fn line_gateway(warp: Warp, grid: *const Grid, number: u32) {
    // SAFETY: the host keeps the grid unchanged until it has left.
    let (count, stride) = unsafe { ((*grid).line_count as u32, (*grid).line_warps as u32) };
    loop {
        arch::mark_gateway();
        // SAFETY: every lane is here, and each line gateway has its own number below the stride.
        unsafe { serve_lines(warp, grid, number..count, stride) };
        if warp.is_dismissed() {
            break;
        }
    }
    arch::sync();
    warp.leave();
}

/// Looks once at every `stride`th of these ask lines. Returns whether any had an `ask`.
///
/// # Safety
///
/// As for `run`. Every lane makes this call, the grid has these lines, and no other warp serves them.
#[inline(always)]
unsafe fn serve_lines(warp: Warp, grid: *const Grid, lines: Range<u32>, stride: u32) -> bool {
    let (mut number, mut worked) = (lines.start, false);
    while number < lines.end {
        let offset = Grid::LINES + (number * Direct::ASK_LINE_SIZE) as usize;
        let passed = warp.word(offset_of!(GridState, passed) + 8 * number as usize);
        // SAFETY: the lines follow the grid, and their counts in its state began as zeros with them.
        worked |=
            unsafe { serve_line(AskLine::at((grid.expose_provenance() + offset) as u64), passed) };
        number += stride;
    }
    worked
}

/// The status gateway. It also tells all warps to leave when the lease is over or the host says stop, and is the last
/// to leave.
///
/// # Safety
///
/// As for `run`, and one warp makes this call.
#[inline(always)]
unsafe fn status_gateway(warp: Warp, grid: *mut Grid, worker_warps: u32) {
    // SAFETY: the grid and its table of workers stay valid, and the host writes none of the fields
    // that are read here. Each word that `host` is given is an atomic one.
    let (maps, lease, host) = unsafe {
        let host = |offset: usize| HostWord::at((grid.expose_provenance() + offset) as u64);
        (table::<WorkerMap>((*grid).workers, (*grid).worker_count), (*grid).lease_nanos, host)
    };
    let [leave, left] =
        [offset_of!(GridState, leave), offset_of!(GridState, left)].map(|offset| warp.word(offset));
    // SAFETY: every lane is here, this is the one status gateway, and the maps are the grid's. The log follows the grid.
    let mut gateway = unsafe {
        let log = ChangeLog::at((grid.expose_provenance() + Grid::LOG) as u64);
        StatusGateway::new(maps, worker_warps, warp.activity(), log)
    };
    let (others, mut pause_nanos) = (u64::from(ptx::blocks() - 1), 0);
    if arch::is_leader() {
        host(offset_of!(Grid, has_started)).store(1);
    }
    loop {
        arch::mark_status();
        let is_last = arch::from_leader(|| {
            let signals = host(offset_of!(Grid, signals)).load();
            if signals & Grid::STOP != 0 || warp.elapsed_nanos() >= lease {
                warp.dismiss(GridState::DUE);
            }
            have_all_left(left, others).into()
        });
        let worked = gateway.publish();
        if is_last != 0 {
            break;
        }
        pause(&mut pause_nanos, worked);
    }
    gateway.finish();
    if arch::is_leader() {
        host(offset_of!(Grid, reasons)).store(leave.load());
        host(offset_of!(Grid, pages_used)).store(warp.pages().used());
        [leave, left].iter().for_each(|word| word.store(0));
    }
}
