from datetime import date, datetime, timedelta

import polars as pl
from reading import pseudonym

from wayfolk.tasks.features.calls import read_starter_numbers, sort_calls
from wayfolk.tasks.features.catalogue import list_features
from wayfolk.tasks.features.measures import Window, measure_features

PEOPLE = ["ann", "bob", "idle"]
NOON = datetime(2025, 3, 14, 12)


def call(person, peer, after=timedelta(0), country="CN", **more):
    row = {"person_id": person, "peer": peer, "time": NOON + after, "peer_country": country}
    return row | {"peer_abroad": country not in ("CN", None), "duration_s": 60.0} | more


def measure(*rows):
    """Each person's features over the 14 days before 15 March."""
    calls = pl.DataFrame(
        rows, schema_overrides={"peer": pl.String, "peer_country": pl.String}
    ).lazy()
    services = pl.DataFrame({"number": ["95583"], "category": ["airline"]})
    topics = sort_calls(calls, calls, pl.Series(PEOPLE), services)
    features = list_features(["calls"], {"calls_service": ["airline"]}, "auto")
    measured = measure_features(topics, features, len(PEOPLE), Window(date(2025, 3, 15), 14))
    return dict(zip(PEOPLE, measured.to_dicts(), strict=True))


def test_a_person_with_no_records_gets_zeros():
    assert set(measure(call("ann", "bob"))["idle"].values()) == {0}


def test_a_row_with_no_direction_is_outgoing_for_its_person_and_incoming_for_its_peer():
    found = measure(call("ann", "bob"))
    assert (found["ann"]["calls_out_count"], found["ann"]["calls_in_count"]) == (1, 0)
    assert (found["bob"]["calls_out_count"], found["bob"]["calls_in_count"]) == (0, 1)


def test_a_call_logged_once_per_side_counts_once_for_each():
    undirected = measure(call("ann", "bob"), call("bob", "ann", timedelta(seconds=1)))
    directed = measure(call("ann", "bob", direction="out"), call("bob", "ann", direction="in"))
    for found in (undirected, directed):
        assert found["ann"]["calls_domestic_count"] == found["bob"]["calls_domestic_count"] == 1
    assert directed["bob"]["calls_in_count"] == 1


def test_a_withheld_number_is_a_call_with_no_peer():
    ann = measure(call("ann", None, country=None))["ann"]
    assert (ann["calls_domestic_count"], ann["calls_domestic_peers"]) == (1, 0)


def test_a_negative_duration_is_a_missed_call_of_no_seconds():
    ann = measure(call("ann", "x", duration_s=-1.0), call("ann", "y"))["ann"]
    assert [
        ann[f"calls_{name}"] for name in ("missed_count", "domestic_count", "domestic_seconds")
    ] == [1, 2, 60]


def test_a_message_is_not_a_domestic_call():
    ann = measure(call("ann", "x", kind="sms"))["ann"]
    assert (ann["calls_sms_count"], ann["calls_domestic_count"]) == (1, 0)


def test_calls_abroad_worked_by_hand():
    days_ago = {"tokyo": -7, "osaka": -7, "seoul": -8}
    rows = [
        call("ann", peer, timedelta(day), "KR" if peer == "seoul" else "JP")
        for peer, day in days_ago.items()
    ]
    outside = [
        call("ann", "lima", timedelta(hours=12), "PE"),
        call("ann", "lima", timedelta(-14), "PE"),
    ]
    ann = measure(*rows, *outside, call("ann", "95583", country=None))["ann"]
    expected = {
        "count": 3,
        "days": 2,
        "seconds": 180,
        "recency": 0.5,
        "trend": -3,
        "countries": 2,
        "peers": 3,
    }
    assert {name: ann[f"calls_abroad_{name}"] for name in expected} == expected
    assert ann["calls_count_airline"] == ann["calls_recency_airline"] == 1


def test_starter_numbers_are_pseudonymised_as_peers_are():
    assert (pseudonym("95583"), "airline") in read_starter_numbers("CN").rows()
    assert read_starter_numbers(None).is_empty()
