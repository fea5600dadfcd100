"""Which files, which query or which frame an input stands for on a given day."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass, field
from datetime import date
from functools import cached_property
from pathlib import Path
from typing import IO

from wayfolk.errors import InputError
from wayfolk.jobs.inputs import Input
from wayfolk.schemas import Schema
from wayfolk.tasks.ingest import paths
from wayfolk.tasks.ingest.frames import Frame, call_frame, find_frame
from wayfolk.tasks.ingest.listing import File, list_files, show_path
from wayfolk.tasks.ingest.s3 import S3Object
from wayfolk.tasks.ingest.table_formats import refuse_stale_files


@dataclass(frozen=True)
class Request:
    """One file of one input, and what the job says about it."""

    name: str
    path: Path
    source: Input
    schema: Schema
    expected: tuple[str, ...] = field(default=(), compare=False)  # further headers to look for
    masked_name: str | None = field(default=None, compare=False)  # if named after its person
    listed: S3Object | None = None  # where `path` is in S3
    timezone: str | None = None  # the job's, in which a query's days begin

    @cached_property
    def file_name(self) -> str:
        """What messages and reports call the file."""
        return self.masked_name or paths.name_file(self.source.path or self.path, self.path)

    @property
    def size(self) -> int | None:
        """Bytes, as stored. A query or a frame has none."""
        return File(self.path, self.listed).size if self.source.path else None

    @property
    def frame(self) -> Frame:
        """The caller's rows, for as long as they are lent."""
        return find_frame(self.name, str(self.source.frame))

    def read_path_columns(self) -> dict[str, str | None]:
        """The columns that the file's path gives. Their values are raw."""
        return paths.read_columns(self.source.path, self.path) if self.source.path else {}

    def open(self) -> AbstractContextManager[IO[bytes]]:
        """The file's bytes, as stored."""
        return File(self.path, self.listed).open(self.file_name)

    @contextmanager
    def masking(self) -> Iterator[None]:
        """Let no error of the block name the file otherwise."""

        def rename(text: str) -> str:
            pieces = text.split(self.file_name)  # the shown name may hold the file's own
            return self.file_name.join(
                one.replace(self.path.name, self.file_name) for one in pieces
            )

        try:
            yield
        except InputError as error:
            error.args = tuple(map(rename, error.args))
            raise

    def stamp(self) -> list[int | str]:
        """What changes when the file is written to or replaced. A query has none."""
        if self.source.postgres:
            return []
        if self.source.frame:
            return [self.source.frame]
        if self.listed:
            return [self.listed.size, self.listed.etag]
        status = self.path.stat()
        return [status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino]

    def refuse_changed(self, stamp: list[int | str]) -> None:
        """Stop if the file is no longer the one that had this stamp. S3 checks at each read."""
        is_on_disk = self.source.path and not self.listed
        if stamp and is_on_disk and (not self.path.exists() or self.stamp() != stamp):
            raise InputError(
                f"{self.file_name}: the file changed while it was read. "
                "Run again once it is complete."
            )


def find_sources(
    name: str, source: Input, day: date, is_log: bool, retention_days: int | None = None
) -> list[tuple[File, Input]]:
    """Each file with its input. A query's or a frame's path is only what messages call it."""
    if source.frame:
        return [(File(Path(call_frame(name))), source)]
    if source.postgres:
        query = source.postgres.model_copy(update={"query": fill_date(source.postgres.query, day)})
        called = File(Path(f"the query for {name}"))
        return [(called, source.model_copy(update={"postgres": query}))]
    if name == "opt_out":  # a refusal holds whenever it was filed, in a backfill too
        day, is_log, retention_days = date.max, True, None
    files = find_files(name, Path(str(source.path)), day, is_log, retention_days)
    return [(file, source) for file in files]


def find_files(
    name: str, path: Path, day: date, is_log: bool, retention_days: int | None = None
) -> list[File]:
    """The files of a file, a folder or a glob. In a log, `{date}` is every day up to `day`."""
    if is_log and "{date}" in str(path):
        files = [file for files in find_days(path, day, retention_days).values() for file in files]
    else:
        files = find_day(path, day)
    shown = show_path(path) if day == date.max else show_day(path, day)
    if not files:
        days = list(find_days(path))
        held = f" Its files run from {days[0]} to {days[-1]}: see --as-of." if days else ""
        raise InputError(f"{shown}: no such file. Check `path` under [inputs.{name}].{held}")
    refuse_stale_files(files, shown)
    return files


def find_days(
    path: Path, until: date = date.max, retention_days: int | None = None
) -> dict[date, list[File]]:
    """The files of each day for which a path with `{date}` has any, oldest first."""
    days: dict[date, list[File]] = {}
    for file in list_files(path) if "{date}" in str(path) else ():
        with suppress(ValueError):
            day = date.fromisoformat(paths.read_placeholders(path, file.path).get("date", ""))
            if day <= until and (not retention_days or (until - day).days < retention_days):
                days.setdefault(day, []).append(file)
    return dict(sorted(days.items()))


def find_day(path: Path, day: date) -> list[File]:
    """The files that a path stands for on one day."""
    return list_files(Path(fill_date(path, day)))


def show_day(path: Path, day: date) -> str:
    """The path of one day, as a message may give it."""
    return show_path(Path(fill_date(path, day)))


def fill_date(text: Path | str, day: date) -> str:
    """The text with `{date}` as 2026-03-31."""
    return str(text).replace("{date}", day.isoformat())
