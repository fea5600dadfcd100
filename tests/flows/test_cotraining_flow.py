import polars as pl
import pytest
from polars.testing import assert_frame_equal

import wayfolk
from wayfolk.errors import InputError
from wayfolk.examples.writing import write_job

TWO_TARGETS = ['targets=["sex", "age"]', 'inputs.people.ignore=["EDUCATION", "OCCUPATION"]']


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    """The example, in which 20 people have no usage."""
    folder = tmp_path_factory.mktemp("example")
    path = write_job("cotraining", folder, people=300)
    usage = pl.read_csv(folder / "usage.csv")
    idle = usage["MSISDN"].unique().sort().head(20).implode()
    usage.filter(~pl.col("MSISDN").is_in(idle)).write_csv(folder / "usage.csv")
    return path


@pytest.fixture(scope="module", params=["auto", "paper"])
def trained(job, request):
    settings = [*TWO_TARGETS, f"method={request.param}", f"name={request.param}"]
    loaded = wayfolk.load_job(job, [*settings, "people_to_label=25"])
    return loaded, wayfolk.run(loaded)


def test_everyone_gets_each_targets_probabilities_and_no_joint_class(trained):
    scores = pl.read_csv(trained[1].scores)
    assert len(scores) == 300 and "sex_age" not in scores.columns
    for target in ("sex", "age"):
        totals = scores.select(pl.selectors.starts_with(f"{target}=")).sum_horizontal()
        assert totals.to_list() == pytest.approx([1] * 300)


def test_the_people_to_label_have_no_label_yet(trained):
    listed = pl.read_csv(trained[1].folder / "to_label.csv")
    scores = pl.read_csv(trained[1].scores).join(listed, ["person_id", "label_priority"])
    assert listed["label_priority"].to_list() == list(range(1, 26))
    assert scores["basis"].to_list() == ["model"] * 25


def test_the_report_sets_cotraining_against_each_view_and_against_labels_alone(trained):
    metrics, report = trained[1].metrics, trained[1].report.read_text()
    assert metrics["cotraining"]["sex"].keys() >= {
        "Installed apps",
        "Time of use",
        "Both, labels only",
        "Co-trained",
    }
    assert len(metrics["agreement"]["sex"]) > 1
    sizes = [point["labels"] for point in metrics["learning_curve"] if point["target"] == "sex"]
    assert len(sizes) == 4 and sizes == sorted(set(sizes))
    assert "people have no usage" in report and "No test person got a pseudo-label" in report


def test_the_stored_model_scores_as_the_run_did(trained):
    job, result = trained
    expected = pl.read_csv(result.scores).drop("label_priority")
    assert_frame_equal(pl.read_csv(wayfolk.score(job).scores), expected)


def test_too_few_labels_get_a_message_with_the_number_needed(job, tmp_path):
    pl.read_csv(job.parent / "people.csv").drop_nulls().head(20).write_csv(tmp_path / "few.csv")
    with pytest.raises(InputError, match=r"few\.csv: 20 people.*at least 30"):
        wayfolk.run(wayfolk.load_job(job, [f"inputs.people.path={tmp_path / 'few.csv'}"]))
