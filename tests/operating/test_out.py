"""`--out` and `latest` replace only what a run wrote, and a trial run moves no link."""

import os
import time

import polars as pl
import pytest
from daily_job import count_calls, day, make_job, write_people
from toy_flow import score, toy

from wayfolk import load_job
from wayfolk.errors import InputError
from wayfolk.storage.history import list_runs
from wayfolk.storage.versions import Versions
from wayfolk.tasks.publish.out_folder import MANIFEST

REPORTS = {"report.html", "metrics.json", "quality.json"}


@pytest.fixture
def job(tmp_path):
    return make_job(tmp_path, map(day, [1, 2]))


@pytest.fixture(params=["with a manifest", "as 0.1.0 left it"])
def run_into_out(request, tmp_path):
    def run(job, **parameters):
        toy(job, day(1), tmp_path / "out", **parameters)
        if request.param != "with a manifest":
            (tmp_path / "out" / MANIFEST).unlink()
        return tmp_path / "out"

    return run


def names(folder):
    return {file.name for file in folder.iterdir()} - {MANIFEST}


def as_parquet(job):
    return job.model_copy(update={"output": job.output.model_copy(update={"format": "parquet"})})


@pytest.mark.parametrize(
    ("inputs", "out"),
    [
        ({"inputs": {"people": {"path": "scores.csv"}}}, "."),
        ({"score": {"inputs": {"people": {"path": "out/scores.csv"}}}}, "out"),
        ({"inputs": {"calls": {"path": "calls"}}}, "calls/out"),
        ({"inputs": {"calls": {"path": "calls/**/*.csv"}}}, "calls/a/b"),
        ({"inputs": {"calls": {"path": "calls/{date}/*.csv"}}}, "calls/{date}"),
    ],
)
def test_output_that_the_job_would_read_is_refused_before_any_work(
    inputs, out, tmp_path, fresh_workspace
):
    job = make_job(tmp_path, [day(1)], **inputs)
    write_people(tmp_path / "scores.csv")
    before = (tmp_path / "scores.csv").read_text()
    with pytest.raises(InputError, match=r"reads it as an input.*--out"):
        toy(job, day(1), tmp_path / out)
    assert (tmp_path / "scores.csv").read_text() == before
    assert not (fresh_workspace / "tables").exists()


def test_output_may_lie_beside_inputs_and_below_a_glob_that_does_not_reach_it(tmp_path):
    job = make_job(tmp_path, [day(1)], inputs={"calls": {"path": "calls/*.csv"}})
    for out in (tmp_path, tmp_path / "calls/out", tmp_path):
        assert len(count_calls(toy(job, day(1), out))) == 60


def test_a_flow_s_further_output_never_replaces_its_input(tmp_path, wayfolk):
    pl.DataFrame({"person_a": ["a"], "person_b": ["b"]}).write_parquet(tmp_path / "ties.parquet")
    (tmp_path / "job.toml").write_text('flow = "families"\ninputs.ties.path = "ties.parquet"')
    assert "ties.parquet" in wayfolk("run", tmp_path / "job.toml", "--out", tmp_path, status=2)
    assert pl.read_parquet(tmp_path / "ties.parquet").rows() == [("a", "b")]


def test_a_file_of_the_user_s_is_not_replaced(job, tmp_path, fresh_workspace):
    (tmp_path / "report.html").write_text("mine")
    with pytest.raises(InputError, match=r"report\.html: .* did not write"):
        toy(job, day(1), tmp_path)
    assert (tmp_path / "report.html").read_text() == "mine"
    assert not (fresh_workspace / "tables").exists()


def test_a_file_that_turns_up_during_the_run_is_not_replaced_either(job, tmp_path, monkeypatch):
    def write_meanwhile(*_):
        (tmp_path / "scores.csv").write_text("mine")
        return ""

    monkeypatch.setattr("wayfolk.tasks.publish.output.render_page", write_meanwhile)
    with pytest.raises(InputError, match="did not write"):
        toy(job, day(1), tmp_path)
    assert (tmp_path / "scores.csv").read_text() == "mine"
    assert Versions("toy").all() == list_runs() == []


