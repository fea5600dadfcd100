"""What tasks and models of several subjects do to a polars frame."""

from typing import TypeVar

import numpy as np
import polars as pl
import polars_hash

Frame = TypeVar("Frame", pl.DataFrame, pl.LazyFrame)
_MIXER = np.uint64(0x9E3779B97F4A7C15)


def with_absent(rows: Frame, **types: pl.DataType | type[pl.DataType]) -> Frame:
    """Add those of the named optional columns that are absent, empty."""
    held = rows.collect_schema()
    return rows.with_columns(
        pl.lit(None, kind).alias(name) for name, kind in types.items() if name not in held
    )


def fingerprint_rows(rows: pl.DataFrame) -> pl.Series:
    """A hash of each row that may be stored: unlike polars' own, no release changes it."""
    hashes = np.zeros(len(rows), np.uint64)
    for column in rows:
        column = column.list.join("\x1f") if column.dtype == pl.List else column
        if column.dtype == pl.String:
            text = polars_hash.col("text").nchash.xxh3_64().fill_null(0)
            bits = column.to_frame("text").select(text).to_series().to_numpy()
        else:
            bits = (
                column.to_physical()
                .cast(pl.Float64)
                .fill_nan(None)
                .fill_null(np.inf)
                .to_numpy()
                .view(np.uint64)
            )
        hashes = mix_hashes(hashes, bits)
    return pl.Series("_fingerprint", hashes)


def mix_hashes(hashes: np.ndarray, bits: np.ndarray) -> np.ndarray:
    """The rows' hashes with one more column's 64 bits in them."""
    hashes = (hashes ^ bits ^ (bits >> np.uint64(32))) * _MIXER
    hashes ^= hashes >> np.uint64(29)
    return hashes


def explode_lists(rows: Frame) -> Frame:
    """A row for each item, where columns hold lists of one length."""
    lists = [name for name, dtype in rows.collect_schema().items() if dtype == pl.List]
    return rows.explode(lists, empty_as_null=True, keep_nulls=True) if lists else rows


def list_commonest(values: pl.Series, min_count: int, most: int) -> list[str]:
    """The `most` commonest values, as text, of those that occur `min_count` times or more."""
    counts = values.cast(pl.String).drop_nulls().alias("value").value_counts()
    common = counts.filter(pl.col("count") >= min_count)
    return common.sort("count", "value", descending=[True, False])["value"].head(most).to_list()
