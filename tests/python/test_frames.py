"""Frames as a run's inputs, and what its result gives back."""

import logging
import tomllib
from datetime import date
from html import unescape

import pandas as pd
import polars as pl
import pytest
import tomli_w
from prefect.events.worker import EventsWorker
from prefect.logging.handlers import APILogWorker
from prefect.settings import get_current_settings
from searching import find_texts
from sklearn.metrics import roc_auc_score

import wayfolk
from wayfolk.errors import InputError, WayfolkError
from wayfolk.jobs.loading import take_job

MARK = "zqframed"


def test_scores_and_features_join_back_on_the_caller_s_own_ids(trained, customers):
    scores, features = trained.read_scores(), trained.read_features()
    assert scores["person_id"].dtype == customers["Customer"].dtype
    joined = customers[:300].merge(features, left_on="Customer", right_on="person_id")
    assert len(joined) == 300 and joined["Bill_x"].equals(joined["Bill_y"])
    assert set(scores["person_id"]) == set(customers["Customer"][:300])
    assert trained.importances["feature"][0] == "Months"


def test_a_notebook_shows_the_report(trained):
    assert trained.report.read_text() in unescape(trained._repr_html_())


def test_a_frame_for_an_input_with_no_file_is_no_trial_and_one_in_place_of_a_file_is(
    trained, job, customers, workspace, tmp_path
):
    latest = workspace / "runs/churn/latest"
    assert latest.resolve() == trained.own_folder
    named = tomllib.loads(tomli_w.dumps(job)) | {
        "score": {"inputs": {"people": {"path": "no.csv"}}}
    }
    (tmp_path / "job.toml").write_text(tomli_w.dumps(named))
    people = pl.from_pandas(customers[300:]).lazy()
    result = wayfolk.score(tmp_path / "job.toml", inputs={"people": people}, as_of="2026-03-31")
    assert result.as_of == date(2026, 3, 31)
    assert result.read_scores()["person_id"].sort().to_list() == list(customers["Customer"][300:])
    assert latest.resolve() == trained.own_folder


def test_a_log_goes_by_its_own_name_and_keeps_its_keys():
    orders = {"path": "orders.csv", "columns": {"time": "When"}}
    keys = {"flow": "outbound", "inputs": {"logs": {"orders": orders}}}
    for given in (keys, take_job(keys)):
        job = take_job(given, {"orders": {"frame": "a"}, "tables.billing": {"frame": "b"}})
        assert {name: one.frame for name, one in job.inputs.given().items()} == {
            "logs.orders": "a",
            "tables.billing": "b",
        }
        assert job.inputs.logs["orders"].columns == {"time": "When"} and job.is_trial
    assert keys["inputs"] == {"logs": {"orders": orders}} and "frame" not in orders


def test_people_with_no_id_come_back_under_the_index_though_a_row_is_blank(customers):
    people = customers[:300].drop(columns="Customer").rename(columns={"Left": "label"})
    people = people.set_axis([f"row {k}" for k in range(300)]).astype(object)
    people.loc["row 3"] = None
    keys = {"flow": "outbound", "name": "numbered", "effort": "quick"}
    features = wayfolk.run(keys, inputs={"people": people}).read_features().set_index("person_id")
    assert features["Bill"].to_dict() == people["Bill"].dropna().to_dict()
    scores = wayfolk.load_model("numbered").score(people=people[2:6])
    assert sorted(scores["person_id"]) == ["row 2", "row 4", "row 5"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda rows: {"people": rows[:0]}, "the frame for people: the table is empty"),
        (lambda rows: {"people": pd.DataFrame()}, "it is empty, with no columns"),
        (lambda rows: {"people": rows.drop(columns="Left")}, "no column for 'label'"),
        (lambda rows: {"peeple": rows}, "Did you mean 'people'"),
        (lambda rows: {"people": rows["Bill"]}, "is a Series. Give a pandas or a polars"),
        (lambda rows: rows, "Give each input under its name"),
        (lambda rows: {}, "no frame was given for it"),
    ],
)
def test_a_run_on_unusable_frames_names_the_fix(change, message, job, customers):
    with pytest.raises(InputError, match=message):
        wayfolk.run(job | {"name": "unusable"}, inputs=change(customers))


class FailAt(logging.Handler):
    def __init__(self, stage):
        super().__init__()
        self.stage = stage

    def emit(self, record):
        if record.msg == self.stage:
            raise ValueError(f"cannot convert {MARK}")


def test_no_mark_of_a_frame_is_left_after_failures_and_a_success(
    job, customers, tmp_path, fresh_workspace, monkeypatch, caplog, capfd
):
    (temporary := tmp_path / "tmp").mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(temporary))
    people = customers.assign(Name=[f"{MARK} Smith{k}" for k in range(400)])
    people = people.set_axis([f"{MARK}{k}" for k in range(400)])
    marks, errors = [MARK, *map(str, people["Customer"])], []
    caplog.set_level(logging.INFO, "wayfolk.progress")
    for stage in ("ingest", "desensitize", "split people"):
        with monkeypatch.context() as patch, pytest.raises(WayfolkError, match="withheld") as error:
            patch.setattr(logging.getLogger("wayfolk.progress"), "handlers", [FailAt(stage)])
            wayfolk.run(job, inputs={"people": people})
        errors.append(str(error.value))
    result = wayfolk.run(job, inputs={"people": people}, out=tmp_path / "out")
    assert len(wayfolk.load_model("churn").score(people=people)) == 400
    APILogWorker.drain_all()
    EventsWorker.drain_all()
    assert set(result.read_scores()["person_id"]) == set(people["Customer"])
    prefect_home = get_current_settings().home
    assert find_texts(prefect_home, ['"frame":"', '"frame": "'])  # the parameters are there
    assert not find_texts(tmp_path, marks) and not find_texts(prefect_home, marks)
    said = " ".join([*errors, repr(result), caplog.text, *capfd.readouterr()])
    assert not [mark for mark in marks if mark in said]


def test_a_frame_of_outcomes_evaluates_a_run_on_frames(trained, job, customers):
    scored = wayfolk.score(job, inputs={"people": customers[300:].drop(columns="Left")})
    result = wayfolk.evaluate(job, inputs={"people": customers[300:]}, folder=scored.folder)
    joined = customers.merge(scored.read_scores(), left_on="Customer", right_on="person_id")
    assert result.metrics["auc"] == pytest.approx(roc_auc_score(joined["Left"], joined["score"]))
    with pytest.raises(InputError, match="no scores"):
        result.read_scores()
