"""Rules of thumb for family ties, which need no labels."""

from collections.abc import Mapping
from typing import Self

import numpy as np
from scipy.special import expit

from wayfolk.models.families.classifier import TieClassifier, triangle_messages
from wayfolk.models.families.network import UNKNOWN, TieNetwork, hold_known
from wayfolk.sensitive import ADULT_AGE

LARGEST_PARTY = 9  # Carriers sell larger bookings as groups.
LEAST_CROWDED_TIES = 20  # labelled as not family, to teach a model about crowds of their size


def score_rules(features: Mapping[str, np.ndarray], ties: int) -> np.ndarray:
    """Each tie's log-odds of being family. A rule whose feature is missing adds nothing."""

    def feature(name: str) -> np.ndarray:
        return features.get(name, np.full(ties, np.nan, dtype=np.float32))

    crowd = np.fmin(feature("booking_size_least"), feature("common_neighbours") + 2)
    in_group = crowd > LARGEST_PARTY
    younger, older = feature("age_younger"), feature("age_older")
    mixed_adults = (feature("same_sex") == 0) & (younger >= ADULT_AGE)
    rules = [
        (-1.0, np.ones(ties)),
        (2.5, feature("same_surname") == 1),
        (4.5, in_group & (feature("namesakes") <= 4) & (feature("same_surname") == 1)),
        (0.7, feature("same_origin") == 1),
        (-1.2, feature("same_origin") == 0),
        (0.8, feature("weekend_trips") >= 1),
        (1.0, feature("weekend_trips") >= 2),
        (-1.0, feature("weekend_trips") == 0),
        (1.0, younger < ADULT_AGE),
        (0.8, mixed_adults & (older - younger <= 10)),
        (-1.0, (feature("same_sex") == 1) & (younger >= ADULT_AGE) & (older - younger < 16)),
        (-1.0, np.where(in_group, np.log(crowd), 0)),
        (2.5, in_group & (feature("seat_gap_mean") <= 2)),
        (-2.0, in_group & (feature("seat_gap_least") > 6)),
        (1.5, in_group & (feature("checkin_gap_mean") <= 3)),
    ]
    return sum((weight * np.nan_to_num(holds) for weight, holds in rules), np.zeros(ties))


class WeakRules(TieClassifier):
    """The rules' score, raised where two likely family ties close a triangle. Learns nothing.

    >>> WeakRules().predict(TieNetwork.of(np.array([[0, 1]]), {"rule_score": np.array([1.5])}))
    array([1], dtype=int8)
    """

    features = ["rule_score"]

    def infer(self, network: TieNetwork, known: np.ndarray | None = None) -> np.ndarray:
        score = network.column("rule_score").astype(np.float64)
        closed = triangle_messages(network.triangles, hold_known(expit(score), known))[:, 3]
        return hold_known(expit(score + 4 * np.maximum(closed - 0.5, 0)), known)


def find_crowd_limit(network: TieNetwork, labels: np.ndarray) -> int:
    """The most common neighbours that a tie may have for these labels to tell anything about it."""
    taught = np.sort(network.column("common_neighbours")[labels == 0])[::-1]
    reached = taught[LEAST_CROWDED_TIES] if len(taught) > LEAST_CROWDED_TIES else 0
    return 2 * int(max(reached, LARGEST_PARTY))


def mark_crowded(network: TieNetwork, crowd_limit: int) -> np.ndarray:
    """Mark every tie of the people in crowds past the limit, whose degrees no label has shown."""
    in_crowd = np.zeros(network.people, dtype=bool)
    in_crowd[network.ends[network.column("common_neighbours") > crowd_limit]] = True
    return in_crowd[network.ends].any(axis=1)


class SameSurname(TieClassifier):
    """Family if the surnames match. Labels only say how sure each answer is.

    >>> network = TieNetwork.of(np.array([[0, 1], [1, 2]]), {"same_surname": np.array([1, 0])})
    >>> SameSurname().fit(network, np.array([1, 0])).infer(network).round(2)
    array([0.67, 0.33])
    """

    features = ["same_surname"]

    def fit(self, network: TieNetwork, labels: np.ndarray, folds: np.ndarray | None = None) -> Self:
        matches, known = network.column("same_surname") == 1, labels != UNKNOWN
        other, same = (np.r_[labels[known & side], 0, 1].mean() for side in (~matches, matches))
        self.rates_ = np.array([min(other, 0.49), max(same, 0.51)])
        return self

    def infer(self, network: TieNetwork, known: np.ndarray | None = None) -> np.ndarray:
        return hold_known(self.rates_[(network.column("same_surname") == 1).astype(int)], known)
