"""The two sides of a row take turns, and its ratio is the median of the rounds' ratios."""

import statistics
import time
from collections.abc import Callable

ROUNDS = 7


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def compare(name: str, ours: Callable[[], float], peer: Callable[[], float], unit: str) -> None:
    pairs = [(ours(), peer()) for _ in range(ROUNDS)]
    own, other = map(statistics.median, zip(*pairs, strict=True))
    ratio = statistics.median(other / own for own, other in pairs)
    print(f"{name}: {own:.3g} {unit} against {other:.3g} {unit}, a speedup of {ratio:.2f}")
