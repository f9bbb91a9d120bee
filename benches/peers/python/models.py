"""Compares the examples `spiking` and `queues`, on two threads, with Brian 2 and SimPy.

Only the runs are timed: no side's reading, building or compiling. The sides take turns, and a
speedup is the median of the rounds' ratios. Brian is in its C++ standalone mode, at the better of
one thread and two, and must give the same spikes.
"""

import argparse
import importlib
import random
import re
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

ROUNDS = 5
STEPS = 2000
ARRIVALS, SERVICES = 0.5, (1.0, 2.0, 0.75)


def example(command: Path, arguments: str) -> tuple[float, str]:
    """The seconds that its rounds took, and what it printed."""
    options = f"--backend cpu --threads 2 {arguments} --no-check".split()
    done = subprocess.run([command, *options], capture_output=True, text=True, check=True)
    ((number, unit),) = re.findall(r"rounds in ([\d.]+)(\w+)", done.stderr)
    return float(number) * {"s": 1, "ms": 1e-3, "µs": 1e-6}[unit], done.stdout


def compare(name: str, ours: Callable[[], float], peer: Callable[[], float], unit: str) -> None:
    pairs = [(ours(), peer()) for _ in range(ROUNDS)]
    own, other = map(statistics.median, zip(*pairs, strict=True))
    ratio = statistics.median(other / own for own, other in pairs)
    print(f"{name}: {own:.3g} {unit} against {other:.3g} {unit}, a speedup of {ratio:.2f}")


def build_brian(
    folder: Path, threads: int, potentials: NDArray[Any], table: NDArray[Any]
) -> NDArray[Any]:
    """Compiles the network, and runs it once. Returns the step and the neuron of each spike."""
    brian = importlib.import_module("brian2")
    brian.device.reinit()
    brian.set_device("cpp_standalone", build_on_run=False)
    brian.prefs.devices.cpp_standalone.openmp_threads = 0 if threads == 1 else threads
    # The same sums as Warpring's, in the same order.
    flags = ["-w", "-O3", "-march=native", "-ffp-contract=off"]
    brian.prefs.codegen.cpp.extra_compile_args_gcc = flags
    brian.defaultclock.dt = step = brian.ms
    neurons = brian.NeuronGroup(
        len(potentials),
        "v : 1\ncharge : 1",
        threshold="v > -50",
        reset="v = -60",
        refractory=50 * step,
    )
    code = "v = v + int(not_refractory) * (-49 - v) * 0.005 + int(not_refractory) * charge"
    neurons.run_regularly(f"{code}\ncharge = 0", when="groups", order=1)
    neurons.v = potentials
    synapses = brian.Synapses(neurons, neurons, "w : 1", on_pre="charge += w")
    synapses.connect(i=table[:, 0].astype(int), j=table[:, 1].astype(int))
    synapses.w, synapses.delay = table[:, 2], (table[:, 3] - 1) * step
    spikes = brian.SpikeMonitor(neurons)
    brian.Network(neurons, synapses, spikes).run(STEPS * step, namespace={})
    brian.device.build(directory=str(folder), with_output=False)
    return np.column_stack([np.round(spikes.t / step), spikes.i[:]]).astype(int)


def run_brian(folder: Path) -> float:
    subprocess.run("./main", cwd=folder, capture_output=True, check=True)
    return float((folder / "results/last_run_info.txt").read_text().split()[0])


def spiking(command: Path, count: int, folder: Path) -> None:
    draw = np.random.default_rng(1)
    potentials, sources = -60 + draw.integers(0, 640, count) / 64, np.arange(100 * count) // 100
    weights = np.where(sources % 5 == 0, -9, 2) / 64
    targets, delays = draw.integers(0, count, len(sources)), draw.integers(1, 21, len(sources))
    table = np.column_stack([sources, targets, weights, delays])
    np.savetxt(folder / "neurons", potentials, "%.6f", header="potential", comments="")
    header = "source,target,weight,delay"
    np.savetxt(folder / "synapses", table, "%d,%d,%.6f,%d", header=header, comments="")
    arguments = f"spiking --neurons {folder}/neurons --synapses {folder}/synapses --steps {STEPS}"
    spikes = np.array(example(command, arguments)[1].split(), int).reshape(-1, 2)
    folders = {threads: folder / f"brian-{threads}" for threads in (1, 2)}
    for threads, place in folders.items():
        assert np.array_equal(build_brian(place, threads, potentials, table), spikes)
    compare(
        f"{count:,} neurons and {len(spikes):,} spikes, beside Brian 2",
        lambda: example(command, arguments)[0],
        lambda: min(map(run_brian, folders.values())),
        "s",
    )


def simpy_line(until: float) -> list[float]:
    """The stay of each job."""
    simpy = importlib.import_module("simpy")
    world, stays = simpy.Environment(), []
    servers = [(simpy.Resource(world), rate) for rate in SERVICES]

    def job() -> Iterator[Any]:
        arrival = world.now
        for server, rate in servers:
            with server.request() as turn:
                yield turn
                yield world.timeout(random.expovariate(rate))
        stays.append(world.now - arrival)

    def source() -> Iterator[Any]:
        while True:
            yield world.timeout(random.expovariate(ARRIVALS))
            world.process(job())

    world.process(source())
    world.run(until)
    return stays


def queues(command: Path, lines: int) -> None:
    jackson = sum(1 / (rate - ARRIVALS) for rate in SERVICES)
    rates = f"--arrivals {ARRIVALS} --services {','.join(map(str, SERVICES))}"

    def ours() -> float:
        seconds, printed = example(command, f"queues {rates} --lines {lines} --until {1e7 / lines}")
        words = printed.split()
        assert abs(float(words[-1]) / jackson - 1) < 0.1
        return seconds / int(words[1]) * 1e9

    def peer() -> float:
        start = time.perf_counter()
        stays = simpy_line(100_000)
        seconds = time.perf_counter() - start
        assert abs(statistics.fmean(stays) / jackson - 1) < 0.1
        return seconds / len(stays) * 1e9

    compare(f"a job of {lines:,} lines, beside SimPy", ours, peer, "ns")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("command", type=Path, help="a release build of `warpring-examples`")
    parser.add_argument("--neurons", type=int, nargs="*", default=[10_000, 100_000])
    parser.add_argument("--lines", type=int, nargs="*", default=[1, 100, 10_000])
    given = parser.parse_args()
    for count in given.neurons:
        with tempfile.TemporaryDirectory() as scratch:
            spiking(given.command, count, Path(scratch))
    for count in given.lines:
        queues(given.command, count)
