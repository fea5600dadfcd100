"""Sorting files into exports, and looking at the first rows of each. Values stay in memory."""

import re
from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from itertools import takewhile
from pathlib import Path

import numpy as np
import polars as pl

from wayfolk.errors import InputError
from wayfolk.jobs.inputs import Input
from wayfolk.schemas import Schema
from wayfolk.sensitive import split_words
from wayfolk.tasks.ingest import notation, times
from wayfolk.tasks.ingest.columns import list_unread
from wayfolk.tasks.ingest.distinct import find_distinct
from wayfolk.tasks.ingest.header import find_layout
from wayfolk.tasks.ingest.listing import list_files, show_path
from wayfolk.tasks.ingest.notation import Evidence
from wayfolk.tasks.ingest.reader import Layout, read_batches
from wayfolk.tasks.ingest.sources import Request
from wayfolk.tasks.ingest.words import blank_missing

FILES_LOOKED_AT, ROWS_LOOKED_AT = 6, 20_000  # of each export, and of each file
# They help to find a header in a table that is all text.
_USUAL_HEADERS = (
    "person_id",
    "id",
    "msisdn",
    "category",
    "label",
    "name",
    "app_id",
    "time",
    "date",
)
_PERIOD = rf"(?i:(?:19|20)\d\d[-_.]?[01]\d(?:[-_.]?[0-3]\d)?|{times.MONTH}[-_ ]?(?:19|20)?\d\d)"


@dataclass
class Sampled:
    """One column of an export."""

    header: str | int  # a position from 1, if there is no header
    cells: pl.Series

    @cached_property
    def words(self) -> str:
        return pl.select(split_words(pl.lit(str(self.header)))).item()

    @cached_property
    def values(self) -> pl.Series:
        return self.cells.drop_nulls().unique()

    def is_named(self, pattern: str) -> bool:
        return bool(re.search(pattern, self.words))

    def holds(self, pattern: str) -> bool:
        return self.values.str.contains(pattern).sum() > 0.9 * len(self.values)

    @cached_property
    def time_formats(self) -> tuple[str, ...]:
        """The likely formats in which nearly all its values are times."""
        values = self.values.sort().gather_every(len(self.values) // 2000 + 1)
        found = notation.find_time_formats(values, [np.arange(len(values))], is_record=True)[0]
        likely = (found or Evidence.of()).likely
        return tuple(
            one
            for one in likely
            if times.parse_times(values, one)["wall"].count() > 0.9 * len(values)
        )


@dataclass
class Export:
    """Files with the same columns."""

    name: str  # in words, without dates and numbers
    path: Path  # that stands for them all
    files: list[Path]
    columns: list[Sampled]

    @property
    def size(self) -> int:
        return sum(file.size for file in list_files(self.path))

    def find(self, pattern: str, *besides: Sampled | None) -> Sampled | None:
        """The first column with such a header."""
        free = (one for one in self.columns if not any(one is other for other in besides))
        return next((one for one in free if one.is_named(pattern)), None)

    def name_period(self) -> Path | None:
        """The path with `{time}` for the month or day that each file is named after."""
        shapes = {
            file.parent / re.sub(_PERIOD, "{time}", file.name, count=1) for file in self.files
        }
        return shapes.pop() if self.files[1:] and len(shapes) == 1 else None


def find_exports(paths: list[Path]) -> list[Export]:
    """Sort the files of these files, folders and globs by their names and headers."""
    by_name: dict[tuple, list[Path]] = defaultdict(list)
    for path in paths:
        if not (found := list_files(path)):
            raise InputError(f"{show_path(path)}: no such file, or no data in it.")
        for file in found:
            by_name[_find_folder(file.path), _name_file(file.path)].append(file.path)
    by_header: dict[tuple, list[list[Path]]] = defaultdict(list)
    for (folder, _), files in by_name.items():
        layout = find_layout(_request(files[0], folder))
        by_header[folder, frozenset(layout.header), layout.width].append(sorted(set(files)))
    exports = []
    for (folder, _, width), groups in by_header.items():
        # In a folder of their own, files such as north.csv and south.csv are one export.
        everything = sorted(file for files in groups for file in files)
        is_whole = [file.path for file in list_files(folder)] == everything
        for files in ([everything] if is_whole else groups) if width else ():
            exports += _look_at(files, folder)
    return exports


def _find_folder(file: Path) -> Path:
    """The folder above those that are named after a period or a partition."""
    return next(one for one in file.parents if not re.search(r"=|^[\d_.-]+$", one.name))


def _name_file(file: Path) -> str:
    stem = re.sub(
        rf"{_PERIOD}|part-\S+|[0-9a-f-]{{16,}}|(?<![a-z])\d+|\d+(?![a-z])",
        " ",
        file.name.partition(".")[0],
    )
    return pl.select(split_words(pl.lit(stem))).item()


def _request(file: Path, path: Path) -> Request:
    listed = list_files(file)[0].listed
    return Request("init", file, Input(path=path), Schema({}), _USUAL_HEADERS, listed=listed)


def _look_at(files: list[Path], folder: Path) -> list[Export]:
    """One export, or one for each file if no path stands for just these."""
    names = [file.name for file in files]
    start = re.sub(r"[\d_.-]*\d[\d_.-]*$", "", _share_start(names))
    end = re.sub(r"^[^.]*", "", _share_start([name[::-1] for name in names])[::-1])
    below = "/".join("*" for _ in files[0].relative_to(folder).parts[:-1])
    choices = (
        files if len(files) == 1 and not below else [folder / below / f"{start}*{end}", folder]
    )
    path = next((one for one in choices if [f.path for f in list_files(one)] == files), None)
    if path is None:
        return [export for file in files for export in _look_at([file], file.parent)]
    looked_at = {*files[:: len(files) // FILES_LOOKED_AT + 1], files[-1]}
    rows = pl.concat(
        [_read_top(_request(file, path)) for file in sorted(looked_at)], how="diagonal"
    )
    columns = [
        Sampled(int(one.name) if one.name.isdigit() and len(one.name) < 4 else one.name, one)
        for one in rows
    ]
    name = _name_file(files[0]) if len(set(map(_name_file, files))) == 1 else ""
    return [Export(name or _name_file(folder) or "records", path, files, columns)]


def _share_start(names: list[str]) -> str:
    pairs = zip(min(names), max(names), strict=False)
    return "".join(letter for letter, _ in takewhile(lambda pair: pair[0] == pair[1], pairs))


def _read_top(request: Request) -> pl.DataFrame:
    layout = find_layout(request)
    positions = list_unread(layout, set(layout.unreadable))
    for batch in read_batches(request, layout, positions, cells=1) if positions else ():
        found = {k: find_distinct([batch.columns[k][:ROWS_LOOKED_AT]]) for k in positions}
        cells = {
            _name(layout, k): blank_missing(one.values[0]).gather(one.codes)
            for k, one in found.items()
        }
        return pl.DataFrame(cells)
    return pl.DataFrame()


def _name(layout: Layout, position: int) -> str:
    is_named = layout.has_header or position >= layout.own_width
    return layout.name_column(position) if is_named else str(position + 1)
