"""What tasks and models of several subjects do to a polars frame."""

from typing import TypeVar

import polars as pl

Frame = TypeVar("Frame", pl.DataFrame, pl.LazyFrame)


def with_absent(rows: Frame, **types: pl.DataType | type[pl.DataType]) -> Frame:
    """Add those of the named optional columns that are absent, empty."""
    held = rows.collect_schema()
    return rows.with_columns(
        pl.lit(None, kind).alias(name) for name, kind in types.items() if name not in held
    )


def list_commonest(values: pl.Series, min_count: int, most: int) -> list[str]:
    """The `most` commonest values, as text, of those that occur `min_count` times or more."""
    counts = values.cast(pl.String).drop_nulls().alias("value").value_counts()
    common = counts.filter(pl.col("count") >= min_count)
    return common.sort("count", "value", descending=[True, False])["value"].head(most).to_list()
