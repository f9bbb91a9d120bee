"""The client, against a server and a `warpring node` that the test starts."""

import asyncio
import json
import os
import subprocess
import time

import bank
import numpy as np
import pytest
from warpring import Cluster, ClusterError, DataError, Export, Mixer, Observe, Series

KEY = np.dtype((np.uint64, 2))


def until_it_works(call):
    deadline = time.monotonic() + 60
    while True:
        try:
            return call()
        except (ClusterError, StopIteration, ValueError):
            if time.monotonic() > deadline:
                raise
            time.sleep(0.05)


@pytest.fixture
def url(tmp_path):
    options = f"-js -a 127.0.0.1 -p -1 -sd {tmp_path} --ports_file_dir {tmp_path}".split()
    with subprocess.Popen(["nats-server", *options], stderr=subprocess.DEVNULL) as server:
        try:
            ports = until_it_works(lambda: json.loads(next(tmp_path.glob("*.ports")).read_text()))
            yield ports["nats"][0]
        finally:
            server.kill()


def check_that_a_feed_keeps_its_connection(url):
    """No event comes, so only the end of the feed could end the wait."""
    events = Cluster(url).kernel("series", Series, KEY).events()
    with pytest.raises(TimeoutError):
        asyncio.run(asyncio.wait_for(anext(events), 0.3))


def test_a_child_of_fork_gets_an_error(url, python):
    script = f"""
import os, warpring
cluster = warpring.Cluster("{url}")
if os.fork() == 0:
    try:
        cluster.wait_until_quiet()
    except warpring.StoppedError:
        print("stopped", flush=True)
    os._exit(0)
os.wait()
"""
    assert python(script, PYTHONWARNINGS="ignore") == "stopped\n"


def test_a_client_sends_to_a_node(url):
    cluster = Cluster(url)
    with pytest.raises(ClusterError, match="start a node"):
        cluster.kernel("series", Series, KEY)
    options = f"node --backend cpu --partitions 3 --cluster {url}".split()
    with subprocess.Popen([os.environ["WARPRING"], *options], stderr=subprocess.DEVNULL) as node:
        try:
            series = until_it_works(lambda: cluster.kernel("series", Series, KEY))
            keys = np.array([(1, number % 10) for number in range(100)])
            observations = [Observe(float(number), 3.0, 0) for number in range(100)]
            series.tell_all(Observe, keys, observations)
            series[1, 0].tell(Observe(45.0, 3.0, 0))
            cluster.wait_until_quiet()
            states = series.ask_all(Export, keys[:10])
            assert states["count"].tolist() == [11] + [10] * 9
            assert states["mean"] == pytest.approx(np.arange(45, 55))
            series[1, 3].stop()
            assert asyncio.run(series[1, 3].ask_async(Export())).count == 0
            for actor, key in ((Mixer, KEY), (Series, np.uint64)):
                with pytest.raises(DataError, match="in this program"):
                    cluster.kernel("series", actor, key)
            check_that_a_feed_keeps_its_connection(url)
        finally:
            node.kill()


def test_a_module_without_the_feature_says_so(url):
    with pytest.raises(bank.ClusterError, match="--features cluster"):
        bank.Cluster(url)
