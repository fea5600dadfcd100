"""Every flow's `run` and `score`, by command, Python call and deployment, at three sizes.

Each timing starts with no cached table. The data is generated with a seed used nowhere else.
"""

import argparse
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import contextmanager
from itertools import pairwise
from pathlib import Path

import httpx
from measure import Cost, time_command, time_wayfolk

from wayfolk import load_job
from wayfolk.examples.writing import write_job

FEWEST_PEOPLE = {
    "outbound": 300,
    "demographics": 300,
    "cotraining": 300,
    "next-location": 20,
    "families": 2000,
}
INTERFACES = ("command", "python", "deployment")
PASSWORD = "benchmark:benchmark"
CALL = """
import sys, time, wayfolk, wayfolk.registry
job = wayfolk.load_job(sys.argv[2])
wayfolk.registry.wiring(job.flow)
started = time.perf_counter()
getattr(wayfolk, sys.argv[1])(job)
print(time.perf_counter() - started)
"""


def share_by_stage(cost):
    """The stages that take most of a command's time, read from its progress lines."""
    lines = re.findall(r"^ *([\d.]+) s  (.+)$", cost.output, re.MULTILINE)
    starts = [(0.0, "start-up"), *((float(at), stage) for at, stage in lines), (cost.seconds, "")]
    seconds = Counter()
    for (began, stage), (ended, _) in pairwise(starts):
        seconds[stage] += ended - began
    return ", ".join(
        f"{stage} {spent / cost.seconds:.0%}" for stage, spent in seconds.most_common(3)
    )


@contextmanager
def serving(jobs, home):
    """`wayfolk serve`, and a client for its API once the deployments are there."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    server = subprocess.Popen(
        [sys.executable, "-m", "wayfolk", "serve", *jobs, "--port", str(port)],
        env=os.environ | {"WAYFOLK_HOME": str(home), "PREFECT_SERVER_API_AUTH_STRING": PASSWORD},
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    )
    transport = httpx.HTTPTransport(retries=8)
    api = httpx.Client(
        base_url=f"http://127.0.0.1:{port}/api",
        auth=tuple(PASSWORD.split(":")),
        transport=transport,
        timeout=120,
    )
    try:
        while api.post("/deployments/count").json() < 2 * len(jobs):
            time.sleep(1)
        yield api
    finally:
        server.send_signal(signal.SIGINT)
        server.wait()


def time_deployment(api, action, job):
    """From asking for a run until the API shows it completed."""
    job = load_job(job)
    deployment = api.get(f"/deployments/name/{job.flow if action == 'run' else 'score'}/{job.name}")
    started = time.perf_counter()
    run = api.post(f"/deployments/{deployment.json()['id']}/create_flow_run", json={}).json()
    while run["state_type"] in ("SCHEDULED", "PENDING", "RUNNING"):
        time.sleep(0.25)
        run = api.get(f"/flow_runs/{run['id']}").json()
    if run["state_type"] != "COMPLETED":
        raise SystemExit(run["state"]["message"])
    return Cost(time.perf_counter() - started)


def time_python(api, action, job, home):
    """The call alone, with the flow imported and a server running."""
    server = {"PREFECT_API_URL": str(api.base_url), "PREFECT_API_AUTH_STRING": PASSWORD}
    cost = time_command(
        sys.executable, "-c", CALL, action, job, env=server | {"WAYFOLK_HOME": str(home)}
    )
    return Cost(float(re.findall(r"^[\d.]+$", cost.output, re.MULTILINE)[-1]), cost.peak_gb)


def forget_tables(home):
    for area in ("tables", "derived"):
        shutil.rmtree(home / area, ignore_errors=True)


def write_sized_job(flow, people, folder):
    job = write_job(flow, folder / f"{flow}-{people}", people=people, seed=77)
    job.write_text(re.sub(r"(?m)^name = .*", f'name = "{flow}-{people}"', job.read_text(), count=1))
    return job


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--flows", nargs="+", default=list(FEWEST_PEOPLE), choices=FEWEST_PEOPLE)
    parser.add_argument("--sizes", nargs="+", type=int, default=[1, 10, 100])
    parser.add_argument("--interfaces", nargs="+", default=INTERFACES, choices=INTERFACES)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        home, sized = (
            folder / "home",
            [(f, FEWEST_PEOPLE[f] * k) for f in options.flows for k in options.sizes],
        )
        jobs = [write_sized_job(flow, people, folder) for flow, people in sized]
        work = [(job, action) for job in jobs for action in ("run", "score")]

        def time_all(interface, timer):
            for job, action in work if interface in options.interfaces else ():
                forget_tables(home)
                cost = timer(action, job)
                stages = share_by_stage(cost) if cost.output else ""
                print(
                    f"| {job.parent.name} | {action} | {interface} | {cost} | {stages} |",
                    flush=True,
                )

        time_all("command", lambda action, job: time_wayfolk(action, job, home=home))
        if set(options.interfaces) - {"command"}:
            with serving(jobs, home) as api:
                time_all("python", lambda action, job: time_python(api, action, job, home))
                time_all("deployment", lambda action, job: time_deployment(api, action, job))


if __name__ == "__main__":
    main()
