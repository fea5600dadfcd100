"""A Dask cluster on three hosts, which are network namespaces that the test makes itself."""

import json
import os
import shutil
import subprocess
import uuid
from contextlib import ExitStack

import pytest
from serving import PATIENCE_S, await_line, own_environment, running
from small_examples import assert_same_scores, write_small_example

import wayfolk

HUB = "10.213.0.1"  # it has the scheduler, Prefect's server and the run
SCHEDULER, API = f"tcp://{HUB}:8786", f"http://{HUB}:4200/api"
# It takes down the link of the first worker that is seen to store a file.
WATCH = f"""
import json, socket, subprocess, sys, time
from distributed import Client
names = json.loads(sys.argv[1])
with Client("{SCHEDULER}") as client:
    client.wait_for_workers(2)
    while socket.socket().connect_ex(("{HUB}", 4200)):
        time.sleep(0.5)
    print("watching", flush=True)
    while True:
        for address, keys in client.processing().items():
            if any(str(key).startswith("desensitize") for key in keys):
                host = address.split(":")[1].strip("/")
                subprocess.run(["ip", "-n", names[host], "link", "set", "eth0", "down"], check=True)
                print("cut off", host, flush=True)
                time.sleep(3600)
        time.sleep(0.002)
"""


def ip(command):
    subprocess.run(["ip", *command.split()], check=True, capture_output=True)


@pytest.fixture
def hosts():
    """Each host's namespace, by its address. No link leads out of them."""
    if not shutil.which("ip") or os.geteuid():
        pytest.skip("network namespaces need Linux, iproute2 and root")
    names = {f"10.213.0.{k}": f"wayfolk-{uuid.uuid4().hex[:8]}" for k in (1, 2, 3)}
    with ExitStack() as afterwards:
        for name in names.values():
            ip(f"netns add {name}")
            afterwards.callback(ip, f"netns delete {name}")
        hub = names[HUB]
        ip(f"-n {hub} link add eth0 type bridge")
        for k, (address, name) in enumerate(names.items()):
            if name != hub:
                ip(f"-n {hub} link add port{k} type veth peer name eth0 netns {name}")
                ip(f"-n {hub} link set port{k} master eth0 up")
            ip(f"-n {name} address add {address}/24 dev eth0")
            ip(f"-n {name} link set eth0 up")
            ip(f"-n {name} link set lo up")
        yield names


def test_scores_equal_the_local_ones_though_a_worker_is_cut_off(hosts, tmp_path, monkeypatch):
    job = write_small_example("next-location", tmp_path / "raw")
    settings = {"PREFECT_API_URL": API, "WAYFOLK_DASK": SCHEDULER, "no_proxy": "*"}
    environment = own_environment(tmp_path, **settings)

    with ExitStack() as afterwards:

        def start(name, host, *command, ready=None):
            log, inside = tmp_path / f"{name}.log", ["ip", "netns", "exec", hosts[host]]
            process = afterwards.enter_context(running(log, environment, *command, within=inside))
            if ready:
                await_line(process, log, ready)
            return process

        server = ["prefect", "server", "start", "--host", HUB, "--no-ui"]
        start("scheduler", HUB, "dask", "scheduler", "--host", HUB, "--no-dashboard")
        for host in hosts.keys() - {HUB}:
            start(host, host, "dask", "worker", SCHEDULER, "--nthreads", 1, "--no-dashboard")
        start("server", HUB, *server)
        (tmp_path / "watch.py").write_text(WATCH)
        start("watch", HUB, "watch", json.dumps(hosts), ready="watching")

        run = start("run", HUB, "wayfolk", "run", job, "--out", tmp_path / "out")
        assert run.wait(PATIENCE_S) == 0, (tmp_path / "run.log").read_text()
    lost = (tmp_path / "watch.log").read_text().partition("cut off ")[2].strip()
    assert lost and f"Remove worker addr: tcp://{lost}:" in (tmp_path / "scheduler.log").read_text()

    monkeypatch.setenv("WAYFOLK_HOME", str(tmp_path / "local"))
    assert_same_scores(tmp_path / "out/scores.csv", wayfolk.run(job).scores)
