//! Gives each vertex of a file an index, and keeps what the file calls it.

use std::borrow::Cow;

use anyhow::{Context, Result, anyhow, bail, ensure};
use foldhash::{HashMap, HashMapExt};
use serde_json::{Value, json};
use unicode_normalization::UnicodeNormalization;

use super::counts::{Counts, whole};
use super::lines::is_whole;
use super::options::Numbering;
use super::{Edge, MAX_VERTICES};
use crate::text::excerpt;

/// A vertex that is a [`plain_number`] is its own key. The keys of other texts count up from here.
const FIRST_NAME: u64 = 1 << 63;

/// The value of up to 18 digits with no leading zero, which print back as they were written.
pub fn plain_number(word: &[u8]) -> Option<u64> {
    if word.len() > 18 || matches!(word, [] | [b'0', _, ..]) {
        return None;
    }
    word.iter().try_fold(0, |number, byte| {
        byte.is_ascii_digit().then(|| 10 * number + u64::from(byte - b'0'))
    })
}

/// Turns the text of a vertex into a 64-bit key, and back.
#[derive(Default)]
pub struct Names {
    keys: HashMap<String, u64>,
    texts: Vec<String>,
}

impl Names {
    pub fn key(&mut self, text: &str) -> Result<u64> {
        if let Some(key) = plain_number(text.as_bytes()).or_else(|| self.keys.get(text).copied()) {
            return Ok(key);
        }
        // Names that differ only in invalid bytes would become one vertex.
        let shown = excerpt(text.as_bytes());
        ensure!(
            !text.contains('\u{fffd}'),
            "the vertex {shown} is not UTF-8: save the file as UTF-8"
        );
        ensure!(self.texts.len() < MAX_VERTICES, "there are more than {MAX_VERTICES} vertices");
        let key = FIRST_NAME + self.texts.len() as u64;
        self.keys.insert(text.into(), key);
        self.texts.push(text.into());
        Ok(key)
    }

    fn text(&self, key: u64) -> Cow<'_, str> {
        match key.checked_sub(FIRST_NAME) {
            Some(index) => Cow::from(&self.texts[index as usize]),
            None => key.to_string().into(),
        }
    }

    /// The first line in which `name` is a vertex.
    pub fn first_line(&self, name: &str, edges: &[Edge]) -> Option<u64> {
        let key = self.keys.get(name)?;
        edges.iter().find(|edge| edge.ends.contains(key)).map(|edge| edge.line)
    }

    /// The index of a vertex, if there are `count` of them and they are numbered from `first`.
    fn index(&self, key: u64, first: usize, count: usize) -> Result<u64> {
        if (first as u64..(first + count) as u64).contains(&key) {
            return Ok(key - first as u64);
        }
        match whole(&self.text(key), "a vertex", first, first + count - 1) {
            Ok(number) => Ok((number - first) as u64),
            Err(error) if key == 0 => {
                Err(anyhow!("{error}. To count from 0, pass `--vertices from-0`"))
            }
            Err(error) => Err(error),
        }
    }

    pub fn check_range(
        &self,
        edges: &[Edge],
        counts: &Counts,
        numbering: Option<Numbering>,
    ) -> Result<()> {
        for edge in edges {
            for key in edge.ends {
                (self.index(key, first_number(numbering), counts.vertices))
                    .with_context(|| format!("line {}", edge.line))?;
            }
        }
        Ok(())
    }
}

fn first_number(numbering: Option<Numbering>) -> usize {
    usize::from(numbering != Some(Numbering::From0))
}

/// What the file calls the vertex at each index.
#[allow(missing_docs, reason = "the comment on `Range` covers its fields")]
pub enum Vertices {
    /// The `count` whole numbers from `first` on.
    Range { first: usize, count: usize },
    /// Whole numbers, in rising order.
    Numbers(Vec<u64>),
    /// Names, in the order in which they first occur.
    Names(Vec<String>),
}

