//! Reports a team's use of a `static` that can change.
//!
//! Every lane of a team runs the handler, and the lanes must compute the same values to meet at the
//! same barriers. They could read different values from such a static, and each would write it.
//!
//! The kernel has all handlers inlined, so this check looks at a second build, whose entries
//! `warpring_device::handlers!` defines. PTX does not say which variables are constant: LLVM's IR does.

use std::collections::HashSet;

use super::finding::{Finding, Kind, Report, demangle};
use super::graph::CallGraph;
use crate::program::Program;

/// The entry that calls the handlers of each actor that has a team handler.
const TEAM_ENTRY: &str = "warpring_team_handlers";
const RUNTIME_CRATES: [&str; 2] = ["warpring_core::", "warpring_device::"];

/// The PTX names of the statics in `ir` that can change, but for the runtime's own.
pub(crate) fn mutable_statics(ir: &str) -> HashSet<String> {
    // Each is a line such as `@NAME = internal unnamed_addr global i32 0`.
    let mutable = ir.lines().filter_map(|line| {
        let (name, definition) = line.strip_prefix('@')?.split_once(" = ")?;
        let kind = definition.split(' ').find(|word| matches!(*word, "global" | "constant"))?;
        (kind == "global" && !name.starts_with("llvm.")).then(|| ptx_name(name.trim_matches('"')))
    });
    mutable.filter(|name| !belongs_to_runtime(&demangle(name))).collect()
}

/// LLVM writes each character that PTX does not allow in a name as `_$_`.
fn ptx_name(name: &str) -> String {
    name.replace(|c: char| !c.is_ascii_alphanumeric() && c != '_' && c != '$', "_$_")
}

/// A static in a user's `impl` may have one of the runtime's traits or types in its path, but then it
/// has one of the user's too.
fn belongs_to_runtime(name: &str) -> bool {
    let mut paths = (name.split(['<', '>', ' ', ',', '(', ')', '[', '&']))
        .filter(|path| path.contains("::") && !path.starts_with("::"))
        .peekable();
    let is_runtime = |path: &str| RUNTIME_CRATES.iter().any(|prefix| path.starts_with(prefix));
    name.starts_with("WARPRING_") || paths.peek().is_some() && paths.all(is_runtime)
}

/// Finds the uses of `mutable` statics by code that a team can run.
pub(crate) fn check(program: &Program, mutable: &HashSet<String>) -> Vec<Finding> {
    let Some(&entry) = program.by_name.get(TEAM_ENTRY) else {
        return vec![warpring_ptx::Error::new(1, format!("there is no `{TEAM_ENTRY}`")).into()];
    };
    let graph = CallGraph::from_entries(program, &[entry]);
    let mut report = Report::new(&graph);
    let mut seen = HashSet::new();
    for (id, instruction) in graph.instructions() {
        let used = program.follow(instruction.names(), &mut seen);
        if let Some(name) = used.into_iter().find(|name| mutable.contains(*name)) {
            // LLVM may split a static into parts, `NAME.0` and so on.
            let name = demangle(name);
            let name = name.split('.').next().unwrap_or_default();
            let fault = format!("an actor with a team handler uses the mutable static `{name}`");
            report.add(id, instruction, Kind::TeamStatic, fault);
        }
    }
    report.finish()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::{INDIRECT_CALL, func};

    #[test]
    fn only_a_user_s_mutable_statics_count() {
        let in_a_handler = "_RNvNvXs2_NtCsbRUcu9thXp3_21warpring_suite_actors4crewNtB7_6FickleINtNtCsg3VxMv0nEdq_13warpring_core5actor7HandlerNtB7_5WaverE6handle5CALLS";
        let ir = format!(
            "@{in_a_handler}.0 = internal unnamed_addr global i32 65536, align 4
@PLAIN = dso_local addrspace(1) global [4 x i8] zeroinitializer
@\"quoted-name\" = internal global i32 0
@_RNvNtCs6IsCMsQta27_15warpring_device5panic4GRID.0 = internal global ptr null
@TEXT = private unnamed_addr constant [8 x i8] c\" global \"
@llvm.used = appending global [1 x ptr] [ptr @PLAIN]"
        );
        let expected = [format!("{in_a_handler}_$_0"), "PLAIN".into(), "quoted_$_name".into()];
        assert_eq!(mutable_statics(&ir), expected.into());
        assert!(belongs_to_runtime(
            "<warpring_device::Warp as warpring_core::Platform>::wall::LAST"
        ));
        assert!(!belongs_to_runtime("<warpring_core::Fault as bank::Count>::count::TOTAL"));
    }

    #[test]
    fn a_static_is_refused_only_where_a_team_can_reach_it() {
        let findings = |team: &str| {
            let ptx = format!(
                ".global .u32 COUNT_$_0; .global .u32 TABLE[2] = {{1, 2}};
                 .global .u64 POINTER = generic(COUNT_$_0);
                 .entry {TEAM_ENTRY}() {{ {team} }} .entry others() {{ call.uni count, (); }}"
            ) + &func("count", "st.relaxed.sys.b32 [COUNT_$_0], 1;");
            let found = check(&Program::parse(&ptx).unwrap(), &["COUNT_$_0".into()].into());
            found.iter().map(ToString::to_string).collect::<String>()
        };
        for team in [
            "ld.relaxed.sys.b32 %r1, [COUNT_$_0];",
            "mov.b64 %rd1, POINTER;",
            "call.uni count, ();",
            &format!("mov.b64 %rd1, count; {INDIRECT_CALL}"),
        ] {
            assert!(findings(team).contains("the mutable static `COUNT`"), "{team}");
        }
        assert_eq!(findings("ld.global.b32 %r1, [TABLE];"), "");
    }
}
