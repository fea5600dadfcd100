"""Each person's lists of apps as sparse matrices, and app embeddings learnt from those."""

from typing import NamedTuple, Self

import numpy as np
import polars as pl
from scipy import linalg, sparse
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.preprocessing import normalize


class AppCounts(NamedTuple):
    """People by apps."""

    installed: sparse.csr_array
    launches: sparse.csr_array
    seconds: sparse.csr_array


def code_lists(lists: pl.Series, known: list[str]) -> tuple[np.ndarray, np.ndarray]:
    """The row of each item of `lists`, and its position in `known` or -1."""
    rows = np.repeat(np.arange(len(lists), dtype=np.int32), lists.list.len().fill_null(0))
    items = flatten(lists).cast(pl.Enum(known), strict=False)
    return rows, items.to_physical().cast(pl.Int32).fill_null(-1).to_numpy()


def flatten(lists: pl.Series) -> pl.Series:
    """The items of all the lists, with nothing for an empty one."""
    return lists.filter(lists.list.len() > 0).explode()


def count_apps(people: pl.DataFrame, apps: list[str]) -> AppCounts:
    """Read the parallel lists `apps`, `launches` and `seconds`. Unknown apps are left out."""
    rows, columns = code_lists(people["apps"], apps)
    known = columns >= 0

    def spread(values: np.ndarray) -> sparse.csr_array:
        kept = known & (values > 0)
        entries = values[kept].astype(np.float32), (rows[kept], columns[kept])
        return sparse.csr_array(entries, shape=(len(people), len(apps)))

    launches, seconds = (flatten(people[name]).to_numpy() for name in ("launches", "seconds"))
    return AppCounts(spread(np.ones(len(rows))), spread(launches), spread(seconds))


def scale(matrix: sparse.csr_array, factors: np.ndarray) -> sparse.csr_array:
    """Multiply by a row or a column of factors."""
    return sparse.csr_array(matrix * factors.astype(np.float32))


def shares(matrix: sparse.csr_array) -> sparse.csr_array:
    """Each entry as a share of its row."""
    return normalize(matrix, norm="l1")


class AppEmbedding(TransformerMixin, BaseEstimator):
    """The principal axes of a people-by-apps matrix whose commonest apps come first.

    Only the first `max_apps` take part, which keeps their covariance small enough to solve exactly.
    Rows are projected without centring, so a person with no app is at the origin.
    """

    def __init__(self, dimensions: int = 256, max_apps: int = 2000) -> None:
        self.dimensions = dimensions
        self.max_apps = max_apps

    def fit(self, X: sparse.csr_array, y: None = None) -> Self:
        common = X[:, : self.max_apps].astype(np.float64)
        mean, width = common.mean(axis=0), common.shape[1]
        covariance = (common.T @ common).toarray() / X.shape[0] - np.outer(mean, mean)
        first = max(width - self.dimensions, 0)
        variances, axes = linalg.eigh(covariance, subset_by_index=(first, width - 1))
        axes = axes[:, variances > 1e-9][:, ::-1]
        signs = np.sign(axes[np.abs(axes).argmax(axis=0), np.arange(axes.shape[1])])
        self.axes_ = np.ascontiguousarray(axes * signs, dtype=np.float32)
        return self

    def transform(self, X: sparse.csr_array) -> np.ndarray:
        return X[:, : self.max_apps] @ self.axes_
