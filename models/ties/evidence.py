"""Models of a tie's label from one row of numbers: a linear one and boosted trees."""

from typing import Self

import lightgbm
import numpy as np
from scipy.special import expit
from sklearn.base import BaseEstimator
from sklearn.linear_model import LogisticRegression

from wayfolk.models.boosting import boosting_settings


class LinearEvidence(BaseEstimator):
    """Logistic regression on standardised logarithms, with a flag for each missing value.

    The last `plain` columns enter as they are.
    """

    def __init__(self, penalty: float = 1.0, plain: int = 0) -> None:
        self.penalty = penalty
        self.plain = plain

    def fit(self, values: np.ndarray, labels: np.ndarray) -> Self:
        logged = np.ma.masked_invalid(self._logged(values))
        self.centre_ = logged.mean(axis=0).filled(0)
        spread = logged.std(axis=0).filled(0)
        self.scale_ = np.where(spread > 1e-6, spread, np.inf)
        self.gapped_ = np.flatnonzero(np.isnan(values).any(axis=0))
        design = self._design(values)
        # An average tie of each kind, lightly weighted, lets a fold with one kind be fitted.
        design = np.vstack([design, np.zeros((2, design.shape[1]))])
        weights = np.r_[np.ones(len(labels)), 0.01, 0.01]
        regression = LogisticRegression(C=1 / self.penalty, solver="newton-cholesky")
        regression.fit(design, np.r_[labels, 0, 1], weights)
        self.weights_, self.intercept_ = regression.coef_[0], float(regression.intercept_[0])
        return self

    def log_odds(self, values: np.ndarray) -> np.ndarray:
        return self._design(values) @ self.weights_ + self.intercept_

    def probability(self, values: np.ndarray) -> np.ndarray:
        return expit(self.log_odds(values))

    def _logged(self, values: np.ndarray) -> np.ndarray:
        scaled = values[:, : values.shape[1] - self.plain].astype(np.float64)
        return np.copysign(np.log1p(np.abs(scaled)), scaled)

    def _design(self, values: np.ndarray) -> np.ndarray:
        standard = (self._logged(values) - self.centre_) / self.scale_
        standard[np.isnan(standard)] = 0
        return np.hstack(
            [standard, np.isnan(values[:, self.gapped_]), values[:, len(self.scale_) :]]
        )


class TreeEvidence(BaseEstimator):
    """Boosted trees, with as many leaves as the rarer label can support."""

    def __init__(self, rounds: int = 100, seed: int = 0) -> None:
        self.rounds = rounds
        self.seed = seed

    def fit(self, values: np.ndarray, labels: np.ndarray) -> Self:
        rarer = min(labels.sum(), len(labels) - labels.sum())
        settings = boosting_settings(
            self.seed,
            objective="binary",
            learning_rate=0.1,
            num_leaves=int(np.clip(np.sqrt(rarer) / 2, 4, 31)),
            min_data_in_leaf=10,
            lambda_l2=5.0,
            feature_fraction=0.5,
            max_bin=63,
        )
        self.booster_ = lightgbm.train(settings, lightgbm.Dataset(values, labels), self.rounds)
        return self

    def probability(self, values: np.ndarray) -> np.ndarray:
        return np.asarray(self.booster_.predict(values, num_threads=1))
