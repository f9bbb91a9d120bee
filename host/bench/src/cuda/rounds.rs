//! Life and PageRank as plain kernels that are launched for each round.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use super::session::{Pinned, Session};
use super::{BLOCK, Prepared};
use crate::Sample;
use crate::inputs::{ITERATIONS, board, generations, skewed_graph};
use crate::references::PTX;

/// Words on the device, with pinned ones of the same number for copies.
#[derive(Clone, Copy)]
struct Array {
    device: u64,
    host: Pinned,
}

impl Array {
    fn new(session: &mut Session, words: &[u64]) -> Result<Self, String> {
        let array =
            Self { device: session.allocate(words.len())?, host: session.pin(words.len())? };
        array.write(session, words).map(|()| array)
    }

    fn write(self, session: &Session, words: &[u64]) -> Result<(), String> {
        let pinned = session.words(self.host);
        pinned.iter().zip(words).for_each(|(word, &value)| word.store(value, Relaxed));
        // SAFETY: `new` gave both sides the same size.
        unsafe { session.upload(pinned, self.device) }?;
        session.synchronize()
    }

    fn read(self, session: &Session) -> Result<Vec<u64>, String> {
        let pinned = session.words(self.host);
        // SAFETY: `new` gave both sides the same size.
        unsafe { session.download(self.device, pinned) }?;
        session.synchronize()?;
        Ok(pinned.iter().map(|word| word.load(Relaxed)).collect())
    }
}

/// The oracle for `life`.
fn next_generation(cells: &[u8], side: usize) -> Vec<u8> {
    let around =
        |at| [if at == 0 { side } else { at } - 1, at, if at + 1 == side { 0 } else { at + 1 }];
    let next = |row, column| {
        let three = |row: usize| around(column).map(|column| cells[row * side + column]);
        let block: u8 = around(row).into_iter().flat_map(three).sum();
        u8::from(block == 3 || block == 4 && cells[row * side + column] == 1)
    };
    (0..side).flat_map(|row| (0..side).map(move |column| next(row, column))).collect()
}

/// A thread and a byte for each cell.
pub(crate) fn life(side: u32) -> Result<Prepared, String> {
    let as_words = |cells: &[u8]| {
        let word = |bytes: &[u8]| bytes.iter().rfold(0, |word, &byte| word << 8 | u64::from(byte));
        Vec::from_iter(cells.chunks(8).map(word))
    };
    let (mut session, rounds, blocks) =
        (Session::open(PTX)?, generations(side), (side * side).div_ceil(BLOCK));
    let first = board(side);
    let last = (0..rounds).fold(first.clone(), |cells, _| next_generation(&cells, side as usize));
    let (first, expected) = (as_words(&first), as_words(&last));
    let kernel = session.kernel(c"life")?;
    let mut boards = [Array::new(&mut session, &first)?, Array::new(&mut session, &first)?];
    let iterate = move |sample: &mut Sample| {
        boards[0].write(&session, &first)?;
        let start = Instant::now();
        for _ in 0..rounds {
            let arguments = [boards[0].device, boards[1].device, side.into()];
            // SAFETY: the kernel touches a byte for each cell of both boards, and has no loop.
            unsafe { session.launch(kernel, (blocks, BLOCK), arguments) }?;
            boards.reverse();
        }
        session.synchronize()?;
        sample.record(rounds, start.elapsed());
        let found = boards[0].read(&session)?;
        sample.check(found.iter().zip(&expected).position(|(found, word)| found != word), None);
        Ok(())
    };
    Ok(Prepared { blocks, threads: BLOCK, iterate: Box::new(iterate) })
}

/// The rank of the pages that have no link out, which all pages share.
fn dead_ends(ranks: &[f64], links_out: &[f64]) -> f64 {
    ranks.iter().zip(links_out).filter(|page| *page.1 == 0.0).map(|page| page.0).sum()
}

/// The oracle for `page_rank`.
fn next_ranks(ranks: &[f64], links_out: &[f64], edges: &[(u32, u32)]) -> Vec<f64> {
    let even = (0.15 + 0.85 * dead_ends(ranks, links_out)) / ranks.len() as f64;
    let mut next = vec![even; ranks.len()];
    for &(from, to) in edges {
        next[to as usize] += 0.85 * ranks[from as usize] / links_out[from as usize];
    }
    next
}

/// A thread for each edge, and then one for each page. On a skewed graph, a thread or a warp for each page's
/// links would leave the GPU waiting for the page that has the most.
pub(crate) fn page_rank(vertices: u32) -> Result<Prepared, String> {
    let as_words = |values: &[f64]| Vec::from_iter(values.iter().map(|value| value.to_bits()));
    let (mut edges, count) = (skewed_graph(vertices), vertices as usize);
    edges.sort_unstable();
    let (first, mut links_out) = (vec![1.0 / count as f64; count], vec![0.0; count]);
    edges.iter().for_each(|&(from, _)| links_out[from as usize] += 1.0);
    let expected =
        (0..ITERATIONS).fold(first.clone(), |ranks, _| next_ranks(&ranks, &links_out, &edges));
    let first_totals = as_words(&[0.0, dead_ends(&first, &links_out)]);
    let first_shares = first.iter().zip(&links_out).map(|(rank, links)| rank / links.max(1.0));
    let first_shares = as_words(&Vec::from_iter(first_shares));

    let mut session = Session::open(PTX)?;
    let (push, rank) = (session.kernel(c"push")?, session.kernel(c"rank")?);
    let edges =
        Vec::from_iter(edges.iter().map(|&(from, to)| u64::from(to) << 32 | u64::from(from)));
    let (edge_count, blocks) = (edges.len() as u64, (edges.len() as u32).div_ceil(BLOCK));
    let mut array = |words: &[u64]| Array::new(&mut session, words);
    let (edges, links_out) = (array(&edges)?.device, array(&as_words(&links_out))?.device);
    let (shares, ranks, totals) =
        (array(&first_shares)?, array(&as_words(&first))?, array(&first_totals)?);
    let sums = session.allocate(count)?;
    let iterate = move |sample: &mut Sample| {
        shares.write(&session, &first_shares)?;
        totals.write(&session, &first_totals)?;
        let start = Instant::now();
        for _ in 0..ITERATIONS {
            let (shares, totals) = (shares.device, totals.device);
            // SAFETY: each edge joins two pages. `totals` has two words, and each other array one for each edge or
            // page. Neither kernel has a loop.
            unsafe {
                session.launch(push, (blocks, BLOCK), [edges, shares, sums, totals, edge_count])?;
                let arguments = [sums, links_out, ranks.device, shares, totals, count as u64];
                session.launch(rank, (vertices.div_ceil(BLOCK), BLOCK), arguments)?;
            }
        }
        session.synchronize()?;
        sample.record(ITERATIONS, start.elapsed());
        let is_close =
            |(&found, rank): (&u64, &f64)| (f64::from_bits(found) / rank - 1.0).abs() < 1e-9;
        sample
            .check(ranks.read(&session)?.iter().zip(&expected).position(|it| !is_close(it)), None);
        Ok(())
    };
    Ok(Prepared { blocks, threads: BLOCK, iterate: Box::new(iterate) })
}
