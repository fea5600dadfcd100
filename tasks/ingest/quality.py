"""What was wrong with the inputs, and when that is too much to go on."""

from collections import Counter
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Any

import polars as pl

from wayfolk.errors import InputError
from wayfolk.jobs.job import Job
from wayfolk.sensitive import find_unjudged
from wayfolk.storage.masking import column_key
from wayfolk.storage.tables import ColumnType, Tables
from wayfolk.storage.tally import RAGGED, Tally
from wayfolk.tasks.ingest import identifying
from wayfolk.tasks.ingest.plan import Plan, Request
from wayfolk.tasks.ingest.reader import UNMATCHED


@dataclass(frozen=True)
class FileRead:
    """A file, how it was read, and what it held."""

    request: Request
    plan: Plan
    tally: Tally

    @property
    def is_numbered(self) -> bool:
        return self.plan.numbers_rows(self.request)


def drop_repeats(files: list[FileRead]) -> list[FileRead]:
    """The files that have rows, without those whose rows an earlier file has too."""
    firsts = {file.tally.content: file for file in reversed(files) if file.tally.rows}
    return [file for file in files if firsts.get(file.tally.content) is file]


def assess_input(files: list[FileRead]) -> dict[str, Any]:
    """One input's entry in quality.json."""
    used = drop_repeats(files)
    counted = [file for file in files if file in used or not file.tally.rows]

    def total(key: str) -> dict[str, int]:
        return dict(sum((getattr(file.tally, key) for file in counted), Counter()).most_common())

    rejected, kept = total("rejected"), sum(file.tally.rows for file in used)
    opted_out = sum(file.tally.opted_out for file in counted)
    headers = pl.Series([header for file in used for header in file.plan.others], dtype=pl.String)
    return {
        "files": [file.request.file_name for file in files],
        "repeated_files": [file.request.file_name for file in files if file not in counted],
        "rows_read": kept + opted_out + sum(rejected.values()),
        "rows_kept": kept,
        "rows_opted_out": opted_out,
        "rejected": rejected,
        "rejected_lines": [
            {"file": file.request.file_name, "rule": rule, "lines": lines}
            for file in counted
            for rule, lines in file.tally.lines.items()
        ],
        "notes": total("notes"),
        "dropped_columns": {h: why for file in used for h, why in file.plan.dropped.items()},
        "unjudged_columns": find_unjudged(headers, files[0].request.allow_sensitive).to_list(),
    }


def add_late_rejections(tables: Tables, rejected: dict[str, dict[str, int]]) -> Tables:
    """Count the rows that only another input could show to be bad, by input and rule."""
    quality = dict(tables.quality)
    for name, counts in rejected.items():
        held, lost = quality[name], +Counter(counts)
        kept = held["rows_kept"] - lost.total()
        quality[name] = held | {"rejected": held["rejected"] | lost, "rows_kept": kept}
    return replace(tables, quality=quality)


def limit_rejections(source: str, rows: int, rejected: dict[str, int], limit: float) -> None:
    """Stop when more than `limit` of an input's `rows` were rejected, and give the causes."""
    total = sum(rejected.values())
    if total > limit * rows:
        causes = "\n".join(f"  {count:,} rows: {rule}" for rule, count in rejected.items() if count)
        raise InputError(
            f"{source}: {total:,} of {rows:,} rows ({total / rows:.1%}) were rejected, and the "
            f"limit is {limit:.1%}.\n{causes}\nMend the file, or raise `max_rejected` in the job. "
            "`wayfolk check` shows how each input was read."
        )


def name_files(files: list[FileRead]) -> str:
    """An input's files, for messages, such as `calls-01.csv and 29 more`."""
    return files[0].request.file_name + (f" and {len(files) - 1} more" if files[1:] else "")


def locate_rejections(quality: dict[str, Any]) -> dict[str, int]:
    """The count for each rule, with the place where it first struck."""
    firsts = {entry["rule"]: entry for entry in reversed(quality["rejected_lines"])}
    return {
        f"{rule} (first: {firsts[rule]['file']}, line {firsts[rule]['lines'][0]})": count
        for rule, count in quality["rejected"].items()
    }


def refuse_unusable(job: Job, files: list[FileRead], quality: dict[str, Any]) -> None:
    """Stop on an input that is empty, has too many bad rows, or needs ids and has none."""
    request, source, rejected = files[0].request, name_files(files), locate_rejections(quality)
    # Skipping one line of an opt-out list would score a person who said no.
    is_ragged = not quality["rejected"].keys().isdisjoint([RAGGED, UNMATCHED])
    limit = 0 if request.name == "opt_out" and is_ragged else job.max_rejected
    limit_rejections(source, quality["rows_read"], rejected, limit)
    if not quality["rows_kept"] and not request.schema.may_be_empty:
        cause = "everyone in it has opted out" if quality["rows_opted_out"] else "it has no rows"
        raise InputError(
            f"{source}: the table is empty: {cause}. Check `path` under [inputs.{request.name}]."
        )
    for file in drop_repeats(files):
        if file.is_numbered:
            _refuse_row_numbers(job, file, len(files))


