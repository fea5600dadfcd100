"""The outbound flow on raw records."""

import csv
import shutil
from collections import Counter, defaultdict
from datetime import UTC, date, datetime

import polars as pl
import pytest
from daily_job import on_schedule
from polars.testing import assert_frame_equal
from reading import pseudonym
from real_data import DATA, JOBS, needs_real_data

import wayfolk
from wayfolk.errors import InputError
from wayfolk.examples.writing import write_job
from wayfolk.storage.versions import Versions

PEOPLE = 500
TRAINING_CUTOFF, TEST_CUTOFF = date(2025, 3, 6), date(2025, 3, 9)  # the example's days 3 and 6


def load(path, *settings, only=None):
    job = wayfolk.load_job(path, ["effort=quick", "folds=2", *settings])
    dropped = {name: None for name in job.inputs.given() if only and name not in only}
    return job.model_copy(update={"inputs": job.inputs.model_copy(update=dropped)})


def read_last_rows(workspace, task, name="rows"):
    folder = max((workspace / "derived").glob(f"{task}-*"), key=lambda path: path.stat().st_mtime)
    return pl.read_parquet(folder / f"{name}.parquet")


@pytest.fixture(scope="module")
def job_file(tmp_path_factory):
    return write_job("outbound", tmp_path_factory.mktemp("example"), people=PEOPLE, days=9)


@pytest.fixture(scope="module")
def trained(job_file, workspace):
    result = wayfolk.run(load(job_file, "method=paper"))
    return (
        result,
        read_last_rows(workspace, "describe_people"),
        read_last_rows(workspace, "split_people"),
    )


def test_the_paper_gets_fifty_features_and_no_undated_column_that_a_trip_changes(trained):
    result, rows, _ = trained
    assert result.metrics["features_built"] == 50
    assert "ROAMING_PACK" not in rows
    assert all(rows[name].n_unique() > 1 for name in rows.columns if name[0] != "_")


def test_the_test_is_a_later_period_without_the_people_of_training(trained):
    training, test = (trained[2].filter(_side=side) for side in ("training", "test"))
    assert set(training["_time"].dt.date()) == {TRAINING_CUTOFF}
    assert set(test["_time"].dt.date()) == {TEST_CUTOFF}
    assert not set(training["person_id"]) & set(test["person_id"])


def test_a_label_is_a_trip_within_the_horizon(trained, job_file):
    trips = pl.read_csv(job_file.parent / "trips.csv", try_parse_dates=True)
    within = trips.filter(
        pl.col("START_TIME").dt.date().is_between(TRAINING_CUTOFF, TEST_CUTOFF, "left")
    )
    travellers = {pseudonym(f"+86{number}") for number in within["MSISDN"]}
    rows = trained[2].filter(_side="training")
    assert set(rows.filter("_label")["person_id"]) == travellers & set(rows["person_id"])


def test_everyone_is_scored_as_of_the_last_complete_day(trained):
    assert trained[0].as_of == date(2025, 3, 11)
    assert len(pl.read_csv(trained[0].scores)) == PEOPLE


def test_scoring_on_records_that_end_at_the_cut_off_gives_trainings_features(
    trained, job_file, tmp_path, workspace
):
    shutil.copytree(job_file.parent, tmp_path, dirs_exist_ok=True)
    for path in [
        *tmp_path.glob("signalling/*"),
        *(tmp_path / f"{name}.csv" for name in ("calls", "web", "events")),
    ]:
        rows = pl.read_csv(path, infer_schema=False).filter(pl.col("START_TIME") < str(TEST_CUTOFF))
        rows.write_csv(path) if len(rows) else path.unlink()
    wayfolk.score(load(tmp_path / "job.toml"), as_of=date(2025, 3, 8))
    scored = read_last_rows(workspace, "describe_people")
    at_training = trained[1].filter(pl.col("_time").dt.date() == TEST_CUTOFF)
    features = pl.exclude("_label", "_time", "_is_scored")
    assert_frame_equal(scored.select(features), at_training.select(features), check_row_order=False)


def test_past_scores_are_set_against_the_trips_that_followed(job_file):
    job = load(
        job_file, "name=early", f"cutoff={TRAINING_CUTOFF}", only=["labels", "web", "people"]
    )
    wayfolk.run(job, as_of=date(2025, 3, 8))
    assert wayfolk.evaluate(job).metrics["auc"] > 0.6
    wayfolk.score(job, as_of=date(2025, 3, 10))
    with pytest.raises(InputError, match="Wait for them"):
        wayfolk.evaluate(job)


