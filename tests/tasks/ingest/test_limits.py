"""Damaged files, and files past a limit, are refused by name."""

import gzip

import polars as pl
import pytest
from reading import PEOPLE, read_file, read_text

from wayfolk.errors import InputError

ROWS = "person_id,plan\n" + "".join(f"{k},p{k % 3}\n" for k in range(5000))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (gzip.compress(ROWS.encode())[:-300], "cut short"),
        (b"PK\x03\x04 and then nothing", "cut short"),
        (b"PAR1 and then nothing", "cut short"),
        (b"\xd0\xcf\x11\xe0 and then nothing", "cut short"),
        (b"\x89PNG\r\n\x1a\n" + bytes(range(256)) * 40, "not text"),
        (ROWS.replace("17,p2", '17,"p2', 1), "never closed"),
        (b"person_id,plan\n1," + b"x" * (9 << 20), "line is over 4 MB"),
        (b"person_id,plan\n1," + b"x" * (5 << 20) + b"\n2,a\n", "line is over 4 MB"),
        (ROWS.encode() + b"1," + b"x" * (4 << 20) + b"\n2,a\n", "line is over 4 MB"),
        (("person_id,plan\n1," + "上" * (2 << 20)).encode("utf-16"), "line is over 4 MB"),
        (b"7z\xbc\xaf\x27\x1c\x00\x04" + bytes(range(256)), "x-7z-compressed. Unpack it"),
        ("\n" * 300 + ROWS, "first 200 rows are empty"),
        ("person_id," + ",".join(f"c{k}" for k in range(10_000)) + "\n", "limit is 10,000"),
        ("person_id,plan,Plan\n1,a,b\n", "two columns are called"),
    ],
    ids=lambda value: value if len(value) < 25 else "",
)
def test_the_cause_is_named(tmp_path, content, cause):
    with pytest.raises(InputError, match=f"table.csv: .*{cause}"):
        read_text(tmp_path, content, PEOPLE)


def test_a_small_archive_of_a_terabyte_is_refused_at_its_start(tmp_path):
    bomb = gzip.compress(b"1,a\n" * (4 << 20), 9) * 64
    with pytest.raises(InputError, match="unpacks to over 200 times"):
        read_text(tmp_path, bomb + b"never reached: reading this would be another error", PEOPLE)


def test_text_in_a_wrongly_stated_encoding_is_refused(tmp_path):
    with pytest.raises(InputError, match="not utf-8 text"):
        read_text(tmp_path, "person_id,town\n1,杭州\n".encode("gbk"), PEOPLE, encoding="utf-8")


def test_a_parquet_file_with_too_many_columns_is_refused(tmp_path):
    pl.DataFrame({f"c{k}": [1] for k in range(10_001)}).write_parquet(tmp_path / "wide")
    with pytest.raises(InputError, match="limit is 10,000"):
        read_file(tmp_path / "wide", PEOPLE)
