"""What every tie classifier offers."""

from collections.abc import Callable
from typing import Self, TypeVar

import numpy as np
from sklearn.base import BaseEstimator, clone

from wayfolk.models.parallel import in_threads, over_folds
from wayfolk.models.ties.network import UNKNOWN, TieNetwork

BLOCK_TIES = 50_000
Model = TypeVar("Model")


class TieClassifier(BaseEstimator):
    """Labels are 1 for family, 0 for other and -1 for unknown, one for every tie."""

    features: list[str]

    def fit(self, network: TieNetwork, labels: np.ndarray, folds: np.ndarray | None = None) -> Self:
        """Learn from the labelled ties. `folds` gives each person's fold."""
        raise NotImplementedError

    def infer(self, network: TieNetwork, known: np.ndarray | None = None) -> np.ndarray:
        """Each tie's probability of being family, with the `known` labels held fixed."""
        raise NotImplementedError

    def predict_proba(self, network: TieNetwork, known: np.ndarray | None = None) -> np.ndarray:
        probability = self.infer(network, known)
        return np.column_stack([1 - probability, probability])

    def predict(self, network: TieNetwork, known: np.ndarray | None = None) -> np.ndarray:
        return (self.infer(network, known) >= 0.5).astype(np.int8)

    def fit_held_out(
        self, network: TieNetwork, labels: np.ndarray, folds: np.ndarray
    ) -> np.ndarray:
        """Fit, and return probabilities that are out-of-fold for the labelled ties."""

        def fit_and_infer(seen: np.ndarray, wanted: np.ndarray) -> tuple[TieClassifier, np.ndarray]:
            model = clone(self).fit(network, seen)
            return model, model.infer(network)[wanted]

        model, probability = cross_fit(fit_and_infer, labels, folds[network.ends])
        self.__dict__.update(model.__dict__)
        return probability


def hide_fold(labels: np.ndarray, end_folds: np.ndarray, fold: int) -> np.ndarray:
    """Forget the label of every tie that touches a person of the fold."""
    return np.where((end_folds == fold).any(axis=1), UNKNOWN, labels)


def cross_fit(
    fit_and_infer: Callable[[np.ndarray, np.ndarray], tuple[Model, np.ndarray]],
    labels: np.ndarray,
    end_folds: np.ndarray,
) -> tuple[Model, np.ndarray]:
    """Call `fit_and_infer(labels seen, ties wanted)` with all labels, and without each fold.

    Return the first call's model, and every tie's probability. A labelled tie is answered
    without the fold of its first end.
    """
    tie_folds = np.where(labels == UNKNOWN, UNKNOWN, end_folds[:, 0])
    folds = np.union1d(tie_folds, [UNKNOWN])

    answers = over_folds(
        fit_and_infer,
        [(hide_fold(labels, end_folds, fold), np.flatnonzero(tie_folds == fold)) for fold in folds],
    )
    probability = np.empty(len(labels))
    probability[np.argsort(tie_folds, kind="stable")] = np.concatenate([p for _, p in answers])
    return answers[0][0], probability


def in_blocks(work: Callable[[slice], np.ndarray], ties: int) -> np.ndarray:
    """Answer for a block of ties at a time, so that no copy of all the features is made."""
    blocks = [slice(first, first + BLOCK_TIES) for first in range(0, ties, BLOCK_TIES)]
    return np.concatenate(in_threads(work, blocks)) if blocks else np.empty(0)
