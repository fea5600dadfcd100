"""Turning a frame of numbers, categories and gaps into the matrices that learners take."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Self

import numpy as np
import polars as pl
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from wayfolk.frames import list_commonest


def as_frame(estimator: BaseEstimator, X: Any, reset: bool) -> pl.DataFrame:
    """Return a polars frame, a pandas frame or an array as a polars frame.

    With `reset`, as in `fit`, the estimator records the columns. Without it, a frame's columns
    are matched to those by name, so their order does not matter and extra ones are left out.
    """
    if not hasattr(X, "columns"):
        numbers = validate_data(estimator, X, reset=reset, ensure_all_finite="allow-nan")
        names = getattr(estimator, "columns_", None) if not reset else None
        names = names or [f"x{position}" for position in range(numbers.shape[1])]
        frame = pl.from_numpy(numbers, schema=names, orient="row")
    else:
        frame = X if isinstance(X, pl.DataFrame) else pl.from_pandas(X.rename(columns=str))
    held = set(frame.columns)
    if reset:
        estimator.columns_, estimator.n_features_in_ = frame.columns, frame.width
    elif missing := [name for name in estimator.columns_ if name not in held]:
        raise ValueError(f"These columns were seen in fit and are missing now: {missing}")
    # `select` would copy a frame whose columns lie in different chunks.
    return frame if frame.columns == list(estimator.columns_) else frame[list(estimator.columns_)]


@lru_cache(maxsize=1024)
def _as_enum(categories: tuple[str, ...]) -> pl.Enum:
    return pl.Enum(categories)


def is_category(dtype: pl.DataType) -> bool:
    """Whether a column holds names rather than amounts."""
    return dtype in (pl.String, pl.Categorical, pl.Enum)


@dataclass(eq=False, repr=False)
class FrameEncoder(TransformerMixin, BaseEstimator):
    """Encode a mixed frame as a float32 matrix with one column for each of the frame's.

    Numbers stay as they are. A category becomes its rank by frequency, from 0. Values seen fewer
    than `min_count` times, past `max_categories`, or not at all share the next code. Gaps and
    infinities are NaN. LightGBM takes the result with `categorical_feature=category_positions_`.

    >>> FrameEncoder(min_count=1).fit_transform(pl.DataFrame({"plan": ["b", "a", "b", None]})).T
    array([[ 0.,  1.,  0., nan]], dtype=float32)
    """

    min_count: int = 5
    max_categories: int = 1000

    def fit(self, X: Any, y: Any = None) -> Self:
        frame = as_frame(self, X, reset=True)
        self.categories_ = {
            column.name: list_commonest(column, self.min_count, self.max_categories)
            for column in frame
            if is_category(column.dtype)
        }
        self.category_positions_ = [self.columns_.index(name) for name in self.categories_]
        return self

    def transform(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        frame = as_frame(self, X, reset=False)
        matrix = np.empty(frame.shape, np.float32, order="F")
        for position, column in enumerate(frame):
            matrix[:, position] = self._encode(column)
        matrix[np.isinf(matrix)] = np.nan
        return matrix

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        return np.asarray(self.columns_, dtype=object)

    def _encode(self, column: pl.Series) -> np.ndarray:
        if (known := self.categories_.get(column.name)) is None:
            return column.cast(pl.Float32, strict=False).to_numpy()
        codes = column.cast(pl.String).cast(_as_enum(tuple(known)), strict=False).to_physical()
        if codes.null_count() == column.null_count():
            return codes.to_numpy()
        numbers = np.nan_to_num(codes.to_numpy(), nan=len(known))
        return np.where(column.is_null().to_numpy(), np.nan, numbers)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags


@dataclass(eq=False, repr=False)
class Standardizer(TransformerMixin, BaseEstimator):
    """Turn `FrameEncoder`'s matrix into z-scores with no gaps, for linear models and networks.

    Numbers are clipped to the quantiles `clip` and 1 - `clip`, and a gap takes the mean. Each
    column in `category_positions` becomes 0/1 columns for its `max_levels` commonest values.
    `sources_` gives the input column that each output column came from.
    """

    category_positions: list[int] | None = None
    max_levels: int = 30
    clip: float = 0.001

    def fit(self, X: np.ndarray, y: Any = None) -> Self:
        categories = np.asarray(self.category_positions or [], dtype=np.int64)
        self.numbers_ = np.setdiff1d(np.arange(X.shape[1]), categories)
        numbers = X[:, self.numbers_]
        numbers[:, np.isnan(numbers).all(axis=0)] = 0
        limits = np.nanquantile(numbers, [self.clip, 1 - self.clip], axis=0).reshape(2, -1)
        self.low_, self.high_ = limits.astype(np.float32)
        clipped = numbers.clip(self.low_, self.high_)
        self.mean_ = np.nanmean(clipped, axis=0, dtype=np.float64).astype(np.float32)
        spread = np.nanstd(clipped, axis=0, dtype=np.float64).astype(np.float32)
        self.spread_ = np.where(self.high_ > self.low_, spread, 1)
        levels = np.nan_to_num(X[:, categories]).max(axis=0).astype(np.int64) + 1
        levels = levels.clip(max=self.max_levels)
        self.sources_ = np.concatenate([self.numbers_, np.repeat(categories, levels)])
        self.codes_ = np.arange(levels.sum()) - np.repeat(levels.cumsum() - levels, levels)
        return self

    def transform(self, X: np.ndarray) -> np.ndarray:
        check_is_fitted(self)
        matrix = X[:, self.sources_].astype(np.float32, copy=False)
        numbers, levels = np.hsplit(matrix, [len(self.numbers_)])
        numbers.clip(self.low_, self.high_, out=numbers)
        numbers -= self.mean_
        numbers /= self.spread_
        numbers[np.isnan(numbers)] = 0
        levels[:] = levels == self.codes_.astype(np.float32)
        return matrix
