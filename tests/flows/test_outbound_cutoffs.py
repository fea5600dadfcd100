"""The rows that outbound makes of logs and tables: who has one, with which label and features."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from reading import pseudonym
from shop import (
    DAYS,
    HORIZON,
    LAST_TRAINED,
    ORDERS,
    PEOPLE,
    TEST,
    at_noon,
    day,
    describe,
    draw_orders,
    find_buyers,
    take_cutoff,
    write_job,
)

import wayfolk
from wayfolk.cli import main
from wayfolk.errors import InputError

ALL = draw_orders()
EVENTS = {"events": {"path": "orders.csv", "columns": {"category": "aisle", "value": "amount"}}}
LABELS = {"labels": {"path": "labels.csv"}}
NUMBERED = pl.DataFrame({"person_id": PEOPLE, "size": np.arange(200) % 7})
BILLS = pl.concat(
    NUMBERED.select("person_id", time=day(number), bill=pl.col("size") + month**2)
    for month, number in enumerate(range(0, DAYS, 30))
)


def with_table(**keys):
    return ORDERS | {"tables": {"extra": {"path": "extra.csv", **keys}}}


def split_by_label(rows, number):
    rows = take_cutoff(rows, number)
    return [set(rows.filter(_label=label)["person_id"]) for label in ("true", "false")]


def take_row(rows, person):
    return rows.filter(person_id=pseudonym(person)).row(0, named=True)


@pytest.mark.parametrize(
    ("inputs", "outcome", "matches"),
    [
        (ORDERS, {"log": "orders"}, True),
        (
            ORDERS,
            {"log": "orders", "where": {"Aisle": ["toys", "FOOD"], "amount": [5, 7.5]}},
            (pl.col("aisle") != "Tools") & pl.col("amount").is_in([5.0, 7.5]),
        ),
        (EVENTS, {"log": "events", "where": {"category": "Toys"}}, pl.col("aisle") == "Toys"),
    ],
    ids=["any row", "text and numbers", "an event's category"],
)
def test_repeats_asks_of_everyone_known_whether_a_matching_row_follows(
    tmp_path, inputs, outcome, matches
):
    planned, rows = describe(write_job(tmp_path, inputs=inputs, outcome=outcome))
    assert planned.plan.question.kind == "repeats"
    for cutoff in (LAST_TRAINED, TEST):
        known = find_buyers(ALL, 0, cutoff)
        buyers = find_buyers(ALL.filter(matches), cutoff, cutoff + HORIZON)
        assert split_by_label(rows, cutoff) == [known & buyers, known - buyers]


def test_silence_asks_of_the_active_whether_no_row_follows(tmp_path):
    _, rows = describe(write_job(tmp_path, outcome={"log": "orders", "kind": "silence"}))
    active, buyers = find_buyers(ALL, TEST - 3 * HORIZON, TEST), find_buyers(ALL, TEST, DAYS)
    assert split_by_label(rows, TEST) == [active - buyers, active & buyers]
    quiet = find_buyers(ALL, 0, DAYS) - find_buyers(ALL, DAYS - 3 * HORIZON, DAYS)
    assert set(rows.filter(_is_scored=True, _note="not active")["person_id"]) == quiet != set()


def test_away_leaves_out_whoever_had_the_outcome_just_before(tmp_path):
    _, rows = describe(write_job(tmp_path, outcome={"log": "orders", "away": "3d"}))
    expected = find_buyers(ALL, 0, TEST) - find_buyers(ALL, TEST - 3, TEST)
    assert set(take_cutoff(rows, TEST)["person_id"]) == expected


def test_lookback_hides_older_records_but_not_their_people(tmp_path):
    _, rows = describe(write_job(tmp_path, lookback="20d"))
    rows = take_cutoff(rows, TEST)
    assert set(rows["person_id"]) == find_buyers(ALL, 0, TEST)
    seen = rows.drop_nulls("orders.recency")
    assert set(seen["person_id"]) == find_buyers(ALL, TEST - 20, TEST)
    assert take_row(rows, "c000")["orders.tenure"] == 20


def test_an_undated_export_of_some_people_hides_nobody_and_does_not_tell_who_is_gone(tmp_path):
    stayed = NUMBERED.head(120).with_columns(age=30 + pl.col("size"), sex=pl.col("size") % 2)
    inputs = ORDERS | {"people": {"path": "people.csv"}}
    planned, rows = describe(write_job(tmp_path, {"people": stayed}, inputs=inputs))
    scored = rows.filter("_is_scored", pl.col("_note").is_null())
    assert set(scored["person_id"]) >= find_buyers(ALL, 0, DAYS)
    assert planned.plan.columns == []
    planned, _ = describe(write_job(tmp_path, {"people": stayed}, inputs=inputs, static=["age"]))
    assert planned.plan.columns == ["age"]


def test_only_the_people_of_the_latest_snapshot_count(tmp_path):
    people = BILLS.filter((pl.col("person_id") != "c000") | (pl.col("time") < day(90)))
    inputs = ORDERS | {"people": {"path": "people.csv"}}
    planned, rows = describe(write_job(tmp_path, {"people": people}, inputs=inputs))
    assert set(take_cutoff(rows, TEST)["person_id"]) == set(map(pseudonym, PEOPLE[1:]))
    left = rows.filter(person_id=pseudonym("c000"))
    assert left.filter("_is_scored")["_note"].item() == "not in `people`"
    assert left["_time"].max().date() == max(
        d for d in planned.plan.periods.labelled if d <= day(90)
    )
    row = take_row(take_cutoff(rows, TEST), "c003")
    assert (row["bill"], row["people.bill.change"]) == (3 + 9, 9 - 4)


@pytest.mark.parametrize("quiet", [0, 150], ids=["all who ever bought", "all subscribers"])
def test_an_undated_export_of_people_does_not_give_away_who_is_about_to_start(tmp_path, quiet):
    listed = [*ALL["person_id"].unique(), *(f"q{k}" for k in range(quiet))]
    files = {"people": pl.DataFrame({"person_id": listed, "age": 30})}
    _, rows = describe(
        write_job(tmp_path, files, inputs=ORDERS | {"people": {"path": "people.csv"}})
    )
    first = rows.filter(pl.col("_time") == pl.min("_time"))
    known = find_buyers(ALL, 0, (first["_time"][0].date() - day(0)).days)
    assert set(first["person_id"]) == (set(map(pseudonym, listed)) if quiet else known)
    assert len(rows.filter(pl.col("_note").is_null(), "_is_scored")) == len(listed)


def test_tables_give_last_values_changes_and_days_since_their_dates(tmp_path):
    contracts = NUMBERED.with_columns(signed=pl.lit("20/12/2023"), cancelled="size")
    inputs = with_table(static=["size", "signed"])
    inputs["tables"]["billing"] = {"path": "bills.csv"}
    bills = BILLS.with_columns(due=pl.col("time") + pl.duration(days=20))
    planned, rows = describe(
        write_job(tmp_path, {"extra": contracts, "bills": bills}, inputs=inputs)
    )
    row = take_row(take_cutoff(rows, TEST), "c000")
    expected = {
        "extra.size": 0,
        "extra.signed.since": TEST + 12,
        "billing.bill": 9,
        "billing.bill.change": 5,
        "billing.bill.drift": 9 - (0 + 1 + 4) / 3,
        "billing.due.since": TEST - 110,
    }
    assert {name: row[name] for name in expected} == pytest.approx(expected)
    assert "extra.cancelled" not in rows
    assert "left out: cancelled" in planned.notes.findings[0]
    assert set(rows.filter("_is_scored")["person_id"]) == set(map(pseudonym, PEOPLE))


def test_whom_a_static_table_lists_has_a_row_whether_or_not_they_buy_later(tmp_path):
    job = write_job(tmp_path, {"extra": NUMBERED}, inputs=with_table(static=True))
    _, rows = describe(job, as_of=day(59))
    waiting = rows.filter(_is_scored=True, _note="no record yet")["person_id"]
    assert set(waiting) == set(map(pseudonym, PEOPLE)) - find_buyers(ALL, 0, 60)


def test_a_ready_table_s_row_sees_no_snapshot_from_after_its_own_time(tmp_path):
    people = NUMBERED.with_columns(label=pl.col("size") % 2, time=day(45))
    inputs = {"people": {"path": "people.csv"}, "tables": {"billing": {"path": "bills.csv"}}}
    job = write_job(tmp_path, {"people": people, "bills": BILLS}, inputs=inputs, outcome=None)
    assert take_row(describe(job)[1], "c003")["billing.bill"] == 3 + 1


def test_undated_labels_get_the_logs_before_the_cut_off(tmp_path):
    labels = NUMBERED.select("person_id", label=pl.col("size") % 2)
    settings = {"inputs": ORDERS | LABELS, "outcome": None, "cutoff": day(100)}
    _, rows = describe(write_job(tmp_path, {"labels": labels}, **settings))
    assert len(rows) == len(PEOPLE)
    assert set(rows.drop_nulls("orders.recency")["person_id"]) == find_buyers(ALL, 0, 100)
    assert take_row(rows, "c000")["orders.tenure"] == 100


def draw_inputs(seed):
    """A file of each kind, all about the same people and days."""
    rng = np.random.default_rng(seed)
    calls, web, events, other = (draw_orders(10 * seed + k) for k in range(1, 5))
    who = "person_id", "time"
    bills = BILLS.with_columns(pl.col("bill").shuffle(seed), due=pl.col("time").shuffle(seed))
    late = bills.head(200).with_columns(time=day(LAST_TRAINED))
    return {
        "orders": other,
        "calls": calls.select(*who, peer=rng.choice(PEOPLE, len(calls)), duration_s="amount"),
        "web": web.select(*who, host=rng.choice(["booking.com", "example.org"], len(web))),
        "events": events.rename({"aisle": "category", "amount": "value"}),
        "extra": pl.concat([bills, late]),
        "people": pl.concat([bills, late]).rename({"bill": "spend"}),
    }


@pytest.mark.parametrize("seed", [1, 2])
def test_no_record_at_or_after_a_cut_off_changes_a_feature_at_it(tmp_path, seed):
    before, other = draw_inputs(seed), draw_inputs(seed + 2)
    is_early = pl.col("time").dt.date() < day(LAST_TRAINED)
    after = {
        name: pl.concat([rows.filter(is_early), other[name].filter(~is_early)])
        for name, rows in before.items()
    }
    inputs = with_table() | {n: {"path": f"{n}.csv"} for n in ("calls", "web", "events", "people")}
    (planned, first), (_, second) = (
        describe(write_job(tmp_path / name, files, inputs=inputs))
        for name, files in (("before", before), ("after", after))
    )
    sources = {name.replace("_", ".").split(".")[0] for name in planned.plan.names}
    assert sources >= set(before)
    columns = ["person_id", "_time", *planned.plan.names]
    early = [rows.filter(pl.col("_time") <= day(LAST_TRAINED))[columns] for rows in (first, second)]
    assert early[0]["_time"].n_unique() > 5
    assert_frame_equal(*early, check_row_order=False, check_exact=True)
    assert first["_fingerprint"].sum() != second["_fingerprint"].sum()


@pytest.mark.parametrize("horizon", [1, 9, 45])
def test_no_training_label_reaches_past_the_test_s_cut_off(tmp_path, horizon):
    planned, rows = describe(write_job(tmp_path, horizon=f"{horizon}d"))
    *trained, test = rows["_time"].dt.date().drop_nulls().unique().sort()
    assert test == planned.plan.periods.test == day(DAYS - horizon)
    assert max(trained) == day(DAYS - 2 * horizon)


def test_a_log_that_stops_weeks_before_the_others_is_named(tmp_path):
    visits = draw_orders(1).filter(pl.col("time") < day(90))
    inputs = {"logs": ORDERS["logs"] | {"visits": {"path": "visits.csv"}}}
    planned, _ = describe(write_job(tmp_path, {"visits": visits}, inputs=inputs))
    (alert,) = planned.notes.alerts
    assert f"visits.csv stops on {day(89)}" in alert
    assert "[inputs.logs.visits]" in alert


def test_a_broken_feed_of_the_outcome_is_not_read_as_silence(tmp_path):
    files = {"orders": ALL.filter(pl.col("time") < day(90)), "visits": draw_orders(1)}
    inputs = {"logs": ORDERS["logs"] | {"visits": {"path": "visits.csv"}}}
    outcome = {"log": "orders", "kind": "silence"}
    planned, _ = describe(write_job(tmp_path, files, inputs=inputs, outcome=outcome))
    assert (planned.plan.periods.test, planned.plan.periods.as_of) == (day(90 - HORIZON), day(89))
    assert "orders.csv stops on" in planned.notes.alerts[0]


def test_check_fails_for_a_job_that_has_not_run(tmp_path, capsys):
    job = write_job(tmp_path, inputs=ORDERS | {"tables": {"extra": {"job": "later"}}})
    assert main(["check", str(job)]) == 2
    assert "no run of 'later'" in capsys.readouterr().err


DAILY = NUMBERED.head(40).join(pl.DataFrame({"time": at_noon(range(DAYS))}), how="cross")
BAD_INPUTS = {
    "short history": ({}, {"horizon": "60d"}, r"orders.csv: the history is too short.*`horizon`"),
    "no match": (
        {},
        {"outcome": {"log": "orders", "where": {"aisle": "Shoes"}}},
        r"outcome.where matches no row of orders.csv",
    ),
    "no such column": (
        {},
        {"outcome": {"log": "orders", "where": {"shelf": "Toys"}}},
        r"outcome.where: orders.csv has no usable column 'shelf'. It has: aisle, amount",
    ),
    "no such log": ({}, {"outcome": {"log": "order"}}, r"outcome.log: .* no log 'order'.*orders"),
    "everybody": ({"orders": DAILY}, {}, r"orders.csv: .*everybody has the outcome.*`horizon`"),
    "nobody": (
        {"orders": DAILY},
        {"outcome": {"log": "orders", "kind": "silence"}},
        r"orders.csv: .*nobody has the outcome.*`outcome.kind`",
    ),
    "nobody left": (
        {"orders": DAILY},
        {"outcome": {"log": "orders", "kind": "once"}},
        r"orders.csv: .*`outcome.kind`",
    ),
    "two undated rows": (
        {"extra": pl.concat([NUMBERED, NUMBERED.head(1).with_columns(pl.col("size") + 1)])},
        {"inputs": with_table(static=True)},
        r"extra.csv: 1 of its people have two different rows.*\[inputs.tables.extra\]",
    ),
    "a job that has not run": (
        {},
        {"inputs": ORDERS | {"tables": {"extra": {"job": "later"}}}},
        r"\[inputs.tables.extra\] job: no run of 'later'",
    ),
    "an undated table": (
        {"extra": NUMBERED},
        {"inputs": with_table()},
        r"extra.csv has no `time`.*no cut-off may use it.*`static`",
    ),
    "a table after training": (
        {"extra": NUMBERED.with_columns(time=day(LAST_TRAINED))},
        {"inputs": with_table()},
        r"extra.csv: its first date.*is not before any cut-off of training.*`static`",
    ),
    "strangers": (
        {"visits": ALL.with_columns(person_id="X" + pl.col("person_id"))},
        {"inputs": {"logs": ORDERS["logs"] | {"visits": {"path": "visits.csv"}}}},
        r"visits.csv and orders.csv share almost no ids.*`person_id`",
    ),
    "a log with no name": ({}, {"inputs": {"logs": {"path": "orders.csv"}}}, r"inputs.logs.NAME"),
}


@pytest.mark.parametrize(("files", "settings", "message"), BAD_INPUTS.values(), ids=BAD_INPUTS)
def test_bad_input_stops_the_run_with_its_cause_and_key(tmp_path, files, settings, message):
    with pytest.raises(InputError, match=message):
        wayfolk.run(write_job(tmp_path, files, **settings))
