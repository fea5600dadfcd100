import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.utils.estimator_checks import check_estimator

from wayfolk.models import stacking
from wayfolk.models.blending import PatternForest
from wayfolk.models.learners import Standardized
from wayfolk.models.stacking import Stack, ThreeLevelStack
from wayfolk.models.trees import BoostedTrees

SMALL = {"LightGBM": {"rounds": 15}, "AdaBoost": {"rounds": 10}}
ESTIMATORS = {
    "paper": ThreeLevelStack(5, settings=SMALL, folds=2),
    "two levels": Stack(n_features=5, folds=2),
    "three levels": Stack(levels=3, n_features=5, prune=False, folds=2),
}
each_estimator = pytest.mark.parametrize("estimator", ESTIMATORS.values(), ids=ESTIMATORS)


def draw_people(count, seed):
    rng = np.random.default_rng(seed)
    bill, plan = rng.normal(size=count), rng.choice(["gold", "basic", "youth"], count)
    frame = pl.DataFrame({"bill": bill, "plan": plan, "noise": rng.random(count), "constant": 1.0})
    is_leaving = 3 * bill + 2 * (plan == "gold") + rng.logistic(size=count) > 1
    return frame, np.where(is_leaving, "yes", "no")


@each_estimator
@pytest.mark.filterwarnings("ignore:invalid value encountered in cast")  # a check's NaN labels
def test_it_passes_scikit_learns_checks(estimator, monkeypatch):
    monkeypatch.setenv("WAYFOLK_WORKERS", "1")
    monkeypatch.setattr(PatternForest.__init__, "__defaults__", (False, 3, 0))  # three trees
    check_estimator(estimator, on_skip=None)


@each_estimator
def test_it_learns_from_frames_with_gaps_and_unseen_values(estimator):
    frame, labels = draw_people(600, seed=0)
    new, truth = draw_people(300, seed=1)
    new = new.with_columns(new["plan"].scatter(0, "never seen"), new["bill"].scatter(1, None))
    probabilities = clone(estimator).fit(frame, labels).predict_proba(new)
    from_pandas = clone(estimator).fit(frame.to_pandas(), labels).predict_proba(new.to_pandas())
    assert roc_auc_score(truth, probabilities[:, 1]) > 0.75
    assert_allclose(from_pandas, probabilities)


@each_estimator
def test_out_of_fold_scores_find_nothing_in_a_wide_table_of_noise(estimator):
    rng = np.random.default_rng(0)
    frame = pl.from_numpy(rng.normal(size=(400, 500)))
    frame = frame.with_columns(area=rng.integers(50, size=400).astype(str))
    labels = rng.integers(2, size=400)
    for probabilities in clone(estimator).fit_out_of_fold(frame, labels).values():
        assert roc_auc_score(labels, probabilities) < 0.58


@each_estimator
def test_the_column_that_drives_the_label_has_the_largest_effect(estimator):
    frame, labels = draw_people(600, seed=0)
    effects = clone(estimator).fit(frame, labels).explain(frame)
    assert np.abs(effects).mean(axis=0).argmax() == 0
    assert np.corrcoef(effects[:, 0], frame["bill"])[0, 1] > 0.85


def test_the_blends_chances_are_calibrated_on_new_people():
    new, truth = draw_people(20_000, seed=1)
    probabilities = Stack().fit(*draw_people(3000, seed=0)).predict_proba(new)[:, 1]
    for low in (0, 0.25, 0.5, 0.75):
        within = (low <= probabilities) & (probabilities < low + 0.25)
        assert (truth[within] == "yes").mean() == pytest.approx(
            probabilities[within].mean(), abs=0.05
        )


STUMPS_AND_LINE = {"stumps": BoostedTrees({"num_leaves": 2}, 300), "line": LogisticRegression()}


def draw_bands(count, seed):
    """The label is a band of a sum, which stumps find only once a line has made that sum."""
    X = np.random.default_rng(seed).normal(size=(count, 12))
    total = X.sum(axis=1) / np.sqrt(12)
    return X, ((total > 0) & (total < 1.2)).astype(int)


def test_on_ample_rows_the_refitted_level_alone_is_the_model(monkeypatch):
    monkeypatch.setattr(stacking, "AMPLE_ROWS", 400)
    X, y = draw_bands(400, seed=0)
    few, ample = (Stack(STUMPS_AND_LINE).fit(X[:300], y[:300]) for _ in range(2))
    assert [one.share for one in few.refit(X[:399], y[:399]).members_] == [0.125] * 4 + [0.5]
    assert [one.share for one in ample.refit(X, y).members_] == [1]


def test_a_third_level_is_kept_where_it_wins_and_then_wins_on_new_rows():
    (X, y), (new, truth) = draw_bands(2000, seed=0), draw_bands(2000, seed=1)
    two, three = (Stack(STUMPS_AND_LINE, levels).fit(X, y) for levels in (2, 3))
    assert (two.levels_, three.levels_) == (2, 3)
    aucs = [roc_auc_score(truth, stack.predict_proba(new)[:, 1]) for stack in (two, three)]
    assert aucs[1] > aucs[0] + 0.05
    refitted = three.refit(*draw_bands(3000, seed=2))
    assert roc_auc_score(truth, refitted.predict_proba(new)[:, 1]) > aucs[0] + 0.05


def test_a_third_level_that_does_not_win_leaves_the_model_of_two():
    frame, labels = draw_people(600, seed=0)
    two, three = (Stack(levels=levels).fit(frame, labels) for levels in (2, 3))
    assert three.levels_ == 2
    assert_allclose(three.predict_proba(frame), two.predict_proba(frame))


def test_any_scikit_learn_classifier_is_a_learner_and_is_seeded():
    frame, labels = draw_people(600, seed=0)
    learners = {
        "forest": RandomForestClassifier(20, min_samples_leaf=10),
        "line": Standardized(LogisticRegression()),
        "prior": DummyClassifier(),
    }
    first, second = (Stack(learners).fit_out_of_fold(frame, labels) for _ in range(2))
    aucs = {name: roc_auc_score(labels, scores) for name, scores in first.items()}
    assert min(aucs["score"], aucs["forest"], aucs["line"]) > 0.85 > 0.55 > aucs["prior"]
    assert_allclose(first["score"], second["score"])


def test_a_stack_needs_a_level_below_its_top():
    with pytest.raises(ValueError, match="2 or more"):
        Stack(levels=1).fit(*draw_people(100, seed=0))
