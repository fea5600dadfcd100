"""Giving a caller back the ids of their own frames, as they typed them. It happens in memory."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from wayfolk.schemas import ID_COLUMNS
from wayfolk.storage.tables import StoredFile
from wayfolk.tasks.desensitize.cells import Rules
from wayfolk.tasks.desensitize.ids import SHOWN_JOINT
from wayfolk.tasks.desensitize.rows import RowReader
from wayfolk.tasks.ingest.plan import Planned
from wayfolk.tasks.inputs import list_files, plan_inputs
from wayfolk.tasks.node import node
from wayfolk.tasks.runs import Run


class OwnIds:
    """Each pseudonym's first id in the frames. It is no dataclass, which Prefect would search."""

    def __init__(self, files: Iterable[tuple[StoredFile | None, Planned]], rules: Rules) -> None:
        """A file whose part is not given in memory is read again."""
        given = [(part, file) for part, file in files if file.request.source.frame]
        given.sort(
            key=lambda pair: (pair[1].request.name != "people", pair[1].request.schema.is_log)
        )
        self.is_pandas = not given or any(file.request.frame.is_pandas for _, file in given)
        self._found = [
            found
            for part, file in given
            if file.request.name != "opt_out"
            for found in _list_ids(part, file, rules)
        ]

    def __bool__(self) -> bool:
        return bool(self._found)

    def keep_given(self, rows: pl.DataFrame) -> pl.DataFrame:
        """The rows of the people who are in a frame."""
        if not self._found:
            return rows.clear()
        given = pl.concat([found["pseudonym"] for found in self._found])
        return rows.filter(rows["person_id"].is_in(given.implode()))

    def restore(self, rows: pl.DataFrame) -> Any:
        """The rows with the caller's ids, as the kind of frame that the caller has."""
        people = [rows[name] for name in ID_COLUMNS if self._found and name in rows]
        rows = rows.with_columns(map(self._look_up, people)) if people else rows
        return rows.to_pandas(use_threads=False) if self.is_pandas else rows

    def _look_up(self, pseudonyms: pl.Series) -> pl.Series:
        """The ids keep their type if all have one. Whoever is in no frame keeps their pseudonym."""
        own = None
        for found in self._found:
            more = pseudonyms.replace_strict(found["pseudonym"], found["id"], default=None)
            if own is not None and own.dtype != more.dtype:
                own, more = own.cast(pl.String), more.cast(pl.String)
            if not (own := more if own is None else own.fill_null(more)).null_count():
                return own
        assert own is not None
        return own.cast(pl.String).fill_null(pseudonyms)


@node
def list_own_ids(run: Run) -> OwnIds:
    """Read the ids of a run's frames again."""
    requests = [one for one in list_files(run) if one.source.frame]
    return OwnIds([(None, file) for file in plan_inputs(run, requests)[0]], Rules.of(run))


def find_own_ids(run: Run) -> OwnIds:
    return list_own_ids(run) if run.job.has_frames else OwnIds([], Rules.of(run))


def _list_ids(part: StoredFile | None, file: Planned, rules: Rules) -> Iterator[pl.DataFrame]:
    """For each column about people, each `pseudonym` and its `id`."""
    frame, columns = file.request.frame, file.plan.columns
    names = [name for name in file.request.schema.people_columns if name in columns]
    if not (names or file.is_numbered):
        return
    narrow = file if file.is_numbered else replace(file, plan=file.plan.only(names))
    firsts: dict[str, list[pl.DataFrame]] = {name: [] for name in names or ["person_id"]}
    for batch in part.batches or () if part else RowReader([narrow], rules).read_pieces():
        for name, held in firsts.items():
            rows = pl.DataFrame({"pseudonym": batch.rows[name], "row": batch.lines - 1})
            held.append(_keep_first(rows) if file.request.schema.is_log else rows)
    for name, held in firsts.items():
        if not any(map(len, held)):
            continue
        first = _keep_first(pl.concat(held))
        if file.is_numbered:
            parts = [np.arange(frame.rows) if frame.index is None else frame.index]
        else:
            parts = [frame.columns[position] for position in columns[name].positions]
        ids, *more = (pl.Series("id", one).gather(first["row"]) for one in parts)
        for one in more:
            ids = ids.cast(pl.String) + SHOWN_JOINT + one.cast(pl.String)
        yield pl.DataFrame([first["pseudonym"], ids.alias("id")])


def _keep_first(rows: pl.DataFrame) -> pl.DataFrame:
    people = rows["pseudonym"]
    return rows if people.n_unique() == len(people) else rows.filter(people.is_first_distinct())
