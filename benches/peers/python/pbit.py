"""Compares `warpring pbit maxcut` with dwave-samplers and OpenJij, each on one thread.

Every sampler gets the same graph, sweeps and replicas, and its own default schedule. Each graph
is run again with Gaussian weights. Warpring's time is that of its whole process, reading included.
A peer's is that of its sampling call alone. The samplers take turns in each round, which has a seed
of its own. A rate is the median of the rounds, and a cut is the mean, computed here from the spins.
"""

import argparse
import importlib
import json
import os
import random
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path


@dataclass(frozen=True)
class Graph:
    """An edge list, with its vertices counted from 0."""

    path: Path
    vertices: int
    edges: list[tuple[int, int, float]]

    def cut(self, spins: Sequence[int]) -> float:
        return sum(weight for i, j, weight in self.edges if spins[i] != spins[j])


@dataclass(frozen=True)
class Job:
    """One run of any sampler."""

    graph: Graph
    sweeps: int
    replicas: int
    seed: int


# It returns the seconds that it took, and its best spins.
Sampler = Callable[[Job], tuple[float, list[int]]]


def read(path: Path) -> Graph:
    header, *rows = (line.split() for line in path.read_text().splitlines() if line.strip())
    return Graph(path, int(header[0]), [(int(i) - 1, int(j) - 1, float(w)) for i, j, w in rows])


def with_real_weights(graph: Graph, folder: Path) -> Graph:
    draw = random.Random(1)
    lines = [f"{i + 1} {j + 1} {draw.gauss(0, 1)}" for i, j, _ in graph.edges]
    path = folder / f"{graph.path.stem}-real.txt"
    path.write_text("\n".join([f"{graph.vertices} {len(lines)}", *lines]))
    return read(path)


def warpring(binary: Path, options: Iterable[str], job: Job) -> tuple[float, list[int]]:
    command = [str(binary), "pbit", "maxcut", str(job.graph.path), *options]
    command += ["--backend=cpu", "--format=json", f"--seed={job.seed}"]
    command += [f"--sweeps={job.sweeps}", f"--replicas={job.replicas}"]
    start = time.perf_counter()
    output = subprocess.run(command, check=True, capture_output=True).stdout
    return time.perf_counter() - start, json.loads(output)["spins"]


def peer(module: str, name: str, job: Job) -> tuple[float, list[int]]:
    """Both peers have dimod's interface, whose energy has the opposite sign to Warpring's."""
    model = importlib.import_module("dimod").BinaryQuadraticModel(job.graph.vertices, "SPIN")
    model.add_quadratic_from(job.graph.edges)
    sampler = getattr(importlib.import_module(module), name)()
    # With a seed, OpenJij would make every read the same.
    options = {"sparse": True} if module == "openjij" else {"seed": job.seed}
    start = time.perf_counter()
    samples = sampler.sample(model, num_sweeps=job.sweeps, num_reads=job.replicas, **options)
    seconds, best = time.perf_counter() - start, samples.first.sample
    return seconds, [int(best[vertex]) for vertex in range(job.graph.vertices)]


PEERS: dict[str, Sampler] = {
    "dwave-samplers": partial(peer, "dwave.samplers", "SimulatedAnnealingSampler"),
    "openjij": partial(peer, "openjij", "SASampler"),
}


def compare(samplers: dict[str, Sampler], jobs: Sequence[Job]) -> None:
    graph = jobs[0].graph
    updates = graph.vertices * jobs[0].sweeps * jobs[0].replicas
    rounds = [{name: sampler(job) for name, sampler in samplers.items()} for job in jobs]
    rates = {name: [updates / runs[name][0] / 1e9 for runs in rounds] for name in samplers}
    fastest = max(statistics.median(rates[name]) for name in PEERS)
    for name in samplers:
        rate = statistics.median(rates[name])
        spread = f"{min(rates[name]):.3f} to {max(rates[name]):.3f}"
        cut = statistics.mean(graph.cut(runs[name][1]) for runs in rounds)
        cells = [
            graph.path.stem,
            name,
            f"{rate:.3f}",
            spread,
            f"{rate / fastest:.1f}",
            f"{cut:.1f}",
        ]
        print(f"| {' | '.join(cells)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("graphs", nargs="+", type=Path, help="edge lists with no comments")
    parser.add_argument("--warpring", type=Path, default=Path("target/release/warpring"))
    parser.add_argument("--scalar", type=Path, help="a build with the vectorizers turned off")
    parser.add_argument("--sweeps", type=int, default=1000)
    parser.add_argument("--replicas", type=int, default=64)
    parser.add_argument("--rounds", type=int, default=9)
    options = parser.parse_args()

    # The peers read this when they are imported.
    os.environ["OMP_NUM_THREADS"] = "1"
    ours = partial(warpring, options.warpring)
    samplers: dict[str, Sampler] = {
        **PEERS,
        "warpring": partial(ours, ["--threads=1"]),
        "warpring, no AVX2": partial(ours, ["--threads=1", "--no-avx2"]),
        "warpring, 2 threads": partial(ours, ["--threads=2"]),
    }
    if options.scalar:
        samplers["warpring, scalar"] = partial(
            warpring, options.scalar, ["--threads=1", "--no-avx2"]
        )
    print("| graph | sampler | updates/ns | range | over the faster peer | mean best cut |")
    print("| --- | --- | --- | --- | --- | --- |")
    with tempfile.TemporaryDirectory() as folder:
        graphs = [read(path) for path in options.graphs]
        for graph in graphs + [with_real_weights(graph, Path(folder)) for graph in graphs]:
            seeds = range(1, options.rounds + 1)
            compare(samplers, [Job(graph, options.sweeps, options.replicas, s) for s in seeds])


if __name__ == "__main__":
    main()
