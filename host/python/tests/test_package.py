import unittest

import dimod
import dimod.testing
import numpy as np
import pytest
import warpring
from warpring.dimod import WarpringSampler

SAMPLER = WarpringSampler("cpu")


@dimod.testing.load_sampler_bqm_tests(SAMPLER)
class TestDimodsOwn(unittest.TestCase):
    def test_api(self):
        dimod.testing.assert_sampler_api(SAMPLER)


def model(vartype):
    bqm = dimod.generators.gnp_random_bqm(10, 0.6, vartype, random_state=3)
    bqm.add_linear_from((label, -0.9) for label in bqm.variables)
    return bqm.relabel_variables({0: "z", 1: ("a", 1), 2: frozenset([2])})


@pytest.mark.parametrize("vartype", ["SPIN", "BINARY"])
@pytest.mark.parametrize("beta_range", [None, (0.1, 50)])
def test_it_finds_the_least_energy_whatever_the_threads(vartype, beta_range):
    bqm, effort = model(vartype), {"num_reads": 70, "num_sweeps": 200, "beta_range": beta_range}
    samples = SAMPLER.sample(bqm, seed=1, **effort)
    dimod.testing.assert_sampleset_energies(samples, bqm)
    least = dimod.ExactSolver().sample(bqm).first.energy
    # A guess would find it once in 1,024 reads.
    assert len(samples) == 70 and np.isclose(samples.record.energy, least).sum() >= 10
    again = WarpringSampler("cpu", threads=1).sample(bqm, seed=1, **effort)
    assert (again.record == samples.record).all()


def test_the_wheel_s_device_code_gives_the_cpu_s_samples():
    bqm, effort = model("SPIN"), {"num_reads": 3, "num_sweeps": 4, "seed": 1}
    samples = WarpringSampler("cuda").sample(bqm, **effort)
    assert (samples.record == SAMPLER.sample(bqm, **effort).record).all()


def test_a_constant_beta_gives_boltzmann_s_mean():
    bqm = dimod.BQM({"a": 1}, {}, 0, "SPIN")
    samples = SAMPLER.sample(bqm, (0.5, 0.5), 4096, 30, 3, "linear", 1)
    assert samples.record.sample.mean() == pytest.approx(-np.tanh(0.5), abs=0.05)


def test_a_custom_schedule_ends_at_its_last_beta():
    bqm = dimod.BQM({"a": 1}, {}, 0, "SPIN")
    schedule = {"beta_schedule_type": "custom", "beta_schedule": [9, 0.25]}
    # One step of the Gibbs rule forgets the state before it, and one of Metropolis's does not.
    # The latter passes over one spin in 32, here in both of its steps.
    for rule, mean in (("Gibbs", -np.tanh(0.25)), ("Metropolis", 2 * np.exp(-0.5) * 61 / 64 - 1)):
        samples = SAMPLER.sample(
            bqm, num_reads=4096, seed=1, proposal_acceptance_criteria=rule, **schedule
        )
        assert samples.record.sample.mean() == pytest.approx(mean, abs=0.05)
    assert samples.info["beta_range"] == (9, 0.25)
    assert len(samples.info["timing"]) == 3 and samples.info["timing"]["sampling_ns"] > 0
    with pytest.raises(ValueError, match="length"):
        SAMPLER.sample(bqm, num_sweeps=3, **schedule)


def test_an_interrupt_keeps_the_reads_so_far():
    answers = iter([False, True])
    samples = SAMPLER.sample(model("SPIN"), None, 500, 5, interrupt_function=lambda: next(answers))
    assert len(samples) == 64


@pytest.mark.parametrize("vartype", ["SPIN", "BINARY"])
def test_it_starts_from_the_initial_states(vartype):
    bqm = model(vartype)
    labels = list(bqm.variables)[::-1]
    states = np.random.default_rng(1).choice(sorted(bqm.vartype.value), (40, 10))
    samples = SAMPLER.sample(bqm, initial_states=(states, labels), num_sweeps=0)
    order = [samples.variables.index(label) for label in labels]
    assert (samples.record.sample[:, order] == states).all()


def test_bad_input_is_refused_or_warned_of():
    bqm = model("SPIN")
    for wrong in ({"num_reads": 0}, {"num_sweeps": -1}, {"beta_range": (0, 1)}, {"seed": -1}):
        with pytest.raises(ValueError):
            SAMPLER.sample(bqm, **wrong)
    with pytest.raises(ValueError, match="typo"):
        SAMPLER.sample(bqm, beta_schedule_type="typo")
    with pytest.raises(ValueError, match="NaN"):
        SAMPLER.sample_ising({0: float("nan")}, {})
    with pytest.warns(RuntimeWarning, match="1 couplings"):
        SAMPLER.sample_ising({}, {(0, 1): 1e12, (2, 3): 1})
    with pytest.warns(dimod.exceptions.SamplerUnknownArgWarning):
        SAMPLER.sample(bqm, colour="red")


def test_the_bundled_actors_run_in_each_space():
    with warpring.Runtime() as runtime:
        hops = runtime.launch_rounds(
            warpring.Hops, np.full(4, 2**32 - 1), edges=[(0, 1), (1, 2)], settings=0
        )
        assert hops.run(100).is_asleep
        assert hops.states()["value"].tolist() == [0, 1, 2, 2**32 - 1]
        places = np.array([[5, 5, 5], [5.5, 5, 5], [1, 1, 1]], np.float32)
        agents = runtime.launch_rounds(
            warpring.Agent, places, radius=2, corners=[(0, 0, 0), (9, 9, 9)]
        )
        with pytest.raises(warpring.DataError, match="corners"):
            runtime.launch_rounds(warpring.Agent, places, radius=2, corners=[(0, 0), (9, 9)])
        agents.run(1)
        assert (agents.states()["position"] != places).any(axis=1).tolist() == [True, True, False]
