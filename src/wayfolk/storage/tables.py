"""References to the pseudonymised inputs of a run, whole or in shards of people."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from wayfolk.cores import available_cores
from wayfolk.frames import explode_lists
from wayfolk.schemas import FLAGS
from wayfolk.storage.artifacts import Artifact, Folder
from wayfolk.storage.masking import column_key
from wayfolk.storage.meanings import ColumnType, Meaning
from wayfolk.storage.tally import Tally
from wayfolk.storage.workspace import is_in_memory

SHARD_ROWS = 3_000_000
SMALL_ROWS = 200_000  # fewer rows are not worth a second task
PREFIXES = 65_536  # a shard is a range of a pseudonym's first two bytes

ROW_GROUP = 65_536  # small enough that a shard reads little of its neighbours

RARE = "a rare value"  # what stands for all text that too few people share


class HeldBatch(NamedTuple):
    rows: pl.DataFrame
    fingerprints: np.ndarray | None
    lines: np.ndarray


class StoredFile(Artifact):
    """One input file's pseudonymised rows, in batches."""

    tally: Tally
    variants: pl.LazyFrame | None = None  # of each `person` whose id could be another's too
    people: np.ndarray = np.empty((2, 0), np.int64)  # each pseudonym's first 60 bits, and its rows
    rejected: np.ndarray | None = None  # the lines, in the order of the tally's rules
    batches: list[HeldBatch] | None = None  # in place of files, where it is in memory

    @cached_property
    def row_files(self) -> list[Path]:
        return sorted(self.folder.glob("rows-*.parquet"))

    def list_rejected(self) -> dict[str, np.ndarray]:
        """The lines that each rule struck."""
        counts, lines = self.tally.rejected, self.rejected
        ends = np.cumsum(list(counts.values()))[:-1]
        return {} if lines is None else dict(zip(counts, np.split(lines, ends), strict=True))

    def scan_batches(self) -> list[pl.LazyFrame]:
        if self.is_on_disk:
            return [pl.scan_parquet(file, glob=False) for file in self.row_files]
        return [batch.rows.lazy() for batch in self.batches or ()]

    def list_fingerprints(self) -> list[Callable[[], np.ndarray]]:
        """For each batch that has them, what reads them."""
        if self.is_on_disk:
            return [partial(np.load, file, "r") for file in sorted(self.folder.glob("rows-*.npy"))]
        held = (batch.fingerprints for batch in self.batches or ())
        return [one.view for one in held if one is not None]


def write_rows(
    folder: Folder,
    batch: int,
    rows: pl.DataFrame,
    fingerprints: np.ndarray | None,
    lines: np.ndarray | None = None,
) -> None:
    """Write one batch of a `StoredFile`. Its `lines` are kept only in memory."""
    if isinstance(folder, dict):
        lines = np.empty(0, np.int64) if lines is None else lines
        folder.setdefault("batches", []).append(HeldBatch(rows, fingerprints, lines))
        return
    path = folder / f"rows-{batch:05}.parquet"
    rows.write_parquet(path, compression="lz4", row_group_size=ROW_GROUP)
    if fingerprints is not None:
        np.save(path.with_suffix(".npy"), fingerprints)


class Spellings(Artifact):
    """The `text` of each `input` and `column`'s `stored` values that may be spelt out."""

    spellings: pl.DataFrame = pl.DataFrame(
        schema=dict.fromkeys(["input", "column", "stored", "text"], pl.String)
    )


