//! Pieces of PTX for the tests.

/// Calls `%rd1` with the signature of a [`func`].
pub(crate) const INDIRECT_CALL: &str =
    "{ prototype_0 : .callprototype ()_ (); call %rd1, (), prototype_0; }";

/// A kernel entry called `main`.
pub(crate) fn entry(body: &str) -> String {
    format!(".visible .entry main(\n.param .u64 main_param_0\n)\n{{\n{body}\n}}\n")
}

/// A function with no parameters or results.
pub(crate) fn func(name: &str, body: &str) -> String {
    format!(".func {name}()\n{{\n{body}\n}}\n")
}
