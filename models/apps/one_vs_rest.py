"""The demographics paper's model: a binary classifier for each class, under a multiclass one."""

from dataclasses import dataclass
from typing import Any, Self

import lightgbm
import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.utils.validation import check_is_fitted, has_fit_parameter, validate_data

from wayfolk.models.apps.baselines import AllClasses, fit_targets, list_problems, predict_targets
from wayfolk.models.apps.classifier import Predictions, TargetsClassifier
from wayfolk.models.apps.factorization import FactorizationMachine
from wayfolk.models.apps.features import AppFeatures, Preferences
from wayfolk.models.apps.labels import Labels
from wayfolk.models.boosting import boosting_settings
from wayfolk.models.folds import assign_folds, cross_fit

PAPER_TREES = {
    "num_leaves": 32,
    "max_depth": 8,
    "learning_rate": 0.05,
    "min_data_in_leaf": 200,
    "feature_fraction": 0.4,
    "max_bin": 63,
    "bin_construct_sample_cnt": 10_000,
}


@dataclass(eq=False, repr=False)
class OneVsRestStack(TargetsClassifier):
    """Turn any targets into binary problems, and stack their answers under a joint model.

    Each fold of each problem has its own telling apps and its own copy of `binary` (by default
    `LeafClassifier`). Their out-of-fold probabilities and all the features feed `multiclass` (by
    default `PaperTrees`). For new people, the folds' probabilities are averaged.

    >>> from sklearn.naive_bayes import GaussianNB
    >>> X, y = np.arange(90.0)[:, None], np.arange(90) // 30
    >>> OneVsRestStack(GaussianNB(), GaussianNB()).fit(X, y).predict([[10], [45], [80]])
    array([0, 1, 2])
    """

    wants_joint = True

    binary: Any = None
    multiclass: Any = None
    folds: int = 5
    seed: int = 0

    def _fit(self, features: AppFeatures, labels: Labels) -> None:
        features, labels = features[labels.is_labelled], labels[labels.is_labelled]
        binary = LeafClassifier(seed=self.seed) if self.binary is None else self.binary
        problems = list_problems(labels)

        def fit_fold(rest: np.ndarray, held_out: np.ndarray) -> tuple[BinaryProblems, np.ndarray]:
            fold = BinaryProblems(binary).fit(features[rest], [codes[rest] for codes in problems])
            return fold, fold.transform(features[held_out]).astype(np.float32)

        everyone, folds = np.arange(len(labels)), labels.split(self.folds, self.seed)
        splits = [(np.setdiff1d(everyone, fold), fold) for fold in folds]
        self.binaries_, out_of_fold = cross_fit(fit_fold, splits)
        multiclass = PaperTrees(seed=self.seed) if self.multiclass is None else self.multiclass
        self.preferences_ = Preferences().fit(features, problems)
        matrix = np.hstack([self.preferences_.transform(features), out_of_fold])
        self.models_ = fit_targets(multiclass, matrix, labels)

    def _predict(self, features: AppFeatures) -> Predictions:
        binary = np.mean([fold.transform(features) for fold in self.binaries_], axis=0)
        matrix = np.hstack([self.preferences_.transform(features), binary], dtype=np.float32)
        return predict_targets(self.models_, matrix)


@dataclass(eq=False, repr=False)
class BinaryProblems(BaseEstimator):
    """One fold's classifiers, each on the features and the apps that tell most for its problem."""

    binary: Any

    def fit(self, features: AppFeatures, problems: list[np.ndarray]) -> "BinaryProblems":
        self.preferences_ = [Preferences().fit(features, [codes]) for codes in problems]
        self.models_ = [
            AllClasses(self.binary, 2).fit(preferences.transform(features), codes)
            for preferences, codes in zip(self.preferences_, problems, strict=True)
        ]
        return self

    def transform(self, features: AppFeatures) -> np.ndarray:
        pairs = zip(self.preferences_, self.models_, strict=True)
        return np.column_stack(
            [model.predict_proba(apps.transform(features))[:, 1] for apps, model in pairs]
        )


@dataclass(eq=False, repr=False)
class PaperTrees(ClassifierMixin, BaseEstimator):
    """LightGBM with the paper's settings, which `settings` overrides."""

    rounds: int = 100
    settings: dict[str, Any] | None = None
    seed: int = 0

    def fit(self, X: Any, y: Any) -> Self:
        X, y = validate_data(self, X, y, ensure_all_finite="allow-nan")
        self.classes_, codes = np.unique(y, return_inverse=True)
        multiclass = {"objective": "multiclass", "num_class": len(self.classes_)}
        goal = multiclass if len(self.classes_) > 2 else {"objective": "binary"}
        settings = boosting_settings(self.seed, **{**PAPER_TREES, **goal, **(self.settings or {})})
        self.booster_ = lightgbm.train(settings, lightgbm.Dataset(X, codes), self.rounds)
        return self

    def apply(self, X: Any) -> np.ndarray:
        """The leaf that each row reaches in each tree."""
        return np.asarray(self.booster_.predict(X, pred_leaf=True, num_threads=1))

    def predict_proba(self, X: Any) -> np.ndarray:
        predicted = np.asarray(self.booster_.predict(X, num_threads=1))
        return predicted if predicted.ndim == 2 else np.column_stack([1 - predicted, predicted])

    def predict(self, X: Any) -> np.ndarray:
        return self.classes_[self.predict_proba(X).argmax(axis=1)]


@dataclass(eq=False, repr=False)
class LeafClassifier(ClassifierMixin, BaseEstimator):
    """`trees` map a row to one leaf each, and `machine` classifies the one-hot leaves.

    The defaults are `PaperTrees` and `FactorizationMachine`. Leaves fit the rows that grew them too
    well, so a machine that takes `validation` is stopped on a tenth that the trees never saw.
    """

    trees: Any = None
    machine: Any = None
    seed: int = 0

    def fit(self, X: Any, y: Any) -> Self:
        X, y = validate_data(self, X, y, ensure_all_finite="allow-nan")
        self.classes_, sizes = np.unique(y, return_counts=True)
        trees = PaperTrees(seed=self.seed) if self.trees is None else clone(self.trees)
        default = FactorizationMachine(seed=self.seed)
        machine = default if self.machine is None else clone(self.machine)
        is_stopped = has_fit_parameter(machine, "validation") and sizes.min() > 1
        held = assign_folds(y, 10, self.seed) == 0 if is_stopped else np.zeros(len(y), bool)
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
