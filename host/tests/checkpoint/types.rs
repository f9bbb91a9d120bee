//! One release of a program saves, and another opens the file.

use std::fs;

use warpring::{CheckpointError, Error, LaunchOptions, Program, block_on};
use warpring_core::prelude::*;

use crate::{refusal, restored, runtime, saved};

#[data]
pub struct Money {
    cents: u64,
}

#[data]
pub struct Account {
    balance: Money,
}

#[data]
pub struct Deposit(u64);

#[data]
pub struct Double;

#[data]
pub struct Balance;

#[data]
pub struct Receipt(u64);

/// Implements a handler whose body sees the state's first word as `cents`.
macro_rules! handler {
    ($actor:ty, $message:ty, |$cents:ident, $value:pat_param, $context:pat_param| $body:expr) => {
        impl Handler<$message> for $actor {
            type Reply = u64;

            fn handle(
                &mut self,
                $value: $message,
                $context: &mut Context<'_>,
            ) -> Result<u64, Fault> {
                let $cents = &mut self.balance.cents;
                $body;
                Ok(*$cents)
            }
        }
    };
}

handler!(Account, Deposit, |cents, Deposit(more), _| *cents += more);
handler!(Account, Double, |cents, _, _| *cents *= 2);
handler!(Account, Balance, |cents, _, context| context.emit(Receipt(*cents))?);
actor!(Account: Deposit, Double, Balance; emits Receipt);
program!(pub Bank: Account);

/// Accounts of which the first has 5 cents, an unread receipt, and `Double` and `Deposit(1)` queued.
pub fn bank(accounts: u32) -> Vec<u8> {
    let runtime = runtime(Program::cpu_only::<Bank>());
    block_on(async {
        let options = LaunchOptions::default().initial(Account { balance: Money { cents: 5 } });
        let accounts = runtime.launch_actors("accounts", accounts, options).await?;
        let first = accounts.actor(0)?;
        first.ask(Balance).await?;
        accounts.deactivate().await?;
        first.tell(Double).await?;
        first.tell(Deposit(1)).await?;
        Ok::<_, Error>(saved(&runtime, &[]))
    })
    .unwrap()
}

/// A later release of `Bank`: the messages of its actor `Later`, and items that hide the first's.
macro_rules! release {
    ([$($message:ty),+ $(; emits $event:ty)?] $($item:item)*) => {{
        $($item)*
        $(impl Handler<$message> for Later {
            type Reply = ();

            fn handle(&mut self, _: $message, _: &mut Context<'_>) -> Result<(), Fault> {
                Ok(())
            }
        })+
        actor!(Later: $($message),+ $(; emits $event)?);
        program!(Bank: Later);
        Program::cpu_only::<Bank>()
    }};
}

