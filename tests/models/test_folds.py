import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from wayfolk.models.folds import assign_folds


@given(st.lists(st.integers(0, 2), min_size=1, max_size=60), st.integers(2, 5))
def test_groups_stay_whole_and_each_class_is_spread_evenly(classes, count):
    classes = np.array(classes)
    folds = assign_folds(classes.repeat(2), count, groups=np.arange(len(classes)).repeat(2))
    assert (folds[::2] == folds[1::2]).all()
    for one in np.unique(classes):
        assert np.ptp(np.bincount(folds[::2][classes == one], minlength=count)) <= 1
