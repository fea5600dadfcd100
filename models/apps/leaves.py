"""The paper's binary classifier: boosted trees, then a factorization machine on their leaves."""

from typing import Any, Self

import lightgbm
import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.utils.validation import check_is_fitted, has_fit_parameter, validate_data

from wayfolk.models.apps.factorization import FactorizationMachine
from wayfolk.models.boosting import boosting_settings
from wayfolk.models.folds import assign_folds

PAPER_TREES = {
    "num_leaves": 32,
    "max_depth": 8,
    "learning_rate": 0.05,
    "min_data_in_leaf": 200,
    "feature_fraction": 0.4,
    "max_bin": 63,
    "bin_construct_sample_cnt": 10_000,
}


class PaperTrees(ClassifierMixin, BaseEstimator):
    """LightGBM with the paper's settings, which `settings` overrides."""

    def __init__(
        self, rounds: int = 100, settings: dict[str, Any] | None = None, seed: int = 0
    ) -> None:
        self.rounds = rounds
        self.settings = settings
        self.seed = seed

    def fit(self, X: Any, y: Any) -> Self:
        X, y = validate_data(self, X, y, ensure_all_finite="allow-nan")
        self.classes_, codes = np.unique(y, return_inverse=True)
        count = len(self.classes_)
        goal = (
            {"objective": "multiclass", "num_class": count}
            if count > 2
            else {"objective": "binary"}
        )
        settings = boosting_settings(self.seed, **{**PAPER_TREES, **goal, **(self.settings or {})})
        self.booster_ = lightgbm.train(settings, lightgbm.Dataset(X, codes), self.rounds)
        return self

    def apply(self, X: Any) -> np.ndarray:
        """The leaf that each row reaches in each tree."""
        return np.asarray(self.booster_.predict(X, pred_leaf=True, num_threads=1))

    def predict_proba(self, X: Any) -> np.ndarray:
        chances = np.asarray(self.booster_.predict(X, num_threads=1))
        return chances if chances.ndim == 2 else np.column_stack([1 - chances, chances])

    def predict(self, X: Any) -> np.ndarray:
        return self.classes_[self.predict_proba(X).argmax(axis=1)]


class LeafClassifier(ClassifierMixin, BaseEstimator):
    """`trees` map a row to one leaf each, and `machine` classifies the one-hot leaves.

    The defaults are `PaperTrees` and `FactorizationMachine`. Leaves fit the rows that grew them too
    well, so a machine that takes `validation` is stopped on a tenth that the trees never saw.
    """

    def __init__(self, trees: Any = None, machine: Any = None, seed: int = 0) -> None:
        self.trees = trees
        self.machine = machine
        self.seed = seed

    def fit(self, X: Any, y: Any) -> Self:
        X, y = validate_data(self, X, y, ensure_all_finite="allow-nan")
        self.classes_, sizes = np.unique(y, return_counts=True)
        trees = PaperTrees(seed=self.seed) if self.trees is None else clone(self.trees)
        default = FactorizationMachine(seed=self.seed)
        machine = default if self.machine is None else clone(self.machine)
        is_stopped = has_fit_parameter(machine, "validation") and sizes.min() > 1
        held = (assign_folds(y, 10, self.seed) == 0) & is_stopped
        self.trees_ = trees.fit(X[~held], y[~held])
        leaves = self._find_leaves(X)
        self.leaves_per_tree_ = int(leaves.max()) + 1
        rows = self._one_hot(leaves)
        stop = {"validation": (rows[held], y[held])} if is_stopped else {}
        self.machine_ = machine.fit(rows[~held], y[~held], **stop)
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        X = validate_data(self, X, ensure_all_finite="allow-nan", reset=False)
        return self.machine_.predict_proba(self._one_hot(self._find_leaves(X)))

    def predict(self, X: Any) -> np.ndarray:
        best = self.predict_proba(X).argmax(axis=1)
        return self.classes_[best]

    def _find_leaves(self, X: np.ndarray) -> np.ndarray:
        return self.trees_.apply(X).reshape(len(X), -1).astype(np.int32)

    def _one_hot(self, leaves: np.ndarray) -> sparse.csr_array:
        rows, trees = leaves.shape
        columns = leaves + self.leaves_per_tree_ * np.arange(trees, dtype=np.int32)
        starts = np.arange(rows + 1, dtype=np.int32) * trees
        entries = np.ones(leaves.size, dtype=np.float32), columns.ravel(), starts
        return sparse.csr_array(entries, shape=(rows, trees * self.leaves_per_tree_))
