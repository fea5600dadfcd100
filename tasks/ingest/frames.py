"""A caller's pandas or polars frame as an input. A job, and so Prefect, has only its name.

The rows stay in this process's memory, and are read from there as a Parquet file's would be.
"""

import hashlib
import hmac
import numbers
import os
import sys
import threading
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from datetime import date, time, timedelta
from typing import Any
from uuid import UUID

import numpy as np
import polars as pl
import pyarrow as pa

from wayfolk.errors import InputError
from wayfolk.jobs.inputs import Input
from wayfolk.storage.masking import mask_ids
from wayfolk.storage.workspace import read_key
from wayfolk.tasks.ingest.leaves import is_plain, list_leaves, read_leaf

PIECE_ROWS = 65_536
_PLAIN_OBJECTS = (str, numbers.Number, np.generic, date, time, timedelta, UUID)
_PANDAS_ONLY = ("period", "interval", "complex")

_lent: dict[str, list["Frame"]] = {}  # two runs at once may lend equal frames
_lending = threading.Lock()


class Frame:
    """A frame's columns, flat. It is no dataclass, so that nothing prints or searches its rows."""

    def __init__(self, name: str, given: Any) -> None:
        self.called, self.is_pandas = call_frame(name), _is_pandas(given)
        self.index: pa.Array | None = None  # pandas' labels, where they are no column
        if self.is_pandas:
            columns = self._take_pandas(given)
        elif isinstance(given, pl.DataFrame | pl.LazyFrame):
            columns = self._take_polars(given.collect() if hasattr(given, "collect") else given)
        else:
            raise InputError(
                f"The input '{name}' is a {type(given).__name__}. Give a pandas or a polars "
                "DataFrame; for one row of a pandas frame, frame.iloc[[0]]."
            )
        if not columns:
            raise InputError(f"{self.called}: it is empty, with no columns. Check what made it.")
        for header, count in Counter(header for header, _ in columns).items():
            if count > 1:
                raise InputError(
                    f"{self.called}: two columns are called '{mask_ids(header)}'. Rename or drop "
                    "one of them."
                )
        self.rows, self.unreadable = len(columns[0][1]), list[int]()
        self.headers, self.columns = list[str](), list[pa.ChunkedArray]()
        for header, cells in columns:
            self._add(
                header, cells if isinstance(cells, pa.ChunkedArray) else pa.chunked_array([cells])
            )

    def read(self, positions: list[int]) -> Iterator[pa.RecordBatch]:
        """The columns at `positions`, some rows at a time."""
        table = pa.table([self.columns[k] for k in positions], names=list(map(str, positions)))
        return iter(table.to_batches(PIECE_ROWS))

    def fingerprint(self) -> str:
        """A hash of the content, under the key, as a few short ids could else be guessed."""
        content = _Hashing()
        index = [] if self.index is None else [self.index]
        table = pa.table(self.columns + index, names=self.headers + ["index"][: len(index)])
        with pa.ipc.new_stream(pa.PythonFile(content, "w"), table.schema) as writer:
            writer.write_table(table, PIECE_ROWS)
        content.write(str(self.is_pandas).encode())  # equal frames may stand in for each other
        return hmac.digest(read_key().encode(), content.hash.digest(), "sha256").hex()[:32]

    def _add(self, header: str, cells: pa.ChunkedArray) -> None:
        if is_plain(cells.type):
            self.headers.append(header)
            self.columns.append(cells)
            return
        batch = pa.record_batch([cells.combine_chunks()], names=[header])
        for leaf in list_leaves(batch.schema):
            self.unreadable += [] if leaf.is_readable else [len(self.columns)]
            self.headers.append(leaf.header)
            self.columns.append(pa.chunked_array([read_leaf(batch, leaf, is_utc=False)]))

    def _take_polars(self, given: pl.DataFrame) -> list[tuple[str, Any]]:
        schema = given.schema
        for header in (header for header, kind in schema.items() if kind == pl.Object):
            raise self._refuse_objects(header)
        if wide := [header for header, kind in schema.items() if kind in (pl.Int128, pl.UInt128)]:
            given = given.cast(dict.fromkeys(wide, pl.String))
        return list(zip(schema, given.to_arrow().columns, strict=True))

    def _take_pandas(self, given: Any) -> list[tuple[str, Any]]:
        """A level of the index that has a name is a column."""
        named = [(_spell_name(label), cells) for label, cells in given.items()]
        index, headers = given.index, {header for header, _ in named}
        for level, label in enumerate(index.names):
            if label is not None and _spell_name(label) not in headers:
                named.append((_spell_name(label), index.get_level_values(level)))
        if index.nlevels == 1:
            self.index = self._convert("the index", index)
        return [(header, self._convert(header, cells)) for header, cells in named]

    def _convert(self, header: str, cells: Any) -> Any:
        kind = getattr(cells.dtype, "categories", cells).dtype
        if isinstance(kind, np.dtype) and kind.kind in "biuf":
            return pa.array(cells._values, from_pandas=True)  # the series' own way is far slower
        if not kind.name.startswith(_PANDAS_ONLY):
            try:
                return pa.array(cells, from_pandas=True)
            except (pa.ArrowException, TypeError, ValueError, OverflowError):
                kinds = set(map(type, cells.dropna()))
                if not all(issubclass(one, _PLAIN_OBJECTS) for one in kinds):
                    raise self._refuse_objects(header) from None
        texts = np.asarray(cells.astype(object).astype(str), dtype=object)
        return pa.array(texts, pa.large_string(), mask=np.asarray(cells.isna()))

    def _refuse_objects(self, header: str) -> InputError:
        return InputError(
            f"{self.called}: '{mask_ids(header)}' holds objects that are not all text, numbers or "
            "times. Turn them into one of those, or drop the column."
        )


