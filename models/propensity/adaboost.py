"""AdaBoost over decision stumps (SAMME), with splits found on histograms."""

from typing import Self

import numpy as np
from scipy.special import expit
from sklearn.base import BaseEstimator

from wayfolk.models.compiling import compiled
from wayfolk.models.mrmr import quantile_edges

BINS = 256


@compiled
def find_stump(codes: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> tuple:
    """The column and bin whose split is purest by Gini, and the class that each side votes for."""
    histograms = np.zeros((codes.shape[1], 2, BINS))
    for row in range(len(codes)):
        label, weight = labels[row], weights[row]
        for column in range(codes.shape[1]):
            histograms[column, label, codes[row, column]] += weight
    no, yes = histograms[0, 0].sum(), histograms[0, 1].sum()
    best, stump = -1.0, (0, BINS, yes > no, yes > no)
    for column in range(codes.shape[1]):
        low_no = low_yes = 0.0
        for edge in range(BINS - 1):
            low_no += histograms[column, 0, edge]
            low_yes += histograms[column, 1, edge]
            high_no, high_yes = no - low_no, yes - low_yes
            if min(low_no + low_yes, high_no + high_yes) > 1e-12:
                purity = (low_no**2 + low_yes**2) / (low_no + low_yes)
                purity += (high_no**2 + high_yes**2) / (high_no + high_yes)
                if purity > best:
                    best, stump = purity, (column, edge, low_yes > low_no, high_yes > high_no)
    return stump


class AdaBoost(BaseEstimator):
    """scikit-learn's AdaBoost with its default stumps, on at most 256 quantile bins a column."""

    def __init__(self, rounds: int = 50, learning_rate: float = 1.0) -> None:
        self.rounds = rounds
        self.learning_rate = learning_rate

    def fit(self, matrix: np.ndarray, labels: np.ndarray) -> Self:
        edges = [np.append(quantile_edges(column, BINS), np.inf) for column in matrix.T]
        by_column = np.array(list(map(np.searchsorted, edges, matrix.T)), dtype=np.uint8)
        codes, labels = by_column.T.copy(), labels.astype(np.uint8)
        weights = np.full(len(labels), 1 / len(labels))
        stumps = []
        for _ in range(self.rounds):
            column, edge, low, high = find_stump(codes, labels, weights)
            is_wrong = (((by_column[column] > min(edge, BINS - 1)) & (low != high)) ^ low) != labels
            error = np.clip(weights @ is_wrong, 1e-10, 0.5)
            say = self.learning_rate * np.log((1 - error) / error)
            threshold = edges[column][min(edge, len(edges[column]) - 1)]
            stumps.append((column, threshold, say * (2 * low - 1), say * (2 * high - 1)))
            if not 1e-10 < error < 0.5:
                break
            weights *= 1 + np.expm1(say) * is_wrong
            weights /= weights.sum()
        self.stumps_ = np.array(stumps)
        return self

    def chances(self, matrix: np.ndarray) -> np.ndarray:
        votes = np.zeros(len(matrix))
        for column, threshold, low, high in self.stumps_:
            votes += low + (high - low) * (matrix[:, int(column)] > threshold)
        return expit(2 * votes / (np.abs(self.stumps_[:, 2]).sum() or 1))
