"""Features and labels at cut-offs, against worked examples and a reference that loops."""

from datetime import UTC, date, datetime, timedelta
from itertools import pairwise
from statistics import mean, pstdev

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from wayfolk.tasks.features.activity import find_local_days
from wayfolk.tasks.features.logs import build_log_features
from wayfolk.tasks.features.plans import MEASURES, LogPlan, plan_log, profile_log
from wayfolk.tasks.features.snapshots import build_snapshot_features, plan_snapshots
from wayfolk.tasks.outbound.labels import AWAY, HAPPENED, INACTIVE, Question, label_cutoffs

START, END = date(2024, 1, 1), date(2026, 1, 1)
TIME = pl.Datetime("ms", "Asia/Shanghai")


def day(number):
    return START + timedelta(int(number))


def make_log(people, days, **columns):
    times = pl.Series([day(number) for number in days], dtype=pl.Date).cast(pl.Datetime("ms"))
    people = pl.Series(list(people), dtype=pl.String)
    time = times.dt.replace_time_zone(TIME.time_zone)
    return pl.DataFrame({"person_id": people, "time": time, **columns})


def ask(*pairs):
    rows = [(person, day(number)) for person, number in pairs]
    return pl.DataFrame(rows, schema={"person_id": pl.String, "cutoff": pl.Date}, orient="row")


def plan_for(log, **settings):
    return plan_log("orders", [profile_log(log, END)], **settings)


def draw_log(seed, rows=1500):
    random = np.random.default_rng(seed)
    log = make_log(
        (f"p{number}" for number in random.geometric(0.08, rows)),
        random.integers(0, 150, rows) * 3,
        Quantity=random.integers(-2, 9, rows).astype(float),
        UnitPrice=random.lognormal(0, 3, rows),
        store_id=random.integers(0, 9, rows).astype(float),
        aisle=random.choice(["fruit", "tools", "#1f", "#2e"], rows),
        due=[day(number) for number in random.integers(0, 500, rows)],
    )
    holes = [
        pl.when(pl.Series(random.random(rows) > 0.1)).then(name).alias(name)
        for name in log.columns[2:]
    ]
    hours = pl.duration(hours=pl.Series(random.integers(0, 24, rows)), time_unit="ms")
    return log.with_columns(pl.col("time") + hours, *holes)


def draw_queries(seed, rows=40):
    random = np.random.default_rng(seed)
    people = (f"p{number}" for number in random.integers(0, 50, rows))
    return ask(*zip(people, random.integers(-5, 480, rows), strict=True))


def divide(above, below):
    return above / below if below else None


