"""The outbound flow on a ready table."""

import json

import numpy as np
import polars as pl
import pytest
import tomli_w
from polars.testing import assert_frame_equal
from real_data import DATA, needs_real_data
from sklearn.metrics import roc_auc_score

import wayfolk
from wayfolk.errors import InputError
from wayfolk.storage.versions import Versions


def draw_people(count=700, seed=0):
    rng = np.random.default_rng(seed)
    bill, plan = rng.normal(50, 10, count).round(1), rng.choice(["Gold", "Basic"], count)
    return pl.DataFrame(
        {
            "person_id": [f"p{seed}-{k}" for k in range(count)],
            "label": np.where(
                (bill - 55) / 5 + (plan == "Gold") + rng.logistic(size=count) > 0, "Yes", "No"
            ),
            "age": rng.integers(16, 80, count),
            "bill": bill,
            "plan": plan,
            "visits": pl.Series(rng.poisson(3, count)).scatter(range(0, count, 9), None),
            "constant": 1,
        }
    )


PEOPLE = draw_people()


def write_job(folder, people, name="table", **settings):
    people.write_csv(folder / "people.csv")
    job = {"flow": "outbound", "name": name, "effort": "quick", "folds": 3}
    (folder / "job.toml").write_text(
        tomli_w.dumps(job | settings | {"inputs": {"people": {"path": "people.csv"}}})
    )
    return folder / "job.toml"


def scores_of(call, folder, people, **settings):
    result = call(write_job(folder, people, **settings), out=folder / "out", reveal=True)
    return result, pl.read_csv(folder / "out" / "scores.csv")


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    return scores_of(wayfolk.run, tmp_path_factory.mktemp("trained"), PEOPLE)


def test_everyone_has_a_row_and_minors_are_told_why_they_have_no_score(trained):
    rows = trained[1].join(PEOPLE, on="person_id")
    assert len(rows) == len(PEOPLE)
    assert set(rows.filter(pl.col("age") < 18).select("score", "note").rows()) == {
        (None, "under 18")
    }
    adults = rows.filter(pl.col("age") >= 18).sort("rank")
    assert adults["score"].is_sorted(descending=True)
    assert roc_auc_score(adults["label"], adults["score"]) > 0.8
    assert adults["reason_1"][0] == f"bill: {adults['bill'][0]:g}"
    assert (adults["predicted"] == (adults["score"] >= trained[0].metrics["threshold"])).all()


def test_scoring_the_training_people_repeats_their_out_of_fold_scores(trained, tmp_path):
    renamed = PEOPLE.with_columns(person_id="new-" + pl.col("person_id"))
    _, scores = scores_of(wayfolk.score, tmp_path, pl.concat([PEOPLE, renamed]).drop("label"))
    by_id = dict(scores.select("person_id", "score").rows())
    first = trained[1].drop_nulls("score").select("person_id", "score").rows()
    assert all(by_id[person] == score for person, score in first)
    assert all(by_id[f"new-{person}"] != score for person, score in first)


def test_a_campaign_list_is_cut_carries_columns_and_keeps_its_control_group(trained, tmp_path):
    new = draw_people(seed=1)
    new = new.with_columns(new["plan"].scatter(0, "Platinum"))
    output = {"top": 300, "keep": ["plan"], "control": 0.2}
    _, campaign = scores_of(wayfolk.score, tmp_path, new, output=output)
    _, shorter = scores_of(wayfolk.score, tmp_path, new.head(200), output=output | {"top": 0.5})
    assert campaign["rank"].to_list() == list(range(1, 301))
    assert len(campaign.join(new, on=["person_id", "plan"])) == 300
    assert 0.1 < campaign["control"].mean() < 0.3
    both = campaign.join(shorter, on="person_id")
    assert len(both) > 50
    assert (both["control"] == both["control_right"]).all()


def test_scoring_columns_that_differ_from_training_are_named(trained, tmp_path):
    for column in ("bill", "age"):
        with pytest.raises(InputError, match=f"(?s)people.csv.*{column}"):
            wayfolk.score(write_job(tmp_path, PEOPLE.drop(column)))


def test_row_order_and_workers_change_no_score(trained, tmp_path, monkeypatch):
    monkeypatch.setenv("WAYFOLK_WORKERS", "1")
    _, scores = scores_of(wayfolk.run, tmp_path, PEOPLE.reverse(), name="reversed")
    assert_frame_equal(scores, trained[1], abs_tol=1e-6)


def test_with_shuffled_labels_the_paper_and_its_21_comparisons_are_near_chance(tmp_path):
    people = draw_people(2000).with_columns(pl.col("label").shuffle(seed=0))
    result, scores = scores_of(wayfolk.run, tmp_path, people, name="shuffled", method="paper")
    aucs = [model["AUC"]["value"] for model in result.metrics["comparison"].values()]
    assert len(aucs) == 1 + 2 + 21
    assert aucs == pytest.approx([0.5] * 24, abs=0.09)
    rows = scores.drop_nulls("score").join(people, on="person_id")
    assert roc_auc_score(rows["label"], rows["score"]) == pytest.approx(0.5, abs=0.05)


