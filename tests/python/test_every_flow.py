"""The command, a run on frames and a loaded model give the same scores, in each flow."""

import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from small_examples import read_frames, write_small_example

import wayfolk
from wayfolk.cli import main
from wayfolk.registry import FLOWS

ARCHIVES = sorted((Path(__file__).parents[1] / "stored_models").glob("format-1/*.tar.xz"))


def assert_as_in_file(found, file):
    """The rows agree to 1e-6, once both have been through CSV."""
    found = pl.from_pandas(found) if isinstance(found, pd.DataFrame) else found
    left, right = (
        pl.read_csv(one, infer_schema_length=None).drop("as_of", "label_priority", strict=False)
        for one in (found.write_csv().encode(), file)
    )
    assert len(right)
    assert_frame_equal(left, right, check_dtypes=False, rel_tol=0, abs_tol=1e-6)


@pytest.mark.parametrize("flow", FLOWS)
def test_frames_and_a_loaded_model_give_the_command_s_scores(flow, tmp_path, monkeypatch):
    job = write_small_example(flow, tmp_path / "raw")
    monkeypatch.setenv("WAYFOLK_HOME", str(tmp_path / "files"))
    for command in ("run", "score"):
        assert main([command, str(job), "--reveal", "--out", str(tmp_path / command)]) == 0
    frames = read_frames(job)
    shutil.rmtree(tmp_path / "files/derived")
    held = sorted((tmp_path / "files").rglob("*"))

    model = wayfolk.load_model(flow)
    for given in (frames, {name: pl.from_pandas(rows) for name, rows in frames.items()}):
        scores = model.score(**given)
        assert type(scores) is type(given["people"])
        assert_as_in_file(scores, tmp_path / "score/scores.csv")
    if flow == "demographics":  # the other inputs come from the job's files
        one = model.score(people=frames["people"][5:6]).set_index("person_id")["sex=F"]
        assert one.to_dict() == pytest.approx(
            dict(
                scores.filter(person_id=frames["people"]["MSISDN"][5])["person_id", "sex=F"].rows()
            )
        )
    assert sorted((tmp_path / "files").rglob("*")) == held

    monkeypatch.setenv("WAYFOLK_HOME", str(tmp_path / "frames"))
    result = wayfolk.run(job, inputs=frames)
    assert_as_in_file(result.read_scores(), tmp_path / "run/scores.csv")
    features = result.read_features()
    assert features.shape[1] > 3
    assert set(features.iloc[:, 0]) <= set(result.read_scores()["person_id"])
    weights = result.importances["importance"]
    assert weights.is_monotonic_decreasing
    assert (weights.sum() > 0) == (flow != "next-location")


@pytest.mark.parametrize("archive", ARCHIVES, ids=lambda path: path.name)
def test_a_model_of_format_1_scores_in_this_process_as_it_did(archive, tmp_path, monkeypatch):
    shutil.unpack_archive(archive, tmp_path)
    monkeypatch.setenv("WAYFOLK_HOME", str(tmp_path / "workspace"))
    scores = pl.from_pandas(wayfolk.load_model(tmp_path / "job.toml", "v2").score())
    shown = pl.read_csv(tmp_path / "v2.csv", n_rows=0).columns
    assert_as_in_file(scores.select(shown), tmp_path / "v2.csv")


def test_no_flow_s_stages_and_no_check_import_prefect(tmp_path):
    job = write_small_example("families", tmp_path)
    code = (
        "import sys, wayfolk.cli, wayfolk.loaded, wayfolk.registry as flows\n"
        "list(map(flows.definition, flows.FLOWS))\n"
        "assert wayfolk.cli.main(['check', sys.argv[1]]) == 0\n"
        "assert 'prefect' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code, job], check=True, capture_output=True)
