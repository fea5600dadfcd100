"""The columns that a stack's learners see. Each fold fits its own."""

from dataclasses import dataclass, field
from itertools import combinations
from typing import Any

import numpy as np
from scipy.special import expit
from sklearn.base import BaseEstimator
from sklearn.preprocessing import TargetEncoder

from wayfolk.models.encoding import Standardizer
from wayfolk.models.folds import assign_folds, fold_rows, take_rows
from wayfolk.models.mrmr import Criterion, bin_columns, rank_features
from wayfolk.models.trees import BoostedTrees

PRIOR_ROWS = 20  # a category's rate starts from this many average rows
PILOT = {"num_leaves": 12, "learning_rate": 0.25, "feature_fraction": 0.5, "max_bin": 63}
PILOT_ROWS = 25_000
RATIO_COLUMNS, RATIOS = 10, 24


def number_codes(codes: np.ndarray, count: int) -> np.ndarray:
    """Codes as positions in a table of `count` rates: a gap is first, and an unseen code last."""
    return np.fmin(np.fmax(codes + 1, 0), count - 1).astype(np.int64)


@dataclass(eq=False, repr=False)
class SelectedColumns(BaseEstimator):
    """Starts from the `n_features` columns that mRMR picks, or from all.

    The first `len(kept_)` columns of the result stand for the input's columns `kept_`.
    """

    category_positions: list[int]
    n_features: int | None
    criterion: Criterion
    seed: int
    kept_: np.ndarray = field(init=False)

    def credit(self, effects: np.ndarray, width: int) -> np.ndarray:
        """Pass effects on the result's columns back to the input's `width` columns."""
        credited = np.zeros((width, len(effects)), dtype=np.float32)
        credited[self.kept_] = effects.T[: len(self.kept_)]
        return credited.T

    def _rank(self, matrix: np.ndarray, labels: np.ndarray) -> np.ndarray:
        codes = bin_columns(matrix, self.category_positions)
        return rank_features(codes, labels, self.n_features or len(codes), self.criterion)[0]


class PaperColumns(SelectedColumns):
    """The paper's preparation: fill gaps with 0, clip and standardise."""

    def fit_transform(self, matrix: np.ndarray, labels: np.ndarray, groups: Any) -> np.ndarray:
        self.kept_ = self._rank(matrix, labels)
        self.standardizer_ = Standardizer().fit(np.nan_to_num(matrix[:, self.kept_]))
        return self.transform(matrix)

    def transform(self, matrix: np.ndarray) -> np.ndarray:
        return self.standardizer_.transform(np.nan_to_num(matrix[:, self.kept_]))


@dataclass(eq=False, repr=False)
class DerivedColumns(SelectedColumns):
    """Turn each category into its rate of positives, and append useful ratios of amounts."""

    finds_ratios: bool = True

    def fit_transform(self, matrix: np.ndarray, labels: np.ndarray, groups: Any) -> np.ndarray:
        """A training row's rates come from other rows, or learners would trust them too far."""
        self.kept_ = np.arange(matrix.shape[1])
        if self.n_features and self.n_features < matrix.shape[1]:
            self.kept_ = np.sort(self._rank(matrix, labels))
        columns = matrix.T[self.kept_]
        self.categories_ = np.flatnonzero(np.isin(self.kept_, self.category_positions))
        splits = fold_rows(assign_folds(labels, 5, self.seed, groups))
        self.rates_ = []
        for position in self.categories_:
            count = int(np.nan_to_num(columns[position]).max()) + 3
            codes = number_codes(columns[position], count)[:, None]
            encoder = TargetEncoder([np.arange(count)], "continuous", smooth=PRIOR_ROWS, cv=splits)
            # With few values for the rows, rates from other rows would only blur the value.
            if count <= max(6, min(40, len(labels) // 200)):
                columns[position] = encoder.fit(codes, labels).encodings_[0][codes[:, 0]]
            else:
                columns[position] = encoder.fit_transform(codes, labels)[:, 0]
            self.rates_.append(encoder.encodings_[0].astype(np.float32))
        self.pairs_, self.floors_ = np.zeros((0, 2), np.int64), np.zeros(0, np.float32)
        if self.finds_ratios:
            rows = np.arange(0, len(labels), len(labels) // PILOT_ROWS + 1)
            self._find_ratios(take_rows(columns.T, rows), labels[rows])
        return np.vstack([columns, self._divide(columns)]).T

    def transform(self, matrix: np.ndarray) -> np.ndarray:
        columns = matrix.T[self.kept_]
        for position, rates in zip(self.categories_, self.rates_, strict=True):
            columns[position] = rates[number_codes(columns[position], len(rates))]
        return np.vstack([columns, self._divide(columns)]).T

    def credit(self, effects: np.ndarray, width: int) -> np.ndarray:
        """A ratio's effect goes half to each of its two columns."""
        credited = super().credit(effects, width).T
        for pair, effect in zip(self.pairs_, effects.T[len(self.kept_) :], strict=True):
            credited[self.kept_[pair]] += effect / 2
        return credited.T

    def _divide(self, columns: np.ndarray) -> np.ndarray:
        above, below = self.pairs_.T
        with np.errstate(over="ignore"):
            ratios = columns[above] / (np.abs(columns[below]) + self.floors_[below, None])
        return ratios.clip(-1e15, 1e15)

    def _find_ratios(self, matrix: np.ndarray, labels: np.ndarray) -> None:
        """Of the amounts that a small model leans on, take the ratios that best fit its errors."""
        pilot = BoostedTrees(PILOT, 30, self.seed).fit(matrix, labels)
        predicted, weights = expit(pilot.logits(matrix)), pilot.explain(matrix).std(axis=0)
        distinct = (np.diff(np.sort(matrix[:2000], axis=0), axis=0) > 0).sum(axis=0)
        weights[distinct < 8] = weights[self.categories_] = 0
        amounts = np.argsort(-weights, kind="stable")[: min(RATIO_COLUMNS, (weights > 0).sum())]
        spreads = np.nan_to_num(matrix).std(axis=0, dtype=np.float64)
        self.floors_ = (0.01 * spreads + 1e-12).astype(np.float32)
        self.pairs_ = np.array(list(combinations(amounts, 2)), dtype=np.int64).reshape(-1, 2)
        errors, variances = labels - predicted, predicted * (1 - predicted)
        gains = [
            (np.bincount(bins, errors) ** 2 / (np.bincount(bins, variances) + 2)).sum()
            for bins in bin_columns(self._divide(matrix.T).T, [], bins=30)
        ]
        self.pairs_ = self.pairs_[np.argsort(gains, kind="stable")[::-1][:RATIOS]]
