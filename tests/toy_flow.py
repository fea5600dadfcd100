"""The smallest flow there can be, for testing the shared wiring apart from any paper."""

from typing import Literal

import polars as pl
from sklearn.linear_model import LogisticRegression

from wayfolk.flows.definition import FlowDefinition
from wayfolk.jobs.inputs import Input, Inputs
from wayfolk.jobs.job import Job
from wayfolk.schemas import PERSON, TIME, Schema, optional
from wayfolk.tasks import metrics
from wayfolk.tasks.backtest import Outcomes, list_learnt
from wayfolk.tasks.node import cached_task, each
from wayfolk.tasks.people import read_labels
from wayfolk.tasks.report import blocks, charts
from wayfolk.tasks.results import Model, Notes, Results, Scores
from wayfolk.tasks.splitting import Features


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


class ToyModel(Model):
    estimator: LogisticRegression


@cached_task(version=1)
def count_calls(shard) -> Features:
    counts = shard["calls"].read().group_by("person_id").len("calls")
    people = shard["people"].read().join(counts, "person_id", "left")
    return Features(rows=people.with_columns(pl.col("calls").fill_null(0)).lazy())


def gather(shards):
    return pl.concat([shard.rows for shard in shards]).sort("person_id").collect()


@cached_task(version=1)
def fit_model(shards, source) -> ToyModel:
    people = gather(shards)
    truth = read_labels(people["label"], source).to_numpy()
    estimator = LogisticRegression().fit(people.select("calls").to_numpy(), truth)
    auc = metrics.auc(truth, people["calls"].to_numpy())
    comparison = metrics.compare({"calls": {"AUC": auc}}, len(people))
    chart = charts.interval_chart("AUC", comparison, "AUC")
    section = blocks.section("Models", "", chart, blocks.comparison_table(comparison))
    notes = Notes("Trained.", metrics={"comparison": comparison}, sections=[section])
    return ToyModel(estimator=estimator, learnt=list_learnt(people, "person_id"), notes=notes)


@cached_task(version=1)
def score_people(shards, model) -> Scores:
    people = gather(shards)
    scores = model.estimator.predict_proba(people.select("calls").to_numpy())
    return Scores(rows=people.drop("label", strict=False).with_columns(score=scores[:, 1]).lazy())


@cached_task(version=1)
def list_no_losses() -> Outcomes:
    columns = {"person_id": pl.String, "champion": pl.Float64, "challenger": pl.Float64}
    return Outcomes(rows=pl.DataFrame(schema=columns))


def build_features(tables):
    return each(count_calls, tables.shards("people", "calls", shard_rows=50))


def train(run, tables):
    features = build_features(tables)
    model = fit_model(features, tables["people"].source)
    return Results([], score_people(features, model), model)


def predict(run, tables, model):
    return Results([], score_people(build_features(tables), model))


TOY = FlowDefinition(ToyJob, ToyModel, train, predict, losses=lambda old, new: list_no_losses())
toy, score = TOY.training_flow, TOY.scoring_flow