def check_opt_outs(files: list[FileRead], listed: pl.DataFrame) -> list[str]:
    """Stop if the list would match more people if spelt otherwise, and alert if it matches none.

    Where an input has both `7` and `007` they are two people, and the list means the one it names.
    """
    lists = [file for file in files if file.request.name == "opt_out"]
    short = set(listed["is_long"].not_().arg_true())
    for name, group in groupby(files, lambda file: file.request.name):
        reads = list(group)
        found, alike = (
            {row for file in reads for row in getattr(file.tally, key)}
            for key in ("listed_found", "listed_alike")
        )
        if missed := alike - (found & short):
            raise InputError(
                f"{name_files(lists)}: {len(missed):,} of its ids would match people in "
                f"{name_files(reads)} but for leading zeros, a plus, a country's code or "
                "punctuation, so people who opted out would be scored.\nExport the ids as text, "
                f"spelt alike in [inputs.opt_out] and [inputs.{name}]. If they are phone numbers, "
                'name the home country at the top of the job file, such as  region = "GB"'
            )
    if lists and listed.is_empty():
        return [
            f"The opt-out list {name_files(lists)} is empty. Check that its export did not fail."
        ]
    if not lists or any(file.tally.listed_found for file in files):
        return []
    return [
        f"The opt-out list {name_files(lists)} matches nobody in the inputs, though it has "
        f"{len(listed):,} ids. Check that it holds the same kind of id as they do."
    ]


def _refuse_row_numbers(job: Job, file: FileRead, files: int) -> None:
    request = file.request
    schemas = job.schemas(scoring=False)
    about_people = [
        name
        for name in job.inputs.given()
        if name != request.name and (name == "opt_out" or schemas[name].people_columns)
    ]
    ids = [h for h, why in file.plan.dropped.items() if identifying.may_be_person_id(h, why)]
    if ids:
        reason = f"'{ids[0]}' looks like one (list it in `ignore` if it is not)"
    elif about_people:
        reason = f"row numbers cannot be matched with the input '{about_people[0]}'"
    elif job.schedule.run or job.schedule.score:
        reason = "row numbers mean nothing from one scheduled run to the next"
    elif files > 1:
        reason = "row numbers mean nothing across several files"
    else:
        return
    raise InputError(
        f"{request.file_name}: no column for 'person_id', and {reason}.\nName it in the job file:  "
        f'[inputs.{request.name}]  columns.person_id = "{ids[0] if ids else "..."}"'
    )


def type_other_columns(
    files: list[FileRead], trained_on: dict[str, ColumnType] | None
) -> dict[str, ColumnType]:
    """Whether each other column holds numbers, text or dates. Scoring keeps training's types."""
    dropped = {column_key(header) for file in files for header in file.plan.dropped}
    headers = {column_key(h): h for file in reversed(files) for h in file.plan.others}
    counts = {
        fold: sum((file.tally.others.get(fold, Counter()) for file in files), Counter())
        for fold in sorted(headers.keys() - dropped)
    }
    if trained_on is None:
        dates = {column_key(header) for file in files for header in file.plan.dates}
        return {
            headers[fold]: "date" if fold in dates else "number" if _is_number(held) else "text"
            for fold, held in counts.items()
        }
    for file in files:
        _refuse_other_columns(file, trained_on, counts)
    return trained_on


def count_words_among_numbers(
    files: list[FileRead], types: dict[str, ColumnType]
) -> dict[str, int]:
    """A note for each column of numbers in which text was read as a gap."""
    counts = {
        f"{name} holds text among its numbers, which was read as missing": sum(
            file.tally.others.get(column_key(name), Counter())["texts"] for file in files
        )
        for name, kind in types.items()
        if kind == "number"
    }
    return {note: count for note, count in counts.items() if count}


def _is_number(counts: Counter[str]) -> bool:
    """Numbers with a few words among them, such as `Unknown`, are numbers with gaps."""
    has_few_words = counts["distinct_texts"] <= 3 and counts["distinct_numbers"] > 10
    return has_few_words or counts["numbers"] > 19 * counts["texts"]


def _refuse_other_columns(
    file: FileRead, trained_on: dict[str, ColumnType], counts: dict[str, Counter[str]]
) -> None:
    found = set(map(column_key, file.plan.others))
    missing = [name for name in trained_on if column_key(name) not in found]
    words = [
        name
        for name, kind in trained_on.items()
        if kind == "number"
        and (held := counts.get(column_key(name), Counter()))["distinct_texts"] > 3
        and held["texts"] > held["numbers"]
    ]
    differences = {"missing": missing, "now text, not numbers": words}
    if any(differences.values()):
        differences["not used"] = [f"{h} ({why})" for h, why in file.plan.dropped.items()]
        listed = "\n".join(f"  {how}: {', '.join(n)}" for how, n in differences.items() if n)
        raise InputError(
            f"{file.request.file_name}: its columns differ from those the model was trained on.\n"
            f"{listed}\nExport the same columns as for training, or train again with `wayfolk run`."
        )
