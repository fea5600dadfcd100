"""The learners that `auto` can draw on, and the trial that says which of them pay."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.metrics import roc_auc_score

from wayfolk.models.losses import logit_losses, sure_gain
from wayfolk.models.parallel import over_folds
from wayfolk.models.propensity.smooth import Logistic, Network, Smoothed
from wayfolk.models.propensity.trees import PATIENCE, BoostedTrees

Recipe = dict[str, Any]  # a `kind`; for trees also `rounds`, `ratios` and LightGBM's settings
TRIAL_RATE = 0.2
MAX_LEARNERS = 4
_TREES = {"kind": "trees", "max_bin": 127, "lambda_l2": 10, "ratios": False, "rounds": 1000}
PORTFOLIO: dict[str, Recipe] = {
    "deep trees": _TREES
    | {"num_leaves": 160, "min_data_in_leaf": 5, "lambda_l2": 2, "feature_fraction_bynode": 0.25},
    "plain trees": _TREES
    | {"num_leaves": 31, "min_data_in_leaf": 10, "lambda_l2": 0.1, "feature_fraction": 0.4}
    | {"ratios": True},
    "cautious trees": _TREES
    | {"num_leaves": 16, "min_data_in_leaf": 80, "lambda_l1": 2, "lambda_l2": 30}
    | {"feature_fraction": 0.3, "ratios": True},
    "random trees": _TREES | {"num_leaves": 32, "extra_trees": True, "feature_fraction": 0.4},
    "shallow trees": _TREES | {"num_leaves": 5, "feature_fraction": 0.3},
    "network": {"kind": "network"},
    "logistic regression": {"kind": "logistic"},
}


@dataclass(frozen=True)
class Fold:
    """Training and held-out rows after `DerivedColumns`, whose ratios start at column `plain`."""

    matrix: np.ndarray
    labels: np.ndarray
    held_out: tuple[np.ndarray, np.ndarray] | None
    plain: int


def fit_recipe(recipe: Recipe, fold: Fold, seed: int) -> Any:
    """Train one learner. Trees watch the held-out rows, to stop when they no longer gain."""
    settings = dict(recipe)
    kind = settings.pop("kind")
    if kind != "trees":
        learner = Network(seed=seed) if kind == "network" else Logistic(C=0.05, tol=5e-4)
        return Smoothed(learner, fold.plain).fit(fold.matrix, fold.labels)
    width, rounds = None if settings.pop("ratios") else fold.plain, settings.pop("rounds")
    held_out = fold.held_out and (fold.held_out[0][:, :width], fold.held_out[1])
    return BoostedTrees(settings, rounds, seed).fit(fold.matrix[:, :width], fold.labels, held_out)


def work_per_row(recipe: Recipe, rounds: int, fold: Fold) -> float:
    """What training costs for each row, in units of about a nanosecond. It reads no clock."""
    if recipe["kind"] != "trees":
        return 300.0 * fold.plain
    columns = fold.matrix.shape[1] if recipe["ratios"] else fold.plain
    depth = np.log2(recipe["num_leaves"])
    return rounds * (45 + 1.3 * columns * recipe.get("feature_fraction", 1) * depth)


def try_recipe(recipe: Recipe, fold: Fold, work: float, seed: int) -> tuple[np.ndarray, int]:
    """Its held-out log odds after at most `work`, and the rounds that it had use for."""
    assert fold.held_out is not None
    if recipe["kind"] != "trees":
        return fit_recipe(recipe, fold, seed).logits(fold.held_out[0]), 0
    affordable = int(np.clip(work / len(fold.labels) / work_per_row(recipe, 1, fold), 40, 200))
    trees = fit_recipe(recipe | {"learning_rate": TRIAL_RATE, "rounds": affordable}, fold, seed)
    rounds = int(np.argmin(trees.losses_)) + 1
    trees.keep_rounds(rounds)
    return trees.logits(fold.held_out[0]), rounds


def choose_recipes(
    recipes: dict[str, Recipe], fold: Fold, groups: np.ndarray, work: float, rate: float, seed: int
) -> tuple[dict[str, Recipe], dict[str, float]]:
    """Try every recipe on `fold`. Take the best, then whichever adds most, while `work` lasts.

    `work` is what one fit of all the chosen may cost. Each of the held-out rows' `groups` counts
    once, so that a few large ones cannot sway the choice. Returns the chosen at the learning rate
    `rate`, and every recipe's held-out AUC.
    """
    assert fold.held_out is not None
    labels = fold.held_out[1]
    _, group, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    weights = 1 / sizes[group]
    tried = over_folds(try_recipe, [(recipe, fold, work / 4, seed) for recipe in recipes.values()])
    logits, costs = {}, {}
    for (name, recipe), (answers, rounds) in zip(recipes.items(), tried, strict=True):
        logits[name] = answers
        rounds = int(1.5 * rounds * TRIAL_RATE / rate) + PATIENCE
        costs[name] = work_per_row(recipe, rounds, fold) * (len(fold.labels) + len(labels))

    def losses(*names: str) -> np.ndarray:
        return weights * logit_losses(labels, np.mean([logits[name] for name in names], axis=0))

    # By AUC, since the top level mends a learner that is too sure of itself.
    aucs = {
        name: float(roc_auc_score(labels, logits[name], sample_weight=weights)) for name in recipes
    }
    chosen = [max(aucs, key=aucs.__getitem__)]
    left = max(work - costs[chosen[0]], work / 5)
    while len(chosen) < MAX_LEARNERS:
        affordable = [name for name in recipes if name not in chosen and costs[name] <= left]
        harms = {name: losses(*chosen, *chosen, name) - losses(*chosen) for name in affordable}
        best = min(harms, key=lambda name: harms[name].mean(), default=None)
        # One that does no clear harm is kept: the top level weighs it again, on more rows.
        if best is None or sure_gain(harms[best]) > 0:
            break
        chosen.append(best)
        left -= costs[best]
    return at_rate({name: recipes[name] for name in chosen}, rate), aucs


def at_rate(recipes: dict[str, Recipe], rate: float) -> dict[str, Recipe]:
    """The recipes, with their trees at this learning rate."""
    return {
        name: recipe | {"learning_rate": rate} if recipe["kind"] == "trees" else recipe
        for name, recipe in recipes.items()
    }
