"""Turning files' batches into valid, pseudonymised rows, and counting what became of every line."""

import zlib
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from itertools import groupby

import numpy as np
import polars as pl
import pyarrow as pa

from wayfolk.errors import InputError
from wayfolk.frames import explode_lists, fingerprint_rows, mix_hashes
from wayfolk.models.parallel import streamed
from wayfolk.storage.tables import read_numbers
from wayfolk.storage.tally import Tally
from wayfolk.tasks.desensitize.cells import VALUE, Rules
from wayfolk.tasks.desensitize.exclusions import Exclusions
from wayfolk.tasks.desensitize.fields import Field, FieldReader
from wayfolk.tasks.desensitize.ids import Ids
from wayfolk.tasks.desensitize.pseudonyms import check_digits
from wayfolk.tasks.desensitize.repeats import mark_repeats
from wayfolk.tasks.ingest.distinct import find_distinct
from wayfolk.tasks.ingest.lots import Joined
from wayfolk.tasks.ingest.plan import Planned
from wayfolk.tasks.ingest.reader import Batch
from wayfolk.tasks.ingest.streaming import find_unwanted, group_alike, stream_files

WRITTEN, PLAIN = ":written", ":plain"  # the endings of the columns that `with_raw_text` adds
_RAW = {"plain": PLAIN, "written": WRITTEN}
UNWANTED = "left out by `where`"


@dataclass
class Piece:
    """One batch of one file, cleaned."""

    file: Planned
    tally: Tally
    rejected: dict[str, np.ndarray]  # the lines that each rule struck
    rows: pl.DataFrame = field(default_factory=pl.DataFrame)  # by the person's first byte
    lines: np.ndarray = field(default_factory=lambda: np.empty(0, np.int64))  # of the rows
    fingerprints: np.ndarray | None = None  # of each row: as stored, and of the whole line
    people: list[np.ndarray] = field(default_factory=list)  # each one's number, and their rows
    variants: list[pl.DataFrame] = field(default_factory=list)


@dataclass
class RowReader:
    """Streams files of one input. `desensitize`, `forget` and `--reveal` all read through it."""

    files: list[Planned]
    rules: Rules
    excluded: Exclusions = field(default_factory=Exclusions)
    with_raw_text: bool = False  # for use in memory alone
    parses_numbers: bool = False  # further columns' numbers, which a file keeps as text

    def __iter__(self) -> Iterator[pl.DataFrame]:
        """Batches of clean rows."""
        return (explode_lists(piece.rows) for piece in self.read_pieces())

    def read_pieces(self) -> Iterator[Piece]:
        """The pieces, in the order of the files. An empty file has none."""
        for alike in group_alike(self.files):
            numbered = 0
            batches = stream_files(alike, alike[0].plan.positions)
            for pieces in streamed(partial(self._clean, alike), batches):
                for piece in pieces:
                    if piece.file.is_numbered:
                        numbers = (pl.int_range(pl.len()) + numbered + 1).cast(pl.String)
                        piece.rows = piece.rows.select(numbers.alias("person_id"), pl.all())
                        numbered += len(piece.rows)
                    yield piece

    def read_files(self) -> Iterator[Iterator[Piece]]:
        """Each file's pieces. Those that are left unread are passed over."""
        groups = groupby(self.read_pieces(), lambda piece: id(piece.file))
        whose, pieces = next(groups, (None, iter(())))
        for file in self.files:
            yield pieces if whose == id(file) else iter(())
            if whose == id(file):
                whose, pieces = next(groups, (None, iter(())))

    def read_ids(self) -> Iterator[Ids]:
        """The ids of the people whom the rows are about, a batch and a column at a time."""
        for reader, joined, name in self._read_columns(self.files[0].request.schema.people_columns):
            yield reader.find_cells(name, joined)[0].ids

    def read_texts(self) -> Iterator[pl.DataFrame]:
        """For each batch and `column` of text, its distinct `stored` values and their `text`."""
        names = list(dict.fromkeys(name for file in self.files for name in file.plan.columns))
        for reader, joined, name in self._read_columns(names):
            results = reader.read(name, joined).results
            yield explode_lists(results.select(column=pl.lit(name), stored="value", text="plain"))

    def _read_columns(self, names: list[str]) -> Iterator[tuple[FieldReader, Joined, str]]:
        for alike in group_alike(self.files):
            plan, reader = (
                alike[0].plan.only(names),
                FieldReader(alike[0], self.rules, self.excluded),
            )
            for joined in stream_files(alike, plan.positions) if plan.columns else ():
                yield from ((reader, joined, name) for name in plan.columns)

    def read_nothing(self) -> pl.DataFrame:
        """The columns that the first file's rows would have."""
        empty = dict.fromkeys(self.files[0].plan.positions, pa.chunked_array([], pa.string()))
        return self._clean(self.files, Joined([0], [Batch(empty, np.empty(0, np.int64))]))[0].rows

    def _clean(self, files: list[Planned], joined: Joined) -> list[Piece]:
        reader = FieldReader(files[joined.files[0]], self.rules, self.excluded)
        try:
            fields = reader.read_all(joined)
        except InputError:
            for file, batch in (
                zip(joined.files, joined.batches, strict=True) if joined.files[1:] else ()
            ):
                self._clean(files, Joined([file], [batch]))  # so that the right file is named
            raise
        return _Cleaning([files[k] for k in joined.files], joined, fields, self).run()


