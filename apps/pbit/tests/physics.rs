//! The samplers against exact values.

use warpring::{Backend, Runtime, block_on};
use warpring_pbit::{
    Effort, Ensemble, Error, Estimate, Model, PROGRAM, Rule, annealed_ln_z, exact_ln_z, max_cut,
    sample,
};

const RULES: [Rule; 3] = [Rule::METROPOLIS, Rule::GIBBS, Rule::GILLESPIE];

fn runtime(threads: u32, avx2: bool) -> Runtime {
    Runtime::builder(PROGRAM).backend(Backend::Cpu).threads(threads).avx2(avx2).build().unwrap()
}

fn effort(sweeps: u64, replicas: usize) -> Effort {
    Effort { sweeps, replicas, seed: 1 }
}

#[track_caller]
fn assert_within_error(found: Estimate, exact: f64, largest_error: f64) {
    assert!(found.stderr > 0.0 && found.stderr < largest_error, "{found:?}");
    assert!((found.value - exact).abs() < 4.0 * found.stderr, "{found:?}, and not {exact}");
}

/// A model in a form that the tests can sum by themselves.
struct Plain {
    biases: Vec<f64>,
    edges: Vec<(usize, usize, f64)>,
}

impl Plain {
    /// Half of all pairs are coupled, with either sign.
    fn frustrated(spins: usize, weight: fn(&mut fastrand::Rng) -> f64) -> Self {
        let mut random = fastrand::Rng::with_seed(spins as u64);
        let mut edges = Vec::new();
        for (i, j) in (0..spins).flat_map(|i| (0..i).map(move |j| (i, j))) {
            if random.bool() {
                edges.push((i, j, weight(&mut random)));
            }
        }
        Self { edges, biases: (0..spins).map(|_| random.f64() - 0.5).collect() }
    }

    fn model(&self) -> Model {
        let mut model = Model::new(self.biases.len()).unwrap();
        self.edges.iter().for_each(|&(i, j, weight)| model.couple(i, j, weight).unwrap());
        self.biases.iter().enumerate().for_each(|(i, &bias)| model.set_bias(i, bias).unwrap());
        model
    }

    fn energy(&self, spin: impl Fn(usize) -> f64) -> f64 {
        let bonds: f64 = self.edges.iter().map(|&(i, j, weight)| weight * spin(i) * spin(j)).sum();
        -bonds - self.biases.iter().enumerate().map(|(i, bias)| bias * spin(i)).sum::<f64>()
    }

    fn energies(&self) -> Vec<f64> {
        let energy = |state: u32| self.energy(|i| f64::from(state >> i & 1) * 2.0 - 1.0);
        (0..1 << self.biases.len()).map(energy).collect()
    }

    /// ln Z, and the mean energy per spin.
    fn exact(&self, beta: f64) -> (f64, f64) {
        let energies = self.energies();
        let least = energies.iter().copied().fold(f64::MAX, f64::min);
        let weight = |energy: &f64| (beta * (least - energy)).exp();
        let total: f64 = energies.iter().map(weight).sum();
        let mean = energies.iter().map(|energy| energy * weight(energy)).sum::<f64>() / total;
        (total.ln() - beta * least, mean / self.biases.len() as f64)
    }
}

fn real(random: &mut fastrand::Rng) -> f64 {
    2.0 * random.f64() - 1.0
}

fn whole(random: &mut fastrand::Rng) -> f64 {
    random.i32(-2..=2).into()
}

#[test]
fn each_rule_gives_kaufmans_energies() {
    let runtime = runtime(2, true);
    let cases =
        [(4, 0.4, -1.379116), (32, 0.3, -0.704499), (32, 0.4, -1.107292), (32, 0.5, -1.745565)];
    for (side, beta, exact) in cases {
        let torus = Model::torus(side).unwrap();
        for rule in RULES {
            let (burn_in, sweeps) = match side {
                4 => (100, 5000),
                _ => (if beta < 0.44 { 1000 } else { 10_000 }, 200),
            };
            let run = sample(&runtime, &torus, rule, beta, burn_in, effort(sweeps, 32), drop);
            assert_within_error(block_on(run).unwrap().energy_per_spin, exact, 0.006);
        }
    }
}