def work_out(feature, plan, records, cutoff):
    """One feature of one person's records, straight from its description."""
    lookback, span, scale = plan.lookback_days or 10**6, feature.days, plan.scale_days
    seen = [((cutoff - row["time"].date()).days, row) for row in records]
    everything = seen = [(age, row) for age, row in seen if 1 <= age <= lookback]
    if feature.column == "Quantity × UnitPrice":
        pairs = [(age, row["Quantity"], row["UnitPrice"]) for age, row in seen]
        seen = [(age, a * b) for age, a, b in pairs if None not in (a, b)]
    elif feature.column:
        seen = [(age, row[feature.column]) for age, row in seen if row[feature.column] is not None]
        seen = [(age, value) for age, value in seen if feature.value in (None, value)]
    ages = sorted({age for age, _ in seen})
    gaps = [older - newer for newer, older in pairwise(ages)]
    within = [value for age, value in seen if age <= span]

    def fade(pairs, half_life=span):
        return sum(value * 0.5 ** ((age - 1) / half_life) for age, value in pairs)

    ones = [(age, 1) for age in ages]
    always = {
        "days": lambda: sum(age <= span for age in ages),
        "earlier_days": lambda: sum(span - scale < age <= span for age in ages),
        "fading_days": lambda: fade(ones),
        "rate": lambda: len(ages) / (max(ages, default=0) + scale),
        "trend": lambda: fade(ones) / (fade(ones, 4 * span) + 0.5),
        "records": lambda: len(within),
        "fading_records": lambda: fade((age, 1) for age, _ in seen),
        "sum": lambda: sum(within),
        "fading_sum": lambda: fade(seen),
        "distinct": lambda: len(set(within)),
        "variety": lambda: divide(len(set(within)), len(within)),
        "share": lambda: divide(len(within), sum(age <= span for age, _ in everything)),
    }
    if feature.measure in always:
        return always[feature.measure]()
    if not ages:
        return None
    latest = [value for age, value in seen if age == ages[0]]

    def cover(weigh):
        past = range(1, ages[-1] + 1)
        followed = [then for then in past if any(then - span <= age < then for age in ages)]
        prior = sum(map(weigh, range(1, span + 1)))
        return (sum(map(weigh, followed)) + 0.3 * prior) / (sum(map(weigh, past)) + prior)

    as_long = [gap for gap in gaps if gap >= ages[0]]
    return {
        "recency": lambda: ages[0],
        "third_last": lambda: ages[2] if len(ages) > 2 else None,
        "tenure": lambda: ages[-1],
        "arrival": lambda: min((cutoff - plan.start).days, lookback) - ages[-1],
        "cover": lambda: cover(lambda age: 1),
        "recent_cover": lambda: cover(lambda age: 0.5 ** (age / (3 * span))),
        "hazard": lambda: (sum(gap < ages[0] + span for gap in as_long) + 0.3) / (len(as_long) + 1),
        "daily_records": lambda: len(seen) / len(ages),
        "last_records": lambda: len(latest),
        "last_gap": lambda: gaps[0] if gaps else None,
        "mean_gap": lambda: mean(gaps) if gaps else None,
        "longest_gap": lambda: max(gaps, default=None),
        "gap_spread": lambda: pstdev(gaps) / mean(gaps) if len(gaps) > 1 else None,
        "overdue": lambda: ages[0] / mean(gaps) if gaps else None,
        "mean": lambda: mean(value for _, value in seen),
        "daily_mean": lambda: sum(value for _, value in seen) / len(ages),
        "last": lambda: sum(latest),
        "negative": lambda: len({age for age, value in seen if value < 0}) / len(ages),
        "until": lambda: (max(latest) - cutoff).days,
    }[feature.measure]()


@pytest.mark.parametrize("settings", [{}, {"horizon_days": 7, "lookback_days": 50}])
def test_every_measure_agrees_with_a_loop_over_the_records(settings):
    log, queries = draw_log(0), draw_queries(0)
    plan = plan_for(log, **settings)
    assert {feature.measure for feature in plan.features} == set(MEASURES)
    built = build_log_features(log.select("person_id", "time", *plan.columns), plan, queries)
    assert set(built.dtypes) == {pl.Float32}
    assert built.columns == [feature.name for feature in plan.features]
    for (person, cutoff), row in zip(queries.rows(), built.rows(named=True), strict=True):
        records = log.filter(person_id=person).rows(named=True)
        expected = {one.name: work_out(one, plan, records, cutoff) for one in plan.features}
        known = {name: value for name, value in expected.items() if value is not None}
        filled = {name: value for name, value in row.items() if value is not None}
        assert filled == pytest.approx(known, rel=1e-5, abs=1e-6)


def test_three_purchases_and_a_return_give_the_values_worked_out_here():
    log = make_log("aaaa", [0, 70, 70, 90], Quantity=[1.0, 2, 3, -1], UnitPrice=[5.0, 10, 1, 10])
    plan = plan_for(log)
    built = build_log_features(log, plan, ask(("a", 100), ("stranger", 100)))
    said = {one.description: built[one.name].to_list() for one in plan.features}
    assert said["orders: days since the last record"] == [10, None]
    assert said["orders: active days in the last 30 days"] == [2, 0]
    assert said["orders: mean days between active days"] == [45, None]
    assert said["orders: sum of Quantity × UnitPrice in the last 30 days"] == [13, 0]
    assert {one.baseline: built[one.name][0] for one in plan.features if one.baseline} == {
        "recency": 10,
        "frequency": 3,
        "value": 18,
    }


