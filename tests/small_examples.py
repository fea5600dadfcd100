"""The smallest example of each flow, for the tests that hold for all of them."""

import pandas as pd
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import wayfolk
from wayfolk.examples.writing import write_job
from wayfolk.registry import FLOWS

KEY = "a key for the tests alone, which guards nothing"
PEOPLE = 300
SIZES = {
    "outbound": {"people": PEOPLE, "days": 42},
    "demographics": {"people": PEOPLE, "days": 3},
    "cotraining": {"people": PEOPLE, "days": 3},
    "next-location": {"people": 40, "days": 7},
    "families": {"people": PEOPLE},
}


def flows_with_others_slow(*usual):
    """Every flow as a test's parameter. All but the usual ones run only with `-m slow`."""
    return [f if f in usual else pytest.param(f, marks=pytest.mark.slow) for f in FLOWS]


def write_small_example(flow, folder):
    """Write the example and return its job file."""
    return write_job(flow, folder, seed=0, **SIZES[flow])


def read_frames(job):
    """Each input of an example as pandas reads it, but for numbers that may begin with a plus."""

    def read(file):
        separator = "\t" if file.suffix == ".tsv" else ","
        return pd.read_csv(file, sep=separator, dtype={"OTHER_PARTY": str, "number": str})

    return {
        name: pd.concat(map(read, sorted(source.path.parent.glob(source.path.name))))
        for name, source in wayfolk.load_job(job).inputs.given().items()
    }


def assert_same_scores(left, right, ignoring="model_version"):
    """Two scores.csv files agree to 1e-6."""
    frames = [pl.read_csv(path, infer_schema_length=None).drop(ignoring) for path in (left, right)]
    assert not frames[0].is_empty()
    assert_frame_equal(*frames, rel_tol=0, abs_tol=1e-6)
