//! Saving and restoring take little more memory than running. There is one test, so that it has the process to itself.
#![cfg(all(target_os = "linux", target_env = "gnu"))]

use std::fs;

use warpring::{
    Backend, Checkpoint, LaunchOptions, Migrations, Program, RoundOptions, Runtime, block_on,
};
use warpring_core::prelude::*;
use warpring_core::rounds::{Graph, Round, Rounds, Sum, Vertex};

/// The size of each kernel, which is large beside the buffers of a save.
const SIZE: u32 = 192 << 20;
const WORDS: usize = 512;

#[data]
#[derive(Clone, Copy)]
struct Page([u64; WORDS]);

impl Handler<u64> for Page {
    type Reply = u64;

    fn handle(&mut self, word: u64, _: &mut Context<'_>) -> Result<u64, Fault> {
        Ok(std::mem::replace(&mut self.0[0], word))
    }
}

actor!(Page: u64);

#[data]
#[derive(Clone, Copy)]
struct Junction;

impl Rounds for Junction {
    type Space = Graph;
    type View = ();
    type Push = ();
    type Total = Sum<u64>;
    type Settings = ();

    fn view(&self) {}

    fn round(&mut self, round: &mut Round<'_, Self>) -> Result<(), Fault> {
        let sum = round.edges().iter().map(|edge| edge[0]).sum();
        round.add(Sum(sum));
        Ok(())
    }
}

impl Vertex for Junction {
    type Edge = [u64; 32];
    type Gathered = ();
}

actor!(Junction; rounds);
program!(Library: Page, Junction);

mod later {
    use warpring_core::prelude::*;

    #[data]
    pub struct Page(pub u64, pub [u64; super::WORDS]);

    impl Handler<u64> for Page {
        type Reply = u64;

        fn handle(&mut self, _: u64, _: &mut Context<'_>) -> Result<u64, Fault> {
            Ok(self.0)
        }
    }

    actor!(Page: u64);
    program!(pub Library: Page);
}

const PROGRAM: Program = Program::cpu_only::<Library>();

fn kib(field: &str) -> u64 {
    let status = fs::read_to_string("/proc/self/status").unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix(field)).unwrap();
    line.split_whitespace().next().unwrap().parse().unwrap()
}

/// Checks that the process stays within one and a half times the `running` size during some work.
#[track_caller]
fn within_bound<T>(running: u64, work: impl Future<Output = T>) -> T {
    fs::write("/proc/self/clear_refs", "5").unwrap();
    let result = block_on(work);
    assert!(
        2 * kib("VmHWM:") <= 3 * running,
        "{} KiB at the peak, and {running} running",
        kib("VmHWM:")
    );
    result
}

fn start(program: Program) -> Runtime {
    Runtime::builder(program).backend(Backend::Cpu).threads(2).build().unwrap()
}

async fn restore(checkpoint: Checkpoint, program: Program) -> Runtime {
    let runtime = start(program);
    runtime.restore(checkpoint).await.unwrap();
    runtime
}

#[test]
fn saves_restores_and_migrations_take_under_one_and_a_half_times_the_kernel() {
    let (folder, count) = (tempfile::tempdir().unwrap(), SIZE / size_of::<Page>() as u32);
    let path = folder.path().join("state");
    let open = async || restore(Checkpoint::open(&path, PROGRAM).unwrap(), PROGRAM).await;
    // Returns the size of the runtime, which it ends.
    let save = |runtime: Runtime| {
        let running = kib("VmRSS:");
        within_bound(running, runtime.checkpoint(&path, &[])).unwrap();
        block_on(runtime.shutdown()).unwrap();
        running
    };

    let runtime = start(PROGRAM);
    let pages =
        block_on(runtime.launch_keyed::<Page, u32>("pages", LaunchOptions::default())).unwrap();
    block_on(pages.ask_all((0..count).map(|key| (key, key.into())), drop)).unwrap();
    let running = save(runtime);
    let runtime = within_bound(running, open());
    assert_eq!(
        block_on(runtime.keyed_kernel::<Page, u32>("pages").unwrap().key(77).ask(0)),
        Ok(77)
    );
    block_on(runtime.shutdown()).unwrap();

    let later = Program::cpu_only::<later::Library>();
    let migrations = Migrations::new().convert(|Page(words)| later::Page(words[0] + 1, words));
    let migrate =
        async { restore(Checkpoint::open_with(&path, later, &migrations).unwrap(), later).await };
    let runtime = within_bound(running, migrate);
    assert_eq!(
        block_on(runtime.keyed_kernel::<later::Page, u32>("pages").unwrap().key(77).ask(0)),
        Ok(78)
    );
    block_on(runtime.shutdown()).unwrap();

    let runtime = start(PROGRAM);
    let options = LaunchOptions::default().initial(Page([3; WORDS]));
    block_on(runtime.launch_actors("pages", count, options)).unwrap().detach();
    let runtime = within_bound(save(runtime), open());
    assert_eq!(
        block_on(runtime.kernel::<Page>("pages").unwrap().actor(count - 1).unwrap().ask(0)),
        Ok(3)
    );
    block_on(runtime.shutdown()).unwrap();

    let runtime = start(PROGRAM);
    let kernel =
        block_on(runtime.launch_actors::<Page>("pages", 1, LaunchOptions::default())).unwrap();
    let buffer = block_on(kernel.shared_buffer(&vec![Page([5; WORDS]); count as usize])).unwrap();
    let runtime = within_bound(save(runtime), open());
    let pages = block_on(runtime.kernel::<Page>("pages").unwrap().read_buffer(buffer)).unwrap();
    assert!(pages.len() == count as usize && pages.into_iter().all(|page| page.0[WORDS - 1] == 5));
    block_on(runtime.shutdown()).unwrap();

    let (runtime, count) = (start(PROGRAM), SIZE / 256);
    let edges = RoundOptions::graph((0..count).map(|edge| (edge % 1000, edge % 7, [1; 32])));
    block_on(runtime.launch_rounds("roads", [Junction; 1000], edges)).unwrap().detach();
    let runtime = within_bound(save(runtime), open());
    let report = block_on(runtime.round_kernel::<Junction>("roads").unwrap().run(1)).unwrap();
    assert_eq!(report.total, Sum(count.into()));
}