def test_a_record_belongs_to_its_local_day():
    evening = datetime(2024, 1, 10, 17, tzinfo=UTC)  # already the 11th in Shanghai
    log = pl.DataFrame({"person_id": ["a"], "time": pl.Series([evening]).cast(TIME)})
    built = build_log_features(log, plan_for(log), ask(("a", 10), ("a", 11)))
    assert built["orders.recency"].to_list() == [None, 1]


@pytest.mark.parametrize("zone", ["Asia/Kathmandu", "America/Santiago", "UTC"])
def test_a_dense_log_gets_the_same_days_across_a_change_of_clocks(zone):
    minutes = pl.datetime_range(
        day(240), day(260), "1m", time_unit="ms", time_zone="UTC", eager=True
    )
    times = minutes.dt.convert_time_zone(zone)
    assert find_local_days(times).equals(times.dt.date())


@pytest.mark.parametrize("seed", range(6))
def test_no_record_at_or_after_a_cutoff_changes_a_feature_or_the_plan_at_it(seed):
    log, cutoff = draw_log(seed), day(60 + 63 * seed)
    is_past = pl.col("time").dt.date() < cutoff
    future = draw_log(seed + 100).filter(~is_past).with_columns(pl.col("UnitPrice") * 1e12)
    assert future["time"].min().date() == cutoff
    past = log.filter(is_past)
    queries = draw_queries(seed).with_columns(cutoff=pl.lit(cutoff))
    plan, columns = plan_log("orders", [profile_log(past, cutoff)]), plan_snapshots("t", log.schema)
    for frame in (log, pl.concat([future, past])):
        assert plan_log("orders", [profile_log(frame, cutoff)]) == plan
        for build, planned in ((build_log_features, plan), (build_snapshot_features, columns)):
            assert build(frame, planned, queries).equals(build(past, planned, queries))


def test_row_order_and_shards_change_no_bit():
    log = draw_log(1, rows=20_000)
    queries, plan = draw_queries(1, rows=300), plan_for(log)
    whole = build_log_features(log, plan, queries)
    shuffled, is_early = log.sample(fraction=1, shuffle=True, seed=0), pl.col("person_id") < "p2"
    shards = [shuffled.filter(is_early), shuffled.filter(~is_early), log.clear()]
    assert plan_log("orders", [profile_log(shard, END) for shard in shards]) == plan
    for shard, chosen in zip(shards, (is_early, ~is_early), strict=False):
        expected = whole.filter(queries.select(chosen).to_series())
        built = build_log_features(shard, plan, queries.filter(chosen))
        assert_frame_equal(built, expected, check_exact=True)


def test_amounts_that_cancel_give_one_sum_in_any_order():
    logs = [make_log("aaa", [0] * 3, amount=x) for x in ([1e17, 1.0, -1e17], [1e17, -1e17, 1.0])]
    first, second = (build_log_features(log, plan_for(log), ask(("a", 1))) for log in logs)
    assert first.equals(second)


def test_no_records_and_no_queries_give_frames_of_the_same_columns():
    log = draw_log(2)
    plan = plan_for(log)
    nothing = build_log_features(log.clear(), plan, ask(("p1", 9)))
    assert nothing.equals(build_log_features(log, plan, ask(("stranger", 9))))
    assert build_log_features(log, plan, ask()).schema == nothing.schema
    assert build_log_features(log, plan_for(log.clear()), ask(("p1", 400)))["orders.recency"][0]


def test_columns_get_roles_from_their_names_and_values():
    log = make_log(
        "abc",
        [0, 1, 2],
        basket_id=[1.0, 2, 3],
        receipt=[31198570044.0, 31198570047, 31198570050],
        sales_value=[200_000.0, 300_000, 400_000],
        number_of_items=[1.0, 2, 3],
        always_one=[1.0, 1, 1],
        currency=["EUR"] * 3,
        empty=pl.Series([None] * 3, dtype=pl.Float64),
        diagnosis=["#a", "#b", "#c"],
    )
    plan = plan_for(log)
    assert plan.roles == {
        "basket_id": "id",
        "receipt": "id",
        "sales_value": "amount",
        "number_of_items": "amount",
    }
    assert [one.column for one in plan.features if one.baseline == "value"] == ["sales_value"]
    assert LogPlan.model_validate_json(plan.model_dump_json()) == plan


