"""A second-order factorization machine for two classes (Rendle 2010)."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import sparse
from scipy.special import expit
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from wayfolk.models.losses import logit_losses

DIVERGED = 1e6  # a factor this large means that the learning rate is too high for the inputs


@dataclass(eq=False, repr=False)
class FactorizationMachine(ClassifierMixin, BaseEstimator):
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

    def predict(self, X: Any) -> np.ndarray:
        is_positive = self.decision_function(X) > 0
        return self.classes_[is_positive.astype(np.int64)]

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
