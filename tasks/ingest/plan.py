"""The plan for reading each file of an input, given what the input means. It holds no row."""

import re
from collections import Counter, defaultdict
from dataclasses import dataclass, field, replace
from typing import Literal

from wayfolk.errors import InputError
from wayfolk.jobs.settings import suggest
from wayfolk.schemas import DATED_KINDS
from wayfolk.storage.masking import column_key, mask_ids
from wayfolk.storage.meanings import Meaning, Role
from wayfolk.tasks.ingest import notation
from wayfolk.tasks.ingest.columns import find_position, list_unread, name_columns
from wayfolk.tasks.ingest.notation import Notations
from wayfolk.tasks.ingest.reader import Layout
from wayfolk.tasks.ingest.rewriting import Rewrite, find_scale, look_up
from wayfolk.tasks.ingest.sources import Request
from wayfolk.tasks.ingest.survey import Survey, name_other
from wayfolk.tasks.ingest.zones import list_zones

Aspect = Literal["decimal", "format", "clock", "date"]
_DEFAULTS = {"decimal": ".", "format": "iso", "clock": "4", "date": "iso"}
_ANY_FORMAT = '"epoch_s", "epoch_ms", "epoch_2001", "excel" or a pattern such as "%y%m%d"'


@dataclass(frozen=True)
class Reading:
    """How one column is read from the file's columns at `positions`."""

    positions: list[int]
    role: Role | None = None  # of a further column
    rewrite: Rewrite = field(default_factory=Rewrite)
    keeps_na: bool = False
    decimal: str = "."
    time_format: str = "iso"  # for an id, that of a date within it
    clock_digits: int = 4
    timezone: str | None = None  # of times that name none, if not the job's
    scales: list[float] = field(default_factory=list)  # by position, to our unit


@dataclass(frozen=True)
class Plan:
    """How to read a file. Files whose plans differ only in `layout` can be read together."""

    layout: Layout = field(compare=False)
    columns: dict[str, Reading] = field(default_factory=dict)  # further ones as `other:key`
    where: dict[int, list[str]] = field(default_factory=dict)
    zones: int | None = None  # the position of each row's time zone
    telling: list[int] = field(default_factory=list)  # what else tells two rows apart

    @property
    def positions(self) -> list[int]:
        """The columns that are read."""
        read = {position for reading in self.columns.values() for position in reading.positions}
        more = [*self.where, *self.telling, *([] if self.zones is None else [self.zones])]
        return sorted(read.union(more))

    def only(self, names: list[str]) -> "Plan":
        """The plan for reading some of the columns again."""
        columns = {name: self.columns[name] for name in names if name in self.columns}
        return replace(self, columns=columns, telling=[])


@dataclass(frozen=True)
class Surveyed:
    """A file as it was when it was looked at."""

    request: Request
    stamp: list[int | str]
    survey: Survey


@dataclass(frozen=True)
class Planned(Surveyed):
    plan: Plan

    @property
    def is_numbered(self) -> bool:
        """Whether row numbers stand in for this file's absent `person_id`."""
        return self.request.schema.may_number_rows and "person_id" not in self.survey.columns


def plan_files(files: list[Surveyed], meaning: Meaning, is_draft: bool = False) -> list[Planned]:
    """Plan an input's files. A draft takes every further column as text, and stops at no doubt."""
    notations = Notations((file.survey.evidence for file in files), meaning.notations)
    plans: dict[str, Plan] = {}  # daily files are mostly alike
    planned = []
    for file in files:
        survey, layout = file.survey, file.survey.layout
        key = repr((layout.header, layout.width, survey.evidence))
        if key not in plans:
            plans[key] = _Planner(file.request, survey, meaning, notations, is_draft).plan()
        planned.append(
            Planned(file.request, file.stamp, survey, replace(plans[key], layout=layout))
        )
    return planned


def list_notations(files: list[Surveyed]) -> dict[str, str]:
    """For each subject, the notation that most of the files have."""
    notations = Notations((file.survey.evidence for file in files), {})
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    for file in files:
        for subject in file.survey.evidence:
            if len(settled := notations.settle(subject, file.survey.evidence)) == 1:
                counts[subject].update(settled)
    return {subject: held.most_common(1)[0][0] for subject, held in counts.items()}


def refuse_unknown_columns(files: list[Surveyed]) -> None:
    """Stop if a key of the job names a column that none of the input's files has."""
    request, source = files[0].request, files[0].request.source
    layouts = {
        (file.survey.layout.header, file.survey.layout.width): file.survey.layout for file in files
    }
    headers = list(
        dict.fromkeys(one.name_column(k) for one in layouts.values() for k in range(one.width))
    )
    known = {
        *map(column_key, headers),
        *(column_key(ours) for f in files for ours in f.survey.columns),
    }
    for key in ("ignore", "values", "missing", "units", "extract") if headers else ():
        for name in getattr(source, key):
            if column_key(name) not in known:
                raise InputError(
                    f"{request.file_name}: `{key}` under [inputs.{request.name}] names "
                    f"'{mask_ids(name)}', which is no column. It has: {', '.join(headers[:80])}."
                )


