from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest
from sklearn.metrics import f1_score, pair_confusion_matrix
from tie_networks import network_of, parties

from wayfolk.models.families import choice
from wayfolk.models.families.classifier import MessageClassifier, TreeEvidence
from wayfolk.models.families.grouping import group_people
from wayfolk.models.families.labels import Labels, linearize, measure


def test_triangle_messages_are_chosen_and_beat_the_evidence_alone_on_new_parties():
    chosen = choice.choose(*parties(150), choice.Settings())
    network, labels = parties(200, seed=1)
    f1 = {n: f1_score(labels.ties, c.predict(network)) for n, c in chosen.classifiers.items()}
    assert chosen.name in (choice.LINEAR_MESSAGES, choice.TREE_MESSAGES)
    assert f1[chosen.name] > max(f1[choice.TREES], f1[choice.LOGISTIC]) + 0.02


def test_few_labels_get_no_trees():
    network, labels = parties(5)
    assert choice.TREE_MESSAGES not in choice.list_candidates(
        network, labels.ties, choice.Settings()
    )


def test_held_out_probabilities_know_nothing_of_labels_that_are_noise():
    rng, (network, labels) = np.random.default_rng(0), parties(80)
    noise = rng.integers(2, size=len(network))
    network = network_of(network.ends, **{f"x{k}": rng.normal(size=len(noise)) for k in range(6)})
    trees = MessageClassifier(network.names, TreeEvidence(), rounds=1)
    held_out = trees.fit_held_out(network, noise, labels.folds(4, 0))
    assert np.mean((held_out > 0.5) == noise) < 0.55


def test_folds_keep_parties_whole_and_divide_a_tour_between_its_families():
    network, labels = parties(40)
    assert (np.ptp(labels.folds(5, 0)[network.ends], axis=1) == 0).all()
    tour = np.array(list(combinations(range(30), 2)))
    folds = Labels.from_families(tour, np.arange(30) // 3).folds(5, 0).reshape(10, 3)
    assert (np.ptp(folds, axis=1) == 0).all()
    assert set(folds[:, 0]) == set(range(5))


def test_a_sample_of_labels_keeps_whole_groups():
    _, labels = parties(40)
    is_kept = labels.sample(100, seed=0).ties.reshape(40, 15) != -1
    assert is_kept.sum() == 90
    assert is_kept.all(axis=1).sum() == 6


def test_family_measures_equal_worked_examples():
    truth, found = np.array([0, 0, 0, 1, 1, 2, 3, 3]), np.array([0, 0, 1, 1, 1, 2, 3, 3])
    ends = np.array([[0, 1]])
    counts = Labels.from_families(ends, truth).count_families(found)
    (_, added), (missed, hits) = pair_confusion_matrix(truth, found)
    assert {name: measure(ratio) for name, ratio in counts.items()} == pytest.approx(
        {
            "Pair F1": 2 * hits / (2 * hits + added + missed),
            "B-cubed precision": (1 + 1 + 1 / 3 + 2 / 3 + 2 / 3 + 3) / 8,
            "B-cubed recall": (2 / 3 + 2 / 3 + 1 / 3 + 5) / 8,
            "Exact matches": 1 / 3,
        }
    )


def test_held_out_probabilities_learn_nothing_from_a_copy_in_another_fold():
    rng, ends = np.random.default_rng(0), np.arange(2400).reshape(-1, 2)
    originals, folds = np.arange(1200) % 300, rng.integers(4, size=1200).repeat(2)
    noise = rng.integers(2, size=300)[originals]
    network = network_of(ends, **{f"x{k}": rng.normal(size=300)[originals] for k in range(6)})

    def accuracy(network):
        trees = MessageClassifier(network.names, TreeEvidence())
        return np.mean((trees.fit_held_out(network, noise, folds) > 0.5) == noise)

    assert accuracy(replace(network, originals=originals)) < 0.6 < 0.8 < accuracy(network)


def label_one_tie_a_party(labels):
    ties = np.where(np.arange(len(labels.ties)) % 15 == 0, labels.ties, -1)
    return Labels.from_ties(labels.ends, len(labels.families), ties)


def test_only_labels_of_whole_parties_can_judge_whole_families():
    _, listed = parties(40)
    pairs = np.arange(80).reshape(40, 2)
    assert listed.has_whole_families
    assert Labels.from_ties(listed.ends, 240, listed.ties).has_whole_families
    assert not label_one_tie_a_party(listed).has_whole_families
    assert not Labels.from_ties(pairs, 80, np.arange(40) % 2).has_whole_families
    assert not Labels.from_families(pairs, np.arange(80) // 2).has_whole_families


def test_labels_that_close_only_the_small_families_cannot_judge_whole_families():
    _, listed = parties(40)
    ties = np.where(np.arange(600) % 15 < 5, listed.ties, -1)
    ties[:60] = listed.ties[:60]
    assert not Labels.from_ties(listed.ends, 240, ties).has_whole_families


@pytest.mark.parametrize(("grouping", "families"), [("cut", 1), ("infomap", 2), ("leiden", 2)])
def test_one_wrong_tie_fuses_two_families_only_when_cutting(grouping, families):
    ends = np.array([*combinations(range(4), 2), *combinations(range(4, 8), 2), (3, 4), (7, 8)])
    found = group_people(ends, 10, np.r_[np.full(12, 0.9), 0.6, 0.2], grouping, 0.5)
    assert len(set(found[:8])) == families
    assert len(set(found[:4])) == len(set(found[4:8])) == 1
    assert len(set(found)) == families + 2


def test_a_linearized_ratio_has_the_ratios_value_and_its_bootstrap_error():
    rng = np.random.default_rng(0)
    below = rng.integers(1, 9, 400)
    counts = np.column_stack([rng.binomial(below, 0.7), below])
    drawn = counts[rng.integers(400, size=(4000, 400))].sum(axis=1)
    scores = linearize(counts)
    assert scores.mean() == pytest.approx(measure(counts))
    assert scores.std() / 20 == pytest.approx(np.std(drawn[:, 0] / drawn[:, 1]), rel=0.05)
