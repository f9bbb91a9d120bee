"""Supervision, dead letters, timers, topics, settings and migrations."""

import time

import bank
import numpy as np
import pytest
import warpring
from bank import (
    Account,
    Announce,
    Colour,
    DataError,
    Deposit,
    Look,
    Paint,
    Panic,
    Prices,
    Probe,
    Shop,
    Supervision,
)

MOST = 2**64 - 1


def test_supervision_restarts_up_to_its_limit(runtime):
    faults = runtime.faults()
    probe = runtime.launch(Probe, supervision=Supervision(on_panic="restart", limit=(1, 3600)))[0]
    assert [probe.ask(Paint(Colour.Blue)) for _ in range(2)] == [4, 8]
    probe.tell(Panic())
    assert probe.ask(Paint(Colour.Red)) == 1
    probe.tell(Panic())
    with pytest.raises(bank.StoppedError):
        probe.ask(Paint(Colour.Red))
    assert [next(faults).rsplit(", ", 1)[1] for _ in range(2)] == ["and restarted", "and stopped"]
    for wrong in ({"on_panic": "resume"}, {"on_fault": "retry"}, {"limit": (1, -1)}, {"limit": 3}):
        with pytest.raises(DataError):
            runtime.launch(Probe, supervision=Supervision(**wrong))


def test_dead_letters_have_their_keys_and_messages(runtime):
    letters, latest = runtime.dead_letters(), runtime.dead_letters(capacity=1)
    accounts = runtime.launch_keyed(Account, str, supervision=Supervision(on_fault="poison"))
    accounts.tell_all(Deposit, ["ada"] * 3, [MOST, 1, 2])
    with pytest.raises(bank.DeadLetterError):
        runtime.wait_until_quiet()
    assert [(it.kernel, it.key, it.message, it.reason, it.code) for it in letters.ready()] == [
        ("Account", "ada", Deposit(1), "faulted", bank.Rejected.Overflow),
        ("Account", "ada", Deposit(2), "poisoned", None),
    ]
    with pytest.raises(bank.ExhaustedError, match="1 items were missed"):
        latest.ready()
    assert next(latest).message == Deposit(2)


def test_timers_fire_until_they_are_cancelled(runtime):
    accounts = runtime.launch(Account, 3)
    runtime.cancel(accounts[0].tell_after(3600, Deposit(1)))
    accounts[1].tell_after(0.001, Deposit(7))
    ticks = accounts[2].tell_every(0.001, Deposit(1))
    while (accounts.states()["cents"] < [0, 7, 3]).any():
        time.sleep(0.001)
    runtime.cancel(ticks)
    runtime.wait_until_quiet()
    before = accounts.states()["cents"].tolist()
    time.sleep(0.02)
    assert accounts.states()["cents"].tolist() == before == [0, 7, before[2]]
    for call in (
        lambda: runtime.launch_keyed(Account)[0].tell_after(1, Deposit(1)),
        lambda: accounts[0].tell_after(-1, Deposit(1)),
        lambda: runtime.cancel(7),
    ):
        with pytest.raises(DataError):
            call()


def test_topics_reach_actors_and_the_host(runtime):
    accounts, feed = runtime.launch(Account, 2), runtime.subscribe("interest", Deposit)
    for index in (0, 1):
        accounts[index].subscribe("interest", Deposit)
    runtime.publish("interest", Deposit(5))
    runtime.publish("fees", Deposit(100))
    runtime.wait_until_quiet()
    accounts[0].unsubscribe("interest", Deposit)
    runtime.launch(Shop)[0].tell(Announce("interest", 2))
    runtime.wait_until_quiet()
    assert accounts.states()["cents"].tolist() == [5, 7]
    assert feed.take()["value"].tolist() == [5, 2]


def test_settings_take_arrays_and_free_what_they_replace(runtime):
    shops = runtime.launch_keyed(Shop, settings=Prices(2, np.array([10, 20]), None))
    first = shops.settings()
    assert shops[5].ask(Look(1)) == 40
    shops.set_settings(Prices(3, first.table, None))
    assert shops[5].ask(Look(1)) == 60
    with pytest.raises(DataError):
        shops.set_settings(Prices(-1, [1, 2], None))
    assert shops.read_buffer(first.table).tolist() == [10, 20]
    shops.set_settings(Prices(1, [7, 8, 9], None))
    assert shops[5].ask(Look(2)) == 9
    with pytest.raises(bank.NotFoundError):
        shops.read_buffer(first.table)
    shops.set_settings(Prices(1, [4], shops.settings().table))
    assert shops.read_buffer(shops.settings().earlier).tolist() == [7, 8, 9]
    with pytest.raises(DataError, match="no settings"):
        runtime.launch(Account, settings=1)


def test_a_checkpoint_of_an_older_program_is_migrated(runtime, tmp_path):
    with warpring.Runtime("cpu") as old:
        kernel = old.launch(warpring.Mixer, [1007, 42], name="old")
        old.checkpoint(tmp_path / "file")
        del kernel
    runtime.restore(tmp_path / "file")
    assert runtime.kernel("old").ask_all(Deposit, [0, 1], [1, 1]).tolist() == [8, 43]
