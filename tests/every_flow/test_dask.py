"""The flows on a real Dask scheduler with two worker processes."""

import os
import signal
import subprocess
import sys
import time

import pytest
from distributed import Client
from small_examples import assert_same_scores, flows_with_others_slow, write_small_example

import wayfolk


@pytest.fixture(scope="module")
def cluster(workspace):
    """Workers take the key and the workspace from their environment."""
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1"}
    with Client(dashboard_address=None, set_as_default=False, **options) as client:
        yield client


def start(cluster, *arguments, **environment):
    return subprocess.Popen(
        [sys.executable, "-m", "wayfolk", *arguments],
        env=os.environ | {"WAYFOLK_DASK": cluster.scheduler.address} | environment,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
    )


def kill_a_busy_worker(cluster, run):
    pids = cluster.run(os.getpid)
    while run.poll() is None:
        for address, keys in cluster.processing().items():
            if any(str(key).startswith("desensitize") for key in keys):
                return os.kill(pids[address], signal.SIGKILL)
        time.sleep(0.002)
    pytest.fail(f"the run ended before a worker was seen at work: {run.stderr.read()}")


@pytest.mark.parametrize("flow", flows_with_others_slow("families"))
def test_scores_equal_the_local_ones_though_a_worker_is_killed(
    flow, cluster, tmp_path, monkeypatch
):
    job = write_small_example(flow, tmp_path / "raw")
    run = start(cluster, "run", job, "--out", tmp_path / "out")
    kill_a_busy_worker(cluster, run)
    _, log = run.communicate()
    assert run.returncode == 0, log

    monkeypatch.setenv("WAYFOLK_HOME", str(tmp_path / "local"))
    assert_same_scores(tmp_path / "out/scores.csv", wayfolk.run(job).scores)


def test_workers_with_another_key_are_refused(cluster, tmp_path):
    run = start(cluster, "run", write_small_example("families", tmp_path), WAYFOLK_KEY="another")
    _, log = run.communicate()
    assert run.returncode == 2
    assert "has another key" in log
