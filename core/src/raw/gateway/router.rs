//! The stages of the router, which takes a [`Parcel`]'s messages to their mailboxes in their order, and gathers the replies.
//!
//! The first two stages are a stable counting sort by worker that moves nothing: it only gives each message its rank
//! among the messages for its worker. Each stage is a launch of its own, so no warp waits for another.

use crate::raw::arch::{self, LANES, fence};
use crate::raw::mem::{ParcelView, pointer};
use crate::raw::{Items, Parcel, RouterLaunch, RouterStage, Stamp};

/// Does one warp's share of a stage. This warp is number `warp` of `warps`.
///
/// # Safety
///
/// Every lane of each warp makes this call. The parcel meets the requirements of `ParcelView::new`, and its earlier stages
/// are over. Each `Portion` is within its worker's messages and its mailbox's room. No worker writes a cell that is gathered,
/// and a kernel whose slots are read is frozen.
#[inline(always)]
pub unsafe fn route(launch: RouterLaunch, warp: u32, warps: u32) {
    // SAFETY: the caller vouches for the parcel. The loops below give each tile, bin and item to one warp or lane.
    let parcel = unsafe { ParcelView::new(&*pointer::<Parcel>(launch.parcel)) };
    let Parcel { count, bins, tile_shift, .. } = *parcel.0;
    let tiles = (count + (1 << tile_shift) - 1) >> tile_shift;
    let items = every(warp * LANES + arch::lane(), warps * LANES, count);
    match launch.stage {
        RouterStage::RANK => every(warp, warps, tiles).for_each(|tile| rank(parcel, tile)),
        RouterStage::SCAN => every(warp, warps, bins).for_each(|bin| scan(parcel, bin, tiles)),
        // SAFETY: the caller vouches for the portions.
        RouterStage::DELIVER => items.for_each(|it| unsafe { deliver(parcel, it, launch.stamp) }),
        RouterStage::GATHER => items.for_each(|item| parcel.gather(item)),
        _ => items
            .filter(|&item| parcel.index(item).get() != ParcelView::NONE)
            .for_each(|item| parcel.export(item, place(parcel, item, 0))),
    }
}

/// Every `stride`th number from `first` up to `end`. Unlike `step_by`, it cannot panic.
#[inline(always)]
fn every(first: u32, stride: u32, end: u32) -> impl Iterator<Item = u32> {
    let numbers = core::iter::successors(Some(first), move |number| Some(number + stride));
    numbers.take_while(move |&number| {
        arch::no_unrolling();
        number < end
    })
}

/// Goes through a tile in order, an item for each lane, and counts each bin's items as it goes.
#[inline(always)]
fn rank(parcel: ParcelView<'_>, tile: u32) {
    let Parcel { count, bins, tile_shift, items, ref route, .. } = *parcel.0;
    every(arch::lane(), LANES, bins).for_each(|bin| parcel.tile_count(tile, bin).set(0));
    for first in every(tile << tile_shift, LANES, count.min((tile + 1) << tile_shift)) {
        let (item, mut bin) = (first + arch::lane(), ParcelView::NONE);
        if item < count {
            let index = match items {
                Items::LIVING if !parcel.is_alive(item) => ParcelView::NONE,
                Items::LIVING | Items::SLOTS => 0,
                _ => parcel.receiver(item),
            };
            parcel.index(item).set(index);
            parcel.clear_cell(item);
            if index != ParcelView::NONE {
                bin = route.locate(index).0;
            }
        }
        let (peers, has_bin) = (arch::peers(bin.into()), bin != ParcelView::NONE);
        arch::sync();
        let earlier = if has_bin { parcel.tile_count(tile, bin).get() } else { 0 };
        arch::sync();
        if has_bin {
            parcel.rank(item).set(earlier + arch::rank(peers));
            if arch::rank(peers) == 0 {
                parcel.tile_count(tile, bin).set(earlier + peers.count_ones());
            }
        }
    }
}

#[inline(always)]
fn scan(parcel: ParcelView<'_>, bin: u32, tiles: u32) {
    let mut earlier = 0;
    for tile in every(0, LANES, tiles).map(|first| first + arch::lane()) {
        let count = if tile < tiles { parcel.tile_count(tile, bin).get() } else { 0 };
        let (below, sum) = arch::prefix_sum(count);
        if tile < tiles {
            parcel.tile_count(tile, bin).set(earlier + below);
        }
        earlier += sum;
    }
    if arch::is_leader() {
        parcel.total(bin).set(earlier);
    }
}

/// How many of the parcel's items before this one are in its bin.
#[inline(always)]
fn place(parcel: ParcelView<'_>, item: u32, bin: u32) -> u32 {
    parcel.tile_count(item >> parcel.0.tile_shift, bin).get() + parcel.rank(item).get()
}

/// Copies a message to its mailbox, if it is in its worker's portion.
///
/// # Safety
///
/// Every index in the parcel names an actor, and the worker has read the old messages in the slots that its portion
/// names.
#[inline(always)]
unsafe fn deliver(parcel: ParcelView<'_>, item: u32, stamp: Stamp) {
    let index = parcel.index(item).get();
    let worker = parcel.0.route.locate(index).0;
    let portion = parcel.portion(worker);
    let ahead = place(parcel, item, worker).wrapping_sub(portion.skip);
    if ahead < portion.count {
        let number = (portion.number as u32).wrapping_add(ahead);
        // SAFETY: the number is in the portion, and no other item has this place.
        let slot = unsafe { parcel.fill(item, index, number, stamp) };
        // Pairs with the load in `Ring::peek`.
        fence!("route-to-mailbox");
        slot.set_flag();
    }
}
