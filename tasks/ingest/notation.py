"""How a file's values show that it writes numbers and times, and what settles a doubt.

A notation is a decimal mark, a format of times, or the digits of a clock that is a number.
"""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date
from typing import NamedTuple

import numpy as np
import polars as pl

from wayfolk.tasks.ingest import times
from wayfolk.tasks.ingest.distinct import sum_each
from wayfolk.tasks.ingest.numbers import SIGNS, parse_numbers

MARKS = (".", ",")
NUMERIC_KINDS = ("number", "amount", "age", "longitude", "latitude", "text", "label", "category")
_EITHER = r"^[-+]?[1-9]\d{0,2}[.,]\d{3}$"
_ONLY = {
    ".": r"^[-+]?(\d*|[1-9]\d{0,2}(,\d{3})+)\.\d+$|^[-+]?[1-9]\d{0,2}(,\d{3}){2,}$",
    ",": r"^[-+]?(\d*|[1-9]\d{0,2}(\.\d{3})+),\d+$|^[-+]?[1-9]\d{0,2}(\.\d{3}){2,}$",
}
_RANGES = {
    "excel": (5e3, 8e4),
    "epoch_s": (1e8, 1e10),
    "epoch_ms": (1e11, 1e13),
    "epoch_us": (1e14, 1e16),
    "epoch_ns": (1e17, 1e19),
}
_FROM_OTHER_DAY = {"epoch_s": "epoch_2001", "excel": "epoch_days"}
_SHORT_YEARS = {"epoch_s": "%y%m%d%H%M", "epoch_ms": "%y%m%d%H%M%S"}
_SHORT_YEAR = r"^\d\d(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])([01]\d|2[0-3])([0-5]\d){1,2}$"
_EARLIEST_DAY = (date(1996, 1, 1) - date(1970, 1, 1)).days  # earlier records are hardly ever kept
_ENOUGH_TO_TELL = 10  # epoch times that all look like a date and a clock by chance


@dataclass(frozen=True)
class Evidence:
    """The notations that fit a file's column, and those to take with no more to go by."""

    fits: tuple[str, ...]
    likely: tuple[str, ...]

    @classmethod
    def of(cls, *fits: str) -> "Evidence":
        return cls(fits, fits)


_SURE = {mark: Evidence.of(mark) for mark in MARKS}


def find_marks(
    values: pl.Series, held: list[np.ndarray], unsure: list[Evidence]
) -> list[Evidence | None]:
    """Each file's decimal mark. `held` indexes its values, and `unsure` is what `1,234` shows."""
    if not values.str.contains("[.,]").any():
        return [None] * len(held)
    bare = values.fill_null("").str.replace_all(rf"{SIGNS}|[()]|-$", "")
    is_either = bare.str.contains(_EITHER)
    only = [bare.str.contains(pattern) & ~is_either for pattern in _ONLY.values()]
    shown = np.column_stack([one.to_numpy() for one in (*only, is_either)])
    found = []
    for (points, commas, either), doubt in zip(sum_each(shown, held), unsure, strict=True):
        mark = _SURE["," if commas > points else "."]
        found.append(mark if points or commas else doubt if either else None)
    return found


def find_clock_digits(clocks: pl.Series, held: list[np.ndarray]) -> list[Evidence | None]:
    """Whether each file's clock, where it is a number, has seconds: `813` may be 00:08:13."""
    digits = clocks.str.extract(r"^(\d{1,6})(?:\.0)?$").str.len_bytes().fill_null(0).to_numpy()
    longest = (digits[codes].max(initial=0) for codes in held)
    return [
        Evidence.of("6") if n > 4 else Evidence(("4", "6"), ("4",)) if n else None for n in longest
    ]


def find_time_formats(
    values: pl.Series, held: list[np.ndarray], is_record: bool
) -> list[Evidence | None]:
    """The formats that read most of each file's values. A record's time must be a recent one."""
    is_filled = values.is_not_null().to_numpy()
    held = [codes[is_filled[codes]] for codes in held]
    if values.str.contains(r"^(19|20)[0-9]{2}([-/]|[01][0-9]{9}$)").all():
        return [Evidence.of("iso") if len(codes) else None for codes in held]
    is_compact = values.str.contains(times.COMPACT) & (values.str.len_bytes() != 10)
    is_compact |= values.str.contains(times.COMPACT_MONTH)
    numbers = parse_numbers(values.str.replace(r",(\d+)$", ".${1}"), ".").to_numpy()
    is_count = ~np.isnan(numbers) & ~is_compact.fill_null(False).to_numpy()
    is_short_year = values.str.contains(_SHORT_YEAR).fill_null(False).to_numpy()
    days = _read_days(values, ~is_count)
    return [
        None
        if not len(codes)
        else _find_unit(numbers[codes], is_short_year[codes].all(), is_record)
        if is_count[codes].mean() > 0.5
        else _find_order({order: days[order][codes] for order in days}, is_record)
        for codes in held
    ]


def _read_days(values: pl.Series, is_spelled: np.ndarray) -> dict[str, np.ndarray]:
    """Each value's day since 1970 in each order. Without their clocks, few values differ."""
    text = pl.select(pl.when(pl.Series(is_spelled)).then(values)).to_series()
    text = text.str.replace(r"([ T:])\d\d?:\d\d(:\d\d([.,]\d+)?)?", "${1}01:00")
    distinct = text.unique().sort(nulls_last=True)
    codes = text.rank("dense").fill_null(len(distinct)).to_numpy() - 1
    walls = {order: times.parse_times(distinct, order)["wall"] for order in ("iso", *times.ORDERS)}
    return {o: wall.dt.epoch("d").cast(pl.Float64).to_numpy()[codes] for o, wall in walls.items()}


