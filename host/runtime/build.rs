//! Lets the CUDA back end link where there is no CUDA library.

use std::path::PathBuf;
use std::process::Command;
use std::{env, fs, io};

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=build.rs");
    let is_set = |name| env::var_os(name).is_some();

    // `cust` asks the linker for libcuda, but this crate defines every symbol that it uses, so an
    // empty archive does. That must not hide a real library, which other CUDA code may need.
    if is_set("CARGO_FEATURE_CUDA") && is_set("CARGO_CFG_UNIX") && !has_libcuda() {
        let out = PathBuf::from(env::var_os("OUT_DIR").ok_or(io::ErrorKind::NotFound)?);
        fs::write(out.join("libcuda.a"), "!<arch>\n")?;
        println!("cargo::rustc-link-search=native={}", out.display());
    }
    Ok(())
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
