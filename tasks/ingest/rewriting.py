"""What the job says of a column's values: `missing`, `extract`, `values` and `units`."""

import re
from dataclasses import dataclass
from typing import Self, TypeVar

import polars as pl

from wayfolk.errors import InputError
from wayfolk.jobs.inputs import Input
from wayfolk.storage.masking import column_key
from wayfolk.tasks.ingest.words import blank_missing, empty_where, is_among

# For each of our units, the others: a pattern for the name, and the size.
UNITS = {
    "s": {
        "ns": ("ns|nanos(econds?)?", 1e-9),
        "us": ("us|µs|usec|micros(econds?)?", 1e-6),
        "ms": ("ms|msecs?|millis(ec(ond)?s?)?|毫秒", 1e-3),
        "s": ("s|secs?|seconds?|秒", 1.0),
        "min": ("mins?|minutes?|分钟", 60.0),
        "h": ("h|hrs?|hours?|小时", 3600.0),
    },
    "km": {
        "m": ("m|meters?|metres?", 1e-3),
        "km": ("km|kilomet(er|re)s?", 1.0),
        "mi": ("mi|miles?", 1.609344),
    },
    "bytes": {"KB": ("kb|kilobytes?", 1e3), "MB": ("mb|megabytes?", 1e6)}
    | {"GB": ("gb|gigabytes?", 1e9), "bytes": ("b|bytes?", 1.0)},
}
Setting = TypeVar("Setting")


def look_up(settings: dict[str, Setting], names: list[str]) -> Setting | None:
    """What a key of the job holds for a column, under the first of its names that is there."""
    if not settings:
        return None
    by_key = {column_key(name): setting for name, setting in settings.items()}
    return next((by_key[key] for key in map(column_key, names) if key in by_key), None)


@dataclass(frozen=True)
class Rewrite:
    """The job's keys for one column. `missing` and `values` are None where it is silent."""

    missing: list[str] | None = None
    extract: str | None = None
    values: dict[str, list[str]] | None = None

    @classmethod
    def of(cls, source: Input, names: list[str]) -> Self:
        keys = source.missing, source.extract, source.values
        return cls(look_up(keys[0], names), look_up(keys[1], names), look_up(keys[2], names))

    def apply(self, cells: pl.Series, keeps_na: bool = False) -> list[pl.Series]:
        """The values of the cells, null where missing. A second match makes a second series."""
        cells = blank_missing(self._translate(cells) if not self.extract else cells, keeps_na)
        if self.missing:
            cells = empty_where(cells, is_among(cells, self.missing))
        return list(map(self._translate, self._split(cells))) if self.extract else [cells]

    def _split(self, cells: pl.Series) -> list[pl.Series]:
        pattern = str(self.extract)
        matches = cells.str.extract_all(pattern)
        if not cells.head(0).str.extract_groups(f"({pattern})").struct.fields[1:]:
            found = matches
        elif matches.list.len().fill_null(0).gt(1).any():
            found = matches.list.eval(pl.element().str.extract(pattern, 1))
        else:  # the match alone may have lost what an anchor in the pattern needs
            return [blank_missing(cells.str.extract(pattern, 1).str.strip_chars())]
        found = found.list.eval(pl.element().str.strip_chars().replace("", None).drop_nulls())
        most = max(found.list.len().fill_null(0).to_numpy().max(initial=0), 1)
        return [found.list.get(k, null_on_oob=True) for k in range(most)]

    def _translate(self, cells: pl.Series) -> pl.Series:
        translated = cells
        for ours, theirs in (self.values or {}).items():
            translated = translated.set(is_among(cells, theirs), ours)
        return translated


def find_scale(unit: str, stated: str | None, header: str | None, where: str) -> float:
    """What a number is multiplied by to be in our `unit`: as the job says, or else its header."""
    others = UNITS[unit]
    words = re.findall(r"[A-Z]?[a-zµ]+|[A-Z]+(?![a-z])|毫秒|分钟|小时|秒", header or "")
    for word in [stated] if stated else words[-1:]:
        for pattern, size in others.values():
            if re.fullmatch(pattern, word, re.IGNORECASE):
                return size
    if stated:
        raise InputError(f"{where}: unknown unit '{stated}'. Choose from: {', '.join(others)}.")
    return 1.0
