//! The least application: one actor, one message and its reply, on the CPU.

use warpring::{Error, LaunchOptions, Program, Runtime, block_on};
use warpring_core::prelude::*;

#[data]
struct Account {
    cents: u64,
}

#[data]
struct Deposit(u64);

impl Handler<Deposit> for Account {
    type Reply = u64;

    fn handle(&mut self, deposit: Deposit, _: &mut Context<'_>) -> Result<u64, Fault> {
        self.cents = self.cents.checked_add(deposit.0).ok_or(Fault::new(1))?;
        Ok(self.cents)
    }
}

actor!(Account: Deposit);
program!(Bank: Account);

fn main() -> Result<(), Error> {
    block_on(async {
        let runtime = Runtime::builder(Program::cpu_only::<Bank>()).build()?;
        let options = LaunchOptions::default();
        let accounts = runtime.launch_actors::<Account>("accounts", 1_000_000, options).await?;
        println!("balance: {}", accounts.actor(42)?.ask(Deposit(100)).await?);
        runtime.shutdown().await
    })
}