def test_trips_that_the_model_learnt_from_do_not_judge_it(trained, job_file):
    wayfolk.score(load(job_file), as_of=date(2025, 3, 8))
    with pytest.raises(InputError, match=r"No outcome .* is new to the model"):
        wayfolk.evaluate(load(job_file, "method=paper"), as_of=date(2025, 3, 8))


def test_a_retrain_is_tested_only_on_trips_after_those_that_the_old_model_learnt(
    job_file, workspace
):
    inputs = ["labels", "web", "people"]
    job = load(job_file, "name=old", only=inputs)
    early = load(job_file, "name=old", f"cutoff={TRAINING_CUTOFF}", only=inputs)
    wayfolk.run(early, as_of=date(2025, 3, 8))
    with on_schedule(datetime(2025, 3, 12, 3, tzinfo=UTC)):
        verdict = wayfolk.run(job).metrics["retrain_test"]
    labelled = read_last_rows(workspace, "refit_stack", "people/trained")
    assert verdict["rows"] == (labelled["_time"].dt.date() == TEST_CUTOFF).sum() > 300


def test_people_outside_the_candidate_filter_keep_a_marked_row(job_file):
    result = wayfolk.run(
        load(job_file, "name=filtered", "candidates=always", only=["labels", "web"])
    )
    others = pl.read_csv(result.scores, infer_schema_length=None).filter(note="not a candidate")
    assert len(others) > 50
    assert set(others.select("score", "predicted").rows()) == {(0, 0)}
    assert "The candidate filter is on" in result.report.read_text()


def test_a_cut_off_whose_horizon_runs_past_the_labels_is_refused(job_file):
    with pytest.raises(InputError, match=r"trips.csv: the outcomes end on 2025-03-11"):
        wayfolk.run(load(job_file, "name=bad", "cutoff=2025-03-10", only=["labels", "web"]))
    assert not Versions("bad").all()


def test_inputs_that_share_no_ids_stop_the_run(job_file, tmp_path):
    web = pl.read_csv(job_file.parent / "web.csv", infer_schema=False)
    web.with_columns(MSISDN="4600" + pl.col("MSISDN")).write_csv(tmp_path / "imsi.csv")
    job = load(
        job_file,
        "name=bad",
        f"inputs.web.path={tmp_path}/imsi.csv",
        only=["people", "labels", "web"],
    )
    with pytest.raises(InputError, match=r"imsi.csv and subscribers.csv share almost no ids"):
        wayfolk.run(job)


def test_a_list_whose_categories_are_codes_is_named_in_an_alert(job_file, tmp_path):
    (tmp_path / "sites.csv").write_text("pattern,category\nexample.com,C1\nexample.org,C2\n")
    listed = f"inputs.host_keys.path={tmp_path / 'sites.csv'}"
    job = load(job_file, "name=coded", listed, only=["people", "labels", "web", "host_keys"])
    assert "sites.csv: 2 categories are codes" in wayfolk.run(job).alerts[0]


@needs_real_data
def test_copenhagens_call_features_equal_a_plain_count(workspace):
    wayfolk.run(load(JOBS / "copenhagen.toml"))
    with (DATA / "copenhagen" / "calls.csv").open() as file:
        calls = set(map(tuple, list(csv.reader(file))[1:]))
    counts, peers = defaultdict(Counter), defaultdict(set)
    logged = {(int(time) + skew, a, b) for time, a, b, _ in calls for skew in range(-2, 3)}
    for time, caller, callee, duration in calls:
        is_logged_twice = (int(time), callee, caller) in logged
        for person, peer, side in [(caller, callee, "out"), (callee, caller, "in")][
            : 2 - is_logged_twice
        ]:
            counts[pseudonym(person)].update(
                {
                    f"{side}_count": 1,
                    "domestic_seconds": max(int(duration), 0),
                    "missed_count": int(duration) < 0,
                }
            )
            peers[pseudonym(person)].add(peer)
    rows = read_last_rows(workspace, "describe_people")
    assert len(rows) > 780
    for row in rows.to_dicts():
        for name in ("out_count", "in_count", "domestic_seconds", "missed_count"):
            assert row[f"calls_{name}"] == counts[row["person_id"]][name]
        assert row["calls_domestic_peers"] == len(peers[row["person_id"]])
