"""What an input means is decided over all its files, and a reading that makes no sense stops."""

from datetime import date, datetime, timedelta

import polars as pl
import pytest
from reading import pseudonym, read_job

from wayfolk.errors import InputError
from wayfolk.tasks.apps.features import extract_sessions
from wayfolk.tasks.people import read_labels


def people(header, cell, count=40):
    """A table of people with one more column, whose cell is made from the row's number."""
    return {"people.csv": [f"person_id,{header}", *(f"p{k},{cell(k)}" for k in range(count))]}


def calls(header, cell, count=40):
    rows = (f"p{k},2026-03-02 10:00,9,{cell(k)}" for k in range(count))
    return {"calls.csv": [f"person_id,time,peer,{header}", *rows]}


def usage(header, *rows):
    return {
        "people.csv": "person_id,sex\nann,F",
        "usage.csv": [f"person_id,app_id,{header}", *(f"ann,{row}" for row in rows)],
    }


def read_usage(folder, files, **keys):
    job = {"targets": ["sex"], "timezone": "America/New_York", "inputs": {"usage": keys}}
    return read_job(folder, files, "demographics", **job)["usage"]


def column(tables, name, input_="people"):
    return tables[input_].read()[name]


def counts(values):
    return dict(values.value_counts().iter_rows())


def test_the_files_that_show_the_order_of_a_date_settle_it_for_the_rest(tmp_path):
    files = {
        f"events/{day}.csv": f"person_id,time,category\np,{day}/03/2026,a" for day in (3, 11, 14)
    }
    assert sorted(column(read_job(tmp_path, files), "time", "events").dt.day()) == [3, 11, 14]


def test_files_that_show_both_orders_leave_a_third_open(tmp_path):
    days = {"a": "14/03/2026", "b": "03/15/2026", "c": "03/04/2026"}
    files = {
        f"events/{name}.csv": f"person_id,time,category\np,{day},a" for name, day in days.items()
    }
    with pytest.raises(InputError, match=r"(?s)c.csv.*day first and month first.*time_format"):
        read_job(tmp_path, files)


def test_each_column_has_its_own_decimal_mark(tmp_path):
    files = {"people.csv": ["person_id;bill;ratio", "a;66,69;0.602", "b;1.011,5;2.782"]}
    rows = read_job(tmp_path, files)["people"].read().sort("bill")
    assert rows.select("bill", "ratio").rows() == [(66.69, 0.602), (1011.5, 2.782)]


def test_a_percentage_is_a_share_as_in_a_spreadsheet(tmp_path):
    tables = read_job(tmp_path, people("used", lambda k: ["12%", "12.3 %"][k % 2]))
    assert set(column(tables, "used")) == {0.12, 0.123}


def test_yes_and_no_are_one_and_zero_in_any_words(tmp_path):
    words = ["yes", "N", "TRUE", "0", "Y", "false", "1", "No"]
    rows = read_job(tmp_path, people("paperless", lambda k: words[k % 8]))["people"].read()
    expected = {pseudonym(f"p{k}"): float(k % 2 == 0) for k in range(40)}
    assert dict(rows.select("person_id", "paperless").iter_rows()) == expected


def test_cabins_called_y_n_and_f_are_no_yes_and_no(tmp_path):
    assert (
        column(read_job(tmp_path, people("cabin", lambda k: "YNF"[k % 3])), "cabin").n_unique() == 3
    )


def test_a_category_is_one_in_full_width_with_a_full_stop_or_a_hyphen(tmp_path):
    spellings = ["Two year", "Ｔｗｏ　ｙｅａｒ", "two-year.", "TWO_YEAR", "A+", "A-"]
    tables = read_job(tmp_path, people("plan", lambda k: spellings[k % 6], 60))
    assert sorted(counts(column(tables, "plan")).values()) == [10, 10, 40]


@pytest.mark.parametrize("header", ["*", "^.*$"])
def test_a_column_may_be_called_as_a_pattern_is(tmp_path, header):
    assert column(read_job(tmp_path, people(header, lambda k: k % 7)), f"({header})").max() == 6


def test_a_band_of_ages_is_read_as_its_lowest(tmp_path):
    bands = ["13-17", "18–24", "65+", "under 18"]
    assert set(column(read_job(tmp_path, people("age", lambda k: bands[k % 4])), "age")) == {
        13,
        17,
        18,
        65,
    }


def test_many_ages_of_0_stop_the_run_until_the_job_says_what_they_are(tmp_path):
    files = people("age", lambda k: k % 2 * 30)
    with pytest.raises(InputError, match=r"(?s)is 0 in 20 of 40 rows.*missing.age = \[0\]"):
        read_job(tmp_path, files)
    for missing, unknown in (([0], 20), ([], 0)):
        tables = read_job(tmp_path, files, inputs={"people": {"missing": {"age": missing}}})
        assert column(tables, "age").null_count() == unknown


