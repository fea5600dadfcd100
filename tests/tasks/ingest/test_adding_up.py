"""However a table is cut into files, and whatever is wrong with its rows, the sums hold."""

from collections import Counter
from itertools import pairwise

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from polars.testing import assert_frame_equal
from reading import read_job

from wayfolk.errors import WayfolkError
from wayfolk.tasks.desensitize import repeats
from wayfolk.tasks.ingest import streaming
from wayfolk.tasks.report.inputs import list_rejected

HEADER = "person_id;day;clock;amount;paid;plan;country;signed;order_no"
CELLS = [
    st.sampled_from(["1.234", "007", "ann", "bo"]),
    st.sampled_from(["01/02/2026", "03/02/2026", "02/02/2026"]),
    st.sampled_from(["813", "7", "93000"]),
    st.sampled_from(["1.234", "2,500", "17", "", "n/a", "unknown"]),
    st.sampled_from(["Y", "no", "TRUE", "0", ""]),
    st.sampled_from(["02", "Gold", "gold.", "7"]),
    st.sampled_from(["NA", "DE", ""]),
    st.sampled_from(["04/05/2020", "", "06/06/2021"]),
    st.sampled_from(["1", "2"]),
]
# It shows the order of a date, the clock's digits, the decimal mark, and that NA is a country.
SETTLING = "cy;25/02/2026;101500;0,5;N;Basic;ZA;25/01/2020;3"


def read_cut(folder, rows, cuts):
    ends = [0, *sorted(cuts), len(rows)]
    files = {
        f"logs.orders/{k}.csv": [HEADER, *rows[start:end]]
        for k, (start, end) in enumerate(pairwise(ends))
    }
    return read_job(
        folder, files, inputs={"logs": {"orders": {"columns": {"time": ["day", "clock"]}}}}
    )


@given(st.data())
def test_a_table_is_the_same_however_it_is_cut_into_files(tmp_path_factory, data):
    rows = data.draw(st.lists(st.tuples(*CELLS).map(";".join), min_size=2, max_size=25))
    rows = data.draw(st.permutations([*rows, *rows[:2], SETTLING]))
    cuts = data.draw(st.lists(st.integers(0, len(rows)), min_size=1, max_size=6))
    whole, cut = (read_cut(tmp_path_factory.mktemp("cut"), rows, at) for at in ([], cuts))
    assert cut["logs.orders"].others == whole["logs.orders"].others
    assert_frame_equal(
        cut["logs.orders"].read(), whole["logs.orders"].read(), check_row_order=False
    )
    assert (
        cut.quality["logs.orders"]["rows_repeated"]
        == whole.quality["logs.orders"]["rows_repeated"]
        >= 2
    )


FATES = {
    "kept": "p{k},2026-03-02,a",
    "repeated": "first,2026-03-02,a",
    "filtered": "p{k},2026-03-02,test",
    "nobody": "None,2026-03-02,a",
    "opted out": "out,2026-03-02,a",
    "blank": "",
    "header": "person_id,time,category",
    "the row has too few or too many fields": "p{k},2026-03-02,a,b",
    "time is unreadable": "p{k},soon,a",
    "time lies in the future": "p{k},2099-01-01,a",
    "person_id is missing": ",2026-03-02,a",
}


@given(st.lists(st.lists(st.sampled_from(list(FATES)), max_size=12), min_size=1, max_size=3))
def test_every_line_is_counted_once_and_a_rejected_one_can_be_found(tmp_path_factory, fates):
    fates = [["kept"] * 13 + file + ["kept"] for file in fates]
    fates[0].append("repeated")
    files = {
        f"events/{number}.csv": [
            "Export",
            FATES["header"],
            *(FATES[fate].format(k=f"{number}x{k}") for k, fate in enumerate(file)),
        ]
        for number, file in enumerate(fates)
    }
    inputs = {"events": {"where": {"category": "a"}}}
    tables = read_job(
        tmp_path_factory.mktemp("sums"), files | {"opt_out": "out"}, inputs=inputs, max_rejected=1
    )
    held, count = tables.quality["events"], Counter(fate for file in fates for fate in file)
    assert held["rows_kept"] == tables.people == count["kept"] + 1 == len(tables["events"].read())
    assert held["rows_repeated"] == count["repeated"] - 1
    assert held["rows_filtered"] == count["filtered"] + count["nobody"]
    assert held["rows_opted_out"] == count["opted out"]
    assert held["title_lines"] == count["blank"] + count["header"] + 2 * len(files)
    assert held["rows_read"] + held["title_lines"] == sum(map(len, files.values()))
    rejected = {
        ("events", f"{number}.csv", line, fate)
        for number, file in enumerate(fates)
        for line, fate in enumerate(file, 3)
        if fate in list(FATES)[7:]
    }
    assert set(list_rejected(tables).collect().rows() if tables.rejecting else ()) == rejected


def test_a_run_stops_if_a_line_goes_missing(tmp_path, monkeypatch):
    read = streaming.read_batches

    def lose_blank_lines(*arguments):
        for batch in read(*arguments):
            batch.blank_lines = 0
            yield batch

    monkeypatch.setattr(streaming, "read_batches", lose_blank_lines)
    with pytest.raises(WayfolkError, match="4 lines, and 3 are accounted for"):
        read_job(tmp_path, {"people.csv": "person_id,bill\na,1\n \nb,2\n"})


def test_repeats_are_found_in_several_passes_as_in_one(tmp_path, monkeypatch):
    monkeypatch.setattr(repeats, "AT_ONCE", 7)
    files = {
        f"people/{k}": pl.DataFrame({"person_id": range(10 * k, 10 * k + 15)}) for k in range(3)
    }
    tables = read_job(tmp_path, files)
    assert tables["people"].read()["person_id"].n_unique() == len(tables["people"].read()) == 35
