//! A function's control-flow graph, and the cycles in it.

use std::collections::BTreeSet;
use std::iter::successors;

use crate::program::{Flow, Function};

/// Places in a function's body.
pub(super) type Places = BTreeSet<usize>;

/// The edges between instructions, by their places.
pub(super) struct Graph {
    pub successors: Vec<Vec<usize>>,
    pub predecessors: Vec<Vec<usize>>,
}

impl Graph {
    pub fn new(function: &Function) -> Self {
        let end = function.body.len();
        let (mut successors, mut predecessors) = (Vec::new(), vec![Vec::new(); end]);
        for (place, instruction) in function.body.iter().enumerate() {
            let mut next = match &instruction.flow {
                Flow::Next | Flow::Call(_) => vec![place + 1],
                Flow::Jump(targets) => targets.clone(),
                Flow::Return | Flow::Stop => Vec::new(),
            };
            next.extend(instruction.guard.is_some().then_some(place + 1));
            next.retain(|&to| to < end);
            next.iter().for_each(|&to| predecessors[to].push(place));
            successors.push(next);
        }
        Self { successors, predecessors }
    }

    /// The strongly connected components of `places` that hold a cycle, by Kosaraju's algorithm.
    pub fn components(&self, places: &Places) -> Vec<Places> {
        let mut is_member = vec![false; self.successors.len()];
        places.iter().for_each(|&place| is_member[place] = true);
        let mut unvisited = is_member.clone();
        let finished: Vec<_> = places
            .iter()
            .flat_map(|&root| search(&self.successors, root, &mut unvisited))
            .collect();
        (finished.into_iter().rev())
            .map(|root| search(&self.predecessors, root, &mut is_member))
            .filter(|found| match found[..] {
                [] => false,
                [only] => self.successors[only].contains(&only),
                _ => true,
            })
            .map(Places::from_iter)
            .collect()
    }

    /// A place at which control enters a component. For nested loops that is the outer one's start.
    pub fn header(&self, component: &Places) -> usize {
        let is_entered = |place: usize| {
            place == 0 || self.predecessors[place].iter().any(|from| !component.contains(from))
        };
        component.iter().copied().min_by_key(|&place| !is_entered(place)).unwrap_or_default()
    }

    /// The longest run of instructions around `place` with no fork or join inside `component`.
    /// Control that stays in the component runs all of them in order, each time that it passes one.
    pub fn straight_path(&self, component: &Places, place: usize) -> Vec<usize> {
        let only = |edges: &[usize]| {
            let mut inside = edges.iter().copied().filter(|other| component.contains(other));
            inside.next().filter(|_| inside.next().is_none())
        };
        let walk = |along: &[Vec<usize>], against: &[Vec<usize>], stop: usize| -> Vec<usize> {
            let step = |&at: &usize| {
                only(&along[at]).filter(|&next| next != stop && only(&against[next]).is_some())
            };
            successors(Some(place), step).collect()
        };
        let after = walk(&self.successors, &self.predecessors, place);
        let before = walk(&self.predecessors, &self.successors, after[after.len() - 1]);
        before.into_iter().skip(1).rev().chain(after).collect()
    }
}

/// Visits the unvisited places that `root` leads to, depth first, and returns them in postorder.
fn search(edges: &[Vec<usize>], root: usize, unvisited: &mut [bool]) -> Vec<usize> {
    let (mut finished, mut path) = (Vec::new(), Vec::new());
    if std::mem::take(&mut unvisited[root]) {
        path.push((root, edges[root].iter()));
    }
    while let Some((place, rest)) = path.last_mut() {
        if let Some(&next) = rest.find(|&&next| std::mem::take(&mut unvisited[next])) {
            path.push((next, edges[next].iter()));
        } else {
            finished.push(*place);
            path.pop();
        }
    }
    finished
}
