import polars as pl
import pytest
from reading import PEOPLE, pseudonym, read_column, read_text

from wayfolk.errors import InputError
from wayfolk.schemas import AGE, PERSON, TIME, Column, Schema, optional
from wayfolk.tasks.desensitize.cells import Rules
from wayfolk.tasks.desensitize.text import hash_hosts


def test_ids_are_text_and_what_a_spreadsheet_did_to_them_is_mended(tmp_path):
    cells = ["007", "7", "7.0", " 7 ", "'007", '="007"', "Ab1", "AB1"]
    expected = ["007", "7", "7", "7", "007", "007", "ab1", "ab1"]
    assert read_column(tmp_path, "person", cells) == [pseudonym(one) for one in expected]


def test_points_in_ids_mark_thousands_and_a_dash_or_a_total_is_nobody(tmp_path):
    assert read_column(tmp_path, "person", ["7", "1.234"]) == [pseudonym("7"), pseudonym("1234")]
    assert read_column(tmp_path, "person", ["1.5", "-", "Total"]) == [pseudonym("1.5")]


def test_booking_7_is_not_person_7(tmp_path):
    assert read_column(tmp_path, "code", ["7"]) == [pseudonym("code\x1f7")]


def test_letter_case_parts_ids_when_the_job_says_so(tmp_path):
    ids = read_column(tmp_path, "person", ["Ab1", "AB1"], Rules(case_sensitive_ids=True))
    assert ids == [pseudonym("Ab1"), pseudonym("AB1")]


@pytest.mark.parametrize(("cell", "cause"), [("1.23456E+19", "digits"), ("139****9876", "masked")])
def test_ruined_ids_are_refused_without_being_shown(tmp_path, cell, cause):
    with pytest.raises(InputError, match=cause) as raised:
        read_column(tmp_path, "person", ["1", cell])
    assert cell not in str(raised.value)


def test_an_id_may_be_made_of_several_columns(tmp_path):
    text = "lac,ci\n1,23\n12,3\n"
    rows, _ = read_text(
        tmp_path, text, Schema({"cell_id": Column("key")}), columns={"cell_id": ["lac", "ci"]}
    )
    assert rows["cell_id"].to_list() == ["1-23", "12-3"]


def test_a_birth_date_that_is_part_of_the_id_is_still_a_birth_date(tmp_path):
    text, schema = "name,birth_date\nAnn,1990-05-17\n", Schema({"person_id": PERSON} | AGE)
    rows, _ = read_text(tmp_path, text, schema, columns={"person_id": ["name", "birth_date"]})
    assert rows.cast(str).rows() == [(pseudonym("ann-1990-05-17"), "1990-05-17")]


def test_of_a_url_only_a_hash_of_the_host_is_kept(tmp_path):
    cells = [
        "HTTPS://ann:pw@M.Booking.com:8443/u/ann?q=1",
        "booking.com.",
        "10.0.0.1:80/x",
        "[::1]:80",
    ]
    hosts = hash_hosts(pl.Series(["m.booking.com", "booking.com", "10.0.0.1", "::1"]))
    assert read_column(tmp_path, "host", cells) == hosts.to_list()
    assert hosts[0].endswith("." + hosts[1]) and hosts.str.contains(r"^[0-9a-f.]{12,}$").all()


def test_a_surname_is_found_without_title_case_or_accent(tmp_path):
    cells = ["MÜLLER/HANS MR", "Muller, Mrs. Eva", "Dr Eva müller", "王小明"]
    assert read_column(tmp_path, "name", cells) == [pseudonym("text\x1fmuller")] * 3 + [
        pseudonym("text\x1f王")
    ]


def test_na_is_missing_except_among_country_codes(tmp_path):
    assert read_column(tmp_path, "text", ["gold", "NA", r"\N", " "]) == ["gold", None, None, None]
    assert read_column(tmp_path, "text", ["DE", "NA", "ZA", "NULL"]) == ["DE", "NA", "ZA", None]


def test_thousands_separators_are_read(tmp_path):
    cells = ["1,234.5", "1 234", "1'234", "12,34,567", "−2", "1e3", "($1,200.50)", "7-", "４２"]
    expected = [1234.5, 1234, 1234, 1234567, -2, 1000, -1200.5, -7, 42]
    assert read_column(tmp_path, "number", cells) == expected


def test_a_number_that_fits_both_decimal_marks_is_refused_until_the_job_settles_it(tmp_path):
    text, schema = "person_id;bill\n1;1,234\n2;17\n", Schema({"bill": Column("number")})
    with pytest.raises(InputError, match='decimal = ","'):
        read_text(tmp_path, text, schema)
    assert read_text(tmp_path, text, schema, decimal=",")[0]["bill"].to_list() == [1.234, 17]


def test_an_unreadable_age_is_emptied_and_its_person_kept(tmp_path):
    rows, reader = read_text(
        tmp_path, "person_id,age\n1,secret\n2,999\n3,40\n", Schema({"person_id": PERSON} | AGE)
    )
    assert sorted(rows["age"].fill_null(-1)) == [-1, -1, 40]
    assert sum(reader.tally.notes.values()) == 2


