"""What tasks and models of several subjects do to a polars frame."""

from collections.abc import Iterator
from typing import TypeVar

import numpy as np
import polars as pl
import polars_hash

Frame = TypeVar("Frame", pl.DataFrame, pl.LazyFrame)
_HASHED_AT_ONCE = 100_000
_TEXT_HASH = polars_hash.col("text").nchash.xxh3_64().fill_null(0)
_MIXER, _HALF, _SHIFT = np.uint64(0x9E3779B97F4A7C15), np.uint64(32), np.uint64(29)


def with_absent(rows: Frame, **types: pl.DataType | type[pl.DataType]) -> Frame:
    """Add those of the named optional columns that are absent, empty."""
    held = rows.collect_schema()
    return rows.with_columns(
        pl.lit(None, kind).alias(name) for name, kind in types.items() if name not in held
    )


def fingerprint_rows(rows: pl.DataFrame) -> pl.Series:
    """A hash of each row that may be stored: unlike polars' own, no release changes it."""
    columns = [one.list.join("\x1f") if one.dtype == pl.List else one for one in rows]
    texts = _hash_texts([column for column in columns if column.dtype == pl.String])
    hashes = np.zeros(len(rows), np.uint64)
    for column in columns:
        if column.dtype == pl.String:
            bits = next(texts)
        else:
            is_float = column.dtype == pl.Float64
            numbers = (column if is_float else column.to_physical().cast(pl.Float64)).to_numpy()
            bits = np.where(np.isnan(numbers), np.inf, numbers).view(np.uint64)
        hashes = mix_hashes(hashes, bits)
    return pl.Series("_fingerprint", hashes)


def _hash_texts(columns: list[pl.Series]) -> Iterator[np.ndarray]:
    """Each column's hashes. Short ones go together, since the call costs more than they do."""
    step = max(_HASHED_AT_ONCE // max(len(columns[0]), 1), 1) if columns else 1
    for start in range(0, len(columns), step):
        some = columns[start : start + step]
        hashes = pl.concat(some).to_frame("text").select(_TEXT_HASH).to_series().to_numpy()
        yield from hashes.reshape(len(some), len(some[0]))


def mix_hashes(hashes: np.ndarray, bits: np.ndarray) -> np.ndarray:
    """The rows' hashes with one more column's 64 bits in them."""
    hashes = (hashes ^ bits ^ (bits >> _HALF)) * _MIXER
    hashes ^= hashes >> _SHIFT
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
