"""What a model version of `demographics` or `cotraining` holds."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
import polars as pl

from wayfolk.models.apps.encoder import ACTIVITY
from wayfolk.models.apps.labels import split_joint
from wayfolk.models.apps.methods import AttributeModel
from wayfolk.storage.artifacts import Named
from wayfolk.tasks.apps.targets import Target
from wayfolk.tasks.results import Model

BATCH_ROWS = 50_000
ROW_KEYS = ["person_id", "_fingerprint"]
PROBABILITIES = "probabilities="  # before a target's name: a column with an array for each person
APP_COUNT = f"{ACTIVITY}number of apps"
HAS_APPS = pl.col(APP_COUNT) > 0


@dataclass(frozen=True)
class Filters:
    has_usage: bool = False
    has_durations: bool = False
    drops_short_days: bool = False
    has_hours: bool = True  # daily totals have none


@dataclass(frozen=True)
class Lists:
    separators: str  # between the apps in a cell of `installs`


class AppsModel(Model):
    estimator: AttributeModel
    targets: list[Target]
    priors: dict[str, list[float]]  # of each target, and then of the joint class if there is one
    filters: Filters
    lists: Lists | None = None  # format 1 has none
    trained: Annotated[pl.DataFrame, Named("people/trained")]  # as `predict` gives, out of fold

    def predict(self, people: pl.DataFrame) -> pl.DataFrame:
        """`ROW_KEYS` and each target's `PROBABILITIES`. People with no apps get the prior."""
        prediction = {name: np.tile(prior, (len(people), 1)) for name, prior in self.priors.items()}
        sizes = {target.name: len(target.classes) for target in self.targets}
        if len(prediction) > len(sizes):
            prediction |= split_joint(prediction[list(prediction)[-1]], sizes)
        rows, estimator = np.flatnonzero(people.select(HAS_APPS).to_series()), self.estimator
        for start in range(0, len(rows), BATCH_ROWS):
            batch = rows[start : start + BATCH_ROWS]
            for name, probabilities in estimator.predict_targets(people[batch]).items():
                prediction[name][batch] = probabilities
        return people.select(ROW_KEYS).hstack(as_columns(prediction, PROBABILITIES))


def as_columns(prediction: dict[str, np.ndarray], prefix: str) -> list[pl.Series]:
    return [pl.Series(prefix + name, rows.astype(np.float64)) for name, rows in prediction.items()]
