"""People and their apps as the matrices that classifiers of app use take."""

from dataclasses import dataclass, fields, replace
from typing import Any, Self

import numpy as np
from scipy import sparse
from scipy.special import entr
from sklearn.base import BaseEstimator
from sklearn.utils import check_array


@dataclass(frozen=True)
class AppFeatures:
    """One row a person in every matrix. A part that a method does not use has no columns."""

    installed: sparse.csr_array  # 1 for each app that the person has
    launches: sparse.csr_array  # launches of each app; `installed` where usage is unknown
    frequencies: sparse.csr_array  # the paper's TF-IDF: share of launches × log(people / users)
    documents: sparse.csr_array  # damped TF-IDF of unit length, for linear models
    lengths: np.ndarray  # the length of each row of `documents` before it was scaled
    embedding: np.ndarray  # `documents` on its principal axes
    vectors: np.ndarray  # Applist2vec
    activity: np.ndarray  # the basic features, standardized
    profile: np.ndarray  # the other columns of `people`, standardized
    views: np.ndarray  # the two views side by side; NaN where a person is missing from one

    @classmethod
    def of(cls, X: Any) -> "AppFeatures":
        """Take features as they are, or a plain matrix as both basic features and views."""
        if isinstance(X, AppFeatures):
            return X
        matrix = check_array(X, dtype=np.float32, ensure_all_finite="allow-nan")
        none, no_apps = matrix[:, :0], sparse.csr_array((len(matrix), 0), dtype=np.float32)
        lengths = np.ones((len(matrix), 1), dtype=np.float32)
        activity = np.nan_to_num(matrix)
        return cls(no_apps, no_apps, no_apps, no_apps, lengths, none, none, activity, none, matrix)

    def __len__(self) -> int:
        return len(self.lengths)

    def __getitem__(self, rows: np.ndarray) -> Self:
        return replace(self, **{part.name: getattr(self, part.name)[rows] for part in fields(self)})

    def without(self, *parts: str) -> Self:
        """The same people with the named parts emptied, for an ablation."""
        return replace(self, **{part: getattr(self, part)[:, :0] for part in parts})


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


@dataclass(eq=False, repr=False)
class Preferences(BaseEstimator):
    """All of a person's features as one matrix: the dense ones, then TF-IDF × gain of the apps
    that are among the `count` most telling for any of the problems."""

    count: int = 100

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
