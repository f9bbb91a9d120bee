"""Compares scoring from Python with NumPy features and batched PyTorch, on two threads each.

The model is 32-64-64-1, and its inputs are a key's last 32 values.
"""

import numpy as np
import torch
from numpy.typing import NDArray
from timing import compare, seconds
from torch import nn
from warpring import Runtime, Score, WideScorer

KEYS, EVENTS, BATCH, ASKS = 500_000, 1_000_000, 8192, 5000

Floats = NDArray[np.float32]
Keys = NDArray[np.int64]


class Pipeline:
    """Keys are row numbers here, so it needs no hash table."""

    def __init__(self, model: nn.Module) -> None:
        self.model, self.histories = model, np.zeros((KEYS, 32), np.float32)

    def features(self, keys: Keys, values: Floats) -> Floats:
        """Lays each key's history and new values in one strip, and takes windows of that."""
        order = np.argsort(keys, kind="stable")
        ordered = keys[order]
        is_first = np.r_[True, ordered[1:] != ordered[:-1]]
        starts = np.flatnonzero(is_first)
        places = np.arange(len(keys)) + 32 * np.cumsum(is_first)
        strip = np.empty(len(keys) + 32 * len(starts), np.float32)
        windows = np.lib.stride_tricks.sliding_window_view(strip, 32, writeable=True)
        windows[places[starts] - 32] = self.histories[ordered[starts]]
        strip[places] = values[order]
        self.histories[ordered[starts]] = windows[np.r_[places[starts[1:] - 1], places[-1]] - 31]
        in_order = np.empty_like(places)
        in_order[order] = places - 31
        return np.asarray(windows[in_order])

    def score_all(self, keys: Keys, values: Floats) -> Floats:
        scores = np.empty_like(values)
        for start in range(0, len(keys), BATCH):
            batch = slice(start, start + BATCH)
            inputs = torch.from_numpy(self.features(keys[batch], values[batch]))
            scores[batch] = self.model(inputs).numpy().ravel()
        return scores

    def score(self, key: int, value: float) -> float:
        history = self.histories[key]
        history[:-1], history[-1] = history[1:], value
        return float(self.model(torch.from_numpy(history)))


def measure(name: str, exponent: float) -> None:
    first, second, third = nn.Linear(32, 64), nn.Linear(64, 64), nn.Linear(64, 1)
    peer = Pipeline(nn.Sequential(first, nn.ReLU(True), second, nn.ReLU(True), third))
    random, shares = np.random.default_rng(1), np.arange(1, KEYS + 1) ** -exponent
    keys = random.permutation(KEYS)[random.choice(KEYS, EVENTS, p=shares / shares.sum())]
    values = random.random(EVENTS, np.float32)
    pairs = list(zip(keys[:ASKS].tolist(), values[:ASKS].tolist(), strict=True))
    with Runtime("cpu", threads=2) as runtime:
        # The pipeline's latest value is its last, and the actor's its first.
        layers = [(first.weight.flip(1), first.bias, "relu"), (second.weight, second.bias, "relu")]
        network = runtime.network([*layers, (third.weight, third.bias, "identity")])
        cards = runtime.launch_keyed(WideScorer, np.int64, settings=network)
        assert np.allclose(
            cards.ask_all(Score, keys, values), peer.score_all(keys, values), 0, 1e-4
        )
        compare(
            f"{name} keys, a batch",
            lambda: seconds(lambda: cards.ask_all(Score, keys, values)) / EVENTS * 1e9,
            lambda: seconds(lambda: peer.score_all(keys, values)) / EVENTS * 1e9,
            "ns",
        )
        compare(
            f"{name} keys, one event",
            lambda: seconds(lambda: [cards[k].ask(Score(v)) for k, v in pairs]) / ASKS * 1e6,
            lambda: seconds(lambda: [peer.score(k, v) for k, v in pairs]) / ASKS * 1e6,
            "µs",
        )
        assert abs(cards[7].ask(Score(1)) - peer.score(7, 1)) < 1e-4


if __name__ == "__main__":
    torch.set_num_threads(2)
    with torch.inference_mode():
        measure("even", 0.0)
        measure("Zipf's", 1.0)
