"""A model never scores for a job that names another outcome. The models here are of format 1."""

import shutil
from datetime import UTC, datetime
from pathlib import Path

import pytest
from daily_job import on_schedule

import wayfolk
from wayfolk.deployments.definitions import define_deployments
from wayfolk.tasks.runs import Run, with_model

ARCHIVES = Path(__file__).parents[1] / "stored_models/format-1"


@pytest.fixture
def load(tmp_path, monkeypatch):
    def load(flow, *overrides):
        shutil.unpack_archive(ARCHIVES / f"{flow}.tar.xz", tmp_path)
        monkeypatch.setenv("WAYFOLK_HOME", str(tmp_path / "workspace"))
        return wayfolk.load_job(tmp_path / "job.toml", overrides)

    return load


@pytest.mark.parametrize(
    ("flow", "override", "key"),
    [
        ("outbound", "inputs.labels.columns.label=upgraded", "columns.label"),
        ("outbound", "inputs.labels.columns.time=upgraded_on", "columns.label"),
        ("outbound", "positive=no", "positive"),
        ("outbound", "horizon=90d", "horizon"),
        ("demographics", 'targets=["sex", "age", "income"]', "targets"),
        ("demographics", "bands.age=[18, 65]", "bands"),
        ("cotraining", "inputs.people.columns.sex=smoker", "columns.sex"),
        ("families", "inputs.labels.columns.family_id=employer", "columns.family_id"),
        ("families", "positive=colleague", "positive"),
    ],
)
def test_scoring_stops_where_the_job_names_another_outcome(load, flow, override, key):
    job = load(flow, override)
    with pytest.raises(wayfolk.InputError, match=f"predicts something else: its `{key}`"):
        wayfolk.score(job)


def scoring_run(job):
    return with_model(Run(job, kind="score"), None)


@pytest.mark.parametrize("override", ["positive=TRUE", "positive=1", "threshold=0.3"])
def test_another_spelling_of_the_same_outcome_is_accepted(load, override):
    assert scoring_run(load("outbound", override)).version


@pytest.mark.parametrize("flow", ["outbound", "demographics", "cotraining", "families"])
def test_a_job_that_names_no_outcome_is_accepted_also_when_served(load, flow):
    trained = load(flow)
    inputs = {
        name: {"path": source.path}
        for name, source in trained.inputs.given().items()
        if name != "labels"
    }
    job = type(trained)(name=trained.name, inputs=inputs)
    served = type(job)(**define_deployments(job)["score"]["parameters"]["job"])
    assert job.named_outcome() == served.named_outcome() == {}
    assert scoring_run(served).version


def test_two_jobs_of_one_name_do_not_share_a_model(tmp_path, fresh_workspace):
    rows = [f"P{k},{k % 7},{int(k % 7 > 3)},{k % 2}\n" for k in range(200)]
    (tmp_path / "people.csv").write_text("person_id,bill,left,upgraded\n" + "".join(rows))
    (tmp_path / "job.toml").write_text(
        'flow = "outbound"\neffort = "quick"\nhorizon = "7d"\n[inputs.people]\npath = "people.csv"'
    )

    def load(*overrides):
        return wayfolk.load_job(tmp_path / "job.toml", overrides)

    leaving = load("inputs.people.columns.label=left", 'inputs.people.ignore=["upgraded"]')
    wayfolk.run(leaving, promote=True)  # `bill` gives the label, so it would wait as a leak
    with pytest.raises(wayfolk.InputError, match="'left', and this job's is 'upgraded'"):
        wayfolk.score(load("inputs.people.columns.label=upgraded"))
    bare = type(load())(name="job", inputs=load().inputs)
    assert wayfolk.score(bare).model_version == "v1"


def test_a_retrained_model_of_another_outcome_never_takes_over(load):
    with on_schedule(datetime(2025, 4, 14, tzinfo=UTC)):
        result = wayfolk.run(load("outbound", "positive=no", "effort=quick"))
    verdict = result.metrics["retrain_test"]
    assert not verdict["takes_over"] and "predicts something else" in verdict["verdict"]
