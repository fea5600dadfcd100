"""Folds that keep groups whole and classes in proportion."""

import numpy as np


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


def fold_rows(folds: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
    """List each fold's (training rows, held-out rows), as scikit-learn's `cv` takes them."""
    return [(np.flatnonzero(folds != k), np.flatnonzero(folds == k)) for k in np.unique(folds)]
