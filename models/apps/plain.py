"""The prior, and any scikit-learn classifier applied to each target or to the joint class."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, clone
from sklearn.utils.extmath import softmax

from wayfolk.models.apps.classifier import MODEL, Candidate, Predictions, TargetsClassifier
from wayfolk.models.apps.features import AppFeatures
from wayfolk.models.apps.labels import Labels, widen
from wayfolk.models.apps.preferences import Preferences

MIN_JOINT_SHARE = 0.5


class Prior(Candidate):
    """The classes' shares, for everyone."""

    def __init__(self, seed: int = 0) -> None:
        self.seed = seed

    def _fit_validated(
        self, features: AppFeatures, labels: Labels, folds: list[np.ndarray]
    ) -> Predictions:
        held_out = labels[np.concatenate(folds)]
        prediction = {}
        for target, size in labels.sizes.items():
            rows, codes = held_out.known(target)
            counts = self.priors_[target] * (len(labels.known(target)[0]) + size)
            others = np.tile(counts, (len(held_out), 1))
            others[rows, codes] -= 1
            prediction[target] = others / others.sum(axis=1, keepdims=True)
        return {MODEL: prediction}

    def _predict(self, features: AppFeatures) -> Predictions:
        rows = (len(features), 1)
        return {MODEL: {target: np.tile(prior, rows) for target, prior in self.priors_.items()}}


class AllClasses(BaseEstimator):
    """Fit `estimator` on the labelled rows, and answer for all `size` classes, seen or not."""

    def __init__(self, estimator: Any, size: int) -> None:
        self.estimator = estimator
        self.size = size

    def fit(self, X: Any, codes: np.ndarray) -> Self:
        rows = np.flatnonzero(codes >= 0)
        self.seen_, seen_codes = np.unique(codes[rows], return_inverse=True)
        self.rows_ = len(rows)
        can_learn = len(self.seen_) > 1 and X.shape[1] > 0
        self.estimator_ = clone(self.estimator).fit(X[rows], seen_codes) if can_learn else None
        self.shares_ = np.bincount(seen_codes) / max(len(rows), 1)
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        if self.estimator_ is None:
            chances = np.tile(self.shares_, (X.shape[0], 1))
        elif hasattr(self.estimator_, "predict_proba"):
            chances = self.estimator_.predict_proba(X)
        else:
            margins = self.estimator_.decision_function(X)
            chances = softmax(margins if margins.ndim == 2 else np.c_[-margins, margins])
        return widen(chances, self.seen_, self.size, self.rows_)


def list_problems(labels: Labels) -> list[np.ndarray]:
    """One binary problem for a target of two classes, and one per class for any other."""
    return [
        np.where(labels.codes[target] < 0, -1, labels.codes[target] == code)
        for target, size in labels.sizes.items()
        for code in range(size == 2, size)
    ]


def list_goals(labels: Labels) -> Labels:
    """The joint class alone; or the targets, where there is none or few people have them all."""
    name, everything = labels.joint_name, labels.with_joint()
    if name and len(everything.known(name)[0]) >= MIN_JOINT_SHARE * labels.is_labelled.sum():
        return everything.only(name)
    return labels


class PlainClassifier(TargetsClassifier):
    """`estimator` on one part of the features, or by default on all the paper's features.

    The parts in `ablated` are left out. With `target`, only that target is modelled.
    """

    def __init__(
        self,
        estimator: Any,
        part: str | None = None,
        ablated: tuple[str, ...] = (),
        target: str | None = None,
    ) -> None:
        self.estimator = estimator
        self.part = part
        self.ablated = ablated
        self.target = target

    def _fit(self, features: AppFeatures, labels: Labels) -> None:
        if self.target:
            labels = labels.only(self.target)
        if self.part is None:
            self.preferences_ = Preferences().fit(
                features.without(*self.ablated), list_problems(labels)
            )
        matrix, goals = self._select(features), list_goals(labels)
        self.models_ = {
            goal: AllClasses(self.estimator, size).fit(matrix, goals.codes[goal])
            for goal, size in goals.sizes.items()
        }

    def _predict(self, features: AppFeatures) -> Predictions:
        matrix = self._select(features)
        return {MODEL: {goal: model.predict_proba(matrix) for goal, model in self.models_.items()}}

    def _select(self, features: AppFeatures) -> Any:
        if self.part is None:
            return self.preferences_.transform(features.without(*self.ablated))
        matrix = getattr(features, self.part)
        return np.nan_to_num(matrix) if isinstance(matrix, np.ndarray) else matrix
