"""A network that comes ready made, with its own columns as features."""

import polars as pl

from wayfolk.frames import list_commonest
from wayfolk.sensitive import MIN_GROUP

MAX_CATEGORIES = 20  # of one text column

Categories = dict[str, list[str]]


def number_ends(pairs: pl.DataFrame, roster: pl.DataFrame) -> pl.DataFrame:
    """Add `a` below `b`, the ends' numbers. A stranger's row, or a tie to oneself, is left out."""
    for end in ("person_a", "person_b"):
        numbers = roster.select(pl.col("person_id").alias(end), pl.col("person").alias(f"_{end}"))
        pairs = pairs.join(numbers, end)
    ends = ("_person_a", "_person_b")
    numbered = pairs.with_columns(a=pl.min_horizontal(ends), b=pl.max_horizontal(ends))
    return numbered.filter(pl.col("a") != pl.col("b")).drop("person_a", "person_b", *ends)


def list_categories(ties: pl.DataFrame) -> Categories:
    """The commonest values of each text column, each of which becomes a feature."""
    texts = ties.select(pl.col(pl.String))
    return {column.name: list_commonest(column, MIN_GROUP, MAX_CATEGORIES) for column in texts}


def merge_ties(ties: pl.DataFrame, categories: Categories) -> pl.DataFrame:
    """One row for each tie, in order. The distinct rows of a tie are averaged."""
    flags = [
        (pl.col(name) == value).alias(f"{name}={value}")
        for name, values in categories.items()
        for value in values
    ]
    numbers = ties.unique().select(pl.exclude(pl.String), *flags)
    features = pl.exclude("a", "b")
    merged = numbers.group_by("a", "b").agg(features.cast(pl.Float64).sort().mean())
    return merged.with_columns(features.cast(pl.Float32)).sort("a", "b")
