"""The stack's learners beside boosted trees. Each takes a matrix, and labels of 0 and 1."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy.special import logit
from sklearn.base import BaseEstimator, clone
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier

from wayfolk.models.compiling import compiled, inlined
from wayfolk.models.encoding import Standardizer
from wayfolk.models.mrmr import quantile_edges

SUREST = 1e-4  # a probability stays this far from 0 and 1, so that its log odds are finite
BINS = 256
BOX_ROWS = 128
FAR = np.float32(1e18)


def predict_logits(learner: Any, matrix: np.ndarray) -> np.ndarray:
    """The log odds of class 1, from one of these learners or from any scikit-learn classifier."""
    if hasattr(learner, "logits"):
        return learner.logits(matrix)
    return logit(learner.predict_proba(matrix)[:, 1].clip(SUREST, 1 - SUREST))


def explain_logits(learner: Any, matrix: np.ndarray) -> np.ndarray:
    """Each column's effect on each row's log odds, or zeros from a learner that cannot say."""
    return learner.explain(matrix) if hasattr(learner, "explain") else np.zeros_like(matrix)


@dataclass(eq=False, repr=False)
class Logistic(BaseEstimator):
    """Logistic regression on columns that are already standardised."""

    C: float = 1.0
    tol: float = 1e-4

    def fit(self, matrix: np.ndarray, labels: np.ndarray) -> Self:
        if labels.min() == labels.max():
            self.weights_, self.start_ = np.zeros(matrix.shape[1]), 20.0 * labels[0] - 10
            return self
        fitted = LogisticRegression(C=self.C, tol=self.tol, max_iter=2000)
        # 32 bits reach a loose tolerance, in half the time.
        fitted.fit(matrix if self.tol > 1e-4 else matrix.astype(np.float64), labels)
        self.weights_ = fitted.coef_[0].astype(np.float64)
        self.start_ = float(fitted.intercept_[0])
        return self

    def logits(self, matrix: np.ndarray) -> np.ndarray:
        return matrix @ self.weights_ + self.start_

    def explain(self, matrix: np.ndarray) -> np.ndarray:
        return matrix * self.weights_.astype(np.float32)


@dataclass(eq=False, repr=False)
class NeuralNetwork(BaseEstimator):
    """One hidden layer, trained for about `steps` batches and averaged over their second half."""

    units: int = 64
    steps: int = 1500
    seed: int = 0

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


@dataclass(eq=False, repr=False)
class Standardized(BaseEstimator):
    """Give `learner` the columns as z-scores with no gaps, plain and with long tails pulled in."""

    learner: Any

    def fit(self, matrix: np.ndarray, labels: np.ndarray) -> Self:
        sizes = np.abs(np.nan_to_num(matrix[:: len(matrix) // 5000 + 1]))
        typical = (sizes.sum(axis=0) + 1e-6) / ((sizes > 0).sum(axis=0) + 1e-6)
        self.scales_ = (typical / 4).astype(np.float32)
        self.standardizer_ = Standardizer().fit(self._widen(matrix[:: len(matrix) // 10_000 + 1]))
        self.learner_ = clone(self.learner).fit(self._standardize(matrix), labels)
        return self

    def logits(self, matrix: np.ndarray) -> np.ndarray:
        return predict_logits(self.learner_, self._standardize(matrix))

    def explain(self, matrix: np.ndarray) -> np.ndarray:
        return np.add(*np.hsplit(explain_logits(self.learner_, self._standardize(matrix)), 2))

    def _widen(self, matrix: np.ndarray) -> np.ndarray:
        damped = np.log(np.abs(matrix / self.scales_) + 1)  # faster than log1p
        return np.vstack([matrix.T, np.copysign(damped, matrix).T]).T

    def _standardize(self, matrix: np.ndarray) -> np.ndarray:
        return self.standardizer_.transform(self._widen(matrix)).clip(-6, 6)


@compiled
def find_stump(codes: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> tuple:
    """The column and bin whose split is purest by Gini, and the class that each side predicts."""
    histograms = np.zeros((codes.shape[1], 2, BINS))
    for row in range(len(codes)):
        label, weight = labels[row], weights[row]
        for column in range(codes.shape[1]):
            histograms[column, label, codes[row, column]] += weight
    no, yes = histograms[0, 0].sum(), histograms[0, 1].sum()
    best, stump = -1.0, (0, BINS, yes > no, yes > no)
    for column in range(codes.shape[1]):
        low_no = low_yes = 0.0
        for edge in range(BINS - 1):
            low_no += histograms[column, 0, edge]
            low_yes += histograms[column, 1, edge]
            high_no, high_yes = no - low_no, yes - low_yes
            if min(low_no + low_yes, high_no + high_yes) > 1e-12:
                purity = (low_no**2 + low_yes**2) / (low_no + low_yes)
                purity += (high_no**2 + high_yes**2) / (high_no + high_yes)
                if purity > best:
                    best, stump = purity, (column, edge, low_yes > low_no, high_yes > high_no)
    return stump


@dataclass(eq=False, repr=False)
class AdaBoost(BaseEstimator):
    """scikit-learn's AdaBoost with its default stumps, on at most 256 quantile bins a column."""

    rounds: int = 50
    learning_rate: float = 1.0

    def fit(self, matrix: np.ndarray, labels: np.ndarray) -> Self:
        edges = [np.append(quantile_edges(column, BINS), np.inf) for column in matrix.T]
        by_column = np.array(list(map(np.searchsorted, edges, matrix.T)), dtype=np.uint8)
        codes, labels = by_column.T.copy(), labels.astype(np.uint8)
        weights = np.full(len(labels), 1 / len(labels))
        stumps = []
        for _ in range(self.rounds):
            column, edge, low, high = find_stump(codes, labels, weights)
            is_wrong = np.where(by_column[column] > min(edge, BINS - 1), high, low) != labels
            error = np.clip(weights @ is_wrong, 1e-10, 0.5)
            alpha = self.learning_rate * np.log((1 - error) / error)
            threshold = edges[column][min(edge, len(edges[column]) - 1)]
            stumps.append((column, threshold, *np.where([low, high], alpha, -alpha)))
            if not 1e-10 < error < 0.5:
                break
            # Stumps often tie, so another rounding here would give another model.
            weights *= np.where(is_wrong, 1 + np.expm1(alpha), 1)
            weights /= weights.sum()
        self.stumps_ = np.array(stumps)
        return self

    def logits(self, matrix: np.ndarray) -> np.ndarray:
        margins = np.zeros(len(matrix))
        for column, threshold, low, high in self.stumps_:
            margins += np.where(matrix[:, int(column)] > threshold, high, low)
        return 2 * margins / (np.abs(self.stumps_[:, 2]).sum() or 1)


