"""No raw identifier is left anywhere, whether a run succeeds or fails at any of its stages."""

import logging
import os
import re
import shutil
import subprocess
import sys
import zipfile
from base64 import b64decode
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from prefect.events.worker import EventsWorker
from prefect.logging.handlers import APILogWorker
from prefect.settings import get_current_settings
from small_examples import flows_with_others_slow, write_small_example

import wayfolk
from wayfolk.errors import WayfolkError

MARK = "zqmarked"
EXTRA_COLUMNS = {
    "Full Name": f"{MARK} Smith{{}}",
    "Reach": f"{MARK}{{}}@example.com",
    "Last page": f"https://example.com/{MARK}/{{}}",
}


def decode(path):
    """A file's content as text, through whatever packs it."""
    if path.suffix == ".parquet":
        return pl.read_parquet(path).write_ndjson()
    if path.suffix == ".npy":
        return str(np.load(path).tolist())
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            return b" ".join(map(archive.read, archive.namelist())).decode("latin-1")
    text = path.read_bytes().decode("latin-1")
    pictures = re.findall(r"base64,([A-Za-z0-9+/]+=*)", text) if path.suffix == ".html" else []
    return " ".join([text, *(b64decode(picture).decode("latin-1") for picture in pictures)])


def find_ids(text):
    return set(re.findall(r"(?<![\d.])(?:0*86)?(\d{9,})", text))


def find_marks(text, numbers):
    found = find_ids(text) & numbers
    return found | ({MARK} if MARK in text.lower() else set())


def search(folders, numbers):
    files = [file for folder in folders for file in Path(folder).rglob("*") if file.is_file()]
    return {file: marks for file in files if (marks := find_marks(decode(file), numbers))}


def write_marked_example(flow, folder):
    """The flow's example, with names, addresses and URLs added to its table of people."""
    job = write_small_example(flow, folder)
    people = wayfolk.load_job(job).inputs.people.path
    header, *rows = people.read_text().splitlines()
    separator = max(",;\t|", key=header.count)
    lines = [
        separator.join([row, *EXTRA_COLUMNS.values()]).replace("{}", str(k))
        for k, row in enumerate(rows)
    ]
    people.write_text("\n".join([separator.join([header, *EXTRA_COLUMNS]), *lines]))
    return job, find_ids("\n".join(rows))


class FailOnceAtEachStage(logging.Handler):
    """Raises as a library might, quoting a cell, when a stage first begins."""

    def __init__(self, quoted):
        super().__init__()
        self.quoted, self.stages = quoted, []

    def emit(self, record):
        if record.msg not in self.stages:
            self.stages.append(record.msg)
            raise ValueError(f"cannot convert {self.quoted}")


@pytest.mark.parametrize("flow", flows_with_others_slow("outbound", "families"))
def test_failing_at_each_stage_and_then_succeeding_leaves_no_mark(
    flow, tmp_path, fresh_workspace, monkeypatch, caplog, capfd
):
    job, numbers = write_marked_example(flow, tmp_path / "raw")
    assert MARK in set().union(*search([tmp_path / "raw"], numbers).values())
    (temporary := tmp_path / "tmp").mkdir()
    monkeypatch.setenv("TMPDIR", str(temporary))
    monkeypatch.setattr("tempfile.tempdir", str(temporary))
    caplog.set_level(logging.INFO, "wayfolk.progress")
    saboteur = FailOnceAtEachStage(f"{min(numbers)} {MARK}")
    monkeypatch.setattr(logging.getLogger("wayfolk.progress"), "handlers", [saboteur])
    errors = []
    while True:
        try:
            wayfolk.run(job, out=tmp_path / "out")
            break
        except WayfolkError as error:
            errors.append(str(error))
            assert "failed with ValueError" in errors[-1]
            assert len(errors) <= len(saboteur.stages)
    assert len(errors) > 8
    monkeypatch.setattr(logging.getLogger("wayfolk.progress"), "handlers", [])
    revealed = wayfolk.score(job, out=tmp_path / "revealed", reveal=True)
    APILogWorker.drain_all()
    EventsWorker.drain_all()

    prefect_home = get_current_settings().home
    assert "Its text is withheld" in "".join(map(decode, prefect_home.rglob("prefect.db*")))
    assert not search([fresh_workspace, tmp_path / "out", temporary, prefect_home], numbers)
    assert not find_marks(" ".join([*errors, caplog.text, *capfd.readouterr()]), numbers)
    leaks = search([tmp_path / "revealed"], numbers)
    assert revealed.scores in leaks
    assert {file.stem for file in leaks} <= {"scores", "ties"}


@pytest.mark.skipif(not shutil.which("strace"), reason="needs strace")
def test_a_first_run_with_its_own_server_connects_to_loopback_alone_and_prints_no_warning(tmp_path):
    job = write_small_example("next-location", tmp_path / "raw")
    own = ("PREFECT_", "DO_NOT_TRACK", "WAYFOLK_KEY", "XDG_")
    environment = {name: value for name, value in os.environ.items() if not name.startswith(own)}
    trace = [
        "strace",
        "-f",
        "--seccomp-bpf",
        "-e",
        "trace=connect,sendto",
        "-o",
        tmp_path / "trace",
    ]
    done = subprocess.run(
        [*trace, sys.executable, "-m", "wayfolk", "run", job],
        env=environment | {"HOME": str(tmp_path), "WAYFOLK_HOME": str(tmp_path / "home")},
        capture_output=True,
        text=True,
        check=True,
    )
    calls = (tmp_path / "trace").read_text()
    addresses = set(re.findall(r'(?:inet_addr\(|inet_pton\(AF_INET6, )"([^"]+)"', calls))
    assert addresses and addresses <= {"127.0.0.1", "::1"}
    assert "htons(53)" not in calls  # no name was looked up
    assert "back it up" in done.stderr
    assert not re.search("Warning|Traceback", done.stderr)
