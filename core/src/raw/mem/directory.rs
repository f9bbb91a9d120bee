//! From a kernel's number to its route.

use core::marker::PhantomData;

use super::Shard;
use super::place::{element, pointer};
use crate::raw::Route;

/// A hash table of routes, with linear probing. It is never more than half full.
#[derive(Clone, Copy, Debug)]
pub struct Directory<'a> {
    table: u64,
    mask: u32,
    routes: PhantomData<&'a Route>,
}

/// Scatters consecutive kernel numbers, which would otherwise form one long run of full places.
#[inline(always)]
fn hash(kernel: u32) -> u32 {
    kernel.wrapping_mul(0x9e37_79b9).rotate_left(16)
}

impl<'a> Directory<'a> {
    /// # Safety
    ///
    /// `table` is the address of a table of `places` routes that `insert` filled. It stays unchanged
    /// for `'a`, and the private regions of its kernels stay valid.
    #[inline]
    pub unsafe fn new(table: u64, places: u32) -> Self {
        Self { table, mask: places - 1, routes: PhantomData }
    }

    /// The first shard of a kernel.
    #[inline]
    pub(crate) fn find(self, kernel: u32) -> Option<Shard<'a>> {
        let mut place = hash(kernel);
        loop {
            let address = element(self.table, place & self.mask, size_of::<Route>() as u32);
            // SAFETY: the mask keeps the place within the table.
            let route = unsafe { &*pointer::<Route>(address) };
            if route.kernel == 0 {
                return None;
            } else if route.kernel == kernel {
                // SAFETY: the private region of each kernel in the table is valid for `'a`, and begins with shard 0.
                return Some(unsafe { Shard::new(route, 0, route.base) });
            }
            place = place.wrapping_add(1);
        }
    }

    /// How many places a table for this many kernels has.
    pub const fn places(kernels: usize) -> usize {
        (2 * kernels).next_power_of_two()
    }
}

#[expect(clippy::indexing_slicing, reason = "every place is reduced to the table's length")]
impl Directory<'_> {
    /// The place that has `kernel`, or else the empty place that it would take.
    pub fn probe(table: &[Route], kernel: u32) -> usize {
        let mut place = hash(kernel) as usize % table.len();
        while ![0, kernel].contains(&table[place].kernel) {
            place = (place + 1) % table.len();
        }
        place
    }

    /// Adds a route to a table that began as zeros, and that `places` has sized for all its routes.
    pub fn insert(table: &mut [Route], route: Route) {
        table[Self::probe(table, route.kernel)] = route;
    }

    pub fn remove(table: &mut [Route], kernel: u32) {
        let mut place = Self::probe(table, kernel);
        table[place].kernel = 0;
        // The routes that follow may have been pushed past this place, so they are inserted anew.
        loop {
            place = (place + 1) % table.len();
            let route = table[place];
            if route.kernel == 0 {
                return;
            }
            table[place].kernel = 0;
            Self::insert(table, route);
        }
    }
}
