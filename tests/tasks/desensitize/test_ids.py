"""One spelling of an id, which never makes two people one and never misses an opt-out."""

from datetime import date, datetime
from decimal import Decimal

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from reading import pseudonym, read_column, read_file, read_job

from wayfolk.errors import InputError
from wayfolk.schemas import PERSON, Schema

IDS = Schema({"person_id": PERSON})


def check(folder, people, opt_out=None, calls=None, **settings):
    """What becomes of these people's rows, and the alerts. A frame is written as Parquet."""
    files = {"people.csv": people} | ({} if opt_out is None else {"opt_out": opt_out})
    files |= {"calls.csv": f"person_id,time,peer\n{calls},2024-01-01 10:00,1"} if calls else {}
    tables = read_job(folder, files, **settings)
    counts = "{rows_kept} kept of {rows_read}, {rows_opted_out} opted out"
    return "\n".join([counts.format(**tables.quality["people"]), *tables.alerts])


@pytest.mark.parametrize(
    "column",
    [
        pl.Series([13841455331, 100]),
        pl.Series([13841455331.0, 100.0]),
        pl.Series([Decimal(13841455331), Decimal(100)], dtype=pl.Decimal(38, 10)),
        pl.Series([Decimal(13841455331), Decimal(100)], dtype=pl.Decimal(20, 3)),
        pl.Series([b"13841455331", b"100"]),
        pl.Series(["'13841455331'", '"100"']),
        pl.Series(["13841455331.0000000000", "100.0000000000"], dtype=pl.Categorical),
    ],
    ids=lambda column: str(column.dtype),
)
def test_a_pseudonym_does_not_depend_on_the_column_s_type(tmp_path, column):
    column.to_frame("person_id").write_parquet(tmp_path / "ids.parquet")
    rows, _ = read_file(tmp_path / "ids.parquet", IDS)
    assert set(rows["person_id"]) == {pseudonym("13841455331"), pseudonym("100")}


def test_long_ids_as_32_bit_floats_are_refused(tmp_path):
    pl.DataFrame({"person_id": [13841455331]}).cast(pl.Float32).write_parquet(tmp_path / "ids")
    with pytest.raises(InputError, match="lost their last digits"):
        read_file(tmp_path / "ids", IDS)


@pytest.mark.parametrize("born", [date(1980, 3, 1), datetime(1980, 3, 1), "1980-03-01"])
def test_an_id_of_two_columns_is_the_same_as_it_is_revealed(tmp_path, born):
    pl.DataFrame({"name": ["WANG/AN"], "born": [born]}).write_parquet(tmp_path / "ids")
    rows, _ = read_file(tmp_path / "ids", IDS, columns={"person_id": ["name", "born"]})
    assert rows["person_id"].to_list() == [pseudonym("wang/an-1980-03-01")]
    assert read_column(tmp_path, "person", ["WANG/AN | 1980-03-01"]) == rows["person_id"].to_list()


def test_two_ids_whose_columns_join_to_one_text_stop_the_run(tmp_path):
    inputs = {"people": {"path": "people.csv", "columns": {"person_id": ["shop", "number"]}}}
    assert "2 kept" in check(tmp_path, ["shop,number", "1-2,3", "1,23"], inputs=inputs)
    with pytest.raises(InputError, match="join to the same text"):
        check(tmp_path, ["shop,number", "1-2,3", "1,2-3"], inputs=inputs)


def test_ids_that_differ_only_in_case_stop_the_run_until_the_job_says_what_they_are(tmp_path):
    for people, calls in ((["0035gAb1A", "0035gAb1a"], None), (["0035gAb1A"], "0035gAb1a")):
        with pytest.raises(InputError, match="case_sensitive_ids = true"):
            check(tmp_path, ["person_id", *people], calls=calls)
        check(tmp_path, ["person_id", *people], calls=calls, case_sensitive_ids=False)
    assert "2 kept" in check(tmp_path, ["person_id", "x1aB", "x1Ab"], case_sensitive_ids=True)


@pytest.mark.parametrize(
    "one", ["Wang/Xiaoming", "Anna", "O'Neil, Mary", "Ann7@Example.com", "9f8e7d6c-5b4a", "Émile Z"]
)
def test_names_addresses_and_hexadecimal_ids_still_ignore_case(tmp_path, one):
    assert "1 kept of 2" in check(tmp_path, ["person_id\tlabel", f"{one}\t1", f"{one.upper()}\t1"])


def test_a_list_that_lost_its_zeros_stops_the_run_but_7_may_opt_out_beside_007(tmp_path):
    with pytest.raises(InputError, match="1 of its ids would match people in people"):
        check(tmp_path, ["person_id", "007", "008"], ["7"])
    assert "2 kept of 3, 1 opted out" in check(tmp_path, ["person_id", "007", "008", "7"], ["7"])


def test_a_list_that_matches_nobody_is_named(tmp_path):
    assert "opt_out matches nobody" in check(tmp_path, ["person_id", "A1", "A2"], ["B1"])


@pytest.mark.parametrize(
    "lines",
    [
        ["C1x", "C2x", "person_id", "C3x"],
        ["C1x", "C2x", "C3x", "person_id"],
        ["Opt-outs of March", "", "Person ID", "C1x", "C2x", "C3x"],
        ["C1x,call", "C2x,mail", "person_id,channel", "C3x,call"],
    ],
)
def test_every_id_of_a_list_counts_wherever_its_header_stands(tmp_path, lines):
    said = check(tmp_path, ["person_id", "C1x", "C2x", "C3x", "C4x"], lines)
    assert "1 kept of 4, 3 opted out" in said


FORMS = {
    "national": "0{}".format,
    "without its zero": str,
    "international": "+49{}".format,
    "without its plus": "49{}".format,
    "dialled": "0049{}".format,
    "spaced": lambda number: f"+49 {number[:3]} {number[3:]}",
    "dashed": lambda number: f"0{number[:3]}-{number[3:]}",
    "quoted": "'49{}'".format,
    "a formula": '="0{}"'.format,
    "a float": "{}.0".format,
}
TYPES = [None, pl.String, pl.Int64, pl.Float64, pl.Decimal(38, 10)]


@settings(max_examples=120)
@given(
    forms=st.tuples(*[st.sampled_from(list(FORMS))] * 2),
    kind=st.sampled_from(TYPES),
    region=st.sampled_from([{}, {"region": "DE"}]),
    start=st.sampled_from([15123276000, 17012345600, 19912345600]),
)
def test_however_a_list_spells_or_types_its_ids_they_are_out_or_the_run_stops(
    tmp_path_factory, forms, kind, region, start
):
    numbers = [str(start + k) for k in range(6)]
    people, listed = ([FORMS[form](number) for number in numbers] for form in forms)
    typed = pl.Series(listed[:2]).cast(kind or pl.String, strict=False).to_frame("person_id")
    opt_out = typed if kind and typed["person_id"].count() else ["person_id", *listed[:2]]
    try:
        said = check(tmp_path_factory.mktemp("job"), ["person_id", *people], opt_out, **region)
    except InputError as error:
        assert "2 of its ids would match people" in str(error) and not region
    else:
        assert "4 kept of 6, 2 opted out" in said
