"""The node that ranks features by mRMR and decides how many to keep, and the test for leaks."""

from dataclasses import dataclass

import numpy as np

from wayfolk.models.encoding import FrameEncoder
from wayfolk.models.folds import assign_folds, fold_rows
from wayfolk.models.mrmr import Criterion, bin_columns, rank_features
from wayfolk.models.selection import choose_count, measure_alone, measure_counts
from wayfolk.tasks.node import cached_task
from wayfolk.tasks.results import Notes, Result
from wayfolk.tasks.splitting import TRAINING, Examples, Split

RANKED = 50
CURVE_ROWS = 9000
LEAK_AUC = 0.95


@dataclass(frozen=True)
class Pick:
    name: str
    score: float
    auc: float  # of this feature alone


class Selection(Result):
    keep: int  # only this number goes to the model, whose folds each pick their own features
    ranking: list[Pick]
    curve: dict[int, float]  # a small model's AUC, by the number of features
    leaks: list[str]


@cached_task(version=4, libraries=["lightgbm"])
def select_features(
    split: Split,
    count: int | None = None,
    criterion: Criterion = "quotient",
    seed: int = 0,
    supplied: list[str] | None = None,
) -> Selection:
    """Keep `count` features, or else as many as cross-validation finds best.

    Only a column that the user `supplied` can be a leak. By default that is every one.

    >>> import polars as pl
    >>> from wayfolk.tasks.node import compute
    >>> from wayfolk.tasks.splitting import Features, SplitSettings, split_people
    >>> k = pl.int_range(200)
    >>> rows = pl.select(person_id=k, noise=k % 7, left=k // 100, _label=k // 100).lazy()
    >>> split = compute(split_people, [Features(rows=rows)], SplitSettings())
    >>> compute(select_features, split).leaks
    ['left']
    """
    training = split.examples(TRAINING)
    names, encoder = training.features.columns, FrameEncoder().fit(training.features)
    codes = bin_columns(encoder.transform(training.features), encoder.category_positions_)
    order, scores = rank_features(codes, training.labels, RANKED, criterion)

    sample = training.sample(CURVE_ROWS, seed)
    splits = fold_rows(assign_folds(sample.labels, 3, seed, sample.groups))
    matrix, alone = encoder.transform(sample.features), measure_each_column(sample, seed)
    curve = measure_counts(matrix, encoder.category_positions_, sample.labels, splits, criterion)
    keep = min(count or choose_count(curve), len(names))
    leaks = find_leaks(
        {name: alone[name] for name in names if supplied is None or name in supplied}
    )
    ranking = [
        Pick(names[k], score, alone[names[k]]) for k, score in zip(order, scores, strict=True)
    ]
    notes = Notes(metrics={"features_kept": keep, "mrmr_order": [pick.name for pick in ranking]})
    return Selection(
        keep=keep,
        ranking=ranking,
        curve={size: trial.auc for size, trial in curve.items()},
        leaks=list(leaks),
        notes=describe_leaks(leaks) + notes,
    )


def measure_each_column(examples: Examples, seed: int = 0) -> dict[str, float]:
    """Each column's cross-validated AUC by itself; with several classes, its mean over them."""
    if not examples.features.width:
        return {}
    encoder, labels = FrameEncoder().fit(examples.features), examples.labels
    codes = bin_columns(encoder.transform(examples.features), encoder.category_positions_, 30)
    splits, classes = fold_rows(assign_folds(labels, 3, seed, examples.groups)), np.unique(labels)
    aucs = [
        measure_alone(codes, (labels == one).astype(np.int64), splits)
        for one in (classes if len(classes) > 2 else classes[-1:])
    ]
    return dict(zip(examples.features.columns, np.mean(aucs, axis=0).tolist(), strict=True))


def find_leaks(aucs: dict[str, float]) -> dict[str, float]:
    """The columns that alone nearly give the label, the worst first."""
    ranked = sorted(aucs, key=lambda name: -aucs[name])
    return {name: aucs[name] for name in ranked if aucs[name] >= LEAK_AUC}


def describe_leaks(leaks: dict[str, float]) -> Notes:
    alerts = [
        f"Likely leak: '{name}' alone nearly gives the answer away. If it is known only after the "
        "outcome, list it under `ignore`. Until then the figures here are too good, and the model "
        "goes into use only with --promote."
        for name in leaks
    ]
    return Notes(alerts=alerts, metrics={"leaks": list(leaks)})
