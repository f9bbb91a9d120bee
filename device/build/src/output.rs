//! What a build script leaves in `OUT_DIR/warpring`: each program's PTX, and the list of them that
//! `include_program!` picks from.

use std::collections::BTreeSet;
use std::path::Path;

use cargo_metadata::{Package, PackageId};
use warpring_ptx::{Initial, Item, Number};

use crate::Error;
use crate::script::write;

/// The programs that this run of the build script has compiled.
pub(crate) struct Output(Vec<Compiled>);

struct Compiled {
    /// As the build script gave it.
    path: String,
    /// The name of its PTX file, with no extension.
    stem: String,
    /// `raw::Program::ID`, which starts with a package's name and version.
    id: String,
    /// The packages of that name and version that the path could lead to.
    homes: BTreeSet<PackageId>,
    /// The device's layout fingerprints.
    layouts: Vec<u64>,
}

impl Output {
    pub const EMPTY: Self = Self(Vec::new());

    /// A file name for the next program: `Bank`, or else `Bank-2` and so on.
    pub fn vacant_stem(&self, name: &str) -> String {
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

    /// Adds the program at `path`, which was compiled from `packages`.
    pub fn add(
        &mut self,
        folder: &Path,
        path: &str,
        stem: &str,
        ptx: &str,
        packages: &[&Package],
    ) -> Result<(), Error> {
        let (id, layouts) = exports(ptx).ok_or(Error::NoExports)?;
        let homes = (packages.iter())
            .filter(|package| id.starts_with(&format!("{} {} ", package.name, package.version)))
            .map(|package| package.id.clone())
            .collect();
        self.record(Compiled { path: path.into(), stem: stem.into(), id, homes, layouts })?;
        write(folder.join(format!("{stem}.ptx")), ptx)?;
        write(folder.join("programs.rs"), self.list())
    }

    /// One type may be compiled under two paths. But two types may not share an id, as they do when
    /// one version of a package comes from two sources.
    fn record(&mut self, new: Compiled) -> Result<(), Error> {
        let twin = self.0.iter().find(|old| old.id == new.id && old.path != new.path);
        if let Some(old) = twin.filter(|old| old.homes.union(&new.homes).count() > 1) {
            return Err(Error::SameId { paths: [old.path.clone(), new.path], id: new.id });
        }
        self.0.push(new);
        Ok(())
    }

    /// A Rust expression with each program's id, PTX and layouts.
    fn list(&self) -> String {
        let rows = self.0.iter().map(|Compiled { id, stem, layouts, .. }| {
            format!("({id:?}, include_str!(\"{stem}.ptx\"), &{layouts:?}),\n")
        });
        format!("&[\n{}]\n", rows.collect::<String>())
    }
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

    fn compiled(path: &str, stem: &str, id: &str, home: &str) -> Compiled {
        let homes = [PackageId { repr: home.into() }].into();
        Compiled { path: path.into(), stem: stem.into(), id: id.into(), homes, layouts: vec![1] }
    }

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
            assert_eq!(output.vacant_stem(name), expected);
            output.record(compiled(expected, expected, expected, "home")).unwrap();
        }
    }

    #[test]
    fn only_two_paths_to_one_type_may_share_an_id() {
        let mut output = Output::EMPTY;
        output.record(compiled("old::Bank", "a", "bank 1.0.0 bank::Bank", "git")).unwrap();
        output.record(compiled("old::Alias", "b", "bank 1.0.0 bank::Bank", "git")).unwrap();
        let other = output.record(compiled("new::Bank", "c", "bank 1.0.0 bank::Bank", "path"));
        assert!(other.unwrap_err().to_string().contains("`old::Bank` and `new::Bank`"));
    }
}
