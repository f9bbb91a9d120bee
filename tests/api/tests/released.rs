//! The public API may only grow: each line in `released/` must still be in today's snapshot.
//!
//! `released/` has the snapshots of version 0.1.0, and never changes. `scripts/api` checks that
//! today's snapshots are true.

use std::collections::HashSet;
use std::fs;
use std::path::Path;

/// Drops the private modules from each path in one of our crates. Rustdoc names some items by where
/// they are defined, which users cannot see.
fn without_private_modules(line: &str, public: &HashSet<&str>) -> String {
    let is_path = |letter: char| letter.is_alphanumeric() || "_:".contains(letter);
    let shorten = |word: &str| {
        let mut parts = word.split_inclusive("::").peekable();
        let Some(name) = parts.next_if(|name| name.starts_with("warpring")) else {
            return word.to_owned();
        };
        let mut path = name.to_owned();
        let is_module = |part: &&str| part.ends_with("::") && part.starts_with(char::is_lowercase);
        while let Some(module) = parts.next_if(is_module) {
            if public.contains(format!("{path}{module}").trim_end_matches(':')) {
                path += module;
            }
        }
        path + &parts.collect::<String>()
    };
    line.split_inclusive(|letter| !is_path(letter)).map(shorten).collect()
}

/// The lines of `released` that `today` lacks.
fn lost<'a>(released: &'a str, today: &str) -> Vec<&'a str> {
    let lines = released.lines().chain(today.lines());
    let public = lines.filter_map(|line| line.strip_prefix("pub mod ")).collect();
    let kept: HashSet<_> = today.lines().map(|it| without_private_modules(it, &public)).collect();
    // A type that becomes unwind safe has only gained a trait. `Send` and `Sync` can affect soundness.
    let promises = released.lines().filter(|it| !it.contains("!core::panic::unwind_safe::"));
    promises.filter(|it| !kept.contains(&without_private_modules(it, &public))).collect()
}

#[test]
fn every_released_item_is_still_there() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR"));
    let (mut released, mut today) = (String::new(), String::new());
    for entry in fs::read_dir(folder.join("released")).unwrap().map(Result::unwrap) {
        released += &fs::read_to_string(entry.path()).unwrap();
        today += &fs::read_to_string(folder.join(entry.file_name())).unwrap();
    }
    assert_eq!(released.lines().count(), 2029, "the released snapshots must never change");
    let lost = lost(&released, &today).join("\n");
    assert!(lost.is_empty(), "these released items are gone or have changed:\n{lost}");
}

const SAMPLE: &str = "\
pub mod warpring::ring
pub fn warpring::ring::bounded<T>(u32) -> warpring::ring::Producer<T>
impl core::marker::Send for warpring::Kernel<warpring_core::raw::echo::Echo>
";

#[test]
fn a_new_item_or_another_private_module_is_no_loss() {
    let moved = SAMPLE.replace("raw::echo", "raw::abi::echo").replace("::Prod", "::ends::Prod");
    assert_eq!(lost(SAMPLE, &(moved + "pub fn warpring::new()\n")), [""; 0]);
}

#[test]
fn a_removed_changed_or_publicly_moved_item_is_a_loss() {
    for (old, new) in [
        ("pub mod warpring::ring\n", ""),
        ("bounded", "with_capacity"),
        ("u32", "u64"),
        ("::ring::bounded", "::bounded"),
        ("pub fn warpring::ring::", "pub mod warpring::queue\npub fn warpring::queue::"),
        ("marker::Send", "other::Send"),
        ("impl core", "impl !core"),
        ("echo::Echo", "echo::Mirror"),
        ("warpring_core::", "warpring::"),
    ] {
        let today = SAMPLE.replace(old, new);
        assert_eq!(lost(SAMPLE, &today).len(), 1, "{today}");
    }
}
