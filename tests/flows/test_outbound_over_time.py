"""Whole runs of outbound on logs: training, scoring, evaluating, retraining and forgetting."""

import json
import shutil
from dataclasses import replace
from datetime import UTC, date, datetime, time
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from daily_job import on_schedule
from polars.testing import assert_frame_equal
from reading import pseudonym
from report_reading import read_report
from searching import find_texts
from shop import (
    DAYS,
    HORIZON,
    ORDERS,
    PEOPLE,
    TEST,
    at_noon,
    day,
    describe,
    draw_orders,
    find_buyers,
    read_scores,
    take_cutoff,
    write_job,
)
from sklearn.metrics import roc_auc_score

import wayfolk
from wayfolk.cli import main
from wayfolk.deployments.definitions import define_deployments
from wayfolk.errors import InputError
from wayfolk.jobs.outbound import OutboundJob
from wayfolk.storage.history import list_runs
from wayfolk.tasks.metrics import compare_shares

ALL = draw_orders()
EARLY = TEST - 1  # the day of the first model, which leaves one horizon to judge it by
ROW = pl.int_range(pl.len())
PLANTED = {
    "order_no": (ROW + 7_310_000_000).cast(pl.String),
    "remark": pl.format("ask for Zebulon{}", ROW),
    "channel": pl.when(ROW == 5).then(pl.lit("quentin@example.org")).otherwise(pl.lit("web")),
    "contact": pl.format("+44 7700 90{}", ROW + 1000),
    "cust_dob": pl.date(1931, 7, ROW % 28 + 1),
    "delivery": pl.col("time").dt.date() + pl.duration(days=ROW % 3),
}


def read_last_rows(workspace, task):
    folder = max((workspace / "derived").glob(f"{task}-*"), key=lambda path: path.stat().st_mtime)
    return pl.read_parquet(folder / "rows.parquet")


def retrain(job, on):
    with on_schedule(datetime.combine(on, time(3), UTC)):
        return wayfolk.run(job, as_of=on).metrics["retrain_test"]


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    files = {"orders": ALL.with_columns(**PLANTED), "no": pl.DataFrame({"person_id": ["c001"]})}
    inputs, output = ORDERS | {"opt_out": {"path": "no.csv"}}, {"control": 0.4}
    schedule = {"min_test_rows": 100}
    folder = tmp_path_factory.mktemp("shop")
    return write_job(folder, files, inputs=inputs, output=output, schedule=schedule)


@pytest.fixture(scope="module")
def trained(job, workspace):
    result = wayfolk.run(job, as_of=day(EARLY), out=job.parent / "out", reveal=True)
    result = replace(result, scores=list_runs("shop")[0].folder / "scores.csv")  # with pseudonyms
    return result, *(
        read_last_rows(workspace, task) for task in ("describe_people", "split_people")
    )


def test_everyone_known_has_a_score_however_quiet_but_for_those_who_opted_out(trained):
    known, scores = find_buyers(ALL, 0, TEST), read_scores(trained[0])
    assert pseudonym("c001") in known
    assert len(known - find_buyers(ALL, TEST - 30, TEST)) > 10
    assert set(scores.drop_nulls("score")["person_id"]) == known - {pseudonym("c001")}


def test_training_ends_a_horizon_before_a_test_on_everyone(trained):
    training, test = (trained[2].filter(_side=side) for side in ("training", "test"))
    assert set(test["_time"].dt.date()) == {day(TEST - HORIZON)}
    assert set(test["person_id"]) == find_buyers(ALL, 0, TEST - HORIZON) - {pseudonym("c001")}
    assert training["_time"].max().date() == day(TEST - 2 * HORIZON)
    assert training.select(pl.n_unique("_group").over("person_id").max()).item() == 1


def test_the_report_says_what_is_predicted_and_sets_it_against_recency(trained):
    report = trained[0].report.read_text()
    for words in (
        "who has a row in orders in the next 14 days, for everyone who is known",
        f"to {day(TEST - 2 * HORIZON)}, looking back over all the history",
        "recency alone",
        "recency, frequency and value",
    ):
        assert words in report
    reasons = read_scores(trained[0])["reason_1"].drop_nulls()
    assert len(reasons) > 50
    assert reasons.str.contains(r"^orders: .+: ").all()


