"""The runs that the workspace remembers."""

import hashlib
import os
import re
import uuid
from dataclasses import dataclass
from datetime import UTC, date, datetime
from functools import cached_property
from pathlib import Path
from typing import Any
from urllib.parse import quote

from filelock import FileLock

from wayfolk.storage.workspace import read_record, workspace
from wayfolk.storage.writing import replacing

_STAMP = "%Y%m%dT%H%M%S"
REPORTS = "/reports/"  # where `wayfolk serve` has them
BACKTEST_FILE = ".everyone.parquet"  # everyone's scores, where the user's file may be cut
# Those of a run whose record does not list its own.
_ROW_FILES = ("scores.csv", "scores.parquet", "stays.parquet", "ties.parquet", "to_label.csv")


@dataclass(frozen=True)
class PastRun:
    """A run's folder, named `<date>-<kind>-<when it ended>-<random>`."""

    folder: Path

    @cached_property
    def record(self) -> dict[str, Any]:
        """Its kind, job, date, model version, and where else its output went."""
        return read_record(self.folder / "run.json", f"The run {self.folder.name}")

    @property
    def as_of(self) -> date:
        return date.fromisoformat(self.record["as_of"])

    @property
    def ended(self) -> datetime:
        return datetime.strptime(self.folder.name.split("-")[-2], _STAMP).replace(tzinfo=UTC)

    @property
    def row_files(self) -> list[Path]:
        """The output that has rows about people."""
        names = self.record.get("row_files", _ROW_FILES)
        return sorted(file for file in self.folder.iterdir() if file.name in names)


def name_run_folder(name: str, kind: str, as_of: date) -> Path:
    """A folder that no other run has."""
    stamp = f"{datetime.now(UTC):{_STAMP}}-{uuid.uuid4().hex[:6]}"
    return workspace() / "runs" / name / f"{as_of}-{kind}-{stamp}"


def list_runs(name: str = "*") -> list[PastRun]:
    """The runs of one job or of all, in the order in which they ended."""
    records = workspace().glob(f"runs/{name}/[0-9]*-*-????????T??????-*/run.json")
    runs = [PastRun(path.parent) for path in sorted(records, key=lambda path: path.stat().st_mtime)]
    return sorted(runs, key=lambda run: run.ended)


def link_report(folder: Path) -> str:
    """The address of a run's report. It names no host or port, so it holds through a tunnel."""
    return REPORTS + quote(f"{folder.parent.name}/{folder.name}")


def find_report(address: str) -> Path | None:
    """The report that an unquoted address stands for. No link may lead to another file."""
    found = re.fullmatch(rf"{REPORTS}(\w[\w.-]{{0,99}})/(\w[\w-]{{0,99}})", address)
    if not found:
        return None
    runs = Path(os.path.realpath(workspace() / "runs" / found[1]))
    folder = Path(os.path.realpath(runs / found[2]))  # it may be `latest`
    report = folder / "report.html"
    is_run = folder.parent == runs and os.path.isfile(folder / "run.json")  # noqa: PTH113
    return report if is_run and report.is_file() and not report.is_symlink() else None


def lock_folder(folder: Path) -> FileLock:
    """Held while a run fills a folder, or moves the `latest` in it, whichever job it is of."""
    return FileLock(workspace() / "runs" / ".locks" / hashlib.sha256(bytes(folder)).hexdigest())


def move_latest(folder: Path) -> None:
    """Point the `latest` beside a folder at it, unless that is the user's or of a later date."""
    latest = folder.parent / "latest"
    with lock_folder(folder.parent):
        if not os.path.lexists(latest) or _gives_way(latest, folder):
            with replacing(latest) as partial:
                partial.symlink_to(folder.name, target_is_directory=True)


def _gives_way(latest: Path, folder: Path) -> bool:
    """A link of ours is the bare, dated name of a folder of output, which may be gone."""
    target = str(latest.readlink()) if latest.is_symlink() else ""
    if "/" in target or not _day(target):
        return False
    return not latest.exists() or (
        (latest / "metrics.json").exists() and _day(target) <= _day(folder.name)
    )


def _day(name: str) -> list[str]:
    return re.findall(r"\d{4}-\d\d-\d\d", name)[:1]
