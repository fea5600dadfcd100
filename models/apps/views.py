"""The two views of a person that co-training sets against each other."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.cluster import AgglomerativeClustering
from sklearn.preprocessing import normalize

from wayfolk.models.apps.embeddings import AppEmbedding
from wayfolk.models.apps.features import AppCounts, scale, shares

CATEGORIES = 38
MAX_CATEGORIES = 100
VIEW_NAMES = {
    "time": ("Installed apps", "Time of use"),
    "share": ("Installed apps", "Share of uses"),
    "halves": ("First half of the apps", "Second half of the apps"),
}


@dataclass(eq=False, repr=False)
class TwoViews(BaseEstimator):
    """Apps per category, beside the mean time per use in each.

    Without durations the second view is the share of uses (`kind_` is "share"). Without usage the
    views count two disjoint halves of the apps ("halves"). Without categories, apps that go
    together are grouped. With `embedded`, each view is its apps' principal axes instead.
    """

    embedded: bool = False

    def fit(self, counts: AppCounts, membership: sparse.csr_array) -> Self:
        """`membership` is apps by categories, both commonest first."""
        self.kind_ = "time" if counts.seconds.nnz else "share" if counts.launches.nnz else "halves"
        if self.embedded:
            self.embeddings_ = [AppEmbedding(16).fit(view) for view in self._weigh_apps(counts)]
            return self
        groups = membership if membership.shape[1] else learn_categories(counts.installed)
        groups = [scale(groups[:, :MAX_CATEGORIES], apps[:, None]) for apps in self._apps(counts)]
        self.groups_ = [group[:, group.sum(axis=0) > 0] for group in groups]
        return self

    def transform(self, counts: AppCounts) -> np.ndarray:
        """Both views side by side, of equal width. People with no usage have NaN in the second."""
        views = self._embed(counts) if self.embedded else self._count(counts)
        width = max(1, *(view.shape[1] for view in views))
        first, second = (np.pad(view, [(0, 0), (0, width - view.shape[1])]) for view in views)
        if self.kind_ != "halves":
            second[self._usage(counts).sum(axis=1) == 0] = np.nan
        return np.hstack([first, second], dtype=np.float32)

    def _apps(self, counts: AppCounts) -> list[np.ndarray]:
        is_even = np.arange(counts.installed.shape[1]) % 2 == 0
        return [is_even, ~is_even] if self.kind_ == "halves" else [np.ones_like(is_even)] * 2

    def _usage(self, counts: AppCounts) -> sparse.csr_array:
        return {"time": counts.seconds, "share": counts.launches}.get(self.kind_, counts.installed)

    def _count(self, counts: AppCounts) -> list[np.ndarray]:
        first = (counts.installed @ self.groups_[0]).toarray()
        second = self._usage(counts) @ self.groups_[1]
        if self.kind_ == "time":
            second = second / (counts.launches @ self.groups_[1]).toarray().clip(1)
        elif self.kind_ == "share":
            second = 100 * shares(second) if second.shape[1] else second
        return [np.log1p(first), np.log1p(second.toarray())]

    def _weigh_apps(self, counts: AppCounts) -> list[sparse.csr_array]:
        views = zip((counts.installed, self._usage(counts)), self._apps(counts), strict=True)
        return [normalize(scale(matrix.log1p(), apps)) for matrix, apps in views]

    def _embed(self, counts: AppCounts) -> list[np.ndarray]:
        pairs = zip(self.embeddings_, self._weigh_apps(counts), strict=True)
        return [embedding.transform(view) for embedding, view in pairs]


def learn_categories(installed: sparse.csr_array) -> sparse.csr_array:
    """Group the common apps by who has them. Where apps are few, each is a category."""
    apps = installed.shape[1]
    if apps <= 2 * CATEGORIES:
        return sparse.eye_array(apps, dtype=np.float32, format="csr")
    axes = AppEmbedding(CATEGORIES).fit(normalize(installed)).axes_
    places = normalize(np.pad(axes, [(0, 0), (0, 1)]))
    category = AgglomerativeClustering(CATEGORIES).fit_predict(places)
    entries = np.ones(len(category), dtype=np.float32), (np.arange(len(category)), category)
    return sparse.csr_array(entries, shape=(apps, CATEGORIES))
