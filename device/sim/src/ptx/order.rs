//! What an access or a fence promises under the PTX memory model.

use super::statement::Opcode;

/// The threads with which an operation can synchronize. A wider scope compares greater.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Scope {
    Block,
    Device,
    /// The device and the host.
    System,
}

/// The default is a weak access, which promises nothing.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Order {
    /// An operation that has a scope is called strong.
    pub scope: Option<Scope>,
    pub acquires: bool,
    pub releases: bool,
    /// `fence.sc`: all such fences have one order, in which each synchronizes with the next.
    pub sequential: bool,
}

impl Order {
    pub const fn relaxed(scope: Scope) -> Self {
        Self { scope: Some(scope), acquires: false, releases: false, sequential: false }
    }

    /// The order that a modifier such as `acq_rel` names.
    pub fn new(semantics: &str, scope: Scope) -> Self {
        Self {
            scope: Some(scope),
            acquires: matches!(semantics, "acquire" | "acq_rel" | "sc"),
            releases: matches!(semantics, "release" | "acq_rel" | "sc"),
            sequential: semantics == "sc",
        }
    }
}

impl Opcode<'_> {
    pub fn scope(&mut self) -> Option<Scope> {
        let device = if self.name == "membar" { "gl" } else { "gpu" };
        self.choose(&[("cta", Scope::Block), (device, Scope::Device), ("sys", Scope::System)])
    }

    /// Removes one of `names`, and returns it.
    pub fn semantics(&mut self, names: &[&'static str]) -> Option<&'static str> {
        self.take(|text| names.iter().copied().find(|&name| name == text))
    }
}
