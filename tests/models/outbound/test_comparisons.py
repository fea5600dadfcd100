import numpy as np

from wayfolk.models.outbound.comparisons import vote


def test_the_majority_wins_a_vote_and_a_tie_goes_to_the_mean_probability():
    assert (vote(np.array([[0.51, 0.51, 0.0], [0.49, 0.49, 1.0]])) > 0.5).tolist() == [True, False]
    assert (vote(np.array([[0.9, 0.4], [0.6, 0.1]])) > 0.5).tolist() == [True, False]
