from datetime import date, datetime, timedelta

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from stay_checks import judge_movement, move

from wayfolk.tasks.next_location.totals import withhold_small_groups

MONDAY = datetime(2025, 3, 3)
LON = {"H": 120.0, "W": 120.1, "G": 120.2, "N": 120.0001}  # N is in H's square
OFFICE, NIGHTS, IDLE = "H0-8 W9-17 H18-24", "H8-21 W22-31", "H0-24"


def stays(*days, person="ann", first=MONDAY, zone=None):
    """Each day as `H0-8 W9-17`: places with their hours from that day's midnight."""
    rows = [
        (person, word[0], *(first + timedelta(day, hours=float(h)) for h in word[1:].split("-")))
        for day, text in enumerate(days)
        for word in text.split()
    ]
    frame = pl.DataFrame(rows, ["person_id", "place_id", "start", "end"], orient="row")
    return frame.with_columns(
        pl.col("start", "end").dt.cast_time_unit("ms").dt.replace_time_zone(zone),
        lon=pl.col("place_id").replace_strict(LON),
        lat=30.0,
    )


def anchors(*days, **calendar):
    """Of someone with these days, in a fortnight's records."""
    everyone = pl.concat([stays(*days), stays(*[IDLE] * 13, "H0-23", person="bob")])
    return move(everyone, **calendar).anchors.row(0, named=True)


@pytest.mark.parametrize(
    ("days", "home", "work"),
    [
        (([OFFICE] * 5 + [IDLE] * 2) * 2, "H", "W"),
        (([NIGHTS] * 5 + ["H8-24", IDLE]) * 2, "H", "W"),
        (["H0-10 G11-12.5 H13-24"] * 14, "H", None),
        (["", "H15-24", OFFICE, OFFICE, "H0-9"], None, None),
        ((["W9-17"] * 5 + [""] * 2) * 2, None, "W"),
        (["W9-113", *[""] * 6] * 2, None, None),
        ([IDLE] * 7 + ["G0-24"] * 7, None, None),
        (([OFFICE, OFFICE.replace("W", "G")] * 2 + [IDLE] * 3) * 2, "H", None),
        (
            ([OFFICE, "H0-8 W9-17 G18-24", "G0-8 W9-17 H18-24", OFFICE, OFFICE] + [IDLE] * 2) * 2,
            "H",
            "W",
        ),
        ([NIGHTS] * 14, None, None),
    ],
    ids=[
        "an office worker",
        "a night worker",
        "no job",
        "a visitor",
        "commutes in from outside",
        "the same, with the silent nights taken for a stay",
        "moved house halfway",
        "two jobs",
        "some nights at a friend's",
        "away every single night",
    ],
)
def test_home_and_work_are_named_where_they_are_clear(days, home, work):
    found = anchors(*days)
    assert (found["home"], found["work"]) == (home, work)


def test_holidays_are_no_working_days():
    days = [OFFICE] * 3 + [IDLE] * 11
    holidays = [date(2025, 3, day) for day in (6, 7, 10, 11, 12, 13, 14)]
    assert anchors(*days)["work"] is None
    found = anchors(*days, days_off=holidays)
    assert (found["work"], found["work_working_day_share"], found["home_night_share"]) == (
        "W",
        1,
        1,
    )


def test_a_day_s_range_as_worked_out_by_hand():
    found = move(stays("H7-8 W9-17 H18-20 W21-22")).anchors.row(0, named=True)
    km = 0.1 * 111.195 * 3**0.5 / 2
    assert found["radius_of_gyration_km"] == pytest.approx(km / 2, abs=1e-3)
    assert found["km_a_day"] == pytest.approx(3 * km, abs=3e-3)
    assert found["places_a_day"] == 2


def test_trips_join_one_person_s_stays_at_different_places_and_flows_skip_long_silences():
    found = move(pl.concat([stays("H0-8 H9-10 W11-17", "", "G1-5"), stays("H0-8", person="bob")]))
    hours = (pl.col("start", "end") - MONDAY).dt.total_hours()
    assert found.trips.select("origin", "destination", hours).rows() == [
        ("H", "W", 10, 11),
        ("W", "G", 17, 49),
    ]
    assert found.flows.select("day", "people", "trips").rows() == [(MONDAY.date(), 1, 1)]


