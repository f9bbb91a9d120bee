//! Runs one workload on one back end, and turns its samples into rows.

use std::collections::BTreeMap;
use std::thread;
use std::time::{Duration, Instant};

use warpring_runtime::{Backend, Error, Runtime, Tier, Verification, block_on};

use super::workload::{Body, Iterate};
use super::{
    Fingerprints, LaunchShape, Row, Sample, Settings, Setup, Status, Workload, fingerprints,
    references, statistics,
};

/// Lets the threads of the tier that ran before stop spinning.
const SETTLE: Duration = Duration::from_millis(1);
/// How long a workload's last messages may take.
pub(crate) const PATIENCE: Duration = Duration::from_secs(60);

/// A back end to measure, and whether this machine has it.
pub(crate) struct Target {
    pub backend: Backend,
    pub is_available: bool,
    is_simulated: bool,
    fallback_reason: Option<String>,
    fingerprints: Fingerprints,
}

impl Target {
    pub fn all(settings: &Settings) -> impl Iterator<Item = Self> {
        settings.backends.iter().map(|&backend| Self::find(backend))
    }

    fn find(backend: Backend) -> Self {
        if backend == Backend::Auto {
            let gpu = Self::find(Backend::Cuda);
            return match gpu.fallback_reason {
                None => gpu,
                fallback_reason => Self { fallback_reason, ..Self::find(Backend::Cpu) },
            };
        }
        // Listing the GPUs starts their driver.
        let mut devices = match backend {
            Backend::Cpu => vec![warpring_runtime::support::cpu_device()],
            _ => warpring_runtime::devices(),
        };
        devices.retain(|device| device.backend == backend);
        let usable = devices.iter().find(|device| device.problem.is_none());
        Self {
            backend,
            is_available: usable.is_some(),
            is_simulated: usable.is_some_and(|device| device.description.contains("PTX simulator")),
            fallback_reason: devices[0].problem.clone().filter(|_| usable.is_none()),
            fingerprints: Fingerprints::of(usable),
        }
    }

    pub fn has(&self, workload: &Workload) -> bool {
        self.backend == Backend::Cuda || matches!(workload.body, Body::Actors(..))
    }

    pub fn scale(&self, workload: &Workload, settings: &Settings) -> u32 {
        match (self.is_simulated, settings.quick) {
            (true, _) => workload.scale.simulated,
            (false, true) => workload.scale.quick,
            (false, false) => workload.scale.full,
        }
    }

    /// The workload's runtime, unless it needs none.
    pub fn runtime(&self, workload: &Workload) -> Result<Option<Runtime>, Error> {
        let Body::Actors(program, _) = &workload.body else {
            return Ok(None);
        };
        (workload.configure)(Runtime::builder(*program)).backend(self.backend).build().map(Some)
    }
}

/// A workload that has been set up.
pub(crate) struct Instance<'a> {
    pub iterate: Iterate<'a>,
    pub shape: Option<LaunchShape>,
    verifications: Vec<Box<dyn Fn() -> Option<Verification>>>,
}

impl<'a> Instance<'a> {
    pub fn new(
        workload: &Workload,
        runtime: Option<&'a Runtime>,
        tier: Tier,
        scale: u32,
    ) -> Result<Self, Error> {
        match &workload.body {
            Body::Actors(_, set_up) => {
                let mut setup = Setup::new(runtime.expect("actors have a runtime"), tier, scale);
                let iterate = set_up(&mut setup)?;
                Ok(Self { iterate, shape: setup.shape, verifications: setup.verifications })
            }
            Body::Reference(set_up) => {
                let (shape, iterate) = set_up(scale)?;
                Ok(Self { iterate, shape: Some(shape), verifications: Vec::new() })
            }
        }
    }
}

/// One tier's row, while it is being measured.
struct Trial {
    row: Row,
    /// One for each iteration after the warm-up.
    samples: Vec<Sample>,
    checks: u64,
}

impl Trial {
    fn fail(&mut self, problem: impl ToString) {
        self.row.status = Status::Failed;
        self.row.problems.push(problem.to_string());
    }

    fn mismatch(&mut self, problem: String) {
        self.row.oracle_matches = Some(false);
        self.fail(problem);
    }

    fn has_no_problem(&self) -> bool {
        self.row.problems.is_empty()
    }

    fn iterate(&mut self, instance: &mut Instance<'_>, is_measured: bool, is_last: bool) {
        let mut sample = Sample { is_last, ..Sample::default() };
        let result = (instance.iterate)(&mut sample);
        self.checks += sample.checks;
        match (sample.mismatch.take(), result) {
            (Some(mismatch), _) => self.mismatch(format!("the oracle differs: {mismatch}")),
            (None, Err(error)) => self.fail(error),
            (None, Ok(())) if sample.spans.is_empty() => self.fail("an iteration timed nothing"),
            (None, Ok(())) => self.samples.extend(is_measured.then_some(sample)),
        }
    }

    fn verify(&mut self, instance: &Instance<'_>, runtime: Option<&Runtime>) {
        if let Some(runtime) =
            runtime.filter(|_| self.has_no_problem() && self.row.tier == Tier::Checked)
            && let Err(error) = block_on(runtime.quiescence(PATIENCE))
        {
            self.fail(error);
        }
        for mismatch in instance.verifications.iter().filter_map(|read| read()?.first_mismatch) {
            self.mismatch(format!("the replay differs: {mismatch}"));
        }
    }

