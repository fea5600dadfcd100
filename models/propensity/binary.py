"""What the propensity estimators share: two classes, mixed frames and out-of-fold scores."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_consistent_length, check_is_fitted, column_or_1d
from threadpoolctl import threadpool_limits

from wayfolk.cores import available_cores
from wayfolk.models.encoding import FrameEncoder, as_frame
from wayfolk.models.folds import assign_folds
from wayfolk.models.parallel import in_threads

# Rows scored at a time: few enough that what is derived from them stays in the cache.
BATCH_ROWS = 8192


def take_rows(matrix: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """`matrix[rows]`, kept in column order, which is how the learners read it."""
    return np.take(matrix.T, rows, axis=1).T


class PropensityClassifier(ClassifierMixin, BaseEstimator):
    """A two-class estimator over frames. Subclasses work on `FrameEncoder`'s matrix."""

    folds: int
    seed: int

    def fit(self, X: Any, y: Any, groups: np.ndarray | None = None) -> Self:
        """Learn from a frame or an array. Rows that share a value of `groups` share a fold."""
        self.fit_out_of_fold(X, y, groups)
        return self

    def fit_out_of_fold(
        self, X: Any, y: Any, groups: np.ndarray | None = None
    ) -> dict[str, np.ndarray]:
        """Fit, and return out-of-fold chances: the model's under "score", its learners' by name."""
        frame = as_frame(self, X, reset=True)
        labels = self._encode_labels(y)
        check_consistent_length(frame, labels)
        self.encoder_ = FrameEncoder().fit(frame)
        folds = assign_folds(labels, self.folds, self.seed, groups)
        with threadpool_limits(1):
            return self._fit_matrix(self.encoder_.transform(frame), labels, folds, groups)

    def predict_proba(self, X: Any) -> np.ndarray:
        chances = self._in_batches(self._predict_matrix, X).astype(np.float64)
        return np.column_stack([1 - chances, chances])

    def predict(self, X: Any) -> np.ndarray:
        is_positive = self.predict_proba(X)[:, 1] > 0.5
        return self.classes_[is_positive.astype(np.int64)]

    def explain(self, X: Any) -> np.ndarray:
        """How far each column moved each row's log odds from the average row's."""
        return self._in_batches(self._explain_matrix, X)

    def _encode(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        return self.encoder_.transform(as_frame(self, X, reset=False))

    def _in_batches(self, work: Any, X: Any) -> np.ndarray:
        matrix = self._encode(X)
        size = min(BATCH_ROWS, max(1024, -(-len(matrix) // available_cores())))
        batches = (matrix[start : start + size] for start in range(0, len(matrix) or 1, size))
        with threadpool_limits(1):
            return np.concatenate(in_threads(work, batches))

    def _encode_labels(self, y: Any) -> np.ndarray:
        y = column_or_1d(y, warn=True)
        check_classification_targets(y)
        self.classes_, labels = np.unique(y, return_inverse=True)
        if len(self.classes_) > 2:
            raise ValueError("Only binary classification is supported.")
        if len(self.classes_) < 2:
            raise ValueError("The labels hold one class only; two are needed.")
        return labels

    def _fit_matrix(
        self, matrix: np.ndarray, labels: np.ndarray, folds: np.ndarray, groups: Any
    ) -> dict[str, np.ndarray]:
        raise NotImplementedError

    def _predict_matrix(self, matrix: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def _explain_matrix(self, matrix: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        tags.input_tags.allow_nan = True
        return tags