/// A release whose state is as it was.
macro_rules! same_state {
    ($messages:tt $($item:item)*) => {
        release!($messages #[data(name = "Account")] struct Later { balance: Money } $($item)*)
    };
}

/// A release whose messages and event are as they were.
macro_rules! same_messages {
    ($($item:item)*) => { release!([Deposit, Double; emits Receipt] $($item)*) };
}

pub const OTHER_LAYOUT: Program = same_messages!(
    #[data(name = "Account")]
    struct Later {
        balance: Money,
        limit: Money,
    }
);

#[test]
fn another_programs_file_is_refused_even_with_the_same_actors() {
    program!(Shop: Account);
    let (bytes, shop) = (bank(1), Program::cpu_only::<Shop>());
    let expected = CheckpointError::OtherProgram { stored: "Bank".into(), current: "Shop".into() };
    assert_eq!(refusal(&bytes, shop), expected);
    let opened = warpring::Checkpoint::from_bytes(&bytes, Program::cpu_only::<Bank>()).unwrap();
    assert_eq!(block_on(runtime(shop).restore(opened)), Err(expected.into()));
}

#[test]
fn a_changed_layout_is_refused_with_both_spellings() {
    let money = "Money#0:8{cents@0=u64:8}";
    let expected = CheckpointError::TypeLayout {
        name: "Account".into(),
        stored: format!("Account#0:8{{balance@0={money}}}"),
        current: format!("Account#0:16{{balance@0={money},limit@8={money}}}"),
    };
    assert_eq!(refusal(&bank(1), OTHER_LAYOUT), expected);
}

#[test]
fn a_change_of_the_same_size_is_refused_at_any_depth() {
    macro_rules! with_money {
        ($money:item) => {
            same_messages!($money #[data(name = "Account")] struct Later { balance: Money })
        };
    }
    let bytes = bank(1);
    for (changed, program) in [
        (
            "Account",
            same_messages!(
                #[data(name = "Account")]
                struct Later {
                    debt: Money,
                }
            ),
        ),
        (
            "Account",
            same_messages!(
                #[data(name = "Account")]
                struct Later {
                    balance: u64,
                }
            ),
        ),
        (
            "Account",
            with_money!(
                #[data]
                struct Money {
                    cents: i64,
                }
            ),
        ),
        (
            "Account",
            with_money!(
                #[data]
                struct Money {
                    euros: u64,
                }
            ),
        ),
        (
            "Account",
            with_money!(
                #[data]
                struct Money {
                    cents: [u32; 2],
                }
            ),
        ),
        (
            "Account",
            with_money!(
                #[data(version = 1)]
                struct Money {
                    cents: u64,
                }
            ),
        ),
        ("Deposit", same_state!([Deposit, Double; emits Receipt] #[data] struct Deposit(f64);)),
        ("Receipt", same_state!([Deposit, Double; emits Receipt] #[data] struct Receipt(i64);)),
    ] {
        let error = refusal(&bytes, program);
        assert!(
            matches!(&error, CheckpointError::TypeLayout { name, .. } if name == changed),
            "{error}"
        );
    }
}

#[test]
fn a_changed_version_is_refused() {
    let state = same_messages!(
        #[data(name = "Account", version = 2)]
        struct Later {
            balance: Money,
        }
    );
    let message = same_state!([Deposit, Double; emits Receipt] #[data(version = 2)] struct Double;);
    for (name, program) in [("Account", state), ("Double", message)] {
        let expected = CheckpointError::TypeVersion { name: name.into(), stored: 0, current: 2 };
        assert_eq!(refusal(&bank(1), program), expected);
    }
}

#[test]
fn a_missing_type_is_named() {
    for (name, program) in [
        (
            "Account",
            same_messages!(
                #[data]
                struct Later {
                    balance: Money,
                }
            ),
        ),
        ("Double", same_state!([Deposit, Balance; emits Receipt])),
        ("Receipt", same_state!([Deposit, Double])),
    ] {
        assert_eq!(refusal(&bank(1), program), CheckpointError::MissingType { name: name.into() });
    }
}

#[test]
fn a_type_of_which_nothing_is_stored_may_change_or_go() {
    let changed =
        same_state!([Deposit, Double, Balance; emits Receipt] #[data] struct Balance(u8););
    for program in [changed, same_state!([Deposit, Double; emits Receipt])] {
        assert!(warpring::Checkpoint::from_bytes(&bank(1), program).is_ok());
    }
}

#[test]
fn types_may_be_added_reordered_and_renamed_in_the_source() {
    #[data(name = "Account")]
    struct Renamed {
        balance: Money,
    }
    #[data]
    struct Vault {
        balance: Money,
    }
    #[data]
    struct Large([u64; 100]);
    /// Another layout tells it from its namesake.
    #[data(name = "Deposit")]
    struct SmallDeposit(u8);

    handler!(Renamed, Deposit, |cents, Deposit(more), _| *cents += more);
    handler!(Renamed, Double, |cents, _, _| *cents *= 2);
    handler!(Renamed, Large, |cents, _, _| *cents = 0);
    handler!(Renamed, SmallDeposit, |cents, _, _| *cents = 0);
    handler!(Vault, Double, |cents, _, _| *cents = 0);
    actor!(Renamed: SmallDeposit, Large, Double, Deposit; emits Receipt);
    actor!(Vault: Double);
    program!(Bank: Vault, Renamed);

    let runtime = restored(&bank(2), Program::cpu_only::<Bank>());
    let accounts = runtime.kernel::<Renamed>("accounts").unwrap();
    block_on(accounts.activate()).unwrap();
    let balance = |index| block_on(accounts.actor(index).unwrap().ask(Deposit(0))).unwrap();
    assert_eq!([0, 1].map(balance), [11, 5]);
    assert_eq!(accounts.events().try_next().map(|receipt| receipt.0), Some(5));
}

#[test]
fn two_types_of_one_name_and_layout_are_refused_on_opening() {
    let twins =
        same_state!([Deposit, Double, Twin; emits Receipt] #[data(name = "Double")] struct Twin;);
    assert_eq!(refusal(&bank(1), twins), CheckpointError::AmbiguousType { name: "Double".into() });
}

#[test]
fn two_types_of_one_name_and_layout_fail_a_save_and_keep_the_old_file() {
    #[data(name = "Account")]
    struct Twin {
        balance: Money,
    }
    handler!(Twin, Double, |cents, _, _| *cents *= 2);
    actor!(Twin: Double);
    program!(Bank: Account, Twin);

    let (runtime, old) =
        (runtime(Program::cpu_only::<Bank>()), tempfile::NamedTempFile::new().unwrap());
    fs::write(&old, "old").unwrap();
    let _twins =
        block_on(runtime.launch_actors::<Twin>("twins", 1, LaunchOptions::default())).unwrap();
    let expected = CheckpointError::AmbiguousType { name: "Account".into() };
    assert_eq!(block_on(runtime.checkpoint(&old, &[])), Err(expected.into()));
    assert_eq!(fs::read(&old).unwrap(), b"old");
}
