"""Models that an earlier release stored still open, and give the scores that they gave then."""

import shutil
from pathlib import Path

import pytest
from small_examples import assert_same_scores

import wayfolk
from wayfolk.registry import FLOWS

ARCHIVES = sorted((Path(__file__).parents[1] / "stored_models").glob("format-?/*.tar.xz"))


def test_every_flow_has_a_stored_model():
    assert {archive.name.removesuffix(".tar.xz") for archive in ARCHIVES} == set(FLOWS)


@pytest.mark.parametrize("archive", ARCHIVES, ids=lambda path: f"{path.parent.name}/{path.name}")
def test_a_stored_model_gives_the_scores_that_it_gave(archive, tmp_path, monkeypatch):
    shutil.unpack_archive(archive, tmp_path)
    monkeypatch.setenv("WAYFOLK_HOME", str(tmp_path / "workspace"))
    for expected in sorted(tmp_path.glob("v*.csv")):
        scores = wayfolk.score(tmp_path / "job.toml", model=expected.stem).scores
        assert_same_scores(scores, expected, ignoring="as_of")
    assert expected.stem == "v2"
