//! Runs each case on each of its targets, in a child process.

use std::env;
use std::io::{Read, Seek};
use std::pin::Pin;
use std::process::Command;
use std::time::{Duration, Instant};

use futures_lite::future;
use libtest_mimic::{Arguments, Failed, Trial};
use wait_timeout::ChildExt;
use warpring::{Backend, Kernel, LaunchOptions, Runtime, RuntimeBuilder};
use warpring_suite_actors::{Add, Counter, Get, Node};

/// Names the one test that a child process is to run.
const CHILD: &str = "WARPRING_SUITE_CASE";
/// Set in a process that `run_again` started.
const AGAIN: &str = "WARPRING_SUITE_AGAIN";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Target {
    Cpu,
    Sim,
    Gpu,
}

pub const ALL: &[Target] = &[Target::Cpu, Target::Sim, Target::Gpu];
pub const CPU: &[Target] = &[Target::Cpu];
pub const CUDA: &[Target] = &[Target::Sim, Target::Gpu];
pub const SIM: &[Target] = &[Target::Sim];

pub type Outcome = Result<(), Box<dyn std::error::Error>>;

pub struct Case {
    pub name: &'static str,
    pub targets: &'static [Target],
    pub run: fn(Target) -> Pin<Box<dyn Future<Output = Outcome>>>,
}

/// Lists `async fn(Target) -> Outcome` functions as the cases for some targets.
macro_rules! cases {
    ($list:ident on $targets:ident: $($name:ident),+ $(,)?) => {
        pub const $list: &[crate::harness::Case] = &[$(crate::harness::Case {
            name: concat!(module_path!(), "::", stringify!($name)),
            targets: crate::harness::$targets,
            run: |target| Box::pin($name(target)),
        }),+];
    };
}
pub(crate) use cases;

impl Target {
    pub fn builder(self) -> RuntimeBuilder {
        let backend = if self == Self::Cpu { Backend::Cpu } else { Backend::Cuda };
        Runtime::builder(crate::PROGRAM).backend(backend).threads(2)
    }

    pub fn runtime(self) -> Runtime {
        self.builder().build().unwrap()
    }

    /// The size of a workload: `small` on the simulator, which is slow.
    pub fn size(self, usual: u32, small: u32) -> u32 {
        if self == Self::Sim { small } else { usual }
    }

    /// A runtime with one kernel of counters.
    pub async fn counters(
        self,
        count: u32,
        options: LaunchOptions<Counter>,
    ) -> (Runtime, Kernel<Counter>) {
        let runtime = self.runtime();
        let kernel = runtime.launch_actors("counters", count, options).await.unwrap();
        (runtime, kernel)
    }

    fn is_present(self) -> bool {
        let is_gpu = |device: &warpring::Device| {
            device.ordinal.is_some()
                && device.problem.is_none()
                && !device.description.contains("simulator")
        };
        match self {
            Self::Cpu => true,
            Self::Sim => cfg!(feature = "cuda") && env::var_os("WARPRING_SIM_DIR").is_some(),
            Self::Gpu => warpring::devices().iter().any(is_gpu),
        }
    }
}

/// Waits until `condition` holds. If it never does, the test's time limit ends the process.
pub fn eventually(mut condition: impl FnMut() -> bool) {
    while !condition() {
        std::thread::sleep(Duration::from_micros(200));
    }
}

/// Waits until every message has been handled.
pub async fn quiet(runtime: &Runtime) {
    runtime.quiescence(Duration::MAX).await.unwrap();
}

/// Waits until every message has been handled, and checks that there has been no dead letter.
pub async fn lossless(runtime: &Runtime) {
    runtime.quiescence_without_loss(Duration::MAX).await.unwrap();
}

