import numpy as np
import pytest
from sklearn import metrics as reference

from wayfolk.models.losses import log_losses
from wayfolk.tasks import metrics

rng = np.random.default_rng(0)
TRUTH = rng.random(2000) < 0.3
SCORES = (0.3 * TRUTH + 0.6 * rng.random(2000) + 0.05).round(1)
WEIGHTS = rng.integers(0, 4, 2000).astype(float)


def test_metrics_equal_scikit_learn_s_with_ties_and_weights():
    ours = [
        metrics.auc(TRUTH, SCORES),
        metrics.f1(TRUTH, SCORES > 0.5),
        metrics.mean(log_losses(TRUTH, SCORES)),
    ]
    theirs = [
        reference.roc_auc_score(TRUTH, SCORES, sample_weight=WEIGHTS),
        reference.f1_score(TRUTH, SCORES > 0.5, sample_weight=WEIGHTS),
        reference.log_loss(TRUTH, SCORES, sample_weight=WEIGHTS),
    ]
    assert [metric(WEIGHTS) for metric in ours] == pytest.approx(theirs)


def width_of_the_mean(values, groups=None):
    result = metrics.compare({"m": {"x": metrics.mean(values)}}, len(values), groups)["m"]["x"]
    return result["high"] - result["low"]


def test_an_interval_is_as_wide_as_the_normal_one_and_repeats_do_not_narrow_it():
    normal = 2 * 1.96 * TRUTH.std() / np.sqrt(2000)
    assert width_of_the_mean(TRUTH) == pytest.approx(normal, rel=0.2)
    repeated = width_of_the_mean(TRUTH.repeat(9), np.arange(2000).repeat(9))
    assert repeated == pytest.approx(normal, rel=0.2)


def test_the_verdict_says_when_the_model_loses():
    good, noise = {"AUC": metrics.auc(TRUTH, SCORES)}, {"AUC": metrics.auc(TRUTH, WEIGHTS)}
    for ours, theirs, words in [(good, noise, "beats"), (noise, good, "loses to")]:
        comparison = metrics.compare({"ours": ours, "plain": theirs}, 2000)
        assert f"It {words} the best simple alternative, plain" in metrics.verdict(
            comparison, "AUC", ["plain"]
        )
