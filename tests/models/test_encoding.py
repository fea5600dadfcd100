import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.utils.estimator_checks import check_estimator

from wayfolk.models.encoding import FrameEncoder, Standardizer

PEOPLE = pl.DataFrame(
    {"plan": ["gold", "basic", "basic", None], "bill": [1.0, None, 3.0, float("inf")]}
)


def test_categories_are_ranked_by_frequency_and_gaps_are_nan():
    matrix = FrameEncoder(min_count=1).fit_transform(PEOPLE)
    assert_array_equal(matrix, [[1, 1], [0, np.nan], [0, 3], [np.nan, np.nan]])


def test_rare_and_unseen_values_share_one_code():
    encoder = FrameEncoder(min_count=2).fit(PEOPLE)
    new = pl.DataFrame({"bill": [1, 2, 3], "plan": ["gold", "never seen", "basic"]})
    assert_array_equal(encoder.transform(new), [[1, 1], [1, 2], [0, 3]])


def test_pandas_and_polars_frames_give_the_same_matrix():
    encoder = FrameEncoder(min_count=1)
    assert_array_equal(encoder.fit_transform(PEOPLE.to_pandas()), encoder.fit_transform(PEOPLE))


def test_a_missing_column_is_named():
    with pytest.raises(ValueError, match="bill"):
        FrameEncoder().fit(PEOPLE).transform(PEOPLE.drop("bill"))


def test_the_encoder_passes_scikit_learns_checks():
    check_estimator(FrameEncoder(), on_skip=None)


def test_standardizer_gives_z_scores_and_one_column_a_level():
    matrix = FrameEncoder(min_count=1).fit_transform(PEOPLE)
    standardizer = Standardizer([0], clip=0).fit(matrix)
    assert_allclose(standardizer.transform(matrix), [[-1, 0, 1], [0, 1, 0], [1, 1, 0], [0, 0, 0]])
    assert standardizer.sources_.tolist() == [1, 0, 0]


@pytest.mark.parametrize("categories", [[], [0], [0, 1]])
def test_standardizer_takes_constant_and_empty_columns(categories):
    matrix = np.array([[0, np.nan], [0, np.nan]], dtype=np.float32)
    assert np.isfinite(Standardizer(categories).fit_transform(matrix)).all()
