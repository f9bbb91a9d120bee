//! Imports point one way: each module of the crate uses only those that `lib.rs` declares before it.

use std::fs;
use std::path::{Path, PathBuf};

/// This module is written against the public API, so it may use the names that `lib.rs` exports.
const LAST: &str = "compat";

/// The first segment of each path in `code` that starts at the crate's root. `depth` is the number of
/// `super`s that lead there. A macro's `$crate` is expanded in other crates, and does not count.
fn roots(code: &str, depth: usize) -> Vec<String> {
    let lines = code.lines().map(|line| line.split("//").next().unwrap_or_default());
    let code = lines.collect::<Vec<_>>().join("\n").replace("$crate::", "");
    let code = code.replace(&"super::".repeat(depth), "crate::");
    let first_segment = |path: &str| {
        path.trim_start()
            .split(|c: char| !c.is_alphanumeric() && !"_*".contains(c))
            .next()
            .map(String::from)
    };
    let mut roots = Vec::new();
    for path in code.split("crate::").skip(1) {
        roots.extend(branches(path).into_iter().filter_map(first_segment));
    }
    roots.retain(|root| !root.is_empty());
    roots
}

/// What follows each top-level comma if `path` starts with a group in braces, and else `path` itself.
fn branches(path: &str) -> Vec<&str> {
    let Some(group) = path.strip_prefix('{') else {
        return vec![path];
    };
    let (mut branches, mut depth) = (vec![group], 0);
    for (at, character) in group.char_indices() {
        match character {
            '{' => depth += 1,
            '}' if depth == 0 => break,
            '}' => depth -= 1,
            ',' if depth == 0 => branches.push(&group[at + 1..]),
            _ => {}
        }
    }
    branches
}

/// What a file of `module` uses and may not. `order` has every module.
fn forbidden(order: &[&str], module: &str, code: &str, depth: usize) -> Vec<String> {
    let position = |name: &str| order.iter().position(|other| *other == name);
    let own = position(module).unwrap_or_else(|| panic!("`lib.rs` does not declare `{module}`"));
    let mut used = roots(code, depth);
    used.retain(|name| position(name).map_or(module != LAST, |other| other > own));
    used
}

fn rust_files(path: PathBuf) -> Vec<PathBuf> {
    if path.is_dir() {
        fs::read_dir(path).unwrap().flat_map(|entry| rust_files(entry.unwrap().path())).collect()
    } else {
        Vec::from_iter(path.extension().is_some_and(|extension| extension == "rs").then_some(path))
    }
}

#[test]
fn each_module_imports_only_those_before_it() {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let lib = fs::read_to_string(source.join("lib.rs")).unwrap();
    let declarations = lib.lines().map(|line| line.trim_start_matches("pub "));
    let order = Vec::from_iter(
        declarations.filter_map(|line| line.strip_prefix("mod ")?.strip_suffix(';')),
    );
    assert_eq!(order.last(), Some(&LAST));

    let (mut problems, mut imports) = (Vec::new(), 0);
    for file in rust_files(source.clone()).into_iter().filter(|file| *file != source.join("lib.rs"))
    {
        let (name, code) = (
            file.strip_prefix(&source).unwrap().with_extension(""),
            fs::read_to_string(&file).unwrap(),
        );
        let module = name.iter().next().unwrap().to_str().unwrap();
        let depth = name.iter().filter(|part| *part != "mod").count();
        imports += roots(&code, depth).len();
        for used in forbidden(&order, module, &code, depth) {
            problems.push(format!("{} uses `crate::{used}`", file.display()));
        }
    }
    assert!(imports > 100, "only {imports} imports were found");
    assert!(problems.is_empty(), "{problems:#?}");
}

#[test]
fn a_wrong_import_is_found_in_any_form() {
    let order = ["util", "port", "engine", "compat"];
    for (module, code, expected) in [
        ("port", "use crate::util::Spin; use crate::port::Port; use super::Port;", &[][..]),
        ("port", "use crate::engine::Engine;", &["engine"]),
        ("port", "use crate::{\n    util::{a, b},\n    engine,\n};", &["engine"]),
        ("port", "fn f() { crate::engine::start() }", &["engine"]),
        ("port", "use super::super::engine::Engine;", &["engine"]),
        ("port", "use crate::Error; use crate::*;", &["Error", "*"]),
        ("port", "/// See [`crate::Error`].\n$crate::Program", &[]),
        ("compat", "use crate::{Error, engine};", &[]),
    ] {
        assert_eq!(forbidden(&order, module, code, 2), expected, "{code}");
    }
}
