"""Simulated time and ensembles, on the package's bundled actors."""

import numpy as np
import pytest
from warpring import DataError, Home, NotFoundError, Process, Runtime

TOWN = np.random.default_rng(1).choice([0, 1, 2], (8, 32), p=[0.2, 0.4, 0.4])


@pytest.fixture(params=["cpu", "cuda"])
def runtime(request):
    with Runtime(request.param) as started:
        yield started


def test_a_run_until_a_time_can_be_cut_anywhere(runtime):
    with Runtime("cpu", threads=1) as other:
        first, second = (
            each.launch_rounds(Process, np.zeros(40, Process.dtype), settings=30.0, lookahead=10)
            for each in (runtime, other)
        )
        times = [report.time for report in first.start(until=95)]
        assert times == sorted(set(times)) and times[-1] == 95
        table = first.table(until=200)
        assert second.run(until=200).time == table["time"][-1] == 200
        assert (first.states() == second.states()).all()
        # Each of 40 letters is under way for 40 ticks on average.
        assert 150 < first.states()["letters"].sum() < 250
        with pytest.raises(DataError, match="until"):
            first.run()


def test_each_member_of_an_ensemble_gives_what_it_does_alone(runtime, tmp_path):
    members = [{"settings": 3}, {"settings": 3, "seed": 9}, {"settings": 0}]
    sweep = runtime.launch_ensemble(Home, members, states=TOWN, name="towns")
    table = sweep.run(2)
    assert table["member"].tolist() == [0, 0, 1, 1, 2]
    runtime.checkpoint(tmp_path / "file")
    with Runtime("cpu") as other:
        other.restore(tmp_path / "file")
        restored = other.ensemble("towns")
        later = restored.run(3)
        for number, member in enumerate(members[:2]):
            alone = other.launch_rounds(Home, TOWN, **member)
            unhappy = [report.total.unhappy.value for report in alone.start(5)]
            rows = np.concatenate([it[it["member"] == number] for it in (table, later)])
            assert rows["total"]["unhappy"]["value"].tolist() == unhappy
            assert (restored.members[number].states() == alone.states()).all()
    assert (sweep.members[0].states() != sweep.members[1].states()).any()


def test_settings_change_between_rounds(runtime):
    town = runtime.launch_rounds(Home, TOWN, settings=0)
    assert town.run(1).is_finished
    town.set_settings(4)
    town.wake_all()
    assert town.settings() == 4 and town.run(1).total.unhappy.value > 0


def test_a_bad_member_leaves_none_behind(runtime):
    for members in ([], [{"settings": 3}, {"settings": 300}]):
        with pytest.raises(DataError):
            runtime.launch_ensemble(Home, members, states=TOWN, name="towns")
        with pytest.raises(NotFoundError):
            runtime.ensemble("towns")
