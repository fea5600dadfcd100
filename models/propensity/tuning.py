"""Bayesian optimisation of a learner: a Gaussian process and its upper confidence bound."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.metrics import roc_auc_score

from wayfolk.models.parallel import in_threads
from wayfolk.models.propensity.portfolio import PORTFOLIO, TRIAL_RATE, Fold, Recipe, fit_recipe
from wayfolk.models.propensity.stack import LEARNERS, Settings, fit_learner, make_learner

# Each parameter's lowest and highest value. All are searched on a log scale; whole numbers stay so.
Space = dict[str, tuple[float, float]]
SPACES: dict[str, Space] = {
    "logistic regression": {"C": (0.001, 100.0)},
    "nearest neighbours": {"neighbours": (3, 60)},
    "LightGBM": {"rounds": (40, 200), "learning_rate": (0.02, 0.3), "num_leaves": (4, 64)},
    "AdaBoost": {"rounds": (30, 200), "learning_rate": (0.1, 1.5)},
}
TREE_SPACE: Space = {
    "num_leaves": (4, 250),
    "min_data_in_leaf": (3, 200),
    "feature_fraction": (0.15, 1.0),
    "lambda_l2": (0.1, 100.0),
}


def maximise(
    merit: Callable[[dict[str, Any]], float], space: Space, trials: int, seed: int
) -> dict[str, Any]:
    """The best of `trials` settings: half at random, then each where mean + 1.96 sd is highest."""
    from skopt import Optimizer
    from skopt.learning import GaussianProcessRegressor
    from skopt.learning.gaussian_process.kernels import Matern

    # A fixed kernel on the unit cube: a dozen points are too few to fit one.
    process = GaussianProcessRegressor(
        Matern(0.4, nu=2.5), alpha=0.01, optimizer=None, normalize_y=True
    )
    optimizer = Optimizer(
        [(0.0, 1.0)] * len(space),
        process,
        n_initial_points=max(trials // 2, 2),
        acq_func="LCB",  # of the negated merit
        acq_optimizer="sampling",
        acq_optimizer_kwargs={"n_points": 500},
        random_state=seed,
    )
    tried: dict[tuple, float] = {}
    for _ in range(trials):
        point = optimizer.ask()
        values = tuple(
            round(low * (high / low) ** share)
            if isinstance(low, int)
            else round(float(low * (high / low) ** share), 4)
            for share, (low, high) in zip(point, space.values(), strict=True)
        )
        if values not in tried:
            tried[values] = merit(dict(zip(space, values, strict=True)))
        with warnings.catch_warnings(action="ignore"):
            optimizer.tell(point, -tried[values])
    return dict(zip(space, max(tried, key=tried.__getitem__), strict=True))


def tune_learners(
    matrix: np.ndarray, labels: np.ndarray, splits: list, trials: int, seed: int
) -> Settings:
    """Tune each of the paper's four learners for its cross-validated AUC."""

    def tune(name: str) -> dict[str, Any]:
        def auc(settings: dict[str, Any]) -> float:
            def score(split: tuple[np.ndarray, np.ndarray]) -> float:
                learner = make_learner(name, {name: settings}, seed)
                return roc_auc_score(
                    labels[split[1]], fit_learner(learner, matrix, labels, split)[1]
                )

            return float(np.mean(in_threads(score, splits)))

        return maximise(auc, SPACES[name], trials, seed)

    return {name: tune(name) for name in LEARNERS}


def tune_trees(fold: Fold, trials: int, seed: int) -> Recipe:
    """A recipe for trees, tuned for the log loss of the fold's held-out rows."""
    recipe = PORTFOLIO["plain trees"]

    def merit(settings: dict[str, Any]) -> float:
        return -min(
            fit_recipe(recipe | settings | {"learning_rate": TRIAL_RATE}, fold, seed).losses_
        )

    return recipe | maximise(merit, TREE_SPACE, trials, seed)
