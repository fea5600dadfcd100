"""Choosing the tie classifier, the grouping and the threshold, on held-out families."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from wayfolk.models.blending import first_as_good_as_best
from wayfolk.models.families.classifier import (
    LinearEvidence,
    MessageClassifier,
    TieClassifier,
    TreeEvidence,
)
from wayfolk.models.families.field import TriangleField
from wayfolk.models.families.grouping import group_people
from wayfolk.models.families.labels import Labels, Ratio, linearize, measure
from wayfolk.models.families.network import UNKNOWN, TieNetwork
from wayfolk.models.families.rules import SameSurname, WeakRules
from wayfolk.models.losses import log_losses

SURNAME, RULES, LOGISTIC = "Same surname", "Weak rules", "Logistic regression"
FIELD, TREES = "The paper's field", "Boosted trees"
LINEAR_MESSAGES, TREE_MESSAGES = "Linear with triangle messages", "Trees with triangle messages"
AMPLE_TIES = 20_000  # labelled ties, from which three folds serve as well as four
LEAST_FOR_TREES = 50  # labelled ties of the rarer kind
# The features that the paper does not have.
EXTRAS = (
    *("booking_size_least", "booking_size_most", "together_share_least", "together_share_most"),
    *("age_younger", "age_older", "older_is_male", "surname_share", "namesakes"),
    *("degree_least", "degree_most", "neighbour_overlap", "rule_score"),
)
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

    @property
    def groupings(self) -> tuple[str, ...]:
        return (self.grouping,) if self.grouping else GROUPINGS[self.method]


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
    published = [name for name in usable if name not in EXTRAS]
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
    known = labels.known
    folds = labels.folds(3 if known.sum() >= AMPLE_TIES else 4, settings.seed)
    classifiers = list_candidates(network, labels.ties, settings)
    classifiers = {only: classifiers[only]} if only else classifiers
    held_out = {n: c.fit_held_out(network, labels.ties, folds) for n, c in classifiers.items()}
    counts = {name: labels.count_ties(p >= 0.5)["F1"] for name, p in held_out.items()}
    # Log loss ranks the models with less noise than F1. A rule stands until it is clearly beaten.
    best = min(held_out, key=lambda n: log_losses(labels.ties[known], held_out[n][known]).mean())
    finalists = {name: counts[name] for name in (SURNAME, RULES, best) if name in counts}
    name = FIELD if settings.method == "paper" else prefer(finalists)
    swept = {
        grouping: sweep_thresholds(labels, held_out[name], grouping, settings.threshold)
        for grouping in settings.groupings
    }
    pick = _best if settings.method == "paper" else prefer
    thresholds = {grouping: pick(by_threshold) for grouping, by_threshold in swept.items()}
    grouping = pick({grouping: swept[grouping][best] for grouping, best in thresholds.items()})
    sweep = [
        {"grouping": method, "threshold": threshold, "pair_f1": measure(pairs)}
        for method, by_threshold in swept.items()
        for threshold, pairs in sorted(by_threshold.items())
    ]
    validation = {name: measure(ties) for name, ties in counts.items()}
    return Choice(classifiers, name, held_out, grouping, thresholds, validation, sweep)


def sweep_thresholds(
    labels: Labels, probability: np.ndarray, grouping: str, only: float | None = None
) -> dict[float, Ratio]:
    """The pair F1 of the families that each threshold gives, or `only` one."""
    group = partial(group_people, labels.ends, len(labels.families), probability, grouping)
    thresholds = [only] if only else THRESHOLDS
    return {at: labels.count_families(group(at))["Pair F1"] for at in thresholds}


def prefer(options: dict[Any, Ratio]) -> Any:
    """The first option that validation cannot tell from the best."""
    return first_as_good_as_best({key: linearize(ratio) for key, ratio in options.items()})


def _best(options: dict[Any, Ratio]) -> Any:
    return max(options, key=lambda option: measure(options[option]))
