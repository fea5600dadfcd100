"""Each person's outcome: from a label, or from their dated trips."""

from datetime import date, timedelta

import polars as pl

from wayfolk.errors import InputError
from wayfolk.storage.tables import Table, Tables
from wayfolk.tasks.people import read_labels

AWAY = timedelta(7)  # who left this shortly before a cut-off may still be abroad


def find_labels(tables: Tables) -> Table:
    """The input that holds the outcomes."""
    return tables["labels"] if "labels" in tables else tables["people"]


def label_trips(people: pl.Series, trips: Table, cutoff: date, horizon: timedelta) -> pl.Series:
    """Whether each person leaves within the horizon; unknown for those who may be away already."""
    days = trips.scan().select("person_id", day=pl.col("time").dt.date()).collect()

    def leave(start: date, end: date) -> pl.Series:
        leaving = days.filter(pl.col("day").is_between(start, end, closed="left"))
        return people.is_in(leaving["person_id"].implode())

    label = pl.when(~leave(cutoff - AWAY, cutoff)).then(leave(cutoff, cutoff + horizon))
    return pl.select(label.cast(pl.String)).to_series()


def settle_labels(rows: pl.DataFrame, source: str, positive: str | None) -> pl.DataFrame:
    """Read `_label` as true or false, and refuse a person who has both at one time."""
    rows = rows.with_columns(_label=read_labels(rows["_label"], source, positive))
    outcomes = rows.drop_nulls("_label").group_by("person_id", "_time").agg(pl.n_unique("_label"))
    if torn := outcomes.filter(pl.col("_label") > 1)["person_id"].n_unique():
        raise InputError(
            f"{source}: {torn:,} {'person has' if torn == 1 else 'people have'} two different "
            "labels. Keep one row for each person, or map `time` if the rows are from different "
            "dates."
        )
    return rows
