"""Compares the package `warpring` with Rust, Pykka and dwave-samplers."""

import argparse
import json
import os
import statistics
import subprocess
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import dimod
import numpy as np
import pykka
from dwave.samplers import SimulatedAnnealingSampler
from timing import compare, seconds
from warpring import Mix, Mixer, Runtime
from warpring.dimod import WarpringSampler

ASKS = 20_000
ACTORS = 1_000_000


class PykkaMixer(pykka.ThreadingActor):
    state = 0

    def on_receive(self, message: int) -> int:
        self.state = (self.state * 6_364_136_223_846_793_005 + message) % 2**64
        return self.state


def ask() -> None:
    peer = PykkaMixer.start()
    with Runtime("cpu", threads=1) as runtime:
        actor = runtime.launch(Mixer)[0]
        compare(
            "ask, beside Pykka",
            lambda: seconds(lambda: [actor.ask(Mix(n)) for n in range(ASKS)]) / ASKS * 1e6,
            lambda: seconds(lambda: [peer.ask(n) for n in range(ASKS)]) / ASKS * 1e6,
            "µs",
        )
        assert actor.ask(Mix(0)) == peer.ask(0)
    peer.stop()


def rust(command: Path, workload: str) -> float:
    options = f"bench --backend cpu --format json --filter ^{workload}$".split()
    printed = subprocess.run([command, *options], capture_output=True, check=True).stdout
    (row,) = (row for row in json.loads(printed)["rows"] if row["scale"] == ACTORS)
    return float(row["timing"]["p50_ns"])


def bulk(command: Path) -> None:
    indices, values = np.arange(ACTORS, dtype=np.uint32), np.arange(ACTORS, dtype=np.uint64)
    with Runtime("cpu", threads=1) as runtime:
        kernel = runtime.launch(Mixer, ACTORS)

        def each(call: Callable[..., object]) -> float:
            def work() -> None:
                call(Mix, indices, values)
                runtime.wait_until_quiet()

            return statistics.median(seconds(work) for _ in range(9)) / ACTORS * 1e9

        for name, call in (("bulk-tell", kernel.tell_all), ("bulk-ask", kernel.ask_all)):
            compare(f"{name}, beside Rust", partial(each, call), partial(rust, command, name), "ns")


def anneal(path: Path) -> None:
    edges = np.loadtxt(path, skiprows=1)
    bqm = dimod.BQM.from_ising({}, {(int(i), int(j)): weight for i, j, weight in edges})
    energies: list[list[Any]] = [[], []]

    def run(sampler: Any, found: list[Any]) -> float:
        effort = {"num_reads": 128, "num_sweeps": 1000, "seed": len(found)}
        return seconds(lambda: found.append(sampler.sample(bqm, **effort).record.energy))

    ours = partial(run, WarpringSampler("cpu", threads=1), energies[0])
    peer = partial(run, SimulatedAnnealingSampler(), energies[1])
    compare(f"{path.stem} on one thread, beside dwave-samplers", ours, peer, "s")
    for name, reduce in (("mean", np.mean), ("least", np.min)):
        own, other = (reduce(found) for found in energies)
        print(f"  {name} energy: {own:.1f} against {other:.1f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("command", type=Path, help="a release build of `warpring`")
    parser.add_argument("graphs", type=Path, nargs="*", help="files of the G-set")
    given = parser.parse_args()
    print(f"on {os.cpu_count()} cores")
    ask()
    bulk(given.command)
    for graph in given.graphs:
        anneal(graph)
