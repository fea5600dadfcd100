"""Turning a file's batches into valid, pseudonymised rows, and counting what was wrong."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np
import polars as pl
import pyarrow as pa

from wayfolk.errors import InputError
from wayfolk.frames import fingerprint_rows
from wayfolk.models.parallel import streamed
from wayfolk.schemas import fold_header
from wayfolk.storage.tally import Tally
from wayfolk.tasks.desensitize import text
from wayfolk.tasks.desensitize.cells import ID_KINDS, VALUE, Cells, Rules, read_cells
from wayfolk.tasks.desensitize.exclusions import Exclusions
from wayfolk.tasks.desensitize.ids import Ids
from wayfolk.tasks.ingest import times
from wayfolk.tasks.ingest.distinct import blank_missing, find_distinct
from wayfolk.tasks.ingest.plan import Plan, Request
from wayfolk.tasks.ingest.reader import Batch, read_batches

WRITTEN, PLAIN = ":written", ":plain"  # the endings of the columns that `with_raw_text` adds
_FLOAT32_WHOLE = 2**24  # from here on, a 32-bit float cannot hold every whole number


@dataclass
class _Field:
    """One output column: what each distinct value became, and each row's index in them."""

    results: pl.DataFrame
    codes: np.ndarray

    def rows_where(self, condition: pl.Expr) -> np.ndarray | None:
        holds = self.results.select(condition.fill_null(False)).to_series().to_numpy()
        return holds[self.codes] if holds.any() else None


