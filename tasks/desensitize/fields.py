"""A batch's columns, each as what its distinct values became."""

from dataclasses import dataclass, field

import numpy as np
import polars as pl
import pyarrow as pa

from wayfolk.errors import InputError
from wayfolk.schemas import ID_KINDS, PEOPLE
from wayfolk.storage.tables import number_pseudonyms
from wayfolk.tasks.desensitize.cells import VALUE, Cells, Rules, read_cells
from wayfolk.tasks.desensitize.exclusions import Exclusions
from wayfolk.tasks.desensitize.further import read_further
from wayfolk.tasks.ingest import marks
from wayfolk.tasks.ingest.distinct import FEW_ROWS, find_distinct, find_shared
from wayfolk.tasks.ingest.lots import Joined
from wayfolk.tasks.ingest.plan import Planned, Reading
from wayfolk.tasks.ingest.rewriting import Rewrite
from wayfolk.tasks.ingest.words import MISSING, blank_missing

_FLOAT32_WHOLE = 2**24  # from here on, a 32-bit float cannot hold every whole number
_AS_IT_IS = Rewrite()
_NO_TEXT = pl.lit(None, pl.String)


@dataclass
class Field:
    """One output column: `results` for each distinct value, and each row's index in them.

    The results are those of `read_cells`, and for people `is_excluded`. Further columns that were
    read together share them.
    """

    results: pl.DataFrame
    codes: np.ndarray
    # Of people, each with the `row` of its result:
    listed: pl.DataFrame | None = None  # as `Exclusions.find_opted_out` gives them
    variants: pl.DataFrame | None = None  # as `Ids.variants`, by `person`
    written: pl.Series | None = None  # each result's first cell
    header: str = ""
    labelled: dict[str, tuple[list[str], np.ndarray] | None] = field(default_factory=dict)

    def find_blank(self) -> np.ndarray:
        """The rows that hold nothing here. A header comes again where files were joined."""
        assert self.written is not None
        return self.written.is_in([*MISSING, self.header]).fill_null(True).to_numpy()[self.codes]

    def rows_where(self, name: str) -> np.ndarray | None:
        """The rows for which a result is true; None if there are none."""
        if name not in self.results or not self.results[name].any():
            return None
        return self.results[name].fill_null(False).to_numpy()[self.codes]

    def label_rows(self, name: str) -> tuple[list[str], np.ndarray] | None:
        """The texts of a result, and each row's place among them from 1; 0 where it has none."""
        if name not in self.labelled:
            self.labelled[name] = _number_labels(self.results.get_column(name, default=None))
        found = self.labelled[name]
        return found and (found[0], found[1][self.codes])


