import numpy as np
import polars as pl
import pytest
from sklearn.metrics import f1_score

from wayfolk.tasks.features.catalogue import list_features, tidy_categories
from wayfolk.tasks.splitting import SplitSettings, assign_sides, list_informative
from wayfolk.tasks.stacking import find_threshold

RNG = np.random.default_rng(0)


def split(groups, times):
    rows = pl.DataFrame({"person_id": groups, "_time": times, "_label": groups % 10 == 0})
    rows = rows.with_columns(bill="person_id", _fingerprint=pl.col("person_id").hash())
    rows, how = assign_sides(rows, ["bill"], SplitSettings())
    return rows.filter(_side="training"), rows.filter(_side="test"), how


def test_without_times_the_split_keeps_the_share_of_positives_and_people_whole():
    training, test, how = split(np.arange(2000) // 2, [None] * 2000)
    assert (how, len(test), test["_label"].mean()) == ("person", 400, 0.1)
    assert not set(training["_group"]) & set(test["_group"])


@pytest.mark.parametrize(
    ("groups", "times"),
    [
        (np.arange(1000), RNG.permutation(1000)),
        (np.arange(3000) // 3, np.arange(3000) % 3),
        (RNG.integers(700, size=1000), RNG.integers(50, size=1000)),
    ],
    ids=["each once", "everyone each month", "some come back"],
)
def test_with_times_the_test_is_later_and_of_other_people(groups, times):
    training, test, how = split(groups, times)
    assert how == "time"
    assert len(test) >= 80
    assert training["_time"].max() < test["_time"].min()
    assert not set(training["_group"]) & set(test["_group"])


def test_constant_and_repeated_columns_are_left_out():
    frame = pl.DataFrame(
        {"a": [1, 2], "same": [1, 2], "turned": [2, 1], "flat": [0, 0], "gap": [0, None]}
    )
    assert list_informative(frame) == ["a", "turned", "gap"]


def test_no_threshold_has_a_better_f1_than_the_one_found():
    scores = RNG.random(200).round(1)
    labels = (RNG.random(200) < scores).astype(int)
    best = max(f1_score(labels, scores >= cut) for cut in np.unique(scores))
    assert f1_score(labels, scores >= find_threshold(labels, scores)) == best


def test_the_paper_has_46_record_features_each_with_a_name_and_words_of_its_own():
    features = list_features(["web", "stays", "calls", "events"], {}, "paper")
    assert len({one.name for one in features}) == len({one.description for one in features}) == 46


def test_a_category_is_spelt_one_way():
    rows = pl.DataFrame({"category": ["Entry-exit office", "Airlines", None]})
    assert sorted(tidy_categories(rows)["category"]) == ["airline", "entry_exit"]
