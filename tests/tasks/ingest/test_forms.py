"""A table that is written in any supported form reads back as that table."""

import csv
import gzip
import io
import zipfile
from datetime import UTC, datetime, timedelta
from functools import partial
from zoneinfo import ZoneInfo

import polars as pl
import pytest
import reading
import xlsxwriter
from hypothesis import given, settings
from hypothesis import strategies as st
from reading import PEOPLE, pseudonym

from wayfolk.errors import InputError
from wayfolk.schemas import ID_LIST, PERSON, TIME, Schema, optional
from wayfolk.tasks.desensitize.cells import Rules

ZONE = ZoneInfo("Asia/Shanghai")
read_file, read_text = (
    partial(read, spelt=True) for read in (reading.read_file, reading.read_text)
)
RULES = Rules(timezone=ZONE.key)
LOG = Schema(
    {"person_id": PERSON, "time": TIME, "bill": optional("number"), "town": optional("text")}
)
HEADER = list(LOG.columns)
TOWNS = {
    "utf-8": ["Zürich", "杭州", "St. John's; east, upper"],
    "utf-8-sig": ["Zürich", "杭州"],
    "utf-16": ["Zürich", "杭州"],
    "gbk": ["杭州", "北京市"],
    "cp1252": ["Zürich", "Besançon", 'The "Old" Town'],
}
TIMES = {
    "iso": lambda t: f"{t:%Y-%m-%d %H:%M:%S}",
    "iso with T": lambda t: f"{t:%Y-%m-%dT%H:%M:%S}",
    "seven digits": lambda t: f"{t:%Y-%m-%d %H:%M:%S}.0000000",
    "offset": lambda t: t.isoformat(),
    "utc": lambda t: f"{t.astimezone(UTC):%Y-%m-%dT%H:%M:%SZ}",
    "compact": lambda t: f"{t:%Y%m%d%H%M%S}",
    "epoch": lambda t: f"{t.timestamp():.0f}",
    "epoch with a fraction": lambda t: f"{t.timestamp():.3f}",
    "epoch ms": lambda t: f"{t.timestamp() * 1000:.0f}",
    "day first": lambda t: f"{t:%d.%m.%Y %H:%M:%S}",
    "month first": lambda t: f"{t.month}/{t.day}/{t:%Y %I:%M:%S %p}",
    "month name": lambda t: f"{t:%d-%b-%y %H:%M:%S}",
    "chinese": lambda t: f"{t.year}/{t.month}/{t.day} {t.hour}:{t:%M:%S}",
    "excel": lambda t: str((t.replace(tzinfo=None) - datetime(1899, 12, 30)) / timedelta(1)),
}


@st.composite
def tables(draw, towns):
    row = st.tuples(
        st.from_regex(r"[0-9]{1,12}", fullmatch=True),
        st.integers(0, 10**7).map(
            lambda s: datetime(2023, 1, 1, tzinfo=ZONE) + timedelta(seconds=s)
        ),
        st.none() | st.integers(-(10**8), 10**8).map(lambda cents: cents / 100),
        st.none() | st.sampled_from(towns),
    )
    # One row settles the day's place and the decimal mark, as any real export would.
    settling = ("007", datetime(2023, 3, 25, 13, 5, 9, tzinfo=ZONE), 12.25, towns[0])
    return [settling, *draw(st.lists(row, min_size=2, max_size=12))]


def assert_reads_as(path, table, **source):
    rows, reader = read_file(path, LOG, RULES, **source)
    expected = {(pseudonym(person), *rest) for person, *rest in table}  # a repeat counts once
    assert sorted(rows.rows(), key=str) == sorted(expected, key=str)
    assert not reader.tally.rejected


@settings(max_examples=150)
@given(data=st.data())
def test_any_text_form_gives_the_table(tmp_path_factory, data):
    def pick(*choices):
        return data.draw(st.sampled_from(choices))

    encoding, separator, newline = pick(*TOWNS), pick(",", ";", "\t", "|"), pick("\n", "\r\n")
    table = data.draw(tables(TOWNS[encoding]))
    spell_time, missing = TIMES[pick(*TIMES)], pick("", "NULL", r"\N", "NA", " ")
    number = pick("{:.2f}", "{:,.2f}")
    marks = str.maketrans(",.", pick(",.", ".,") if separator == ";" else ",.")
    order = data.draw(st.permutations(range(4)))
    lines = [
        [person, spell_time(time), bill is not None and number.format(bill).translate(marks), town]
        for person, time, bill, town in table
    ]
    lines = [[line[k] or missing for k in order] for line in lines]
    source = {}
    if pick(True, True, False):
        spell = pick(str, str.upper, lambda name: f" {name.replace('_', ' ').title()} ")
        lines.insert(0, [spell(HEADER[k]) for k in order])
    else:
        source["columns"] = {HEADER[k]: position + 1 for position, k in enumerate(order)}
    trailing = pick([], [""])
    lines = [
        *pick([], [["Monthly export"], []]),
        *(line + trailing for line in lines),
        *pick([], [[]]),
    ]
    text = io.StringIO()
    quoting = pick(csv.QUOTE_MINIMAL, csv.QUOTE_ALL)
    csv.writer(text, delimiter=separator, lineterminator=newline, quoting=quoting).writerows(lines)
    path = tmp_path_factory.mktemp("form") / "export"
    content = text.getvalue().encode(encoding)
    if (packing := pick("none", "gzip", "zip")) == "zip":
        with zipfile.ZipFile(path, "w") as archive:
            archive.writestr("export.csv", content)
    else:
        path.write_bytes(gzip.compress(content) if packing == "gzip" else content)
    assert_reads_as(path, table, **source)