@pytest.mark.parametrize("reveal", [False, True])
def test_no_earlier_output_stays_beside_the_new(job, run_into_out, reveal):
    out = run_into_out(job, reveal=reveal)
    (out / f".partial-{0:032}").write_text("what a killed run was revealing")
    (out / "ties.parquet").write_text("mine")
    score(as_parquet(job), day(2), out)
    assert names(out) == REPORTS | {"scores.parquet", "ties.parquet"}


def test_output_is_replaced_after_the_run_s_own_copy_has_expired(job, run_into_out):
    out = run_into_out(job)
    list_runs()[0].row_files[0].unlink()
    assert max(count_calls(score(job, day(2), out)).values()) == 4


@pytest.mark.parametrize("reveal", [False, True])
def test_output_that_the_user_has_edited_is_theirs(job, run_into_out, reveal):
    out = run_into_out(job, reveal=reveal)
    edited = (out / "scores.csv").read_text() + "my note\n"
    (out / "scores.csv").write_text(edited)
    os.utime(out / "scores.csv", (0, time.time() + 1))
    with pytest.raises(InputError, match="changed since"):
        score(job, day(2), out)
    score(as_parquet(job), day(2), out)
    assert (out / "scores.csv").read_text() == edited


def test_output_that_was_given_as_an_input_is_the_user_s_from_then_on(job, run_into_out, tmp_path):
    out = run_into_out(job, reveal=True)
    (tmp_path / "link.csv").symlink_to(out / "scores.csv")
    reading = make_job(tmp_path, score={"inputs": {"opt_out": {"path": "link.csv"}}})
    toy(as_parquet(reading), day(1), out)
    toy(as_parquet(job), day(1), out)
    assert names(out) == REPORTS | {"scores.csv", "scores.parquet"}


def test_output_in_the_workspace_is_still_ours_after_forget(
    job, tmp_path, fresh_workspace, wayfolk
):
    toy(job, day(1), fresh_workspace / "copy")
    (tmp_path / "forget.csv").write_text("person_id\nP007\n")
    wayfolk("forget", tmp_path / "forget.csv")
    assert len(count_calls(score(job, day(2), fresh_workspace / "copy"))) == 59


@pytest.mark.parametrize("target", ["mine", "2020-01-01", "../absent/2020-01-01"])
def test_a_latest_that_the_user_made_is_left(job, tmp_path, target):
    for name in ("mine", "2020-01-01"):
        (tmp_path / "out" / name).mkdir(parents=True)
    (tmp_path / "out/latest").symlink_to(target)
    toy(job, day(1), tmp_path / "out/{date}")
    assert str((tmp_path / "out/latest").readlink()) == target


@pytest.mark.parametrize(
    ("override", "is_trial"),
    [
        ("inputs.people.path=other.csv", True),
        ("score.inputs.people.path=other.csv", True),
        ('inputs.people.ignore=["plan"]', True),
        ("inputs.people.path=people.csv", False),
        ("inputs.opt_out.path=no.csv", False),
        ("seed=1", False),
    ],
)
def test_a_trial_is_a_run_that_overrides_an_input_that_the_job_names(
    job, tmp_path, monkeypatch, override, is_trial
):
    monkeypatch.chdir(tmp_path)
    assert load_job("job.toml", [override]).is_trial == is_trial


def test_a_trial_writes_its_output_and_moves_no_latest(job, tmp_path, fresh_workspace, wayfolk):
    out = tmp_path / "out/{date}"
    toy(job, day(1), out)
    write_people(tmp_path / "one.csv", [7])
    other = ["--set", f"inputs.people.path={tmp_path / 'one.csv'}"]
    assert "trial" in wayfolk(
        "score", tmp_path / "job.toml", "--as-of", day(2), "--out", out, *other
    )
    assert len(pl.read_csv(tmp_path / "out/2024-01-02/scores.csv")) == 1
    for latest in (tmp_path / "out/latest", fresh_workspace / "runs/toy/latest"):
        assert len(pl.read_csv(latest / "scores.csv")) == 60
