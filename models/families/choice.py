"""Choosing the tie classifier, the grouping and the threshold, on held-out families."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from wayfolk.models.blending import first_as_good_as_best
from wayfolk.models.families import agreement
from wayfolk.models.families.classifier import LinearEvidence, TieClassifier, TreeEvidence
from wayfolk.models.families.field import TriangleField
from wayfolk.models.families.grouping import group_people
from wayfolk.models.families.labels import Labels
from wayfolk.models.families.messages import MessageClassifier
from wayfolk.models.families.network import UNKNOWN, TieNetwork
from wayfolk.models.families.rules import SameSurname, WeakRules
from wayfolk.models.losses import log_losses

SURNAME, RULES, LOGISTIC = "Same surname", "Weak rules", "Logistic regression"
FIELD, TREES = "The paper's field", "Boosted trees"
LINEAR_MESSAGES, TREE_MESSAGES = "Linear with triangle messages", "Trees with triangle messages"
AMPLE_TIES = 20_000  # labelled ties, from which three folds serve as well as four
LEAST_FOR_TREES = 50  # labelled ties of the rarer kind
# In order of preference, among those that validation cannot tell apart.
THRESHOLDS = (0.5, 0.4, 0.6, 0.3, 0.7, 0.2, 0.8, 0.1, 0.9)
GROUPINGS = {"auto": ("leiden", "infomap", "cut"), "paper": ("infomap", "cut")}


@dataclass(frozen=True)
class Settings:
    """The job's settings that shape the model. A grouping or threshold of None is chosen."""

    method: str = "auto"
    grouping: str | None = None
    threshold: float | None = None
    seed: int = 0


@dataclass(frozen=True)
class Choice:
    """Every candidate, fitted, and what validation made of them."""

    classifiers: dict[str, TieClassifier]
    name: str
    held_out: dict[str, np.ndarray]  # each classifier's out-of-fold probabilities
    grouping: str
    thresholds: dict[str, float]  # the best for each grouping
    validation: dict[str, float]
    sweep: list[dict[str, Any]]


def list_candidates(
    network: TieNetwork, labels: np.ndarray, settings: Settings
) -> dict[str, TieClassifier]:
    """The classifiers to compare, simplest first."""
    blank = np.isnan(network.features[labels != UNKNOWN]).all(axis=0)
    usable = [name for name, is_blank in zip(network.names, blank, strict=True) if not is_blank]
    published = [name for name in usable if name not in network.extras]
    candidates: dict[str, TieClassifier] = {
        SURNAME: SameSurname(),
        RULES: WeakRules(),
        LOGISTIC: MessageClassifier(published, LinearEvidence()),
        FIELD: TriangleField(published),
    }
    if "same_surname" not in usable:
        del candidates[SURNAME]
    if settings.method == "auto":
        candidates[LINEAR_MESSAGES] = MessageClassifier(usable, LinearEvidence(3.0), rounds=1)
        if min(np.sum(labels == 0), np.sum(labels == 1)) >= LEAST_FOR_TREES:
            trees = TreeEvidence(seed=settings.seed)
            candidates[TREES] = MessageClassifier(published, trees)
            candidates[TREE_MESSAGES] = MessageClassifier(usable, trees, rounds=2)
    return candidates


def choose(
    network: TieNetwork, labels: Labels, settings: Settings, only: str | None = None
) -> Choice:
    """Fit the candidates, or `only` one, and choose by their out-of-fold probabilities."""
    is_ample = np.sum(labels.ties != UNKNOWN) >= AMPLE_TIES
    groups = labels.groups(network.ends)
    folds = labels.folds(network.ends, 3 if is_ample else 4, settings.seed)
    classifiers = list_candidates(network, labels.ties, settings)
    classifiers = {only: classifiers[only]} if only else classifiers
    held_out = {n: c.fit_held_out(network, labels.ties, folds) for n, c in classifiers.items()}
    counts = {
        name: agreement.sum_by_group(
            agreement.count_ties(network.ends, labels, p >= 0.5)["F1"], groups
        )
        for name, p in held_out.items()
    }
    # Log loss ranks the models with less noise than F1. A rule stands until it is clearly beaten.
    known = labels.ties != UNKNOWN
    best = min(held_out, key=lambda n: log_losses(labels.ties[known], held_out[n][known]).mean())
    finalists = {name: counts[name] for name in (SURNAME, RULES, best) if name in counts}
    name = FIELD if settings.method == "paper" else _prefer(finalists)
    swept = _sweep(network, labels, held_out[name], groups, settings)
    pick = _best if settings.method == "paper" else _prefer
    thresholds = {grouping: pick(by_threshold) for grouping, by_threshold in swept.items()}
    grouping = pick({grouping: swept[grouping][best] for grouping, best in thresholds.items()})
    sweep = [
        {"grouping": method, "threshold": threshold, "pair_f1": agreement.measure(pairs)}
        for method, by_threshold in swept.items()
        for threshold, pairs in sorted(by_threshold.items())
    ]
    validation = {name: agreement.measure(ties) for name, ties in counts.items()}
    return Choice(classifiers, name, held_out, grouping, thresholds, validation, sweep)


def choose_threshold(
    network: TieNetwork, labels: Labels, held_out: np.ndarray, grouping: str
) -> float:
    """The threshold for a baseline, chosen as the model's own is."""
    groups, settings = labels.groups(network.ends), Settings(grouping=grouping)
    return _prefer(_sweep(network, labels, held_out, groups, settings)[grouping])


def _sweep(
    network: TieNetwork,
    labels: Labels,
    probability: np.ndarray,
    groups: np.ndarray,
    settings: Settings,
) -> dict[str, dict[float, agreement.Ratio]]:
    def count_pairs(grouping: str, threshold: float) -> agreement.Ratio:
        found = group_people(network.ends, network.people, probability, grouping, threshold)
        pairs = agreement.count_families(network.ends, labels, found)["Pair F1"]
        return agreement.sum_by_group(pairs, groups)

    groupings = [settings.grouping] if settings.grouping else GROUPINGS[settings.method]
    thresholds = [settings.threshold] if settings.threshold else THRESHOLDS
    return {method: {at: count_pairs(method, at) for at in thresholds} for method in groupings}


def _prefer(options: dict[Any, agreement.Ratio]) -> Any:
    return first_as_good_as_best(
        {key: agreement.linearize(ratio) for key, ratio in options.items()}
    )


def _best(options: dict[Any, agreement.Ratio]) -> Any:
    return max(options, key=lambda option: agreement.measure(options[option]))
