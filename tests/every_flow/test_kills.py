"""A run that is killed at any stage is finished by the next, with the same scores."""

import signal
import subprocess
import sys

import pytest
from small_examples import assert_same_scores, flows_with_others_slow, write_small_example

import wayfolk
from wayfolk.storage.versions import Versions

# Kills itself when a kind of folder is written but not yet renamed, once for each kind.
KILLED_ONCE_AT_EACH_STAGE = """
import os, pathlib, re, signal, sys
from wayfolk.cli import main

log, rename = pathlib.Path(sys.argv[1]), pathlib.Path.rename

def rename_or_die(partial, target):
    kind = target.parent.name + "/" + re.sub(r"[-0-9].*", "", target.name)
    if partial.is_dir() and kind not in log.read_text().split():
        log.write_text(log.read_text() + kind + " ")
        os.kill(os.getpid(), signal.SIGKILL)
    return rename(partial, target)

pathlib.Path.rename = rename_or_die
sys.exit(main(sys.argv[2:]))
"""


def finished_steps(home):
    """Each stored folder, with the time at which it was written."""
    files = [*home.glob("tables/[!.]*/checksums.json"), *home.glob("derived/[!.]*/checksums.json")]
    return {file: file.stat().st_mtime_ns for file in files}


@pytest.mark.parametrize("flow", flows_with_others_slow())
def test_a_killed_run_is_finished_by_the_next(flow, tmp_path, fresh_workspace, monkeypatch):
    job = write_small_example(flow, tmp_path / "raw")
    (log := tmp_path / "kills").touch()
    command = [
        sys.executable,
        "-c",
        KILLED_ONCE_AT_EACH_STAGE,
        log,
        "run",
        job,
        "--out",
        tmp_path / "out",
    ]
    finished = {}
    while (done := subprocess.run(command, capture_output=True)).returncode == -signal.SIGKILL:
        assert finished.items() <= (finished := finished_steps(fresh_workspace)).items()
    assert done.returncode == 0, done.stderr
    assert finished.items() <= finished_steps(fresh_workspace).items()  # none was done again
    assert len(log.read_text().split()) >= 6
    assert Versions(wayfolk.load_job(job).name).promoted()

    monkeypatch.setenv("WAYFOLK_HOME", str(tmp_path / "unbroken"))
    assert_same_scores(tmp_path / "out/scores.csv", wayfolk.run(job).scores)