def test_infants_among_other_small_children_are_believed(tmp_path):
    assert column(read_job(tmp_path, people("age", lambda k: k % 8)), "age").null_count() == 0


@pytest.mark.parametrize("keys", [{}, {"time_format": "%d%b%y"}])
def test_no_birth_with_a_short_year_lies_ahead(tmp_path, keys):
    tomorrow = date.today() + timedelta(2)
    days = ["07MAY64", "16DEC19", f"{tomorrow:%d%b%y}"]
    tables = read_job(tmp_path, people("dob", days.__getitem__, 3), inputs={"people": keys})
    assert sorted(column(tables, "birth_date").dt.year()) == [tomorrow.year - 100, 1964, 2019]


@pytest.mark.parametrize(
    ("cell", "message"),
    [("2067-05-01", "lies in the future"), ("1900-01-01", "programs count"), ("soon", "be lost")],
)
def test_births_that_make_no_sense_stop_the_run(tmp_path, cell, message):
    with pytest.raises(InputError, match=message):
        read_job(tmp_path, people("birth_date", lambda k: cell if k % 4 else "1980-02-03"))


def test_a_file_whose_numbers_are_all_words_stops_the_run(tmp_path):
    files = {"people/a.csv": people("bill", int, 900)["people.csv"]}
    files["people/b.csv"] = ["person_id,bill", *(f"q{k},high" for k in range(30))]
    with pytest.raises(InputError, match=r"b.csv: 'bill' cannot be read in 30 of 30"):
        read_job(tmp_path, files)


def test_files_with_the_same_people_and_other_columns_are_not_stacked(tmp_path):
    files = {
        f"people/{name}.csv": people(name, lambda k: k % 7)["people.csv"]
        for name in ("bill", "minutes")
    }
    with pytest.raises(InputError, match=r"inputs\.tables"):
        read_job(tmp_path, files)


def test_inputs_that_share_nobody_stop_any_flow(tmp_path):
    files = people("sex", lambda k: "MF"[k % 2]) | {"installs.csv": "person_id,app_id\nx1,a\nx2,b"}
    with pytest.raises(InputError, match="share almost no ids"):
        read_job(tmp_path, files, "demographics", targets=["sex"])


def test_one_column_of_call_types_gives_direction_and_kind(tmp_path):
    files = calls("type", lambda k: ["IN", "OUT", "SMO", "SMT", "GPRS"][k % 5])
    tables = read_job(
        tmp_path, files, inputs={"calls": {"columns": {"direction": "type", "kind": "type"}}}
    )
    pairs = (
        tables["calls"].read().select(pl.concat_str("kind", "direction", separator=" ")).to_series()
    )
    assert counts(pairs) == {"call in": 8, "call out": 8, "sms out": 8, "sms in": 8}
    assert tables.quality["calls"]["rows_filtered"] == 8


def test_codes_that_the_flow_does_not_know_stop_it_until_values_says_what_they_are(tmp_path):
    files = calls("kind", lambda k: [1, 2, 6, 7][k % 4])
    with pytest.raises(InputError, match=r"(?s)codes that are not known.*1, 2, 6, 7.*values.kind"):
        read_job(tmp_path, files)
    tables = read_job(tmp_path, files, inputs={"calls": {"values": {"kind": {"sms": [6, 7]}}}})
    assert counts(column(tables, "kind", "calls")) == {"call": 20, "sms": 20}


def test_a_column_of_kinds_that_is_not_read_is_queried(tmp_path):
    files = calls("service", lambda k: ["Voice", "SMS"][k % 2])
    with pytest.raises(InputError, match=r'columns.kind = "service"'):
        read_job(tmp_path, files)
    assert read_job(tmp_path, files, inputs={"calls": {"ignore": ["service"]}})["calls"].rows == 40


def test_a_sex_of_0_is_unknown_beside_1_and_2_and_queried_beside_1_alone(tmp_path):
    ties = {"ties.csv": "person_a,person_b\np1,p2"}
    tables = read_job(tmp_path, ties | people("sex", lambda k: k % 3, 30), "families")
    assert counts(column(tables, "sex")) == {None: 10, "male": 10, "female": 10}
    with pytest.raises(InputError, match="either may be male"):
        read_job(tmp_path, ties | people("sex", lambda k: k % 2), "families")


def test_a_word_for_unknown_or_minus_one_is_no_label(tmp_path):
    labels = ["left", "stayed", "Unknown", "?"]
    read = column(read_job(tmp_path, people("label", lambda k: labels[k % 4])), "label")
    assert counts(read_labels(read, "file", "left")) == {True: 10, False: 10, None: 20}
    assert read_labels(pl.Series(["1", "0", "-1"]), "file").to_list() == [True, False, None]
    assert read_labels(pl.Series(["1", "-1"]), "file").to_list() == [True, False]


