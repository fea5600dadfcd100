"""Reading the distinct values of a further column according to its role."""

import polars as pl

from wayfolk.schemas import FLAGS, Schema
from wayfolk.storage.meanings import TYPES, Conventions
from wayfolk.tasks.desensitize import text
from wayfolk.tasks.ingest import marks, numbers, times, words
from wayfolk.tasks.ingest.plan import Reading

_IN_WORDS = {"age": numbers.parse_age_bands, "duration": numbers.parse_seconds}


def read_further(
    header: str, written: pl.Series, reading: Reading, schema: Schema, conventions: Conventions
) -> pl.DataFrame:
    """The `value` to store, the `plain` and the `written` text, and a `note` and a `mark`.

    The note is said of the column, and goes after its header.
    """
    assert reading.role
    plain = written
    if reading.role != "date":
        plain = numbers.plain_numbers(written, reading.decimal, conventions.keeps_percent)
        plain = plain.str.replace(r"^(-?\d+)\.0+$", "${1}")
    if TYPES[reading.role] == "text":
        return _read_text(plain, reading, schema).hstack([written.alias("written")])
    value = _read_value(plain, reading, conventions)
    read = pl.DataFrame({"value": value, "plain": plain, "written": written})
    kind_of_cell = pl.lit(marks.READ)
    if marks.is_attribute(header):
        kind_of_cell = marks.mark_attribute(header, value).fill_null(marks.READ)
    mark = pl.when(value.is_not_null()).then(kind_of_cell)
    if value.null_count() == written.null_count():
        return read.with_columns(mark=mark)
    is_lost = value.is_null() & words.blank_unknown(written).is_not_null()
    kind = {"date": "dates", "flag": "yes and no"}.get(reading.role, "numbers")
    note = f"holds other text among its {kind}, which was read as missing"
    return read.with_columns(
        note=pl.when(is_lost).then(pl.lit(note)),
        mark=pl.when(is_lost).then(pl.lit(marks.UNREADABLE)).otherwise(mark),
    )


def _read_value(plain: pl.Series, reading: Reading, conventions: Conventions) -> pl.Series:
    """A date or a number as text. A flag keeps its word, which `Table` turns into 1 or 0."""
    if reading.role == "date":
        return times.parse_times(plain, reading.time_format)["wall"].dt.date().cast(pl.String)
    if reading.role == "flag":
        is_flag = plain.str.to_lowercase().is_in(list(FLAGS))
        if is_flag.all():
            return plain
        folded = words.fold_text(plain)
        return plain.zip_with(is_flag, words.empty_where(folded, ~folded.is_in(list(FLAGS))))
    value = words.empty_where(plain, plain.cast(pl.Float64, strict=False).is_null())
    if reading.role in _IN_WORDS:
        read = _IN_WORDS[reading.role](plain).cast(pl.String).str.strip_suffix(".0")
        return value.fill_null(read)
    if reading.role == "coarse":  # as coarse as it can be without changing a score
        return value.cast(pl.Float64).cast(pl.Float32).cast(pl.String)
    return text.blur_numbers(value) if conventions.rounds_numbers else value


def _read_text(plain: pl.Series, reading: Reading, schema: Schema) -> pl.DataFrame:
    if reading.role == "code":
        return pl.DataFrame({"value": text.hash_text(plain), "plain": plain})
    if schema.others == "compared":
        return pl.DataFrame({"value": text.hash_names(plain), "plain": plain})
    kept = text.empty_identifiers(plain)
    alike = words.fold_answers(kept) if reading.role == "answer" else kept
    note = "holds what looks like an identifier, and was left empty"
    read = pl.DataFrame({"value": text.hash_text(alike), "plain": kept})
    if kept.null_count() == plain.null_count():
        return read
    return read.with_columns(note=pl.when(kept.is_null() & plain.is_not_null()).then(pl.lit(note)))
