"""A toy job with a file of calls for each day, for the tests of running unattended."""

from contextlib import contextmanager
from datetime import date, timedelta

import polars as pl
import pytest
import tomli_w
import toy_flow

from wayfolk import registry
from wayfolk.flows import definition
from wayfolk.tasks.runs import open_run

PEOPLE = range(60)
FIRST_DAY = date(2024, 1, 1)


def day(number):
    return FIRST_DAY + timedelta(number - 1)


def write_calls(folder, on, people=PEOPLE):
    """Odd people call twice and even people once, each time the next person."""
    rows = [f"P{k:03},{on} 10:0{n},P{k + 1:03}\n" for k in people for n in range(1 + k % 2)]
    (folder / "calls").mkdir(exist_ok=True)
    (folder / "calls" / f"{on}.csv").write_text("person_id,time,peer\n" + "".join(rows))


def write_people(path, people=PEOPLE):
    path.write_text("person_id,label\n" + "".join(f"P{k:03},{k % 2}\n" for k in people))


def make_job(folder, days=(), **settings):
    """Write the files of `days`, and the job as job.toml."""
    write_people(folder / "people.csv")
    for on in days:
        write_calls(folder, on)
    inputs = {"people": {"path": "people.csv"}, "calls": {"path": "calls/{date}.csv"}}
    job = {"flow": "toy", "name": "toy"} | settings
    job["inputs"] = inputs | settings.get("inputs", {})
    (folder / "job.toml").write_text(tomli_w.dumps(job))
    return toy_flow.ToyJob.model_validate(job, context={"folder": folder})


def count_calls(result):
    return dict(pl.read_csv(result.scores).select("person_id", "calls").iter_rows())


@contextmanager
def on_schedule(due):
    """Start runs as the server's scheduler does for the time `due`."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(definition, "open_run", lambda *given: open_run(*given[:4], due))
        yield


@contextmanager
def toy_at_the_prompt():
    """Let the command line know the toy flow."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(registry.FLOWS, "toy", registry.Entry("toy_flow:ToyJob", "toy_flow:TOY", ""))
        yield
