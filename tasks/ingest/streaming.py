"""The batches of planned files, joined where the files are small and alike."""

from collections.abc import Iterator
from itertools import groupby

import numpy as np

from wayfolk.tasks.ingest.distinct import find_distinct
from wayfolk.tasks.ingest.lots import Joined, join_batches
from wayfolk.tasks.ingest.plan import Plan, Planned
from wayfolk.tasks.ingest.reader import BATCH_CELLS, Batch, read_batches
from wayfolk.tasks.ingest.words import is_among


def group_alike(files: list[Planned]) -> Iterator[list[Planned]]:
    """Runs of files that are read in one way."""
    for _, alike in groupby(files, lambda file: (file.plan, file.plan.layout.header)):
        yield list(alike)


def stream_files(
    files: list[Planned], positions: list[int], cells: int = BATCH_CELLS
) -> Iterator[Joined]:
    """The columns at `positions` of files that are read in one way."""

    def read() -> Iterator[tuple[int, Batch]]:
        for number, file in enumerate(files if positions else ()):
            with file.request.masking():
                for batch in read_batches(file.request, file.plan.layout, positions, cells):
                    yield number, batch

    return join_batches(read())


def find_unwanted(joined: Joined, plan: Plan) -> np.ndarray:
    """The rows that `where` leaves out."""
    is_unwanted = np.zeros(len(joined.lines), bool)
    for position, wanted in plan.where.items():
        distinct = find_distinct([joined.columns[position]])
        is_unwanted |= ~is_among(distinct.values[0], wanted).to_numpy()[distinct.codes]
    return is_unwanted
