"""Faults of the machine get a clear error, and the model in use stays whole."""

import json
import os
import resource
import signal
from contextlib import contextmanager
from zipfile import ZipFile

import polars as pl
import pytest
import toy_flow

from wayfolk.errors import InputError, PassingError, WayfolkError
from wayfolk.storage.versions import Versions
from wayfolk.storage.writing import seal
from wayfolk.tasks.ingest import streaming
from wayfolk.tasks.node import node


@pytest.fixture
def job(tmp_path, fresh_workspace):
    """A job whose first model is in use."""
    people = pl.DataFrame({"person_id": range(3000)}).with_columns(label=pl.col("person_id") % 2)
    people.write_csv(tmp_path / "people.csv")
    calls = people.filter(pl.col("person_id") % 4 == 1).select(
        "person_id", time=pl.lit("2024-01-01")
    )
    calls.write_csv(tmp_path / "calls.csv")
    inputs = {name: {"path": tmp_path / f"{name}.csv"} for name in ("people", "calls")}
    job = toy_flow.ToyJob(name="toy", inputs=inputs)
    toy_flow.toy(job)
    return job


def scores_of(job):
    return pl.read_csv(toy_flow.score(job).scores)["score"].to_list()


def add_a_person(job):
    with job.inputs.people.path.open("a") as file:
        file.write("new,1\n")


@contextmanager
def no_room_past(size):
    """The kernel refuses to let any file grow past `size`, as it does on a full disk."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    handler = signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)


def test_a_full_disk_is_named_and_leaves_nothing_half_written(job, fresh_workspace):
    add_a_person(job)
    with no_room_past(50_000), pytest.raises(WayfolkError, match="disk is full"):
        toy_flow.toy(job, promote=True)
    assert not list(fresh_workspace.rglob(".partial-*"))
    assert Versions("toy").all() == ["v1"]
    assert len(scores_of(job)) == 3001


def test_a_file_that_changes_while_it_is_read_is_refused(job, monkeypatch):
    read_batches = streaming.read_batches

    def read_while_another_program_writes(*arguments):
        yield from read_batches(*arguments)
        add_a_person(job)

    add_a_person(job)
    with monkeypatch.context() as patch:
        patch.setattr(streaming, "read_batches", read_while_another_program_writes)
        with pytest.raises(InputError, match=r"people\.csv: the file changed while it was read"):
            toy_flow.toy(job)
    assert Versions("toy").all() == ["v1"]


def test_a_damaged_cache_is_named_and_made_again(job, fresh_workspace, caplog):
    before = scores_of(job)
    for file in [
        *fresh_workspace.glob("tables/*/*.parquet"),
        *fresh_workspace.glob("derived/*/*.parquet"),
    ]:
        os.truncate(file, 100)
    assert scores_of(job) == before
    assert "is damaged" in caplog.text


def test_a_damaged_model_is_refused_by_name(job):
    os.truncate(Versions("toy").folder / "v1/estimator.zip", 100)
    with pytest.raises(InputError, match="Model toy v1 is damaged"):
        toy_flow.score(job)


def test_a_model_with_a_type_that_is_not_on_the_list_is_not_opened(job):
    version = Versions("toy").folder / "v1"
    with ZipFile(version / "estimator.zip", "w") as archive:
        archive.writestr("estimator.json", '{"kind": "json:JSONDecodeError", "state": {}}')
    seal(version)
    with pytest.raises(InputError, match="JSONDecodeError"):
        toy_flow.score(job)


@pytest.mark.parametrize(
    ("file", "name"),
    [("workspace.json", "The workspace"), ("models/toy/v1/version.json", "Model toy v1")],
)
def test_a_newer_format_is_refused_by_name(job, fresh_workspace, file, name):
    path = fresh_workspace / file
    path.write_text(json.dumps(json.loads(path.read_text()) | {"format": 99}))
    with pytest.raises(InputError, match=f"{name}.* has format 99"):
        toy_flow.score(job)


def test_a_workspace_refuses_another_key(job, monkeypatch):
    monkeypatch.setenv("WAYFOLK_KEY", "another key")
    with pytest.raises(InputError, match="different key"):
        toy_flow.score(job)


@pytest.mark.filterwarnings("ignore:Logger 'prefect.task_runs'")
@pytest.mark.parametrize(
    ("fault", "raised", "tries"),
    [
        (ConnectionResetError(), PassingError, 3),
        (InputError("x"), InputError, 1),
        (KeyError("ann"), WayfolkError, 1),
    ],
)
def test_only_passing_faults_are_retried_and_no_library_s_words_get_out(fault, raised, tries):
    calls = []

    @node
    def fail():
        calls.append(1)
        raise fault

    with pytest.raises(raised) as caught:
        fail.task.with_options(retry_delay_seconds=0)()
    assert len(calls) == tries
    assert "ann" not in str(caught.value)
