import json
import shutil
from dataclasses import replace
from datetime import UTC, date, datetime, timedelta

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from real_data import DATA, JOBS, needs_real_data
from sklearn.metrics import f1_score, pair_confusion_matrix

import wayfolk
from wayfolk.errors import InputError
from wayfolk.examples.writing import write_job
from wayfolk.flows import definition
from wayfolk.flows.families import FAMILIES
from wayfolk.storage.history import list_runs

TYPES = {"single", "couple", "parents with children", "one parent", "three generations"}


@pytest.fixture(scope="module")
def raw(tmp_path_factory):
    return write_job("families", tmp_path_factory.mktemp("raw"), people=1500).parent


def run(raw, out, *changes, command=wayfolk.run):
    return command(wayfolk.load_job(raw / "job.toml", list(changes)), out=out, reveal=True)


def run_on(folder, name, *changes, **inputs):
    """Run a job whose inputs are given as frames."""
    lines = ['flow = "families"', f'name = "{name}"']
    for key, rows in inputs.items():
        pl.DataFrame(rows).write_csv(folder / f"{key}.csv")
        lines += [f"[inputs.{key}]", f'path = "{key}.csv"']
    (folder / "job.toml").write_text("\n".join(lines))
    return run(folder, folder / name, *changes)


def retrain(job, monkeypatch, **options):
    """The verdict on a run that a schedule started."""
    start_run, due = definition.start_run, datetime.now(UTC)
    with monkeypatch.context() as patch:
        patch.setattr(definition, "start_run", lambda *given: replace(start_run(*given), due=due))
        return wayfolk.run(job, **options).metrics["retrain_test"]


def scores_of(result):
    return pl.read_csv(result.scores, schema_overrides={"person_id": pl.String}).sort("person_id")


def ties_of(result):
    return pl.read_parquet(result.folder / "ties.parquet")


def pair_f1(truth, found):
    (_, added), (missed, hits) = pair_confusion_matrix(truth, found)
    return 2 * hits / (2 * hits + added + missed)


def unlabelled_f1(raw, result):
    truth = pl.read_csv(raw / "true-families.csv")
    truth = truth.join(pl.read_csv(raw / "known-families.csv"), "PAX_ID", "anti")
    judged = scores_of(result).join(truth, left_on="person_id", right_on="PAX_ID")
    return pair_f1(judged["HOUSEHOLD"], judged["family_id"])


@pytest.fixture(scope="module")
def auto(raw):
    return run(raw, raw / "auto")


def test_everyone_gets_a_family_and_the_unlabelled_ones_are_mostly_right(raw, auto):
    scores = scores_of(auto)
    assert len(scores) == scores["person_id"].n_unique() == 1500
    assert scores.select((pl.len().over("family_id") == pl.col("family_size")).all()).item()
    assert set(scores["family_type"]) >= TYPES
    assert scores["confidence"].is_between(0, 1).all()
    assert unlabelled_f1(raw, auto) > 0.8
    assert abs(auto.metrics["comparison"]["Wayfolk"]["Pair F1"]["value"] - 0.9) < 0.1


def test_the_papers_method_uses_its_field_and_its_two_groupings(raw):
    result = run(raw, raw / "paper", "method=paper", "name=paper")
    assert result.metrics["model"]["name"] == "The paper's field"
    assert {row["grouping"] for row in result.metrics["validation"]["sweep"]} == {"cut", "infomap"}
    assert (
        unlabelled_f1(raw, result) > result.metrics["comparison"]["Same surname"]["Pair F1"]["high"]
    )


def test_scoring_shuffled_rows_gives_the_scores_of_training(raw, auto, tmp_path):
    bookings = pl.read_csv(raw / "bookings.csv").sample(fraction=1, shuffle=True, seed=0)
    bookings.write_csv(tmp_path / "shuffled.csv")
    change = f"inputs.bookings.path={tmp_path / 'shuffled.csv'}"
    scored = run(raw, tmp_path / "out", change, command=wayfolk.score)
    assert_frame_equal(scores_of(scored), scores_of(auto))
    assert_frame_equal(ties_of(scored), ties_of(auto))


