//! The outer build's resolved dependencies.

use std::collections::BTreeSet;
use std::env;
use std::path::PathBuf;

use cargo_metadata::{CargoOpt, DependencyKind, Metadata, MetadataCommand, Node, Package};

use crate::Error;
use crate::script::variable;

pub(crate) struct Graph {
    pub metadata: Metadata,
    /// The folder of the package whose build script is running.
    pub package_folder: PathBuf,
}

impl Graph {
    pub fn load() -> Result<Self, Error> {
        let package_folder = PathBuf::from(variable("CARGO_MANIFEST_DIR")?);
        let features = env::var("CARGO_CFG_FEATURE").unwrap_or_default();
        let features = features.split(',').filter(|name| !name.is_empty());
        let host = variable("HOST")?.to_string_lossy().into_owned();

        let mut command = MetadataCommand::new();
        command
            .current_dir(&package_folder)
            .manifest_path(package_folder.join("Cargo.toml"))
            .features(CargoOpt::NoDefaultFeatures)
            .features(CargoOpt::SomeFeatures(features.map(Into::into).collect()));
        // The outer build has fetched all that it needs, but `metadata` also wants dev-dependencies.
        let platform = vec!["--filter-platform".to_owned(), host];
        let offline = [platform.clone(), vec!["--offline".into()]].concat();
        let metadata = (command.other_options(offline).exec())
            .or_else(|_| command.other_options(platform).exec())?;
        Ok(Self { metadata, package_folder })
    }

    pub fn node(&self, package: &Package) -> Option<&Node> {
        let resolve = self.metadata.resolve.as_ref()?;
        resolve.nodes.iter().find(|node| node.id == package.id)
    }

    /// The packages that `package` depends on in the given way, by the names that its code uses.
    fn dependencies<'a>(
        &'a self,
        package: &Package,
        wanted: impl Fn(DependencyKind) -> bool + 'a,
    ) -> impl Iterator<Item = (&'a str, &'a Package)> {
        let edges = self.node(package).into_iter().flat_map(|node| &node.deps);
        edges
            .filter(move |edge| edge.dep_kinds.iter().any(|info| wanted(info.kind)))
            .map(|edge| (edge.name.as_str(), &self.metadata[&edge.pkg]))
    }

    pub fn direct_dependency(&self, name: &str) -> Result<&Package, Error> {
        (self.metadata.root_package().into_iter())
            .flat_map(|root| self.dependencies(root, |kind| kind == DependencyKind::Normal))
            .find_map(|(edge, package)| (edge == name.replace('-', "_")).then_some(package))
            .ok_or_else(|| Error::NotADependency(name.into()))
    }

    /// The `warpring-device` that this very `warpring-build` depends on.
    pub fn device(&self) -> Result<&Package, Error> {
        let built = |kind| kind == DependencyKind::Build;
        (self.closure(
            self.metadata
                .root_package()
                .into_iter()
                .flat_map(|root| self.dependencies(root, built).map(|(_, package)| package)),
        ))
        .into_iter()
        .find(|package| {
            package.name == "warpring-device"
                && package.version.to_string() == env!("CARGO_PKG_VERSION")
        })
        .ok_or_else(|| Error::NotADependency("warpring-build".into()))
    }

    /// What must be built for `package`: its dependencies, but not those of its tests.
    pub fn needs<'a>(&'a self, package: &Package) -> impl Iterator<Item = &'a Package> {
        (self.dependencies(package, |kind| kind != DependencyKind::Development))
            .map(|(_, package)| package)
    }

    /// `roots` and all that they need.
    pub fn closure<'a>(&'a self, roots: impl IntoIterator<Item = &'a Package>) -> Vec<&'a Package> {
        let mut pending: Vec<_> = roots.into_iter().collect();
        let mut found = BTreeSet::new();
        while let Some(package) = pending.pop() {
            if found.insert(&package.id) {
                pending.extend(self.needs(package));
            }
        }
        found.into_iter().map(|id| &self.metadata[id]).collect()
    }
}