impl Vertices {
    /// Replaces the edges' keys with indices.
    pub(super) fn assign(
        edges: &mut [Edge],
        names: &Names,
        counts: Option<&Counts>,
        numbering: Option<Numbering>,
    ) -> Result<Self> {
        if numbering == Some(Numbering::Names) || numbering.is_none() && counts.is_none() {
            return Self::assign_listed(edges, names, numbering.is_some());
        }
        let (first, promised) = (first_number(numbering), counts.map(|counts| counts.vertices));
        let mut used = 0;
        for Edge { ends, line, .. } in edges {
            for end in ends {
                *end = (names.index(*end, first, promised.unwrap_or(MAX_VERTICES)))
                    .with_context(|| format!("line {line}"))?;
                used = used.max(*end as usize + 1);
            }
        }
        Ok(Self::Range { first, count: promised.unwrap_or(used) })
    }

    /// Like `assign`, for a file whose vertices are just those that occur in its edges.
    fn assign_listed(edges: &mut [Edge], names: &Names, allows_any: bool) -> Result<Self> {
        // Each vertex's key, and the line where it first occurs.
        let (mut listed, mut indices) = (Vec::new(), HashMap::new());
        for edge in &*edges {
            for key in edge.ends {
                if indices.insert(key, 0).is_none() {
                    let (line, most) = (edge.line, MAX_VERTICES);
                    ensure!(
                        listed.len() < most,
                        "line {line}: there are more than {most} vertices"
                    );
                    listed.push((key, line));
                }
            }
        }
        let vertices = if listed.iter().all(|&(key, _)| key < FIRST_NAME) {
            listed.sort_unstable();
            Self::Numbers(listed.iter().map(|&(key, _)| key).collect())
        } else {
            if !allows_any {
                check_alike(&listed, names)?;
            }
            Self::Names(listed.iter().map(|&(key, _)| names.text(key).into()).collect())
        };
        indices.extend(listed.iter().map(|&(key, _)| key).zip(0..));
        edges.iter_mut().for_each(|edge| edge.ends = edge.ends.map(|key| indices[&key]));
        Ok(vertices)
    }

    /// How many vertices there are.
    pub fn count(&self) -> usize {
        match self {
            Self::Range { count, .. } => *count,
            Self::Numbers(numbers) => numbers.len(),
            Self::Names(names) => names.len(),
        }
    }

    /// The vertex at an index, for a message.
    pub fn quoted(&self, index: usize) -> String {
        match self {
            Self::Range { first, .. } => (first + index).to_string(),
            Self::Numbers(numbers) => numbers[index].to_string(),
            Self::Names(names) => excerpt(names[index].as_bytes()),
        }
    }

    /// A note on the first two names that differ only in case, Unicode form or a last full stop.
    pub(super) fn lookalikes(&self) -> Option<String> {
        let Self::Names(names) = self else { return None };
        let mut seen = HashMap::new();
        names.iter().enumerate().find_map(|(index, name)| {
            let folded = String::from_iter(name.trim_end_matches('.').nfkc()).to_lowercase();
            let (other, own) = (self.quoted(seen.insert(folded, index)?), self.quoted(index));
            Some(format!("{other} and {own} look alike, but are read as two vertices"))
        })
    }

    /// The vertices as a JSON array, unless they are simply 1, 2, 3 and so on.
    pub fn list(&self) -> Option<Value> {
        match self {
            Self::Range { first: 1, .. } => None,
            Self::Range { first, count } => Some((*first..first + count).collect()),
            Self::Numbers(numbers) => {
                (!numbers.iter().copied().eq(1..=numbers.len() as u64)).then(|| json!(numbers))
            }
            Self::Names(names) => Some(json!(names)),
        }
    }
}

/// Refuses a word among numbers, which is more often a typo, a missing value or a footer than a
/// vertex. It also refuses one number in two spellings, such as 7 and 07.
fn check_alike(listed: &[(u64, u64)], names: &Names) -> Result<()> {
    let (first, mut spellings) = (names.text(listed[0].0), HashMap::new());
    for &(key, line) in listed {
        let text = names.text(key);
        let other = if is_whole(&text) != is_whole(&first) {
            Some(first.clone())
        } else if is_whole(&text) {
            spellings.insert(text.trim_start_matches(['+', '0']).to_owned(), text.clone())
        } else {
            None
        };
        if let Some(other) = other {
            let [text, other] = [text, other].map(|text| excerpt(text.as_bytes()));
            bail!(
                "line {line}: the vertex {text} is written unlike {other}. If each is a vertex's \
                 name, pass `--vertices names`"
            );
        }
    }
    Ok(())
}