def test_hashed_rare_and_sensitive_values_are_never_named():
    aisles = ["fruit"] * 15 + ["#3c"] * 15 + ["pharmacy"] * 15 + ["caviar"] * 14
    log = make_log(map(str, range(59)), range(59), aisle=aisles)
    assert {one.value for one in plan_for(log).features} == {None, "fruit"}
    allowing = plan_for(log, allowed=["pharmacy"])
    assert {one.value for one in allowing.features} == {None, "fruit", "pharmacy"}


def test_a_wide_log_keeps_to_its_budget_and_to_both_kinds_of_column():
    numbers = {f"n{k}": np.arange(40.0) for k in range(50)}
    texts = {f"t{k}": ["x", "y"] * 20 for k in range(50)}
    plan = plan_for(make_log(map(str, range(40)), range(40), **numbers, **texts), max_features=80)
    assert 75 < len(plan.features) <= 80
    assert set(plan.roles.values()) == {"amount", "category"}


def test_snapshots_give_last_values_changes_and_days():
    table = make_log(
        "aaaab",
        [0, 30, 60, 90, 0],
        bill=[10.0, 20, 45, 99, 7],
        tariff=["S", "S", "L", "XL", "S"],
        ends=[day(100)] * 5,
    )
    features, queries = plan_snapshots("t", table.schema), ask(("a", 90), ("b", 200), ("a", 0))
    assert build_snapshot_features(table.reverse(), features, queries).to_dict(as_series=False) == {
        "t.bill": [45, 7, None],
        "t.bill.change": [25, None, None],
        "t.bill.drift": [30, None, None],
        "t.tariff": ["L", "S", None],
        "t.tariff.changed": [1, None, None],
        "t.ends.since": [-10, 100, None],
        "t.ends.changed": [0, None, None],
    }
    recent = build_snapshot_features(table, features, queries, lookback_days=60)
    assert recent["t.bill.drift", "t.bill"].rows() == [(25, 45), (None, None), (None, None)]


def test_an_undated_table_holds_at_every_cutoff():
    table = pl.DataFrame({"person_id": ["a"], "joined": [day(0)], "sex": ["f"]})
    queries = ask(("b", 5), ("a", 5), ("a", 9))
    built = build_snapshot_features(table, plan_snapshots("t", table.schema), queries)
    assert built.rows() == [(None, None), (5, "f"), (9, "f")]


@pytest.mark.parametrize(
    ("kind", "settings", "expected"),
    [
        ("repeats", {}, [True, True, False, True, False, False]),
        ("repeats", {"away_days": 7}, [True, True, False, AWAY, False, False]),
        ("once", {}, [True, True, False, HAPPENED, HAPPENED, False]),
        ("silence", {"active_days": 30}, [INACTIVE, INACTIVE, INACTIVE, False, True, INACTIVE]),
        ("silence", {"active_days": 29}, [INACTIVE] * 3 + [False] + [INACTIVE] * 2),
    ],
)
def test_each_kind_labels_the_ten_days_from_the_cutoff_day(kind, settings, expected):
    outcomes = make_log("abcddee", [100, 109, 110, 93, 105, 70, 110])
    queries = ask(*((person, 100) for person in "abcdef"))
    found = label_cutoffs(outcomes, queries, Question(kind=kind, horizon_days=10, **settings))
    assert [reason or label for label, reason in found.rows()] == expected
    assert found["label"].is_null().equals(found["left_out"].is_not_null())


def test_labels_agree_with_a_loop_over_the_outcomes():
    log, queries = draw_log(3), draw_queries(3, rows=200)
    dated = {(person, time.date()) for person, time in log["person_id", "time"].rows()}
    expected = [
        any((person, cutoff + timedelta(ahead)) in dated for ahead in range(30))
        for person, cutoff in queries.rows()
    ]
    assert label_cutoffs(log, queries, Question(horizon_days=30))["label"].to_list() == expected
