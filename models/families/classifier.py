"""What every tie classifier offers, and the models of one tie's features that they build on."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import lightgbm
import numpy as np
from scipy.special import expit
from sklearn.base import BaseEstimator, clone
from sklearn.linear_model import LogisticRegression

from wayfolk.models.boosting import boosting_settings
from wayfolk.models.families.network import UNKNOWN, TieNetwork
from wayfolk.models.folds import Model, cross_fit
from wayfolk.models.parallel import in_batches

BLOCK_TIES = 50_000


class TieClassifier(BaseEstimator):
    """Labels are 1 for family, 0 for other and -1 for unknown, one for every tie."""

    features: list[str]

    def fit(self, network: TieNetwork, labels: np.ndarray, folds: np.ndarray | None = None) -> Self:
        """Learn from the labelled ties. `folds` gives each person's fold."""
        raise NotImplementedError

    def infer(self, network: TieNetwork, known: np.ndarray | None = None) -> np.ndarray:
        """Each tie's probability of being family, with the `known` labels held fixed."""
        raise NotImplementedError

    def predict(self, network: TieNetwork, known: np.ndarray | None = None) -> np.ndarray:
        return (self.infer(network, known) >= 0.5).astype(np.int8)

    def fit_held_out(
        self, network: TieNetwork, labels: np.ndarray, folds: np.ndarray
    ) -> np.ndarray:
        """Fit, and return probabilities that are out-of-fold for the labelled ties."""

        def fit_and_infer(seen: np.ndarray, wanted: np.ndarray) -> tuple[TieClassifier, np.ndarray]:
            model = clone(self).fit(network, seen)
            return model, model.infer(network)[wanted]

        model, probability = cross_fit_ties(fit_and_infer, labels, folds[network.ends])
        self.__dict__.update(model.__dict__)
        return probability


def cross_fit_ties(
    fit_and_infer: Callable[[np.ndarray, np.ndarray], tuple[Model, np.ndarray]],
    labels: np.ndarray,
    end_folds: np.ndarray,
) -> tuple[Model, np.ndarray]:
    """Call `fit_and_infer(labels seen, ties wanted)` with all labels, and without each fold.

    Return the first call's model, and every tie's probability. A labelled tie is answered
    without the labels of any tie that touches the fold of its first end.
    """
    tie_folds = np.where(labels == UNKNOWN, UNKNOWN, end_folds[:, 0])
    splits = [
        (np.where((end_folds == k).any(axis=1), UNKNOWN, labels), np.flatnonzero(tie_folds == k))
        for k in np.union1d(tie_folds, [UNKNOWN])
    ]
    models, probability = cross_fit(fit_and_infer, splits)
    return models[0], probability


def in_blocks(work: Callable[[slice], np.ndarray], ties: int) -> np.ndarray:
    """Answer for a block of ties at a time, so that no copy of all the features is made."""
    return np.concatenate(in_batches(work, ties, BLOCK_TIES)) if ties else np.empty(0)


@dataclass(eq=False, repr=False)
class LinearEvidence(BaseEstimator):
    """Logistic regression on standardised logarithms, with a flag for each missing value.

    The last `plain` columns enter as they are.
    """

    penalty: float = 1.0
    plain: int = 0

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


@dataclass(eq=False, repr=False)
class TreeEvidence(BaseEstimator):
    """Boosted trees, with as many leaves as the rarer label can support."""

    rounds: int = 100
    seed: int = 0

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
