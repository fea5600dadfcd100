"""Folds that keep groups whole and classes in proportion, and out-of-fold predictions."""

from collections.abc import Callable, Sequence
from typing import TypeVar

import numpy as np

from wayfolk.models.parallel import over_folds

Model = TypeVar("Model")
Split = tuple[np.ndarray, np.ndarray]  # the training rows and the held-out rows


def assign_folds(
    classes: np.ndarray, count: int, seed: int = 0, groups: np.ndarray | None = None
) -> np.ndarray:
    """Give each row a fold from 0 to `count` - 1.

    Rows of one group share a fold. Groups are shuffled within their class (their highest, where
    it varies) and dealt in turn, so a class of any size is spread as evenly as it can be.
    """
    _, group = np.unique(np.arange(len(classes)) if groups is None else groups, return_inverse=True)
    group_class = np.zeros(group.max(initial=-1) + 1, dtype=np.int64)
    np.maximum.at(group_class, group, np.unique(classes, return_inverse=True)[1])
    shuffled = np.random.default_rng(seed).permutation(len(group_class))
    group_fold = np.empty_like(group_class)
    group_fold[np.lexsort((shuffled, group_class))] = np.arange(len(group_class)) % count
    return group_fold[group]


def fold_rows(folds: np.ndarray) -> list[Split]:
    """List each fold's (training rows, held-out rows), as scikit-learn's `cv` takes them."""
    return [(np.flatnonzero(folds != k), np.flatnonzero(folds == k)) for k in np.unique(folds)]


def take_rows(matrix: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """`matrix[rows]`, kept in column order, which is how the learners read it."""
    return np.take(matrix.T, rows, axis=1).T


def in_row_order(predictions: Sequence[np.ndarray], splits: list[Split]) -> np.ndarray:
    """Put together each split's predictions for its held-out rows."""
    return np.concatenate(predictions)[np.concatenate([rows for _, rows in splits]).argsort()]


def cross_fit(
    fit_and_predict: Callable[[np.ndarray, np.ndarray], tuple[Model, np.ndarray]],
    splits: list[Split],
) -> tuple[list[Model], np.ndarray]:
    """Call `fit_and_predict` on each split. Return the models, and the out-of-fold predictions."""
    models, predictions = zip(*over_folds(fit_and_predict, splits), strict=True)
    return list(models), in_row_order(predictions, splits)