def _find_unit(numbers: np.ndarray, is_short_year: bool, is_record: bool) -> Evidence:
    middle = np.nanmedian(numbers)
    unit = next((name for name, (low, high) in _RANGES.items() if low <= middle < high), None)
    if unit is None:
        return Evidence.of()
    unit_ms, first_day = times.COUNTS[unit]
    is_early = is_record and middle * unit_ms / times.DAY_MS + first_day < _EARLIEST_DAY
    is_clock = is_early or (len(numbers) >= _ENOUGH_TO_TELL and np.ptp(numbers) > 10_000)
    if is_short_year and is_clock and unit in _SHORT_YEARS:
        return Evidence.of(_SHORT_YEARS[unit], unit)
    if not is_early:
        return Evidence.of(unit)
    return Evidence.of(_FROM_OTHER_DAY[unit], unit) if unit in _FROM_OTHER_DAY else Evidence.of()


def _find_order(days: dict[str, np.ndarray], is_record: bool) -> Evidence:
    def are_same(one: str, other: str) -> bool:
        return np.array_equal(days[one], days[other], equal_nan=True)

    unread = {order: np.isnan(days[order]).sum() for order in times.ORDERS}
    fits = tuple(order for order in unread if unread[order] == min(unread.values()))
    if all(are_same("iso", order) for order in fits):
        return Evidence.of("iso")
    usual = [order for order in fits if order != "year_first"]
    likely = usual[:1] if usual[1:] and are_same(*usual) else usual
    if not usual or (
        is_record
        and "year_first" in fits
        and all(_is_likelier(days["year_first"], days[order]) for order in usual)
    ):
        likely = ["year_first", *likely]
    return Evidence(fits, tuple(likely))


def _is_likelier(days: np.ndarray, others: np.ndarray) -> bool:
    """Whether records on these days would lie closer together, or else be more recent."""
    today = (date.today() - date(1970, 1, 1)).days + 1

    def rank(one: np.ndarray) -> tuple[bool, float, float]:
        return np.nanmedian(one) > today, np.nanmax(one) - np.nanmin(one), -np.nanmax(one)

    return rank(days) < rank(others)


class _Beside(NamedTuple):
    """What those columns of a file show that leave no doubt."""

    file: dict[str, Evidence]  # held, so that no other takes its id
    shown: set[str]
    is_as_others: bool
    is_as_trained: bool


class Notations:
    """Settles the notations of an input's files: by their own values, each other's, or the model's.

    `files` has each one's evidence by subject, such as `bill:decimal`.
    """

    def __init__(self, files: Iterable[dict[str, Evidence]], known: dict[str, str]) -> None:
        self._shown: dict[str, set[Evidence]] = defaultdict(set)
        for file in files:
            for subject, evidence in file.items():
                self._shown[subject].add(evidence)
        self._known = known
        self._beside: dict[tuple[int, tuple[str, ...]], _Beside] = {}

    def settle(self, subject: str, file: dict[str, Evidence]) -> tuple[str, ...]:
        """The notations that remain for a file's subject. There is one unless the job must say.

        Where a file shows nothing, the subject is a decimal mark, and either fits.
        """
        fits = file[subject].fits if subject in file else MARKS
        if len(fits) < 2:
            return fits
        if (key := (id(file), fits)) not in self._beside:
            self._beside[key] = self._look_beside(file, fits)
        beside, shared = self._beside[key], self._narrow(subject, fits)
        if len(shared) == 1 and beside.is_as_others:
            return shared
        if self._known.get(subject) in shared and beside.is_as_trained:
            return (self._known[subject],)
        if len(beside.shown) == 1:
            return tuple(beside.shown)
        likely = {one for other in self._shown[subject] for one in other.likely}
        return tuple(
            one for one in sorted(shared, key=lambda o: o != "year_first") if one in likely
        )

    def find_usual(self, subject: str) -> str | None:
        """For a file that shows nothing of a subject: what the others show, or the model."""
        shown = {one.fits[0] for one in self._shown[subject] if len(one.fits) == 1}
        return shown.pop() if len(shown) == 1 else self._known.get(subject)

    def _look_beside(self, file: dict[str, Evidence], fits: tuple[str, ...]) -> _Beside:
        """A file that was saved otherwise than the rest shows it in its other columns."""
        sure = {subject: one.fits[0] for subject, one in file.items() if _is_one_of(one, fits)}
        return _Beside(
            file,
            set(sure.values()),
            all(len(self._narrow(subject, fits)) == 1 for subject in sure),
            all(self._known.get(subject, one) == one for subject, one in sure.items()),
        )

    def _narrow(self, subject: str, fits: tuple[str, ...]) -> tuple[str, ...]:
        """Those that fit every file with a like doubt. All of them if the files disagree."""
        alike = [one.fits for one in self._shown[subject] if set(one.fits) & set(fits)]
        return tuple(one for one in fits if all(one in others for others in alike)) or fits


def _is_one_of(evidence: Evidence, fits: tuple[str, ...]) -> bool:
    return len(evidence.fits) == 1 and evidence.fits[0] in fits
