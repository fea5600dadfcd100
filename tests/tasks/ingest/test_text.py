"""From a text file's bytes to its cells: packing, encodings, patterns, and every line counted."""

import bz2
import csv
import gzip
import io
import lzma
import tarfile
import tomllib

import pyarrow as pa
import pytest
import xlsxwriter
from cells import read_cells, read_content, request_files
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError

from wayfolk.errors import InputError
from wayfolk.jobs.inputs import Input
from wayfolk.schemas import ID_LIST
from wayfolk.tasks.ingest import lines

TABLE = "person_id,time,town\n" + "".join(f"u{k:03},2026-03-01,Rome\n" for k in range(300))
COMMENTED = (
    "#path\tssl\n#fields\tts\tid.orig_h\thost\n#types\ttime\taddr\tstring\n"
    "1772410837.8\t10.0.0.1\ta.example\n1772410838.8\t10.0.0.2\t-\n#close\t2026-03-16\n"
)


def pack_tar(*contents):
    with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w") as archive:
        for number, content in enumerate(contents):
            member = tarfile.TarInfo(f"logs/{number}.csv")
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return packed.getvalue()


PACKERS = {
    "bzip2": bz2.compress,
    "xz": lzma.compress,
    "zstd": lambda content: pa.compress(content, "zstd", asbytes=True),
    "tar": pack_tar,
    "tar.gz": lambda content: gzip.compress(pack_tar(content)),
}


