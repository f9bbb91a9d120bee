import asyncio
from concurrent.futures import ThreadPoolExecutor

import bank
import numpy as np
import pytest
from bank import Account, Count, Deposit, Panic, Pay, Place, Probe, Runtime


def test_bulk_calls_keep_their_order(runtime):
    random = np.random.default_rng(1)
    keys, cents = random.integers(0, 50, 2000), random.integers(0, 100, 2000)
    expected = [cents[: at + 1][keys[: at + 1] == key].sum() for at, key in enumerate(keys)]
    for accounts in (runtime.launch(Account, 50), runtime.launch_keyed(Account)):
        assert accounts.ask_all(Deposit, keys, cents).tolist() == expected
        accounts.tell_all(Deposit, keys, cents)
        assert accounts.ask_all(Deposit, [], []).shape == (0,)
        runtime.wait_until_quiet()
        found, states = accounts.items()
        assert (states["cents"] == 2 * np.bincount(keys, cents)[found]).all() and len(found) == 50


@pytest.mark.parametrize(
    ("kind", "keys"), [(str, ["a", "ü"]), (np.int16, [-1, 1]), (Place, [Place(1, 2), Place(2, 1)])]
)
def test_keys_survive_a_checkpoint(runtime, tmp_path, kind, keys):
    first = (keys[:1], [Account(5)])
    accounts = runtime.launch_keyed(Account, kind, items=first, initial=Account(100))
    assert accounts.ask_all(Deposit, keys, [1, (1,)]).tolist() == [6, 101]
    assert sorted(accounts[key].ask(Deposit(0)) for key in accounts.items()[0]) == [6, 101]
    runtime.checkpoint(tmp_path / "file", b"more")
    with Runtime("cpu") as other:
        assert other.restore(tmp_path / "file") == b"more"
        assert [other.kernel("Account")[key].ask(Deposit(1)) for key in keys] == [7, 102]


def test_handlers_send_and_emit(runtime):
    accounts, probes = runtime.launch(Account, [Account(1), Account(2)]), runtime.launch(Probe)
    events = probes.events()
    probes[0].tell(Pay(accounts.address(1), 40))
    probes[0].tell(Count(3))
    assert next(events) == 0
    runtime.wait_until_quiet()
    assert accounts.states()["cents"].tolist() == [1, 42]
    probes.drain()
    assert events.take().tolist() + list(events) == [1, 2]


def test_each_error_has_its_kind(runtime, tmp_path):
    accounts, most = runtime.launch(Account, 2), 2**64 - 1
    with pytest.raises(bank.FaultError, match="message 1") as raised:
        accounts.ask_all(Deposit, [0, 0, 1], np.array([most, 1, 3], np.uint64))
    assert (raised.value.code, raised.value.position) == (bank.Rejected.Overflow, 1)
    assert raised.value.replies.tolist() == [most, 0, 3]
    accounts[0].tell(Deposit(1))
    (tmp_path / "junk").write_text("junk")
    for kind, call in [
        (bank.DeadLetterError, runtime.wait_until_quiet),
        (bank.PanicError, lambda: runtime.launch(Probe)[0].ask(Panic())),
        (bank.NotFoundError, lambda: accounts[2]),
        (bank.NotFoundError, lambda: accounts.ask_all(Deposit, [2], [Deposit(1)])),
        (bank.NotFoundError, lambda: accounts.tell_all(Deposit, [1, 2], [1, 1])),
        (bank.DataError, lambda: accounts.with_timeout(None)),
        (bank.DataError, lambda: accounts.ask_all(Deposit, [0], np.ma.array([1]))),
        (bank.DataError, lambda: Runtime(threads=-1)),
        (bank.NotFoundError, lambda: runtime.kernel("none")),
        (bank.DataError, lambda: accounts[0].ask(Panic())),
        (bank.DataError, lambda: accounts.run(1)),
        (bank.DataError, lambda: runtime.launch(Deposit)),
        (bank.DataError, lambda: runtime.launch(Account, -1)),
        (bank.DataError, lambda: runtime.launch_keyed(Account, float)),
        (bank.DataError, lambda: Runtime("tpu")),
        (bank.CheckpointError, lambda: runtime.restore(tmp_path / "junk")),
        (bank.StoppedError, lambda: (accounts.terminate(), accounts[0].ask(Deposit(1)))),
    ]:
        with pytest.raises(kind):
            call()


def test_a_panic_poisons_a_key_until_it_is_cleared_or_stopped(runtime):
    probes = runtime.launch_keyed(Probe, items=([1, 2, 3], [Probe(5), Probe(6), Probe(7)]))
    for key in (1, 2):
        with pytest.raises(bank.PanicError):
            probes[key].ask(Panic())
    with pytest.raises(bank.PoisonedError, match="clear_poison"):
        probes[1].ask(Panic())
    assert sorted(probes.poisoned()) == [1, 2]
    probes[1].clear_poison()
    probes[2].stop()
    assert (len(probes.poisoned()), sorted(probes.states()["paints"])) == (0, [5, 7])


def test_a_spent_budget_refuses_new_keys_until_it_is_raised():
    with Runtime("cpu", memory_budget=1 << 20) as runtime:
        accounts, keys = runtime.launch_keyed(Account), np.arange(200_000)
        with pytest.raises(bank.ExhaustedError, match="memory_budget"):
            accounts.tell_all(Deposit, keys, keys)
        runtime.wait_until_quiet()
        runtime.set_memory_budget(1 << 30)
        accounts.tell_all(Deposit, keys, keys)
        assert len(accounts.states()) == len(keys)


def test_threads_and_event_loops_lose_nothing(runtime):
    accounts = runtime.launch_keyed(Account)

    async def many():
        await accounts.tell_all_async(Deposit, range(1, 101), np.full(100, 1))
        await accounts.ask_all_async(Deposit, range(1, 101), np.full(100, 1))
        return await asyncio.gather(*(accounts[0].ask_async(Deposit(1)) for _ in range(100)))

    def work(_):
        return asyncio.run(many()) + [accounts[0].ask(Deposit(1)) for _ in range(25)]

    with ThreadPoolExecutor(4) as pool:
        assert sorted(sum(pool.map(work, range(4)), [])) == list(range(1, 501))
    assert accounts.states()["cents"].sum() == 500 + 800


def test_a_wait_leaves_the_event_loop_free_and_can_be_cancelled(runtime):
    probes = runtime.launch(Probe)
    events = probes.events()

    async def main():
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(anext(events), 0.01)
        waiting = asyncio.ensure_future(anext(events))
        await asyncio.sleep(0)
        assert len(events.take()) == 0
        await probes[0].tell_async(Count(2))
        return await waiting, await anext(events)

    assert asyncio.run(main()) == (0, 1)


def test_an_actor_keeps_its_runtime_alive():
    account = Runtime("cpu").launch(Account)[0]
    assert [account.ask(Deposit(1)) for _ in range(2)] == [1, 2]
