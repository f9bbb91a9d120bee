import contextlib
import time
import weakref

import numpy as np
import pytest
import torch
import torch_check
from bank import DataError, Double, LentError, NotFoundError, Plate, Probe, Runtime, TimedOutError


@pytest.fixture
def probes():
    with Runtime("cpu") as runtime:
        yield runtime.launch(Probe)


def test_buffers_are_copied_in_and_out(runtime):
    probes = runtime.launch(Probe)
    buffer = probes.buffer(np.arange(4, dtype=np.float32), owner=0)
    probes.write_buffer(buffer, [10.0], start=3)
    assert probes[0].ask(Double(buffer)) == 26
    assert probes.read_buffer(buffer).tolist() == [0, 2, 4, 20]
    with probes.lend(buffer) as loan:
        assert loan.__dlpack_device__() == ((1, 0) if runtime.backend == "cpu" else (2, 0))
    probes.free_buffer(buffer)
    with pytest.raises(NotFoundError):
        probes.read_buffer(buffer)


def test_numpy_and_the_handlers_share_memory_in_turn(probes):
    numbers = np.ones(4, np.float32)
    buffer, is_kept = probes.adopt(numbers, owner=0), weakref.ref(numbers)
    with probes.lend(buffer) as loan:
        lent = np.from_dlpack(loan)
        assert np.shares_memory(lent, numbers)
        with pytest.raises(TimedOutError):
            probes.with_timeout(0.02)[0].ask(Double(buffer))
        lent[0] = 7
        del lent, numbers
    assert probes[0].ask(Double(buffer)) == 40
    with pytest.raises(LentError):
        np.from_dlpack(loan)
    assert is_kept() is not None
    probes.free_buffer(buffer)
    while is_kept() is not None:
        time.sleep(0.001)
        probes[0].ask(Double(probes.buffer([], np.float32, owner=0)))


def test_an_array_that_outlives_its_loan_keeps_the_memory(probes):
    buffer = probes.buffer(np.ones(3, np.float32), owner=0)
    with pytest.raises(LentError), probes.lend(buffer) as loan:
        lent = np.from_dlpack(loan)
    with pytest.raises(LentError):
        loan.give_back()
    lent += 1
    del lent
    assert probes[0].ask(Double(buffer)) == 12
    lent = np.from_dlpack(probes.lend(buffer))
    probes.terminate()
    assert lent.tolist() == [4, 4, 4]


def test_no_memory_is_adopted_twice(probes):
    numbers = np.ones(4, np.float32)
    first, _ = probes.adopt(numbers[:2]), probes.adopt(numbers[2:])
    with probes.lend(probes.buffer(numbers)) as loan:
        for array in (numbers[1:3], loan):
            with pytest.raises(DataError, match="already"):
                probes.adopt(array, np.float32)
    probes.free_buffer(first)
    assert probes[0].ask(Double(probes.adopt(numbers[:2], owner=0))) == 4


def test_a_read_only_array_is_adopted_and_never_written(probes):
    fixed = np.frombuffer(np.arange(4, dtype=np.float32).tobytes(), np.float32)
    with pytest.raises(DataError, match="read-only"):
        probes.adopt(fixed, owner=0)
    buffer = probes.adopt(fixed)
    for call in (lambda: probes.write_buffer(buffer, [9.0]), lambda: probes.lend(buffer)):
        with pytest.raises(DataError, match="read-only"):
            call()
    assert probes.read_buffer(buffer).tolist() == [0, 1, 2, 3]


def test_a_library_older_than_dlpack_1_still_gives_its_arrays(probes):
    class Old:
        def __dlpack__(self):
            return np.ones(3, np.float32).__dlpack__()

    assert probes[0].ask(Double(probes.adopt(Old(), np.float32, owner=0))) == 6


def test_a_tensor_is_exported_with_its_device_current(probes, monkeypatch):
    current = ["cuda:0"]

    @contextlib.contextmanager
    def device(name):
        current.append(name)
        yield
        current.pop()

    class Tensor:
        is_cuda, device = True, "cuda:1"

        def __dlpack__(self, **options):
            assert current[-1] == self.device
            return np.ones(1, np.float32).__dlpack__(**options)

    monkeypatch.setattr(torch.cuda, "device", device)
    assert probes.read_buffer(probes.adopt(Tensor(), np.float32)) == [1]
    assert current == ["cuda:0"]


def test_what_cannot_be_shared_is_refused(runtime):
    probes, numbers = runtime.launch(Probe), np.ones(4, np.float32)
    on_host = [numbers] * (runtime.backend == "cuda")
    for array in (numbers[::2], np.ones(4), [1.0], *on_host):
        with pytest.raises(DataError):
            probes.adopt(array, np.float32)


def test_rounds_agree_with_numpy(runtime):
    heat = np.random.default_rng(1).integers(0, 64, (8, 32)).astype(np.float32)
    plate = runtime.launch_rounds(Plate, heat, settings=0.5)
    for _ in range(3):
        around = sum(np.roll(heat, (y, x), (0, 1)) for y in (-1, 0, 1) for x in (-1, 0, 1)) - heat
        heat += 0.5 * (around / 8 - heat)
    report = plate.run(3)
    assert (report.rounds, report.total.value, report.alive) == (3, heat.max(), 256)
    assert (plate.states()["value"] == heat.ravel()).all()
    if runtime.backend == "cpu":
        views = np.from_dlpack(plate.lend_views())
        assert (views == heat.ravel()).all() and not views.flags.writeable
        with pytest.raises(LentError):
            plate.run(1)
        del views
        with plate.lend_views() as loan, pytest.raises(BufferError, match="read-only"):
            loan.__dlpack__()
        assert plate.run(1).rounds == 4
    for space in ({}, {"grid": (3, 3)}, {"edges": [(0, 1)]}):
        with pytest.raises(DataError):
            runtime.launch_rounds(Plate, heat.ravel(), settings=0.5, **space)


def test_pytorch_shares_memory():
    torch_check.check("cpu")
