"""Accounting for every person of the inputs: scored, or left out for a reason."""

from collections import Counter
from datetime import date

import polars as pl

from wayfolk.errors import WayfolkError
from wayfolk.storage.tables import Table, Tables, number_pseudonyms
from wayfolk.tasks.ingest.population import list_people
from wayfolk.tasks.report.blocks import section, table
from wayfolk.tasks.results import Notes, Scores

NO_RECORD_YET = "all their records are later than the run's date"


def account_for_people(tables: Tables, scores: Scores, day: date) -> Notes:
    """Stop unless the people in the inputs are those who were scored and those left out."""
    rows = scores.rows if scores.everyone is None else scores.everyone
    note = pl.col("note") if "note" in rows.collect_schema() else pl.lit(None, pl.String)
    listed = rows.group_by("person_id").agg(note=note.cast(pl.String).first()).collect()
    left_out = Counter(dict(listed["note"].drop_nulls().value_counts().iter_rows()))
    if not any(one.is_numbered for one in tables.tables.values()):
        known = listed.select(number_pseudonyms(pl.col("person_id"))).to_series()
        left_out += _explain_absent(tables, known, scores.covers, day)
    scored = listed["note"].null_count()
    if scored + left_out.total() != tables.people:
        raise WayfolkError(
            f"The inputs have {tables.people:,} people, but {scored:,} were scored and "
            f"{left_out.total():,} left out. This is Wayfolk's fault, so nothing was published."
        )
    reasons = dict(sorted(left_out.items()))
    counts = {"Scored": scored} | {f"Left out: {why}": count for why, count in reasons.items()}
    shown = [
        {"Who": who, "People": n} for who, n in (counts | {"In the inputs": tables.people}).items()
    ]
    text = "Everyone in the inputs, apart from those who opted out or were erased."
    return Notes(
        sections=[section("The people that were read", text, table(shown, marked=len(counts)))],
        quality={
            "people_accounted": {"read": tables.people, "scored": scored, "left_out": reasons}
        },
    )


def _explain_absent(tables: Tables, known: pl.Series, covers: list[str], day: date) -> Counter[str]:
    """Why people have no row. Whoever has no such reason is not counted."""
    held = [pl.DataFrame(schema={"person": pl.Int64, "input": pl.String, "is_due": pl.Boolean})]
    for name, one in tables.tables.items():
        absent = pl.Series("person", list_people(one.parts)[0])
        if len(absent := absent.filter(~absent.is_in(known.implode()))):
            is_due = absent.is_in(_list_due(one, day).implode()) if _outlasts(one, day) else True
            held.append(absent.to_frame().with_columns(input=pl.lit(name), is_due=is_due))
    due = pl.col("input").filter("is_due")
    people = (
        pl.concat(held)
        .group_by("person")
        .agg(due.str.join(" and "), is_lost=due.is_in(covers).any())
    )
    reasons = people.filter(~pl.col("is_lost"))["input"].value_counts().iter_rows()
    return Counter({f"only in {names}" if names else NO_RECORD_YET: n for names, n in reasons})


def _outlasts(one: Table, day: date) -> bool:
    ends = [span[1] for part in one.parts if (span := part.tally.span_ms)]
    return (
        "person_id" in one.columns
        and max(ends, default=0) >= (day - date(1970, 1, 2)).days * 86_400_000
    )


def _list_due(one: Table, day: date) -> pl.Series:
    """The people with a row by the end of the day."""
    time = pl.col("start" if "start" in one.columns else "time")
    people = (
        one.scan()
        .filter((time.dt.date() <= day).fill_null(True))
        .select(pl.col("person_id").unique())
    )
    return people.select(number_pseudonyms(pl.col("person_id"))).collect().to_series()
