"""The nodes that choose a next-place model, test it and the baselines, and fit it."""

from typing import Annotated

import polars as pl
from sklearn.base import clone

from wayfolk.jobs.signalling import Positions
from wayfolk.models.next_location import choice
from wayfolk.models.next_location.baselines import FrequentSequences
from wayfolk.models.next_location.departure import DepartureModel
from wayfolk.models.next_location.forecaster import NextPlaceForecaster
from wayfolk.models.next_location.lstm import PlaceLSTM
from wayfolk.models.next_location.spells import Spells
from wayfolk.storage.artifacts import Artifact, Named
from wayfolk.tasks.backtest import list_learnt
from wayfolk.tasks.next_location.screening import Screened
from wayfolk.tasks.node import cached_task
from wayfolk.tasks.results import Model, Notes, Result

LIBRARIES = ("lightgbm", "scikit-learn", "torch")
SEQUENCES = "Frequent sequences"
BASELINES = (*choice.COUNTING_BASELINES, SEQUENCES)
MOST_QUERIES, MOST_ROUTES = 50_000, 2000


class Chosen(Result):
    name: str
    forecaster: NextPlaceForecaster  # unfitted
    window: int
    seed: int


class HeldOut(Artifact):
    name: str
    rows: pl.DataFrame  # as `NextPlaceForecaster.evaluate` gives them


class NextLocationModel(Model):
    forecaster: NextPlaceForecaster
    departure: DepartureModel | None = None  # format 1 has none
    positions: Positions | None = None  # as training took the records' positions
    trained: Annotated[pl.DataFrame, Named("people/trained")]  # each `person_id`, and `until` when


@cached_task(version=2, libraries=LIBRARIES)
def choose_model(screened: Screened, method: str, window: int, steps: int, seed: int) -> Chosen:
    """The paper's LSTM, or the model that does best within the first four fifths of the visits."""
    name, model, validation = (
        choice.Choice("LSTM", PlaceLSTM(window, seed=seed), [])
        if method == "paper"
        else choice.choose_model(screened.read_histories().earlier(), window, seed)
    )
    forecaster = NextPlaceForecaster(model, steps, is_sampled=method == "paper")
    notes = Notes(metrics={"model": name, "validation": validation})
    return Chosen(name=name, forecaster=forecaster, window=window, seed=seed, notes=notes)


@cached_task(version=2, libraries=LIBRARIES)
def predict_held_out(baseline: str | None, chosen: Chosen, screened: Screened) -> HeldOut:
    """Fit a baseline, or else the chosen model, and test it on the last fifth of visits."""
    histories, forecaster = screened.read_histories(), clone(chosen.forecaster)
    if baseline:
        sequences = FrequentSequences(chosen.window, seed=chosen.seed)
        models = choice.COUNTING_BASELINES | {SEQUENCES: sequences}
        forecaster = NextPlaceForecaster(models[baseline], forecaster.steps)
    queries = histories.ask_later().sample(MOST_QUERIES, chosen.seed)
    rows = forecaster.fit(histories.earlier()).evaluate(histories, queries, MOST_ROUTES)
    return HeldOut(name=baseline or chosen.name, rows=rows)


@cached_task(version=2, libraries=LIBRARIES)
def fit_model(chosen: Chosen, screened: Screened, positions: Positions | None) -> NextLocationModel:
    """Fit the chosen model on all the visits."""
    trained = screened.visits.group_by("person_id").agg(until=pl.max("start")).collect()
    return NextLocationModel(
        forecaster=clone(chosen.forecaster).fit(screened.read_histories()),
        departure=DepartureModel(seed=chosen.seed).fit(Spells.of(screened.visits.collect())),
        positions=positions,
        trained=trained.sort("person_id"),
        learnt=list_learnt(trained.select(**mark_outcomes(pl.max("until"))), "whose"),
    )


def mark_outcomes(start: pl.Expr) -> dict[str, pl.Expr]:
    """The backtest's columns. A model counts over everyone, so time alone tells what is new."""
    return {"whose": pl.lit("everyone"), "_time": start.dt.replace_time_zone(None)}
