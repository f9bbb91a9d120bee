"""Simulated annealing on Warpring's actors, as a `dimod` sampler."""

from __future__ import annotations

import secrets
import time
import warnings
from collections.abc import Callable, Sequence
from numbers import Integral
from typing import Any, Literal

import dimod
import numpy as np
from numpy.typing import NDArray

from ._actors import _Annealing  # type: ignore[attr-defined]

__all__ = ["WarpringSampler"]

_PARAMETERS = """beta_range num_reads num_sweeps num_sweeps_per_beta beta_schedule_type seed
    interrupt_function beta_schedule initial_states initial_states_generator randomize_order
    proposal_acceptance_criteria"""

# The sweeps and the last β of each part of a run. Within a part, β is linear.
_Stretches = list[tuple[int, float]]


def _whole(name: str, value: Any, least: int) -> int:
    if not isinstance(value, Integral):
        raise TypeError(f"`{name}` must be an integer, not {value!r}")
    if not least <= int(value) < 2**64:
        raise ValueError(f"`{name}` must be from {least} to 2**64 - 1, not {value}")
    return int(value)


def _betas(beta_range: Sequence[float], kind: str, done: NDArray[Any]) -> NDArray[Any]:
    """β when these fractions of the run are done."""
    if len(beta_range) != 2 or not all(beta >= 0 for beta in beta_range):
        raise ValueError(f"`beta_range` must be two numbers of at least 0, not {beta_range!r}")
    if kind == "geometric" and min(beta_range) == 0:
        raise ValueError("a geometric schedule cannot have a β of 0")
    hot, cold = beta_range
    return np.asarray(
        hot * (cold / hot) ** done if kind == "geometric" else hot + (cold - hot) * done
    )


def _steps(betas: NDArray[Any], sweeps: int) -> _Stretches:
    """So many sweeps at each β."""
    return [(count, beta) for beta in betas.tolist() for count in (1, sweeps - 1) if count]


def _ramp(beta_range: Sequence[float], kind: str, sweeps: int, per_beta: int) -> _Stretches:
    count, left = divmod(sweeps, per_beta)
    if left:
        raise ValueError("`num_sweeps` must be a multiple of `num_sweeps_per_beta`")
    ends = np.linspace(1, count, count if per_beta > 1 else min(count, 100)).round().astype(int)
    betas = _betas(beta_range, kind, (ends - 1) / (count - 1) if count > 1 else np.ones(count))
    if per_beta > 1:
        return _steps(betas, per_beta)
    return list(zip(np.diff(ends, prepend=0).tolist(), betas.tolist(), strict=True))


def _custom(schedule: Any, sweeps: int | None, per_beta: int) -> NDArray[Any]:
    betas = np.asarray([] if schedule is None else schedule, float)
    if betas.ndim != 1 or not betas.size or not (betas >= 0).all():
        raise ValueError("a custom schedule needs a `beta_schedule` of numbers of at least 0")
    if sweeps not in (None, len(betas) * per_beta):
        raise ValueError("`num_sweeps` must be `num_sweeps_per_beta` times the schedule's length")
    return betas


