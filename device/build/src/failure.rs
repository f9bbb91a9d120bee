//! Explains failures that stop the compiler before there is any PTX to audit.

const LIBRARY_CALL: &str = "The GPU compiler cannot convert between 128-bit integers and floats, \
    as in `u128 as f64` or `f64 as i128`. Convert through `u64` or `i64`, in two halves if you \
    need the range.";
const COMPILER_FENCE: &str = "The GPU compiler does not support `compiler_fence`. Remove it, or \
    use `core::sync::atomic::fence`.";
const ATOMIC: &str = "The GPU compiler cannot lower an atomic operation. Use atomics of 32 or 64 \
    bits only, and none in stack variables: a plain variable or a `Cell` does the job there.";
const PACKED_POINTER: &str = "The GPU compiler cannot initialize a pointer inside a packed \
    constant or static. Remove `repr(packed)`, or store an index in place of the pointer.";
const STATIC_CYCLE: &str = "Statics on the GPU cannot refer to each other in a cycle. Put them in \
    an array and link them by index.";
const NO_STD: &str = "Actors are compiled for the GPU with `core` alone. Mark the actor crate \
    `#![no_std]`, import from `core`, and turn off the `std` feature of each dependency, usually \
    with `default-features = false`.";
const NO_ALLOC: &str = "Actors have no heap on the GPU, so `alloc` is not available. Use arrays \
    or the fixed-capacity collections of `heapless`, and turn off the `alloc` feature of each \
    dependency.";
const FLOAT_METHOD: &str = "Float methods such as `sqrt` and `sin` belong to `std`, which the GPU \
    build lacks. Use the `libm` crate, which gives the same bits on the CPU and the GPU.";

/// The fragments that one line of output must hold, and the advice for it. A missing crate causes
/// many other errors, so those rules come first.
const RULES: &[(&[&str], &str)] = &[
    (&["can't find crate for `std`"], NO_STD),
    (&["can't find crate for `alloc`"], NO_ALLOC),
    (&["module or crate `std`"], NO_STD),
    (&["unlinked crate `std`"], NO_STD),
    (&["module or crate `alloc`"], NO_ALLOC),
    (&["unlinked crate `alloc`"], NO_ALLOC),
    (&["LLVM ERROR", "unsupported library call"], LIBRARY_CALL),
    (&["LLVM ERROR", "Unsupported scope \"Thread\""], COMPILER_FENCE),
    (&["LLVM ERROR", "Cannot select", "Atomic"], ATOMIC),
    (&["LLVM ERROR", "packed aggregate with pointers"], PACKED_POINTER),
    (&["static initializer forms a cycle"], STATIC_CYCLE),
];

/// Names from the prelude of `std`, which an actor crate may see on the host only.
const HEAP_NAMES: &[&str] = &["Vec", "String", "Box", "vec", "format"];
const PRINT_MACROS: &[&str] = &["print", "println", "eprint", "eprintln", "dbg"];

const STD_FLOAT_METHODS: &[&str] = &[
    "acos",
    "acosh",
    "asin",
    "asinh",
    "atan",
    "atan2",
    "atanh",
    "cbrt",
    "ceil",
    "cos",
    "cosh",
    "div_euclid",
    "exp",
    "exp2",
    "exp_m1",
    "floor",
    "fract",
    "hypot",
    "ln",
    "ln_1p",
    "log",
    "log10",
    "log2",
    "mul_add",
    "powf",
    "powi",
    "rem_euclid",
    "round",
    "round_ties_even",
    "sin",
    "sin_cos",
    "sinh",
    "sqrt",
    "tan",
    "tanh",
    "trunc",
];

/// Advice for a failed device build, if the compiler's output shows a known limit of the GPU target.
pub(crate) fn explain_compiler_failure(stderr: &str) -> Option<&'static str> {
    let said = |fragments: &[&str]| {
        stderr.lines().any(|line| fragments.iter().all(|fragment| line.contains(fragment)))
    };
    let lacks = |name: &&str| said(&["cannot find ", &format!(" `{name}` in this scope")]);
    let lacks_method = |name: &&str| {
        let method = format!("no method named `{name}` found");
        said(&[&method, "f32`"]) || said(&[&method, "f64`"])
    };
    if let Some((_, advice)) = RULES.iter().find(|(fragments, _)| said(fragments)) {
        Some(advice)
    } else if HEAP_NAMES.iter().any(lacks) {
        Some(NO_ALLOC)
    } else if PRINT_MACROS.iter().any(lacks) {
        Some(NO_STD)
    } else {
        STD_FLOAT_METHODS.iter().any(lacks_method).then_some(FLOAT_METHOD)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn known_failures_get_their_advice() {
        for (message, advice) in [
            ("rustc-LLVM ERROR: unsupported library call operation", LIBRARY_CALL),
            ("rustc-LLVM ERROR: Unsupported scope \"Thread\" for seq_cst fence.", COMPILER_FENCE),
            ("LLVM ERROR: Cannot select: t5: ch = AtomicStore<(store seq_cst (s32))>", ATOMIC),
            ("rustc-LLVM ERROR: initialized packed aggregate with pointers 'P'", PACKED_POINTER),
            ("error: static initializer forms a cycle involving `A`", STATIC_CYCLE),
            ("error[E0463]: can't find crate for `std`", NO_STD),
            ("error[E0433]: cannot find module or crate `std` in this scope", NO_STD),
            ("error: cannot find macro `println` in this scope", NO_STD),
            ("error[E0463]: can't find crate for `alloc`", NO_ALLOC),
            ("error[E0425]: cannot find type `Vec` in this scope", NO_ALLOC),
            ("error[E0599]: no method named `sqrt` found for type `f64`", FLOAT_METHOD),
        ] {
            let stderr = format!("   Compiling actors v0.1.0\n{message}\nerror: could not compile");
            assert_eq!(explain_compiler_failure(&stderr), Some(advice), "{message}");
        }
    }

    #[test]
    fn a_missing_crate_outranks_the_errors_that_it_causes() {
        let stderr = "error[E0425]: cannot find type `Vec` in this scope\n\
                      error[E0463]: can't find crate for `std`";
        assert_eq!(explain_compiler_failure(stderr), Some(NO_STD));
    }

    #[test]
    fn ordinary_errors_get_no_advice() {
        for stderr in [
            "",
            "error[E0308]: mismatched types",
            "error[E0463]: can't find crate for `stdlib_extras`",
            "error[E0425]: cannot find type `Vec3` in this scope",
            "error[E0599]: no method named `sqr` found for type `f64`",
            "error[E0599]: no method named `sqrt` found for struct `Point`",
        ] {
            assert_eq!(explain_compiler_failure(stderr), None, "{stderr}");
        }
    }
}
