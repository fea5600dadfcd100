"""The nodes that tune the learners, train the model, and train it again on every labelled row."""

import copy
import time

import numpy as np
import polars as pl
from sklearn.base import clone

from wayfolk.jobs.outbound import OutboundJob
from wayfolk.models import tuning
from wayfolk.models.stacking import Stack, ThreeLevelStack
from wayfolk.storage.stored import Parts, Stored
from wayfolk.tasks.node import stored
from wayfolk.tasks.propensity.split import SPARE, TEST, TRAINING, Examples


@stored
def tune_stack(split: Stored, selection: Stored, job: OutboundJob) -> Parts:
    """The unfitted `estimator`, tuned on a sample of the training rows."""
    effort, is_paper = tuning.EFFORTS[job.effort], job.method == "paper"
    rows = effort.paper_rows if is_paper else effort.rows
    sample = Examples.read(split, TRAINING).sample(rows, job.seed)
    stack = (ThreeLevelStack() if is_paper else Stack()).set_params(
        n_features=selection.value("keep"),
        criterion=job.criterion,
        folds=job.fold_count,
        seed=job.seed,
    )
    tuned, found = tuning.tune_stack(stack, sample.features, sample.labels, sample.groups, effort)
    return {"estimator": tuned, "metrics": found}


@stored
def fit_stack(split: Stored, tuned: Stored) -> Parts:
    """The `estimator`, its `out_of_fold` probabilities, and the `threshold` with their best F1."""
    training = Examples.read(split, TRAINING)
    estimator = clone(tuned.estimator("estimator"))
    started = time.process_time()
    out_of_fold = estimator.fit_out_of_fold(training.features, training.labels, training.groups)
    return {
        "seconds": time.process_time() - started,
        "estimator": estimator,
        "out_of_fold": pl.DataFrame(out_of_fold),
        "threshold": find_threshold(training.labels, out_of_fold["score"]),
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
        "metrics": {"levels": estimator.levels_},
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
