import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from wayfolk.models.folds import assign_folds, cross_fit, fold_rows


@given(st.lists(st.integers(0, 2), min_size=1, max_size=60), st.integers(2, 5))
def test_groups_stay_whole_and_each_class_is_spread_evenly(classes, count):
    classes = np.array(classes)
    folds = assign_folds(classes.repeat(2), count, groups=np.arange(len(classes)).repeat(2))
    assert (folds[::2] == folds[1::2]).all()
    for one in np.unique(classes):
        assert np.ptp(np.bincount(folds[::2][classes == one], minlength=count)) <= 1


def test_each_row_is_predicted_by_the_model_that_did_not_see_it():
    values, splits = np.array([1, 10, 100, 1000]), fold_rows(np.array([1, 0, 0, 1]))
    models, predicted = cross_fit(lambda rows, others: (values[rows].sum(), others), splits)
    assert models == [1001, 110]
    assert predicted.tolist() == [0, 1, 2, 3]