@pytest.mark.parametrize(
    ("header", "cell", "keys"),
    [
        ("duration", "00:03:25", {}),
        ("duration", "3m25s", {}),
        ("duration_ms", 205_000, {"columns": {"duration_s": "duration_ms"}}),
        ("duration", 205_000, {"units": {"duration_s": "ms"}}),
        ("talk,ring", "200,5", {"columns": {"duration_s": ["talk", "ring"]}}),
        ("duration", "took 205 secs!", {"extract": {"duration_s": r"took (\d+)"}}),
    ],
)
def test_a_length_of_205_seconds(tmp_path, header, cell, keys):
    tables = read_job(tmp_path, calls(header, lambda k: cell), inputs={"calls": keys})
    assert set(column(tables, "duration_s", "calls")) == {205}


def test_lengths_that_are_mostly_hours_stop_the_run(tmp_path):
    with pytest.raises(InputError, match=r"units.duration_s"):
        read_job(tmp_path, calls("duration", lambda k: 205_000))


def test_several_columns_with_no_meaning_together_stop_the_run(tmp_path):
    with pytest.raises(InputError, match=r"columns.label: several"):
        read_job(
            tmp_path,
            people("a,b", lambda k: "1,0"),
            inputs={"people": {"columns": {"label": ["a", "b"]}}},
        )


def test_where_keeps_rows_and_counts_the_rest(tmp_path):
    files = people("country", lambda k: ["France", "FRANCE", "Spain", ""][k % 4])
    held = read_job(tmp_path, files, inputs={"people": {"where": {"country": "France"}}}).quality[
        "people"
    ]
    assert (held["rows_kept"], held["rows_filtered"]) == (20, 20)
    with pytest.raises(InputError, match="empty: left out by `where`"):
        read_job(tmp_path, files, inputs={"people": {"where": {"country": "Peru"}}})


def test_each_match_of_extract_is_an_app(tmp_path):
    files = {
        "people.csv": "person_id,sex\nann,F",
        "installs.csv": "person_id,app_id\nann,<mail><chat>",
    }
    inputs = {"installs": {"extract": {"app_id": r"<(\w+)>"}}}
    tables = read_job(tmp_path, files, "demographics", targets=["sex"], inputs=inputs)
    assert sorted(column(tables, "app_id", "installs")) == ["chat", "mail"]


def test_the_first_host_that_is_not_empty_counts_however_it_is_written(tmp_path):
    cells = [
        "-,a.example",
        "GET http://a.example/x HTTP/1.1,b.example",
        "http%3A//a.example%2Fq,",
        "-,-",
    ]
    files = {
        "web.csv": [
            "person_id,time,url,sni",
            *(f"p{k},2026-03-02,{cell}" for k, cell in enumerate(cells)),
        ]
    }
    tables = read_job(tmp_path, files, inputs={"web": {"columns": {"host": ["url", "sni"]}}})
    assert sorted(counts(column(tables, "host", "web")).values()) == [1, 3]
    assert column(tables, "host", "web").null_count() == 1


def test_what_programs_write_for_nobody_is_no_person(tmp_path):
    ids = ["None", "(not set)", "00000000-0000-0000-0000-000000000000", "undefined", "0", "ann"]
    tables = read_job(tmp_path, {"people.csv": ["person_id,bill", *(f"{one},1" for one in ids)]})
    assert (tables.people, tables.quality["people"]["rows_filtered"]) == (2, 4)


def test_an_id_with_far_more_rows_than_anyone_is_queried_by_its_line(tmp_path):
    rows = [
        f"{'shop77' if k >= 100 else k},2026-03-02 10:{k // 60:02}:{k % 60:02},a"
        for k in range(200)
    ]
    files = {"events.csv": ["person_id,time,category", *rows]}
    with pytest.raises(InputError, match="the id on line 102 has 50%") as raised:
        read_job(tmp_path, files)
    assert "shop77" not in str(raised.value)
    assert (
        read_job(tmp_path, files, inputs={"events": {"missing": {"person_id": ["shop77"]}}}).people
        == 100
    )


def test_rows_that_only_an_unread_column_tells_apart_both_count_and_a_true_repeat_once(tmp_path):
    header, rows = (
        "person_id,time,category,value,receipt",
        [f"p,2026-03-02,top-up,10,{k}" for k in "AAB"],
    )
    tables = read_job(
        tmp_path, {"events/1.csv": [header, *rows], "events/2.csv": [header, rows[2]]}
    )
    assert column(tables, "value", "events").sum() == 20
    assert tables.quality["events"]["rows_repeated"] == 2


