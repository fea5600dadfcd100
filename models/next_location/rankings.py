"""What every next-place model gives: for each query, its likeliest places in order."""

from collections.abc import Callable
from typing import NamedTuple, Protocol, Self

import numpy as np

from wayfolk.models.next_location.histories import Histories, Queries
from wayfolk.models.next_location.population import Population
from wayfolk.models.parallel import in_batches

RANKS = 10


class Ranking(NamedTuple):
    """A row a query. Where places run out, they are -1 with probability 0."""

    places: np.ndarray
    probabilities: np.ndarray

    def find_ranks(self, answers: np.ndarray) -> np.ndarray:
        """The rank of each true place, from 1; infinite where it is not listed."""
        is_right = self.places == answers[:, None]
        return np.where(is_right.any(axis=1), is_right.argmax(axis=1) + 1, np.inf)


class NextPlaceModel(Protocol):
    """`rank` takes histories that are renumbered to `population_.places()`."""

    population_: Population

    def fit(self, histories: Histories) -> Self: ...

    def rank(self, histories: Histories, queries: Queries) -> Ranking: ...


def keep_best(places: np.ndarray, probabilities: np.ndarray) -> Ranking:
    """Keep the `RANKS` likeliest of each row's distinct places; the earlier one wins a tie."""
    room = ((0, 0), (0, max(RANKS - places.shape[1], 0)))
    places = np.pad(places, room, constant_values=-1)
    probabilities = np.where(places < 0, -1, np.pad(probabilities, room))
    best = np.argsort(-probabilities, axis=1, kind="stable")[:, :RANKS]
    places, probabilities = (np.take_along_axis(part, best, 1) for part in (places, probabilities))
    return Ranking(places, probabilities.clip(0, 1))


def mix(here: np.ndarray, *parts: tuple[float | np.ndarray, Ranking]) -> Ranking:
    """Add up (weight, ranking) parts, and leave out the place where the person is."""
    places = np.hstack([ranking.places for _, ranking in parts])
    weighted = np.hstack([weight * ranking.probabilities for weight, ranking in parts])
    is_same = places[:, :, None] == places[:, None, :]
    is_repeat = is_same.argmax(axis=2) < np.arange(places.shape[1])
    total = np.einsum("qij,qj->qi", is_same, weighted)
    return keep_best(np.where(is_repeat | (places == here[:, None]), -1, places), total)


def rank_in_batches(rank: Callable[[Queries], Ranking], queries: Queries, size: int) -> Ranking:
    """Rank a batch of queries a core, so that memory follows the batch."""
    parts = in_batches(lambda rows: rank(queries.take(rows)), len(queries.stop), size)
    return Ranking(*map(np.concatenate, zip(*parts, strict=True)))
