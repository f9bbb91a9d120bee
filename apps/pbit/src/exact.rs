//! ln Z by enumeration.

use warpring::{Backend, Runtime};
use warpring_actors::pbit::{Enumerate, Enumerator, INNER, LogSum, Row, Tabulate, Terms};

use crate::{Error, Model, check_beta, launch, require};

/// The most spins that [`exact_ln_z`] takes.
pub const MAX_EXACT_SPINS: usize = 30;

/// How many states of the outer spins go into one message. The order of the sum depends on this
/// alone, and not on how many actors there are.
const SHARE: u32 = 256;

/// ln Z at `beta`, as a sum over every state. `progress` is told the fraction that is done.
///
/// # Errors
///
/// If there are more than [`MAX_EXACT_SPINS`], `beta` is not from 0 to 1e30, or the runtime fails.
pub async fn exact_ln_z(
    runtime: &Runtime,
    model: &Model,
    beta: f64,
    mut progress: impl FnMut(f64),
) -> Result<f64, Error> {
    check_beta(beta)?;
    require!(model.spins() <= MAX_EXACT_SPINS, "enumeration takes up to {MAX_EXACT_SPINS} spins");
    let (inner, outer) = split(model, beta);
    let states = 1u32 << outer.len();
    let shares = states.div_ceil(SHARE);
    let actors = shares.min(if runtime.backend() == Backend::Cuda { 1024 } else { 256 });
    let kernel = launch::<Enumerator>(runtime, actors).await?;
    let (inner, outer) = (kernel.shared_buffer(&inner).await?, kernel.shared_buffer(&outer).await?);

    let first = kernel.actor(0)?;
    let table = first.owned_buffer(&[Row::default(); 64]).await?;
    first.ask(Tabulate { inner, table }).await.map_err(warpring::Error::from)?;
    let table = kernel.shared_buffer(&kernel.read_buffer(table).await?).await?;

    let messages = (0..shares).map(|share| {
        let (start, end) = (share * SHARE, states.min((share + 1) * SHARE));
        (share % actors, Enumerate { inner, outer, table, start, end })
    });
    let mut replies = Vec::new();
    let collect = |reply| {
        replies.push(reply);
        progress(replies.len() as f64 / f64::from(shares));
    };
    kernel.ask_all(messages, collect).await?;
    let sums: Result<Vec<_>, _> = replies.into_iter().collect();
    Ok(tree_sum(&sums.map_err(warpring::Error::from)?).ln())
}

fn tree_sum(sums: &[LogSum]) -> LogSum {
    match sums {
        [] => LogSum::ZERO,
        [only] => *only,
        _ => tree_sum(&sums[..sums.len() / 2]).plus(tree_sum(&sums[sums.len() / 2..])),
    }
}

/// Splits the spins into inner and outer ones. It keeps adding the spin that is most weakly coupled
/// to the inner ones so far, for as long as their weights fit the range of the table.
fn split(model: &Model, beta: f64) -> (Vec<Terms>, Vec<Terms>) {
    let mut couplings = [[0.0; MAX_EXACT_SPINS]; MAX_EXACT_SPINS];
    for &(first, second, weight) in &model.edges {
        couplings[first as usize][second as usize] += beta * weight;
        couplings[second as usize][first as usize] += beta * weight;
    }
    let (mut inner, mut outer) = (Vec::<usize>::new(), Vec::from_iter(0..model.spins()));
    let mut range = Tabulate::RANGE;
    while inner.len() < INNER {
        let cost = |&spin: &usize| inner.iter().map(|&other| couplings[spin][other].abs()).sum();
        let costs = outer.iter().map(cost).enumerate();
        match costs.min_by(|a: &(_, f64), b| a.1.total_cmp(&b.1)) {
            Some((place, cost)) if cost <= range => {
                range -= cost;
                inner.push(outer.remove(place));
            }
            _ => break,
        }
    }
    let terms = |&spin: &usize| {
        let mut terms = Terms { bias: beta * model.biases[spin], ..Terms::default() };
        let all = terms.inner.iter_mut().zip(&inner).chain(terms.outer.iter_mut().zip(&outer));
        all.for_each(|(coupling, &other)| *coupling = couplings[spin][other]);
        terms
    };
    (inner.iter().map(terms).collect(), outer.iter().map(terms).collect())
}
