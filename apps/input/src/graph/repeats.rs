//! Edges that are listed more than once, in the same direction or the other.

use anyhow::{Result, bail};

use super::Edge;
use super::options::Repeats;

/// Removes the repeats that should count once, and returns a note if that was not asked for.
///
/// With no choice made, they count once if they have no weights, or if the file is a symmetric
/// matrix: every edge once in each direction, with one weight. Any other repeat is an error.
pub fn merge(
    edges: &mut Vec<Edge>,
    choice: Option<Repeats>,
    is_weighted: bool,
) -> Result<Option<String>> {
    if choice == Some(Repeats::Sum) {
        return Ok(None);
    }
    let pair = |Edge { ends: [first, second], .. }: &Edge| (*first.min(second), *first.max(second));
    edges.sort_unstable_by_key(|edge| (pair(edge), edge.line));
    let groups = || edges.chunk_by(|a, b| pair(a) == pair(b));
    // Pairs of an edge's first listing and one of its repeats.
    let repeats = || groups().flat_map(|group| group[1..].iter().map(|again| (group[0], *again)));
    let earliest = |(_, again): &(Edge, Edge)| again.line;

    let differs = |(first, again): &(Edge, Edge)| first.weight.total_cmp(&again.weight).is_ne();
    if let Some((first, again)) = repeats().filter(differs).min_by_key(earliest) {
        bail!(
            "line {}: the edge of line {} comes again with another weight. To add the weights up, \
             pass `--repeats sum`",
            again.line,
            first.line
        );
    }
    let mut note = None;
    if choice.is_none()
        && let Some((first, again)) = repeats().min_by_key(earliest)
    {
        let is_mirrored = |group: &[Edge]| matches!(group, [a, b] if a.ends != b.ends);
        if is_weighted && !groups().all(is_mirrored) {
            bail!(
                "line {}: the edge of line {} comes again. Pass `--repeats sum` to add the weights \
                 up, or `--repeats once` to count it once",
                again.line,
                first.line
            );
        }
        note = Some(format!(
            "repeats of an edge, in either direction, are left out: {}, the first at line {}. To \
             add them up, pass `--repeats sum`",
            repeats().count(),
            again.line
        ));
    }
    edges.dedup_by_key(|edge| pair(edge));
    edges.sort_unstable_by_key(|edge| edge.line);
    Ok(note)
}
