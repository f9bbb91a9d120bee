//! The extension module of the Python package `warpring`: the bundled actors, and annealing for `dimod.py`.

use pyo3::buffer::PyBuffer;
use pyo3::prelude::*;
use warpring::include_program;
use warpring_actors::Bundled;
use warpring_pbit::{Ensemble, Error, Model, Rule, Schedule};
use warpring_python::raw::{Data, Runtime, Task, raise};

#[pymodule]
fn _actors(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<Annealing>()?;
    // It is the key of the kernel that `warpring node` serves.
    let series_key = <[u64; 2] as Data>::LAYOUT;
    warpring_python::install(module, include_program!(Bundled), &[series_key], None)
}

fn exception(error: Error) -> PyErr {
    match error {
        Error::Runtime(error) => raise(error),
        other => raise(warpring::Error::Invalid(other.to_string())),
    }
}

/// An Ising model, with the signs of `dimod`: a positive coupling favours spins that differ.
#[pyclass(frozen, name = "_Annealing")]
struct Annealing(Model);

#[pymethods]
impl Annealing {
    #[new]
    fn new(
        py: Python<'_>,
        biases: PyBuffer<f64>,
        ends: [PyBuffer<u32>; 2],
        weights: PyBuffer<f64>,
    ) -> PyResult<Self> {
        let (biases, weights) = (biases.to_vec(py)?, weights.to_vec(py)?);
        let ends = ends[0].to_vec(py)?.into_iter().zip(ends[1].to_vec(py)?);
        let mut model = Model::new(biases.len()).map_err(exception)?;
        for (spin, bias) in biases.into_iter().enumerate() {
            model.set_bias(spin, -bias).map_err(exception)?;
        }
        for ((first, second), weight) in ends.zip(weights) {
            model.couple(first as usize, second as usize, -weight).map_err(exception)?;
        }
        Ok(Self(model))
    }

    /// How many couplings are lost in rounding.
    fn erased(&self) -> usize {
        self.0.erased_couplings().count()
    }

    /// The first and the last β of the fitted schedule.
    fn beta_range(&self) -> (f64, f64) {
        let schedule = Schedule::fit(&self.0);
        (schedule.beta(0.0), schedule.beta(1.0))
    }

    /// Its result has each read's spins, as bytes. `stretches` are the sweeps and the last β of each part of the run,
    /// within which β is linear. With none, the schedule is fitted, and the rule is that of Metropolis. `start` has the first spins,
    /// and whether the rule is that of Gibbs.
    fn run(
        &self,
        py: Python<'_>,
        place: (String, Option<u32>),
        effort: (usize, u64, u64),
        stretches: Option<Vec<(u64, f64)>>,
        start: (Vec<u8>, bool),
    ) -> PyResult<Task> {
        let ((backend, threads), (reads, sweeps, seed), (initial, is_gibbs)) =
            (place, effort, start);
        let runtime = Runtime::start(py, warpring_pbit::PROGRAM, &backend, (threads, None, None))?;
        let (model, initial) =
            (self.0.clone(), Vec::from_iter(initial.iter().map(|&spin| spin as i8)));
        let rule = if is_gibbs { Rule::GIBBS } else { Rule::METROPOLIS };
        let anneal = async move {
            let ensemble = Ensemble::launch(&runtime, &model, reads, seed).await?;
            ensemble.set_spins(&initial).await?;
            match stretches {
                None => Schedule::fit(&model).run(&ensemble, sweeps, |_| ()).await?,
                Some(stretches) => {
                    for (sweeps, beta) in stretches {
                        ensemble.anneal(rule, beta, sweeps).await?;
                    }
                }
            }
            let mut spins = Vec::new();
            for read in 0..reads {
                spins.extend(ensemble.spins(read).await?.into_iter().map(|spin| spin as u8));
            }
            runtime.shutdown().await?;
            Ok(spins)
        };
        Ok(Task::with(anneal, |spins: Result<Vec<u8>, Error>| spins.map_err(exception)))
    }
}
