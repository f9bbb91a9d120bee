//! From a slot's position to its memory, in a fixed kernel or in the [`Layers`] of a growing one.

use super::Shard;
use super::place::{element, pointer};
#[cfg(doc)]
use crate::raw::Layers;
use crate::raw::{Need, arch};

/// Where one slot's fields are. In a fixed kernel each field is an array in the shard. In a growing kernel the fields
/// lie together in one record, which is addressed as arrays of one element.
#[derive(Clone, Copy, Debug)]
pub(super) struct Row {
    base: u64,
    number: u32,
    /// XORed with the stored generation. It is 1 in a growing kernel, so that zeroed slots read as empty, and else 0.
    pub flip: u32,
}

impl Row {
    /// The address of the field that has this offset in the `Route`.
    #[inline(always)]
    pub fn field(self, offset: u64, size: u32) -> u64 {
        element(self.base.wrapping_add(offset), self.number, size)
    }
}

impl Shard<'_> {
    /// The offset in bytes from the start of the private region to a layer, or 0 if there is no such layer yet.
    ///
    /// # Safety
    ///
    /// `number` is below the kernel's limit of layers.
    #[inline(always)]
    unsafe fn layer(self, number: u32) -> u64 {
        let table = self.route.base + self.route.layers.table;
        // SAFETY: the place is in the table. The host sets it when the layer is ready, and clears it only in a freeze.
        unsafe { arch::load_settled(pointer(element(table, number, 8))) }
    }

    /// The address of this worker's chunk in a layer.
    ///
    /// # Safety
    ///
    /// The kernel has that layer.
    #[inline(always)]
    pub(super) unsafe fn chunk(self, layer: u32) -> u64 {
        let own = u64::from(self.number) * self.route.layers.chunk_size;
        // SAFETY: the kernel has this layer, so its number is below the limit.
        self.route.base.wrapping_add(unsafe { self.layer(layer) }) + own
    }

    /// Whether the kernel has this layer yet. A fixed kernel has no layers.
    #[inline(always)]
    pub(super) fn has_layer(self, number: u32) -> bool {
        // SAFETY: the number is checked first.
        number < self.route.layers.limit && unsafe { self.layer(number) } != 0
    }

    /// Whether the shard has a slot at this position now.
    #[inline]
    pub(super) fn has_slot(self, position: u32) -> bool {
        match self.route.layers.grows() {
            true => self.has_layer(position >> self.route.layers.slot_shift),
            false => position < self.route.share(self.route.slots, self.number),
        }
    }

    /// # Safety
    ///
    /// The shard has a slot at this position.
    #[inline(always)]
    pub(super) unsafe fn row(self, position: u32) -> Row {
        if self.route.layers.grows() {
            // SAFETY: the kernel grows, as just checked, and the shard has a slot at this position.
            unsafe { self.record(position) }
        } else {
            self.element(position)
        }
    }

    /// Where a slot's fields are, or `None` if the kernel has yet to get the slot's layer.
    ///
    /// # Safety
    ///
    /// `position` is below the map's `slots`. Without `MAY_GROW`, the kernel is a fixed one.
    #[inline(always)]
    pub(super) unsafe fn find_row<const MAY_GROW: bool>(self, position: u32) -> Option<Row> {
        if !(MAY_GROW && self.route.layers.grows()) {
            return Some(self.element(position));
        }
        // SAFETY: the layer is checked first.
        self.has_layer(position >> self.route.layers.slot_shift)
            .then(|| unsafe { self.record(position) })
    }

    #[inline(always)]
    fn element(self, position: u32) -> Row {
        Row { base: self.base, number: position, flip: 0 }
    }

    /// # Safety
    ///
    /// The kernel grows, and the shard has a slot at this position.
    #[inline(always)]
    pub(super) unsafe fn record(self, position: u32) -> Row {
        let layers = &self.route.layers;
        // SAFETY: the shard has a slot at this position, so the kernel has the layer that holds it.
        let chunk = unsafe { self.chunk(position >> layers.slot_shift) };
        Row { base: chunk + layers.record(0, position), number: 0, flip: 1 }
    }

    /// Asks the host for the layers up to a slot that the shard lacks. Returns `false` if the host has said that there
    /// is no memory for more. Otherwise the caller's step must call `Platform::grow`.
    #[inline]
    pub fn ask_for_slot(self, position: u32, need: Need) -> bool {
        let needed = u64::from(position >> self.route.layers.slot_shift) + 1;
        self.wanted_layers(need).update(|wanted| (wanted < needed).then_some(needed));
        self.may_meet(need)
    }

    /// Whether spawns have asked for layers that the kernel may yet get.
    #[inline]
    pub fn awaits_layers(self) -> bool {
        let limit = self.route.layers.limit;
        let wanted = || (self.wanted_layers(Need::Refusable).load() as u32).min(limit);
        limit != 0
            && wanted().checked_sub(1).is_some_and(|last| !self.has_layer(last))
            && self.may_meet(Need::Refusable)
    }

    #[inline]
    fn may_meet(self, need: Need) -> bool {
        self.unmet_needs().load() >> need as u32 & 1 == 0
    }

    /// Whether a keyed shard that has used this many slots may have a slot for a new key: an unused one, or a stopped
    /// actor's.
    #[inline]
    pub fn may_have_slot(self, used: u32) -> bool {
        self.has_slot(used) || self.vacant().load() != 0
    }
}
