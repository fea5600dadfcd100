"""A cached task whose output changes needs a new version, or an upgrade would reuse old results.

`task_outputs.json` has a summary of each task's output on the small examples. After raising a
version, record them again: `WAYFOLK_RECORD=1 pytest tests/every_flow/test_task_versions.py`.
"""

import json
import os
import re
import zlib
from collections import defaultdict
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from small_examples import write_small_example

import wayfolk
from wayfolk.registry import FLOWS
from wayfolk.storage import artifacts

RECORD = Path(__file__).with_name("task_outputs.json")
VARYING = re.compile(r"seconds|path|stamp|created|folder|fingerprint")


def list_leaves(value, is_shown=False):
    """The numbers and words in JSON. A report's figures round, so only its words count."""
    if isinstance(value, dict):
        for key, item in value.items():
            if not VARYING.search(key):
                yield from list_leaves(item, is_shown or key in ("sections", "figures"))
    elif isinstance(value, list):
        for item in value:
            yield from list_leaves(item, is_shown)
    elif isinstance(value, str):
        yield re.sub(r"[\d.,]+", "", value)
    elif value is not None and not is_shown:
        yield value


def read_values(file):
    """A stored file as columns. Estimators are judged by the scores that come of them."""
    if file.suffix == ".parquet":
        return pl.read_parquet(file).get_columns()
    if file.suffix == ".npy":
        return [pl.Series(np.load(file).ravel())]
    leaves = list(list_leaves(json.loads(file.read_text()))) if file.suffix == ".json" else []
    words = [leaf for leaf in leaves if isinstance(leaf, str)]
    return [pl.Series(words), pl.Series([float(x) for x in leaves if not isinstance(x, str)])]


def summarise(folders):
    """A checksum of all but the fractions, and their size, which may differ a little by machine."""
    exact, size = 0, 0.0
    for file in [file for folder in folders for file in folder.rglob("*.*")]:
        if file.name in (artifacts.SOURCES, artifacts.CHECKSUMS, "seconds.json"):
            continue
        for column in read_values(file):
            values = column.explode() if isinstance(column.dtype, pl.List | pl.Array) else column
            if values.dtype.is_float():
                size += np.log1p(values.filter(values.is_finite()).abs().to_numpy()).sum(
                    dtype=float
                )
                values = values.is_null()
            texts = [file.name + column.name + str(value) for value in values]
            exact += sum(zlib.crc32(text.encode()) for text in texts)
    return {"checksum": exact % 2**32, "size": round(size, 4)}


def run_and_summarise(flow, folder, home, monkeypatch):
    """By task: its version, the tasks that it reads, and its output."""
    versions, digest = {}, artifacts.digest

    def note_version(value, sources=None):
        key = digest(value, sources)
        if sources is not None:  # else it is only looked up
            versions[key] = value[0][0]
        return key

    monkeypatch.setattr(artifacts, "digest", note_version)
    monkeypatch.setenv("WAYFOLK_WORKERS", "2")
    job = write_small_example(flow, folder)
    wayfolk.run(job)
    wayfolk.score(job)

    def name_task(stored):
        return "desensitize" if stored.parent.name == "tables" else stored.name.split("-")[0]

    folders = defaultdict(list)
    for stored in [*home.glob("tables/*-*"), *home.glob("derived/*-*")]:
        folders[name_task(stored)].append(stored)
    tasks = {}
    for task, made in sorted(folders.items()):
        read = [Path(s) for one in made for s in json.loads((one / artifacts.SOURCES).read_text())]
        reads = " ".join(sorted({name_task(source) for source in read} - {task}))
        version = versions[made[0].name.split("-")[-1]]
        tasks[task] = {"version": version, "reads": reads} | summarise(made)
    return tasks


def list_unversioned(then, now):
    """The tasks whose output changed, though neither their version nor anything they read did."""

    def is_renewed(task):
        if task not in now:  # a model version, which is keyed by its content
            return any(one["version"] != then.get(n, {}).get("version") for n, one in now.items())
        return (
            task not in then
            or then[task]["version"] != now[task]["version"]
            or then[task]["reads"] != now[task]["reads"]
            or any(map(is_renewed, now[task]["reads"].split()))
        )

    def is_changed(task):
        is_close = now[task]["size"] == pytest.approx(then[task]["size"], rel=1e-3)
        return now[task]["checksum"] != then[task]["checksum"] or not is_close

    return [task for task in now if not is_renewed(task) and is_changed(task)]


def test_only_a_change_that_no_version_accounts_for_is_named():
    def task(version, reads, checksum):
        return {"version": version, "reads": reads, "checksum": checksum, "size": 1.0}

    then = {"split": task(1, "", 1), "fit": task(1, "split", 2)}
    assert list_unversioned(then, then | {"fit": task(1, "split", 3)}) == ["fit"]
    assert list_unversioned(then, {"split": task(2, "", 4), "fit": task(1, "split", 3)}) == []


@pytest.mark.parametrize("flow", FLOWS)
def test_no_task_s_output_changes_without_its_version(flow, tmp_path, fresh_workspace, monkeypatch):
    now = run_and_summarise(flow, tmp_path / "example", fresh_workspace, monkeypatch)
    recorded = json.loads(RECORD.read_text())
    assert not list_unversioned(recorded.get(flow, {}), now), "raise these tasks' versions"
    if os.environ.get("WAYFOLK_RECORD"):
        recorded[flow] = now
        RECORD.write_text(json.dumps(recorded, indent=1) + "\n")
    versions = [
        {task: one["version"] for task, one in run.items()} for run in (recorded[flow], now)
    ]
    assert versions[0] == versions[1], "record the outputs again"
