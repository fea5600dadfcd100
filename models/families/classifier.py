"""What every tie classifier offers, models of one tie's features, and their chain of messages."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import lightgbm
import numpy as np
from scipy.special import expit
from sklearn.base import BaseEstimator, clone
from sklearn.linear_model import LogisticRegression

from wayfolk.models.boosting import boosting_settings
from wayfolk.models.compiling import compiled
from wayfolk.models.families.network import UNKNOWN, TieNetwork, Triangles, hold_known
from wayfolk.models.folds import Model, cross_fit
from wayfolk.models.parallel import in_batches
from wayfolk.models.trees import predict_raw

BLOCK_TIES = 8192  # few enough that what is derived from them stays in the cache


class TieClassifier(BaseEstimator):
    """Labels are 1 for family, 0 for other and -1 for unknown, one for every tie."""

    features: list[str]

    def fit(self, network: TieNetwork, labels: np.ndarray, folds: np.ndarray | None = None) -> Self:
        """Learn from the labelled ties. `folds` gives each person's fold."""
        return self

    def infer(self, network: TieNetwork, known: np.ndarray | None = None) -> np.ndarray:
        """Each tie's probability of being family, with the `known` labels held fixed."""
        raise NotImplementedError

    def predict(self, network: TieNetwork, known: np.ndarray | None = None) -> np.ndarray:
        return (self.infer(network, known) >= 0.5).astype(np.int8)

    def fit_held_out(
        self, network: TieNetwork, labels: np.ndarray, folds: np.ndarray
    ) -> np.ndarray:
        """Fit, and return probabilities that are out-of-fold for the labelled ties."""

        def fit_and_infer(seen: np.ndarray, wanted: np.ndarray) -> tuple[TieClassifier, np.ndarray]:
            model = clone(self).fit(network, seen)
            return model, model.infer(network)[wanted]

        model, probability = cross_fit_ties(fit_and_infer, network, labels, folds)
        self.__dict__.update(model.__dict__)
        return probability

    def _values(self, network: TieNetwork, rows: np.ndarray, *more: np.ndarray) -> np.ndarray:
        """These ties' features, and then their rows of `more`."""
        columns = [network.names.index(name) for name in self.features]
        return np.column_stack([network.features[rows][:, columns], *(one[rows] for one in more)])

    def _apply(
        self, model: Callable, network: TieNetwork, rows: np.ndarray, *more: np.ndarray
    ) -> np.ndarray:
        """Answer for a block of ties at a time, so that no copy of all the features is made."""
        if not len(rows):
            return np.empty(0)

        def answer(block: slice) -> np.ndarray:
            return model(self._values(network, rows[block], *more))

        return np.concatenate(in_batches(answer, len(rows), BLOCK_TIES))


def cross_fit_ties(
    fit_and_infer: Callable[[np.ndarray, np.ndarray], tuple[Model, np.ndarray]],
    network: TieNetwork,
    labels: np.ndarray,
    folds: np.ndarray,
) -> tuple[Model, np.ndarray]:
    """Call `fit_and_infer(labels seen, ties wanted)` with all labels, and without each fold.

    Return the first call's model, and every tie's probability. A labelled tie is answered
    without the labels of any tie that touches the fold of its first end, or copies one that does.
    """
    tie_folds = np.where(labels == UNKNOWN, UNKNOWN, folds[network.ends[:, 0]])
    splits = [
        (np.where(network.mark_ties(folds == k), UNKNOWN, labels), np.flatnonzero(tie_folds == k))
        for k in np.union1d(tie_folds, [UNKNOWN])
    ]
    models, probability = cross_fit(fit_and_infer, splits)
    return models[0], probability


