"""Small files in lots that are worked on together: a step costs as much for few rows as many."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa

from wayfolk.tasks.ingest.reader import Batch
from wayfolk.tasks.ingest.sources import Request

LOT_BYTES = 2 << 20
LOT_FILES = 200
JOINED_CELLS = 2_000_000


def deal_lots(requests: list[Request]) -> list[slice]:
    """Runs of files of one input. A large file or a query is a lot by itself."""
    starts, held = [], 0
    for k, request in enumerate(requests):
        size = LOT_BYTES if request.size is None else max(request.size, LOT_BYTES // LOT_FILES)
        if not k or held + size > LOT_BYTES or request.name != requests[k - 1].name:
            starts.append(k)
            held = 0
        held += size
    return list(map(slice, starts, [*starts[1:], len(requests)]))


@dataclass
class Joined:
    """Batches of one or more files, one after another."""

    files: list[int]  # whose each batch is
    batches: list[Batch]

    @cached_property
    def columns(self) -> dict[int, pa.ChunkedArray]:
        filled = [batch.columns for batch in self.batches if len(batch.lines)]
        filled = filled or [self.batches[0].columns]
        return {
            k: pa.chunked_array([one for held in filled for one in held[k].chunks], column.type)
            for k, column in filled[0].items()
        }

    @cached_property
    def lines(self) -> np.ndarray:
        return np.concatenate([batch.lines for batch in self.batches])

    @cached_property
    def bounds(self) -> np.ndarray:
        """The row at which each batch starts, and the number of rows."""
        return np.cumsum([0, *(len(batch.lines) for batch in self.batches)])

    def split(self, by_row: np.ndarray) -> list[np.ndarray]:
        """An array with an item for each row, cut into that of each batch."""
        return np.split(by_row, self.bounds[1:-1]) if self.batches[1:] else [by_row]

    def count(self, is_counted: np.ndarray) -> list[int]:
        """For each batch, how many of its rows are marked."""
        return [int(np.count_nonzero(rows)) for rows in self.split(is_counted)]


def join_batches(batches: Iterable[tuple[int, Batch]]) -> Iterator[Joined]:
    """Join the batches, each given with its file's number, while they are small and of one type."""
    joined, cells, held_types = Joined([], []), 0, None
    for file, batch in batches:
        types = [column.type for column in batch.columns.values()] if len(batch.lines) else None
        if types and held_types and types != held_types:
            yield joined
            joined, cells = Joined([], []), 0
        joined.files.append(file)
        joined.batches.append(batch)
        held_types, cells = types or held_types, cells + len(batch.lines) * len(batch.columns)
        if cells >= JOINED_CELLS:
            yield joined
            joined, cells, held_types = Joined([], []), 0, None
    if joined.batches:
        yield joined