/// The ring is where Metropolis sweeps in a fixed order miss states, unless they skip some flips.
#[test]
fn each_rule_gives_the_enumerated_energy_of_small_graphs() {
    let runtime = runtime(2, true);
    let ring =
        Plain { biases: vec![0.0; 8], edges: (0..8).map(|i| (i, (i + 1) % 8, 1.0)).collect() };
    let lone = Plain::frustrated(1, real);
    for plain in [Plain::frustrated(11, real), Plain::frustrated(9, whole), ring, lone] {
        for rule in RULES {
            let model = plain.model();
            let run = sample(&runtime, &model, rule, 0.6, 500, effort(4000, 64), drop);
            assert_within_error(block_on(run).unwrap().energy_per_spin, plain.exact(0.6).1, 0.003);
        }
    }
}

/// Strong biases and no couplings: a spin relaxes from random as `1 − exp(−t)`. So many spins also
/// take a unit of time over several steps.
#[test]
fn gillespie_time_is_continuous_and_its_averages_are_weighted_by_time() {
    let spins = 20_000;
    let model = Plain { biases: vec![1.0; spins], edges: Vec::new() }.model();
    let runtime = runtime(1, true);
    let per_spin = |energies: Vec<f64>| energies.iter().sum::<f64>() / (32 * spins) as f64;
    block_on(async {
        let ensemble = Ensemble::launch(&runtime, &model, 32, 1).await.unwrap();
        ensemble.set_beta(50.0).await.unwrap();
        let mean = per_spin(ensemble.measure(Rule::GILLESPIE, 1).await.unwrap());
        let last = per_spin(ensemble.energies().await.unwrap());
        let left = (-1f64).exp();
        assert!((mean + left).abs() < 0.005 && (last + 1.0 - left).abs() < 0.005, "{mean}, {last}");
    });
}

#[test]
fn enumeration_is_right_to_nine_places_at_any_temperature() {
    let runtime = runtime(2, true);
    let ln_z = |model: &Model, beta| block_on(exact_ln_z(&runtime, model, beta, drop)).unwrap();
    for (beta, exact) in [(0.3, 12.785523325714), (0.4, 14.561093023844)] {
        assert!((ln_z(&Model::torus(4).unwrap(), beta) - exact).abs() < 1e-9);
    }
    for plain in [1, 2, 5, 10, 11, 15].map(|spins| Plain::frustrated(spins, real)) {
        for beta in [0.0, 0.7, 40.0, 3000.0] {
            let (found, exact) = (ln_z(&plain.model(), beta), plain.exact(beta).0);
            assert!((found - exact).abs() < 1e-9, "{beta}: {found}, and not {exact}");
        }
    }
    let edges = (0..30).map(|i| (i, (i + 1) % 30, -1.0)).collect();
    let ring = Plain { biases: vec![0.0; 30], edges }.model();
    let exact = ((2.0 * 1.5f64.cosh()).powi(30) + (2.0 * 1.5f64.sinh()).powi(30)).ln();
    assert!((ln_z(&ring, 1.5) - exact).abs() < 1e-9);
}

#[test]
fn annealing_finds_ln_z_within_its_error() {
    let (runtime, plain) = (runtime(2, true), Plain::frustrated(14, real));
    let ln_z =
        |model: &Model, beta, effort| block_on(annealed_ln_z(&runtime, model, beta, effort, drop));
    // With few sweeps, a weight that is taken one sweep late would show.
    for sweeps in [7, 500] {
        let found = ln_z(&plain.model(), 0.8, effort(sweeps, 4096)).unwrap();
        assert_within_error(found, plain.exact(0.8).0, 0.06);
    }
    for (beta, exact) in [(0.3, 809.532488660), (0.4, 900.478307763)] {
        let found = ln_z(&Model::torus(32).unwrap(), beta, effort(4000, 64)).unwrap();
        assert_within_error(found, exact, 0.15);
    }
}

