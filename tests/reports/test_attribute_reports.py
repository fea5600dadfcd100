"""What the reports of demographics and cotraining say is what their own files hold."""

import shutil
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from report_reading import read_report

import wayfolk
from wayfolk.storage.versions import Versions
from wayfolk.tasks.apps.model import AppsModel
from wayfolk.tasks.apps.scoring import summarise_scores
from wayfolk.tasks.apps.targets import Target
from wayfolk.tasks.node import compute
from wayfolk.tasks.report.blocks import FOLLOWED_UP, SCORED, TESTED
from wayfolk.tasks.results import Notes, Scores

LONG = "Post-Paid_Customer_With_The_International_Roaming_Add-On and a Family Plan"
# As the user writes them, and as the columns of the scores have them.
TIERS = {
    "全球通钻石卡长期在网用户（含国际漫游）": "全球通钻石卡长期在网用户(含国际漫游)",
    "$50,000": "50000",
    LONG: LONG,
}
TIER, VERDICT = "客户等级", "Does it beat the simple alternative?"
WARNING = "For coin, the model is not clearly better than guessing"


def write_job(folder, flow, count):
    """Apps tell of the tier and not of the coin. Some people have no label, and some no apps."""
    rng, ids = np.random.default_rng(count), [f"p{count}x{k}" for k in range(count)]
    tiers = rng.integers(3, size=count)
    told = np.where(rng.random(count) < 0.5, tiers, rng.integers(3, size=count))
    apps = [
        f"game{one};maps{other}"
        for one, other in zip(told, rng.integers(5, size=count), strict=True)
    ]
    pl.DataFrame({"person_id": ids, "app_id": apps})[20:].write_csv(folder / "installs.csv")
    labels = {TIER: np.array(list(TIERS))[tiers], "coin": rng.choice(["Heads", "Tails"], count)}
    people = pl.DataFrame({"person_id": ids} | labels)
    people = people.with_columns(pl.when(pl.row_index() % 5 > 0).then(pl.exclude("person_id")))
    people.write_csv(folder / "people.csv")
    inputs = [f'inputs.{name}.path = "{name}.csv"' for name in ("people", "installs")]
    lines = [f'flow = "{flow}"', f'name = "{flow}"', f'targets = ["{TIER}", "coin"]', *inputs]
    (folder / "job.toml").write_text("\n".join(lines), encoding="utf-8")
    return folder / "job.toml", people


def read_scores(result, people):
    truth = people.select("person_id", truth=pl.col(TIER).replace(TIERS))
    return pl.read_csv(result.scores).join(truth, "person_id")


def assert_counts_match(report, scores):
    assert report["figures"][SCORED]["People scored"] == str(len(scores))
    assert report["figures"][SCORED]["With no apps"] == str(len(scores.filter(basis="no apps")))
    assert report["sections"]["How the people divide"]["bars"][f"Predicted {TIER}"] == {
        written: str((scores[TIER] == tidied).sum()) for written, tidied in TIERS.items()
    }


@pytest.fixture(scope="module", params=["demographics", "cotraining"])
def trained(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("trained")
    job, people = write_job(folder, request.param, 700)
    result = wayfolk.run(job, out=folder / "out", reveal=True)
    return result, read_report(result.report), read_scores(result, people)


def test_training_s_counts_are_those_of_the_scores_under_the_user_s_names(trained):
    _, report, scores = trained
    assert_counts_match(report, scores)
    tested = scores.filter(basis="out of fold")
    right = (tested[TIER] == tested["truth"]).mean()
    assert report["figures"][SCORED]["Labelled in training"] == str(len(tested))
    assert report["figures"][TESTED][f"Right about {TIER}"] == f"{right:.0%}"
    grid = [row for row in report["sections"][f"Predicting {TIER}"]["rows"] if row[0][0] == "("]
    classes = [TIERS[row[0].split(" ", 1)[1]] for row in grid]
    assert len(classes) == 3
    assert [row[1:] for row in grid] == [
        [str(len(tested.filter(pl.col(TIER) == said, truth=true))) for said in classes]
        for true in classes
    ]


def test_the_advice_names_what_to_use_and_whom_to_label(trained):
    result, advice = trained[0], trained[1]["answers"]["What to do"]
    assert f"Use the predicted {TIER} " in advice and "Do not use the predicted coin" in advice
    if result.metrics["flow"] == "cotraining":
        assert f"the {len(pl.read_csv(result.folder / 'to_label.csv'))} people in" in advice


def test_scoring_repeats_training_s_warning_and_evaluation_counts_afresh(trained, tmp_path):
    job, people = write_job(tmp_path, trained[0].metrics["flow"], 400)
    result = wayfolk.score(job, out=tmp_path / "out", reveal=True)
    report, scores = read_report(result.report), read_scores(result, people)
    assert_counts_match(report, scores)
    assert WARNING in report["answers"]["What to distrust"] and WARNING in result.alerts[0]
    assert report["answers"][VERDICT] == trained[1]["answers"][VERDICT]
    assert "to_label.csv" not in report["top"]

    report, known = read_report(wayfolk.evaluate(job).report), scores.drop_nulls("truth")
    right = (known[TIER] == known["truth"]).mean()
    assert list(report["figures"]) == [FOLLOWED_UP]
    assert report["figures"][FOLLOWED_UP][f"Right about {TIER}"] == f"{right:.0%}"
    assert f"labels that {len(known)} people" in report["answers"]["What was predicted"]


def test_a_common_class_that_is_nobody_s_likeliest_is_named():
    rows = pl.LazyFrame({"age": ["young"] * 60 + ["old"] * 40})
    scores = Scores(rows=rows, notes=Notes(quality={"people_by_basis": {"model": 100}}))
    target = Target("age", ["young", "middle", "old", "rare"])
    model = AppsModel(targets=[target], priors={"age": [0.4, 0.25, 0.3, 0.05]})
    assert (
        "never predicts 'middle', though"
        in compute(summarise_scores, scores, model).notes.doubts[1]
    )


def test_a_model_of_format_1_repeats_its_training_s_headline_and_warnings(
    tmp_path, fresh_workspace
):
    archive = Path(__file__).parents[1] / "stored_models/format-1/demographics.tar.xz"
    shutil.unpack_archive(archive, tmp_path)
    result = wayfolk.score(tmp_path / "job.toml")
    record = Versions(result.metrics["name"]).record(result.model_version)
    assert f"Its training reported: {record['headline']}" in result.headline
    weak = [
        name
        for name in record["job"]["targets"]
        if record["metrics"]["targets"][name]["comparison"]["Prior"]["Log loss"]["gap_high"] >= 0
    ]
    assert weak and [a.split(",")[0] for a in result.alerts if "guessing" in a] == [
        f"For {name}" for name in weak
    ]
