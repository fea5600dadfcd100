"""What a report says of the inputs: their faults, and what became of every line."""

from typing import Any

import polars as pl

from wayfolk.sensitive import SUBJECTS
from wayfolk.storage.tables import Tables
from wayfolk.tasks.report.blocks import Section, section, table

REJECTED_FILE = "rejected.csv"
PLACES_SHOWN, LINES_SHOWN = 20, 5


def list_data_faults(inputs: dict[str, Any]) -> list[str]:
    """A sentence for each thing that was wrong with an input."""
    faults = []
    for name, held in inputs.items():
        if rejected := sum(held["rejected"].values()):
            causes = "; ".join(f"{rule} ({count:,})" for rule, count in held["rejected"].items())
            faults.append(
                f"{name}: {rejected:,} of {held['rows_read']:,} rows were rejected: {causes}."
            )
        faults += [
            f"{name}: {count:,} rows were passed over: {why}."
            for why, count in held["filtered"].items()
        ]
        if repeats := held["rows_repeated"]:
            faults.append(
                f"{name}: {repeats:,} rows repeat another in every column, and count once."
            )
        faults += [f"{name}: in {count:,} rows {note}." for note, count in held["notes"].items()]
        if dropped := held["dropped_columns"]:
            columns = "; ".join(f"{header} ({why})" for header, why in dropped.items())
            faults.append(f"{name}: these columns were left out: {columns}.")
        if unjudged := held["unjudged_columns"]:
            faults.append(
                f"{name}: the names of these columns do not say whether they tell of {SUBJECTS}, "
                f"and they were used: {', '.join(unjudged[:20])}. Check all {len(unjudged):,}."
            )
        if repeated := held["repeated_files"]:
            faults.append(f"{name}: the rows of {', '.join(repeated)} came twice, and count once.")
    return faults


def describe_inputs(inputs: dict[str, Any]) -> Section:
    """The closing section: what was read."""
    rows = [
        {
            "Input": name,
            "Files": held["files"][0] if len(held["files"]) == 1 else len(held["files"]),
            "Lines": held["rows_read"] + held["title_lines"],
            "Kept": held["rows_kept"],
            "Rejected": sum(held["rejected"].values()),
            "Repeated": held["rows_repeated"],
            "Filtered": held["rows_filtered"],
            "Opted out": held["rows_opted_out"],
            "Titles and blanks": held["title_lines"],
        }
        for name, held in inputs.items()
    ]
    places = [
        {"File": one["file"], "Rule": one["rule"], "Lines": _list_lines(one["lines"])}
        for held in inputs.values()
        for one in held["rejected_lines"]
    ]
    text = (
        "Each line of a file is counted once. Identifiers were replaced by pseudonyms as it was "
        "read."
    )
    text += (
        f" {REJECTED_FILE} gives the file, line and rule of each rejected row." if places else ""
    )
    return section(
        "The data that was read",
        text,
        table(rows),
        table(places[:PLACES_SHOWN], "The first rejected rows"),
    )


def list_rejected(tables: Tables) -> pl.LazyFrame:
    """The `input`, `file`, `line` and `rule` of each row that was rejected as it was read."""
    places = [
        (name, file, lines, rule)
        for name, file, part in tables.rejecting
        for rule, lines in part.list_rejected().items()
    ]
    names, files, lines, rules = zip(*places, strict=True)
    columns = {"input": names, "file": files, "line": list(map(pl.Series, lines)), "rule": rules}
    return pl.LazyFrame(columns).explode("line")


def _list_lines(lines: list[int]) -> str:
    return ", ".join(map(str, lines[:LINES_SHOWN])) + (" and more" if lines[LINES_SHOWN:] else "")
