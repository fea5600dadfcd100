"""The demographics paper's model: a binary classifier for each class, under a multiclass one."""

from dataclasses import dataclass
from typing import Any, Self

import lightgbm
import numpy as np
from scipy import sparse
from scipy.special import expit, softmax
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.utils import Tags
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, has_fit_parameter, validate_data

from wayfolk.models.apps.baselines import AllClasses, fit_targets, list_problems, predict_targets
from wayfolk.models.apps.classifier import Predictions, TargetsClassifier
from wayfolk.models.apps.features import AppFeatures, Preferences
from wayfolk.models.apps.labels import Labels
from wayfolk.models.boosting import boosting_settings
from wayfolk.models.folds import assign_folds, cross_fit
from wayfolk.models.losses import logit_losses
from wayfolk.models.trees import predict_raw

PAPER_TREES = {
    "num_leaves": 32,
    "max_depth": 8,
    "learning_rate": 0.05,
    "min_data_in_leaf": 200,
    "feature_fraction": 0.4,
    "max_bin": 63,
    "bin_construct_sample_cnt": 10_000,
}
DIVERGED = 1e6  # a factor this large means that the learning rate is too high for the inputs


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


class ProbabilityClassifier(ClassifierMixin, BaseEstimator):
    def predict(self, X: Any) -> np.ndarray:
        best = self.predict_proba(X).argmax(axis=1)
        return self.classes_[best]


@dataclass(eq=False, repr=False)
class PaperTrees(ProbabilityClassifier):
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
        logits = predict_raw(self.booster_, X)
        return softmax(logits, axis=1) if logits.shape[1] > 1 else expit(np.c_[-logits, logits])


@dataclass(eq=False, repr=False)
class LeafClassifier(ProbabilityClassifier):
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

    def _find_leaves(self, X: np.ndarray) -> np.ndarray:
        return self.trees_.apply(X).reshape(len(X), -1).astype(np.int32)

    def _one_hot(self, leaves: np.ndarray) -> sparse.csr_array:
        rows, trees = leaves.shape
        columns = leaves + self.leaves_per_tree_ * np.arange(trees, dtype=np.int32)
        starts = np.arange(rows + 1, dtype=np.int32) * trees
        entries = np.ones(leaves.size, dtype=np.float32), columns.ravel(), starts
        return sparse.csr_array(entries, shape=(rows, trees * self.leaves_per_tree_))


@dataclass(eq=False, repr=False)
class FactorizationMachine(ProbabilityClassifier):
    """logit = b + Σ wᵢxᵢ + Σᵢ<ⱼ ⟨vᵢ, vⱼ⟩xᵢxⱼ, fitted by SGD on cross-entropy.

    Rows stay sparse. Given `validation`, training stops after `patience` epochs that do not lower
    its loss, and keeps the best epoch. It stops too if it diverges.

    >>> X = np.tile([[1, 1], [1, -1], [-1, 1], [-1, -1]], (10, 1))
    >>> FactorizationMachine(learning_rate=0.1).fit(X, X.prod(axis=1)).predict(X[:4])
    array([ 1, -1, -1,  1])
    """

    rank: int = 8
    learning_rate: float = 0.001
    epochs: int = 246
    penalty: float = 0.0
    patience: int = 5
    seed: int = 0

    def fit(self, X: Any, y: Any, validation: tuple[Any, np.ndarray] | None = None) -> Self:
        X, y = validate_data(self, X, y, accept_sparse="csr", dtype=np.float32)
        check_classification_targets(y)
        self.classes_, positive = np.unique(y, return_inverse=True)
        if len(self.classes_) != 2:
            found = f"y holds {len(self.classes_)} class(es)"
            raise ValueError(f"Only binary classification is supported, and {found}.")
        rng = np.random.default_rng(self.seed)
        self.bias_ = np.log([positive.sum() / (1 - positive).sum()], dtype=np.float32)
        self.weights_ = np.zeros(X.shape[1], dtype=np.float32)
        self.factors_ = rng.normal(0, 0.01, (X.shape[1], self.rank)).astype(np.float32)
        order = rng.permutation(len(y))
        self._train(sparse.csr_array(X)[order], positive[order].astype(np.float32), validation)
        return self

    def decision_function(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        X = validate_data(self, X, accept_sparse="csr", dtype=np.float32, reset=False)
        return self._score(sparse.csr_array(X))

    def predict_proba(self, X: Any) -> np.ndarray:
        logits = self.decision_function(X)
        return expit(np.column_stack([-logits, logits]))

    def _score(self, rows: sparse.csr_array) -> np.ndarray:
        # Σᵢ<ⱼ ⟨vᵢ, vⱼ⟩xᵢxⱼ = (|Σ vᵢxᵢ|² − Σ |vᵢ|²xᵢ²) / 2
        sums = np.square(rows @ self.factors_).sum(axis=1, dtype=np.float64)
        squares = rows.power(2) @ np.square(self.factors_).sum(axis=1)
        return self.bias_ + rows @ self.weights_ + (sums - squares) / 2

    def _train(
        self, rows: sparse.csr_array, positive: np.ndarray, validation: tuple[Any, Any] | None
    ) -> None:
        from wayfolk.models.apps.descent import run_epoch

        state = self.bias_, self.weights_, self.factors_
        lowest, best, self.epochs_ = np.inf, tuple(map(np.copy, state)), 0
        for epoch in range(1, self.epochs + 1):
            run_epoch(rows, positive, *state, self.learning_rate, self.penalty)
            if not np.abs(self.factors_).max() < DIVERGED:
                break
            loss = -epoch if validation is None else self._loss(*validation)
            if loss < lowest:
                lowest, best, self.epochs_ = loss, tuple(map(np.copy, state)), epoch
            elif epoch - self.epochs_ >= self.patience:
                break
        self.bias_, self.weights_, self.factors_ = best

    def _loss(self, X: Any, y: np.ndarray) -> float:
        return logit_losses(y == self.classes_[1], self._score(sparse.csr_array(X))).mean()

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.classifier_tags.multi_class = False
        return tags
