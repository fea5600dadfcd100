"""How far predicted ties and families agree with the known ones, counted for each person.

A measure is the ratio of two sums of these counts, so any set of people can be judged or resampled.
"""

import numpy as np

from wayfolk.models.families.labels import Labels
from wayfolk.models.families.network import UNKNOWN

Ratio = np.ndarray  # a row for each person: the numerator's and the denominator's share


def count_ties(ends: np.ndarray, labels: Labels, predicted: np.ndarray) -> dict[str, Ratio]:
    """F1, precision, recall and accuracy over the labelled ties, each counted at its first end."""
    known = labels.ties != UNKNOWN
    truth, said, owner = labels.ties[known] == 1, predicted[known], ends[known, 0]
    hits, true, flagged, right, ties = (
        np.bincount(owner, values, minlength=len(labels.families))
        for values in (truth & said, truth, said, truth == said, np.ones(len(owner)))
    )
    return {
        "F1": np.column_stack([2 * hits, true + flagged]),
        "Precision": np.column_stack([hits, flagged]),
        "Recall": np.column_stack([hits, true]),
        "Accuracy": np.column_stack([right, ties]),
    }


def count_families(ends: np.ndarray, labels: Labels, found: np.ndarray) -> dict[str, Ratio]:
    """Pair F1, B-cubed precision and recall, and the families of two or more found exactly.

    Where families were listed, only listed people count. Where ties were labelled, the pairs are
    those ties.
    """
    known = labels.families != UNKNOWN
    true_size = _size_of(labels.families[known])
    found_size = _size_of(found[known]) if labels.listed else _size_of(found)[known]
    shared = _size_of(labels.families[known].astype(np.int64) * len(found) + found[known])
    is_exact = 2 * shared == true_size + found_size
    family_share = np.where(true_size > 1, 1 / true_size, 0)

    def ratio(above: np.ndarray, below: np.ndarray | int) -> Ratio:
        counts = np.zeros((len(found), 2))
        counts[known, 0], counts[known, 1] = above, below
        return counts

    return {
        "Pair F1": ratio(2 * (shared - 1), true_size + found_size - 2)
        if labels.listed
        else count_ties(ends, labels, found[ends[:, 0]] == found[ends[:, 1]])["F1"],
        "B-cubed precision": ratio(shared / found_size, 1),
        "B-cubed recall": ratio(shared / true_size, 1),
        "Exact matches": ratio(np.where(is_exact, family_share, 0), family_share),
    }


def sum_by_group(counts: Ratio, groups: np.ndarray) -> Ratio:
    return np.column_stack([np.bincount(groups, column) for column in counts.T])


def measure(counts: Ratio) -> float:
    above, below = counts.sum(axis=0)
    return float(above / below) if below else 0.0


def linearize(counts: Ratio) -> np.ndarray:
    """A score for each row, with the ratio's mean and standard error (the delta method)."""
    ratio, below = measure(counts), max(counts[:, 1].sum(), 1)
    return ratio + (counts[:, 0] - ratio * counts[:, 1]) * len(counts) / below


def _size_of(groups: np.ndarray) -> np.ndarray:
    _, group, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    return sizes[group]
