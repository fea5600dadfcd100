from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from polars.testing import assert_frame_equal
from real_data import needs_real_data
from stay_checks import city_records, clean, kept_records, match_stays, measure_path, read_trace

from wayfolk.examples.city import build_city
from wayfolk.examples.population import generate_people

MIDNIGHT = datetime(2025, 3, 3)
# B and C are A's neighbours, 500 m off. W is 10 km away and Z 50 km.
LON = {"A": 120.0, "B": 120.005, "C": 119.995, "W": 120.1, "Z": 120.5}
BOTH = pytest.mark.parametrize("method", ["auto", "paper"])


def records(text, person="ann"):
    """`A0 B30` is cell A at midnight and cell B 30 minutes later."""
    rows = [
        (person, MIDNIGHT + timedelta(minutes=float(w[1:])), w[0], LON[w[0]], 30.0)
        for w in text.split()
    ]
    frame = pl.DataFrame(rows, ["person_id", "time", "cell_id", "lon", "lat"], orient="row")
    return frame.with_columns(pl.col("time").dt.cast_time_unit("ms"))


def stays(*files, **settings):
    found, _ = clean(*(records(f) if isinstance(f, str) else f for f in files), **settings)
    minutes = (pl.col("start", "end") - MIDNIGHT).dt.total_minutes()
    return found.select("place_id", minutes).rows()


@BOTH
def test_ping_pong_between_two_cells_is_one_stay(method):
    assert stays("A0 A30 B31 B32 A33 B50 A51 A90", method=method) == [("A", 0, 90)]


@BOTH
def test_ping_pong_among_three_cells_is_one_stay(method):
    assert stays("A0 A20 A40 B41 B42 C43 A44 A90", method=method) == [("A", 0, 90)]


def test_the_cell_that_serves_most_names_the_stay():
    assert stays("B0 A1 A2 A3 B4 A5 A40 A90") == [("A", 1, 90)]


def test_what_counts_as_brief_follows_how_often_a_person_is_seen():
    often = " ".join(f"{'B' if 100 < t <= 140 else 'A'}{t}" for t in range(0, 241, 2))
    assert stays(often) == [("A", 0, 100), ("A", 142, 240)]
    assert stays("A0 A50 A100 B102 B140 A142 A240") == [("A", 0, 240)]


@BOTH
def test_a_jump_out_and_back_at_an_impossible_speed_is_drift(method):
    assert stays("A0 A50 Z50.1 Z50.2 A51 A100", method=method) == [("A", 0, 100)]


@BOTH
def test_a_trip_at_a_possible_speed_is_not_drift(method):
    found = stays("A0 A70 Z130 Z200 A260 A330", method=method)
    assert found == [("A", 0, 70), ("Z", 130, 200), ("A", 260, 330)]


def test_only_the_paper_lets_a_stay_swallow_a_trip_that_was_seen_once():
    day = "A0 A480 W720 A1140 A1400"
    assert stays(day, method="paper") == [("A", 0, 1400)]
    assert stays(day, method="auto") == [("A", 0, 480), ("A", 1140, 1400)]


def test_a_stay_is_more_than_min_stay():
    assert stays("A0 A60") == []
    assert stays("A0 A61") == [("A", 0, 61)]
    assert stays("A0 A21", min_stay="20min") == [("A", 0, 21)]


def test_a_silence_is_a_stay_only_with_the_same_place_on_both_sides():
    assert stays("A0 A10 W610 W620") == []
    assert stays("A0 A10 A610") == [("A", 0, 610)]


def test_a_silence_longer_than_max_gap_ends_a_stay():
    assert stays("A0 A100 A2000 A2100") == [("A", 0, 100), ("A", 2000, 2100)]


def test_a_stay_crosses_midnight_and_the_border_of_two_files():
    assert stays("A1450 A1470", "W1300 A1400 A1430") == [("A", 1400, 1470)]


def test_sectors_of_one_mast_are_one_place():
    sectors = records("A0 A40 A80").with_columns(cell_id=pl.Series(["7-2", "7-1", "7-3"]))
    assert stays(sectors) == [("7-1", 0, 80)]


def test_cells_without_positions_still_give_stays():
    assert stays(records("A0 A40 B41 A42 A80").drop("lon", "lat")) == [("A", 0, 80)]


def test_stays_never_cross_people():
    found, people = clean(pl.concat([records("A0"), records("A90", "bob")]))
    assert found.is_empty()
    assert people["place_id"].to_list() == ["A", "A"]