def test_the_report_s_advice_counts_the_scored_people_and_not_the_test_s(trained):
    answers, scores = read_report(trained[0].report)["answers"], read_scores(trained[0])
    assert "who has a row in orders" in answers["What was predicted"]
    assert f"{scores['score'].count()} people got a score" in answers["What was predicted"]
    assert f"Contact the {scores['predicted'].sum()} people" in answers["What to do"]
    assert "already known" not in answers["What to distrust"]


def test_reveal_gives_the_log_s_own_ids(trained, job):
    revealed = pl.read_csv(job.parent / "out" / "scores.csv")["person_id"]
    assert list(map(pseudonym, revealed)) == read_scores(trained[0])["person_id"].to_list()


def test_no_identifier_in_a_log_s_further_columns_is_stored(trained, workspace):
    assert not find_texts(workspace, ["73100000", "Zebulon", "quentin", "7700 90", "1931-07"])
    row = trained[1].filter(person_id=pseudonym("c000"), _is_scored=True)
    assert row[f"orders.order_no.distinct_{HORIZON}d"].item() == HORIZON


def test_check_names_a_log_s_columns(job, capsys):
    assert main(["check", str(job)]) == 0
    said = capsys.readouterr().out
    for line in ("logs.orders: orders.csv", "as date: delivery", "dropped: contact"):
        assert line in said


def test_scoring_on_a_log_that_ends_at_a_cut_off_gives_training_s_features(
    trained, job, tmp_path, workspace
):
    cutoff = TEST - HORIZON
    ALL.with_columns(**PLANTED).filter(pl.col("time") < day(cutoff)).write_csv(tmp_path / "a.csv")
    result = wayfolk.score(wayfolk.load_job(job, [f"inputs.logs.orders.path={tmp_path}/a.csv"]))
    assert (result.as_of, result.alerts) == (day(cutoff - 1), [])
    features = pl.exclude("_label", "_time", "_is_scored")
    scored, then = read_last_rows(workspace, "describe_people"), take_cutoff(trained[1], cutoff)
    assert_frame_equal(scored.select(features), then.select(features), check_row_order=False)


def test_scoring_with_less_history_says_so(trained, job, tmp_path):
    ALL.with_columns(**PLANTED).filter(pl.col("time") > day(90)).write_csv(tmp_path / "late.csv")
    instead = f"score.inputs.logs.orders.path={tmp_path}/late.csv"
    alerts = wayfolk.score(wayfolk.load_job(job, [instead])).alerts
    assert "late.csv has 30 days of history, and training had 106" in alerts[0]


def test_evaluate_judges_the_scores_and_the_campaign_by_what_followed(trained, job):
    scores = read_scores(trained[0])
    bought = scores["person_id"].is_in(find_buyers(ALL, TEST, DAYS))
    metrics = wayfolk.evaluate(job, as_of=day(EARLY)).metrics
    assert metrics["auc"] == pytest.approx(roc_auc_score(bought, scores["score"]), abs=1e-4)
    contacted, control = (bought.filter(scores["control"] == group).mean() for group in (0, 1))
    assert metrics["campaign_effect"]["value"] == pytest.approx(contacted - control, abs=1e-4)


def test_evaluate_keeps_the_horizon_that_the_scores_were_about(trained, job):
    shorter = wayfolk.load_job(job, ["horizon=3d"])
    then, now = (wayfolk.evaluate(one, as_of=day(EARLY)).metrics["auc"] for one in (job, shorter))
    assert now == then


def test_the_effect_s_interval_is_that_of_newcombe_s_worked_example():
    effect = compare_shares(np.arange(70) < 56, np.arange(80) < 48)
    assert effect == pytest.approx({"value": 0.2, "low": 0.0524, "high": 0.3339}, abs=1e-4)


