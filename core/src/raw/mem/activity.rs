//! How worker warps tell the status gateway whose statuses to read.
//!
//! A warp has two bits. It is *active* from before it first changes a status until its next idle pass, and the gateway reads
//! its workers in every pass meanwhile. So a busy warp pays nothing for each step. As it stops being active it becomes
//! *settled*, which asks for one more read, and the gateway clears that bit.

use core::marker::PhantomData;
use core::mem::offset_of;

use super::place::{Place, element, pointer};
use crate::raw::ActivityWords;
use crate::raw::arch::{self, LANES, fence};

/// The shift from a warp's active bit to its settled bit, in the same word.
const SETTLED: u32 = ActivityWords::WARPS_A_WORD;
const ALL_WARPS: u32 = (1 << ActivityWords::WARPS_A_WORD) - 1;
/// A *row* is one word for each lane of the gateway. Consecutive warps are in different words of a row, so that the
/// gateway's lanes share a small grid's warps evenly.
const WARPS_A_ROW: u32 = LANES * ActivityWords::WARPS_A_WORD;

/// The [`ActivityWords`] of a grid.
#[derive(Clone, Copy, Debug)]
pub struct Activity<'a>(u64, PhantomData<&'a ()>);

/// The warps whose bits are in one word of `ActivityWords`. One lane of the status gateway reads that word.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Cohort<'a> {
    activity: Activity<'a>,
    row: u32,
}

impl<'a> Activity<'a> {
    /// # Safety
    ///
    /// The address is that of `ActivityWords` that are zeros at the grid's launch, are valid for `'a`, and are only used
    /// through this type. One warp calls `cohorts`.
    #[inline(always)]
    pub unsafe fn at(address: u64) -> Self {
        Self(address, PhantomData)
    }

    /// The address of a word in `marks` or `notes`. `array` is the offset of that field in `ActivityWords`.
    #[inline(always)]
    fn address(self, array: usize, word: u32) -> u64 {
        const WORDS: u32 = ActivityWords::MAX_WARPS / ActivityWords::WARPS_A_WORD;
        element(self.0 + array as u64, word % WORDS, 4)
    }

    /// A warp's word, and its active bit.
    #[inline(always)]
    fn bit_of(self, warp: u32) -> (*mut u32, u32) {
        let word = warp / WARPS_A_ROW * LANES + (warp & (LANES - 1));
        (
            pointer(self.address(offset_of!(ActivityWords, marks), word)),
            1 << (warp % WARPS_A_ROW / LANES),
        )
    }

    /// Makes a warp active. A fence comes between this and the flag of any message that it sends, so whoever sees that
    /// the message was handled also sees this bit.
    #[inline(always)]
    pub fn begin(self, warp: u32) {
        let (word, bit) = self.bit_of(warp);
        // SAFETY: the word is one of the atomic marks.
        unsafe { arch::or32(word, bit) };
    }

    /// Marks an active warp as settled. Its lanes have passed a barrier since they last wrote a status.
    #[inline(always)]
    pub fn settle(self, warp: u32) {
        let (word, bit) = self.bit_of(warp);
        // Pairs with the fence in `Cohort::take`.
        fence!("settle");
        // SAFETY: the word is one of the atomic marks.
        unsafe {
            arch::or32(word, bit << SETTLED);
            arch::and32(word, !bit);
        }
    }

    /// The cohorts that this lane of the status gateway reads, in a grid of this many worker warps. Every lane gets
    /// equally many.
    #[inline(always)]
    pub(crate) fn cohorts(self, warps: u32) -> impl Iterator<Item = Cohort<'a>> {
        (0..warps.div_ceil(WARPS_A_ROW)).map(move |row| Cohort { activity: self, row })
    }
}

impl<'a> Cohort<'a> {
    #[inline(always)]
    fn address(self, array: usize) -> u64 {
        self.activity.address(array, self.row * LANES + arch::lane())
    }

    #[inline(always)]
    fn marks(self) -> *mut u32 {
        pointer(self.address(offset_of!(ActivityWords, marks)))
    }

    /// The number in the grid of the first warp in `warps`, a bit mask of this cohort's warps.
    #[inline(always)]
    pub fn first_of(self, warps: u32) -> u32 {
        self.row * WARPS_A_ROW + warps.trailing_zeros() * LANES + arch::lane()
    }

    /// A bit mask of this cohort's warps that are active or settled.
    #[inline(always)]
    pub fn look(self) -> u32 {
        // SAFETY: the word is one of the atomic marks.
        let marks = unsafe { arch::load32(self.marks()) };
        (marks | marks >> SETTLED) & ALL_WARPS
    }

    /// Like `look`, and also clears the settled bits. The caller then reads those warps' statuses, and finds them final.
    #[inline(always)]
    pub fn take(self) -> u32 {
        // SAFETY: the word is one of the atomic marks.
        let mut marks = unsafe { arch::load32(self.marks()) };
        if marks >> SETTLED != 0 {
            // SAFETY: the word is one of the atomic marks.
            marks = unsafe { arch::and32(self.marks(), ALL_WARPS) };
            // Pairs with the fence in `Activity::settle`.
            fence!("take-settled");
        }
        (marks | marks >> SETTLED) & ALL_WARPS
    }

    /// Clears all bits, once every worker warp has left.
    #[inline(always)]
    pub fn clear(self) {
        // SAFETY: the word is one of the atomic marks.
        unsafe { arch::store32(self.marks(), 0) };
    }

    /// Scratch space for a bit mask of this cohort's warps, which the lane keeps from one part of the gateway's pass to
    /// the next.
    #[inline(always)]
    pub fn note(self) -> Place<'a, u32> {
        // SAFETY: only this lane of the status gateway uses this word's note.
        unsafe { Place::at(self.address(offset_of!(ActivityWords, notes))) }
    }
}
