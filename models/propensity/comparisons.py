"""What a model is set beside: two plain baselines, and the paper's 21 comparisons."""

import time
from collections.abc import Callable
from functools import partial
from itertools import combinations
from typing import Any, NamedTuple

import lightgbm
import numpy as np
from sklearn.ensemble import RandomForestClassifier
from threadpoolctl import threadpool_limits

from wayfolk.models.boosting import boosting_settings
from wayfolk.models.encoding import FrameEncoder, Standardizer
from wayfolk.models.parallel import in_threads
from wayfolk.models.propensity.patterns import PatternForest, list_patterns, number_patterns
from wayfolk.models.propensity.smooth import Logistic
from wayfolk.models.propensity.stack import FOREST, LEARNERS, ThreeLevelStack, harden, make_learner

BASELINES = ["default LightGBM", "plain logistic regression"]


class Rival(NamedTuple):
    """A model's chances for the test rows, and the processor time that it took to give them."""

    chances: np.ndarray
    seconds: float


def run_timed(works: dict[str, Callable[[], np.ndarray]]) -> dict[str, Rival]:
    def run(work: Callable[[], np.ndarray]) -> Rival:
        started = time.thread_time()
        return Rival(work(), time.thread_time() - started)

    with threadpool_limits(1):
        return dict(zip(works, in_threads(run, works.values()), strict=True))


def run_baselines(training: Any, labels: np.ndarray, test: Any, seed: int) -> dict[str, Rival]:
    """LightGBM and logistic regression as they come, on every column."""
    encoder = FrameEncoder().fit(training)
    matrix, tested = encoder.transform(training), encoder.transform(test)

    def boost() -> np.ndarray:
        settings = boosting_settings(seed, objective="binary")
        booster = lightgbm.train(settings, lightgbm.Dataset(matrix, labels))
        return np.asarray(booster.predict(tested, num_threads=1))

    def regress() -> np.ndarray:
        scaler = Standardizer(encoder.category_positions_).fit(matrix)
        return Logistic().fit(scaler.transform(matrix), labels).chances(scaler.transform(tested))

    return run_timed(dict(zip(BASELINES, (boost, regress), strict=True)))


def vote(chances: np.ndarray) -> np.ndarray:
    """Above a half when most columns say yes. Equal counts are ordered by the mean chance."""
    return (harden(chances).sum(axis=1) + chances.mean(axis=1)) / (chances.shape[1] + 1)


def run_comparisons(
    stack: ThreeLevelStack, training: Any, labels: np.ndarray, out_of_fold: np.ndarray, test: Any
) -> dict[str, Rival]:
    """Five single models, each of them on top of level 1, and the 11 votes of level 1's learners.

    `out_of_fold` holds level 1's chances for the training rows. A stack's time counts level 1 once
    for each fold and once for all rows.
    """
    matrix, tested = stack.prepare(training), stack.prepare(test)

    def single(name: str) -> np.ndarray:
        if name != FOREST:
            return (
                make_learner(name, stack.settings, stack.seed).fit(matrix, labels).chances(tested)
            )
        drawn = min(len(labels), 10_000)
        forest = RandomForestClassifier(
            min_samples_leaf=5, max_samples=drawn, random_state=stack.seed
        )
        return forest.fit(matrix, labels).predict_proba(tested)[:, 1]

    singles = run_timed({name: partial(single, name) for name in (FOREST, *LEARNERS)})
    first = np.column_stack([singles[name].chances for name in LEARNERS])
    seconds = np.array([singles[name].seconds for name in LEARNERS])

    def on_top(name: str) -> np.ndarray:
        top = (
            PatternForest(seed=stack.seed)
            if name == FOREST
            else make_learner(name, stack.settings, stack.seed)
        )
        table = top.fit(harden(out_of_fold), labels).chances(list_patterns(len(LEARNERS)))
        return table[number_patterns(harden(first))]

    tops = run_timed({f"stack under {name}": partial(on_top, name) for name in singles})
    below = float(seconds.sum()) * (stack.folds + 1)
    stacks = {name: Rival(top.chances, top.seconds + below) for name, top in tops.items()}
    voters = [list(some) for size in (2, 3, 4) for some in combinations(range(4), size)]
    short = np.array(["LR", "KNN", "LGB", "Ada"])
    votes = {
        "vote of " + ", ".join(short[some]): Rival(vote(first[:, some]), float(seconds[some].sum()))
        for some in voters
    }
    return singles | stacks | votes