@dataclass
class FieldReader:
    """Reads batches of a file, or of files that are read in the same way."""

    file: Planned
    rules: Rules
    excluded: Exclusions

    def read_all(self, joined: Joined) -> dict[str, Field]:
        """Every column of the plan. Where rows are few, those of one kind are read together."""
        plan, fields = self.file.plan, {}
        alike: dict[tuple, list[str]] = {}
        for name, reading in plan.columns.items():
            header = plan.layout.name_column(reading.positions[0])
            if len(joined.lines) <= FEW_ROWS and _reads_as_others(reading, header):
                key = reading.role, reading.keeps_na, reading.decimal
                alike.setdefault(key, []).append(name)
            else:
                fields[name] = self.read(name, joined)
        for names in alike.values():
            fields |= self._read_further(names, joined)
        return {name: fields[name] for name in plan.columns}

    def read(self, name: str, joined: Joined) -> Field:
        reading = self.file.plan.columns[name]
        if reading.role:
            return self._read_further([name], joined)[name]
        cells, raw, codes = self.find_cells(name, joined)
        read = self._read_ours(cells, codes)
        read.written, read.header = raw, self.file.plan.layout.name_column(reading.positions[0])
        return read

    def _read_further(self, names: list[str], joined: Joined) -> dict[str, Field]:
        plan, schema = self.file.plan, self.file.request.schema
        reading, positions = plan.columns[names[0]], [plan.columns[n].positions[0] for n in names]
        headers = list(map(plan.layout.name_column, positions))
        raw, codes = find_shared([joined.columns[k] for k in positions])
        written, *matches = reading.rewrite.apply(raw, reading.keeps_na)
        for match in matches:
            written = (written + ", " + match).fill_null(written)
        results = read_further(headers[0], written, reading, schema, self.rules.conventions)
        shared: dict = {"written": raw, "labelled": {}}
        return {
            name: Field(results, own, header=header, **shared)
            for name, own, header in zip(names, codes, headers, strict=True)
        }

    def find_cells(self, ours: str, joined: Joined) -> tuple[Cells, pl.Series, np.ndarray]:
        """One of our columns' distinct cells, their first part's text, and each row's index."""
        plan, request = self.file.plan, self.file.request
        column, reading = request.schema.columns[ours], plan.columns[ours]
        columns = [joined.columns[position] for position in reading.positions]
        if column.kind in ID_KINDS:
            _refuse_short_floats(columns, f"{request.file_name}: '{ours}'")
        has_zones = column.kind == "time" and plan.zones is not None
        distinct = find_distinct(columns + ([joined.columns[plan.zones or 0]] if has_zones else []))
        matches = [
            reading.rewrite.apply(one, reading.keeps_na) for one in distinct.values[: len(columns)]
        ]
        most, nothing = max(map(len, matches)), matches[0][0].clear(len(matches[0][0]))
        parts = [part for found in matches for part in found + [nothing] * (most - len(found))]
        zones = blank_missing(distinct.values[-1]) if has_zones else None
        cells = Cells(parts, ours, column, reading, self.rules, request.file_name, zones)
        return cells, distinct.values[0], distinct.codes

    def _read_ours(self, cells: Cells, codes: np.ndarray) -> Field:
        results = _name_faults(cells, read_cells(cells))
        kind = cells.column.kind
        if kind == "peer":
            rows = self.excluded.find_opted_out(cells.ids).filter("is_sure")["row"]
            is_out = self.excluded.is_erased(cells.ids).scatter(rows.unique().sort(), True)
            results = results.with_columns(value=pl.when(~is_out).then(VALUE))
        if kind not in PEOPLE:
            return Field(results, codes)
        matches = self.excluded.find_opted_out(cells.ids)
        is_out, listed = self.excluded.is_erased(cells.ids), None
        if len(matches):
            is_out = is_out.scatter(matches.filter("is_exact")["row"].unique().sort(), True)
            listed = matches.filter(pl.col("is_exact") | ~is_out.gather(matches["row"]))
        person = number_pseudonyms(pl.lit(cells.ids.pseudonyms))
        results = results.with_columns(is_excluded=is_out, person=person)
        variants = cells.ids.variants() if kind == "person" else pl.DataFrame()
        if not any(column.count() for column in variants):
            return Field(results, codes, listed)
        is_in_doubt = pl.any_horizontal(pl.col(variants.columns).is_not_null())
        variants = variants.with_columns(person=person).with_row_index("row")
        return Field(results, codes, listed, variants.filter(is_in_doubt, ~is_out))


def _reads_as_others(reading: Reading, header: str) -> bool:
    """Whether a column's role, `keeps_na` and `decimal` say all about how it is read."""
    is_plain = reading.role not in (None, "date") and reading.rewrite == _AS_IT_IS
    return is_plain and not marks.is_attribute(header)


def _number_labels(labels: pl.Series | None) -> tuple[list[str], np.ndarray] | None:
    if labels is None or labels.null_count() == len(labels):
        return None
    if not labels.has_nulls() and (labels == labels[0]).all():
        return [labels[0]], np.ones(len(labels), np.uint32)
    places = labels.rank("dense").fill_null(0).to_numpy()
    return labels.drop_nulls().unique().sort().to_list(), places


def _name_faults(cells: Cells, results: pl.DataFrame) -> pl.DataFrame:
    """Add the faults that any kind can have. A lenient column is emptied in place of its row."""

    def given(name: str) -> pl.Expr:
        return pl.col(name) if name in results else _NO_TEXT

    gaps = [part.is_null().alias(str(k)) for k, part in enumerate(cells.parts)]
    is_missing = pl.all_horizontal(gaps) if cells.takes_any else pl.any_horizontal(gaps)
    is_missing |= pl.col("is_absent") if "is_absent" in results else False
    fault = pl.coalesce(
        pl.when(cells.has_several).then(pl.lit("has several matches of `extract`")),
        given("fault"),
        pl.when(VALUE.is_null() & ~is_missing).then(pl.lit(marks.UNREADABLE)),
        pl.when(is_missing & (not cells.column.nullable)).then(pl.lit("is missing")),
    )
    mark = pl.coalesce(fault, given("mark"), pl.when(VALUE.is_not_null()).then(pl.lit(marks.READ)))
    named = {"fault": fault, "note": given("note"), "filter": given("filter")}
    is_checked = cells.column.lenient or cells.column.kind in ("coded", "label")
    if cells.column.lenient:
        named |= {"fault": _NO_TEXT, "note": fault + ", and was left empty"}
    return results.with_columns(
        **{name: f"{cells.name} " + said for name, said in named.items()},
        value=pl.when(fault.is_null()).then(VALUE) if cells.column.lenient else VALUE,
        mark=mark if is_checked else _NO_TEXT,
    )


def _refuse_short_floats(columns: list[pa.ChunkedArray], where: str) -> None:
    for column in columns:
        if pa.types.is_float32(column.type) and (pl.Series(column).abs() >= _FLOAT32_WHOLE).any():
            raise InputError(
                f"{where} has long ids as 32-bit floats, which have lost their last digits. "
                "Export the column again as text."
            )
