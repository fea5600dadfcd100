"""What the reports of families say is what their own files hold."""

import polars as pl
import pytest
from report_reading import read_report

import wayfolk
from wayfolk.examples.writing import write_job
from wayfolk.tasks.report.blocks import FOLLOWED_UP, SCORED, TESTED


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    job = write_job("families", tmp_path_factory.mktemp("example"), people=800)
    result = wayfolk.run(job)
    return job, result, read_report(result.report)


def assert_counts_match(report, result):
    scores = pl.read_csv(result.scores)
    families = scores.filter(pl.col("family_size") > 1).unique("family_id")
    assert report["figures"][SCORED] == {
        "People": str(len(scores)),
        "Families of two or more": str(len(families)),
    }
    bars = report["sections"]["Sizes and types"]["bars"]
    assert bars["Families by size"]["2 people"] == str(len(families.filter(family_size=2)))
    assert len(bars["Families by type"]) > 1
    for kind, count in bars["Families by type"].items():
        assert count == str(len(families.filter(family_type=kind)))
    unsure = (scores["confidence"] < 0.5).sum()
    assert f"The family of {unsure} people is in doubt" in report["answers"]["What to distrust"]


def test_training_s_counts_are_those_of_the_scores(trained):
    assert_counts_match(trained[2], trained[1])


def test_scoring_repeats_the_test_and_evaluation_counts_the_new_ties(trained, tmp_path):
    job = trained[0]
    result = wayfolk.score(job, out=tmp_path / "out", reveal=True)
    report = read_report(result.report)
    assert_counts_match(report, result)
    assert report["figures"][TESTED] == trained[2]["figures"][TESTED]

    truth = job.parent / "true-families.csv"
    judged = wayfolk.evaluate(wayfolk.load_job(job, [f"inputs.labels.path={truth}"]))
    report = read_report(judged.report)
    people = pl.read_csv(result.scores).join(
        pl.read_csv(truth), left_on="person_id", right_on="PAX_ID"
    )
    ties = pl.read_parquet(result.folder / "ties.parquet")
    for end in "ab":
        named = people.select(pl.col("person_id", "family_id", "HOUSEHOLD").name.suffix(end))
        ties = ties.join(named, left_on=f"person_{end}", right_on=f"person_id{end}")
    new = len(ties) - judged.metrics["outcomes_learnt"]
    assert f"against {new:,} newly labelled ties" in report["answers"]["What was predicted"]
    ties = ties.filter(pl.col("label").is_null())  # but for a rare copy of a tie of training's
    said, true = (ties[name + "a"] == ties[name + "b"] for name in ("family_id", "HOUSEHOLD"))
    right = report["figures"][FOLLOWED_UP]["Ties judged rightly"]
    assert new == pytest.approx(len(ties), abs=3)
    assert int(right.rstrip("%")) == pytest.approx(100 * (said == true).mean(), abs=0.8)
