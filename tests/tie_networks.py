"""Small networks of ties, for the tests of the families flow."""

from itertools import combinations

import numpy as np

from wayfolk.models.families.labels import Labels
from wayfolk.models.families.network import TieNetwork


def network_of(ends, **features):
    ends = np.array(ends, dtype=np.int32).reshape(-1, 2)
    features = {"rule_score": np.zeros(len(ends))} | features
    return TieNetwork.of(ends, {name: np.array(values) for name, values in features.items()})


def parties(count, noise=1.0, seed=0):
    """Parties of six who are all tied, each of two or three families, with one noisy `clue`."""
    rng = np.random.default_rng(seed)
    ends = np.array(
        [pair for p in range(count) for pair in combinations(range(6 * p, 6 * p + 6), 2)]
    )
    families = np.arange(6 * count) // 6 * 3 + rng.choice(3, 6 * count, p=[0.6, 0.3, 0.1])
    labels = Labels.from_families(ends, families)
    clue = 2.0 * labels.ties - 1 + noise * rng.normal(size=len(ends))
    return network_of(ends, clue=clue), labels
