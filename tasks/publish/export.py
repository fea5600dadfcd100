"""Writing tables for the user, with real ids only where asked for."""

import functools
import shutil
from collections.abc import Collection
from dataclasses import replace
from itertools import groupby
from pathlib import Path

import polars as pl
import polars.selectors as columns

from wayfolk.schemas import ID_COLUMNS
from wayfolk.storage.masking import column_key
from wayfolk.storage.writing import replacing
from wayfolk.tasks.desensitize.cells import Rules
from wayfolk.tasks.desensitize.rows import PLAIN, WRITTEN, RowReader
from wayfolk.tasks.ingest.plan import Planned, Reading
from wayfolk.tasks.ingest.survey import name_other
from wayfolk.tasks.inputs import plan_inputs
from wayfolk.tasks.people import take_latest
from wayfolk.tasks.publish.out_folder import REVEALED, filling
from wayfolk.tasks.runs import Run

_NO_IDS = pl.DataFrame(schema={"pseudonym": pl.String, "id": pl.String})
# Where a spreadsheet may start a cell, whichever separator it splits on, and what it would then
# run. A quote goes between the two. Text with a quote there gets one more, so it reads back.
_FORMULAS = {
    r"^|[,;|\t\r\n]": r"""[ "']*[=+\-@]""",
    " ": r"'*(?:[=@]\S|[+-]\S*\pL)",
    "^": r"'*[\t\r]",
}
_HARMLESS = r"^[+-][\d ().-]*$"  # a signed number or a phone number


def write_table(rows: pl.LazyFrame, path: Path, private: bool = False) -> None:
    """Write Parquet, or CSV in which a spreadsheet takes no text for a formula."""
    with replacing(path, private) as partial:
        if path.suffix == ".parquet":
            rows.sink_parquet(partial)
            return
        names = pl.Series("name", rows.collect_schema().names(), pl.String)
        safe_names = names.to_frame().select(_as_text(pl.col("name")))["name"]
        text = (columns.string() | columns.categorical() | columns.enum()).cast(pl.String)
        rows = rows.with_columns(_as_text(text).name.keep())
        rows.rename(dict(zip(names, safe_names, strict=True))).sink_csv(partial)


def unquote(cell: pl.Expr) -> pl.Expr:
    """Text from a CSV file as it was before `write_table` wrote it."""
    for start, formula in reversed(_FORMULAS.items()):
        cell = cell.str.replace_all(f"({start})'({formula})", "${1}${2}")
    return cell


def export_run(run: Run, folder: Path, out: Path, tables: dict[str, pl.LazyFrame]) -> None:
    """Copy a run's output to `out`. To reveal ids, the inputs are read again."""
    revealed = {n: rows for n, rows in tables.items() if run.reveal and Path(n).stem in REVEALED}
    with filling(run, out) as partial:
        for name, rows in zip(revealed, reveal_ids(run, *revealed.values()), strict=True):
            write_table(rows, partial / name, private=True)
        for file in folder.iterdir():
            if file.name not in revealed and file.name != "run.json":
                shutil.copyfile(file, partial / file.name)


def reveal_ids(run: Run, *tables: pl.LazyFrame) -> list[pl.LazyFrame]:
    """The tables with each person's id as the input spells it."""
    people = columns.by_name(ID_COLUMNS, require_all=False)
    named = [column for rows in tables for column in rows.select(people).collect()]
    ids = _read_spellings(run, pl.concat(named).unique()) if named else _NO_IDS
    tables = tuple(map(functools.partial(_reveal_kept_columns, run), tables))
    return [rows.with_columns(people.replace(ids["pseudonym"], ids["id"])) for rows in tables]


def _as_text(cell: pl.Expr) -> pl.Expr:
    quoted = cell
    for start, formula in _FORMULAS.items():
        quoted = quoted.str.replace_all(f"({start})({formula})", "${1}'${2}")
    return pl.when(cell.str.contains(_HARMLESS)).then(cell).otherwise(quoted)


def _reveal_kept_columns(run: Run, scores: pl.LazyFrame) -> pl.LazyFrame:
    """Fill in the columns of `output.keep` from the file, rare and identifying values included."""
    names = {column_key(name): name for name in run.job.output.kept_columns}
    held = scores.collect_schema()
    batches = [
        rows
        for file in (plan_inputs(run)[0] if names else ())
        if file.request.name == "people"
        for rows in RowReader([_plan_kept(file, names)], Rules.of(run), with_raw_text=True)
    ]
    if not batches:
        return scores
    rows, kept = pl.concat(batches, how="diagonal"), {}
    for key, name in names.items():
        if f"other:{key}" in rows:
            plain, written = pl.col(f"other:{key}{PLAIN}"), pl.col(f"other:{key}{WRITTEN}")
            is_number = plain.cast(pl.Float64, strict=False).is_not_null()
            shown = f"people_{name}" if f"people_{name}" in held else name
            kept[shown] = pl.when(is_number).then(plain).otherwise(written)
    latest = take_latest(rows.lazy(), kept)
    return scores.update(latest, on="person_id", include_nulls=True, maintain_order="left")


def _plan_kept(file: Planned, names: Collection[str]) -> Planned:
    """The file's plan with the named further columns alone, whether they were dropped or not."""
    columns = {ours: file.plan.columns[ours] for ours in file.survey.columns}
    for header, position in file.survey.others.items():
        if column_key(header) in names:
            name = name_other(header)
            reading = file.plan.columns.get(name, Reading([position]))
            columns[name] = replace(reading, role="number")
    return replace(file, plan=replace(file.plan, columns=columns))


def _read_spellings(run: Run, wanted: pl.Series) -> pl.DataFrame:
    """Each pseudonym's first spelling. Logs are read last, and only while someone is missing."""
    inputs = [list(one) for _, one in groupby(plan_inputs(run)[0], lambda file: file.request.name)]
    inputs.sort(
        key=lambda files: (files[0].request.name != "people", files[0].request.schema.is_log)
    )
    found = [_NO_IDS]
    for files in inputs:
        for read in RowReader(files, Rules.of(run)).read_ids():
            ids = pl.DataFrame({"pseudonym": read.pseudonyms, "id": read.shown})
            ids = ids.filter(pl.col("pseudonym").is_in(wanted.implode()))
            found.append(ids.unique("pseudonym", keep="first"))
            wanted = wanted.filter(~wanted.is_in(ids["pseudonym"].implode()))
            if wanted.is_empty():
                return pl.concat(found)
    return pl.concat(found)