def test_scoring_without_a_column_that_the_model_needs_names_the_feature(raw, auto, tmp_path):
    pl.read_csv(raw / "passengers.csv").drop("AGE").write_csv(tmp_path / "ageless.csv")
    change = f"inputs.people.path={tmp_path / 'ageless.csv'}"
    with pytest.raises(InputError, match="age_gap"):
        run(raw, tmp_path / "out", change, command=wayfolk.score)


def test_another_month_of_bookings_keeps_the_ids_of_families_that_only_grew(raw, auto, tmp_path):
    job = wayfolk.load_job(raw / "job.toml", ["name=monthly"])
    job = job.model_copy(update={"inputs": job.inputs.model_copy(update={"labels": None})})
    before, after = (
        scores_of(wayfolk.run(job, as_of=datetime(2025, month, 28).date())) for month in (4, 5)
    )
    both = before.join(after, "person_id", suffix="_now").filter(pl.col("family_size") > 1)
    intact = both.filter(
        pl.col("family_id_now").n_unique().over("family_id") == 1,
        pl.col("family_id").n_unique().over("family_id_now") == 1,
    )
    assert (intact["family_size_now"] > intact["family_size"]).sum() > 5
    assert (intact["family_id"] == intact["family_id_now"]).all()


def test_later_labels_judge_a_past_run_and_a_retrained_model(raw, auto, tmp_path, monkeypatch):
    job = wayfolk.load_job(raw / "job.toml", [f"inputs.labels.path={raw}/true-families.csv"])
    evaluate, past = FAMILIES.evaluation_flow, list_runs("families")[0].folder
    judged = evaluate(job, folder=past).metrics
    assert judged["ties"] == ties_of(auto)["label"].null_count()
    assert judged["comparison"]["Past families"]["F1"]["value"] > 0.8
    with pytest.raises(InputError, match="is new to the model"):
        evaluate(wayfolk.load_job(raw / "job.toml"), folder=past)

    test = retrain(job.model_copy(update={"method": "paper"}), monkeypatch)
    assert test["rows"] == judged["ties"]
    assert test["takes_over"] == (test["loss"] <= test["loss_in_use"])


def test_without_labels_rules_give_families_and_ties_to_label(raw, tmp_path):
    job = wayfolk.load_job(raw / "job.toml", ["name=rules"])
    job = job.model_copy(update={"inputs": job.inputs.model_copy(update={"labels": None})})
    result = wayfolk.run(job, out=tmp_path, reveal=True)
    to_label = pl.read_csv(tmp_path / "to_label.csv")
    assert "Not evaluated" in result.headline
    assert result.metrics["evaluated"] is False
    assert unlabelled_f1(raw, result) > 0.6
    assert pl.concat([to_label["person_a"], to_label["person_b"]]).is_unique().all()
    assert ties_of(result)["label_rank"].count() == len(to_label) > 100
    doubts = [(t["probability"] - 0.5).abs().mean() for t in (to_label[:100], ties_of(result))]
    assert doubts[0] < doubts[1]


