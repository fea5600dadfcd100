"""Quick cross-validated trials of features: each by itself, and the first few that mRMR picks."""

from typing import NamedTuple

import numpy as np
from sklearn.metrics import roc_auc_score

from wayfolk.models.folds import Split, cross_fit, take_rows
from wayfolk.models.losses import logit_losses, sure_gain
from wayfolk.models.mrmr import GAP, Criterion, bin_columns, rank_features
from wayfolk.models.trees import BoostedTrees

COUNTS = (1, 3, 5, 10, 15, 25, 50, 100, 200)
FEW = 50
QUICK_TREES = {"num_leaves": 8, "learning_rate": 0.2, "max_bin": 31, "lambda_l2": 10}
QUICK_TREES["bin_construct_sample_cnt"] = 2000


class Trial(NamedTuple):
    auc: float
    losses: np.ndarray  # each row's, out of fold


def measure_alone(codes: np.ndarray, labels: np.ndarray, splits: list[Split]) -> np.ndarray:
    """Each binned column's AUC by itself, when its bins are ordered on other rows."""
    cells = codes.astype(np.int64) * 2 + labels + 2 * (GAP + 1) * np.arange(len(codes))[:, None]

    def count(rows: np.ndarray) -> np.ndarray:
        counts = np.bincount(cells[:, rows].ravel(), minlength=len(codes) * 2 * (GAP + 1))
        return counts.reshape(len(codes), GAP + 1, 2)

    won, pairs = np.zeros(len(codes)), 0
    for training, held_out in splits:
        seen, tested = count(training), count(held_out)
        rates = (seen[..., 1] + labels.mean()) / (seen.sum(axis=2) + 1)
        is_above = (np.sign(rates[:, :, None] - rates[:, None, :]) + 1) / 2
        won += np.einsum("fa,fab,fb->f", tested[..., 1], is_above, tested[..., 0])
        pairs += labels[held_out].sum() * (1 - labels[held_out]).sum()
    return won / max(pairs, 1)


def measure_counts(
    matrix: np.ndarray,
    category_positions: list[int],
    labels: np.ndarray,
    splits: list[Split],
    criterion: Criterion,
) -> dict[int, Trial]:
    """How a small model fares on mRMR's first picks and on all columns. Each fold picks its own."""
    width = matrix.shape[1]
    # `choose_count` doubles a count, and ranking costs most for the last picks.
    counts = [count for count in COUNTS if (count if count < FEW else 2 * count) < width]

    def try_fold(rows: np.ndarray, others: np.ndarray) -> tuple[None, np.ndarray]:
        training, held_out = take_rows(matrix, rows), take_rows(matrix, others)
        codes = bin_columns(training, category_positions)
        order, _ = rank_features(codes, labels[rows], max(counts, default=1), criterion)
        trees = BoostedTrees(QUICK_TREES, 40)
        logits = [
            trees.fit(training[:, kept], labels[rows]).logits(held_out[:, kept])
            for kept in [*(order[:count] for count in counts), np.arange(width)]
        ]
        return None, np.column_stack(logits)

    _, logits = cross_fit(try_fold, splits)
    return {
        count: Trial(float(roc_auc_score(labels, row)), logit_losses(labels, row))
        for count, row in zip([*counts, width], logits.T, strict=True)
    }


def choose_count(trials: dict[int, Trial]) -> int:
    """All columns, unless fewer are clearly better, or a wide table's first 200 are as good."""
    width = max(trials)

    def beats_all(count: int, errors: float) -> bool:
        return sure_gain(trials[width].losses - trials[count].losses, errors) > 0

    best = min(trials, key=lambda count: trials[count].losses.mean())
    if beats_all(best, 3):
        # A larger model, on more rows, finds use for more columns than the trial did.
        return min(2 * best, width)
    return COUNTS[-1] if COUNTS[-1] in trials and beats_all(COUNTS[-1], -1) else width