    fn conclude(&mut self, target: &Target) {
        if self.has_no_problem() && self.checks == 0 {
            self.fail("the workload checked no result");
        }
        if self.has_no_problem() {
            self.row.oracle_matches = Some(true);
            self.row.bytes_moved = self.samples.last().map(|last| last.bytes).filter(|&n| n != 0);
            self.row.status = if target.is_simulated { Status::Simulated } else { Status::Passed };
        }
        if self.row.status == Status::Passed {
            self.row.timing = Some(statistics::timing(&self.samples));
            self.row.figures = statistics::figures(&self.samples);
        }
    }

    /// Each round gives one ratio, of samples that are close in time.
    fn compare_with(&mut self, production: &Self, is_throughput: bool) {
        if self.row.timing.is_none() || production.row.timing.is_none() {
            return;
        }
        let rounds = production.samples.iter().zip(&self.samples);
        let ratios = rounds.map(|(production, ours)| production.mean() / ours.mean());
        let (ratio, bound) = statistics::median_and_bound(ratios);
        self.row.figures.insert("tier_ratio".into(), ratio);
        let limit = match (self.row.tier, self.row.backend) {
            (Tier::Observable, _) if is_throughput => 0.97,
            (Tier::Checked, Backend::Cpu) if is_throughput => 0.10,
            _ => return,
        };
        self.row.figures.insert("tier_ratio_bound".into(), bound);
        self.row.figures.insert("tier_ratio_limit".into(), limit);
        if bound < limit {
            let (percent, limit) = (100.0 * ratio, 100.0 * limit);
            let problem = format!("{percent:.1}% of Production's throughput, under {limit:.0}%");
            self.row.problems.push(problem);
        }
    }
}

pub(crate) fn rows(workload: &Workload, target: &Target, settings: &Settings) -> Vec<Row> {
    let (tiers, ptx): (&[_], _) = match &workload.body {
        Body::Actors(program, _) if settings.tiers => {
            (&[Tier::Production, Tier::Observable, Tier::Checked], program.ptx())
        }
        Body::Actors(program, _) => (&[Tier::Production], program.ptx()),
        Body::Reference(_) => (&[Tier::Production], Some(references::ALL_PTX)),
    };
    let mut blank = Row {
        workload: workload.name.clone(),
        backend: target.backend,
        tier: Tier::Production,
        scale: target.scale(workload, settings),
        status: Status::Unavailable,
        oracle_matches: None,
        timing: None,
        timing_scope: workload.timing_scope.clone(),
        fallback_reason: target.fallback_reason.clone(),
        launch_shape: None,
        bytes_moved: None,
        fingerprints: target.fingerprints.clone(),
        figures: BTreeMap::new(),
        problems: Vec::new(),
    };
    let on_gpu = target.is_available && target.backend == Backend::Cuda;
    let lacks_code = on_gpu && ptx.is_none();
    blank.fingerprints.ptx = ptx.filter(|_| on_gpu).map(fingerprints::of_ptx);
    if lacks_code {
        blank.fallback_reason = Some("the program has no device code".into());
    }
    let trial = |&tier| Trial { row: Row { tier, ..blank.clone() }, samples: vec![], checks: 0 };
    let mut trials: Vec<_> = tiers.iter().map(trial).collect();

    if target.is_available && !lacks_code {
        run(workload, target, settings, &mut trials);
        trials.iter_mut().for_each(|trial| trial.conclude(target));
        if let [production, others @ ..] = &mut trials[..] {
            for other in others {
                other.compare_with(production, workload.is_throughput);
            }
        }
    }
    trials.into_iter().map(|trial| trial.row).collect()
}

/// Each tier has a runtime of its own, so that no tier's threads look after another's workers.
fn run(workload: &Workload, target: &Target, settings: &Settings, trials: &mut [Trial]) {
    let runtimes: Vec<_> = trials.iter().map(|_| target.runtime(workload)).collect();
    let mut running = Vec::new();
    for (trial, runtime) in trials.iter_mut().zip(&runtimes) {
        let set_up = runtime.as_ref().map_err(Clone::clone).and_then(|runtime| {
            let runtime = runtime.as_ref();
            Ok((Instance::new(workload, runtime, trial.row.tier, trial.row.scale)?, runtime))
        });
        match set_up {
            Ok((instance, runtime)) => {
                trial.row.launch_shape = instance.shape;
                running.push((trial, instance, runtime));
            }
            Err(error) => trial.fail(error),
        }
    }

    // Nothing is timed on the simulator, and two rounds show that state carries over.
    let (warmup, iterations) = match target.is_simulated {
        true => (0, 2),
        false if workload.is_slow => {
            (settings.warmup.min(1).into(), settings.iterations.clamp(1, 5).into())
        }
        false => (u64::from(settings.warmup), u64::from(settings.iterations.max(1))),
    };
    let (count, start) = (running.len(), Instant::now());
    for round in 0..warmup + iterations {
        let is_late = round != 0 && start.elapsed() >= settings.row_limit;
        let is_last = is_late || round + 1 == warmup + iterations;
        for turn in 0..count {
            // Each round starts with another tier.
            let (trial, instance, _) = &mut running[(round as usize + turn) % count];
            if trial.has_no_problem() {
                if count > 1 {
                    thread::sleep(SETTLE);
                }
                trial.iterate(instance, is_last || round >= warmup, is_last);
            }
        }
        if is_last {
            break;
        }
    }

    for (trial, instance, runtime) in running {
        trial.verify(&instance, runtime);
    }
    for (trial, runtime) in trials.iter_mut().zip(runtimes) {
        if let Ok(Some(runtime)) = runtime
            && let Err(error) = block_on(runtime.shutdown())
        {
            trial.fail(error);
        }
    }
}
