//! Shares the GPU's blocks of threads out among the kernels of one launch for rounds.

use warpring_core::raw::Grid;

/// Smaller blocks spread little work over more multiprocessors, but none smaller than this is chosen for that reason.
const SMALL_BLOCK: u32 = 256;

/// A size of block, and how many such blocks the whole GPU holds at once.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Fit {
    pub threads: u32,
    pub blocks: u32,
}

/// Chooses the threads in a block, and how many blocks each kernel gets. `fits` descend by size, and `warps` says how
/// many warps each kernel could keep busy. Kernels at the end get no block if there are more kernels than blocks.
///
/// Large blocks are best, since the barrier between stages takes longer with each block.
pub(super) fn seat(fits: &[Fit], multiprocessors: u32, warps: &[u32]) -> Option<(u32, Vec<u32>)> {
    let most_threads = fits.iter().map(|fit| fit.threads * fit.blocks).max()?;
    let wanted =
        |fit: Fit| warps.iter().map(move |warps| warps.div_ceil(fit.threads / Grid::BLOCK).max(1));
    let suits = |fit: &&Fit| {
        let is_spread = fit.threads <= SMALL_BLOCK
            || wanted(**fit).fold(0, u32::saturating_add) >= multiprocessors;
        fit.threads * fit.blocks >= most_threads - most_threads / 8
            && fit.blocks as usize >= warps.len()
            && is_spread
    };
    let fit = *fits.iter().find(suits).or(fits.last())?;
    let wanted = Vec::from_iter(wanted(fit).take(fit.blocks as usize).map(u64::from));
    // Each kernel gets one block. The rest are shared in proportion to how many more each kernel wants.
    let (spare, more) =
        (u64::from(fit.blocks) - wanted.len() as u64, wanted.iter().map(|it| it - 1).sum::<u64>());
    let blocks = |wanted: &u64| 1 + ((wanted - 1) * spare.min(more) / more.max(1)) as u32;
    Some((fit.threads, wanted.iter().map(blocks).collect()))
}

#[cfg(test)]
mod tests {
    use super::{Fit, seat};

    #[test]
    fn kernels_fill_the_gpu_and_never_exceed_it() {
        let fits = [1024, 512, 256, 128, 64, 32]
            .map(|threads| Fit { threads, blocks: 132 * (1024 / threads) });
        let seat = |warps: &[u32]| seat(&fits, 132, warps).unwrap();
        assert_eq!(seat(&[1]), (256, vec![1]));
        assert_eq!(seat(&[2500]), (512, vec![157]));
        assert_eq!(seat(&[31_250]), (1024, vec![132]));
        assert_eq!(seat(&[313; 64]), (1024, vec![2; 64]));
        assert_eq!(seat(&[1, 1_000_000]), (1024, vec![1, 131]));
        assert_eq!(seat(&[10; 5000]), (32, vec![1; 4224]));
    }
}
