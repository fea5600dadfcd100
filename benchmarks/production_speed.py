"""Time what a served job does every day, on generated data.

    python benchmarks/production_speed.py [--scale 0.1] [--only thousand_people]

`one_more_day` is the benchmark of that name in next_location_speed.py.
"""

import os
import shutil
import subprocess
import sys
from contextlib import contextmanager

from measure import run_benchmarks, show, time_wayfolk
from next_location_speed import one_more_day

from wayfolk.examples.writing import write_job
from wayfolk.registry import FLOWS


@contextmanager
def serving(folder, jobs):
    """`wayfolk serve` on a free port. Commands on the workspace that this yields will join it."""
    before = dict(os.environ)
    for name in ("PREFECT_API_URL", "PREFECT_API_AUTH_STRING"):
        os.environ.pop(name, None)
    os.environ.update(
        PREFECT_HOME=str(folder / "prefect"),
        PREFECT_SERVER_API_AUTH_STRING=f"wayfolk:{os.urandom(16).hex()}",
        WAYFOLK_HOME=str(folder / "home"),
    )
    command = [sys.executable, "-m", "wayfolk", "serve", *jobs, "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            if not any("Ctrl-C" in line for line in server.stdout):
                raise SystemExit("wayfolk serve did not start")
            yield folder / "home"
        finally:
            server.terminate()
            os.environ.clear()
            os.environ.update(before)


def thousand_people(folder, scale):
    """The whole command `wayfolk score`, with no table or feature left from an earlier run."""
    people = max(round(1000 * scale), 200)
    jobs = {flow: write_job(flow, folder / flow, people=people) for flow in FLOWS}
    with serving(folder, jobs.values()) as home:
        for flow, job in jobs.items():
            time_wayfolk("run", job, home=home)
            costs = []
            for _ in range(3):
                for area in ("tables", "derived"):
                    shutil.rmtree(home / area)
                costs.append(time_wayfolk("score", job, home=home))
            middle = sorted(costs, key=lambda cost: cost.seconds)[1]
            show(f"{flow}: score {people:,} people", middle, note="server running; median of 3")
        show("models list", time_wayfolk("models", "list", home=home), note="five models")


if __name__ == "__main__":
    run_benchmarks(thousand_people, one_more_day)
