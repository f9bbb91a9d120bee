//! Sweeps and partition functions. The library launches these kernels, always at Production.

use warpring::bench::{Sample, Scale, Setup, Workload};
use warpring::{Backend, Error, Runtime};
use warpring_pbit::{self as pbit, Effort, Ensemble, Model, PROGRAM, Rule};

const BETA: f64 = 0.4;
/// How many sweeps an iteration makes.
const SWEEPS: u64 = 20;

pub fn workloads() -> Vec<Workload> {
    let spins = |count| Scale { full: count, quick: count, simulated: 40 };
    vec![
        sweeps("pbit-sweep-1k", spins(1000), false),
        sweeps("pbit-sweep-10k", spins(10_000), false),
        sweeps("pbit-updates", spins(1000), true),
        exact().scale(Scale { full: 20, quick: 20, simulated: 12 }),
        annealed().scale(Scale { full: 32, quick: 32, simulated: 4 }),
    ]
}

fn runtime_error(error: pbit::Error) -> Error {
    match error {
        pbit::Error::Runtime(error) => error,
        other => Error::Invalid(other.to_string()),
    }
}

/// A square lattice that is wound into a helix, with couplings of ±1.
fn glass(spins: usize) -> impl Iterator<Item = (usize, usize, f64)> {
    (0..2 * spins).map(move |edge| {
        let (spin, stride) = (edge / 2, if edge % 2 == 0 { 1 } else { spins.isqrt() | 1 });
        let sign = super::vectors::scrambled(edge as u64) & 2;
        (spin, (spin + stride) % spins, sign as f64 - 1.0)
    })
}

fn model(spins: usize) -> Result<Model, pbit::Error> {
    let mut model = Model::new(spins)?;
    glass(spins).try_for_each(|(i, j, weight)| model.couple(i, j, weight))?;
    Ok(model)
}

fn energy(spins: &[i8]) -> f64 {
    glass(spins.len()).map(|(i, j, weight)| -weight * f64::from(spins[i] * spins[j])).sum()
}

struct Sweeper {
    spins: usize,
    ensemble: Ensemble,
    replicas: usize,
    /// How many sweeps have been made.
    made: u64,
}

impl Sweeper {
    async fn launch(runtime: &Runtime, spins: usize, replicas: usize) -> Result<Self, pbit::Error> {
        let ensemble = Ensemble::launch(runtime, &model(spins)?, replicas, 1).await?;
        ensemble.set_beta(BETA).await?;
        Ok(Self { spins, ensemble, replicas, made: 0 })
    }

    async fn iterate(&mut self, each: u64, sample: &mut Sample) -> Result<(), pbit::Error> {
        sample.time(SWEEPS * each, self.ensemble.sweep(Rule::GIBBS, SWEEPS)).await?;
        self.made += SWEEPS;
        if sample.is_last() {
            let (last, energies) = (self.replicas - 1, self.ensemble.energies().await?);
            sample.check(energies[last], energy(&self.ensemble.spins(last).await?));
            let runtime =
                Runtime::builder(PROGRAM).backend(Backend::Cpu).threads(1).avx2(false).build()?;
            let twin = Self::launch(&runtime, self.spins, 1).await?.ensemble;
            twin.sweep(Rule::GIBBS, self.made).await?;
            sample.check(self.ensemble.spins(0).await?, twin.spins(0).await?);
        }
        Ok(())
    }
}

/// Enough replicas to fill the back end.
fn enough_replicas(setup: &Setup<'_>) -> usize {
    // At the simulator's scale, two actors do.
    if setup.runtime().backend() == Backend::Cuda && setup.scale() >= 1000 { 32 * 2048 } else { 64 }
}

fn sweeps(name: &str, scale: Scale, counts_updates: bool) -> Workload {
    Workload::new(
        name,
        PROGRAM,
        async move |setup| {
            let replicas = if counts_updates { enough_replicas(setup) } else { 32 };
            Sweeper::launch(setup.runtime(), setup.scale() as usize, replicas)
                .await
                .map_err(runtime_error)
        },
        async move |sweeper, _, sample| {
            let each = if counts_updates { sweeper.replicas * sweeper.spins } else { 1 };
            sweeper.iterate(each as u64, sample).await.map_err(runtime_error)
        },
    )
    .scale(scale)
    .runtime(|builder| builder.threads(1).device_share(1.0))
    .timing_scope(if counts_updates {
        "one Gibbs update, in asks for 20 sweeps of many replicas; one CPU thread; Production tier"
    } else {
        "one Gibbs sweep of 32 replicas, in an ask for 20; one CPU thread; Production tier"
    })
}

fn exact() -> Workload {
    Workload::new(
        "pbit-ln-z-20",
        PROGRAM,
        async |setup| {
            let count = setup.scale() as usize;
            let edges = Vec::from_iter(glass(count));
            let weight = |state: u32| {
                let bond = |&(i, j, weight): &(usize, usize, f64)| {
                    if (state >> i ^ state >> j) & 1 == 0 { weight } else { -weight }
                };
                (BETA * edges.iter().map(bond).sum::<f64>()).exp()
            };
            Ok((
                model(count).map_err(runtime_error)?,
                (0..1 << count).map(weight).sum::<f64>().ln(),
            ))
        },
        async |(model, expected), runtime, sample| {
            let found = sample.time(1, pbit::exact_ln_z(runtime, model, BETA, drop)).await;
            check_near(sample, found.map_err(runtime_error)?, *expected, 1e-9);
            Ok(())
        },
    )
    .runtime(|builder| builder.device_share(1.0))
    .timing_scope("one enumeration, with its kernel's launch and uploads; Production tier")
}

fn annealed() -> Workload {
    Workload::new(
        "pbit-ln-z-1024",
        PROGRAM,
        async |setup| Model::torus(setup.scale() as usize).map_err(runtime_error),
        async |torus, runtime, sample| {
            // From Kaufman's formula.
            let expected = if torus.spins() == 16 { 14.561_093_023_844 } else { 900.478_307_763 };
            let effort = Effort { sweeps: torus.spins() as u64, replicas: 128, seed: 1 };
            let found =
                sample.time(1, pbit::annealed_ln_z(runtime, torus, BETA, effort, drop)).await;
            let found = found.map_err(runtime_error)?;
            sample.figure("stderr", found.stderr);
            check_near(sample, found.value, expected, 4.0 * found.stderr);
            Ok(())
        },
    )
    .runtime(|builder| {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        builder.threads(cores as u32).device_share(1.0)
    })
    .timing_scope(
        "one estimate from 128 replicas and 1,024 sweeps, with the launch; Production tier",
    )
}

fn check_near(sample: &mut Sample, found: f64, expected: f64, tolerance: f64) {
    sample.check(if (found - expected).abs() <= tolerance { expected } else { found }, expected);
}