class _Cleaning:
    """Takes the rows of joined batches through their fates, and deals the rest back to each."""

    def __init__(
        self, files: list[Planned], joined: Joined, fields: dict[str, Field], reader: RowReader
    ) -> None:
        self.file, self.joined, self.fields = files[0], joined, fields
        self.reader, self.schema = reader, self.file.request.schema
        self.people = [fields[ours] for ours in self.schema.people_columns if ours in fields]
        self.is_kept = np.ones(len(joined.lines), bool)
        self.pieces = [
            Piece(
                file,
                Tally(title_lines=batch.blank_lines),
                {file.plan.layout.ragged_rule: np.array(batch.ragged_lines)},
            )
            for file, batch in zip(files, joined.batches, strict=True)
        ]

    def run(self) -> list[Piece]:
        self._leave_out_rows()
        for name, one in self.fields.items():
            self._count_cells(name, one)
        stored = [name for name in self.fields if self._is_stored(name)]
        sharing: dict[int, list[str]] = {}
        for name in stored:
            sharing.setdefault(id(self.fields[name].results), []).append(name)
        groups = list(sharing.values())  # of the columns that were read together
        fingerprints = self._fingerprint(groups)
        kept = self._order_kept(fingerprints[1])
        rows = self._gather(stored, groups, np.concatenate(kept))
        start = 0
        for piece, own in zip(self.pieces, kept, strict=True):
            piece.rows, start = rows.slice(start, len(own)), start + len(own)
            piece.lines = self.joined.lines[own]
            taken = fingerprints.take(own, axis=1)
            piece.fingerprints = None if self.file.is_numbered else taken
            piece.rejected = {rule: lines for rule, lines in piece.rejected.items() if len(lines)}
            piece.tally.rejected = Counter({rule: len(one) for rule, one in piece.rejected.items()})
            piece.tally.rows, piece.tally.content = len(own), int(taken[0].sum())
        self._note_times(kept)
        for one in self.people:
            self._note_people(one, kept)
        return self.pieces

    def _take_out(self, rows: np.ndarray | None) -> Iterator[tuple[Piece, np.ndarray]]:
        """Leave out those of the rows that are still kept, and give each piece's lines."""
        if rows is not None and (taken := rows & self.is_kept).any():
            self.is_kept &= ~taken
            for piece, batch, own in zip(
                self.pieces, self.joined.batches, self.joined.split(taken), strict=True
            ):
                if own.any():
                    yield piece, batch.lines[own]

    def _take_out_by(self, result: str) -> Iterator[tuple[Piece, str, np.ndarray]]:
        for one in self.fields.values():
            labels, places = one.label_rows(result) or ([], one.codes)
            for place, label in enumerate(labels, 1):
                for piece, lines in self._take_out(places == place):
                    yield piece, label, lines

    def _leave_out_rows(self) -> None:
        layout, plan = self.file.plan.layout, self.file.plan
        written = [
            name for name in self.fields if plan.columns[name].positions[0] < layout.own_width
        ]
        is_blank = np.full(len(self.is_kept), bool(written))
        for name in written:
            is_blank &= self.fields[name].find_blank()
            if not is_blank.any():
                break
        for piece, lines in self._take_out(is_blank):
            piece.tally.title_lines += len(lines)
        for piece, lines in self._take_out(
            find_unwanted(self.joined, plan) if plan.where else None
        ):
            piece.tally.filtered[UNWANTED] = len(lines)
        for one in self.people:
            for piece, lines in self._take_out(one.rows_where("is_excluded")):
                piece.tally.opted_out += len(lines)
        for name, one in self.fields.items():
            self._count_marks(name, one)
        for piece, why, lines in self._take_out_by("filter"):
            piece.tally.filtered[why] = len(lines)
        for piece, rule, lines in self._take_out_by("fault"):
            piece.rejected[rule] = lines

    def _count(self, one: Field, result: str) -> Iterator[tuple[Tally, Counter[str]]]:
        """For each piece, its kept rows by the text of a result."""
        if found := one.label_rows(result):
            labels, places = found
            for piece, own in zip(
                self.pieces, self.joined.split(places * self.is_kept), strict=True
            ):
                counts = np.bincount(own, minlength=len(labels) + 1)[1:].tolist()
                yield (
                    piece.tally,
                    Counter({one: n for one, n in zip(labels, counts, strict=True) if n}),
                )

    def _count_marks(self, name: str, one: Field) -> None:
        for tally, counts in self._count(one, "mark"):
            tally.marks[name] = counts

    def _count_cells(self, name: str, one: Field) -> None:
        for tally, counts in self._count(one, "note"):
            subject = f"{one.header} " if self.file.plan.columns[name].role else ""
            tally.notes.update({subject + note: count for note, count in counts.items()})

    def _name_stored(self, name: str) -> str:
        column = self.schema.columns.get(name)
        return (column and column.stored_as) or name

    def _is_stored(self, name: str) -> bool:
        return (stored := self._name_stored(name)) == name or stored not in self.fields

    def _gather(self, stored: list[str], groups: list[list[str]], rows: np.ndarray) -> pl.DataFrame:
        """These rows' results, under their names in the table."""
        columns: dict[str, list[pl.Series]] = {name: [] for name in stored}
        for names in groups:
            first = self.fields[names[0]]
            raw = [key for key in _RAW if self.reader.with_raw_text and key in first.results]
            codes = np.concatenate([self.fields[name].codes[rows] for name in names])
            results = first.results[_list_stored(first) + raw]
            if self.reader.parses_numbers and self.file.plan.columns[names[0]].role == "number":
                results = results.select(read_numbers(VALUE))
            for taken in results[codes]:
                key = taken.name
                for k, name in enumerate(names):
                    own = self._name_stored(name) + ("" if key == "value" else key)
                    column = taken.slice(k * len(rows), len(rows))
                    columns[name].append(column.alias(name + _RAW[key] if key in _RAW else own))
        return pl.DataFrame([column for own in columns.values() for column in own])

    def _fingerprint(self, groups: list[list[str]]) -> np.ndarray:
        """Two hashes of each row: as it is stored, and with all else that its line holds."""
        by_result: dict[str, np.ndarray] = {}
        for alike in groups:
            first = self.fields[alike[0]]
            found = fingerprint_rows(first.results[_list_stored(first)]).to_numpy()
            by_result |= dict.fromkeys(alike, found)
        names = sorted(by_result)  # files may have other columns, or the same in another order
        hashes = np.full(len(self.is_kept), zlib.crc32(repr(names).encode()), np.uint64)
        for name in names:
            hashes = mix_hashes(hashes, by_result[name][self.fields[name].codes])
        whole = hashes
        for position in self.file.plan.telling:
            distinct = find_distinct([self.joined.columns[position]])
            digits = check_digits(distinct.values[0].fill_null("")).cast(pl.UInt64).to_numpy()
            whole = mix_hashes(whole, digits[distinct.codes])
        return np.stack([hashes, whole])

    def _order_kept(self, fingerprints: np.ndarray) -> list[np.ndarray]:
        """Each piece's rows that are no repeats within it, by the first byte of the pseudonym."""
        if self.people:
            first_bytes = (self.people[0].results["person"].fill_null(0).to_numpy() >> 52).astype(
                np.uint8
            )
        kept = []
        for piece, start, own in zip(
            self.pieces, self.joined.bounds, self.joined.split(self.is_kept), strict=False
        ):
            rows = start + np.flatnonzero(own)
            if not self.file.is_numbered:
                is_repeat = mark_repeats(fingerprints[rows])
                piece.tally.repeated, rows = int(is_repeat.sum()), rows[~is_repeat]
            if self.people:
                rows = rows[np.argsort(first_bytes[self.people[0].codes[rows]], kind="stable")]
            kept.append(rows)
        return kept

    def _note_times(self, kept: list[np.ndarray]) -> None:
        names = [name for name, column in self.schema.columns.items() if column.kind == "time"]
        if not names or not (one := self.fields.get(names[0])):
            return
        times = one.results["value"]
        moments = times.to_physical().cast(pl.Float64).to_numpy()
        hours = times.dt.hour().fill_null(0).to_numpy()
        for piece, rows in zip(self.pieces, kept, strict=True):
            counts = np.bincount(one.codes[rows], minlength=len(times))
            if len(dated := np.flatnonzero((counts > 0) & ~np.isnan(moments))):
                piece.tally.first_day = times[int(dated[moments[dated].argmin()])].date()
            if len(held := moments[counts > 0]) and not np.isnan(held).any():
                piece.tally.span_ms = int(held.min()), int(held.max())
                by_hour = np.bincount(hours, counts).astype(int).tolist()
                piece.tally.hours = +Counter(dict(enumerate(by_hour)))

    def _note_people(self, one: Field, kept: list[np.ndarray]) -> None:
        numbers = one.results["person"].fill_null(0).to_numpy()
        for piece, rows, codes in zip(self.pieces, kept, self.joined.split(one.codes), strict=True):
            counts = np.bincount(one.codes[rows], minlength=len(numbers))
            piece.people.append(np.stack([numbers[counts > 0], counts[counts > 0]]))
            if len(rows):
                line = self.joined.lines[rows[np.argmax(one.codes[rows] == counts.argmax())]]
                piece.tally.busiest = max(piece.tally.busiest, (int(counts.max()), int(line)))
            is_held = np.bincount(codes, minlength=len(numbers)) > 0
            if one.listed is not None and len(one.listed):
                listed = one.listed.filter(is_held[one.listed["row"].to_numpy()])
                piece.tally.listed_found.update(listed.filter("is_exact")["listed"])
                piece.tally.listed_alike.update(listed.filter(~pl.col("is_exact"))["listed"])
            if one.variants is not None:
                piece.variants.append(
                    one.variants.filter(is_held[one.variants["row"].to_numpy()]).drop("row")
                )


def _list_stored(one: Field) -> list[str]:
    return ["value", *(key for key in one.results.columns if key.startswith("_"))]
