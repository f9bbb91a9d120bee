//! The same work as plain sequential loops, with no actors. They check the results, and are what the rounds are
//! timed against. They share only each model's rule with the actors.

extern crate std;

mod agents;
mod events;

use core::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};
use std::vec;
use std::vec::Vec;

pub use self::agents::{Town, boids};
pub use self::events::{Network, Phold, queues};
use super::circles::{Pulls, RADIUS};
use super::graph::DAMPING;
use super::life::rule;

/// One generation of a square torus, with a byte for each cell.
pub fn life(board: &[u8], next: &mut [u8], side: usize) {
    for (row, next) in next.chunks_exact_mut(side).enumerate() {
        let [above, own, below] =
            [side - 1, 0, 1].map(|down| &board[(row + down) % side * side..][..side]);
        let mut step = |[left, at, right]: [usize; 3]| {
            let three = |row: &[u8]| row[left] + row[at] + row[right];
            next[at] = rule(own[at], three(above) + own[left] + own[right] + three(below));
        };
        step([side - 1, 0, 1 % side]);
        step([(2 * side - 2) % side, side - 1, 0]);
        // The compiler vectorizes this.
        let windows = above.windows(3).zip(own.windows(3)).zip(below.windows(3));
        for (next, ((above, own), below)) in next[1..].iter_mut().zip(windows) {
            let three = |row: &[u8]| row[0] + row[1] + row[2];
            *next = rule(own[1], three(above) + own[0] + own[2] + three(below));
        }
    }
}

/// Items in the order of their keys, by a counting sort: compressed sparse rows.
#[derive(Debug)]
pub struct Rows<T> {
    starts: Vec<u32>,
    items: Vec<T>,
}

impl<T: Copy + Default> Rows<T> {
    pub fn new(keys: usize, pairs: impl Iterator<Item = (u32, T)> + Clone) -> Self {
        let mut starts = vec![0; keys + 1];
        pairs.clone().for_each(|(key, _)| starts[key as usize + 1] += 1);
        (0..keys).for_each(|key| starts[key + 1] += starts[key]);
        let (mut items, mut next) = (vec![T::default(); starts[keys] as usize], starts.clone());
        for (key, item) in pairs {
            items[next[key as usize] as usize] = item;
            next[key as usize] += 1;
        }
        Self { starts, items }
    }

    pub fn keys(&self) -> usize {
        self.starts.len() - 1
    }

    #[inline]
    pub fn of(&self, key: usize) -> &[T] {
        self.between(key, key + 1)
    }

    #[inline]
    fn between(&self, first: usize, end: usize) -> &[T] {
        &self.items[self.starts[first] as usize..self.starts[end] as usize]
    }
}

/// One round of Circles with cell lists, for agents that are in or near a cube of this side.
pub fn circles(positions: &mut [[f32; 3]], side: f32) {
    let cells = (side / RADIUS).ceil().max(1.0) as usize;
    let locate =
        |position: [f32; 3]| position.map(|along| ((along / RADIUS) as usize).min(cells - 1));
    let number = |[x, y, z]: [usize; 3]| (z * cells + y) * cells + x;
    let agents =
        (0..).zip(positions.iter()).map(|(index, &at)| (number(locate(at)) as u32, (at, index)));
    let sorted: Rows<([f32; 3], u32)> = Rows::new(cells.pow(3), agents);
    let near = |cell: usize| cell.saturating_sub(1)..(cell + 2).min(cells);
    for &(own, index) in &sorted.items {
        let ([x, y, z], mut pulls) = (locate(own), Pulls::default());
        for z in near(z) {
            for y in near(y) {
                for (other, _) in
                    sorted.between(number([near(x).start, y, z]), number([near(x).end, y, z]))
                {
                    let [x, y, z] = [other[0] - own[0], other[1] - own[1], other[2] - own[2]];
                    pulls.add([x, y, z], x * x + y * y + z * z);
                }
            }
        }
        positions[index as usize] = pulls.apply(own);
    }
}

/// The hops from the source to each vertex, or `u32::MAX`.
pub fn bfs(edges: &Rows<u32>, source: u32) -> Vec<u32> {
    let (mut hops, mut queue, mut next) =
        (vec![u32::MAX; edges.keys()], Vec::with_capacity(edges.keys()), 0);
    hops[source as usize] = 0;
    queue.push(source);
    while let Some(&vertex) = queue.get(next) {
        let further = hops[vertex as usize] + 1;
        for &target in edges.of(vertex as usize) {
            if hops[target as usize] == u32::MAX {
                hops[target as usize] = further;
                queue.push(target);
            }
        }
        next += 1;
    }
    hops
}

/// Dijkstra's algorithm. No length is negative, so the bits of distances are in their order.
pub fn shortest_paths(edges: &Rows<(u32, f64)>, source: u32) -> Vec<f64> {
    let (mut distances, mut offers) =
        (vec![f64::INFINITY; edges.keys()], BinaryHeap::from([Reverse((0, source))]));
    while let Some(Reverse((bits, vertex))) = offers.pop() {
        let distance = f64::from_bits(bits);
        if distance < distances[vertex as usize] {
            distances[vertex as usize] = distance;
            let offer =
                |&(target, length): &(u32, f64)| Reverse(((distance + length).to_bits(), target));
            offers.extend(edges.of(vertex as usize).iter().map(offer));
        }
    }
    distances
}

/// The least vertex of each one's component. The edges go both ways.
pub fn components(edges: &Rows<u32>) -> Vec<u32> {
    let (mut least, mut unseen) = (vec![u32::MAX; edges.keys()], Vec::new());
    for first in 0..edges.keys() as u32 {
        unseen.push(first);
        while let Some(vertex) = unseen.pop() {
            if least[vertex as usize] == u32::MAX {
                least[vertex as usize] = first;
                unseen.extend(edges.of(vertex as usize));
            }
        }
    }
    least
}

/// Some iterations of PageRank. `links_in` has the sources of each page's links.
pub fn page_rank(ranks: &mut [f64], links_in: &Rows<u32>, links_out: &[u32], iterations: u64) {
    let mut shares = vec![0.0; ranks.len()];
    for _ in 0..iterations {
        let mut shared = 0.0;
        for ((share, rank), &links) in shares.iter_mut().zip(&*ranks).zip(links_out) {
            *share = rank / f64::from(links.max(1));
            shared += if links == 0 { *rank } else { 0.0 };
        }
        let even = (1.0 - DAMPING + DAMPING * shared) / ranks.len() as f64;
        for (page, rank) in ranks.iter_mut().enumerate() {
            let gathered: f64 =
                links_in.of(page).iter().map(|&source| shares[source as usize]).sum();
            *rank = even + DAMPING * gathered;
        }
    }
}

/// Each vertex's label after some iterations of label propagation. The edges go both ways.
pub fn labels(edges: &Rows<u32>, iterations: u64) -> Vec<u32> {
    (0..iterations).fold(Vec::from_iter(0..edges.keys() as u32), |labels, _| {
        let commonest = |vertex: usize| {
            let mut counts = BTreeMap::<u32, u32>::new();
            edges
                .of(vertex)
                .iter()
                .for_each(|&other| *counts.entry(labels[other as usize]).or_default() += 1);
            let best = counts.into_iter().max_by_key(|&(label, count)| (count, Reverse(label)));
            best.map_or(labels[vertex], |(label, _)| label)
        };
        (0..labels.len()).map(commonest).collect()
    })
}
