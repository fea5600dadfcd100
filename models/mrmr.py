"""Minimum-redundancy maximum-relevance feature selection (Peng, Long and Ding 2005)."""

from dataclasses import dataclass
from typing import Any, Literal, Self

import numpy as np
import polars as pl
from sklearn.base import BaseEstimator
from sklearn.feature_selection import SelectorMixin
from sklearn.utils import Tags
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_consistent_length, check_is_fitted, column_or_1d

from wayfolk.models.compiling import compiled
from wayfolk.models.encoding import FrameEncoder, as_frame

Criterion = Literal["quotient", "difference"]
# The original program adds this to the mean redundancy before it divides.
REDUNDANCY_FLOOR = 0.0001
# Information is overstated for a column with many values, so a category's rare ones are pooled.
MAX_LEVELS = 30
GAP = MAX_LEVELS + 1


def bin_columns(matrix: np.ndarray, category_positions: list[int], bins: int = 10) -> np.ndarray:
    """Give each column small codes, one column a row: quantile bins, and a code for gaps."""
    codes = np.empty(matrix.shape[::-1], dtype=np.uint8)
    for position, column in enumerate(matrix.T):
        is_category = position in category_positions
        edges = np.arange(MAX_LEVELS) if is_category else quantile_edges(column, bins)
        count_edges_below(np.ascontiguousarray(column), edges.astype(column.dtype), codes[position])
    return codes


def quantile_edges(column: np.ndarray, bins: int) -> np.ndarray:
    """The upper edges of up to `bins` bins. A column with so few values gets a bin for each."""
    values = np.sort(column)
    values = values[: np.searchsorted(values, np.nan)]
    distinct = values[np.flatnonzero(np.diff(values))]
    if len(distinct) < bins:
        return distinct
    return np.unique(values[np.arange(1, bins) * len(values) // bins - 1])


@compiled
def count_edges_below(column: np.ndarray, edges: np.ndarray, codes: np.ndarray) -> None:
    for row in range(len(column)):
        codes[row] = GAP if np.isnan(column[row]) else 0
    for edge in edges:
        for row in range(len(column)):
            codes[row] += column[row] > edge


@compiled
def mutual_information(codes: np.ndarray, other: np.ndarray, levels: int) -> np.ndarray:
    """The bits that each row of `codes` shares with `other`, whose values lie below `levels`."""
    bits = np.zeros(len(codes))
    rows = len(other)
    for feature in range(len(codes)):
        joint = np.zeros((GAP + 1, levels), dtype=np.int64)
        for row in range(rows):
            joint[codes[feature, row], other[row]] += 1
        totals, other_totals = joint.sum(axis=1), joint.sum(axis=0)
        for a in range(GAP + 1):
            for b in range(levels):
                if joint[a, b]:
                    surprise = joint[a, b] * rows / (totals[a] * other_totals[b])
                    bits[feature] += joint[a, b] / rows * np.log2(surprise)
    return bits


def rank_features(
    codes: np.ndarray, classes: np.ndarray, count: int, criterion: Criterion = "quotient"
) -> tuple[np.ndarray, np.ndarray]:
    """Pick `count` rows of `codes` in turn, and return their positions and scores.

    `classes` are numbered from 0. Of equal scores the first wins.
    """
    relevance = mutual_information(codes, classes.astype(np.uint32), int(classes.max()) + 1)
    merit, redundancy = relevance.copy(), np.zeros(len(codes))
    order: list[int] = []
    scores = []
    for picks in range(1, min(count, len(codes)) + 1):
        merit[order] = -np.inf
        order.append(int(merit.round(12).argmax()))
        scores.append(merit[order[-1]])
        redundancy += mutual_information(codes, codes[order[-1]].astype(np.uint32), GAP + 1)
        if criterion == "quotient":
            merit = relevance / (redundancy / picks + REDUNDANCY_FLOOR)
        else:
            merit = relevance - redundancy / picks
    return np.array(order), np.array(scores)


@dataclass(eq=False, repr=False)
class MRMRSelector(SelectorMixin, BaseEstimator):
    """Keep the `n_features` columns that tell most about the label and least about each other.

    The first pick has the highest I(f; label). Each next pick maximises I(f; label) over
    (`quotient`) or less (`difference`) the mean of I(f; s) across the picks s so far. Continuous
    columns are cut into `bins` quantile bins. `order_` and `scores_` list the picks in turn.

    >>> frame = pl.DataFrame({"noise": [0, 1, 0, 1], "visa": [0, 0, 2, 2]})
    >>> MRMRSelector(n_features=1).fit(frame, [0, 0, 1, 1]).transform(frame).columns
    ['visa']
    """

    n_features: int = 15
    criterion: Criterion = "quotient"
    bins: int = 10

    def fit(self, X: Any, y: Any) -> Self:
        if self.criterion not in ("quotient", "difference"):
            raise ValueError("criterion must be 'quotient' or 'difference'.")
        if self.n_features < 1 or not 2 <= self.bins <= MAX_LEVELS:
            raise ValueError(f"n_features must be 1 or more, and bins from 2 to {MAX_LEVELS}.")
        frame, labels = as_frame(self, X, reset=True), column_or_1d(y)
        check_consistent_length(frame, labels)
        check_classification_targets(labels)
        encoder = FrameEncoder(min_count=1).fit(frame)
        codes = bin_columns(encoder.transform(frame), encoder.category_positions_, self.bins)
        classes = np.unique(labels, return_inverse=True)[1]
        self.order_, self.scores_ = rank_features(codes, classes, self.n_features, self.criterion)
        return self

    def transform(self, X: Any) -> Any:
        """Return the picked columns, in their first order and in the kind of table given."""
        check_is_fitted(self)
        if not hasattr(X, "columns"):
            return super().transform(X)
        names = list(self.get_feature_names_out())
        return X[names] if isinstance(X, pl.DataFrame) else X.rename(columns=str)[names]

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        check_is_fitted(self)
        names = self.columns_ if input_features is None else input_features
        return np.asarray(names, dtype=object)[self._get_support_mask()]

    def _get_support_mask(self) -> np.ndarray:
        return np.isin(np.arange(self.n_features_in_), self.order_)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.target_tags.required = True
        return tags