def test_a_retrain_is_tested_on_the_cut_off_that_is_new_to_the_model_in_use(trained, job):
    verdict = retrain(job, day(DAYS - 1))
    assert verdict["rows"] == len(find_buyers(ALL, 0, TEST)) - 1
    assert 0 < verdict["loss_in_use"] < np.log(2)


@pytest.mark.slow
def test_a_retrain_is_tested_against_a_model_of_format_1(tmp_path, monkeypatch):
    shutil.unpack_archive(
        Path(__file__).parents[1] / "stored_models/format-1/outbound.tar.xz", tmp_path
    )
    monkeypatch.setenv("WAYFOLK_HOME", str(tmp_path / "workspace"))
    for path in [tmp_path / "job.toml", *tmp_path.glob("*.csv"), *tmp_path.glob("signalling/*")]:
        path.write_text(path.read_text().replace("2025-", "2026-"))
    job = wayfolk.load_job(tmp_path / "job.toml", ["effort=quick", "folds=2"])
    verdict = retrain(job, date(2026, 4, 13))
    assert verdict["rows"] > 400
    assert 0 < verdict["loss_in_use"] < np.log(2)


def test_another_job_s_scores_count_from_the_day_after_their_date(trained, tmp_path):
    first = write_job(tmp_path / "first", name="first")
    scores = read_scores(wayfolk.run(first, as_of=day(69)))
    latest = read_scores(wayfolk.score(first))
    tables = {"dated": {"job": "first"}, "fixed": {"job": "first", "static": True}}
    _, rows = describe(write_job(tmp_path, name="second", inputs=ORDERS | {"tables": tables}))
    assert rows.filter(pl.col("_time") < day(70))["dated.score"].is_null().all()
    for name, expected in (("dated.score", scores), ("fixed.score", latest)):
        both = take_cutoff(rows, TEST).join(expected, on="person_id")
        assert len(both) > 150
        assert both[name].to_list() == pytest.approx(both["score"].to_list(), abs=1e-6)


def test_nobody_who_has_left_is_on_the_list_in_training_or_in_scoring(tmp_path):
    last = ALL.group_by("person_id").agg(pl.max("time") + pl.duration(days=5)).sort("person_id")
    left = last.filter(pl.col("time") < day(DAYS)).gather_every(2)
    bills = pl.concat(
        pl.DataFrame({"person_id": PEOPLE, "time": day(on), "bill": np.arange(200) * on % 7})
        for on in (0, 30, 60)
    )
    today = bills.filter(time=day(60)).drop("time").join(left, "person_id", "anti")
    inputs = ORDERS | {"labels": {"path": "left.csv"}, "people": {"path": "bills.csv"}}
    files = {"left": left, "bills": bills, "today": today, "recent": left.sort("time").tail(5)}
    job = write_job(tmp_path, files, name="churn", inputs=inputs, outcome=None)
    gone, result = set(map(pseudonym, left["person_id"])), wayfolk.run(job)
    assert result.metrics["outcome"] == "once"
    for scores in map(read_scores, (result, wayfolk.score(job))):
        assert set(scores.filter(note="has had the outcome")["person_id"]) == gone
        assert set(scores.drop_nulls("score")["person_id"]) == set(map(pseudonym, PEOPLE)) - gone
    paths = [
        f"inputs.people.path={tmp_path}/today.csv",
        f"inputs.labels.path={tmp_path}/recent.csv",
    ]
    alerts = " ".join(wayfolk.score(wayfolk.load_job(job, paths)).alerts)
    assert "Whoever had the outcome before that may be on the list" in alerts
    assert "today.csv has one snapshot" in alerts