def test_check_ins_in_a_row_at_one_place_are_one_stay():
    visits = stays("W9-9 W12-12 G14-14").with_columns(end=pl.lit(None, pl.Datetime("ms")))
    found = move(visits)
    assert sorted(found.presence["hour"].dt.hour()) == [9, 10, 11, 14]
    assert found.trips["start"].dt.hour().to_list() == [12]


@pytest.mark.parametrize(
    ("zone", "day", "hours"),
    [
        ("Europe/Berlin", date(2025, 3, 30), 23),
        ("Europe/Berlin", date(2025, 10, 26), 25),
        ("America/Santiago", date(2025, 9, 7), 23),
        ("Asia/Kathmandu", date(2025, 3, 30), 24),
    ],
)
def test_a_day_has_as_many_hours_as_pass_in_it(zone, day, hours):
    eve = datetime.combine(day - timedelta(1), datetime.min.time())
    presence = move(stays("H20.5-55", first=eve, zone=zone)).presence
    presence = presence.filter(pl.col("hour").dt.date() == day)
    assert presence["people"].to_list() == [1] * hours
    assert set(presence["hour"].dt.minute()) == {0}


_SPANS = st.tuples(st.sampled_from("HNW"), st.integers(0, 40), st.integers(0, 12))


@given(st.lists(st.lists(_SPANS, min_size=1, max_size=6), min_size=1, max_size=3))
def test_presence_counts_a_person_once_in_each_hour_and_zone_that_they_touch(people):
    rows = pl.concat(
        stays(" ".join(f"{p}{at / 4}-{(at + long) / 4}" for p, at, long in spans), person=str(k))
        for k, spans in enumerate(people)
    )
    touched = {
        (k, place == "W", quarter // 4)
        for k, spans in enumerate(people)
        for place, at, long in spans
        for quarter in range(at, at + max(long, 1))
    }
    presence = move(rows.sort("person_id", "start")).presence
    counted = presence.select(pl.col("hour").dt.hour().repeat_by("people").explode())["hour"]
    assert sorted(counted) == sorted(hour for _, _, hour in touched)


@pytest.mark.parametrize(("events", "handovers"), [(100, True), (20, False)])
def test_a_city_of_night_workers_the_jobless_and_visitors_gets_its_anchors(events, handovers):
    homes, workplaces, flows = judge_movement(150, 21, 2, events, handovers)
    assert homes[0] >= 0.97
    assert workplaces[0] >= 0.93
    assert homes[1] + workplaces[1] <= 1
    assert flows == pytest.approx(1, abs=0.03 if handovers else 0.15)


_GROUPS = st.tuples(st.sampled_from("HWG"), st.sampled_from("HWG"), st.integers(1, 40))


@given(st.lists(_GROUPS, min_size=1, max_size=7))
def test_no_total_gives_a_count_of_under_fifteen_people_directly_or_by_subtraction(groups):
    week = [OFFICE] * 4 + [IDLE] * 2
    everyone = pl.concat(
        stays(*(day.translate(str.maketrans("HW", home + work)) for day in week))
        .join(pl.select(copy=pl.int_range(size)), how="cross")
        .with_columns(person_id=pl.format(f"{number}-{{}}", "copy"))
        for number, (home, work, size) in enumerate(groups)
    )
    found = move(everyone.sort("person_id", "start"))
    whole = {name: getattr(found, name) for name in ("flows", "commutes", "presence")}
    tables, accounts = withhold_small_groups(whole)
    flows, commutes, presence = tables.values()
    direct = [flows["people"], flows["trips"], commutes["people"], *presence[:, 2:]]
    assert all((counts.drop_nulls() >= 15).all() for counts in direct)
    commuters = commutes.group_by(zone="home").agg(commuters=pl.sum("people"))
    differences = presence.join(commuters, "zone", "left").select(
        visitors=pl.col("people") - pl.col("residents"),
        residents=pl.col("people") - pl.col("visitors"),
        others=pl.col("residents") - pl.col("commuters"),
    )
    assert not any(counts.is_between(1, 14).any() for counts in differences)
    for name, rows in whole.items():
        assert len(tables[name]) == (rows["people"] >= 15).sum()
        withheld, counted = (
            accounts[name]["withheld"],
            rows["trips" if "trips" in rows else "people"],
        )
        if withheld is not None:
            assert not 0 < withheld < 15
            assert withheld + accounts[name]["shown"] == counted.sum()
