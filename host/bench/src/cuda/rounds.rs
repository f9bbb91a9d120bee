//! The work in rounds as plain kernels that are launched for each stage.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use super::session::{Pinned, Session};
use super::{BLOCK, Prepared};
use crate::Sample;
use crate::inputs::{ITERATIONS, agents, board, generations, skewed_graph};

const RIVALS: &str = include_str!("../rivals.ptx");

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

/// Two `u32`s as they lie in one word.
fn pair((low, high): (u32, u32)) -> u64 {
    u64::from(high) << 32 | u64::from(low)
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
        (Session::open(RIVALS)?, generations(side), (side * side).div_ceil(BLOCK));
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
    edges.sort_unstable_by_key(|&(from, to)| (to, from));
    let (first, mut links_out) = (vec![1.0 / count as f64; count], vec![0.0; count]);
    edges.iter().for_each(|&(from, _)| links_out[from as usize] += 1.0);
    let expected =
        (0..ITERATIONS).fold(first.clone(), |ranks, _| next_ranks(&ranks, &links_out, &edges));
    let first_totals = as_words(&[0.0, dead_ends(&first, &links_out)]);
    let first_shares = first.iter().zip(&links_out).map(|(rank, links)| rank / links.max(1.0));
    let first_shares = as_words(&Vec::from_iter(first_shares));

    let mut session = Session::open(RIVALS)?;
    let (gather, rank) = (session.kernel(c"gather")?, session.kernel(c"rank")?);
    let edges = Vec::from_iter(edges.into_iter().map(pair));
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
            // page. Both kernels end.
            unsafe {
                session.launch(
                    gather,
                    (blocks, BLOCK),
                    [edges, shares, sums, totals, edge_count],
                )?;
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

/// A pass over all edges for each level, which suits a graph with few levels.
pub(crate) fn bfs(vertices: u32) -> Result<Prepared, String> {
    let mut edges = skewed_graph(vertices);
    let mut hops = vec![u32::MAX; vertices as usize];
    hops[edges[0].0 as usize] = 0;
    let as_words = |hops: &[u32]| Vec::from_iter(hops.chunks(2).map(|two| pair((two[0], two[1]))));
    let first = as_words(&hops);
    edges.sort_unstable_by_key(|&(from, to)| (to, from));
    let mut has_changed = true;
    while std::mem::take(&mut has_changed) {
        for &(from, to) in &edges {
            let offer = hops[from as usize].saturating_add(1);
            has_changed |= offer < hops[to as usize];
            hops[to as usize] = hops[to as usize].min(offer);
        }
    }
    let (expected, count, blocks) =
        (as_words(&hops), edges.len() as u64, (edges.len() as u32).div_ceil(BLOCK));

    let mut session = Session::open(RIVALS)?;
    let (level, deepest) = (session.kernel(c"level")?, session.pin(1)?);
    let edges = Array::new(&mut session, &Vec::from_iter(edges.into_iter().map(pair)))?.device;
    let hops = Array::new(&mut session, &first)?;
    let iterate = move |sample: &mut Sample| {
        hops.write(&session, &first)?;
        session.words(deepest)[0].store(0, Relaxed);
        let start = Instant::now();
        for depth in (0..).take_while(|&depth| session.words(deepest)[0].load(Relaxed) == depth) {
            // SAFETY: each edge joins two vertices, which have an element of `hops` each. The kernel has no loop.
            unsafe {
                session.launch(
                    level,
                    (blocks, BLOCK),
                    [edges, hops.device, deepest.device, depth, count],
                )
            }?;
            session.synchronize()?;
        }
        sample.record(1, start.elapsed());
        sample.check(hops.read(&session)? == expected, true);
        Ok(())
    };
    Ok(Prepared { blocks, threads: BLOCK, iterate: Box::new(iterate) })
}

/// The oracle for `circles`: where one agent goes, by a look at all others.
fn next_position(own: [f32; 3], all: &[[f32; 3]]) -> [f32; 3] {
    let (mut pull, mut seen) = ([0.0; 3], 0.0f32);
    for other in all {
        let offset = [0, 1, 2].map(|axis| other[axis] - own[axis]);
        let distance = offset.iter().map(|along| along * along).sum::<f32>().sqrt();
        if distance > 0.0 && distance < 2.0 {
            let strength = -0.05 * (std::f32::consts::PI * distance).sin() / distance;
            (pull, seen) = ([0, 1, 2].map(|axis| pull[axis] + strength * offset[axis]), seen + 1.0);
        }
    }
    [0, 1, 2].map(|axis| own[axis] + pull[axis] / seen.max(1.0))
}

/// A counting sort, and then a thread for each agent. One round uses the polynomial of the bundled actor. Several use
/// `sinf`, and follow one that is not timed. Some agents are checked after the first round.
pub(crate) fn circles(count: u32, rounds: u64) -> Result<Prepared, String> {
    let (positions, width) = agents(count);
    let words = |&[x, y, z]: &[f32; 3]| [pair((x.to_bits(), y.to_bits())), z.to_bits().into()];
    let first = Vec::from_iter(positions.iter().flat_map(words));
    let probes = (0..count as usize).step_by(count.div_ceil(16) as usize);
    let probes =
        Vec::from_iter(probes.map(|agent| (agent, next_position(positions[agent], &positions))));

    let mut session = Session::open(RIVALS)?;
    let last = if rounds == 1 { c"move_by_polynomial" } else { c"move_by_sinf" };
    let kernels =
        [c"tally", c"scan", c"carry", c"place", c"order", last].map(|name| session.kernel(name));
    let [tally, scan, carry, place, order, step] = kernels;
    let (tally, scan, carry, place, order, step) = (tally?, scan?, carry?, place?, order?, step?);
    let threads = session.most_threads(scan)?;
    let (side, grid) = ((width / 2.0).ceil().max(1.0) as u32, (count.div_ceil(BLOCK), BLOCK));
    // Each level of the scan has the counts and the starts of its blocks. The last gets only the sum of all.
    let mut levels = Vec::new();
    for blocks in std::iter::successors(Some(side.pow(3) / threads + 1), |&blocks| {
        (blocks > 1).then(|| blocks.div_ceil(threads))
    })
    .chain([1])
    {
        let words = (blocks * threads / 2) as usize;
        levels.push((blocks, session.allocate(words)?, session.allocate(words)?));
    }
    let agents = Array::new(&mut session, &first)?;
    let ranks = session.allocate(first.len())?;
    let (unsorted, sorted) = (session.allocate(first.len())?, session.allocate(first.len())?);
    let round = move |session: &Session| {
        let ((_, counts, starts), side, count) = (levels[0], side.into(), count.into());
        // SAFETY: each array has an element for each agent, or for each thread of its level. Every position is cut to
        // a cube, and the starts add up to the number of agents, which bounds each loop.
        unsafe {
            session.launch(tally, grid, [agents.device, counts, ranks, side, count])?;
            for [(blocks, counts, starts), (_, sums, _)] in levels.array_windows().copied() {
                session.launch(scan, (blocks, threads), [counts, starts, sums])?;
            }
            for [(blocks, _, starts), (.., before)] in levels.array_windows().copied().rev().skip(1)
            {
                session.launch(carry, (blocks, threads), [starts, before])?;
            }
            session.launch(place, grid, [agents.device, starts, ranks, unsorted, side, count])?;
            session.launch(order, grid, [unsorted, starts, sorted, side, count])?;
            session.launch(step, grid, [sorted, starts, agents.device, side, count])
        }
    };
    let iterate = move |sample: &mut Sample| {
        let time = |rounds| {
            let start = Instant::now();
            (0..rounds).try_for_each(|_| round(&session))?;
            session.synchronize().map(|()| start.elapsed())
        };
        agents.write(&session, &first)?;
        let (first_round, found) = (time(1)?, agents.read(&session)?);
        sample.record(rounds, if rounds == 1 { first_round } else { time(rounds)? });
        for (agent, expected) in &probes {
            let (xy, z) = (found[2 * agent], found[2 * agent + 1]);
            let position = [xy, xy >> 32, z].map(|bits| f32::from_bits(bits as u32));
            sample.check(position.iter().zip(expected).all(|(a, b)| (a - b).abs() < 1e-4), true);
        }
        Ok(())
    };
    Ok(Prepared { blocks: grid.0, threads: BLOCK, iterate: Box::new(iterate) })
}
