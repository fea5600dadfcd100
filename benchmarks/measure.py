"""Timing a call or a command, and printing the result as a row of the manual's table."""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

SHARED = Path(__file__).resolve().parents[2] / "shared"


@dataclass(frozen=True)
class Cost:
    seconds: float
    peak_gb: float | None = None
    output: str = ""

    def __str__(self):
        return f"{self.seconds:.3g} s" + (f", {self.peak_gb:.2f} GB" if self.peak_gb else "")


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
    with tempfile.TemporaryFile("w+") as log:
        started = time.perf_counter()
        process = subprocess.Popen(
            list(map(str, command)), env=os.environ | (env or {}), stdout=log, stderr=log
        )
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - started
        process.returncode = os.waitstatus_to_exitcode(status)
        log.seek(0)
        output = log.read()
    if process.returncode:
        raise SystemExit(f"{command} failed:\n{output}")
    return Cost(seconds, usage.ru_maxrss / 2**20, output)


def time_wayfolk(*arguments, home=None):
    """Time the `wayfolk` command, in a new workspace unless `home` is given."""
    with tempfile.TemporaryDirectory() as fresh:
        env = {"WAYFOLK_HOME": str(home or fresh)}
        return time_command(sys.executable, "-m", "wayfolk", *arguments, env=env)


def peer_python(name, *packages):
    """The Python of an environment that holds a peer, made on first use in the user's cache."""
    folder = Path(os.environ.get("WAYFOLK_PEERS", Path.home() / ".cache" / "wayfolk-peers")) / name
    python = folder / "bin" / "python"
    if not (folder / "ready").exists():
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        subprocess.run([python, "-m", "pip", "install", "--quiet", *packages], check=True)
        (folder / "ready").touch()
    return python


def show(work, ours, peer="", theirs=None, note=""):
    """Print `| work | ours | peer | theirs | how many times as fast | note |`."""
    ratio = f"{theirs.seconds / ours.seconds:.3g}x" if theirs else ""
    print(f"| {work} | {ours} | {peer} | {theirs or ''} | {ratio} | {note} |", flush=True)


def run_benchmarks(*benchmarks):
    """Run each `benchmark(folder, scale)`, or those named by `--only`, in a scratch folder."""
    by_name = {benchmark.__name__: benchmark for benchmark in benchmarks}
    parser = argparse.ArgumentParser()
    parser.add_argument("--scale", type=float, default=1.0, help="a share of the stated size")
    parser.add_argument("--only", action="append", choices=by_name)
    options = parser.parse_args()
    for name in options.only or by_name:
        with tempfile.TemporaryDirectory() as folder:
            by_name[name](Path(folder), options.scale)
