from functools import partial

import polars as pl
from polars.testing import assert_frame_equal
from reading import read_text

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
