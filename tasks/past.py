"""A past run's scores, read back in order to set them against what happened."""

from datetime import date
from pathlib import Path

import polars as pl

from wayfolk.errors import InputError
from wayfolk.storage.history import PastRun, list_runs
from wayfolk.storage.stored import Parts, Stored, store, write_parts
from wayfolk.tasks.export import unquote
from wayfolk.tasks.node import node, stored

_PLAIN_TYPES = {"Boolean", "Date", "Float32", "Float64"}


def find_past_run(name: str, as_of: date | None, folder: Path | None) -> PastRun:
    """The last run that fits, scoring before training."""
    runs = [run for run in list_runs(name) if any(file.stem == "scores" for file in run.row_files)]
    if not runs:
        raise InputError(f"No run of '{name}' has scores in the workspace. Try: wayfolk run JOB")
    fitting = [
        run
        for run in runs
        if (not as_of or run.as_of == as_of) and (not folder or _is_in(run, folder))
    ]
    if not fitting:
        raise InputError(
            f"No run of '{name}' fits {folder or as_of}. Its last runs with scores are:\n  "
            + "\n  ".join(run.folder.name for run in runs[-10:])
        )
    return max(reversed(fitting), key=lambda run: (run.record["kind"] == "score", run.ended))


@node
def read_past_scores(past: PastRun) -> Stored:
    """The run's `scores` and `ties`, with the types that they were written from."""
    files = [file for file in past.row_files if file.stem in ("scores", "ties")]

    def build(folder: Path) -> None:
        write_parts(folder, {file.stem: _scan(file, past.record["score_types"]) for file in files})

    # Named as its sources, the files take this copy with them when they expire.
    return store("derived", "read_past_scores", list(map(Stored, files)), build)


@stored
def name_past_run(past: PastRun) -> Parts:
    """Say in metrics.json which run was evaluated."""
    return {"metrics": {"evaluated_run": past.folder.name}}


def _is_in(run: PastRun, folder: Path) -> bool:
    """Whether `folder` is the run's own, its name, or its copy."""
    copy = run.record["out"] and Path(run.record["out"])
    return folder.name == run.folder.name or folder.resolve() in (run.folder, copy)


def _scan(file: Path, types: dict[str, str]) -> pl.LazyFrame:
    if file.suffix == ".parquet":
        return pl.scan_parquet(file, glob=False)
    rows = pl.scan_csv(file, schema={name: _read_type(t) for name, t in types.items()}, glob=False)
    return rows.with_columns(unquote(pl.col(pl.String)))


def _read_type(name: str) -> pl.DataType:
    if name == "Datetime":
        return pl.Datetime("ms", "UTC")
    return getattr(pl, name)() if name in _PLAIN_TYPES or "Int" in name else pl.String()
