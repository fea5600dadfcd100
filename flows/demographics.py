"""Sex and age from app use. `cotraining` shares these stages."""

from functools import partial
from itertools import zip_longest
from typing import Any, NamedTuple

from wayfolk.flows.definition import Contender, FlowDefinition
from wayfolk.jobs.apps import AppsJob
from wayfolk.jobs.demographics import DemographicsJob
from wayfolk.migrations.models import match_training_rows
from wayfolk.storage.tables import Tables
from wayfolk.tasks.apps import evaluation, features, scoring, training
from wayfolk.tasks.apps.explaining import LabelPlan, explain_model, read_gains
from wayfolk.tasks.apps.features import People
from wayfolk.tasks.apps.model import AppsModel
from wayfolk.tasks.apps.targets import join_answers
from wayfolk.tasks.backtest import Outcomes, PastScores
from wayfolk.tasks.node import each
from wayfolk.tasks.results import Result, Results, Scores
from wayfolk.tasks.runs import Run


class Described(NamedTuple):
    people: list[People]
    apps: features.AppIndex
    sessions: features.SessionFilter


def train(run: Run[DemographicsJob], tables: Tables) -> Results:
    """Learn people's attributes from the apps that they have and use, and score everyone."""
    people, apps, sessions = described = build_features(run, tables)
    split = split_people(run, tables, described)
    held_out, model = learn_attributes(split, described)
    report = [evaluation.evaluate_model(split, held_out), explain_model(split, model)]
    scores = score_everyone(people, model)
    parts = [split, *report, scoring.summarise_scores(scores, model), sessions, apps]
    shown = partial(features.scan_people, people), partial(read_gains, report[1].notes.metrics)
    return Results(parts, scores, model, None, *shown)


def prepare(run: Run[AppsJob], tables: Tables) -> list[Result]:
    described = build_features(run, tables)
    return [split_people(run, tables, described), described.sessions, described.apps]


def predict(run: Run[AppsJob], tables: Tables, model: AppsModel) -> Results:
    """Score everyone who is in any input with a stored model."""
    people, apps, sessions = build_features(run, tables, model)
    model = match_training_rows(run, tables, people, model)
    scores = score_everyone(people, model)
    assert run.version
    report = [evaluation.recall_advice(run.version), scoring.summarise_scores(scores, model)]
    shown = (
        partial(features.scan_people, people),
        partial(read_gains, run.version.record["metrics"]),
    )
    return Results([*report, model, sessions, apps], scores, None, None, *shown)


def find_outcomes(run: Run[AppsJob], tables: Tables, past: PastScores) -> Outcomes:
    return evaluation.join_outcomes(past, join_answers(tables), run.job.targets, run.job.bands)


def find_losses(champion: Contender, new: Contender) -> Outcomes:
    people = build_features(champion.run, champion.tables, champion.model).people
    return evaluation.compare_losses(people, join_answers(new.tables), champion.model, new.model)


def build_features(run: Run[AppsJob], tables: Tables, model: AppsModel | None = None) -> Described:
    """Judge the apps, filter the sessions, and describe each person, shard by shard."""
    allowed, shards = run.job.allow_sensitive, tables.shards("people", "installs", "usage")
    apps = features.index_apps(tables.only("installs", "usage", "apps"), allowed, model)
    usage = [shard["usage"] for shard in shards if "usage" in shard]
    found = each(features.find_sessions, usage, run.as_of)
    sessions = features.choose_filters(found, run.job.method, model)
    people = each(features.describe_people, zip_longest(shards, found), sessions, apps, allowed)
    return Described(people, apps, sessions)


def learn_attributes(
    split: training.Split, described: Described
) -> tuple[list[training.HeldOut], AppsModel]:
    """Fit on all the labelled people, and without each fold."""
    _, apps, sessions = described
    fitting = training.fit_model.submit(split)
    held_out = each(training.predict_folds, split.group_folds(), split)
    model = training.complete_model(fitting.result(), split, held_out, sessions, apps)
    return held_out, model


def split_people(run: Run[AppsJob], tables: Tables, described: Described) -> training.Split:
    settings = training.Settings.of(run.job)
    return training.split_people(described.people, join_answers(tables), described.apps, settings)


def score_everyone(people: list[People], model: AppsModel, plan: LabelPlan | None = None) -> Scores:
    return scoring.gather_scores(each(scoring.score_people, people, model), people, plan)


DEMOGRAPHICS: FlowDefinition[Any, AppsModel] = FlowDefinition(
    DemographicsJob,
    AppsModel,
    train,
    predict,
    find_outcomes,
    evaluation.judge_scores,
    find_losses,
    prepare,
)
__getattr__ = DEMOGRAPHICS.find_flow  # `demographics` and `score`
