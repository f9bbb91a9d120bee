//! Where a parcel's arrays lie in its workspace, and the router's jobs on them.

use std::any::Any;
use std::ops::Range;
use std::sync::Arc;

use warpring_core::raw::{
    Column, Findings, Parcel, Plan, Portion, RouterLaunch, RouterStage, Stamp,
};
use zerocopy::{FromBytes, FromZeros, IntoBytes};

use crate::backend::cuda::{RouterJob, Workspace};

/// The offsets of a parcel's arrays in its workspace. The `Parcel` comes first, and the arrays before `indices` are
/// mirrored in pinned memory.
pub(super) struct Spacing {
    pub capacity: u32,
    bins: u32,
    tile_shift: u32,
    columns: usize,
    findings: usize,
    totals: usize,
    portions: usize,
    /// The offset and the element size of the receivers, the messages and the replies. The size is 0 for an array that
    /// is not in the workspace.
    staged: [(usize, usize); 3],
    indices: usize,
    ranks: usize,
    tile_counts: usize,
    pub cells: usize,
    end: usize,
}

impl Spacing {
    pub fn new(capacity: u32, bins: u32, staged: [usize; 3], cell_size: usize) -> Self {
        // A tile is the items that one warp ranks, and a bin is one worker's share. Each tile stores a count for each
        // bin, so it is given at least as many items as there are bins.
        let tile_shift = bins.next_power_of_two().max(256).ilog2();
        let (items, mut end) = (capacity as usize, size_of::<Parcel>());
        let mut add = |count: usize, size: usize| {
            let start = end.next_multiple_of(Plan::ALIGN);
            end = start + count * size;
            start
        };
        Self {
            capacity,
            bins,
            tile_shift,
            columns: add(2 * Column::MAX_COUNT, size_of::<Column>()),
            findings: add(1, size_of::<Findings>()),
            totals: add(bins as usize, 4),
            portions: add(bins as usize, size_of::<Portion>()),
            staged: staged.map(|size| (add(items, size), size)),
            indices: add(items, 4),
            ranks: add(items, 4),
            tile_counts: add(items.div_ceil(1 << tile_shift), 4 * bins as usize),
            cells: add(items, cell_size),
            end: add(0, 0),
        }
    }

    /// How much pinned and device memory a workspace needs.
    pub fn sizes(&self) -> [usize; 2] {
        [self.indices, self.end]
    }

    /// Where the first `count` receivers, messages and replies are staged.
    pub fn staged(&self, count: usize) -> [Range<usize>; 3] {
        self.staged.map(|(start, size)| start..start + count * size)
    }

    /// The receivers, the messages and the replies, as columns at their device addresses for the router.
    pub fn staged_columns(&self, space: &Workspace) -> [Column; 3] {
        let base = space.device.executor_address();
        self.staged
            .map(|(start, size)| Column::new(base + start as u64, size as u32, 0, size as u32))
    }

    /// Completes a parcel with the addresses of its arrays, and writes it to the pinned memory, with its `Findings`
    /// cleared.
    ///
    /// # Safety
    ///
    /// The workspace is large enough, and no job is using it.
    pub unsafe fn describe(
        &self,
        space: &Workspace,
        mut parcel: Parcel,
        [inputs, outputs]: [&[Column]; 2],
    ) {
        assert!(
            inputs.len().max(outputs.len()) <= Column::MAX_COUNT && parcel.count <= self.capacity
        );
        let at = |offset: usize| space.device.executor_address() + offset as u64;
        (parcel.inputs, parcel.input_count) = (at(self.columns), inputs.len() as u32);
        (parcel.outputs, parcel.output_count) =
            (at(self.columns + size_of_val(inputs)), outputs.len() as u32);
        (parcel.bins, parcel.tile_shift, parcel.tile_counts) =
            (self.bins, self.tile_shift, at(self.tile_counts));
        (parcel.indices, parcel.ranks, parcel.cells) =
            (at(self.indices), at(self.ranks), at(self.cells));
        (parcel.findings, parcel.totals, parcel.portions) =
            (at(self.findings), at(self.totals), at(self.portions));
        let columns = [inputs, outputs].concat();
        let parts = [(0, parcel.as_bytes()), (self.columns, columns.as_bytes())];
        for (offset, bytes) in
            parts.into_iter().chain([(self.findings, Findings::new_zeroed().as_bytes())])
        {
            // SAFETY: no job is using the workspace.
            unsafe {
                space.host.edit(offset..offset + bytes.len(), |to| to.copy_from_slice(bytes))
            };
        }
    }

    /// # Safety
    ///
    /// No job is using the workspace, and there is a portion for each bin.
    pub unsafe fn set_portions(&self, space: &Workspace, portions: &[Portion]) {
        // SAFETY: no job is using the workspace.
        unsafe {
            space.host.edit(self.portion_range(), |to| to.copy_from_slice(portions.as_bytes()))
        };
    }

    fn portion_range(&self) -> Range<usize> {
        self.portions..self.portions + self.bins as usize * size_of::<Portion>()
    }

    /// What the router has reported, and each bin's count of items.
    ///
    /// # Safety
    ///
    /// No job uses the workspace while the result is in use.
    pub unsafe fn results<'a>(&self, space: &'a Workspace) -> (Findings, &'a [u32]) {
        // SAFETY: no job writes these bytes meanwhile.
        let bytes = unsafe { space.host.read(self.findings..self.totals + 4 * self.bins as usize) };
        let findings = Findings::read_from_prefix(bytes).expect("they come first").0;
        let totals = <[u32]>::ref_from_bytes(&bytes[self.totals - self.findings..]);
        (findings, totals.expect("they are aligned"))
    }

    /// A job with these stages for a parcel of `count` items, and the copies that they need.
    pub fn job(
        &self,
        (space, owners): (&Arc<Workspace>, Arc<dyn Any + Send + Sync>),
        stages: &[RouterStage],
        count: u32,
        stamp: Stamp,
    ) -> RouterJob {
        let (mut uploads, mut launches, mut downloads) = (Vec::new(), Vec::new(), Vec::new());
        let (parcel, [receivers, messages, replies]) =
            (space.device.executor_address(), self.staged(count as usize));
        for &stage in stages {
            let mut warps = count.div_ceil(32);
            match stage {
                RouterStage::RANK => {
                    uploads.extend([0..self.totals, receivers.clone(), messages.clone()]);
                    warps = count.div_ceil(1 << self.tile_shift);
                }
                RouterStage::SCAN => {
                    downloads.push(self.findings..self.portions);
                    warps = self.bins;
                }
                RouterStage::DELIVER => uploads.push(self.portion_range()),
                RouterStage::GATHER => {
                    downloads.extend([self.findings..self.totals, replies.clone()])
                }
                _ => {}
            }
            launches.push((RouterLaunch { parcel, stamp, stage }, warps));
        }
        RouterJob { space: Arc::clone(space), uploads, launches, downloads, _owners: owners }
    }
}
