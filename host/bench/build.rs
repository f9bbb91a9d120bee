//! Names the compiler, for the fingerprints of each row.

use std::env;
use std::process::Command;

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    let [rustc, target, level] =
        ["RUSTC", "TARGET", "OPT_LEVEL"].map(|name| env::var(name).unwrap_or_default());
    let version = Command::new(rustc).arg("--version").output();
    let version = version.map(|output| output.stdout).unwrap_or_default();
    let version = String::from_utf8_lossy(&version);
    println!("cargo::rustc-env=WARPRING_COMPILER={}, {target}, opt-level {level}", version.trim());
}
