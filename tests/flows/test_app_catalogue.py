"""What `demographics` and `cotraining` make of app names, lists and categories."""

import re
import shutil
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from small_examples import assert_same_scores

import wayfolk
from wayfolk.cli import main
from wayfolk.errors import InputError
from wayfolk.storage.versions import Versions
from wayfolk.tasks.apps.catalogue import read_catalog
from wayfolk.tasks.apps.model import AppsModel

APPS = {
    "Inns: Rooms, Flats": "Travel",
    "Kick | Scores": "Sports",
    "Dine": "Food, Drink",
    "Mail": "Tools",
    "Moon: Log, Plan": "Health",
}
USABLE = set(list(APPS)[:4])
FLOWS = ["demographics", "cotraining"]
pytestmark = pytest.mark.usefixtures("fresh_workspace")


def write_job(folder, flow="demographics", separator=None, categories=None):
    """Sixty people with three apps each, and five of them with a rare one too."""
    rng, ids = np.random.default_rng(0), [f"p{k}" for k in range(60)]
    lists = [rng.choice(list(APPS), 3, replace=False).tolist() for _ in ids]
    lists[:5] = [[*one, "Rare"] for one in lists[:5]]
    installs = pl.DataFrame({"person_id": ids, "app_id": lists})
    if separator:
        installs = installs.with_columns(pl.col("app_id").list.join(separator))
    (installs if separator else installs.explode("app_id")).write_csv(folder / "installs.csv")
    pl.DataFrame({"person_id": ids, "sex": ["F", "M"] * 30}).write_csv(folder / "people.csv")
    categories = categories or {"category": list(APPS.values())}
    pl.DataFrame({"app_id": list(APPS)} | categories).write_csv(folder / "apps.csv")
    inputs = [f'inputs.{name}.path = "{name}.csv"' for name in ("people", "installs", "apps")]
    lines = [f'flow = "{flow}"', 'name = "apps"', 'targets = ["sex"]', *inputs]
    lines.append(f"inputs.apps.columns.category = {list(categories)}")
    (folder / "job.toml").write_text("\n".join(lines))
    return folder / "job.toml"


def stored_encoder():
    return AppsModel.open(Versions("apps").verify("v1")).estimator.encoder_


def refusal(job, capsys):
    """The message with which both `check` and `run` stop."""
    with pytest.raises(InputError) as error:
        wayfolk.run(job)
    assert main(["check", str(job)]) == 2
    assert str(error.value) in capsys.readouterr().err
    return str(error.value)


def follow_advice(job, message):
    job.write_text(re.search(r"allow_sensitive = .*", message)[0] + "\n" + job.read_text())


@pytest.mark.parametrize("flow", FLOWS)
@pytest.mark.parametrize("separator", [None, "#"])
def test_a_model_holds_whole_names_of_common_harmless_apps_alone(tmp_path, flow, separator):
    report = wayfolk.run(write_job(tmp_path, flow, separator)).report.read_text()
    assert set(stored_encoder().apps_) == USABLE
    assert set(stored_encoder().categories_) == {"Travel", "Sports", "Food, Drink", "Tools"}
    assert "Moon" not in report and "1 apps that under 15 people have were dropped" in report


def test_a_scoring_file_of_one_row_is_read_like_a_long_one(tmp_path):
    job, scores = write_job(tmp_path), []
    wayfolk.run(job)
    header, row = "person_id,app_id\n", 'new,"Inns: Rooms, Flats"\n'
    (tmp_path / "apps.csv").write_text("app_id,category\nMail,Tools\n")
    for text in (header + row, (tmp_path / "installs.csv").read_text() + row):
        (tmp_path / "installs.csv").write_text(text)
        scored = wayfolk.score(job, out=tmp_path / f"out{len(scores)}", reveal=True)
        scores.append(pl.read_csv(scored.scores).filter(person_id="new")["sex=F"].item())
    assert scores[0] == pytest.approx(scores[1])


def test_every_column_of_categories_counts(tmp_path):
    categories = {"main": ["Life", "Life", None, "Life", "Life"]}
    categories["sub"] = ["Travel", None, "Food", "Tools", "女性健康"]
    wayfolk.run(write_job(tmp_path, categories=categories))
    assert set(stored_encoder().apps_) == USABLE
    assert set(stored_encoder().categories_) == {"Life", "Travel", "Food", "Tools"}


def test_lists_of_categories_are_split_and_a_category_with_a_comma_is_not():
    cells = ["Games|Tools", "Games", "Tools", "Food, Drink", "Food, Drink|Games"]
    catalog = read_catalog({"apps": pl.DataFrame({"app_id": list("abcde"), "category": cells})})
    assert set(catalog["category"]) == {"Games", "Tools", "Food, Drink"}


@pytest.mark.parametrize("flow", FLOWS)
def test_codes_stop_the_run_until_the_harmless_ones_are_named(tmp_path, flow, capsys):
    job = write_job(tmp_path, flow, categories={"category": [1, 2, 3, 3, 4]})
    message = refusal(job, capsys)
    assert message.endswith('allow_sensitive = ["1", "2", "3", "4"]')
    follow_advice(job, message.replace(', "4"', ""))
    wayfolk.run(job)
    assert set(stored_encoder().apps_) == USABLE


def test_many_apps_without_a_category_stop_the_run_until_the_job_accepts_them(tmp_path, capsys):
    job = write_job(tmp_path, categories={"category": ["Travel", None, None, "Tools", "Health"]})
    message = refusal(job, capsys)
    assert message.startswith("apps.csv: 3 of 6 apps seen have no category")
    follow_advice(job, message)
    assert main(["check", str(job)]) == 0


def test_a_few_apps_without_a_category_are_an_alert(tmp_path):
    alerts = wayfolk.run(write_job(tmp_path)).alerts
    assert any(alert.startswith("1 of 6 apps seen have no category") for alert in alerts)


def test_lists_that_cannot_be_split_stop_the_run(tmp_path, capsys):
    message = refusal(write_job(tmp_path, separator="_"), capsys)
    assert "apps" in message and "Mail" not in message


def test_apps_that_nobody_shares_stop_the_run_without_a_catalogue_too(tmp_path, capsys):
    job = write_job(tmp_path)
    job.write_text(re.sub(r"inputs\.apps.*", "", job.read_text()))
    rows = [f"p{k},a{k}_b{k}" for k in range(60)]
    (tmp_path / "installs.csv").write_text("\n".join(["person_id,app_id", *rows]))
    assert "one app, which nobody else has" in refusal(job, capsys)


@pytest.mark.parametrize("category", ["Diabetes", "17"])
def test_a_model_of_format_1_keeps_the_apps_that_it_had_and_says_so(tmp_path, category):
    shutil.unpack_archive(
        Path(__file__).parents[1] / "stored_models/format-1/demographics.tar.xz", tmp_path
    )
    catalog = tmp_path / "apps.csv"
    catalog.write_text(catalog.read_text().replace(",Chat\n", f",{category}\n"))
    scored = wayfolk.score(tmp_path / "job.toml", model="v1")
    assert_same_scores(scored.scores, tmp_path / "v1.csv", ignoring="as_of")
    assert any("Train it again" in alert for alert in scored.alerts)
