"""The rows that decide an input's further columns: the first ones, however it is cut into files."""

from collections import Counter, defaultdict

import polars as pl

from wayfolk.models.parallel import in_threads
from wayfolk.tasks.ingest.distinct import find_distinct
from wayfolk.tasks.ingest.lots import Joined
from wayfolk.tasks.ingest.numbers import plain_numbers
from wayfolk.tasks.ingest.plan import Plan, Planned, Surveyed
from wayfolk.tasks.ingest.reader import BATCH_CELLS
from wayfolk.tasks.ingest.streaming import find_unwanted, group_alike, stream_files
from wayfolk.tasks.ingest.survey import name_other
from wayfolk.tasks.ingest.words import empty_where

DECIDING_ROWS = 200_000
ENOUGH_CELLS = 1000  # a sparse column is followed further, until it has this many
FURTHEST_ROWS = 2_000_000


def choose_deciding(files: list[Surveyed]) -> list[Surveyed]:
    """The files whose rows decide the further columns. Once there are enough, a new one is not."""
    chosen, rows, filled = [], 0, Counter[str]()
    for file in files:
        survey = file.survey
        # The unseen part of a long file may hold what its first rows lack.
        more = Counter(
            {name: survey.filled.get(name, 0) for name in map(name_other, survey.others)}
        )
        more.update(() if survey.is_whole else dict.fromkeys(more, ENOUGH_CELLS // 10))
        is_new = any(
            name not in filled or (more[name] and filled[name] < ENOUGH_CELLS) for name in more
        )
        if survey.others and (rows < DECIDING_ROWS or is_new):
            chosen.append(file)
            rows += survey.rows
            filled.update(more)
    return chosen


class Sample:
    """The further columns' cells, in memory, and the `ids` of the people whom they are about."""

    def __init__(self, files: list[Planned]) -> None:
        width = max((len(file.survey.others) for file in files), default=1)
        self.limit = min(DECIDING_ROWS, BATCH_CELLS // width)
        self.ids = pl.Series("value", [], pl.String)
        self._cells: dict[str, list[pl.LazyFrame]] = defaultdict(list)
        self._seen, self._filled = Counter[str](), Counter[str]()
        for alike in group_alike(files):
            plan, schema = alike[0].plan, alike[0].request.schema
            whose = [ours for ours in schema.people_columns if ours in plan.columns][:1]
            names = list(filter(self._wants, plan.columns))
            for joined in (
                stream_files(alike, plan.only(whose + names).positions, 1) if names else ()
            ):
                self._take(joined, plan, whose)
                if not any(map(self._wants, names)):
                    break

    def count_values(self) -> dict[str, pl.DataFrame]:
        """Each column's distinct `value`s, with their `rows` and `people`."""
        counts = (
            pl.concat(cells).group_by("value").agg(rows=pl.len(), people=pl.n_unique("person"))
            for cells in self._cells.values()
        )
        return dict(zip(self._cells, pl.collect_all(counts, engine="in-memory"), strict=True))

    def _wants(self, name: str) -> bool:
        is_sparse = self._filled[name] < ENOUGH_CELLS and self._seen[name] < FURTHEST_ROWS
        return name.startswith("other:") and (self._seen[name] < self.limit or is_sparse)

    def _take(self, joined: Joined, plan: Plan, whose: list[str]) -> None:
        rows = (~find_unwanted(joined, plan)).nonzero()[0]
        person = pl.Series(joined.lines[rows], dtype=pl.UInt64)  # without ids, each row is one
        for ours in whose:
            people = find_distinct([joined.columns[k] for k in plan.columns[ours].positions])
            keys = pl.DataFrame({str(k): part for k, part in enumerate(people.values)})
            person = keys.hash_rows().gather(people.codes[rows])
            self.ids = self.ids.append(people.values[0]).unique()

        def take(name: str) -> pl.DataFrame:
            reading = plan.columns[name]
            distinct = find_distinct([joined.columns[reading.positions[0]]])
            values = reading.rewrite.apply(distinct.values[0], reading.keeps_na)[0]
            is_header = distinct.values[0] == plan.layout.name_column(reading.positions[0])
            values = plain_numbers(empty_where(values, is_header), reading.decimal)
            codes = distinct.codes[rows]
            filled = values.is_not_null().to_numpy()[codes].nonzero()[0]
            early = filled.searchsorted(self.limit - self._seen[name])
            taken = filled[: max(early, ENOUGH_CELLS - self._filled[name])]
            cells = {"value": values.gather(codes[taken]), "person": person.gather(taken)}
            return pl.DataFrame(cells)

        names = list(filter(self._wants, plan.columns))
        for name, cells in zip(names, in_threads(take, names), strict=True):
            self._cells[name].append(cells.lazy())
            self._seen[name] += len(rows)
            self._filled[name] += len(cells)
