//! The command-line options that say how to read an ambiguous file.

use anyhow::{Result, ensure};
use clap::{Args, ValueEnum};

/// How to read a file that is ambiguous.
#[derive(Args)]
#[command(next_help_heading = "Reading the file")]
pub struct Options {
    /// What the first line is, apart from comments [default: what it looks like]
    #[arg(long, value_enum)]
    pub(super) header: Option<Header>,
    /// The columns to read, by name or counted from 1. With no WEIGHT, each edge weighs 1
    #[arg(long, value_name = "FROM,TO[,WEIGHT]", value_parser = parse_columns)]
    pub(super) columns: Option<Box<[String]>>,
    /// How vertices are written [default: from-1 after a line of counts, else those that occur]
    #[arg(long, value_enum)]
    pub(super) vertices: Option<Numbering>,
    /// What to do with an edge that is listed again, in either direction
    #[arg(long, value_enum)]
    pub(super) repeats: Option<Repeats>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Header {
    /// The numbers of vertices and of edges
    Counts,
    /// The names of the columns
    Names,
    /// An edge
    None,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Numbering {
    /// Every number from 0 is a vertex, even one with no edge
    #[value(name = "from-0")]
    From0,
    /// Every number from 1 is a vertex, even one with no edge
    #[value(name = "from-1")]
    From1,
    /// Any text names a vertex
    Names,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Repeats {
    /// Add the weights up
    Sum,
    /// Count it once. The weights must agree
    Once,
}

fn parse_columns(text: &str) -> Result<Box<[String]>> {
    let columns: Box<[String]> = text.split(',').map(|column| column.trim().into()).collect();
    ensure!(matches!(columns.len(), 2 | 3), "it takes two or three columns, such as 1,2,4");
    Ok(columns)
}
