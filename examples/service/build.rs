//! Compiles the accounts to PTX, under the feature `cuda`.

fn main() {
    warpring_build::compile("warpring_service_actors::Accounts");
}