class WarpringSampler(dimod.Sampler, dimod.Initialized):  # type: ignore[misc]
    """Takes the place of `dwave.samplers.SimulatedAnnealingSampler`.

    The reads run side by side, in groups of 32. The same seed gives the same samples on any number
    of threads, and on a GPU.
    """

    def __init__(
        self, backend: Literal["auto", "cpu", "cuda"] = "auto", *, threads: int | None = None
    ) -> None:
        self._place = backend, threads

    @property
    def parameters(self) -> dict[str, list[str]]:
        return {name: [] for name in _PARAMETERS.split()}

    @property
    def properties(self) -> dict[str, Any]:
        return {"beta_schedule_options": ("linear", "geometric", "custom")}

    def sample(
        self,
        bqm: dimod.BinaryQuadraticModel,
        beta_range: Sequence[float] | None = None,
        num_reads: int | None = None,
        num_sweeps: int | None = None,
        num_sweeps_per_beta: int = 1,
        beta_schedule_type: Literal["geometric", "linear", "custom"] | None = None,
        seed: int | None = None,
        interrupt_function: Callable[[], bool] | None = None,
        beta_schedule: Sequence[float] | NDArray[Any] | None = None,
        initial_states: Any = None,
        initial_states_generator: Literal["none", "tile", "random"] = "random",
        randomize_order: bool = False,
        proposal_acceptance_criteria: str = "Metropolis",
        **unknown: Any,
    ) -> dimod.SampleSet:
        """Anneals by the Metropolis or the Gibbs rule, for 1,000 sweeps by default.

        With no `beta_range`, the temperatures are fitted to each scale of the model's weights.
        `interrupt_function` is called after each 32 reads, and ends the call if it returns true.
        """
        times = [time.perf_counter_ns()]
        self.remove_unknown_kwargs(**unknown)
        sweeps = 1000 if num_sweeps is None else _whole("num_sweeps", num_sweeps, 0)
        per_beta = _whole("num_sweeps_per_beta", num_sweeps_per_beta, 1)
        seed = secrets.randbits(64) if seed is None else _whole("seed", seed, 0)
        reads = 1 if num_reads is None else _whole("num_reads", num_reads, 1)
        kind, rule = beta_schedule_type or "geometric", proposal_acceptance_criteria.lower()
        if kind not in self.properties["beta_schedule_options"]:
            raise ValueError(f"a schedule is 'geometric', 'linear' or 'custom', not {kind!r}")
        if rule not in ("metropolis", "gibbs"):
            raise ValueError(f"a rule is 'Metropolis' or 'Gibbs', not {rule!r}")
        if randomize_order:
            warnings.warn("the spins are always updated in one order", stacklevel=2)
        stretches: _Stretches | None = None if sweeps else []
        if kind == "custom":
            betas = _custom(beta_schedule, num_sweeps, per_beta)
            stretches, beta_range = _steps(betas, per_beta), (float(betas[0]), float(betas[-1]))
        elif beta_schedule is not None:
            raise ValueError("`beta_schedule` needs the `beta_schedule_type` 'custom'")
        elif beta_range is not None:
            stretches = _ramp(beta_range, kind, sweeps, per_beta)

        model, labels = bqm.change_vartype(dimod.SPIN, inplace=False), list(bqm.variables)
        spins = np.empty((0, len(labels)), np.int8)
        if initial_states is not None or initial_states_generator != "random":
            given = self.parse_initial_states(
                model, initial_states, initial_states_generator, num_reads, seed % 2**32
            ).initial_states
            spins = given.record.sample[:, [given.variables.index(label) for label in labels]]
            reads = len(spins)

        if labels:
            biases, (*ends, weights), _ = model.to_numpy_vectors(labels)
            ends = [end.astype(np.uint32) for end in ends]
            annealing = _Annealing(biases.astype(float), ends, weights.astype(float))
            if erased := annealing.erased():
                text = f"{erased} couplings are too light beside the others, and count as 0"
                warnings.warn(text, RuntimeWarning, stacklevel=2)
            beta_range = annealing.beta_range() if beta_range is None else beta_range
            # The fitted schedule has a shape of its own. For any other, only its range is taken.
            if stretches is None and (kind, rule, per_beta) != ("geometric", "metropolis", 1):
                stretches = _ramp(beta_range, kind, sweeps, per_beta)
            data, group = bytearray(), 32 if interrupt_function else reads
            times.append(time.perf_counter_ns())
            for first in range(0, reads, group):
                effort = min(group, reads - first), sweeps, (seed + first) % 2**64
                start = spins[first : first + group].astype(np.int8).tobytes(), rule == "gibbs"
                data += annealing.run(self._place, effort, stretches, start).wait()
                if interrupt_function and interrupt_function():
                    break
            spins = np.frombuffer(data, np.int8).reshape(-1, len(labels))
        else:
            spins = np.empty((reads, 0), np.int8)
            times.append(time.perf_counter_ns())
        times.append(time.perf_counter_ns())
        samples = spins if bqm.vartype is dimod.SPIN else (spins + 1) // 2
        info = {"beta_range": beta_range, "beta_schedule_type": kind, "seed": seed}
        result = dimod.SampleSet.from_samples_bqm((samples, labels), bqm, info=info)
        spans = np.diff([*times, time.perf_counter_ns()]).tolist()
        stages = "preprocessing_ns", "sampling_ns", "postprocessing_ns"
        result.info["timing"] = dict(zip(stages, spans, strict=True))
        return result
