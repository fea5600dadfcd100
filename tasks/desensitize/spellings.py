"""Which hashed text is spelt out: only what a training run sees many people share."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

import polars as pl

from wayfolk.sensitive import MIN_GROUP, is_sensitive, warn_of_unjudged
from wayfolk.storage.meanings import Meaning
from wayfolk.storage.tables import Spellings, StoredFile, Table, Tables
from wayfolk.tasks.desensitize.cells import Rules
from wayfolk.tasks.desensitize.rows import RowReader
from wayfolk.tasks.ingest.identifying import holds_identifier
from wayfolk.tasks.ingest.lots import deal_lots
from wayfolk.tasks.ingest.plan import Planned
from wayfolk.tasks.ingest.survey import name_other
from wayfolk.tasks.node import cached_task
from wayfolk.tasks.results import Notes, Result

LOG_VALUES = 100  # of each column of a log; no more could have features of their own
VALUES = Spellings.spellings.schema


class SharedText(Result, Spellings):
    """The spellings of a training run."""


@dataclass(frozen=True)
class Sources:
    """The file behind each stored part, to read its text again. The parts say all that it holds."""

    rules: Rules
    files: list[tuple[StoredFile, Planned]] = field(compare=False)
    meanings: dict[str, Meaning] = field(compare=False)

    def of(self, table: Table) -> list[tuple[StoredFile, Planned]]:
        parts = set(table.parts)
        return [(part, file) for part, file in self.files if part in parts and part.tally.rows]

    def list_text_columns(self, table: Table) -> list[str]:
        """The columns that are stored as hashes and may be spelt out."""
        schema = next(
            file for _, file in self.files if file.request.name == table.name
        ).request.schema
        named = [name for name, column in schema.columns.items() if column.kind == "category"]
        further = table.list_others("text") if schema.others != "compared" else []
        return named + further

    def select_with_text(self, tables: Tables) -> Tables:
        return tables.only(
            *(name for name in tables.tables if self.list_text_columns(tables[name]))
        )


@cached_task(version=2)
def find_shared_text(tables: Tables, sources: Sources, allowed: list[str]) -> SharedText:
    """Spell out the values that `MIN_GROUP` people share. A sensitive one is spelt as nothing."""
    shared, alerts = [VALUES.to_frame()], []
    for table in tables.tables.values():
        counts = count_people(table, sources.list_text_columns(table))
        counts = counts.filter(pl.col("people") >= MIN_GROUP)
        if table.keeps_hashes:
            counts = counts.sort("people", "stored", descending=True)
            counts = counts.filter(pl.int_range(pl.len()).over("column") < LOG_VALUES)
        values = read_text(table, counts, sources)
        shared.append(values.filter(~holds_identifier(values["text"])).select(VALUES.names()))
        categories = shared[-1].filter(~pl.col("column").is_in(list(table.others)))["text"]
        alerts += warn_of_unjudged(table.source, categories, allowed)
    is_allowed = pl.col("column").is_in(allowed)
    text = pl.when(is_allowed | ~is_sensitive(pl.col("text"), allowed)).then("text")
    spellings = pl.concat(shared).with_columns(text=text).sort(VALUES.names())
    return SharedText(spellings=spellings, notes=Notes(alerts=alerts))


def with_spellings(tables: Tables, with_text: Tables, spellings: Spellings) -> Tables:
    """The tables, with the text of some spelt out as a training run or a model has it."""
    spelt = {name: replace(table, spellings=spellings) for name, table in with_text.tables.items()}
    return replace(tables, tables=tables.tables | spelt)


def count_people(table: Table, columns: list[str]) -> pl.DataFrame:
    """How many `people` have each `stored` value of each `column`."""
    rows = table.scan(as_written=True)
    people = pl.col("person_id").n_unique()
    if "person_id" not in table.columns:
        # One person's name stands on all of their ties, beside as many other people.
        ends = pl.col("person_a").append(pl.col("person_b"))
        fewest = pl.min_horizontal(pl.n_unique("person_a"), pl.n_unique("person_b"))
        people = pl.when(2 * ends.unique_counts().max() <= pl.len()).then(fewest).otherwise(1)
    elif table.is_numbered:
        people = pl.len()
    rows = rows.with_columns(pl.col("^person_(id|a|b)$").hash())
    counts = [
        rows.drop_nulls(name)
        .group_by(stored=name)
        .agg(people=people.cast(pl.Int64))
        .with_columns(input=pl.lit(table.name), column=pl.lit(name))
        for name in columns
    ]
    return pl.concat(counts).collect()


def read_text(table: Table, wanted: pl.DataFrame, sources: Sources) -> pl.DataFrame:
    """Add the `text` of each `stored` value, from as few of the table's files as it takes."""
    found, files = [wanted.clear().with_columns(text=pl.lit("", pl.String))], sources.of(table)
    for lot in deal_lots([file.request for _, file in files]):
        parts, planned = zip(*files[lot], strict=True)
        held = replace(table, parts=parts).scan(as_written=True)
        if wanted.is_empty() or (len(parts) < len(files) and not _holds_any(held, wanted)):
            continue
        for values in _read_values(planned, wanted["column"].unique().to_list(), sources.rules):
            found.append(wanted.join(values, ["column", "stored"]))
            if (wanted := wanted.join(values, ["column", "stored"], "anti")).is_empty():
                break
    return pl.concat(found)


def _holds_any(rows: pl.LazyFrame, wanted: pl.DataFrame) -> bool:
    names = pl.selectors.by_name(wanted["column"].unique().to_list(), require_all=False)
    is_wanted = names.is_in(wanted["stored"].implode()).any()
    return rows.select(pl.any_horizontal(is_wanted, False)).collect().item()


def _read_values(
    files: Sequence[Planned], names: list[str], rules: Rules
) -> Iterator[pl.DataFrame]:
    """Batches of each `column`'s `stored` values, with the first of their spellings as `text`."""
    ours = files[0].request.schema.columns
    columns = {name if name in ours else name_other(name): name for name in names}
    narrowed = [replace(file, plan=file.plan.only(list(columns))) for file in files]
    for texts in RowReader(narrowed, rules).read_texts():
        spelt = texts.drop_nulls().group_by("column", "stored").agg(pl.min("text"))
        yield spelt.with_columns(pl.col("column").replace(columns))
