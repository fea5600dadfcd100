"""Columns as their distinct values, so that costly reading is done once for each."""

from dataclasses import dataclass

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute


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
    texts = pl.Series("value", encoded.dictionary).cast(pl.String).str.strip_chars()
    if pa.types.is_decimal(column.type):
        texts = texts.str.replace(r"\.0*$|(\.\d*[1-9])0+$", "${1}")
    return texts, encoded.indices.to_numpy()
