//! Misuse that must not compile. After a change, `TRYBUILD=overwrite` rewrites the expected errors.
//!
//! No expected error may quote the standard library, whose source is not always installed.

#[test]
fn misuse_does_not_compile() {
    trybuild::TestCases::new().compile_fail("tests/misuse/*.rs");
}
