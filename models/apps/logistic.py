"""TF-IDF of all apps with logistic regression: the baseline that is hard to beat."""

import numpy as np
from scipy import sparse
from sklearn.linear_model import LogisticRegression

from wayfolk.models.apps.classifier import MODEL, Candidate, Predictions
from wayfolk.models.apps.features import AppFeatures
from wayfolk.models.apps.labels import Labels
from wayfolk.models.apps.plain import AllClasses
from wayfolk.models.losses import log_losses

STRENGTHS = (0.03, 0.1, 0.3, 1.0, 3.0, 10.0, 30.0, 100.0)
FIRST_TRIED = 3


class TfidfLogistic(Candidate):
    """For each target, `C` walks from 1 along `STRENGTHS` while the validation loss falls."""

    def __init__(self, seed: int = 0) -> None:
        self.seed = seed

    def _fit_validated(
        self, features: AppFeatures, labels: Labels, folds: list[np.ndarray]
    ) -> Predictions:
        self.models_, prediction = {}, {}
        for target, size in labels.sizes.items():
            strength, prediction[target] = tune(features.documents, labels.only(target), folds)
            self.models_[target] = build(strength, size).fit(
                features.documents, labels.codes[target]
            )
        return {MODEL: prediction}

    def _predict(self, features: AppFeatures) -> Predictions:
        models = self.models_.items()
        return {MODEL: {name: model.predict_proba(features.documents) for name, model in models}}


def build(strength: float, size: int) -> AllClasses:
    return AllClasses(LogisticRegression(C=strength, solver="newton-cg"), size)


def tune(
    documents: sparse.csr_array, labels: Labels, folds: list[np.ndarray]
) -> tuple[float, np.ndarray]:
    """The best strength for the one target of `labels`, and its held-out probabilities."""
    ((target, size),) = labels.sizes.items()
    rows, codes = labels[np.concatenate(folds)].known(target)

    def validate(position: int) -> tuple[float, int, np.ndarray]:
        model = build(STRENGTHS[position], size)
        chances = np.vstack(
            [
                model.fit(documents, labels.without(fold).codes[target]).predict_proba(
                    documents[fold]
                )
                for fold in folds
            ]
        )
        return log_losses(codes, chances[rows]).sum(), position, chances

    best = validate(FIRST_TRIED)
    for step in (-1, 1):
        while 0 <= best[1] + step < len(STRENGTHS):
            tried = validate(best[1] + step)
            if tried[0] >= best[0]:
                break
            best = tried
        if best[1] != FIRST_TRIED:
            break
    return STRENGTHS[best[1]], best[2]
