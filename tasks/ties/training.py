"""The nodes that test the whole method on held-out families, and fit the model."""

import numpy as np
import polars as pl

from wayfolk.models.families import agreement, choice
from wayfolk.models.families.choice import Choice, Settings
from wayfolk.models.families.grouping import group_people
from wayfolk.models.families.labels import Labels, narrow_to_labels
from wayfolk.models.families.network import UNKNOWN, TieNetwork
from wayfolk.models.families.rules import WeakRules, find_crowd_limit
from wayfolk.storage.stored import Parts, Stored
from wayfolk.tasks.node import node, stored
from wayfolk.tasks.ties.building import name_ends, read_network
from wayfolk.tasks.ties.labelling import read_known

FOLDS = 5
ENOUGH_TESTED_TIES = 5_000
MOST_TRAINING_TIES = 80_000
OURS, EVERY_TIE = "Wayfolk", "Everyone who is tied"


@node
def list_test_folds(labelled: Stored) -> list[int]:
    """All five folds where labels are few; where they are many, as many as make a sure test."""
    if labelled.value("shortage"):
        return []
    ties = sum(labelled.value("metrics")["labels"].values())
    return list(range(min(FOLDS, -(-ENOUGH_TESTED_TIES * FOLDS // ties))))


@stored
def examine_model(fold: int, described: Stored, labelled: Stored, recipe: Settings) -> Parts:
    """Fit and choose without one fold's people, and count how well they are then judged."""
    network, labels, _ = _read_training(described, labelled, recipe)
    is_tested = labels.folds(network.ends, FOLDS, recipe.seed) == fold
    seen = labels.without(network.ends, is_tested)
    chosen = choice.choose(network, seen, recipe)
    probabilities = {name: model.infer(network) for name, model in chosen.classifiers.items()}
    probabilities = {OURS: probabilities[chosen.name]} | probabilities
    counts = {
        ("ties", name): agreement.count_ties(network.ends, labels, probability >= 0.5)
        for name, probability in probabilities.items()
    } | {
        ("families", name): agreement.count_families(network.ends, labels, found)
        for name, found in _group_each_way(network, seen, probabilities, chosen).items()
    }
    is_tested &= labels.known_people(network.ends)
    groups = np.unique(labels.groups(network.ends)[is_tested], return_inverse=True)[1]
    columns = {
        f"{level}/{model}/{measure}": agreement.sum_by_group(ratio[is_tested], groups)
        for (level, model), measures in counts.items()
        for measure, ratio in measures.items()
    }
    return {
        "counts": pl.DataFrame(columns),
        "people": int(is_tested.sum()),
        "chosen": chosen.name,
        "validation": chosen.validation,
    }


@stored
def fit_model(
    described: Stored, labelled: Stored, recipe: Settings, examined: list[Stored]
) -> Parts:
    """Fit on all the labels. With too few, the model is the weak rules.

    Where labels are so many that one fold made the test, its choice of classifier stands.
    """
    known = labelled.array("ties")
    probability = np.full(len(known), np.nan)
    if labelled.value("shortage"):
        classifier = WeakRules()
        grouping = recipe.grouping or choice.GROUPINGS[recipe.method][0]
        about = {"name": choice.RULES, "grouping": grouping, "threshold": recipe.threshold or 0.5}
        validation, crowd_limit = {}, None
    else:
        network, labels, held = _read_training(described, labelled, recipe)
        settled = examined[0] if len(examined) == 1 else None
        chosen = choice.choose(
            network, labels, recipe, settled.value("chosen") if settled else None
        )
        classifier = chosen.classifiers[chosen.name]
        probability[held] = np.where(labels.ties == UNKNOWN, np.nan, chosen.held_out[chosen.name])
        about = {"name": chosen.name, "grouping": chosen.grouping}
        about["threshold"] = chosen.thresholds[chosen.grouping]
        crowd_limit = find_crowd_limit(network, labels.ties)
        tie_f1 = settled.value("validation") if settled else chosen.validation
        validation = {"tie_f1": tie_f1, "sweep": chosen.sweep}
    if np.isnan(probability[known != UNKNOWN]).any():
        unseen = classifier.infer(read_network(described))
        probability = np.where(np.isnan(probability), unseen, probability)
    rows = known != UNKNOWN
    pairs = name_ends(described.array("ends")[rows], described.frame("roster"))
    return {
        "model/classifier": classifier,
        "model/about": about | {"is_learnt": bool(validation), "crowd_limit": crowd_limit},
        "people/labels": pairs.with_columns(label=known[rows], held_out=probability[rows]),
        "metrics": {"model": about, "validation": validation},
    }


def _read_training(
    described: Stored, labelled: Stored, recipe: Settings
) -> tuple[TieNetwork, Labels, np.ndarray]:
    network = read_network(described)
    labels = read_known(labelled).sample(network.ends, MOST_TRAINING_TIES, recipe.seed)
    return narrow_to_labels(network, labels)


def _group_each_way(
    network: TieNetwork, seen: Labels, probabilities: dict[str, np.ndarray], chosen: Choice
) -> dict[str, np.ndarray]:
    ways = {OURS: (probabilities[OURS], chosen.grouping, chosen.thresholds[chosen.grouping])}
    for grouping, threshold in chosen.thresholds.items():
        ways[f"{OURS}'s ties, by {grouping}"] = (probabilities[OURS], grouping, threshold)
    for name in (choice.SURNAME, choice.RULES, choice.LOGISTIC, choice.TREES):
        if name in probabilities:
            at = choice.choose_threshold(network, seen, chosen.held_out[name], chosen.grouping)
            ways[name] = (probabilities[name], chosen.grouping, at)
    ways[EVERY_TIE] = (np.ones(len(network)), "cut", 0.5)
    return {name: group_people(network.ends, network.people, *way) for name, way in ways.items()}
