"""Columns as their distinct values, so that costly reading is done once for each."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute

# Columns with no more rows are read as one, since a step costs as much for few values as for many.
FEW_ROWS = 20_000


@dataclass(frozen=True)
class Distinct:
    """The distinct values of one or more columns, as trimmed text, and each row's index in them."""

    values: list[pl.Series]
    codes: np.ndarray


def find_distinct(columns: list[pa.ChunkedArray]) -> Distinct:
    """Find the distinct values of a column, or the distinct combinations of several."""
    texts, codes = _encode(columns[0])
    values = [texts]
    for column in columns[1:]:
        texts, more = _encode(column)
        pairs = pa.array(codes.astype(np.int64) * len(texts) + more).dictionary_encode()
        left, right = np.divmod(pairs.dictionary.to_numpy(), max(len(texts), 1))
        values = [*(earlier.gather(left) for earlier in values), texts.gather(right)]
        codes = pairs.indices.to_numpy()
    return Distinct(values, codes.view(np.uint32))


def find_shared(columns: list[pa.ChunkedArray]) -> tuple[pl.Series, list[np.ndarray]]:
    """The values of several columns in one series, and each column's indexes in it."""
    by_type: dict[pa.DataType, list[int]] = defaultdict(list)
    for k, column in enumerate(columns):
        by_type[column.type].append(k)
    values: list[pl.Series] = []
    found: dict[int, np.ndarray] = {}
    for kind, alike in by_type.items():
        chunks = [chunk for k in alike for chunk in columns[k].chunks]
        texts, codes = _encode(pa.chunked_array(chunks, kind))
        codes = codes.view(np.uint32) + sum(len(earlier) for earlier in values)
        found |= dict(zip(alike, codes.reshape(len(alike), len(columns[0])), strict=True))
        values.append(texts)
    return pl.concat(values) if values[1:] else values[0], [found[k] for k in range(len(columns))]


def sum_each(by_value: np.ndarray, held: list[np.ndarray]) -> list[list[int]]:
    """For each array of indexes, the sum of those rows of `by_value`."""
    running = np.zeros((sum(map(len, held)) + 1, by_value.shape[1]), np.int64)
    np.cumsum(by_value[np.concatenate(held)], axis=0, out=running[1:])
    return np.diff(running[np.cumsum([0, *map(len, held)])], axis=0).tolist()


def _encode(column: pa.ChunkedArray) -> tuple[pl.Series, np.ndarray]:
    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    if pa.types.is_nested(column.type):
        lists = pl.Series(column).cast(pl.List(pl.String))
        lists = lists.list.eval(pl.element().str.replace(r"^.*,.*$", '"${0}"'))
        column = pa.chunked_array([lists.list.join(",").to_arrow()])
    if pa.types.is_null(column.type):
        column = column.cast(pa.string())
    encoded = pyarrow.compute.dictionary_encode(column, null_encoding="encode").combine_chunks()
    values = pl.Series("value", encoded.dictionary)
    texts = values.str.strip_chars() if values.dtype == pl.String else values.cast(pl.String)
    if pa.types.is_decimal(column.type):
        texts = texts.str.replace(r"\.0*$|(\.\d*[1-9])0+$", "${1}")
    return texts, encoded.indices.to_numpy()
