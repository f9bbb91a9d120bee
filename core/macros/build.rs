//! Says what to do where the build script of `cust` would only panic that it finds no CUDA.
//!
//! The check belongs to `warpring`, and runs here for the sake of order: cargo stops at the first
//! failure, and starts with the build scripts that the most crates wait for.

use std::env;
use std::path::PathBuf;

const ADVICE: &str = "\
the feature `cuda` uses the crate `cust`, which builds only if it finds a `lib64` folder for CUDA.
Warpring needs nothing from that folder, since it loads the driver at run time. Do one of these:
- set CUDA_LIBRARY_PATH to any folder that has a `lib64` in it, even an empty one: on most systems, CUDA_LIBRARY_PATH=/usr
- install the CUDA toolkit in /usr/local/cuda
- use the feature `ptx`, which only compiles and checks the device code";

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    let is_set = |name| env::var_os(name).is_some();
    if !is_set("CARGO_FEATURE_CHECK_CUDA") || is_set("DOCS_RS") || cfg!(windows) {
        return;
    }
    println!("cargo::rerun-if-env-changed=CUDA_LIBRARY_PATH");
    let listed = env::var_os("CUDA_LIBRARY_PATH");
    let installed = (PathBuf::from("/usr/local").read_dir().into_iter().flatten().flatten())
        .filter(|entry| {
            let name = entry.file_name();
            name == "cuda" || name.to_string_lossy().starts_with("cuda-")
        })
        .map(|entry| entry.path());
    let mut roots =
        listed.iter().flat_map(env::split_paths).chain(installed).chain(["/opt/cuda".into()]);
    let suits = |root: PathBuf| {
        root.join("lib64").is_dir() || root.join("targets/x86_64-linux/include/cuda.h").is_file()
    };
    if !roots.any(suits) {
        ADVICE.lines().for_each(|line| println!("cargo::error={line}"));
    }
}
