"""From guesses about exports to the text of a job file, with a comment on each doubt."""

import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import polars as pl
import tomli_w

from wayfolk.drafting.exports import Sampled, find_exports
from wayfolk.drafting.roles import Guess, guess_role, list_taken
from wayfolk.errors import InputError
from wayfolk.jobs.inputs import is_in_s3, spell_path
from wayfolk.registry import job_class
from wayfolk.schemas import FLAGS, fold_header
from wayfolk.sensitive import MIN_GROUP
from wayfolk.tasks.ingest import times
from wayfolk.tasks.ingest.words import blank_unknown, fold_text

FEW_LABELS = 0.3  # of the people; below it, `cotraining` is the flow
AGE_BANDS = [23, 30, 40, 50]
_SNAPSHOT = r"month|period|snapshot|as ?of|cut ?off|^(dt|date|time|day)$"


@dataclass
class _Table:
    """One table of the job file."""

    heading: str = ""
    lines: list[str] = field(default_factory=list)

    def put(self, key: str, value: Any, doubt: str = "") -> None:
        self.lines += [f"# {doubt}"] if doubt else []
        self.lines.append(f"{key} = {_spell(value)}")

    def ask(self, doubt: str, line: str = "") -> None:
        self.lines += [f"# {text}" for text in (doubt, line) if text]


def _spell(value: Any) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(_spell, value))}]"
    return tomli_w.dumps({"x": value}).removeprefix("x = ").strip()


def draft_job(paths: list[Path], folder: Path, flow: str | None) -> str:
    """A job file for `folder` that reads these files, folders and globs."""
    guesses = [guess_role(export) for export in find_exports(paths)]
    if not any(guess.role for guess in guesses):
        raise InputError(
            "No file has a column that seems to say whom its rows are about. "
            "`wayfolk example FLOW DIR` writes a job file to start from."
        )
    return _Draft(guesses, folder, flow).write()