/// Runs the current case again in a new process, with these variables, checks that it succeeds, and
/// returns what it wrote to stderr. The new process gets `None`, and so goes on to the case's body.
pub fn run_again(variables: &[(&str, &str)]) -> Option<String> {
    if env::var_os(AGAIN).is_some() {
        return None;
    }
    let mut command = Command::new(env::current_exe().unwrap());
    let output = command.env(AGAIN, "1").envs(variables.iter().copied()).output().unwrap();
    let stderr = String::from_utf8_lossy(&output.stderr).into_owned();
    assert!(output.status.success(), "{stderr}{}", output.status);
    Some(stderr)
}

/// Launches a kernel of nodes.
pub async fn nodes(
    runtime: &Runtime,
    name: &str,
    count: u32,
    options: LaunchOptions<Node>,
) -> Kernel<Node> {
    runtime.launch_actors(name, count, options).await.unwrap()
}

/// The total of each counter.
pub async fn totals(counters: &Kernel<Counter>) -> Vec<u64> {
    let (all, mut totals) = ((0..counters.actors()).map(|index| (index, Add(0))), Vec::new());
    counters.ask_all(all, |total| totals.push(total.unwrap())).await.unwrap();
    totals
}

/// The state of each node.
pub async fn states(nodes: &Kernel<Node>) -> Vec<Node> {
    let (all, mut states) = ((0..nodes.actors()).map(|index| (index, Get)), Vec::new());
    nodes.ask_all(all, |state| states.push(state.unwrap())).await.unwrap();
    states
}

/// Polls a future once, and checks that it is not ready.
pub async fn start<F: Future>(work: F) -> Pin<Box<F>> {
    let mut work = Box::pin(work);
    assert!(future::poll_once(&mut work).await.is_none(), "the future was ready at once");
    work
}

pub fn main(lists: &[&'static [Case]]) {
    let runs = (ALL.iter()).flat_map(|&target| {
        let cases = lists.iter().flat_map(|list| list.iter());
        cases.filter(move |case| case.targets.contains(&target)).map(move |case| {
            let name = case.name.replacen("behaviour", &format!("{target:?}").to_lowercase(), 1);
            (name, target, case)
        })
    });
    if let Ok(wanted) = env::var(CHILD) {
        let (_, target, case) = runs.into_iter().find(|(name, ..)| *name == wanted).unwrap();
        return warpring::block_on((case.run)(target)).unwrap();
    }
    let present: Vec<_> = ALL.iter().filter(|target| target.is_present()).collect();
    let arguments = Arguments::from_args();
    let shows_output = arguments.nocapture;
    let trials = runs.map(|(name, target, _)| {
        Trial::test(name.clone(), move || run_child(&name, target, shows_output))
            .with_ignored_flag(!present.contains(&&target))
    });
    libtest_mimic::run(&arguments, trials.collect()).exit();
}

fn run_child(name: &str, target: Target, shows_output: bool) -> Result<(), Failed> {
    let seconds = env::var("WARPRING_SUITE_SECONDS").map_or(Ok(120), |text| text.parse())?;
    let mut log = tempfile::tempfile()?;
    let mut command = Command::new(env::current_exe()?);
    command.env(CHILD, name);
    if !shows_output {
        command.stdout(log.try_clone()?).stderr(log.try_clone()?);
    }
    if target == Target::Sim {
        command.env("LD_LIBRARY_PATH", env::var("WARPRING_SIM_DIR")?);
        // The race checker and delayed stores are on, unless the environment turns them off.
        for check in ["WARPRING_SIM_RACES", "WARPRING_SIM_DELAY"] {
            command.env(check, env::var_os(check).unwrap_or("1".into()));
        }
    }
    let (started, mut child) = (Instant::now(), command.spawn()?);
    let verdict = match child.wait_timeout(Duration::from_secs(seconds))? {
        Some(status) if status.success() => return Ok(()),
        Some(status) => status.to_string(),
        None => {
            child.kill()?;
            child.wait()?;
            format!("killed after {:.0?}", started.elapsed())
        }
    };
    let mut output = Vec::new();
    log.rewind()?;
    log.read_to_end(&mut output)?;
    Err(format!("{}{verdict}", String::from_utf8_lossy(&output)).into())
}
