"""What became of the inputs' rows, and when that is too much to go on."""

from collections import Counter
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any, NoReturn, Self

import polars as pl

from wayfolk.errors import InputError, WayfolkError
from wayfolk.jobs.job import Job
from wayfolk.sensitive import find_unjudged
from wayfolk.storage.meanings import Meaning
from wayfolk.storage.tables import StoredFile, Tables
from wayfolk.storage.tally import RAGGED, Tally, add_up
from wayfolk.tasks.ingest import identifying
from wayfolk.tasks.ingest.deciding import list_unused
from wayfolk.tasks.ingest.plan import Planned, Reading
from wayfolk.tasks.ingest.reader import UNMATCHED
from wayfolk.tasks.ingest.sources import Request

LINES_LISTED = 1000  # in quality.json, for each rule and file


@dataclass(frozen=True)
class FileRead:
    """A file, how it was read, and what it held."""

    planned: Planned
    part: StoredFile
    tally: Tally

    @classmethod
    def of(cls, planned: Planned, part: StoredFile) -> Self:
        """Every line of the file must be in its tally."""
        tally, lines = part.tally, planned.plan.layout.format.rows
        counted = tally.rows_read + tally.title_lines
        if planned.plan.positions and lines not in (None, counted):
            raise WayfolkError(
                f"{planned.request.file_name} has {lines:,} lines, and {counted:,} are accounted "
                "for. If it changed while it was read, run again; if not, this is Wayfolk's fault."
            )
        return cls(planned, part, tally)

    @property
    def name(self) -> str:
        return self.planned.request.file_name


class InputRead:
    """All the files of one input. It is no dataclass, which Prefect would search field by field."""

    def __init__(self, files: list[FileRead], meaning: Meaning) -> None:
        self.files, self.meaning = files, meaning

    @cached_property
    def tally(self) -> Tally:
        return add_up([file.tally for file in self.files])

    @cached_property
    def used(self) -> list[FileRead]:
        """The files of which a row was kept."""
        return [file for file in self.files if file.tally.rows]

    @property
    def parts(self) -> tuple[StoredFile, ...]:
        return tuple(file.part for file in self.used)

    @property
    def request(self) -> Request:
        return self.files[0].planned.request

    @property
    def is_about_people(self) -> bool:
        return bool(self.request.schema.people_columns)

    @property
    def source(self) -> str:
        """For messages, such as `calls-01.csv and 29 more`."""
        first, *more = self.used or self.files
        return first.name + (f" and {len(more)} more" if more else "")

    @cached_property
    def dropped(self) -> dict[str, str]:
        """The further columns that are left out, and why."""
        shapes = {file.planned.plan.layout.header: file.planned for file in self.files}
        return {
            h: why for one in shapes.values() for h, why in list_unused(one, self.meaning).items()
        }

    def find_reading(self, name: str) -> Reading:
        """How a column is read, in the first file that has it."""
        return self._find_file(name).plan.columns[name]

    def name_header(self, name: str) -> str:
        layout = self._find_file(name).plan.layout
        return " + ".join(map(layout.name_column, self.find_reading(name).positions))

    def _find_file(self, name: str) -> Planned:
        return next(file.planned for file in self.files if name in file.planned.plan.columns)

    def assess(self, allowed: list[str]) -> dict[str, Any]:
        """Its entry in quality.json."""
        tally = self.tally
        return {
            "files": [file.name for file in self.files],
            "repeated_files": [f.name for f in self.files if f.tally.repeated and not f.tally.rows],
            "rows_read": tally.rows_read,
            "rows_kept": tally.rows,
            "rows_repeated": tally.repeated,
            "rows_filtered": tally.filtered.total(),
            "rows_opted_out": tally.opted_out,
            "title_lines": tally.title_lines,
            "filtered": dict(tally.filtered.most_common()),
            "rejected": dict(tally.rejected.most_common()),
            "rejected_lines": [
                {"file": file.name, "rule": rule, "lines": lines[:LINES_LISTED].tolist()}
                for file in self.files
                for rule, lines in (
                    file.part.list_rejected() if file.tally.rejected else {}
                ).items()
            ],
            "notes": dict(tally.notes.most_common()),
            "dropped_columns": self.dropped,
            "unjudged_columns": [*_list_unjudged(tuple(self.meaning.roles), tuple(allowed))],
        }

    def locate_rejections(self) -> dict[str, int]:
        """The count for each rule, with the place where it first struck."""
        located = {}
        for rule, count in self.tally.rejected.most_common():
            file = next(file for file in self.files if rule in file.tally.rejected)
            located[f"{rule} (first: {file.name}, line {file.part.list_rejected()[rule][0]})"] = (
                count
            )
        return located

    def refuse_empty(self) -> NoReturn:
        causes = {f"{why} ({count:,} rows)": count for why, count in self.tally.filtered.items()}
        causes |= {"everyone in it has opted out": self.tally.opted_out}
        cause = (
            max(causes, key=lambda why: causes[why]) if any(causes.values()) else "it has no rows"
        )
        raise InputError(
            f"{self.source}: the table is empty: {cause}. Check [inputs.{self.request.name}]."
        )


@lru_cache(maxsize=64)
def _list_unjudged(headers: tuple[str, ...], allowed: tuple[str, ...]) -> list[str]:
    return find_unjudged(pl.Series(headers), allowed).to_list() if headers else []


