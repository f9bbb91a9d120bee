"""Scores beside PyTorch's."""

import numpy as np
import pytest
import torch
from torch import nn
from warpring import DataError, NotFoundError, Runtime, Score, Scorer

ACTIVATIONS = {"relu": nn.ReLU, "sigmoid": nn.Sigmoid, "tanh": nn.Tanh, "silu": nn.SiLU}


def model(width, activation):
    first, last = nn.Linear(8, width), nn.Linear(width, 1)
    layers = [(first.weight, first.bias, activation), (last.weight, last.bias, "identity")]
    return nn.Sequential(first, ACTIVATIONS[activation](), last), layers


@pytest.mark.parametrize("backend", ["cpu", "cuda"])
def test_scores_are_pytorch_s_through_swaps_of_the_model(backend):
    torch.manual_seed(1)
    random, histories = np.random.default_rng(1), np.zeros((5, 8), np.float32)
    with Runtime(backend) as runtime:
        cards = runtime.launch_keyed(Scorer, settings=runtime.network(model(3, "relu")[1]))
        for width, activation in zip((64, 1, 33, 128), ACTIVATIONS, strict=True):
            (reference, layers), old = model(width, activation), cards.settings()
            cards.set_settings(runtime.network(layers))
            with pytest.raises(NotFoundError):
                cards.read_buffer(old.weights)
            keys, values = random.integers(0, 5, 20), random.normal(size=20).astype(np.float32)
            inputs = []
            for key, value in zip(keys, values, strict=True):
                histories[key] = [value, *histories[key, :-1]]
                inputs.append(histories[key].copy())
            expected = reference(torch.from_numpy(np.array(inputs))).detach().numpy().ravel()
            assert cards.ask_all(Score, keys, values) == pytest.approx(expected, abs=1e-5)


def test_a_bad_layer_is_named():
    good = np.ones((4, 8)), np.ones(4), "relu"
    with Runtime("cpu") as runtime:
        for bad in (
            (np.ones((1, 5)), np.ones(1), "relu"),
            (np.ones((2, 4)), np.ones(3), "relu"),
            (np.ones((200, 4)), np.ones(200), "relu"),
            (np.ones(4), np.ones(1), "relu"),
            (np.ones((1, 4)), np.ones(1)),
        ):
            with pytest.raises(DataError, match="layer 1"):
                runtime.network([good, bad])
        with pytest.raises(DataError, match="softmax"):
            runtime.network([(*good[:2], "softmax")])
