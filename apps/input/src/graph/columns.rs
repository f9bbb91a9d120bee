//! Finds the columns of an edge's vertices and weight, and reads them from a line.

use anyhow::{Context, Result, anyhow, bail, ensure};

use super::lines::{Line, Syntax};
use crate::text::excerpt;

/// The usual names of the vertices' columns, in lower case and with no spaces or punctuation.
const ENDS: [[&str; 2]; 13] = [
    ["source", "target"],
    ["source", "destination"],
    ["from", "to"],
    ["src", "dst"],
    ["src", "dest"],
    ["u", "v"],
    ["i", "j"],
    ["row", "col"],
    ["node1", "node2"],
    ["vertex1", "vertex2"],
    ["v1", "v2"],
    ["id1", "id2"],
    ["fromnodeid", "tonodeid"],
];
const WEIGHTS: [&str; 6] = ["weight", "weights", "w", "coupling", "j", "value"];
/// Columns that Gephi, NetworkX and pandas add, and that cannot be a weight.
const EXTRAS: [&str; 7] = ["", "id", "label", "type", "timeset", "key", "index"];

const ADVICE: &str =
    "name the columns to read with `--columns FROM,TO` or `--columns FROM,TO,WEIGHT`";

#[derive(Clone, Copy, PartialEq)]
pub struct Columns {
    pub ends: [usize; 2],
    pub weight: Option<usize>,
    /// How many fields a line may have.
    pub width: usize,
}

impl Columns {
    /// `i j` or `i j weight`, after `skipped` other fields.
    pub fn plain(skipped: usize, is_weighted: bool) -> Self {
        let weight = is_weighted.then_some(skipped + 2);
        Self { ends: [skipped, skipped + 1], weight, width: skipped + 2 + usize::from(is_weighted) }
    }

    /// The columns of a file with no names for them, from its first edge.
    pub fn of_edge(edge: &Line) -> Result<Self> {
        let (number, width) = (edge.number, edge.fields.len());
        ensure!(width <= 3, "line {number} has {width} fields, {}: {ADVICE}", edge.quoted());
        Ok(Self::plain(0, width == 3))
    }

    /// The columns of a file with a header, found by their names.
    pub fn of_header(header: &Line) -> Result<Self> {
        let (names, width) = (simple_names(header), header.fields.len());
        let unclear =
            |what| anyhow!("line {}: {what} among {}: {ADVICE}", header.number, header.quoted());
        let named_ends = named_ends(&names);
        let mut others = Vec::from_iter(0..width);
        others.retain(|column| !named_ends.is_some_and(|ends| ends.contains(column)));
        let weight = (WEIGHTS.iter())
            .find_map(|&weight| others.iter().copied().find(|&column| names[column] == weight));
        others.retain(|&column| Some(column) != weight && !EXTRAS.contains(&&*names[column]));
        let ends = match (named_ends, &others[..]) {
            (Some(_), [_, ..]) if weight.is_none() => {
                bail!(unclear("it is unclear whether there is a weight"))
            }
            (Some(ends), _) => ends,
            (None, &[first, second]) => [first, second],
            (None, _) => bail!(unclear("it is unclear which columns are the vertices")),
        };
        Ok(Self { ends, weight, width })
    }

    /// The columns that `--columns` chose.
    pub fn chosen(chosen: &[String], header: Option<&Line>) -> Result<Self> {
        let names = header.map_or(&[][..], |header| &header.fields);
        let find = |wanted: &String| {
            (names.iter().position(|name| name == wanted))
                .or_else(|| names.iter().position(|name| name.eq_ignore_ascii_case(wanted)))
                .or_else(|| wanted.parse::<usize>().ok()?.checked_sub(1))
                .with_context(|| {
                    let among = header.map_or("counted from 1".into(), |header| {
                        format!("in line {}, {}", header.number, header.quoted())
                    });
                    format!("there is no column {} {among}", excerpt(wanted.as_bytes()))
                })
        };
        let (ends, weight) =
            ([find(&chosen[0])?, find(&chosen[1])?], chosen.get(2).map(find).transpose()?);
        let are_distinct =
            ends[0] != ends[1] && !weight.is_some_and(|weight| ends.contains(&weight));
        ensure!(are_distinct, "`--columns` names one column twice");
        Ok(Self { ends, weight, width: if header.is_some() { names.len() } else { usize::MAX } })
    }

    /// A line's two vertices, and its weight.
    pub fn read<'a>(&self, line: &'a Line, syntax: Syntax) -> Result<([&'a str; 2], Option<f64>)> {
        let field = |column: usize| {
            line.fields.get(column).map(|field| &**field).filter(|field| !field.is_empty())
        };
        let ([first, second], weight) = (self.ends.map(field), self.weight.map(field));
        match (first, second, weight) {
            (Some(first), Some(second), None | Some(Some(_)))
                if line.fields.len() <= self.width =>
            {
                let weight = weight.flatten().map(|word| parse_weight(word, syntax));
                Ok(([first, second], weight.transpose()?))
            }
            _ => {
                let form = if self.weight.is_some() { "i j weight" } else { "i j" };
                let excess = if line.fields.len() > self.width { "too many" } else { "too few" };
                bail!(
                    "expected `{form}`, or a comment after #, but found {excess} fields: {}",
                    line.quoted()
                )
            }
        }
    }
}

fn parse_weight(word: &str, syntax: Syntax) -> Result<f64> {
    let mut number = word.replace('\u{2212}', "-");
    // Spreadsheets write semicolons where the comma is the decimal mark.
    if syntax == Syntax::Delimited(b';') {
        number = number.replace(',', ".");
    }
    number.parse().map_err(|_| {
        anyhow!("a weight must be a number such as -1.5 or 2e-3, not {}", excerpt(word.as_bytes()))
    })
}

/// Whether the first line names the columns, or is an edge.
pub fn is_header(first: &Line, second: Option<&Line>) -> Result<bool> {
    let has_number = |line: &Line| {
        line.fields.iter().any(|field| field.replace(',', ".").parse::<f64>().is_ok())
    };
    if has_number(first) {
        return Ok(false);
    }
    ensure!(
        has_usual_names(first) || second.is_some_and(has_number),
        "line {}: {} may be an edge or the columns' names: pass `--header none` or \
         `--header names`. If it is a title, start it with #",
        first.number,
        first.quoted()
    );
    Ok(true)
}

pub fn has_usual_names(header: &Line) -> bool {
    named_ends(&simple_names(header)).is_some()
}

fn simple_names(header: &Line) -> Vec<String> {
    let simple =
        |name: &String| name.to_lowercase().replace(|letter: char| !letter.is_alphanumeric(), "");
    header.fields.iter().map(simple).collect()
}

fn named_ends(names: &[String]) -> Option<[usize; 2]> {
    let find = |wanted| names.iter().position(|name| name == wanted);
    ENDS.iter().find_map(|[first, second]| Some([find(first)?, find(second)?]))
}
