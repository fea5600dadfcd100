"""Metrics with intervals, for setting a model beside its baselines on the same held-out rows."""

from collections.abc import Callable
from enum import StrEnum
from typing import Any

import numpy as np

# A metric is a function of row weights, so that a resample costs no sorting or copying.
Metric = Callable[[np.ndarray], float]
RESAMPLES = 200


class Standing(StrEnum):
    """How a model stands to a baseline."""

    BEATS = "beats"
    AHEAD = "is not clearly better than"
    EQUALS = "equals"
    BEHIND = "is no better than"
    LOSES = "loses to"


def mean(values: np.ndarray) -> Metric:
    """The mean of a value for each row: accuracy, log loss, reciprocal rank."""
    values = np.asarray(values, np.float64)
    return lambda weights: _ratio(weights @ values, weights.sum())


def ratio(above: np.ndarray, below: np.ndarray) -> Metric:
    """The ratio of two sums over the rows, such as hits to flags."""
    return lambda weights: _ratio(weights @ above, weights @ below)


def auc(truth: np.ndarray, scores: np.ndarray) -> Metric:
    """The area under the ROC curve. Tied scores count half."""
    order = np.argsort(scores, kind="stable")
    is_positive = np.asarray(truth, bool)[order]
    positives, negatives = order[is_positive], order[~is_positive]
    below = np.searchsorted(scores[negatives], scores[positives], "left")
    up_to = np.searchsorted(scores[negatives], scores[positives], "right")

    def metric(weights: np.ndarray) -> float:
        beaten = np.concatenate([[0.0], weights[negatives].cumsum()])
        held = weights[positives]
        return _ratio(held @ (beaten[below] + beaten[up_to]) / 2, held.sum() * beaten[-1])

    return metric


def f1(truth: np.ndarray, predicted: np.ndarray) -> Metric:
    """The harmonic mean of precision and recall."""
    truth, predicted = np.asarray(truth, np.float64), np.asarray(predicted, np.float64)
    return ratio(2 * truth * predicted, truth + predicted)


def average(metrics: list[Metric]) -> Metric:
    """The mean of several metrics, such as one for each class, leaving out undefined ones."""

    def metric(weights: np.ndarray) -> float:
        values = np.array([one(weights) for one in metrics])
        return _ratio(np.nansum(values), np.isfinite(values).sum())

    return metric


def compare(
    models: dict[str, dict[str, Metric]], rows: int, groups: np.ndarray | None = None, seed: int = 0
) -> dict[str, dict[str, dict[str, Any]]]:
    """Each model's metrics, as `value`, `low` and `high` (95%, by the bootstrap).

    `gap_low` and `gap_high` bound the first model's value less this one's, on the same resamples.
    Rows of one group, such as a person, are resampled together.
    """
    _, group = np.unique(np.arange(rows) if groups is None else groups, return_inverse=True)
    count = int(group.max(initial=-1)) + 1
    rng = np.random.default_rng(seed)
    draws: dict[tuple[str, str], list[float]] = {(m, k): [] for m in models for k in models[m]}
    for _ in range(RESAMPLES if rows < 200_000 else RESAMPLES // 4):
        weights = np.bincount(rng.integers(max(count, 1), size=count), minlength=count)[group]
        weights = weights.astype(np.float64)
        for (model, name), values in draws.items():
            values.append(models[model][name](weights))
    first = next(iter(models))
    results: dict[str, dict[str, dict[str, Any]]] = {model: {} for model in models}
    for (model, name), values in draws.items():
        low, high = _interval(np.array(values))
        gap_low, gap_high = _interval(np.array(draws.get((first, name), np.nan)) - values)
        value = models[model][name](np.ones(rows))
        results[model][name] = {
            "value": value, "low": low, "high": high, "gap_low": gap_low, "gap_high": gap_high
        }  # fmt: skip
    return results


def compare_shares(first: np.ndarray, second: np.ndarray) -> dict[str, float]:
    """The first group's share of true less the second's, with Newcombe's 95% interval."""
    from scipy.stats import binomtest

    a, b = float(first.mean()), float(second.mean())
    (a_low, a_high), (b_low, b_high) = (
        binomtest(int(one.sum()), len(one)).proportion_ci(method="wilson")
        for one in (first, second)
    )
    low, high = a - b - np.hypot(a - a_low, b_high - b), a - b + np.hypot(a_high - a, b - b_low)
    return {"value": a - b, "low": float(low), "high": float(high)}


def find_standing(
    comparison: dict[str, Any], metric: str, baselines: list[str], higher_is_better: bool = True
) -> tuple[str, Standing]:
    """The best of the baselines, and how the first model stands to it."""
    sign = 1 if higher_is_better else -1
    best = max(baselines, key=lambda name: sign * (comparison[name][metric]["value"] or 0.0))
    theirs, ours = comparison[best][metric], next(iter(comparison.values()))[metric]["value"]
    low, high = sorted((sign * (theirs["gap_low"] or 0.0), sign * (theirs["gap_high"] or 0.0)))
    if low > 0 or high < 0:
        return best, Standing.BEATS if low > 0 else Standing.LOSES
    if ours == theirs["value"]:
        return best, Standing.EQUALS
    return best, Standing.BEHIND if sign * (ours - theirs["value"]) < 0 else Standing.AHEAD


def verdict(
    comparison: dict[str, Any], metric: str, baselines: list[str], spelling: str = "{:.3f}"
) -> str:
    """Say in words how the first model stands to the best of the baselines."""
    known = [name for name in baselines if np.isfinite(comparison[name][metric]["value"] or 0.0)]
    if not known:
        return "The test was too small to compare it with a simple alternative."
    best, standing = find_standing(comparison, metric, known)
    theirs = spelling.format(comparison[best][metric]["value"])
    return f"It {standing} the best simple alternative, {best} ({theirs})."


def _interval(values: np.ndarray) -> tuple[float, float]:
    values = values[np.isfinite(values)]
    low, high = np.quantile(values, [0.025, 0.975]) if len(values) else (np.nan, np.nan)
    return float(low), float(high)


def _ratio(above: float, below: float) -> float:
    return float(above / below) if below else float("nan")
