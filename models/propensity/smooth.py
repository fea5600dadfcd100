"""The learners that are not trees: logistic regression and a small network."""

from typing import Self

import numpy as np
from scipy.special import expit
from sklearn.base import BaseEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier

from wayfolk.models.encoding import Standardizer


class Logistic(BaseEstimator):
    """Logistic regression on columns that are already standardised."""

    def __init__(self, C: float = 1.0, tol: float = 1e-4) -> None:
        self.C = C
        self.tol = tol

    def fit(self, matrix: np.ndarray, labels: np.ndarray) -> Self:
        if labels.min() == labels.max():
            self.weights_, self.start_ = np.zeros(matrix.shape[1]), 20.0 * labels[0] - 10
            return self
        fitted = LogisticRegression(C=self.C, tol=self.tol, max_iter=2000).fit(
            matrix.astype(np.float64), labels
        )
        self.weights_, self.start_ = fitted.coef_[0], float(fitted.intercept_[0])
        return self

    def logits(self, matrix: np.ndarray) -> np.ndarray:
        return matrix @ self.weights_ + self.start_

    def chances(self, matrix: np.ndarray) -> np.ndarray:
        return expit(self.logits(matrix))

    def explain(self, matrix: np.ndarray) -> np.ndarray:
        return matrix * self.weights_.astype(np.float32)


class Network(BaseEstimator):
    """One hidden layer, trained for about `steps` batches and averaged over their second half."""

    def __init__(self, units: int = 64, steps: int = 1500, seed: int = 0) -> None:
        self.units = units
        self.steps = steps
        self.seed = seed

    def fit(self, matrix: np.ndarray, labels: np.ndarray) -> Self:
        matrix = np.ascontiguousarray(matrix)
        batch = min(len(matrix), int(np.clip(len(matrix) // 40, 32, 256)))
        epochs = int(np.clip(self.steps * batch // len(matrix), 4, 40))
        network = MLPClassifier(
            (self.units,),
            alpha=batch * 3e-4,
            batch_size=batch,
            learning_rate_init=0.006,
            random_state=np.random.RandomState(self.seed),
        )
        states = []
        for _ in range(epochs):
            network.partial_fit(matrix, labels, classes=[0, 1])
            states.append([layer.copy() for layer in network.coefs_ + network.intercepts_])
        self.layers_ = [
            np.mean(layer, axis=0) for layer in zip(*states[epochs // 2 :], strict=True)
        ]
        return self

    def logits(self, matrix: np.ndarray) -> np.ndarray:
        return (self._activate(matrix) @ self.layers_[1] + self.layers_[3])[:, 0]

    def explain(self, matrix: np.ndarray) -> np.ndarray:
        """Each input times the slope of the log odds along it."""
        slopes = ((self._activate(matrix) > 0) * self.layers_[1].T) @ self.layers_[0].T
        return matrix * slopes

    def _activate(self, matrix: np.ndarray) -> np.ndarray:
        return np.maximum(matrix @ self.layers_[0] + self.layers_[2], 0, dtype=np.float64)


class Smoothed(BaseEstimator):
    """Give `learner` the first `width` columns as z-scores, plain and with long tails pulled in."""

    def __init__(self, learner: Logistic | Network, width: int) -> None:
        self.learner = learner
        self.width = width

    def fit(self, matrix: np.ndarray, labels: np.ndarray) -> Self:
        sizes = np.abs(np.nan_to_num(matrix[:: len(matrix) // 5000 + 1, : self.width]))
        typical = (sizes.sum(axis=0) + 1e-6) / ((sizes > 0).sum(axis=0) + 1e-6)
        self.scales_ = (typical / 4).astype(np.float32)
        self.standardizer_ = Standardizer().fit(self._widen(matrix[:: len(matrix) // 10_000 + 1]))
        self.learner.fit(self._standardize(matrix), labels)
        return self

    def logits(self, matrix: np.ndarray) -> np.ndarray:
        return self.learner.logits(self._standardize(matrix))

    def explain(self, matrix: np.ndarray) -> np.ndarray:
        return np.add(*np.hsplit(self.learner.explain(self._standardize(matrix)), 2))

    def _widen(self, matrix: np.ndarray) -> np.ndarray:
        plain = matrix[:, : self.width]
        damped = np.log(np.abs(plain / self.scales_) + 1)  # faster than log1p
        return np.vstack([plain.T, np.copysign(damped, plain).T]).T

    def _standardize(self, matrix: np.ndarray) -> np.ndarray:
        return self.standardizer_.transform(self._widen(matrix)).clip(-6, 6)
