"""The nodes that choose a next-place model, test it beside the baselines, and fit it.

The models are imported where they are used, since a run that stops after the stays needs none.
"""

from dataclasses import dataclass
from typing import Any, Self

import polars as pl

from wayfolk.errors import InputError
from wayfolk.jobs.next_location import NextLocationJob
from wayfolk.models.next_location.histories import Histories
from wayfolk.storage.stored import Parts, Stored
from wayfolk.tasks.node import stored

# None stands for the model that was chosen.
RIVALS = (None, "Most frequent place", "Markov", "Weighted Markov", "Frequent sequences")
TRAINING_SHARE = 0.8
MOST_QUESTIONS, MOST_ROUTES = 50_000, 2000


@dataclass(frozen=True)
class Recipe:
    """The job's settings that shape the model."""

    method: str
    window: int
    steps: int
    seed: int

    @classmethod
    def of(cls, job: NextLocationJob) -> Self:
        return cls(job.method, job.window, job.steps, job.seed)


@stored
def choose_model(screened: Stored, recipe: Recipe) -> Parts:
    """The paper's LSTM, or the model that does best within the first four fifths of the visits."""
    from wayfolk.models.next_location import choice
    from wayfolk.models.next_location.forecaster import NextPlaceForecaster
    from wayfolk.models.next_location.lstm import PlaceLSTM

    histories = read_histories(screened)
    name, model, validation = (
        choice.Choice("LSTM", PlaceLSTM(recipe.window, seed=recipe.seed), [])
        if recipe.method == "paper"
        else choice.choose_model(
            histories.before(histories.cuts(TRAINING_SHARE)), recipe.window, recipe.seed
        )
    )
    forecaster = NextPlaceForecaster(model, recipe.steps, is_sampled=recipe.method == "paper")
    return {"forecaster": forecaster, "metrics": {"model": name, "validation": validation}}


@stored
def examine_model(baseline: str | None, chosen: Stored, screened: Stored, recipe: Recipe) -> Parts:
    """Fit a baseline, or else the chosen model, and test it on the last fifth of visits."""
    from wayfolk.models.next_location.baselines import FrequentSequences
    from wayfolk.models.next_location.choice import counting_baselines
    from wayfolk.models.next_location.forecaster import NextPlaceForecaster

    histories = read_histories(screened)
    cuts = histories.cuts(TRAINING_SHARE)
    models = counting_baselines() | {RIVALS[-1]: FrequentSequences(recipe.window, seed=recipe.seed)}
    forecaster = (
        NextPlaceForecaster(models[baseline], recipe.steps) if baseline else _unfitted(chosen)
    )
    questions = histories.ask_from(cuts).sample(MOST_QUESTIONS, recipe.seed)
    outcomes = forecaster.fit(histories.before(cuts)).examine(histories, questions, MOST_ROUTES)
    return {"outcomes": outcomes, "name": baseline or chosen.value("metrics")["model"]}


@stored
def fit_model(chosen: Stored, screened: Stored) -> Parts:
    """Fit the chosen model on all the visits."""
    trained = screened.scan("visits").group_by("person_id").agg(until=pl.max("start"))
    return {
        "model/forecaster": _unfitted(chosen).fit(read_histories(screened)),
        "people/trained": trained.sort("person_id"),
    }


def read_histories(screened: Stored) -> Histories:
    """The visits that may be learnt from."""
    visits = screened.frame("visits")
    if visits.is_empty():
        raise InputError(
            "There is no stay to learn from: nobody who passes the filters is seen at one place "
            "for longer than `min_stay`.\nLower `min_stay` or `min_records_per_day`; set `grid_m` "
            "if the positions are a phone's own; or give check-ins as [inputs.visits]."
        )
    return Histories.of(visits)


def _unfitted(chosen: Stored) -> Any:
    from sklearn.base import clone

    return clone(chosen.estimator("forecaster"))
