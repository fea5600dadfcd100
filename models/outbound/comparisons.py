"""The outbound paper's 21 comparisons."""

from functools import partial
from itertools import combinations
from typing import Any

import numpy as np
from scipy.special import expit
from sklearn.ensemble import RandomForestClassifier

from wayfolk.models.baselines import Timed, run_timed
from wayfolk.models.blending import PatternForest, list_patterns, number_patterns
from wayfolk.models.learners import predict_logits
from wayfolk.models.stacking import PAPER_LEARNERS, ThreeLevelStack

FOREST = "random forest"


def vote(probabilities: np.ndarray) -> np.ndarray:
    """Above a half when most columns say yes. Equal counts are ordered by the mean probability."""
    ayes = np.count_nonzero(probabilities > 0.5, axis=1)
    return (ayes + probabilities.mean(axis=1)) / (probabilities.shape[1] + 1)


def run_comparisons(
    stack: ThreeLevelStack, training: Any, labels: np.ndarray, out_of_fold: np.ndarray, test: Any
) -> dict[str, Timed]:
    """Five single models, each of them on top of level 1, and the 11 votes of level 1's learners.

    `out_of_fold` holds level 1's probabilities for the training rows. A stack's time counts level 1
    once for each fold and once for all rows.
    """
    matrix, tested = stack.prepare(training), stack.prepare(test)

    def single(name: str) -> np.ndarray:
        if name != FOREST:
            return expit(predict_logits(stack.make_learner(name).fit(matrix, labels), tested))
        drawn, seed = min(len(labels), 10_000), stack.seed
        forest = RandomForestClassifier(min_samples_leaf=5, max_samples=drawn, random_state=seed)
        return forest.fit(matrix, labels).predict_proba(tested)[:, 1]

    singles = run_timed({name: partial(single, name) for name in (FOREST, *PAPER_LEARNERS)})
    first = np.column_stack([singles[name].probabilities for name in PAPER_LEARNERS])
    seconds = np.array([singles[name].seconds for name in PAPER_LEARNERS])
    bits = (out_of_fold > 0.5).astype(np.float32)

    def on_top(name: str) -> np.ndarray:
        if name == FOREST:
            return PatternForest(seed=stack.seed).fit(bits, labels).probabilities(first > 0.5)
        top = stack.make_learner(name).fit(bits, labels)
        table = expit(predict_logits(top, list_patterns(len(PAPER_LEARNERS))))
        return table[number_patterns(first > 0.5)]

    tops = run_timed({f"stack under {name}": partial(on_top, name) for name in singles})
    below = float(seconds.sum()) * (stack.folds + 1)
    stacks = {name: Timed(top.probabilities, top.seconds + below) for name, top in tops.items()}
    voters = [list(some) for size in (2, 3, 4) for some in combinations(range(4), size)]
    short = np.array(["LR", "KNN", "LGB", "Ada"])
    votes = {
        "vote of " + ", ".join(short[some]): Timed(vote(first[:, some]), float(seconds[some].sum()))
        for some in voters
    }
    return singles | stacks | votes
