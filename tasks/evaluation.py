"""Metrics with intervals, for setting a model beside its baselines on the same held-out rows."""

from collections.abc import Callable
from typing import Any

import numpy as np

# A metric is a function of row weights, so that a resample costs no sorting or copying.
Metric = Callable[[np.ndarray], float]
RESAMPLES = 200


def mean(values: np.ndarray) -> Metric:
    """The mean of a value for each row: accuracy, log loss, reciprocal rank."""
    values = np.asarray(values, np.float64)
    return lambda weights: _ratio(weights @ values, weights.sum())


def log_losses(classes: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
    """Each row's log loss, from a column for each class or from the chance of class 1."""
    classes = np.asarray(classes, np.int64)
    if probabilities.ndim == 1:
        probabilities = np.column_stack([1 - probabilities, probabilities])
    return -np.log(probabilities[np.arange(len(classes)), classes].clip(1e-15))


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
    hits, flagged = 2 * truth * predicted, truth + predicted
    return lambda weights: _ratio(weights @ hits, weights @ flagged)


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


def verdict(
    comparison: dict[str, Any], metric: str, baselines: list[str], higher_is_better: bool = True
) -> str:
    """Say in words how the first model stands to the best of the baselines."""
    sign = 1 if higher_is_better else -1
    known = [name for name in baselines if np.isfinite(comparison[name][metric]["value"] or 0.0)]
    if not known:
        return "There are too few held-out rows to compare it with a baseline."
    best = max(known, key=lambda name: sign * (comparison[name][metric]["value"] or 0.0))
    theirs = comparison[best][metric]
    ours = next(iter(comparison.values()))[metric]["value"]
    low, high = sorted((sign * (theirs["gap_low"] or 0.0), sign * (theirs["gap_high"] or 0.0)))
    if low > 0:
        standing = "It beats"
    elif high < 0:
        standing = "It loses to"
    else:
        side = "behind" if sign * (ours - theirs["value"]) < 0 else "ahead of"
        standing = "It equals" if ours == theirs["value"] else f"It is {side}, but within noise of,"
    return f"{standing} the best baseline, {best} ({metric} {theirs['value']:.3f})."


def _interval(values: np.ndarray) -> tuple[float, float]:
    values = values[np.isfinite(values)]
    low, high = np.quantile(values, [0.025, 0.975]) if len(values) else (np.nan, np.nan)
    return float(low), float(high)


def _ratio(above: float, below: float) -> float:
    return float(above / below) if below else float("nan")
