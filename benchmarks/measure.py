"""Timing a call or a command, and printing the result as a row of the manual's table."""

import argparse
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

import httpx

ROOT = Path(__file__).resolve().parents[1]
SHARED = ROOT.parent / "shared"
PEERS = Path(os.environ.get("WAYFOLK_PEERS", Path.home() / ".cache" / "wayfolk-peers"))
FIRST_RELEASE = "968e279"
TIMED_DAYS = {"outbound": {"days": 42}}  # where an example is not timed on its default history


# A child's peak memory starts at its parent's, so a small process stands between the two.
LAUNCHER = """
import os, sys, time
started = time.perf_counter()
_, status, usage = os.wait4(os.posix_spawnp(sys.argv[1], sys.argv[1:], os.environ), 0)
print("", time.perf_counter() - started, usage.ru_maxrss, sep="\\n")
sys.exit(bool(status))
"""


@dataclass(frozen=True)
class Cost:
    seconds: float
    peak_gb: float | None = None
    output: str = ""

    def __str__(self):
        return f"{self.seconds:.3g} s" + (f", {self.peak_gb:.2f} GB" if self.peak_gb else "")

    def seconds_by_stage(self):
        """From each progress line to the next."""
        lines = re.findall(r"^ *([\d.]+) s  (.+)$", self.output, re.MULTILINE)
        starts = [(0, "start-up"), *((float(at), name) for at, name in lines), (self.seconds, "")]
        seconds = Counter()
        for (began, stage), (ended, _) in pairwise(starts if lines else []):
            seconds[stage] += ended - began
        return seconds

    def share_by_stage(self):
        """The three stages that took most of the time."""
        longest = self.seconds_by_stage().most_common(3)
        return ", ".join(f"{name} {seconds / self.seconds:.0%}" for name, seconds in longest)


def time_call(work, repeats=1):
    """The fastest of `repeats` calls, and what the last one returned."""
    seconds = []
    for _ in range(repeats):
        started = time.perf_counter()
        result = work()
        seconds.append(time.perf_counter() - started)
    return Cost(min(seconds)), result


def time_command(*command, env=None):
    """Wall time and peak memory of a command. The memory is that of its largest process."""
    launched = [sys.executable, "-S", "-c", LAUNCHER, *map(str, command)]
    done = subprocess.run(launched, env=os.environ | (env or {}), capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(f"{command} failed:\n{done.stdout}{done.stderr}")
    *printed, seconds, peak_kb = done.stdout.splitlines()
    return Cost(float(seconds), int(peak_kb) / 2**20, done.stderr + "\n".join(printed))


def time_wayfolk(*arguments, home=None, **settings):
    """Time the `wayfolk` command, in a new workspace unless `home` is given."""
    with tempfile.TemporaryDirectory() as fresh:
        # Bytecode is kept, as it is in an install.
        env = {"WAYFOLK_HOME": str(home or fresh), "PYTHONDONTWRITEBYTECODE": ""} | settings
        return time_command(sys.executable, "-m", "wayfolk", *arguments, env=env)


def beside_first_release(work, small_job, job, *options, aim):
    """Time a run now and under release 0.1.0. Each compiles its kernels on `small_job`."""
    if not (source := PEERS / FIRST_RELEASE).exists():
        source.mkdir(parents=True)
        packed = subprocess.check_output(["git", "archive", FIRST_RELEASE], cwd=ROOT)
        subprocess.run(["tar", "x"], input=packed, cwd=source, check=True)
    costs = []
    for settings in ({}, {"PYTHONPATH": str(source / "src")}):
        time_wayfolk("run", small_job, *options, **settings)
        costs.append(time_wayfolk("run", job, *options, **settings))
    show(work, costs[0], "0.1.0", costs[1], f"aim {aim:.2f}x")


def time_one_more_day(work, days, time_run, start_up):
    """The last of the files in `days`, once `time_run` has run on the others."""
    last = max(days.iterdir())
    last.rename(days.with_name(last.name))
    first = time_run()
    days.with_name(last.name).rename(last)
    added = time_run()
    share = (added.seconds - start_up.seconds) / (first.seconds - start_up.seconds)
    note = f"{share:.0%} of it, less {start_up.seconds:.1f} s of start-up"
    show(work, added, "the days before", first, note)


def forget_tables(home):
    for area in ("tables", "derived"):
        shutil.rmtree(home / area, ignore_errors=True)


@contextmanager
def serving(jobs, home):
    """`wayfolk serve` on a free port, with its `pid` and `api`. Commands in the block join it."""
    password = ("wayfolk", os.urandom(16).hex())
    settings = {
        "PREFECT_HOME": str(home.with_name("prefect")),
        "PREFECT_SERVER_API_AUTH_STRING": ":".join(password),
        "WAYFOLK_HOME": str(home),
    }
    command = [sys.executable, "-m", "wayfolk", "serve", *jobs, "--port", "0"]
    with (
        patch.dict(os.environ, settings),
        subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server,
    ):
        try:
            address = next(line for line in server.stdout if "Ctrl-C" in line).split()[1]
            api = httpx.Client(base_url=f"{address}/api", auth=password, timeout=120)
            yield SimpleNamespace(pid=server.pid, api=api)
        finally:
            server.terminate()


def peer_python(name, *packages):
    """The Python of an environment that holds a peer, made on first use in the user's cache."""
    folder = PEERS / name
    python = folder / "bin" / "python"
    if not (folder / "ready").exists():
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        subprocess.run([python, "-m", "pip", "install", "--quiet", *packages], check=True)
        (folder / "ready").touch()
    return python


def show(work, ours, peer="", theirs=None, note=""):
    """Print `| work | ours | peer | theirs | how many times as fast | note | stages |`."""
    ratio = f"{theirs.seconds / ours.seconds:.3g}x" if theirs else ""
    print(
        "",
        work,
        ours,
        peer,
        theirs or "",
        ratio,
        note,
        ours.share_by_stage(),
        "",
        sep=" | ",
        flush=True,
    )


def run_benchmarks(*benchmarks, **named):
    """Run each `benchmark(folder, scale)`, or those named by `--only`, in a scratch folder."""
    by_name = named | {benchmark.__name__: benchmark for benchmark in benchmarks}
    parser = argparse.ArgumentParser()
    parser.add_argument("--scale", type=float, default=1.0, help="a share of the stated size")
    parser.add_argument("--only", action="append", choices=by_name)
    options = parser.parse_args()
    for name in options.only or by_name:
        with tempfile.TemporaryDirectory() as folder:
            by_name[name](Path(folder), options.scale)
