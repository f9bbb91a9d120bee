//! Opening the files of older programs, and the errors that say what is missing.

use std::fs;
use std::time::Duration;

use warpring::{
    Checkpoint, CheckpointError, Error, LaunchOptions, Migrations, Policy, Program, Supervision,
    block_on,
};
use warpring_core::prelude::*;
use zerocopy::FromBytes;

use crate::repair::{HEADER_SIZE, with_header};
use crate::{actors as old, refusal, runtime, saved};

/// Makes a type an actor that replies to `()` with its state, and declares a program of that actor alone.
macro_rules! program_of {
    ($name:ident: $state:ty) => {
        impl Handler<()> for $state {
            type Reply = Self;

            fn handle(&mut self, (): (), _: &mut Context<'_>) -> Result<Self, Fault> {
                Ok(*self)
            }
        }
        actor!($state: ());
        const $name: Program = {
            program!(Single: $state);
            Program::cpu_only::<Single>()
        };
    };
}

/// The file of a program whose one actor has this state.
fn file_of<A: warpring_core::Actor>(program: Program, state: A) -> Vec<u8> {
    let (runtime, options) = (runtime(program), LaunchOptions::default().initial(state));
    let _kernel = block_on(runtime.launch_actors("only", 1, options)).unwrap();
    saved(&runtime, &[])
}

#[data(name = "Lamp")]
#[derive(Clone, Copy)]
struct LampV0 {
    is_on: bool,
}

#[data(name = "Lamp", version = 1)]
#[derive(Clone, Copy)]
struct LampV1 {
    percent: u8,
}

#[data(version = 2)]
#[derive(Clone, Copy, Debug, PartialEq)]
struct Lamp {
    percent: u8,
    room: Optional<FixedString<8>>,
}

program_of!(V0: LampV0);
program_of!(V1: LampV1);
program_of!(V2: Lamp);

fn to_v1(old: LampV0) -> LampV1 {
    LampV1 { percent: if old.is_on { 100 } else { 0 } }
}

fn to_v2(old: LampV1) -> Lamp {
    Lamp { percent: old.percent, room: Optional::None }
}

fn lamp_v0() -> Vec<u8> {
    file_of(V0, LampV0 { is_on: true })
}

#[track_caller]
fn problem(bytes: &[u8], program: Program, migrations: Migrations) -> String {
    Checkpoint::from_bytes_with(bytes, program, &migrations).unwrap_err().to_string()
}

#[test]
fn a_chain_starts_at_the_stored_version_and_stops_at_the_programs() {
    let later = |_: Lamp| -> u8 { panic!("the program has this version") };
    let migrations = Migrations::new().convert(later).convert(to_v2).convert(to_v1);
    let lamp = |percent| Lamp { percent, room: Optional::None };
    for (bytes, percent) in
        [(lamp_v0(), 100), (file_of(V1, LampV1 { percent: 7 }), 7), (file_of(V2, lamp(9)), 9)]
    {
        let (runtime, file) = (runtime(V2), tempfile::NamedTempFile::new().unwrap());
        fs::write(&file, &bytes).unwrap();
        block_on(runtime.restore(Checkpoint::open_with(&file, V2, &migrations).unwrap())).unwrap();
        let actor = runtime.kernel::<Lamp>("only").unwrap().actor(0).unwrap();
        assert_eq!(block_on(actor.ask(())), Ok(lamp(percent)));
        assert_eq!(fs::read(&file).unwrap(), bytes);
    }
}

#[test]
fn a_missing_migration_names_the_type_and_the_difference() {
    #[data(name = "Lamp")]
    struct Miscopied {
        is_on: u8,
    }
    for (migrations, expected) in [
        (
            Migrations::new(),
            "\"Lamp\" version 0 has no migration: in this program's version 2, field `is_on` \
             was removed; field `percent: u8` was added; field `room: Optional<FixedString<8>>` was added",
        ),
        (
            Migrations::new().convert(to_v1),
            "\"Lamp\" version 1 has no migration: in this program's version 2, \
             field `room: Optional<FixedString<8>>` was added",
        ),
        (
            Migrations::new().convert(to_v2),
            "\"Lamp\" version 0 has no migration: in another migration's version 1, \
             field `is_on` was removed; field `percent: u8` was added",
        ),
        (
            Migrations::new().convert(|old: Miscopied| to_v2(LampV1 { percent: old.is_on })),
            "\"Lamp\" version 0 has no migration: in another migration's version 0, \
             field `is_on` changed from `bool` to `u8`",
        ),
        (
            Migrations::new().convert(|old: LampV0| old.is_on),
            "\"bool\" version 0 has no migration: this program has no type of that name there",
        ),
    ] {
        assert_eq!(problem(&lamp_v0(), V2, migrations), expected);
    }
}

