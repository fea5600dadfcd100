"""The node that makes a table about people of another job's scores."""

from dataclasses import replace
from pathlib import Path

import polars as pl

from wayfolk.jobs.outbound import OutboundJob
from wayfolk.sensitive import MIN_GROUP
from wayfolk.storage.artifacts import Artifact, store
from wayfolk.storage.history import PastRun
from wayfolk.storage.masking import column_key
from wayfolk.storage.meanings import ColumnType
from wayfolk.storage.tables import RARE, StoredFile, Table, Tables
from wayfolk.storage.tally import Tally
from wayfolk.tasks.backtest import scan_output
from wayfolk.tasks.ingest.job_scores import find_job_scores
from wayfolk.tasks.node import node

VERSION = 1  # as a cached task's
_NO_FEATURES = r"^(as_of|model_version|rank|note|control|reason_\d+|.*_id)$"


def with_other_jobs(tables: Tables, job: OutboundJob) -> Tables:
    """The inputs, and a table for each of `inputs.tables` that names a job."""
    read = {
        f"tables.{name}": read_job_output(f"tables.{name}", table.job, bool(table.static))
        for name, table in job.inputs.tables.items()
        if table.job
    }
    return replace(tables, tables=tables.tables | read)


@node
def read_job_output(name: str, job: str, is_static: bool) -> Table:
    """The job's latest scores; or unless `is_static`, those of every date as snapshots."""
    scored = find_job_scores(name, job)
    outputs = [scored[day] for day in ([max(scored)] if is_static else sorted(scored))]
    rows = pl.concat([_scan_scores(*one, is_static) for one in outputs], how="diagonal_relaxed")
    others: dict[str, ColumnType] = {
        column: "text" if kind == pl.String else "number"
        for column, kind in rows.collect_schema().items()
        if column not in ("person_id", "time")
    }

    def build(folder: Path) -> None:
        text = pl.selectors.by_name([column for column in others if others[column] == "text"])
        shared = [
            pl.when(pl.n_unique("person_id").over(column) < MIN_GROUP)
            .then(pl.lit(RARE))
            .otherwise(column)
            .alias(column)
            for column in pl.selectors.expand_selector(rows, text)
        ]
        stored = rows.with_columns(shared).sort("person_id").collect()
        keys = {column: column_key(column) for column in others}
        stored.rename({column: f"other:{key}" for column, key in keys.items()}).write_parquet(
            folder / "rows-00000.parquet"
        )
        tally = Tally(len(stored))
        StoredFile(tally=tally).write(folder)

    # Named as its sources, the files take this copy with them when they expire.
    sources = [(run.folder.name, Artifact.open(file)) for run, file in outputs]
    part = store(StoredFile, "derived/read_job_output", [VERSION, sources, is_static], build)
    return Table(name, (part,), others, rows=part.tally.rows, source=f"the scores of '{job}'")


def _scan_scores(run: PastRun, file: Path, is_static: bool) -> pl.LazyFrame:
    usable = pl.selectors.numeric() | pl.selectors.string() | pl.selectors.boolean()
    rows = scan_output(run, file).select("person_id", usable - pl.selectors.matches(_NO_FEATURES))
    return rows if is_static else rows.with_columns(time=pl.lit(run.as_of).cast(pl.Datetime("ms")))
