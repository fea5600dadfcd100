"""Every input of every flow gives the same table, and so the same scores, in each form."""

import shutil

import polars as pl
import polars.selectors as columns
import pytest
from polars.testing import assert_frame_equal
from small_examples import write_small_example

import wayfolk
from wayfolk.registry import FLOWS
from wayfolk.tasks.inputs import read_inputs
from wayfolk.tasks.runs import open_run

MOST_ROWS = 2000  # of each file; a workbook is slow to write


def save_with_other_marks(rows, path):
    marks = {"separator": ";", "decimal_comma": True, "line_terminator": "\r\n"}
    dates = {"datetime_format": "%d %b %Y %H:%M:%S", "date_format": "%d %b %Y"}
    text = rows.rename(str.title).write_csv(null_value="NULL", **marks, **dates)
    path.write_text("Export\r\n\r\n" + text, "utf-16", newline="")


def save_as_workbook(rows, path):
    with path.open("wb") as file:
        rows.write_excel(file)


FORMS = {
    "other CSV": save_with_other_marks,
    "Parquet": lambda rows, path: rows.select(reversed(rows.columns)).write_parquet(path),
    "workbook": save_as_workbook,
}


def read_tables(job):
    tables = read_inputs(open_run(wayfolk.load_job(job), None, None, False))[0].tables
    return {name: table.read().rename(str.lower) for name, table in tables.items()}


@pytest.mark.parametrize("flow", [flow for flow in FLOWS if flow != "cotraining"])
def test_each_form_gives_the_tables_of_the_plain_files(flow, tmp_path):
    job, typed = write_small_example(flow, tmp_path / "plain"), {}
    for path in job.parent.rglob("*.?sv"):
        separator = "\t" if path.suffix == ".tsv" else ","
        rows = pl.read_csv(
            path, separator=separator, try_parse_dates=True, infer_schema_length=None
        )
        rows = rows.gather_every(len(rows) // MOST_ROWS + 1).with_columns(
            columns.datetime().dt.cast_time_unit("ms")
        )
        rows.write_csv(path, separator=separator)
        typed[path.relative_to(job.parent)] = rows
    expected = read_tables(job)
    for form, save in FORMS.items():
        folder = shutil.copytree(job.parent, tmp_path / form)
        for name, rows in typed.items():
            save(rows, folder / name)
        for name, rows in read_tables(folder / job.name).items():
            assert_frame_equal(
                rows, expected[name], check_row_order=False, check_column_order=False
            )
