"""The nodes that tune a stack, train it, train it again on every labelled row, and score."""

import copy
import time
from typing import Annotated

import numpy as np
import polars as pl
from sklearn.base import clone

from wayfolk.frames import fingerprint_rows
from wayfolk.models import tuning
from wayfolk.models.stacking import Stack
from wayfolk.storage.artifacts import Named
from wayfolk.tasks.backtest import list_learnt
from wayfolk.tasks.node import cached_task
from wayfolk.tasks.results import Model, Notes, Result, Scores
from wayfolk.tasks.selection import Selection
from wayfolk.tasks.splitting import SPARE, TEST, TRAINING, Features, Split, list_features

LIBRARIES = ["lightgbm", "scikit-learn"]
MAIN_INPUTS = 12


class TunedStack(Result):
    estimator: Stack  # unfitted


class FittedStack(Result):
    estimator: Stack
    out_of_fold: pl.DataFrame  # for the training rows: the `score`, and each learner's
    held_out: pl.DataFrame  # `_side` and `score` of every row, from a model that never saw it
    threshold: float  # with the best out-of-fold F1
    seconds: float


class StackModel(Model):
    estimator: Stack
    threshold: float
    effects: dict[str, float]  # each feature's mean effect on the log odds, the largest first
    # `person_id`, `_time`, `_fingerprint`, `_label` and the held-out `score` of each labelled row
    trained: Annotated[pl.LazyFrame, Named("people/trained")]

    def predict(self, rows: pl.DataFrame, recalls: bool = True) -> pl.Series:
        """Each row's score. With `recalls`, a row that was trained on gets its held-out score."""
        keys = ["person_id", "_fingerprint"]
        if not recalls or (trained := self.find_trained(rows)).is_empty():
            return pl.Series("score", self.estimator.predict_proba(rows)[:, 1], pl.Float64)
        trained = trained.sort("_time").unique(keys, keep="last").select(*keys, "score")
        known = rows[keys].join(trained, keys, "left", maintain_order="left")["score"]
        probabilities = self.estimator.predict_proba(rows.filter(known.is_null()))[:, 1]
        return known.scatter(known.is_null().arg_true(), probabilities)

    def find_trained(self, rows: pl.DataFrame) -> pl.DataFrame:
        """The training rows that have the `_fingerprint` of any of these."""
        trained = self.recall("trained", self.trained.collect)
        return trained.filter(trained["_fingerprint"].is_in(rows["_fingerprint"].implode()))

    def select_main_inputs(self, rows: pl.LazyFrame) -> pl.LazyFrame:
        return rows.select(list(self.effects)[:MAIN_INPUTS] or "person_id")


@cached_task(version=2, libraries=LIBRARIES)
def tune_stack(split: Split, stack: Stack, effort: str = "normal") -> TunedStack:
    """Choose or tune the stack's learners, on a sample of the training rows."""
    budget = tuning.EFFORTS[effort]
    rows = budget.rows if stack.is_bagged else budget.paper_rows
    sample = split.examples(TRAINING).sample(rows, stack.seed)
    tuned, found = tuning.tune_stack(stack, sample.features, sample.labels, sample.groups, budget)
    return TunedStack(estimator=tuned, notes=Notes(metrics=found))


@cached_task(version=2, libraries=LIBRARIES)
def fit_stack(split: Split, stack: Stack) -> FittedStack:
    """Train a stack, with its levels and learners, on the training side.

    >>> from wayfolk.tasks.node import compute
    >>> from wayfolk.tasks.splitting import SplitSettings, split_people
    >>> k = pl.int_range(200)
    >>> rows = pl.select(person_id=k, bill=k, _label=k // 100).lazy()
    >>> split = compute(split_people, [Features(rows=rows)], SplitSettings())
    >>> compute(fit_stack, split, Stack(levels=3, prune=False)).estimator.levels_
    3
    """
    training, estimator, started = split.examples(TRAINING), clone(stack), time.process_time()
    out_of_fold = estimator.fit_out_of_fold(training.features, training.labels, training.groups)
    seconds, sides = time.process_time() - started, split.rows.select("_side").collect()
    scores, is_training = np.zeros(len(sides)), (sides["_side"] == TRAINING).to_numpy()
    scores[is_training] = out_of_fold["score"]
    scores[~is_training] = estimator.predict_proba(split.examples(TEST, SPARE).features)[:, 1]
    return FittedStack(
        estimator=estimator,
        out_of_fold=pl.DataFrame(out_of_fold),
        held_out=sides.with_columns(score=scores),
        threshold=find_threshold(training.labels, out_of_fold["score"]),
        seconds=seconds,
    )


@cached_task(version=3, libraries=LIBRARIES)
def refit_stack(split: Split, fitted: FittedStack, selection: Selection) -> StackModel:
    """The model to store, which has learnt from every labelled row."""
    everyone, estimator = split.examples(TRAINING, TEST, SPARE), copy.deepcopy(fitted.estimator)
    estimator.refit(everyone.features, everyone.labels, everyone.groups)
    sizes = np.abs(estimator.explain(everyone.sample(5000, 0).features))
    effects = sizes.mean(axis=0, dtype=np.float64)
    rows = split.rows.select("person_id", "_time", "_fingerprint", "_label", "_is_distinctive")
    rows = rows.with_columns(fitted.held_out["score"])
    copied = pl.when("_is_distinctive").then("_fingerprint")
    return StackModel(
        estimator=estimator,
        threshold=fitted.threshold,
        effects={
            estimator.columns_[k]: effects[k]
            for k in np.argsort(-effects, kind="stable")
            if effects[k]
        },
        trained=rows.drop("_is_distinctive"),
        learnt=list_learnt(rows.with_columns(copied).collect(), "person_id"),
        leaks=selection.leaks,
        notes=Notes(metrics={"levels": estimator.levels_}),
    )


@cached_task(version=1)
def score_people(shards: list[Features], model: StackModel) -> Scores:
    """Each person's `score`, the highest first, and whether it is `predicted` positive."""
    rows = pl.concat(shard.rows for shard in shards).collect()
    rows = rows.with_columns(fingerprint_rows(rows[list_features(rows.columns)]))
    scores = rows.select("person_id", "_fingerprint", score=model.predict(rows)).lazy()
    scores = scores.with_columns(predicted=(pl.col("score") >= model.threshold).cast(pl.Int8))
    return Scores(
        rows=scores.drop("_fingerprint").sort("score", "person_id", descending=[True, False]),
        everyone=scores,
        main_inputs=model.select_main_inputs(rows.lazy()),
    )


def find_threshold(labels: np.ndarray, scores: np.ndarray) -> float:
    """The threshold with the best F1, halfway to the next score below."""
    values, positions = np.unique(-scores, return_inverse=True)
    flagged, hits = np.bincount(positions).cumsum(), np.bincount(positions, labels).cumsum()
    best = int((hits / (flagged + labels.sum())).argmax())
    return float(-values[best : best + 2].mean())
