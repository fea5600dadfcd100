import numpy as np
import pytest
from scipy.special import expit

from wayfolk.models.blending import (
    LogisticBlend,
    choose_candidate,
    first_as_good_as_best,
    fit_mixture,
    pairwise_products,
)

# Against "plain", the mean gains are 0.5 and 1.5 standard errors.
NOISE = np.tile([1.0, -1.0], 50)
SCORES = {"plain": np.zeros(100), "near": NOISE + 0.05, "better": NOISE + 0.15}


def test_the_default_stands_until_it_is_beaten_by_the_standard_errors_that_are_asked():
    assert choose_candidate(SCORES, "plain") == "better"
    assert choose_candidate(SCORES, "plain", errors={"better": 2}) == "plain"


def test_the_first_candidate_within_a_standard_error_of_the_best_is_preferred():
    assert first_as_good_as_best({name: SCORES[name] for name in ("plain", "near")}) == "plain"
    assert first_as_good_as_best(SCORES) == "better"


def test_a_logistic_blend_finds_the_true_weights_and_gives_none_below_zero():
    rng = np.random.default_rng(0)
    logits = rng.normal(size=(20_000, 3))
    labels = (rng.random(20_000) < expit(logits @ [1.0, 0.5, -0.2] - 1)).astype(int)
    blend = LogisticBlend().fit(logits, labels)
    assert [*blend.weights_, blend.start_] == pytest.approx([1, 0.5, 0, -1], abs=0.05)


def test_a_blend_takes_a_clearly_better_candidate_alone_whatever_it_trusted():
    losses = np.random.default_rng(0).normal([0.7, 0.5], 0.01, (100, 2))
    assert fit_mixture(losses, prior_rows=np.array([50.0, 0.0])).tolist() == [0, 1]


def test_a_blend_mixes_candidates_that_err_on_different_people():
    losses = -np.log(np.array([[0.9, 0.2], [0.2, 0.9]] * 50))
    assert fit_mixture(losses, prior_rows=np.zeros(2)) == pytest.approx([0.5, 0.5])


def test_eight_outputs_make_28_products():
    assert pairwise_products(np.ones((1, 8))).shape == (1, 28)
    assert pairwise_products(np.array([[1, 0, 1]])).tolist() == [[0, 1, 0]]
