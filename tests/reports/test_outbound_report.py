"""What outbound's reports say of a ready table is what their own files hold."""

import re
from datetime import date

import numpy as np
import polars as pl
import pytest
from report_reading import read_report

import wayfolk
from wayfolk.jobs.outbound import OutboundJob
from wayfolk.tasks.backtest import Outcomes
from wayfolk.tasks.evaluation import judge_scores
from wayfolk.tasks.node import compute
from wayfolk.tasks.report.blocks import FOLLOWED_UP, SCORED, TESTED

BILL = (
    "每月平均话费（含国际漫游与增值业务）_monthly_bill_including_roaming_and_value_added_services"
)
VERDICT, SIZES = "Does it beat the simple alternative?", "How many to contact, and what you get"


def draw_people(count, prefix, signal=1.0):
    rng = np.random.default_rng(count)
    bill, plan = rng.normal(50, 10, count).round(2), rng.choice(["VIP Gold", "Basic"], count)
    odds = signal * ((bill - 50) / 5 + 2 * (plan != "Basic") - 2) + rng.logistic(size=count)
    ids, age = [f"{prefix}{k}" for k in range(count)], rng.integers(15, 70, count)
    return pl.DataFrame({"person_id": ids, "Left": odds > 0, BILL: bill, "Plan": plan, "age": age})


def job_for(folder, people, name="churn", **settings):
    people.write_csv(folder / "people.csv")
    inputs = {"people": {"path": folder / "people.csv", "columns": {"label": "Left"}}}
    return OutboundJob(name=name, inputs=inputs, effort="quick", folds=3, **settings)


def read_scores(result):
    return pl.read_csv(result.scores).drop_nulls("score")


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    result = wayfolk.run(job_for(tmp_path_factory.mktemp("trained"), draw_people(900, "p")))
    return result, read_report(result.report)


def test_the_number_to_contact_and_the_gain_are_those_of_the_scores_file(trained):
    scores, report = read_scores(trained[0]), trained[1]
    marked = scores.filter(predicted=1)
    assert report["figures"][SCORED] == {
        "People scored": str(len(scores)),
        "Marked by the model": str(len(marked)),
        "Expected to have the outcome": f"{marked['score'].sum():.0f}",
    }
    assert f"Contact the {len(marked)} people" in report["answers"]["What to do"]
    assert report["sections"][SIZES]["marked"][0] == str(len(marked))
    for size, expected, at_random, _ in report["sections"][SIZES]["rows"]:
        assert int(expected) == round(scores.filter(pl.col("rank") <= int(size))["score"].sum())
        assert int(at_random) == round(int(size) * scores["score"].mean())


def test_one_threshold_is_shown_and_the_test_s_table_counts_nobody(trained):
    result, table = trained[0], trained[1]["sections"]["What each threshold gave"]
    shown = re.findall(r"from a score of ([\d.]+)", result.report.read_text())
    assert {*shown, table["marked"][0]} == {f"{result.metrics['threshold']:.3f}"}
    assert table["whose"] == TESTED
    assert all(cell.endswith("%") for row in table["rows"] for cell in row[1:])


def test_the_top_names_the_outcome_the_test_and_the_people_who_are_known_already(trained):
    result, answers = trained[0], trained[1]["answers"]
    assert "'Left' is yes" in answers["What was predicted"]
    assert f"tested it on {result.metrics['split']['rows']['test']} people" in answers[VERDICT]
    assert f"outcome of {len(read_scores(result))} of the people" in answers["What to distrust"]


def test_names_and_values_keep_the_user_s_spelling(trained):
    assert BILL in trained[1]["sections"]["What the model uses"]["bars"]["Strongest features"]
    reasons = read_scores(trained[0]).select("^reason_.$").unpivot()["value"]
    assert set(reasons.filter(reasons.str.starts_with("Plan"))) == {"Plan: VIP Gold"}


def test_scoring_repeats_the_test_and_evaluation_counts_what_happened(trained, tmp_path):
    people = draw_people(700, "new")
    job = job_for(tmp_path, people)
    scores = read_scores(wayfolk.score(job, out=tmp_path / "all", reveal=True))
    job = job_for(tmp_path, people, output={"top": 100, "control": 0.3})
    result = wayfolk.score(job)
    listed, report = read_scores(result), read_report(result.report)
    assert report["figures"][SCORED] == {
        "People scored": str(len(scores)),
        "Marked by the model": str(scores["predicted"].sum()),
        "On the list": str(len(listed)),
        "Expected to have the outcome": f"{listed['score'].sum():.0f}",
    }
    assert f"leave alone the {listed['control'].sum()} of them" in report["answers"]["What to do"]
    assert report["answers"][VERDICT] == trained[1]["answers"][VERDICT]
    assert report["figures"][TESTED] == trained[1]["figures"][TESTED]
    assert "This run tested nothing" in report["answers"]["What to distrust"]
    assert "already known" not in report["answers"]["What to distrust"]

    report, rows = read_report(wayfolk.evaluate(job).report), scores.join(people, "person_id")
    figures = report["figures"][FOLLOWED_UP]
    assert list(report["figures"]) == [FOLLOWED_UP]
    assert f"what happened to {len(rows)} people" in report["answers"]["What was predicted"]
    assert figures["Marked by that run"] == str(rows["predicted"].sum())
    assert figures["Of everyone"] == f"{rows['Left'].mean():.0%}"
    top = rows.sort("rank").head(len(rows) // 10)["Left"].mean()
    assert int(figures["Of the top tenth"].rstrip("%")) == pytest.approx(100 * top, abs=2)


def test_training_and_scoring_open_with_a_model_s_lack_of_skill_and_with_rejected_rows(tmp_path):
    people = draw_people(500, "p", signal=0)
    people = people.with_columns(pl.when(pl.row_index() >= 15).then("person_id"))
    job = job_for(tmp_path, people, name="noise", max_rejected=0.05)
    for result in (wayfolk.run(job), wayfolk.score(job)):
        page = result.report.read_text()
        assert "not clearly better than picking people at random" in result.headline
        assert "Do not choose people by these scores" in page
        assert "Contact the" not in page and "Expect" not in page
        assert page.index("3% of the rows of people could not") < page.index("and the method")


@pytest.mark.parametrize(("scale", "is_doubted"), [(1, False), (0.5, True)])
def test_scores_that_rank_well_but_are_no_chances_are_doubted(scale, is_doubted):
    rng = np.random.default_rng(0)
    chances = rng.random(2000)
    rows = pl.DataFrame({"score": chances * scale, "_label": rng.random(2000) < chances})
    rows = rows.with_columns(pl.col("_label").cast(pl.String), predicted=pl.col("score") > 0.4)
    notes = compute(judge_scores, Outcomes(rows=rows), date(2026, 1, 1)).notes
    assert any("Trust their order more" in doubt for doubt in notes.doubts) == is_doubted
