"""The two plain models that a two-class model of a frame is set beside."""

import time
from collections.abc import Callable
from typing import Any, NamedTuple

import lightgbm
import numpy as np
import polars as pl
from scipy.special import expit
from threadpoolctl import threadpool_limits

from wayfolk.models.boosting import boosting_settings
from wayfolk.models.encoding import FrameEncoder, Standardizer
from wayfolk.models.learners import Logistic
from wayfolk.models.parallel import in_threads

BASELINES = ["default LightGBM", "plain logistic regression"]


class Timed(NamedTuple):
    """A model's probabilities for the test rows, and the processor time that they took."""

    probabilities: np.ndarray
    seconds: float


def run_timed(works: dict[str, Callable[[], np.ndarray]]) -> dict[str, Timed]:
    def run(work: Callable[[], np.ndarray]) -> Timed:
        started = time.thread_time()
        return Timed(work(), time.thread_time() - started)

    with threadpool_limits(1):
        return dict(zip(works, in_threads(run, works.values()), strict=True))


def run_baselines(training: Any, labels: np.ndarray, test: Any, seed: int) -> dict[str, Timed]:
    """LightGBM and logistic regression as they come, on every column."""
    encoder = FrameEncoder().fit(training)
    matrix, tested = encoder.transform(training), encoder.transform(test)

    def boost() -> np.ndarray:
        settings = boosting_settings(seed, objective="binary")
        booster = lightgbm.train(settings, lightgbm.Dataset(matrix, labels))
        return np.asarray(booster.predict(tested, num_threads=1))

    def regress() -> np.ndarray:
        scaler = Standardizer(encoder.category_positions_).fit(matrix)
        line = Logistic().fit(scaler.transform(matrix), labels)
        return expit(line.logits(scaler.transform(tested)))

    return run_timed(dict(zip(BASELINES, (boost, regress), strict=True)))


def regress_on_logs(training: pl.DataFrame, labels: np.ndarray, test: pl.DataFrame) -> np.ndarray:
    """Logistic regression on the logarithms of counts and amounts. A gap is the largest value."""
    largest = [pl.col(name).fill_null(training[name].max()) for name in training.columns]
    matrix, tested = (np.arcsinh(rows.select(largest).to_numpy()) for rows in (training, test))
    scaler = Standardizer().fit(matrix)
    return expit(Logistic().fit(scaler.transform(matrix), labels).logits(scaler.transform(tested)))