def test_silence_is_judged_by_a_log_of_the_later_days_alone(tmp_path):
    events = {"path": "orders.csv", "columns": {"category": "aisle", "value": "amount"}}
    files = {"later": ALL.filter(pl.col("time") >= day(TEST)), "bare": ALL.drop("amount")}
    outcome = {"log": "events", "kind": "silence"}
    job = write_job(tmp_path, files, name="lapse", inputs={"events": events}, outcome=outcome)
    scores = read_scores(wayfolk.run(job, as_of=day(EARLY))).drop_nulls("score")
    is_silent = ~scores["person_id"].is_in(find_buyers(ALL, TEST, DAYS))
    later = wayfolk.load_job(job, [f"inputs.events.path={tmp_path}/later.csv"])
    expected = roc_auc_score(is_silent, scores["score"])
    assert wayfolk.evaluate(later).metrics["auc"] == pytest.approx(expected, abs=1e-4)
    bare = {"events": {"path": "bare.csv", "columns": {"category": "aisle"}}}
    with pytest.raises(InputError, match=r"bare.csv: training had the column 'value'"):
        wayfolk.score(write_job(tmp_path, name="lapse", inputs=bare, outcome=outcome))


def test_each_label_with_a_time_has_its_own_cut_off_in_training_and_in_a_retrain(
    tmp_path, workspace
):
    days = np.random.default_rng(0).integers(30, TEST, 600)
    labels = pl.DataFrame({"person_id": PEOPLE * 3, "time": at_noon(days), "day": days})
    labels = labels.unique(["person_id", "day"], maintain_order=True)
    bought = {on: find_buyers(ALL, on, on + HORIZON) for on in set(days)}
    answers = [pseudonym(who) in bought[on] for who, _, on in labels.rows()]
    files = {"labels": labels.with_columns(label=pl.Series(answers))}
    inputs, schedule = ORDERS | {"labels": {"path": "labels.csv"}}, {"min_test_rows": 20}
    job = write_job(tmp_path, files, name="offers", inputs=inputs, outcome=None, schedule=schedule)
    wayfolk.run(job, as_of=day(89))
    rows = read_last_rows(workspace, "split_people")
    own = rows.filter(person_id=pseudonym("c000")).sort("_time")["orders.tenure"]
    assert own.to_list() == sorted(labels.filter(pl.col("day") <= 90, person_id="c000")["day"])
    training, test = (rows.filter(_side=side)["_time"] for side in ("training", "test"))
    assert (test.min() - training.max()).days >= HORIZON
    assert retrain(job, day(DAYS - 1))["rows"] == (labels["day"] > 90).sum()


def test_the_paper_s_method_takes_a_log_at_one_cut_off_and_tests_on_other_people(
    tmp_path, workspace
):
    job = write_job(tmp_path, name="paper", method="paper", features=5)
    result = wayfolk.run(job)
    rows = read_last_rows(workspace, "split_people")
    training, test = (rows.filter(_side=side) for side in ("training", "test"))
    assert (training["_time"].n_unique(), rows["orders.tenure"].max()) == (1, 30)
    assert not set(training["person_id"]) & set(test["person_id"])
    assert read_scores(wayfolk.score(job))["score"].equals(read_scores(result)["score"])


def test_a_served_job_s_parameters_give_the_same_job(tmp_path):
    tables = {"profile": {"job": "other", "static": ["age"]}}
    outcome = {"log": "orders", "where": {"amount": 5}, "kind": "silence", "active": "20d"}
    instead = {"logs": {"orders": {"path": "new.csv"}}, "tables": {"profile": {"path": "p.csv"}}}
    settings = {"inputs": ORDERS | {"tables": tables}, "outcome": outcome}
    job = wayfolk.load_job(write_job(tmp_path, score={"inputs": instead}, **settings))
    sent = json.dumps(define_deployments(job)["score"]["parameters"]["job"])
    served = OutboundJob.model_validate_json(sent)
    assert served.model_dump() == job.model_dump()
    read = {name: one.path.name for name, one in served.for_scoring().inputs.given().items()}
    assert read == {"logs.orders": "new.csv", "tables.profile": "p.csv"}


def test_after_forget_no_file_but_the_ledger_holds_them_and_they_get_no_row(
    trained, job, tmp_path, workspace
):
    (tmp_path / "forget.csv").write_text("person_id\nc000\n")
    assert len(find_texts(workspace, [pseudonym("c000")])) > 5
    assert main(["forget", str(tmp_path / "forget.csv")]) == 0
    assert len(find_texts(workspace, [pseudonym("c000")])) <= 1
    assert pseudonym("c000") not in read_scores(wayfolk.score(job))["person_id"]