def test_swapping_the_ends_of_ready_ties_without_triangles_changes_nothing(tmp_path):
    rng = np.random.default_rng(0)
    label = rng.random(120) < 0.5
    ties = pl.DataFrame(
        {
            "person_a": [f"a{k}" for k in range(120)],
            "person_b": [f"b{k}" for k in range(120)],
            "calls": 3 * label + rng.normal(size=120),
            "channel": rng.choice(["web", "agent"], 120),
        }
    )
    labels = ties.select("person_a", "person_b", label=np.where(label, "yes", "no"))[:80]
    swap = {"person_a": "person_b", "person_b": "person_a"}
    one = run_on(tmp_path, "one", ties=ties, labels=labels)
    two = run_on(tmp_path, "two", ties=ties.rename(swap).reverse(), labels=labels.rename(swap))
    assert_frame_equal(scores_of(one), scores_of(two))
    assert_frame_equal(ties_of(one), ties_of(two))
    assert "no triangles" in (one.folder / "quality.json").read_text()
    is_paired = scores_of(one).join(ties, left_on="person_id", right_on="person_a")
    assert f1_score(is_paired["calls"] > 1.5, is_paired["family_size"] == 2) > 0.85


def pairs_of(name, count, seed=0):
    """Lone ties with rich features and a `label` that is noise."""
    rng = np.random.default_rng(seed)
    ends = {f"person_{end}": [f"{name}{end}{k}" for k in range(count)] for end in "ab"}
    features = {f"x{k}": rng.normal(size=count).round(3) for k in range(5)}
    return pl.DataFrame(ends | features | {"label": rng.choice(["yes", "no"], count)})


def copy_of(rows, name):
    return rows.with_columns(pl.col("person_a", "person_b") + name)


def inputs_of(rows):
    labels = rows.select("person_a", "person_b", "label").drop_nulls()
    return {"ties": rows.drop("label"), "labels": labels}


def accuracy_of(result):
    return result.metrics["tie_comparison"]["Wayfolk"]["Accuracy"]["value"]


