"""The baselines that count: the most frequent place, Markov chains and frequent sequences."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.preprocessing import normalize

from wayfolk.models.compiling import compiled
from wayfolk.models.next_location.histories import Histories, Queries, Track
from wayfolk.models.next_location.population import (
    Population,
    commonest,
    count_pairs,
    look_up,
    pick,
)
from wayfolk.models.next_location.rankings import RANKS, Ranking, mix, rank_in_batches
from wayfolk.models.next_location.tallies import recall

_BACK_OFF = 0.5  # the visits that a coarser count is worth; under 1, so it only breaks ties
_MOST_CLUSTERS = 50
_LONGER = 20  # how much more a match counts than one that is a place shorter


@dataclass(eq=False, repr=False)
class MarkovChain(BaseEstimator):
    """A weighted sum of a person's own one- to `order`-step transitions.

    It backs off to their most frequent places, and from those to everyone's. So `order=0` is the
    most frequent place and `order=1` first-order Markov. Each step is weighted by how often it
    alone was right in training.
    """

    order: int = 1

    def fit(self, histories: Histories) -> Self:
        """Count the population's visits, and weigh the steps."""
        self.population_ = Population().fit(histories)
        hits = np.ones(self.order)
        if self.order > 1:
            queries = histories.ask_later(0.5).sample(5000)
            answers, size = histories.track.place[queries.stop], len(histories.places)
            for step, alone in enumerate(np.eye(self.order)):
                places = _rank_own(histories.track, queries, alone, size)[0]
                hits[step] += (places[:, 0] == answers).sum()
        self.weights_ = hits / hits.sum()
        return self

    def rank(self, histories: Histories, queries: Queries) -> Ranking:
        """Rank the next places."""

        def rank_batch(batch: Queries) -> Ranking:
            own = Ranking(*_rank_own(histories.track, batch, self.weights_, len(histories.places)))
            here = histories.windows(batch, 1)[:, 0]
            least = np.where(own.places >= 0, own.probabilities, 1).min(axis=1, keepdims=True)
            left = 1 - own.probabilities.sum(axis=1, keepdims=True)
            everyone = self._everyone(here)
            is_own = _is_listed(everyone.places, own.places)
            others = everyone._replace(places=np.where(is_own, -1, everyone.places))
            return mix(here, (1, own), (np.minimum(left, least), others))

        return rank_in_batches(rank_batch, queries, 4096)

    def _everyone(self, here: np.ndarray) -> Ranking:
        everyone = self.population_
        popular = np.tile(everyone.popular_, (len(here), 1))
        visited = Ranking(popular, everyone.visits_[popular] / everyone.visits_.sum())
        if not self.order:
            return visited
        following = everyone.successors_[np.minimum(here, len(everyone.visits_))]
        moves = look_up(everyone.moves_, here[:, None], following)
        total = pick(everyone.visits_, here)[:, None] + _BACK_OFF
        places = np.hstack([following, np.where(_is_listed(popular, following), -1, popular)])
        return Ranking(places, np.hstack([moves, _BACK_OFF * visited.probabilities]) / total)


def _is_listed(places: np.ndarray, lists: np.ndarray) -> np.ndarray:
    return (places[:, :, None] == lists[:, None, :]).any(axis=2)


@compiled
def _rank_own(
    track: Track, queries: Queries, weights: np.ndarray, size: int
) -> tuple[np.ndarray, np.ndarray]:
    """Rank each person's own places. Of two with the same counts the more recent comes first."""
    count, number_of = len(queries.stop), np.full(size, -1, np.int64)
    places, probabilities = np.full((count, RANKS), -1, np.int64), np.zeros((count, RANKS))
    for query in range(count):
        past, seen = recall(track, queries, query, number_of)
        own = _own_probabilities(past.place, len(seen), weights)
        for rank in range(min(RANKS, len(seen) - 1)):
            best = own.argmax()
            places[query, rank], probabilities[query, rank] = seen[best], own[best]
            own[best] = -1
        for place in seen:
            number_of[place] = -1
    return places, probabilities


@compiled
def _own_probabilities(place: np.ndarray, size: int, weights: np.ndarray) -> np.ndarray:
    shares, probabilities, elsewhere = np.zeros(size), np.zeros(size), 1
    for there in place:
        if there > 0:
            shares[there] += 1
            elsewhere += 1
    if len(weights) == 0:
        return shares / elsewhere
    for step in range(1, len(weights) + 1):
        counts, total = np.zeros(size), _BACK_OFF
        for at in range(step, len(place)):
            if place[at - step] == place[-step] and place[at] > 0:
                counts[place[at]] += 1
                total += 1
        for there in range(size):
            smoothed = counts[there] + _BACK_OFF * shares[there] / elsewhere
            probabilities[there] += weights[step - 1] * smoothed / total
    return probabilities


@dataclass(eq=False, repr=False)
class FrequentSequences(BaseEstimator):
    """Clusters people by where they go, and follows the longest match in their cluster's tree.

    A node of the tree is a sequence of up to `depth` places. It keeps the places that followed it
    at least `min_support` times; the root keeps the cluster's commonest places.
    """

    depth: int = 5
    min_support: int = 2
    seed: int = 0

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
        queries = histories.ask_later(0)
        cluster = self._nearest_centres(habits)[histories.person[queries.stop]]
        paths = self._paths(cluster, histories.windows(queries, self.depth))
        self.nodes_, node = np.unique(paths.ravel(), return_inverse=True)
        answers = np.repeat(histories.track.place[queries.stop], self.depth + 1)
        counts = count_pairs(node, answers, (len(self.nodes_), shape[1]))
        counts = counts.multiply(counts >= self.min_support).tocsr()
        is_frequent = counts.getnnz(axis=1) > 0
        self.nodes_, counts = self.nodes_[is_frequent], counts[is_frequent]
        self.following_ = commonest(counts, RANKS + 1)
        shares = look_up(counts, np.arange(len(self.following_))[:, None], self.following_)
        self.shares_ = shares / shares.sum(axis=1, keepdims=True).clip(1)
        return self

    def rank(self, histories: Histories, queries: Queries) -> Ranking:
        """Rank the next places. A person's cluster comes from their earlier visits."""

        def rank_batch(batch: Queries) -> Ranking:
            windows = histories.windows(batch, self.depth)
            paths = self._paths(self._nearest_centres(self._habits(histories, batch)), windows)
            node = np.searchsorted(self.nodes_, paths)
            is_known = np.append(self.nodes_, np.uint64(0))[node] == paths
            node[~is_known] = -1
            weights = np.where(is_known, float(_LONGER) ** np.arange(self.depth + 1), 0)
            weights /= weights.sum(axis=1, keepdims=True).clip(1)
            parts = [
                (weight[:, None], Ranking(self.following_[level], self.shares_[level]))
                for weight, level in zip(weights.T, node.T, strict=True)
            ]
            return mix(windows[:, -1], *parts)

        return rank_in_batches(rank_batch, queries, 1024)

    def _habits(self, histories: Histories, queries: Queries) -> sparse.csr_matrix:
        lengths = queries.stop - queries.first
        ends = np.append(0, lengths.cumsum())
        visits = np.arange(ends[-1]) + np.repeat(queries.first - ends[:-1], lengths)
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