def test_the_funnel_counts_the_rows_left_after_each_step():
    day = "A0 A0 A10 A20 Z20.1 A21 B22 A23 A70 C75 W90 W95 W99"
    left = clean(records(day), method="paper")[1].row(0, named=True)
    steps = ["known cell", "repeated rows", "drift", "redundancy", "ping-pong", "pass 1", "pass 2"]
    assert [left[step] for step in steps] == [13, 12, 11, 8, 7, 4, 4]


def test_days_are_local():
    rows = records("A900 A1000").with_columns(pl.col("time").dt.replace_time_zone("UTC"))
    assert clean(rows)[1]["days"].item() == 1
    local = rows.with_columns(pl.col("time").dt.convert_time_zone("Asia/Shanghai"))
    assert clean(local)[1]["days"].item() == 2


@given(
    st.lists(st.tuples(st.sampled_from("AAABCWZ"), st.integers(0, 40)), min_size=2, max_size=40),
    st.integers(0, 99),
)
def test_order_repeats_equal_times_and_file_borders_change_nothing(seen, seed):
    rows = records(" ".join(f"{cell}{10 * tick}" for cell, tick in seen))
    mixed = pl.concat([rows, rows.head(3)]).sample(fraction=1, shuffle=True, seed=seed)
    assert_frame_equal(
        clean(mixed[:2], mixed[2:])[0], clean(rows.unique().sort("time", "cell_id"))[0]
    )


@pytest.mark.parametrize("events", [220, 20])
def test_the_true_stays_of_a_city_are_found_from_dense_and_from_sparse_records(events):
    city = build_city(generate_people(80, seed=3), days=14, seed=3)
    found, false = match_stays(clean(city_records(city, events))[0], city)
    assert found >= 0.95
    assert false <= 0.05


def test_nine_in_ten_stays_are_found_from_twenty_calls_a_day_with_no_more_false_ones():
    city = build_city(generate_people(150, seed=3), days=28, seed=3)
    calls = city_records(city, 20, handovers=False)
    (found, false), (plainly, plainly_false) = (
        match_stays(clean(calls, infer_stays=infers)[0], city) for infers in (True, False)
    )
    assert plainly < 0.8 < 0.9 < found
    assert false <= plainly_false


def hourly(cell, first, last):
    return " ".join(f"{cell}{60 * hour}" for hour in range(first, last + 1))


def test_one_record_where_the_person_stays_on_another_day_is_a_stay_of_just_over_min_stay():
    glimpse = f"{hourly('A', 0, 9)} W720 {hourly('A', 15, 33)} {hourly('W', 35, 37)}"
    found, _ = clean(records(glimpse))
    assert stays(glimpse)[1] == ("W", 690, 750)
    assert found["is_stretched"].to_list() == [False, True, False, False]
    assert [stay[0] for stay in stays(glimpse, infer_stays=False)] == ["A", "A", "W"]


def test_a_stay_that_only_a_later_one_tells_of_is_marked_as_hindsight():
    days = f"{hourly('A', 0, 10)} W720 {hourly('A', 14, 33)} {hourly('W', 35, 37)}"
    later = f"{hourly('A', 39, 58)} W3600 {hourly('A', 62, 64)}"
    found, _ = clean(records(f"{days} {later}"))
    assert found.filter(place_id="W")["is_hindsight"].to_list() == [True, False, False]


def test_one_record_on_the_way_is_no_stay():
    way = f"{hourly('A', 0, 20)} W1380 {hourly('Z', 27, 40)}"
    assert [stay[0] for stay in stays(way)] == ["A", "Z"]


def test_a_neighbour_that_only_ever_stands_in_for_a_cell_gets_no_stay():
    night = f"{hourly('A', 0, 20)} B1260 B1380 {hourly('A', 24, 30)} B1830 {hourly('A', 31, 40)}"
    assert stays(night) == [("A", 0, 2400)]


def test_a_real_stay_next_door_is_kept():
    days = f"{hourly('A', 0, 20)} {hourly('B', 21, 24)} {hourly('A', 25, 40)}"
    assert [stay[0] for stay in stays(days)] == ["A", "B", "A"]


@needs_real_data
@BOTH
def test_cleaning_moves_a_real_path_closer_to_gps(method):
    trace = read_trace()
    raw_m, raw_length = measure_path(trace, trace)
    clean_m, clean_length = measure_path(kept_records(trace, method), trace)
    assert np.median(clean_m) < np.median(raw_m)
    assert 1 < clean_length < 0.7 * raw_length
