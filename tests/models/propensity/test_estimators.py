import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.metrics import roc_auc_score
from sklearn.utils.estimator_checks import check_estimator

from wayfolk.models.propensity.blend import CalibratedBlend
from wayfolk.models.propensity.patterns import PatternForest
from wayfolk.models.propensity.stack import ThreeLevelStack

SMALL = {"LightGBM": {"rounds": 15}, "AdaBoost": {"rounds": 10}}
ESTIMATORS = [ThreeLevelStack(5, settings=SMALL, folds=2), CalibratedBlend(n_features=5, folds=2)]
each_estimator = pytest.mark.parametrize("estimator", ESTIMATORS, ids=["stack", "blend"])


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
    chances = clone(estimator).fit(frame, labels).predict_proba(new)
    from_pandas = clone(estimator).fit(frame.to_pandas(), labels).predict_proba(new.to_pandas())
    assert roc_auc_score(truth, chances[:, 1]) > 0.75
    assert_allclose(from_pandas, chances)


@each_estimator
def test_out_of_fold_scores_find_nothing_in_a_wide_table_of_noise(estimator):
    rng = np.random.default_rng(0)
    frame = pl.from_numpy(rng.normal(size=(400, 500)))
    frame = frame.with_columns(area=rng.integers(50, size=400).astype(str))
    labels = rng.integers(2, size=400)
    for chances in clone(estimator).fit_out_of_fold(frame, labels).values():
        assert roc_auc_score(labels, chances) < 0.58


@each_estimator
def test_the_column_that_drives_the_label_has_the_largest_effect(estimator):
    frame, labels = draw_people(600, seed=0)
    effects = clone(estimator).fit(frame, labels).explain(frame)
    assert np.abs(effects).mean(axis=0).argmax() == 0
    assert np.corrcoef(effects[:, 0], frame["bill"])[0, 1] > 0.85


def test_the_blends_chances_are_calibrated_on_new_people():
    new, truth = draw_people(20_000, seed=1)
    chances = CalibratedBlend().fit(*draw_people(3000, seed=0)).predict_proba(new)[:, 1]
    for low in (0, 0.25, 0.5, 0.75):
        within = (low <= chances) & (chances < low + 0.25)
        assert (truth[within] == "yes").mean() == pytest.approx(chances[within].mean(), abs=0.05)