@pytest.mark.parametrize("pack", PACKERS.values(), ids=PACKERS)
def test_a_packed_table_is_read_and_one_cut_short_is_refused(tmp_path, pack):
    packed = pack(TABLE.encode())
    assert read_content(tmp_path, packed) == read_content(tmp_path, TABLE)
    with pytest.raises(InputError, match=r"table\.csv: .*cut short"):
        read_content(tmp_path, packed[: len(packed) // 2])


@pytest.mark.parametrize("text", ["", "\n\n", "person_id,time"])
def test_all_lines_of_an_empty_table_are_titles(tmp_path, text):
    read = read_content(tmp_path, text)
    assert (read.rows, read.layout.skip_rows) == ([], len(text.splitlines()))


def test_a_tar_of_two_tables_is_called_a_tar(tmp_path):
    with pytest.raises(InputError, match="tar archive, which must hold one table"):
        read_content(tmp_path, gzip.compress(pack_tar(TABLE.encode(), TABLE.encode())))


def spell_towns(towns, separator=","):
    rows = (f"u{k}{separator}{towns[k % len(towns)]}{separator}x\n" for k in range(400))
    return separator.join(["person_id", "town", "plan\n"]) + "".join(rows)


@pytest.mark.parametrize("separator", ",|")
@pytest.mark.parametrize(
    ("encoding", "towns"),
    [
        ("gbk", ["男", "女"]),
        ("gbk", ["是", "否"]),
        ("gbk", ["张伟", "王芳", "李娜"]),
        ("cp1252", ["Müller", "Málaga"]),
        ("cp1252", ["£12"]),
        ("utf-8", ["男", "é"]),
        *((wide, ["上海", "∀", "不"]) for wide in ("utf-16", "utf-16-le", "utf-16-be")),
    ],
)
def test_a_few_words_tell_the_encoding(tmp_path, encoding, towns, separator):
    rows = read_content(tmp_path, spell_towns(towns, separator).encode(encoding)).rows
    assert len(rows) == 400 and {row[1] for row in rows} == set(towns)


@pytest.mark.parametrize(
    ("encoding", "towns"),
    [
        ("cp1251", ["Москва", "Казань"]),
        ("cp932", ["東京", "おおさか"]),
        ("cp949", ["서울", "부산"]),
        ("cp1250", ["Łódź", "Kraków"]),
    ],
)
def test_another_encoding_stops_with_the_line_that_reads_it(tmp_path, encoding, towns):
    content = spell_towns(towns).encode(encoding)
    with pytest.raises(InputError, match=r"\[inputs.log\]  encoding = ") as raised:
        read_content(tmp_path, content)
    advised = str(raised.value).split('"')[1]
    assert {row[1] for row in read_content(tmp_path, content, encoding=advised).rows} == set(towns)


def test_a_pattern_s_groups_are_columns_and_other_lines_are_rejected(tmp_path):
    text = "\ufeff# started\r\nann [10:00] 200\r\n\r\nrestarted\r\n#7 [10:05] 404"
    read = read_content(tmp_path, text, pattern=r"^(?P<person_id>\S+) \[(?<time>.*)\] (\d+)$")
    assert read.layout.header == ("person_id", "time")
    assert read.rows == [("ann", "10:00"), ("#7", "10:05")]
    assert (read.ragged_lines, read.blank_lines) == ([4], 2)
    assert "pattern" in read.layout.ragged_rule


def test_a_pattern_needs_a_named_group():
    with pytest.raises(ValidationError, match="name a group for each column"):
        Input(path="a.log", pattern=r"(\S+) (\S+)")


@pytest.mark.parametrize("trailing", ["", "\t"])
def test_a_header_behind_a_comment_mark_stops_with_the_pattern_that_reads_it(tmp_path, trailing):
    text = COMMENTED.replace("example\n", f"example{trailing}\n").replace("-\n", f"-{trailing}\n")
    columns = {"time": "ts", "person_id": "id.orig_h"}
    with pytest.raises(InputError, match="comment mark") as raised:
        read_content(tmp_path, text, columns=columns)
    advised = tomllib.loads(str(raised.value).partition("[inputs.log]")[2].strip())
    read = read_content(tmp_path, text, columns=columns, **advised)
    assert read.layout.header == ("ts", "id.orig_h", "host")
    assert [row[1] for row in read.rows] == ["10.0.0.1", "10.0.0.2"] and not read.ragged_lines


def test_positions_read_logs_that_were_joined_with_their_comments(tmp_path):
    read = read_content(tmp_path, COMMENTED * 2, columns={"time": 1, "person_id": 2})
    assert [row[1] for row in read.rows] == ["10.0.0.1", "10.0.0.2"] * 2 and not read.ragged_lines


def test_titles_of_several_cells_are_no_rows_but_a_short_first_row_is(tmp_path):
    text = "Track\n0,2,255,My Track,0\n0\n39.90,116.30\n" + "39.91,116.31,u1\n" * 3
    read = read_content(tmp_path, text, columns={"person_id": 3})
    assert (read.layout.skip_rows, read.ragged_lines, len(read.rows)) == (3, [4], 3)


def test_a_first_column_may_be_called_or_begin_with_a_hash(tmp_path):
    read = read_content(tmp_path, "#,person_id\n#a,1\n#b,2\n#c\n")
    assert (read.layout.header, len(read.rows), read.ragged_lines) == (("#", "person_id"), 2, [4])


@pytest.mark.parametrize(
    "footer",
    [
        "This is a system generated report",
        "\nEnd of report,,\n\n",
        "(300 rows affected)\nPrinted: 2026-03-02\n",
        "#close,2026-03-16\n",
    ],
)
def test_a_footer_is_a_title_line(tmp_path, footer):
    read = read_content(tmp_path, TABLE + footer)
    assert (len(read.rows), read.ragged_lines) == (300, [])


@pytest.mark.parametrize(
    "text",
    [
        TABLE + "u300",
        TABLE + "u300,2026-03",
        TABLE + "u300;2026-03-01;New York",
        TABLE + "u300 2026-03-01 New York",
        "person_id,town\nBo Li,Rome\nCy,Oslo\nMary Ann Lee\n",
    ],
    ids=lambda text: text[-12:],
)
def test_a_last_line_that_may_be_data_is_rejected(tmp_path, text):
    assert read_content(tmp_path, text).ragged_lines == [len(text.splitlines())]


def test_a_list_of_people_has_no_footer(tmp_path):
    read = read_content(tmp_path, TABLE + "This is a system generated report", ID_LIST)
    assert read.ragged_lines == [302]


def test_a_sheet_s_footer_is_a_title_line(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "log.xlsx") as book:
        book.add_worksheet("Empty")
        sheet = book.add_worksheet("Log")
        for k, line in enumerate([*TABLE.splitlines(), "", "End of report"]):
            sheet.write_row(k + 1, 0, line.split(","))
    read = read_cells(*request_files(tmp_path / "log.xlsx"))
    assert (len(read.rows), read.blank_lines, read.layout.skip_rows) == (300, 2, 2)


@pytest.mark.parametrize(
    ("opened", "closed"),
    [('u017,2026-03-01,"Rome', 'u020,2026-03-01,Rome"'), ('"u017,2026-03-01,Rome', 'u018,2026"')],
)
def test_rows_between_two_stray_quotes_stop_the_run(tmp_path, opened, closed):
    text = TABLE.replace(opened.replace('"', ""), opened).replace(closed[:-1], closed)
    with pytest.raises(InputError, match="line 19: a stray quote"):
        read_content(tmp_path, text)


def test_stray_quotes_are_found_whatever_the_first_column_holds(tmp_path):
    with pytest.raises(InputError, match="line 2: a stray quote"):
        read_content(
            tmp_path, 'person_id,town\nann.lee@a.org,"Rome\nbo7@b.co.uk,Oslo"\ncy@c.de,Bern'
        )


@pytest.mark.parametrize(
    "text",
    [
        'address,person_id,n\n"Main St\nLeeds",1,2\n',
        'person_id,n,address\n1,2,"Flat 1\n12 Main St, Leeds, UK"\n',
    ],
)
def test_a_cell_s_second_line_may_have_as_many_commas_as_a_row(tmp_path, text):
    assert len(read_content(tmp_path, text).rows) == 1


def test_a_list_loses_nobody_between_two_quotes(tmp_path):
    with pytest.raises(InputError, match="line 2: a stray quote"):
        read_content(tmp_path, 'ann\n"bo\ncy"\ndi\n', ID_LIST)


def test_inches_and_an_address_of_two_lines_are_no_stray_quotes(tmp_path):
    text = (
        'person_id,item,address\n1,5" disk,x\n2,pen,"Flat 1\nMain St\nLeeds, Kent, UK"\n3,7" a,x\n'
    )
    assert [row[1] for row in read_content(tmp_path, text).rows] == ['5" disk', "pen", '7" a']


@given(
    rows=st.lists(st.lists(st.text('a上"\n ', max_size=5), max_size=3), max_size=30),
    newline=st.sampled_from(["\n", "\r\n", "\r"]),
    encoding=st.sampled_from(["utf-8", "utf-16"]),
    block_bytes=st.integers(8, 200),
)
def test_rows_are_counted_as_written_wherever_blocks_end(
    tmp_path_factory, rows, newline, encoding, block_bytes
):
    table = [["person_id", "time", "note"], *[["0", "1", "2"]] * 40]
    table += [[str(k), *row] for k, row in enumerate(rows)]
    csv.writer(text := io.StringIO(), lineterminator=newline, quoting=csv.QUOTE_ALL).writerows(
        table
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(lines, "SCANNED_BYTES", block_bytes)
        patch.setattr(lines, "PARSED_BYTES", block_bytes)
        folder = tmp_path_factory.mktemp("rows")
        read = read_content(folder, text.getvalue().encode(encoding), encoding=encoding)
    assert read.layout.format.rows == len(table)
    assert read.rows == [tuple(row) for row in table[1:] if len(row) == 3]
    assert read.ragged_lines == [k for k, row in enumerate(table, 1) if len(row) != 3]
