from dataclasses import replace

import numpy as np
import pytest

from wayfolk.models.stacking import LOGISTIC, PAPER_LEARNERS, Stack, ThreeLevelStack
from wayfolk.models.tuning import EFFORTS, Effort, maximise, tune_stack

RNG = np.random.default_rng(0)
ROWS = RNG.normal(size=(1500, 6))
LABELS = (ROWS[:, 0] + ROWS[:, 1] * ROWS[:, 2] + RNG.normal(size=1500) > 0.5).astype(int)
EFFORT = Effort(4, 1500, 1500, work=1e9, learning_rate=0.1, tunes_trees=True)


def test_bayesian_optimisation_closes_in_on_the_peak():
    best = maximise(lambda tried: -(np.log(tried["C"] / 3) ** 2), {"C": (0.001, 100.0)}, 12, seed=0)
    assert best["C"] == pytest.approx(3, rel=0.3)


def test_the_trial_prefers_tuned_trees_to_a_line_where_columns_interact():
    stack, found = tune_stack(Stack({"line": LOGISTIC}), ROWS, LABELS, np.arange(1500), EFFORT)
    assert next(iter(stack.learners)) == "tuned trees"
    assert found["trial_auc"]["tuned trees"] > found["trial_auc"]["line"]


def test_the_papers_stack_is_fitted_with_the_settings_that_were_found():
    stack, found = tune_stack(ThreeLevelStack(folds=2), ROWS, LABELS, np.arange(1500), EFFORT)
    assert tuple(found["settings"]) == PAPER_LEARNERS
    for level in stack.fit(ROWS, LABELS).members_[0].levels:
        assert level["AdaBoost"].get_params() == found["settings"]["AdaBoost"]


@pytest.mark.parametrize(("effort", "levels"), [("normal", 2), ("thorough", 3)])
def test_only_a_thorough_effort_tries_three_levels(effort, levels):
    brief = replace(EFFORTS[effort], trials=2)
    stack, _ = tune_stack(Stack({"line": LOGISTIC}), ROWS, LABELS, np.arange(1500), brief)
    assert stack.levels == levels
