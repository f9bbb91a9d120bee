//! What a build script leaves in `OUT_DIR/warpring`: each program's PTX, and the list of them that
//! `include_program!` picks from.

use std::path::Path;

use cargo_metadata::Package;
use warpring_ptx::{Initial, Item, Number};

use crate::Error;
use crate::script::write;

/// The programs that this run of the build script has compiled.
pub(crate) struct Output(Vec<Compiled>);

struct Compiled {
    /// The name of its PTX file, with no extension.
    stem: String,
    /// As much of `raw::Program::ID` as tells it from all others.
    id: String,
    /// The device's layout fingerprints.
    layouts: Vec<u64>,
}

impl Output {
    pub const EMPTY: Self = Self(Vec::new());

    /// A file name for the next program: `Bank`, or else `Bank-2` and so on.
    pub fn unused_stem(&self, name: &str) -> String {
        // Some file systems ignore case.
        let is_taken =
            |stem: &str| self.0.iter().any(|it| it.stem.to_lowercase() == stem.to_lowercase());
        let (mut stem, mut number) = (name.to_owned(), 1);
        while is_taken(&stem) {
            number += 1;
            stem = format!("{name}-{number}");
        }
        stem
    }

    /// Adds a program. `packages` are all that the application depends on.
    pub fn add(
        &mut self,
        folder: &Path,
        stem: &str,
        ptx: &str,
        packages: &[Package],
    ) -> Result<(), Error> {
        let (id, layouts) = exports(ptx).ok_or(Error::NoExports)?;
        let packages = packages.iter().map(|it| format!("{} {}", it.name, it.version));
        self.0.push(Compiled { stem: stem.into(), id: shortened(&id, packages), layouts });
        write(folder.join(format!("{stem}.ptx")), ptx)?;
        write(folder.join("programs.rs"), self.list())
    }

    /// A Rust expression with each program's id, PTX and layouts.
    fn list(&self) -> String {
        let rows = self.0.iter().map(|Compiled { id, stem, layouts, .. }| {
            format!("({id:?}, include_str!(\"{stem}.ptx\"), &{layouts:?}),\n")
        });
        format!("&[\n{}]\n", rows.collect::<String>())
    }
}

/// Leaves out an id's last line, the package's folder, unless one version of the package comes from
/// two sources. The outer build may have another folder, if its command line replaces a source.
fn shortened(id: &str, packages: impl Iterator<Item = String>) -> String {
    let namesakes = packages.filter(|package| id.lines().next() == Some(package)).count();
    if namesakes > 1 { id.into() } else { id.split_inclusive('\n').take(2).collect() }
}

/// The id and the layouts that `warpring_device::entry!` exports.
fn exports(ptx: &str) -> Option<(String, Vec<u64>)> {
    let module = warpring_ptx::parse(ptx).ok()?;
    let bytes = |name: &str| {
        let array = module.items.iter().find_map(|item| match item {
            Item::Variable(variable) if variable.name == name && variable.ty == "b8" => {
                Some(variable)
            }
            _ => None,
        })?;
        let byte = |element: &Initial| match *element {
            Initial::Number(Number::Integer(value)) => u8::try_from(value).ok(),
            _ => None,
        };
        let mut bytes = array.initializer.iter().map(byte).collect::<Option<Vec<_>>>()?;
        // Trailing zeros are left out.
        bytes.resize(array.length.try_into().ok()?, 0);
        Some(bytes)
    };
    let layouts = bytes("WARPRING_LAYOUT")?;
    let layouts = layouts.as_chunks().0.iter().copied().map(u64::from_le_bytes).collect();
    Some((String::from_utf8(bytes("WARPRING_PROGRAM")?).ok()?, layouts))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn trailing_zeros_are_restored() {
        let ptx = ".visible .global .b8 WARPRING_LAYOUT[16] = {1, 0, 0, 0, 0, 0, 0, 128, 2, 1};
                   .visible .global .b8 WARPRING_PROGRAM[2] = {104, 105};";
        assert_eq!(exports(ptx), Some(("hi".into(), vec![1 << 63 | 1, 258])));
        assert_eq!(exports(&ptx.replace("128", "x")), None);
    }

    #[test]
    fn programs_of_one_name_get_files_of_their_own() {
        let mut output = Output::EMPTY;
        for (name, expected) in [("Bank", "Bank"), ("Bank", "Bank-2"), ("BANK", "BANK-3")] {
            assert_eq!(output.unused_stem(name), expected);
            output.0.push(Compiled { stem: expected.into(), id: String::new(), layouts: vec![] });
        }
    }

    #[test]
    fn the_folder_counts_only_where_two_packages_have_one_name_and_version() {
        let id = "bank 1.0.0\nbank::Bank\n/old\n";
        let among = |packages: [&str; 2]| shortened(id, packages.map(String::from).into_iter());
        assert_eq!(among(["bank 1.0.0", "bank 2.0.0"]), "bank 1.0.0\nbank::Bank\n");
        assert_eq!(among(["bank 1.0.0", "bank 1.0.0"]), id);
    }
}
