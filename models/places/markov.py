"""The counting baselines: the most frequent place, Markov with back-off, and weighted Markov."""

from typing import Self

import numpy as np
from sklearn.base import BaseEstimator

from wayfolk.models.compiling import compiled
from wayfolk.models.places.histories import Histories, Questions, Track
from wayfolk.models.places.population import Population, look_up, pick
from wayfolk.models.places.rankings import RANKS, Ranking, in_batches, mix
from wayfolk.models.places.tallies import recall

_BACK_OFF = 0.5  # the visits that a coarser count is worth; under 1, so it only breaks ties


class MarkovChain(BaseEstimator):
    """A weighted sum of a person's own one- to `order`-step transitions.

    It backs off to their most frequent places, and from those to everyone's. So `order=0` is the
    most frequent place and `order=1` first-order Markov. Each step is weighted by how often it
    alone was right in training.
    """

    def __init__(self, order: int = 1) -> None:
        self.order = order

    def fit(self, histories: Histories) -> Self:
        """Count the population's visits, and weigh the steps."""
        self.population_ = Population().fit(histories)
        hits = np.ones(self.order)
        if self.order > 1:
            questions = histories.ask_from(histories.cuts(0.5)).sample(5000)
            answers, size = histories.track.place[questions.stop], len(histories.places)
            for step, alone in enumerate(np.eye(self.order)):
                places = _rank_own(histories.track, questions, alone, size)[0]
                hits[step] += (places[:, 0] == answers).sum()
        self.weights_ = hits / hits.sum()
        return self

    def rank(self, histories: Histories, questions: Questions) -> Ranking:
        """Rank the next places."""

        def rank_batch(batch: Questions) -> Ranking:
            own = Ranking(*_rank_own(histories.track, batch, self.weights_, len(histories.places)))
            here = histories.windows(batch, 1)[:, 0]
            least = np.where(own.places >= 0, own.probabilities, 1).min(axis=1, keepdims=True)
            left = 1 - own.probabilities.sum(axis=1, keepdims=True)
            crowd = self._everyone(here)
            is_own = _is_listed(crowd.places, own.places)
            others = crowd._replace(places=np.where(is_own, -1, crowd.places))
            return mix(here, (1, own), (np.minimum(left, least), others))

        return in_batches(rank_batch, questions, 4096)

    def _everyone(self, here: np.ndarray) -> Ranking:
        crowd = self.population_
        popular = np.tile(crowd.popular_, (len(here), 1))
        visited = Ranking(popular, crowd.visits_[popular] / crowd.visits_.sum())
        if not self.order:
            return visited
        following = crowd.successors_[np.minimum(here, len(crowd.visits_))]
        moves = look_up(crowd.moves_, here[:, None], following)
        total = pick(crowd.visits_, here)[:, None] + _BACK_OFF
        places = np.hstack([following, np.where(_is_listed(popular, following), -1, popular)])
        return Ranking(places, np.hstack([moves, _BACK_OFF * visited.probabilities]) / total)


def _is_listed(places: np.ndarray, lists: np.ndarray) -> np.ndarray:
    return (places[:, :, None] == lists[:, None, :]).any(axis=2)


@compiled
def _rank_own(
    track: Track, questions: Questions, weights: np.ndarray, size: int
) -> tuple[np.ndarray, np.ndarray]:
    """Rank each person's own places. Of two with the same counts the more recent comes first."""
    count, number_of = len(questions.stop), np.full(size, -1, np.int64)
    places, probabilities = np.full((count, RANKS), -1, np.int64), np.zeros((count, RANKS))
    for question in range(count):
        past, seen = recall(track, questions, question, number_of)
        chances = _own_chances(past.place, len(seen), weights)
        for rank in range(min(RANKS, len(seen) - 1)):
            best = chances.argmax()
            places[question, rank], probabilities[question, rank] = seen[best], chances[best]
            chances[best] = -1
        for place in seen:
            number_of[place] = -1
    return places, probabilities


@compiled
def _own_chances(place: np.ndarray, size: int, weights: np.ndarray) -> np.ndarray:
    shares, chances, elsewhere = np.zeros(size), np.zeros(size), 1
    for there in place:
        shares[there] += there > 0
        elsewhere += there > 0
    for step in range(1, len(weights) + 1):
        counts, total = np.zeros(size), _BACK_OFF
        for at in range(step, len(place)):
            if place[at - step] == place[-step] and place[at] > 0:
                counts[place[at]] += 1
                total += 1
        for there in range(size):
            smoothed = counts[there] + _BACK_OFF * shares[there] / elsewhere
            chances[there] += weights[step - 1] * smoothed / total
    for there in range(size * (len(weights) == 0)):
        chances[there] = shares[there] / elsewhere
    return chances
