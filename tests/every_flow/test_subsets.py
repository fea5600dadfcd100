"""Any subset of people, each with all their rows, gets the scores that it got in the whole."""

import shutil

import networkx
import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from small_examples import write_small_example

import wayfolk
from wayfolk.registry import FLOWS

ID_HEADERS = ("MSISDN", "PAX_ID")
# These compare a person with the others who are scored, or name a group.
RELATIVE = r"^(rank|label_priority|family_id|model_version)$"


def read_scores(result, flow):
    scores = pl.read_csv(
        result.scores, infer_schema_length=None, schema_overrides={"person_id": pl.String}
    )
    kept = scores.drop(pl.selectors.matches(RELATIVE)) if flow != "next-location" else scores
    return kept.sort("person_id", maintain_order=True)


def keep_people(folder, people):
    for path in [*folder.rglob("*.csv"), *folder.glob("*.tsv")]:
        separator = "\t" if path.suffix == ".tsv" else ","
        rows = pl.read_csv(path, separator=separator, infer_schema=False)
        for header in set(ID_HEADERS) & set(rows.columns):
            rows.filter(pl.col(header).is_in(people)).write_csv(path, separator=separator)


def list_groups(folder, flow, everyone):
    """Each person alone; in `families`, with everyone whom a chain of bookings ties them to."""
    if flow != "families":
        return [[person] for person in everyone]
    graph = networkx.Graph(pl.read_csv(folder / "bookings.csv").select("PNR", "PAX_ID").rows())
    return sorted(sorted(group & set(everyone)) for group in networkx.connected_components(graph))


@pytest.mark.parametrize("flow", [flow for flow in FLOWS if flow != "cotraining"])
def test_a_few_people_are_scored_as_among_everyone(flow, tmp_path, fresh_workspace):
    job = write_small_example(flow, tmp_path / "all")
    day = wayfolk.run(job, promote=True).as_of
    whole = read_scores(wayfolk.score(job, as_of=day, out=tmp_path / "out", reveal=True), flow)
    groups = list_groups(job.parent, flow, whole["person_id"].unique(maintain_order=True).to_list())
    rng = np.random.default_rng(0)
    for number, size in enumerate((1, 1, 3, 12)):
        people = [
            one for k in rng.choice(len(groups), min(size, len(groups)), False) for one in groups[k]
        ]
        keep_people(folder := shutil.copytree(job.parent, tmp_path / str(number)), people)
        scored = wayfolk.score(folder / job.name, as_of=day, out=folder / "out", reveal=True)
        expected = whole.filter(pl.col("person_id").is_in(people))
        found = read_scores(scored, flow).cast(expected.schema, strict=False)
        assert_frame_equal(found, expected, rel_tol=0, abs_tol=1e-6)
