"""The workspace is no other folder, and cleaning deletes only what Wayfolk wrote there."""

import os
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import date, timedelta

import polars as pl
import pytest
from daily_job import day, make_job
from toy_flow import toy

from wayfolk.errors import InputError
from wayfolk.storage.artifacts import list_stored
from wayfolk.storage.locking import sharing
from wayfolk.storage.workspace import open_workspace

LONG_AGO = time.time() - 60 * 86_400


def write_old_files(folder, *names):
    files = [folder / name for name in names]
    for file in files:
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text("mine")
        for path in (file, file.parent):
            os.utime(path, (LONG_AGO, LONG_AGO))
    return files


@pytest.mark.parametrize(
    "command", ["run", "score", "check", "evaluate", "serve", "forget", "clean", "models list"]
)
def test_a_home_with_other_files_is_refused_untouched(command, tmp_path, fresh_workspace, wayfolk):
    make_job(tmp_path, [day(1)])
    write_old_files(fresh_workspace, "tables/customers.csv", "derived/notes.txt")
    before = set(fresh_workspace.rglob("*"))
    job = [] if command in ("clean", "models list") else [tmp_path / "job.toml"]
    assert "WAYFOLK_HOME" in wayfolk(*command.split(), *job, status=2)
    assert set(fresh_workspace.rglob("*")) == before


def test_a_flow_called_directly_refuses_it_too(tmp_path, fresh_workspace):
    files = write_old_files(fresh_workspace, "notes.txt")
    with pytest.raises(InputError, match="not a Wayfolk workspace"):
        toy(make_job(tmp_path, [day(1)]), day(1))
    assert list(fresh_workspace.iterdir()) == files


def test_litter_and_first_runs_side_by_side_do_not_make_a_home_foreign(tmp_path, monkeypatch):
    def start(_):
        home = open_workspace()
        (home / "ledger.json").touch()
        return home

    for attempt in range(30):
        home = tmp_path / str(attempt)
        write_old_files(home, ".DS_Store", "lost+found/#12")
        monkeypatch.setenv("WAYFOLK_HOME", str(home))
        with ThreadPoolExecutor(8) as pool:
            assert set(pool.map(start, range(8))) == {home}


def test_an_example_is_not_written_over_the_user_s_files(tmp_path, wayfolk):
    (file,) = write_old_files(tmp_path / "data", "bookings.csv")
    assert "holds files" in wayfolk("example", "families", file.parent, status=2)
    assert file.read_text() == "mine"


def test_cleaning_spares_the_user_s_files_in_a_workspace(tmp_path, fresh_workspace, wayfolk):
    run = toy(make_job(tmp_path, [date.today()], retention_days=30), date.today()).folder
    run = run.rename(run.with_name("2020-01-01-run-20200102T050000-abcdef"))
    ours = list_stored("tables") + list_stored("derived")
    assert set(ours) == {*fresh_workspace.glob("tables/*"), *fresh_workspace.glob("derived/*")}
    for folder in ours:
        os.utime(folder, (LONG_AGO, LONG_AGO))
    mine = write_old_files(run, "analysis.csv") + write_old_files(
        fresh_workspace,
        "tables/customers.csv",
        f"tables/export-{0:032}/part.parquet",
        "derived/notes.txt",
        "derived/2025/sources.json",
        "runs/mine/2025/run.json",
        ".partial-results.txt",
    )
    wayfolk("clean")
    assert all(file.exists() for file in mine)
    assert not any(path.exists() for path in [*ours, run / "scores.csv"])


def test_retention_holds_for_what_a_failed_run_stored(tmp_path, fresh_workspace, wayfolk):
    days = [date.today() - timedelta(age) for age in (30, 1)]
    job = make_job(tmp_path, days, retention_days=7, inputs={"calls": {"path": "calls/*.csv"}})
    (tmp_path / "people.csv").write_text("person_id,label\n138****0001,1\n")
    with sharing():  # as if it were killed, the run cleans nothing
        with pytest.raises(InputError, match=r"people\.csv"):
            toy(job)
        assert len(list(fresh_workspace.glob("tables/calls-*"))) == 2
    wayfolk("clean")
    (kept,) = fresh_workspace.glob("tables/calls-*")
    assert set(pl.read_parquet(kept / "rows-*.parquet")["time"].dt.date()) == {days[1]}
