"""The paper's conditional random field: evidence cliques and triangles of equal labels."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from wayfolk.models.compiling import compiled
from wayfolk.models.families.classifier import LinearEvidence, TieClassifier
from wayfolk.models.families.network import UNKNOWN, TieNetwork, Triangles, hold_known

MAX_SWEEPS = 200
SETTLED = 1e-4
GUESSING_ROUNDS = 2


@dataclass(eq=False, repr=False)
class TriangleField(TieClassifier):
    """P(labels) ∝ exp(Σ label × evidence + weight × triangles whose three labels are equal).

    Given its neighbours, a tie's log-odds are linear in its features and in its triangles'
    balance, so maximum pseudo-likelihood is a logistic regression. The paper labels every tie;
    here an unlabelled neighbour takes its inferred probability, and the fit is repeated.

    >>> ends = np.arange(40).reshape(20, 2)
    >>> network = TieNetwork.of(ends, {"trips": np.arange(20.0)})
    >>> TriangleField(["trips"]).fit(network, np.arange(20) // 10).predict(network)[[0, 19]]
    array([0, 1], dtype=int8)
    """

    features: list[str]
    penalty: float = 1.0

    def fit(self, network: TieNetwork, labels: np.ndarray, folds: np.ndarray | None = None) -> Self:
        rows = np.flatnonzero(labels != UNKNOWN)
        self.start_ = LinearEvidence(self.penalty).fit(self._values(network, rows), labels[rows])
        # Sides at 0.5 add nothing to a tie's balance, so this counts its unlabelled sides.
        unlabelled = np.where(labels == UNKNOWN, 1.5, 0.5)
        unlabelled_sides = measure_balances(network.triangles, unlabelled)[rows].any()
        neighbours = self._first_guess(network, labels)
        for refit in range(GUESSING_ROUNDS if unlabelled_sides else 1):
            if refit:
                neighbours = self.infer(network, labels)
            cliques = self._values(network, rows, measure_balances(network.triangles, neighbours))
            self.conditional_ = LinearEvidence(self.penalty, plain=1).fit(cliques, labels[rows])
        return self

    @property
    def triangle_weight(self) -> float:
        return float(self.conditional_.weights_[-1])

    def evidence(self, network: TieNetwork) -> np.ndarray:
        """The score of each tie's evidence clique when its label is family."""
        ties = np.arange(len(network))
        return self._apply(self.conditional_.log_odds, network, ties, np.zeros(len(ties)))

    def infer(self, network: TieNetwork, known: np.ndarray | None = None) -> np.ndarray:
        free = np.arange(len(network)) if known is None else np.flatnonzero(known == UNKNOWN)
        probability = self._first_guess(network, known)
        evidence, weight = self.evidence(network), self.triangle_weight
        _settle(probability, free, evidence, weight, network.triangles, network.ends)
        return probability

    def _first_guess(self, network: TieNetwork, known: np.ndarray | None) -> np.ndarray:
        guess = self._apply(self.start_.probability, network, np.arange(len(network)))
        return hold_known(guess, known)


@compiled
def _balance(triangles: Triangles, probability: np.ndarray, tie: int) -> float:
    """Expected triangles with both other sides family, less those with neither: pq - (1-p)(1-q)."""
    total = 0.0
    for row in range(triangles.start[tie], triangles.start[tie + 1]):
        total += probability[triangles.sides[row, 0]] + probability[triangles.sides[row, 1]] - 1
    return total


@compiled
def measure_balances(triangles: Triangles, probability: np.ndarray) -> np.ndarray:
    return np.array([_balance(triangles, probability, tie) for tie in range(len(probability))])


@compiled
def _settle(
    probability: np.ndarray,
    free: np.ndarray,
    evidence: np.ndarray,
    weight: float,
    triangles: Triangles,
    ends: np.ndarray,
) -> None:
    """Replace each free tie's probability by its conditional one, until none moves."""
    moved_in = np.zeros(ends.max() + 1 if len(ends) else 0, dtype=np.int32)
    for sweep in range(MAX_SWEEPS):
        moved = False
        for tie in free:
            one, two = ends[tie, 0], ends[tie, 1]
            if max(moved_in[one], moved_in[two]) < sweep:
                continue
            log_odds = evidence[tie] + weight * _balance(triangles, probability, tie)
            updated = 1 / (1 + np.exp(-log_odds))
            if abs(updated - probability[tie]) > SETTLED:
                moved_in[one] = moved_in[two] = sweep + 1
                moved = True
            probability[tie] = updated
        if not moved:
            break
