"""Each person's outcome: from a label, or from their dated trips."""

from datetime import date, timedelta

import polars as pl

from wayfolk.storage.tables import Table, Tables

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
