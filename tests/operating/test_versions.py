"""Model versions at the prompt, the scheduled retrain's test, and `wayfolk evaluate`."""

import json
import subprocess
import sys
from dataclasses import replace
from datetime import UTC, datetime

import polars as pl
import pytest
import toy_flow
from daily_job import day, make_job, on_schedule
from toy_flow import score, toy

from wayfolk.errors import InputError
from wayfolk.storage.artifacts import store
from wayfolk.storage.versions import Versions
from wayfolk.tasks.backtest import Outcomes
from wayfolk.tasks.results import Notes, Result


def keep(result):
    return store(type(result), "derived/given", [1, str(vars(result))], result.write)


@pytest.fixture
def job(tmp_path):
    job = make_job(tmp_path, map(day, [1, 2]), schedule={"min_test_rows": 3})
    toy(job, as_of=day(1))
    return job


def test_versions_are_listed_promoted_and_rolled_back(job, wayfolk):
    toy(job, as_of=day(2))
    _, first, second = wayfolk("models", "list").splitlines()
    assert "v1       in use" in first and "v2       waiting" in second
    shown = [json.loads(wayfolk("models", "show", "toy", version)) for version in ("1", "v2")]
    assert shown[0]["data_fingerprint"] != shown[1]["data_fingerprint"]
    assert shown[1]["metrics"]["comparison"]["calls"]["AUC"]["value"] == 1
    assert shown[1]["job"]["schedule"]["min_test_rows"] == 3
    wayfolk("models", "promote", "toy")
    assert score(job, as_of=day(2)).model_version == "v2"
    assert "v1 is now in use" in wayfolk("models", "rollback", "toy")
    assert "was ever in use" in wayfolk("models", "rollback", "toy", status=2)
    assert "It has: v1, v2" in wayfolk("models", "promote", "toy", "v9", status=2)
    assert "It holds: toy" in wayfolk("models", "show", "tyo", status=2)
    (Versions("toy").folder / "v2/estimator.zip").write_bytes(b"cut")
    assert "damaged" in wayfolk("models", "promote", "toy", "v2", status=2)
    assert Versions("toy").promoted() == "v1"


def test_the_models_commands_load_nothing_heavy(job):
    script = (
        "import sys; from wayfolk.cli import main\n"
        "assert not any(main(['models', one, 'toy']) for one in ('list', 'show', 'promote'))\n"
        "assert not {'prefect', 'polars', 'numpy'} & sys.modules.keys()"
    )
    subprocess.run([sys.executable, "-c", script], check=True, capture_output=True)


def retrain(job, losses):
    with on_schedule(datetime(2024, 1, 3, tzinfo=UTC)):
        return replace(toy_flow.TOY, losses=losses).training_flow(job)


@pytest.mark.parametrize(
    ("champion", "challenger", "in_use", "verdict"),
    [
        ([1, 2, 3], [3, 1, 1], "v2", "takes over: its loss is 1.6667 against v1's 2.0000"),
        ([1, 2, 3], [3, 2, 1], "v2", "takes over"),
        ([1, 2, 3], [0, 0, 7], "v1", "waits: its loss is 2.3333"),
        ([1, 2, 3], [0, 0, None], "v1", "waits: its loss is inf"),
        ([9, 9], [0, 0], "v1", "2 labelled rows are new to v1, and the test needs 3"),
        ([], [], "v1", "waits: 0 labelled rows"),
    ],
)
def test_a_scheduled_retrain_takes_over_only_if_it_is_no_worse_on_enough_rows(
    job, champion, challenger, in_use, verdict
):
    def find_losses(old, new):
        assert old.model.folder.name == "v1" and "label" in new.tables["people"].columns
        losses = {"champion": champion, "challenger": challenger}
        rows = pl.DataFrame(losses).with_row_index("person_id").cast({"person_id": pl.String})
        return keep(Outcomes(rows=rows))

    assert verdict in retrain(job, find_losses).headline
    assert (Versions("toy").all(), Versions("toy").promoted()) == (["v1", "v2"], in_use)


def test_a_retrain_waits_if_the_model_in_use_cannot_read_the_new_inputs(job):
    def find_losses(old, new):
        raise InputError("people.csv: its columns differ.")

    assert "its columns differ" in retrain(job, find_losses).headline
    assert Versions("toy").waiting() == "v2"


@pytest.mark.parametrize("format_", ["csv", "parquet"])
def test_evaluate_hands_a_past_run_and_today_s_labels_to_the_flow(
    tmp_path, wayfolk, monkeypatch, fresh_workspace, format_
):
    def find_outcomes(run, tables, past):
        rows = past.scores.collect().join(tables["people"].read(), on="person_id")
        assert set(rows["plan"]) == {"=a", "7"} and set(rows["as_of"]) == {run.as_of}
        return keep(Outcomes(rows=rows.with_columns(person_id="new " + pl.col("person_id"))))

    def judge(outcomes, as_of):
        right = ((outcomes.rows["score"] > 0.5) == (outcomes.rows["label"] == "1")).sum()
        return keep(Result(notes=Notes(f"{right} right on {as_of}.")))

    monkeypatch.setattr(toy_flow, "TOY", replace(toy_flow.TOY, outcomes=find_outcomes, judge=judge))
    job = make_job(tmp_path, map(day, [1, 2]), output={"format": format_})
    rows = [f"P{k:03},{k % 2},{['=a', '7'][k % 2]}\n" for k in range(60)]
    (tmp_path / "people.csv").write_text("person_id,label,plan\n" + "".join(rows))
    toy(job, as_of=day(1))
    last = score(job, as_of=day(2))
    (tmp_path / "people.csv").write_text("person_id,label,plan\n" + "".join(rows[:50]))
    command = ["evaluate", tmp_path / "job.toml", "--out", tmp_path / "out"]
    assert "50 right on 2024-01-01" in wayfolk(*command, "--as-of", day(1))
    wayfolk(*command)
    assert (
        json.loads((tmp_path / "out/metrics.json").read_text())["evaluated_run"] == last.folder.name
    )
    assert last.folder.name in wayfolk(*command, "--as-of", day(5), status=2)
    assert (fresh_workspace / "runs/toy/latest").resolve() == last.folder