def add_late_rejections(tables: Tables, rejected: dict[str, dict[str, int]]) -> Tables:
    """Count the rows that only another input could show to be bad, by input and rule."""
    quality = dict(tables.quality)
    for name, counts in rejected.items():
        held, lost = quality[name], +Counter(counts)
        kept = held["rows_kept"] - lost.total()
        quality[name] = held | {"rejected": held["rejected"] | lost, "rows_kept": kept}
    return replace(tables, quality=quality)


def limit_rejections(
    source: str, rows: int, rejected: dict[str, int], limit: float, advice: str = ""
) -> None:
    """Stop when more than `limit` of an input's `rows` were rejected, and give the causes."""
    total = sum(rejected.values())
    if total > limit * rows:
        causes = "\n".join(f"  {count:,} rows: {rule}" for rule, count in rejected.items() if count)
        raise InputError(
            f"{source}: {total:,} of {rows:,} rows ({total / rows:.1%}) were rejected, and the "
            f"limit is {limit:.1%}.\n{causes}\nMend the file, or raise `max_rejected` in the job. "
            f"`wayfolk check` shows how each input was read.{advice}"
        )


def refuse_unusable(job: Job, read: InputRead, is_scoring: bool) -> None:
    """Stop on an input that is empty, has too many bad rows, or needs ids and has none."""
    request, tally = read.request, read.tally
    # Skipping one line of an opt-out list would score a person who said no.
    limit = (
        0
        if request.name == "opt_out" and {RAGGED, UNMATCHED} & set(tally.rejected)
        else job.max_rejected
    )
    limit_rejections(read.source, tally.rows_read, read.locate_rejections(), limit, _advise(read))
    # Whether the people to score may have no rows here depends on how many they are.
    may_be_empty = request.schema.may_be_empty or (is_scoring and request.schema.people_columns)
    if not tally.rows and not may_be_empty:
        read.refuse_empty()
    if any(file.planned.is_numbered for file in read.used):
        _refuse_row_numbers(job, read)


def _advise(read: InputRead) -> str:
    """The key that would mend the commonest cause of rejection."""
    rule = next(iter(dict(read.tally.rejected.most_common(1))), "")
    ours, _, fault = rule.partition(" ")
    column = read.request.schema.columns.get(ours)
    if rule == RAGGED:
        line = (
            "separator = \"...\"  or, for a log that is no table,  pattern = '(?P<time>\\S+) ...'"
        )
    elif column and column.kind == "time":
        line = 'time_format = "..."' if fault != "is missing" else ""
    elif column and fault == "is unreadable":
        line = f"extract.{ours} = '...'  or  missing.{ours} = [\"...\"]"
    elif column and column.kind == "person" and fault == "is missing":
        line = f'missing.{ours} = [""]  if rows about nobody are expected'
    else:
        line = ""
    return line and f"\nA key may settle it:  [inputs.{read.request.name}]  {line}"


def check_opt_outs(inputs: dict[str, InputRead], listed: pl.DataFrame) -> list[str]:
    """Stop if the list would match more people if spelt otherwise, and alert if it matches none.

    Where an input has both `7` and `007` they are two people, and the list means the one it names.
    """
    if "opt_out" not in inputs:
        return []
    source, short = inputs["opt_out"].source, set(listed["is_long"].not_().arg_true())
    for name, read in inputs.items():
        if missed := read.tally.listed_alike - (read.tally.listed_found & short):
            raise InputError(
                f"{source}: {len(missed):,} of its ids would match people in "
                f"{read.source} but for leading zeros, a plus, a country's code or "
                "punctuation, so people who opted out would be scored.\nExport the ids as text, "
                f"spelt alike in [inputs.opt_out] and [inputs.{name}]. If they are phone numbers, "
                'name the home country at the top of the job file, such as  region = "GB"'
            )
    if listed.is_empty():
        return [f"The opt-out list {source} is empty. Check that its export did not fail."]
    if any(read.tally.listed_found for read in inputs.values()):
        return []
    return [
        f"The opt-out list {source} matches nobody in the inputs, though it has "
        f"{len(listed):,} ids. Check that it holds the same kind of id as they do."
    ]


def _refuse_row_numbers(job: Job, read: InputRead) -> None:
    request = read.request
    schemas = job.schemas(scoring=False)
    about_people = [
        name
        for name in job.inputs.given()
        if name != request.name and (name == "opt_out" or schemas[name].people_columns)
    ]
    ids = [h for h, why in read.dropped.items() if identifying.may_be_person_id(h, why)]
    if ids:
        reason = f"'{ids[0]}' looks like one (list it in `ignore` if it is not)"
    elif about_people:
        reason = f"row numbers cannot be matched with the input '{about_people[0]}'"
    elif job.schedule.run or job.schedule.score:
        reason = "row numbers mean nothing from one scheduled run to the next"
    elif read.files[1:]:
        reason = "row numbers mean nothing across several files"
    else:
        return
    raise InputError(
        f"{request.file_name}: no column for 'person_id', and {reason}.\nName it in the job file:  "
        f'[inputs.{request.name}]  columns.person_id = "{ids[0] if ids else "..."}"'
    )
