"""Writing and running a small `next-location` job, and reading its output."""

import json

import polars as pl
import tomli_w

import wayfolk
from wayfolk.flows.next_location import NEXT_LOCATION


def write_job(folder, inputs, **settings):
    """A job whose inputs are frames or CSV text, or ready tables of settings."""
    for name, given in inputs.items():
        if not isinstance(given, dict):
            text = given if isinstance(given, str) else given.write_csv()
            (folder / f"{name}.csv").write_text(text)
            inputs = inputs | {name: {"path": f"{name}.csv"}}
    job = {"flow": "next-location", "name": folder.name, "inputs": inputs} | settings
    (folder / "job.toml").write_text(tomli_w.dumps(job))
    return folder / "job.toml"


def run(job, *settings, **parameters):
    return wayfolk.run(wayfolk.load_job(job, list(settings)), **parameters)


def evaluate(job):
    return NEXT_LOCATION.evaluation_flow(wayfolk.load_job(job))


def read_stays(result):
    return pl.read_parquet(result.folder / "stays.parquet")


def read_scores(result):
    return pl.read_csv(
        result.scores, schema_overrides={"person_id": pl.String, "place_id": pl.String}
    )


def read_json(result, name):
    return json.loads((result.folder / name).read_text())
