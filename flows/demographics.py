"""Sex and age from app use."""

from wayfolk.flows.attributes import (
    hindsight,
    learn_attributes,
    rematch,
    score_everyone,
    score_inputs,
)
from wayfolk.flows.wiring import Run, Stored, Tables, scoring_flow, training_flow
from wayfolk.jobs.demographics import DemographicsJob
from wayfolk.models.apps.methods import DEMOGRAPHICS
from wayfolk.tasks.apps.accuracy import evaluate
from wayfolk.tasks.apps.explaining import explain_model
from wayfolk.tasks.apps.training import Recipe

__all__ = ["demographics", "hindsight", "rematch", "score"]


@training_flow(DemographicsJob)
def demographics(run: Run[DemographicsJob], tables: Tables) -> list[Stored]:
    """Learn people's attributes from the apps that they have and use, and score everyone."""
    recipe = Recipe.of(run.job, DEMOGRAPHICS)
    features, training, fits, model = learn_attributes(run, tables, recipe)
    accuracy = evaluate(training, fits, recipe)
    scores = score_everyone(features, model)
    return [accuracy, explain_model(training, fits[0]), *model, scores]


score = scoring_flow(DemographicsJob)(score_inputs)
