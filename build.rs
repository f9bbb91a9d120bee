//! Compiles the bundled actors to PTX, under the feature `ptx` or `cuda`, and lists the simulator's
//! source for `warpring sim`.

use std::path::{Path, PathBuf};
use std::{env, fs, io};

fn main() -> io::Result<()> {
    warpring_build::compile("warpring_actors::Messaging");
    warpring_build::compile("warpring_actors::Benchmarks");
    warpring_build::compile("warpring_actors::Tills");
    warpring_build::compile("warpring_actors::Conformance");
    warpring_build::compile("warpring_actors::InRounds");
    list_simulator()
}

/// The crates that `warpring sim` compiles: a name, its source in a checkout, and a link to that.
/// `cargo package` leaves the source out, as another package's, but it follows the link.
const SIMULATOR: [(&str, [&str; 2]); 2] =
    [("ptx", ["device/ptx/src", "src/sim/parser"]), ("sim", ["device/sim/src", "src/sim/source"])];

fn list_simulator() -> io::Result<()> {
    let mut list = String::new();
    for (name, folders) in SIMULATOR {
        let root = (folders.map(Path::new).into_iter().find(|root| root.is_dir()))
            .ok_or(io::ErrorKind::NotFound)?;
        println!("cargo::rerun-if-changed={}", root.display());
        let mut files = Vec::new();
        collect(root, &mut files)?;
        files.sort();
        for file in files {
            let path = Path::new(name).join(file.strip_prefix(root).map_err(io::Error::other)?);
            list += &format!("({path:?}, {:?}),\n", fs::read_to_string(&file)?);
        }
    }
    let out = PathBuf::from(env::var_os("OUT_DIR").ok_or(io::ErrorKind::NotFound)?);
    fs::write(out.join("simulator.rs"), format!("&[{list}]"))
}

fn collect(folder: &Path, files: &mut Vec<PathBuf>) -> io::Result<()> {
    for entry in fs::read_dir(folder)? {
        let path = entry?.path();
        if path.is_dir() {
            collect(&path, files)?;
        } else if path.extension().is_some_and(|extension| extension == "rs") {
            files.push(path);
        }
    }
    Ok(())
}
