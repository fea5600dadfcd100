"""The runs that the workspace remembers."""

import re
import uuid
from dataclasses import dataclass
from datetime import UTC, date, datetime
from functools import cached_property
from pathlib import Path
from typing import Any

from filelock import FileLock

from wayfolk.storage.workspace import read_record, workspace
from wayfolk.storage.writing import replacing

_STAMP = "%Y%m%dT%H%M%S"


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
        return sorted(file for file in self.folder.iterdir() if file.suffix in (".csv", ".parquet"))


def name_run_folder(name: str, kind: str, as_of: date) -> Path:
    """A folder that no other run has."""
    stamp = f"{datetime.now(UTC):{_STAMP}}-{uuid.uuid4().hex[:6]}"
    return workspace() / "runs" / name / f"{as_of}-{kind}-{stamp}"


def list_runs(name: str = "*") -> list[PastRun]:
    """The runs of one job or of all, in the order in which they ended."""
    records = workspace().glob(f"runs/{name}/[0-9]*/run.json")
    runs = [PastRun(path.parent) for path in sorted(records, key=lambda path: path.stat().st_mtime)]
    return sorted(runs, key=lambda run: run.ended)


def lock_output(name: str) -> FileLock:
    """Held while a run moves `latest` or fills an `out` folder, which so gets one run's files."""
    return FileLock(workspace() / "runs" / name / ".lock")


def move_latest(folder: Path) -> None:
    """Point the `latest` beside a folder at it, unless it points at a later date."""
    latest = folder.parent / "latest"
    if not latest.exists() or (latest.is_symlink() and _day(latest.resolve()) <= _day(folder)):
        with replacing(latest) as partial:
            partial.symlink_to(folder.name, target_is_directory=True)


def _day(folder: Path) -> list[str]:
    return re.findall(r"\d{4}-\d\d-\d\d", folder.name)[:1]