@dataclass(eq=False, repr=False)
class LinearEvidence(BaseEstimator):
    """Logistic regression on standardised logarithms, with a flag for each missing value.

    The last `plain` columns enter as they are.
    """

    penalty: float = 1.0
    plain: int = 0

    def fit(self, values: np.ndarray, labels: np.ndarray) -> Self:
        logged = np.ma.masked_invalid(self._logged(values))
        self.centre_ = logged.mean(axis=0).filled(0)
        spread = logged.std(axis=0).filled(0)
        self.scale_ = np.where(spread > 1e-6, spread, np.inf)
        self.gapped_ = np.flatnonzero(np.isnan(values).any(axis=0))
        design = self._design(values)
        # An average tie of each kind, lightly weighted, lets a fold with one kind be fitted.
        design = np.vstack([design, np.zeros((2, design.shape[1]))])
        weights = np.r_[np.ones(len(labels)), 0.01, 0.01]
        regression = LogisticRegression(C=1 / self.penalty, solver="newton-cholesky")
        regression.fit(design, np.r_[labels, 0, 1], weights)
        self.weights_, self.intercept_ = regression.coef_[0], float(regression.intercept_[0])
        return self

    def log_odds(self, values: np.ndarray) -> np.ndarray:
        return self._design(values) @ self.weights_ + self.intercept_

    def probability(self, values: np.ndarray) -> np.ndarray:
        return expit(self.log_odds(values))

    def _logged(self, values: np.ndarray) -> np.ndarray:
        scaled = values[:, : values.shape[1] - self.plain].astype(np.float64)
        return np.copysign(np.log1p(np.abs(scaled)), scaled)

    def _design(self, values: np.ndarray) -> np.ndarray:
        standard = (self._logged(values) - self.centre_) / self.scale_
        standard[np.isnan(standard)] = 0
        return np.hstack(
            [standard, np.isnan(values[:, self.gapped_]), values[:, len(self.scale_) :]]
        )


@dataclass(eq=False, repr=False)
class TreeEvidence(BaseEstimator):
    """Boosted trees, with as many leaves as the rarer label can support."""

    rounds: int = 100
    seed: int = 0

    def fit(self, values: np.ndarray, labels: np.ndarray) -> Self:
        rarer = min(labels.sum(), len(labels) - labels.sum())
        settings = boosting_settings(
            self.seed,
            objective="binary",
            learning_rate=0.1,
            num_leaves=int(np.clip(np.sqrt(rarer) / 2, 4, 31)),
            min_data_in_leaf=10,
            lambda_l2=5.0,
            feature_fraction=0.5,
            max_bin=63,
        )
        self.booster_ = lightgbm.train(settings, lightgbm.Dataset(values, labels), self.rounds)
        return self

    def probability(self, values: np.ndarray) -> np.ndarray:
        return expit(predict_raw(self.booster_, values)[:, 0])


Evidence = LinearEvidence | TreeEvidence


@dataclass(eq=False, repr=False)
class MessageClassifier(TieClassifier):
    """A chain of evidence models. Each after the first also sees messages from the one before.

    Messages are out-of-fold in training, so they are as unreliable there as in use. With no
    rounds this is the evidence model alone.

    >>> network = TieNetwork.of(np.arange(40).reshape(20, 2), {"trips": np.arange(20.0)})
    >>> model = MessageClassifier(["trips"], LinearEvidence(), rounds=1)
    >>> model.fit(network, np.arange(20) // 10, np.arange(40) // 2 % 4).predict(network)[[0, 19]]
    array([0, 1], dtype=int8)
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
        def fit_and_infer(seen: np.ndarray, wanted: np.ndarray) -> tuple[Evidence, np.ndarray]:
            rows = np.flatnonzero(seen != UNKNOWN)
            model = clone(self.evidence).fit(self._values(network, rows, *messages), seen[rows])
            return model, self._apply(model.probability, network, wanted, *messages)

        self.chain_: list[Evidence] = []
        probability = None
        for _ in range(self.rounds + 1):
            messages = _messages(network, probability)
            model, probability = cross_fit_ties(fit_and_infer, network, labels, folds)
            self.chain_.append(model)
        return np.asarray(probability)

    def infer(self, network: TieNetwork, known: np.ndarray | None = None) -> np.ndarray:
        probability, ties = None, np.arange(len(network))
        for model in self.chain_:
            answer = self._apply(model.probability, network, ties, *_messages(network, probability))
            probability = hold_known(answer, known)
        return np.asarray(probability)


def _messages(network: TieNetwork, probability: np.ndarray | None) -> list[np.ndarray]:
    if probability is None:
        return []
    from_ends = end_messages(network.ends, network.people, probability)
    return [triangle_messages(network.triangles, probability), from_ends]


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