#[test]
fn the_best_cut_of_a_small_graph_is_found_at_any_scale() {
    let runtime = runtime(2, true);
    for scale in [1e-12, 1.0, 1e12] {
        let mut plain = Plain { biases: vec![0.0; 14], ..Plain::frustrated(14, real) };
        plain.edges.iter_mut().for_each(|edge| edge.2 *= scale);
        let total: f64 = plain.edges.iter().map(|edge| edge.2).sum();
        let best = (total + plain.energies().into_iter().fold(f64::MIN, f64::max)) / 2.0;
        let cut = block_on(max_cut(&runtime, &plain.model(), effort(100, 5), drop)).unwrap();
        let of_spins = (total + plain.energy(|i| cut.spins[i].into())) / 2.0;
        assert!((cut.weight / best - 1.0).abs() < 1e-12 && (of_spins / best - 1.0).abs() < 1e-12);
    }
}

#[test]
fn energies_are_those_of_the_spins_on_both_sides_of_a_bytes_reach() {
    let runtime = runtime(1, true);
    for heavy in [253.0, 254.0, 255.0, -254.0, -255.0, 1e6] {
        let plain =
            Plain { biases: vec![0.25, 0.0, -1.0], edges: vec![(0, 1, heavy), (0, 2, -1.0)] };
        let ensemble = block_on(Ensemble::launch(&runtime, &plain.model(), 40, 1)).unwrap();
        for (replica, energy) in block_on(ensemble.energies()).unwrap().into_iter().enumerate() {
            let spins = block_on(ensemble.spins(replica)).unwrap();
            assert_eq!(energy, plain.energy(|i| spins[i].into()));
        }
    }
}

#[test]
fn one_seed_gives_one_result_with_any_threads_and_instructions() {
    for model in [real, whole].map(|weight| Plain::frustrated(21, weight).model()) {
        let results = |runtime: Runtime, seed| {
            let effort = Effort { seed, ..effort(20, 70) };
            (
                RULES.map(|rule| {
                    block_on(sample(&runtime, &model, rule, 0.3, 10, effort, drop)).unwrap()
                }),
                block_on(annealed_ln_z(&runtime, &model, 0.3, effort, drop)).unwrap(),
                block_on(exact_ln_z(&runtime, &model, 0.3, drop)).unwrap(),
            )
        };
        let first = results(runtime(1, false), 5);
        assert_eq!(results(runtime(3, true), 5), first);
        assert_ne!(results(runtime(1, false), 6).0, first.0);
    }
}

#[test]
fn a_bias_and_a_temperature_take_effect_during_an_endless_run() {
    let runtime = runtime(1, true);
    let ensemble = block_on(Ensemble::launch(&runtime, &Model::new(1).unwrap(), 32, 1)).unwrap();
    let mut endless = Box::pin(ensemble.sweep(Rule::GIBBS, u64::MAX));
    let mut context = std::task::Context::from_waker(std::task::Waker::noop());
    assert!(endless.as_mut().poll(&mut context).is_pending());
    block_on(async {
        ensemble.set_beta(100.0).await.unwrap();
        for (bias, spin) in [(2.0, 1), (-2.0, -1)] {
            ensemble.set_bias(0, bias).await.unwrap();
            while ensemble.energies().await.unwrap() != [-2.0; 32] {}
            assert_eq!(ensemble.spins(31).await.unwrap(), [spin]);
        }
    });
}

#[test]
fn arguments_out_of_range_are_errors() {
    let (runtime, mut model) = (runtime(1, true), Model::new(31).unwrap());
    let ensemble = block_on(Ensemble::launch(&runtime, &model, 3, 1)).unwrap();
    for result in [
        Model::new(0).map(drop),
        Model::torus(usize::MAX).map(drop),
        model.couple(0, 31, 1.0),
        model.couple(2, 2, 1.0),
        model.couple(0, 1, f64::NAN),
        block_on(ensemble.set_bias(31, 1.0)),
        block_on(ensemble.set_beta(-1.0)),
        block_on(ensemble.spins(3)).map(drop),
        block_on(Ensemble::launch(&runtime, &model, usize::MAX, 1)).map(drop),
        block_on(exact_ln_z(&runtime, &model, 1.0, drop)).map(drop),
        block_on(annealed_ln_z(&runtime, &model, 1.0, effort(1, 1), drop)).map(drop),
    ] {
        assert!(matches!(result, Err(Error::Invalid(_))), "{result:?}");
    }
}