@dataclass
class RowReader:
    """Streams one file. `check`, `desensitize` and `--reveal` all read through it."""

    request: Request
    plan: Plan
    rules: Rules
    excluded: Exclusions = field(default_factory=Exclusions)
    with_raw_text: bool = False  # for use in memory alone
    tally: Tally = field(default_factory=Tally)
    variants: list[pl.DataFrame] = field(default_factory=list)  # as `Ids.variants`, by `person`

    def __iter__(self) -> Iterator[pl.DataFrame]:
        """Batches of clean rows, each sorted by the first byte of the person's pseudonym."""
        for rows, tally in streamed(self._clean_apart, self._batches()):
            before = self.tally.rows
            self.tally.add(tally)
            if rows is not None:
                if self.plan.numbers_rows(self.request):
                    numbers = (pl.int_range(pl.len()) + before + 1).cast(pl.String)
                    rows = rows.select(numbers.alias("person_id"), pl.all())
                content = self.tally.content + int(fingerprint_rows(rows).to_numpy().sum())
                self.tally.content = content % 2**64
                yield rows

    def read_ids(self) -> Iterator[Ids]:
        """The ids of the people whom the rows are about, a batch and a column at a time."""
        people = [ours for ours in self.request.schema.people_columns if ours in self.plan.columns]
        for batch in self._batches() if people else ():
            for ours in people:
                yield self._find_cells(ours, batch)[0].ids

    def _batches(self) -> Iterator[Batch]:
        if self.plan.positions:
            with self.request.masking():
                yield from read_batches(self.request, self.plan.layout, self.plan.positions)

    def _find_cells(self, ours: str, batch: Batch) -> tuple[Cells, np.ndarray]:
        """The distinct cells of one of our columns, and each row's index in them."""
        column, positions = self.request.schema.columns[ours], self.plan.columns[ours]
        where = f"{self.request.file_name}: '{ours}'"
        if column.kind in ID_KINDS:
            _refuse_short_floats([batch.columns[position] for position in positions], where)
        distinct = find_distinct([batch.columns[position] for position in positions])
        is_name = column.kind in ("name", "surname")
        parts = [
            blank_missing(part, is_name or position in self.plan.keeps_na)
            for part, position in zip(distinct.values, positions, strict=True)
        ]
        time_format = self.plan.time_formats.get(ours, "iso")
        cells = Cells(parts, column, self.rules, where, self.plan.decimal, time_format)
        return cells, distinct.codes

    def _clean_apart(self, batch: Batch) -> tuple[pl.DataFrame | None, Tally]:
        """Each batch has a tally of its own, so that several can be cleaned at once."""
        apart = replace(self, tally=Tally())
        apart.tally.reject(self.plan.layout.ragged_rule, batch.ragged_lines)
        return apart._clean(batch) if len(batch.lines) else None, apart.tally

    def _clean(self, batch: Batch) -> pl.DataFrame:
        fields = {}
        for ours in self.plan.columns:
            cells, codes = self._find_cells(ours, batch)
            fields[ours] = _Field(self._read_ours(ours, cells), codes)
        for header in sorted(self.plan.others, key=fold_header):
            distinct = find_distinct([batch.columns[self.plan.others[header]]])
            results = self._read_other(header, distinct.values[0])
            fields[f"other:{fold_header(header)}"] = _Field(results, distinct.codes)
        kept = self._keep_rows(fields, batch.lines)
        people = [fields[ours] for ours in self.request.schema.people_columns if ours in fields]
        if people:
            first_byte = people[0].results["value"].str.head(2).str.to_integer(base=16)
            by_byte = first_byte.fill_null(0).cast(pl.UInt8).to_numpy()[people[0].codes[kept]]
            kept = kept[np.argsort(by_byte, kind="stable")]
        rows = pl.concat(
            [
                self._gather(name, one, kept)
                for name, one in fields.items()
                if self._is_stored(name)
            ],
            how="horizontal",
        )
        self.tally.rows += len(kept)
        lists = [name for name, dtype in rows.schema.items() if dtype == pl.List]
        return rows.explode(lists, empty_as_null=True, keep_nulls=True) if lists else rows

    def _is_stored(self, name: str) -> bool:
        column = self.request.schema.columns.get(name)
        return column is None or column.stored_as not in self.plan.columns

    def _read_ours(self, ours: str, cells: Cells) -> pl.DataFrame:
        column, parts, results = cells.column, cells.parts, read_cells(cells)
        is_missing = pl.any_horizontal(
            [part.is_null().alias(str(k)) for k, part in enumerate(parts)]
        )
        is_missing |= pl.col("is_absent") if "is_absent" in results else False
        fault = pl.coalesce(
            pl.col("fault") if "fault" in results else pl.lit(None, pl.String),
            pl.when(VALUE.is_null() & ~is_missing).then(pl.lit("is unreadable")),
            pl.when(is_missing & (not column.nullable)).then(pl.lit("is missing")),
        )
        results = results.with_columns(
            fault=ours + " " + fault,
            note=ours + " " + (pl.col("note") if "note" in results else pl.lit(None, pl.String)),
            is_blank=self._is_blank(parts[0], self.plan.columns[ours][0]),
        )
        if column.lenient:
            results = results.with_columns(
                value=pl.when(pl.col("fault").is_null()).then(VALUE),
                note=pl.col("fault") + ", and was left empty",
                fault=pl.lit(None, pl.String),
            )
        if column.kind == "peer":
            rows = self.excluded.find_opted_out(cells.ids).filter("is_sure")["row"]
            is_out = self.excluded.is_erased(cells.ids).scatter(rows.unique().sort(), True)
            return results.with_columns(value=pl.when(~is_out).then(VALUE))
        if column.kind in ("person", "listed"):
            return results.with_columns(is_excluded=self._find_excluded(cells))
        return results

    def _find_excluded(self, cells: Cells) -> pl.Series:
        """Who opted out or was erased. The tally notes how the list matched, and doubtful ids."""
        matches = self.excluded.find_opted_out(cells.ids)
        exact = matches.filter("is_exact")
        is_out = self.excluded.is_erased(cells.ids).scatter(exact["row"].unique().sort(), True)
        self.tally.listed_found.update(exact["listed"])
        self.tally.listed_alike.update(matches.filter(~is_out.gather(matches["row"]))["listed"])
        variants = cells.ids.variants() if cells.column.kind == "person" else pl.DataFrame()
        if any(column.count() for column in variants):
            person = cells.ids.pseudonyms.str.head(15).str.to_integer(base=16)
            is_in_doubt = pl.any_horizontal(pl.exclude("person").is_not_null())
            self.variants.append(variants.with_columns(person=person).filter(is_in_doubt, ~is_out))
        return is_out

    def _read_other(self, header: str, values: pl.Series) -> pl.DataFrame:
        position = self.plan.others[header]
        written = blank_missing(values, position in self.plan.keeps_na)
        plain, is_amount = text.tidy_cells(
            written, self.plan.decimal, position in self.plan.numeric
        )
        stored, note = self._blur(plain, position), pl.lit(None, pl.String)
        if header in self.plan.dates:
            days = times.parse_times(written, self.plan.dates[header])["wall"].dt.date()
            stored = days.cast(pl.String)
        elif position in self.plan.codes:
            stored = text.hash_text(plain)
        elif is_amount.sum() < plain.count() and self.request.schema.others == "compared":
            stored = stored.zip_with(is_amount, text.hash_names(plain))
        elif is_amount.sum() < plain.count():
            plain = plain.zip_with(is_amount, text.empty_identifiers(plain))
            stored = stored.zip_with(is_amount, text.hash_text(plain))
            note = pl.when(plain.is_null() & written.is_not_null()).then(
                pl.lit(f"{header} holds what looks like an identifier, and was left empty")
            )
        return pl.DataFrame({"value": stored, "plain": plain, "written": written}).with_columns(
            fault=pl.lit(None, pl.String), note=note, is_blank=self._is_blank(written, position)
        )

    def _blur(self, numbers: pl.Series, position: int) -> pl.Series:
        if self.plan.rounds_numbers:
            return text.blur_numbers(numbers, text.SIGNIFICANT_DIGITS)
        if position in self.plan.identifying:  # as coarse as it can be without changing a score
            return numbers.cast(pl.Float64, strict=False).cast(pl.Float32).cast(pl.String)
        return numbers

    def _is_blank(self, texts: pl.Series, position: int) -> pl.Series:
        """Empty cells, and those of a header that comes again where files were joined."""
        header = self.plan.layout.header[position] if self.plan.layout.header else ""
        return (texts == header).fill_null(True)

    def _keep_rows(self, fields: dict[str, _Field], lines: np.ndarray) -> np.ndarray:
        blanks = [one.rows_where(pl.col("is_blank")) for one in fields.values()]
        is_kept = np.ones(len(lines), bool)
        if all(blank is not None for blank in blanks):
            is_kept = ~np.all(np.array(blanks), axis=0)
        for ours in fields.keys() & set(self.request.schema.people_columns):
            opted_out = fields[ours].rows_where(pl.col("is_excluded"))
            if opted_out is not None:
                self.tally.opted_out += int((opted_out & is_kept).sum())
                is_kept &= ~opted_out
        for one in fields.values():
            for rule in one.results["fault"].drop_nulls().unique(maintain_order=True):
                is_faulty = one.rows_where(pl.col("fault") == rule) & is_kept
                self.tally.reject(rule, lines[is_faulty])
                is_kept &= ~is_faulty
        return np.flatnonzero(is_kept)

    def _gather(self, name: str, one: _Field, kept: np.ndarray) -> pl.DataFrame:
        codes = one.codes[kept]
        if one.results["note"].count() or name.startswith("other:"):
            counted = one.results.with_columns(rows=np.bincount(codes, minlength=len(one.results)))
            self._count_cells(name, counted.filter(pl.col("rows") > 0))
        column = self.request.schema.columns.get(name)
        name = (column and column.stored_as) or name
        derived = {key: name + key for key in one.results.columns if key.startswith("_")}
        if self.with_raw_text:
            raw = {"plain": name + PLAIN, "written": name + WRITTEN}
            derived |= {key: raw[key] for key in raw if key in one.results}
        return one.results.select("value", *derived).rename({"value": name, **derived})[codes]

    def _count_cells(self, name: str, counted: pl.DataFrame) -> None:
        notes = counted.drop_nulls("note").group_by("note").agg(pl.sum("rows"))
        self.tally.notes.update(dict(notes.iter_rows()))
        if name.startswith("other:"):
            is_number = VALUE.cast(pl.Float64, strict=False).is_not_null()
            counts = counted.drop_nulls("value").select(
                numbers=pl.col("rows").filter(is_number).sum(),
                texts=pl.col("rows").filter(~is_number).sum(),
                distinct_numbers=is_number.sum(),
                distinct_texts=VALUE.filter(~is_number).str.to_lowercase().n_unique(),
            )
            self.tally.others[name.removeprefix("other:")] = Counter(counts.row(0, named=True))


def _refuse_short_floats(columns: list[pa.ChunkedArray], where: str) -> None:
    for column in columns:
        if pa.types.is_float32(column.type) and (pl.Series(column).abs() >= _FLOAT32_WHOLE).any():
            raise InputError(
                f"{where} has long ids as 32-bit floats, which have lost their last digits. "
                "Export the column again as text."
            )