def test_someone_who_opted_out_is_gone_as_a_person_and_as_a_peer(tmp_path):
    schema = Schema({"person_id": PERSON, "peer": optional("peer")})
    rows, reader = read_text(tmp_path, "person_id,peer\nann,bo\nbo,ann\n", schema, excluded=["ann"])
    assert rows.select("person_id", "peer").rows() == [(pseudonym("bo"), None)]
    assert reader.tally.opted_out == 1


IDENTIFYING = {
    "Customer Name": lambda k: f"Ann {chr(65 + k % 20)}.",
    "reach": lambda k: f"ann{k % 9}@example.com",
    "x1": lambda k: f"138{k % 30:08}",
    "x2": lambda k: f"+44 20 7946 {k % 7:04}",
    "x3": lambda k: f"{k % 8:03}-45-6789",
    "Mobile": lambda k: 5550000 + k % 40,
    "AccountNo": lambda k: 31 * k,
    "remark": lambda k: f"called about offer {k}",
    "x4": lambda k: 52_000_000 + 104_729 * (k % 60),
    "Name on card": lambda k: f"Ann {chr(65 + k % 5)}.",
    "客户姓名": lambda k: "王李张刘陈"[k % 5],
    "Religion": lambda k: "abc"[k % 3],
}
HARMLESS = {
    "PhoneService": lambda k: ["Yes", "No"][k % 2],
    "email": lambda k: k % 2,
    "plan_name": lambda k: f"plan {k % 5}",
    "bytes": lambda k: 7 ** (5 + k % 9) + k,
    "bill": lambda k: k * 1.37,
    "rupiah": lambda k: 10_000_000 + 500_000 * (k % 40),
    "since": lambda k: 20240101 + k % 28,
    "store_id": lambda k: k % 6,
    "joined": lambda k: f"2024-01-{k % 28 + 1:02}",
}


def write_people(columns):
    lines = [
        ["person_id", *columns],
        *([k, *(cell(k) for cell in columns.values())] for k in range(100)),
    ]
    return "".join(",".join(map(str, line)) + "\n" for line in lines)


def test_columns_that_identify_are_dropped_and_their_lookalikes_kept(tmp_path):
    rows, reader = read_text(tmp_path, write_people(IDENTIFYING | HARMLESS), PEOPLE)
    assert set(reader.meaning.dropped) == set(IDENTIFYING)
    assert set(reader.meaning.roles) == set(HARMLESS)
    assert rows.null_count().sum_horizontal().item() == 0


def test_ids_are_told_by_people_and_not_by_rows(tmp_path):
    people = [(5000 + 7 * k, f"Ann {k}", 5000 + 7 * (k * k % 97), k % 4) for k in range(100)]
    text = "person_id,x1,x2,x3\n" + "".join("{},{},{},{}\n".format(*one) for one in people * 3)
    assert list(read_text(tmp_path, text, PEOPLE)[1].meaning.roles) == ["x3"]


def test_a_long_whole_number_keeps_five_digits(tmp_path):
    cells = [13943977702, 7654321, 123456, 1234567.89, 20240131, *range(95)]
    rows, _ = read_text(tmp_path, write_people({"bill": cells.__getitem__}), PEOPLE)
    assert {"13944000000", "7654300", "123456", "1234567.89", "20240131"} < set(rows["other:bill"])


def test_a_time_in_the_future_is_rejected_from_a_log(tmp_path):
    text = "person_id,time\n1,2024-01-01\n1,2099-01-19\n"
    rows, reader = read_text(tmp_path, text, Schema({"person_id": PERSON, "time": TIME}))
    assert (len(rows), reader.tally.rejected) == (1, {"time lies in the future": 1})


def test_with_positions_a_row_that_holds_one_of_our_names_is_no_header(tmp_path):
    text = "".join(f"P{k:03},{'TIME' if k == 4 else 'ONEWAY'},2024-01-01\n" for k in range(9))
    schema = Schema({"person_id": PERSON, "time": TIME})
    rows, reader = read_text(tmp_path, text, schema, columns={"person_id": 1, "time": 3})
    assert (len(rows), reader.plan.layout.header) == (9, ())


def test_a_stray_identifier_in_a_kept_column_is_emptied(tmp_path):
    strays = {
        1: "call 13800138000",
        2: "ann@example.com",
        3: "https://shop.example/u/ann",
        4: "13800138000",
    }
    rows, _ = read_text(
        tmp_path, write_people({"note": lambda k: strays.get(k, "none")}), PEOPLE, spelt=True
    )
    assert set(rows["other:note"]) == {"none", "shop.example", None}


def test_text_that_is_only_compared_is_pseudonymised(tmp_path):
    schema = Schema({"person_id": PERSON}, others="compared")
    rows, _ = read_text(tmp_path, "person_id,born_in,floor\n1,Oslo,3\n2,OSLO,3\n", schema)
    assert rows.drop("person_id").unique().rows() == [(pseudonym("text\x1foslo"), "3")]
