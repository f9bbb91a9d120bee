//! The manifest of the generated crate, which pins it to what the outer build resolved.

use cargo_metadata::{DependencyKind, Package};
use toml::{Table, Value};

use crate::{Checks, Error, Graph};

/// These and the generated crate are built without debug assertions, which would check
/// every pointer access of the worker step.
const UNCHECKED: [&str; 2] = ["warpring-core", "warpring-device"];

fn table<const N: usize>(entries: [(&str, Value); N]) -> Table {
    (entries.into_iter().map(|(key, value)| (key.into(), value))).collect()
}

pub(crate) fn manifest(
    name: &str,
    graph: &Graph,
    actors: &Package,
    checks: Checks,
) -> Result<String, Error> {
    let device = graph.device()?;
    let packages = graph.closure([actors, device]);

    let mut dependency = location(actors)?;
    dependency.insert("default-features".into(), false.into());
    dependency.insert("features".into(), device_features(graph, actors).into());

    let checked = (packages.iter())
        .filter(|package| checks.debug_assertions && !UNCHECKED.contains(&package.name.as_str()))
        .map(|package| {
            let setting = table([("debug-assertions", true.into())]);
            (format!("{}@{}", package.name, package.version), setting.into())
        });
    // With fat LTO a static library is one LLVM module, so no PTX linker is needed.
    let profile = table([
        ("lto", "fat".into()),
        ("codegen-units", 1.into()),
        ("panic", "abort".into()),
        ("overflow-checks", checks.overflow.into()),
        ("package", checked.collect::<Table>().into()),
    ]);

    let package = table([("name", name.into()), ("edition", "2024".into())]);
    let library = table([("path", "lib.rs".into()), ("crate-type", vec!["staticlib"].into())]);
    let dependencies =
        table([("actors", dependency.into()), ("warpring-device", location(device)?.into())]);
    let manifest = table([
        ("package", package.into()),
        ("lib", library.into()),
        ("dependencies", dependencies.into()),
        ("patch", patches(graph, &packages)?.into()),
        ("profile", table([("device", optimized(profile).into())]).into()),
        ("workspace", Table::new().into()),
    ]);
    Ok(manifest.to_string())
}

/// Fixes the settings that the profile would otherwise inherit from the user's release profile.
fn optimized(mut profile: Table) -> Table {
    profile.extend(table([
        ("inherits", "release".into()),
        ("opt-level", 3.into()),
        ("debug", false.into()),
        ("debug-assertions", false.into()),
        ("incremental", false.into()),
    ]));
    profile
}

/// The features that the outer build turned on, without `std` and those that imply it.
fn device_features(graph: &Graph, package: &Package) -> Vec<String> {
    fn needs_std(package: &Package, feature: &str, depth: usize) -> bool {
        let mut implied = package.features.get(feature).into_iter().flatten();
        feature == "std" || depth > 0 && implied.any(|next| needs_std(package, next, depth - 1))
    }
    (graph.node(package).into_iter().flat_map(|node| &node.features))
        .filter(|feature| !needs_std(package, feature, package.features.len()))
        .map(ToString::to_string)
        .collect()
}

/// An entry for `[dependencies]` that selects exactly this package.
fn location(package: &Package) -> Result<Table, Error> {
    let mut entry = table([("package", package.name.as_str().into())]);
    let version = ("version", format!("={}", package.version).into());
    entry.extend(match &package.source {
        None => {
            let folder = package.manifest_path.parent().unwrap_or(&package.manifest_path);
            table([("path", folder.as_str().into())])
        }
        Some(source) if source.is_crates_io() => table([version]),
        Some(source) => match source.repr.split_once('+') {
            Some(("git", url)) => git_location(url),
            Some(("registry" | "sparse", _)) => {
                table([version, ("registry-index", source_url(&source.repr).into())])
            }
            _ => return Err(Error::Source(package.name.to_string())),
        },
    });
    Ok(entry)
}

/// From `URL?branch=NAME#COMMIT`. The commit comes from the lock file.
fn git_location(url: &str) -> Table {
    let url = url.split('#').next().unwrap_or(url);
    let (repository, query) = url.split_once('?').unwrap_or((url, ""));
    let mut entry = table([("git", repository.into())]);
    for (kind, name) in form_urlencoded::parse(query.as_bytes()) {
        entry.insert(kind.into(), name.as_ref().into());
    }
    entry
}

/// A source as `[patch]` and `registry-index` spell it.
fn source_url(source: &str) -> &str {
    let url = source.split(['?', '#']).next().unwrap_or(source);
    (url.strip_prefix("git+").or(url.strip_prefix("registry+"))).unwrap_or(url)
}

/// A patch for each dependency that was resolved to another source than it declares. That finds
/// the patches of the workspace and of cargo's configuration alike.
fn patches(graph: &Graph, packages: &[&Package]) -> Result<Table, Error> {
    let mut patches = Table::new();
    for package in packages {
        for declared in &package.dependencies {
            let Some(source) = &declared.source else {
                continue;
            };
            let url = source_url(&source.repr);
            let found = graph.needs(package).find(|found| {
                declared.kind != DependencyKind::Development
                    && found.name == declared.name
                    && (source.repr.starts_with("git+") || declared.req.matches(&found.version))
                    && found.source.as_ref().map(|own| source_url(&own.repr)) != Some(url)
            });
            if let Some(found) = found
                && let Value::Table(entries) = patches.entry(url).or_insert(Table::new().into())
            {
                let key = format!("{}-{}", found.name, found.version).replace(['.', '+'], "_");
                entries.insert(key, location(found)?.into());
            }
        }
    }
    Ok(patches)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_git_source_keeps_its_reference_and_drops_its_commit() {
        assert_eq!(
            git_location("https://example.com/a.git?branch=fix%2Fring#0123abc"),
            table([("git", "https://example.com/a.git".into()), ("branch", "fix/ring".into())]),
        );
        assert_eq!(git_location("file:///a#0123abc"), table([("git", "file:///a".into())]));
    }
}
