"""Which files, or which query, an input stands for on a given day."""

import glob
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from datetime import date
from pathlib import Path

from wayfolk.errors import InputError
from wayfolk.jobs.inputs import Input
from wayfolk.schemas import Schema
from wayfolk.storage.masking import mask_ids
from wayfolk.storage.tables import ColumnType

_NOT_DATA = re.compile(r"^[._~]|^readme|\.(md|toml|pdf|md5|sha256|tmp|part|crc)$", re.IGNORECASE)


@dataclass(frozen=True)
class Request:
    """One file of one input, and what the job says about it."""

    name: str
    path: Path
    source: Input
    schema: Schema
    expected: tuple[str, ...] = ()  # further headers to look for
    allow_sensitive: list[str] = field(default_factory=list)
    trained_on: dict[str, ColumnType] | None = None  # when scoring: the model's other columns
    rounds_numbers: bool = True  # a model of format 1 was trained on all their digits
    masked_name: str | None = None  # where files are named after their people

    @property
    def file_name(self) -> str:
        """What messages and reports call the file."""
        return self.masked_name or mask_ids(self.path.name)

    @contextmanager
    def masking(self) -> Iterator[None]:
        """Let no error of the block name the file otherwise."""
        try:
            yield
        except InputError as error:
            error.args = tuple(text.replace(self.path.name, self.file_name) for text in error.args)
            raise

    def stamp(self) -> list[int | str]:
        """What changes when the file is written to or replaced. A query has none."""
        if self.source.postgres:
            return []
        status = self.path.stat()
        return [status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino]

    def refuse_changed(self, stamp: list[int | str]) -> None:
        """Stop if the file is no longer the one that had this stamp."""
        if stamp and (not self.path.exists() or self.stamp() != stamp):
            raise InputError(
                f"{self.file_name}: the file changed while it was read. "
                "Run again once it is complete."
            )


def find_sources(
    name: str, source: Input, day: date, is_log: bool, retention_days: int | None = None
) -> list[tuple[Path, Input]]:
    """Each file with its input. For a query, the path is only what messages call it."""
    if source.postgres:
        query = source.postgres.model_copy(update={"query": fill_date(source.postgres.query, day)})
        return [(Path(f"the query for {name}"), source.model_copy(update={"postgres": query}))]
    if name == "opt_out":  # a refusal holds whenever it was filed, in a backfill too
        day, is_log, retention_days = date.max, True, None
    files = find_files(name, Path(str(source.path)), day, is_log, retention_days)
    return [(file, source) for file in files]


def find_files(
    name: str, path: Path, day: date, is_log: bool, retention_days: int | None = None
) -> list[Path]:
    """The files of a file, a folder or a glob. In a log, `{date}` is every day up to `day`."""
    if is_log and "{date}" in str(path):
        files = [file for files in find_days(path, day, retention_days).values() for file in files]
    else:
        files = find_day(path, day)
    if not files:
        days = list(find_days(path))
        held = f" Its files run from {days[0]} to {days[-1]}: see --as-of." if days else ""
        shown = path if day == date.max else fill_date(path, day)
        raise InputError(
            f"{mask_ids(str(shown))}: no such file. Check `path` under [inputs.{name}].{held}"
        )
    return files


def find_days(
    path: Path, until: date = date.max, retention_days: int | None = None
) -> dict[date, list[Path]]:
    """The files of each day for which a path with `{date}` has any, oldest first."""
    if "{date}" not in str(path):
        return {}
    shape = "[0-9][0-9][0-9][0-9]-[0-1][0-9]-[0-3][0-9]"
    named = set()
    for pattern in {str(path), glob.escape(str(path))}:  # a folder's name may hold brackets
        matches = glob.glob(pattern.replace("{date}", shape), recursive=True)  # noqa: PTH207
        for text in re.findall(r"\d{4}-\d\d-\d\d", " ".join(matches)):
            with suppress(ValueError):
                named.add(date.fromisoformat(text))
    days = {
        day: find_day(path, day)
        for day in sorted(named)
        if day <= until and (not retention_days or (until - day).days < retention_days)
    }
    return {day: files for day, files in days.items() if files}


def find_day(path: Path, day: date) -> list[Path]:
    """The files that a path stands for on one day."""
    path = Path(fill_date(path, day))
    if path.is_file():
        return [path]
    pattern = f"{glob.escape(str(path))}/**" if path.is_dir() else str(path)
    found = map(Path, glob.glob(pattern, recursive=True))  # noqa: PTH207
    return sorted(file for file in found if file.is_file() and not _NOT_DATA.search(file.name))


def fill_date(text: Path | str, day: date) -> str:
    """The text with `{date}` as 2026-03-31."""
    return str(text).replace("{date}", day.isoformat())