@given(table=tables(TOWNS["utf-8"]), zoned=st.booleans())
def test_parquet_gives_the_table(tmp_path_factory, table, zoned):
    path = tmp_path_factory.mktemp("form") / "export.parquet"
    frame = pl.DataFrame(table, schema=HEADER, orient="row").with_columns(
        pl.col("time").dt.convert_time_zone("UTC" if zoned else ZONE.key),
        pl.col("town").cast(pl.Categorical),
    )
    frame.with_columns(pl.col("time").dt.replace_time_zone("UTC" if zoned else None)).write_parquet(
        path
    )
    assert_reads_as(path, table)


def write_workbook(path, sheets):
    with xlsxwriter.Workbook(
        path, {"default_date_format": "yyyy-mm-dd hh:mm", "remove_timezone": True}
    ) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for k, row in enumerate(rows):
                sheet.write_row(k, 1, row)


@given(table=tables(TOWNS["utf-8"]))
def test_excel_with_a_cover_sheet_and_a_title_gives_the_table(tmp_path_factory, table):
    path = tmp_path_factory.mktemp("form") / "export.xlsx"
    write_workbook(
        path, {"Notes": [["Exported on Monday"]], "Data": [[], ["Log"], [], HEADER, *table]}
    )
    assert_reads_as(path, table)


def test_two_sheets_that_both_fit_need_the_sheet_key(tmp_path):
    path = tmp_path / "ids.xlsx"
    write_workbook(path, {"May": [["person_id"], [1]], "June": [["person_id"], [13800138000]]})
    with pytest.raises(InputError, match=r"several sheets.*May, June.*`sheet`"):
        read_file(path, ID_LIST)
    assert read_file(path, ID_LIST, sheet="june")[0][0, "person_id"] == pseudonym("13800138000")


def test_a_long_id_in_a_numeric_excel_cell_is_refused(tmp_path):
    path = tmp_path / "ids.xlsx"
    write_workbook(path, {"Ids": [["person_id"], [89652912345678901234], [89652912345678991235]]})
    with pytest.raises(InputError, match="as text"):
        read_file(path, ID_LIST)


@pytest.mark.parametrize("encoding", ["gbk", "utf-8", "cp1252"])
def test_the_encoding_is_found_after_megabytes_of_ascii(tmp_path, encoding):
    town = TOWNS[encoding][0]
    text = (
        "person_id,time,town\n" + f"1,2024-01-01,{'a' * 100}\n" * 40_000 + f"2,2024-01-01,{town}\n"
    )
    rows, _ = read_text(tmp_path, text.encode(encoding), LOG)
    assert rows.filter(person_id=pseudonym("2"))["town"].item() == town


def test_a_quoted_line_break_stays_in_its_cell(tmp_path):
    rows, _ = read_text(
        tmp_path, 'person_id,time,town\n1,2024-01-01,"New\nYork"\n2,2024-01-02,Rome\n', LOG
    )
    assert sorted(rows["town"]) == ["New York", "Rome"]


def test_a_separator_that_trails_only_the_rows_or_only_the_header_is_no_column(tmp_path):
    for text in ("person_id,plan\n1,a,\n2,b,\n", "person_id,plan,\n1,a\n2,b\n"):
        assert sorted(read_text(tmp_path, text, PEOPLE)[0]["other:plan"]) == ["a", "b"]


def test_joined_files_and_padding_rows_lose_and_add_nothing(tmp_path):
    rows, reader = read_text(
        tmp_path, "person_id,plan\n1,a\n,\n\n  \nperson_id,plan\n2,b\n", PEOPLE
    )
    assert sorted(rows["other:plan"]) == ["a", "b"]
    assert not reader.tally.rejected


@pytest.mark.parametrize("text", ["", "\n\n", "person_id,time\n", "person_id,time"])
def test_an_empty_file_has_no_rows(tmp_path, text):
    assert read_text(tmp_path, text, LOG)[0].is_empty()


def test_a_bare_list_needs_no_header(tmp_path):
    rows, _ = read_text(tmp_path, "007\n7\n", ID_LIST)
    assert set(rows["person_id"]) == {pseudonym("007"), pseudonym("7")}


def test_rejected_rows_are_recorded_by_line_and_rule(tmp_path):
    text = "Title\nperson_id,time\n1,2024-01-01\n2\n\n3,soon\n,2024-01-02\n4,2024-01-03\n5,6,7\n"
    rows, reader = read_text(tmp_path, text, LOG)
    assert len(rows) == 2
    assert reader.lines == {
        "the row has too few or too many fields": [4, 9],
        "time is unreadable": [6],
        "person_id is missing": [7],
    }


def test_a_missing_column_shows_the_header_and_the_fix(tmp_path):
    with pytest.raises(InputError) as raised:
        read_text(tmp_path, "person_id,begin_time,secs\n1,2024-01-01,5\n", LOG)
    assert str(raised.value) == (
        "table.csv: no column for 'time'. The header has: person_id, begin_time, secs.\n"
        'Name it in the job file:  [inputs.people]  columns.time = "begin_time"'
    )


@pytest.mark.parametrize(
    "text", ["Ann Lee,2024-01-01\nBo Li,2024-01-02\n", "Ann Lee,Oslo\nBo Li,Rome\n"]
)
def test_a_first_row_of_data_is_never_shown_as_a_header(tmp_path, text):
    with pytest.raises(InputError, match="no header") as raised:
        read_text(tmp_path, text, LOG)
    assert "Ann" not in str(raised.value)
