use std::time::Duration;

use warpring::kind::{InRounds, Keyed};
use warpring::{Kernel, KeyedKernel, LaunchOptions, RoundKernel, Runtime};
use warpring_core::prelude::*;

#[data]
pub struct Account(u64);

impl Handler<u64> for Account {
    type Reply = ();

    fn handle(&mut self, _: u64, _: &mut Context<'_>) -> Result<(), Fault> {
        Ok(())
    }
}

actor!(Account: u64);

fn keys_have_no_indices(kernel: KeyedKernel<Account, u64>) {
    let _ = kernel.actor(0);
    let _ = kernel.states_in(..);
    let _ = kernel.spawn(Account(0));
}

fn rounds_do_not_spawn(kernel: RoundKernel<Account>) {
    let _ = kernel.spawn(Account(0));
}

fn indices_have_no_keys_or_rounds(kernel: Kernel<Account>) {
    let _ = kernel.key(0);
    let _ = kernel.run(1);
}

fn only_keys_expire(runtime: Runtime) {
    let options = LaunchOptions::default().expire_after(Duration::MAX, 0);
    let _ = runtime.launch_actors::<Account>("accounts", 1, options);
}

fn only_indices_grow(keyed: LaunchOptions<Account, Keyed<u64>>, rounds: LaunchOptions<Account, InRounds>) {
    let _ = keyed.room_to_spawn(1);
    let _ = rounds.clone().grow();
    let _ = rounds.workers(2);
}

fn main() {}
