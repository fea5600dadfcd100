"""Tuning a stack: Bayesian optimisation of its learners, and a trial of which of them pay."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.metrics import roc_auc_score
from threadpoolctl import threadpool_limits

from wayfolk.models.encoding import FrameEncoder
from wayfolk.models.folds import Split, assign_folds, fold_rows, take_rows
from wayfolk.models.learners import Logistic, NeuralNetwork, Standardized, predict_logits
from wayfolk.models.losses import logit_losses, sure_gain
from wayfolk.models.parallel import in_threads, over_folds
from wayfolk.models.stacking import (
    LOGISTIC,
    PLAIN_TREES,
    Fold,
    Learners,
    Settings,
    Stack,
    ThreeLevelStack,
)
from wayfolk.models.trees import PATIENCE, BoostedTrees, cut_at_best_round

TRIAL_RATE = 0.2
MAX_LEARNERS = 4
_TREES = BoostedTrees({"max_bin": 127, "lambda_l2": 10}, 1000, uses_ratios=False)
PORTFOLIO: Learners = {
    "deep trees": _TREES.with_settings(
        num_leaves=160, min_data_in_leaf=5, lambda_l2=2, feature_fraction_bynode=0.25
    ),
    "plain trees": PLAIN_TREES,
    "cautious trees": PLAIN_TREES.with_settings(
        num_leaves=16, min_data_in_leaf=80, lambda_l1=2, lambda_l2=30, feature_fraction=0.3
    ),
    "random trees": _TREES.with_settings(num_leaves=32, extra_trees=True, feature_fraction=0.4),
    "shallow trees": _TREES.with_settings(num_leaves=5, feature_fraction=0.3),
    "network": Standardized(NeuralNetwork()),
    "logistic regression": LOGISTIC,
}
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


@dataclass(frozen=True)
class Effort:
    """Budgets count work, not seconds, so that a result does not depend on the machine."""

    trials: int  # of Bayesian optimisation, for each learner
    paper_rows: int  # how many rows to tune a `ThreeLevelStack` on
    rows: int  # how many to tune any other stack on
    work: float  # for one fit of the chosen learners to those rows, in `work_per_row`'s units
    learning_rate: float
    tunes_trees: bool = False
    levels: int = 2  # how many to try, where the stack does not ask for more


EFFORTS = {
    "quick": Effort(4, 2000, 10_000, 1e9, 0.15),
    "normal": Effort(10, 5000, 100_000, 5.5e9, 0.1),
    "thorough": Effort(24, 20_000, 300_000, 60e9, 0.04, tunes_trees=True, levels=3),
}


def list_learners_over_time(rows: int, columns: int) -> Learners:
    """For the same people at many cut-offs, whose rows say much the same: a cautious pair."""
    trees = {
        "num_leaves": 10,
        "min_data_in_leaf": int(np.clip(rows // 50, 5, 100)),
        "lambda_l2": 30,
        "feature_fraction": float(np.clip(8 / columns, 0.15, 1)),
        "max_bin": 31,
        "learning_rate": 0.05,
    }
    return {
        "cautious trees": BoostedTrees(trees, 400, uses_ratios=False),
        "logistic regression": Standardized(Logistic(C=25 / rows, tol=5e-4)),
    }


def tune_stack(
    stack: Stack, features: Any, labels: np.ndarray, groups: np.ndarray, effort: Effort
) -> tuple[Stack, dict[str, Any]]:
    """An unfitted copy of `stack` that suits these rows and their 0/1 labels, and what was found.

    A `ThreeLevelStack` gets its `settings`. Any other keeps those of its learners that pay, or of
    `PORTFOLIO` where it names none.
    """
    encoder = FrameEncoder().fit(features)
    matrix, columns = encoder.transform(features), stack.make_columns(encoder.category_positions_)
    splits = fold_rows(assign_folds(labels, 3, stack.seed, groups))
    with threadpool_limits(1):
        if isinstance(stack, ThreeLevelStack):
            matrix = columns.fit_transform(matrix, labels, groups)
            settings = tune_paper_learners(stack, matrix, labels, splits, effort.trials)
            return clone(stack).set_params(settings=settings), {"settings": settings}
        fold = Fold.of(columns, matrix, labels, groups, splits[0])
        learners = dict(stack.learners or PORTFOLIO)
        if effort.tunes_trees:
            learners["tuned trees"] = tune_trees(fold, effort.trials, stack.seed)
        chosen, aucs = choose_learners(learners, fold, groups[splits[0][1]], effort, stack.seed)
    levels = max(stack.levels, effort.levels)
    return clone(stack).set_params(learners=chosen, levels=levels), {"trial_auc": aucs}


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


def tune_paper_learners(
    stack: ThreeLevelStack, matrix: np.ndarray, labels: np.ndarray, splits: list[Split], trials: int
) -> Settings:
    """Tune each of the paper's four learners for its cross-validated AUC."""

    def auc(name: str, settings: dict[str, Any]) -> float:
        def score(split: Split) -> float:
            training, held_out = (take_rows(matrix, rows) for rows in split)
            learner = stack.make_learner(name, **settings).fit(training, labels[split[0]])
            return roc_auc_score(labels[split[1]], predict_logits(learner, held_out))

        return float(np.mean(in_threads(score, splits)))

    return {name: maximise(partial(auc, name), SPACES[name], trials, stack.seed) for name in SPACES}


