"""Other libraries' arrays in bulk calls: PyTorch's on the host, and a stand-in's on the simulator."""

import asyncio
import types

import numpy as np
import on_device
import pytest
import torch
from bank import (
    Account,
    DataError,
    Deposit,
    FaultError,
    NotFoundError,
    Paint,
    Probe,
    Runtime,
    Sale,
    Till,
)


@pytest.fixture(params=[("cpu", torch), ("cuda", torch), ("cuda", on_device)])
def place(request):
    """A runtime, and the function that makes a library's array of a NumPy array."""
    backend, library = request.param
    with Runtime(backend) as runtime:
        yield runtime, library.asarray


def test_replies_and_states_are_of_the_keys_library(place):
    runtime, convert = place
    accounts, keys = runtime.launch_keyed(Account), convert(np.arange(300) % 100)
    accounts.tell_all(Deposit, keys, convert(np.arange(300)))
    balances = asyncio.run(accounts.ask_all_async(Deposit, keys[:100], convert(np.full(100, 1))))
    assert type(balances) is type(keys)
    assert (balances.numpy() == 3 * np.arange(100) + 301).all()
    numbers, cents = accounts.items(like=keys)
    assert type(numbers) is type(cents) is type(keys)
    assert sorted(numbers.numpy()) == list(range(100))
    assert (cents.numpy() == 3 * numbers.numpy() + 301).all()
    assert accounts.ask_all(Deposit, keys[:0], keys[:0]).shape == (0,)


def test_a_struct_is_a_dict_of_columns(place):
    runtime, convert = place
    tills, table = runtime.launch(Till, 3), convert(np.arange(12, dtype=np.float32).reshape(4, 3))
    sales = {"prices": table[:, 1:], "quantity": convert(np.array([1, 2, 0, 3], np.uint8))}
    indices = convert(np.array([2, 0, 1, 2]))
    with pytest.raises(FaultError) as caught:
        tills.ask_all(Sale, indices, sales)
    assert caught.value.position == 2
    assert {name: column.numpy().tolist() for name, column in caught.value.replies.items()} == {
        "is_large": [False, True, False, True],
        "cost": [3, 18, 0, 63],
        "last.x": [1, 2, 0, 3],
        "last.y": [1, 1, 0, 2],
    }
    states = tills.states(like=indices)
    assert states["sales"].numpy().tolist() == [1, 0, 2]
    assert states["takings"].numpy().tolist() == [18, 0, 66]


def test_numpy_takes_columns_too(runtime):
    sales = {"quantity": [1, 2], "prices": np.ones((2, 2), np.float32)}
    assert runtime.launch(Till, 2).ask_all(Sale, [0, 1], sales)["cost"].tolist() == [2, 4]


def test_arrays_that_do_not_fit_send_nothing(place):
    runtime, convert = place
    tills, indices = runtime.launch(Till, 2), convert(np.array([0, 1], np.int32))
    quantity, prices = convert(np.ones(2, np.uint8)), convert(np.ones((2, 2), np.float32))
    for sales, text in [
        ({"quantity": quantity}, "has the columns"),
        ({"quantity": quantity, "prices": convert(np.ones((2, 2)))}, "float32"),
        ({"quantity": quantity, "prices": prices[:, 0]}, "shape"),
        ({"quantity": quantity[:1], "prices": prices}, "shape|elements"),
    ]:
        with pytest.raises(DataError, match=text):
            tills.tell_all(Sale, indices, sales)
    with pytest.raises(NotFoundError):
        tills.tell_all(Sale, convert(np.array([2, 0])), {"quantity": quantity, "prices": prices})
    assert tills.stats().accepted == 0


def test_what_a_gpu_cannot_take_is_refused():
    with Runtime("cuda") as gpu, Runtime("cpu") as cpu:
        keys = on_device.asarray(np.zeros(2, np.int64))
        for kernel, kind, messages, text in [
            (cpu.launch(Account), Deposit, keys, "not on the CPU"),
            (gpu.launch(Account), Deposit, np.zeros(2, np.uint64), "so must be this"),
            (gpu.launch(Probe), Paint, on_device.asarray(np.zeros(2, np.int32)), "an enum"),
        ]:
            with pytest.raises(DataError, match=text):
                kernel.tell_all(kind, keys, messages)


class Foreign:
    """An array on the host, of a library that cannot make the results."""

    def __array__(self, dtype=None, copy=None):
        return np.arange(2)

    def __dlpack_device__(self):
        return 1, 0


class Narrow(Foreign):
    """Its library has only 32 bits, as JAX has by default."""

    def __array_namespace__(self):
        return types.SimpleNamespace(__name__="narrow", asarray=lambda it: it.astype(np.uint32))


def test_results_are_never_lost_to_the_keys_library(runtime):
    accounts = runtime.launch(Account, 2)
    with pytest.raises(DataError, match="no uint64"):
        accounts.ask_all(Deposit, Narrow(), [1, 1])
    with pytest.raises(DataError, match="no uint64"):
        accounts.states(like=Narrow())
    assert accounts.ask_all(Deposit, Foreign(), [2**40, 1]).tolist() == [2**40, 1]
