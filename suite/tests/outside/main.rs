//! Warpring as a user meets it: from packaged crates, in another workspace, with no CUDA library.

mod project;

use project::Project;

const ACTORS: &str = include_str!("bank/bank-actors/src/lib.rs");

/// The example's actors with one piece of text replaced.
fn edited(old: &str, new: &str) -> Project {
    assert_eq!(ACTORS.matches(old).count(), 1);
    Project::with_actors(&ACTORS.replace(old, new))
}

/// The example's actors, where the reply is the block `body`, with `cents` in scope.
fn replying(body: &str) -> Project {
    edited("Ok(self.cents)", &format!("let cents = self.cents; Ok({{ {body} }})"))
}

#[test]
fn the_example_runs_with_no_device_code() {
    assert_eq!(Project::with_actors(ACTORS).run("run").0, "balance 100\n");
}

#[test]
fn the_example_embeds_its_ptx_and_then_builds_nothing_again() {
    let project = Project::with_actors(ACTORS);
    let (output, _) = project.run("run --features ptx");
    let ptx = output.strip_prefix("balance 100\n").unwrap();
    assert!(ptx.contains(".target sm_75") && ptx.contains(".entry warpring_grid"), "{ptx}");

    let (_, log) = project.run("build --features ptx --verbose");
    assert!(log.contains("Fresh bank v") && !log.contains("Compiling"), "{log}");
}

#[test]
fn fields_that_a_cfg_swaps_fail_the_build_with_the_type_s_name() {
    let fields = r#"{
        #[cfg(target_arch = "nvptx64")] pub limit: u64,
        cents: u64,
        #[cfg(not(target_arch = "nvptx64"))] pub limit: u64,
    }"#;
    edited("{ cents: u64 }", fields)
        .assert_refused(&["`Account` differs between the host and the device"]);
}

#[test]
fn an_atomic_that_loses_its_ordering_is_refused() {
    replying(
        "use core::sync::atomic::{AtomicU64, Ordering};
         static TOTAL: AtomicU64 = AtomicU64::new(0);
         TOTAL.fetch_add(cents, Ordering::AcqRel)",
    )
    .assert_refused(&["has no ordering or scope", "`compare_exchange`"]);
}

#[test]
fn recursion_is_refused_with_the_function_s_name() {
    replying(
        "#[inline(never)]
         fn tree(n: u64) -> u64 { if n < 2 { n } else { tree(n - 1).rotate_left(1) ^ tree(n / 2) } }
         tree(cents)",
    )
    .assert_refused(&["::tree`: it calls itself", "Use a loop"]);
}

#[test]
fn a_float_remainder_is_refused() {
    replying("(f64::from_bits(cents) % 0.7).to_bits()")
        .assert_refused(&["float `%`", "libm::fmod"]);
}

#[test]
fn a_foreign_function_is_refused() {
    replying(r#"unsafe extern "C" { safe fn interest(cents: u64) -> u64; } interest(cents)"#)
        .assert_refused(&["nothing on the device defines `interest`"]);
}

#[test]
fn a_float_from_128_bits_is_explained() {
    replying("((u128::from(cents) * u128::from(deposit.0)) as f64).to_bits()")
        .assert_refused(&["cannot convert between 128-bit integers and floats"]);
}

#[test]
fn std_is_explained() {
    edited("#![no_std]", "").assert_refused(&["Mark the actor crate `#![no_std]`"]);
}

#[test]
fn alloc_is_explained() {
    replying("extern crate alloc; *alloc::boxed::Box::new(cents)")
        .assert_refused(&["Actors have no heap on the GPU"]);
}