class _Hashing:
    """A file that keeps nothing but a hash."""

    closed = False

    def __init__(self) -> None:
        self.hash = hashlib.sha256()
        self.write = self.hash.update


def call_frame(name: str) -> str:
    """What messages call an input's frame."""
    return f"the frame for {name}"


def take_sources(
    inputs: Mapping[str, Any], name_frame: Callable[[Frame], str]
) -> tuple[dict[str, dict[str, Any]], dict[str, Frame]]:
    """Each input's `path` or `frame`, and the frames to lend under those names."""
    if not isinstance(inputs, Mapping):
        raise InputError('Give each input under its name:  inputs={"people": frame}')
    sources: dict[str, dict[str, Any]] = {}
    frames = {}
    for name, given in inputs.items():
        if isinstance(given, str | os.PathLike):
            sources[name] = {"path": Input.model_validate({"path": given}).path}
        else:
            key = name_frame(frame := Frame(name, given))
            sources[name], frames[key] = {"frame": key}, frame
    return sources, frames


@contextmanager
def lending(frames: dict[str, Frame]) -> Iterator[None]:
    """Let the block's runs read these frames, each under the name that its input's `frame` has."""
    with _lending:
        for key, frame in frames.items():
            _lent.setdefault(key, []).append(frame)
    try:
        yield
    finally:
        with _lending:
            for key, frame in frames.items():
                _lent[key].remove(frame)
                if not _lent[key]:
                    del _lent[key]


def find_frame(name: str, key: str) -> Frame:
    """The frame that was lent for an input."""
    with _lending:
        if key in _lent:
            return _lent[key][0]
    raise InputError(
        f"The input '{name}' has no file, and no frame was given for it. Give one from Python, or "
        f"name a `path` under [inputs.{name}]."
    )


def _is_pandas(given: Any) -> bool:
    return "pandas" in sys.modules and isinstance(given, sys.modules["pandas"].DataFrame)


def _spell_name(label: Any) -> str:
    """A pivot's levels are joined as a struct's fields are."""
    parts = label if isinstance(label, tuple) else (label,)
    return ".".join(filter(None, map(str, parts)))