#[test]
fn a_difference_is_found_at_any_depth() {
    macro_rules! version {
        ($($item:item)*) => {{
            $(#[data] #[derive(Clone, Copy)] #[allow(dead_code)] $item)*
            program_of!(PROGRAM: State);
            (PROGRAM, file_of::<State>(PROGRAM, warpring_core::raw::zeroed()))
        }};
    }
    let (_, bytes) = version!(
        struct State {
            modes: FixedVec<Mode, 2>,
            a: u8,
            b: [u8; 2],
        }
        enum Mode {
            Off,
            Dim(u8),
            Blink { millis: u16 },
        }
    );
    let (changed, _) = version!(
        struct State {
            modes: FixedVec<Mode, 2>,
            b: [u8; 3],
            a: u8,
        }
        enum Mode {
            Off,
            Blink { millis: u32 },
            Full,
        }
    );
    let expected = "the layout of \"State\" has changed: variant `modes[_].Dim` was removed; \
        the discriminant of variant `modes[_].Blink` changed from 2 to 1; \
        field `modes[_].Blink.millis` changed from `u16` to `u32`; variant `modes[_].Full` was added; \
        field `b` changed from `[u8; 2]` to `[u8; 3]`; `b` was moved up. \
        `Checkpoint::open_with` can migrate it";
    assert_eq!(refusal(&bytes, changed).to_string(), expected);
}

#[test]
fn a_spelling_that_cannot_be_read_is_shown_as_it_is() {
    for stored in ["", "A#0:1{", "A#0:x", "A#0:1{b=u8:1}", &"A#0:1{b@0=".repeat(100_000)] {
        let (name, current) = ("A".into(), "A#0:1{}".into());
        let error = CheckpointError::TypeLayout { name, stored: stored.into(), current };
        assert!(error.to_string().contains(&format!("it is {stored:?} in the checkpoint")));
    }
}

#[test]
fn duplicates_and_cycles_are_refused_even_if_the_file_needs_neither() {
    let same = |old: LampV1| old;
    let back = |_: LampV1| LampV0 { is_on: false };
    for (migrations, expected) in [
        (Migrations::new().convert(to_v2).convert(back), "version 1 has two migrations"),
        (Migrations::new().convert(same), "version 1 is migrated back to itself"),
        (Migrations::new().convert(to_v1).convert(back), "version 0 is migrated back to itself"),
    ] {
        let problem = problem(&lamp_v0(), V0, migrations);
        assert!(problem.contains(&format!("\"Lamp\" {expected}")), "{problem}");
    }
}

#[test]
fn no_function_sees_a_file_with_an_invalid_old_value() {
    let (on, off) = (lamp_v0(), file_of(V0, LampV0 { is_on: false }));
    // The first byte that differs is the state. The initial state comes after it, and stays valid.
    let mut content = on[HEADER_SIZE..].to_vec();
    content[(HEADER_SIZE..on.len()).find(|&at| on[at] != off[at]).unwrap() - HEADER_SIZE] = 2;
    let migrations = Migrations::new().convert(|_: LampV0| -> Lamp { panic!("it was called") });
    assert!(problem(&with_header(&content), V2, migrations).ends_with("is neither 0 nor 1"));
}

#[test]
fn a_restart_goes_back_to_the_converted_zeros_of_a_state_that_had_no_bytes() {
    #[data]
    struct Stateless;
    #[data]
    struct Stock(u32);
    impl Handler<bool> for Stateless {
        type Reply = ();

        fn handle(&mut self, _: bool, _: &mut Context<'_>) -> Result<(), Fault> {
            Ok(())
        }
    }
    impl Handler<bool> for Stock {
        type Reply = u32;

        fn handle(&mut self, fails: bool, _: &mut Context<'_>) -> Result<u32, Fault> {
            self.0 += 1;
            if fails { Err(Fault::new(0)) } else { Ok(self.0) }
        }
    }
    actor!(Stateless: bool);
    actor!(Stock: bool);
    program!(Before: Stateless);
    program!(After: Stock);

    block_on(async {
        let (first, after) = (runtime(Program::cpu_only::<Before>()), Program::cpu_only::<After>());
        let restart = Supervision::default().on_fault(Policy::Restart);
        let options = LaunchOptions::default().supervision(restart).room_to_spawn(2);
        let kernel = first.launch_actors("stock", 1, options).await?;
        let child = kernel.spawn(Stateless).await?.address();
        let (bytes, second) = (saved(&first, &[]), runtime(after));

        let migrations = Migrations::new().convert(|_: Stateless| Stock(50));
        let error = Checkpoint::from_bytes_with(&bytes, after, &migrations).unwrap_err();
        assert!(matches!(error, CheckpointError::OtherProgram { .. }));
        let migrations = migrations.renamed_from("Before");
        second.restore(Checkpoint::from_bytes_with(&bytes, after, &migrations)?).await?;
        let stock = second.kernel::<Stock>("stock")?;
        for actor in [stock.actor(0)?, stock.actor_at(child.cast())?] {
            assert_eq!(actor.ask(false).await?, 51);
            actor.ask(true).await.unwrap_err();
            assert_eq!(actor.ask(false).await?, 51);
        }
        Ok::<_, Error>(())
    })
    .unwrap();
}

/// The program of `v1.checkpoint`, with every stored type of `Digits` and `Swapper` changed.
mod renewed {
    use warpring_core::prelude::*;

    use super::old;

    #[data(name = "sample.Digits", version = 4)]
    #[derive(Clone, Copy)]
    pub struct Digits(pub FixedVec<u8, 20>);

    #[data]
    pub enum Edit {
        Show,
        Append(u8),
    }

    impl Handler<Edit> for Digits {
        type Reply = FixedVec<u8, 20>;

        fn handle(&mut self, edit: Edit, _: &mut Context<'_>) -> Result<Self::Reply, Fault> {
            if let Edit::Append(digit) = edit {
                self.0.push(digit)?;
            }
            Ok(self.0)
        }
    }

    #[data]
    pub struct Clerk(pub Addr<Digits>);

    impl Handler<old::Pass> for Clerk {
        type Reply = ();

        fn handle(&mut self, pass: old::Pass, context: &mut Context<'_>) -> Result<(), Fault> {
            Ok(context.send(self.0, Edit::Append(pass.0))?)
        }
    }

    #[data(version = 1)]
    #[derive(Debug, PartialEq)]
    pub struct Pair(pub bool, pub u64);

    #[data]
    pub struct Swapper;

    impl Handler<Buffer<Pair>> for Swapper {
        type Reply = ();

        fn handle(&mut self, pairs: Buffer<Pair>, context: &mut Context<'_>) -> Result<(), Fault> {
            context.team().write(pairs)?.for_each(|_, pair| pair.0 = true);
            Ok(())
        }
    }

    actor!(Digits: Edit);
    actor!(Clerk: old::Pass; emits Optional<u8>);
    actor!(Swapper: Buffer<Pair>);
    program!(pub Renewed: Swapper, Clerk, Digits);
}

#[test]
fn the_file_of_version_1_is_migrated() {
    use renewed::{Clerk, Digits, Edit, Pair, Renewed, Swapper};
    let (bytes, program) = (include_bytes!("v1.checkpoint"), Program::cpu_only::<Renewed>());
    let digits = |old: old::Digits| {
        let text = old.number.to_string();
        let digits = Vec::from_iter(text.trim_start_matches('0').bytes().map(|it| it - b'0'));
        Digits(digits[..].try_into().unwrap())
    };
    let all_but_pairs = || {
        (Migrations::new().renamed_from("Sample").convert(digits))
            .convert(|old: old::Append| Edit::Append(old.0))
            .convert(|old: old::Clerk| Clerk(old.charges[0].cast()))
            .convert(|old: old::Passed| Optional::Some(old.0))
            .convert(|old: old::Swap| old.0.cast::<Pair>())
    };
    let expected = "\"Pair\" version 0 has no migration: in this program's version 1, \
        field `0` changed from `u16` to `bool`; field `1` changed from `u16` to `u64`";
    assert_eq!(problem(bytes, program, all_but_pairs()), expected);

    let migrations = all_but_pairs().convert(|old: old::Pair| Pair(false, (old.0 + old.1).into()));
    let checkpoint = Checkpoint::from_bytes_with(bytes, program, &migrations).unwrap();
    let [timer, _child, shared, owned, ..] =
        <[[u8; 16]; 6]>::read_from_bytes(checkpoint.extra()).unwrap();
    let runtime = runtime(program);
    block_on(async {
        runtime.restore(checkpoint).await?;
        runtime.cancel(zerocopy::transmute!(timer));
        runtime.publish(Topic::named("news"), Edit::Append(9)).await?;
        let (swappers, clerks) = (runtime.kernel("swappers")?, runtime.kernel::<Clerk>("clerks")?);
        warpring::Kernel::<Swapper>::activate(&swappers).await?;
        for name in ["paused", "created", "sink"] {
            runtime.kernel::<Digits>(name)?.activate().await?;
        }
        runtime.quiescence(Duration::MAX).await?;

        let cases: [(_, _, &[u8]); 4] = [
            ("slots", 1, &[7, 2]),
            ("all", 1, &[4, 3]),
            ("paused", 0, &[1, 2, 3, 4]),
            ("created", 1, &[8, 9]),
        ];
        for (name, index, expected) in cases {
            let actor = runtime.kernel::<Digits>(name)?.actor(index)?;
            assert_eq!(actor.ask(Edit::Show).await?.as_slice(), expected);
        }
        assert_eq!(clerks.events().try_next(), Some(Optional::Some(2)));
        let [shared, owned]: [Buffer<Pair>; 2] = zerocopy::transmute!([shared, owned]);
        assert_eq!(swappers.read_buffer(shared).await?, [Pair(false, 3)]);
        assert_eq!(swappers.read_buffer(owned).await?, [Pair(true, 7), Pair(true, 11)]);
        Ok::<_, Error>(())
    })
    .unwrap();
}
