"""Measuring each person's records within a window of days."""

from dataclasses import dataclass
from datetime import date, timedelta
from itertools import groupby

import numpy as np
import polars as pl

from wayfolk.tasks.features.catalogue import Feature

# A topic's rows have `person` (a position among the shard's people), `day`, and what is measured.
Topics = dict[str, pl.DataFrame]
WEEK = 7
_DISTINCT = {
    "days": "day",
    "peers": "peer",
    "countries": "country",
    "hosts": "host",
    "places": "place",
    "categories": "category",
}


@dataclass(frozen=True)
class Window:
    """The `days` whole days before `cutoff`, in local time."""

    cutoff: date
    days: int

    @property
    def start(self) -> date:
        return self.cutoff - timedelta(self.days)

    def holds(self, day: pl.Expr) -> pl.Expr:
        return day.is_between(self.start, self.cutoff, closed="left")


def number_people(records: pl.LazyFrame, people: pl.Series) -> pl.LazyFrame:
    """Keep the records of `people`, with each one's position as `person`, and add the `day`."""
    # Joining on a 64-bit hash costs a fraction of joining on 32 characters.
    positions = people.hash().alias("person_id").to_frame().with_row_index("person").lazy()
    hashed = records.with_columns(pl.col("person_id").hash())
    numbered = hashed.join(positions, on="person_id").drop("person_id")
    return numbered.with_columns(day=pl.col("time").dt.date())


def measure_features(
    topics: Topics, features: list[Feature], people: int, window: Window
) -> pl.DataFrame:
    """A row for each person and a column for each feature. Without a record, it is 0."""
    columns = {}
    for topic, of_topic in groupby(features, lambda feature: feature.topic):
        rows = topics[topic].filter(window.holds(pl.col("day")))
        for category, alike in groupby(of_topic, lambda feature: feature.category):
            chosen = rows if category is None else rows.filter(pl.col("category") == category)
            wanted = {feature.name: _aggregate(feature.measure, window) for feature in alike}
            found = chosen.group_by("person").agg(**wanted)
            for name in wanted:
                columns[name] = np.zeros(people, np.float32)
                columns[name][found["person"].to_numpy()] = found[name].fill_null(0).to_numpy()
    return pl.DataFrame(columns)


def _aggregate(measure: str, window: Window) -> pl.Expr:
    day = pl.col("day")
    if measure == "count":
        return pl.len()
    if measure == "recency":
        return ((day.max() - window.start).dt.total_days() + 1) / window.days
    if measure == "trend":
        recent = (day >= window.cutoff - timedelta(WEEK)).sum().cast(pl.Float64)
        return recent - (pl.len() - recent) * WEEK / max(window.days - WEEK, 1)
    if measure in _DISTINCT:
        values = pl.col(_DISTINCT[measure])
        return values.n_unique() - (values.null_count() > 0)
    # Whole 1024ths add up exactly, so a sum does not depend on the order of the rows.
    return (pl.col(measure) * 1024).round().sum() / 1024
