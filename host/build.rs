//! Tells the build scripts of dependent packages whether to compile device code, and gives the
//! benchmark harness its fingerprint of the compiler.

use std::env;
use std::process::Command;

fn main() {
    let on = env::var_os("CARGO_FEATURE_PTX").is_some();
    println!("cargo::metadata=ptx={}", if on { "on" } else { "off" });
    println!("cargo::rerun-if-changed=build.rs");
    if env::var_os("CARGO_FEATURE_BENCH").is_some() {
        let [rustc, target, level] =
            ["RUSTC", "TARGET", "OPT_LEVEL"].map(|name| env::var(name).unwrap_or_default());
        let version = Command::new(rustc).arg("--version").output();
        let version = version.map(|output| output.stdout).unwrap_or_default();
        let version = String::from_utf8_lossy(&version);
        println!(
            "cargo::rustc-env=WARPRING_COMPILER={}, {target}, opt-level {level}",
            version.trim()
        );
    }
}
