fn main() {
    warpring_build::compile("bank_actors::Bank");
}
