"""Figures that must not mislead: of the split, of `wayfolk evaluate`, and of a retrain's test."""

from datetime import UTC, date, datetime

import numpy as np
import polars as pl
import pytest
from daily_job import on_schedule
from sklearn.metrics import roc_auc_score

import wayfolk
from wayfolk.errors import InputError
from wayfolk.jobs.outbound import OutboundJob
from wayfolk.storage.versions import Versions

pytestmark = pytest.mark.usefixtures("fresh_workspace")

JANUARY, FEBRUARY = date(2024, 1, 1), date(2024, 2, 1)
NO_SKILL = "not clearly better than picking people at random"


def draw_people(count=600, signal=1.0, seed=0, prefix="p"):
    rng = np.random.default_rng(seed)
    columns = {name: rng.normal(50, 10, count).round(2) for name in ("bill", "calls", "data")}
    odds = signal * (columns["bill"] - 50) / 10 + rng.logistic(size=count)
    ids = [f"{prefix}{k}" for k in range(count)]
    tenure = rng.integers(1, 90, count)
    return pl.DataFrame({"person_id": ids, "label": odds > 0.5, "tenure": tenure} | columns)


@pytest.fixture
def job_for(tmp_path):
    def write(people, **settings):
        people.write_csv(tmp_path / "people.csv")
        inputs = {"people": {"path": tmp_path / "people.csv"}}
        return OutboundJob(name="churn", inputs=inputs, effort="quick", folds=3, **settings)

    return write


def retrain(job):
    with on_schedule(datetime(2024, 2, 2, tzinfo=UTC)):
        return wayfolk.run(job).metrics["retrain_test"]


def under_other_ids(people):
    return people.with_columns(person_id="copy-" + pl.col("person_id"))


def test_noise_is_no_skill_though_every_row_stands_under_two_ids(job_for):
    people = draw_people(signal=0)
    result = wayfolk.run(job_for(pl.concat([people, under_other_ids(people)])))
    assert NO_SKILL in result.headline and "beats" not in result.headline
    assert result.metrics["auc"] == pytest.approx(0.5, abs=0.1)


def test_people_who_are_alike_by_chance_are_not_taken_for_copies(job_for):
    people = draw_people().select("person_id", "label", pl.col("bill", "calls") // 10)
    result = wayfolk.run(job_for(people))
    assert result.metrics["split"]["rows"]["test"] == pytest.approx(120, abs=3)
    assert "same rows as another" not in result.report.read_text()


def test_with_too_few_positives_the_report_says_that_it_cannot_tell(job_for):
    result = wayfolk.run(job_for(draw_people().with_columns(label=pl.int_range(600) < 14)))
    assert "too few positives to tell" in result.headline and result.metrics["auc"] is None


@pytest.mark.parametrize("as_of", [None, FEBRUARY])
def test_training_s_labels_never_judge_the_model(job_for, as_of):
    people = draw_people(signal=0)
    wayfolk.run(job_for(people), as_of=JANUARY)
    job = job_for(people.with_columns(pl.col("tenure") + 1))
    wayfolk.score(job, as_of=as_of)
    with pytest.raises(InputError, match=r"No outcome .* is new to the model"):
        wayfolk.evaluate(job)
    assert retrain(job)["rows"] == 0


def test_copies_of_training_s_rows_never_judge_the_model(job_for):
    people = draw_people(signal=0)
    wayfolk.run(job_for(people), as_of=JANUARY)
    job = job_for(pl.concat([under_other_ids(people), draw_people(300, 0, seed=1, prefix="new")]))
    wayfolk.score(job)
    result = wayfolk.evaluate(job)
    assert result.metrics["people"] == retrain(job)["rows"] == 300
    assert NO_SKILL in result.headline


def test_everyone_is_judged_and_not_only_the_top_of_the_list(job_for, tmp_path):
    wayfolk.run(job_for(draw_people()))
    later = draw_people(seed=1, prefix="new")
    whole = wayfolk.score(job_for(later), out=tmp_path / "out", reveal=True)
    rows = pl.read_csv(whole.scores).join(later, "person_id")
    job = job_for(later, output={"top": 0.1})
    assert len(pl.read_csv(wayfolk.score(job).scores)) == 60
    judged = wayfolk.evaluate(job).metrics
    assert judged["people"] == 600
    assert judged["auc"] == pytest.approx(roc_auc_score(rows["label"], rows["score"]))


def test_the_same_customers_later_labels_all_count_changed_or_not(job_for):
    people = draw_people()
    wayfolk.run(job_for(people), as_of=JANUARY)
    is_changed = pl.int_range(600) % 3 == 0
    job = job_for(people.with_columns(pl.col("label") ^ is_changed))
    wayfolk.score(job, as_of=FEBRUARY)
    assert wayfolk.evaluate(job).metrics["people"] == retrain(job)["rows"] == 600


def test_other_labels_of_the_same_people_do_not_count_without_a_later_date(job_for):
    people = draw_people()
    wayfolk.run(job_for(people))
    job = job_for(people.with_columns(~pl.col("label")))
    wayfolk.score(job)
    with pytest.raises(InputError, match="dated later than the model"):
        wayfolk.evaluate(job)


def test_a_retrain_on_flipped_labels_takes_over(job_for):
    people = draw_people()
    wayfolk.run(job_for(people), as_of=JANUARY)
    assert retrain(job_for(people.with_columns(~pl.col("label"))))["takes_over"]
    assert Versions("churn").promoted() == "v2"


def test_a_first_version_with_a_leak_waits_and_scoring_names_the_column(job_for):
    job = job_for(draw_people().with_columns(closed=pl.col("label").cast(int)))
    assert "Likely leak: 'closed'" in wayfolk.run(job).alerts[0]
    assert Versions("churn").promoted() is None
    with pytest.raises(InputError, match="'closed'"):
        wayfolk.score(job)
    wayfolk.run(job, promote=True)
    assert "'closed'" in wayfolk.score(job).alerts[0]


def test_a_retrain_with_a_leak_never_takes_over(job_for):
    wayfolk.run(job_for(draw_people().with_columns(closed=pl.int_range(600) % 2)), as_of=JANUARY)
    later = draw_people(seed=1, prefix="new").with_columns(closed=pl.col("label").cast(int))
    assert "'closed' is likely a leak" in retrain(job_for(later))["verdict"]
    assert Versions("churn").promoted() == "v1"
