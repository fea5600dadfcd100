"""Each fast learner gives the answer of the library that it stands in for."""

import lightgbm
import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.ensemble import AdaBoostClassifier, RandomForestClassifier
from sklearn.neighbors import KNeighborsClassifier

from wayfolk.models.blending import PatternForest, pairwise_products
from wayfolk.models.boosting import boosting_settings
from wayfolk.models.learners import AdaBoost, NearestNeighbours
from wayfolk.models.trees import BoostedTrees

RNG = np.random.default_rng(0)
ROWS = RNG.normal(size=(1500, 6)).astype(np.float32)
LABELS = (ROWS[:, 0] + ROWS[:, 1] * ROWS[:, 2] + RNG.normal(size=1500) > 0.5).astype(int)


def test_flat_trees_score_as_lightgbm_does_with_gaps_seen_and_unseen():
    rows, new = ROWS.copy(), ROWS.copy()
    rows[::3, 0] = new[::2, 0] = new[::5, 1] = np.nan
    booster = lightgbm.train(
        boosting_settings(objective="binary"), lightgbm.Dataset(rows, LABELS), 30
    )
    trees = BoostedTrees(rounds=30).fit(rows, LABELS)
    assert_allclose(trees.logits(new), booster.predict(new, raw_score=True), atol=1e-5)
    assert_allclose(trees.explain(new).sum(axis=1) + trees.start_, trees.logits(new), atol=1e-5)


def test_trees_cut_short_equal_trees_grown_short():
    trees = BoostedTrees(rounds=30).fit(ROWS, LABELS)
    trees.keep_rounds(10)
    assert_allclose(
        trees.logits(ROWS), BoostedTrees(rounds=10).fit(ROWS, LABELS).logits(ROWS), atol=0.01
    )


@pytest.mark.parametrize(("rows", "neighbours"), [(1200, 15), (129, 1), (40, 40)])
def test_nearest_neighbours_equal_scikit_learns(rows, neighbours):
    theirs = KNeighborsClassifier(neighbours).fit(ROWS[:rows], LABELS[:rows])
    ours = NearestNeighbours(neighbours).fit(ROWS[:rows], LABELS[:rows])
    assert_allclose(ours.predict_proba(ROWS[1200:]), theirs.predict_proba(ROWS[1200:]))


def test_adaboost_equals_scikit_learns_where_values_fit_the_bins():
    rows = ROWS.round(1)
    theirs = AdaBoostClassifier(n_estimators=30, learning_rate=0.7).fit(rows, LABELS)
    ours = AdaBoost(30, 0.7).fit(rows, LABELS)
    assert_allclose(ours.logits(rows), theirs.decision_function(rows), atol=1e-9)


def test_the_forest_over_patterns_agrees_with_a_forest_over_rows():
    bits = (ROWS[:, :4] > 0).astype(np.float32)
    theirs = RandomForestClassifier(random_state=0).fit(pairwise_products(bits), LABELS)
    ours = PatternForest(products=True).fit(bits, LABELS)
    assert_allclose(
        ours.probabilities(bits), theirs.predict_proba(pairwise_products(bits))[:, 1], atol=0.025
    )
