//! Where a new project gets Warpring from.

use std::path::{Path, PathBuf};
use std::{env, fmt, fs};

use anyhow::{Result, bail};

const VERSION: &str = env!("CARGO_PKG_VERSION");
/// The crates that a project names, and their folders in a checkout.
const DIRECT: [(&str, &str); 3] =
    [("warpring", "host"), ("warpring-build", "device/build"), ("warpring-core", "core")];
const PYTHON: (&str, &str) = ("warpring-python", "host/python/bindings");
const INDIRECT: [&str; 6] = [
    "warpring-bench",
    "warpring-device",
    "warpring-macros",
    "warpring-partition",
    "warpring-ptx",
    "warpring-runtime",
];

#[derive(Debug, PartialEq)]
pub enum Source {
    Git {
        url: String,
        commit: Option<String>,
    },
    Checkout(PathBuf),
    /// A folder with the unpacked output of `cargo package`.
    Packages(PathBuf),
    Registry,
}

impl Source {
    pub fn of_this_command() -> Result<Self> {
        let record = env::current_exe().ok().and_then(|command| {
            fs::read_to_string(command.parent()?.with_file_name(".crates.toml")).ok()
        });
        match record.as_deref().and_then(Self::recorded) {
            Some(source) => Ok(source),
            None => Self::around(Path::new(env!("CARGO_MANIFEST_DIR"))),
        }
    }

    /// From the line that `cargo install` keeps: `"NAME VERSION (git+URL?branch=B#COMMIT)" = [...]`.
    fn recorded(record: &str) -> Option<Self> {
        let (_, rest) = record.split_once(&format!("\"{} {VERSION} (", env!("CARGO_PKG_NAME")))?;
        match rest.split_once(")\"")?.0.split_once('+')? {
            ("git", location) => {
                let (url, commit) = location.rsplit_once('#')?;
                let url = url.split('?').next()?.into();
                Some(Self::Git { url, commit: Some(commit.into()) })
            }
            ("registry" | "sparse", _) => Some(Self::Registry),
            _ => None,
        }
    }

    /// From what lies around the folder that this command was compiled in.
    fn around(home: &Path) -> Result<Self> {
        let is_package = |folder: PathBuf| folder.join("Cargo.toml").is_file();
        if is_package(home.join("host")) {
            Ok(Self::Checkout(home.into()))
        } else if home.join(".cargo-ok").exists() {
            Ok(Self::Registry)
        } else if let Some(parent) = home.parent()
            && is_package(unpacked(parent, "warpring"))
        {
            Ok(Self::Packages(parent.into()))
        } else {
            bail!(
                "this command was built in {}, where Warpring's source no longer is: \
                 name its repository with `--git URL`",
                home.display()
            )
        }
    }

    /// The lines under `[workspace.dependencies]`, and any table that must follow them.
    pub fn dependencies(&self, python: bool) -> String {
        let path = |folder: PathBuf| format!("{{ path = {} }}", quoted(&folder.to_string_lossy()));
        let entry = |folder| match self {
            Self::Git { url, commit: None } => format!("{{ git = {} }}", quoted(url)),
            Self::Git { url, commit: Some(commit) } => {
                format!("{{ git = {}, rev = {} }}", quoted(url), quoted(commit))
            }
            Self::Checkout(root) => path(root.join(folder)),
            Self::Packages(_) | Self::Registry => quoted(VERSION),
        };
        let direct = DIRECT.into_iter().chain(python.then_some(PYTHON));
        let mut text = String::from_iter(
            direct.clone().map(|(name, folder)| format!("{name} = {}\n", entry(folder))),
        );
        if let Self::Packages(root) = self {
            text += "\n[patch.crates-io]\n";
            for name in direct.map(|(name, _)| name).chain(INDIRECT) {
                text += &format!("{name} = {}\n", path(unpacked(root, name)));
            }
        }
        text
    }
}

fn unpacked(root: &Path, name: &str) -> PathBuf {
    root.join(format!("{name}-{VERSION}"))
}

/// TOML reads every escape that JSON writes.
fn quoted(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Git { url, .. } => f.write_str(url),
            Self::Checkout(root) | Self::Packages(root) => root.display().fmt(f),
            Self::Registry => f.write_str("the registry"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cargo_s_record_names_the_source() {
        let from = |source: &str| {
            Source::recorded(&format!(
                "[v1]\n\"other 1.0.0 (git+file:///other#00)\" = [\"other\"]\n\
                 \"warpring-cli {VERSION} ({source})\" = [\"warpring\"]\n"
            ))
        };
        let git = Source::Git { url: "file:///a%20(b)".into(), commit: Some("0abc".into()) };
        assert_eq!(from("git+file:///a%20(b)?branch=next#0abc"), Some(git));
        assert_eq!(from("registry+https://example.com/index"), Some(Source::Registry));
        assert_eq!(from("path+file:///a"), None);
    }

    #[test]
    fn a_source_that_is_gone_asks_for_a_url() {
        let home = tempfile::tempdir().unwrap();
        let error = Source::around(&home.path().join("gone")).unwrap_err();
        assert!(error.to_string().contains("--git URL"), "{error}");
    }
}
