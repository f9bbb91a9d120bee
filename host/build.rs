//! Tells the build scripts of dependent packages whether to compile device code.

fn main() {
    let has_ptx = std::env::var_os("CARGO_FEATURE_PTX").is_some();
    println!("cargo::metadata=ptx={}", if has_ptx { "on" } else { "off" });
    println!("cargo::rerun-if-changed=build.rs");
}
