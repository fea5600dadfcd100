"""A log's features as they stood at any number of cut-offs, from one sort of its records."""

from collections.abc import Callable
from itertools import groupby

import numpy as np
import polars as pl

from wayfolk.tasks.features.activity import (
    LONGEST_DAYS,
    PERSON,
    Days,
    find_local_days,
    number_values,
)
from wayfolk.tasks.features.plans import Feature, LogPlan


def build_log_features(frame: pl.DataFrame, plan: LogPlan, queries: pl.DataFrame) -> pl.DataFrame:
    """The plan's features for each query (`person_id`, `cutoff`), from the days before its cut-off.

    `frame` holds every record of the people asked about. Row order and other people's records
    change no bit of the result. With no record to go by, counts and sums are 0 and the rest null.
    """
    history, columns = History(frame, plan, queries), {}
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        for source, features in groupby(plan.features, lambda one: (one.column, one.value)):
            days = history.select(*source)
            for feature in features:
                values = history.measure(feature, days).astype(np.float32)[history.asked]
                values[np.isinf(values)] = np.nan
                columns[feature.name] = pl.Series(values, nan_to_null=True)
    return pl.DataFrame(columns)


class History:
    """One shard of a log in order of person and day, and the cut-offs asked about."""

    def __init__(self, frame: pl.DataFrame, plan: LogPlan, queries: pl.DataFrame) -> None:
        self.frame, self.plan = frame, plan
        self.lookback_days = min(plan.lookback_days or LONGEST_DAYS, LONGEST_DAYS)
        people = number_values(pl.concat([queries["person_id"], frame["person_id"]])) * PERSON
        cutoff_days = queries["cutoff"].to_physical().to_numpy()
        self.cutoffs, distinct, self.asked = np.unique(
            people[: len(queries)] + cutoff_days, return_index=True, return_inverse=True
        )
        self.cutoff_days = cutoff_days[distinct]
        keys = people[len(queries) :] + find_local_days(frame["time"]).to_physical().to_numpy()
        self.order = np.argsort(keys)
        self.keys = keys[self.order]
        self.all = Days(self.keys, self.keys, self.cutoffs, self.lookback_days)
        self._named: dict[str, list[str]] = {}
        for column, value in dict.fromkeys((one.column, one.value) for one in plan.features):
            if column is not None and value is not None:
                self._named.setdefault(column, []).append(value)
        self._codes = {
            column: self._read(
                pl.col(column)
                .cast(pl.Enum(values), strict=False)
                .to_physical()
                .fill_null(len(values))
            )
            for column, values in self._named.items()
        }

    def select(self, name: str | None, value: str | None) -> Days:
        """The records with this value in a column, those with any value in it, or all."""
        if name is None:
            return self.all
        role, column = self.plan.roles[name], pl.col(name)
        if value is not None:
            values = is_kept = self._codes[name] == self._named[name].index(value)
        elif role in ("category", "id"):
            values = number_values(self.frame[name])[self.order]
            is_kept = self._read(column.is_not_null())
        else:
            if role == "product":
                column = pl.col(self.plan.factors[0]) * pl.col(self.plan.factors[1])
            elif role == "date":
                column = column.dt.date().to_physical()
            values = self._read(column.cast(pl.Float64))
            is_kept = np.isfinite(values)
        rows = slice(None) if is_kept.all() else np.flatnonzero(is_kept)
        return Days(self.keys[rows], values[rows], self.cutoffs, self.lookback_days)

    def _read(self, column: pl.Expr) -> np.ndarray:
        return self.frame.select(column).to_series().to_numpy()[self.order]

    def measure(self, feature: Feature, days: Days) -> np.ndarray:
        """One of `plans.MEASURES` of these days, at every cut-off."""
        span, scale = feature.days, self.plan.scale_days
        formulas: dict[str, Callable[[], np.ndarray]] = {
            "recency": lambda: days.since(1),
            "third_last": lambda: days.since(3),
            "tenure": lambda: days.tenure,
            "arrival": lambda: self._count_history_days() - days.tenure,
            "days": lambda: days.total(days.ones, span),
            "earlier_days": lambda: days.total(days.ones, span, skipped_days=span - scale),
            "fading_days": lambda: days.fade(days.ones, span),
            # The added days keep a newcomer's one active day from looking like a habit.
            "rate": lambda: np.nan_to_num(days.active / (days.tenure + scale)),
            "trend": lambda: days.fade(days.ones, span) / (days.fade(days.ones, 4 * span) + 0.5),
            "records": lambda: days.count_records(span),
            "fading_records": lambda: days.fade(days.counts, span),
            "daily_records": lambda: days.total(days.counts) / days.active,
            "last_records": lambda: days.last(days.counts),
            "last_gap": lambda: days.since(2) - days.since(1),
            "mean_gap": lambda: days.mean_gap,
            "overdue": lambda: days.since(1) / days.mean_gap,
            "longest_gap": lambda: days.gaps[0],
            "gap_spread": lambda: days.gaps[1],
            "cover": lambda: days.returns(span)[0],
            "recent_cover": lambda: days.returns(span)[1],
            "hazard": lambda: days.returns(span)[2],
            "sum": lambda: days.total(days.sums, span),
            "fading_sum": lambda: days.fade(days.sums, span),
            "mean": lambda: days.total(days.sums) / days.total(days.counts),
            "daily_mean": lambda: days.total(days.sums) / days.active,
            "last": lambda: days.last(days.sums),
            "negative": lambda: days.total(days.reduce(np.minimum) < 0) / days.active,
            "distinct": lambda: days.distinct(span),
            "variety": lambda: days.distinct(span) / days.count_records(span),
            "share": lambda: days.count_records(span) / self.all.count_records(span),
            "until": lambda: days.last(days.reduce(np.maximum)) - self.cutoff_days,
        }
        return formulas[feature.measure]()

    def _count_history_days(self) -> np.ndarray:
        start = pl.Series([self.plan.start], dtype=pl.Date).to_physical().to_numpy()
        return np.minimum(self.cutoff_days - start, self.lookback_days)
