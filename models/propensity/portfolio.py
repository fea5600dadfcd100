"""The learners that `auto` can draw on, and the trial on a sample that says which of them pay."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from wayfolk.models.folds import in_parallel
from wayfolk.models.propensity.binary import log_losses
from wayfolk.models.propensity.smooth import Logistic, Network, Smoothed
from wayfolk.models.propensity.trees import BoostedTrees

Recipe = dict[str, Any]  # a `kind`; for trees also `rounds`, `ratios` and LightGBM's settings
TRIAL_RATE = 0.15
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


def choose_recipes(
    recipes: dict[str, Recipe], fold: Fold, budget: float, rate: float, seed: int
) -> tuple[dict[str, Recipe], dict[str, float]]:
    """Try every recipe on `fold`; take the best, then whichever adds most, within `budget` a row.

    Returns the chosen recipes at the learning rate `rate`, and every recipe's held-out log loss.
    """
    assert fold.held_out is not None
    matrix, labels = fold.held_out
    trial = {"learning_rate": TRIAL_RATE, "rounds": 250}

    def try_recipe(recipe: Recipe) -> tuple[np.ndarray, float]:
        is_trees = recipe["kind"] == "trees"
        learner = fit_recipe(recipe | trial if is_trees else recipe, fold, seed)
        rounds = int(np.argmin(learner.losses_)) + 1 if is_trees else 0
        if is_trees:
            learner.keep_rounds(rounds)
        # More rows bear more rounds than the sample did.
        return learner.logits(matrix), work_per_row(
            recipe, int(1.5 * rounds * TRIAL_RATE / rate) + 25, fold
        )

    trials = dict(zip(recipes, in_parallel(try_recipe, recipes.values()), strict=True))

    def loss(names: list[str]) -> float:
        return float(
            log_losses(np.mean([trials[name][0] for name in names], axis=0), labels).mean()
        )

    chosen = [min(trials, key=lambda name: loss([name]))]
    while affordable := [
        name
        for name in trials
        if name not in chosen and sum(trials[one][1] for one in [*chosen, name]) <= budget
    ]:
        best = min(affordable, key=lambda name: loss([*chosen, *chosen, name]))
        if loss([*chosen, *chosen, best]) > loss(chosen) * 1.001:
            break
        chosen.append(best)
    return at_rate({name: recipes[name] for name in chosen}, rate), {
        name: loss([name]) for name in trials
    }


def at_rate(recipes: dict[str, Recipe], rate: float) -> dict[str, Recipe]:
    """The recipes, with their trees at this learning rate."""
    return {
        name: recipe | {"learning_rate": rate} if recipe["kind"] == "trees" else recipe
        for name, recipe in recipes.items()
    }
