from datetime import date, datetime

import numpy as np
import polars as pl
import pytest

from wayfolk.errors import InputError
from wayfolk.tasks.families import describing
from wayfolk.tasks.families.describing import (
    compare_ends,
    describe_people,
    extract_journeys,
    extract_legs,
    locate_seats,
)

COLUMNS = ["booking_id", "person", "time", "status", "distance_km", "seat", "checkin_no"]
MONDAY, SATURDAY = datetime(2025, 3, 3), datetime(2025, 3, 8)


def ties_of(rows, region=None):
    legs = extract_legs(pl.DataFrame(rows, COLUMNS[: len(rows[0])], orient="row").lazy())
    return describing.describe_travel(extract_journeys(legs, region), legs)


def trips_of(rows):
    return ties_of(rows).select("a", "b", "trips").rows()


def test_travel_features_equal_a_worked_example():
    back = datetime(2025, 3, 5)
    rows = [
        ("A", 0, MONDAY, "flown", 500.0, "12A", 1.0),
        ("A", 1, MONDAY, "flown", 500.0, "12B", 2.0),
        ("A", 0, back, "flown", 500.0, "3A", 10.0),
        ("A", 1, back, "flown", 500.0, "3D", 15.0),
        ("B", 0, SATURDAY, "flown", 300.0, None, None),
        ("B", 1, SATURDAY, "flown", 300.0, "9F", 4.0),
        ("C", 1, SATURDAY, "flown", 100.0, "9F", 4.0),
    ]
    expected = {"trips": 2, "weekday_trips": 1, "weekend_trips": 1, "weekend_share": 0.5}
    expected |= {"distance_km_mean": 650, "distance_km_least": 300, "distance_km_most": 1000}
    expected |= {"seat_gap_mean": 2, "seat_gap_least": 1, "seat_gap_most": 3, "checkin_gap_mean": 3}
    expected |= {"weekday_share": 0.5, "together_share_least": 2 / 3, "together_share_most": 1}
    assert ties_of(rows).select(list(expected)).row(0, named=True) == pytest.approx(expected)


def test_a_code_that_strangers_use_later_is_another_booking():
    later = datetime(2025, 3, 20)
    rows = [("A", 0, MONDAY), ("A", 1, MONDAY), ("A", 2, later), ("A", 3, later)]
    assert trips_of(rows) == [(0, 1, 1), (2, 3, 1)]


@pytest.mark.parametrize(("then", "trips"), [(datetime(2025, 4, 20), 1), (datetime(2026, 3, 3), 2)])
def test_a_late_return_is_one_journey_and_the_same_code_a_year_on_is_two(then, trips):
    rows = [("A", person, time) for person in (0, 1) for time in (MONDAY, then)]
    assert trips_of(rows) == [(0, 1, trips)]


def test_a_passenger_listed_twice_counts_once_and_a_cancelled_one_not_at_all():
    statuses = [
        (0, "booked"),
        (0, "booked"),
        (1, None),
        (2, "cancelled"),
        (3, "booked"),
        (3, "cancelled"),
    ]
    assert trips_of([("A", person, MONDAY, status) for person, status in statuses]) == [(0, 1, 1)]


@pytest.mark.parametrize(
    ("day", "region", "is_off"),
    [
        ((10, 1), "CN", 1),
        ((10, 1), None, 0),
        ((9, 28), "CN", 0),
        ((9, 28), None, 1),
        ((3, 7), "SA", 1),
    ],
)
def test_days_off_follow_the_regions_holidays_and_working_week(day, region, is_off):
    rows = [("A", person, datetime(2025, *day)) for person in (0, 1)]
    assert ties_of(rows, region)["weekend_trips"].item() == is_off


@pytest.mark.parametrize(
    ("seats", "gap"),
    [
        (["12C", "13A"], np.hypot(1.75, 2)),
        (["12h", "012J"], 1),
        (["C12", "12D"], 1),
        (["47", "49"], 2),
    ],
)
def test_seats_lie_a_real_distance_apart(seats, gap):
    one, two = locate_seats(pl.Series(seats)).to_numpy()
    assert np.linalg.norm(one - two) == pytest.approx(gap)


def test_a_booking_past_the_limit_is_refused():
    with pytest.raises(InputError, match="1,001 passengers"):
        ties_of([("NONE", person) for person in range(1001)])


def test_pairing_in_parts_changes_nothing(monkeypatch):
    rows = [(str(code), person) for code in range(9) for person in range(code, code + 4)]
    whole = ties_of(rows)
    monkeypatch.setattr(describing, "PAIRS_AT_ONCE", 20)
    assert ties_of(rows).equals(whole)


def test_people_are_compared_the_same_from_either_end_and_a_gap_stays_a_gap():
    people = pl.DataFrame(
        {
            "person_id": list("abcd"),
            "age": [40.0, 10.0, None, 40.0],
            "sex": ["male", "female", None, "female"],
            "surname": ["x", "x", None, "y"],
        }
    )
    known = describe_people(people, people, date(2025, 1, 1))
    ends = np.array([[0, 1], [0, 2], [0, 3]])
    features = compare_ends(known, ends, {})
    np.testing.assert_equal(features, compare_ends(known, ends[:, ::-1], {}))
    np.testing.assert_equal(features["age_gap"], [30, np.nan, 0])
    np.testing.assert_equal(features["same_surname"], [1, np.nan, 0])
    np.testing.assert_equal(features["older_is_male"], [1, np.nan, 0.5])
