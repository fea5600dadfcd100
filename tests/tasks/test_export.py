"""CSV output in which a spreadsheet finds no formula."""

import csv
import re

import polars as pl
from hypothesis import example, given
from hypothesis import strategies as st

from wayfolk.tasks.publish.export import unquote, write_table

TEXTS = st.lists(st.text("a1=+-@,;|\t\r\n '\"", min_size=1, max_size=8), min_size=1, max_size=40)


def write(folder, texts):
    write_table(pl.LazyFrame({"id": "x", "a;=b": texts}), folder / "out.csv")
    return folder / "out.csv"


@given(TEXTS)
@example(["a;=1+1", "a,@b", 'a;"=b', "a; =b", "a;-1+b", "a\n+b", "a =b", "=;=;=", "\t=1", "a;'=1"])
def test_no_separator_makes_a_formula_and_the_text_reads_back(tmp_path_factory, texts):
    file = write(tmp_path_factory.mktemp("csv"), texts)
    for separator in ",;\t|":
        with file.open(newline="") as lines:
            cells = [cell for row in csv.reader(lines, delimiter=separator) for cell in row]
        starting = [cell for cell in cells if cell.lstrip(" ").startswith(("=", "+", "-", "@"))]
        assert all(re.fullmatch(r"[+-][\d ().-]*", cell) for cell in starting)
    assert not re.search(r" [=@]\w| [+-]a", file.read_text())
    read = pl.read_csv(file, infer_schema=False).select(unquote(pl.nth(1)))
    assert read.to_series().to_list() == texts


def test_numbers_phone_numbers_and_prose_are_left_as_they_are(tmp_path):
    texts = ["-5", "+86 138 0013 8000", "balance: -20.5", "a - b", "plan = gold", "a@example.com"]
    assert pl.read_csv(write(tmp_path, texts)).to_series(1).to_list() == texts