def order_into_boxes(matrix: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Order `rows` as a k-d tree's leaves, so that each run of `BOX_ROWS` lies close together."""
    if len(rows) <= BOX_ROWS:
        return rows
    widest = matrix[rows[:: len(rows) // 64]].var(axis=0).argmax()
    middle = -(-len(rows) // BOX_ROWS) // 2 * BOX_ROWS
    halves = np.split(rows[np.argsort(matrix[rows, widest], kind="stable")], [middle])
    return np.concatenate([order_into_boxes(matrix, half) for half in halves])


@inlined
def replace_largest(heap: np.ndarray, key: int) -> None:
    parent = 0
    while 2 * parent + 1 < len(heap):
        child = 2 * parent + 1
        if child + 1 < len(heap):
            child += heap[child + 1] > heap[child]
        if heap[child] <= key:
            break
        heap[parent] = heap[child]
        parent = child
    heap[parent] = key


@inlined
def search_box(
    query: np.ndarray, box: np.ndarray, first: int, squares: np.ndarray, heap: np.ndarray
) -> None:
    # A key is a squared distance's bits, which sort as it does, above the row's number.
    squares.fill(0)
    for column in range(len(query)):
        value = query[column]
        for row in range(BOX_ROWS):
            step = box[column, row] - value
            squares[row] += step * step
    bits = squares.view(np.int32)
    nearest = bits[0]
    for row in range(BOX_ROWS):
        nearest = min(nearest, bits[row])
    if (np.int64(nearest) << 32) + first < heap[0]:
        for row in range(BOX_ROWS):
            key = (int(np.int64(bits[row])) << 32) + first + row
            if key < heap[0]:
                replace_largest(heap, key)


@compiled
def find_nearest(
    queries: np.ndarray, boxes: np.ndarray, lows: np.ndarray, highs: np.ndarray, heaps: np.ndarray
) -> None:
    """Fill each query's heap with the keys of its nearest rows. Of equals the earlier row wins."""
    squares = np.empty(BOX_ROWS, dtype=np.float32)
    bounds = np.empty(len(boxes), dtype=np.float32)
    for index in range(len(queries)):
        query, heap = queries[index], heaps[index]
        bounds.fill(0)
        for column in range(len(query)):
            value = query[column]
            for box in range(len(boxes)):
                step = max(lows[column, box] - value, value - highs[column, box], np.float32(0))
                bounds[box] += step * step
        bits = bounds.view(np.int32)
        home = int(bits.argmin())
        # Boxes near in the tree's order are near in space, and an early good guess skips the most.
        for turn in range(2 * len(boxes)):
            box = home ^ turn
            if box < len(boxes) and (np.int64(bits[box]) << 32) + box * BOX_ROWS < heap[0]:
                search_box(query, boxes[box], box * BOX_ROWS, squares, heap)


@dataclass(eq=False, repr=False)
class NearestNeighbours(BaseEstimator):
    """The share of positives among a row's `neighbours` nearest training rows."""

    neighbours: int = 15

    def fit(self, matrix: np.ndarray, labels: np.ndarray) -> Self:
        matrix = np.ascontiguousarray(matrix, dtype=np.float32)
        order = order_into_boxes(matrix, np.arange(len(matrix)))
        starts = np.arange(0, len(order), BOX_ROWS)
        self.lows_ = np.minimum.reduceat(matrix[order], starts).T.copy()
        self.highs_ = np.maximum.reduceat(matrix[order], starts).T.copy()
        padded = np.pad(matrix[order], ((0, -len(order) % BOX_ROWS), (0, 0)), constant_values=FAR)
        self.boxes_ = padded.reshape(len(starts), BOX_ROWS, -1).transpose(0, 2, 1).copy()
        self.labels_ = labels[order].astype(np.int8)
        return self

    def predict_proba(self, matrix: np.ndarray) -> np.ndarray:
        queries = np.ascontiguousarray(matrix, dtype=np.float32)
        # Close queries in turn find their boxes still in the cache.
        order = order_into_boxes(queries, np.arange(len(queries)))
        shape = len(queries), min(self.neighbours, len(self.labels_))
        heaps = np.full(shape, np.iinfo(np.int64).max)
        find_nearest(queries[order], self.boxes_, self.lows_, self.highs_, heaps)
        shares = self.labels_[heaps & 0xFFFFFFFF].mean(axis=1)[order.argsort()]
        return np.column_stack([1 - shares, shares])
