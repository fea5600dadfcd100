"""The apps that tell most about a target, by information gain."""

from typing import Self

import numpy as np
from scipy import sparse
from scipy.special import entr
from sklearn.base import BaseEstimator

from wayfolk.models.apps.features import AppFeatures


def count_owners(installed: sparse.csr_array, codes: np.ndarray) -> np.ndarray:
    """Apps by classes: how many people of each class have each app."""
    return installed.T @ np.eye(codes.max() + 1)[codes]


def information_gain(installed: sparse.csr_array, codes: np.ndarray) -> np.ndarray:
    """H(target) − H(target given installed) for each app, in bits."""

    def total_entropy(counts: np.ndarray) -> np.ndarray:
        return entr(counts).sum(axis=-1) - entr(counts.sum(axis=-1))

    everyone, owners = np.bincount(codes), count_owners(installed, codes)
    gain = total_entropy(everyone) - total_entropy(owners) - total_entropy(everyone - owners)
    return gain.clip(0) / len(codes) / np.log(2)


class Preferences(BaseEstimator):
    """All of a person's features as one matrix: the dense ones, then TF-IDF × gain of the apps
    that are among the `count` most telling for any of the problems."""

    def __init__(self, count: int = 100) -> None:
        self.count = count

    def fit(self, features: AppFeatures, problems: list[np.ndarray]) -> Self:
        """Each problem is a class code for every row, negative where it is unknown."""
        gains = np.zeros(features.installed.shape[1])
        for codes in problems:
            known = np.flatnonzero(codes >= 0)
            if len(known):
                gain = information_gain(features.installed[known], codes[known])
                best = np.argsort(-gain, kind="stable")[: self.count]
                gains[best] = np.maximum(gains[best], gain[best])
        self.apps_ = np.flatnonzero(gains)
        self.gains_ = gains[self.apps_].astype(np.float32)
        return self

    def transform(self, features: AppFeatures) -> np.ndarray:
        preferences = features.frequencies[:, self.apps_].toarray() * self.gains_
        return np.hstack([features.activity, features.profile, features.vectors, preferences])
