"""Attributes from app use where few people are labelled."""

from wayfolk.flows.attributes import (
    hindsight,
    learn_attributes,
    rematch,
    score_everyone,
    score_inputs,
)
from wayfolk.flows.wiring import Run, Stored, Tables, scoring_flow, training_flow
from wayfolk.jobs.cotraining import CotrainingJob
from wayfolk.models.apps.methods import COTRAINING
from wayfolk.tasks.apps.accuracy import evaluate
from wayfolk.tasks.apps.explaining import explain_model
from wayfolk.tasks.apps.few_labels import judge_cotraining, plan_more_labels
from wayfolk.tasks.apps.training import Recipe

__all__ = ["cotraining", "hindsight", "rematch", "score"]


@training_flow(CotrainingJob)
def cotraining(run: Run[CotrainingJob], tables: Tables) -> list[Stored]:
    """Learn people's attributes from a few labels and everyone's apps, and score everyone."""
    recipe = Recipe.of(run.job, COTRAINING)
    features, training, fits, model = learn_attributes(run, tables, recipe)
    accuracy = [evaluate(training, fits, recipe), judge_cotraining(training, fits, recipe)]
    to_label = plan_more_labels(training, run.job.people_to_label, run.job.seed)
    scores = score_everyone(features, model, to_label)
    return [*accuracy, to_label, explain_model(training, fits[0]), *model, scores]


score = scoring_flow(CotrainingJob)(score_inputs)
