"""A first look at each file: where its columns are, and how it writes them. It keeps no value."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import islice, product
from typing import Literal

import numpy as np
import polars as pl

from wayfolk.schemas import DATED_KINDS, ID_KINDS, Column
from wayfolk.sensitive import split_words
from wayfolk.storage.masking import column_key
from wayfolk.tasks.ingest import identifying, notation, times
from wayfolk.tasks.ingest.columns import find_others, list_unread, match_columns, name_columns
from wayfolk.tasks.ingest.distinct import FEW_ROWS, find_distinct, find_shared, sum_each
from wayfolk.tasks.ingest.header import find_layout
from wayfolk.tasks.ingest.lots import Joined, join_batches
from wayfolk.tasks.ingest.notation import Evidence
from wayfolk.tasks.ingest.reader import Batch, Layout, read_batches
from wayfolk.tasks.ingest.rewriting import Rewrite
from wayfolk.tasks.ingest.sources import Request
from wayfolk.tasks.ingest.words import blank_unknown
from wayfolk.tasks.ingest.zones import list_zones

SAMPLE_ROWS = 20_000  # of each file
FEW_CODES = 30

_DATE_IN_ID = r"(?:^|\| )(\d\d?[-/.]\d\d?[-/.]\d{4}|\d\d?[/.]\d\d?[/.]\d\d)(?:$| \|)"
_NAMES_COUNTRY = re.compile("country|nation|origin|region", re.IGNORECASE)
_TWO_LETTER_WORDS = ["NA", "NO", "OK", "ON", "JA", "SI"]


@dataclass
class Survey:
    """What a file shows. A further column goes by `other:` and its key. Positions are from 0."""

    layout: Layout
    columns: dict[str, list[int]] = field(default_factory=dict)
    others: dict[str, int] = field(default_factory=dict)  # by header
    rows: int = 0  # that were looked at
    is_whole: bool = True  # whether they are all that it has
    filled: dict[str, int] = field(default_factory=dict)  # by column: its different values there
    evidence: dict[str, Evidence] = field(default_factory=dict)  # by subject, as `time:format`
    beside_na: dict[str, Literal["codes", "words"]] = field(default_factory=dict)
    unmapped: dict[str, str] = field(default_factory=dict)  # what it is: a header that is not read

    @property
    def positions(self) -> dict[str, list[int]]:
        """Where each column lies, ours and further ones alike."""
        return self.columns | {name_other(header): [k] for header, k in self.others.items()}


def name_other(header: str) -> str:
    return f"other:{column_key(header)}"


def survey_files(requests: list[Request]) -> list[Survey]:
    """Look at some files of one input. Those with the same header are looked at together."""
    surveys = []
    alike: dict[tuple, list[tuple[Request, Survey]]] = defaultdict(list)
    for request in requests:
        with request.masking():
            survey = Survey(layout := find_layout(request))
        if earlier := alike[layout.header, layout.width, layout.unreadable]:
            survey.columns, survey.others = earlier[0][1].columns, earlier[0][1].others
        elif layout.width:
            survey.columns = match_columns(request, layout)
            survey.others = find_others(request, layout, survey.columns)
        earlier.append((request, survey))
        surveys.append(survey)
    for files in alike.values():
        for joined in join_batches(_read_tops(files)):
            _Sample(joined, [files[k] for k in joined.files]).note_all()
    return surveys


def _read_tops(files: list[tuple[Request, Survey]]) -> Iterator[tuple[int, Batch]]:
    for number, (request, survey) in enumerate(files):
        positions = {k for found in survey.positions.values() for k in found}
        if _may_be_unmapped(request):
            positions |= set(list_unread(survey.layout, positions))
        with request.masking():
            batches = (
                read_batches(request, survey.layout, sorted(positions), 1) if positions else ()
            )
            tops = [batch for batch in islice(batches, 1) if len(batch.lines)]
            survey.is_whole = not tops or (
                len(tops[0].lines) <= SAMPLE_ROWS
                and not any(len(b.lines) for b in islice(batches, 1))
            )
        for top in tops:
            survey.rows = min(len(top.lines), SAMPLE_ROWS)
            columns = {k: column[:SAMPLE_ROWS] for k, column in top.columns.items()}
            yield number, replace(top, columns=columns, lines=top.lines[:SAMPLE_ROWS])


@dataclass
class _Sample:
    """The first rows of files that have one header. It writes what they show into their surveys."""

    joined: Joined
    files: list[tuple[Request, Survey]]

    def __post_init__(self) -> None:
        self.request, self.first = self.files[0]

    def note_all(self) -> None:
        together = self._choose_together()
        if together:
            self._note_together(together)
        for name, positions in self.first.positions.items():
            column = self.request.schema.columns.get(name)
            if name in together:
                continue
            if column and column.kind in ID_KINDS:
                self._note_dates_in_ids(name, positions)
            elif not column or column.kind != "host":
                self._note_column(name, positions, column)
        if _may_be_unmapped(self.request):
            self._note_unmapped()

    def _choose_together(self) -> dict[str, int]:
        """Where rows are few, the further columns that need no look of their own."""
        if self.request.schema.takes_dates or len(self.joined.lines) > FEW_ROWS:
            return {}
        source, plain = self.request.source, Rewrite()
        return {
            name: position
            for header, position in self.first.others.items()
            if Rewrite.of(source, [name := name_other(header), header]) == plain
        }

    def _note_together(self, positions: dict[str, int]) -> None:
        values, codes = find_shared([self.joined.columns[k] for k in positions.values()])
        values = Rewrite().apply(values, keeps_na=True)[0]
        held = [_list_held(own) for one in codes for own in self.joined.split(one)]
        self._note_marks(list(positions), values, held)
        self._note_words(positions, values, held)

    def _read(self, name: str, positions: list[int]) -> tuple[list[pl.Series], list[np.ndarray]]:
        """The distinct values, and which of them each file holds."""
        distinct = find_distinct([self.joined.columns[k] for k in positions])
        names = name_columns(name, self.first.layout, positions)
        rewrite = Rewrite.of(self.request.source, names)
        parts = [rewrite.apply(values, keeps_na=True)[0] for values in distinct.values]
        return parts, list(map(_list_held, self.joined.split(distinct.codes)))

    def _note(self, subject: str, found: list[Evidence | None]) -> None:
        for (_, survey), evidence in zip(self.files, found, strict=True):
            if evidence:
                survey.evidence[subject] = evidence

    def _note_column(self, name: str, positions: list[int], column: Column | None) -> None:
        parts, held = self._read(name, positions)
        header = self.first.layout.name_column(positions[0])
        is_dated = column.kind in DATED_KINDS if column else self._may_hold_dates(header, parts[0])
        if is_dated:
            self._note_times(name, positions, list(map(blank_unknown, parts)), held, column)
        if not column or column.kind in notation.NUMERIC_KINDS:
            step = len(parts[0])
            every = [
                np.concatenate([codes + k * step for k in range(len(parts))]) for codes in held
            ]
            self._note_marks([name], pl.concat(parts), every)
        self._note_words({name: positions[0]}, parts[0], held)

    def _note_marks(self, names: list[str], values: pl.Series, held: list[np.ndarray]) -> None:
        """Here and in `_note_words`, `held` has each file's codes for one column after another."""
        doubts, count = [_doubt_mark(survey.layout) for _, survey in self.files], len(self.files)
        found = notation.find_marks(values, held, doubts * len(names))
        for k, name in enumerate(names):
            self._note(f"{name}:decimal", found[k * count : (k + 1) * count])

    def _note_words(
        self, positions: dict[str, int], values: pl.Series, held: list[np.ndarray]
    ) -> None:
        is_short = values.str.contains("^[A-Z]{2}$")
        is_code = is_short & ~values.is_in(_TWO_LETTER_WORDS) if is_short.any() else is_short
        kinds = pl.DataFrame({"a": values.is_not_null(), "b": is_code, "c": ~is_short})
        counts = sum_each(kinds.fill_null(False).to_numpy(), held)
        each = product(positions.items(), self.files)
        for ((name, position), (_, survey)), count in zip(each, counts, strict=True):
            survey.filled[name], two_letters, words = count
            if words or two_letters or _NAMES_COUNTRY.search(survey.layout.name_column(position)):
                survey.beside_na[name] = "words" if words else "codes"

    def _may_hold_dates(self, header: str, values: pl.Series) -> bool:
        return self.request.schema.takes_dates and identifying.may_be_dates(header, values).any()

    def _note_times(
        self,
        name: str,
        positions: list[int],
        parts: list[pl.Series],
        held: list[np.ndarray],
        column: Column | None,
    ) -> None:
        is_record = bool(column and column.kind == "time")
        if len(parts) in (2, 4):
            self._note(f"{name}:clock", notation.find_clock_digits(parts[-1], held))
        values = times.join_day_and_clock(parts, 6)
        stated = self.request.source.time_format
        if stated and (is_record or _reads(values.drop_nulls(), stated)):
            self._note(f"{name}:format", [Evidence.of(stated)] * len(held))
            return
        found = notation.find_time_formats(values, held, is_record)
        for k, (request, survey) in enumerate(self.files):
            # Only a day past the 12th settles the order, and that may come late.
            if (one := found[k]) and set(times.ORDERS[:2]) <= set(one.fits) and not survey.is_whole:
                days = _read_days(request, survey.layout, name, positions)
                found[k] = notation.find_time_formats(days, [np.arange(len(days))], is_record)[0]
        self._note(f"{name}:format", found)

    def _note_dates_in_ids(self, name: str, positions: list[int]) -> None:
        if len(positions) == 1 and " | " not in str(self.joined.columns[positions[0]][0]):
            return
        parts, held = self._read(name, positions)
        ids = pl.concat_str([pl.lit(part) for part in parts], separator=" | ")
        days = pl.select(pl.when(ids.str.contains(r"\p{L}")).then(ids.str.extract(_DATE_IN_ID)))
        found = notation.find_time_formats(days.to_series(), held, is_record=False)
        if (stated := self.request.source.time_format) and _reads(
            days.to_series().drop_nulls(), stated
        ):
            found = [one and Evidence.of(stated) for one in found]
        self._note(f"{name}:date", found)

    def _note_unmapped(self) -> None:
        """Unread columns whose values are those of a coded column, or names of time zones."""
        schema, layout = self.request.schema, self.first.layout
        telling = {
            ours: column.codes.telling
            for ours, column in schema.columns.items()
            if column.codes and column.codes.telling and ours not in self.first.columns
        }
        ignored = set(map(column_key, self.request.source.ignore))
        taken = {k for found in self.first.columns.values() for k in found}
        for position in list_unread(layout, taken):
            header = layout.name_column(position)
            values = find_distinct([self.joined.columns[position]]).values[0]
            if column_key(header) in ignored or not 1 < len(values) <= len(list_zones()):
                continue
            words = pl.select(split_words(pl.lit(values))).to_series()
            found = [
                o
                for o in telling
                if len(values) <= FEW_CODES and words.str.contains(telling[o]).any()
            ]
            zones = values.filter(values.str.contains("/", literal=True)).str.to_lowercase()
            found += ["timezone"] if zones.is_in(list(list_zones())).sum() > 1 else []
            for _, survey in self.files:
                survey.unmapped |= dict.fromkeys(found, header)