class _Draft:
    def __init__(self, guesses: list[Guess], folder: Path, flow: str | None) -> None:
        self.guesses = sorted(guesses, key=lambda guess: -guess.export.size)
        self.folder, self.top = folder, _Table()
        self.flow = flow or self._guess_flow()
        self.known = set(job_class(self.flow).model_fields["inputs"].annotation.model_fields)
        self.top.put("flow", self.flow, "" if flow else "A guess from the files' columns.")
        self.inputs: dict[str, tuple[Guess, _Table]] = {}
        self.tables = [self.top]

    def write(self) -> str:
        tables = [one for one in self.guesses if self._is_table(one)]
        tables.sort(key=lambda one: ("label" not in one.found, -len(one.export.columns)))
        for guess in [*(one for one in self.guesses if not any(one is t for t in tables)), *tables]:
            self._add_input(guess)
        self.top.put("name", self._name_job())
        if any(_needs_zone(guess) for guess, _ in self.inputs.values()):
            self.top.put(
                "timezone", "UTC", "Some times are epoch or zoned. Name the people's own zone."
            )
        if "calls" in self.inputs or self.flow == "families":
            self.top.ask("The home country tells its phone numbers and holidays.", 'region = "GB"')
        if self.flow == "outbound":
            self._add_outcome()
        elif self.flow in ("demographics", "cotraining"):
            self._add_targets()
        blocks = ["\n".join(filter(None, [table.heading, *table.lines])) for table in self.tables]
        return (
            "# Drafted by `wayfolk init`. Read each comment: it marks a guess.\n"
            + "\n\n".join(blocks)
            + "\n"
        )

    def _guess_flow(self) -> str:
        roles = {guess.role for guess in self.guesses}
        if roles & {"bookings", "ties"}:
            return "families"
        if roles & {"installs", "usage"} and not any("label" in one.found for one in self.guesses):
            known = [
                one.cells.count() / len(one.cells)
                for guess in self.guesses
                for one in _list_attributes(guess)
            ]
            return "cotraining" if known and max(known) < FEW_LABELS else "demographics"
        has_outcome = roles & {"calls", "web", "log"} or any(
            "label" in one.found for one in self.guesses
        )
        return (
            "next-location" if roles & {"signalling", "visits"} and not has_outcome else "outbound"
        )

    def _is_table(self, guess: Guess) -> bool:
        """A log with a label in it, or with a row a month, is a table of snapshots."""
        is_monthly = guess.role == "log" and guess.found["time"][0].is_named(
            "month|period|snapshot"
        )
        return guess.role == "table" or (
            guess.role == "log" and ("label" in guess.found or is_monthly)
        )

    def _name_input(self, guess: Guess) -> str | None:
        role, found = guess.role, guess.found
        if role is None or (role in self.known and role not in self.inputs):
            return role
        is_table = self._is_table(guess) or "time" not in found
        own = len(guess.export.columns) - sum(
            len(found.get(ours, [])) for ours in ("person_id", "time", "label")
        )
        if (
            is_table
            and "label" in found
            and not own
            and self.guesses[1:]
            and self.flow == "outbound"
        ):
            return None if "labels" in self.inputs else "labels"
        has_logs = any(one.role == "log" and not self._is_table(one) for one in self.guesses)
        is_about_all = "label" in found or "age" in found or "birth_date" in found or not has_logs
        if (
            self._is_table(guess)
            and "people" not in self.inputs
            and (is_about_all or self.flow != "outbound")
        ):
            return "people"
        if self.flow != "outbound" or "person_id" not in found:
            return None
        name = re.sub(r"\W", "_", guess.export.name)[:50]
        taken = {one.rpartition(".")[2] for one in self.inputs}
        taken |= {"people", "labels", *(str(one.role) for one in self.guesses)}
        name = next(
            one for one in (name, *(f"{name}_{k}" for k in range(2, 999))) if one not in taken
        )
        return f"{'tables' if is_table else 'logs'}.{name}"

    def _add_input(self, guess: Guess) -> None:
        name, export = self._name_input(guess), guess.export
        if name is None:
            table = _Table()
            why = " ".join(guess.doubts) or f"The flow {self.flow} has no input left for it."
            table.ask(f"{self._spell_path(export.path)}: {why}")
            self.tables.append(table)
            return
        table = _Table(
            f"[inputs.{name if name.isascii() else '.'.join(map(_spell, name.split('.')))}]"
        )
        self.tables.append(table)
        self.inputs[name] = guess, table
        mapping = {
            ours: guess.found[ours]
            for ours in self._list_columns(name, guess)
            if ours in guess.found
        }
        is_undated = (
            self.flow == "outbound"
            and "time" not in mapping
            and name.partition(".")[0] in ("people", "tables", "labels")
        )
        if is_undated and (path := export.name_period()):
            table.put(
                "path", self._spell_path(path), "Each file's name gives the time of its rows."
            )
            guess.found["time"] = []
        else:
            table.put("path", self._spell_path(export.path))
        for ours, columns in mapping.items():
            self._map_column(table, "start" if (name, ours) == ("usage", "time") else ours, columns)
        if name == "people" and "person_id" not in mapping:
            table.ask(
                "No column seems to be the id, so rows are numbered.", 'columns.person_id = "..."'
            )

    def _list_columns(self, name: str, guess: Guess) -> list[str]:
        if name == guess.role and list_taken(name):
            return list_taken(name)
        time = guess.found.get("time", [])
        is_dated = name.startswith("logs.") or bool(
            time
            and "person_id" in guess.found
            and (guess.rows_a_person > 1 or time[0].is_named(_SNAPSHOT))
        )
        columns = [
            "person_id",
            *(["time"] if is_dated and self.flow == "outbound" and name != "opt_out" else []),
        ]
        columns += ["label"] if self.flow == "outbound" and name in ("people", "labels") else []
        has_ages = name == "people" and self.flow in ("outbound", "families", "next-location")
        return columns + (["age", "birth_date"] if has_ages else [])

    def _map_column(self, table: _Table, ours: str, columns: list[Sampled]) -> None:
        headers, first = [one.header for one in columns], columns[0]
        if list(map(fold_header, map(str, headers))) != [fold_header(ours)]:
            doubt = (
                "The file has no header."
                if ours == "person_id" and isinstance(first.header, int)
                else ""
            )
            doubt = "A guess: it has two values, and such a name." if ours == "label" else doubt
            table.put(f"columns.{ours}", headers if headers[1:] else headers[0], doubt)
        if ours == "person_id" and first.cells.null_count() > 0.02 * len(first.cells):
            share = first.cells.null_count() / len(first.cells)
            table.put(
                "missing.person_id",
                [""],
                f"{share:.0%} of the rows seen have no id, and are passed over.",
            )
        if ours in ("time", "start") and len(first.time_formats) > 1:
            choices = " or ".join(map(_spell, first.time_formats))
            table.ask("The times seen fit several formats.", f"time_format = {choices}")

    def _add_outcome(self) -> None:
        labelled = [self.inputs[name] for name in ("labels", "people") if name in self.inputs]
        labels = [guess.found["label"][0] for guess, _ in labelled if "label" in guess.found]
        logs = [name for name in self.inputs if name.startswith("logs.")]
        if labels:
            self._add_positive(labels[0])
        elif logs:
            outcome = _Table("[outcome]")
            doubt = (
                "A guess: who has a row in this log within `horizon`. Name the log that you mean."
            )
            outcome.put("log", logs[-1].removeprefix("logs."), doubt)
            outcome.ask(
                "For who has no more rows, or only their first:", 'kind = "silence" or "once"'
            )
            self.tables.append(outcome)
        else:
            self._ask_for_label(labelled)
        is_over_time = bool(logs and not labels) or any(
            "time" in guess.found and "label" in guess.found for guess, _ in labelled
        )
        for name, (guess, table) in self.inputs.items():
            if logs and not labels and name == "people" and "time" not in guess.found:
                self.top.ask(
                    "`people` has no dates. List its columns that the outcome cannot change.",
                    'static = ["..."]',
                )
            if is_over_time and name.startswith("tables.") and "time" not in guess.found:
                doubt = "It has no dates. List only the columns that the outcome cannot change."
                table.put("static", True, doubt)

    def _ask_for_label(self, labelled: list[tuple[Guess, _Table]]) -> None:
        for guess, table in labelled[-1:]:
            flags = [str(one.header) for one in guess.export.columns if len(one.values) == 2]
            table.ask(
                f"Name the column to predict. With two values: {', '.join(flags[:20]) or 'none'}.",
                'columns.label = "..."',
            )
        if not labelled:
            self.top.ask("Say what to predict: add [inputs.labels], or an [outcome] with a `log`.")

    def _add_positive(self, label: Sampled) -> None:
        counts = (
            blank_unknown(label.cells)
            .drop_nulls()
            .alias("value")
            .value_counts()
            .sort("count", "value")
        )
        if set(fold_text(counts["value"])) <= {*FLAGS, "-1"}:
            return
        if counts["count"][0] >= MIN_GROUP:
            self.top.put("positive", counts["value"][0], "A guess: the rarer value of the label.")
        else:
            self.top.ask("Name the value of the label that means yes.", 'positive = "..."')

    def _add_targets(self) -> None:
        guess, table = self.inputs.get("people", (None, None))
        if not (guess and table and _list_attributes(guess)):
            self.top.ask("Name the columns of [inputs.people] to predict.", 'targets = ["..."]')
            return
        targets = [ours for ours in ("sex", "age") if ours in guess.found]
        self.top.put("targets", targets, "A guess: any column of `people` can be one.")
        for ours in targets:
            self._map_column(table, ours, guess.found[ours])
        for age in guess.found.get("age", []):
            if age.values.cast(pl.Float64, strict=False).count() > 2 * len(AGE_BANDS):
                self.top.put("bands.age", AGE_BANDS, "Each number starts a band of ages.")

    def _name_job(self) -> str:
        words = re.sub(r"\W+", "-", self.guesses[0].export.name).strip("-")
        return "-".join(filter(None, [words[:40], self.flow]))

    def _spell_path(self, path: Path) -> str:
        is_near = not is_in_s3(path) and path.is_relative_to(self.folder.parent)
        return Path(os.path.relpath(path, self.folder)).as_posix() if is_near else spell_path(path)


def _list_attributes(guess: Guess) -> list[Sampled]:
    return (
        [*guess.found.get("sex", []), *guess.found.get("age", [])] if guess.role == "table" else []
    )


def _needs_zone(guess: Guess) -> bool:
    return any(
        times.parse_times(one.values.head(100), one.time_formats[0])["offset_min"].count()
        for one in guess.found.get("time", [])[:1]
    )
