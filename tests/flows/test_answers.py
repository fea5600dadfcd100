"""to_label.csv, once it is filled in, goes back as it is."""

import polars as pl
import pytest
from small_examples import write_small_example

import wayfolk
from wayfolk.errors import InputError


def hand_back(job, asked, folder, *settings, **answers):
    rows = pl.read_csv(asked.folder / "to_label.csv", infer_schema=False)
    assert all(rows[name].is_null().all() for name in answers)
    rows.with_columns(**answers).write_csv(folder / "filled.csv")
    return wayfolk.run(
        wayfolk.load_job(job, [*settings, f"inputs.answers.path={folder}/filled.csv"])
    )


def test_answered_ties_are_learnt_beside_the_known_families(tmp_path):
    job = write_small_example("families", tmp_path)
    known = pl.read_csv(tmp_path / "known-families.csv")
    known.sort("HOUSEHOLD").head(60).write_csv(tmp_path / "known-families.csv")
    asked = wayfolk.run(job, out=tmp_path / "out", reveal=True)
    answer = pl.int_range(pl.len()).replace_strict({0: "yes", 1: "Yes", 2: "no"}, default=None)
    before, after = (
        one.metrics["labels"] for one in (asked, hand_back(job, asked, tmp_path, label=answer))
    )
    assert after == {
        "family_ties": before["family_ties"] + 2,
        "other_ties": before["other_ties"] + 1,
    }
    with pytest.raises(InputError, match=r"to_label\.csv of a run with --reveal"):
        hand_back(job, wayfolk.run(job), tmp_path, label=answer)


def test_answered_people_are_learnt_beside_those_labelled_in_people(tmp_path):
    job = write_small_example("cotraining", tmp_path)
    settings = (
        'targets=["sex"]',
        "bands={}",
        'inputs.people.ignore=["AGE", "EDUCATION", "OCCUPATION"]',
    )
    asked = wayfolk.run(wayfolk.load_job(job, settings), out=tmp_path / "out", reveal=True)
    answer = pl.when(pl.int_range(pl.len()) < 20).then(pl.lit("F"))
    answered = hand_back(job, asked, tmp_path, *settings, sex=answer)
    before, after = (one.metrics["targets"]["sex"]["people"] for one in (asked, answered))
    assert after == before + 20
