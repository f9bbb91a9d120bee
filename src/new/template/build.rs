fn main() {
    warpring_build::compile("{{crate}}_actors::Bank");
}
