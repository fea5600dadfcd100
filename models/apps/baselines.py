"""The prior, any scikit-learn classifier on the features, and TF-IDF with logistic regression."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, clone
from sklearn.linear_model import LogisticRegression
from sklearn.utils.extmath import softmax

from wayfolk.models.apps.classifier import MODEL, Candidate, Predictions, TargetsClassifier
from wayfolk.models.apps.features import AppFeatures, Preferences
from wayfolk.models.apps.labels import Labels, widen
from wayfolk.models.losses import log_losses

MIN_JOINT_SHARE = 0.5
LOWER_C, HIGHER_C = (0.3, 0.1, 0.03), (3.0, 10.0, 30.0, 100.0)


class Prior(Candidate):
    """The classes' shares, for everyone."""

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


@dataclass(eq=False, repr=False)
class AllClasses(BaseEstimator):
    """Fit `estimator` on the labelled rows, and answer for all `size` classes, seen or not."""

    estimator: Any
    size: int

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
            probabilities = np.tile(self.shares_, (X.shape[0], 1))
        elif hasattr(self.estimator_, "predict_proba"):
            probabilities = self.estimator_.predict_proba(X)
        else:
            margins = self.estimator_.decision_function(X)
            probabilities = softmax(margins if margins.ndim == 2 else np.c_[-margins, margins])
        return widen(probabilities, self.seen_, self.size, self.rows_)


def list_problems(labels: Labels) -> list[np.ndarray]:
    """One binary problem for a target of two classes, and one per class for any other."""
    return [
        np.where(labels.codes[target] < 0, -1, labels.codes[target] == code)
        for target, size in labels.sizes.items()
        for code in ([1] if size == 2 else range(size))
    ]


def fit_targets(estimator: Any, matrix: Any, labels: Labels) -> dict[str, AllClasses]:
    """A model of the joint class; or of each target, where there is none or few have them all."""
    name, everything = labels.joint_name, labels.with_joint()
    if name and len(everything.known(name)[0]) >= MIN_JOINT_SHARE * labels.is_labelled.sum():
        labels = everything.only(name)
    return {
        target: AllClasses(estimator, size).fit(matrix, labels.codes[target])
        for target, size in labels.sizes.items()
    }


def predict_targets(models: dict[str, AllClasses], matrix: Any) -> Predictions:
    return {MODEL: {target: model.predict_proba(matrix) for target, model in models.items()}}


@dataclass(eq=False, repr=False)
class PlainClassifier(TargetsClassifier):
    """`estimator` on one part of the features, or by default on all the paper's features.

    The parts in `ablated` are left out. With `target`, only that target is modelled.
    """

    estimator: Any
    part: str | None = None
    ablated: tuple[str, ...] = ()
    target: str | None = None

    def _fit(self, features: AppFeatures, labels: Labels) -> None:
        if self.target:
            labels = labels.only(self.target)
        if self.part is None:
            shown = features.without(*self.ablated)
            self.preferences_ = Preferences().fit(shown, list_problems(labels))
        self.models_ = fit_targets(self.estimator, self._select(features), labels)

    def _predict(self, features: AppFeatures) -> Predictions:
        return predict_targets(self.models_, self._select(features))

    def _select(self, features: AppFeatures) -> Any:
        if self.part is None:
            return self.preferences_.transform(features.without(*self.ablated))
        matrix = getattr(features, self.part)
        return np.nan_to_num(matrix) if isinstance(matrix, np.ndarray) else matrix


class TfidfLogistic(Candidate):
    """For each target, `C` walks down from 1, or else up, while the validation loss falls."""

    def _fit_validated(
        self, features: AppFeatures, labels: Labels, folds: list[np.ndarray]
    ) -> Predictions:
        self.models_, prediction = {}, {}
        for target, codes in labels.codes.items():
            model, prediction[target] = _tune(features.documents, labels.only(target), folds)
            self.models_[target] = model.fit(features.documents, codes)
        return {MODEL: prediction}

    def _predict(self, features: AppFeatures) -> Predictions:
        return predict_targets(self.models_, features.documents)


def _tune(
    documents: sparse.csr_array, labels: Labels, folds: list[np.ndarray]
) -> tuple[AllClasses, np.ndarray]:
    """The best model for the one target of `labels`, and its held-out probabilities."""
    ((target, size),) = labels.sizes.items()
    rows, codes = labels[np.concatenate(folds)].known(target)

    def validate(strength: float) -> tuple[float, AllClasses, np.ndarray]:
        model = AllClasses(LogisticRegression(C=strength, solver="newton-cg"), size)
        parts = [
            model.fit(documents, labels.without(fold).codes[target]).predict_proba(documents[fold])
            for fold in folds
        ]
        probabilities = np.vstack(parts)
        return log_losses(codes, probabilities[rows]).sum(), model, probabilities

    best = first = validate(1.0)
    for strengths in (LOWER_C, HIGHER_C):
        for tried in map(validate, strengths):
            if tried[0] >= best[0]:
                break
            best = tried
        if best is not first:
            break
    return best[1:]