def tune_trees(fold: Fold, trials: int, seed: int) -> BoostedTrees:
    """Unfitted trees, tuned for the log loss of the fold's held-out rows."""

    def merit(settings: dict[str, Any]) -> float:
        trees = PLAIN_TREES.with_settings(**settings, learning_rate=TRIAL_RATE)
        return -min(fold.fit(trees, seed, stops_early=True).losses_)

    return PLAIN_TREES.with_settings(**maximise(merit, TREE_SPACE, trials, seed))


def choose_learners(
    learners: Learners, fold: Fold, groups: np.ndarray, effort: Effort, seed: int
) -> tuple[Learners, dict[str, float]]:
    """Try every learner on `fold`. Take the best, then whichever adds most, while the work lasts.

    Each of the held-out rows' `groups` counts once, so that a few large ones cannot sway the
    choice. Returns the chosen, at the effort's learning rate, and every learner's held-out AUC.
    """
    labels = fold.held_out_labels
    _, group, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    weights = 1 / sizes[group]
    tried = over_folds(_try_learner, [(each, fold, effort, seed) for each in learners.values()])
    final, logits, costs = (
        dict(zip(learners, part, strict=True)) for part in zip(*tried, strict=True)
    )

    def losses(*names: str) -> np.ndarray:
        return weights * logit_losses(labels, np.mean([logits[name] for name in names], axis=0))

    # By AUC, since the top level mends a learner that is too sure of itself.
    aucs = {n: float(roc_auc_score(labels, logits[n], sample_weight=weights)) for n in learners}
    chosen = [max(aucs, key=aucs.__getitem__)]
    left = max(effort.work - costs[chosen[0]], effort.work / 5)
    while len(chosen) < MAX_LEARNERS:
        affordable = [name for name in learners if name not in chosen and costs[name] <= left]
        harms = {name: losses(*chosen, *chosen, name) - losses(*chosen) for name in affordable}
        best = min(harms, key=lambda name: harms[name].mean(), default=None)
        # One that does no clear harm is kept: the top level weighs it again, on more rows.
        if best is None or sure_gain(harms[best]) > 0:
            break
        chosen.append(best)
        left -= costs[best]
    return {name: final[name] for name in chosen}, aucs


def work_per_row(learner: Any, fold: Fold) -> float:
    """What a row costs to train on, for trees in each round, in units of about a nanosecond."""
    columns = fold.training.of(learner).shape[1]
    if not isinstance(learner, BoostedTrees):
        return 300.0 * columns
    settings = {"num_leaves": 31, "feature_fraction": 1} | (learner.settings or {})
    return 45 + 1.3 * columns * settings["feature_fraction"] * np.log2(settings["num_leaves"])


def _try_learner(
    learner: Any, fold: Fold, effort: Effort, seed: int
) -> tuple[Any, np.ndarray, float]:
    """The learner as it would be used, its held-out log odds in a short trial, and its cost."""
    work, rows = work_per_row(learner, fold), len(fold.labels) + len(fold.held_out_labels)
    if not isinstance(learner, BoostedTrees):
        return clone(learner), fold.predict(fold.fit(learner, seed)), work * rows
    affordable = int(np.clip(effort.work / 4 / len(fold.labels) / work, 40, 200))
    quick = learner.with_settings(learning_rate=TRIAL_RATE).set_params(rounds=affordable)
    trees = fold.fit(quick, seed, stops_early=True)
    rounds = int(1.5 * cut_at_best_round([trees]) * TRIAL_RATE / effort.learning_rate) + PATIENCE
    final = learner.with_settings(learning_rate=effort.learning_rate)
    return final, fold.predict(trees), rounds * work * rows