def test_dated_exports_are_read_as_they_stood_before_each_cut_off(tmp_path):
    rng, months = np.random.default_rng(0), ["2025-01-31", "2025-03-02", "2025-04-01"]
    leaves = rng.random((2, len(PEOPLE))) < 0.3
    # An export made after a trip tells of it, and of no later one.
    packs = np.vstack([np.zeros(len(PEOPLE)), leaves])
    exports = [
        PEOPLE.drop("label").with_columns(time=pl.lit(day), pack=pack)
        for day, pack in zip(months, packs, strict=True)
    ]
    trips = [
        PEOPLE.filter(left).select("person_id", time=pl.lit(day))
        for day, left in zip(["2025-02-03", "2025-03-10"], leaves, strict=True)
    ]
    pl.concat(trips).write_csv(tmp_path / "trips.csv")
    path = write_job(tmp_path, pl.concat(exports), name="dated", labels_until="2025-04-01")
    result = wayfolk.run(wayfolk.load_job(path, [f"inputs.labels.path={tmp_path}/trips.csv"]))
    assert result.metrics["split"]["by"] == "time"
    assert result.metrics["leaks"] == []
    assert result.metrics["auc"] < 0.65
    assert len(pl.read_csv(result.scores)) == len(PEOPLE)


@needs_real_data
def test_the_hotel_tables_leak_is_named_at_the_top(tmp_path):
    bookings = pl.read_csv(DATA / "hotel-bookings" / "hotel_bookings.csv.gz", infer_schema=False)
    people = bookings.sample(1000, seed=0).rename({"is_canceled": "label"})
    result = wayfolk.run(write_job(tmp_path, people, name="hotel"))
    assert result.metrics["leaks"] == ["reservation_status"]
    page = result.report.read_text()
    assert page.index("Likely leak") < page.index("Against the baselines")


@pytest.mark.parametrize(
    ("people", "cause"),
    [
        (PEOPLE.drop("label"), "no column for 'label'"),
        (PEOPLE.with_columns(label=pl.lit("No")), "only one class"),
        (PEOPLE.with_columns(label=pl.int_range(pl.len()) < 4), "too few positives"),
        (
            pl.concat(
                [PEOPLE, PEOPLE.filter(label="No").head(1).with_columns(label=pl.lit("Yes"))]
            ),
            "two different labels",
        ),
        (PEOPLE.select("person_id", "label", "constant"), "nothing to learn from"),
    ],
)
def test_bad_input_names_the_file_and_the_cause_and_leaves_no_model(tmp_path, people, cause):
    with pytest.raises(InputError, match=f"people.csv: .*{cause}"):
        wayfolk.run(write_job(tmp_path, people, name="bad"))
    assert not Versions("bad").all()


def test_one_row_is_read_by_the_model_s_decisions(tmp_path):
    rng = np.random.default_rng(0)
    people = PEOPLE.with_columns(
        paperless=pl.when(pl.Series(rng.random(len(PEOPLE)) < 0.5))
        .then("label")
        .otherwise(pl.lit("No")),
        data_bytes=(10 ** rng.uniform(5, 11, len(PEOPLE))).astype(int),
    )
    settings = {"name": "decided"}
    scores_of(wayfolk.run, tmp_path, people, **settings)
    one = (
        people.head(1)
        .drop("label")
        .with_columns(age=40, person_id=pl.lit("new"), data_bytes=16980308675)
    )
    spellings = [
        ("Yes", "Gold"),
        ("Y", "gold."),
        ("true", "ＧＯＬＤ"),
        ("1", "Gold"),
        ("No", "Gold"),
    ]
    scores = [
        scores_of(
            wayfolk.score,
            tmp_path,
            one.with_columns(paperless=pl.lit(flag), plan=pl.lit(plan)),
            **settings,
        )[1]["score"].item()
        for flag, plan in spellings
    ]
    assert len(set(scores[:4])) == 1 and scores[4] < scores[0]


def test_the_report_accounts_for_every_line_and_person(tmp_path):
    people = PEOPLE.with_columns(PEOPLE["person_id"].clone().scatter([3, 7], None))
    result, scores = scores_of(wayfolk.run, tmp_path, pl.concat([people, people[:1]]), name="sums")
    quality = json.loads((result.folder / "quality.json").read_text())
    minors = scores["note"].count()
    assert quality["people_accounted"] == {
        "read": 698,
        "scored": 698 - minors,
        "left_out": {"under 18": minors},
    }
    assert quality["inputs"]["people"]["rows_repeated"] == 1
    rejected = pl.read_csv(result.folder / "rejected.csv").rows()
    assert rejected == [("people", "people.csv", line, "person_id is missing") for line in (5, 9)]
    assert "5, 9" in result.report.read_text()
