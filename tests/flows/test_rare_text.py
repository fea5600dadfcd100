"""Text is spelt out only where 15 people share it, in a new model and in one of format 1."""

import json
import shutil
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from searching import find_texts

import wayfolk
from wayfolk.cli import main

pytestmark = pytest.mark.usefixtures("fresh_workspace")
OLD = Path(__file__).parents[1] / "stored_models/format-1-identifying"


def write_job(folder, text, **tables):
    for name, rows in tables.items():
        rows.write_csv(folder / f"{name}.csv")
        text += f'\n[inputs.{name}]\npath = "{name}.csv"'
    (folder / "job.toml").write_text(text)
    return folder / "job.toml"


def test_a_value_is_kept_for_15_people_and_not_for_14_however_many_rows_they_have(
    tmp_path, fresh_workspace
):
    clubs = ["Fifteen"] * 15 + ["Fourteen"] * 14 + ["none"] * 171
    people = pl.DataFrame({"person_id": [f"p{k}" for k in range(200)], "club": clubs})
    people = people.with_columns(label=(pl.int_range(200) < 29) | (pl.int_range(200) % 9 == 0))
    months = pl.DataFrame({"time": ["2024-01-01", "2024-02-01", "2024-03-01"]})
    settings = 'flow = "outbound"\neffort = "quick"\noutput.keep = ["club"]'
    job = write_job(tmp_path, settings, people=people.join(months, how="cross"))

    scores = pl.read_csv(wayfolk.run(job).scores)
    assert {"club: Fifteen", "club: a rare value"} <= set(scores["reason_1"])
    assert set(scores["club"]) == {"Fifteen", "none", None}

    people.with_columns(pl.col("club").replace("none", "Hundreds")).write_csv(
        tmp_path / "people.csv"
    )
    revealed = pl.read_csv(wayfolk.score(job, out=tmp_path / "out", reveal=True).scores)
    assert set(revealed["club"]) == {"Fifteen", "Fourteen", "Hundreds"}
    assert not find_texts(fresh_workspace, ["fourteen", "hundreds"])


def test_a_dropped_column_is_carried_through_only_with_real_ids(tmp_path, fresh_workspace):
    k = pl.int_range(200)
    people = pl.select(person_id=k, label=k % 2, bill=k % 7, email=pl.format("u{}@zq.example", k))
    job = write_job(
        tmp_path, 'flow = "outbound"\neffort = "quick"\noutput.keep = ["email"]', people=people
    )
    with pytest.raises(wayfolk.InputError, match="needs --reveal"):
        wayfolk.run(job)
    scores = pl.read_csv(wayfolk.run(job, out=tmp_path / "out", reveal=True).scores)
    assert_frame_equal(
        scores.select("person_id", "email").sort("person_id"), people["person_id", "email"]
    )
    assert not find_texts(fresh_workspace, ["zq.example"])


def test_one_person_s_text_on_many_ties_is_not_shared(tmp_path, fresh_workspace):
    ends = [(0, k) for k in range(1, 40)] + [(k, 0) for k in range(40, 80)]
    ends += [(k, k + 1) for k in range(100, 300, 2)]
    ties = pl.DataFrame(ends, ["person_a", "person_b"], orient="row")
    is_hub = pl.min_horizontal(pl.all()) == 0
    ties = ties.with_columns(via=pl.when(is_hub).then(pl.lit("Zqhub")).otherwise(pl.lit("Online")))
    wayfolk.run(write_job(tmp_path, 'flow = "families"', ties=ties))
    assert find_texts(fresh_workspace / "models", ["online"])
    assert not find_texts(fresh_workspace, ["zqhub"])


def test_files_that_are_named_after_their_people_are_numbered(tmp_path, fresh_workspace):
    (tmp_path / "visits").mkdir()
    for name in ("zq_ann", "zq_bo", "zq_cy"):
        rows = "".join(f"{name},2024-01-0{day} 10:00,home\n" for day in range(1, 9))
        (tmp_path / f"visits/{name}.csv").write_text(f"person_id,time,place_id\n{rows}")
    job = write_job(
        tmp_path, 'flow = "next-location"\ntrain = false\ninputs.visits.path = "visits"'
    )
    quality = json.loads((wayfolk.run(job).folder / "quality.json").read_text())
    assert [name[:6] for name in quality["inputs"]["visits"]["files"]] == [
        "file 1",
        "file 2",
        "file 3",
    ]
    assert not find_texts(fresh_workspace, ["zq_"])
    (tmp_path / "visits/zq_cy.csv").write_text("person_id,time\nzq_cy,2024-01-01\n")
    with pytest.raises(wayfolk.InputError, match=r"^file 3 \(#\w+\): no column for 'place_id'"):
        wayfolk.run(job)


@pytest.mark.parametrize("flow", ["outbound", "families"])
def test_a_model_of_format_1_keeps_its_scores_shows_no_identifying_text_and_is_named(
    flow, tmp_path, monkeypatch, capsys
):
    shutil.unpack_archive(OLD / f"{flow}.tar.xz", tmp_path)
    monkeypatch.setenv("WAYFOLK_HOME", str(home := tmp_path / "workspace"))
    marks = ["zqname", "13900000007", "zq_example"]
    assert find_texts(home / "models", marks)

    result = wayfolk.score(tmp_path / "job.toml", out=tmp_path / "out")

    numbers = pl.selectors.numeric()
    now, then = (pl.read_csv(path) for path in (result.scores, tmp_path / "scores.csv"))
    np.testing.assert_allclose(now.select(numbers), then.select(numbers), atol=1e-6)
    assert any("Retrain it" in alert for alert in result.alerts)
    assert all(file.startswith("models/") for file in find_texts(home, marks))
    assert not find_texts(tmp_path / "out", marks)
    assert main(["models", "show", "old"]) == 0
    shown = capsys.readouterr().out
    assert '"format": 1' in shown and not any(mark in shown for mark in marks)