@dataclass
class _Planner:
    request: Request
    survey: Survey
    meaning: Meaning
    notations: Notations
    is_draft: bool

    def plan(self) -> Plan:
        survey, layout = self.survey, self.survey.layout
        if not layout.width:
            return Plan(layout)
        roles = {name_other(header): role for header, role in self.meaning.roles.items()}
        columns = {name: self._plan_column(name, found) for name, found in survey.columns.items()}
        for name, found in sorted(survey.positions.items()):
            if name not in survey.columns and (name in roles or self.is_draft):
                columns[name] = self._plan_column(name, found, roles.get(name, "text"))
        plan = Plan(layout, columns, self._plan_filters(), self._find_zones())
        if not self.request.schema.counts_rows:
            return plan
        # Of a URL only the host is kept, so its path tells rows apart too.
        urls = [
            k
            for name, k in survey.columns.items()
            if self.request.schema.columns[name].kind == "host"
        ]
        stored = {k for one in columns.values() if one.positions not in urls for k in one.positions}
        unread = list_unread(layout, stored)
        return replace(
            plan, telling=sorted(unread, key=lambda k: column_key(layout.name_column(k)))
        )

    def _plan_column(self, name: str, positions: list[int], role: Role | None = None) -> Reading:
        source, column = self.request.source, self.request.schema.columns.get(name)
        names = name_columns(name, self.survey.layout, positions)
        kind = column.kind if column else role
        is_numeric = kind in ("number", "amount", "age", "longitude", "latitude")
        reading = Reading(
            positions,
            role,
            Rewrite.of(source, names),
            keeps_na=name in self.meaning.keeps_na or kind in ("name", "surname"),
        )
        if kind in DATED_KINDS:
            is_utc = any(
                re.search(r"(?i)(?<![a-z])(utc|gmt)(?![a-z]| ?[+-]\d)", one)
                or re.search("[a-z](Utc|UTC|Gmt|GMT)$", one)
                for one in names[1:]
            )
            zone = list_zones().get((source.timezone or "").lower())
            return replace(
                reading,
                time_format=self._settle(name, "format"),
                clock_digits=int(self._settle(name, "clock")),
                timezone=zone or ("UTC" if is_utc else None),
            )
        if f"{name}:date" in self.survey.evidence:
            return replace(reading, time_format=self._settle(name, "date"))
        if column and column.kind not in notation.NUMERIC_KINDS:
            return reading
        decimal = source.decimal or self._settle(name, "decimal", is_numeric)
        return replace(reading, decimal=decimal, scales=self._find_scales(name, names))

    def _find_scales(self, name: str, names: list[str]) -> list[float]:
        request, column = self.request, self.request.schema.columns.get(name)
        where = f"[inputs.{request.name}] units"
        if column and column.unit:
            is_heeded = self.meaning.conventions.heeds_units
            return [
                find_scale(
                    column.unit,
                    look_up(request.source.units, [header, name]),
                    header if is_heeded else None,
                    where,
                )
                for header in names[1:]
            ]
        if look_up(request.source.units, names):
            measured = [ours for ours, one in request.schema.columns.items() if one.unit]
            raise InputError(
                f"{where}: '{names[-1]}' is taken in whatever unit it has, so leave it out. "
                f"The columns with a unit: {', '.join(measured) or 'none'}."
            )
        return []

    def _settle(self, name: str, aspect: Aspect, is_needed: bool = True) -> str:
        subject, evidence = f"{name}:{aspect}", self.survey.evidence
        if subject not in evidence and aspect != "decimal":
            return self.notations.find_usual(subject) or _DEFAULTS[aspect]
        is_needed &= subject in evidence
        remaining = self.notations.settle(subject, evidence)
        if len(remaining) == 1:
            return remaining[0]
        if self.is_draft or not is_needed:
            return _DEFAULTS[aspect]
        header = self.survey.layout.name_column(self.survey.positions[name][0])
        choices = " or ".join(f'"{one}"' for one in remaining)
        if aspect == "decimal":
            problem, line = (
                "look like 1,234 or 1.234, which may be thousands or decimals",
                'decimal = ","  or  decimal = "."',
            )
        elif remaining:
            problem, line = (
                f"fit both {' and '.join(remaining).replace('_f', ' f')}",
                f"time_format = {choices}",
            )
        else:
            problem, line = "are numbers in no evident unit", f"time_format = {_ANY_FORMAT}"
        raise InputError(
            f"{self.request.file_name}: the values of '{header}' {problem}.\n"
            f"Say which in the job file:  [inputs.{self.request.name}]  {line}"
        )

    def _plan_filters(self) -> dict[int, list[str]]:
        filters = {}
        for name, wanted in self.request.source.where.items():
            position = self._locate("where", name)
            names = [name, self.survey.layout.name_column(position)]
            translated = look_up(self.request.source.values, names) or {}
            filters[position] = wanted + [
                one for ours in wanted for one in translated.get(ours, [])
            ]
        return filters

    def _find_zones(self) -> int | None:
        zone = self.request.source.timezone
        return self._locate("timezone", zone) if zone and zone.lower() not in list_zones() else None

    def _locate(self, key: str, name: str) -> int:
        layout, ours = self.survey.layout, look_up(self.survey.columns, [name]) or []
        position = ours[0] if len(ours) == 1 else find_position(self.request, layout, name)
        if position is None:
            what = "no time zone, such as UTC, and no column" if key == "timezone" else "no column"
            headers = [layout.name_column(k) for k in range(min(layout.width, 80))]
            raise InputError(
                f"{self.request.file_name}: `{key}` under [inputs.{self.request.name}] names "
                f"'{mask_ids(name)}', which is {what}. {suggest(name, headers)}"
            )
        return position
