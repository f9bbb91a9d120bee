//! Tells the build scripts of dependent packages whether to compile device code, lets the CUDA back
//! end link where there is no CUDA library, and gives the benchmark harness its fingerprint of the
//! compiler.

use std::path::PathBuf;
use std::process::Command;
use std::{env, fs, io};

fn main() -> io::Result<()> {
    let has = |feature| env::var_os(format!("CARGO_FEATURE_{feature}")).is_some();
    println!("cargo::metadata=ptx={}", if has("PTX") { "on" } else { "off" });
    println!("cargo::rerun-if-changed=build.rs");
    if has("BENCH") {
        describe_compiler();
    }

    // `cust` asks the linker for libcuda, but this crate defines every symbol that it uses, so an
    // empty archive does. That must not hide a real library, which other CUDA code may need.
    if has("CUDA") && env::var_os("CARGO_CFG_UNIX").is_some() && !has_libcuda() {
        let out = PathBuf::from(env::var_os("OUT_DIR").ok_or(io::ErrorKind::NotFound)?);
        fs::write(out.join("libcuda.a"), "!<arch>\n")?;
        println!("cargo::rustc-link-search=native={}", out.display());
    }
    Ok(())
}

fn describe_compiler() {
    let [rustc, target, level] =
        ["RUSTC", "TARGET", "OPT_LEVEL"].map(|name| env::var(name).unwrap_or_default());
    let version = Command::new(rustc).arg("--version").output();
    let version = version.map(|output| output.stdout).unwrap_or_default();
    let version = String::from_utf8_lossy(&version);
    println!("cargo::rustc-env=WARPRING_COMPILER={}, {target}, opt-level {level}", version.trim());
}

/// Whether the library is where `cust` or the linker will look.
fn has_libcuda() -> bool {
    println!("cargo::rerun-if-env-changed=CUDA_LIBRARY_PATH");
    let listed = env::var_os("CUDA_LIBRARY_PATH");
    let installed = (fs::read_dir("/usr/local").into_iter().flatten().flatten())
        .filter(|entry| {
            let name = entry.file_name();
            name == "cuda" || name.to_string_lossy().starts_with("cuda-")
        })
        .map(|entry| entry.path());
    let folders = ["lib64", "lib64/stubs", "targets/x86_64-linux/lib/stubs"];
    let in_toolkit = (listed.iter().flat_map(env::split_paths))
        .chain(installed)
        .chain(["/opt/cuda".into()])
        .any(|root| folders.iter().any(|folder| root.join(folder).join("libcuda.so").is_file()));

    // The C compiler prints a path if it finds the file, and else the bare name.
    let linker = env::var_os("RUSTC_LINKER").unwrap_or("cc".into());
    in_toolkit
        || (Command::new(linker).arg("-print-file-name=libcuda.so").output())
            .is_ok_and(|found| found.stdout.starts_with(b"/"))
}
