"""No raw identifier is left anywhere, whether a run succeeds or fails at any of its stages."""

import logging
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import polars as pl
import pytest
from prefect.events.worker import EventsWorker
from prefect.logging.handlers import APILogWorker
from prefect.settings import get_current_settings
from searching import decode
from small_examples import write_small_example

import wayfolk
from wayfolk.errors import WayfolkError
from wayfolk.registry import FLOWS

MARK = "zqmarked"
PHONE = 13_977_000_001
EXTRA_COLUMNS = {
    "Full Name": lambda k: f"{MARK} Smith{k}",
    "Reach": lambda k: f"{MARK}{k}@example.com",
    "Last page": lambda k: f"https://example.com/{MARK}/{k}",
    "Circle": lambda k: f"friend of {MARK} {k // 14}" if k % 2 else "none",
    "Spare": lambda k: PHONE + 977 * k if k % 9 == 0 else k % 7,
    f"Calls to {PHONE}": lambda k: k % 3,
}


def find_ids(text):
    return set(re.findall(r"(?<![\d.])(?:0*86)?(\d{9,})", text))


def find_marks(text, numbers):
    found = find_ids(text) & numbers
    return found | ({MARK} if MARK in text.lower() else set())


def search(folders, numbers):
    files = [file for folder in folders for file in Path(folder).rglob("*") if file.is_file()]
    return {file: marks for file in files if (marks := find_marks(decode(file), numbers))}


def change_rows(path, change):
    """Write a text table again. `change` takes a row's number, 0 for the header, and its cells."""
    lines = path.read_text().splitlines()
    separator = max(",;\t|", key=lines[0].count)
    rows = (change(k, line.split(separator)) for k, line in enumerate(lines))
    path.write_text("\n".join(separator.join(map(str, row)) for row in rows))


def write_marked_example(flow, folder):
    """The flow's example, with marks in further columns, categories, hosts and file names."""
    job = write_small_example(flow, folder)
    inputs = wayfolk.load_job(job).inputs.given()
    people = inputs["people"].path
    change_rows(
        people, lambda k, row: [*row, *(f(k) if k else h for h, f in EXTRA_COLUMNS.items())]
    )
    numbers = find_ids(people.read_text())
    marked = people.rename(people.with_name(f"for {PHONE} {MARK}@example.com.csv"))
    job.write_text(job.read_text().replace(f'"{people.name}"', f'"{marked.name}"'))
    if flow == "outbound":
        texts = {"events": ("category", f"transfer to {PHONE}"), "web": ("host", f"{MARK}.example")}
        for name, (ours, text) in texts.items():
            for path in folder.glob(
                str(inputs[name].path.relative_to(folder)).replace("{date}", "*")
            ):
                mark_column(path, inputs[name].columns.get(ours, ours), text)
    return job, numbers


def mark_column(path, header, text):
    """Put the text in every tenth row."""
    rows = pl.read_csv(path, infer_schema=False)
    is_marked = pl.int_range(pl.len()) % 10 == 0
    rows.with_columns(pl.when(~is_marked).then(header).otherwise(pl.lit(text))).write_csv(path)


class FailOnceAtEachStage(logging.Handler):
    """Raises as a library might, quoting a cell, when a stage first begins."""

    def __init__(self, quoted):
        super().__init__()
        self.quoted, self.stages = quoted, []

    def emit(self, record):
        if record.msg not in self.stages:
            self.stages.append(record.msg)
            raise ValueError(f"cannot convert {self.quoted}")


@pytest.mark.parametrize("flow", FLOWS)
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
    assert {file.stem for file in leaks} <= {"scores", "ties", "to_label"}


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