@pytest.mark.parametrize(
    ("header", "keys"),
    [("start_utc", {"columns": {"start": "start_utc"}}), ("start", {"timezone": "UTC"})],
)
def test_unmarked_times_are_utc_where_the_header_or_the_job_says_so(tmp_path, header, keys):
    read = read_usage(tmp_path, usage(header, "a,2026-03-02 14:00", "a,2026-03-03"), **keys).read()
    assert sorted(read["start"].dt.replace_time_zone(None)) == [
        datetime(2026, 3, 2, 9),
        datetime(2026, 3, 3),
    ]


def test_with_each_row_s_zone_its_own_hour_counts(tmp_path):
    rows = ["a,2026-03-02T00:00Z,Asia/Tokyo", "b,2026-03-02T17:00Z,America/Los_Angeles"]
    rows += [
        "c,2026-03-02 09:00,Europe/Oslo",
        "d,2026-03-02T13:00Z,-240",
        "e,2026-03-02T03:30Z,+05:30",
        "f,2026-03-02T14:00Z,",
    ]
    with pytest.raises(InputError, match='timezone = "tz"'):
        read_usage(tmp_path, usage("start,tz", *rows))
    assert (
        read_usage(tmp_path, usage("start,tz", *rows), timezone="tz")
        .read()["start"]
        .dt.hour()
        .to_list()
        == [9] * 6
    )


def test_events_pair_into_launches_with_lengths(tmp_path):
    events = [
        "a,10:00:00,FG",
        "b,10:00:05,FG",
        "a,10:00:05,BG",
        "a,10:00:07,other",
        "a,11:00:00,BG",
    ]
    files = usage("start,kind", *(row.replace(",", ",2026-03-02 ", 1) for row in events))
    read = read_usage(tmp_path, files, values={"kind": {"start": ["FG"], "stop": ["BG"]}})
    assert extract_sessions(read.scan()).collect().sort("app_id").select(
        "app_id", "seconds"
    ).rows() == [("a", 5), ("b", None)]


def test_daily_totals_add_up(tmp_path):
    files = usage("start,launches,duration_s", "a,2026-03-02,11,100", "a,2026-03-02,2,50")
    assert extract_sessions(read_usage(tmp_path, files).scan()).collect().select(
        "launches", "seconds"
    ).rows() == [(13, 150)]


def test_a_name_and_a_birth_date_are_one_person_whatever_the_title_and_the_spelling(tmp_path):
    spellings = [
        "LEE/ANN MRS,1988-06-12",
        "LEE/ANN,12JUN1988",
        "Ms LEE/ANN,12/06/1988",
        "LEE/BO,25/06/1988",
    ]
    files = {"bookings.csv": ["pnr,name,born", *(f"B{k},{one}" for k, one in enumerate(spellings))]}
    files["opt_out.csv"] = "person_id\nLEE/BO MR | 25JUN1988"
    tables = read_job(
        tmp_path,
        files,
        "families",
        inputs={"bookings": {"columns": {"person_id": ["name", "born"]}}},
    )
    assert (
        column(tables, "person_id", "bookings").to_list() == [pseudonym("lee/ann-1988-06-12")] * 3
    )


def test_a_wife_s_slavic_surname_is_her_husband_s(tmp_path):
    names = [
        "TOPEROV",
        "TOPEROVA",
        "Novák",
        "Nováková",
        "Kowalski",
        "Kowalska",
        "Иванов",
        "Иванова",
    ]
    files = {"ties.csv": "person_a,person_b\np1,p2"} | people("surname", names.__getitem__, 8)
    assert (
        list(counts(column(read_job(tmp_path, files, "families"), "surname")).values()) == [2] * 4
    )


def test_a_file_whose_times_lie_decades_from_the_rest_stops_the_run(tmp_path):
    files = {
        f"events/{year}.csv": f"person_id,time,category\np,{year}-03-02,a" for year in (1978, 2026)
    }
    with pytest.raises(InputError, match=r"(?s)1978.csv: .*ending in 1978.*time_format"):
        read_job(tmp_path, files)


def test_a_row_repeats_another_by_its_columns_names_and_not_by_their_order(tmp_path):
    def file(header, *cells):
        return [f"person_id,time,{header}", *(f"p{k},2026-03-02,{cells[k % 2]}" for k in range(40))]

    files = {
        "logs.orders/a.csv": file("bill,refund", "1,2", "3,4"),
        "logs.orders/b.csv": file("refund,bill", "2,1", "4,3"),
        "logs.orders/c.csv": file("refund,bill", "1,2", "3,4"),
        "logs.orders/d.csv": file("bill,tip", "1,2", "3,4"),
    }
    assert read_job(tmp_path, files, outcome={"log": "orders"})["logs.orders"].rows == 120
