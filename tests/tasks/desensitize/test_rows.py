from functools import partial

import polars as pl
from polars.testing import assert_frame_equal
from reading import PEOPLE, read_text

from wayfolk.schemas import PERSON, Column, Schema
from wayfolk.tasks.desensitize import rows
from wayfolk.tasks.ingest import lots, reader, streaming

NUMBERED = Schema(
    {"person_id": PERSON, "bill": Column("number")}, others="features", may_number_rows=True
)


def test_batches_cleaned_side_by_side_give_what_one_batch_gives(tmp_path, monkeypatch):
    lines = [f"{'oops' if k % 97 == 0 else k},{['gold', 'basic'][k % 2]}" for k in range(3000)]
    lines[1234] += ",one too many"
    text = "\n".join(["bill,plan", *lines])
    whole, at_once = read_text(tmp_path, text, NUMBERED)

    monkeypatch.setenv("WAYFOLK_WORKERS", "3")
    monkeypatch.setattr(reader, "MAX_LINE_BYTES", 1024)
    monkeypatch.setattr(rows, "stream_files", partial(streaming.stream_files, cells=1))
    monkeypatch.setattr(lots, "JOINED_CELLS", 1)
    pieced, in_batches = read_text(tmp_path, text, NUMBERED)

    assert pieced.n_chunks() > 20
    assert_frame_equal(pieced, whole)
    assert whole["person_id"].cast(pl.Int64).to_list() == list(range(1, 2969))
    assert in_batches.tally == at_once.tally
    assert at_once.lines["bill is unreadable"][:2] == [2, 99]


def test_further_columns_are_read_alike_together_and_one_by_one(tmp_path, monkeypatch):
    cells = {
        "bill": ["1,234.50", "7", "n/a", "12%", "(3)"],
        "minutes": ["1", "2.0", "", "4915112345678", "5"],
        "roams": ["Yes", "no", "TRUE", "", "0"],
        "plan": ["Gold", "bill", "NA", "a@example.com", "https://example.com/a"],
        "town": ["Gold", "Ås", "07", "NULL", "x"],
        "age": ["0", "13-17", "40", "", "3"],
    }
    rows = zip(*(column * 20 for column in cells.values()), strict=True)
    lines = [["person_id", *cells], *([f"p{k}", *row] for k, row in enumerate(rows))]
    text = "\n".join(map("\t".join, lines))
    together, said = read_text(tmp_path, text, PEOPLE)
    for module in ("desensitize.fields", "ingest.survey"):
        monkeypatch.setattr(f"wayfolk.tasks.{module}.FEW_ROWS", 0)
    apart, said_apart = read_text(tmp_path, text, PEOPLE)
    assert together.width > 5 and together.equals(apart)
    assert said == said_apart
