"""The node that ranks features by mRMR, decides how many to keep, and looks for leaks."""

import numpy as np

from wayfolk.jobs.outbound import OutboundJob
from wayfolk.models.encoding import FrameEncoder
from wayfolk.models.folds import assign_folds, fold_rows
from wayfolk.models.mrmr import bin_columns, rank_features
from wayfolk.models.selection import choose_count, measure_alone, measure_counts
from wayfolk.storage.stored import Parts, Stored
from wayfolk.tasks.node import stored
from wayfolk.tasks.propensity.split import TRAINING, Examples

PAPER_FEATURES = 15
RANKED = 50
CURVE_ROWS = 9000
LEAK_AUC = 0.95


@stored
def select_features(split: Stored, job: OutboundJob) -> Parts:
    """The `ranking` and `curve` for the report, and the number to `keep`; null keeps all.

    Only that number goes to the model, whose folds each pick their own features.
    """
    training = Examples.read(split, TRAINING)
    names, encoder = training.features.columns, FrameEncoder().fit(training.features)
    codes = bin_columns(encoder.transform(training.features), encoder.category_positions_)
    order, scores = rank_features(codes, training.labels, RANKED, job.criterion)

    sample = training.sample(CURVE_ROWS, job.seed)
    matrix, labels = encoder.transform(sample.features), sample.labels
    splits = fold_rows(assign_folds(labels, 3, job.seed, sample.groups))
    alone = measure_alone(bin_columns(matrix, encoder.category_positions_, 30), labels, splits)
    curve = measure_counts(matrix, encoder.category_positions_, labels, splits, job.criterion)
    usual = PAPER_FEATURES if job.method == "paper" else choose_count(curve)
    keep = min(job.features or usual, len(names))
    leaks = {names[k]: alone[k] for k in np.argsort(-alone) if alone[k] >= LEAK_AUC}
    return {
        "keep": keep,
        "ranking": [
            {"name": names[k], "score": score, "auc": alone[k]}
            for k, score in zip(order, scores, strict=True)
        ],
        "curve": [{"Features": count, "AUC": trial.auc} for count, trial in curve.items()],
        "alerts": [
            f"Likely leak: '{name}' alone nearly gives the label (AUC {auc:.3f}). If it is known "
            "only after the outcome, list it under `ignore`; until then the figures here are too "
            "good."
            for name, auc in leaks.items()
        ],
        "metrics": {
            "leaks": list(leaks),
            "features_kept": keep,
            "mrmr_order": [names[k] for k in order],
        },
    }
