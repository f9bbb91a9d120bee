//! Prints the public items in a file of rustdoc's JSON, one a line. Auto traits count, since losing
//! `Send` breaks users.

use std::error::Error;

/// What rustdoc lists and users cannot name: unstable traits, hidden types, and the private modules
/// that share a name with a macro of the prelude.
const NOISE: &[&str] = &[
    "core::marker::Freeze",
    "core::marker::StructuralPartialEq",
    "core::marker::UnsafeUnpin",
    " for warpring_core::raw::",
    "pub mod warpring_core::prelude::",
    "warpring_core::prelude::actor::",
    "warpring_core::prelude::data::",
];

fn main() -> Result<(), Box<dyn Error>> {
    let json = std::env::args_os().nth(1).ok_or("usage: warpring-api FILE.json")?;
    let api = public_api::Builder::from_rustdoc_json(json).omit_blanket_impls(true).build()?;
    (api.items().map(ToString::to_string))
        .filter(|item| !NOISE.iter().any(|noise| item.contains(noise)))
        .for_each(|item| println!("{item}"));
    Ok(())
}
