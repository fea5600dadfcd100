"""Evidence that is refined in rounds by what the surrounding ties seem to be."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from sklearn.base import clone

from wayfolk.models.compiling import compiled
from wayfolk.models.families.classifier import (
    LinearEvidence,
    TieClassifier,
    TreeEvidence,
    cross_fit_ties,
    in_blocks,
)
from wayfolk.models.families.network import UNKNOWN, TieNetwork, Triangles, hold_known

Evidence = LinearEvidence | TreeEvidence


@dataclass(eq=False, repr=False)
class MessageClassifier(TieClassifier):
    """A chain of evidence models. Each after the first also sees messages from the one before.

    Messages are out-of-fold in training, so they are as unreliable there as in use. With no
    rounds this is the evidence model alone.
    """

    features: list[str]
    evidence: Evidence
    rounds: int = 0

    def fit(self, network: TieNetwork, labels: np.ndarray, folds: np.ndarray | None = None) -> Self:
        if folds is None:
            raise ValueError("Messages are learnt out-of-fold: give each person's fold.")
        self.fit_held_out(network, labels, folds)
        return self

    def fit_held_out(
        self, network: TieNetwork, labels: np.ndarray, folds: np.ndarray
    ) -> np.ndarray:
        self.chain_: list[Evidence] = []
        probability = None
        for _ in range(self.rounds + 1):
            probability = self._extend(network, labels, folds, _messages(network, probability))
        return np.asarray(probability)

    def infer(self, network: TieNetwork, known: np.ndarray | None = None) -> np.ndarray:
        probability = None
        for model in self.chain_:
            messages = _messages(network, probability)
            answer = self._answer(model, network, messages, np.arange(len(network)))
            probability = hold_known(answer, known)
        return np.asarray(probability)

    def _extend(
        self, network: TieNetwork, labels: np.ndarray, folds: np.ndarray, messages: np.ndarray
    ) -> np.ndarray:
        def fit_and_infer(seen: np.ndarray, wanted: np.ndarray) -> tuple[Evidence, np.ndarray]:
            rows = np.flatnonzero(seen != UNKNOWN)
            model = clone(self.evidence).fit(self._values(network, messages, rows), seen[rows])
            return model, self._answer(model, network, messages, wanted)

        model, probability = cross_fit_ties(fit_and_infer, labels, folds[network.ends])
        self.chain_.append(model)
        return probability

    def _values(self, network: TieNetwork, messages: np.ndarray, rows: np.ndarray) -> np.ndarray:
        return np.hstack([network.columns(self.features, rows), messages[rows]])

    def _answer(
        self, model: Evidence, network: TieNetwork, messages: np.ndarray, rows: np.ndarray
    ) -> np.ndarray:
        return in_blocks(
            lambda block: model.probability(self._values(network, messages, rows[block])), len(rows)
        )


def _messages(network: TieNetwork, probability: np.ndarray | None) -> np.ndarray:
    if probability is None:
        return np.empty((len(network), 0), dtype=np.float32)
    return np.hstack(
        [
            triangle_messages(network.triangles, probability),
            end_messages(network.ends, network.people, probability),
        ]
    )


@compiled
def triangle_messages(triangles: Triangles, probability: np.ndarray) -> np.ndarray:
    """Per tie: its own probability; the expected triangles whose other sides are both family, and
    one family; and the likeliest triangle of each of those kinds.

    Both family all but proves the tie, and exactly one all but rules it out.
    """
    messages = np.zeros((len(probability), 5), dtype=np.float32)
    for tie in range(len(probability)):
        both_sum = one_sum = both_most = one_most = 0.0
        for row in range(triangles.start[tie], triangles.start[tie + 1]):
            p, q = probability[triangles.sides[row, 0]], probability[triangles.sides[row, 1]]
            both, one = p * q, p + q - 2 * p * q
            both_sum, one_sum = both_sum + both, one_sum + one
            both_most, one_most = max(both_most, both), max(one_most, one)
        messages[tie] = probability[tie], both_sum, one_sum, both_most, one_most
    return messages


@compiled
def end_messages(ends: np.ndarray, people: int, probability: np.ndarray) -> np.ndarray:
    """Per tie: the sum and the greatest of each end's other probabilities, the lower end first."""
    total, first, second = np.zeros(people), np.zeros(people), np.zeros(people)
    for tie, p in enumerate(probability):
        for person in ends[tie]:
            total[person] += p
            second[person] = max(second[person], min(first[person], p))
            first[person] = max(first[person], p)
    messages = np.empty((len(probability), 4), dtype=np.float32)
    for tie, p in enumerate(probability):
        a, b = ends[tie, 0], ends[tie, 1]
        best_a = second[a] if p == first[a] else first[a]
        best_b = second[b] if p == first[b] else first[b]
        least, most = min(total[a], total[b]) - p, max(total[a], total[b]) - p
        messages[tie] = least, most, min(best_a, best_b), max(best_a, best_b)
    return messages
