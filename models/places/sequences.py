"""The paper's second baseline: frequent sequences, mined for each cluster of people."""

from typing import Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.preprocessing import normalize

from wayfolk.models.places.histories import Histories, Questions
from wayfolk.models.places.population import Population, commonest, count_pairs, look_up
from wayfolk.models.places.rankings import RANKS, Ranking, in_batches, mix

_MOST_CLUSTERS = 50
_LONGER = 20  # how much more a match counts than one that is a place shorter


class FrequentSequences(BaseEstimator):
    """Clusters people by where they go, and follows the longest match in their cluster's tree.

    A node of the tree is a sequence of up to `depth` places. It keeps the places that followed it
    at least `min_support` times; the root keeps the cluster's commonest places.
    """

    def __init__(self, depth: int = 5, min_support: int = 2, seed: int = 0) -> None:
        self.depth = depth
        self.min_support = min_support
        self.seed = seed

    def fit(self, histories: Histories) -> Self:
        """Cluster the people and mine each cluster's sequences."""
        from sklearn.cluster import KMeans

        self.population_ = Population().fit(histories)
        shape = len(histories.people), len(histories.places)
        habits = normalize(count_pairs(histories.person, histories.track.place, shape))
        distinct = len(np.unique(habits @ np.random.default_rng(0).random(shape[1])))
        clusters = min(int(np.sqrt(distinct)) * 2, distinct, _MOST_CLUSTERS)
        kmeans = KMeans(clusters, n_init=1, max_iter=20, random_state=self.seed).fit(habits)
        self.centres_ = sparse.csr_matrix(normalize(kmeans.cluster_centers_).round(4).T)
        questions = histories.ask_from(histories.cuts(0))
        cluster = self._nearest_centres(habits)[histories.person[questions.stop]]
        paths = self._paths(cluster, histories.windows(questions, self.depth))
        self.nodes_, node = np.unique(paths.ravel(), return_inverse=True)
        answers = np.repeat(histories.track.place[questions.stop], self.depth + 1)
        counts = count_pairs(node, answers, (len(self.nodes_), shape[1]))
        counts = counts.multiply(counts >= self.min_support).tocsr()
        is_frequent = counts.getnnz(axis=1) > 0
        self.nodes_, counts = self.nodes_[is_frequent], counts[is_frequent]
        self.following_ = commonest(counts, RANKS + 1)
        shares = look_up(counts, np.arange(len(self.following_))[:, None], self.following_)
        self.shares_ = shares / shares.sum(axis=1, keepdims=True).clip(1)
        return self

    def rank(self, histories: Histories, questions: Questions) -> Ranking:
        """Rank the next places. A person's cluster comes from their earlier visits."""

        def rank_batch(batch: Questions) -> Ranking:
            windows = histories.windows(batch, self.depth)
            paths = self._paths(self._nearest_centres(self._habits(histories, batch)), windows)
            node = np.searchsorted(self.nodes_, paths)
            is_known = np.append(self.nodes_, np.uint64(0))[node] == paths
            node[~is_known] = -1
            weights = is_known * float(_LONGER) ** np.arange(self.depth + 1)
            weights /= weights.sum(axis=1, keepdims=True).clip(1)
            parts = [
                (weight[:, None], Ranking(self.following_[level], self.shares_[level]))
                for weight, level in zip(weights.T, node.T, strict=True)
            ]
            return mix(windows[:, -1], *parts)

        return in_batches(rank_batch, questions, 1024)

    def _habits(self, histories: Histories, questions: Questions) -> sparse.csr_matrix:
        lengths = questions.stop - questions.first
        ends = np.append(0, lengths.cumsum())
        visits = np.arange(ends[-1]) + np.repeat(questions.first - ends[:-1], lengths)
        parts = np.ones(len(visits), np.float32), histories.track.place[visits], ends
        habits = sparse.csr_matrix(parts, shape=(len(lengths), len(histories.places)))
        return habits[:, : self.centres_.shape[0]]

    def _nearest_centres(self, habits: sparse.csr_matrix) -> np.ndarray:
        return (habits @ self.centres_).toarray().argmax(axis=1)

    def _paths(self, cluster: np.ndarray, windows: np.ndarray) -> np.ndarray:
        """Return a 64-bit key for the cluster with its last 0, 1, ... `depth` places."""
        steps = np.column_stack([cluster, windows[:, ::-1]]) + 2
        factors = np.random.default_rng(0).integers(2**63, size=self.depth + 1, dtype=np.uint64)
        return (steps.astype(np.uint64) * (2 * factors + 1)).cumsum(axis=1)
