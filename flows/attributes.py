"""The stages that `demographics` and `cotraining` share: features, folds, scores and outcomes."""

from itertools import zip_longest
from typing import NamedTuple

from threadpoolctl import threadpool_limits

from wayfolk.jobs.apps import AppsJob
from wayfolk.migrations.models import match_training_rows
from wayfolk.storage.stored import Stored
from wayfolk.storage.tables import Tables
from wayfolk.tasks.apps.features import describe_people, survey_apps
from wayfolk.tasks.apps.outcomes import judge_past_scores, replay_champion
from wayfolk.tasks.apps.scoring import gather_scores, keep_held_out, score_people, summarise_scores
from wayfolk.tasks.apps.training import Recipe, fit_model, plan_fits, split_people
from wayfolk.tasks.apps.usage import choose_filters, survey_sessions
from wayfolk.tasks.node import each
from wayfolk.tasks.runs import Run


class Features(NamedTuple):
    filters: Stored
    apps: Stored
    shards: list[Stored]


class Learnt(NamedTuple):
    features: Features
    training: Stored
    fits: list[Stored]  # the model's, then the folds'
    model: list[Stored]


def build_features(run: Run[AppsJob], tables: Tables) -> Features:
    """Judge the apps, filter the sessions, and describe each person, shard by shard."""
    allowed = run.job.allow_sensitive
    apps = survey_apps(tables.only("installs", "usage", "apps"), allowed, run.version)
    shards = tables.shards("people", "installs", "usage")
    surveys = each(
        survey_sessions, [shard["usage"] for shard in shards if "usage" in shard], run.as_of
    )
    filters = choose_filters(surveys, run.job.method, run.version)
    described = each(describe_people, zip_longest(shards, surveys), filters, apps, allowed)
    return Features(filters, apps, described)


def learn_attributes(run: Run[AppsJob], tables: Tables, recipe: Recipe) -> Learnt:
    """Describe everyone, deal the labelled into folds, and fit on all and without each fold."""
    features = build_features(run, tables)
    training = split_people(features.shards, tables.only("people"), features.apps, recipe)
    with threadpool_limits(1):
        fits = each(fit_model, plan_fits(training, recipe), training, recipe)
    model = [features.filters, features.apps, training, fits[0], keep_held_out(training, fits)]
    return Learnt(features, training, fits, model)


def score_everyone(
    features: Features, model: list[Stored], to_label: Stored | None = None
) -> Stored:
    """Score each shard with the parts of a model."""
    return gather_scores(each(score_people, features.shards, model), features.shards, to_label)


def score_inputs(run: Run[AppsJob], tables: Tables) -> list[Stored]:
    """Score everyone who is in any input with a stored model."""
    features = build_features(run, tables)
    scores = score_everyone(features, [match_training_rows(run, tables, features.shards)])
    return [summarise_scores(scores, run.model), features.filters, features.apps, scores]


def rematch(run: Run[AppsJob], tables: Tables, results: list[Stored]) -> Stored:
    """Set the model in use against a new one, on people who were labelled since."""
    return replay_champion(run.model, build_features(run, tables).shards, tables["people"], results)


def hindsight(run: Run[AppsJob], tables: Tables, past: Stored) -> Stored:
    """Set a past run's scores against the labels that are known now."""
    return judge_past_scores(past, tables["people"], run.job.targets, run.job.bands)