@pytest.mark.parametrize("in_chains", [False, True])
def test_copied_ties_with_labels_that_are_noise_show_no_skill(tmp_path, in_chains):
    rows = pairs_of("p", 200)
    copies = [copy_of(rows, name) for name in "uv"]
    if in_chains:  # so that the groups differ, and only single ties are copies
        rows = rows.with_columns(person_a=pl.format("hub{}", pl.int_range(200) // 2))
    result = run_on(tmp_path, f"copies-{in_chains}", **inputs_of(pl.concat([rows, *copies])))
    assert accuracy_of(result) < 0.6
    assert "beats" not in result.headline


def test_training_s_ties_and_their_copies_judge_neither_a_run_nor_a_retrain(tmp_path, monkeypatch):
    learnt, fresh = pairs_of("p", 150), pairs_of("q", 100, seed=1)
    rows = pl.concat([learnt, copy_of(learnt, "u"), fresh])
    run_on(tmp_path, "noise", ties=rows.drop("label"), labels=inputs_of(learnt)["labels"])
    job, later = wayfolk.load_job(tmp_path / "job.toml"), date.today() + timedelta(30)
    wayfolk.score(job, as_of=later)
    with pytest.raises(InputError, match="150 of 150 outcomes were left out"):
        FAMILIES.evaluation_flow(job)

    inputs_of(rows)["labels"].write_csv(tmp_path / "labels.csv")
    judged = FAMILIES.evaluation_flow(job)
    assert (judged.metrics["ties"], judged.metrics["outcomes_learnt"]) == (100, 300)
    assert "beats" not in judged.headline
    assert retrain(job, monkeypatch, as_of=later)["rows"] == 100

    inputs_of(pairs_of("p", 150, seed=2))["labels"].write_csv(tmp_path / "labels.csv")
    assert FAMILIES.evaluation_flow(job, until=later).metrics["ties"] == 150
    inputs_of(fresh[:12])["labels"].write_csv(tmp_path / "labels.csv")
    assert "too few labels to tell" in FAMILIES.evaluation_flow(job).headline


def test_with_few_labels_the_report_says_that_it_cannot_tell(tmp_path):
    rows = pairs_of("p", 14).with_columns(label=pl.int_range(14) % 2)
    result = run_on(tmp_path, "few", **inputs_of(rows))
    assert "too few labels to tell" in result.headline
    assert result.metrics["comparison"] == {}


def test_lone_labelled_pairs_give_no_figure_for_whole_families(tmp_path):
    rows = pairs_of("p", 80).with_columns(label=pl.col("x0") + pl.col("x1") > 0)
    result = run_on(tmp_path, "pairs", **inputs_of(rows))
    assert "%" not in result.headline
    assert "Families found exactly" not in result.report.read_text()
    measured = json.loads((result.folder / "metrics.json").read_text())["comparison"]
    assert {one["Exact matches"]["value"] for one in measured.values()} == {None}
    assert {one["B-cubed F1"]["value"] for one in measured.values()} == {None}
    assert measured["Wayfolk"]["Pair F1"]["value"] > 0.8


def test_a_further_column_that_gives_the_label_is_a_leak_and_a_surname_is_none(tmp_path):
    rows = pairs_of("p", 160).with_row_index("k")
    is_family, k = pl.col("label") == "yes", pl.col("k")
    relation = pl.when(is_family).then(k % 4).otherwise(k % 4 + 4).cast(pl.String) + " removed"
    homes = pl.concat(
        [
            rows.select(person_id="person_a", home=k % 20),
            rows.select(
                person_id="person_b", home=pl.when(is_family).then(k).otherwise(k + 1) % 20
            ),
        ]
    )
    spelt = pl.col("home").replace_strict(range(20), list("abcdefghijklmnopqrst"))
    people = homes.select("person_id", household=spelt + " house", surname=spelt + "son")
    inputs = inputs_of(rows.with_columns(relation=relation).drop("k"))
    result = run_on(tmp_path, "leaky", people=people, **inputs)
    assert sorted(result.metrics["leaks"]) == ["household", "relation"]
    with pytest.raises(InputError, match="likely leak"):
        wayfolk.score(tmp_path / "job.toml")
    assert "'relation'" in " ".join(wayfolk.score(tmp_path / "job.toml", model="v1").alerts)


def test_ready_ties_need_no_further_column(tmp_path):
    rows = pairs_of("p", 60).select("person_a", "person_b", "label")
    assert "beats" not in run_on(tmp_path, "bare", **inputs_of(rows)).headline


def couples(count):
    bookings = {"booking_id": [f"B{k // 2}" for k in range(2 * count)]}
    bookings["person_id"] = [f"p{k}" for k in range(2 * count)]
    people = {"person_id": bookings["person_id"], "surname": ["Lee"] * (2 * count)}
    return pl.DataFrame(bookings), pl.DataFrame(people)


def test_a_placeholder_id_on_thousands_of_bookings_fuses_nobody(tmp_path):
    bookings, people = couples(2000)
    infants = bookings.with_columns(person_id=pl.lit("INFANT"))
    people = pl.concat([people, pl.DataFrame({"person_id": "INFANT", "surname": "Lee"})])
    result = run_on(
        tmp_path, "hub", "grouping=cut", bookings=bookings.vstack(infants), people=people
    )
    assert scores_of(result)["family_size"].value_counts().sort("count").rows() == [
        (1, 1),
        (2, 4000),
    ]
    assert "placeholders" in (result.folder / "quality.json").read_text()


def test_families_are_found_inside_a_tour_of_300_though_the_labels_have_no_tour(tmp_path):
    person = np.arange(380)
    family = np.where(person < 300, person // 3, np.where(person < 340, person // 2, person))
    rows = pl.DataFrame(
        {
            "person_id": [f"p{k}" for k in person],
            "booking_id": ["TOUR" if k < 300 else f"B{k // 2}" for k in person],
            "seat": [f"{k // 6 + 1}{'ABCDEF'[k % 6]}" for k in person],
            "surname": [f"{chr(97 + k // 26)}{chr(97 + k % 26)}son" for k in family],
            "family_id": family,
        }
    )
    inputs = {"people": rows.select("person_id", "surname"), "labels": rows[300:]}
    result = run_on(tmp_path, "tour", "method=paper", bookings=rows, **inputs)
    found = rows.join(scores_of(result), "person_id")
    assert result.metrics["bounds"]["ties_bounded"] == 44_850
    assert result.metrics["ties_left_to_rules"] == 44_850
    assert pair_f1(found["family_id"], found["family_id_right"]) == 1


def test_a_name_and_birth_date_make_an_id_and_still_give_surname_and_age(tmp_path):
    people = {"name": ["Mr Bob Lee", "LEE/ANN MRS", "Cy Fox"], "birth_date": ["1980-01-15"] * 3}
    ids = [
        f'inputs.{name}.columns.person_id=["name", "birth_date"]' for name in ("bookings", "people")
    ]
    result = run_on(tmp_path, "named", *ids, bookings=people | {"booking_id": "A"}, people=people)
    assert sorted(scores_of(result)["family_type"]) == ["couple", "couple", "single"]


def test_ids_outlive_the_runs_that_gave_them(tmp_path, workspace):
    bookings, people = couples(20)
    before = scores_of(run_on(tmp_path, "kept", bookings=bookings, people=people))
    shutil.rmtree(workspace / "runs" / "kept")
    child = pl.format("child of {}", "person_id").alias("person_id")
    grown = [rows.vstack(rows.with_columns(child)) for rows in (bookings, people)]
    after = scores_of(run_on(tmp_path, "kept", bookings=grown[0], people=grown[1]))
    assert set(after["family_size"]) == {4}
    assert len(before.join(after, ["person_id", "family_id"])) == 40


def test_with_no_ties_everyone_is_a_family_of_one(tmp_path):
    bookings = couples(10)[0].with_columns(booking_id="person_id")
    result = run_on(tmp_path, "alone", bookings=bookings)
    assert scores_of(result)["family_id"].n_unique() == 20
    assert "No two people share a booking" in result.alerts[0]


def test_labels_of_one_kind_are_kept_to_and_named_as_the_reason_for_no_model(tmp_path):
    bookings, _ = couples(20)
    labels = bookings.select("person_id", family_id="booking_id")[:20]
    result = run_on(tmp_path, "kind", bookings=bookings, labels=labels)
    assert "one kind only" in result.alerts[0]
    assert result.metrics["families"] == 10


@pytest.mark.parametrize(
    ("labels", "cause"),
    [
        ({"person_id": ["x", "y"], "family_id": ["f", "f"]}, "share almost no ids"),
        (
            {"person_a": ["p0", "p1"], "person_b": ["p2", "p4"], "label": [1, 0]},
            "no label is about people who travelled together",
        ),
    ],
)
def test_labels_for_people_who_never_travelled_together_are_refused(labels, cause, tmp_path):
    with pytest.raises(InputError, match=rf"labels\.csv.*{cause}"):
        run_on(tmp_path, "strangers", bookings=couples(5)[0], labels=labels)


@needs_real_data
def test_titanic_with_half_the_tickets_labelled_is_as_good_as_the_surname_rule(tmp_path):
    people, bookings, families = (
        pl.read_csv(DATA / "titanic" / f"{name}.csv") for name in ("people", "bookings", "families")
    )
    people = people.join(bookings, "person_id").join(families, "person_id")
    is_labelled = pl.col("booking_id").rank("dense") % 2 == 0
    people.filter(is_labelled).select(families.columns).write_csv(tmp_path / "half.csv")
    job = wayfolk.load_job(JOBS / "titanic.toml", [f"inputs.labels.path={tmp_path / 'half.csv'}"])
    found = scores_of(wayfolk.run(job, out=tmp_path / "out", reveal=True))
    tested = people.filter(~is_labelled).join(found, "person_id")
    rule = pair_f1(tested["family_id"], tested["booking_id"] + tested["surname"])
    assert pair_f1(tested["family_id"], tested["family_id_right"]) >= rule - 0.01
