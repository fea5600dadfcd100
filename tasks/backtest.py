"""The one backtest, for `wayfolk evaluate` and for a scheduled retrain's test.

A flow sets its predictions beside the outcomes. Only those that the model never learnt from count.
"""

from datetime import date, datetime, time
from pathlib import Path
from typing import Any

import polars as pl

from wayfolk.errors import InputError
from wayfolk.frames import with_absent
from wayfolk.storage.artifacts import Artifact, store
from wayfolk.storage.history import BACKTEST_FILE, PastRun, list_runs
from wayfolk.tasks.node import cached_task, node
from wayfolk.tasks.publish.export import unquote
from wayfolk.tasks.results import Model, Notes, Result

SAME_LABELS = 0.95  # Cohen's kappa from which labels are training's over again, corrections aside
OUTCOME = {"_label": pl.String(), "_time": pl.Datetime("ms"), "_fingerprint": pl.UInt64()}
_READ_VERSION = 2  # as a cached task's
_PLAIN_TYPES = {"Boolean", "Date", "Float32", "Float64"}


class PastScores(Artifact):
    scores: pl.LazyFrame  # of everyone, if the run kept them
    ties: pl.LazyFrame | None = None
    job: dict[str, Any] = {}  # as that run had it, with its model's settings


class Outcomes(Result):
    """Predictions beside what happened, with the columns of `Model.learnt` and any others.

    `_time` is the outcome's own, and null where it has none. For a retrain's test, `champion` and
    `challenger` hold the losses of the model in use and of the new one.
    """

    rows: pl.DataFrame


def list_learnt(rows: pl.DataFrame, *keys: str) -> pl.LazyFrame:
    """The rows as `Model.learnt` has them."""
    return with_absent(rows.lazy(), **OUTCOME).select(*keys, *OUTCOME).cast(pl.Schema(OUTCOME))


@cached_task(version=1)
def keep_new_outcomes(
    outcomes: Outcomes, model: Model, trained_on: date, labelled_on: date | None
) -> Outcomes:
    """Drop the outcomes that the model learnt from, under the same id or as a copy under another.

    The labels of people who were in training are new only if they are dated later than the model,
    by their own time or else by `labelled_on`, and are not training's labels over again.
    """
    learnt = model.learnt.collect()
    keys = [name for name in learnt.columns if name not in OUTCOME]
    last = (
        learnt.sort("_time").unique(keys, keep="last").select(*keys, _learnt="_label", _known=True)
    )
    rows = with_absent(outcomes.rows, **OUTCOME).with_columns(pl.col("_label").cast(pl.String))
    rows = rows.join(last, keys, "left", maintain_order="left")
    is_copy = pl.col("_fingerprint").is_in(learnt["_fingerprint"].drop_nulls().implode())
    until = learnt["_time"].max() or datetime.combine(trained_on, time.max)
    is_dated_later = pl.col("_learnt").is_not_null() & bool(
        labelled_on and labelled_on > trained_on
    )
    is_later = pl.col("_known") & (pl.col("_time") > until).fill_null(is_dated_later)
    is_repeat = _agree(is_later).over("target") if "target" in keys else _agree(is_later)
    is_new = pl.when("_known").then(is_later & ~is_repeat).otherwise(~is_copy.fill_null(False))
    new = rows.filter(is_new).drop("_learnt", "_known")
    left_out = len(rows) - len(new)
    finding = (
        f"{left_out:,} of {len(rows):,} outcomes were left out, since the model learnt from them. "
        "Labels of the people in training count only if they are dated later than the model, by "
        "their `time`, a schedule, --as-of or --until, and are not the same labels over again."
    )
    notes = Notes(findings=[finding] if left_out else [], metrics={"outcomes_learnt": left_out})
    return Outcomes(rows=new, notes=outcomes.notes + notes)


def refuse_nothing_new(outcomes: Outcomes) -> None:
    if outcomes.rows.is_empty():
        why = " ".join(outcomes.notes.findings) or "Give the later outcomes, under the same ids."
        raise InputError(f"No outcome of the people who were scored is new to the model. {why}")


@cached_task(version=2)
def describe_past_run(past: PastRun) -> Result:
    """Say which run was evaluated, and whether it kept everyone's scores."""
    is_cut = past.record["job"]["output"].get("top") and not (past.folder / BACKTEST_FILE).exists()
    alert = "That run kept only the top of its list, so these figures are not about everyone."
    doubt = "Only what is known by now could be checked. On the rest, the result may differ."
    notes = Notes(alerts=[alert] if is_cut else [], doubts=[doubt])
    return Result(notes=notes + Notes(metrics={"evaluated_run": past.folder.name}))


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
def read_past_scores(past: PastRun) -> PastScores:
    """The run's scores and ties, with the types that they were written from."""
    files = {file.stem: file for file in past.row_files if file.stem in ("scores", "ties")}
    if (everyone := past.folder / BACKTEST_FILE).exists():
        files["scores"] = everyone

    def build(folder: Path) -> None:
        tables = {name: scan_output(past, file) for name, file in files.items()}
        PastScores(**tables, job=past.record["job"]).write(folder)

    # Named as its sources, the files take this copy with them when they expire.
    key = [_READ_VERSION, past.folder.name, *map(Artifact.open, files.values())]
    return store(PastScores, "derived/read_past_scores", key, build)


def _agree(is_compared: pl.Expr) -> pl.Expr:
    """Whether the labels agree with training's far beyond chance."""
    now, then = (pl.col(name).filter(is_compared) for name in ("_label", "_learnt"))
    agreement = (now == then).mean()
    chance = ((now.unique_counts() / now.len()) ** 2).sum()
    return (agreement - chance >= SAME_LABELS * (1 - chance)).fill_null(False)


def _is_in(run: PastRun, folder: Path) -> bool:
    """Whether `folder` is the run's own, its name, or its copy."""
    copy = run.record["out"] and Path(run.record["out"])
    return folder.name == run.folder.name or folder.resolve() in (run.folder, copy)


def scan_output(past: PastRun, file: Path) -> pl.LazyFrame:
    """One of a run's tables, with the types that it was written from."""
    if file.suffix == ".parquet":
        return pl.scan_parquet(file, glob=False)
    schema = {name: _read_type(kind) for name, kind in past.record["score_types"].items()}
    rows = pl.scan_csv(file, schema=schema, glob=False)
    return rows.with_columns(unquote(pl.col(pl.String)))


def _read_type(name: str) -> pl.DataType:
    if name == "Datetime":
        return pl.Datetime("ms", "UTC")
    return getattr(pl, name)() if name in _PLAIN_TYPES or "Int" in name else pl.String()
