//! For CI, where there is no GPU: `cargo test --features ptx`.

use {{crate}}_actors::Bank;

/// If a state, message or reply differs between the host and the device, this does not compile,
/// and the error names the type.
#[test]
fn the_host_and_the_device_agree_on_every_layout() {
    let ptx = warpring::include_program!(Bank).ptx();
    assert!(ptx.is_some_and(|ptx| ptx.contains(".entry")));
}
