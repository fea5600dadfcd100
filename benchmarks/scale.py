"""Every flow's `run` and `score`, by command, Python call and deployment, at three sizes ten
times apart; then the awkward inputs of shapes.py.

Each timing starts with no cached table. The data is generated with a seed used nowhere else.
"""

import re
import sys
import time
from contextlib import suppress
from datetime import datetime
from functools import partial

import psutil
import shapes
from measure import (
    TIMED_DAYS,
    Cost,
    forget_tables,
    run_benchmarks,
    serving,
    show,
    time_command,
    time_wayfolk,
)

from wayfolk import load_job
from wayfolk.examples.writing import write_job

FEWEST_PEOPLE = {
    "outbound": 300,
    "demographics": 200,
    "cotraining": 150,
    "next-location": 10,
    "families": 2000,
}
CALL = """
import sys, time, wayfolk
from wayfolk.cli import start_console
from wayfolk.registry import definition
with start_console():
    definition(wayfolk.load_job(sys.argv[2]).flow)
with start_console():
    started = time.perf_counter()
    getattr(wayfolk, sys.argv[1])(sys.argv[2])
print("\\nseconds", time.perf_counter() - started)
"""


def time_python(server, action, job):
    """The call alone, with the flow imported and a server running."""
    cost = time_command(sys.executable, "-c", CALL, action, job)
    return Cost(float(cost.output.split()[-1]), cost.peak_gb, cost.output)


def time_deployment(server, action, job):
    """From asking for a run until the API shows it completed."""
    api, job = server.api, load_job(job)
    deployment = api.get(f"/deployments/name/{job.flow if action == 'run' else 'score'}/{job.name}")
    started, peak = time.time(), 0
    run = api.post(f"/deployments/{deployment.json()['id']}/create_flow_run", json={}).json()
    while run["state_type"] in ("SCHEDULED", "PENDING", "RUNNING"):
        time.sleep(0.5)
        with suppress(psutil.NoSuchProcess):
            children = psutil.Process(server.pid).children(recursive=True)
            peak = max(peak, *(child.memory_info().rss for child in children))
        run = api.get(f"/flow_runs/{run['id']}").json()
    seconds = time.time() - started
    if run["state_type"] != "COMPLETED":
        raise SystemExit(run["state"]["message"])
    tasks = api.post("/task_runs/filter", json={"flow_runs": {"id": {"any_": [run["id"]]}}}).json()
    begun = sorted(
        (datetime.fromisoformat(task["start_time"]).timestamp() - started, task["name"][:-4])
        for task in tasks
        if task["start_time"]
    )
    return Cost(seconds, peak / 2**30, "".join(f"{at:.1f} s  {name}\n" for at, name in begun))


def write_sized_job(flow, people, folder):
    days = TIMED_DAYS.get(flow, {})
    job = write_job(flow, folder / f"{flow}-{people}", people=people, seed=77, **days)
    job.write_text(re.sub(r"(?m)^name = .*", f'name = "{flow}-{people}"', job.read_text(), count=1))
    return job


def time_flow(flow, folder, scale):
    sizes = [round(FEWEST_PEOPLE[flow] * times * scale) for times in (1, 10, 100)]
    jobs, home = [write_sized_job(flow, people, folder) for people in sizes], folder / "home"

    def time_all(interface, timer):
        for people, job in zip(sizes, jobs, strict=True):
            for action in ("run", "score"):
                forget_tables(home)
                show(f"{flow}, {people:,} people, {action} by {interface}", timer(action, job))

    time_wayfolk("run", jobs[0])  # compiles the kernels
    time_all("command", lambda action, job: time_wayfolk(action, job, home=home))
    with serving(jobs, home) as server:
        time_all("Python", partial(time_python, server))
        time_all("deployment", partial(time_deployment, server))


if __name__ == "__main__":
    flows = {flow: partial(time_flow, flow) for flow in FEWEST_PEOPLE}
    awkward = shapes.wide_table, shapes.signalling, shapes.crowd, shapes.dask
    run_benchmarks(shapes.fixed_costs, *awkward, **flows)
