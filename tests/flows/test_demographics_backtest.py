"""On labels that are noise, no report, `evaluate` or retrain of the app flows claims skill."""

import shutil
from dataclasses import replace
from datetime import UTC, date, datetime
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import wayfolk
from wayfolk.errors import InputError
from wayfolk.flows import definition
from wayfolk.flows.demographics import DEMOGRAPHICS
from wayfolk.storage.versions import Versions

TRAINED, LATER = date(2026, 3, 1), date(2026, 4, 1)
pytestmark = pytest.mark.usefixtures("fresh_workspace")


def draw_people(count, seed=0):
    """People with 12 of 80 apps, and labels that have nothing to do with them."""
    rng = np.random.default_rng(seed)
    apps = rng.permuted(np.tile(np.arange(80), (count, 1)), axis=1)[:, :12]
    return pl.DataFrame(
        {
            "person_id": [f"p{seed}x{k}" for k in range(count)],
            "sex": rng.choice(["F", "M"], count),
            "plan": rng.choice(["gold", "basic"], count),
            "app_id": [[f"game{app}" for app in row] for row in apps],
        }
    )


def copy_of(people):
    return people.with_columns(person_id="copy" + pl.col("person_id"))


def write_job(folder, people, flow="demographics", targets=("sex",)):
    people.drop("app_id").write_csv(folder / "people.csv")
    people.select("person_id", "app_id").explode("app_id").write_csv(folder / "installs.csv")
    inputs = [f'inputs.{name}.path = "{name}.csv"' for name in ("people", "installs")]
    lines = [f'flow = "{flow}"', 'name = "noise"', f"targets = {list(targets)}", *inputs]
    (folder / "job.toml").write_text("\n".join(lines))
    return wayfolk.load_job(folder / "job.toml")


def retrain(job, monkeypatch):
    """The verdict of a run that a schedule started."""
    start_run, due = definition.start_run, datetime(2026, 4, 1, tzinfo=UTC)
    monkeypatch.setattr(definition, "start_run", lambda *given: replace(start_run(*given), due=due))
    return wayfolk.run(job, as_of=LATER).metrics["retrain_test"]


def assert_no_skill(result, people):
    measured = result.metrics["targets"]["sex"]
    ours = next(iter(measured["comparison"].values()))
    assert measured["people"] == people and "beats" not in result.headline
    assert ours["AUC"]["value"] < 0.6 and ours["Log loss"]["value"] == pytest.approx(0.69, abs=0.04)


@pytest.mark.parametrize("flow", ["demographics", "cotraining"])
def test_rows_that_stand_under_two_ids_give_no_skill(tmp_path, flow):
    people = draw_people(200)
    result = wayfolk.run(write_job(tmp_path, pl.concat([people, copy_of(people)]), flow))
    assert_no_skill(result, 400)
    assert "share their fold: 200 here" in result.report.read_text()


def test_training_people_with_one_new_app_each_are_not_evaluated(tmp_path):
    people = draw_people(200)
    wayfolk.run(write_job(tmp_path, people), as_of=TRAINED)
    changed = people.with_columns(pl.col("app_id").list.concat(pl.lit("game80")))
    job = write_job(tmp_path, changed)
    assert set(pl.read_csv(wayfolk.score(job, as_of=LATER).scores)["basis"]) == {"model"}
    with pytest.raises(InputError, match="200 of 200 outcomes were left out"):
        DEMOGRAPHICS.evaluation_flow(job)

    job = write_job(tmp_path, pl.concat([changed, copy_of(people), draw_people(150, seed=1)]))
    wayfolk.score(job, as_of=LATER)
    assert_no_skill(DEMOGRAPHICS.evaluation_flow(job), 150)


def test_later_labels_of_the_training_people_count_for_the_target_that_changed(tmp_path):
    people, targets = draw_people(200), ["sex", "plan"]
    wayfolk.run(write_job(tmp_path, people, targets=targets), as_of=TRAINED)
    later = people.with_columns(draw_people(200, seed=1)["sex"])
    result = DEMOGRAPHICS.evaluation_flow(write_job(tmp_path, later, targets=targets), until=LATER)
    assert_no_skill(result, 200)
    assert list(result.metrics["targets"]) == ["sex"]


def test_with_too_few_labels_of_a_class_the_report_and_evaluate_cannot_tell(tmp_path):
    people = draw_people(150).with_columns(sex=np.repeat(["F", "M"], [6, 144]))
    trained = wayfolk.run(write_job(tmp_path, people))
    job = write_job(tmp_path, draw_people(12, seed=1))
    wayfolk.score(job)
    for result in (trained, DEMOGRAPHICS.evaluation_flow(job)):
        assert "There are too few labels to tell" in result.headline
        assert result.metrics["targets"]["sex"]["comparison"] == {}


def test_a_retrain_is_tested_on_neither_the_training_people_nor_their_copies(tmp_path, monkeypatch):
    people = draw_people(200)
    wayfolk.run(write_job(tmp_path, people), as_of=TRAINED)
    verdict = retrain(write_job(tmp_path, pl.concat([people, copy_of(people)])), monkeypatch)
    assert verdict["rows"] == 0 and not verdict["takes_over"]


def test_a_retrain_wins_on_the_people_labelled_since(tmp_path, monkeypatch):
    people, new = draw_people(100), draw_people(300, seed=1).with_columns(sex=pl.lit("M"))
    wayfolk.run(write_job(tmp_path, people), as_of=TRAINED)
    verdict = retrain(write_job(tmp_path, pl.concat([people, new])), monkeypatch)
    assert verdict["rows"] == 300 and verdict["loss"] < verdict["loss_in_use"]
    assert Versions("noise").promoted() == "v2"


def test_a_model_of_format_1_is_judged_on_none_of_its_training_people(tmp_path, monkeypatch):
    archive = Path(__file__).parents[1] / "stored_models/format-1/demographics.tar.xz"
    shutil.unpack_archive(archive, tmp_path)
    job = wayfolk.load_job(tmp_path / "job.toml")
    wayfolk.score(job)
    with pytest.raises(InputError, match="the model learnt from them"):
        DEMOGRAPHICS.evaluation_flow(job, until=LATER)
    assert "0 labelled rows are new" in retrain(job, monkeypatch)["verdict"]


def test_a_column_that_gives_a_target_away_keeps_the_model_out_of_use(tmp_path):
    people = draw_people(150).with_columns(title=pl.col("sex").replace({"F": "ms", "M": "mr"}))
    job = write_job(tmp_path, people)
    assert wayfolk.run(job).metrics["leaks"] == ["title"]
    assert Versions("noise").promoted() is None
    scored = wayfolk.score(job, model="v1")
    assert "The model has a likely leak: 'title'" in scored.alerts[0]
    assert "Use the predicted" not in scored.report.read_text()


def test_an_app_that_gives_a_target_away_is_no_leak(tmp_path):
    people = draw_people(150).with_columns(pl.col("app_id").list.concat("game" + pl.col("sex")))
    result = wayfolk.run(write_job(tmp_path, people))
    assert "sex 100%" in result.headline and result.metrics["leaks"] == []
    assert Versions("noise").promoted() == "v1"
