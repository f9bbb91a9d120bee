//! What the audit tells an actor's author.

use std::collections::BTreeMap;
use std::fmt;

use super::graph::CallGraph;
use crate::program::Instruction;

/// One fault in one function. Its text says where it is and what to change.
#[derive(Debug)]
pub(crate) struct Finding {
    pub(super) kind: Kind,
    line: u32,
    /// The function at fault, then its callers out to a kernel entry.
    functions: Vec<String>,
    fault: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Kind {
    Unreadable,
    UnorderedAtomic,
    NarrowAtomic,
    StackAtomic,
    Unresolved,
    EntryCall,
    Trap,
    Recursion,
    IndirectRecursion,
    FloatRemainder,
    InexactFloat,
}

impl Kind {
    fn advice(self) -> &'static str {
        match self {
            Self::Unreadable => {
                "The audit cannot follow this PTX, so it cannot vouch for it. Check any inline \
                 assembly here. If there is none, report this to Warpring with your `rustc -V`."
            }
            Self::UnorderedAtomic => {
                "The compiler drops the ordering of `fetch_add`, `swap` and their like on the GPU. \
                 Keep the value in the actor's state, use a `compare_exchange` loop, or write the \
                 operation in inline PTX, such as `atom.acq_rel.gpu.add.u32`."
            }
            Self::NarrowAtomic => {
                "It updates the whole 32-bit word, and a race between accesses of different sizes \
                 is undefined on the GPU. Use `AtomicU32` or `AtomicU64`."
            }
            Self::StackAtomic => {
                "Atomics are undefined on a GPU thread's stack, which no other thread can see. Use \
                 a plain variable or a `Cell`."
            }
            Self::Unresolved => {
                "Device code is linked with no C library or other native code. Define the symbol \
                 in Rust, or use a `no_std` crate such as `libm` in its place."
            }
            Self::EntryCall => {
                "Only the host can start a kernel entry. Move the shared code to an ordinary \
                 function and call that."
            }
            Self::Trap => {
                "A trap breaks the CUDA context until the process ends. Replace the abort or \
                 inline `trap` with `panic!`, which ends only one thread."
            }
            Self::Recursion => {
                "A GPU thread's stack is small, and overflowing it breaks the CUDA context until \
                 the process ends. Use a loop, with a fixed-size stack if you need one. The \
                 `sort_unstable` and `select_nth_unstable` methods of slices recurse too: use an \
                 insertion sort or a heap."
            }
            Self::IndirectRecursion => {
                "A call through a function pointer or `dyn` object fits the signature of a \
                 function that leads back here, and a stack overflow breaks the CUDA context until \
                 the process ends. Use generics or an enum in its place. Nested formatting, such \
                 as a derived `Debug`, makes these calls too: format on the host."
            }
            Self::FloatRemainder => {
                "That gives wrong results for large quotients. Use `libm::fmod`, or `libm::fmodf` \
                 for `f32`."
            }
            Self::InexactFloat => {
                "Its result can differ from the CPU's. Use Rust's operators and `libm` in place of \
                 fast-math intrinsics. In inline PTX, use `.rn` and leave out `.approx`, `.full` \
                 and `.ftz`."
            }
        }
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "PTX line {}", self.line)?;
        let mut functions = self.functions.iter();
        if let Some(function) = functions.next() {
            write!(f, ", in `{function}`")?;
        }
        write!(f, ": {}. {}", self.fault, self.kind.advice())?;
        functions.try_for_each(|caller| write!(f, "\n    called from `{caller}`"))
    }
}

impl From<warpring_ptx::Error> for Finding {
    fn from(error: warpring_ptx::Error) -> Self {
        Self {
            kind: Kind::Unreadable,
            line: error.line,
            functions: Vec::new(),
            fault: error.message,
        }
    }
}

/// Collects the first finding of each kind in each function.
pub(super) struct Report<'a> {
    graph: &'a CallGraph<'a>,
    findings: BTreeMap<(usize, Kind), Finding>,
}

impl<'a> Report<'a> {
    pub fn new(graph: &'a CallGraph<'a>) -> Self {
        Self { graph, findings: BTreeMap::new() }
    }

    pub fn add(&mut self, function: usize, at: &Instruction, kind: Kind, fault: impl Into<String>) {
        let graph = self.graph;
        self.findings.entry((function, kind)).or_insert_with(|| Finding {
            kind,
            line: at.line,
            functions: std::iter::successors(Some(function), |id| graph.nodes.get(id)?.caller)
                .map(|id| demangle(graph.function(id).name))
                .collect(),
            fault: fault.into(),
        });
    }

    pub fn finish(self) -> Vec<Finding> {
        let mut findings: Vec<_> = self.findings.into_values().collect();
        findings.sort_by_key(|finding| finding.line);
        findings
    }
}

pub(super) fn demangle(symbol: &str) -> String {
    // A PTX name cannot hold a dot, so LLVM writes each as `_$_`.
    format!("{:#}", rustc_demangle::demangle(&symbol.replace("_$_", ".")))
}

#[cfg(test)]
mod tests {
    use super::super::findings;
    use super::super::kinds;
    use super::*;
    use crate::fixtures::{entry, func};

    #[test]
    fn the_text_gives_line_function_fault_advice_and_callers() {
        let name = "_RNvCs1Ql6dDj6v1s_5plane4turn";
        let ptx = func(name, "/* two\nlines */\ntrap;") + &entry(&format!("call.uni {name}, ();"));
        let line = 1 + ptx.lines().position(|line| line == "trap;").unwrap();
        assert_eq!(
            findings(&ptx)[0].to_string(),
            format!(
                "PTX line {line}, in `plane::turn`: a `trap` can be reached. {}\n    called from `main`",
                Kind::Trap.advice()
            )
        );
    }

    #[test]
    fn each_function_reports_each_kind_once() {
        let twice = "add.f32 %r1, %r2, %r3;\nmul.f32 %r4, %r1, %r1;\n@%p1 trap;\n@%p2 trap;";
        let ptx = entry(&format!("{twice} call.uni f, ();")) + &func("f", twice);
        assert_eq!(kinds(&ptx), [Kind::InexactFloat, Kind::Trap].repeat(2));
    }

    #[test]
    fn escaped_dots_are_restored_before_demangling() {
        let symbol = "_ZN21_$LT$plane_$__$_Track$GT$4turn17h0123456789abcdefE";
        assert_eq!(demangle(symbol), "<plane::Track>::turn");
    }
}
