use warpring::ActorRef;
use warpring_core::prelude::*;

#[data]
pub struct Account(u64);

#[data]
pub struct Deposit(u64);

#[data]
pub struct Withdraw(u64);

impl Handler<Deposit> for Account {
    type Reply = ();

    fn handle(&mut self, _: Deposit, _: &mut Context<'_>) -> Result<(), Fault> {
        Ok(())
    }
}

actor!(Account: Deposit);

fn send(account: ActorRef<Account>) {
    let _ = account.try_tell(Withdraw(1));
    let _ = account.tell(Withdraw(1));
    let _ = account.ask(Withdraw(1));
}

fn main() {}
