"""The nodes that tune the learners, train the model, and train it again on every labelled row."""

import copy
import time
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from threadpoolctl import threadpool_limits

from wayfolk.jobs.outbound import OutboundJob
from wayfolk.models.encoding import FrameEncoder
from wayfolk.models.folds import assign_folds, fold_rows
from wayfolk.models.propensity.blend import CalibratedBlend, derive_fold
from wayfolk.models.propensity.derived import DerivedColumns
from wayfolk.models.propensity.portfolio import PORTFOLIO, choose_recipes
from wayfolk.models.propensity.stack import PaperColumns, ThreeLevelStack
from wayfolk.models.propensity.tuning import tune_learners, tune_trees
from wayfolk.storage.stored import Parts, Stored
from wayfolk.tasks.node import stored
from wayfolk.tasks.propensity.split import SPARE, TEST, TRAINING, Examples


@dataclass(frozen=True)
class Effort:
    """Budgets count work, not seconds, so that a result does not depend on the machine."""

    trials: int  # of Bayesian optimisation, for each learner
    tuning_rows: int  # for `paper`
    trial_rows: int  # for `auto`
    work: float  # for one fit of auto's learners to the trial's rows, in `work_per_row`'s units
    learning_rate: float


EFFORTS = {
    "quick": Effort(4, 2000, 10_000, 1e9, 0.15),
    "normal": Effort(10, 5000, 100_000, 5.5e9, 0.1),
    "thorough": Effort(24, 20_000, 300_000, 60e9, 0.04),
}


@stored
def tune_stack(split: Stored, selection: Stored, job: OutboundJob) -> Parts:
    """The learners' `settings`, from a sample of the training rows."""
    training, effort = Examples.read(split, TRAINING), EFFORTS[job.effort]
    is_paper, keep = job.method == "paper", selection.value("keep")
    sample = training.sample(effort.tuning_rows if is_paper else effort.trial_rows, job.seed)
    encoder = FrameEncoder().fit(sample.features)
    matrix, labels = encoder.transform(sample.features), sample.labels
    splits = fold_rows(assign_folds(labels, 3, job.seed, sample.groups))
    with threadpool_limits(1):
        if is_paper:
            columns = PaperColumns(keep, job.criterion, encoder.category_positions_)
            prepared = columns.fit(matrix, labels).transform(matrix)
            settings = tune_learners(prepared, labels, splits, effort.trials, job.seed)
            return {"settings": settings, "metrics": {"settings": settings}}
        derived = DerivedColumns(encoder.category_positions_, keep, job.criterion, job.seed)
        _, fold = derive_fold(derived, matrix, labels, sample.groups, splits[0])
        recipes = dict(PORTFOLIO)
        if job.effort == "thorough":
            recipes["tuned trees"] = tune_trees(fold, effort.trials, job.seed)
        groups = sample.groups[splits[0][1]]
        chosen, aucs = choose_recipes(
            recipes, fold, groups, effort.work, effort.learning_rate, job.seed
        )
    return {"settings": chosen, "metrics": {"trial_auc": aucs}}


@stored
def fit_stack(split: Stored, selection: Stored, tuning: Stored, job: OutboundJob) -> Parts:
    """The `estimator`, its `out_of_fold` chances, and the `threshold` with their best F1."""
    training = Examples.read(split, TRAINING)
    settings, keep = tuning.value("settings"), selection.value("keep")
    shared: dict[str, Any] = {"criterion": job.criterion, "folds": job.fold_count, "seed": job.seed}
    estimator = (
        ThreeLevelStack(keep, settings=settings, **shared)
        if job.method == "paper"
        else CalibratedBlend(settings, keep, **shared)
    )
    started = time.process_time()
    chances = estimator.fit_out_of_fold(training.features, training.labels, training.groups)
    return {
        "seconds": time.process_time() - started,
        "estimator": estimator,
        "out_of_fold": pl.DataFrame(chances),
        "threshold": find_threshold(training.labels, chances["score"]),
        **{
            side: estimator.predict_proba(Examples.read(split, side).features)[:, 1]
            for side in (TEST, SPARE)
        },
    }


@stored
def fit_model(split: Stored, planned: Stored, stack: Stored) -> Parts:
    """The model to store, and each labelled row's score from a model that never saw it."""
    everyone = Examples.read(split, TRAINING, TEST, SPARE)
    estimator = copy.deepcopy(stack.estimator("estimator"))
    estimator.refit(everyone.features, everyone.labels, everyone.groups)
    rows = (
        split.scan("rows").select("person_id", "_time", "_fingerprint", "_label", "_side").collect()
    )
    scores, sides = np.zeros(len(rows)), rows["_side"].to_numpy()
    scores[sides == TRAINING] = stack.frame("out_of_fold")["score"].to_numpy()
    for side in (TEST, SPARE):
        scores[sides == side] = stack.array(side)
    effects = np.abs(estimator.explain(everyone.sample(5000, 0).features)).mean(
        axis=0, dtype=np.float64
    )
    return {
        "model/estimator": estimator,
        "model/plan": planned.value("plan"),
        "model/decision": {
            "threshold": stack.value("threshold"),
            "candidates_only": split.value("metrics")["candidates_only"],
            "effects": [
                [estimator.columns_[k], effects[k]]
                for k in np.argsort(-effects, kind="stable")
                if effects[k]
            ],
        },
        "people/trained": rows.drop("_side").with_columns(score=scores),
    }


def find_threshold(labels: np.ndarray, scores: np.ndarray) -> float:
    """The threshold with the best F1, halfway to the next score below."""
    values, positions = np.unique(-scores, return_inverse=True)
    flagged, hits = np.bincount(positions).cumsum(), np.bincount(positions, labels).cumsum()
    best = int((hits / (flagged + labels.sum())).argmax())
    return float(-values[best : best + 2].mean())
