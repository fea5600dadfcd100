from datetime import date

import polars as pl
import pytest

from wayfolk.errors import InputError
from wayfolk.tasks.people import age_on, read_labels


@pytest.mark.parametrize("spelt", [("1", "0"), ("YES", "no"), ("True", "FALSE"), ("是", "否")])
def test_evident_labels_are_read_in_any_case(spelt):
    assert read_labels(pl.Series([*spelt, None]), "a.csv").to_list() == [True, False, None]


def test_other_labels_need_the_positive_one_named():
    labels = pl.Series(["Stayed", "Left", "left"] * 3)
    with pytest.raises(InputError, match=r"(?s)a.csv.*left, stayed.*positive = "):
        read_labels(labels, "a.csv")
    assert read_labels(labels, "a.csv", "LEFT").sum() == 6


def test_a_person_turns_18_on_their_birthday():
    people = pl.DataFrame(
        {"birth_date": [date(2006, 3, 1), date(2006, 3, 2), None], "age": [1.0, 1.0, 40.0]}
    )
    assert people.select(age_on(people.columns, date(2024, 3, 1)))["age"].to_list() == [18, 17, 40]
