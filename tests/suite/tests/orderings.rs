//! Every memory ordering of the device code has a name, and a `loom` model that needs it.
//!
//! A model lists the orderings that it needs, and its own test shows that it fails without each of
//! them. These tests read the source, to show that no ordering is missing from those lists.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

/// The comment that names the ordering of a line of inline PTX.
const LABEL: &str = "// order: ";

fn rust_files(path: &Path) -> Vec<PathBuf> {
    match fs::read_dir(path) {
        Ok(entries) => entries.flat_map(|entry| rust_files(&entry.unwrap().path())).collect(),
        Err(_) if path.extension().is_some_and(|it| it == "rs") => vec![path.into()],
        Err(_) => Vec::new(),
    }
}

/// The source of the code that runs on a GPU, and the source of the models, without comment lines.
fn code_and_models() -> (String, String) {
    let checkout = Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(2).unwrap();
    let (mut code, mut models) = (String::new(), String::new());
    for file in ["core", "device/src"].iter().flat_map(|it| rust_files(&checkout.join(it))) {
        let is_model = file.parent().is_some_and(|folder| folder.ends_with("models"));
        let source = if is_model { &mut models } else { &mut code };
        let text = fs::read_to_string(file).unwrap();
        source.extend(text.split_inclusive('\n').filter(|line| !line.trim().starts_with("//")));
    }
    (code, models)
}

/// Each piece of `source` that lies between `start` and the next `end`.
fn between<'a>(source: &'a str, start: &str, end: &str) -> Vec<&'a str> {
    source.split(start).skip(1).filter_map(|rest| Some(rest.split_once(end)?.0)).collect()
}

/// The names in the calls of the macros that order memory, and in the labels of inline PTX.
fn named_orderings(code: &str) -> BTreeSet<&str> {
    let calls = ["fence!(", "acquire!("].into_iter().flat_map(|call| between(code, call, "\")"));
    let names = calls.filter_map(|arguments| Some(arguments.rsplit_once('"')?.1));
    // In a macro's definition, the name is an argument and the label is empty.
    names.chain(between(code, LABEL, "\"")).filter(|name| !name.is_empty()).collect()
}

/// The names that the models pass to `check`, directly or in a variable `needs`.
fn needed_orderings(models: &str) -> BTreeSet<&str> {
    let lists = [between(models, " check(", "||"), between(models, "let needs =", ";")].concat();
    lists.into_iter().flat_map(|list| list.split('"').skip(1).step_by(2)).collect()
}

#[test]
fn every_named_ordering_is_needed_by_a_model() {
    let (code, models) = code_and_models();
    let (named, needed) = (named_orderings(&code), needed_orderings(&models));
    assert!(!named.is_empty(), "the source has no ordering that this test recognizes");
    let unneeded: Vec<_> = named.difference(&needed).collect();
    assert!(unneeded.is_empty(), "no `loom` model needs {unneeded:?}: add one, or remove them");
    let unknown: Vec<_> = needed.difference(&named).collect();
    assert!(unknown.is_empty(), "models need {unknown:?}, which this test finds nowhere else");
}

#[test]
fn every_ordering_in_inline_ptx_is_named() {
    let (code, _) = code_and_models();
    let words = ["fence.", "membar.", ".acquire.", ".release.", ".acq_rel."];
    let orders = |line: &&str| line.contains('"') && words.iter().any(|word| line.contains(word));
    let lines: Vec<_> = code.lines().filter(orders).collect();
    assert!(!lines.is_empty(), "the source has no inline PTX that this test recognizes");
    let unnamed: Vec<_> = lines.iter().filter(|line| !line.contains(LABEL)).collect();
    assert!(unnamed.is_empty(), "end each of these with `{LABEL}NAME`: {unnamed:#?}");
}
