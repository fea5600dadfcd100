from itertools import combinations, product

import numpy as np
import pytest
from scipy.special import logsumexp, softmax
from tie_networks import network_of, parties

from wayfolk.models.families.field import TriangleField, measure_balances

ENDS = [*combinations(range(4), 2), (3, 4), (2, 4), (4, 5)]
TRIANGLES = [
    t for t in combinations(range(len(ENDS)), 3) if len({p for i in t for p in ENDS[i]}) == 3
]
LABELLINGS = np.array(list(product([0, 1], repeat=len(ENDS))))


@pytest.fixture(scope="module")
def field():
    network, labels = parties(150)
    return TriangleField(["clue"], penalty=1e-6).fit(network, labels.ties)


def score(field, evidence, labels):
    equal = sum(len(set(labels[list(triangle)])) == 1 for triangle in TRIANGLES)
    return labels @ evidence + field.triangle_weight * equal


def log_pseudo_likelihood(field, network, labels):
    """Σ log P(a tie's label | all the others), from the field's conditional log odds."""
    balance = measure_balances(network.triangles, labels.astype(np.float64))
    log_odds = field.evidence(network) + field.triangle_weight * balance
    return np.sum(labels * log_odds - np.logaddexp(0, log_odds))


def exact_probabilities(field, network, labellings=LABELLINGS):
    evidence = field.evidence(network)
    return softmax([score(field, evidence, labels) for labels in labellings]) @ labellings


def test_the_pseudo_likelihood_equals_brute_force(field):
    network = network_of(ENDS, clue=np.linspace(-2, 2, len(ENDS)))
    evidence, flips = field.evidence(network), np.eye(len(ENDS), dtype=int)
    for labels in LABELLINGS[::37]:
        own = score(field, evidence, labels)
        expected = sum(
            own - logsumexp([own, score(field, evidence, labels ^ flip)]) for flip in flips
        )
        assert log_pseudo_likelihood(field, network, labels) == pytest.approx(expected)


def test_fitting_maximises_the_pseudo_likelihood():
    network, labels = parties(60)
    field = TriangleField(["clue"], penalty=1e-6).fit(network, labels.ties)
    best, weights = log_pseudo_likelihood(field, network, labels.ties), field.conditional_.weights_
    assert field.triangle_weight > 0
    for step in 0.05 * np.vstack([np.eye(2), -np.eye(2)]):
        field.conditional_.weights_ = weights + step
        assert log_pseudo_likelihood(field, network, labels.ties) < best


@pytest.mark.parametrize("seed", range(5))
def test_inferred_labels_agree_with_enumeration_where_the_evidence_is_clear(field, seed):
    network = network_of(ENDS, clue=3 * np.random.default_rng(seed).normal(size=len(ENDS)))
    exact = exact_probabilities(field, network)
    is_clear = np.abs(exact - 0.5) > 0.3
    assert is_clear.sum() >= 4
    assert (field.predict(network) == (exact > 0.5))[is_clear].all()


def test_known_labels_are_held_fixed_and_sway_the_tie_that_closes_their_triangle(field):
    network = network_of([(0, 1), (0, 2), (1, 2)], clue=[-3, -3, 0])
    held = field.infer(network, known=np.array([1, 1, -1]))
    assert held[:2].tolist() == [1, 1]
    assert held[2] > 0.5 > field.infer(network)[2]


def test_the_field_learns_where_most_neighbours_have_no_label():
    network, labels = parties(200)
    is_known = np.random.default_rng(0).random(len(network)) < 0.2
    field = TriangleField(["clue"]).fit(network, np.where(is_known, labels.ties, -1))
    assert field.triangle_weight > 0
    assert np.mean((field.predict(network) == labels.ties)[~is_known]) > 0.8
