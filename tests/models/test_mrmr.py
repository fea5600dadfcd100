import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from real_data import DATA, needs_real_data
from sklearn.metrics import mutual_info_score
from sklearn.utils.estimator_checks import check_estimator

from wayfolk.models.mrmr import MRMRSelector


def select(table, criterion):
    rows = pl.read_csv(DATA / "mrmr" / f"test_{table}_s3.csv")
    return MRMRSelector(10, criterion).fit(rows.drop("class"), rows["class"])


@needs_real_data
def test_the_quotient_reproduces_the_published_colon_order_and_scores():
    selector = select("colon", "quotient")
    assert list(selector.order_ + 1) == [765, 1123, 1772, 286, 467, 377, 513, 1325, 1972, 1412]
    published = [0.375, 24.913, 3.984, 2.280, 1.979, 1.768, 1.803, 1.634, 1.741, 1.689]
    assert_allclose(selector.scores_, published, atol=6e-4)


@needs_real_data
@pytest.mark.parametrize(
    ("table", "picks"),
    [
        ("colon", {513, 765, 1325, 1381, 1412, 1423, 1582, 1671, 1672, 1972}),
        ("lung", {19, 23, 30, 126, 133, 151, 167, 243, 244, 270}),
    ],
)
def test_the_difference_reproduces_the_published_picks(table, picks):
    assert set(select(table, "difference").order_ + 1) == picks


def test_the_first_score_is_the_mutual_information_in_bits():
    rng = np.random.default_rng(0)
    plan = rng.choice(list("abc"), 500)
    labels = rng.random(500) < np.where(plan == "a", 0.8, 0.2)
    selector = MRMRSelector(1).fit(pl.DataFrame({"noise": rng.random(500), "plan": plan}), labels)
    assert selector.scores_[0] == pytest.approx(mutual_info_score(plan, labels) / np.log(2))


@pytest.mark.parametrize("convert", [lambda frame: frame, pl.DataFrame.to_pandas])
def test_a_copy_of_a_pick_loses_to_a_weaker_column_that_is_new(convert):
    strong, weak = np.random.default_rng(0).normal(size=(2, 2000))
    frame = convert(pl.DataFrame({"strong": strong, "copy": 2 * strong, "weak": weak}))
    picked = MRMRSelector(2).fit_transform(frame, 2 * strong + weak > 0)
    assert type(picked) is type(frame)
    assert list(picked.columns) == ["strong", "weak"]


def test_the_selector_passes_scikit_learns_checks():
    check_estimator(MRMRSelector(2), on_skip=None)
