"""The personal, time-aware ranker: the places that it chooses among, and how it scores them."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy.spatial import KDTree
from scipy.special import softmax
from sklearn.base import BaseEstimator

from wayfolk.models.next_location.histories import Histories, Queries
from wayfolk.models.next_location.population import DAY_PARTS, Population, day_part, look_up, pick
from wayfolk.models.next_location.rankings import Ranking, keep_best, rank_in_batches
from wayfolk.models.next_location.routines import describe_routines
from wayfolk.models.next_location.tallies import MARKS, TALLIES, tally_places
from wayfolk.models.parallel import in_threads

WAITS = 4
OWN, FOLLOWING, NEAREST = 24, 4, 6
FEWEST = 20  # popular places fill up to this many
_TRAIL = 6
_UNKNOWN_KM = 3.0
_NEVER = np.array([1e8 if "seconds" in name else 3000 for name in MARKS], np.float32)
_BLOCKS = 5
_BATCH = 2048
_FEW_VISITS = 40_000  # with fewer, the visits are also learnt backwards


class Candidates(NamedTuple):
    """`places` has a row a query, padded with -1; `features` a row for each place in it."""

    places: np.ndarray
    features: np.ndarray
    context: np.ndarray


def describe_candidates(
    histories: Histories,
    queries: Queries,
    population: Population,
    uses_routines: bool,
    is_mirrored: bool = False,
) -> Candidates:
    """Find and describe candidates. `histories` must number its places as `population` does."""
    points_km, trail = histories.points_km, histories.windows(queries, _TRAIL)[:, ::-1]
    trail = np.where(trail < 0, trail[:, :1], trail)
    offered = _offer(population, points_km, trail[:, 0])
    places, own, totals, context, habits = tally_places(
        histories.track, queries, points_km, OWN, offered, population.popular_, FEWEST
    )
    query, place = np.nonzero(places >= 0)[0], places[places >= 0]
    tallies, marks = own[:, : len(TALLIES)], own[:, len(TALLIES) :]
    hour, weekday = context[:, :1], context[:, 1:2]
    part = day_part(3600 * hour[query, 0]).astype(int)
    features = [
        np.log(tallies + 0.02),
        np.sqrt(tallies / (totals[query] + 0.02)),
        np.log(np.where(marks > 0, marks, _NEVER)),
        _describe_population(population, histories, trail[query, :2], place, part),
        _describe_geometry(points_km, trail, places, habits[:, 0]),
        np.where((place == trail[query, 1])[:, None], habits[query, 1], 0),
    ]
    angles = hour * np.array([1, 2], np.float32) * np.pi / 12
    about = [np.log(totals + 0.02), np.log(context + 0.1), np.sin(angles), np.cos(angles)]
    about += [weekday == np.arange(7), np.log1p(pick(population.visits_, trail[:, :1]))]
    about += [habits.reshape(len(habits), 9), np.full_like(hour, is_mirrored)]
    if uses_routines:
        own, whole = describe_routines(histories.track, queries, places, points_km)
        features, about = [*features, own], [*about, whole]
    return Candidates(places, *(np.hstack(rows, dtype=np.float32) for rows in (features, about)))


def _offer(population: Population, points_km: np.ndarray, here: np.ndarray) -> np.ndarray:
    """Where others went from here, and the known places nearest to here."""
    known = len(population.visits_)
    following = population.successors_[np.minimum(here, known), :FOLLOWING]
    nearest = np.full((len(here), NEAREST + 1), -1)
    located = np.flatnonzero(np.isfinite(points_km[:known, 0]))
    asked = np.isfinite(points_km[here, 0])
    if len(located) and asked.any():
        tree = KDTree(points_km[located], balanced_tree=False)
        nearest[asked] = np.append(located, -1)[tree.query(points_km[here[asked]], NEAREST + 1)[1]]
    return np.hstack([following, nearest])


def _describe_population(
    population: Population,
    histories: Histories,
    trail: np.ndarray,
    place: np.ndarray,
    part: np.ndarray,
) -> np.ndarray:
    (here, before), visits = trail.T, pick(population.visits_, place)
    moves = look_up(population.moves_, here, place)
    category, kinds = population.number_categories(histories), population.category_moves_
    kind_totals = np.asarray(kinds.sum(axis=1)).ravel() + kinds.shape[0]
    columns = [
        visits + 0.5,
        pick(population.visitors_, place) + 0.5,
        moves + 0.2,
        (moves + 0.01) / (pick(population.visits_, here) + 1),
        look_up(population.moves_, place, here) + 0.2,
        look_up(population.moves_, before, place) + 0.2,
        (look_up(kinds, category[here], category[place]) + 1) / kind_totals[category[here]],
        np.where(category[here] == category[place], 2, 1),
    ]
    for later in range(3):
        arrivals = look_up(population.day_parts_, place, (part + later) % DAY_PARTS)
        columns.append((arrivals + 0.5) / (visits + 4))
    return np.log(np.stack(columns, axis=1, dtype=np.float32))


def _describe_geometry(
    points_km: np.ndarray, trail: np.ndarray, places: np.ndarray, log_hops: np.ndarray
) -> np.ndarray:
    """Distances to the last places, and whether the trip goes on as it came and as far as usual."""
    is_there = places >= 0
    query, behind = np.nonzero(is_there)[0], points_km[trail[:, [0, 1, 2, 3, 5]]]
    to_km = _length_km(behind[query] - points_km[places[is_there], None])
    came_km, out_km = _length_km(behind[:, 1:] - behind[:, :1])[query], to_km[:, :1]
    spread = np.full(places.shape, np.inf, np.float32)
    spread[is_there] = out_km[:, 0]
    nearer = (spread[query] < out_km).sum(axis=1, keepdims=True)
    columns = [
        np.log(to_km),
        np.log(came_km),
        (to_km[:, 1:3] - came_km[:, :2]) / out_km,  # 1 straight on, -1 straight back
        np.log1p(nearer),
        to_km[:, :2] < 0.05,
        np.exp(-out_km / np.array([0.3, 1.5], np.float32)),
        np.where(out_km == _UNKNOWN_KM, 0, np.abs(np.log(out_km) + 1 - log_hops[query])),
    ]
    return np.hstack(columns, dtype=np.float32)


def _length_km(legs: np.ndarray) -> np.ndarray:
    lengths = np.sqrt(np.einsum("...i,...i", legs, legs)).astype(np.float32) + 0.02
    return np.where(np.isnan(lengths), _UNKNOWN_KM, lengths)


@dataclass(eq=False, repr=False)
class CandidateRanker(BaseEstimator):
    """A small network scores each candidate, and a softmax over them and "elsewhere" ranks them.

    The network sees counts, times and distances, never which place or person it is, so it serves
    places and people that training never saw. It gives a score for each of `WAITS` lengths of the
    wait before the move, and is taught both where and when; a place's probability is their sum.
    """

    epochs: int = 10
    most_queries: int = 100_000
    seed: int = 0
    uses_routines: bool = True

    def fit(self, histories: Histories) -> Self:
        """Learn from each fifth of people's visits, with the population as it was before it."""
        from wayfolk.models.next_location.networks import train_scorer

        self.population_ = Population().fit(histories)
        is_small = len(histories.track.place) < min(_FEW_VISITS, self.most_queries / 2)
        examples = [
            example
            for is_mirrored in ([False, True] if is_small else [False])
            for block in range(_BLOCKS)
            for example in self._describe_block(histories, block, is_mirrored)
        ]
        described, answers, waits_s = zip(*examples, strict=True)
        candidates = Candidates(*map(np.concatenate, zip(*described, strict=True)))
        del examples, described
        wait_s = np.concatenate(waits_s)
        wait = np.searchsorted(np.quantile(wait_s, np.arange(1, WAITS) / WAITS), wait_s)
        truth = np.column_stack([np.concatenate(answers), wait])
        self.weights_ = train_scorer(candidates, truth, self.epochs, self.seed)
        return self

    def rank(self, histories: Histories, queries: Queries) -> Ranking:
        """Rank the next places. Their probabilities leave room for a place that is no candidate."""

        def rank_batch(batch: Queries) -> Ranking:
            candidates = describe_candidates(histories, batch, self.population_, self.uses_routines)
            probabilities = softmax(self._score(candidates), axis=(1, 2)).sum(axis=2)
            return keep_best(candidates.places, probabilities[:, :-1])

        return rank_in_batches(rank_batch, queries, _BATCH)

    def _describe_block(
        self, histories: Histories, block: int, is_mirrored: bool
    ) -> list[tuple[Candidates, np.ndarray, np.ndarray]]:
        """One fifth's queries, each with its answer's column (the last is elsewhere) and wait."""
        histories = histories.mirrored() if is_mirrored else histories
        population = Population().fit(histories.earlier(block / _BLOCKS))
        histories = histories.renumber(population.places())
        closes = histories.cuts((block + 1) / _BLOCKS)
        queries = histories.ask_later(block / _BLOCKS)
        queries = queries.take(queries.stop < closes[histories.person[queries.stop]])
        queries = queries.sample(self.most_queries // _BLOCKS, self.seed)

        def describe(at: int) -> tuple[Candidates, np.ndarray, np.ndarray]:
            batch = queries.take(slice(at, at + _BATCH))
            found = describe_candidates(
                histories, batch, population, self.uses_routines, is_mirrored
            )
            is_answer = found.places == histories.track.place[batch.stop][:, None]
            column = np.where(is_answer.any(axis=1), is_answer.argmax(axis=1), is_answer.shape[1])
            wait_s = (
                histories.track.arrived_s[batch.stop] - histories.track.latest_s[batch.stop - 1]
            )
            return found._replace(features=found.features.astype(np.float16)), column, wait_s

        return in_threads(describe, range(0, len(queries.stop), _BATCH))

    def _score(self, candidates: Candidates) -> np.ndarray:
        """`Scorer.forward` in NumPy, so that scoring does not wait for torch to load."""

        def layer(name: str, inputs: np.ndarray) -> np.ndarray:
            return inputs @ self.weights_[f"{name}.weight"].T + self.weights_[f"{name}.bias"]

        def scale(name: str, rows: np.ndarray) -> np.ndarray:
            clipped = rows.clip(*self.weights_[f"{name}_bounds"])
            return (clipped - self.weights_[f"{name}_mean"]) / self.weights_[f"{name}_spread"]

        is_there = candidates.places >= 0
        features = scale("feature", candidates.features)
        context = scale("context", candidates.context)
        hidden = layer("candidate", features) + layer("context", context)[np.nonzero(is_there)[0]]
        hidden = np.maximum(layer("deeper", np.maximum(hidden, 0)), 0)
        elsewhere = layer("elsewhere", context)[:, None]
        scores = np.full((*is_there.shape, elsewhere.shape[2]), -np.inf)
        scores[is_there] = layer("score", hidden) + layer("direct", features)
        return np.hstack([scores, elsewhere])
