import json

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from real_data import JOBS, needs_real_data

import wayfolk
from wayfolk.errors import InputError
from wayfolk.examples.writing import write_job
from wayfolk.flows.demographics import DEMOGRAPHICS


def read(path):
    return pl.read_csv(path, infer_schema=False, separator="\t" if path.suffix == ".tsv" else ",")


def probabilities(scores, target):
    return scores.select(pl.selectors.starts_with(f"{target}=")).cast(pl.Float64).to_numpy()


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    """The example, with messy labels, people who have no apps, and apps that have no category."""
    folder = tmp_path_factory.mktemp("example")
    path = write_job("demographics", folder, people=400)
    row, sex = pl.row_index(), pl.col("SEX")
    messy = pl.when(row < 2).then(pl.lit("X")).when(row % 7 == 0).then(" " + sex.str.to_lowercase())
    people = read(folder / "people.csv").with_columns(
        SEX=messy.otherwise(sex), AGE=pl.when(row % 9 > 0).then("AGE")
    )
    without_apps = people.tail(3).with_columns(MSISDN="1990000000" + row.cast(pl.String))
    pl.concat([people, without_apps]).write_csv(folder / "people.csv")
    read(folder / "apps.csv").slice(50).write_csv(folder / "apps.csv")
    return path


@pytest.fixture(scope="module")
def auto(job):
    return wayfolk.run(job, out=job.parent / "auto", reveal=True)


@pytest.fixture(scope="module")
def paper(job):
    return wayfolk.run(wayfolk.load_job(job, ["method=paper", "name=paper", "bands.age=[35]"]))


@pytest.fixture(params=["auto", "paper"])
def result(request):
    return request.getfixturevalue(request.param)


def test_probabilities_sum_to_one_and_are_the_margins_of_the_joint_ones(result):
    scores = read(result.scores)
    joint = probabilities(scores, "sex_age").reshape(403, 3, -1)
    assert joint.sum(axis=(1, 2)) == pytest.approx(np.ones(403))
    assert joint.sum(axis=2) == pytest.approx(probabilities(scores, "sex"))
    assert joint.sum(axis=1) == pytest.approx(probabilities(scores, "age"))


def test_messy_spellings_are_one_class_and_a_class_of_two_is_kept_and_reported(result):
    assert read(result.scores).columns[:5] == ["person_id", "sex", "sex=F", "sex=M", "sex=X"]
    assert "sex: 1 of 3 classes have under 15 labels" in result.report.read_text()


def test_people_with_no_apps_get_the_prior_and_are_marked(job, auto):
    marked = read(auto.scores).filter(basis="no apps")
    sexes = read(job.parent / "people.csv")["SEX"].drop_nulls().str.strip_chars().str.to_uppercase()
    assert marked["person_id"].sort().to_list() == [f"1990000000{k}" for k in range(3)]
    assert probabilities(marked, "sex")[:, 0] == pytest.approx(
        [(sexes == "F").mean()] * 3, abs=0.03
    )


def test_the_scores_of_labelled_people_are_the_ones_that_were_evaluated(job, auto):
    people = read(job.parent / "people.csv").drop_nulls("SEX")
    scores = (
        read(auto.scores)
        .filter(basis="out of fold")
        .join(people, left_on="person_id", right_on="MSISDN")
    )
    codes = (
        scores["SEX"].str.strip_chars().str.to_uppercase().replace_strict({"F": 0, "M": 1, "X": 2})
    )
    reported = auto.metrics["targets"]["sex"]["comparison"]["Wayfolk (auto)"]["Log loss"]["value"]
    assert -np.log(probabilities(scores, "sex")[range(len(scores)), codes]).mean() == pytest.approx(
        reported
    )


def test_auto_beats_the_prior_on_age(auto):
    assert auto.metrics["targets"]["age"]["comparison"]["Prior"]["Log loss"]["gap_high"] < 0


def test_paper_reports_its_filters_comparisons_and_ablation(paper):
    quality = json.loads((paper.folder / "quality.json").read_text())
    assert quality["sessions"]["impossible_times"] > 0 and quality["rare_apps"] > 0
    assert quality["sessions"]["on_short_days"] > 0 and quality["sessions"]["short_days_dropped"]
    assert paper.metrics["targets"]["sex_age"]["comparison"].keys() >= {
        "LightGBM",
        "Random forest",
        "Ablation: LightGBM, Applist2vec alone",
        "Ablation: LightGBM, all but Applist2vec",
    }
    assert (
        "Binary: LightGBM and logistic regression" in paper.metrics["targets"]["age"]["comparison"]
    )


