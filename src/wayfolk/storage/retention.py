"""The ledger of what each job holds, and deleting what has expired or a killed run left."""

import shutil
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import date, timedelta
from pathlib import Path

import polars as pl
import polars.selectors as columns
from filelock import FileLock
from pydantic import BaseModel

from wayfolk.storage.artifacts import SOURCES, list_stored
from wayfolk.storage.history import list_runs
from wayfolk.storage.locking import alone
from wayfolk.storage.tables import StoredFile
from wayfolk.storage.workspace import FORMAT, find_sandbox, read_record, workspace
from wayfolk.storage.writing import PARTIAL, is_intact, move, read_json, scratch, write_json

Spelling = tuple[str | None, bool]  # a job's `region` and `case_sensitive_ids`
UNUSED_DAYS = {"tables": 45, "derived": 14}  # both can be made again from the user's files


class Holdings(BaseModel):
    """The tables that a job has read, and how long they may be kept."""

    retention_days: int | None = None
    tables: dict[str, date] = {}  # a folder's name: the day from which its age is counted


class Ledger(BaseModel):
    """The content of ledger.json, so that erasure and retention need no job file."""

    format: int = FORMAT
    jobs: dict[str, Holdings] = {}
    spellings: list[Spelling] = []  # every way in which a job has spelt ids
    forgotten_as: list[Spelling] = []  # those in which the erasures of format 1 were made


@contextmanager
def open_ledger() -> Iterator[Ledger]:
    """The ledger, to read and change. Changes are kept if the block succeeds."""
    path = workspace() / "ledger.json"
    with FileLock(workspace() / ".ledger.lock"):
        before = (
            Ledger(**read_record(path, "The workspace's ledger")) if path.exists() else Ledger()
        )
        ledger = before.model_copy(deep=True)
        yield ledger
        if ledger != before:
            write_json(path, ledger)


def note_spelling(spelling: Spelling) -> None:
    """Note how a job spells ids, so that `forget` can do the same."""
    if not find_sandbox():
        with open_ledger() as ledger:
            ledger.spellings += [] if spelling in ledger.spellings else [spelling]


def note_tables(name: str, retention_days: int | None, is_log: dict[StoredFile, bool]) -> None:
    """Note what a job has read. A log is as old as its first record, a list as its last use."""
    if find_sandbox():
        return
    with open_ledger() as ledger:
        held = ledger.jobs.setdefault(name, Holdings())
        held.retention_days = retention_days
        for table in is_log:
            if not is_log[table]:
                held.tables[table.folder.name] = date.today()
            elif table.folder.name not in held.tables:
                held.tables[table.folder.name] = min(date.today(), table.tally.first_day)


def clean_workspace(wait: bool = False) -> Counter[str]:
    """Count what was deleted. Without `wait`, leave it to the last of the runs at work."""
    deleted: Counter[str] = Counter()
    with alone(wait) as is_alone:
        if is_alone:
            deleted["leftovers"] = delete(list_leftovers())
            for area, days in UNUSED_DAYS.items():
                deleted[area] = delete(_list_unused(area, days))
            deleted.update(_apply_retention())
            while deleted.total() and (orphans := delete(_list_orphans())):
                deleted["derived"] += orphans
    return +deleted


def list_leftovers() -> list[Path]:
    """What killed runs were writing. Only while no run is at work are these all dead."""
    depths = ("", "*/", "models/*/", "models/*/*/people/", "runs/*/", "runs/*/*/")
    return [path for depth in depths for path in workspace().glob(depth + PARTIAL)]


def delete(paths: Iterable[Path]) -> int:
    """Delete files and folders, each at one stroke, and count them."""
    present = list(paths)
    for path in present:
        if path.is_dir() and not path.is_symlink():
            with scratch(path.parent) as doomed:
                move(path, doomed)
                shutil.rmtree(doomed)
        else:
            path.unlink(missing_ok=True)
    return len(present)


def _find_first_day(table: StoredFile) -> date:
    """From its rows, since any release may have stored it."""
    files = table.row_files
    if not files:
        return date.today()
    times = columns.temporal() - columns.by_name("birth_date", require_all=False)
    firsts = pl.scan_parquet(files, glob=False).select(times.min().dt.date()).collect()
    return min([date.today(), *(first[0] for first in firsts if first.count())])


def _list_unused(area: str, days: int) -> list[Path]:
    oldest = time.time() - timedelta(days).total_seconds()
    return [folder for folder in list_stored(area) if folder.stat().st_mtime < oldest]


def _apply_retention() -> Counter[str]:
    deleted: Counter[str] = Counter()
    tables = workspace() / "tables"
    with open_ledger() as ledger:
        for name, held in ledger.jobs.items():
            held.tables = {one: day for one, day in held.tables.items() if (tables / one).exists()}
            if not held.retention_days:
                continue
            oldest = date.today() - timedelta(held.retention_days)
            deleted["tables"] += delete(tables / t for t, d in held.tables.items() if d < oldest)
            expired = [run for run in list_runs(name) if run.ended.date() < oldest]
            deleted["output files"] += delete(file for run in expired for file in run.row_files)
        if limits := [held.retention_days for held in ledger.jobs.values() if held.retention_days]:
            noted = {table for held in ledger.jobs.values() for table in held.tables}
            deleted["tables"] += delete(_list_unclaimed(noted, min(limits)))
    return deleted


def _list_unclaimed(noted: set[str], retention_days: int) -> Iterator[Path]:
    """Expired tables of runs that ended before noting them. They may be any job's, and logs."""
    oldest = date.today() - timedelta(retention_days)
    for folder in list_stored("tables"):
        if folder.name not in noted and (
            date.fromtimestamp(folder.stat().st_mtime) < oldest
            or not is_intact(folder)
            or _find_first_day(StoredFile.open(folder)) < oldest
        ):
            yield folder


def _list_orphans() -> list[Path]:
    """The derived folders that were made from something that is gone."""
    home = workspace()

    def is_orphan(folder: Path) -> bool:
        try:
            return not all((home / one).exists() for one in read_json(folder / SOURCES))
        except (OSError, ValueError):
            return True

    return [folder for folder in list_stored("derived") if is_orphan(folder)]