def _list_held(codes: np.ndarray) -> np.ndarray:
    return np.unique(codes) if len(codes) > 1 else codes


def _may_be_unmapped(request: Request) -> bool:
    return request.schema.is_log and request.schema.others == "ignored"


def _doubt_mark(layout: Layout) -> Evidence:
    """What `1,234` or `1.234` shows. Where semicolons part the fields, either mark is as likely."""
    if layout.format.kind not in ("text", "frame"):
        return Evidence.of(".")
    return Evidence(notation.MARKS, notation.MARKS if layout.separator == ";" else (".",))


def _reads(values: pl.Series, time_format: str) -> bool:
    """Whether a format that was stated for the times suits a column of dates too."""
    if time_format in times.COUNTS and time_format != "excel":
        return False
    return times.parse_times(values, time_format)["wall"].count() > len(values) / 2


def _read_days(request: Request, layout: Layout, name: str, positions: list[int]) -> pl.Series:
    rewrite, days = Rewrite.of(request.source, name_columns(name, layout, positions)), []
    with request.masking():
        for batch in read_batches(request, layout, sorted(set(positions))):
            distinct = find_distinct([batch.columns[k] for k in positions])
            parts = [rewrite.apply(values)[0] for values in distinct.values]
            days.append(
                times.join_day_and_clock(parts, 6).str.replace(r"[ T]\d\d?:.*", "").unique()
            )
    return pl.concat(days).unique()