def test_scoring_needs_no_labels_and_gives_the_runs_scores(job, auto, tmp_path):
    read(job.parent / "people.csv").drop("SEX", "AGE").write_csv(tmp_path / "people.csv")
    unlabelled = wayfolk.load_job(job, [f"inputs.people.path={tmp_path / 'people.csv'}"])
    scored = wayfolk.score(unlabelled, out=tmp_path / "out", reveal=True)
    assert_frame_equal(pl.read_csv(scored.scores), pl.read_csv(auto.scores))


def test_apps_unseen_in_training_are_scored_by_the_model(job, auto, tmp_path):
    (tmp_path / "new.tsv").write_text("MSISDN\tPACKAGES\n18800000000\tnew.one,new.two\n")
    newcomer = wayfolk.load_job(job, [f"inputs.installs.path={tmp_path / 'new.tsv'}"])
    scores = read(wayfolk.score(newcomer, out=tmp_path / "out", reveal=True).scores)
    scores = scores.filter(person_id="18800000000")
    assert scores["basis"].item() == "model" and probabilities(
        scores, "sex"
    ).sum() == pytest.approx(1)


def test_scoring_without_the_usage_that_training_had_is_refused(job, auto):
    loaded = wayfolk.load_job(job)
    loaded.inputs.usage = None
    with pytest.raises(InputError, match="usage"):
        wayfolk.score(loaded)


def test_row_order_and_workers_do_not_change_the_scores(job, auto, tmp_path, monkeypatch):
    for file in [*job.parent.glob("*.csv"), job.parent / "installs.tsv"]:
        separator = "\t" if file.suffix == ".tsv" else ","
        read(file).reverse().write_csv(tmp_path / file.name, separator=separator)
    (tmp_path / "job.toml").write_text(job.read_text())
    monkeypatch.setenv("WAYFOLK_WORKERS", "1")
    again = wayfolk.run(tmp_path / "job.toml", out=tmp_path / "out", reveal=True)
    first, second = (pl.read_csv(run.scores).drop("model_version") for run in (auto, again))
    assert_frame_equal(first, second, abs_tol=1e-6)


def test_evaluate_judges_the_people_labelled_since_by_the_scores_that_they_got(job, auto, tmp_path):
    people = read(job.parent / "people.csv")
    sex = pl.when(pl.row_index() % 2 == 0).then(pl.lit("F")).otherwise(pl.lit("M"))
    later = people.with_columns(pl.col("SEX").fill_null(sex))
    later.write_csv(tmp_path / "people.csv")
    loaded = wayfolk.load_job(job, [f"inputs.people.path={tmp_path / 'people.csv'}"])
    judged = DEMOGRAPHICS.evaluation_flow(loaded, folder=auto.folder).metrics["targets"]["sex"]
    scores = read(auto.scores).join(later, left_on="person_id", right_on="MSISDN")
    unlabelled = people.filter(pl.col("SEX").is_null())["MSISDN"].implode()
    new = scores.filter(pl.col("person_id").is_in(unlabelled) | (pl.col("basis") == "no apps"))
    own = pl.when(pl.col("SEX").str.contains("(?i)F")).then("sex=F").otherwise("sex=M")
    expected = new.select(-own.cast(pl.Float64).log().mean()).item()
    assert judged["people"] == len(new) > 50
    assert judged["comparison"]["Past scores"]["Log loss"]["value"] == pytest.approx(expected)


@pytest.mark.parametrize(
    ("setting", "message"),
    [("bands.agee=[30]", "Did you mean 'age'"), ("bands.age=[30, 20]", "rising numbers")],
)
def test_bad_bands_are_refused(job, setting, message):
    with pytest.raises(InputError, match=message):
        wayfolk.load_job(job, [setting])


@needs_real_data
def test_on_the_survey_auto_beats_logistic_regression():
    for measured in wayfolk.run(JOBS / "app-survey.toml").metrics["targets"].values():
        assert measured["comparison"]["TF-IDF and logistic regression"]["Log loss"]["gap_high"] < 0
