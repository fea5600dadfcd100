"""The smallest flow there can be, for testing the shared wiring apart from any paper."""

from typing import Literal

import polars as pl
from sklearn.linear_model import LogisticRegression

from wayfolk.flows.wiring import scoring_flow, training_flow
from wayfolk.jobs.inputs import Input, Inputs
from wayfolk.jobs.job import Job
from wayfolk.schemas import PERSON, TIME, Schema, optional
from wayfolk.tasks import evaluation
from wayfolk.tasks.node import each, stored
from wayfolk.tasks.people import read_labels
from wayfolk.tasks.promotion import list_losses
from wayfolk.tasks.report import blocks, charts


class ToyInputs(Inputs):
    people: Input
    """Who is scored."""
    calls: Input
    """Their calls."""


class ToyJob(Job):
    flow: Literal["toy"] = "toy"
    inputs: ToyInputs

    def schemas(self, scoring):
        label = {} if scoring else {"label": optional("text")}
        return {
            "people": Schema({"person_id": PERSON} | label, others="features"),
            "calls": Schema(
                {"person_id": PERSON, "time": TIME, "peer": optional("peer")}, is_log=True
            ),
        }


@stored
def count_calls(shard):
    counts = shard["calls"].read().group_by("person_id").len("calls")
    people = shard["people"].read().join(counts, "person_id", "left")
    return {"features": people.with_columns(pl.col("calls").fill_null(0))}


def gather(shards):
    return pl.concat([shard.frame("features") for shard in shards]).sort("person_id")


@stored
def fit_model(shards, source):
    people = gather(shards)
    truth = read_labels(people["label"], source).to_numpy()
    model = LogisticRegression().fit(people.select("calls").to_numpy(), truth)
    metric = evaluation.auc(truth, people["calls"].to_numpy())
    comparison = evaluation.compare({"calls": {"AUC": metric}}, len(people))
    chart = charts.interval_chart("AUC", comparison, "AUC")
    return {
        "model/estimator": model,
        "people/trained": people.select("person_id"),
        "headline": "Trained.",
        "metrics": {"comparison": comparison},
        "sections": [blocks.section("Models", "", chart, blocks.comparison_table(comparison))],
    }


@stored
def score_people(shards, model):
    people = gather(shards)
    scores = model.estimator("model/estimator").predict_proba(people.select("calls").to_numpy())
    return {"scores": people.drop("label", strict=False).with_columns(score=scores[:, 1])}


def build_features(tables):
    return each(count_calls, tables.shards("people", "calls", shard_rows=50))


@training_flow(ToyJob)
def toy(run, tables):
    features = build_features(tables)
    model = fit_model(features, tables["people"].source)
    return [model, score_people(features, model)]


@scoring_flow(ToyJob)
def score(run, tables):
    return [score_people(build_features(tables), run.model)]


def rematch(run, tables, results):
    return stored(list_losses)()