@dataclass(frozen=True)
class Table:
    """One input: a stored part for each of its files."""

    name: str
    parts: tuple[StoredFile, ...]
    others: dict[str, ColumnType]  # the columns that the schema does not name
    flags: tuple[str, ...] = ()  # those of the numbers that are stored as words for yes and no
    is_numbered: bool = False  # whether person_id is only the row's number
    keeps_hashes: bool = False  # whether rare text stays a hash, so that it can be counted
    spellings: Spellings | None = None
    shard: tuple[int, int] = (0, PREFIXES)
    rows: int = field(default=0, compare=False)  # in all shards
    files: tuple[Path, ...] = field(default=(), compare=False)
    source: str = field(default="", compare=False)  # the files' name, for messages

    @cached_property
    def columns(self) -> list[str]:
        return self._scan_stored("person_id").collect_schema().names()

    def scan(self, by: str = "person_id", as_written: bool = False) -> pl.LazyFrame:
        """The rows whose `by` lies in this shard, in no order that can be relied on.

        Further columns come as numbers, dates or lower-case text, which is `RARE` unless spelt
        out. `as_written`, they keep their letter case, and rare text is empty.
        """
        return self.decode(self._scan_stored(by), as_written)

    def decode(self, rows: pl.LazyFrame, as_written: bool = False) -> pl.LazyFrame:
        """Stored rows of this input as `scan` gives them."""
        if holder := self.spellings:
            key = self.name, *self.others.items(), self.keeps_hashes, as_written
            rows = rows.with_columns(
                holder.recall(key, lambda: self._spell_out(holder, as_written))
            )
        if as_written:
            return rows
        flags = pl.selectors.by_name(self.flags).str.to_lowercase()
        rows = rows.with_columns(flags.replace_strict(FLAGS, default=None))
        numbers = pl.selectors.by_name(self.list_others("number")) - pl.selectors.float()
        return rows.with_columns(
            read_numbers(numbers),
            pl.selectors.by_name(self.list_others("date")).str.to_date("%F", strict=False),
        )

    def read(self, by: str = "person_id") -> pl.DataFrame:
        return self.scan(by).collect()

    def by_file(self) -> list["Table"]:
        """A table for each file, so that work on one day can be stored and reused."""
        return [
            replace(self, parts=(part,), files=(file,), rows=part.tally.rows)
            for part, file in zip(self.parts, self.files, strict=True)
        ]

    def list_others(self, wanted: ColumnType) -> list[str]:
        return [name for name, kind in self.others.items() if kind == wanted]

    def _spell_out(self, holder: Spellings, as_written: bool) -> list[pl.Expr]:
        """A log's category that is not spelt out stays a hash, so that it can still be counted."""
        known = holder.spellings.filter(pl.col("input") == self.name)
        categories = ["category"] if "category" in known["column"] and not self.others else []
        spelt = []
        for name in self.list_others("text") + categories:
            column, (stored, text) = (
                pl.col(name),
                known.filter(column=name).select("stored", "text"),
            )
            if name not in self.others:
                spelt.append(column.replace(stored, text))
            elif self.keeps_hashes:
                spelt.append(column.replace(stored, text.str.to_lowercase()))
            elif as_written:
                spelt.append(column.replace_strict(stored, text, default=None))
            else:
                lower = column.replace_strict(stored, text.str.to_lowercase(), default=RARE)
                spelt.append(pl.when(column.is_not_null()).then(lower))
        return spelt

    def _scan_stored(self, by: str) -> pl.LazyFrame:
        # A scan of many files costs far less than many scans.
        alike: dict[tuple, list[Path]] = defaultdict(list)
        for files in (part.row_files for part in self.parts if part.is_on_disk):
            alike[_read_columns(files[0])] += files
        scans = [pl.scan_parquet(files, glob=False) for files in alike.values()]
        scans += [pl.concat(part.scan_batches()) for part in self.parts if not part.is_on_disk]
        return pl.concat([self._select_shard(rows, by) for rows in scans], how="diagonal")

    def _select_shard(self, rows: pl.LazyFrame, by: str) -> pl.LazyFrame:
        stored = rows.collect_schema()
        others = {
            key: name for name in self.others if (key := f"other:{column_key(name)}") in stored
        }
        rows = rows.filter(in_shard(pl.col(by), self.shard)) if self.shard != _WHOLE else rows
        ours = [name for name in stored if not name.startswith("other:")]
        return explode_lists(rows).select(pl.selectors.by_name(*ours, *others)).rename(others)


_WHOLE = (0, PREFIXES)


@lru_cache(100_000)
def _read_columns(file: Path) -> tuple:
    """A stored folder is named after what is in it, so they never change."""
    return tuple(pl.read_parquet_schema(file).items())


def read_numbers(stored: pl.Expr) -> pl.Expr:
    """A further column's numbers, from the text in which a file keeps them."""
    numbers = stored.cast(pl.Float64, strict=False)
    return pl.when(numbers.is_finite()).then(numbers)


def spell_content(parts: Iterable[Tally]) -> str:
    """A hash of the rows that depends neither on their order nor on how they are cut into files."""
    return f"{sum(tally.content for tally in parts) % 2**64:016x}"


def number_pseudonyms(pseudonyms: pl.Expr) -> pl.Expr:
    """Their first 60 bits, which are enough to count people by."""
    return pseudonyms.str.head(15).str.to_integer(base=16)


def in_shard(pseudonym: pl.Expr, shard: tuple[int, int]) -> pl.Expr:
    """Whether a pseudonym lies in the shard. On rows sorted by it, Parquet skips the rest."""
    low, high = shard
    below = pseudonym < f"{high:04x}" if high < PREFIXES else pseudonym.is_not_null()
    return (pseudonym >= f"{low:04x}") & below if low else below


def plan_shards(rows: int, shard_rows: int = SHARD_ROWS) -> list[tuple[int, int]]:
    """Ranges of people with about `shard_rows` rows each, in a number that keeps all cores busy."""
    # In memory each shard is a copy, which costs more than the cores gain.
    cores = 1 if is_in_memory() else available_cores()
    count = (
        1 if rows < min(SMALL_ROWS, shard_rows) else cores * math.ceil(rows / shard_rows / cores)
    )
    count = min(count, PREFIXES)
    return [(k * PREFIXES // count, (k + 1) * PREFIXES // count) for k in range(count)]


@dataclass(frozen=True)
class Tables:
    """The inputs of a run, by name."""

    tables: dict[str, Table]
    quality: dict[str, Any] = field(default_factory=dict, compare=False)
    alerts: list[str] = field(default_factory=list, compare=False)
    meanings: dict[str, Meaning] = field(default_factory=dict, compare=False)
    # By input and file name: the stored files that have rejected rows.
    rejecting: list[tuple[str, str, StoredFile]] = field(default_factory=list, compare=False)
    people: int = field(default=0, compare=False)  # in all the inputs

    def __getitem__(self, name: str) -> Table:
        return self.tables[name]

    def __contains__(self, name: str) -> bool:
        return name in self.tables

    def get(self, name: str) -> Table | None:
        return self.tables.get(name)

    def only(self, *names: str) -> "Tables":
        """Those of the named inputs that were given, so that a task depends on no others."""
        return Tables({name: self[name] for name in names if name in self})

    def shards(self, *names: str, shard_rows: int = SHARD_ROWS) -> list["Tables"]:
        """Cut the named inputs into shards of the same people. The others stay whole in each."""
        cut = self.only(*names).tables
        return [
            Tables(self.tables | {name: replace(table, shard=shard) for name, table in cut.items()})
            for shard in plan_shards(sum(table.rows for table in cut.values()), shard_rows)
        ]
