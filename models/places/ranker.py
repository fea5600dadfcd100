"""The personal, time-aware ranker of candidate places."""

from typing import Self

import numpy as np
from scipy.special import softmax
from sklearn.base import BaseEstimator

from wayfolk.models.parallel import in_threads
from wayfolk.models.places.candidates import Candidates, describe_candidates
from wayfolk.models.places.histories import Histories, Questions
from wayfolk.models.places.population import Population
from wayfolk.models.places.rankings import Ranking, in_batches, keep_best

_BLOCKS = 5
_BATCH = 2048
_FEW_VISITS = 40_000  # with fewer, the visits are also learnt backwards


class CandidateRanker(BaseEstimator):
    """A small network scores each candidate, and a softmax over them and "elsewhere" ranks them.

    The network sees counts, times and distances, never which place or person it is, so it serves
    places and people that training never saw.
    """

    def __init__(self, epochs: int = 10, most_questions: int = 100_000, seed: int = 0) -> None:
        self.epochs = epochs
        self.most_questions = most_questions
        self.seed = seed

    def fit(self, histories: Histories) -> Self:
        """Learn from each fifth of people's visits, with the population as it was before it."""
        from wayfolk.models.places.scorer import train_scorer

        self.population_ = Population().fit(histories)
        is_small = len(histories.track.place) < min(_FEW_VISITS, self.most_questions / 2)
        lessons = [
            lesson
            for is_mirrored in ([False, True] if is_small else [False])
            for block in range(_BLOCKS)
            for lesson in self._lessons(histories, block, is_mirrored)
        ]
        described, answers = zip(*lessons, strict=True)
        candidates = Candidates(*map(np.concatenate, zip(*described, strict=True)))
        del lessons, described
        self.weights_ = train_scorer(candidates, np.concatenate(answers), self.epochs, self.seed)
        return self

    def rank(self, histories: Histories, questions: Questions) -> Ranking:
        """Rank the next places. Their probabilities leave room for a place that is no candidate."""

        def rank_batch(batch: Questions) -> Ranking:
            candidates = describe_candidates(histories, batch, self.population_)
            return keep_best(candidates.places, softmax(self._score(candidates), axis=1)[:, :-1])

        return in_batches(rank_batch, questions, _BATCH)

    def _lessons(
        self, histories: Histories, block: int, is_mirrored: bool
    ) -> list[tuple[Candidates, np.ndarray]]:
        """Describe one fifth's questions, with the column of each answer; the last is elsewhere."""
        histories = histories.mirrored() if is_mirrored else histories
        opens, closes = histories.cuts(block / _BLOCKS), histories.cuts((block + 1) / _BLOCKS)
        population = Population().fit(histories.before(opens))
        histories = histories.renumber(population.places())
        questions = histories.ask_from(opens)
        questions = questions.take(questions.stop < closes[histories.person[questions.stop]])
        questions = questions.sample(self.most_questions // _BLOCKS, self.seed)

        def describe(at: int) -> tuple[Candidates, np.ndarray]:
            batch = questions.take(slice(at, at + _BATCH))
            found = describe_candidates(histories, batch, population, is_mirrored)
            is_answer = found.places == histories.track.place[batch.stop][:, None]
            column = np.where(is_answer.any(axis=1), is_answer.argmax(axis=1), is_answer.shape[1])
            return found._replace(features=found.features.astype(np.float16)), column

        return in_threads(describe, range(0, len(questions.stop), _BATCH))

    def _score(self, candidates: Candidates) -> np.ndarray:
        """`Scorer.forward` in NumPy, so that scoring does not wait for torch to load."""

        def layer(name: str, inputs: np.ndarray) -> np.ndarray:
            return inputs @ self.weights_[f"{name}.weight"].T + self.weights_[f"{name}.bias"]

        def scale(name: str, rows: np.ndarray) -> np.ndarray:
            bounds, mean, spread = (
                self.weights_[f"{name}_{part}"] for part in ("bounds", "mean", "spread")
            )
            return (rows.clip(*bounds) - mean) / spread

        is_there = candidates.places >= 0
        features, context = (
            scale("feature", candidates.features),
            scale("context", candidates.context),
        )
        hidden = layer("candidate", features) + layer("context", context)[np.nonzero(is_there)[0]]
        hidden = np.maximum(layer("deeper", np.maximum(hidden, 0)), 0)
        scores = np.full(is_there.shape, -np.inf)
        scores[is_there] = (layer("score", hidden) + layer("direct", features))[:, 0]
        return np.hstack([scores, layer("elsewhere", context)])
