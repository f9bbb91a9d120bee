//! What version 6 adds: the settings of indexed and keyed kernels.

use warpring::{Checkpoint, CheckpointError, LaunchOptions, Migrations, Program, block_on};
use warpring_core::prelude::*;

use crate::{refusal, restored, runtime, saved};

/// Declares a module with one version of a program whose actor replies with its fee.
macro_rules! version {
    ($module:ident, |$context:ident| $fee:expr, [$($declared:tt)*], $($types:item)*) => {
        mod $module {
            use super::*;

            $($types)*

            #[data]
            pub struct Till;

            impl Handler<()> for Till {
                type Reply = u64;

                fn handle(&mut self, (): (), $context: &mut Context<'_>) -> Result<u64, Fault> {
                    Ok($fee)
                }
            }

            actor!(Till: () $($declared)*);
            program!(pub Shop: Till);
            pub const PROGRAM: Program = Program::cpu_only::<Shop>();

            pub fn fee(runtime: &warpring::Runtime) -> u64 {
                let tills = runtime.kernel::<Till>("tills").unwrap();
                block_on(tills.actor(0).unwrap().ask(())).unwrap()
            }
        }
    };
}

version!(none, |_context| 1, [],);
version!(old, |context| context.settings::<Fees>().cents.into(), [; settings Fees],
    #[data]
    pub struct Fees { pub cents: u8 }
);
version!(new, |context| context.settings::<Fees>().mills, [; settings Fees],
    #[data(version = 1)]
    pub struct Fees { pub mills: u64 }
);

fn old_file() -> Vec<u8> {
    let runtime = runtime(old::PROGRAM);
    let options = LaunchOptions::<old::Till>::default().settings(old::Fees { cents: 7 });
    let _tills = block_on(runtime.launch_actors("tills", 1, options)).unwrap();
    saved(&runtime, &[])
}

#[test]
fn settings_of_another_version_need_a_migration() {
    let bytes = old_file();
    assert_eq!(old::fee(&restored(&bytes, old::PROGRAM)), 7);
    assert!(matches!(refusal(&bytes, new::PROGRAM), CheckpointError::TypeVersion { .. }));

    let convert = |old: old::Fees| new::Fees { mills: 10 * u64::from(old.cents) };
    let migrations = Migrations::new().convert(convert);
    let checkpoint = Checkpoint::from_bytes_with(&bytes, new::PROGRAM, &migrations).unwrap();
    let runtime = runtime(new::PROGRAM);
    block_on(runtime.restore(checkpoint)).unwrap();
    assert_eq!(new::fee(&runtime), 70);
}

#[test]
fn settings_are_never_dropped_and_new_ones_are_zeros() {
    let missing = CheckpointError::MissingType { name: "Fees".into() };
    assert_eq!(refusal(&old_file(), none::PROGRAM), missing);

    let runtime = runtime(none::PROGRAM);
    let launch = runtime.launch_actors::<none::Till>("tills", 1, LaunchOptions::default());
    let _tills = block_on(launch).unwrap();
    assert_eq!(none::fee(&runtime), 1);
    assert_eq!(new::fee(&restored(&saved(&runtime, &[]), new::PROGRAM)), 0);
}

/// `old_file` wrote it. It must never be written again.
#[test]
fn the_stored_file_brings_its_settings_back() {
    assert_eq!(old::fee(&restored(include_bytes!("v6-settings.checkpoint"), old::PROGRAM)), 7);
}
